"""The board model's policy. It runs in NumPy, so only training needs PyTorch."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from halfmove.board.aliases import MoveArray
from halfmove.lm.board.features import Features, compute_board_features
from halfmove.lm.turns import NO_MOVE, LegalMoves, Prediction, Turns
from halfmove.models.arrays import deserialize_arrays, serialize_arrays
from halfmove.runtime.arrays import FloatArray, IntArray, compute_offsets
from halfmove.search.evaluator import Evaluator

_WEIGHTS_FILE = "board.npz"
_BATCH_TURNS = 256  # their moves fit a processor's cache


@dataclass(frozen=True)
class BoardPolicy:
    """The weights of a board network, and its forward pass in NumPy."""

    weights: dict[str, FloatArray]  # named as in BoardNetwork
    evaluator: Evaluator
    reads_positions = True

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Return the policy that is saved in `files`."""
        weights = {name: array.astype(np.float32) for name, array in deserialize_arrays(files[_WEIGHTS_FILE]).items()}
        return cls(weights, Evaluator.from_files(files))

    @property
    def layer_count(self) -> int:
        """The number of residual blocks."""
        return sum(name.startswith("downs") for name in self.weights)

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the saved model's files, by name, with the weights in float16."""
        weights = {name: array.astype(np.float16) for name, array in self.weights.items()}
        return {_WEIGHTS_FILE: serialize_arrays(weights)} | self.evaluator.to_files()

    def predict(self, turns: Turns) -> Prediction:
        """Return the probability of each legal move of `turns`."""
        batches = map(self._predict_batch, turns.split_batches(_BATCH_TURNS))
        moves, counts, probabilities, raw = map(np.concatenate, zip(*batches, strict=True))
        return Prediction(LegalMoves(moves, compute_offsets(counts)), probabilities, raw)

    def _predict_batch(self, turns: Turns) -> tuple[MoveArray, IntArray, FloatArray, MoveArray]:
        """Return the legal moves of `turns`, their counts and probabilities, and each unmasked first choice."""
        legal, inputs = compute_board_features(turns, self.evaluator)
        logits = self.compute_logits(inputs)
        legal_logits = logits[inputs.turn, inputs.slot]
        best_indices = legal.find_best_indices(legal_logits)
        raw = np.where(legal_logits[best_indices] >= logits.max(axis=1), legal.moves[best_indices], NO_MOVE)
        return legal.moves, np.diff(legal.offsets), legal.apply_softmax(legal_logits), raw

    def compute_logits(self, inputs: Features) -> FloatArray:
        """Return the [turn, slot] logits for `inputs`."""
        layer = self._apply_layer
        x = layer("planes", inputs.planes) + layer("facts", inputs.scalars)
        for layer_index in range(self.layer_count):
            x += layer(f"downs.{layer_index}", np.maximum(layer(f"ups.{layer_index}", apply_layer_norm(x)), 0))
        summary = apply_layer_norm(layer("summary", apply_layer_norm(x)))
        scaled = summary / summary.shape[1] ** 0.5
        hidden = layer("traits", inputs.move_features)
        hidden += (layer("context", summary) + layer("shortcut", inputs.scalars))[inputs.turn]
        for rows in inputs.embedding_rows.T:
            hidden += self.weights["places.weight"][rows]
        qualities = np.maximum(layer("middle", np.maximum(hidden, 0)), 0)
        logits = layer("slots", scaled)
        bonus = np.einsum("ij,ij->i", qualities, layer("judge", scaled)[inputs.turn])
        logits[inputs.turn, inputs.slot] += bonus + self.weights["legal"]
        return logits

    def _apply_layer(self, name: str, x: FloatArray) -> FloatArray:
        """Return the output for `x` of the linear layer called `name`."""
        y = x @ self.weights[f"{name}.weight"].T
        return y + self.weights[f"{name}.bias"] if f"{name}.bias" in self.weights else y


def apply_layer_norm(x: FloatArray) -> FloatArray:
    """Return each row of `x` with mean 0 and variance 1."""
    return (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5)

"""The square model's policy. It runs in NumPy, so only training needs PyTorch. network.py describes the layers."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax, xlogy

from halfmove.board.aliases import BitboardArray
from halfmove.lm.square.inputs import PIECE_PLANE_COUNT, TIME_BIN_EDGES, SquareInputs, encode_turns
from halfmove.lm.square.kernels import (
    NORM_EPSILON,
    RELATION_COUNT,
    add_to_rows,
    apply_squared_relu,
    fill_relations,
    sum_messages,
)
from halfmove.lm.turns import SPEED, UNKNOWN, LegalMoves, Prediction, Turns
from halfmove.models.arrays import deserialize_arrays, serialize_arrays
from halfmove.runtime.arrays import Array, BoolArray, FloatArray

_WEIGHTS_FILE = "square.npz"
_BATCH_TURNS = 32  # their activations fit a processor's cache
_TIME_BIN_SECONDS = (TIME_BIN_EDGES[:-1] + TIME_BIN_EDGES[1:] - 1) / 2


class HeadLogits(NamedTuple):
    """The outputs of the three heads, without padding."""

    move: FloatArray  # [legal move]
    result: FloatArray  # [turn, 3] the mover's win, draw and loss
    time: FloatArray  # [turn, TIME_BIN_COUNT]


@dataclass(frozen=True)
class SquarePolicy:
    """The weights of a square network, and its forward pass in NumPy."""

    weights: dict[str, FloatArray]  # named as in SquareNetwork
    timed_speeds: BoolArray  # for each of SPEEDS, whether the time head was trained on it
    reads_positions = True

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Return the policy that is saved in `files`."""
        arrays = deserialize_arrays(files[_WEIGHTS_FILE])
        timed_speeds = arrays.pop("timed_speeds")
        return cls({name: array.astype(np.float32) for name, array in arrays.items()}, timed_speeds)

    @cached_property
    def layer_count(self) -> int:
        """The number of blocks."""
        return sum(name.endswith(".send.weight") for name in self.weights)

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the saved model's files, by name, with the weights in float16."""
        arrays = {name: array.astype(np.float16) for name, array in self.weights.items()}
        return {_WEIGHTS_FILE: serialize_arrays(arrays | {"timed_speeds": self.timed_speeds})}

    def predict(self, turns: Turns) -> Prediction:
        """Predict the move and the thinking time of `turns`. Only legal moves are scored, so `raw` is the best."""
        legal, inputs = encode_turns(turns)
        batches = []
        for first in range(0, len(turns.game), _BATCH_TURNS):
            rows = slice(first, first + _BATCH_TURNS)
            offsets = legal.offsets[first : rows.stop + 1]
            moves = slice(offsets[0], offsets[-1])
            batch = SquareInputs(inputs.planes[rows], inputs.scalars[rows], inputs.moves[moves], inputs.flags[moves])
            batches.append(self.compute_logits(LegalMoves(legal.moves[moves], offsets - offsets[0]), batch))
        logits = HeadLogits(*map(np.concatenate, zip(*batches, strict=True)))
        speed = turns.movers[:, SPEED]
        is_timed = (speed != UNKNOWN) & self.timed_speeds[speed]
        seconds = np.where(is_timed, softmax(logits.time, axis=1) @ _TIME_BIN_SECONDS, np.nan)
        return Prediction(
            legal, legal.apply_softmax(logits.move), legal.moves[legal.find_best_indices(logits.move)], seconds
        )

    def compute_logits(self, legal: LegalMoves, inputs: SquareInputs) -> HeadLogits:
        """Return the logits of the three heads for the `legal` moves and `inputs` from `encode_turns`."""
        turn_count = len(inputs.planes)
        turn = legal.turn
        origins = 64 * turn + (inputs.moves & 63)
        targets = 64 * turn + (inputs.moves >> 6 & 63)
        move_width = len(self.weights["move_hidden.bias"])
        move_features = self._apply_layer("flag_input", _unpack_bits(inputs.flags))
        move_summaries = np.maximum(move_features[:, move_width:], 0)
        planes = _unpack_bits(inputs.planes).reshape(turn_count, -1, 64).transpose(0, 2, 1)
        square_summaries = np.zeros((2, 64 * turn_count, move_summaries.shape[1]), np.float32)
        add_to_rows(move_summaries, origins, square_summaries[0])
        add_to_rows(move_summaries, targets, square_summaries[1])
        x = self._apply_layer(
            "square_input", np.concatenate([planes, *square_summaries.reshape(2, turn_count, 64, -1)], -1)
        )
        x *= self.weights["square_gain"]
        x += self.weights["square_bias"]
        pieces = planes[..., :PIECE_PLANE_COUNT].reshape(turn_count, -1)
        state = 4 * self._apply_layer(
            "global_input", np.hstack([_apply_relu(self._apply_layer("scalar_input", inputs.scalars)), pieces])
        )
        relations = np.zeros((turn_count, RELATION_COUNT, 64), np.int64)
        fill_relations(inputs.planes, relations)
        for index in range(self.layer_count):
            self._run_block(f"blocks.{index}", x, state, relations)

        context = _apply_rms_norm(state)
        square_features = self._apply_layer("move_squares", _apply_rms_norm(x)).reshape(64 * turn_count, 2, move_width)
        origin_features = square_features[origins, 0]
        target_features = square_features[targets, 1]
        hidden: FloatArray = move_features[:, :move_width] + self._apply_layer("move_context", context)[turn]
        hidden += origin_features + target_features + origin_features * target_features
        hidden = _apply_relu(self._apply_layer("move_hidden", _apply_relu(hidden)))
        move_logits = np.vecdot(hidden, self._apply_layer("move_weights", context / context.shape[1] ** 0.5)[turn])

        probabilities = legal.apply_softmax(move_logits).astype(np.float32)
        turn_offsets = legal.offsets[:-1]
        entropy = -np.add.reduceat(xlogy(probabilities, probabilities), turn_offsets)
        expected_move = np.add.reduceat(probabilities[:, None] * hidden, turn_offsets)
        summary = [context, expected_move, inputs.scalars, entropy, np.maximum.reduceat(probabilities, turn_offsets)]
        logits = self._apply_layer(
            "summary_output", _apply_relu(self._apply_layer("summary_hidden", np.column_stack(summary)))
        )
        return HeadLogits(move_logits, logits[:, :3], logits[:, 3:])

    def _run_block(self, block: str, x: FloatArray, state: FloatArray, relations: BitboardArray) -> None:
        """Update `x` [turn, 64, width] and `state` [turn, global width] in place."""
        turn_count = len(x)
        exchange_width = len(self.weights[f"{block}.broadcast.weight"]) // 64
        sent = self._apply_layer(f"{block}.send", _apply_rms_norm(x))
        received = np.empty_like(sent)
        sum_messages(relations, sent, (sent.shape[-1] - exchange_width) // RELATION_COUNT, received)
        global_input = np.hstack([_apply_rms_norm(state), sent[..., -exchange_width:].reshape(turn_count, -1)])
        state += self._apply_layer(
            f"{block}.global_down", _apply_relu(self._apply_layer(f"{block}.global_up", global_input))
        )
        context = _apply_rms_norm(state)
        received[..., -exchange_width:] = self._apply_layer(f"{block}.broadcast", context).reshape(turn_count, 64, -1)
        x += self._apply_layer(f"{block}.receive", received)
        gated = _apply_rms_norm(x)
        gated *= 1 + self._apply_layer(f"{block}.gate", context)[:, None]
        hidden = self._apply_layer(f"{block}.up", gated)
        apply_squared_relu(hidden.ravel())
        x += self._apply_layer(f"{block}.down", hidden)

    def _apply_layer(self, layer: str, x: FloatArray) -> FloatArray:
        """Return the linear `layer` of `x`, as one matrix product."""
        y = x.reshape(-1, x.shape[-1]) @ self.weights[f"{layer}.weight"].T
        if f"{layer}.bias" in self.weights:
            y += self.weights[f"{layer}.bias"]
        return y.reshape(*x.shape[:-1], -1)


def _unpack_bits(array: Array) -> FloatArray:
    """Return the bits along the last axis of `array` as float32, least significant first."""
    return np.unpackbits(array.view(np.uint8), axis=-1, bitorder="little").astype(np.float32)


def _apply_relu(x: FloatArray) -> FloatArray:
    """Set the negative values of `x` to 0 in place, and return it."""
    return np.maximum(x, 0, out=x)


def _apply_rms_norm(x: FloatArray) -> FloatArray:
    """Return `x` with a root mean square of 1 along its last axis."""
    return x * (1 / np.sqrt(np.vecdot(x, x) / x.shape[-1] + NORM_EPSILON))[..., None]

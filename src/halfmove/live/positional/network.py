"""A small multilayer perceptron that maps features to three logits.

Boosted trees had about the same loss on positions, but inference took twenty times as long.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax

from halfmove.models.networks import Classifier, run_forward_pass, standardise_inputs
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from halfmove.runtime.progress import iter_with_progress
from halfmove.stats.metrics import compute_log_losses

_LAYER_SIZES = (128, 32, 3)
_L2_PENALTY = 0.3
_LEARNING_RATE = 0.002
_BATCH_SIZE = 1024
_EPOCH_COUNT = 6
_ROWS_PER_AVERAGING_STEP = 90_000
_AVERAGING_RATE = 0.15
_MIN_STANDARD_DEVIATION = 0.05


@dataclass(frozen=True)
class Network:
    """A multilayer perceptron and the statistics that standardize its inputs."""

    mean: FloatArray
    standard_deviation: FloatArray
    layers: list[tuple[FloatArray, FloatArray]]  # The weights and biases of each layer.

    @classmethod
    def fit(cls, inputs: FloatArray, outcomes: IntArray, validation_mask: BoolArray, seed: int) -> Self:
        """Fit a network that predicts `outcomes` from `inputs` [row, feature], with the random `seed`.

        The result has the moving average of the weights after the epoch with the lowest loss on the rows in
        `validation_mask`, which are excluded from training.
        """
        sample = np.ma.masked_invalid(inputs[:: 1 + len(inputs) // 100_000])
        mean, standard_deviation = (
            values.filled(0).astype(np.float32) for values in (sample.mean(axis=0), sample.std(axis=0))
        )
        best_network = cls(mean, standard_deviation + _MIN_STANDARD_DEVIATION, [])
        best_loss = np.inf
        train_rows = np.flatnonzero(~validation_mask)
        values = standardise_inputs(inputs, best_network.mean, best_network.standard_deviation)
        classifier = Classifier((inputs.shape[1], *_LAYER_SIZES), _L2_PENALTY, _LEARNING_RATE, seed)
        averaged_weights: list[Array] = []
        for _ in iter_with_progress("Training a network", range(_EPOCH_COUNT)):
            for step_rows in np.array_split(
                classifier.rng.permutation(train_rows), max(4, len(train_rows) // _ROWS_PER_AVERAGING_STEP)
            ):
                classifier.train_epoch(values, outcomes, step_rows, _BATCH_SIZE)
                current_weights = [array for layer in classifier.layers for array in layer]
                averaged_weights = [
                    old + _AVERAGING_RATE * (new - old)
                    for old, new in zip(averaged_weights or current_weights, current_weights, strict=True)
                ]
            network = cls.from_arrays([best_network.mean, best_network.standard_deviation, *averaged_weights])
            loss = float(
                compute_log_losses(
                    softmax(network.compute_logits(inputs[validation_mask]), axis=1), outcomes[validation_mask]
                ).mean()
            )
            best_network, best_loss = (network, loss) if loss < best_loss else (best_network, best_loss)
        return best_network

    def compute_logits(self, inputs: FloatArray) -> FloatArray:
        """Return [row, outcome] logits for the unstandardized `inputs` [row, feature]."""
        return run_forward_pass(standardise_inputs(inputs, self.mean, self.standard_deviation), self.layers)

    def to_arrays(self) -> list[FloatArray]:
        """Return the mean, the standard deviation, and then each layer's weights and biases."""
        return [self.mean, self.standard_deviation, *(array for layer in self.layers for array in layer)]

    @classmethod
    def from_arrays(cls, arrays: list[FloatArray]) -> Self:
        """Return the network that `to_arrays` serialized as `arrays`."""
        return cls(arrays[0], arrays[1], list(zip(arrays[2::2], arrays[3::2], strict=True)))

"""Small multilayer perceptrons, trained and run as plain arrays, so that the base install needs no PyTorch."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import softmax

from halfmove.runtime.arrays import Array, FloatArray, IntArray

_MAX_Z_SCORE = 6  # standard deviations
_ADAM_BETA1 = 0.9
_ADAM_BETA2 = 0.999
_ADAM_EPSILON = 1e-8
_GRADIENT_OFFSET = 1e-12  # keeps the moments of a dead unit from becoming subnormal, and slow


def standardise_inputs(inputs: FloatArray, mean: FloatArray, standard_deviation: FloatArray) -> FloatArray:
    """Return the clipped z-scores of `inputs` for `mean` and `standard_deviation`. NaN becomes 0."""
    z_scores = (inputs - mean) / standard_deviation
    z_scores[np.isnan(z_scores)] = 0
    return z_scores.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE, out=z_scores)


def run_forward_pass(activations: FloatArray, layers: Sequence[tuple[FloatArray, FloatArray]]) -> FloatArray:
    """Return the logits for the input `activations` of a ReLU network whose `layers` are (weights, biases)."""
    for weights, biases in layers[:-1]:
        activations = np.maximum(activations @ weights + biases, 0)
    return activations @ layers[-1][0] + layers[-1][1]


class Classifier:
    """A multilayer perceptron trained by Adam on cross-entropy, in a third of the time of scikit-learn's."""

    def __init__(self, layer_sizes: Sequence[int], l2_penalty: float, learning_rate: float, seed: int) -> None:
        """Initialise layers of `layer_sizes`, from the inputs to the classes, with random weights from `seed`.

        `l2_penalty` applies to each batch, and `learning_rate` is Adam's.
        """
        self.rng = np.random.default_rng(seed)
        self._l2_penalty = l2_penalty
        self.learning_rate = learning_rate
        self._step_count = 0
        self.layers = [
            (self._draw_glorot_weights(shape), np.zeros(shape[1], np.float32)) for shape in pairwise(layer_sizes)
        ]
        self._moments = [[np.zeros((2, *parameter.shape), np.float32) for parameter in layer] for layer in self.layers]

    def _draw_glorot_weights(self, shape: tuple[int, int]) -> FloatArray:
        """Return a float32 matrix of `shape` with Glorot uniform initialisation."""
        return (self.rng.uniform(-1, 1, shape) * np.sqrt(6 / sum(shape))).astype(np.float32)

    def train_epoch(
        self,
        inputs: FloatArray,
        targets: Array,
        rows: IntArray,
        batch_size: int,
        sample_weights: FloatArray | None = None,
    ) -> None:
        """Train for one pass over `rows`, in their order, in batches of about `batch_size`.

        `inputs` is float32 and may be sparse. `targets` holds each row's class index, or its probability of each class.
        `sample_weights` scales each row's loss.
        """
        for batch in np.array_split(rows, max(1, len(rows) // batch_size)):
            activations = [inputs[batch]]
            for weight_matrix, biases in self.layers[:-1]:
                activations.append(np.maximum(activations[-1] @ weight_matrix + biases, 0))
            deltas = softmax(run_forward_pass(activations[-1], self.layers[-1:]), axis=1)
            if targets.ndim == 1:
                deltas[np.arange(len(batch)), targets[batch]] -= 1
            else:
                deltas -= targets[batch]
            if sample_weights is not None:
                deltas *= sample_weights[batch, None]
            self._step_count += 1
            for layer_index in reversed(range(len(self.layers))):
                weight_matrix = self.layers[layer_index][0]
                gradients = activations[layer_index].T @ deltas + self._l2_penalty * weight_matrix, deltas.sum(axis=0)
                deltas = (deltas @ weight_matrix.T) * (activations[layer_index] > 0) if layer_index else deltas
                for parameter, moments, gradient in zip(
                    self.layers[layer_index], self._moments[layer_index], gradients, strict=True
                ):
                    self._apply_adam_step(parameter, moments, gradient / len(batch) + _GRADIENT_OFFSET)

    def _apply_adam_step(self, parameter: FloatArray, moments: FloatArray, gradient: FloatArray) -> None:
        """Update `parameter` and its two Adam `moments` in place with `gradient`."""
        moments[0] += (1 - _ADAM_BETA1) * (gradient - moments[0])
        moments[1] += (1 - _ADAM_BETA2) * (gradient * gradient - moments[1])
        step_size = (
            self.learning_rate * (1 - _ADAM_BETA2**self._step_count) ** 0.5 / (1 - _ADAM_BETA1**self._step_count)
        )
        parameter -= step_size * moments[0] / (np.sqrt(moments[1]) + _ADAM_EPSILON)

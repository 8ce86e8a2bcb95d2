"""A classifier with one hidden layer."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_softmax

from halfmove.models.networks import Classifier, run_forward_pass, standardise_inputs
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.progress import iter_with_progress

_MIN_ROWS = 300
_MIN_LOG_RATIO = -12


class Hyperparameters(NamedTuple):
    """The size and optimizer settings of a network."""

    hidden_size: int
    batch_size: int
    epochs: int
    penalty: float
    learning_rate: float
    scale_epsilon: float  # added to each input's standard deviation before scaling


@dataclass(frozen=True)
class Network:
    """A fitted classifier. With too little training data it has no arrays, and its evidence is zero."""

    arrays: dict[str, Array]

    @classmethod
    def fit(
        cls, inputs: FloatArray, classes: IntArray, weights: FloatArray, settings: Hyperparameters, seed: int
    ) -> Self:
        """Train on `inputs` labelled by `classes`, with sample `weights`, the given `settings` and `seed`."""
        if len(inputs) < max(_MIN_ROWS, settings.batch_size) or len(np.unique(classes)) < 2:
            return cls({})
        mean = inputs.mean(axis=0)
        standard_deviation = inputs.std(axis=0) + settings.scale_epsilon
        class_ids, labels = np.unique(classes, return_inverse=True)
        values = standardise_inputs(inputs, mean, standard_deviation).astype(np.float32)
        sample_weights = weights / weights.mean()
        sizes = inputs.shape[1], settings.hidden_size, len(class_ids)
        classifier = Classifier(sizes, settings.penalty, settings.learning_rate, seed)
        for _ in iter_with_progress("Training a network", range(settings.epochs)):
            classifier.train_epoch(
                values, labels, classifier.rng.permutation(len(labels)), settings.batch_size, sample_weights
            )
        (inner, inner_bias), (outer, outer_bias) = classifier.layers
        layers = {"inner": inner, "inner_bias": inner_bias, "outer": outer, "outer_bias": outer_bias}
        class_priors = np.bincount(labels, weights) / weights.sum()
        return cls(layers | {"mean": mean, "spread": standard_deviation, "classes": class_ids, "shares": class_priors})

    def compute_evidence(self, inputs: FloatArray, class_count: int) -> FloatArray:
        """Return the log ratio of posterior to prior of `class_count` classes for `inputs`: [row, class]."""
        evidence = np.zeros((len(inputs), class_count), np.float32)
        arrays = self.arrays
        if arrays and len(inputs):
            layers = [(arrays[name], arrays[f"{name}_bias"]) for name in ("inner", "outer")]
            logits = run_forward_pass(standardise_inputs(inputs, arrays["mean"], arrays["spread"]), layers)
            evidence[:, arrays["classes"]] = (log_softmax(logits, axis=1) - np.log(arrays["shares"])).clip(
                _MIN_LOG_RATIO
            )
        return evidence

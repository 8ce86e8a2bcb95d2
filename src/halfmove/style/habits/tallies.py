"""Naive Bayes with Dirichlet smoothing: the likelihood ratio of a side's choices, candidate against population.

A candidate's probability of a choice is (their count of it + prior * population frequency) / (their count of the
context + prior). Divided by the population frequency, that is (1 + choice count / (prior * population frequency)) / (1
+ context count / prior), and the logarithms of both factors are sparse.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.style.habits.choices import Choices


@dataclass(frozen=True)
class Tally:
    """The log likelihood ratios of one habit, for each hashed choice or context and each candidate."""

    keys: IntArray  # the hashes of choices and of situations, sorted
    log_ratios: sparse.csr_array  # [key, candidate]

    @classmethod
    def fit(
        cls, choices: Choices, labels: IntArray, weights: FloatArray, candidate_count: int, prior_count: float
    ) -> Self:
        """Count `choices` with each side's `weights`, smoothed by `prior_count`, for `candidate_count` candidates.

        `labels` holds each side's candidate, or -1 for a side that counts only towards the population.
        """
        keys, index = np.unique(np.concatenate([choices.choice, choices.context]), return_inverse=True)
        choice, context = np.split(index, 2)
        totals = np.bincount(index, minlength=len(keys))
        scale = np.full(len(keys), 1 / prior_count)
        sign = np.full(len(keys), -1.0)
        scale[choice] = (totals[context] + 1) / totals[choice] / prior_count
        sign[choice] = 1.0
        side = np.tile(choices.side, 2)
        is_candidate = labels[side] >= 0
        log_ratios = sparse.csr_array(
            (weights[side[is_candidate]], (index[is_candidate], labels[side[is_candidate]])),
            (len(keys), candidate_count),
        )
        row = np.repeat(np.arange(len(keys)), np.diff(log_ratios.indptr))
        log_ratios.data = (sign[row] * np.log1p(log_ratios.data * scale[row])).astype(np.float32)
        nonempty_rows = np.flatnonzero(np.diff(log_ratios.indptr))
        return cls(keys[nonempty_rows], log_ratios[nonempty_rows])

    def compute_evidence(self, choices: Choices, side_count: int) -> FloatArray:
        """Return the log likelihood ratio of `choices` for `side_count` sides: [side, candidate]."""
        if not len(self.keys):
            return np.zeros((side_count, self.log_ratios.shape[1]), np.float32)
        query_keys = np.concatenate([choices.choice, choices.context])
        side = np.tile(choices.side, 2)
        index = np.searchsorted(self.keys, query_keys).clip(max=len(self.keys) - 1)
        is_known = self.keys[index] == query_keys
        counts = sparse.csr_array(
            (np.ones(is_known.sum(), np.float32), (side[is_known], index[is_known])), (side_count, len(self.keys))
        )
        return (counts @ self.log_ratios).toarray()

    def to_arrays(self) -> dict[str, Array]:
        """Return the keys and the CSR components by name, for saving."""
        return {
            "keys": self.keys,
            "logs": self.log_ratios.data,
            "candidates": self.log_ratios.indices,
            "starts": self.log_ratios.indptr,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array], candidate_count: int) -> Self:
        """Restore a tally of `candidate_count` candidates from the `arrays` of `to_arrays`."""
        shape = len(arrays["keys"]), candidate_count
        return cls(arrays["keys"], sparse.csr_array((arrays["logs"], arrays["candidates"], arrays["starts"]), shape))

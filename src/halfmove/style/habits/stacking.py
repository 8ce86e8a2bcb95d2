"""Stacking of the experts' evidence into probabilities for one game, a set of games, and "none of these"."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, log_softmax, softmax
lazy from scipy.optimize import minimize

from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.stats.shrinkage import compute_reliability, compute_shrunk_mean

SET_SIZES = (1, 2, 3, 5, 10, 20)
_PRIOR_WEIGHT = 0.3
_PRIOR_WEIGHT_SD = 0.6
_HALF_RELIABILITY_GAMES = 4
_MAX_SIDES = 6_000
_PRIOR_DAMPING = 0.25
_LABEL_SMOOTHING = 0.002
_PRIOR_GAMES = 5


class LabelledEvidence(NamedTuple):
    """The evidence on sides in time order. A label is a candidate's index, or a distinct id for each outsider."""

    evidence: FloatArray
    labels: IntArray

    def select_rows(self, rows: Array) -> LabelledEvidence:
        """Return the sides that `rows` indexes or masks."""
        return LabelledEvidence(self.evidence[rows], self.labels[rows])


class GameSets(NamedTuple):
    """Sets of games, each from one player, with the mean score of each candidate."""

    means: FloatArray  # the mean score of each candidate: [set, candidate]
    sizes: IntArray
    labels: IntArray


def pool_game_sets(scores: FloatArray, labels: IntArray, sizes: tuple[int, ...] = SET_SIZES) -> GameSets:
    """Average `scores` over consecutive sets of each of `sizes`, separately for each player in `labels`."""
    means = [np.zeros((0, scores.shape[1]))]
    counts: list[int] = []
    set_labels: list[int] = []
    for player in np.unique(labels):
        player_scores = scores[labels == player]
        for size in sizes:
            set_count = len(player_scores) // size
            means.append(player_scores[: set_count * size].reshape(set_count, size, scores.shape[1]).mean(axis=1))
            counts = counts + [size] * set_count
            set_labels = set_labels + [player] * set_count
    return GameSets(np.concatenate(means), np.array(counts, int), np.array(set_labels, int))


@dataclass(frozen=True)
class Stacker:
    """A linear combination of the experts, with a logistic model that rejects outsiders."""

    weights: list[float]  # of each expert
    damping: float  # n games count as n^(1 - damping), since a player's games are correlated
    mean_own_scores: list[float]  # each candidate's mean score in their own games
    rejection: list[float]  # open-set rejection: the weights of the chance that it is none of them

    @classmethod
    def fit(cls, candidates: LabelledEvidence, outsiders: LabelledEvidence) -> Self:
        """Fit on evidence for `candidates` and `outsiders` from games that the experts were not trained on.

        Without outsiders, each candidate in turn is treated as one.
        """
        weights = _fit_weights(
            candidates.select_rows(np.arange(0, len(candidates.labels), 1 + len(candidates.labels) // _MAX_SIDES))
        )
        scores = candidates.evidence @ weights
        candidate_count = candidates.evidence.shape[1]
        true_scores = scores[np.arange(len(scores)), candidates.labels]
        deviation_sums = np.bincount(candidates.labels, true_scores - true_scores.mean(), candidate_count)
        mean_scores = true_scores.mean() + compute_shrunk_mean(
            deviation_sums, np.bincount(candidates.labels, minlength=candidate_count), _PRIOR_GAMES
        )
        base_stacker = cls(weights.tolist(), 0.0, mean_scores.tolist(), [])
        candidate_sets = pool_game_sets(scores, candidates.labels)
        outsider_sets = base_stacker.build_outsider_sets(candidates, outsiders)
        rejection = _fit_rejection(
            base_stacker._build_rejection_features(candidate_sets),
            candidate_sets.sizes,
            base_stacker._build_rejection_features(outsider_sets),
            outsider_sets.sizes,
        )
        return cls(base_stacker.weights, _fit_damping(candidate_sets), base_stacker.mean_own_scores, rejection.tolist())

    def compute_scores(self, evidence: FloatArray) -> FloatArray:
        """Return the weighted sum of `evidence` over its last axis, the experts."""
        return evidence @ np.array(self.weights)

    def build_outsider_sets(
        self, candidates: LabelledEvidence, outsiders: LabelledEvidence, sizes: tuple[int, ...] = SET_SIZES
    ) -> GameSets:
        """Return sets of `sizes` games of `outsiders` or, without any, of `candidates` with their own score masked."""
        if len(outsiders.labels):
            return pool_game_sets(self.compute_scores(outsiders.evidence), outsiders.labels, sizes)
        sets = pool_game_sets(self.compute_scores(candidates.evidence), candidates.labels, sizes)
        sets.means[np.arange(len(sets.labels)), sets.labels] = -1e3
        return sets

    def predict_candidates(self, sets: GameSets) -> FloatArray:
        """Return probabilities of shape [set, candidate] for `sets`, given that the player is a candidate."""
        return softmax(sets.means * sets.sizes[:, None] ** (1 - self.damping), axis=1)

    def predict_outsider(self, sets: GameSets) -> FloatArray:
        """Return the probability that each of `sets` is an outsider's, under a prior of one half."""
        return expit(self._build_rejection_features(sets) @ np.array(self.rejection))

    def _build_rejection_features(self, sets: GameSets) -> FloatArray:
        """Return the design matrix of the rejection model for `sets`."""
        top_scores = sets.means.max(axis=1)
        set_reliability = compute_reliability(sets.sizes, _HALF_RELIABILITY_GAMES)
        expected_scores = np.array(self.mean_own_scores)[sets.means.argmax(axis=1)]
        return np.column_stack(
            [np.ones(len(top_scores)), set_reliability, set_reliability * top_scores, set_reliability * expected_scores]
        )


def _minimize_loss(
    loss_and_gradient: Callable[[FloatArray], tuple[float, FloatArray]], start: FloatArray, lower_bound: float | None
) -> FloatArray:
    """Return the parameters that minimize `loss_and_gradient` by L-BFGS from `start`, none under `lower_bound`."""
    bounds = [(lower_bound, None)] * len(start)
    return minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 80}).x


def _fit_weights(training: LabelledEvidence) -> FloatArray:
    """Return the non-negative expert weights that maximize the penalized likelihood of the labels in `training`."""
    side_count, candidate_count, expert_count = training.evidence.shape
    flat = training.evidence.reshape(-1, expert_count).astype(float)
    rows = np.arange(side_count)
    scale = 1 / (training.evidence.std(axis=1).mean(axis=0) + 1)  # experts differ a hundredfold in scale

    def compute_loss(scaled_weights: FloatArray) -> tuple[float, Array]:
        log_probabilities = log_softmax((flat @ (scaled_weights * scale)).reshape(side_count, candidate_count), axis=1)
        logit_gradients = np.exp(log_probabilities)
        prior_z_scores = (scaled_weights - _PRIOR_WEIGHT) / _PRIOR_WEIGHT_SD
        logit_gradients[rows, training.labels] -= 1
        value = prior_z_scores @ prior_z_scores / 2 - log_probabilities[rows, training.labels].sum()
        return value / side_count, (
            logit_gradients.ravel() @ flat * scale + prior_z_scores / _PRIOR_WEIGHT_SD
        ) / side_count

    return _minimize_loss(compute_loss, np.full(expert_count, _PRIOR_WEIGHT), 0.0) * scale


def _fit_damping(sets: GameSets) -> float:
    """Return the damping exponent that maximizes the penalized likelihood of `sets`, by grid search."""

    def compute_loss(damping: float) -> float:
        log_probabilities = log_softmax(sets.means * sets.sizes[:, None] ** (1 - damping), axis=1)
        return float(
            np.square((damping - _PRIOR_DAMPING) / 0.2) / 2
            - log_probabilities[np.arange(len(log_probabilities)), sets.labels].sum()
        )

    return float(min(np.linspace(0, 0.8, 17), key=compute_loss))


def _fit_rejection(
    candidate_features: FloatArray, candidate_sizes: IntArray, outsider_features: FloatArray, outsider_sizes: IntArray
) -> FloatArray:
    """Return the weights of a logistic regression of outsiders against candidates, balanced by class and set size."""
    features = np.vstack([candidate_features, outsider_features])
    is_outsider = np.repeat([0, 1], [len(candidate_features), len(outsider_features)])
    sample_weights = np.concatenate([1 / np.bincount(sizes)[sizes] for sizes in (candidate_sizes, outsider_sizes)])
    sample_weights *= np.isin(
        np.concatenate([candidate_sizes, outsider_sizes]), np.intersect1d(candidate_sizes, outsider_sizes)
    )
    targets = np.abs(is_outsider - _LABEL_SMOOTHING)

    def compute_loss(weights: FloatArray) -> tuple[float, Array]:
        logits = features @ weights
        value = sample_weights @ (np.logaddexp(0, logits) - targets * logits) + weights @ weights / 2e3
        return value, (sample_weights * (expit(logits) - targets)) @ features + weights / 1e3

    return _minimize_loss(compute_loss, np.zeros(features.shape[1]), None)

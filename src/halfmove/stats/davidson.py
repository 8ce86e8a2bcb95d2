"""Davidson's model of a game with draws, win : draw : loss = x : k : 1/x, and its fitter.

In ln x (the log odds) and ln k it is a multinomial logit. Every outcome axis is ordered win, draw, loss.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from halfmove.runtime.errors import HalfmoveError
lazy from halfmove.runtime.arrays import Array, FloatArray, IntArray

_MAX_ITERATIONS = 100
_CONVERGENCE_TOLERANCE = 1e-9
_BLOCK_ROWS = 2048  # a block of features fits the CPU cache


def compute_probabilities(x: Any, k: Any) -> tuple[Any, Any, Any]:
    """Return the probabilities of a win, a draw and a loss, whose ratio is `x` : `k` : 1 / `x`.

    It uses arithmetic operators only, so it accepts floats, arrays and Polars expressions, and compiles in Numba.
    """
    total = x + k + 1 / x
    return x / total, k / total, 1 / x / total


def stack_logits(log_odds: FloatArray, log_k: FloatArray | float) -> FloatArray:
    """Return the logits [..., outcome] for `log_odds` (ln x) and `log_k`. Their softmax cannot overflow."""
    return np.stack(np.broadcast_arrays(log_odds, log_k, -log_odds), axis=-1)


class Design(NamedTuple):
    """The design matrices of ln x (`log_odds`) and ln k (`draw`), each [row, feature].

    A weight vector lists the weights of ln x first.
    """

    log_odds: FloatArray
    draw: FloatArray

    def take_rows(self, rows: Array) -> Design:
        """Return the design of `rows`, an array of indexes or a mask."""
        return Design(self.log_odds[rows], self.draw[rows])

    def compute_logits(self, weights: FloatArray) -> FloatArray:
        """Return the logits [row, outcome] at `weights`."""
        split_index = self.log_odds.shape[1]
        return stack_logits(self.log_odds @ weights[:split_index], self.draw @ weights[split_index:])

    def compute_probabilities(self, weights: FloatArray) -> FloatArray:
        """Return the probabilities [row, outcome] at `weights`."""
        return np.exp(self.compute_log_probabilities(weights))

    def compute_log_probabilities(self, weights: FloatArray) -> FloatArray:
        """Return the log probabilities [row, outcome] at `weights`."""
        # so that sums over the outcomes run along whole columns
        logits = np.asfortranarray(self.compute_logits(weights))
        logits -= logits.max(axis=1, keepdims=True)
        return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class LogitFit:
    """The posterior mode of the weights, and the observed information there."""

    weights: FloatArray
    information: FloatArray  # the Hessian of the summed loss, the prior included


def fit_logit(
    design: Design,
    counts: Array,
    prior_mean: FloatArray,
    prior_standard_deviation: FloatArray,
    initial_weights: FloatArray | None = None,
) -> LogitFit:
    """Find the posterior mode of the weights by Newton's method with step halving.

    Args:
        design: The features of each row.
        counts: The number of games, [row, outcome].
        prior_mean: The mean of each weight's normal prior.
        prior_standard_deviation: Its standard deviation. Infinity gives a flat prior.
        initial_weights: The initial weights, by default `prior_mean`.

    Raises:
        HalfmoveError: If the iteration does not converge.
    """
    precision = 1 / np.square(prior_standard_deviation)
    counts = np.asfortranarray(counts)

    def evaluate_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = design.compute_log_probabilities(weights)
        penalty = precision @ np.square(weights - prior_mean) / 2
        return float(penalty - (counts * log_probabilities).sum()), np.exp(log_probabilities)

    weights = (prior_mean if initial_weights is None else initial_weights).astype(float)
    loss, probabilities = evaluate_loss(weights)
    for _ in range(_MAX_ITERATIONS):
        log_odds_residuals, draw_residuals = _compute_residuals(probabilities, counts)
        gradient = np.concatenate([log_odds_residuals @ design.log_odds, draw_residuals @ design.draw])
        gradient -= precision * (weights - prior_mean)
        information = _compute_information(design, probabilities, counts.sum(axis=1)) + np.diag(precision)
        step = np.linalg.solve(information, gradient)
        if step @ gradient < _CONVERGENCE_TOLERANCE * max(1.0, loss):
            return LogitFit(weights + step, information)
        new_loss, probabilities = evaluate_loss(weights + step)
        while not new_loss <= loss and step.any():
            step /= 2
            new_loss, probabilities = evaluate_loss(weights + step)
        weights = weights + step
        loss = new_loss
    raise HalfmoveError("The fit of results did not converge. Check the ratings, or add games.")


def encode_outcomes(outcomes: IntArray) -> FloatArray:
    """Return the one-hot counts [game, outcome] of the integer `outcomes`."""
    return np.eye(3)[outcomes]


def compute_influences(design: Design, weights: FloatArray, outcomes: IntArray) -> FloatArray:
    """Return the gradient [game, weight] of the log likelihood of `outcomes` under `design` at `weights`."""
    log_odds_residuals, draw_residuals = _compute_residuals(
        design.compute_probabilities(weights), encode_outcomes(outcomes)
    )
    return np.hstack([design.log_odds * log_odds_residuals[:, None], design.draw * draw_residuals[:, None]])


def compute_outcome_influences(design: Design, weights: FloatArray) -> FloatArray:
    """Return `compute_influences` at `weights` for every row of `design` and outcome, [3 * row + outcome, weight]."""
    rows, outcomes = np.divmod(np.arange(3 * len(design.log_odds)), 3)
    return compute_influences(design.take_rows(rows), weights, outcomes)


def _compute_residuals(probabilities: FloatArray, counts: Array) -> tuple[FloatArray, FloatArray]:
    """Return the derivatives of each row's log likelihood of `counts` at `probabilities`, by ln x and by ln k."""
    win, draw, loss = (counts - probabilities * counts.sum(axis=1, keepdims=True)).T
    return win - loss, draw


def _compute_information(design: Design, probabilities: FloatArray, game_counts: Array) -> FloatArray:
    """Return the Fisher information at `probabilities`, for `game_counts` games in each row of `design`."""
    win, draw, loss = probabilities.T
    margin = win - loss
    log_odds_variance = (game_counts * (1 - draw - margin**2)).clip(0)
    draw_variance = (game_counts * (draw * (1 - draw))).clip(0)
    covariance = game_counts * (-margin * draw)

    def compute_block(rows: slice) -> FloatArray:
        cross_term = design.log_odds[rows].T @ (design.draw[rows] * covariance[rows, None])
        scaled_log_odds = design.log_odds[rows] * np.sqrt(log_odds_variance[rows, None])
        scaled_draw = design.draw[rows] * np.sqrt(draw_variance[rows, None])
        return np.block(
            [[scaled_log_odds.T @ scaled_log_odds, cross_term], [cross_term.T, scaled_draw.T @ scaled_draw]]
        )

    offsets = range(0, max(len(game_counts), 1), _BLOCK_ROWS)
    return np.sum([compute_block(slice(offset, offset + _BLOCK_ROWS)) for offset in offsets], axis=0)

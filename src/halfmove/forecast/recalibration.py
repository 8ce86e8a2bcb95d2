"""Online recalibration: a forecast adapts to the current pool, and then to each tournament, from earlier games only.

An extended Kalman filter tracks a few corrections to the forecast's log odds. A forecast uses the corrections as they
stood after the last game that had certainly ended.

Where the model already fits the pool, the corrections are estimation noise. So a second filter measures how well they
predicted the earlier games, and shrinks them accordingly.
"""

import datetime
import math
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import softmax

from halfmove.forecast.baselines import compute_rating_gaps
from halfmove.forecast.model import RecalibrationSettings
from halfmove.games.filters import find_indices, is_provisional
from halfmove.models.speed_curves import LEVEL_UNIT
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import allocating_kernel
from halfmove.stats.davidson import stack_logits

_BATCH_SIZE = 100_000
_MAX_GAME_MILLISECONDS = datetime.timedelta(hours=2) // datetime.timedelta(milliseconds=1)
_MILLISECONDS_PER_YEAR = 365 * 86_400_000
_DECAY_YEARS = 10
_WIN_TERM_COUNT = 3
_SPEED_GROUP = pl.col("speed").to_physical().cast(pl.Int64).fill_null(-1) + 1
# Each stage's grouping, and the prior standard deviation of each correction. Win log odds: the part not due to the
# rating gap, the gap, and White's advantage. Draw log odds: a constant, the absolute win log odds, and the mean rating.
_STAGES = (
    (_SPEED_GROUP, np.array([0.25, 0.2, 0.08, 0.4, 0.12, 0.08])),
    (pl.when(pl.col("round").is_not_null()).then("event").cast(pl.Int64), np.array([0.06, 0.07, 0.03, 0.25, 0, 0])),
)


class _Corrections(NamedTuple):
    """The filter's correction weights after each game that it learnt from."""

    keys: IntArray  # ascending: the group in the upper 32 bits, and the game's row in the lower
    weights: FloatArray  # [key, term]


def select_evidence_rows(history: pl.DataFrame, scale: str, end_row: int, block_size: int) -> IntArray:
    """Return the rows of `history` below `end_row` to learn from, selected or not.

    Of each speed's games on `scale`, the n-th block of `block_size` contributes every n-th game, so later games never
    change the choice.
    """
    is_finished = pl.col("outcome").is_not_null() & pl.col("speed").ne_missing("correspondence")
    is_reliable = ~is_provisional() & pl.col("white").ne_missing(pl.col("black"))
    candidates = history.head(end_row).select("speed", usable=is_finished & is_reliable & (pl.col("scale") == scale))
    row_blocks = [np.zeros(0, np.int64)]
    for speed in candidates["speed"].unique():
        rows = candidates.select((pl.col("usable") & pl.col("speed").eq_missing(speed)).arg_true()).to_series()
        for step, start in enumerate(range(0, len(rows), block_size), 1):
            row_blocks.append(rows[start : start + block_size].to_numpy()[-start % step :: step])
    return np.sort(np.concatenate(row_blocks))


def recalibrate_probabilities(
    history: pl.DataFrame,
    rows: IntArray,
    probabilities: FloatArray,
    evidence_rows: IntArray,
    settings: RecalibrationSettings,
) -> None:
    """Recalibrate `probabilities` in place, using `settings` and the outcomes at `evidence_rows`.

    `probabilities` is [game, outcome] for the ascending `rows` of `history`, which include `evidence_rows`.
    """
    if not len(evidence_rows):
        return
    games = history.select("speed", "event", "round", "time", "timed", "outcome", "white_rating", "black_rating")
    evidence_games = games[evidence_rows]
    is_new_round = pl.any_horizontal(
        pl.col("event", "round", "time").ne_missing(pl.col("event", "round", "time").shift())
    )
    round_starts = np.append(0, find_indices(games, is_new_round & ~pl.col("timed")))
    times = evidence_games["time"].to_physical().cum_max().fill_null(np.iinfo(np.int64).max).to_numpy()
    reference_rating = float(np.nan_to_num(_compute_mean_ratings(evidence_games[:1])[0]))

    def find_first_unfinished_rows(batch_rows: IntArray, batch: pl.DataFrame) -> IntArray:
        """Return, for each game of `batch`, the first row that may have been in progress when it began."""
        rows_by_time = np.searchsorted(
            times, batch["time"].to_physical().fill_null(0).to_numpy() - _MAX_GAME_MILLISECONDS, "right"
        )
        rows_by_time = np.minimum(np.append(evidence_rows, len(history))[rows_by_time], batch_rows)
        return np.where(
            batch["timed"].to_numpy(),
            rows_by_time,
            round_starts[np.searchsorted(round_starts, batch_rows, "right") - 1],
        )

    def compute_shifts(
        corrections: _Corrections, group: pl.Expr, batch_rows: IntArray, terms: FloatArray
    ) -> FloatArray:
        """Return the [game, 2] changes to the win and draw log odds of `batch_rows`, from earlier games only."""
        batch = games[batch_rows]
        groups = batch.select(group.fill_null(-1)).to_series().to_numpy()
        key_indices = (
            np.searchsorted(corrections.keys, groups << 32 | find_first_unfinished_rows(batch_rows, batch)) - 1
        )
        weights = (
            corrections.weights[key_indices]
            * ((key_indices >= 0) & (corrections.keys[key_indices] >> 32 == groups))[:, None]
        )
        return np.add.reduceat(weights * terms, [0, _WIN_TERM_COUNT], axis=1)

    for group, prior_sd in _STAGES:
        logits, terms = _build_correction_terms(
            evidence_games, probabilities[np.searchsorted(rows, evidence_rows)], reference_rating
        )
        corrections = _fit_corrections(evidence_games.with_columns(group=group), evidence_rows, logits, terms, prior_sd)
        if not len(corrections.keys):
            continue
        shifts = compute_shifts(corrections, group, evidence_rows, terms)
        shrinkage = _fit_shrinkage(evidence_games, evidence_rows, logits, shifts, settings.shrinkage_sd)
        for start in range(0, len(rows), _BATCH_SIZE):
            indices = slice(start, start + _BATCH_SIZE)
            logits, terms = _build_correction_terms(games[rows[indices]], probabilities[indices], reference_rating)
            shifts = compute_shifts(corrections, group, rows[indices], terms)
            shifts += compute_shifts(shrinkage, _SPEED_GROUP, rows[indices], _to_shrinkage_terms(shifts))
            probabilities[indices] = softmax(stack_logits(*(logits + shifts).T), axis=1)


def _fit_shrinkage(
    games: pl.DataFrame, rows: IntArray, logits: FloatArray, shifts: FloatArray, prior_sd: float
) -> _Corrections:
    """Estimate, by speed, the relative change to the `shifts` of `logits` that the outcomes of `games` support.

    `rows` are the history rows of `games`, and `shifts` must be out of sample. A weight of 0 keeps a shift and -1
    cancels it. The prior has mean 0 and standard deviation `prior_sd`.
    """
    terms = _to_shrinkage_terms(shifts)
    prior_sds = np.full(terms.shape[1], float(prior_sd))
    estimates = _fit_corrections(games.with_columns(group=_SPEED_GROUP), rows, logits + shifts, terms, prior_sds)
    return estimates._replace(weights=estimates.weights.clip(-1, 0))


def _to_shrinkage_terms(shifts: FloatArray) -> FloatArray:
    """Pad the [game, 2] `shifts` with zeros to the filter's layout: _WIN_TERM_COUNT win terms, then the draw's."""
    return np.pad(shifts, ((0, 0), (_WIN_TERM_COUNT - 1, 0)))


def _compute_mean_ratings(games: pl.DataFrame) -> FloatArray:
    """Return the mean of the two ratings in each of `games`, or NaN if either is missing."""
    return ((games["white_rating"].cast(pl.Float64) + games["black_rating"]) / 2).fill_null(np.nan).to_numpy()


def _build_correction_terms(
    games: pl.DataFrame, probabilities: FloatArray, reference_rating: float
) -> tuple[FloatArray, FloatArray]:
    """Return the [game, 2] win and draw log odds of `probabilities`, and the regressor of each correction.

    The mean ratings of `games` are centred on `reference_rating`, or ignored if it is 0.
    """
    log_white, log_draw, log_black = np.log(probabilities.astype(float).clip(1e-12)).T
    win_log_odds = (log_white - log_black) / 2
    intercept = np.ones(len(games))
    relative_rating = np.nan_to_num((_compute_mean_ratings(games) - reference_rating) / LEVEL_UNIT).clip(-3, 3) * (
        reference_rating > 0
    )
    scaled_gaps = compute_rating_gaps(games) / LEVEL_UNIT
    terms = [
        win_log_odds - scaled_gaps,
        scaled_gaps,
        intercept,
        intercept,
        np.abs(win_log_odds).clip(max=2),
        relative_rating,
    ]
    return np.column_stack([win_log_odds, log_draw - (log_white + log_black) / 2]), np.column_stack(terms)


def _fit_corrections(
    games: pl.DataFrame, rows: IntArray, logits: FloatArray, terms: FloatArray, prior_sds: FloatArray
) -> _Corrections:
    """Run the filter over each `group` of `games`, and return the corrections keyed by group and by `rows`.

    `logits` are the uncorrected log odds, `terms` the regressors, and `prior_sds` their weights' prior deviations.
    """
    order = games.with_row_index().drop_nulls("group").sort("group", "index")["index"].to_numpy()
    games = games[order]
    groups, outcomes = (games[name].cast(pl.Int64).to_numpy(writable=True) for name in ("group", "outcome"))
    elapsed_years = (
        (games["time"].to_physical().diff().fill_null(0) / _MILLISECONDS_PER_YEAR).clip(0).to_numpy(writable=True)
    )
    return _Corrections(
        groups << 32 | rows[order],
        _run_kalman_filter(groups, elapsed_years, logits[order], terms[order], outcomes, prior_sds),
    )


@allocating_kernel
def _run_kalman_filter(
    groups: IntArray,
    elapsed_years: FloatArray,
    logits: FloatArray,
    terms: FloatArray,
    outcomes: IntArray,
    prior_sds: FloatArray,
) -> FloatArray:
    """Return the weights of `terms` that correct `logits`, as estimated after each game: [game, term].

    The state resets to `prior_sds` whenever `groups` changes, and decays with `elapsed_years` between games. Each of
    `outcomes` is two observations: whether the game was drawn and, if not, who won.
    """
    term_count = len(prior_sds)
    corrections = np.empty((len(groups), term_count))
    covariance = np.zeros((term_count, term_count))
    mean = np.zeros(term_count)
    gradient = np.zeros(term_count)
    gain = np.zeros(term_count)
    for game in range(len(groups)):
        retention = math.exp(-elapsed_years[game] / _DECAY_YEARS) if game and groups[game] == groups[game - 1] else 0.0
        for row in range(term_count):
            mean[row] *= retention
            for column in range(term_count):
                covariance[row, column] *= retention**2
            covariance[row, row] += (1 - retention**2) * prior_sds[row] ** 2
        for is_winner_observation in range(1 + (outcomes[game] != 1)):
            win_logit = logits[game, 0]
            draw_logit = logits[game, 1]
            for row in range(term_count):
                change = mean[row] * terms[game, row]
                win_logit, draw_logit = (
                    (win_logit + change, draw_logit) if row < _WIN_TERM_COUNT else (win_logit, draw_logit + change)
                )
            log_odds = 2 * win_logit if is_winner_observation else draw_logit - math.log(2 * math.cosh(win_logit))
            win_derivative, draw_derivative = (2.0, 0.0) if is_winner_observation else (-math.tanh(win_logit), 1.0)
            probability = 1 / (1 + math.exp(-log_odds))
            variance = 0.0
            for row in range(term_count):
                gradient[row] = terms[game, row] * (win_derivative if row < _WIN_TERM_COUNT else draw_derivative)
            for row in range(term_count):
                gain[row] = 0
                for column in range(term_count):
                    gain[row] += covariance[row, column] * gradient[column]
                variance += gain[row] * gradient[row]
            information = probability * (1 - probability)
            residual = (outcomes[game] == 1 - is_winner_observation) - probability
            damping = 1 / (1 + variance * information)
            for row in range(term_count):
                mean[row] += gain[row] * residual * damping
                for column in range(term_count):
                    covariance[row, column] -= gain[row] * gain[column] * information * damping
        for row in range(term_count):
            corrections[game, row] = mean[row]
    return corrections

"""Lichess's conversion of evals to win percentages, and its classification of inaccuracies, mistakes and blunders."""

from typing import NamedTuple

import numpy as np

from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray

OK = "ok"
JUDGEMENTS = ("inaccuracy", "mistake", "blunder")
MATE_CP = 1000  # bounded evals are clipped to plus or minus this value, which also represents mate
START_CP = 15  # the eval of the standard starting position, which no game's evals include
JUDGEMENT_THRESHOLDS = (5, 10, 15)  # the minimum loss of win percentage for each of JUDGEMENTS
_LOGISTIC_SLOPE = 0.00368208
_DECIDED_CP = (999, 700)  # beyond these evals, allowing or missing a mate is only an inaccuracy or a mistake


class Evals(NamedTuple):
    """Unbounded evals from the mover's viewpoint. Each entry has `cp` or `mate`, or is NaN in both."""

    cp: FloatArray
    mate: FloatArray  # moves until mate; negative if the mover is mated, and 0 after a mating move

    @property
    def known_mask(self) -> BoolArray:
        """Whether each entry has an eval."""
        return ~(np.isnan(self.cp) & np.isnan(self.mate))


def classify_moves(before: Evals, after: Evals) -> IntArray:
    """Return Lichess's judgement code for each move, from the evals `before` and `after` it.

    The code is 0 for a good move or an unknown eval, and otherwise 1 plus an index into JUDGEMENTS. Lichess also
    exempts the engine's first choice, which is left to the caller.
    """
    drop_codes = classify_drops(to_win_percent(before.cp) - to_win_percent(after.cp))
    mate_allowed = (after.mate < 0) & ~np.isnan(before.cp)
    mate_lost = (before.mate > 0) & ~np.isnan(after.cp)
    return np.select(
        [(before.mate > 0) & (after.mate < 0), mate_allowed, mate_lost],
        [len(JUDGEMENTS), _classify_mate_change(-before.cp), _classify_mate_change(after.cp)],
        drop_codes,
    )


def _classify_mate_change(cp: FloatArray) -> IntArray:
    """Return the judgement code for allowing or missing a mate when the winning side leads by `cp` without it."""
    return 1 + np.digitize(cp, _DECIDED_CP, right=True)


def compute_bounded_cp(cp: FloatArray, mate: FloatArray) -> FloatArray:
    """Merge `cp` and `mate` into centipawns within ±MATE_CP, from the same viewpoint; NaN where unknown."""
    return np.where(np.isnan(mate), cp, np.where(mate > 0, MATE_CP, np.where(mate < 0, -MATE_CP, np.nan))).clip(
        -MATE_CP, MATE_CP
    )


def to_win_percent(cp: FloatArray) -> FloatArray:
    """Convert the centipawn evals `cp` to win percentages from 0 to 100, by Lichess's curve."""
    return 50 + 50 * np.tanh(_LOGISTIC_SLOPE * cp / 2)  # the logistic function, in a form that cannot overflow


def convert_percent_to_cp(percent: float) -> float:
    """Convert the win percentage `percent` to centipawns within ±MATE_CP: the inverse of `to_win_percent`."""
    probability = min(max(percent / 100, 1e-6), 1 - 1e-6)
    return float(np.clip(np.log(probability / (1 - probability)) / _LOGISTIC_SLOPE, -MATE_CP, MATE_CP))


def compute_win_percent_drops(
    cp: FloatArray, colour: IntArray, ply: IntArray, is_standard_start: BoolArray
) -> FloatArray:
    """Return the win percentage that each ply lost for its mover, whose colour is `colour`.

    `cp` is the bounded eval after each `ply` (from 0), from White's viewpoint. A first ply is known only where
    `is_standard_start`. Saved style models depend on this function and on `classify_drops`, so neither may change its
    meaning. For Lichess's full rule, use `classify_moves`.
    """
    before = np.where(ply > 0, np.roll(cp, 1), np.where(is_standard_start, START_CP, np.nan))
    return (1 - 2 * colour.astype(np.int64)) * (to_win_percent(before) - to_win_percent(cp))


def classify_drops(drops: FloatArray) -> IntArray:
    """Return a code for each of `drops` in win percentage: 0 if small or NaN, else 1 plus an index into JUDGEMENTS."""
    return np.digitize(np.nan_to_num(drops), JUDGEMENT_THRESHOLDS)

"""Detection of a game's turning points, and their attribution to the board or the clock."""

import numpy as np
import polars as pl

from halfmove.position.position_batch import PositionBatch
from halfmove.render.game import TurningPoint
from halfmove.render.phrases import format_clock
from halfmove.runtime.arrays import FloatArray

_MAX_TURNING_POINTS = 5
_MIN_SWING = 0.08
_WINDOW_BEFORE_PLIES = 4
_WINDOW_AFTER_PLIES = 6
_MIN_SEPARATION_PLIES = 3


def find_turning_plies(scores: FloatArray) -> list[int]:
    """Return, in ascending order, up to five plies with the largest persistent change in expected `scores`.

    A change is capped at the difference between the medians of the following and preceding plies. This excludes a spike
    in the middle of an exchange, and the return from it.
    """
    deltas = np.diff(scores, prepend=scores[0])
    swing_sizes = np.zeros(len(scores))
    for ply in np.flatnonzero(np.abs(deltas) >= _MIN_SWING):
        median_shift = np.median(scores[ply : ply + _WINDOW_AFTER_PLIES]) - np.median(
            scores[max(0, ply - _WINDOW_BEFORE_PLIES) : ply]
        )
        swing_sizes[ply] = min(abs(deltas[ply]), np.sign(deltas[ply]) * median_shift)
    selected_plies: list[int] = []
    for ply in np.argsort(-swing_sizes, kind="stable")[: (swing_sizes >= _MIN_SWING).sum()]:
        if not any(
            abs(ply - selected_ply) < _MIN_SEPARATION_PLIES and deltas[ply] * deltas[selected_ply] > 0
            for selected_ply in selected_plies
        ):
            selected_plies.append(int(ply))
    return sorted(selected_plies[:_MAX_TURNING_POINTS])


def lag_clocks(moments: PositionBatch) -> PositionBatch:
    """Return `moments` with the clocks of each preceding ply, as if each move had taken no time."""

    def shift_pairs(pairs: FloatArray) -> FloatArray:
        """Shift `pairs` [ply, side] by one ply, swapping the sides because the mover alternates."""
        previous = np.vstack([pairs[:1], pairs[:-1, ::-1]])
        return np.where(np.isnan(previous), pairs, previous)

    return moments._replace(
        clock_seconds=shift_pairs(moments.clock_seconds),
        last_drop_seconds=shift_pairs(moments.last_drop_seconds),
        mean_drop_seconds=shift_pairs(moments.mean_drop_seconds),
    )


def build_turning_point(plies: pl.DataFrame, ply: int, clock_effect: float) -> TurningPoint:
    """Return the turning point at `ply` of the table `plies`, with its cause and a sentence.

    `clock_effect` is the part of the change in White's expected score that is due to the time spent on the move.
    """
    previous_row = plies.row(ply - 1, named=True)
    current_row = plies.row(ply, named=True)
    score_before, score_after = (row["p_white"] + row["p_draw"] / 2 for row in (previous_row, current_row))
    mover = "white" if previous_row["fen"].split()[1] == "w" else "black"
    mover_score_before, mover_score_after = (
        (score_before, score_after) if mover == "white" else (1 - score_before, 1 - score_after)
    )
    change = (
        f"{mover.title()}'s expected score {'rose' if mover_score_after > mover_score_before else 'fell'} from "
        f"{mover_score_before:.0%} to {mover_score_after:.0%}"
    )
    sentence = f"With {current_row['move']}, {change}."
    if clock_effect / (score_after - score_before) <= 0.5:
        return TurningPoint(ply, current_row["move"], score_before, score_after, "board", sentence)
    clock_before, clock_after = (format_clock(row[f"{mover}_clock"]) for row in (previous_row, current_row))
    sentence += f" The clock did it, not the board: {mover.title()}'s time went from {clock_before} to {clock_after}."
    return TurningPoint(ply, current_row["move"], score_before, score_after, "clock", sentence)

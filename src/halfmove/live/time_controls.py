"""Time controls with several periods, in which a low clock is about to gain time."""

import numpy as np
import polars as pl

from halfmove.games.tags import get_tag_value
from halfmove.position.position_batch import PositionBatch

_MIN_CLASSICAL_SECONDS = 3000  # the first clock of a 60-minute game, after a long first move
_LAST_CONTROL_PLY = 120
# A move count, as in "40/7200:1800", "90/40+30" or "90 min for 40 moves".
_MOVE_COUNT_PATTERN = r"(?i)^\s*[2-6][05]\s*/\s*\d|\d\s*[a-z']*\s*/\s*[2-6][05]\b|\b[2-6][05]\s*(?:moves|züge|coups)"
_REPEATING_PATTERN = r"(?:^|:)[2-6][05]/\d+(?:\+\d+)?$"


def mask_period_clocks(games: pl.DataFrame, moments: PositionBatch) -> PositionBatch:
    """Return `moments` with NaN clocks wherever a later period may add time. No move after a moment is read.

    That is through move 60 if the TimeControl tag has a move count, and at every move if its last period repeats.
    Without a time control, a game whose first clock is classical is treated likewise, and that clock is its base.

    Args:
        games: The frame that `moments` was built from, with `tags`, `clocks` and `base_seconds`.
        moments: The positions to mask.
    """
    control = get_tag_value("TimeControl", ["TimeControl"])
    controls = games.select(
        has_periods=control.str.contains(_MOVE_COUNT_PATTERN).fill_null(False),
        is_repeating=control.str.contains(_REPEATING_PATTERN).fill_null(False),
        first_clock=pl.col("clocks").list.drop_nulls().list.first().cast(pl.Float64),
    )
    has_periods, is_repeating, first_clock = (column.to_numpy()[moments.game] for column in controls)
    # `first_clock` precedes every moment that has a clock.
    has_clock = ~np.isnan(moments.clock_seconds).all(axis=1)
    is_unstated_classical = has_clock & np.isnan(moments.base_seconds) & (first_clock >= _MIN_CLASSICAL_SECONDS)
    is_masked = is_repeating | (has_periods | is_unstated_classical) & (moments.ply <= _LAST_CONTROL_PLY)
    return moments._replace(
        base_seconds=np.where(is_unstated_classical, first_clock, moments.base_seconds),
        clock_seconds=np.where(is_masked[:, None], np.nan, moments.clock_seconds),
        last_drop_seconds=np.where(is_masked[:, None], np.nan, moments.last_drop_seconds),
        mean_drop_seconds=np.where(is_masked[:, None], np.nan, moments.mean_drop_seconds),
    )

"""The persistent rating error: the part of a pre-game rating's error that lasts for many games.

A rating that is updated after each result soon corrects most of its own error, so a run measured against it must not
allow for that part again. The remainder appears as covariance between a player's residuals on different days of one
block of games. It is near zero where ratings update quickly, and the full error where they are fixed, as FIDE's are
during an event.
"""

import math

import numpy as np
import polars as pl

from halfmove.formats.schema import POINTS
from halfmove.runtime.arrays import FloatArray

# An error is assumed constant over a block of this many games. A settled Glicko rating corrects an error in 60 to 70
# games, and blocks twice as long give the same total correlation.
ERROR_BLOCK_GAMES = 150
MIN_BLOCK_COUNT = 20


def estimate_persistent_error(schedules: pl.DataFrame, probabilities: FloatArray, s: float) -> float | None:
    """Estimate the standard deviation of the persistent rating error in `schedules`, in rating points.

    `probabilities` is [game, outcome] from the player's viewpoint, on a curve of width `s`. The result is None if there
    are too few blocks of games.
    """
    expected_scores = probabilities @ POINTS
    games = schedules.select(
        "player", "day", spell=pl.int_range(pl.len()).over("player") // ERROR_BLOCK_GAMES
    ).with_columns(
        residual=POINTS[schedules["outcome"].to_numpy()] - expected_scores,
        slope=2 * math.log(10) / s * (probabilities @ POINTS**2 - expected_scores**2),
    )
    summed_columns = pl.col("residual", "slope")
    day_sums = games.group_by("player", "spell", "day", maintain_order=True).agg(summed_columns.sum())
    pair_sums = day_sums.group_by("player", "spell", maintain_order=True).agg(
        summed_columns.sum() ** 2 - (summed_columns**2).sum()
    )
    weights = pair_sums["slope"].to_numpy()
    if not weights.sum() ** 2 > MIN_BLOCK_COUNT * np.square(weights).sum():
        return None
    return math.sqrt(max(pair_sums["residual"].to_numpy().sum() / weights.sum(), 0))

"""Print DEFAULT_CURVES of halfmove/models/speed_curves.py: python tools/fit_default_curves.py GAMES..."""

import math
import sys

import numpy as np
import polars as pl

from halfmove.games.filters import select_studied_games
from halfmove.games.loading import open_games
from halfmove.models.speed_curves import LEVEL_UNIT, SpeedCurve
from halfmove.stats.davidson import Design, encode_outcomes, fit_logit

MIN_GAME_COUNT = 200
HIGH_LEVEL_QUANTILE = 0.9
# Prior standard deviations of the slope per LEVEL_UNIT, White's edge, the slope's rise, ln k and its rise: a weak
# prior for a whole scale, and one for how far a speed is from its scale. The slope's rise is shrunk toward 0.
SCALE_PRIOR_SD = np.array([3.0, 1.0, 1.0, 3.0, 1.0])
SPEED_PRIOR_SD = np.array([0.2, 0.02, 0.1, 1.0, 0.1])


def load_games(sources: list[str]) -> pl.DataFrame:
    """Return the studied games of `sources`. A game of the scale `other` with no time control counts as classical."""
    games = select_studied_games(open_games(sources).history, "scale", "speed")
    return games.with_columns(
        pl.col("scale").cast(pl.String),
        speed=pl.coalesce(pl.col("speed").cast(pl.String), pl.when(scale="other").then(pl.lit("classical"))),
        gap=pl.col("white_rating").cast(pl.Float64) - pl.col("black_rating"),
        level=pl.mean_horizontal("white_rating", "black_rating"),
    )


def compute_levels(games: pl.DataFrame) -> tuple[int, int]:
    """Return the mean level of `games`, and the level at HIGH_LEVEL_QUANTILE."""
    return round(games["level"].mean()), round(games["level"].quantile(HIGH_LEVEL_QUANTILE))


def build_design(games: pl.DataFrame, mean_level: int, high_level: int) -> Design:
    """Return the features of `games`. The slope's weight of the level rises from `mean_level` to `high_level`."""
    levels = SpeedCurve(0, 0, 0, usual_level=mean_level).standardise_levels(games["level"])
    slope_levels = levels.clip(0, (high_level - mean_level) / LEVEL_UNIT)
    gaps = games["gap"].to_numpy() / LEVEL_UNIT
    intercept = np.ones(len(games))
    return Design(np.column_stack([gaps, intercept, gaps * slope_levels]), np.column_stack([intercept, levels]))


def fit_weights(games: pl.DataFrame, prior_mean: np.ndarray, prior_sd: np.ndarray) -> np.ndarray:
    """Return the posterior mode of the `build_design` weights on `games`, given `prior_mean` and `prior_sd`."""
    design = build_design(games, *compute_levels(games))
    return fit_logit(design, encode_outcomes(games["outcome"].to_numpy()), prior_mean, prior_sd).weights


def print_table(games: pl.DataFrame) -> None:
    """Print a row for each scale and speed with MIN_GAME_COUNT of `games`, shrunk toward the scale's curve."""
    for (scale,), scale_games in games.sort("scale", "speed").group_by("scale", maintain_order=True):
        prior_mean = fit_weights(scale_games, np.zeros(5), SCALE_PRIOR_SD)
        prior_mean[2] = 0
        for (speed,), speed_games in scale_games.drop_nulls("speed").group_by("speed", maintain_order=True):
            if len(speed_games) < MIN_GAME_COUNT:
                continue
            slope, edge, slope_rise, log_k, draw_rise = fit_weights(speed_games, prior_mean, SPEED_PRIOR_SD)
            mean_level, high_level = compute_levels(speed_games)
            s = math.log(10) * LEVEL_UNIT / slope
            high_s = math.log(10) * LEVEL_UNIT / (slope + slope_rise * (high_level - mean_level) / LEVEL_UNIT)
            print(
                f'    ("{scale}", "{speed}"): CurveParameters({mean_level}, {s:.0f}, {math.exp(log_k):.3f}, '
                f"{high_level}, {high_s:.0f}, {draw_rise:.2f}, {edge:.3f}),  # {len(speed_games):,} games"
            )


if __name__ == "__main__":
    print_table(load_games(sys.argv[1:]))

"""Aggregate the recipes' games and forecasts into tables that are small enough to plot."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from halfmove.formats.schema import RESULTS, SIDES
from halfmove.replications.lightgbm.model import FEATURES_BY_RECIPE, RecipeForecaster
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.stats.intervals import Z95

OBSERVED = "Observed"
MAX_BINS = 20
MIN_BIN_GAMES = 20
MAX_STREAK_LENGTH = 12
_RATING_BIN_WIDTH = 50
_MAX_RATING = 4000


def build_confusion_table(probabilities: FloatArray, outcomes: IntArray) -> pl.DataFrame:
    """Count `outcomes` against the likeliest result in `probabilities`: happened, called, games and share."""
    counts = np.bincount(3 * outcomes + probabilities.argmax(axis=1), minlength=9)
    cells = {"happened": np.repeat(RESULTS, 3), "called": np.tile(RESULTS, 3)}
    return pl.DataFrame({**cells, "games": counts, "share": counts / len(outcomes)})


def build_importance_table(model: RecipeForecaster) -> pl.DataFrame:
    """Return each feature of `model` with its share of the reduction in training loss, largest first."""
    gains = model.booster.feature_importance("gain")
    table = pl.DataFrame({"feature": FEATURES_BY_RECIPE[model.recipe], "share": gains / (gains.sum() or 1)})
    return table.sort("share", descending=True, maintain_order=True)


def build_rating_histogram(games: pl.DataFrame) -> pl.DataFrame:
    """Return the histogram of ratings in `games`: speed, rating (the bin's midpoint), games and share of that speed."""
    speed = pl.col("speed").cast(pl.String).fill_null("unknown")
    sides = pl.concat(games.select(speed, rating=pl.col(f"{side}_rating").clip(0, _MAX_RATING)) for side in SIDES)
    midpoint = pl.col("rating") // _RATING_BIN_WIDTH * _RATING_BIN_WIDTH + _RATING_BIN_WIDTH // 2
    counts = sides.group_by("speed", midpoint).len("games").sort("speed", "rating")
    return counts.with_columns(share=pl.col("games") / pl.sum("games").over("speed"))


def build_speed_pairs(games: pl.DataFrame, features: pl.DataFrame) -> pl.DataFrame:
    """Return the latest `bullet` and `blitz` rating of each player of `games` who has both in `features`."""
    games_with_features = features.with_columns(games.select(SIDES)).with_row_index("order")
    sides = pl.concat(
        games_with_features.select("order", "is_bullet", player=side, own=f"{side}_rating", other=f"{side}_other")
        for side in SIDES
    )
    latest = sides.drop_nulls().sort("order", "player").unique("player", keep="last", maintain_order=True)
    in_bullet = pl.col("is_bullet") == 1
    return latest.select(
        bullet=pl.when(in_bullet).then("own").otherwise("other"),
        blitz=pl.when(in_bullet).then("other").otherwise("own"),
    )


def build_score_curves(
    features: pl.DataFrame, outcomes: IntArray, forecasts: Mapping[str, FloatArray]
) -> dict[str, pl.DataFrame]:
    """Return White's score in `outcomes` and `forecasts`, binned by each of five `features`.

    The keys are gap, other_gap, form, wins and losses, omitting any with too few games. Each table has x, games, series
    (OBSERVED or a forecast) and score, with low and high for the observed score.
    """
    expected = {name: probabilities[:, 0] + probabilities[:, 1] / 2 for name, probabilities in forecasts.items()}
    scores = pl.DataFrame({OBSERVED: 1 - outcomes / 2, **expected})
    binned = {
        "gap": _bin_by_quantile(scores, features["gap"]),
        "other_gap": _bin_by_quantile(scores, features["other_gap"]),
        "form": _bin_by_quantile(scores, features["white_form"] - features["black_form"]),
        "wins": _bin_by_min_streak(scores, features["white_wins"]),
        "losses": _bin_by_min_streak(scores, features["white_losses"]),
    }
    tables = {name: _compute_bin_means(games, scores.columns) for name, games in binned.items()}
    return {name: table for name, table in tables.items() if table["x"].n_unique() > 1}


def _bin_by_quantile(scores: pl.DataFrame, values: pl.Series) -> pl.DataFrame:
    """Assign `scores` to equal-sized bins by `values`, using fewer than MAX_BINS if they would be too small."""
    known_scores = scores.with_columns(x=values.cast(pl.Float64)).drop_nulls("x")
    bin_count = min(MAX_BINS, len(known_scores) // (2 * MIN_BIN_GAMES))
    return known_scores.with_columns(bin=(pl.col("x").rank("min").cast(pl.Int64) - 1) * bin_count // pl.len())


def _bin_by_min_streak(scores: pl.DataFrame, streaks: pl.Series) -> pl.DataFrame:
    """Return `scores` in overlapping bins, where bin n holds the games whose `streaks` are at least n."""
    return pl.concat(
        scores.with_columns(x=min_length, bin=min_length).filter(streaks >= min_length)
        for min_length in range(MAX_STREAK_LENGTH + 1)
    )


def _compute_bin_means(games: pl.DataFrame, series: list[str]) -> pl.DataFrame:
    """Return the mean of each of `series` in each bin of `games`, with a 95% interval for the observed score."""
    margin = Z95 * pl.std(OBSERVED) / pl.len().sqrt()
    bins = games.group_by("bin").agg(pl.mean("x", *series), games=pl.len(), margin=margin)
    bins = bins.filter(pl.col("games") >= MIN_BIN_GAMES).sort("x").cast({"x": games["x"].dtype})
    table = bins.unpivot(series, index=["x", "games", "margin"], variable_name="series", value_name="score")
    observed = pl.when(pl.col("series") == OBSERVED).then("score")
    low = (observed - pl.col("margin")).clip(0, 1)
    high = (observed + pl.col("margin")).clip(0, 1)
    return table.with_columns(low=low, high=high).drop("margin")

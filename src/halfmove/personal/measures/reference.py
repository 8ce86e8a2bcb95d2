"""Population rates of each measure, by rating scale, speed, rating and evaluation method.

tools/reference_tables.py generates reference.csv. In each row the logarithm of the rate is linear in the rating.
"""

from functools import cache
from importlib import resources

import polars as pl

from halfmove.analysis.result import SEARCH

KEY_COLUMNS = ("measure", "scale", "speed", "by_engine")
RATING_CENTRE = 1500
RATING_UNIT = 400
# The fraction of the player's moves that the table must cover, and the rating points allowed outside its range.
_MIN_COVERAGE = 0.8
_MAX_EXTRAPOLATION = 150


def compute_reference_rates(totals: pl.DataFrame) -> dict[str, float]:
    """Return each measure's population rate for the games in `totals`, which has KEY_COLUMNS, rating and count."""
    rating = pl.col("rating")
    count = pl.col("count")
    is_in_range = rating.is_between(pl.col("lowest") - _MAX_EXTRAPOLATION, pl.col("highest") + _MAX_EXTRAPOLATION)
    rate = pl.when(is_in_range).then(
        (pl.col("rate") * (pl.col("slope") * (rating - RATING_CENTRE) / RATING_UNIT).exp()).clip(0, 1)
    )
    joined_totals = totals.join(_load_reference_table(), on=KEY_COLUMNS, how="left").with_columns(rate=rate)
    covered_count = count.filter(pl.col("rate").is_not_null()).sum()
    means = joined_totals.group_by("measure").agg(
        rate=(pl.col("rate") * count).sum() / covered_count, share=covered_count / count.sum()
    )
    return dict(means.filter(pl.col("share") >= _MIN_COVERAGE).select("measure", "rate").rows())


def add_reference_keys(totals: pl.DataFrame, games: pl.DataFrame) -> pl.DataFrame:
    """Return the side `totals` with all KEY_COLUMNS and the side's rating. `games` is `EvaluatedGames.games`."""
    game_columns = games.select(pl.col("scale", "speed").cast(pl.String), "white_rating", "black_rating", "source")
    return totals.hstack(game_columns[totals["game"]]).with_columns(
        by_engine=pl.col("source") != SEARCH,
        rating=pl.when(colour=0).then("white_rating").otherwise("black_rating"),
    )


@cache
def _load_reference_table() -> pl.DataFrame:
    """Load the shipped reference.csv, once."""
    return pl.read_csv((resources.files(__package__) / "reference.csv").read_bytes())

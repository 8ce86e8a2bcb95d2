"""Batches of history with recovered deviations, as a row for each game or for each side."""

import datetime
import logging
from collections.abc import Iterator

import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.player_games import scan_player_games
from halfmove.rating.deviations import HIGH, LOW, POST_GAME, PRE_GAME, filter_deviations

_FIRST_GLICKO_DAY = datetime.date(2013, 12, 1)
_ESTIMATE_INDICES = {"deviation": PRE_GAME, "deviation_after": POST_GAME, "low": LOW, "high": HIGH}


def iter_games_with_deviations(history: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield batches of the selected, non-casual games of `history`, with each side's recovered deviations.

    The column `speed` names the rating pool, so it may be chess960 or unknown.
    """
    predates_glicko = pl.col("selected") & (pl.col("scale") == "lichess") & (pl.col("date") < _FIRST_GLICKO_DAY)
    if history.select(predates_glicko.any()).item():
        logging.getLogger("halfmove").warning("Lichess took up Glicko-2 in 2013-12. Do not rely on earlier deviations.")
    pool = pl.when("chess960").then(pl.lit("chess960")).otherwise(pl.col("speed").cast(pl.String).fill_null("unknown"))
    for rows, estimates in filter_deviations(history):
        columns = (
            pl.Series(f"{side}_{name}", estimates[:, index, estimate_index], nan_to_null=True).cast(pl.Float64).round(1)
            for index, side in enumerate(SIDES)
            for name, estimate_index in _ESTIMATE_INDICES.items()
        )
        yield history[rows].with_columns(*columns, speed=pool).filter("selected", pl.col("rated").fill_null(True))


def extract_player_ratings(games: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each side of `games`, in time order, with the post-game rating and deviation.

    The pre-game value replaces an unknown post-game value.
    """
    columns = ("row", "time", "speed", "scale", "player", "account", "low", "high")
    sides = scan_player_games(games, *columns, "rating", "after", "deviation", "deviation_after")
    rating = pl.coalesce("after", "rating").cast(pl.Int32)
    deviation = pl.coalesce("deviation_after", "deviation")
    return sides.select(*columns, rating=rating, deviation=deviation).drop_nulls(["player", "rating"]).collect()

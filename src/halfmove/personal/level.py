"""The rating that a player's moves indicate."""

import polars as pl

from halfmove.personal.finding import MIN_GAMES, Finding
from halfmove.personal.record import PlayerRecord, filter_main_account, find_main_speed
from halfmove.rating.strength.estimation import MAX_GAMES_PER_PLAYER, add_quality_columns, is_estimable
from halfmove.rating.strength.model import load_shipped_model
from halfmove.render.phrases import format_estimate
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.text import SCALE_NAMES
from halfmove.stats.intervals import Estimate


def estimate_playing_level(record: PlayerRecord) -> Finding:
    """Estimate a rating from the moves of `record`, as `rating.estimate` does, for its main account and speed.

    The table has the columns what, rating, low and high.
    """
    games = filter_main_account(record.selected_games.filter(is_estimable()))
    speed = find_main_speed(games)
    games = games.filter(pl.col("speed").eq_missing(speed)).tail(MAX_GAMES_PER_PLAYER)
    if len(games) >= MIN_GAMES:
        games = add_quality_columns(
            record.games, games.with_columns(colour=(~pl.col("is_white")).cast(pl.Int8), player=0)
        )
    if len(games) < MIN_GAMES:
        raise TooFewGamesError(f"it takes {MIN_GAMES} games with moves at one speed, and there are {len(games)}")
    scale = games["scale"][-1]
    rating = games["rating_after"].median()
    estimate = Estimate(
        *load_shipped_model()[2][scale].estimate_ratings(games).select(pl.col("value", "low", "high").round()).row(0)
    )
    rows = [("Your moves", estimate.value, estimate.low, estimate.high), ("Your rating", rating, rating, rating)]
    table = pl.DataFrame(rows, ["what", "rating", "low", "high"], orient="row").drop_nulls()
    text = (
        f"In your last {len(games)} {f'{speed} games' if speed else 'games'}, your moves resemble those of "
        f"{SCALE_NAMES[scale]} players rated {format_estimate(estimate, '.0f')}."
    ) + (f" You were rated about {rating:.0f}." if isinstance(rating, float) else "")
    listed_games = record.list_games(games.select("row", group=pl.lit("The games read")))
    return Finding("level", "measured", text, estimate, table, listed_games)

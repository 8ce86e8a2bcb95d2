"""Time ordering of games, and each player's pre-game rating.

Dumps are only roughly ordered, and exports are in reverse order. chess.com records post-game ratings, which would leak
the result into a study that used them as pre-game ratings.
"""

import datetime
from collections.abc import Collection

import numpy as np
import polars as pl

from halfmove.formats.schema import RESULTS, SIDES, SPEEDS, TIMESTAMP_DTYPE
from halfmove.formats.sites import CHESS_COM, has_lichess_conventions
from halfmove.games.identity import Identities
from halfmove.games.player_games import scan_player_games
from halfmove.games.scales import SCALES
from halfmove.games.tags import get_tag_value
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.memory_maps import memory_map_column
from halfmove.stats.elo import compute_elo_score

_LICHESS, _CHESSCOM, _OTHER = range(len(SCALES))
_DEFAULT_K_FACTOR = 16  # of an established chess.com rating
_POOL_COLUMNS = ("player", "speed", "chess960", "scale")  # each combination has its own rating
_MAX_RATING_AGE = datetime.timedelta(days=90)
_MAX_CONSECUTIVE_GAP = datetime.timedelta(seconds=45)
_MAX_ROUND_GAP = datetime.timedelta(minutes=12)
# of non-tournament games; such a player's archive counts as complete
_MIN_OWNER_SHARE = 0.2
_MIN_OWNER_GAMES = 10


def build_history(
    games: pl.LazyFrame,
    identities: Identities,
    selected: pl.Expr,
    unplayed: pl.Expr,
    ratings_are: str | None,
    source_order: IntArray | None = None,
) -> pl.DataFrame:
    """Return one row per game in time order, undated games last, with integer ids for players and events.

    Args:
        games: All games, with `row` and the columns of schema.GAME.
        identities: The mapping from names to player ids.
        selected: Whether a game is selected.
        unplayed: Whether a game is a bye or forfeit. Such a row is never `selected`, and has no players, ratings or
            outcome.
        ratings_are: "pre" or "post". None treats only chess.com's ratings as post-game.
        source_order: The indices of `games` in the order that breaks ties in time. The default is input order.

    Returns:
        The history. `white_rating` and `black_rating` are pre-game, and `estimated` is true where one had to be
        estimated. `white_after` and `black_after` are post-game, where the source has them. `time` gives the order, but
        is the game's start only where `timed` is true. `white_provisional` and `black_provisional` are the source's
        marks. `white_account` and `black_account` are present if any player has several accounts.
    """
    events = games.select(pl.col("event").drop_nulls().unique().sort()).collect(engine="streaming").to_series()
    site = pl.col("site").fill_null("")
    scale = pl.when(site == CHESS_COM).then(_CHESSCOM).when(has_lichess_conventions()).then(_LICHESS).otherwise(_OTHER)
    event = pl.col("event").cast(pl.Enum(events)).to_physical().cast(pl.UInt32)
    round_number = pl.col("round").str.extract("^([0-9]+)").cast(pl.Int32, strict=False)
    times = games.select("date", "started_at", "ended_at", event, round_number)
    order, time = _compute_time_order(times if source_order is None else times.collect()[source_order].lazy())
    time = memory_map_column(time)
    if source_order is not None:
        order = pl.Series(source_order, dtype=pl.UInt32).gather(order)

    def collect_in_order(*columns: pl.Expr | str, **named_columns: pl.Expr) -> pl.DataFrame:
        frame = games.select(*columns, **named_columns).collect(engine="streaming")
        return pl.DataFrame([memory_map_column(column.gather(order)) for column in frame])

    # Collect a few columns at a time, to bound peak memory on a monthly dump.
    column_groups = [
        collect_in_order("row", selected=selected, unplayed=unplayed),
        *(collect_in_order(identities.get_player_id(side)) for side in SIDES),
        *(collect_in_order(ids) for side in SIDES if (ids := identities.get_account_id(side)) is not None),
        collect_in_order(
            *(pl.col(f"{side}_elo").alias(f"{side}_rating") for side in SIDES),
            *((pl.col(f"{side}_elo") + pl.col(f"{side}_rating_diff")).alias(f"{side}_after") for side in SIDES),
        ),
        collect_in_order(
            *((pl.col(f"{side}_title") == "BOT").fill_null(False).alias(f"{side}_bot") for side in SIDES),
            *(_is_marked_provisional(side, identities.tags) for side in SIDES),
            pl.col("date", "rated", "tournament", "plies"),
            timed=pl.col("started_at").is_not_null(),
        ),
        collect_in_order(pl.col("base_seconds", "increment_seconds").cast(pl.Float32)),
        collect_in_order(
            outcome=pl.col("result").cast(pl.Enum(RESULTS), strict=False).to_physical().cast(pl.Int8),
            speed=pl.col("speed").cast(pl.Enum(SPEEDS), strict=False),
            chess960=(pl.col("variant") == "chess960").fill_null(False),
            event=event,
            round=round_number,
            scale=pl.lit(pl.Series(SCALES, dtype=pl.Enum(SCALES))).gather(scale.cast(pl.UInt8)),
            post_game=(site == CHESS_COM) if ratings_are is None else pl.lit(ratings_are == "post"),
        ),
    ]
    history = pl.DataFrame([column for group in column_groups for column in group]).with_columns(time, estimated=False)
    if history["unplayed"].any():
        player_columns = pl.selectors.matches("^(white|black)(_account|_rating|_after)?$") | pl.selectors.by_name(
            "outcome"
        )
        is_played = ~pl.col("unplayed")
        history = history.with_columns(pl.when(is_played).then(player_columns), pl.col("selected") & is_played)
    if history["post_game"].any():
        history = _derive_pre_game_ratings(history.hstack(collect_in_order("started_at", "ended_at")))
    return history.with_columns(_mask_unrecorded_plies(history)).drop("started_at", "ended_at", strict=False)


def _is_marked_provisional(side: str, tags: Collection[str]) -> pl.Expr:
    """Return whether the rating of `side` is tagged as provisional. `tags` lists the tag names that occur."""
    is_marked = get_tag_value(f"{side}Provisional", tags).str.to_lowercase() == "true"
    return is_marked.fill_null(False).alias(f"{side}_provisional")


def _compute_time_order(games: pl.LazyFrame) -> tuple[pl.Series, pl.Series]:
    """Return the indices of `games` in time order, and their `time` in that order.

    `time` is the start time. A tournament without start times is ordered by day, event and round, because a game's end
    time depends on its length.
    """
    midnight = pl.col("date").cast(TIMESTAMP_DTYPE)
    is_ordered_by_round = pl.col("round").is_not_null() & pl.col("started_at").is_null()
    if not games.select(is_ordered_by_round.any()).collect(engine="streaming").item():
        time = games.select(time=pl.coalesce("started_at", "ended_at", midnight)).collect(engine="streaming")["time"]
        max_timestamp = np.iinfo(np.int64).max
        order = pl.Series(
            np.argsort(time.to_physical().fill_null(max_timestamp).to_numpy(), kind="stable"), dtype=pl.UInt32
        )
        return order, time.gather(order)
    event_day = ("event", "date")
    end_time = pl.when(is_ordered_by_round).then(pl.col("ended_at").min().over(event_day)).otherwise("ended_at")
    event_order = pl.when(is_ordered_by_round).then(pl.col("index").min().over(event_day)).otherwise("index")
    timed_games = games.with_row_index().with_columns(
        time=pl.coalesce("started_at", end_time, midnight), event_order=event_order
    )
    sorted_games = timed_games.sort("time", "event_order", "round", "ended_at", "index", nulls_last=True).select(
        "index", "time"
    )
    order, time = sorted_games.collect()
    return order, time


def _mask_unrecorded_plies(history: pl.DataFrame) -> pl.Series:
    """Return the `plies` of `history`, with null where 0 only means that the moves were not recorded.

    A game without moves counts as a no-show only after its event has had a game with moves.
    """
    if not (history["plies"] == 0).any():
        return history["plies"]
    games = history.lazy().with_row_index().select("index", "event", "plies")
    first_recorded_indices = games.filter(pl.col("plies") > 0).group_by("event").agg(begun=pl.min("index"))
    moveless = games.filter(plies=0).join(first_recorded_indices, on="event", how="left", nulls_equal=True)
    unrecorded = moveless.filter((pl.col("index") < pl.col("begun")).fill_null(True)).select("index")
    return history["plies"].clone().scatter(unrecorded.collect(engine="streaming").to_series(), None)


def _derive_pre_game_ratings(history: pl.DataFrame) -> pl.DataFrame:
    """Return `history` with its post-game ratings replaced by pre-game ones, and `estimated` set where inexact.

    A post-game rating is the pre-game rating of that player's next game in the same pool.
    """
    game_columns = (
        "time",
        "started_at",
        "ended_at",
        "speed",
        "chess960",
        "scale",
        "event",
        "round",
        "rated",
        "tournament",
    )
    side_columns = "order", "colour", "account", "rating", "after", "opponent_rating", "score"
    sides = scan_player_games(history, *game_columns, *side_columns, where=pl.col("post_game")).collect()
    sides = sides.rename({"account": "player", "rating": "printed"})
    sides = _add_last_finished_rating(sides)
    is_daily = pl.col("speed").eq_missing("correspondence")

    def get_previous(column: str) -> pl.Expr:
        shifted = pl.col(column).shift().over(_POOL_COLUMNS)
        return pl.when(pl.col("player").is_not_null()).then(shifted)

    is_casual_pairing = pl.col("round").is_null() & ~pl.col("tournament").fill_null(False)
    player_game_count = is_casual_pairing.sum().over("player")
    is_owner = (player_game_count >= _MIN_OWNER_SHARE * is_casual_pairing.sum() / 2) & (
        player_game_count >= _MIN_OWNER_GAMES
    )
    gap = pl.col("started_at") - get_previous("ended_at")
    is_recent = (pl.col("time") - get_previous("time") <= _MAX_RATING_AGE).fill_null(True)
    is_consecutive = pl.any_horizontal(
        pl.col("event").eq_missing(get_previous("event")) & (pl.col("round") == get_previous("round") + 1) & is_recent,
        gap <= _MAX_CONSECUTIVE_GAP,
        pl.col("round").is_null() & pl.col("tournament") & get_previous("tournament") & (gap <= _MAX_ROUND_GAP),
        is_owner,
    ).fill_null(False)
    rating_change = pl.col("after") - pl.col("printed")
    stated_rating = pl.when(~pl.col("rated")).then("printed").otherwise(pl.col("printed") - rating_change)
    carried_rating = pl.when(is_consecutive).then(get_previous("printed"))
    estimate = pl.coalesce(pl.when(is_recent).then(get_previous("printed")), _estimate_pre_game_rating(), "printed")
    sides = sides.with_columns(
        exact=pl.when(is_daily)
        .then(pl.when(is_owner).then("last_finished"))
        .otherwise(pl.coalesce(stated_rating, carried_rating)),
        estimate=pl.when(is_daily)
        .then(pl.coalesce("last_finished", _estimate_pre_game_rating(), "printed"))
        .otherwise(estimate),
    ).cast({"estimate": pl.Int16})

    columns = {}
    estimated = history["estimated"].clone()
    for colour, side in enumerate(SIDES):
        colour_sides = sides.filter(colour=colour)
        rating = colour_sides["exact"].fill_null(colour_sides["estimate"])
        columns[f"{side}_rating"] = history[f"{side}_rating"].clone().scatter(colour_sides["order"], rating)
        columns[f"{side}_after"] = (
            history[f"{side}_after"].clone().scatter(colour_sides["order"], colour_sides["printed"])
        )
        estimated = estimated.scatter(
            colour_sides["order"].filter(colour_sides["exact"].is_null() & rating.is_not_null()), True
        )
    return history.with_columns(**columns, estimated=estimated)


def _add_last_finished_rating(sides: pl.DataFrame) -> pl.DataFrame:
    """Add `last_finished` to `sides`: for a daily game, the rating in the last one that ended before it began.

    Daily games overlap. A file without start times has no end dates either, so the column is then null.
    """
    daily_sides = (
        sides.with_row_index().filter(pl.col("speed") == "correspondence").drop_nulls(["player", "started_at"])
    )
    ends = daily_sides.filter(pl.col("ended_at") > pl.col("started_at")).select(
        *_POOL_COLUMNS, "ended_at", last_finished="printed"
    )
    starts = daily_sides.select("index", *_POOL_COLUMNS, "started_at").sort("started_at")
    matches = starts.join_asof(
        ends.drop_nulls().sort("ended_at", maintain_order=True),
        left_on="started_at",
        right_on="ended_at",
        by=_POOL_COLUMNS,
        check_sortedness=False,
    )
    null_ratings = pl.repeat(None, len(sides), dtype=sides["printed"].dtype, eager=True)
    return sides.with_columns(last_finished=null_ratings.scatter(matches["index"], matches["last_finished"]))


def _estimate_pre_game_rating() -> pl.Expr:
    """Return the post-game rating minus a typical change for the result, for a player without a recent game."""
    expected_score = compute_elo_score(pl.col("printed") - pl.col("opponent_rating"))
    return (pl.col("printed") - _DEFAULT_K_FACTOR * (pl.col("score") - expected_score)).round()

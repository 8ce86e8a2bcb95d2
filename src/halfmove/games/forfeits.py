"""Forfeits that a file records as ordinary decisive games, such as `1-0` without moves or `1. e4 1-0`."""

import polars as pl

from halfmove.formats.schema import BLACK_WINS, DRAW, RESULTS, WHITE_WINS
from halfmove.formats.sites import CHESS_COM, has_lichess_conventions

_MAX_MOVELESS_SHARE = 1 / 3  # of an event's finished games; above it, the file lacks moves
_MAX_MOVELESS_DRAW_SHARE = 0.1  # of an event's moveless games; a forfeit is never drawn


def find_forfeit_rows(games: pl.LazyFrame) -> pl.Series:
    """Return the `row` of each of `games` that is decisive, has at most 1 ply, and is a forfeit.

    A game that a server rated is never one: it changed both ratings, and the rating history needs it. The other games
    of the file distinguish a forfeit from a game whose moves were not recorded, so a results-only file has none.

    Args:
        games: All games, selected or not, with `row` and the columns of schema.GAME.
    """
    is_decisive = pl.col("result").is_in([RESULTS[WHITE_WINS], RESULTS[BLACK_WINS]])
    is_server_game = has_lichess_conventions() | pl.col("site").eq_missing(CHESS_COM) | pl.col("rated").fill_null(False)
    has_normal_start = pl.col("fen").is_null() | (pl.col("variant") == "chess960")  # a puzzle may be mate in 1
    short_games = games.filter(pl.col("plies") <= 1).filter(is_decisive, has_normal_start, ~is_server_game)
    candidates = short_games.select("row", "plies").collect(engine="streaming")
    if candidates.is_empty():
        return candidates["row"]
    one_ply_rows = candidates.filter(plies=1)["row"]
    longer_count = games.select((pl.col("plies") > 1).sum()).collect(engine="streaming").item()
    if longer_count < max(len(one_ply_rows), 1):  # results only, perhaps with a placeholder move
        return one_ply_rows.clear()
    moveless = short_games.filter(plies=0).select("row", **_get_round_keys())
    zero_ply_rows = moveless.join(_find_recorded_rounds(games), on=list(_get_round_keys()), nulls_equal=True)
    return pl.concat([one_ply_rows, zero_ply_rows.select("row").collect(engine="streaming").to_series()])


def _get_round_keys() -> dict[str, pl.Expr]:
    """Return the columns that identify a round. `event` and `year` identify its event, whose name may recur."""
    study_id = pl.col("site").str.extract(r"lichess\.org/study/(\w+)")  # in a broadcast, Event may name the pairing
    return {
        "event": pl.coalesce(study_id, "event"),
        "year": pl.col("date").dt.year(),
        "date": pl.col("date"),
        "round": pl.col("round").str.extract("^([^.]*)"),  # without the board number
    }


def _find_recorded_rounds(games: pl.LazyFrame) -> pl.LazyFrame:
    """Return the keys of the rounds in which a played game would have moves."""
    is_moveless = pl.col("plies") == 0
    finished = games.drop_nulls(["event", "result", "plies"])
    rounds = finished.group_by(key.alias(name) for name, key in _get_round_keys().items()).agg(
        game_count=pl.len(),
        moveless_count=is_moveless.sum(),
        draw_count=(is_moveless & (pl.col("result") == RESULTS[DRAW])).sum(),
    )

    def sum_over_event(column: str) -> pl.Expr:
        return pl.sum(column).over("event", "year")

    return rounds.filter(
        sum_over_event("moveless_count") <= _MAX_MOVELESS_SHARE * sum_over_event("game_count"),
        sum_over_event("draw_count") <= _MAX_MOVELESS_DRAW_SHARE * sum_over_event("moveless_count"),
        pl.col("draw_count") == 0,
        (pl.col("moveless_count") < pl.col("game_count")) | (pl.col("game_count") == 1),  # a match has 1 game a round
    ).select(*_get_round_keys().keys())

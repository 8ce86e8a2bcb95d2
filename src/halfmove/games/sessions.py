"""Sessions: a player's consecutive games that start within an hour, or are rounds of one tournament.

The rule is implemented for frames and for kernels, and a test checks that they agree. The shipped forecast was trained
with it.
"""

import datetime
from collections.abc import Sequence

import polars as pl

from halfmove.games.arrays import GameArrays
from halfmove.games.player_games import scan_player_games
from halfmove.runtime.jit import inline

SESSION_BREAK = datetime.timedelta(hours=1)  # from the start of one game to the start of the next
_BREAK_DAYS = SESSION_BREAK / datetime.timedelta(days=1)


def scan_sessions(
    history: pl.DataFrame,
    *columns: str,
    players: Sequence[int] | pl.Series | None = None,
    where: pl.Expr | bool = True,
    across_speeds: bool = False,
) -> pl.LazyFrame:
    """Return `scan_player_games` of `history`, `columns`, `players` and `where`, with each game's session.

    `session` is an id that no two players share, and `in_a_row` is the game's 1-based index in it. A session belongs to
    one account, at one speed unless `across_speeds` is true. A correspondence game is a session by itself, and so is an
    unnamed side.
    """
    pool = ("account",) if across_speeds else ("account", "speed", "chess960")
    required_columns = dict.fromkeys([*columns, *pool, "speed", "time", "timed", "event", "round"])

    def get_previous(column: pl.Expr) -> pl.Expr:
        return column.shift().over(pool)

    time = pl.col("time")
    event = pl.col("event")
    round_number = pl.col("round")
    is_within_break = pl.col("timed") & (time - get_previous(time) < SESSION_BREAK)
    is_next_round = event.eq_missing(get_previous(event)) & (round_number > get_previous(round_number))
    is_live = pl.col("speed").ne_missing("correspondence") & pl.col("account").is_not_null()
    is_continuation = ((is_within_break | is_next_round) & is_live & get_previous(is_live)).fill_null(False)
    return (
        scan_player_games(history, *required_columns, players=players, where=where)
        .with_row_index("session")
        .with_columns(session=pl.when(~is_continuation).then("session"))
        .with_columns(pl.col("session").forward_fill().over(pool))
        .select(*columns, "session", in_a_row=pl.int_range(1, pl.len() + 1).over("session"))
    )


@inline
def is_same_session(day: float, event: int, round_number: int, games: GameArrays, game_index: int) -> bool:
    """Return whether `game_index` of `games` continues the session of a game at `day`, `event`, `round_number`."""
    return is_later_round(event, round_number, games, game_index) or (
        games.timed[game_index] and games.days[game_index] - day < _BREAK_DAYS
    )


@inline
def is_later_round(event: int, round_number: int, games: GameArrays, game_index: int) -> bool:
    """Return whether `game_index` of `games` belongs to `event`, in a round after `round_number`."""
    return games.event[game_index] == event and 0 <= round_number < games.round[game_index]

"""Choosing the candidate players for identification, and listing the sides that they played."""

import logging
import os
from collections.abc import Sequence

import polars as pl

from halfmove.formats.containers.encoding import decode_text
from halfmove.games.activity import count_games_by_player, sample_players
from halfmove.games.collection import Games
from halfmove.games.player_games import scan_player_games
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import StrPath

MIN_PLIES = 10
MIN_GAMES = 20
DEFAULT_CANDIDATE_COUNT = 20
MAX_CANDIDATES = 1_000
_MAX_SIDES = 4_000_000
_HARD_NEGATIVE_PLAYER_COUNT = 200
_MAX_UNKNOWN_NAME_WARNINGS = 10
# In a table of sides: the share of the player's sides that came before this one, and the number that come after.
SHARE_BEFORE = pl.int_range(pl.len()).over("player") / pl.len().over("player")
SIDES_AFTER = pl.int_range(pl.len()).reverse().over("player")
_log = logging.getLogger("halfmove")


def rank_players_by_activity(games: Games) -> pl.DataFrame:
    """Return `player` and `games`, most active first, counting the selected `games` with at least MIN_PLIES plies."""
    return count_games_by_player(games.history, has_min_plies()).sort("games", "player", descending=[True, False])


def list_appearances(
    games: Games, players: Sequence[int] | pl.Series | None = None, min_plies: int = MIN_PLIES
) -> pl.DataFrame:
    """Return a row for each side that `players` had in the selected `games` of at least `min_plies` plies.

    The columns are `row`, `date`, `event`, `colour` and `player`, in time order. None means all players.
    """
    columns = ("row", "date", "event", "colour", "player")
    sides = scan_player_games(games.history, *columns, players=players, where=has_min_plies(min_plies))
    return sides.drop_nulls("player").collect(engine="streaming")


def select_most_active_players(game_counts: pl.DataFrame) -> pl.Series:
    """Return the leading ids of the ranked `game_counts` that fit _MAX_SIDES, but no fewer than MAX_CANDIDATES."""
    return game_counts["player"].head(max(MAX_CANDIDATES, int((game_counts["games"].cum_sum() <= _MAX_SIDES).sum())))


def select_training_players(game_counts: pl.DataFrame, candidates: list[int], seed: int) -> pl.Series:
    """Return the ids to train on: `candidates`, the most active in `game_counts`, and a sample drawn with `seed`.

    The most active players are the hardest to distinguish from a candidate. The sample represents the population.
    """
    other_players = (
        game_counts["player"].head(_HARD_NEGATIVE_PLAYER_COUNT),
        sample_players(game_counts, _MAX_SIDES, seed),
    )
    return pl.concat([pl.Series("player", candidates, pl.UInt32), *other_players]).unique()


def has_min_plies(min_plies: int = MIN_PLIES) -> pl.Expr:
    """Return an expression that is true for a selected game of the history with at least `min_plies` plies."""
    return pl.col("selected") & (pl.col("plies").fill_null(0) >= min_plies)


def add_availability_columns(games: Games, sides: pl.DataFrame, *columns: str) -> pl.DataFrame:
    """Return `sides` with a boolean for each of the list `columns`: whether it is non-empty in that row of `games`."""
    has_values = pl.col(columns).list.len().fill_null(0) > 0
    batches = [
        batch.select("row", has_values) for batch in games.table.iter_row_batches(sides["row"].unique(), columns)
    ]
    empty = pl.DataFrame(schema={"row": pl.UInt32} | dict.fromkeys(columns, pl.Boolean))
    return sides.join(pl.concat([empty, *batches]), on="row", maintain_order="left")


def choose_candidates(
    games: Games, game_counts: pl.DataFrame, players: StrPath | Sequence[str] | None, top: int | None
) -> tuple[list[int], dict[str, int]]:
    """Return the candidates' ids, and the game count of each requested player who has too few games.

    Args:
        games: The games in which names are resolved.
        game_counts: The result of `rank_players_by_activity`.
        players: Names, or the path of a file with one name per line. None chooses the most active players.
        top: The number of most active players to choose. It cannot be combined with `players`.
    """
    if game_counts.is_empty():
        raise TooFewGamesError(f"No selected game has {MIN_PLIES} plies and a named player. Give games with moves.")
    if players is not None and top is not None:
        raise HalfmoveError(f"`players` and `top={top}` both choose the candidates. Give one of them.")
    rejected_counts: dict[str, int] = {}
    if players is None:
        candidate_ids = (
            game_counts.filter(pl.col("games") >= MIN_GAMES)["player"].head(top or DEFAULT_CANDIDATE_COUNT).to_list()
        )
    else:
        ids = {name: games.identities.find_player(name) for name in _read_names(players)}
        for name in [name for name, player in ids.items() if player is None][:_MAX_UNKNOWN_NAME_WARNINGS]:
            _log.warning(games.identities.describe_unknown_name(name, games.label))
        counts = dict(
            game_counts.filter(
                pl.col("player").is_in([player_id for player_id in ids.values() if player_id is not None])
            ).rows()
        )
        counts_by_name = {name: 0 if player_id is None else counts.get(player_id, 0) for name, player_id in ids.items()}
        rejected_counts = {name: count for name, count in counts_by_name.items() if count < MIN_GAMES}
        candidate_ids = list(
            dict.fromkeys(
                player_id for name, player_id in ids.items() if player_id is not None and name not in rejected_counts
            )
        )
    rejected_text = ", ".join(f"{name} ({count})" for name, count in rejected_counts.items())
    if len(candidate_ids) < 2:
        raise TooFewGamesError(
            f"Telling players apart needs two with {MIN_GAMES} games of {MIN_PLIES} plies or more, and found "
            f"{len(candidate_ids)}.{f' Too few: {rejected_text}.' if rejected_text else ''} Give more games."
        )
    if len(candidate_ids) > MAX_CANDIDATES:
        raise HalfmoveError(f"{len(candidate_ids):,} candidates are too many. Give at most {MAX_CANDIDATES:,}.")
    if rejected_counts:
        _log.warning(f"Not candidates, for having under {MIN_GAMES} games: {rejected_text}.")
    if top and len(candidate_ids) < top:
        _log.warning(f"Only {len(candidate_ids)} players have {MIN_GAMES} games, so there are not {top} candidates.")
    return candidate_ids, rejected_counts


def _read_names(players: StrPath | Sequence[str]) -> list[str]:
    """Return `players` as a list of names. A path is read as a file with one name per line."""
    if not isinstance(players, str | os.PathLike):
        return list(players)
    if not expand_path(players).exists():
        raise HalfmoveError(f"There is no file {str(players)!r}. Give a file with a name on each line.")
    text = decode_text(expand_path(players).read_bytes())
    return [line.strip() for line in text.splitlines() if line.strip()]

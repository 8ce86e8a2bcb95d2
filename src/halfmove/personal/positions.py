"""The opening positions that a player reaches often and scores badly from."""

import chess
import numpy as np
import polars as pl

from halfmove.board.lines import (
    compute_move_facts,
    compute_positions_after,
    extract_main_lines,
    format_fens,
    format_san_lines,
)
from halfmove.formats.schema import SIDES
from halfmove.personal.contrasts import compute_contrasts, format_score_difference, get_first_difference, is_significant
from halfmove.personal.finding import MIN_GAMES, Finding
from halfmove.personal.record import PlayerRecord
from halfmove.runtime.errors import TooFewGamesError

MAX_POSITION_PLIES = 20
MAX_SHOWN_POSITIONS = 4
_MAX_TESTED_POSITIONS = 300  # the most common ones, for each colour
_MAX_OVERLAP = 0.5  # the fraction of games that two shown positions may have in common


def find_worst_positions(record: PlayerRecord) -> Finding:
    """Find the common opening positions from which the player of `record` scores furthest below expectation.

    The table has the columns of `compute_contrasts`, and colour, moves, fen and last_move (in UCI).
    """
    games = record.rated_games.hstack(
        record.games.table.fetch_rows(record.rated_games["row"], ("moves", "fen")).drop("row")
    )
    games = games.filter(pl.col("fen").is_null(), ~pl.col("chess960"), pl.col("plies") > 0)
    games = games.with_columns(pl.col("moves").list.head(MAX_POSITION_PLIES))
    tables = []
    memberships = []
    for side in SIDES:
        side_games = games.filter(is_white=side == "white")
        memberships.append(_find_common_positions(side_games, side))
        tables.append(compute_contrasts(side_games, memberships[-1]).with_columns(colour=pl.lit(side)))
    tested_positions = pl.concat(tables)
    members = pl.concat(memberships)
    if tested_positions.is_empty():
        raise TooFewGamesError(f"no position stood in {MIN_GAMES} rated games and was missing from {MIN_GAMES} others")
    worst_positions = _select_distinct_positions(
        tested_positions.filter(pl.col("difference") < 0, pl.col("surplus") < 0).sort("p", "group"), members
    )
    if worst_positions.is_empty():
        weakest_position = tested_positions.sort("difference").head(1)
        text = (
            f"You meet the ratings’ expectation from all {len(tested_positions):,} positions "
            "that you reach often. The weakest "
            f"gives you {format_score_difference(get_first_difference(weakest_position))} "
            "than your other games with that colour."
        )
        return Finding("positions", "within chance", text, get_first_difference(weakest_position))
    table = worst_positions.hstack(
        pl.DataFrame([_describe_position(members.filter(group=group), games) for group in worst_positions["group"]])
    )
    shown_members = members.join(table.select("group", name="moves", side="colour"), on="group")
    label_format = "{} as {}"
    listed_games = record.list_games(
        shown_members.with_columns(group=pl.format(label_format, "name", pl.col("side").str.to_titlecase()))
    )
    table = table.with_columns(group=pl.format(label_format, "moves", pl.col("colour").str.to_titlecase()))
    difference = get_first_difference(table)
    sentence = (
        f"{table['group'][0]}, you score {format_score_difference(difference)} "
        "than in your other games with that colour."
    )
    if is_significant(table["p"][0] / 2, len(tested_positions)):  # one-sided
        return Finding("positions", "stands out", f"After {sentence}", difference, table, listed_games)
    text = (
        f"None of {len(tested_positions):,} positions is clearly worse than chance would give. "
        f"The worst: after {sentence}"
    )
    return Finding("positions", "within chance", text, difference, table, listed_games)


def _find_common_positions(games: pl.DataFrame, side: str) -> pl.DataFrame:
    """Return group, row and ply for each occurrence of a common position in `games`, played as `side`.

    Of several positions that occur in exactly the same games, only the first is included.
    """
    lines = extract_main_lines(games)
    game = np.repeat(np.arange(len(games)), np.diff(lines.offsets))
    plies = {
        "key": compute_move_facts(lines).key,
        "row": games["row"].gather(game),
        "ply": np.arange(len(game)) - lines.offsets[game] + 1,
    }
    occurrences = pl.DataFrame(plies).unique(["key", "row"], keep="first", maintain_order=True)
    common_positions = (
        occurrences.group_by("key").agg("row", pl.min("ply"), games=pl.len()).filter(pl.col("games") >= MIN_GAMES)
    )
    common_positions = common_positions.sort("games", "ply", "key", descending=[True, False, False])
    common_positions = common_positions.unique("row", keep="first", maintain_order=True).head(_MAX_TESTED_POSITIONS)
    return occurrences.join(common_positions, on="key", how="semi", maintain_order="left").select(
        "row", "ply", group=pl.format("{} {}", pl.lit(side), "key")
    )


def _select_distinct_positions(ranked_positions: pl.DataFrame, members: pl.DataFrame) -> pl.DataFrame:
    """Return the first few `ranked_positions` whose games in `members` do not largely overlap."""
    rows_by_group: dict[str, set[int]] = {}
    for group in ranked_positions["group"]:
        rows = set(members.filter(group=group)["row"])
        if all(
            len(rows & other_rows) <= _MAX_OVERLAP * min(len(rows), len(other_rows))
            for other_rows in rows_by_group.values()
        ):
            rows_by_group[group] = rows
        if len(rows_by_group) == MAX_SHOWN_POSITIONS:
            break
    return ranked_positions.filter(pl.col("group").is_in(list(rows_by_group)))


def _describe_position(occurrences: pl.DataFrame, games: pl.DataFrame) -> dict[str, str]:
    """Return moves, fen and last_move for the most common move order of one position's `occurrences` in `games`."""
    move_orders = occurrences.join(games, on="row").select("fen", pl.col("moves").list.head(pl.col("ply")))
    line = extract_main_lines(
        move_orders.group_by("fen", "moves", maintain_order=True).len().sort("len", maintain_order=True).tail(1)
    )
    board = chess.Board()
    moves = [board.push_san(san) for san in format_san_lines(line)[0]]
    return {
        "moves": chess.Board().variation_san(moves),
        "fen": format_fens(compute_positions_after(line)[-1:])[0],
        "last_move": moves[-1].uci(),
    }

"""A player's opening tree for each colour, and their repeated opening mistakes."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from halfmove.analysis.verification import Verifier, truncate_games
from halfmove.board.lines import (
    compute_move_facts,
    compute_positions_before,
    enumerate_plies,
    extract_main_lines,
    format_san_lines,
)
from halfmove.board.position import NULL_MOVE
from halfmove.board.position_keys import compute_position_keys
from halfmove.games.openings import find_line_names, get_named_position_keys
from halfmove.personal.better_moves import EXPLANATION_COLUMNS, find_better_moves
from halfmove.personal.contrasts import GAMES_PER_UNIT
from halfmove.personal.measures.definitions import BLUNDER, MISTAKE
from halfmove.personal.record import PlayerRecord
from halfmove.render.result import Result
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.intervals import Z95

TREE_PLIES = 16
MAX_OPENING_GAMES = 5_000
# of a colour's games, for a line to be in the tree
_MIN_LINE_GAMES = 3
_MIN_LINE_FRACTION = 0.015
_MIN_REPETITIONS = 3
_MIN_LOSS_PERCENT = 8
_MISTAKE_PLIES = 24
_MAX_MISTAKES = 4
_MAX_SEARCHED_MOVES = 300  # the most often repeated ones
_MIN_SUSPECT_LOSS_PERCENT = 4


@dataclass(frozen=True)
class Openings(Result):
    """A player's openings.

    Attributes:
        tree: A row for each common line: colour, line, plies, opening, games, score, expected, and surplus (in points
            per 100 games) with low and high.
        mistakes: A row for each repeated opening mistake: times, line, ply, fen, played, best, before and after (win
            percentages), p_best and rating; and its latest game's date, colour, opponent, opponent_rating, result,
            event and url; reason, kind and motifs, as in `find_mistakes`; and best_line_uci and refutation_uci.
        departures: None without a repertoire. Otherwise a row for each game: colour, left_by (you, opponent or nobody),
            ply, fen, played, prepared (the repertoire's moves), score, and the game's details.
    """

    tree: pl.DataFrame = field(repr=False)
    mistakes: pl.DataFrame = field(repr=False)
    departures: pl.DataFrame | None = field(default=None, repr=False)


def select_opening_games(record: PlayerRecord, max_plies: int) -> pl.DataFrame:
    """Return the latest games of `record` from the standard position, truncated to `max_plies` plies.

    The columns are row, colour, score, expected, moves and fen.
    """
    player_games = record.selected_games.filter(pl.col("plies") > 0, ~pl.col("chess960")).tail(MAX_OPENING_GAMES)
    player_games = player_games.select(
        "row", "score", colour=pl.when("is_white").then(pl.lit("white")).otherwise(pl.lit("black"))
    )
    expected = player_games.select("row", expected=pl.lit(None, pl.Float64))
    with suppress(TooFewGamesError):
        expected = record.rated_games.select("row", "expected")
    games = player_games.hstack(
        record.games.table.fetch_rows(player_games["row"], ("moves", "fen")).drop("row")
    ).filter(pl.col("fen").is_null())
    games = games.with_columns(pl.col("moves").list.head(max_plies))
    return games.join(expected, on="row", how="left", maintain_order="left")


def build_opening_plies(games: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each ply of `games`, a result of `select_opening_games`.

    It has the game's columns, at, ply (from 0), san, and the position keys before and after: key and next_key.
    """
    lines = extract_main_lines(games)
    game, ply = enumerate_plies(np.diff(lines.offsets))
    return games.drop("moves", "fen")[game].with_columns(
        at=np.arange(len(game)),
        ply=ply,
        san=format_san_lines(lines).explode(empty_as_null=False),
        key=compute_position_keys(compute_positions_before(lines)),
        next_key=compute_move_facts(lines).key,
    )


def format_numbered_moves(san_lists: pl.Expr) -> pl.Expr:
    """Format each of `san_lists`, the moves from the standard position, as in "1.e4 e5 2.Nf3"."""
    ply = pl.int_range(pl.len())
    move_number = pl.when(ply % 2 == 0).then(pl.format("{}.", ply // 2 + 1)).otherwise(pl.lit(""))
    return san_lists.list.eval(move_number + pl.element()).list.join(" ")


def build_opening_tree(games: pl.DataFrame) -> pl.DataFrame:
    """Return `Openings.tree` for `games`, a result of `select_opening_games`, with the most common lines first."""
    min_games = pl.max_horizontal(_MIN_LINE_GAMES, _MIN_LINE_FRACTION * pl.len().over("colour"))
    games = games.with_columns(least=min_games)
    residual = GAMES_PER_UNIT * (pl.col("score") - pl.col("expected"))
    truncated_games = (
        games.filter(pl.col("moves").list.len() >= plies).with_columns(pl.col("moves").list.head(plies))
        for plies in range(1, TREE_PLIES + 1)
    )
    # a game's score has a standard deviation of at most 0.5
    margin = Z95 * GAMES_PER_UNIT * 0.5 / residual.count().sqrt()
    lines = (
        pl.concat(truncated_games)
        .group_by("colour", "moves")
        .agg(
            pl.first("fen", "least"),
            pl.mean("score", "expected"),
            games=pl.len(),
            surplus=residual.mean(),
            margin=margin,
        )
        .filter(pl.col("games") >= pl.col("least"))
    )
    lines = lines.with_columns(line=format_numbered_moves(pl.lit(format_san_lines(extract_main_lines(lines)))))
    return (
        lines.with_columns(opening=find_line_names(lines["line"]))
        .select(
            pl.col("colour", "line"),
            pl.col("moves").list.len().alias("plies"),
            pl.col("opening", "games", "score", "expected", "surplus"),
            low=pl.col("surplus") - pl.col("margin"),
            high=pl.col("surplus") + pl.col("margin"),
        )
        .sort("colour", "games", "plies", "line", descending=[True, True, False, False])
    )


def find_repeated_mistakes(record: PlayerRecord, verifier: Verifier) -> pl.DataFrame:
    """Search the opening moves that `record` repeats most with `verifier`, and return the costliest mistakes in total.

    A move into a named line, such as a gambit, counts only if it is a blunder. Without an engine, an inaccuracy never
    counts.
    """
    games = select_opening_games(record, _MISTAKE_PLIES).filter(pl.col("moves").list.min() != NULL_MOVE)
    details = record.selected_games.select("row", "rating", "scale", "speed")
    games = games.join(details, on="row", maintain_order="left").with_row_index("game")
    move_keys = ("key", "next_key")
    moves = (
        build_opening_plies(games)
        .filter((pl.col("ply") % 2 == 0) == (pl.col("colour") == "white"))
        .with_columns(times=pl.col("row").n_unique().over(move_keys))
        .filter(pl.col("times") >= _MIN_REPETITIONS)
        .unique(move_keys, keep="last", maintain_order=True)
        .sort("times", "at", descending=True)
        .head(_MAX_SEARCHED_MOVES)
    )
    if len(moves):
        scan = verifier.verify_moves(
            truncate_games(games, moves["game"], moves["ply"] + 1), verifier.searcher.node_limits[0]
        )
        moves = moves.with_columns(lost=scan["win_percent_before"] - scan["win_percent_after"])
        moves = moves.filter(pl.col("lost") >= _MIN_SUSPECT_LOSS_PERCENT)
        moves = moves.sort(pl.col("times") * pl.col("lost"), "at", descending=True)
    is_named = pl.col("next_key").is_in(get_named_position_keys().implode())
    min_loss = _MIN_LOSS_PERCENT if verifier.has_engine else MISTAKE
    is_mistake = pl.col("lost") >= pl.when(is_named).then(BLUNDER).otherwise(min_loss)
    mistakes = find_better_moves(verifier, games, moves, is_mistake, _MAX_MISTAKES)
    mistakes = mistakes.sort(pl.col("times") * pl.col("lost"), "at", descending=True)
    san_lists = format_san_lines(extract_main_lines(games[mistakes["game"]]))
    mistakes = mistakes.with_columns(line=format_numbered_moves(pl.lit(san_lists).list.head(pl.col("ply"))))
    columns = ("times", "line", "ply", "fen", "played", "best", "before", "after", "p_best", "rating")
    game_columns = ("date", "colour", "opponent", "opponent_rating", "result", "event", "url")
    return record.add_game_details(mistakes).select(*columns, *game_columns, *EXPLANATION_COLUMNS)


def describe_mistake_search(verifier: Verifier) -> str:
    """Return sentences that say how `find_repeated_mistakes` judges moves with `verifier`."""
    return (
        f"Opening moves played in {_MIN_REPETITIONS} games or more, up to the {_MAX_SEARCHED_MOVES} most common, "
        f"are judged by {verifier.searcher.name}."
    ) + " It reports only tactical mistakes." * (not verifier.has_engine)

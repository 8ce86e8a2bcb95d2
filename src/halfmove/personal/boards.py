"""Rendering of a player's games as links, and of their moves as boards."""

from typing import Any

import chess
import polars as pl

from halfmove.live.game.movetext import format_numbered_move
from halfmove.personal.contrasts import GAMES_PER_UNIT
from halfmove.play.remarks import describe_players
from halfmove.render.blocks import Board, Boards, Link
from halfmove.render.phrases import format_clock, format_estimate, format_percent
from halfmove.runtime.text import format_count, truncate_text
from halfmove.stats.intervals import Estimate

_MAX_NAME_LENGTH = 40
_RESULT_LABELS = {"win": "Won", "draw": "Drew", "loss": "Lost", None: "Unfinished"}


def build_game_link(game: dict[str, Any], ply: int | None = None) -> Link:
    """Return a link to `game`, a row of `PlayerRecord.list_games`. A Lichess link opens after `ply` plies."""
    opponent = truncate_text(game["opponent"] or "?", _MAX_NAME_LENGTH)
    url = game["url"]
    rating = "" if game["opponent_rating"] is None else f" ({game['opponent_rating']})"
    details = [game["date"], None if url or not game["event"] else truncate_text(game["event"], _MAX_NAME_LENGTH)]
    parts = [f"{_RESULT_LABELS[game['result']]} as {game['colour'].title()} against {opponent}{rating}", *details]
    if url and "lichess.org" in url and ply is not None:
        url = f"{url}/{game['colour']}#{ply}"
    return Link(", ".join(str(part) for part in parts if part), url)


def build_move_board(move: dict[str, Any], prefix: str = "") -> Board:
    """Return a board for `move` that shows the better move, if any, with its reason and lines, and the time spent.

    `move` is a row of `PlayerRecord.add_game_details`. The caption starts with `prefix`.
    """
    board = chess.Board(move["fen"])
    played_uci, best_uci = (move[name] and board.parse_san(move[name]).uci() for name in ("played", "best"))
    title = format_numbered_move(move["played"], 1, move["fen"])
    text = f"Your winning chances were {move['before'] or 50:.0f}%."
    if best_uci:
        title = f"{title}? {move['best']} was better"
        text = f"{move['reason']} {format_win_percent_drop(move)} {format_best_move_probability(move)}"
    if move.get("spent_seconds") is not None and move["clock_before_seconds"] is not None:
        text += f" It took {move['spent_seconds']:.0f}\u00a0s, with {format_clock(move['clock_before_seconds'])} left."
    link = build_game_link(move, move["ply"])
    return Board(
        move["fen"],
        not board.turn,
        title,
        f"{prefix} {text}".strip(),
        link,
        played=played_uci,
        better=best_uci,
        best_line=move.get("best_line_uci", ()),
        refutation=move.get("refutation_uci", ()),
    )


def format_win_percent_drop(move: dict[str, Any]) -> str:
    """Return a sentence with the win percentage before and after `move`."""
    return f"Winning chances fell from {move['before']:.0f}% to {move['after']:.0f}%."


def format_best_move_probability(move: dict[str, Any]) -> str:
    """Return a sentence with the share of players of the same rating who would play the best move in `move`."""
    rating = move["rating"] and round(move["rating"], -2)
    return f"Of {describe_players(rating)}, {format_percent(move['p_best'])} would play {move['best']}."


def build_position_boards(table: pl.DataFrame) -> Boards:
    """Return a board for each row of `table`, the table of the finding "positions"."""

    def build_board(row: dict[str, Any]) -> Board:
        residual_text = format_estimate(Estimate(row["surplus"], row["low"], row["high"]), "+.0f")
        text = (
            f"As {row['colour'].title()}, {row['score']:.0%} in {format_count(row['games'], 'game')}, where "
            f"{row['expected']:.0%} was expected. In points per {GAMES_PER_UNIT} games: {residual_text}."
        )
        return Board(row["fen"], row["colour"] == "black", row["moves"], text, last_move=row["last_move"])

    return Boards([build_board(row) for row in table.iter_rows(named=True)])

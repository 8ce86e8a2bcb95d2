"""One game on a python-chess board: to and from our move codes, and as movetext or PGN."""

import datetime
from collections.abc import Iterable, Mapping, Sequence

import chess
import chess.pgn
import numpy as np
import polars as pl

from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.lines import extract_main_lines, format_fens, parse_fens
from halfmove.board.position import NULL_MOVE
from halfmove.live.game.movetext import parse_typed_game
from halfmove.runtime.text import escape_control_characters


def encode_game(board: chess.Board) -> tuple[PositionArray, MoveArray]:
    """Return the starting position of `board`, as [1, field], and its move codes."""
    replay_board = board.root()
    codes = []
    start = parse_fens(pl.Series([replay_board.fen()]))
    for move in board.move_stack:
        codes.append(encode_move(replay_board, move))
        replay_board.push(move)
    return start, np.array(codes, np.uint16)


def encode_move(board: chess.Board, move: chess.Move) -> int:
    """Return the move code of `move`, which is legal on `board` or null."""
    if not move:
        return NULL_MOVE
    origin = int(move.from_square)
    target = int(move.to_square)
    if board.is_castling(move) and board.piece_type_at(move.to_square) != chess.ROOK:
        target = origin // 8 * 8 + (7 if target > origin else 0)
    return origin | target << 6 | int(move.promotion or 0) << 12


def decode_move(code: int) -> chess.Move:
    """Return the move for `code`. Castling is the king taking its rook, which any board accepts."""
    return chess.Move(code & 63, code >> 6 & 63, code >> 12 or None)


def decode_game(start: PositionArray, moves: MoveArray) -> chess.Board:
    """Return the board after the move codes `moves`, from the position `start`, which is [1, field]."""
    board = chess.Board(format_fens(start)[0], chess960=True)
    board.chess960 = board.has_chess960_castling_rights()
    return copy_with_moves(board, map(decode_move, moves.tolist()))


def copy_with_moves(board: chess.Board, moves: Iterable[chess.Move]) -> chess.Board:
    """Return a board whose game starts at the position of `board` and has these `moves`."""
    line = board.copy(stack=False)
    for move in moves:
        line.push(move)
    return line


def parse_board(moves: str, fen: str | None) -> chess.Board:
    """Return the board after the typed movetext `moves`, from `fen` or the standard start."""
    lines = extract_main_lines(parse_typed_game(moves, fen))
    return decode_game(lines.start_positions, lines.moves)


def get_claimed_outcome(board: chess.Board) -> chess.Outcome | None:
    """Return the outcome of `board`, claiming a draw once a repetition or fifty moves have occurred."""
    return board.outcome(claim_draw=board.is_repetition() or board.is_fifty_moves())


def format_movetext(board: chess.Board) -> str:
    """Return the moves of `board` in the form "1.e4 e5 2.Nf3"."""
    replay_board = board.root()
    words = list[str]()
    for move in board.move_stack:
        number = (
            f"{replay_board.fullmove_number}."
            if replay_board.turn
            else ""
            if words
            else f"{replay_board.fullmove_number}..."
        )
        words.append(number + replay_board.san_and_push(move))
    return " ".join(words)


def format_termination(outcome: chess.Outcome) -> str:
    """Return the termination of `outcome` in lower-case words, such as "insufficient material"."""
    return outcome.termination.name.lower().replace("_", " ")


def format_pgn(
    board: chess.Board,
    tags: Mapping[str, object],
    notes: Mapping[tuple[chess.Move, ...], str] | None = None,
    side_line: Sequence[chess.Move] = (),
) -> str:
    """Return the game on `board` as PGN with these `tags`.

    `notes` become comments, keyed by the moves that lead to them. `side_line` is a variation from the start.
    """
    game = chess.pgn.Game.from_board(board.root())
    for name, value in {"Date": f"{datetime.date.today():%Y.%m.%d}", "Site": "halfmove", **tags}.items():
        game.headers[name] = escape_control_characters(str(value)).replace("\\", "/").replace('"', "'")
    for line in board.move_stack, side_line:
        node: chess.pgn.GameNode = game
        for ply, move in enumerate(line, 1):
            if not node.has_variation(move):
                node.add_variation(move, comment=(notes or {}).get(tuple(line[:ply]), ""))
            node = node.variation(move)
    return f"{game.accept(chess.pgn.StringExporter())}\n\n"

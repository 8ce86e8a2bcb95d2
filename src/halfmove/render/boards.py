"""Chessboards on a page: the JSON payloads of the interactive board, and static diagrams for notebooks."""

import base64
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import chess
import chess.pgn
import chess.svg
from markupsafe import Markup

from halfmove.render.blocks import Board, GameMoves, Puzzle
from halfmove.render.game import GLYPHS, Annotation
from halfmove.runtime.text import escape_control_characters

_MAX_VARIATION_PLIES = 12
_PLAYED_ARROW_COLOUR = "#c2370ccc"
_BETTER_ARROW_COLOUR = "#00805acc"
_BOARD_COLOURS = {"square light": "#efe9db", "square dark": "#9db2c4", "margin": "#ffffff", "coord": "#5b6470"} | {
    "square light lastmove": "#f6d78b",
    "square dark lastmove": "#dcb455",
}


def render_diagram_url(board: Board) -> Markup:
    """Return `board`, with its arrows, as an SVG data URL."""
    last_move, played_move, better_move = (
        uci and chess.Move.from_uci(uci) for uci in (board.last_move, board.played, board.better)
    )
    arrow_moves = (
        (move, colour)
        for move, colour in ((played_move, _PLAYED_ARROW_COLOUR), (better_move, _BETTER_ARROW_COLOUR))
        if move
    )
    arrows = [chess.pgn.Arrow(move.from_square, move.to_square, color=colour) for move, colour in arrow_moves]
    base_board = chess.BaseBoard(board.fen.split()[0])
    orientation = not board.from_black
    return encode_svg_url(
        chess.svg.board(
            base_board, orientation=orientation, lastmove=last_move or None, arrows=arrows, colors=_BOARD_COLOURS
        )
    )


def encode_svg_url(svg: str) -> Markup:
    """Return the document `svg` as a base64 data URL."""
    return Markup(f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}")


def get_piece_svgs() -> dict[str, Markup]:
    """Return the SVG of each piece, keyed by the element id that squares.js uses."""
    return {f"{'wb'[symbol.islower()]}{symbol.lower()}": Markup(chess.svg.PIECES[symbol]) for symbol in "KQRBNPkqrbnp"}


def parse_board(fen: str | None) -> chess.Board:
    """Return the position `fen`, or the standard start for None, in Chess960 mode if its castling rights need it."""
    position = chess.Board(fen or chess.STARTING_FEN)
    position.chess960 = position.has_chess960_castling_rights()
    return position


def encode_game(game: GameMoves, annotations: Sequence[Annotation], from_black: bool) -> dict[str, Any]:
    """Return the payload that board.js loads for the main line `game` and its `annotations`."""
    position = parse_board(game.start_fen)
    steps = [_encode_step(position, "Start", None), *_encode_line(position, game.moves, chess.Board.parse_san)]
    encoded_annotations = []
    for annotation in reversed(annotations):  # `position` is rewound through the main line
        while len(position.move_stack) > annotation.ply:
            position.pop()
        refutation = _encode_variation(position, annotation.refutation)
        if len(position.move_stack) == annotation.ply:
            position.pop()
        encoded_annotations.append(
            {
                "ply": annotation.ply,
                "better": _encode_variation(position, annotation.best_line),
                "refutation": refutation,
                "judgement": annotation.judgement,
                "glyph": GLYPHS.get(annotation.judgement, ""),
                "text": escape_control_characters(annotation.text),
                "detail": escape_control_characters(annotation.detail),
            }
        )
    return {"steps": steps, "annotations": encoded_annotations[::-1], "ply": game.ply, "flipped": from_black}


def encode_board(board: Board) -> dict[str, Any]:
    """Return the payload that board.js loads for `board`."""
    if board.game:
        return encode_game(board.game, [], board.from_black)
    position = parse_board(board.fen)
    moves = [position.san(position.parse_uci(board.played))] if board.played else []
    best_line = board.best_line or ([board.better] if board.better else [])
    annotation = Annotation(1, best_line, board.refutation or () if moves else ())
    payload = encode_game(GameMoves(board.fen, moves, 0), [annotation], board.from_black)
    payload["steps"][0] |= {"move": f"{chess.COLOR_NAMES[position.turn].title()} to move", "uci": board.last_move}
    return payload


def encode_puzzle(puzzle: Puzzle) -> dict[str, Any]:
    """Return the payload of `puzzle` for puzzles.js: that of its board, with the SAN of each legal move by its UCI."""
    position = parse_board(puzzle.fen)
    best_uci = position.parse_san(puzzle.best).uci()
    board = Board(puzzle.fen, not position.turn, "", "", played=puzzle.played, better=best_uci)
    payload = encode_board(board._replace(best_line=puzzle.best_line, refutation=puzzle.refutation))
    legal_sans = {move.uci(): position.san(move) for move in position.legal_moves}
    return payload | {"fen": puzzle.fen, "legal": legal_sans, "best": best_uci}


def _encode_variation(position: chess.Board, moves: Sequence[str]) -> list[dict[str, Any]]:
    """Return the steps of the first _MAX_VARIATION_PLIES of the UCI `moves` from `position`, which is not modified."""
    return _encode_line(position.copy(stack=False), moves[:_MAX_VARIATION_PLIES], chess.Board.parse_uci)


def _encode_line(
    position: chess.Board, moves: Iterable[str], parse_move: Callable[[chess.Board, str], chess.Move]
) -> list[dict[str, Any]]:
    """Push each of `moves`, parsed by `parse_move`, onto `position`, and return a step for each."""
    steps = []
    for text in moves:
        move = parse_move(position, text)
        number = f"{position.fullmove_number}{'.' if position.turn else '...'}"
        label = number + position.san_and_push(move)
        steps.append(_encode_step(position, label, move.uci() if move else None))
    return steps


def _encode_step(position: chess.Board, label: str, uci: str | None) -> dict[str, Any]:
    """Return the payload of `position`, which is reached by the move with the text `label` and the squares `uci`."""
    step = {"board": position.board_fen(), "move": label, "uci": uci}
    king = position.king(position.turn)
    return step | {"check": chess.square_name(king)} if king is not None and position.is_check() else step

"""A chessboard for the terminal, in colour if that is supported and otherwise in letters."""

import chess
from rich.console import Console
from rich.text import Text

_DARK_COLOUR = "#875f00"
_LIGHT_COLOUR = "#af875f"
_MOVED_DARK_COLOUR = "#5f8700"
_MOVED_LIGHT_COLOUR = "#87af5f"
_CHECK_COLOUR = "#d70000"
_TEXT_PRESENTATION_SELECTOR = "\ufe0e"  # without it, some terminals draw the pawn as an emoji


def render_diagram(board: chess.Board, orientation: chess.Color, console: Console) -> Text:
    """Return `board` as text for `console`, seen from the side `orientation`, with the last move highlighted."""
    last_move = board.peek() if board.move_stack else None
    moved_squares = {last_move.from_square, last_move.to_square} if last_move else set()
    checked_king = board.king(board.turn) if board.is_check() else None
    coloured = console.color_system is not None and not console.no_color
    files = range(8) if orientation == chess.WHITE else range(7, -1, -1)
    text = Text(no_wrap=True)
    for rank in reversed(files):
        text.append(f"{rank + 1} ", "dim")
        for file in files:
            square = chess.square(file, rank)
            piece = board.piece_at(square)
            if not coloured:
                letter = piece.symbol() if piece else "."
                text.append(f"[{letter}]" if square in moved_squares else f" {letter} ")
                continue
            shades = (
                (_MOVED_DARK_COLOUR, _MOVED_LIGHT_COLOUR) if square in moved_squares else (_DARK_COLOUR, _LIGHT_COLOUR)
            )
            background = _CHECK_COLOUR if square == checked_king else shades[(file + rank) % 2]
            foreground = "bold #ffffff" if piece and piece.color else "#000000"
            text.append(f" {_get_piece_symbol(piece, console)} ", f"{foreground} on {background}")
        text.append("\n")
    return text.append("  " + "".join(f" {chess.FILE_NAMES[file]} " for file in files), "dim")


def _get_piece_symbol(piece: chess.Piece | None, console: Console) -> str:
    """Return the glyph of `piece` that `console` can show, or a space for None. The caller's style sets the colour."""
    if piece is None:
        return " "
    if console.options.ascii_only:
        return piece.symbol().upper()
    return chess.Piece(piece.piece_type, chess.BLACK).unicode_symbol() + _TEXT_PRESENTATION_SELECTOR * (
        piece.piece_type == chess.PAWN
    )

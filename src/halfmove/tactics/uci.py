"""Parsing and validation of lines of UCI moves."""

import numpy as np
import polars as pl

from halfmove.board.lines import Lines, get_start_position, parse_fens
from halfmove.board.position import NULL_MOVE, is_in_check, play_move
from halfmove.board.san import parse_san
from halfmove.board.text import pack_word
from halfmove.runtime.arrays import ByteArray, IntArray, compute_offsets, flatten_strings
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.jit import kernel

_UCI_PATTERN = r"^(?:[a-h][1-8][a-h][1-8][nbrqNBRQ]?|0000)$"
_PACKED_NULL_MOVE = pack_word("0000")


def parse_uci_lines(fens: pl.Series, lines: pl.Series) -> Lines:
    """Return `lines`, each a list of UCI moves from the corresponding one of `fens`, as move codes.

    A null list is an empty line. The first move of a line may be the null move, 0000. Raise HalfmoveError for the
    first FEN or move that is malformed or illegal.
    """
    if len(fens) != len(lines):
        raise HalfmoveError(f"fens and lines must have the same length, got {len(fens)} and {len(lines)}.")
    lines = lines.cast(pl.List(pl.String))
    tokens = lines.explode(empty_as_null=False, keep_nulls=False).fill_null("")
    offsets = compute_offsets(lines.list.len().fill_null(0).to_numpy())
    result = Lines(np.zeros(len(tokens), np.uint16), offsets, parse_fens(fens), np.arange(len(fens)))

    malformed_indices = tokens.str.contains(_UCI_PATTERN).not_().arg_true()
    if len(malformed_indices):
        invalid_index = malformed_indices[0]
        problem = "is not a UCI move, such as 'g1f3' or 'e7e8q'"
    else:
        invalid_index = _fill_moves(*flatten_strings(tokens), result)
        problem = "is not legal"
    if invalid_index >= 0:
        line_index = int(np.searchsorted(offsets, invalid_index, side="right")) - 1
        raise HalfmoveError(
            f"lines[{line_index}][{invalid_index - offsets[line_index]}], {tokens[invalid_index]!r}, {problem}. "
            f"The line starts from {fens[line_index]!r}."
        )
    return result


@kernel
def _fill_moves(text: ByteArray, text_offsets: IntArray, lines: Lines) -> int:
    """Parse the UCI moves in `text` at `text_offsets` into `lines`. Return the first illegal one's index, or -1."""
    for line_index in range(len(lines.start_index)):
        position = get_start_position(lines, line_index)
        for ply in range(lines.offsets[line_index], lines.offsets[line_index + 1]):
            packed_move = 0
            for offset in range(text_offsets[ply], text_offsets[ply + 1]):
                packed_move = packed_move << 8 | text[offset]
            is_pass = packed_move == _PACKED_NULL_MOVE and ply == lines.offsets[line_index]
            move = NULL_MOVE if is_pass and not is_in_check(position) else parse_san(position, packed_move)
            if move < 0:
                return ply
            lines.moves[ply] = move
            position = play_move(position, move)
    return -1

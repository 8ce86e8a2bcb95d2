"""Material as an integer key, and in endgame table notation: KRPvKR lists White's pieces first."""

import re

import numpy as np
import polars as pl

from halfmove.board.aliases import PositionArray
from halfmove.board.bits import popcount
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import WHITE, Position, read_position
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.jit import inline, kernel

_PIECE_LETTERS = "PNBRQ"  # a key has a 4-bit count for each of these: White's five, then Black's
_SIDE_BITS = 4 * len(_PIECE_LETTERS)
_MAX_PIECES_PER_SIDE = 16
_MAX_PAWNS_PER_SIDE = 8


def compute_material_keys(positions: PositionArray) -> IntArray:
    """Return the material key of each of `positions`."""
    keys = np.empty(len(positions), np.int64)
    _fill_keys(positions, keys)
    return keys


def decode_piece_counts(keys: IntArray) -> IntArray:
    """Return the piece counts of the material `keys`, with shape [key, colour, pawn to queen]."""
    return (keys[:, None] >> 4 * np.arange(2 * len(_PIECE_LETTERS)) & 15).reshape(len(keys), 2, len(_PIECE_LETTERS))


def find_unique_keys(keys: IntArray) -> tuple[IntArray, IntArray]:
    """Return the unique values of `keys`, and the index of each key among them.

    Only the few keys that differ from their predecessor are sorted.
    """
    change_mask = np.diff(keys, prepend=-1) != 0
    unique_keys, inverse_indices = np.unique(keys[change_mask], return_inverse=True)
    return unique_keys, inverse_indices[change_mask.cumsum() - 1]


def format_material(keys: IntArray) -> pl.Series:
    """Return each of the material `keys` as text such as KRPvKR."""
    unique_keys, inverse_indices = find_unique_keys(keys)
    counts = decode_piece_counts(unique_keys)

    def format_side(colour: int) -> list[pl.Expr | pl.Series]:
        repeated_letters = [
            pl.Series([letter * repeat_count for repeat_count in range(_MAX_PIECES_PER_SIDE)])
            for letter in _PIECE_LETTERS
        ]
        return [
            pl.lit("K"),
            *(
                letters.gather(counts[:, colour, piece])
                for piece, letters in reversed(list(enumerate(repeated_letters)))
            ),
        ]

    return pl.select(pl.concat_str(*format_side(0), pl.lit("v"), *format_side(1))).to_series().gather(inverse_indices)


def compute_material_balance(keys: IntArray) -> IntArray:
    """Return White's material minus Black's for each of `keys`, in pawns, with piece values 1, 3, 3, 5 and 9."""
    unique_keys, inverse_indices = find_unique_keys(keys)
    values = decode_piece_counts(unique_keys) @ PIECE_VALUES[1 : 1 + len(_PIECE_LETTERS)]
    return (values[:, 0] - values[:, 1])[inverse_indices]


def parse_material(text: str) -> int:
    """Parse `text` such as KRPvKR into a material key. Order, letter case and kings are optional."""
    sides = re.split(r"VS?\.?|[-/]", "".join(text.upper().split()))
    if len(sides) != 2:
        raise HalfmoveError(f"`material` needs one v between White's pieces and Black's, as in KRPvKR, got {text!r}.")
    invalid_match = re.search(f"[^K{_PIECE_LETTERS}]", "".join(sides))
    if invalid_match:
        raise HalfmoveError(
            f"{invalid_match[0]!r} in the material {text!r} is no piece. Use K, Q, R, B, N and P, as in KRPvKR."
        )
    if any(
        letters.count("K") > 1
        or letters.count("P") > _MAX_PAWNS_PER_SIDE
        or len(letters.replace("K", "")) >= _MAX_PIECES_PER_SIDE
        for letters in sides
    ):
        raise HalfmoveError(
            f"No game has the material {text!r}. Give each side one king, and up to 16 pieces, 8 of them pawns."
        )
    counts = [letters.count(letter) for letters in sides for letter in _PIECE_LETTERS]
    return sum(piece_count << 4 * field_index for field_index, piece_count in enumerate(counts))


def swap_sides(key: int) -> int:
    """Return the material `key` with White's and Black's counts exchanged."""
    return key >> _SIDE_BITS | (key & (1 << _SIDE_BITS) - 1) << _SIDE_BITS


@inline
def compute_material_key(position: Position) -> int:
    """Return the material key of `position`."""
    white_pieces = position.mover_pieces if position.turn == WHITE else position.opponent_pieces
    key = 0
    for field_index, pieces in enumerate(
        (position.pawns, position.knights, position.bishops, position.rooks, position.queens)
    ):
        key |= (
            popcount(pieces & white_pieces) << 4 * field_index
            | popcount(pieces & ~white_pieces) << 4 * field_index + _SIDE_BITS
        )
    return key


@kernel
def _fill_keys(positions: PositionArray, keys: IntArray) -> None:
    """Write the material key of each of `positions` into `keys`."""
    for index in range(len(keys)):
        keys[index] = compute_material_key(read_position(positions[index]))

"""Bitboards: a set of squares in one signed 64-bit integer, with a1 as bit 0 and h8 as bit 63.

They are signed because Numba turns a mix of signed and unsigned integers into floats.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from halfmove.board.aliases import Bitboard, Square
from halfmove.runtime.jit import inline

ALL_SQUARES = -1


def build_bitboard(squares: Iterable[int]) -> Bitboard:
    """Return the bitboard of `squares`. It is for building tables in Python, and does not compile."""
    unsigned = sum(1 << square for square in set(squares))
    return unsigned - (1 << 64) if unsigned >> 63 else unsigned


def _make_intrinsic(emit_instruction: Callable[[Any, Any], Any]) -> Callable[[int], int]:
    """Return an int64-to-int64 Numba intrinsic whose LLVM code is `emit_instruction(builder, operand)`."""

    def resolve_types(context: Any, bits: Any) -> Any:
        return types.int64(types.int64), lambda context, builder, signature, arguments: emit_instruction(
            builder, arguments[0]
        )

    return intrinsic(resolve_types)


_ZERO_IS_DEFINED = ir.Constant(ir.IntType(1), 0)
popcount = _make_intrinsic(lambda builder, bits: builder.ctpop(bits))
lsb = _make_intrinsic(lambda builder, bits: builder.cttz(bits, _ZERO_IS_DEFINED))
_count_leading_zeros = _make_intrinsic(lambda builder, bits: builder.ctlz(bits, _ZERO_IS_DEFINED))
_decrement = _make_intrinsic(lambda builder, bits: builder.sub(bits, ir.Constant(ir.IntType(64), 1)))  # wraps around

FILES = np.array([build_bitboard(range(file, 64, 8)) for file in range(8)])
RANKS = np.array([build_bitboard(range(8 * rank, 8 * rank + 8)) for rank in range(8)])
BACK_RANKS = int(RANKS[0] | RANKS[7])
LIGHT_SQUARES = build_bitboard(square for square in range(64) if (square + square // 8) % 2)


@inline
def to_bitboard(square: Square) -> Bitboard:
    """Return the bitboard that holds only `square`, modulo 64."""
    return 1 << (square & 63)


@inline
def msb(bits: Bitboard) -> Square:
    """Return the index of the most significant set bit of `bits`, or -1 if there is none."""
    return 63 - _count_leading_zeros(bits)


@inline
def clear_lsb(bits: Bitboard) -> Bitboard:
    """Return `bits` with its least significant set bit cleared."""
    return bits & _decrement(bits)


@inline
def mask_through_lsb(bits: Bitboard) -> Bitboard:
    """Return a mask of the least significant set bit of `bits` and all lower bits, or all ones if `bits` is 0."""
    return bits ^ _decrement(bits)


@inline
def mask_square_range(first_square: Square, second_square: Square) -> Bitboard:
    """Return the squares whose indices lie between `first_square` and `second_square`, inclusive."""
    return mask_through_lsb(to_bitboard(max(first_square, second_square))) & (
        ALL_SQUARES << min(first_square, second_square)
    )


@inline
def get_square_file(square: Square) -> int:
    """Return the file of `square`, from 0 for the a-file to 7."""
    return square & 7


@inline
def get_square_rank(square: Square) -> int:
    """Return the rank of `square`, from 0 for the first rank to 7."""
    return (square >> 3) & 7


@inline
def mix_hash(state: int, value: int) -> int:
    """Return the 64-bit hash `state` combined with `value` by SplitMix64's finaliser.

    Stores contain its results, so it must not change.
    """
    x = (np.uint64(state) ^ np.uint64(value)) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(x ^ (x >> np.uint64(31)))  # type: ignore[return-value]


@inline
def compute_king_distance(first_square: Square, second_square: Square) -> int:
    """Return the number of king moves from `first_square` to `second_square` on an empty board."""
    return max(
        abs(get_square_file(first_square) - get_square_file(second_square)),
        abs(get_square_rank(first_square) - get_square_rank(second_square)),
    )

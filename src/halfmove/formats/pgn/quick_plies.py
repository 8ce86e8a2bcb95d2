"""A fast path for movetext in dump format, `12... Nf6+ { [%clk 0:02:58] } `, eight bytes at a time.

It gives the same result as movetext.py, and stops before anything in another format.
"""

from halfmove.board.bits import lsb
from halfmove.board.text import DIGIT_0, HASH, PLUS
from halfmove.formats.pgn.comments import NO_CLOCK
from halfmove.runtime.arrays import ByteArray
from halfmove.runtime.jit import inline
from halfmove.runtime.simd import HIGH_BITS, LOW_BITS, load_eight_bytes, pack_little_endian

MAX_PLY_BYTES = 48  # the most bytes that reading one ply examines

_HIGH_NIBBLES = pack_little_endian(b"\xf0" * 8)
_WHITE_NUMBER_SUFFIX, _BLACK_NUMBER_SUFFIX, _CLOCK_PREFIX, _CLOCK_SUFFIX = map(
    pack_little_endian, (b". ", b"... ", b"{ [%clk ", b" } ")
)
_ZERO_CLOCK = pack_little_endian(b"0:00:00]")
_CLOCK_PUNCTUATION_MASK = pack_little_endian(b"\0\xff\0\0\xff\0\0\xff")
_CLOCK_BYTES = 19
_MAX_MOVE_BYTES = 5


@inline
def read_fast_move(text: ByteArray, offset: int) -> tuple[int, int, int]:
    """Return the packed bytes, length without a check sign, and end of the move at `offset` in `text`.

    The length is 0 if there is no move. `text` must continue for MAX_PLY_BYTES.
    """
    offset = _skip_move_number(text, offset)
    packed_bytes = load_eight_bytes(text, offset)
    length = lsb((packed_bytes - ord("!") * LOW_BITS) & ~packed_bytes & HIGH_BITS) >> 3  # up to the first whitespace
    last_char = (packed_bytes >> 8 * ((length - 1) & 7)) & 0xFF
    offset = offset + length + 1
    length = length - ((last_char == PLUS) | (last_char == HASH))
    return packed_bytes, length if 2 <= length <= _MAX_MOVE_BYTES else 0, offset


@inline
def read_fast_clock(text: ByteArray, offset: int) -> tuple[float, int]:
    """Return the seconds in the clock comment at `offset` in `text`, or NO_CLOCK, and the ply's end."""
    clock_digits = load_eight_bytes(text, offset + 8) ^ _ZERO_CLOCK
    has_prefix = load_eight_bytes(text, offset) == _CLOCK_PREFIX
    has_suffix = load_eight_bytes(text, offset + 16) & 0xFFFFFF == _CLOCK_SUFFIX
    if has_prefix & has_suffix & (_mask_non_digits(clock_digits) | clock_digits & _CLOCK_PUNCTUATION_MASK == 0):
        # each pair of digits as a number, where its first digit was
        digit_pairs = 10 * clock_digits + (clock_digits >> 8)
        seconds = 3600 * (clock_digits & 0xFF) + 60 * ((digit_pairs >> 16) & 0xFF) + ((digit_pairs >> 40) & 0xFF)
        return float(seconds), offset + _CLOCK_BYTES
    return NO_CLOCK, offset


@inline
def _mask_non_digits(packed_bytes: int) -> int:
    """Return a mask that is nonzero at the first byte over 9 in `packed_bytes`, and zero before it."""
    return (packed_bytes | ((packed_bytes & ~_HIGH_NIBBLES) + 6 * LOW_BITS)) & _HIGH_NIBBLES


@inline
def _skip_move_number(text: ByteArray, offset: int) -> int:
    """Return the offset after a move number such as `12. ` or `12... ` at `offset` in `text`, if any."""
    packed_bytes = load_eight_bytes(text, offset)
    digit_count = lsb(_mask_non_digits(packed_bytes ^ DIGIT_0 * LOW_BITS)) >> 3
    suffix = packed_bytes >> 8 * (digit_count & 7)
    if digit_count and packed_bytes & 0xFF != DIGIT_0:
        if suffix & 0xFFFF == _WHITE_NUMBER_SUFFIX:
            return offset + digit_count + 2
        if suffix & 0xFFFFFFFF == _BLACK_NUMBER_SUFFIX:
            return offset + digit_count + 4
    return offset

"""Byte-level text handling for kernels: character constants, bounds-checked reads, packed words and writers."""

import numpy as np

from halfmove.runtime.arrays import ByteArray
from halfmove.runtime.jit import inline, inner

END_OF_TEXT = -1  # returned by `peek_byte` for an offset outside the text
TAB, LINE_FEED, CARRIAGE_RETURN, SPACE = b"\t\n\r "
QUOTE, BACKSLASH, PERCENT, DOLLAR, HASH, STAR = b'"\\%$#*'
PLUS, MINUS, EQUALS, SLASH, DOT, COMMA, COLON, SEMICOLON = b"+-=/.,:;"
OPEN_BRACE, CLOSE_BRACE, OPEN_BRACKET, CLOSE_BRACKET, OPEN_PAREN, CLOSE_PAREN = b"{}[]()"
DIGIT_0, DIGIT_1, DIGIT_8, DIGIT_9 = b"0189"
LOWER_A, LOWER_B, LOWER_H, LOWER_K, LOWER_Q, LOWER_W, LOWER_X, LOWER_Z, UPPER_M = b"abhkqwxzM"
LOWER_CASE_BIT = 0x20
WORD_BYTES = 8

PIECE_LETTERS = np.frombuffer(b" PNBRQK", np.uint8)
PIECE_OF_LETTER = np.array([max(0, b" PNBRQK".find(letter)) for letter in range(256)], np.int8)


def pack_word(text: str) -> int:
    """Return `text`, up to eight ASCII characters, as a big-endian integer, so that words compare with ==."""
    return int.from_bytes(text.encode("ascii"), "big")


@inline
def peek_byte(text: ByteArray, offset: int) -> int:
    """Return the byte of `text` at `offset`, or END_OF_TEXT if that is out of bounds."""
    return np.int64(text[np.uint64(offset)]) if np.uint64(offset) < np.uint64(len(text)) else END_OF_TEXT  # type: ignore[return-value]


@inline
def is_digit(char: int) -> bool:
    """Return whether the byte `char` is an ASCII digit."""
    return (char >= DIGIT_0) & (char <= DIGIT_9)


@inline
def is_letter(char: int) -> bool:
    """Return whether the byte `char` is an ASCII letter."""
    return ((char | LOWER_CASE_BIT) >= LOWER_A) & ((char | LOWER_CASE_BIT) <= LOWER_Z)


@inline
def is_file(char: int) -> bool:
    """Return whether the byte `char` names a file, from a to h."""
    return (char >= LOWER_A) & (char <= LOWER_H)


@inline
def is_rank(char: int) -> bool:
    """Return whether the byte `char` names a rank, from 1 to 8."""
    return (char >= DIGIT_1) & (char <= DIGIT_8)


@inline
def is_line_end(char: int) -> bool:
    """Return whether the byte `char` is a line feed or a carriage return."""
    return (char == LINE_FEED) | (char == CARRIAGE_RETURN)


@inline
def skip_blanks(text: ByteArray, offset: int) -> int:
    """Return the first offset in `text`, from `offset`, that is not a space or a tab."""
    while peek_byte(text, offset) == SPACE or peek_byte(text, offset) == TAB:
        offset += 1
    return offset


@inline
def skip_whitespace(text: ByteArray, offset: int) -> int:
    """Return the first offset in `text`, from `offset`, that is not a space or a control character."""
    while END_OF_TEXT < peek_byte(text, offset) <= SPACE:
        offset += 1
    return offset


@inline
def read_number(text: ByteArray, offset: int) -> tuple[int, int]:
    """Return the value of the digits in `text` at `offset`, capped at one billion, and the end offset."""
    value = 0
    while is_digit(peek_byte(text, offset)):
        value = min(10 * value + peek_byte(text, offset) - DIGIT_0, 1_000_000_000)
        offset += 1
    return value, offset


@inline
def has_word(text: ByteArray, offset: int, packed_word: int, length: int) -> bool:
    """Return whether the `length` bytes of `text` at `offset` equal `packed_word`, from `pack_word`."""
    for index in range(length):
        if peek_byte(text, offset + index) != (packed_word >> 8 * (length - 1 - index)) & 0xFF:
            return False
    return True


@inline
def write_byte(out: ByteArray, offset: int, char: int) -> int:
    """Write the byte `char` to `out` at `offset`, and return the end offset."""
    out[offset] = char
    return offset + 1


@inner
def write_word(out: ByteArray, offset: int, packed_word: int) -> int:
    """Write `packed_word`, from `pack_word`, to `out` at `offset`, and return the end offset."""
    for shift in range(8 * (WORD_BYTES - 1), -1, -8):
        if packed_word >> shift:
            offset = write_byte(out, offset, (packed_word >> shift) & 0xFF)
    return offset


@inner
def write_number(out: ByteArray, offset: int, value: int, min_digits: int) -> int:
    """Write `value` in decimal, zero-padded to `min_digits`, to `out` at `offset`, and return the end offset."""
    if 0 <= value < 100 and min_digits <= 2:  # fast path for the common case
        out[offset] = DIGIT_0 + value // 10
        return write_byte(out, offset + (value >= 10 or min_digits == 2), DIGIT_0 + value % 10)
    if value < 0:
        offset = write_byte(out, offset, MINUS)
        value = -value
    digit_count = 1
    quotient = value // 10
    while quotient or digit_count < min_digits:
        digit_count = digit_count + 1
        quotient = quotient // 10
    for digit_index in range(digit_count - 1, -1, -1):
        out[offset + digit_index] = DIGIT_0 + value % 10
        value //= 10
    return offset + digit_count

"""Vectorised searches, 32 bytes at a time, for bytes and line breaks in text."""

from halfmove.board.bits import lsb, popcount
from halfmove.board.text import CARRIAGE_RETURN, END_OF_TEXT, LINE_FEED, SPACE, peek_byte
from halfmove.runtime.arrays import ByteArray, IntArray
from halfmove.runtime.jit import inline, inner, kernel
from halfmove.runtime.simd import VECTOR_BYTES, match_byte_mask


@inline
def find_any_byte(text: ByteArray, offset: int, first: int, second: int, third: int, fourth: int) -> int:
    """Return the index from `offset` of `first`, `second`, `third` or `fourth` in `text`, or its length."""
    while 0 <= offset <= len(text) - VECTOR_BYTES:
        match_mask = (
            match_byte_mask(text, offset, first)
            | match_byte_mask(text, offset, second)
            | match_byte_mask(text, offset, third)
            | match_byte_mask(text, offset, fourth)
        )
        if match_mask:
            return offset + lsb(match_mask)
        offset += VECTOR_BYTES
    while offset < len(text) and peek_byte(text, offset) not in (first, second, third, fourth):
        offset += 1
    return min(offset, len(text))


@inner
def find_byte(text: ByteArray, offset: int, char: int) -> int:
    """Return the index of the first `char` in `text` from `offset`, or the length of `text`."""
    return find_any_byte(text, offset, char, char, char, char)


@inline
def find_in_line(text: ByteArray, offset: int, first: int, second: int) -> int:
    """Return the index of the byte `first` or `second` in `text` from `offset`, or else the line's end."""
    return find_any_byte(text, offset, first, second, LINE_FEED, CARRIAGE_RETURN)


@inner
def find_line_end(text: ByteArray, offset: int) -> int:
    """Return the index of the first line break in `text` from `offset`, or the length of `text`."""
    return find_in_line(text, offset, LINE_FEED, LINE_FEED)


@inner
def is_after_blank_line(text: ByteArray, offset: int) -> bool:
    """Return whether the whitespace just before `offset` in `text` contains a blank line."""
    start = offset
    while END_OF_TEXT < peek_byte(text, start - 1) <= SPACE:
        start -= 1
    return count_line_breaks(text[start:offset]) >= 2


@inner
def count_line_breaks(text: ByteArray) -> int:
    """Return the number of line breaks in `text`. LF, CRLF and a bare CR each count once."""
    break_count = start = 0
    while start + VECTOR_BYTES < len(text):
        line_feed_mask = match_byte_mask(text, start, LINE_FEED)
        carriage_return_mask = match_byte_mask(text, start, CARRIAGE_RETURN)
        break_count += popcount(
            line_feed_mask | carriage_return_mask & ~match_byte_mask(text, start + 1, LINE_FEED)
            if carriage_return_mask
            else line_feed_mask
        )
        start += VECTOR_BYTES
    for offset in range(start, len(text) - 1):
        break_count += (text[offset] == LINE_FEED) | (
            (text[offset] == CARRIAGE_RETURN) & (text[offset + 1] != LINE_FEED)
        )
    return break_count + (peek_byte(text, len(text) - 1) in (LINE_FEED, CARRIAGE_RETURN))


@kernel
def compute_line_numbers(text: ByteArray, offsets: IntArray, line_numbers: IntArray) -> int:
    """Write the line (from 1) of each of the ascending `offsets` in `text` to `line_numbers`.

    Return the number of line breaks in all of `text`.
    """
    break_count = start = 0
    for index in range(len(offsets)):
        break_count += count_line_breaks(text[start : offsets[index]])
        line_numbers[index] = break_count + 1
        start = offsets[index]
    return break_count + count_line_breaks(text[start:])

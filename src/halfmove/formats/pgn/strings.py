"""Conversion of text spans to Arrow strings that are trimmed and valid UTF-8."""

from typing import Any

import numpy as np

from halfmove.board.bits import lsb
from halfmove.board.text import BACKSLASH, QUOTE, SPACE, peek_byte, write_byte
from halfmove.formats.pgn.characters import ASCII_END, decode_code_point, get_utf8_length
from halfmove.runtime.arrays import BoolArray, ByteArray, IntArray, build_arrow_strings
from halfmove.runtime.jit import inline, inner, kernel
from halfmove.runtime.simd import HIGH_BITS, LOW_BITS, load_eight_bytes, store_eight_bytes

_MAX_EXPANSION_FACTOR = 3
_PADDING_BYTES = 8


def extract_strings(text: ByteArray, starts: IntArray, ends: IntArray) -> Any:
    """Return the spans of `text` from `starts` to `ends` as Arrow strings. A span 0 to 0 is null."""
    return extract_string_columns(text, np.stack([starts, ends], axis=1)[:, None], unescape=False)[0]


def extract_string_columns(text: ByteArray, spans: IntArray, *, unescape: bool) -> list[Any]:
    """Return an Arrow string array for each column of `spans`, shaped (row, column, start or end).

    `unescape` resolves PGN's backslash escapes. `text` is traversed once, since it exceeds any CPU cache.
    """
    spans = np.ascontiguousarray(spans, np.int32)
    totals = spans.sum(axis=0, dtype=np.int64)
    column_starts = np.r_[0, np.cumsum(_MAX_EXPANSION_FACTOR * (totals[:, 1] - totals[:, 0]) + _PADDING_BYTES)]
    present_columns = np.flatnonzero(totals[:, 1])
    output = np.empty(column_starts[-1], np.uint8)
    offsets = np.zeros((spans.shape[1], len(spans) + 1), np.int64)
    valid_mask = np.zeros((spans.shape[1], len(spans)), np.bool_)
    _copy_spans(text, spans, present_columns, unescape, output, column_starts, offsets, valid_mask)
    return [
        build_arrow_strings(output[start : start + ends[-1]], ends, is_valid)
        for start, ends, is_valid in zip(column_starts, offsets, valid_mask, strict=False)
    ]


@kernel
def _copy_spans(
    text: ByteArray,
    spans: IntArray,
    present_columns: IntArray,
    unescape: bool,
    output: ByteArray,
    column_starts: IntArray,
    offsets: IntArray,
    valid_mask: BoolArray,
) -> None:
    """Copy the `spans` of `text` in `present_columns` to `output`, each column from `column_starts`.

    The Arrow `offsets` and `valid_mask` are written in place. `unescape` resolves backslash escapes.
    """
    for row in range(len(spans)):
        for column in present_columns:
            start = spans[row, column, 0] + 0
            end = spans[row, column, 1] + 0
            column_start = column_starts[column]
            offsets[column, row + 1] = (
                _copy_span(text, start, end, unescape, output, column_start + offsets[column, row]) - column_start
            )
            valid_mask[column, row] = end > 0


@inline
def _copy_span(text: ByteArray, offset: int, end: int, unescape: bool, output: ByteArray, output_offset: int) -> int:
    """Copy `text` from `offset` to `end`, trimmed, to `output` at `output_offset`; return the new one.

    Invalid UTF-8 is replaced, and `unescape` resolves backslash escapes.
    """
    while offset < end and peek_byte(text, end - 1) <= SPACE:
        end -= 1
    while offset < end and peek_byte(text, offset) <= SPACE:
        offset += 1
    while offset < end:
        packed_bytes = load_eight_bytes(text, offset) if offset + 8 <= len(text) else HIGH_BITS
        ascii_count = min(_count_literal_bytes(packed_bytes), end - offset)
        if ascii_count:
            store_eight_bytes(output, output_offset, packed_bytes)
            offset = offset + ascii_count
            output_offset = output_offset + ascii_count
            continue
        char = peek_byte(text, offset)
        offset = offset + 1
        if char >= ASCII_END:
            code_point, offset = decode_code_point(text[:end], offset - 1)
            output_offset = _write_utf8(output, output_offset, code_point)
            continue
        if char == BACKSLASH and unescape and offset < end and peek_byte(text, offset) in (QUOTE, BACKSLASH):
            char = peek_byte(text, offset)
            offset = offset + 1
        output_offset = write_byte(output, output_offset, char)
    return output_offset


@inline
def _count_literal_bytes(packed_bytes: int) -> int:
    """Return how many of the eight `packed_bytes` precede a backslash or a non-ASCII byte."""
    backslashes_as_zeros = (packed_bytes ^ BACKSLASH * LOW_BITS) & ~HIGH_BITS
    return lsb(((backslashes_as_zeros - LOW_BITS) | packed_bytes) & HIGH_BITS) >> 3


@inner
def _write_utf8(output: ByteArray, offset: int, code_point: int) -> int:
    """Write the non-ASCII `code_point` as UTF-8 at `offset` in `output`, and return the end offset."""
    length = get_utf8_length(code_point)
    offset = write_byte(output, offset, ((0xFF00 >> length) & 0xFF) | (code_point >> 6 * (length - 1)))
    for index in range(length - 2, -1, -1):
        offset = write_byte(output, offset, 0x80 | ((code_point >> 6 * index) & 0x3F))
    return offset

"""Lexing of tag pairs: their extent, and the scanner slot that each known name maps to."""

from itertools import count
from typing import NamedTuple

import numpy as np

from halfmove.board.bits import clear_lsb, lsb
from halfmove.board.text import (
    BACKSLASH,
    CARRIAGE_RETURN,
    CLOSE_BRACKET,
    END_OF_TEXT,
    LINE_FEED,
    LOWER_CASE_BIT,
    MINUS,
    OPEN_BRACE,
    OPEN_BRACKET,
    QUOTE,
    SEMICOLON,
    STAR,
    is_digit,
    is_letter,
    is_line_end,
    peek_byte,
    skip_blanks,
    skip_whitespace,
)
from halfmove.formats.pgn.characters import build_char_class, skip_spaces
from halfmove.formats.pgn.search import find_byte, find_in_line
from halfmove.runtime.arrays import ByteArray, IntArray
from halfmove.runtime.jit import inline, inner
from halfmove.runtime.limits import MAX_TAG_NAME_BYTES, MAX_TAG_VALUE_BYTES
from halfmove.runtime.simd import VECTOR_BYTES, load_eight_bytes, match_byte_mask, pack_little_endian

# Tags with a dedicated slot in the scanner's output. Names are case-insensitive.
KNOWN_TAGS = (
    *("Result", "FEN", "Variant", "SetUp", "Event", "Site", "Date", "Round", "White", "Black", "WhiteElo", "BlackElo"),
    *("WhiteTitle", "BlackTitle", "WhiteRatingDiff", "BlackRatingDiff", "UTCDate", "UTCTime", "EndDate", "EndTime"),
    *("TimeControl", "Termination", "ECO", "Opening", "GameId", "Link", "Tournament", "Rated", "TimeClass"),
)
RESULT_TAG, FEN_TAG, VARIANT_TAG = range(3)
WHITE_TAG = KNOWN_TAGS.index("White")
OTHER_TAG = -1
STANDARD, CHESS960, UNSUPPORTED = range(3)

_HASH_FACTOR = 131
_HASH_MASK = (1 << 55) - 1
_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_IS_NAME_CHAR = build_char_class(_LETTERS + _LETTERS.upper() + "0123456789_+#=:.-")
_QUESTION_MARK = ord("?")
_FAST_TAG_BYTES = 2 * VECTOR_BYTES
_MAX_GAP_BYTES = 64  # around a tag's name


class TagPair(NamedTuple):
    """The offsets of a tag's name and value, and the hash of its name."""

    name_start: int
    name_end: int
    name_hash: int
    value_start: int
    value_end: int
    end: int  # 0 if the pair is broken


def _hash_name(name: str) -> int:
    """Return the case-insensitive hash of `name`, as `_extend_hash` computes it in the kernels."""
    state = 0
    for char in name.encode():
        state = (state * _HASH_FACTOR + (char | LOWER_CASE_BIT)) & _HASH_MASK
    return state


def _build_name_table() -> IntArray:
    """Return a perfect hash table of the known names: two packed words, the quote's offset and the hash."""
    rows = np.array([(*_pack_two_words(f"{name} ".encode()), len(name) + 2, _hash_name(name)) for name in KNOWN_TAGS])
    keys = (rows[:, 0] ^ rows[:, 1]).view(np.uint64)
    table = np.full((next(size for size in count(64) if len(set(keys % size)) == len(keys)), 4), -1)
    table[keys % len(table)] = rows
    return table


def _pack_two_words(data: bytes) -> tuple[int, int]:
    """Return the first 16 bytes of `data`, padded with zeros, as two 64-bit words."""
    return pack_little_endian(data[:8].ljust(8, b"\0")), pack_little_endian(data[8:16].ljust(8, b"\0"))


_NAME_TABLE = _build_name_table()
_PREFIX_MASKS = np.array([_pack_two_words(b"\xff" * length) for length in range(32)])
_NAME_TABLE_SIZE = np.uint64(len(_NAME_TABLE))
_HASHES = np.array([_hash_name(name) for name in KNOWN_TAGS])
_BUCKET_COUNT = next(size for size in count(64) if len(set(_HASHES % size)) == len(_HASHES))
_SLOT_BY_BUCKET = np.zeros(_BUCKET_COUNT, np.int64)
_SLOT_BY_BUCKET[_HASHES % _BUCKET_COUNT] = range(len(_HASHES))
_STANDARD_NAMES = tuple(
    _hash_name(name + suffix)
    for name in ("", "standard", "normal", "classical", "fromposition", "orthodox")
    for suffix in ("", "chess")
)
_CHESS960_NAMES = tuple(
    _hash_name(name + suffix)
    for name in ("chess960", "960", "frc", "dfrc", "fischerandom", "fischerrandom", "freestyle", "wildfr")
    for suffix in ("", "chess")
)


@inline
def _extend_hash(state: int, char: int) -> int:
    """Return the hash `state` extended by `char`, without regard to case."""
    return (state * _HASH_FACTOR + (char | LOWER_CASE_BIT)) & _HASH_MASK


@inline
def get_tag_slot(name_hash: int) -> int:
    """Return the index in KNOWN_TAGS of the name with `name_hash`, or OTHER_TAG."""
    slot = _SLOT_BY_BUCKET[name_hash % _BUCKET_COUNT]
    return slot if _HASHES[slot] == name_hash else OTHER_TAG


@inline
def _read_tag_opening(text: ByteArray, offset: int) -> TagPair:
    """Read the tag at `offset` in `text` up to its opening quote. `value_start` is 0 if there is none."""
    start = end = skip_blanks(text[: offset + _MAX_GAP_BYTES], offset + 1)
    state = 0
    while _IS_NAME_CHAR[peek_byte(text, end) & 0xFF] and end - start < MAX_TAG_NAME_BYTES:
        state = _extend_hash(state, peek_byte(text, end))
        end = end + 1
    quote_offset = end + 1
    if peek_byte(text, quote_offset) != QUOTE or peek_byte(text, end) > ord(" "):
        quote_offset = skip_spaces(text[: end + _MAX_GAP_BYTES], end)
    is_tag = (
        peek_byte(text, offset) == OPEN_BRACKET
        and is_letter(peek_byte(text, start))
        and peek_byte(text, quote_offset) == QUOTE
    )
    return TagPair(start, end, state, quote_offset + 1 if is_tag else 0, 0, 0)


@inner
def is_tag_start(text: ByteArray, offset: int) -> bool:
    """Return whether a tag pair starts at `offset` in `text`."""
    return peek_byte(text, offset) == OPEN_BRACKET and _read_tag_opening(text, offset).value_start > 0


@inner
def find_next_tag(text: ByteArray, offset: int) -> int:
    """Return the index of the first tag pair in `text` from `offset`, or the length of `text`."""
    offset = find_byte(text, offset, OPEN_BRACKET)
    while offset < len(text) and not is_tag_start(text, offset):
        offset = find_byte(text, offset + 1, OPEN_BRACKET)
    return offset


@inline
def read_tag(text: ByteArray, offset: int) -> TagPair:
    """Read the tag pair at `offset` in `text`.

    Quotes inside a value need no escape: the value extends to the last quote and bracket that can close the pair.
    """
    if offset + _FAST_TAG_BYTES + 8 <= len(text):
        fast_pair = _read_fast_tag(text, offset)
        if fast_pair.end:
            return fast_pair
    pair = _read_tag_opening(text, offset)
    value_end = end = 0
    text = text[: pair.value_start + MAX_TAG_VALUE_BYTES + 2]
    quote_offset = pair.value_start - 1
    while pair.value_start:
        quote_offset = find_in_line(text, quote_offset + 1, QUOTE, OPEN_BRACKET if end else QUOTE)
        if peek_byte(text, quote_offset) != QUOTE:
            break
        bracket_offset = skip_blanks(text, quote_offset + 1)
        if peek_byte(text, bracket_offset) == CLOSE_BRACKET:
            next_char = peek_byte(text, skip_blanks(text, bracket_offset + 1))
            ends_line = is_line_end(next_char) or next_char == END_OF_TEXT
            if ends_line or not _is_escaped(text, quote_offset):
                value_end = quote_offset
                end = bracket_offset + 1
                if ends_line or is_digit(next_char) or next_char in (OPEN_BRACE, STAR, SEMICOLON):
                    break
    return TagPair(pair.name_start, pair.name_end, pair.name_hash, pair.value_start, value_end, end)


@inline
def _read_fast_tag(text: ByteArray, offset: int) -> TagPair:
    """Read a known tag at `offset` in `text` that is in standard form and ends its line.

    For any other text, the result's `end` is 0.
    """
    quote_mask = _find_wide_matches(text, offset, QUOTE)
    line_end_mask = _find_wide_matches(text, offset, LINE_FEED) | _find_wide_matches(text, offset, CARRIAGE_RETURN)
    open_quote = lsb(quote_mask)
    close_quote = lsb(clear_lsb(quote_mask))
    length = min(open_quote - 1, 16) & 31  # of the name and the space after it
    head = load_eight_bytes(text, offset + 1) & _PREFIX_MASKS[length, 0]
    tail = load_eight_bytes(text, offset + 9) & _PREFIX_MASKS[length, 1]
    table_row = _NAME_TABLE[np.uint64(head ^ tail) % _NAME_TABLE_SIZE]
    is_match = (
        (table_row[0] == head)
        & (table_row[1] == tail)
        & (table_row[2] == open_quote)
        & (lsb(line_end_mask) == close_quote + 2)
    )
    is_match &= (close_quote + 2 < _FAST_TAG_BYTES) & (peek_byte(text, offset + close_quote + 1) == CLOSE_BRACKET)
    return TagPair(
        offset + 1,
        offset + open_quote - 1,
        table_row[3],
        offset + open_quote + 1,
        offset + close_quote,
        (offset + close_quote + 2) * is_match,
    )


@inline
def _find_wide_matches(text: ByteArray, offset: int, char: int) -> int:
    """Return a bit mask of the bytes equal to `char` among the 64 from `offset` in `text`."""
    return match_byte_mask(text, offset, char) | match_byte_mask(text, offset + VECTOR_BYTES, char) << VECTOR_BYTES


@inner
def _is_escaped(text: ByteArray, quote_offset: int) -> bool:
    """Return whether an odd number of backslashes precedes `quote_offset` in `text`."""
    start = quote_offset
    while peek_byte(text, start - 1) == BACKSLASH:
        start -= 1
    return (quote_offset - start) % 2 == 1


@inner
def has_tag_value(value: ByteArray) -> bool:
    """Return whether the tag `value` is anything other than blank, `?` or `-`."""
    offset = skip_whitespace(value, 0)
    return skip_whitespace(value, offset + (peek_byte(value, offset) in (_QUESTION_MARK, MINUS))) < len(value)


@inner
def _hash_alphanumerics(value: ByteArray) -> int:
    """Return the hash of only the letters and digits of `value`, or 0 if it has none."""
    state = 0
    for offset in range(len(value)):
        if (
            is_letter(peek_byte(value, offset))
            or is_digit(peek_byte(value, offset))
            or peek_byte(value, offset) >= 0x80
        ):
            state = _extend_hash(state, peek_byte(value, offset))
    return state


@inner
def parse_variant_code(value: ByteArray) -> int:
    """Return STANDARD, CHESS960 or UNSUPPORTED for the `value` of a Variant tag."""
    name_hash = _hash_alphanumerics(value)
    return STANDARD if name_hash in _STANDARD_NAMES else CHESS960 if name_hash in _CHESS960_NAMES else UNSUPPORTED

"""Handling of non-ASCII characters in UTF-8 text, which may be truncated inside a character."""

import numpy as np

from halfmove.board.text import DOT, MINUS, SPACE, WORD_BYTES, peek_byte
from halfmove.runtime.arrays import BoolArray, ByteArray
from halfmove.runtime.jit import inline, inner

# `read_folded_char` results with no ASCII equivalent
HALF = 0x7F
UNKNOWN = ord("~")
GLYPH = ord("!")
IGNORED = -2
TOO_LONG = UNKNOWN  # a run too long for a packed word matches no known word

ASCII_END = 0x80
_REPLACEMENT_CHARACTER = 0xFFFD
_ASCII_EQUIVALENTS = {
    SPACE: "\u00a0\u2028\u2029\u202f\u205f\u3000\ufeff" + "".join(map(chr, range(0x2000, 0x2010))),
    MINUS: "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    DOT: "…",
    HALF: "½",
    GLYPH: "±∓⩲⩱∞⨀⊙□→↑⇆⇄Δ∆⌓○⟳†‡‼⁇⁈⁉²³µ÷©⊕⊥",
    IGNORED: "\u00ad\u2060\ufe0e\ufe0f",
    ord("x"): "×",
    ord("/"): "⁄",
} | {ord(letter): figurines for letter, figurines in zip("KQRBNP", ["♔♚", "♕♛", "♖♜", "♗♝", "♘♞", "♙♟"], strict=True)}
_EQUIVALENT_TABLE = np.array(
    [(ord(char), code) for code, chars in _ASCII_EQUIVALENTS.items() for char in chars], np.int32
)


def build_char_class(chars: str) -> BoolArray:
    """Return a lookup table of whether each folded character code is one of `chars`."""
    return np.array([chr(code) in chars for code in range(256)])


@inner
def decode_code_point(text: ByteArray, offset: int) -> tuple[int, int]:
    """Return the code point at `offset` in `text` (U+FFFD if invalid), and the offset of the next."""
    lead_byte = peek_byte(text, offset)
    length = 2 if 0xC2 <= lead_byte < 0xE0 else 3 if 0xE0 <= lead_byte < 0xF0 else 4 if 0xF0 <= lead_byte < 0xF5 else 1
    code_point = lead_byte & (0x7F >> length)
    for index in range(1, length):
        continuation_byte = peek_byte(text, offset + index)
        code_point = (
            (code_point << 6) | (continuation_byte & 0x3F) if continuation_byte >> 6 == 0b10 and code_point >= 0 else -1
        )
    if (
        length == 1
        or code_point < 0
        or get_utf8_length(code_point) != length
        or 0xD800 <= code_point < 0xE000
        or code_point > 0x10FFFF
    ):
        return _REPLACEMENT_CHARACTER, offset + 1
    return code_point, offset + length


@inline
def get_utf8_length(code_point: int) -> int:
    """Return the number of bytes in the UTF-8 encoding of `code_point`."""
    return 1 + (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000)


@inline
def read_folded_char(text: ByteArray, offset: int) -> tuple[int, int]:
    """Return the ASCII equivalent of the character at `offset` in `text`, and the offset of the next.

    For example, – is folded to - and ♘ to N.
    """
    char = peek_byte(text, offset)
    if char < ASCII_END:
        return char, offset + 1
    return _fold_non_ascii(text, offset)


@inner
def _fold_non_ascii(text: ByteArray, offset: int) -> tuple[int, int]:
    """Return the equivalent (or UNKNOWN) of the non-ASCII character at `offset` in `text`, and its end."""
    code_point, next_offset = decode_code_point(text, offset)
    for row in range(len(_EQUIVALENT_TABLE)):
        if _EQUIVALENT_TABLE[row, 0] == code_point:
            return _EQUIVALENT_TABLE[row, 1] + 0, next_offset
    return UNKNOWN, next_offset


@inline
def read_run(text: ByteArray, offset: int, member_mask: BoolArray) -> tuple[int, int]:
    """Return the run of characters in `member_mask` at `offset` in `text` as a packed word, and its end.

    Characters are folded first. A run that does not fit in a word gives TOO_LONG.
    """
    packed = length = 0
    while True:
        char, next_offset = read_folded_char(text, offset)
        if member_mask[char & 0xFF]:
            packed = (packed << 8) | char
            length = length + 1
        elif char != IGNORED:
            return (packed if length <= WORD_BYTES else TOO_LONG), offset
        offset = next_offset


@inner
def skip_spaces(text: ByteArray, offset: int) -> int:
    """Return the offset after any Unicode whitespace and byte order marks at `offset` in `text`."""
    while offset < len(text):
        char, next_offset = read_folded_char(text, offset)
        if char > SPACE:
            break
        offset = next_offset
    return offset

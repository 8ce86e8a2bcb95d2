"""Splitting of a PGN stream into chunks that give the same games when scanned independently."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from halfmove.board.text import (
    CARRIAGE_RETURN,
    END_OF_TEXT,
    OPEN_BRACKET,
    QUOTE,
    SEMICOLON,
    SPACE,
    STAR,
    is_digit,
    is_letter,
    is_line_end,
    peek_byte,
)
from halfmove.formats.containers.streams import Block
from halfmove.formats.pgn.scanner import (
    EXTENTS_ONLY,
    HEADERS_ONLY,
    LINE_LOOKAHEAD_BYTES,
    LOOKAHEAD_BYTES,
    ScanSettings,
    allocate_scan_buffers,
    scan_games,
)
from halfmove.formats.pgn.search import find_in_line, find_line_end, is_after_blank_line
from halfmove.formats.pgn.tags import find_next_tag, is_tag_start
from halfmove.runtime.arrays import ByteArray
from halfmove.runtime.jit import inner, kernel
from halfmove.runtime.limits import MAX_GAME_BYTES

GAMES_PER_SCAN = 1 << 15
NO_BOUNDS = np.empty(0, np.int64)
_SEARCHED_BYTES = 1 << 20


class Chunk(NamedTuple):
    """PGN bytes that start and end between games. `ends_data` marks a last chunk, which may be cut off."""

    text: ByteArray
    ends_data: bool = False
    is_skipped: bool = False  # the remainder of an overlong game, of which only the lines are counted


def split_into_chunks(blocks: Iterable[Block], headers_only: bool = False) -> Iterator[Chunk]:
    """Yield the bytes of `blocks` as chunks split between games, as a `headers_only` scan sees them."""
    carryover = np.empty(0, np.uint8)
    is_skipping = False
    follows_bare_tags = False
    for block in blocks:
        text = block.prepend_bytes(carryover)
        if is_skipping:
            resume_offset = _find_first_tag(text)
            is_skipping = resume_offset == len(text)
            split_offset = _find_split_before_end(text) if is_skipping else resume_offset
            yield Chunk(text[:split_offset], is_skipped=True)
            text = text[split_offset:]
        split_offset = (
            0 if is_skipping else _find_last_simple_split(text) or _find_last_split_by_lexing(text, headers_only)
        )
        if len(text) - split_offset > MAX_GAME_BYTES + 2 * LINE_LOOKAHEAD_BYTES:  # the scanner will reject that game
            split_offset = _find_split_before_end(text)
            is_skipping = True
        if split_offset:
            follows_bare_tags = _has_trailing_tag(text[:split_offset])
            yield Chunk(text[:split_offset])
        carryover = text[split_offset:].copy()
    if is_skipping:
        resume_offset = _find_first_tag(carryover)
        yield Chunk(carryover[:resume_offset], is_skipped=True)
        carryover = carryover[resume_offset:]
    yield Chunk(carryover, ends_data=not _is_end_of_tag_only_file(carryover, follows_bare_tags))


def _is_end_of_tag_only_file(text: ByteArray, follows_bare_tags: bool) -> bool:
    """Return whether `text` is the complete last game of a file that has tags but no movetext.

    Such a game lacks a result marker without being truncated. `follows_bare_tags` is whether the previous chunk ended
    with tags.
    """
    *earlier_sections, last_section = re.split(rb"\n\s*\n", text.tobytes().strip())
    follows_tags = earlier_sections[-1].rstrip().endswith(b'"]') if earlier_sections else follows_bare_tags
    return follows_tags and _has_trailing_tag(text) and b"[Result " in last_section


def _has_trailing_tag(text: ByteArray) -> bool:
    """Return whether `text` ends with a tag pair and a line break."""
    tail = text[-LOOKAHEAD_BYTES:].tobytes()
    return tail.rstrip().endswith(b'"]') and tail.endswith((b"\n", b"\r"))


def find_last_safe_split(data: ByteArray) -> int:
    """Return where `split_into_chunks` will split the block `data`, or 0 if earlier blocks matter."""
    second_line_offset = _find_first_line_end(data)
    split_offset = _find_last_simple_split(data[second_line_offset:])
    return split_offset and second_line_offset + split_offset


def _find_split_before_end(text: ByteArray) -> int:
    """Return an offset near the end of `text` that splits neither a CRLF nor a tag that may continue."""
    split_offset = max(0, len(text) - LOOKAHEAD_BYTES)
    return split_offset - 1 if split_offset and text[split_offset - 1] == CARRIAGE_RETURN else split_offset


def _find_last_split_by_lexing(text: ByteArray, headers_only: bool) -> int:
    """Return the last offset between games in `text`, scanning it in the mode of `headers_only`.

    This is slower than `_find_last_simple_split`, but works for any layout.
    """
    offset = 0
    last_split = 0
    settings = ScanSettings(HEADERS_ONLY if headers_only else EXTENTS_ONLY, False)
    while offset < len(text):
        _, offset, split_offset = scan_games(
            text, offset, NO_BOUNDS, settings, allocate_scan_buffers(text, GAMES_PER_SCAN)
        )
        last_split = max(last_split, split_offset)
    return last_split


@kernel
def _find_first_line_end(text: ByteArray) -> int:
    """Return the offset at which the first line of `text` ends."""
    return find_line_end(text, 0)


@kernel
def _find_first_tag(text: ByteArray) -> int:
    """Return the offset of the first tag pair in `text`, or its length if there is none."""
    return find_next_tag(text, 0)


@kernel
def _find_last_simple_split(text: ByteArray) -> int:
    """Return the offset of the last tag in `text` after a line of moves and a blank line, or 0.

    A game starts there regardless of the earlier text.
    """
    for offset in range(len(text) - LOOKAHEAD_BYTES, max(0, len(text) - _SEARCHED_BYTES), -1):
        if (
            text[offset] == OPEN_BRACKET
            and is_after_blank_line(text, offset)
            and is_tag_start(text, offset)
            and _is_after_movetext(text, offset)
        ):
            return offset
    return 0


@inner
def _is_after_movetext(text: ByteArray, offset: int) -> bool:
    """Return whether the last non-blank line before `offset` in `text` is certainly not a tag line."""
    while END_OF_TEXT < peek_byte(text, offset - 1) <= SPACE:
        offset -= 1
    start = offset
    while start > 0 and not is_line_end(peek_byte(text, start - 1)):
        start -= 1
    while peek_byte(text, start) == SPACE:
        start += 1
    first_char = peek_byte(text, start)
    last_char = peek_byte(text, offset - 1)
    looks_like_moves = (is_digit(first_char) or is_letter(first_char) or first_char == STAR) and (
        is_digit(last_char) or last_char == STAR
    )
    return looks_like_moves and find_in_line(text, start, QUOTE, SEMICOLON) >= offset

"""Lexing of results, in a Result tag or a termination marker, and resolution of conflicts."""

import numpy as np

from halfmove.board.text import DOT, MINUS, SPACE, WORD_BYTES, pack_word
from halfmove.formats.pgn.characters import HALF, build_char_class, read_folded_char
from halfmove.formats.schema import BLACK_WINS, DRAW, WHITE_WINS
from halfmove.runtime.arrays import ByteArray
from halfmove.runtime.jit import inner

# in addition to the three outcomes
UNFINISHED = 3
FORFEIT = 4
NO_MARKER = 5

_MARKER_TEXTS = {
    WHITE_WINS: "1-0 1:0",
    BLACK_WINS: "0-1 0:1",
    DRAW: "1/2-1/2 1/2:1/2 1/2 ½-½ ½:½ ½ 0.5-0.5 0.5:0.5 0,5-0,5 0,5:0,5",
    UNFINISHED: "*",
    FORFEIT: "+/- -/+ -/- +:- -:+ -:- 0-0 0:0",
}
_MARKERS = np.array(
    [(pack_word(text.replace("½", chr(HALF))), code) for code, texts in _MARKER_TEXTS.items() for text in texts.split()]
)
_IS_MARKER_CHAR = build_char_class("0125-+/:.,*" + chr(HALF))
_STAR = pack_word("*")


@inner
def read_marker(text: ByteArray, offset: int) -> tuple[int, int]:
    """Return the result code at `offset` in `text`, or NO_MARKER, and its end.

    Spaces may surround the dash.
    """
    packed = length = 0
    while length < WORD_BYTES and packed != _STAR:
        char, next_offset = read_folded_char(text, offset)
        if char == SPACE and (
            packed & 0xFF == MINUS or (read_folded_char(text, next_offset)[0] == MINUS and length in (1, 3))
        ):
            if _get_marker_code(packed) != NO_MARKER and packed & 0xFF == MINUS:
                break
        elif _IS_MARKER_CHAR[char & 0xFF]:
            packed = (packed << 8) | char
            length = length + 1
        else:
            break
        offset = next_offset
    return _get_marker_code(packed >> 8 if packed & 0xFF == DOT and length > 3 else packed), offset


@inner
def _get_marker_code(packed: int) -> int:
    """Return the result code of the `packed` word, or NO_MARKER."""
    for row in range(len(_MARKERS)):
        if _MARKERS[row, 0] == packed:
            return _MARKERS[row, 1]
    return NO_MARKER


@inner
def has_result_conflict(tag: int, marker: int) -> bool:
    """Return whether the result codes `tag` and `marker` are both decided and differ."""
    return tag != marker and tag not in (UNFINISHED, NO_MARKER) and marker not in (UNFINISHED, NO_MARKER)


@inner
def resolve_result(tag: int, marker: int) -> int:
    """Return the result of the codes `tag` and `marker`: the decided one, or UNFINISHED on conflict."""
    if has_result_conflict(tag, marker):
        return UNFINISHED
    return marker if tag in (UNFINISHED, NO_MARKER) else tag

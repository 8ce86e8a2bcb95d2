"""Lexing of comments: their extent, and the clock time and evaluation that they contain."""

from typing import NamedTuple

from halfmove.board.text import (
    CLOSE_BRACE,
    CLOSE_BRACKET,
    CLOSE_PAREN,
    COLON,
    COMMA,
    DOT,
    EQUALS,
    HASH,
    MINUS,
    OPEN_BRACE,
    OPEN_BRACKET,
    OPEN_PAREN,
    PERCENT,
    PLUS,
    SLASH,
    SPACE,
    UPPER_M,
    has_word,
    is_digit,
    is_letter,
    pack_word,
    peek_byte,
    read_number,
    skip_whitespace,
)
from halfmove.formats.pgn.characters import skip_spaces
from halfmove.formats.pgn.search import count_line_breaks, find_byte, find_in_line
from halfmove.formats.pgn.tags import is_tag_start
from halfmove.formats.schema import BARE_ZERO
from halfmove.runtime.arrays import ByteArray
from halfmove.runtime.jit import inline, inner

NO_CLOCK = -1.0
NO_CP = -(1 << 31)
NO_MATE = -(1 << 15)
_MAX_CP = 1_000_000
_MAX_MATE = 30_000
_CLOCK_COMMAND = pack_word("%clk")
_EVAL_COMMAND = pack_word("%eval")
_WHITE_VALUE_KEY = pack_word("wv=")
_CENTISECONDS_COMMAND = pack_word("%clkc")
_HALF_POINT_SUFFIX = pack_word(".5/")


class Score(NamedTuple):
    """An evaluation in centipawns or as moves to mate. The unused field is NO_CP or NO_MATE."""

    cp: int
    mate: int


class Comment(NamedTuple):
    """The extent and annotations of one comment in braces."""

    end: int  # after the closing brace or, without one, at the next game or the end of the text
    is_closed: bool
    clock_seconds: float  # BARE_ZERO or less for a time without a command
    score: Score  # from White's side


NO_SCORE = Score(NO_CP, NO_MATE)


@inner
def read_comment(text: ByteArray, offset: int, engine_sign: int) -> Comment:
    """Parse the comment whose opening brace is at `offset` in `text`.

    `engine_sign`, 1 or -1, converts an engine's score to White's viewpoint.
    """
    start = skip_whitespace(text, offset + 1)
    clock_seconds = NO_CLOCK
    score = NO_SCORE
    first_tag_offset = 0
    while True:
        offset = find_in_line(text, offset + 1, CLOSE_BRACE, PERCENT)
        char = peek_byte(text, offset)
        if char == CLOSE_BRACE:
            break
        if offset == len(text):
            return Comment(offset, False, clock_seconds, score)
        if char != PERCENT:
            next_offset = skip_spaces(text, offset)
            if is_tag_start(text, next_offset):
                if count_line_breaks(text[offset:next_offset]) >= 2:
                    return Comment(next_offset, False, clock_seconds, score)
                first_tag_offset = first_tag_offset if first_tag_offset else next_offset
            offset = next_offset - 1
        elif has_word(text, offset, _CENTISECONDS_COMMAND, 5):
            centiseconds = _read_clock(text, skip_whitespace(text, offset + 5))
            clock_seconds = NO_CLOCK if centiseconds == NO_CLOCK else centiseconds / 100
        elif has_word(text, offset, _CLOCK_COMMAND, 4):
            clock_seconds = _read_clock(text, skip_whitespace(text, offset + 4))
        elif has_word(text, offset, _EVAL_COMMAND, 5):
            score = _read_eval(text, skip_whitespace(text, offset + 5))
    has_only_commands = (
        peek_byte(text, start) == OPEN_BRACKET
        and peek_byte(text, offset - 1 - (peek_byte(text, offset - 1) == SPACE)) == CLOSE_BRACKET
    )
    if not has_only_commands and not has_score(score):
        score = _read_engine_score(text[start:offset], engine_sign)
    if not has_only_commands and clock_seconds == NO_CLOCK:
        clock_seconds = _read_bare_time(text[start:offset])
    # A line of tags and then another opening brace: the closing one belongs to a comment of a later game.
    is_closed = first_tag_offset == 0 or find_byte(text[:offset], first_tag_offset, OPEN_BRACE) == offset
    return Comment(offset + 1, is_closed, clock_seconds, score)


@inline
def has_score(score: Score) -> bool:
    """Return whether `score` holds either centipawns or a mate distance."""
    return score.cp != NO_CP or score.mate != NO_MATE


@inline
def _read_decimal(text: ByteArray, offset: int) -> tuple[float, int]:
    """Return the unsigned decimal number at `offset` in `text`, to six decimals, and its end."""
    integer_part, offset = read_number(text, offset)
    if peek_byte(text, offset) != DOT:
        return float(integer_part), offset
    fraction, end = read_number(text[: offset + 7], offset + 1)
    return integer_part + fraction / 10.0 ** (end - offset - 1), read_number(text, end)[1]


@inline
def _read_clock(text: ByteArray, offset: int) -> float:
    """Return the seconds of the h:mm:ss, m:ss or plain number at `offset` in `text`, or NO_CLOCK."""
    seconds = 0.0
    while is_digit(peek_byte(text, offset)) and seconds < 1e9:
        part, offset = _read_decimal(text, offset)
        seconds = 60 * seconds + part
        if peek_byte(text, offset) != COLON:
            return NO_CLOCK if is_letter(peek_byte(text, offset)) else seconds
        offset += 1
    return NO_CLOCK


@inner
def _read_bare_time(comment: ByteArray) -> float:
    """Return BARE_ZERO minus the centiseconds of a `comment` that is only a time, or else NO_CLOCK.

    The time is h:mm:ss or m:ss, optionally in parentheses.
    """
    start = offset = int(peek_byte(comment, 0) == OPEN_PAREN)
    colon_count = 0
    while is_digit(peek_byte(comment, offset)) or peek_byte(comment, offset) in (COLON, DOT):
        colon_count = colon_count + (peek_byte(comment, offset) == COLON)
        offset = offset + 1
    if not colon_count or skip_whitespace(comment, offset + (peek_byte(comment, offset) == CLOSE_PAREN)) < len(comment):
        return NO_CLOCK
    seconds = _read_clock(comment, start)
    return NO_CLOCK if seconds == NO_CLOCK else BARE_ZERO - int(100 * seconds + 0.5)


@inline
def _read_sign(text: ByteArray, offset: int) -> tuple[int, int]:
    """Return 1 or -1 for the optional sign at `offset` in `text`, and the offset after it."""
    return (-1, offset + 1) if peek_byte(text, offset) == MINUS else (1, offset + (peek_byte(text, offset) == PLUS))


@inner
def _read_score(text: ByteArray, offset: int, mate_in_plies: bool) -> tuple[Score, bool, int]:
    """Return the score at `offset` in `text`, whether it is a bare integer, and its end.

    The text is in pawns, or is a mate such as #-3 or -M3. With `mate_in_plies`, M counts plies.
    """
    sign, offset = _read_sign(text, offset)
    if peek_byte(text, offset) in (HASH, UPPER_M):
        is_in_plies = mate_in_plies and peek_byte(text, offset) == UPPER_M
        second_sign, offset = _read_sign(text, offset + 1)
        distance, end = read_number(text, offset)
        mate_moves = min((distance + 1) // 2 if is_in_plies else distance, _MAX_MATE)
        return (Score(NO_CP, sign * second_sign * mate_moves) if end > offset else NO_SCORE), False, end
    pawns, end = _read_decimal(text, offset)
    if not is_digit(peek_byte(text, offset)) and end - offset < 2:
        return NO_SCORE, False, end
    return Score(sign * int(min(100 * pawns + 0.5, _MAX_CP)), NO_MATE), read_number(text, offset)[1] == end, end


@inner
def _read_eval(text: ByteArray, offset: int) -> Score:
    """Return the score that is the argument of a `%eval` command, at `offset` in `text`."""
    score, is_integer, end = _read_score(text, offset, False)
    if is_integer and peek_byte(text, end) in (COMMA, SLASH):  # ChessBase: centipawns, then the depth
        sign, offset = _read_sign(text, offset)
        return Score(sign * min(read_number(text, offset)[0], _MAX_CP), NO_MATE)
    return score


@inner
def _read_engine_score(comment: ByteArray, sign: int) -> Score:
    """Return the engine score in `comment` from White's viewpoint, or NO_SCORE.

    It is either `+0.41/17` after any commands and predicted move, which is multiplied by `sign`, or TCEC's `wv=0.41`,
    which is White's already.
    """
    offset = 0
    while peek_byte(comment, offset) == OPEN_BRACKET:
        offset = skip_whitespace(comment, find_byte(comment, offset, CLOSE_BRACKET) + 1)
    if peek_byte(comment, offset) == OPEN_PAREN:
        offset = skip_whitespace(comment, find_byte(comment, offset, CLOSE_PAREN) + 1)
    score, is_integer, end = _read_score(comment, offset, True)
    # 5.5/9
    is_points = is_integer or (
        is_digit(peek_byte(comment, offset)) and has_word(comment, end - 2, _HALF_POINT_SUFFIX, 3)
    )
    if (
        has_score(score)
        and not is_points
        and peek_byte(comment, end) == SLASH
        and is_digit(peek_byte(comment, end + 1))
    ):
        return Score(NO_CP, sign * score.mate) if score.cp == NO_CP else Score(sign * score.cp, NO_MATE)
    offset = find_byte(comment, 0, EQUALS)
    while offset < len(comment):
        if has_word(comment, offset - 2, _WHITE_VALUE_KEY, 3) and not is_letter(peek_byte(comment, offset - 3)):
            return _read_score(comment, offset + 1, True)[0]
        offset = find_byte(comment, offset + 1, EQUALS)
    return NO_SCORE

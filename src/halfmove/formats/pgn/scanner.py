"""The scanner that converts PGN text to flat arrays, one game at a time."""

from typing import Any, NamedTuple

import numpy as np

from halfmove.board.fen import parse_fen
from halfmove.board.position import START_POSITION
from halfmove.board.quick_moves import allocate_piece_bitboards
from halfmove.board.text import (
    CARRIAGE_RETURN,
    CLOSE_BRACE,
    CLOSE_BRACKET,
    COMMA,
    DOT,
    OPEN_BRACE,
    OPEN_BRACKET,
    PERCENT,
    QUOTE,
    SEMICOLON,
    SPACE,
    is_line_end,
    peek_byte,
    skip_blanks,
)
from halfmove.formats.pgn import faults
from halfmove.formats.pgn.characters import skip_spaces
from halfmove.formats.pgn.comments import read_comment
from halfmove.formats.pgn.markers import FORFEIT, NO_MARKER, has_result_conflict, read_marker, resolve_result
from halfmove.formats.pgn.movetext import LexerContext, MovetextResult, PlyBuffers, read_movetext
from halfmove.formats.pgn.search import find_byte, find_in_line, find_line_end, is_after_blank_line
from halfmove.formats.pgn.tags import (
    FEN_TAG,
    KNOWN_TAGS,
    OTHER_TAG,
    RESULT_TAG,
    UNSUPPORTED,
    VARIANT_TAG,
    WHITE_TAG,
    TagPair,
    find_next_tag,
    get_tag_slot,
    has_tag_value,
    is_tag_start,
    parse_variant_code,
    read_tag,
)
from halfmove.runtime.arrays import ByteArray, IntArray, RecordArray
from halfmove.runtime.jit import inline, inline_at_source, inner, kernel
from halfmove.runtime.limits import MAX_GAME_BYTES, MAX_TAG_VALUE_BYTES

REPLAY, HEADERS_ONLY, EXTENTS_ONLY = range(3)
LOOKAHEAD_BYTES = 1024  # the lexer needs no more than this beyond a game's last line to know that it has ended
LINE_LOOKAHEAD_BYTES = 2 * MAX_TAG_VALUE_BYTES  # the lexer's maximum lookahead within a line
_MAX_SKIPPED_BYTES = MAX_TAG_VALUE_BYTES

# The four `_end` counts are running totals: a game's entries follow those of the game before.
SCANNED_GAME = np.dtype(
    [(name, np.int64) for name in ("start", "end", "plies_end", "clocks_end", "evals_end", "other_tags_end")]
    + [(name, np.int64) for name in ("result", "variant", "fault", "fault_at", "fault_ply")]
)


class ScanSettings(NamedTuple):
    """The scanner's mode and options."""

    mode: int = REPLAY
    ends_data: bool = True  # if not, the text stops where a game does, and that game needs no end marker
    engine_scores_are_whites: bool = False


class ScanBuffers(NamedTuple):
    """The scanner's output arrays."""

    games: RecordArray  # of SCANNED_GAME. Row 0 is zeros, so that the running totals are valid Arrow offsets
    known_tags: IntArray  # [game, slot, start or end of the value]
    other_tags: IntArray  # [tag, start or end of the name or value]
    plies: PlyBuffers


def allocate_scan_buffers(text: ByteArray, game_count: int) -> ScanBuffers:
    """Return buffers for `game_count` games that no text as long as `text` can overflow.

    Pages that are never written use no memory.
    """
    dtypes: tuple[Any, ...] = np.uint16, np.float32, np.int32, np.int16
    moves, clocks, evals_cp, evals_mate = (np.empty(len(text) // 2 + 1, dtype) for dtype in dtypes)
    return ScanBuffers(
        np.zeros(game_count + 1, SCANNED_GAME),
        np.empty((game_count + 1, len(KNOWN_TAGS), 2), np.int32),
        np.empty((len(text) // 5 + 1, 4), np.int32),
        PlyBuffers(moves, clocks, evals_cp, evals_mate, allocate_piece_bitboards()),
    )


@kernel
def scan_games(
    text: ByteArray, offset: int, bounds: IntArray, settings: ScanSettings, buffers: ScanBuffers
) -> tuple[int, int, int]:
    """Scan games from `offset` in `text` with `settings`, until the text ends or `buffers` is full.

    With non-empty `bounds`, game g is `text[bounds[g]:bounds[g + 1]]`, and each gets a row, even an empty one. Return
    the number of games, the offset at which scanning stopped, and the last safe offset to split the text.
    """
    game_count = 0
    split_offset = 0
    safe_limit = _find_safe_limit(text)
    while game_count + 1 < len(buffers.games):
        game_text = text[: bounds[game_count + 1]] if len(bounds) else text
        previous_end = offset
        offset = skip_spaces(game_text, bounds[game_count] if len(bounds) else offset)
        if previous_end < safe_limit:
            # its LF may be yet to come
            split_offset = offset - (peek_byte(text, offset - 1) == CARRIAGE_RETURN and offset == len(text))
        if offset == len(text) and not len(bounds):
            break
        game = buffers.games[game_count + 1]
        is_game = _read_game(game_text, offset, settings, buffers, game_count + 1)
        if len(bounds) and not game["fault"] and not _has_only_comments(game_text, game["end"]):
            _set_fault(game, faults.TEXT_AFTER_RESULT, skip_spaces(game_text, game["end"]))
        game_count = game_count + (is_game or len(bounds) > 0)
        offset = game["end"]
    return game_count, offset, split_offset


@inner
def _find_safe_limit(text: ByteArray) -> int:
    """Return the offset before which appending to `text` cannot change where a game ends.

    The lexer looks ahead only within a line.
    """
    offset = len(text) - 1
    while offset > max(0, len(text) - LINE_LOOKAHEAD_BYTES) and not is_line_end(peek_byte(text, offset)):
        offset -= 1
    return min(offset, len(text) - LOOKAHEAD_BYTES)


@inline_at_source
def _has_only_comments(text: ByteArray, offset: int) -> bool:
    """Return whether `text` has only comments and whitespace from `offset` on."""
    offset = skip_spaces(text, offset)
    while peek_byte(text, offset) == OPEN_BRACE:
        offset = skip_spaces(text, read_comment(text, offset, 1).end)
    return offset == len(text)


@inner
def _set_fault(game: Any, fault: int, offset: int) -> None:
    """Record `fault` at `offset` in the record `game`, unless it already has a fault."""
    if not game["fault"]:
        game["fault"] = fault
        game["fault_at"] = offset


@inline_at_source
def _read_game(full_text: ByteArray, start: int, settings: ScanSettings, buffers: ScanBuffers, row: int) -> bool:
    """Scan the game at `start` in `full_text` into `row` of `buffers`, with `settings`.

    Return False if there was only a comment or a stray marker.
    """
    text = full_text[: start + MAX_GAME_BYTES + LOOKAHEAD_BYTES]
    game = buffers.games[row]
    previous_game = buffers.games[row - 1]
    spans = buffers.known_tags[row]
    game["start"] = start
    game["fault"] = faults.NO_FAULT
    game["fault_at"] = start
    game["fault_ply"] = 0
    game["other_tags_end"] = previous_game["other_tags_end"]
    offset, tag_count, has_movetext = _read_tags(text, start, game, spans, buffers.other_tags)

    variant = text[spans[VARIANT_TAG, 0] : spans[VARIANT_TAG, 1]]
    fen = text[spans[FEN_TAG, 0] : spans[FEN_TAG, 1]]
    game["variant"] = parse_variant_code(variant)
    has_fen = has_tag_value(fen)
    position, is_legal = parse_fen(fen) if has_fen else (START_POSITION, True)
    if game["variant"] == UNSUPPORTED:
        _set_fault(game, faults.OTHER_VARIANT, spans[VARIANT_TAG, 0])
    if not is_legal:
        _set_fault(game, faults.BAD_FEN, spans[FEN_TAG, 0])
    result_text = text[: spans[RESULT_TAG, 1]]
    tag_result = read_marker(result_text, skip_blanks(result_text, spans[RESULT_TAG, 0] + 0))[0]

    # Text without tags is replayed in every mode, because nothing else distinguishes a game from prose.
    should_replay = (settings.mode == REPLAY or tag_count == 0) and not game["fault"]
    context = LexerContext(
        should_replay, tag_count > 0, has_fen, tag_result == FORFEIT, settings.engine_scores_are_whites
    )
    marker, end = (
        _skip_single_line_movetext(text, offset) if settings.mode == HEADERS_ONLY and tag_count else (NO_MARKER, offset)
    )
    movetext = MovetextResult(end, marker, NO_MARKER, 0, 0, False, False, faults.NO_FAULT, 0)
    if has_movetext and marker == NO_MARKER:
        moves, clocks, evals_cp, evals_mate, pieces = buffers.plies
        evals_offset = previous_game["evals_end"]
        game_buffers = PlyBuffers(
            moves[previous_game["plies_end"] :],
            clocks[previous_game["clocks_end"] :],
            evals_cp[evals_offset:],
            evals_mate[evals_offset:],
            pieces,
        )
        movetext = read_movetext(text, offset, position, context, game_buffers)

    game["end"] = movetext.end
    game["result"] = resolve_result(tag_result, movetext.marker)
    if has_result_conflict(tag_result, movetext.marker) and movetext.mate_outcome != NO_MARKER:
        game["result"] = movetext.mate_outcome
    game["plies_end"] = previous_game["plies_end"] + movetext.ply_count
    game["clocks_end"] = previous_game["clocks_end"] + movetext.ply_count * movetext.has_clocks
    game["evals_end"] = previous_game["evals_end"] + movetext.ply_count * movetext.has_evals
    is_game = tag_count > 0 or movetext.word_count > 0 or movetext.fault != faults.NO_FAULT
    is_unterminated = is_game and movetext.marker == NO_MARKER and movetext.mate_outcome == NO_MARKER
    if movetext.end - start > MAX_GAME_BYTES:
        game["end"] = find_next_tag(full_text, start + MAX_GAME_BYTES)
        game["fault"] = faults.TOO_MANY_BYTES
        return True
    if not game["fault"]:
        game["fault"] = movetext.fault
        game["fault_at"] = movetext.fault_offset
        game["fault_ply"] = movetext.ply_count
    # Truncation explains a partial move or tag. Prose at the end of a file keeps its original fault.
    if is_unterminated and settings.ends_data and movetext.end == len(text) and (tag_count or not game["fault"]):
        game["fault"] = faults.CUT_OFF
    return is_game


@inline_at_source
def _read_tags(text: ByteArray, offset: int, game: Any, spans: IntArray, other_tags: IntArray) -> tuple[int, int, bool]:
    """Scan the tags at `offset` in `text` into `spans` and `other_tags`, updating the record `game`.

    Return the offset at which the tags end, their number, and whether movetext may follow.
    """
    _clear_spans(spans)
    tag_count = first_name_hash = blank_line_offset = 0
    start = offset
    other_tags_start = game["other_tags_end"]
    has_restarted = False
    while True:
        char = peek_byte(text, offset)
        if char in (PERCENT, SEMICOLON):
            if not tag_count:
                return find_line_end(text, offset), 0, False
            offset = skip_spaces(text, find_line_end(text, offset))
            continue
        if char == OPEN_BRACE and tag_count:  # a comment among the tags
            comment = read_comment(text, offset, 1)
            next_offset = skip_spaces(text, comment.end)
            if not comment.is_closed or not is_tag_start(text, next_offset) or is_after_blank_line(text, next_offset):
                return offset, tag_count, True
            offset = next_offset
        elif char != OPEN_BRACKET:
            return offset, tag_count, not has_restarted

        pair = read_tag(text, offset)
        slot = get_tag_slot(pair.name_hash)
        is_repeated = slot != OTHER_TAG and spans[slot, 0] > 0
        blank_line_offset = (
            offset
            if tag_count and peek_byte(text, offset - 2) <= SPACE and is_after_blank_line(text, offset)
            else blank_line_offset
        )
        # a game of tags alone ended at the gap
        if is_repeated and slot == WHITE_TAG and pair.end and 0 < blank_line_offset < offset:
            text = text[:blank_line_offset]
            offset = start
            tag_count = 0
            blank_line_offset = 0
            has_restarted = True
            game["fault"] = faults.NO_FAULT
            game["other_tags_end"] = other_tags_start
            _clear_spans(spans)
            continue
        if (tag_count > 1 and pair.name_hash == first_name_hash) or (is_repeated and blank_line_offset == offset):
            return offset, tag_count, False
        first_name_hash = first_name_hash if tag_count else pair.name_hash
        tag_count = tag_count + 1
        if not pair.end:
            _set_fault(game, faults.BROKEN_TAG, offset)
        elif slot == OTHER_TAG:
            other_span = other_tags[game["other_tags_end"]]
            other_span[0] = pair.name_start
            other_span[1] = pair.name_end
            other_span[2] = pair.value_start
            other_span[3] = pair.value_end
            game["other_tags_end"] += 1
        else:  # the last value of a repeated tag wins
            spans[slot, 0] = pair.value_start
            spans[slot, 1] = pair.value_end
        offset = _skip_tag(text, offset, pair)


@inner
def _clear_spans(spans: IntArray) -> None:
    """Set the start and end of each of `spans` to 0, which means absent."""
    for slot in range(len(spans)):
        spans[slot, 0] = spans[slot, 1] = 0


@inline
def _skip_tag(text: ByteArray, offset: int, pair: TagPair) -> int:
    """Return the offset after the tag `pair` at `offset` in `text`, and any stray text of its own.

    That text would otherwise be read as moves, and split the game in two.
    """
    if pair.end:
        return skip_spaces(text, pair.end + (peek_byte(text, pair.end) in (CLOSE_BRACKET, COMMA, DOT)))
    offset = skip_spaces(text, find_line_end(text, offset))
    end = find_line_end(text, offset)
    is_value_continuation = (
        peek_byte(text, offset) != OPEN_BRACKET
        and peek_byte(text, end - 2) == QUOTE
        and peek_byte(text, end - 1) == CLOSE_BRACKET
    )
    return skip_spaces(text, end) if is_value_continuation else offset


@inner
def _skip_single_line_movetext(text: ByteArray, offset: int) -> tuple[int, int]:
    """Return the marker and end of one-line movetext at `offset` in `text`, or NO_MARKER and `offset`."""
    text = text[: offset + _MAX_SKIPPED_BYTES]
    end = last_word = find_in_line(text, offset, QUOTE, SEMICOLON)
    while last_word > offset and peek_byte(text, last_word - 1) > SPACE:
        last_word -= 1
    marker, marker_end = read_marker(text, last_word)
    if not is_line_end(peek_byte(text, end)) or marker_end != end or marker in (FORFEIT, NO_MARKER):
        return NO_MARKER, offset
    last_brace = last_word if find_byte(text[:end], offset, OPEN_BRACE) < end else offset
    while last_brace > offset and peek_byte(text, last_brace) not in (OPEN_BRACE, CLOSE_BRACE):
        last_brace -= 1
    return (NO_MARKER, offset) if peek_byte(text, last_brace) == OPEN_BRACE else (marker, end)

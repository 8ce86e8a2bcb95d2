"""The lexer for a game's moves, which replays the main line while reading it."""

from typing import NamedTuple

import numpy as np

from halfmove.board import san
from halfmove.board.aliases import BitboardArray, MoveArray, MoveCode
from halfmove.board.bits import to_bitboard
from halfmove.board.moves import is_checkmate
from halfmove.board.position import BLACK, KNIGHT, QUEEN, WHITE, Position, get_move_origin, get_move_target, play_move
from halfmove.board.quick_moves import (
    NOT_SIMPLE_MOVE,
    build_position_after_simple_moves,
    try_play_simple_move,
    write_piece_bitboards,
)
from halfmove.board.text import (
    CLOSE_PAREN,
    DIGIT_0,
    DOLLAR,
    DOT,
    MINUS,
    OPEN_BRACE,
    OPEN_BRACKET,
    OPEN_PAREN,
    PERCENT,
    PIECE_OF_LETTER,
    PLUS,
    SEMICOLON,
    SPACE,
    STAR,
    has_word,
    is_digit,
    is_line_end,
    pack_word,
    peek_byte,
    read_number,
)
from halfmove.formats.pgn import faults
from halfmove.formats.pgn.characters import HALF, UNKNOWN, build_char_class, read_folded_char, read_run, skip_spaces
from halfmove.formats.pgn.comments import NO_CLOCK, NO_CP, NO_MATE, has_score, read_comment
from halfmove.formats.pgn.markers import FORFEIT, NO_MARKER, read_marker
from halfmove.formats.pgn.quick_plies import MAX_PLY_BYTES, read_fast_clock, read_fast_move
from halfmove.formats.pgn.search import find_line_end
from halfmove.formats.pgn.tags import is_tag_start
from halfmove.formats.schema import BLACK_WINS, WHITE_WINS
from halfmove.runtime.arrays import ByteArray, FloatArray, IntArray
from halfmove.runtime.jit import inline, inline_at_source, inner
from halfmove.runtime.limits import MAX_NESTING, MAX_PLIES

_LETTERS = "abcdefghijklmnopqrstuvwxyz"
_IS_WORD_CHAR = build_char_class(_LETTERS + _LETTERS.upper() + "0123456789-=:/@" + chr(UNKNOWN))
_IS_SIGN_CHAR = build_char_class("+-=/:")
_IS_IGNORED_CHAR = build_char_class(".,!?#=/:}]")
_NULL_MOVE_WORD = pack_word("--")
_EN_PASSANT_SUFFIX = pack_word("ep")
_DOT_P = pack_word(".p")
_ANNOTATION_WORDS = tuple(map(pack_word, ["N", "TN", "D", "RR"]))  # novelty, diagram, editor's remark


class PlyBuffers(NamedTuple):
    """Output buffers with one entry for each ply."""

    moves: MoveArray
    clocks: FloatArray
    evals_cp: IntArray
    evals_mate: IntArray
    pieces: BitboardArray  # scratch space for the board in the fast path


class LexerContext(NamedTuple):
    """The facts from the tags and options that affect how movetext is read."""

    should_replay: bool
    has_tags: bool
    has_fen: bool
    has_forfeit_tag: bool
    engine_scores_are_whites: bool


class MovetextResult(NamedTuple):
    """The extent, result, counts and first fault of one game's movetext."""

    end: int
    marker: int
    mate_outcome: int  # the outcome, if the last position is checkmate; else NO_MARKER
    word_count: int  # in the main line, whether they were replayed or not
    ply_count: int
    has_clocks: bool
    has_evals: bool
    fault: int
    fault_offset: int


@inline_at_source
def read_movetext(
    text: ByteArray, offset: int, position: Position, context: LexerContext, buffers: PlyBuffers
) -> MovetextResult:
    """Read the movetext at `offset` in `text`, replaying it from `position` if `context` says to.

    Plies are written to `buffers`. Reading stops at the termination marker, the next game's first tag or the end of the
    text. Where a game ends never depends on whether its moves are replayed or legal.
    """
    marker = NO_MARKER
    fault = faults.NO_FAULT
    fault_offset = 0
    word_count = ply_count = variation_depth = move_number = 0
    has_clocks = has_evals = False
    while offset < len(text) and marker == NO_MARKER:
        if ply_count and context.should_replay and not (variation_depth or fault or context.has_forfeit_tag):
            previous_ply_count = ply_count
            offset, position, ply_count, has_fast_clocks = _read_fast_plies(text, offset, position, ply_count, buffers)
            word_count = word_count + ply_count - previous_ply_count
            has_clocks = has_clocks or has_fast_clocks
        start = offset
        (char, offset) = read_folded_char(text, offset)
        token_fault = faults.NO_FAULT
        packed_word = 0
        if char <= SPACE:
            continue
        if char == OPEN_BRACE:
            is_black_score = position.turn == WHITE and not context.engine_scores_are_whites
            comment = read_comment(text, start, -1 if is_black_score else 1)
            offset = comment.end
            if not comment.is_closed:
                token_fault = faults.UNCLOSED_COMMENT
            elif ply_count and not variation_depth:
                if comment.clock_seconds != NO_CLOCK and buffers.clocks[ply_count - 1] < 0:
                    buffers.clocks[ply_count - 1] = comment.clock_seconds
                    has_clocks = True
                if has_score(comment.score):
                    buffers.evals_cp[ply_count - 1], buffers.evals_mate[ply_count - 1] = comment.score
                    has_evals = True
        elif is_digit(char) and _is_move_number(text, start):
            move_number, offset = read_number(text, start)
            while peek_byte(text, offset) == DOT:
                offset += 1
        elif is_digit(char) or char in (STAR, HALF, PLUS, MINUS):
            marker, packed_word, offset = _read_result_or_sign(text, start, word_count, context)
            marker = NO_MARKER if variation_depth else marker
        elif _IS_IGNORED_CHAR[char]:
            continue
        elif _IS_WORD_CHAR[char]:
            packed_word, offset = _read_word(text, start)
        elif char == OPEN_PAREN:
            variation_depth += 1
            token_fault = faults.TOO_DEEP if variation_depth > MAX_NESTING else token_fault
        elif char == CLOSE_PAREN:
            variation_depth = max(0, variation_depth - 1)
        elif char == DOLLAR:
            offset = read_number(text, offset)[1]
        elif char == SEMICOLON or (char == PERCENT and is_line_end(peek_byte(text, start - 1))):
            offset = find_line_end(text, offset)
        elif char == OPEN_BRACKET and is_tag_start(text, start):
            offset = start
            break
        else:
            packed_word = UNKNOWN

        if packed_word and not variation_depth:
            word_count += 1
            if context.should_replay and not fault:
                move = san.parse_san(position, packed_word)
                token_fault = _get_move_fault(move, ply_count, not context.has_tags and move_number > 1)
                if not token_fault:
                    _write_ply(buffers, ply_count, move, NO_CLOCK)
                    position = play_move(position, move)
                    ply_count = ply_count + 1
        if token_fault and not fault:
            fault = token_fault
            fault_offset = start
    if variation_depth and not fault:
        fault = faults.UNCLOSED_SIDE_LINE
        fault_offset = offset
    mate_outcome = (
        (WHITE_WINS if position.turn == BLACK else BLACK_WINS) if ply_count and is_checkmate(position) else NO_MARKER
    )
    return MovetextResult(
        offset, marker, mate_outcome, word_count, ply_count, has_clocks, has_evals, fault, fault_offset
    )


@inline
def _read_fast_plies(
    text: ByteArray, offset: int, initial_position: Position, ply_count: int, buffers: PlyBuffers
) -> tuple[int, Position, int, bool]:
    """Replay the dump-formatted plies at `offset` in `text` from `initial_position`.

    They are written to `buffers` from index `ply_count`. Return the end offset, the new position, the new ply count,
    and whether any of the plies has a clock time.
    """
    friendly = initial_position.mover_pieces
    enemy = initial_position.opponent_pieces
    turn = initial_position.turn
    touched_squares = 0
    has_clocks = False
    write_piece_bitboards(buffers.pieces, initial_position)
    while offset + MAX_PLY_BYTES < len(text) and ply_count < MAX_PLIES:
        packed_word, length, end = read_fast_move(text, offset)
        move = (
            try_play_simple_move(buffers.pieces, friendly, enemy, turn, packed_word, length)
            if length
            else NOT_SIMPLE_MOVE
        )
        if move == NOT_SIMPLE_MOVE:
            break
        clock_seconds, offset = read_fast_clock(text, end)
        _write_ply(buffers, ply_count, move, clock_seconds)
        squares = to_bitboard(get_move_origin(move)) | to_bitboard(get_move_target(move))
        friendly, enemy, turn, touched_squares = (
            enemy & ~squares,
            friendly ^ squares,
            1 - turn,
            touched_squares | squares,
        )
        ply_count = ply_count + 1
        has_clocks = has_clocks | (clock_seconds != NO_CLOCK)
    if not touched_squares:
        return offset, initial_position, ply_count, False
    return (
        offset,
        build_position_after_simple_moves(
            initial_position, buffers.pieces, friendly, enemy, turn, touched_squares, buffers.moves[ply_count - 1] + 0
        ),
        ply_count,
        has_clocks,
    )


@inline
def _write_ply(buffers: PlyBuffers, ply: int, move: MoveCode, clock_seconds: float) -> None:
    """Write `move` and `clock_seconds`, with no evaluation, to index `ply` of `buffers`."""
    index = np.uint64(ply)  # a signed index would add a check for negative values
    buffers.moves[index] = move
    buffers.clocks[index] = clock_seconds
    buffers.evals_cp[index] = NO_CP
    buffers.evals_mate[index] = NO_MATE


@inline
def _is_move_number(text: ByteArray, offset: int) -> bool:
    """Return whether a move number such as `12.` starts at `offset` in `text`."""
    number, end = read_number(text, offset)
    return number > 0 and peek_byte(text, end) == DOT  # 0. starts the draw 0.5-0.5


@inline
def _get_move_fault(move: int, ply_count: int, is_after_move_one: bool) -> int:
    """Return the fault code for `move`, a SAN parser result, after `ply_count` plies.

    `is_after_move_one` is whether a game without tags has had a move number over 1.
    """
    if move >= 0:
        if ply_count == 0 and is_after_move_one:
            return faults.NO_BEGINNING
        return faults.TOO_MANY_PLIES if ply_count == MAX_PLIES else faults.NO_FAULT
    if move == san.NOT_A_MOVE:
        return faults.NOT_A_MOVE
    return faults.ILLEGAL_MOVE if move == san.ILLEGAL else faults.AMBIGUOUS_MOVE


@inner
def _read_result_or_sign(text: ByteArray, offset: int, word_count: int, context: LexerContext) -> tuple[int, int, int]:
    """Return the result code, packed move and end offset of the token at `offset` in `text`.

    The token is a termination marker, a move (0-0 or --) or neither (+-, a bare move number). `word_count` and
    `context` distinguish a forfeit from castling or an assessment.
    """
    marker, end = read_marker(text, offset)
    if marker == FORFEIT:  # among moves, 0-0 is castling and +/- is an assessment
        next_offset = skip_spaces(text, end)
        is_last_token = next_offset == len(text) or is_tag_start(text, next_offset)
        if not ((word_count == 0 and not context.has_fen) or (context.has_forfeit_tag and is_last_token)):
            marker = NO_MARKER
    if marker != NO_MARKER:
        return marker, 0, end
    char, next_offset = read_folded_char(text, offset)
    if char == DIGIT_0:
        packed_word, end = _read_word(text, offset)
        return NO_MARKER, packed_word, end
    if char in (PLUS, MINUS):
        signs, end = read_run(text, offset, _IS_SIGN_CHAR)
        return NO_MARKER, signs if signs == _NULL_MOVE_WORD else 0, end
    return NO_MARKER, 0, max(next_offset, read_number(text, offset)[1])


@inline
def _read_word(text: ByteArray, offset: int) -> tuple[int, int]:
    """Return the packed move at `offset` in `text` without suffixes (0 for an annotation), and its end."""
    packed_word, offset = read_run(text, offset, _IS_WORD_CHAR)
    if is_digit(packed_word & 0xFF) and peek_byte(text, offset) != OPEN_PAREN:
        return packed_word, offset
    return _trim_word(text, offset, packed_word)


@inner
def _trim_word(text: ByteArray, offset: int, packed_word: int) -> tuple[int, int]:
    """Normalise the suffix of `packed_word`, which ends at `offset` in `text`; return it and its end."""
    promotion_piece = PIECE_OF_LETTER[peek_byte(text, offset + 1) & 0xFF]
    if (
        peek_byte(text, offset) == OPEN_PAREN
        and peek_byte(text, offset + 2) == CLOSE_PAREN
        and KNIGHT <= promotion_piece <= QUEEN
    ):
        return (packed_word << 8) | peek_byte(text, offset + 1), offset + 3  # e8(Q)
    if packed_word & 0xFF == _EN_PASSANT_SUFFIX >> 8 and has_word(text, offset, _DOT_P, 2):
        return packed_word >> 8, offset + 2
    if packed_word & 0xFFFF == _EN_PASSANT_SUFFIX:
        return packed_word >> 16, offset
    while _IS_SIGN_CHAR[packed_word & 0xFF]:
        packed_word >>= 8
    return (0 if packed_word in _ANNOTATION_WORDS else packed_word), offset

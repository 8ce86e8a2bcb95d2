"""The square network's inputs, packed so that a whole training set fits on one GPU.

The board is flipped so that the mover is always White. Saved models depend on the order and meaning of every input.
"""

from typing import NamedTuple

import numpy as np

from halfmove.board.aliases import BitboardArray, PositionArray
from halfmove.board.bits import to_bitboard
from halfmove.board.lines import Lines, get_move, get_start_position
from halfmove.board.moves import MAX_MOVES
from halfmove.board.pieces import get_piece_squares
from halfmove.board.position import (
    KING,
    KNIGHT,
    NULL_MOVE,
    PAWN,
    ROOK,
    Position,
    compute_position_key,
    get_move_origin,
    get_move_target,
    get_promotion_piece,
    play_move,
)
from halfmove.lm.board.bitboards import flip_move
from halfmove.lm.board.features import (
    MOVER_SCALARS,
    POSITION_SCALARS,
    RATING_STEP,
    compute_context,
    encode_movers,
    put_position_scalars,
)
from halfmove.lm.board.move_features import EMBEDDINGS, MOVE_FEATURES, Context, put_gain_features, put_move_features
from halfmove.lm.turns import (
    BASE,
    CLOCK,
    CONTEXT_SIZE,
    INCREMENT,
    OPPONENT_CLOCK,
    OPPONENT_RATING,
    OPPONENT_SPENT,
    RATING,
    SPENT,
    UNKNOWN,
    LegalMoves,
    Turns,
    list_legal_moves,
)
from halfmove.runtime.arrays import ByteArray, FloatArray, IntArray
from halfmove.runtime.jit import inner, kernel
from halfmove.search.captures import allocate_capture_stack

PLANE_COUNT = 32
PIECE_PLANE_COUNT = 12  # the first planes: the mover's pawn to king, then the opponent's
CASTLING_SCALARS = slice(10, 14)
FLAG_COUNT = 128
# After the position's and the mover's scalars come four optional groups. An unknown group is all zeros.
OPPONENT_SCALARS = slice(POSITION_SCALARS + MOVER_SCALARS, POSITION_SCALARS + MOVER_SCALARS + 3)
TIME_CONTROL_SCALARS = slice(OPPONENT_SCALARS.stop, OPPONENT_SCALARS.stop + 4)
CLOCK_SCALARS = slice(TIME_CONTROL_SCALARS.stop, TIME_CONTROL_SCALARS.stop + 21)
MIRRORED_SCALAR = CLOCK_SCALARS.stop  # 1 where training has mirrored the files
SCALAR_COUNT = MIRRORED_SCALAR + 1
# The first whole second of each thinking-time bin, and the end of the last.
TIME_BIN_EDGES = np.concatenate([np.arange(12), np.round(12 * 1.22 ** np.arange(29))])
TIME_BIN_COUNT = len(TIME_BIN_EDGES) - 1

# A move's flags are the signs of the board model's move features, less those whose sign says little, and four more.
_OMITTED_FEATURES = [76, 77, 78, 86, 87, *range(92, 101), *range(107, 112), 115, 116, 120, 121, 125, 126, 130, 131]
_FLAG_COLUMNS = np.delete(np.arange(MOVE_FEATURES + 4), _OMITTED_FEATURES)
_REPETITION_PLIES = 16  # how far back a repeated position is sought
_MAX_SECONDS = 10_800  # a longer time, as in correspondence chess, counts as this


class SquareInputs(NamedTuple):
    """The packed inputs of a batch of turns."""

    planes: BitboardArray  # [turn, PLANE_COUNT] bitboards
    scalars: FloatArray  # [turn, SCALAR_COUNT]
    moves: IntArray  # [legal move] move codes on the flipped board
    flags: ByteArray  # [legal move, FLAG_COUNT // 8] bytes, least significant bit first


class _Buffers(NamedTuple):
    """Scratch arrays for the encoding kernel."""

    features: FloatArray  # [move of one turn, MOVE_FEATURES + 4]
    gains: IntArray  # [move of one turn]
    embedding_rows: IntArray
    frames: PositionArray
    keys: IntArray  # of the latest positions of the game


def encode_turns(turns: Turns) -> tuple[LegalMoves, SquareInputs]:
    """Return the legal moves of `turns`, and the network's inputs for them."""
    legal = list_legal_moves(turns.compute_positions())
    inputs = SquareInputs(
        np.zeros((len(turns.game), PLANE_COUNT), "<i8"),
        np.zeros((len(turns.game), SCALAR_COUNT), np.float32),
        np.empty(len(legal.moves), np.int16),
        np.empty((len(legal.moves), FLAG_COUNT // 8), np.uint8),
    )
    buffers = _Buffers(
        np.empty((MAX_MOVES, MOVE_FEATURES + 4), np.float32),
        np.empty(MAX_MOVES, np.int64),
        np.empty(EMBEDDINGS, np.int64),
        allocate_capture_stack(),
        np.empty(_REPETITION_PLIES, np.int64),
    )
    _fill_inputs(turns.lines, turns.game, turns.ply, legal, inputs, buffers)
    context = np.full((len(turns.game), CONTEXT_SIZE), UNKNOWN) if turns.context is None else turns.context
    without_clock = np.where(np.arange(turns.movers.shape[1]) == CLOCK, UNKNOWN, turns.movers)
    inputs.scalars[:, POSITION_SCALARS : OPPONENT_SCALARS.start] = encode_movers(without_clock)
    inputs.scalars[:, OPPONENT_SCALARS] = _encode_opponent(turns.movers[:, RATING], context[:, OPPONENT_RATING])
    inputs.scalars[:, TIME_CONTROL_SCALARS] = _encode_time_control(context[:, BASE], context[:, INCREMENT])
    inputs.scalars[:, CLOCK_SCALARS] = _encode_clocks(turns.movers[:, CLOCK], context)
    return legal, inputs


def _encode_opponent(rating: IntArray, opponent_rating: IntArray) -> FloatArray:
    """Return the features of the gap between `rating` and `opponent_rating`, or zeros if either is unknown."""
    is_known = (rating != UNKNOWN) & (opponent_rating != UNKNOWN)
    gap = np.round(rating / RATING_STEP) - np.round(opponent_rating / RATING_STEP)
    return is_known[:, None] * np.column_stack([is_known, np.tanh(gap / 2), gap.clip(-12, 12) / 6])


def _encode_time_control(base: IntArray, increment: IntArray) -> FloatArray:
    """Return the features of `base` and `increment`, in seconds, or zeros if either is unknown."""
    is_known = (base != UNKNOWN) & (increment != UNKNOWN)
    columns = [is_known, _compute_log_seconds(base) - 5.5, _compute_log_seconds(increment) / 2, increment > 0]
    return is_known[:, None] * np.column_stack(columns)


def _encode_clocks(clock: IntArray, context: IntArray) -> FloatArray:
    """Return the features of the mover's `clock`, and of the opponent's clock and move times in `context`."""
    columns = []
    base = context[:, BASE]
    for remaining_seconds in clock, context[:, OPPONENT_CLOCK]:
        is_known = remaining_seconds != UNKNOWN
        used_share = (base > 0) * (1 - remaining_seconds / base.clip(1)).clip(-0.5, 1)
        urgency = [2 * np.exp(-remaining_seconds.clip(0) / seconds) for seconds in (5, 25)]
        columns += [
            is_known * value
            for value in (1, (_compute_log_seconds(remaining_seconds) - 4.5) / 1.5, used_share, *urgency)
        ]
    for spent_seconds in context[:, SPENT], context[:, OPPONENT_SPENT]:
        is_known = spent_seconds != UNKNOWN
        columns += [
            is_known,
            _compute_log_seconds(spent_seconds) / 1.5,
            spent_seconds == 0,
            spent_seconds == 1,
            spent_seconds == 2,
        ]
    log_ratio = _compute_log_seconds(clock) - _compute_log_seconds(context[:, OPPONENT_CLOCK])
    columns.append((clock != UNKNOWN) * (context[:, OPPONENT_CLOCK] != UNKNOWN) * np.tanh(2 * log_ratio))
    return np.column_stack(columns)


def _compute_log_seconds(seconds: IntArray) -> FloatArray:
    """Return log(1 + `seconds`), clipped to the supported range. An unknown time gives 0."""
    return np.log1p(seconds.clip(0, _MAX_SECONDS))


@kernel
def _fill_inputs(
    lines: Lines, games: IntArray, plies: IntArray, legal: LegalMoves, out: SquareInputs, buffers: _Buffers
) -> None:
    """Fill `out` for the turns after `plies` of `games` in `lines`, with their `legal` moves, using `buffers`."""
    features, gains, embedding_rows, frames, keys = buffers
    for turn in range(len(games)):
        context, is_black = compute_context(lines, games[turn], plies[turn])
        position = _put_recent_keys(lines, games[turn], plies[turn], keys)
        move_offset = legal.offsets[turn]
        move_count = legal.offsets[turn + 1] - move_offset
        _put_planes(context, out.planes[turn])
        put_position_scalars(context, is_black, move_count, out.scalars[turn], frames)
        best_gain = -100
        for index in range(move_count):
            move = legal.moves[move_offset + index]
            oriented_move = flip_move(move) if is_black else move
            out.moves[move_offset + index] = oriented_move
            for column in range(features.shape[1]):
                features[index, column] = 0
            gains[index] = put_move_features(context, oriented_move, features[index], embedding_rows, frames)
            best_gain = max(best_gain, gains[index])
            _put_extra_features(position, move, keys, features[index, MOVE_FEATURES:])
        for index in range(move_count):
            put_gain_features(features[index], gains[index], best_gain)
            _pack_flags(features[index], out.flags[move_offset + index])


@inner
def _put_recent_keys(lines: Lines, game: int, ply_count: int, keys: IntArray) -> Position:
    """Return the position after `ply_count` moves of `game` in `lines`, and fill `keys` with earlier hashes."""
    for index in range(len(keys)):
        keys[index] = 0
    position = get_start_position(lines, game)
    for ply in range(ply_count):
        if ply_count - ply <= len(keys):
            keys[ply_count - ply - 1] = compute_position_key(position)
        position = play_move(position, get_move(lines, lines.offsets[game] + ply))
    return position


@inner
def _put_extra_features(position: Position, move: int, keys: IntArray, out: FloatArray) -> None:
    """Write into `out` whether `move` in `position` repeats one of `keys`, once or twice, and its underpromotion."""
    repetition_count = 0
    if position.quiet_plies >= 3:
        key = compute_position_key(play_move(position, move))
        for earlier_key in keys:
            repetition_count += earlier_key == key
    out[0] = repetition_count >= 1
    out[1] = repetition_count >= 2
    out[2] = get_promotion_piece(move) == KNIGHT
    out[3] = get_promotion_piece(move) == ROOK


@inner
def _pack_flags(features: FloatArray, out: ByteArray) -> None:
    """Write into `out` one bit for each retained column of `features`, set if it is positive."""
    for byte in range(FLAG_COUNT // 8):
        value = 0
        for shift in range(8):
            value |= (features[_FLAG_COLUMNS[8 * byte + shift]] > 0) << shift
        out[byte] = value


@inner
def _put_planes(context: Context, out: BitboardArray) -> None:
    """Write the PLANE_COUNT bitboards of `context` into `out`."""
    position = context.position
    for piece in range(PAWN, KING + 1):
        out[piece - PAWN] = get_piece_squares(position, piece) & position.mover_pieces
        out[KING + piece - PAWN] = get_piece_squares(position, piece) & position.opponent_pieces
    index = PIECE_PLANE_COUNT
    for side in context.mover_attacks, context.opponent_attacks:
        for squares in side.pawns, side.minors, side.rooks, side.queens, side.king, side.twice:
            out[index] = squares
            index += 1
    for move in context.last_move, context.mover_last_move:
        out[index] = to_bitboard(get_move_origin(move)) * (move != NULL_MOVE)
        out[index + 1] = to_bitboard(get_move_target(move)) * (move != NULL_MOVE)
        index += 2
    for move in context.opponent_older_move, context.mover_older_move:
        out[index] = (to_bitboard(get_move_origin(move)) | to_bitboard(get_move_target(move))) * (move != NULL_MOVE)
        index += 1
    out[index] = context.mover_hanging | context.opponent_hanging
    out[index + 1] = position.castling | position.en_passant

"""The board network's input features. The board is flipped so that the mover is always White."""

from typing import NamedTuple

import numpy as np

from halfmove.board.aliases import BitboardArray, PositionArray
from halfmove.board.attack_maps import compute_attack_maps
from halfmove.board.bits import popcount, to_bitboard
from halfmove.board.lines import Lines, get_move, get_start_position
from halfmove.board.pieces import PIECE_VALUES, get_piece_squares
from halfmove.board.position import (
    BLACK,
    KING,
    KNIGHT,
    NULL_MOVE,
    PAWN,
    QUEEN,
    ROOK,
    WHITE,
    encode_move,
    get_move_origin,
    get_move_target,
    is_in_check,
    play_move,
)
from halfmove.formats.schema import SPEEDS
from halfmove.games.scales import SCALES
from halfmove.lm.board.bitboards import find_hanging_pieces, flip_move, flip_position
from halfmove.lm.board.move_features import EMBEDDINGS, MOVE_FEATURES, Context, put_gain_features, put_move_features
from halfmove.lm.board.search_features import MOVE_VALUES, TURN_VALUES, put_search_features
from halfmove.lm.turns import CLOCK, RATING, SCALE, SPEED, UNKNOWN, LegalMoves, Turns, list_legal_moves
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.jit import inner, kernel
from halfmove.search.captures import allocate_capture_stack, compute_capture_gain
from halfmove.search.evaluator import Evaluator

RATING_STEP = 100  # Coarse, so that an estimated rating leaks almost nothing of the game's result.
_PLANE_COUNT = 18
POSITION_SCALARS = 28
MOVER_SCALARS = 23
_PLAYER_END = POSITION_SCALARS + MOVER_SCALARS
PLANE_INPUTS = 64 * _PLANE_COUNT
SCALAR_INPUTS = _PLAYER_END + TURN_VALUES
MOVE_INPUTS = MOVE_FEATURES + MOVE_VALUES
_TIME_PRESSURE_SECONDS = np.array([4, 15, 60])
_RATING_MEAN = 2000
_RATING_SCALE = 600


def _build_slot_table() -> Array:
    """Return the policy output index of each move code: one for each queen or knight move and underpromotion."""
    steps = {
        (origin, target): (abs(origin % 8 - target % 8), abs(origin // 8 - target // 8))
        for origin in range(64)
        for target in range(64)
        if origin != target
    }
    square_pairs = [
        pair
        for pair, (file_distance, rank_distance) in steps.items()
        if file_distance * rank_distance in (0, 2) or file_distance == rank_distance
    ]
    promotion_pairs = [
        (origin, target)
        for origin, target in square_pairs
        if origin // 8 == 6 and target // 8 == 7 and steps[origin, target][0] <= 1
    ]
    codes = [encode_move(origin, target, 0) for origin, target in square_pairs]
    codes += [
        encode_move(origin, target, piece) for origin, target in promotion_pairs for piece in range(KNIGHT, ROOK + 1)
    ]
    slots = np.zeros(encode_move(63, 63, QUEEN) + 1, np.int64)
    slots[codes] = np.arange(len(codes))
    slots[encode_move(0, 0, QUEEN) :] = slots[: encode_move(0, 0, PAWN)]
    return slots


_SLOT_BY_MOVE = _build_slot_table()
SLOT_COUNT = int(_SLOT_BY_MOVE.max()) + 1


class Features(NamedTuple):
    """The board network's inputs for a batch of turns."""

    planes: Array  # [turn, PLANE_INPUTS] pieces, attacks, what hangs, the last two moves
    scalars: FloatArray  # [turn, SCALAR_INPUTS] material, check, rights, the mover's level and clock, a search's values
    move_features: FloatArray  # [legal move, MOVE_INPUTS]
    embedding_rows: IntArray  # [legal move, EMBEDDINGS] rows of an embedding: the piece on its two squares, and so on
    turn: IntArray  # [legal move]
    slot: IntArray  # [legal move]


def compute_board_features(turns: Turns, evaluator: Evaluator) -> tuple[LegalMoves, Features]:
    """Return the legal moves of `turns` and the network's inputs, searching with `evaluator`."""
    positions = turns.compute_positions()
    legal = list_legal_moves(positions)
    out = Features(
        planes=np.zeros((len(turns.game), _PLANE_COUNT), "<i8"),
        scalars=np.zeros((len(turns.game), SCALAR_INPUTS), np.float32),
        move_features=np.zeros((len(legal.moves), MOVE_INPUTS), np.float32),
        embedding_rows=np.empty((len(legal.moves), EMBEDDINGS), np.int64),
        turn=legal.turn,
        slot=legal.moves.copy(),
    )
    _fill_features(
        turns.lines, turns.game, turns.ply, legal.offsets, out, np.empty_like(legal.moves), allocate_capture_stack()
    )
    put_search_features(positions, legal, evaluator, out.move_features[:, MOVE_FEATURES:], out.scalars[:, _PLAYER_END:])
    planes = np.unpackbits(out.planes.view(np.uint8), axis=1, bitorder="little").astype(np.float32)
    out.scalars[:, POSITION_SCALARS:_PLAYER_END] = encode_movers(turns.movers)
    return legal, out._replace(planes=planes, slot=_SLOT_BY_MOVE[out.slot])


def encode_movers(movers: IntArray) -> FloatArray:
    """Return [turn, MOVER_SCALARS] features of `movers`, which is as in Turns."""
    is_known = movers[:, RATING, None] != UNKNOWN
    level = is_known * (np.round(movers[:, RATING, None] / RATING_STEP) * RATING_STEP - _RATING_MEAN) / _RATING_SCALE
    scale = movers[:, SCALE, None] == np.arange(len(SCALES))
    speed = movers[:, SPEED, None] == np.arange(len(SPEEDS))
    steps = is_known * np.clip(level - np.array([-1.5, -1, -0.5, 0, 0.5, 1]), -0.5, 0.5)
    time_pressure = (movers[:, CLOCK, None] != UNKNOWN) * np.exp(-movers[:, CLOCK, None] / _TIME_PRESSURE_SECONDS)
    return np.hstack([~is_known, level, steps, scale, scale * level, speed, time_pressure])


@kernel
def _fill_features(
    lines: Lines,
    games: IntArray,
    plies: IntArray,
    offsets: IntArray,
    out: Features,
    gains: IntArray,
    frames: PositionArray,
) -> None:
    """Fill `out` for the turns after `plies` of `games` in `lines`, whose legal moves start at `offsets`.

    Here `out.planes` holds bitboards, and `out.slot` holds move codes, which are flipped in place. `gains` and `frames`
    are scratch buffers.
    """
    boards, scalars, move_features, embedding_rows, _, moves = out
    for turn in range(len(games)):
        context, is_black = compute_context(lines, games[turn], plies[turn])
        _put_planes(context, boards[turn])
        put_position_scalars(context, is_black, offsets[turn + 1] - offsets[turn], scalars[turn], frames)
        best_gain = -100
        for index in range(offsets[turn], offsets[turn + 1]):
            moves[index] = flip_move(moves[index]) if is_black else moves[index]
            gains[index] = put_move_features(context, moves[index], move_features[index], embedding_rows[index], frames)
            best_gain = max(best_gain, gains[index])
        for index in range(offsets[turn], offsets[turn + 1]):
            put_gain_features(move_features[index], gains[index], best_gain)


@inner
def compute_context(lines: Lines, game: int, plies: int) -> tuple[Context, bool]:
    """Return the context after `plies` moves of `game` in `lines`, and whether it was flipped for Black."""
    position = get_start_position(lines, game)
    previous_position = get_start_position(lines, game)
    game_offset = lines.offsets[game]
    for ply in range(plies):
        position = play_move(position, get_move(lines, game_offset + ply))
        if ply == plies - 3:
            previous_position = position
    last_move = _get_earlier_move(lines, game_offset, plies, 1)
    mover_last_move = _get_earlier_move(lines, game_offset, plies, 2)
    opponent_older_move = _get_earlier_move(lines, game_offset, plies, 3)
    mover_older_move = _get_earlier_move(lines, game_offset, plies, 4)
    if plies < 2:
        previous_position = position
    is_black = position.turn == BLACK
    if is_black:
        position = flip_position(position)
        previous_position = flip_position(previous_position)
        last_move = flip_move(last_move)
        mover_last_move = flip_move(mover_last_move)
        opponent_older_move = flip_move(opponent_older_move)
        mover_older_move = flip_move(mover_older_move)
    mover_attacks = compute_attack_maps(position, position.mover_pieces, WHITE)
    opponent_attacks = compute_attack_maps(position, position.opponent_pieces, BLACK)
    mover_hanging = find_hanging_pieces(position, position.mover_pieces, opponent_attacks, mover_attacks)
    opponent_hanging = find_hanging_pieces(position, position.opponent_pieces, mover_attacks, opponent_attacks)
    return Context(
        position,
        mover_attacks,
        opponent_attacks,
        mover_hanging,
        opponent_hanging,
        previous_position,
        last_move,
        mover_last_move,
        opponent_older_move,
        mover_older_move,
    ), is_black


@inner
def _get_earlier_move(lines: Lines, game_offset: int, plies: int, plies_ago: int) -> int:
    """Return the move `plies_ago` before ply `plies` of the game at `game_offset` in `lines`, or a null move."""
    return get_move(lines, game_offset + plies - plies_ago) if plies_ago <= plies else NULL_MOVE


@inner
def _put_planes(context: Context, out: BitboardArray) -> None:
    """Write the bitboards of the pieces, attacks and last two moves of `context` into the zeroed `out`."""
    position = context.position
    for piece in range(PAWN, KING + 1):
        out[2 * piece - 2] = get_piece_squares(position, piece) & position.mover_pieces
        out[2 * piece - 1] = get_piece_squares(position, piece) & position.opponent_pieces
    out[12] = context.mover_attacks.all_pieces
    out[13] = context.opponent_attacks.all_pieces
    out[14] = context.mover_hanging | context.opponent_hanging
    if context.last_move != NULL_MOVE:
        out[15] = to_bitboard(get_move_origin(context.last_move))
        out[16] = to_bitboard(get_move_target(context.last_move))
    if context.mover_last_move != NULL_MOVE:
        out[17] = to_bitboard(get_move_origin(context.mover_last_move)) | to_bitboard(
            get_move_target(context.mover_last_move)
        )


@inner
def put_position_scalars(
    context: Context, is_black: bool, legal_move_count: int, out: FloatArray, frames: PositionArray
) -> None:
    """Write the first POSITION_SCALARS entries of `out` from `context`, `is_black` and `legal_move_count`.

    `frames` is a scratch buffer for the capture search.
    """
    position = context.position
    material_balance = 0
    for piece in range(PAWN, KING):
        pieces = get_piece_squares(position, piece)
        mover_count = popcount(pieces & position.mover_pieces)
        opponent_count = popcount(pieces & position.opponent_pieces)
        out[2 * piece - 2] = mover_count / (4 if piece == PAWN else 2)
        out[2 * piece - 1] = opponent_count / (4 if piece == PAWN else 2)
        material_balance += PIECE_VALUES[piece] * (mover_count - opponent_count)
    for index, corner in enumerate((0, 7, 56, 63)):
        out[10 + index] = position.castling & to_bitboard(corner) != 0
    is_check = is_in_check(position)
    gain = compute_capture_gain(position, frames)
    threat = 0 if is_check else compute_capture_gain(play_move(position, NULL_MOVE), frames)
    out[14] = is_black
    out[15] = is_check
    out[16] = legal_move_count / 30
    out[17] = min(position.move_number, 80) / 30
    has_lost_piece = popcount(position.mover_pieces) < popcount(context.previous_position.mover_pieces)
    out[18] = min(position.quiet_plies, 30) / 10
    out[19] = position.quiet_plies == 0
    out[20] = has_lost_piece
    out[21] = max(-3, min(material_balance, 3)) / 3
    out[22] = max(-12, min(material_balance + gain, 12)) / 6
    out[23] = gain > 0
    out[24] = min(gain, 9) / 4
    out[25] = threat > 0
    out[26] = min(threat, 9) / 4
    out[27] = position.move_number <= 8

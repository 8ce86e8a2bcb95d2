"""The features of one move: what it takes, threatens, leaves hanging and so on. White is to move.

Saved models depend on the order and the meaning of these numbers, so a change needs a migration.
"""

from typing import NamedTuple

from halfmove.board.aliases import PositionArray
from halfmove.board.attack_maps import AttackMaps, compute_attack_maps
from halfmove.board.attacks import get_knight_attacks
from halfmove.board.bits import (
    FILES,
    compute_king_distance,
    get_square_file,
    get_square_rank,
    lsb,
    popcount,
    to_bitboard,
)
from halfmove.board.moves import compute_pawn_captures, compute_piece_attacks, has_legal_move
from halfmove.board.pieces import PIECE_VALUES, get_piece_squares
from halfmove.board.position import (
    BLACK,
    KING,
    NULL_MOVE,
    PAWN,
    QUEEN,
    WHITE,
    Position,
    get_captured_piece,
    get_castling_destinations,
    get_move_origin,
    get_move_target,
    get_piece_at,
    get_promotion_piece,
    is_castling,
    play_move,
)
from halfmove.lm.board.bitboards import FILE_AHEAD, SPAN_AHEAD, find_hanging_pieces, find_safe_checks
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import inline, inner
from halfmove.search.captures import compute_capture_gain

MOVE_FEATURES = 151
GAIN_FEATURES = 12  # the last ones, which compare a move with the others
_PIECE_SQUARES = 6 * 64
_OFFSETS = 15 * 15
EMBEDDINGS = 4
EMBEDDING_ROWS = 2 * _PIECE_SQUARES + 7 * _OFFSETS


class Context(NamedTuple):
    """The state that all legal moves of a turn share."""

    position: Position
    mover_attacks: AttackMaps
    opponent_attacks: AttackMaps
    mover_hanging: int
    opponent_hanging: int
    previous_position: Position  # at the mover's previous turn
    last_move: int  # the opponent's move
    mover_last_move: int  # the move before that, and so on
    opponent_older_move: int
    mover_older_move: int


class Candidate(NamedTuple):
    """A move, and the position and attacks that result from it."""

    origin: int
    target: int  # the king's, in castling
    origin_attacks: int  # the piece's attacks from its origin
    target_attacks: int  # and from its target
    next_position: Position
    mover_attacks: AttackMaps
    opponent_attacks: AttackMaps


@inner
def put_move_features(
    context: Context, move: int, out: FloatArray, embedding_rows: IntArray, frames: PositionArray
) -> int:
    """Write the features of `move` in `context` into the zeroed `out`, and fill `embedding_rows`.

    Returns the material won in pawns, by a capture search that uses the scratch buffer `frames`.
    """
    position = context.position
    origin = get_move_origin(move)
    target = get_move_target(move)
    next_position = play_move(position, move)
    piece = get_piece_at(position, origin)
    victim = get_captured_piece(position, move)
    promotion = get_promotion_piece(move)
    if is_castling(position, move):
        target = get_castling_destinations(origin, target)[0]
    mover_attacks = compute_attack_maps(next_position, next_position.opponent_pieces, WHITE)
    opponent_attacks = compute_attack_maps(next_position, next_position.mover_pieces, BLACK)
    opponent_king = lsb(next_position.kings & next_position.mover_pieces)
    origin_attacks = compute_piece_attacks(piece, WHITE, origin, position.mover_pieces | position.opponent_pieces)
    target_attacks = compute_piece_attacks(
        get_piece_at(next_position, target), WHITE, target, next_position.mover_pieces | next_position.opponent_pieces
    )
    gives_check = mover_attacks.all_pieces & to_bitboard(opponent_king) != 0
    has_no_reply = (
        gives_check or popcount(next_position.mover_pieces & ~next_position.pawns) == 1
    ) and not has_legal_move(next_position)

    offset = _put_one_hot(out, 0, piece - PAWN, 6)
    offset = _put_one_hot(out, offset, victim - PAWN, 5)
    offset = _put_values(out, offset, (promotion == QUEEN, 0 < promotion < QUEEN, is_castling(position, move)))
    offset = _put_values(
        out,
        offset,
        (
            gives_check,
            gives_check and not target_attacks & to_bitboard(opponent_king),
            has_no_reply and gives_check,
            has_no_reply and not gives_check,
        ),
    )
    offset = _put_attacker_types(out, offset, to_bitboard(target), mover_attacks, opponent_attacks)
    offset = _put_attacker_types(out, offset, to_bitboard(origin), context.mover_attacks, context.opponent_attacks)
    offset = _put_piece_types(out, offset, next_position, target_attacks & next_position.mover_pieces)
    offset = _put_piece_types(out, offset, position, origin_attacks & position.opponent_pieces)
    candidate = Candidate(
        origin, target, origin_attacks, target_attacks, next_position, mover_attacks, opponent_attacks
    )
    offset = _put_tactical_features(out, offset, context, candidate)
    offset = _put_activity_features(out, offset, context, candidate)
    offset = _put_structure_features(out, offset, position, next_position, origin, target)
    _put_history_features(out, offset, context, origin, target, target_attacks)

    embedding_rows[0] = 64 * (piece - PAWN) + target
    embedding_rows[1] = _PIECE_SQUARES + 64 * (piece - PAWN) + origin
    embedding_rows[2] = (
        2 * _PIECE_SQUARES + _OFFSETS * (piece - PAWN) + _compute_displacement_index(target, opponent_king)
    )
    embedding_rows[3] = (
        2 * _PIECE_SQUARES + _OFFSETS * KING + _compute_displacement_index(target, get_move_target(context.last_move))
    )
    captured_value = PIECE_VALUES[victim] + max(0, PIECE_VALUES[promotion] - 1)
    return captured_value - (
        compute_capture_gain(next_position, frames)
        if opponent_attacks.all_pieces & next_position.opponent_pieces
        else 0
    )


@inner
def put_gain_features(out: FloatArray, gain: int, best_gain: int) -> None:
    """Write the last features of `out`, from a move's material `gain` and its turn's `best_gain`, in pawns."""
    offset = MOVE_FEATURES - GAIN_FEATURES
    offset = _put_values(out, offset, (gain <= -5, gain <= -3, gain <= -2, gain < 0, gain > 0, gain > 1, gain > 3))
    _put_values(
        out,
        offset,
        (gain == best_gain, gain >= best_gain - 1, gain >= best_gain - 2, gain >= best_gain - 4, gain == best_gain > 0),
    )


@inline
def _put_values(out: FloatArray, offset: int, values: tuple[float, ...]) -> int:
    """Write `values` into `out` from `offset`, and return the next offset."""
    for value in values:
        out[offset] = value
        offset = offset + 1
    return offset


@inline
def _put_one_hot(out: FloatArray, offset: int, index: int, size: int) -> int:
    """Set entry `index`, unless negative, of the `size` from `offset` in `out`, and return the next offset."""
    if index >= 0:
        out[offset + index] = 1
    return offset + size


@inline
def _compute_displacement_index(square: int, reference_square: int) -> int:
    """Return the index, below 225, of the displacement of `square` from `reference_square`."""
    return (
        15 * (get_square_rank(square) - get_square_rank(reference_square) + 7)
        + get_square_file(square)
        - get_square_file(reference_square)
        + 7
    )


@inner
def _put_piece_types(out: FloatArray, offset: int, position: Position, pieces: int) -> int:
    """Write whether `pieces` of `position` include a pawn, minor piece, rook and queen at `offset` in `out`.

    Returns the next offset.
    """
    minors = position.knights | position.bishops
    for type_mask in position.pawns, minors, position.rooks, position.queens:
        out[offset] = pieces & type_mask != 0
        offset = offset + 1
    return offset


@inner
def _put_attacker_types(
    out: FloatArray, offset: int, square_mask: int, mover_attacks: AttackMaps, opponent_attacks: AttackMaps
) -> int:
    """Write which of `mover_attacks` and `opponent_attacks` cover `square_mask`, from `offset` in `out`.

    Returns the next offset.
    """
    for side in mover_attacks, opponent_attacks:
        for squares in side.pawns, side.minors, side.rooks, side.queens, side.king, side.twice:
            out[offset] = squares & square_mask != 0
            offset = offset + 1
    return offset


@inner
def _put_tactical_features(out: FloatArray, offset: int, context: Context, candidate: Candidate) -> int:
    """Write what `candidate` threatens, hangs, rescues, pins and defends in `context`, from `offset` in `out`.

    Returns the next offset.
    """
    origin, target, _, target_attacks, next_position, mover_attacks, opponent_attacks = candidate
    position = context.position
    occupied = next_position.mover_pieces | next_position.opponent_pieces
    mover_hanging = find_hanging_pieces(next_position, next_position.opponent_pieces, opponent_attacks, mover_attacks)
    opponent_hanging = find_hanging_pieces(next_position, next_position.mover_pieces, mover_attacks, opponent_attacks)
    offset = _put_piece_types(out, offset, next_position, opponent_hanging & ~context.opponent_hanging)
    offset = _put_piece_types(out, offset, next_position, mover_hanging & ~context.mover_hanging & ~to_bitboard(target))
    offset = _put_piece_types(out, offset, position, context.mover_hanging & ~mover_hanging)
    xray_targets = (
        compute_piece_attacks(get_piece_at(next_position, target), WHITE, target, occupied & ~target_attacks)
        & ~target_attacks
        & next_position.mover_pieces
    )
    pushes = ((next_position.pawns & next_position.mover_pieces) >> 8) & ~occupied
    left, right = compute_pawn_captures(pushes, BLACK)
    values = (
        mover_hanging & to_bitboard(target) != 0,
        context.mover_hanging & to_bitboard(origin) != 0,
        context.opponent_hanging & to_bitboard(target) != 0,
        popcount(target_attacks & (opponent_hanging | next_position.kings & next_position.mover_pieces)) > 1,
        xray_targets & next_position.kings != 0,
        xray_targets & next_position.queens != 0,
        xray_targets & next_position.rooks != 0,
        target_attacks & next_position.opponent_pieces & opponent_attacks.all_pieces != 0,
        (left | right) & to_bitboard(target) != 0,
        get_knight_attacks(target) & next_position.knights & next_position.mover_pieces != 0,
    )
    offset = _put_values(out, offset, values)
    undefended_change = popcount(next_position.opponent_pieces & ~mover_attacks.all_pieces) - popcount(
        position.mover_pieces & ~context.mover_attacks.all_pieces
    )
    attacked_change = popcount(next_position.mover_pieces & mover_attacks.all_pieces) - popcount(
        position.opponent_pieces & context.mover_attacks.all_pieces
    )
    return _put_values(
        out,
        offset,
        (undefended_change / 2, attacked_change / 2, popcount(mover_hanging) / 2, popcount(opponent_hanging) / 2),
    )


@inner
def _put_activity_features(out: FloatArray, offset: int, context: Context, candidate: Candidate) -> int:
    """Write the mobility and king safety after `candidate` in `context`, from `offset` in `out`.

    Returns the next offset.
    """
    _, _, origin_attacks, target_attacks, next_position, mover_attacks, opponent_attacks = candidate
    position = context.position
    old_mover_attacks = context.mover_attacks
    old_opponent_attacks = context.opponent_attacks
    mover_king = lsb(next_position.kings & next_position.opponent_pieces)
    opponent_king = lsb(next_position.kings & next_position.mover_pieces)
    mover_checks = find_safe_checks(
        next_position, opponent_king, next_position.opponent_pieces, mover_attacks, opponent_attacks
    )
    opponent_checks = find_safe_checks(
        next_position, mover_king, next_position.mover_pieces, opponent_attacks, mover_attacks
    )
    values = (
        popcount(origin_attacks & ~position.mover_pieces & ~old_opponent_attacks.all_pieces) / 6,
        popcount(target_attacks & ~next_position.opponent_pieces & ~opponent_attacks.all_pieces) / 6,
        popcount(target_attacks & ~next_position.opponent_pieces) / 8,
        (popcount(mover_attacks.all_pieces) - popcount(old_mover_attacks.all_pieces)) / 4,
        (popcount(opponent_attacks.all_pieces) - popcount(old_opponent_attacks.all_pieces)) / 4,
        popcount(target_attacks & opponent_attacks.king) / 2,
        (
            popcount(mover_attacks.all_pieces & opponent_attacks.king)
            - popcount(old_mover_attacks.all_pieces & opponent_attacks.king)
        )
        / 2,
        (
            popcount(opponent_attacks.all_pieces & mover_attacks.king)
            - popcount(old_opponent_attacks.all_pieces & old_mover_attacks.king)
        )
        / 2,
        popcount(mover_attacks.twice & opponent_attacks.king & ~opponent_attacks.twice) / 2,
        popcount(opponent_attacks.twice & mover_attacks.king & ~mover_attacks.twice) / 2,
        popcount(opponent_attacks.king & ~next_position.mover_pieces & ~mover_attacks.all_pieces) / 3,
        popcount(mover_attacks.king & ~next_position.opponent_pieces & ~opponent_attacks.all_pieces) / 3,
        min(popcount(mover_checks), 3) / 2,
        min(popcount(opponent_checks), 3) / 2,
        1.0 * (mover_checks & opponent_attacks.king != 0),
        1.0 * (opponent_checks & mover_attacks.king != 0),
    )
    return _put_values(out, offset, values)


@inner
def _put_structure_features(
    out: FloatArray, offset: int, position: Position, next_position: Position, origin: int, target: int
) -> int:
    """Write the pawn structure at `origin` and `target`, and distances to kings and pawns, from `offset` in `out`.

    `position` is before the move and `next_position` after it. Returns the next offset.
    """
    mover_pawns = next_position.pawns & next_position.opponent_pieces
    opponent_pawns = next_position.pawns & next_position.mover_pieces
    mover_king = lsb(position.kings & position.mover_pieces)
    opponent_king = lsb(position.kings & position.opponent_pieces)
    for square in origin, target:
        file = FILES[get_square_file(square)]
        pawn_distance = 7
        remaining = opponent_pawns
        while remaining:
            pawn_distance = min(pawn_distance, compute_king_distance(square, lsb(remaining)))
            remaining = remaining ^ to_bitboard(lsb(remaining))
        values = (
            mover_pawns & file & ~to_bitboard(target) != 0,
            opponent_pawns & file != 0,
            opponent_pawns & SPAN_AHEAD[square] == 0,
            opponent_pawns & SPAN_AHEAD[square] & ~FILE_AHEAD[square] == 0,
            opponent_pawns & FILE_AHEAD[square] & to_bitboard(square + 8) != 0,
            position.rooks & position.mover_pieces & file & ~to_bitboard(origin) != 0,
        )
        offset = _put_values(out, offset, values)
        opponent_king_distance = compute_king_distance(square, opponent_king)
        mover_king_distance = compute_king_distance(square, mover_king)
        offset = _put_values(
            out, offset, (opponent_king_distance / 3 - 1, mover_king_distance / 3 - 1, pawn_distance / 3 - 1)
        )
    return _put_values(
        out,
        offset,
        (compute_king_distance(origin, target) / 3, (get_square_rank(target) - get_square_rank(origin)) / 3),
    )


@inner
def _put_history_features(
    out: FloatArray, offset: int, context: Context, origin: int, target: int, target_attacks: int
) -> int:
    """Write how the move from `origin` to `target` relates to the last moves of `context`, from `offset` in `out`.

    People tend to answer the piece that just moved, and to continue their own plan. `target_attacks` are the moved
    piece's attacks. Returns the next offset.
    """
    position = context.position
    previous_position = context.previous_position
    last_target = get_move_target(context.last_move)
    for move in context.last_move, context.mover_last_move, context.opponent_older_move, context.mover_older_move:
        is_known = move != NULL_MOVE
        start = get_move_origin(move)
        end = get_move_target(move)
        offset = _put_values(
            out, offset, (is_known and target == end, is_known and target == start, is_known and origin == end)
        )
        offset = _put_values(
            out,
            offset,
            (is_known / (1 + compute_king_distance(target, end)), is_known / (1 + compute_king_distance(origin, end))),
        )
    piece = get_piece_at(position, origin)
    occupied = position.mover_pieces | position.opponent_pieces
    last_move_attacks = compute_piece_attacks(get_piece_at(position, last_target), BLACK, last_target, occupied) * (
        context.last_move != NULL_MOVE
    )
    mover_last_target = get_move_target(context.mover_last_move)
    mover_last_attacks = compute_piece_attacks(
        get_piece_at(position, mover_last_target), WHITE, mover_last_target, occupied
    ) * (context.mover_last_move != NULL_MOVE)
    previous_attacks = (
        compute_piece_attacks(piece, WHITE, origin, previous_position.mover_pieces | previous_position.opponent_pieces)
        & ~previous_position.mover_pieces
    )
    was_on_origin = (
        get_piece_squares(previous_position, piece) & previous_position.mover_pieces & to_bitboard(origin) != 0
    )
    values = (
        last_move_attacks & to_bitboard(origin) != 0,
        last_move_attacks & to_bitboard(target) != 0,
        last_move_attacks & target_attacks & position.mover_pieces != 0,
        target_attacks & to_bitboard(last_target) != 0,
        mover_last_attacks & to_bitboard(target) != 0,
        was_on_origin and previous_attacks & to_bitboard(target) != 0,
        was_on_origin and previous_attacks & previous_position.opponent_pieces & to_bitboard(target) != 0,
    )
    return _put_values(out, offset, values)

"""Motifs that attack pieces directly: the hanging piece, fork, pin, skewer, discovered attack and trapped piece.

In every function, `index` is the index in `plies` of one of the solver's moves.
"""

from halfmove.board.aliases import Bitboard, PositionArray, Square
from halfmove.board.attacks import get_squares_between
from halfmove.board.bits import clear_lsb, lsb, popcount, to_bitboard
from halfmove.board.moves import compute_pseudo_legal_targets
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import (
    KING,
    NO_PIECE,
    PAWN,
    play_ordinary_move,
    read_position,
    write_position,
)
from halfmove.runtime.jit import inner
from halfmove.tactics.plies import Plies, Ply
from halfmove.tactics.safety import (
    TARGET_VALUES,
    compute_attacks,
    find_pinner,
    get_piece,
    has_square,
    is_en_prise,
    is_slider,
    is_undefended,
)


@inner
def takes_hanging_piece(plies: Plies) -> bool:
    """Return whether the solver's first move in `plies` takes an undefended non-pawn and keeps the gain."""
    mistake = plies[0]
    capture = plies[1]
    is_even_recapture = (
        mistake.target == capture.target and PIECE_VALUES[mistake.captured] >= PIECE_VALUES[capture.captured]
    )
    if capture.captured <= PAWN or is_even_recapture or not is_undefended(capture.before, capture.target):
        return False
    return plies[min(3, len(plies) - 1)].balance >= capture.balance


@inner
def find_forked_pieces(ply: Ply) -> Bitboard:
    """Return the two or more non-pawns that the piece moved in `ply` forks from a safe square, or 0.

    Each is more valuable than that piece, or is undefended and does not attack it.
    """
    if ply.piece == KING or is_en_prise(ply.after, ply.target):
        return 0
    position = read_position(ply.after)
    candidates = compute_attacks(ply.after, ply.target) & position.mover_pieces & ~position.pawns
    forked_pieces = 0
    while candidates:
        square = lsb(candidates)
        candidates = clear_lsb(candidates)
        if TARGET_VALUES[get_piece(ply.after, square)] > TARGET_VALUES[ply.piece] or (
            is_undefended(ply.after, square) and not has_square(compute_attacks(ply.after, square), ply.target)
        ):
            forked_pieces |= to_bitboard(square)
    return forked_pieces if popcount(forked_pieces) > 1 else 0


@inner
def find_pin_effects(row: PositionArray) -> tuple[Bitboard, Bitboard]:
    """Return two effects of the pins against the king of the side to move in the position `row`.

    The first is the enemy pieces that a pinned piece could otherwise capture with gain. The second is the pinned
    pieces that their pinner threatens to win.
    """
    position = read_position(row)
    king = lsb(position.kings & position.mover_pieces)
    immune_pieces = 0
    threatened_pieces = 0
    pieces = position.mover_pieces & ~position.kings
    while pieces:
        square = lsb(pieces)
        pieces = clear_lsb(pieces)
        pinner = find_pinner(row, square)
        if pinner < 0:
            continue
        pin_ray = get_squares_between(king, pinner) | to_bitboard(pinner)
        value = PIECE_VALUES[get_piece(row, square)]
        attacks = compute_attacks(row, square)
        victims = attacks & position.opponent_pieces & ~pin_ray
        while victims:
            victim = lsb(victims)
            victims = clear_lsb(victims)
            if PIECE_VALUES[get_piece(row, victim)] > value or is_undefended(row, victim):
                immune_pieces |= to_bitboard(victim)
        if value > PIECE_VALUES[get_piece(row, pinner)] or (
            is_undefended(row, square)
            and not has_square(attacks, pinner)
            and compute_pseudo_legal_targets(position, square) & ~pin_ray != 0
        ):
            threatened_pieces |= to_bitboard(square)
    return immune_pieces, threatened_pieces


@inner
def find_capture_index(plies: Plies, index: int, victims: Bitboard) -> int:
    """Return the index of the solver's first move after `index` that captures one of `victims`, or -1.

    A victim that captures is followed to its new square. One that retreats has escaped.
    """
    for capture_index in range(index + 2, len(plies), 2):
        reply = plies[capture_index - 1]
        if has_square(victims, reply.origin):
            victims &= ~to_bitboard(reply.origin)
            victims |= to_bitboard(reply.target) * (reply.captured != NO_PIECE)
        if has_square(victims, plies[capture_index].target):
            return capture_index
    return -1


@inner
def completes_skewer(plies: Plies, index: int) -> bool:
    """Return whether the move at `index` takes a piece across the square that a more valuable one has just left."""
    capture = plies[index]
    reply = plies[index - 1]
    return (
        capture.captured != NO_PIECE
        and is_slider(capture.piece)
        and not capture.is_mate
        and reply.target != capture.target
        and has_square(get_squares_between(capture.origin, capture.target), reply.origin)
        and TARGET_VALUES[reply.piece] > TARGET_VALUES[capture.captured]
        and is_en_prise(capture.before, capture.target)
    )


@inner
def gives_discovered_check(ply: Ply) -> bool:
    """Return whether `ply` gives check only with a piece that did not move."""
    return ply.checkers != 0 and not ply.is_castling and not has_square(ply.checkers, ply.target)


@inner
def completes_discovered_attack(plies: Plies, index: int) -> bool:
    """Return whether the move at `index` captures across the square that the solver's previous move left."""
    capture = plies[index]
    discovery = plies[index - 2]
    return (
        capture.captured != NO_PIECE
        and has_square(get_squares_between(capture.origin, capture.target), discovery.origin)
        and capture.target != plies[index - 1].target
        and capture.target != discovery.target
        and capture.origin != discovery.target
        and not discovery.is_castling
    )


@inner
def takes_trapped_piece(plies: Plies, index: int, scratch_row: PositionArray) -> bool:
    """Return whether the move at `index` takes a non-pawn that the solver's previous move left with no escape."""
    capture = plies[index]
    reply = plies[index - 1]
    if capture.captured <= PAWN or plies[index - 2].checkers:
        return False
    square = reply.origin if reply.target == capture.target else capture.target
    return _is_trapped(reply.before, square, scratch_row)


@inner
def _is_trapped(row: PositionArray, square: Square, scratch_row: PositionArray) -> bool:
    """Return whether the mover's piece on `square` in `row` is en prise, with no safe square and no even trade.

    A pinned piece is not trapped. The mover is not in check, and `scratch_row` is overwritten.
    """
    position = read_position(row)
    piece = get_piece(row, square)
    if not PAWN < piece < KING or not has_square(position.mover_pieces, square):
        return False
    if find_pinner(row, square) >= 0 or not is_en_prise(row, square):
        return False
    escapes = compute_attacks(row, square) & ~position.mover_pieces
    while escapes:
        escape = lsb(escapes)
        escapes = clear_lsb(escapes)
        write_position(scratch_row, play_ordinary_move(position, square, escape))
        if PIECE_VALUES[get_piece(row, escape)] >= PIECE_VALUES[piece] or not is_en_prise(scratch_row, escape):
            return False
    return True

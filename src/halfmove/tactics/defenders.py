"""Motifs that undermine a defence: capturing the defender, deflection, attraction, interference and the intermezzo.

In each function, `index` is the index in `plies` of the solver's second or a later move.
"""

from halfmove.board.aliases import PositionArray, Square
from halfmove.board.attacks import get_squares_between
from halfmove.board.bits import clear_lsb, get_square_file, lsb
from halfmove.board.moves import is_king_safe_after
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import KING, NO_PIECE, ROOK, TURN_FIELD, read_position
from halfmove.runtime.jit import inner
from halfmove.tactics.plies import Plies
from halfmove.tactics.safety import (
    TARGET_VALUES,
    compute_attacks,
    find_side_attackers,
    get_piece,
    has_square,
    is_undefended,
)


@inner
def exploits_captured_defender(plies: Plies, index: int) -> bool:
    """Return whether the move at `index` captures or mates on a square whose defender the solver has just taken."""
    ply = plies[index]
    removal = plies[index - 2]
    if removal.captured == NO_PIECE or removal.checkers or plies[index - 3].checkers or removal.target == ply.origin:
        return False
    takes_undefended_piece = (
        ply.captured != NO_PIECE
        and PIECE_VALUES[ply.captured] <= PIECE_VALUES[ply.piece]
        and plies[index - 1].target != ply.target
        and is_undefended(ply.before, ply.target)
    )
    defenders = find_side_attackers(removal.before, ply.target, ply.after[TURN_FIELD])
    return (ply.is_mate or takes_undefended_piece) and has_square(defenders, removal.target)


@inner
def exploits_deflection(plies: Plies, index: int) -> bool:
    """Return whether the move at `index` captures or promotes on a square that a forced reply has left unguarded."""
    ply = plies[index]
    reply = plies[index - 1]
    offer = plies[index - 2]
    if not (ply.captured or ply.promotion) or TARGET_VALUES[ply.captured] > TARGET_VALUES[ply.piece]:
        return False
    is_forced = reply.target == offer.target or offer.checkers != 0
    is_trade = PIECE_VALUES[offer.captured] >= TARGET_VALUES[offer.piece]
    if not is_forced or is_trade or ply.target == reply.target or ply.target == offer.target:
        return False
    guarded_squares = compute_attacks(reply.before, reply.origin)
    guarded_from_behind = (
        ply.promotion != NO_PIECE
        and get_square_file(reply.origin) == get_square_file(ply.target)
        and has_square(guarded_squares, ply.origin)
    )
    was_guarded = guarded_from_behind or has_square(guarded_squares, ply.target)
    return was_guarded and not has_square(compute_attacks(reply.after, reply.target), ply.target)


@inner
def find_attraction_payoff(plies: Plies, index: int) -> int:
    """Return the index of the move that completes an attraction, or -1.

    The move at `index` must attack a king, queen or rook that has just taken the solver's piece. That completes the
    attraction of a king. A queen or rook must be taken on the solver's next move.
    """
    ply = plies[index]
    reply = plies[index - 1]
    if reply.piece < ROOK or reply.target != plies[index - 2].target:
        return -1
    if not has_square(compute_attacks(ply.after, ply.target), reply.target):
        return -1
    if reply.piece == KING:
        return index
    return index + 2 if index + 2 < len(plies) and plies[index + 2].target == reply.target else -1


@inner
def exploits_interference(plies: Plies, index: int) -> bool:
    """Return whether the move at `index` takes a piece that one of the last two moves cut off from its defender."""
    capture = plies[index]
    if capture.captured == NO_PIECE or capture.target == plies[index - 1].target:
        return False
    if get_piece(capture.before, capture.target) == NO_PIECE or not is_undefended(capture.before, capture.target):
        return False
    for blocker_index in range(index - 2, index):
        block = plies[blocker_index]
        if _blocks_defender(block.before, capture.target, capture.after[TURN_FIELD], block.target):
            return True
    return False


@inner
def _blocks_defender(row: PositionArray, square: Square, colour: int, blocker: Square) -> bool:
    """Return whether `blocker` lies between `square` and a piece of `colour` that guards it in the position `row`."""
    defenders = find_side_attackers(row, square, colour)
    while defenders:
        if has_square(get_squares_between(square, lsb(defenders)), blocker):
            return True
        defenders = clear_lsb(defenders)
    return False


@inner
def completes_intermezzo(plies: Plies, index: int) -> bool:
    """Return whether the move at `index` is a recapture that the solver could have played one move earlier.

    Only the line's first independent capture counts, since a later one just collects what is already won.
    """
    recapture = plies[index]
    capture = plies[index - 3]
    if not capture.captured or capture.target != recapture.target:
        return False
    attackers = find_side_attackers(capture.after, recapture.target, capture.after[TURN_FIELD])
    return (
        _find_first_independent_capture(plies) == index
        and has_square(attackers, recapture.origin)
        and is_king_safe_after(read_position(capture.after), recapture.origin, recapture.target)
    )


@inner
def _find_first_independent_capture(plies: Plies) -> int:
    """Return the index of the solver's first later capture in `plies` that the last two moves did not set up, or -1.

    Such a capture is not on the square of the solver's previous move, and the reply moved none of its defenders.
    """
    for index in range(3, len(plies), 2):
        ply = plies[index]
        reply = plies[index - 1]
        defenders = find_side_attackers(reply.before, ply.target, reply.before[TURN_FIELD])
        if ply.captured and plies[index - 2].target != ply.target and not has_square(defenders, reply.origin):
            return index
    return -1

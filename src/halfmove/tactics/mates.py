"""Named checkmate patterns. In every function, `ply` is a move that mates."""

from halfmove.board.attacks import get_king_attacks
from halfmove.board.bits import RANKS, clear_lsb, lsb
from halfmove.board.position import read_position
from halfmove.runtime.jit import inner
from halfmove.tactics.plies import Ply
from halfmove.tactics.safety import find_side_attackers, has_square


@inner
def is_back_rank_mate(ply: Ply) -> bool:
    """Return whether `ply` mates along the back rank, where only the king's own pieces bar the squares in front."""
    position = read_position(ply.after)
    king = lsb(position.kings & position.mover_pieces)
    back_rank = RANKS[7 * position.turn]
    front_squares = get_king_attacks(king) & ~back_rank
    if not has_square(back_rank, king) or not ply.checkers & back_rank or front_squares & ~position.mover_pieces:
        return False
    while front_squares:
        if find_side_attackers(ply.after, lsb(front_squares), 1 - position.turn):
            return False
        front_squares = clear_lsb(front_squares)
    return True


@inner
def is_smothered_mate(ply: Ply) -> bool:
    """Return whether `ply` mates with a knight, and the king's own pieces occupy every adjacent square."""
    position = read_position(ply.after)
    king = lsb(position.kings & position.mover_pieces)
    return ply.checkers & position.knights != 0 and get_king_attacks(king) & ~position.mover_pieces == 0

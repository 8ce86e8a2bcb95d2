"""Attack maps: the squares that one side attacks or defends, by the type of the attacker."""

from typing import NamedTuple

from halfmove.board.aliases import Bitboard
from halfmove.board.attacks import get_king_attacks
from halfmove.board.bits import clear_lsb, lsb
from halfmove.board.moves import compute_pawn_captures, compute_piece_attacks
from halfmove.board.pieces import get_piece_squares
from halfmove.board.position import KING, KNIGHT, QUEEN, ROOK, Position
from halfmove.runtime.jit import inline, inner


class AttackMaps(NamedTuple):
    """The squares that one side attacks or defends. Pinned pieces count, and x-ray attacks do not."""

    pawns: Bitboard
    minors: Bitboard
    rooks: Bitboard
    queens: Bitboard
    king: Bitboard
    all_pieces: Bitboard  # the union of the five maps above
    twice: Bitboard  # the squares with at least two attackers


@inner
def compute_attack_maps(position: Position, pieces: Bitboard, colour: int) -> AttackMaps:
    """Return the attack maps in `position` of the side that has `pieces` and `colour`."""
    occupied = position.mover_pieces | position.opponent_pieces
    attack_maps = compute_pawn_and_king_attack_maps(position, pieces, colour)
    for piece in range(KNIGHT, KING):
        squares = get_piece_squares(position, piece) & pieces
        while squares:
            attacks = compute_piece_attacks(piece, colour, lsb(squares), occupied)
            attack_maps = add_piece_attacks(attack_maps, piece, attacks)
            squares = clear_lsb(squares)
    return attack_maps


@inline
def compute_pawn_and_king_attack_maps(position: Position, pieces: Bitboard, colour: int) -> AttackMaps:
    """Return the attack maps in `position` of only the pawns and the king of the side with `pieces` and `colour`.

    A caller that already loops over the other pieces completes them with `add_piece_attacks`.
    """
    left, right = compute_pawn_captures(position.pawns & pieces, colour)
    pawns = left | right
    king = get_king_attacks(lsb(position.kings & pieces))
    return AttackMaps(pawns, 0, 0, 0, king, pawns | king, (left & right) | (pawns & king))


@inline
def add_piece_attacks(attack_maps: AttackMaps, piece: int, attacks: Bitboard) -> AttackMaps:
    """Return `attack_maps` plus the `attacks` of one `piece`, which is a knight, bishop, rook or queen."""
    return AttackMaps(
        attack_maps.pawns,
        attack_maps.minors | (attacks if piece < ROOK else 0),
        attack_maps.rooks | (attacks if piece == ROOK else 0),
        attack_maps.queens | (attacks if piece == QUEEN else 0),
        attack_maps.king,
        attack_maps.all_pieces | attacks,
        attack_maps.twice | (attack_maps.all_pieces & attacks),
    )


@inline
def compute_pawn_attack_map(pawns: Bitboard, colour: int) -> Bitboard:
    """Return all squares that the `pawns` of `colour` attack."""
    left, right = compute_pawn_captures(pawns, colour)
    return left | right


@inline
def find_attacked_by_lower_value(position: Position, attack_maps: AttackMaps) -> Bitboard:
    """Return a mask that selects the pieces of `position` with a less valuable attacker in `attack_maps`.

    The caller intersects the mask with the attacked side's pieces other than the king.
    """
    return (
        (attack_maps.pawns & ~position.pawns)
        | (attack_maps.minors & (position.rooks | position.queens))
        | (attack_maps.rooks & position.queens)
    )

"""The phrase for the material that changes hands in a line, such as 'the queen for a rook'."""

from functools import cache

from halfmove.analysis.reasons.variations import Variation
from halfmove.board.position import (
    BISHOP,
    KING,
    KNIGHT,
    NO_PIECE,
    PAWN,
    PIECE_NAMES,
    QUEEN,
    ROOK,
    get_move_origin,
    get_move_target,
    get_promotion_piece,
)

PROMOTION = "promotion"
_COUNT_WORDS = ("a", "two", "three", "four", "five")


def describe_material(variation: Variation, start: int) -> str:
    """Return what the attacker wins in `variation` from the move at index `start`, net of what the defender captures.

    Return PROMOTION if a promoted piece of the attacker survives. A captured one counts as a pawn.
    """
    net_counts = [0] * KING
    promotion_indices: dict[int, int] = {}  # by target square
    for index in range(start, variation.gain_length):
        move = variation.moves[index]
        piece = variation.captured[index]
        if piece != NO_PIECE and get_move_target(move) in promotion_indices:
            del promotion_indices[get_move_target(move)]
            piece = PAWN
        net_counts[piece] += 1 if index % 2 else -1
        if get_move_origin(move) in promotion_indices:
            promotion_indices[get_move_target(move)] = promotion_indices.pop(get_move_origin(move))
        if get_promotion_piece(move) != NO_PIECE:
            promotion_indices[get_move_target(move)] = index
    if promotion_indices:
        return PROMOTION if all(index % 2 for index in promotion_indices.values()) else "material"
    return _format_net_counts(tuple(net_counts[PAWN:]))


def get_piece_name(piece: int) -> str:
    """Return the lower-case name of the type `piece`."""
    return PIECE_NAMES[piece - PAWN]


@cache
def _format_net_counts(net_counts: tuple[int, ...]) -> str:
    """Return the phrase for `net_counts`, the pieces won minus those lost by type from pawn to queen."""
    counts = dict(enumerate(net_counts, PAWN))
    while counts[KNIGHT] * counts[BISHOP] < 0:  # a knight for a bishop is an even trade
        step = 1 if counts[KNIGHT] > 0 else -1
        counts[KNIGHT] -= step
        counts[BISHOP] += step
    is_exchange = (counts[QUEEN], counts[ROOK], counts[KNIGHT] + counts[BISHOP]) == (0, 1, -1)
    if is_exchange:
        counts = {PAWN: counts[PAWN]}
    won = ["the exchange"] * is_exchange + _list_pieces(counts)
    lost = _list_pieces({piece: -count for piece, count in counts.items()})
    return " for ".join(_join_phrases(phrases) for phrases in (won, lost) if phrases)


def _list_pieces(counts: dict[int, int]) -> list[str]:
    """Return a phrase for each piece type that is positive in `counts`, the most valuable first."""
    return [
        "the queen"
        if (piece, count) == (QUEEN, 1)
        else f"{_COUNT_WORDS[count - 1]} {get_piece_name(piece)}{'s' * (count > 1)}"
        for piece, count in reversed(counts.items())
        if count > 0
    ]


def _join_phrases(phrases: list[str]) -> str:
    """Return `phrases` joined by commas, with 'and' before the last."""
    return " and ".join(filter(None, [", ".join(phrases[:-1]), phrases[-1]]))

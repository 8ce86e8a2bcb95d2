"""Game phases by Lichess's rule: opening, middlegame and endgame. A game never returns to an earlier phase."""

import numpy as np

from halfmove.board.bits import RANKS, popcount
from halfmove.board.lines import Lines, get_move, get_start_position
from halfmove.board.position import WHITE, Position, play_move
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inner, kernel

PHASES = ("opening", "middlegame", "endgame")
OPENING, MIDDLEGAME, ENDGAME = range(3)
# of both sides, other than kings and pawns
_MIDDLEGAME_PIECES = 10
_ENDGAME_PIECES = 6
_MIN_BACK_RANK_PIECES = 4
_MAX_OPENING_MIXEDNESS = 150
_BLOCK_MASK = 0x0303  # a1, b1, a2 and b2


def _compute_block_scores(rank: int) -> list[list[int]]:
    """Return the mixedness of a 2 x 2 block with lower `rank` (from 1), indexed by [White count][Black count]."""
    return [
        [0, 1 + rank, (8 - rank) * (rank < 6), (10 - rank) * (rank < 7), (10 - rank) * (rank < 7)],
        [9 - rank, 5 + abs(4 - rank), 11 - rank, 12 - rank, 0],
        [rank * (rank > 2), 3 + rank, 7, 0, 0],
        [(2 + rank) * (rank > 1), 4 + rank, 0, 0, 0],
        [(2 + rank) * (rank > 1), 0, 0, 0, 0],
    ]


_MIXEDNESS = np.array([_compute_block_scores(y) for y in range(1, 8)])


def find_phases(lines: Lines) -> IntArray:
    """Return the phase of the position before each ply of `lines`, as an index into PHASES."""
    phases = np.full(len(lines.moves), ENDGAME, np.int8)
    _fill_phases(lines, phases)
    return phases


@kernel
def _fill_phases(lines: Lines, phases: IntArray) -> None:
    """Write the opening and middlegame plies of `lines` into `phases`, which must be prefilled with ENDGAME."""
    for game in range(len(lines.start_index)):
        position = get_start_position(lines, game)
        phase = OPENING
        for ply in range(lines.offsets[game], lines.offsets[game + 1]):
            piece_count = popcount(position.knights | position.bishops | position.rooks | position.queens)
            if piece_count <= _ENDGAME_PIECES:
                break
            if phase == OPENING and (piece_count <= _MIDDLEGAME_PIECES or _is_developed(position)):
                phase = MIDDLEGAME
            phases[ply] = phase
            position = play_move(position, get_move(lines, ply))


@inner
def _is_developed(position: Position) -> bool:
    """Return whether `position` has a sparse back rank, or enough mixing of the two sides to be a middlegame."""
    white, black = (
        (position.mover_pieces, position.opponent_pieces)
        if position.turn == WHITE
        else (position.opponent_pieces, position.mover_pieces)
    )
    if min(popcount(white & RANKS[0]), popcount(black & RANKS[7])) < _MIN_BACK_RANK_PIECES:
        return True
    mixedness = 0
    for rank in range(7):
        for file in range(7):
            block = _BLOCK_MASK << 8 * rank + file
            mixedness += _MIXEDNESS[rank, popcount(white & block), popcount(black & block)]
    return mixedness > _MAX_OPENING_MIXEDNESS

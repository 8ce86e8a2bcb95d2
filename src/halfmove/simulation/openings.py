"""The league's opening book, and each player's repertoire within it."""

from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import chess
import numpy as np

from halfmove.board.aliases import MoveArray
from halfmove.board.bits import mix_hash
from halfmove.board.position import NO_PIECE, encode_move
from halfmove.runtime.arrays import IntArray, RecordArray
from halfmove.runtime.jit import inner
from halfmove.simulation.population import Player
from halfmove.simulation.random_numbers import sample_uniform


class Opening(NamedTuple):
    """A line of the opening book, with its ECO code and name."""

    eco: str
    name: str
    line: str  # no line is the start of another, and none castles


OPENINGS = (
    Opening("C70", "Ruy Lopez: Morphy Defense", "e4 e5 Nf3 Nc6 Bb5 a6 Ba4"),
    Opening("C65", "Ruy Lopez: Berlin Defense", "e4 e5 Nf3 Nc6 Bb5 Nf6"),
    Opening("C50", "Italian Game: Giuoco Piano", "e4 e5 Nf3 Nc6 Bc4 Bc5"),
    Opening("C55", "Italian Game: Two Knights Defense", "e4 e5 Nf3 Nc6 Bc4 Nf6"),
    Opening("C45", "Scotch Game", "e4 e5 Nf3 Nc6 d4 exd4 Nxd4"),
    Opening("C42", "Petrov's Defense", "e4 e5 Nf3 Nf6 Nxe5 d6 Nf3 Nxe4"),
    Opening("C33", "King's Gambit Accepted", "e4 e5 f4 exf4"),
    Opening("B90", "Sicilian Defense: Najdorf Variation", "e4 c5 Nf3 d6 d4 cxd4 Nxd4 Nf6 Nc3 a6"),
    Opening("B70", "Sicilian Defense: Dragon Variation", "e4 c5 Nf3 d6 d4 cxd4 Nxd4 Nf6 Nc3 g6"),
    Opening("B22", "Sicilian Defense: Alapin Variation", "e4 c5 c3 Nf6 e5 Nd5"),
    Opening("C02", "French Defense: Advance Variation", "e4 e6 d4 d5 e5 c5"),
    Opening("C15", "French Defense: Winawer Variation", "e4 e6 d4 d5 Nc3 Bb4"),
    Opening("B12", "Caro-Kann Defense: Advance Variation", "e4 c6 d4 d5 e5 Bf5"),
    Opening("B01", "Scandinavian Defense", "e4 d5 exd5 Qxd5 Nc3 Qa5"),
    Opening("D35", "Queen's Gambit Declined", "d4 d5 c4 e6 Nc3 Nf6"),
    Opening("D20", "Queen's Gambit Accepted", "d4 d5 c4 dxc4 e3"),
    Opening("D11", "Slav Defense", "d4 d5 c4 c6 Nf3 Nf6"),
    Opening("D02", "Queen's Pawn Game: London System", "d4 d5 Nf3 Nf6 Bf4"),
    Opening("E70", "King's Indian Defense", "d4 Nf6 c4 g6 Nc3 Bg7 e4 d6"),
    Opening("E20", "Nimzo-Indian Defense", "d4 Nf6 c4 e6 Nc3 Bb4"),
    Opening("A81", "Dutch Defense", "d4 f5 g3 Nf6 Bg2"),
    Opening("A22", "English Opening: King's English Variation", "c4 e5 Nc3 Nf6"),
    Opening("A30", "English Opening: Symmetrical Variation", "c4 c5 Nf3 Nf6"),
    Opening("A07", "King's Indian Attack", "Nf3 d5 g3 Nf6 Bg2"),
)

_NODE_DTYPE = np.dtype([(name, np.int64) for name in ("lines", "opening", "chooser", "first", "last")])
_PREFERENCE_WEIGHTS = np.exp([NormalDist(sigma=1.5).inv_cdf((step + 0.5) / 256) for step in range(256)])


def _build_tree() -> RecordArray:
    """Return the book as tree nodes. Node 0 is the root, and a node with several lines has children first..last."""
    moves = [opening.line.split() for opening in OPENINGS]
    branches = [list(range(len(moves)))]
    rows = []
    for members in branches:  # grows as forks are found
        ply = 0
        first_child = len(branches)
        if len(members) > 1:
            while len(choices := dict.fromkeys(moves[member][ply] for member in members)) == 1:
                ply += 1
            branches.extend([member for member in members if moves[member][ply] == choice] for choice in choices)
        rows.append((len(members), members[0], ply % 2, first_child, len(branches) - 1))
    return np.array(rows, _NODE_DTYPE)


_TREE = _build_tree()


@cache
def build_book_moves() -> MoveArray:
    """Return the book's move codes, shaped [opening, ply] and padded with null moves."""
    book = np.zeros((len(OPENINGS), 1 + max(len(opening.line.split()) for opening in OPENINGS)), np.int64)
    for row, opening in zip(book, OPENINGS, strict=True):
        board = chess.Board()
        for ply, move in enumerate(map(board.push_san, opening.line.split())):
            row[ply] = encode_move(move.from_square, move.to_square, NO_PIECE)
    return book


@inner
def choose_opening(white: Player, black: Player, rng_state: IntArray) -> int:
    """Sample an index into OPENINGS with `rng_state`. At each node, `white` or `black` chooses by preference."""
    branch = 0
    while _TREE[branch].lines > 1:
        node = _TREE[branch]
        total_weight = 0.0
        chooser = black if node.chooser else white
        for choice in range(node.first, node.last + 1):
            weight = _TREE[choice].lines * _get_preference_weight(chooser, choice)
            total_weight += weight
            if sample_uniform(rng_state) * total_weight < weight:
                branch = choice
    return _TREE[branch].opening


@inner
def _get_preference_weight(player: Player, branch: int) -> float:
    """Return the weight that `player` and their style group give to `branch` of the book."""
    # Hashed rather than stored, so that millions of repertoires take no memory.
    return (
        _PREFERENCE_WEIGHTS[mix_hash(player.key, branch) & 255]
        * _PREFERENCE_WEIGHTS[mix_hash(player.group_key, branch) & 255] ** 0.5
    )

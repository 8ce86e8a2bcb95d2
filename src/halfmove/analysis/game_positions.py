"""The positions of one game, prepared for a search."""

from dataclasses import dataclass
from functools import cached_property

import chess
import numpy as np
import polars as pl

from halfmove.analysis.scores import MATE_SCORE
from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.lines import Lines, compute_positions_after, format_fens, parse_fens
from halfmove.board.moves import has_legal_move, is_insufficient_material
from halfmove.board.position import NULL_MOVE, START_POSITION, Position, is_in_check, read_position
from halfmove.board.position_keys import compute_position_keys
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.jit import kernel

_QUIET_PLIES_FIELD = Position._fields.index("quiet_plies")
_CASTLING_FIELD = Position._fields.index("castling")
_REPETITION_COUNT = 3
_MIN_REPETITION_PLIES = 4


def format_uci(move: int) -> str:
    """Return the move code `move` in UCI notation, with castling as the king taking its rook."""
    return chess.Move(move & 63, move >> 6 & 63, move >> 12 or None).uci()


def is_chess960_position(fen: str | None) -> bool:
    """Return whether the castling rights in `fen` need the rules of Chess960. None is the standard position."""
    return fen is not None and chess.Board(normalise_fen(fen), chess960=True).has_chess960_castling_rights()


def normalise_fen(fen: str) -> str:
    """Return `fen` with all six fields, and without castling rights that the position cannot have."""
    return format_fens(parse_fens(pl.Series([fen])))[0]


@dataclass(frozen=True)
class GamePositions:
    """A game's move codes and start position. Position `index` is the one after `index` plies."""

    moves: MoveArray
    fen: str | None = None

    @cached_property
    def positions(self) -> PositionArray:
        """The start position, and the position after each move."""
        start_positions = np.array([START_POSITION]) if self.fen is None else parse_fens(pl.Series([self.fen]))
        lines = Lines(self.moves, np.array([0, len(self.moves)]), start_positions, np.zeros(1, np.int64))
        return np.concatenate([start_positions, compute_positions_after(lines)])

    @cached_property
    def keys(self) -> IntArray:
        """The hash of each position."""
        return compute_position_keys(self.positions)

    @cached_property
    def fens(self) -> list[str]:
        """The FEN of each position."""
        return format_fens(self.positions).to_list()

    @cached_property
    def uci_moves(self) -> list[str]:
        """The moves in UCI notation, with castling as the king taking its rook."""
        return list(map(format_uci, self.moves.tolist()))

    @cached_property
    def is_chess960(self) -> bool:
        """Whether castling needs the rules of Chess960."""
        return is_chess960_position(self.fen)

    @cached_property
    def terminal_scores(self) -> FloatArray:
        """The score of each position in which the game is over, and NaN for the others."""
        scores = compute_terminal_scores(self.positions)
        if np.count_nonzero(self.keys == self.keys[-1]) >= _REPETITION_COUNT:
            scores[-1] = 0
        return scores

    def format_uci_position(self, index: int) -> str:
        """Return the argument of UCI's `position` command for `index`, with the moves that a repetition could undo."""
        start = max(0, index - int(self.positions[index, _QUIET_PLIES_FIELD]))
        castling = self.positions[:, _CASTLING_FIELD]
        for ply in range(start, index):
            if self.moves[ply] == NULL_MOVE or castling[ply] != castling[ply + 1]:
                start = ply + 1
        if index - start < _MIN_REPETITION_PLIES:
            return f"fen {self.fens[index]}"
        return f"fen {self.fens[start]} moves {' '.join(self.uci_moves[start:index])}"


def compute_terminal_scores(positions: PositionArray) -> FloatArray:
    """Return the score of each of `positions` that is checkmate, stalemate or a dead draw, and NaN for the others."""
    scores = np.full(len(positions), np.nan)
    _fill_terminal_scores(positions, scores)
    return scores


@kernel
def _fill_terminal_scores(positions: PositionArray, scores: FloatArray) -> None:
    """Write the score of each finished position in `positions` to `scores`."""
    for index in range(len(scores)):
        position = read_position(positions[index])
        if not has_legal_move(position):
            scores[index] = -MATE_SCORE if is_in_check(position) else 0
        elif is_insufficient_material(position):
            scores[index] = 0

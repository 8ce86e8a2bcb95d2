"""A policy maps turns, which are positions with their history and mover, to probabilities over the legal moves."""

from typing import NamedTuple, Protocol

import numpy as np

from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.lines import Lines, get_move, get_start_position
from halfmove.board.moves import MAX_MOVES, generate_legal_moves
from halfmove.board.position import POSITION_FIELD_COUNT, START_POSITION, play_move, read_position, write_position
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from halfmove.runtime.jit import allocating_kernel, kernel

NO_MOVE = -1
UNKNOWN = -1  # a rating, a scale, a speed or a clock
RATING, SCALE, SPEED, CLOCK = range(4)
# The columns of Turns.context. All but the first are whole seconds; the last two are each side's previous move time.
CONTEXT_SIZE = 6
OPPONENT_RATING, BASE, INCREMENT, OPPONENT_CLOCK, SPENT, OPPONENT_SPENT = range(CONTEXT_SIZE)
_BOARD_AND_TURN = START_POSITION._fields.index("turn") + 1


class Turns(NamedTuple):
    """Moments at which a player is to move, in order of game and then of ply. Each has a legal move."""

    lines: Lines
    game: IntArray  # [turn]
    ply: IntArray  # [turn] how many moves have been played, which may be all of them
    movers: IntArray  # [turn, 4] the mover's rating, indexes into SCALES and SPEEDS, and the seconds left
    context: IntArray | None = None  # [turn, CONTEXT_SIZE], or None if all of it is UNKNOWN

    def take(self, indices: Array | slice) -> Turns:
        """Return the turns that `indices` selects: a slice, a mask or integers."""
        context = None if self.context is None else self.context[indices]
        return Turns(self.lines, self.game[indices], self.ply[indices], self.movers[indices], context)

    def split_batches(self, size: int) -> list[Turns]:
        """Return these turns in consecutive batches of at most `size`."""
        return [self.take(slice(first, first + size)) for first in range(0, len(self.game), size)]

    def get_played_moves(self) -> MoveArray:
        """Return the move played at each turn. No turn may be at the end of its line."""
        return self.lines.moves[self.lines.offsets[self.game] + self.ply].astype(np.int64)

    def compute_positions(self) -> PositionArray:
        """Return the [turn, field] positions, by replaying the games."""
        positions = np.empty((len(self.game), POSITION_FIELD_COUNT), np.int64)
        _fill_positions(self.lines, self.game, self.ply, positions)
        return positions


class LegalMoves(NamedTuple):
    """The concatenated legal moves of some turns."""

    moves: MoveArray
    offsets: IntArray  # turn t has moves[offsets[t]:offsets[t + 1]]

    @property
    def turn(self) -> IntArray:
        """The index of each move's turn."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def find_indices(self, moves: MoveArray) -> IntArray:
        """Return the index of each of `moves`, which has one legal move for each turn."""
        return np.flatnonzero(self.moves == moves[self.turn])

    def find_best_indices(self, values: FloatArray) -> IntArray:
        """Return the index of each turn's highest entry of `values`: the first, if several are equal."""
        max_indices = np.flatnonzero(values == np.maximum.reduceat(values, self.offsets[:-1])[self.turn])
        return max_indices[np.searchsorted(max_indices, self.offsets[:-1])]

    def compute_ranks(self, values: FloatArray) -> IntArray:
        """Return each move's rank in its turn by `values`, from 0 for the highest."""
        turn = self.turn
        ranks = np.empty(len(values), np.int64)
        ranks[np.lexsort((-values, turn))] = np.arange(len(values)) - self.offsets[turn]
        return ranks

    def apply_softmax(self, logits: FloatArray) -> FloatArray:
        """Return the probabilities for `logits`, which sum to 1 in each turn."""
        turn = self.turn
        turn_offsets = self.offsets[:-1]
        weights = np.exp(logits.astype(float) - np.maximum.reduceat(logits, turn_offsets)[turn])
        return weights / np.add.reduceat(weights, turn_offsets)[turn]


class Prediction(NamedTuple):
    """A policy's output for some turns."""

    legal: LegalMoves
    probabilities: FloatArray  # of each legal move, among its turn's legal moves
    raw: MoveArray  # [turn] the model's first choice before any mask, or NO_MOVE if that is no legal move
    expected_seconds: FloatArray | None = (
        None  # [turn] mean thinking time, NaN where unknown; None if the model has none
    )

    def get_best_moves(self) -> MoveArray:
        """Return each turn's likeliest legal move."""
        return self.legal.moves[self.legal.find_best_indices(self.probabilities)]


class Policy(Protocol):
    """A move model. Its prediction at a turn depends on nothing that was played later."""

    @property
    def reads_positions(self) -> bool:
        """Whether it can follow a game from any position, and not only from the standard start."""

    def predict(self, turns: Turns) -> Prediction:
        """Return the probability of each legal move of `turns`."""


def list_legal_moves(positions: PositionArray) -> LegalMoves:
    """Return the legal moves of each of `positions`."""
    return LegalMoves(*_generate_moves(positions))


def has_standard_start(lines: Lines) -> BoolArray:
    """Return whether each game of `lines` starts from the standard position, ignoring its move counters."""
    return (lines.start_positions[:, :_BOARD_AND_TURN] == START_POSITION[:_BOARD_AND_TURN]).all(axis=1)[
        lines.start_index
    ]


@kernel
def _fill_positions(lines: Lines, games: IntArray, plies: IntArray, positions: PositionArray) -> None:
    """Fill `positions` with those after `plies` moves of `games` in `lines`."""
    game = -1
    current_ply = 0
    position = START_POSITION
    for turn in range(len(games)):
        if games[turn] != game or plies[turn] < current_ply:
            game = games[turn]
            current_ply = 0
            position = get_start_position(lines, games[turn])
        for ply in range(current_ply, plies[turn]):
            position = play_move(position, get_move(lines, lines.offsets[game] + ply))
        current_ply = plies[turn]
        write_position(positions[turn], position)


@allocating_kernel
def _generate_moves(positions: PositionArray) -> tuple[MoveArray, IntArray]:
    """Return the concatenated legal moves of `positions`, and each position's offset."""
    moves = np.empty(40 * len(positions) + MAX_MOVES, np.int64)
    offsets = np.zeros(len(positions) + 1, np.int64)
    for turn in range(len(positions)):
        if offsets[turn] + MAX_MOVES > len(moves):
            moves = np.concatenate((moves, moves))
        offsets[turn + 1] = offsets[turn] + generate_legal_moves(read_position(positions[turn]), moves[offsets[turn] :])
    return moves[: offsets[-1]], offsets

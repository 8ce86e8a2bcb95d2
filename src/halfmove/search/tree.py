"""The game tree as flat arrays: the game state, its successor nodes and terminal conditions."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.lines import Lines, compute_positions_after, format_san_lines
from halfmove.board.moves import MAX_MOVES, generate_legal_moves, has_legal_move, is_insufficient_material
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import (
    POSITION_FIELD_COUNT,
    Position,
    compute_position_key,
    get_captured_piece,
    get_moved_piece,
    get_promotion_piece,
    is_in_check,
    play_move,
    read_position,
    write_position,
)
from halfmove.runtime.arrays import Array, IntArray
from halfmove.runtime.jit import inner, kernel

ONGOING, CHECKMATE, STALEMATE, INSUFFICIENT_MATERIAL, FIFTY_MOVES, REPETITION = range(6)
ENDINGS = (None, "checkmate", "stalemate", "insufficient material", "the fifty-move rule", "repetition")
_FIFTY_MOVES_IN_PLIES = 100
_VICTIM_WEIGHT = 8  # The victim's value dominates the attacker's (MVV-LVA).


class Nodes(NamedTuple):
    """A batch of positions at the same depth below the root, with one row for each node."""

    positions: PositionArray  # [node, field of Position]
    moves: MoveArray  # [node, ply]: the path from the root.
    keys: IntArray  # [node, ply]: the hash of the position after each of those moves.
    endings: IntArray  # Indices into ENDINGS.
    capture_priorities: IntArray  # The last move's MVV-LVA priority, which is 0 for a quiet move.

    @property
    def plies(self) -> int:
        """The depth of the nodes below the root."""
        return int(self.moves.shape[1])

    def take(self, rows: Array | slice) -> Nodes:
        """Return the nodes that `rows` selects, as indices, a mask or a slice."""
        return Nodes._make(column[rows] for column in self)

    def get_node(self, row: int) -> Nodes:
        """Return the node at `row` as a batch of one."""
        return self.take(slice(row, row + 1))


class GameState(NamedTuple):
    """The moves, current position and repetition history of a game."""

    start: PositionArray  # [1, field of Position]
    moves: MoveArray
    position: PositionArray  # [1, field of Position], after the last move
    keys: IntArray  # The hash of every position, from the start to the current one.
    ending: int  # An index into ENDINGS. REPETITION requires a third occurrence.

    @classmethod
    def from_moves(cls, start: PositionArray, moves: MoveArray | Sequence[int] = ()) -> Self:
        """Return the state after the legal `moves` from `start` [1, field of Position]."""
        move_codes = np.array(moves, np.uint16)
        positions = np.concatenate([start, compute_positions_after(_build_lines(start, move_codes[None]))])
        keys, endings = _compute_keys_and_endings(positions)
        is_threefold = endings[-1] == ONGOING and (keys == keys[-1]).sum() >= 3
        return cls(start, move_codes, positions[-1:], keys, REPETITION if is_threefold else int(endings[-1]))

    def apply_move(self, move: int) -> Self:
        """Return the state after the legal `move`."""
        return self.from_moves(self.start, np.append(self.moves, move))

    def make_root_node(self) -> Nodes:
        """Return the current position as a batch of one non-terminal node."""
        no_moves = np.empty((1, 0), np.uint16)
        no_keys = np.empty((1, 0), np.int64)
        return Nodes(self.position, no_moves, no_keys, np.full(1, ONGOING), np.zeros(1, np.int64))

    def format_moves(self) -> list[str]:
        """Return the game's moves in SAN."""
        return list(format_san_lines(_build_lines(self.start, self.moves[None]))[0])

    def format_paths(self, nodes: Nodes) -> list[list[str]]:
        """Return the SAN moves from the current position to each of `nodes`."""
        return format_san_lines(_build_lines(self.position, nodes.moves)).to_list()


def expand_nodes(game_state: GameState, parents: Nodes) -> tuple[Nodes, IntArray]:
    """Return the children of the non-terminal `parents`, and each child's parent index, in ascending order.

    A position that occurred in `game_state` or on its path ends in REPETITION, since a side that can repeat it once can
    repeat it again.
    """
    capacity = len(parents.endings) * MAX_MOVES
    positions = np.empty((capacity, POSITION_FIELD_COUNT), np.int64)
    (rows, moves, capture_priorities) = np.empty((3, capacity), np.int64)
    child_count = _write_children(parents.positions, parents.endings, positions, rows, moves, capture_priorities)
    positions, rows, moves, capture_priorities = (
        column[:child_count] for column in (positions, rows, moves, capture_priorities)
    )
    (keys, endings) = _compute_keys_and_endings(positions)
    ancestor_keys = parents.keys[rows]
    is_repeated = np.isin(keys, game_state.keys) | (ancestor_keys == keys[:, None]).any(axis=1)
    endings[is_repeated & (endings == ONGOING)] = REPETITION
    paths = np.column_stack([parents.moves[rows], moves.astype(np.uint16)])
    return Nodes(positions, paths, np.column_stack([ancestor_keys, keys]), endings, capture_priorities), rows


def _build_lines(start: PositionArray, moves: MoveArray) -> Lines:
    """Return `moves` [line, ply] as lines that all begin at `start`."""
    line_count, ply_count = moves.shape
    return Lines(moves.flatten(), np.arange(line_count + 1) * ply_count, start, np.zeros(line_count, np.int64))


def _compute_keys_and_endings(positions: PositionArray) -> tuple[IntArray, IntArray]:
    """Return the hash and the ending code of each of `positions`, ignoring repetition."""
    keys, endings = np.empty((2, len(positions)), np.int64)
    _write_keys_and_endings(positions, keys, endings)
    return keys, endings


@kernel
def _write_children(
    parents: PositionArray,
    endings: IntArray,
    positions: PositionArray,
    rows: IntArray,
    moves: IntArray,
    capture_priorities: IntArray,
) -> int:
    """Expand the `parents` whose `endings` are ONGOING, and return the number of children.

    Each child is written to `positions`, `rows` (its parent's index), `moves` and `capture_priorities`.
    """
    child_count = 0
    for row in range(len(parents)):
        parent = read_position(parents[row])
        for _ in range(generate_legal_moves(parent, moves[child_count:]) if endings[row] == ONGOING else 0):
            move = moves[child_count]
            gain = PIECE_VALUES[get_captured_piece(parent, move)] + PIECE_VALUES[get_promotion_piece(move)]
            rows[child_count] = row
            capture_priorities[child_count] = _VICTIM_WEIGHT * gain - get_moved_piece(parent, move) if gain else 0
            write_position(positions[child_count], play_move(parent, move))
            child_count += 1
    return child_count


@kernel
def _write_keys_and_endings(positions: PositionArray, keys: IntArray, endings: IntArray) -> None:
    """Write the hash and the ending code of each of `positions` to `keys` and `endings`."""
    for row in range(len(positions)):
        position = read_position(positions[row])
        keys[row] = compute_position_key(position)
        endings[row] = _classify_ending(position)


@inner
def _classify_ending(position: Position) -> int:
    """Return the ending code of `position`, ignoring repetition."""
    if not has_legal_move(position):
        return CHECKMATE if is_in_check(position) else STALEMATE
    if is_insufficient_material(position):
        return INSUFFICIENT_MATERIAL
    return FIFTY_MOVES if position.quiet_plies >= _FIFTY_MOVES_IN_PLIES else ONGOING

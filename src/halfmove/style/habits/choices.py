"""Habits as categorical observations: the choice that a player made in a context."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from halfmove.position.sides import CAPTURE, QUIET, SideArrays, SideMoveArrays
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray

REPERTOIRE = "opening repertoire"
PIECES = "piece and pawn habits"
ENDINGS = "how games end"
ERRORS = "errors"
OPENING_PACE = "pace in the opening"
REFLEXES = "premoves and reflexes"
THINKING = "thinking time"
TIME_TROUBLE = "time trouble"
CLOCK_GROUPS = (OPENING_PACE, REFLEXES, THINKING, TIME_TROUBLE)

FINE_BINS_SECONDS = np.array(
    [*np.arange(0.05, 1.6, 0.1), 1.75, 2.05, 2.45, 3.05, 3.85, 4.95, 6.45, 8.45, 12, 17, 25, 40]
)
COARSE_BINS_SECONDS = np.array([0.15, 0.65, 1.05, 1.55, 2.55, 5.05, 12])
_CLOCK_BINS_SECONDS = np.array([2, 4, 7, 12, 20, 40])
_LOSS_BINS_CP = np.array([10, 30, 70, 150, 300])
_HASH_MULTIPLIER = np.int64(-7046029254386353131)  # odd, so that no bits are lost


class Choices(NamedTuple):
    """Observations of one habit: the index of the side, a hash of the context, and a hash of context and choice."""

    side: IntArray
    context: IntArray
    choice: IntArray


class Habit(NamedTuple):
    """A habit's group, its smoothing strength, and the function that extracts its observations."""

    group: str  # The name shown to the reader.
    prior_count: float  # The number of a player's own observations that weighs as much as the population's.
    extract_choices: Callable[[SideArrays, SideMoveArrays], Choices]


def _hash_columns(*columns: Array) -> IntArray:
    """Return a 64-bit hash of each row of `columns`."""
    state = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        state = (state ^ (state >> 29) ^ column.astype(np.int64)) * _HASH_MULTIPLIER + 1
    return state


def _build_choices(
    side: IntArray, mask: BoolArray, context_columns: list[Array], choice_columns: list[Array]
) -> Choices:
    """Return the observations of `side` where `mask` is true, hashing `context_columns` and `choice_columns`."""
    context = _hash_columns(*(column[mask] for column in context_columns))
    return Choices(side[mask], context, _hash_columns(context, *(column[mask] for column in choice_columns)))


def _build_time_choices(
    sides: SideArrays,
    moves: SideMoveArrays,
    mask: BoolArray,
    context_columns: list[Array],
    bins: FloatArray = FINE_BINS_SECONDS,
) -> Choices:
    """Return the times of the `moves` in `mask`, in `bins`, with the speed and `context_columns` as context."""
    mask = mask & ~np.isnan(moves.spent_seconds)
    return _build_choices(
        moves.side, mask, [sides.speed[moves.side], *context_columns], [np.digitize(moves.spent_seconds, bins)]
    )


def classify_phase(moves: SideMoveArrays) -> IntArray:
    """Return the phase of each of `moves`: 0 for the first six, 1 opening, 2 middlegame and 3 endgame."""
    return np.where(moves.total_material <= 30, 3, np.digitize(moves.move_index, [6, 14]))


def compute_move_distance(moves: SideMoveArrays) -> IntArray:
    """Return the Chebyshev distance in squares from origin to target for each of `moves`."""
    origin = moves.move & 63
    target = moves.move >> 6 & 63
    return np.maximum(abs(origin % 8 - target % 8), abs(origin // 8 - target // 8))


def has_ample_time(moves: SideMoveArrays) -> BoolArray:
    """Return whether each of `moves` was played with 20 seconds or more, and is not its side's first."""
    return (moves.clock_seconds >= 20) & (moves.move_index > 0)


def _make_repertoire_extractor(first_ply: int, last_ply: int) -> Callable[[SideArrays, SideMoveArrays], Choices]:
    """Return an extractor of the move chosen in each position from `first_ply` to `last_ply` inclusive."""
    return lambda _, moves: _build_choices(
        moves.side, (moves.ply >= first_ply) & (moves.ply <= last_ply), [moves.position_key], [moves.move]
    )


def _extract_set_ups(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return each side's opening moves, in the context of their colour and stage, whatever the position."""
    return _build_choices(
        moves.side,
        (moves.move_index > 1) & (moves.move_index < 16),
        [moves.ply % 2, moves.move_index // 4],
        [moves.piece, moves.move],
    )


def _extract_sequences(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return each side's opening moves, in the context of its own previous move."""
    mask = (moves.move_index > 0) & (moves.move_index < 10)
    return _build_choices(moves.side, mask, [moves.ply % 2, np.roll(moves.move, 1)], [moves.move])


def _extract_moves_after_pairs(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return each side's opening moves, in the context of its two previous moves in either order."""
    previous_pair = np.roll(moves.move, 1) + np.roll(moves.move, 2)
    return _build_choices(moves.side, (moves.move_index > 1) & (moves.move_index < 12), [previous_pair], [moves.move])


def _extract_pieces(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the piece moved, the piece captured and any check after the opening, by phase."""
    return _build_choices(
        moves.side, moves.move_index >= 8, [classify_phase(moves)], [moves.piece, moves.captured, moves.check]
    )


def _extract_target_squares(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the target square of each middlegame move from the mover's viewpoint, by piece."""
    target = (moves.move >> 6 & 63) ^ (56 * sides.colour[moves.side])  # from the mover's end of the board
    return _build_choices(moves.side, (moves.move_index >= 8) & (moves.total_material > 30), [moves.piece], [target])


def _extract_endings(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return how each finished game ended (last mover, check, material), by result and remaining time."""
    clock_bin = np.digitize(np.nan_to_num(sides.clock_seconds, nan=-1), [0, 3, 10, 40])
    ending_columns = [sides.moved_last, sides.ends_in_check, np.digitize(sides.material_balance, [-8, -4, -1, 2])]
    return _build_choices(np.arange(len(sides.score)), sides.score < 3, [sides.score, clock_bin], ending_columns)


def _extract_errors(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned centipawn loss of each evaluated move, by phase."""
    return _build_choices(
        moves.side, ~np.isnan(moves.loss_cp), [classify_phase(moves)], [np.digitize(moves.loss_cp, _LOSS_BINS_CP)]
    )


def _extract_first_move_times(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned thinking time of each side's first move, by colour and berserk."""
    return _build_time_choices(sides, moves, moves.move_index == 0, [moves.ply, sides.berserk[moves.side]])


def _extract_early_times(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned thinking times of each side's moves 2 to 7."""
    return _build_time_choices(
        sides, moves, (moves.move_index > 0) & (moves.move_index < 7), [np.minimum(moves.move_index, 3)]
    )


def _extract_book_times(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned thinking times of each side's moves 2 to 12, by position."""
    return _build_time_choices(
        sides, moves, (moves.move_index > 0) & (moves.move_index < 12), [moves.position_key], COARSE_BINS_SECONDS
    )


def _extract_forced_move_times(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned thinking times of recaptures and other forced kinds of move, played with ample time."""
    return _build_time_choices(sides, moves, has_ample_time(moves) & (moves.kind > CAPTURE), [moves.kind])


def _extract_fast_move_times(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned times of moves under 1.6 seconds, by clock, kind of move and distance."""
    is_fast = (moves.spent_seconds < 1.6) & (moves.move_index > 0)
    return _build_time_choices(
        sides,
        moves,
        is_fast,
        [moves.clock_seconds < 20, moves.kind != QUIET, np.minimum(compute_move_distance(moves), 3)],
    )


def _extract_unforced_move_times(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned thinking times of quiet moves and captures after the opening, played with ample time."""
    return _build_time_choices(
        sides,
        moves,
        has_ample_time(moves) & (moves.kind <= CAPTURE) & (moves.move_index >= 7),
        [moves.kind, classify_phase(moves)],
    )


def _extract_times_after_thinks(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned thinking times, in the context of both players' previous thinking times."""
    previous_time_bins = [
        np.digitize(np.nan_to_num(spent), [1.05, 4])
        for spent in (moves.opponent_spent_seconds, moves.previous_spent_seconds)
    ]
    return _build_time_choices(sides, moves, has_ample_time(moves), previous_time_bins, COARSE_BINS_SECONDS)


def _extract_scramble_times(sides: SideArrays, moves: SideMoveArrays) -> Choices:
    """Return the binned thinking times of moves played with under 20 seconds, by remaining time."""
    return _build_time_choices(
        sides, moves, moves.clock_seconds < 20, [np.digitize(moves.clock_seconds, _CLOCK_BINS_SECONDS)]
    )


HABITS = {
    "first_moves": Habit(REPERTOIRE, 0.8, _make_repertoire_extractor(0, 3)),
    "early_moves": Habit(REPERTOIRE, 0.8, _make_repertoire_extractor(4, 11)),
    "later_moves": Habit(REPERTOIRE, 0.8, _make_repertoire_extractor(12, 35)),
    "pairs": Habit(REPERTOIRE, 4, _extract_moves_after_pairs),
    "set_ups": Habit(REPERTOIRE, 150, _extract_set_ups),
    "sequences": Habit(REPERTOIRE, 10, _extract_sequences),
    "pieces": Habit(PIECES, 1000, _extract_pieces),
    "squares": Habit(PIECES, 1000, _extract_target_squares),
    "endings": Habit(ENDINGS, 30, _extract_endings),
    "errors": Habit(ERRORS, 300, _extract_errors),
    "first_move_time": Habit(OPENING_PACE, 15, _extract_first_move_times),
    "early_times": Habit(OPENING_PACE, 20, _extract_early_times),
    "times_in_book": Habit(OPENING_PACE, 10, _extract_book_times),
    "forced_times": Habit(REFLEXES, 30, _extract_forced_move_times),
    "hand_speed": Habit(REFLEXES, 30, _extract_fast_move_times),
    "free_times": Habit(THINKING, 50, _extract_unforced_move_times),
    "times_after_thinks": Habit(THINKING, 50, _extract_times_after_thinks),
    "scrambles": Habit(TIME_TROUBLE, 40, _extract_scramble_times),
}

"""Batches of in-game positions, each with everything known after some number of plies and nothing later."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from halfmove.board.aliases import PositionArray
from halfmove.board.lines import compute_move_facts, compute_positions_after, extract_main_lines
from halfmove.board.position import TURN_FIELD
from halfmove.position.clocks import flatten_per_ply
from halfmove.position.judgement import compute_bounded_cp
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray

POSITION_BATCH_COLUMNS = (
    "moves",
    "fen",
    "plies",
    "clocks",
    "evals_cp",
    "evals_mate",
    "base_seconds",
    "increment_seconds",
)
_PACE_MOVE_COUNT = 5
_REPETITION_LAGS = (4, 6, 8)


class PositionBatch(NamedTuple):
    """In-game positions with their context. A pair has shape [position, 2], side to move first. Unknown is NaN."""

    game: IntArray  # an index into the source games
    ply: IntArray  # the number of plies played
    positions: PositionArray  # [position, field of Position]
    pre_game_probabilities: FloatArray  # the pre-game probabilities: [position, outcome]
    mean_rating: FloatArray  # the players' mean rating
    scale: FloatArray  # an index into history.SCALES
    base_seconds: FloatArray
    increment_seconds: FloatArray
    clock_seconds: FloatArray  # pairs, in seconds
    last_drop_seconds: FloatArray  # pairs: the seconds by which that side's clock fell on its last move
    mean_drop_seconds: FloatArray  # pairs: the mean of that fall over the side's last _PACE_MOVE_COUNT moves
    repetition_count: Array  # the number of occurrences of the position in the last few moves
    eval_cp: FloatArray  # from White's side

    def select_rows(self, rows: Array) -> PositionBatch:
        """Return the entries at `rows`, which are indices or a mask."""
        columns: list[Array] = [column[rows] for column in self]
        return PositionBatch(*columns)

    @classmethod
    def concatenate(cls, batches: list[PositionBatch]) -> Self:
        """Return `batches` as one batch."""
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    def replace_positions(self, positions: PositionArray, plies: IntArray) -> PositionBatch:
        """Return a copy of this batch's first entry for each of `positions` at `plies`, with the clocks unchanged."""
        copies = self.select_rows(np.zeros(len(positions), int))
        is_turn_swapped = (positions[:, TURN_FIELD] != self.positions[0, TURN_FIELD])[:, None]

        def swap_pair(pair: FloatArray) -> FloatArray:
            return np.where(is_turn_swapped, pair[:, ::-1], pair)

        unknown = np.full(len(positions), np.nan)
        return copies._replace(
            positions=positions,
            ply=plies,
            repetition_count=np.zeros(len(positions)),
            eval_cp=unknown,
            clock_seconds=swap_pair(copies.clock_seconds),
            last_drop_seconds=swap_pair(copies.last_drop_seconds),
            mean_drop_seconds=swap_pair(copies.mean_drop_seconds),
        )


def build_position_batch(
    games: pl.DataFrame, select_mask: Callable[[IntArray, IntArray, IntArray], BoolArray]
) -> PositionBatch:
    """Return the positions of `games`, from ply 0 to the last, for which `select_mask(game, ply, ply_count)` is true.

    `games` has POSITION_BATCH_COLUMNS, `level`, `scale`, and the pre-game `p_white`, `p_draw` and `p_black`.
    """
    lines = extract_main_lines(games)
    ply_counts = np.diff(lines.offsets)
    game = np.repeat(np.arange(len(games)), ply_counts + 1)
    ply = np.arange(len(game)) - (lines.offsets[game] + game)
    selected_mask = select_mask(game, ply, ply_counts[game])
    game = game[selected_mask]
    ply = ply[selected_mask]
    last_move_index: IntArray = lines.offsets[game] + ply - 1  # the index of the move just played

    def get_lagged_values(values: Array, lag: int, default: Array | float = np.nan) -> Array:
        """Return `values` at `lag` plies before the last move, or `default` where the game is shorter."""
        return np.where(ply > lag, values[(last_move_index - lag).clip(0)] if len(values) else default, default)

    def get_game_values(name: str) -> Array:
        return games[name].cast(pl.Float64).fill_null(np.nan).to_numpy()[game]

    positions = lines.start_positions[lines.start_index[game]]
    positions[ply > 0] = compute_positions_after(lines)[last_move_index[ply > 0]]
    remaining_seconds = flatten_per_ply(games["clocks"], ply_counts)
    base_seconds = get_game_values("base_seconds")
    keys = compute_move_facts(lines).key
    start_seconds = np.where(np.isnan(get_lagged_values(remaining_seconds, 0)), np.nan, base_seconds)

    def get_clock_pairs(moves_ago: int) -> Array:
        return np.column_stack(
            [get_lagged_values(remaining_seconds, 2 * moves_ago + lag, start_seconds) for lag in (1, 0)]
        )

    clock = get_clock_pairs(0)
    move_counts = np.column_stack([ply // 2, (ply + 1) // 2]).clip(1, _PACE_MOVE_COUNT)
    return PositionBatch(
        game=game,
        ply=ply,
        positions=positions,
        pre_game_probabilities=np.column_stack([get_game_values(name) for name in ("p_white", "p_draw", "p_black")]),
        mean_rating=get_game_values("level"),
        scale=get_game_values("scale"),
        base_seconds=base_seconds,
        increment_seconds=get_game_values("increment_seconds"),
        clock_seconds=clock,
        last_drop_seconds=get_clock_pairs(1) - clock,
        mean_drop_seconds=(get_clock_pairs(_PACE_MOVE_COUNT) - clock) / move_counts,
        repetition_count=np.sum(
            [get_lagged_values(keys, lag, 0) == get_lagged_values(keys, 0, 1) for lag in _REPETITION_LAGS], axis=0
        ),
        eval_cp=get_lagged_values(
            compute_bounded_cp(
                flatten_per_ply(games["evals_cp"], ply_counts), flatten_per_ply(games["evals_mate"], ply_counts)
            ),
            0,
        ),
    )


def to_mover_viewpoint(probabilities: FloatArray, batch: PositionBatch) -> FloatArray:
    """Reorder White's win, draw and loss `probabilities` for the side to move in `batch`. It is its own inverse."""
    return np.where(batch.positions[:, TURN_FIELD, None] == 0, probabilities, probabilities[:, ::-1])

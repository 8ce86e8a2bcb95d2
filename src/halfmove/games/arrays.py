"""The history as batches of NumPy arrays, for kernels that carry each player's state from game to game."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES, SPEEDS
from halfmove.games.player_games import get_account_id
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray, to_writable_array
from halfmove.runtime.executors import create_thread_executor

# Each pool has its own rating: one for each speed, one for an unknown speed, and one for Chess960.
UNKNOWN_SPEED_POOL = len(SPEEDS)
CHESS960_POOL = len(SPEEDS) + 1
POOL_COUNT = CHESS960_POOL + 1
NO_PLAYER = -1
_BATCH_GAME_COUNT = 100_000
_MILLISECONDS_PER_DAY = 86_400_000


class GameArrays(NamedTuple):
    """History columns, shaped [game] or [game, side] with White as side 0. Missing is NaN, or -1 for integers."""

    players: IntArray  # [game, side]; an id for each account. NO_PLAYER if unknown or playing both sides
    ratings: FloatArray  # [game, side], before the game
    after: FloatArray  # [game, side], post-game ratings. NaN in correspondence, like the result
    pool: IntArray
    result: (
        FloatArray  # +1, 0 or -1 from White's side. NaN too in correspondence, where later games start before it ends
    )
    days: FloatArray  # since 1970
    timed: BoolArray  # whether `days` is this game's own start
    event: IntArray
    round: IntArray
    plies: FloatArray
    estimated: BoolArray


def count_player_ids(history: pl.DataFrame) -> int:
    """Return the length of an array that can be indexed by every player id and account id in `history`."""
    ids = pl.col("^(white|black)(_account)?$")
    return history.select(pl.max_horizontal(ids.max()).fill_null(0)).item() + 1


def iter_array_batches(history: pl.DataFrame) -> Iterator[tuple[slice, GameArrays]]:
    """Yield the slice and the arrays of each batch of `history`, converting the next batch in the background."""
    batch_slices = [slice(start, start + _BATCH_GAME_COUNT) for start in range(0, len(history), _BATCH_GAME_COUNT)]
    with create_thread_executor(1) as workers:
        yield from zip(
            batch_slices, workers.map(to_arrays, (history[batch_slice] for batch_slice in batch_slices)), strict=True
        )


def to_arrays(history: pl.DataFrame) -> GameArrays:
    """Convert `history` to writable `GameArrays`."""

    def to_int_array(column: pl.Expr, missing_value: int) -> IntArray:
        return to_writable_array(history.select(column.cast(pl.Int64).fill_null(missing_value)).to_series())

    def to_float_array(column: pl.Expr) -> FloatArray:
        return to_writable_array(history.select(column.cast(pl.Float64).fill_null(np.nan)).to_series())

    has_distinct_players = pl.col("white").ne_missing(pl.col("black"))
    has_known_end = pl.col("speed").ne_missing("correspondence")
    return GameArrays(
        players=np.column_stack(
            [
                to_int_array(pl.when(has_distinct_players).then(get_account_id(history, side)), NO_PLAYER)
                for side in SIDES
            ]
        ),
        ratings=np.column_stack([to_float_array(pl.col(f"{side}_rating")) for side in SIDES]),
        after=np.column_stack([to_float_array(pl.when(has_known_end).then(f"{side}_after")) for side in SIDES]),
        pool=to_int_array(
            pl.when("chess960").then(CHESS960_POOL).otherwise(pl.col("speed").to_physical()), UNKNOWN_SPEED_POOL
        ),
        result=to_float_array(pl.when(has_known_end).then(1 - pl.col("outcome"))),
        days=to_float_array(pl.col("time").to_physical() / _MILLISECONDS_PER_DAY),
        timed=to_writable_array(history["timed"].fill_null(False)),
        event=to_int_array(pl.col("event"), -1),
        round=to_int_array(pl.col("round"), -1),
        plies=to_float_array(pl.col("plies")),
        estimated=to_writable_array(history["estimated"].fill_null(False)),
    )

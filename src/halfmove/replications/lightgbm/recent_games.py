"""Each player's streak, last twelve rating changes and latest rating at the other speed, before each game."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import polars as pl

from halfmove.formats.schema import SPEEDS
from halfmove.games.arrays import NO_PLAYER, POOL_COUNT, GameArrays, count_player_ids, iter_array_batches
from halfmove.rating.glicko import MIN_DEVIATION, SCALE, compute_evidence, compute_expected_score
from halfmove.runtime.arrays import FloatArray, IntArray, RecordArray
from halfmove.runtime.jit import inline, kernel

FORM_GAMES = 12
BULLET = SPEEDS.index("bullet")
BLITZ = SPEEDS.index("blitz")

# `streak` counts wins in a row, or losses if negative; a draw ends either. `form` is the sum of the latest rating
# changes, in wins against an equal. `other_rating` is the blitz rating in a bullet game and the reverse, or NaN.
RECENT_DTYPE = np.dtype([(name, np.float32) for name in ("streak", "form", "other_rating")])
_STATE_DTYPE = np.dtype(  # 64 bytes: one line of the processor's cache
    [("changes", np.float32, FORM_GAMES), ("rating", np.float32)]
    + [(name, np.int32) for name in ("has_rating", "streak", "next")]
)


def iter_recent_records(
    history: pl.DataFrame, rows: IntArray, get_deviations: Callable[[IntArray], FloatArray]
) -> Iterator[tuple[IntArray, RecordArray]]:
    """Yield batches of the ascending `rows` of `history`, each with its [row, side] records from earlier games.

    `get_deviations` maps rows to [row, side] rating deviations, which scale form. NaN counts as an established rating.
    """
    state = np.zeros((POOL_COUNT, count_player_ids(history)), _STATE_DTYPE)
    rows = rows.astype(np.int64, copy=False)
    for batch_slice, games in iter_array_batches(history.head(int(rows.max(initial=0)) + 1)):
        batch_rows = rows[slice(*np.searchsorted(rows, [batch_slice.start, batch_slice.stop]))]
        out = np.empty((len(batch_rows), 2), RECENT_DTYPE)
        _update_recent_records(
            games,
            batch_rows - batch_slice.start,
            np.ascontiguousarray(get_deviations(batch_rows), np.float32),
            state,
            out,
        )
        yield batch_rows, out


@kernel
def _update_recent_records(
    games: GameArrays, rows: IntArray, deviations: FloatArray, state: RecordArray, out: RecordArray
) -> None:
    """Process `games` in order: write the records of `rows` to `out`, scaled by `deviations`, then update `state`."""
    row = 0
    for game in range(len(games.pool)):
        while row < len(rows) and rows[row] == game:
            for side in range(2):
                _write_recent_record(
                    out[row, side], state, games.pool[game], games.players[game, side], deviations[row, side]
                )
            row += 1
        for side in range(2):
            if games.players[game, side] != NO_PLAYER:
                _add_game(state[games.pool[game], games.players[game, side]], games, game, side)


@inline
def _write_recent_record(record: Any, state: RecordArray, pool: int, player: int, deviation: float) -> None:
    """Fill `record` from the `state` of `player` in `pool`, with form scaled by the rating `deviation`."""
    record["streak"] = 0
    record["form"] = 0
    record["other_rating"] = np.nan
    if player == NO_PLAYER:
        return
    player_state = state[pool, player]
    total_change = 0.0
    for index in range(FORM_GAMES):
        total_change += player_state["changes"][index]
    record["streak"] = player_state["streak"]
    record["form"] = total_change / _compute_equal_win_points(MIN_DEVIATION if math.isnan(deviation) else deviation)
    if pool in (BULLET, BLITZ) and state[BULLET + BLITZ - pool, player]["has_rating"]:
        record["other_rating"] = state[BULLET + BLITZ - pool, player]["rating"]


@inline
def _add_game(player_state: Any, games: GameArrays, game: int, side: int) -> None:
    """Update `player_state` with the result and rating change of `side` in row `game` of `games`."""
    rating_before = games.ratings[game, side]
    rating_after = games.after[game, side]
    result = (1 - 2 * side) * games.result[game]
    if math.isnan(result):
        rating_after = np.nan
    if not (math.isnan(rating_after) and math.isnan(rating_before)):
        player_state["rating"] = rating_before if math.isnan(rating_after) else rating_after
        player_state["has_rating"] = 1
    if math.isnan(result):
        return
    player_state["streak"] = result + (player_state["streak"] if player_state["streak"] * result > 0 else 0)
    change = rating_after - rating_before
    if math.isnan(change) or games.estimated[game]:  # the file has no change, so use that of an established rating
        expected = compute_expected_score(rating_before - games.ratings[game, 1 - side], MIN_DEVIATION)
        change = (result + 1 - 2 * expected) * _compute_equal_win_points(MIN_DEVIATION)
    if not math.isnan(change):
        player_state["changes"][player_state["next"]] = change
        player_state["next"] = (player_state["next"] + 1) % FORM_GAMES


@inline
def _compute_equal_win_points(deviation: float) -> float:
    """Return the rating points gained by beating an equally rated opponent when both have `deviation`."""
    information, residual = compute_evidence(0.0, deviation, 1.0)
    return SCALE * residual / ((SCALE / deviation) ** 2 + information)

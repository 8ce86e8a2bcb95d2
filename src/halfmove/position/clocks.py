"""Clock times: the time spent on each move, and berserk detection."""

from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.formats.sites import has_lichess_conventions
from halfmove.games.tags import get_tag_value
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray, compute_offsets, flatten_lists, to_writable_array
from halfmove.runtime.jit import inner, kernel

CLOCK_COLUMNS = ("clocks", "plies", "base_seconds", "increment_seconds", "site", "tournament", "tags")
_MIN_MOVES_WITHOUT_INCREMENT = 10  # Within this many moves, a clock with an increment rises at least once.


class Clocks(NamedTuple):
    """The clock times of every ply of some games, and each side's berserk flag."""

    remaining_seconds: FloatArray  # after each ply; NaN where unknown
    spent_seconds: FloatArray  # on each ply; NaN where unknown
    berserk: BoolArray  # [game, 0 for White or 1]


def read_clocks(games: pl.DataFrame) -> Clocks:
    """Return the clock times of `games`, a frame with CLOCK_COLUMNS and `fen`.

    Berserk is read from the tags or, in a game without such tags, inferred from the clocks.
    """
    ply_counts = games["plies"].fill_null(0).to_numpy()
    remaining_seconds = flatten_per_ply(games["clocks"], ply_counts)
    offsets = compute_offsets(ply_counts)
    on_lichess = games.select(has_lichess_conventions()).to_series()
    berserk_tags = games.select(_parse_berserk_tag(side) for side in SIDES)
    is_untagged = berserk_tags.select(pl.all_horizontal(pl.all().is_null())).to_series()
    may_berserk = on_lichess & games["tournament"].fill_null(False) & is_untagged
    first_mover = games["fen"].str.contains(" b ", literal=True).fill_null(False).cast(pl.Int64)
    base_seconds, increment_seconds = (
        to_writable_array(games[name].fill_null(np.nan)) for name in ("base_seconds", "increment_seconds")
    )
    clocks = Clocks(
        remaining_seconds,
        np.empty_like(remaining_seconds),
        np.array(berserk_tags.fill_null(False).to_numpy(), np.bool_, order="C"),
    )
    _fill_clocks(
        clocks,
        offsets,
        base_seconds,
        increment_seconds,
        to_writable_array(on_lichess),
        to_writable_array(may_berserk),
        to_writable_array(first_mover),
    )
    return clocks


def _parse_berserk_tag(side: str) -> pl.Expr:
    """Return an expression for whether the berserk tag of `side` is true, which is null without the tag."""
    name = f"{side.title()}Berserk"
    return (get_tag_value(name, [name]).str.to_lowercase() == "true").alias(side)


def flatten_per_ply(column: pl.Series, ply_counts: IntArray) -> FloatArray:
    """Flatten the list `column` to one float for each ply of games with `ply_counts` plies; NaN where missing."""
    values, offsets = flatten_lists(column.cast(pl.List(pl.Float64)), np.nan)
    per_ply_values = np.full(int(ply_counts.sum()), np.nan)
    per_ply_values[np.repeat(np.diff(offsets) > 0, ply_counts)] = values
    return per_ply_values


@kernel
def _fill_clocks(
    clocks: Clocks,
    offsets: IntArray,
    base_seconds: FloatArray,
    increment_seconds: FloatArray,
    on_lichess: BoolArray,
    may_berserk: BoolArray,
    first_mover: IntArray,
) -> None:
    """Write the spent times and inferred berserk flags into `clocks`. The other arrays are indexed by game."""
    for game in range(len(base_seconds)):
        for side in range(2):
            first_ply = offsets[game] + (side ^ first_mover[game])
            end = offsets[game + 1]
            if first_ply >= end:
                continue
            if may_berserk[game]:
                clocks.berserk[game, side] = _is_berserk(
                    clocks.remaining_seconds, first_ply, end, base_seconds[game], increment_seconds[game]
                )
            gain_seconds = 0.0 if clocks.berserk[game, side] else increment_seconds[game]
            previous_seconds = base_seconds[game]
            for ply in range(first_ply, end, 2):
                spent_seconds = np.rint(1000 * (previous_seconds + gain_seconds - clocks.remaining_seconds[ply])) / 1000
                # On Lichess a side's first move takes no time and earns no increment.
                is_untimed = ply == first_ply and on_lichess[game] and not np.isnan(clocks.remaining_seconds[ply])
                clocks.spent_seconds[ply], previous_seconds = (
                    0.0 if is_untimed or spent_seconds < 0 else spent_seconds,
                    clocks.remaining_seconds[ply],
                )


@inner
def _is_berserk(
    remaining_seconds: FloatArray, first_ply: int, end: int, base_seconds: float, increment_seconds: float
) -> bool:
    """Return whether the side that plays every second ply from `first_ply` to `end` went berserk.

    Berserk halves `base_seconds` and removes the increment. If the base is under 40 increments, it only removes the
    increment.
    """
    if base_seconds >= 40 * increment_seconds:
        return remaining_seconds[first_ply] < 0.75 * base_seconds
    has_gained_time = False
    for ply in range(first_ply + 2, end, 2):
        has_gained_time |= not remaining_seconds[ply] <= remaining_seconds[ply - 2]
    return end - first_ply > 2 * _MIN_MOVES_WITHOUT_INCREMENT and not has_gained_time

"""Features of the LightGBM recipes. They use only earlier games, unless a leak is explicitly enabled."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.rating.deviations import recover_deviations
from halfmove.replications.lightgbm.recent_games import iter_recent_records
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray, RecordArray

_MOVES_PER_GAME = 40
_IS_BULLET = pl.when(~pl.col("chess960") & pl.col("speed").is_in(["bullet", "blitz"])).then(pl.col("speed") == "bullet")
_MONTH = pl.col("date").dt.truncate("1mo").fill_null(pl.date(1, 1, 1))


class Leaks(NamedTuple):
    """Flags that each enable one leak of future information."""

    random_split: bool = False  # games from the scored period are trained on
    monthly_mean: bool = False  # the other speed's rating is the whole month's mean, later games included
    same_game_deviation: bool = False  # the RD is worked out from the rating change of the game being forecast


NO_LEAKS = Leaks()
ALL_LEAKS = Leaks(True, True, True)


class FeatureBuilder:
    """A builder of the recipes' features. Every `rows` argument is ascending indices into the history."""

    def __init__(self, history: pl.DataFrame) -> None:
        """Store `history` and recover its rating deviations."""
        self.history = history
        self.deviations = recover_deviations(history)

    def build_features(self, rows: IntArray, leaks: Leaks = NO_LEAKS) -> pl.DataFrame:
        """Return every recipe's features for `rows`, with the given `leaks`. An unknown value is null."""
        return pl.concat(self.iter_feature_batches(rows, leaks))

    def iter_feature_batches(self, rows: IntArray, leaks: Leaks = NO_LEAKS) -> Iterator[pl.DataFrame]:
        """Yield the features of `rows`, with the given `leaks`, in batches."""
        for batch_rows, recent in iter_recent_records(self.history, rows, partial(self.get_deviations, leaks=leaks)):
            features = self._assemble_features(batch_rows, recent, self.get_deviations(batch_rows, leaks))
            yield self.apply_monthly_means(features, batch_rows) if leaks.monthly_mean else features

    def apply_monthly_means(self, features: pl.DataFrame, rows: IntArray) -> pl.DataFrame:
        """Return the `features` of `rows` with each other-speed rating replaced by its monthly mean, which leaks."""
        means = self._get_other_speed_values(self._monthly_means, rows).astype(np.float32)
        return add_gap_columns(features.with_columns(_iter_side_columns(other=means)))

    def _assemble_features(self, rows: IntArray, recent: RecordArray, deviations: FloatArray) -> pl.DataFrame:
        """Return the feature frame of `rows`, from their [row, side] `recent` records and `deviations`."""
        other_ratings = recent["other_rating"]
        streak = recent["streak"]
        form = recent["form"]
        columns = _iter_side_columns(
            other=other_ratings, wins=streak.clip(0), losses=(-streak).clip(0), form=form, deviation=deviations
        )
        games = self.history.select("white_rating", "black_rating", "speed", "base_seconds", "increment_seconds")[rows]
        features = games.select(
            "white_rating",
            "black_rating",
            *columns,
            is_bullet=pl.col("speed") == "bullet",
            duration=pl.col("base_seconds") + _MOVES_PER_GAME * pl.col("increment_seconds").fill_null(0),
        )
        return add_gap_columns(features.cast(pl.Float32))

    def get_deviations(self, rows: IntArray, leaks: Leaks = NO_LEAKS) -> FloatArray:
        """Return the [row, side] rating deviations of `rows` under `leaks`, rounded to whole points, or NaN."""
        return (self.deviations.from_own_game if leaks.same_game_deviation else self.deviations.before)[rows].round()

    def has_both_speeds(self, rows: IntArray, leaks: Leaks = NO_LEAKS) -> BoolArray:
        """Return whether both players in each of `rows` have an other-speed rating under `leaks`.

        This is cheaper than `build_features`.
        """
        if leaks.monthly_mean:
            return np.asarray(~np.isnan(self._get_other_speed_values(self._monthly_means, rows)).any(axis=1))
        return np.asarray((self._get_other_speed_values(self._first_games, rows) < rows[:, None]).all(axis=1))

    @cached_property
    def _first_games(self) -> pl.DataFrame:
        """The index of each player's first rated game at each speed, in column `value`."""
        first_indices = self._scan_sides().group_by("player", "bullet").agg(value=pl.min("index").cast(pl.Float64))
        return first_indices.collect(engine="streaming")

    @cached_property
    def _monthly_means(self) -> pl.DataFrame:
        """Each player's mean rating at each speed in each month, in column `value`."""
        means = self._scan_sides().group_by("player", "bullet", "month").agg(value=pl.mean("rating").round())
        return means.collect(engine="streaming")

    def _scan_sides(self) -> pl.LazyFrame:
        """Return a lazy frame with a row for each rated side of a bullet or blitz game."""
        games = self.history.lazy().with_row_index("index").filter(pl.col("white").ne_missing(pl.col("black")))
        return pl.concat(
            games.select("index", player=side, rating=f"{side}_rating", bullet=_IS_BULLET, month=_MONTH)
            for side in SIDES
        ).drop_nulls()

    def _get_other_speed_values(self, values: pl.DataFrame, rows: IntArray) -> FloatArray:
        """Return each side's other-speed `value` for `rows`: [row, side], or NaN.

        `values` is keyed by player and speed, and optionally by month.
        """
        games = self.history.select(*SIDES, "chess960", "speed", "date")[rows]
        games = games.select(*SIDES, bullet=~_IS_BULLET, month=_MONTH)
        side_columns = [
            games.rename({side: "player"}).join(values, values.columns[:-1], "left", maintain_order="left")["value"]
            for side in SIDES
        ]
        return np.column_stack([column.to_numpy() for column in side_columns])


def _iter_side_columns(**pairs: FloatArray) -> Iterator[pl.Series]:
    """Yield the columns `white_X` and `black_X` for each [row, side] array X in `pairs`."""
    for name, pair in pairs.items():
        yield from (pl.Series(f"{side}_{name}", pair[:, index], nan_to_null=True) for index, side in enumerate(SIDES))


def add_gap_columns(features: pl.DataFrame) -> pl.DataFrame:
    """Return `features` with `gap` and `other_gap`: White's rating minus Black's at this speed and the other."""
    return features.with_columns(
        gap=pl.col("white_rating") - pl.col("black_rating"), other_gap=pl.col("white_other") - pl.col("black_other")
    )

"""One side of a game as a feature vector: its result, its rating, and each move's type, eval, clock and time spent.

The vector holds no move or position. Evals are from the player's viewpoint, after the move. The rating is the one in
the file, a flaw that is reproduced on purpose: a rating identifies a player without describing a style, and chess.com's
includes the game's result.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.formats.schema import RESULTS
from halfmove.position.clocks import flatten_per_ply, read_clocks
from halfmove.position.judgement import JUDGEMENTS, classify_drops, compute_bounded_cp, compute_win_percent_drops
from halfmove.runtime.arrays import FloatArray

RESULT, ELO, MOVE_TYPE, EVAL, CLOCK, TIME_SPENT = FAMILIES = (
    "Result",
    "Elo",
    "Move type",
    "Eval",
    "Clock",
    "Time spent",
)
ORDINAL, ONE_HOT, COUNTS, DROP, NO_TYPES = ENCODINGS = ("Ordinal, 0 to 3", "One-hot", "Counts", "Raw drop", "None")
FAMILIES_BY_SOURCE = {"ratings": (ELO,), "evals": (MOVE_TYPE, EVAL), "clocks": (CLOCK, TIME_SPENT)}
MAX_MOVES = 150  # one endless game would otherwise widen every row
NINE_FEATURES_LAST_MOVE = 12  # the last move that the published nine features use


class Feature(NamedTuple):
    """One column of the feature vector: a family and a move number."""

    family: str
    move: int = 0  # the side's own count from 1, or 0 for the whole game

    @property
    def name(self) -> str:
        """The display name, such as "Eval 3"."""
        return f"{self.family} {self.move}" if self.move else self.family


NINE_FEATURES = (Feature(ELO), *(Feature(EVAL, move) for move in range(1, 8)), Feature(CLOCK, NINE_FEATURES_LAST_MOVE))


class SideMeasurements(NamedTuple):
    """`result` and `elo` are [side], and the other fields [side, move]. NaN is unknown, or after the game's end."""

    result: FloatArray  # 1, 0.5 or 0
    elo: FloatArray
    win_percent_drop: FloatArray  # in points of winning chances
    eval_cp: FloatArray
    clock_seconds: FloatArray  # seconds left after the move
    spent_seconds: FloatArray


def count_vector_moves(table: pl.DataFrame) -> int:
    """Return the moves in the longest game of `table`, clipped to the range that a feature vector supports."""
    return int(
        np.clip((table["plies"].fill_null(0).to_numpy().max(initial=0) + 1) // 2, NINE_FEATURES_LAST_MOVE, MAX_MOVES)
    )


def measure_sides(table: pl.DataFrame, move_count: int) -> SideMeasurements:
    """Return the measurements of the first `move_count` moves of each side in `table`.

    `table` has a row for each side, with `colour`, both ratings, and the result, FEN, plies, evals and clocks.
    """
    plies = table["plies"].fill_null(0).to_numpy().astype(np.int64)
    colours = table["colour"].to_numpy()
    side_indices = np.repeat(np.arange(len(table)), plies)
    ply_indices = np.arange(len(side_indices)) - (np.cumsum(plies) - plies)[side_indices]
    black_starts = table["fen"].str.contains(" b ", literal=True).fill_null(False).to_numpy()
    mover = (ply_indices + black_starts[side_indices]) % 2
    player_move_mask = (mover == colours[side_indices]) & (ply_indices < 2 * move_count)

    def scatter_by_move(values: FloatArray) -> FloatArray:
        matrix = np.full((len(table), move_count), np.nan, np.float32)
        matrix[side_indices[player_move_mask], ply_indices[player_move_mask] // 2] = values[player_move_mask]
        return matrix

    white_cp = compute_bounded_cp(
        flatten_per_ply(table["evals_cp"], plies), flatten_per_ply(table["evals_mate"], plies)
    )
    drops = compute_win_percent_drops(white_cp, mover, ply_indices, table["fen"].is_null().to_numpy()[side_indices])
    clocks = read_clocks(table)
    white_score = table["result"].replace_strict(RESULTS, [1.0, 0.5, 0.0], default=None).to_numpy().astype(float)
    white_elo, black_elo = (table[name].cast(pl.Float64).to_numpy() for name in ("white_elo", "black_elo"))
    return SideMeasurements(
        np.where(colours == 0, white_score, 1 - white_score),
        np.where(colours == 0, white_elo, black_elo),
        *map(scatter_by_move, (drops, (1 - 2 * mover) * white_cp, clocks.remaining_seconds, clocks.spent_seconds)),
    )


def list_all_features(move_count: int) -> list[Feature]:
    """Return the features of the full vector for `move_count` moves."""
    move_features = (
        Feature(family, move) for move in range(1, move_count + 1) for family in (MOVE_TYPE, EVAL, CLOCK, TIME_SPENT)
    )
    return [Feature(RESULT), Feature(ELO), *move_features]


def exclude_families(features: Sequence[Feature], *families: str) -> list[Feature]:
    """Return the `features` that belong to none of `families`."""
    return [feature for feature in features if feature.family not in families]


def build_feature_vectors(measurements: SideMeasurements, features: Sequence[Feature]) -> FloatArray:
    """Return `features` from `measurements` as a float32 [side, feature] matrix, with move types coded 0 to 3."""
    result, elo, _, *move_arrays = measurements
    by_family = dict(
        zip(FAMILIES, (result[:, None], elo[:, None], _classify_moves(measurements), *move_arrays), strict=True)
    )
    return np.column_stack([by_family[feature.family][:, max(feature.move - 1, 0)] for feature in features]).astype(
        np.float32
    )


def encode_move_types(measurements: SideMeasurements, encoding: str) -> FloatArray:
    """Return the move types of `measurements` as a [side, column] matrix in `encoding`, one of ENCODINGS."""
    types = _classify_moves(measurements)
    flags = [types == code for code in range(1, len(JUDGEMENTS) + 1)]
    columns = {
        ORDINAL: types,
        ONE_HOT: np.hstack([np.where(np.isnan(types), np.nan, flag) for flag in flags]),
        COUNTS: np.column_stack([flag.sum(axis=1) for flag in flags]),
        DROP: measurements.win_percent_drop,
        NO_TYPES: types[:, :0],
    }
    return columns[encoding].astype(np.float32)


def find_missing_sources(measurements: SideMeasurements) -> list[str]:
    """Return the keys of FAMILIES_BY_SOURCE for which most sides in `measurements` have no value."""
    sources = measurements.elo[:, None], measurements.eval_cp, measurements.clock_seconds
    missing_counts = [np.isnan(values).all(axis=1).sum() for values in sources]
    return [
        name
        for name, count in zip(FAMILIES_BY_SOURCE, missing_counts, strict=True)
        if 2 * count > len(measurements.elo)
    ]


def filter_supported_features(features: Sequence[Feature], missing_sources: Sequence[str]) -> list[Feature]:
    """Return the `features` that depend on none of `missing_sources`."""
    return exclude_families(features, *(family for name in missing_sources for family in FAMILIES_BY_SOURCE[name]))


def _classify_moves(measurements: SideMeasurements) -> FloatArray:
    """Return the type of each move in `measurements`, from 0 (normal) to 3 (blunder), or NaN if unknown."""
    return np.where(np.isnan(measurements.win_percent_drop), np.nan, classify_drops(measurements.win_percent_drop))

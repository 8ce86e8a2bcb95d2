"""Pre-game features of the default model, computed from earlier games only."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.forecast.result import (
    COLOUR_REASON,
    FORM_REASON,
    HABITS_REASON,
    MEETINGS_REASON,
    RATINGS_REASON,
    SKILL_REASON,
    SPEEDS_REASON,
)
from halfmove.forecast.skill.records import RECORD_DTYPE, compute_pre_game_records, create_record_state, find_rematches
from halfmove.formats.schema import SPEEDS as SPEED_NAMES
from halfmove.games.arrays import UNKNOWN_SPEED_POOL, GameArrays, count_player_ids, iter_array_batches
from halfmove.rating.skill import SkillSettings, create_player_states, filter_skills
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray, RecordArray
from halfmove.runtime.executors import create_thread_executor
from halfmove.runtime.progress import show_progress
from halfmove.stats.davidson import Design

_LEVEL_UNIT = 400
_DEFAULT_DURATION_SECONDS = 300
_SECONDS_BY_SPEED = {"ultrabullet": 15, "bullet": 60, "blitz": 300, "rapid": 900, "classical": 6600}
_DURATION_SECONDS = (
    (pl.col("base_seconds") + 40 * pl.col("increment_seconds")).fill_null(_DEFAULT_DURATION_SECONDS).clip(10, 20_000)
)

# The reason under which each feature's difference is reported, if it is not HABITS_REASON.
_REASON_BY_FEATURE = {
    **dict.fromkeys(["skill_over_rating", "usual_rating", "peak_rating", "bias"], SKILL_REASON),
    **dict.fromkeys(["form", "session_score", "streak", "last_result", "last_surprise", "last_no_show"], FORM_REASON),
    **dict.fromkeys(["other_speed", "has_other_speed", "other_speed_by_sd"], SPEEDS_REASON),
    "head_to_head": MEETINGS_REASON,
}
CUSTOM_FEATURE_PREFIX = "own:"  # starts the name of a feature that the user gave
CURVE_ONLY_FEATURES = ("rated", "speed", "mean_rating", "estimated")  # inputs of the rating curve only
RATING_POINT_FEATURES = ("skill_over_rating", "form")  # expected to weigh about as much as the rating gap


class Features(NamedTuple):
    """Feature arrays by name: `sides` are [game, side] and `games` are [game]. Saved models rely on their order."""

    sides: dict[str, Array]
    games: dict[str, Array]

    def take_rows(self, rows: IntArray) -> Features:
        """Return the features of the games at `rows`."""
        return Features(*({name: values[rows] for name, values in group.items()} for group in self))

    def iter_speed_masks(self) -> Iterator[tuple[str | None, BoolArray]]:
        """Yield each speed that occurs, or None for an unknown speed, with a mask of its games."""
        pools = np.minimum(self.games["speed"], UNKNOWN_SPEED_POOL)
        return (((*SPEED_NAMES, None)[pool], pools == pool) for pool in np.unique(pools))

    def is_history_missing(self) -> BoolArray:
        """Return a mask of games between two new players, or with one new player and estimated ratings.

        The second case is typical of a chess.com export.
        """
        new_player_mask = self.sides["experience"] == 0
        return np.asarray(new_player_mask.all(axis=1) | new_player_mask.any(axis=1) & self.games["estimated"])

    def build_win_terms(self) -> dict[str, tuple[str, FloatArray]]:
        """Return each regressor of the win log odds by name, with its reason label. The curve's two come first."""
        win_log_odds = self.games["lead"]
        level = self.games["level"]
        sides = self.sides
        return {
            "gap": (RATINGS_REASON, self.games["gap"]),
            "one": (COLOUR_REASON, np.ones(len(win_log_odds))),
            "colour_habits": (COLOUR_REASON, sides["colour_habit"].sum(axis=1)),
            "wide_lead": (RATINGS_REASON, win_log_odds * np.abs(win_log_odds)),
            "lead_at_level": (RATINGS_REASON, win_log_odds * level),
            "lead_by_sd": (RATINGS_REASON, win_log_odds * sides["sd"].mean(axis=1) / 100),
            "lead_when_tired": (RATINGS_REASON, win_log_odds * sides["in_a_row"].mean(axis=1)),
            "lead_by_habit": (HABITS_REASON, win_log_odds * sides["favourite_habit"].sum(axis=1)),
            **{
                name: (_REASON_BY_FEATURE.get(name, HABITS_REASON), values[:, 0] - values[:, 1])
                for name, values in sides.items()
            },
            **{name: (HABITS_REASON, values) for name, values in self.get_custom_features().items()},
        }

    def get_custom_features(self) -> dict[str, FloatArray]:
        """Return the features that the user supplied, by prefixed name."""
        return {name: values for name, values in self.games.items() if name.startswith(CUSTOM_FEATURE_PREFIX)}

    def build_draw_terms(self) -> dict[str, FloatArray]:
        """Return each regressor of the draw log odds by name."""
        win_log_odds = self.games["lead"]
        level = self.games["level"]
        game_terms = {
            "one": np.ones(len(win_log_odds)),
            "level": level,
            "level_squared": level**2,
            "lead": np.abs(win_log_odds),
        }
        side_terms = {name: values.sum(axis=1) for name, values in self.sides.items()}
        return game_terms | {"duration": self.games["duration"]} | side_terms | self.get_custom_features()

    def build_design(self) -> Design:
        """Return the design matrices of the linear model."""
        win_columns = [values for _, values in self.build_win_terms().values()]
        return Design(np.column_stack(win_columns), np.column_stack(list(self.build_draw_terms().values())))

    def build_tree_matrix(self, logits: FloatArray) -> FloatArray:
        """Return the float32 [game, column] input of the trees, starting with the linear model's `logits`."""
        side_columns = [column for values in self.sides.values() for column in (*values.T, values[:, 0] - values[:, 1])]
        game_columns = [values for name, values in self.games.items() if name not in CURVE_ONLY_FEATURES]
        return np.stack([logits[:, 0], logits[:, 1], *game_columns, *side_columns], axis=1, dtype=np.float32)


def build_curve_design(gaps: FloatArray) -> Design:
    """Return the rating curve's design for `gaps`. Its weights are the slope, White's edge in log odds, and ln k."""
    intercept = np.ones(len(gaps))
    return Design(np.column_stack([gaps, intercept]), intercept[:, None])


def impute_time_controls(history: pl.DataFrame) -> pl.DataFrame:
    """Return `history` with each missing time control replaced by the default for its speed.

    Outside Lichess and chess.com, a game with no speed counts as classical.
    """
    seconds_by_speed = pl.col("speed").cast(pl.String).replace_strict(_SECONDS_BY_SPEED, default=None)
    default_seconds = pl.coalesce(
        seconds_by_speed, pl.when(pl.col("scale") == "other").then(_SECONDS_BY_SPEED["classical"])
    )
    if not history["base_seconds"].has_nulls():
        return history
    return history.with_columns(
        pl.col("base_seconds").fill_null(default_seconds.cast(pl.Float32)), pl.col("increment_seconds").fill_null(0)
    )


def build_features(history: pl.DataFrame, rows: IntArray, settings: SkillSettings, default_rating: float) -> Features:
    """Return the features of the ascending `rows` of `history`, from a skill filter with `settings`.

    `default_rating` replaces a missing rating.
    """
    batches = list(iter_feature_batches(history, rows, settings, default_rating))

    def concatenate_groups(groups: list[dict[str, Array]]) -> dict[str, Array]:
        return {name: np.concatenate([group.pop(name) for group in groups]) for name in list(groups[0])}

    return Features(
        concatenate_groups([batch.sides for batch in batches]), concatenate_groups([batch.games for batch in batches])
    )


def iter_feature_batches(
    history: pl.DataFrame, rows: IntArray, settings: SkillSettings, default_rating: float
) -> Iterator[Features]:
    """Yield the features of the ascending `rows`, one batch of `history` at a time.

    `settings` configure the skill filter, and `default_rating` replaces a missing rating. The user's features are read
    from additional columns of `history`.
    """
    history = history.head(int(rows[-1]) + 1)
    requested_mask = np.zeros(len(history), np.bool_)
    requested_mask[rows] = True
    custom_names = [name for name in history.columns if name.startswith(CUSTOM_FEATURE_PREFIX)]
    player_states = create_player_states(count_player_ids(history))
    records = create_record_state(count_player_ids(history), find_rematches(history))

    def filter_batch(batch: tuple[slice, GameArrays]) -> tuple[slice, GameArrays, RecordArray]:
        return *batch, filter_skills(batch[1], settings, default_rating, player_states)

    # One thread, so that the filter takes the batches in order. It runs a batch ahead of the records.
    with show_progress("Following the players", len(history)) as advance, create_thread_executor(1) as workers:
        for batch_slice, games, filter_states in workers.map(filter_batch, iter_array_batches(history)):
            batch_mask = requested_mask[batch_slice]
            record = compute_pre_game_records(games, filter_states["chances"], batch_mask, records)
            if len(record):
                features = _assemble_features(games, batch_mask, filter_states[batch_mask], record, default_rating)
                seconds = (
                    history[batch_slice].select(_DURATION_SECONDS.filter(pl.Series(batch_mask))).to_series().to_numpy()
                )
                extra_features = {"duration": np.log(seconds / _DEFAULT_DURATION_SECONDS)}
                extra_features |= {name: history[name][batch_slice].to_numpy()[batch_mask] for name in custom_names}
                yield features._replace(games=features.games | extra_features)
            advance(batch_slice.stop)


def _assemble_features(
    games: GameArrays, requested_mask: BoolArray, filter_states: RecordArray, record: RecordArray, default_rating: float
) -> Features:
    """Return the features of the `games` in `requested_mask`, from their `filter_states` and pre-game `record`.

    `default_rating` replaces a missing rating, and is the origin of the `level` feature.
    """
    ratings = np.nan_to_num(games.ratings[requested_mask], nan=default_rating)
    probabilities = filter_states["chances"]
    side_features = {name: filter_states[name].astype(np.float32) for name in ("form", "bias", "sd")}
    side_features["skill_over_rating"] = (filter_states["skill"] - ratings).astype(np.float32)
    side_features |= {name: record[name].copy() for name in RECORD_DTYPE.names or ()}
    side_features["other_speed_by_sd"] = side_features["other_speed"] * side_features["sd"] / 100
    game_features = {
        "gap": ratings[:, 0] - ratings[:, 1],
        "lead": np.log(probabilities[:, 0] / probabilities[:, 2]) / 2,
        "level": (filter_states["skill"].mean(axis=1) - default_rating) / _LEVEL_UNIT,
        "round": games.round[requested_mask].astype(np.float32),
        "speed": games.pool[requested_mask],
        "mean_rating": games.ratings[requested_mask].mean(axis=1),
        "estimated": games.estimated[requested_mask],
        "rated": ~np.isnan(games.ratings[requested_mask]).any(axis=1),
    }
    return Features(side_features, game_features)

"""Export the model's features as a frame, and validate the columns that a user adds to it."""

from collections.abc import Mapping
from typing import Unpack

import polars as pl

from halfmove.forecast.skill.features import CUSTOM_FEATURE_PREFIX, build_features
from halfmove.forecast.skill.records import RECORD_DTYPE
from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.frames import to_polars
from halfmove.games.loading import open_games
from halfmove.games.predictions import find_selected_indices
from halfmove.rating.skill import SkillSettings
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import ArrowStream, Options, Source

type Frame = pl.DataFrame | pl.LazyFrame | ArrowStream
_DEFAULT_RATING = 1500.0
_HEADER_COLUMNS = ("game_id", "event", "round", *SIDES, "white_title", "black_title", "result")
_PRE_GAME_COLUMNS = ("date", "speed", "base_seconds", "increment_seconds", "white_rating", "black_rating", "estimated")
_SIDE_FEATURES = ("form", "bias", "sd", "skill_over_rating", *(RECORD_DTYPE.names or ()), "other_speed_by_sd")
_BUILT_IN_COLUMNS = {
    "game",
    "started_at",
    "gap",
    "lead",
    "level",
    "duration",
    "rated",
    *_HEADER_COLUMNS,
    *_PRE_GAME_COLUMNS,
    *(f"{s}_{name}" for s in SIDES for name in _SIDE_FEATURES),
}
_POST_GAME_COLUMNS = ("plies", "ended_at", "white_rating_diff", "black_rating_diff", "white_elo", "black_elo", "score")


def features(games: Source | Games, **options: Unpack[Options]) -> pl.DataFrame:
    """Return the default model's features, with a row for each selected game in time order.

    Add your own columns and pass the frame to `train` and `score` as `features`. They match its rows by `game`.

    Args:
        games: Games to describe: a path, a store or a frame.
        **options: Options that read and filter `games`, as for `halfmove.load`.

    Returns:
        A frame with `game`, the players, the `result`, and features computed from earlier games only.

    Raises:
        HalfmoveError: If `games` cannot be read, or no game is selected.

    Example:
        >>> frame = halfmove.forecast.features(games)
        >>> {"game", "gap", "white_form"} <= set(frame.columns)
        True
    """
    opened_games = open_games(games, **options)
    rows = find_selected_indices(opened_games)
    selected_history = opened_games.history[rows]
    model_features = build_features(opened_games.history, rows, SkillSettings(), _DEFAULT_RATING)
    side_columns = {
        f"{side}_{name}": model_features.sides[name][:, colour]
        for name in _SIDE_FEATURES
        for colour, side in enumerate(SIDES)
    }
    game_columns = {name: model_features.games[name] for name in ("gap", "lead", "level", "duration")}
    headers = opened_games.table.fetch_rows(selected_history["row"], (*_HEADER_COLUMNS, "started_at"))
    headers = headers.select(opened_games.table.get_game_number(pl.col("row")), pl.exclude("row"))
    headers = headers.with_columns(
        opened_games.players.gather(selected_history[side]).fill_null(headers[side]).alias(side) for side in SIDES
    )
    return headers.hstack(selected_history.select(*_PRE_GAME_COLUMNS, "rated")).with_columns(
        **game_columns, **side_columns
    )


def compute_custom_feature_means(features: Frame, games: Games) -> dict[str, float]:
    """Return the mean of each user-added column of `features` over the selected `games`, to impute missing values."""
    frame = _validate_features(features, games)
    selected = games.history.select(games.table.get_game_number(pl.col("row").filter("selected")))
    custom_columns = frame.join(selected, on="game", how="semi", maintain_order="left").drop(
        _BUILT_IN_COLUMNS, strict=False
    )
    if not custom_columns.width:
        raise HalfmoveError("`features` has no feature of your own. Add a column to halfmove.forecast.features().")
    leaking_columns = set(custom_columns.columns) & set(_POST_GAME_COLUMNS)
    if leaking_columns:
        raise HalfmoveError(
            f"{min(leaking_columns)} may hold how the game ended, so it would leak. Drop it from the features."
        )
    means = _to_finite_floats(custom_columns).mean().row(0, named=True)
    empty_columns = [name for name, mean in means.items() if mean is None]
    if empty_columns:
        raise HalfmoveError(
            f"The feature {empty_columns[0]!r} has no value in the selected games. Drop it, or fill it in."
        )
    return means


def add_custom_features(games: Games, features: Frame | None, means: Mapping[str, float]) -> pl.DataFrame:
    """Return the history of `games`, plus each column of `features` that `means` names, imputed with its mean."""
    if not means:
        return games.history
    frame = None if features is None else _validate_features(features, games)
    if frame is None or not set(means) <= set(frame.columns):
        raise HalfmoveError(f"The model learnt from your own features ({', '.join(means)}). Give them as features=.")
    custom_columns = _to_finite_floats(frame[list(means)]).with_columns(frame["game"])
    joined = games.history.select("selected", games.table.get_game_number(pl.col("row"))).join(
        custom_columns.with_columns(_found=True), on="game", how="left", maintain_order="left"
    )
    missing_count = joined.filter("selected")["_found"].null_count()
    if missing_count:
        raise HalfmoveError(
            f"The features lack {missing_count:,} of the selected games. Make them for all, with null where unknown."
        )
    return games.history.hstack(
        [joined[name].fill_null(mean).alias(CUSTOM_FEATURE_PREFIX + name) for name, mean in means.items()]
    )


def _validate_features(features: Frame, games: Games) -> pl.DataFrame:
    """Return `features` as a frame, after checking that `game` is unique and that its rows match `games`."""
    frame = to_polars(features)
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame) or "game" not in frame.collect_schema():
        raise HalfmoveError("The features need the column `game`. Start from halfmove.forecast.features.")
    frame = frame.lazy().with_columns(pl.col("game").cast(pl.UInt32, strict=False)).collect()
    if frame["game"].is_duplicated().any():
        raise HalfmoveError("The features have several rows for one game. Check the join that made them.")
    rows = frame["game"]
    if games.table.game_numbers is not None:  # a frame from `load`, which may hold only some of the games of `frame`
        indices = games.table.game_numbers.to_frame("game").with_row_index("row")
        frame = frame.filter(pl.col("game").is_in(games.table.game_numbers.implode()))
        rows = frame.select("game").join(indices, on="game", maintain_order="left")["row"]
    shared_columns = [name for name in ("game_id", "event", "round", "result") if name in frame]
    if shared_columns:
        actual_headers = frame.select(shared_columns).cast(pl.String)
        expected_headers = games.table.fetch_rows(rows, shared_columns).drop("row")
        if not actual_headers.equals(expected_headers):
            raise HalfmoveError("The features are of other games. Make them from the same files, in the same order.")
    return frame


def _to_finite_floats(columns: pl.DataFrame) -> pl.DataFrame:
    """Return the numeric or boolean `columns` as Float64, with non-finite values replaced by null."""
    for name, dtype in columns.schema.items():
        if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
            raise HalfmoveError(
                f"The feature {name!r} is {dtype}. Give numbers or true and false, as to_dummies makes."
            )
    return columns.cast(pl.Float64).select(pl.when(pl.all().is_finite()).then(pl.all()))

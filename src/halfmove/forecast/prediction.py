"""Forecast one game that has not been played yet.

Two ratings need only the rating curve, so modules that load Numba are imported lazily.
"""

import datetime
import logging
import re
from typing import Any, Unpack

import numpy as np
import polars as pl

from halfmove.forecast.model import Model, ScaleModel, load_model, select_scale_model
from halfmove.forecast.result import COLOUR_REASON, RATINGS_REASON, Prediction
from halfmove.formats.schema import SIDES
from halfmove.games.player_games import scan_player_games
from halfmove.games.scales import DEFAULT_SCALE, SCALES, check_scale
from halfmove.models.speed_curves import SpeedCurve, get_default_curve, get_speed_curve, resolve_speed
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.limits import MAX_RATING
from halfmove.runtime.options import Options, Scale, Source, StrPath, has_any_option
from halfmove.runtime.text import SCALE_NAMES
from halfmove.stats.davidson import compute_probabilities
lazy from halfmove.forecast.inference import predict_games
lazy from halfmove.forecast.skill.features import impute_time_controls
lazy from halfmove.forecast.skill.model import SkillForecaster
lazy from halfmove.games.collection import Games
lazy from halfmove.games.loading import open_games
lazy from halfmove.games.predictions import find_selected_indices
lazy from halfmove.games.selection import parse_selection

_DEFAULT_BASE_SECONDS = {"ultrabullet": 15, "bullet": 60, "blitz": 300, "rapid": 600, "classical": 1800}
_ONE_DAY = datetime.timedelta(days=1)
# false for the game being forecast
_FALSE_FLAGS = ("estimated", "timed", "chess960", "post_game", "white_bot", "black_bot")
_logger = logging.getLogger("halfmove")


def predict(
    white: str | int,
    black: str | int,
    games: Source | Games | None = None,
    *,
    model: StrPath | Model | None = None,
    scale: Scale | None = None,
    **options: Unpack[Options],
) -> Prediction:
    """Forecast a game between two players of `games`, two ratings, or one of each.

    The game takes place on the day after `games` end, at the given `speed` or else the one that the players play most.

    Args:
        white: White's name in `games`, or a rating.
        black: Black's name in `games`, or a rating.
        games: The players' earlier games: a path, a store or a frame. Required if a player is named.
        model: A model or its directory, or None for the default model.
        scale: The rating scale: "lichess", "chesscom" or "other". Defaults to that of `games`, or else "lichess".
        **options: Options that read and filter `games`, as for `halfmove.load`. `speed` also sets the game's speed.

    Returns:
        The probability of each result, and the reasons in rating points.

    Raises:
        HalfmoveError: If a player is unknown or plays both sides, a rating is out of range, or the model needs the
            user's features.

    Example:
        >>> prediction = halfmove.forecast.predict(1700, 1500, speed="blitz")
        >>> prediction.p_white > prediction.p_black
        True
    """
    check_scale(scale)
    loaded_model = load_model(model)
    (opened_games, history, speeds) = _open_history(games, options)
    if loaded_model.own_features:
        raise HalfmoveError("The model needs your own features. Add the game with no result, and use forecast.score.")
    player_ids, ratings = zip(
        *(_resolve_player_or_rating(str(name_or_rating), opened_games) for name_or_rating in (white, black)),
        strict=True,
    )
    named_player_ids = [player for player in player_ids if player is not None]
    if len(named_player_ids) == 2 and named_player_ids[0] == named_player_ids[1]:
        raise HalfmoveError(f"{white} cannot play both sides. Name two players.")

    if named_player_ids:
        game = _build_typical_game(history, named_player_ids, scale)
    elif len(speeds) > 1:
        raise HalfmoveError(f"A game cannot be {' and '.join(speeds)}. Give one speed.")
    else:
        game = {"speed": speeds[0] if speeds else None, "scale": scale or _infer_scale(loaded_model, history)}
        game["base_seconds"] = _DEFAULT_BASE_SECONDS.get(game["speed"])
    for side, name_or_rating, player, rating in zip(SIDES, (white, black), player_ids, ratings, strict=True):
        account_and_rating = (
            (None, rating) if player is None else _find_latest_rating(history, player, game, str(name_or_rating))
        )
        game[side] = player
        (game[f"{side}_account"], game[f"{side}_rating"]) = account_and_rating

    scale_model = select_scale_model(loaded_model, game["scale"], game["white_rating"] is not None)
    if model is None and not named_player_ids:
        curve: SpeedCurve | None = _select_default_curve(game)
    else:
        curve = _select_speed_curve(scale_model, game["speed"], game["scale"], is_speed_requested=bool(speeds))
    if curve and not named_player_ids:
        probabilities, reasons = _predict_from_curve(curve, game["white_rating"], game["black_rating"])
    else:
        probabilities, reasons = _predict_from_features(
            loaded_model, scale_model, history if named_player_ids else None, game
        )
    names = [
        opened_games.players[player_id] if opened_games and player_id is not None else str(given_rating)
        for player_id, given_rating in zip(player_ids, ratings, strict=True)
    ]
    prediction_fields = {name: game[name] for name in ("white_rating", "black_rating", "speed", "scale")}
    prediction_fields |= dict(
        zip(("white", "black", "p_white", "p_draw", "p_black"), names + probabilities, strict=True)
    )
    return Prediction(**prediction_fields, reasons=dict(sorted(reasons.items(), key=lambda item: -abs(item[1]))))


def _open_history(games: Source | Games | None, options: Options) -> tuple[Games | None, pl.DataFrame, tuple[str, ...]]:
    """Open `games` with `options`, and return them, their history to the last selected game, and the chosen speeds."""
    if games is None and not has_any_option(options):
        return None, pl.DataFrame(), ()
    speeds = parse_selection(options).speeds
    if games is None:
        return None, pl.DataFrame(), speeds
    opened_games = open_games(games, **options)
    return opened_games, opened_games.history.head(int(find_selected_indices(opened_games)[-1]) + 1), speeds


def _predict_from_curve(
    curve: SpeedCurve, white_rating: int, black_rating: int
) -> tuple[list[float], dict[str, float]]:
    """Return the outcome probabilities and reasons that `curve` gives for `white_rating` against `black_rating`."""
    strength_ratio, draw_weight, _ = np.exp(
        curve.compute_logits(white_rating - black_rating, (white_rating + black_rating) / 2)
    ).tolist()
    return list(compute_probabilities(strength_ratio, draw_weight)), {
        RATINGS_REASON: float(white_rating - black_rating),
        COLOUR_REASON: curve.edge / curve.slope,
    }


def _predict_from_features(
    model: Model, scale_model: ScaleModel, history: pl.DataFrame | None, game: dict[str, Any]
) -> tuple[list[float], dict[str, float]]:
    """Return the outcome probabilities and reasons for `game` after `history`, by `scale_model` of `model`."""
    if history is None:
        history = open_games(pl.DataFrame(schema=dict.fromkeys((*SIDES, "result"), pl.String))).history
    game = game | dict.fromkeys(_FALSE_FLAGS, False) | {"selected": True}
    row = pl.DataFrame([{name: game.get(name) for name in history.columns}], history.schema)
    last_row = np.array([len(history)])
    history = pl.concat([history, row], rechunk=False)
    probabilities = predict_games(model, history, last_row).probabilities[0].astype(float)
    if not scale_model.curve:
        return (probabilities / probabilities.sum()).tolist(), {}
    forecaster = SkillForecaster.from_files(scale_model.files)
    *_, features = forecaster.iter_feature_batches(impute_time_controls(history) if model.adapts else history, last_row)
    white_log_ratio, _, black_log_ratio = np.log(probabilities / forecaster.predict_probabilities(features)[0])
    return (probabilities / probabilities.sum()).tolist(), forecaster.compute_reasons(
        features, float(white_log_ratio - black_log_ratio) / 2
    )


def _select_default_curve(game: dict[str, Any]) -> SpeedCurve:
    """Return the default curve for two bare ratings, and set the speed of `game` to that curve's if it has none."""
    speed = resolve_speed(game["scale"], game["speed"])
    if game["speed"] not in (None, speed):
        _logger.warning(
            f"There is no curve for {game['speed']} in {SCALE_NAMES[game['scale']]} ratings. Using {speed}."
        )
    game["speed"] = game["speed"] or speed
    return get_default_curve(game["scale"], speed, (game["white_rating"] + game["black_rating"]) / 2)


def _select_speed_curve(
    scale_model: ScaleModel, speed: str | None, scale: str, is_speed_requested: bool
) -> SpeedCurve | None:
    """Return the curve of `scale_model` for `speed`, or else its overall curve, or None if it has no curves.

    If `is_speed_requested` and that speed has no curve, log a warning that names `scale`.
    """
    if scale_model.curve and speed and speed not in scale_model.speed_curves and is_speed_requested:
        _logger.warning(
            f"The model has no curve for {speed} in {SCALE_NAMES[scale]} ratings, and uses that of all its games. "
            f"Train one on {speed} games."
        )
    return get_speed_curve(scale_model.speed_curves, speed) or (
        SpeedCurve(*scale_model.curve) if scale_model.curve else None
    )


def _resolve_player_or_rating(name_or_rating: str, games: Games | None) -> tuple[int | None, int | None]:
    """Return (player id, None) if `name_or_rating` is a player of `games`, or (None, rating) if it is a rating."""
    if re.fullmatch(r"-?[0-9]+(\.[0-9]*)?", name_or_rating) and not (games and name_or_rating in games.players):
        if not 1 <= float(name_or_rating) <= MAX_RATING:
            raise HalfmoveError(f"{name_or_rating} is no rating. Give one from 1 to {MAX_RATING:,}, or a name.")
        return None, round(float(name_or_rating))
    if games is None:
        raise HalfmoveError(f"{name_or_rating!r} is not a rating, and a name needs that player's games. Pass `games`.")
    return games.get_player_id(name_or_rating), None


def _infer_scale(model: Model, history: pl.DataFrame) -> str:
    """Return the most common rating scale of the selected games in `history`, or else the default of `model`."""
    if len(history):
        return str(history["scale"].filter(history["selected"]).mode().sort()[0])
    return DEFAULT_SCALE if DEFAULT_SCALE in model.scale_models else next(iter(model.scale_models))


def _build_typical_game(history: pl.DataFrame, player_ids: list[int], scale: str | None) -> dict[str, Any]:
    """Return the fields of the type of game that `player_ids` all play most, dated a day after `history` ends.

    If `scale` is given, only games on that rating scale count.
    """
    participation_masks = [(pl.col("white") == player) | (pl.col("black") == player) for player in player_ids]
    game_types = (
        history.filter(
            "selected",
            ~pl.col("chess960"),
            pl.col("scale").is_in([scale] if scale else SCALES),
            pl.any_horizontal(participation_masks),
        )
        .group_by("speed", "scale")
        .agg(
            pl.col("base_seconds", "increment_seconds", "rated").last(),
            both=pl.min_horizontal(participation_mask.sum() for participation_mask in participation_masks),
            games=pl.len(),
        )
    )
    if game_types.is_empty():
        scale_phrase = f" with {SCALE_NAMES[scale]} ratings" if scale else ""
        raise HalfmoveError(
            f"These players have no games of standard chess{scale_phrase} in the selection. Widen it, or give ratings."
        )
    start_fields = history.select(pl.col("time", "date").max() + _ONE_DAY).row(0, named=True)
    return game_types.sort("both", "games", "speed").row(-1, named=True) | start_fields


def _find_latest_rating(history: pl.DataFrame, player: int, game: dict[str, Any], name: str) -> tuple[int, int | None]:
    """Return the account that `player` last used in `history` at the speed and scale of `game`, and its rating.

    Raises:
        HalfmoveError: If there is no such game. The message calls the player `name`.
    """
    is_same_pool = pl.col("speed").eq_missing(game["speed"]) & (pl.col("scale") == game["scale"]) & ~pl.col("chess960")
    player_rows = scan_player_games(
        history, "account", "rating", "after", players=[player], where=is_same_pool
    ).collect()
    if player_rows.is_empty():
        raise HalfmoveError(
            f"{name} has no {game['speed'] or 'such'} games here. Give their rating in place of the name."
        )
    account_id = player_rows["account"][-1]
    return account_id, player_rows.filter(account=account_id).select(
        pl.coalesce("after", "rating").drop_nulls().last()
    ).item()

"""The null model of a run, and each player's schedule: their games in order, with outcome probabilities."""

import logging
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import ndtri

from halfmove.formats.schema import SIDES
from halfmove.games.activity import count_games_by_player, sample_players
from halfmove.games.collection import Games
from halfmove.games.filters import select_studied_games
from halfmove.games.player_games import scan_player_games
from halfmove.games.scales import DEFAULT_SCALE
from halfmove.odds.curve import GAP_UNIT, Curve
from halfmove.odds.defaults import DEFAULT_RATING_ERRORS, check_random_effects, find_main_pool
from halfmove.odds.persistent_error import estimate_persistent_error
from halfmove.odds.variance_components import Variation, estimate_variation
from halfmove.runtime.arrays import Array, BoolArray, FloatArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Scale
from halfmove.stats.davidson import Design, encode_outcomes, fit_logit

MIN_GAMES_TO_FIT = 500
MAX_GAMES_TO_FIT = 300_000
# of the slope, White's edge, ln k and its rise: wide, but finite
_PRIOR_STANDARD_DEVIATIONS = np.array([2.0, 0.5, 3.0, 0.5])
_MIN_PROBABILITY = 1e-6  # no result is impossible, whatever a mistyped rating says
_MAX_LOADING = 0.7  # beyond it, a few levels of form would no longer average to the curve
_log = logging.getLogger("halfmove")


@dataclass(frozen=True)
class NullModel:
    """The assumptions under which the probability of a run is computed.

    Attributes:
        s: The width of the curve, in rating points.
        k: The draw weight at a mean rating of `level`.
        white_edge: White's advantage, in rating points.
        draw_rise: The increase in ln k for each 400 points of the players' mean rating.
        level: The mean rating at which `k` applies.
        curve_from: The origin of the curve: fitted, given or default.
        form: The standard deviation of a day's strength, in rating points.
        form_from: The origin of `form`: estimated, given or unknown.
        scale: The rating scale: lichess, chesscom or other.
        rating_error: The standard deviation of the pre-game rating error that persists for 150 games, in rating points.
        rating_error_from: The origin of `rating_error`: estimated, given or default.
        speed: The speed on which a default curve was measured, or None.
        independent: Whether games are independent, because `form` and `rating_error` are both 0.
        loadings: The correlations of a result's latent variable with form and with the rating error.
        loading: The first of `loadings`.
    """

    s: float
    k: float
    white_edge: float  # in rating points
    draw_rise: float  # in ln k, for each 400 points of level
    level: float
    curve_from: Literal["fitted", "given", "default"]
    form: float  # the standard deviation of a day's strength, in rating points
    form_from: Literal["estimated", "given", "unknown"]
    scale: Scale = DEFAULT_SCALE
    rating_error: float = 0.0  # the same, of what the ratings before each game miss for a whole spell of games
    rating_error_from: Literal["estimated", "given", "default"] = "given"
    speed: str | None = None  # on which a default curve was measured

    def chances(self, ratings: Array, opponents: Array, is_white: BoolArray) -> FloatArray:
        """Return the player's [game, (win, draw, loss)] probabilities for `ratings` against `opponents`.

        `is_white` is the player's colour in each game.
        """
        slope, log_k = Curve(self.s, self.k).parameters
        weights = np.array([slope, slope * self.white_edge / GAP_UNIT, max(log_k, -50), self.draw_rise])
        probabilities = (
            _build_design(ratings, opponents, is_white, self.level)
            .compute_probabilities(weights)
            .clip(_MIN_PROBABILITY)
        )
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    @property
    def independent(self) -> bool:
        """Whether the model has neither form nor rating error."""
        return not (self.form or self.rating_error)

    @property
    def loadings(self) -> tuple[float, float]:
        """The correlations of a result's latent variable with form and with the rating error.

        At these values, a point of either effect changes an even game as much as a rating point does.
        """
        decisive = 2 / (2 + self.k)
        density = math.exp(-(float(ndtri(decisive / 2)) ** 2) / 2) / math.sqrt(2 * math.pi)
        form, error = (
            standard_deviation * math.log(10) / self.s * decisive / (2 * density)
            for standard_deviation in (self.form, self.rating_error)
        )
        norm = max(math.hypot(1, form, error), math.hypot(form, error) / _MAX_LOADING)
        return form / norm, error / norm

    @property
    def loading(self) -> float:
        """The correlation with form alone."""
        return self.loadings[0]


def fit_null_model(
    games: Games, curve: Curve | None, form: float | Variation | None, rating_error: float | None, seed: int
) -> NullModel:
    """Fit the null model to `games`, estimating whichever of `curve`, `form` and `rating_error` is None.

    `form` may be an existing estimate. `seed` determines the sample taken from a large collection.
    """
    if curve is not None and not (0 < curve.s < math.inf and 0 <= curve.k < math.inf):
        raise HalfmoveError(f"`s` must be above 0 and `k` at least 0, got {curve.s:g} and {curve.k:g}.")
    check_random_effects(None if isinstance(form, Variation) else form, rating_error)
    history = games.history
    pool = find_main_pool(history)
    if games.selection.players:  # a curve fitted to the player alone would explain their own runs away
        speeds = pl.col("speed").filter("selected").unique().implode()
        history = history.with_columns(selected=pl.col("speed").is_in(speeds, nulls_equal=True))
    base_curve = curve or pool.default_curve
    fitted_parameters = None if curve else _fit_curve_parameters(select_studied_games(history), base_curve, seed)
    curve_parameters = fitted_parameters or (base_curve.s, base_curve.k, 0.0, 0.0, 0.0)
    source: Literal["fitted", "given", "default"] = "fitted" if fitted_parameters else "given" if curve else "default"
    if source == "default":
        _log.warning(
            f"These games are too few to fit a curve. Using the default for {pool.description}: "
            f"s = {base_curve.s:,.0f}, k = {base_curve.k:.2f}."
        )
    model = NullModel(
        *curve_parameters,
        source,
        *_resolve_form(history, Curve(*curve_parameters[:2]), form, seed),
        pool.scale,
        speed=pool.curve_speed if source == "default" else None,
    )
    if rating_error is not None:
        return replace(model, rating_error=rating_error)
    players = sample_players(count_games_by_player(history, is_scheduled()), MAX_GAMES_TO_FIT, seed % 2**63)
    return add_persistent_error(model, build_schedules(history, players))


def add_persistent_error(model: NullModel, schedules: pl.DataFrame) -> NullModel:
    """Return `model` with the rating error estimated on `schedules`, or the scale's default if they are too short."""
    estimated_error = estimate_persistent_error(schedules, compute_schedule_probabilities(schedules, model), model.s)
    if estimated_error is None:
        return replace(model, rating_error=DEFAULT_RATING_ERRORS[model.scale].persistent, rating_error_from="default")
    return replace(model, rating_error=estimated_error, rating_error_from="estimated")


def _resolve_form(
    history: pl.DataFrame, curve: Curve, form: float | Variation | None, seed: int
) -> tuple[float, Literal["estimated", "given", "unknown"]]:
    """Return the standard deviation of form and its origin: `form` if given, else an estimate from `history`.

    The estimate uses `curve` and `seed`. With too few games, it warns and assumes no form.
    """
    if isinstance(form, Variation):
        return form.form.value, "estimated"
    if form is not None:
        return form, "given"
    try:
        return estimate_variation(history, curve, seed).form.value, "estimated"
    except TooFewGamesError:
        _log.warning(
            "These games are too few to measure day-to-day form, so none is assumed. `odds streak --form` sets it."
        )
        return 0.0, "unknown"


def _fit_curve_parameters(
    games: pl.DataFrame, prior_curve: Curve, seed: int
) -> tuple[float, float, float, float, float] | None:
    """Fit s, k, White's advantage, the draw rise and the mean level to `games`, or return None if undetermined.

    The prior is centred on `prior_curve`. `seed` samples at most MAX_GAMES_TO_FIT games.
    """
    if games.height < MIN_GAMES_TO_FIT:
        return None
    games = games.sample(MAX_GAMES_TO_FIT, seed=seed % 2**63) if games.height > MAX_GAMES_TO_FIT else games
    white, black = (games[f"{side}_rating"].to_numpy().astype(float) for side in SIDES)
    level = float((white + black).mean() / 2)
    (slope, log_k) = prior_curve.parameters
    design = _build_design(white, black, np.ones(len(white), bool), level)
    counts = encode_outcomes(games["outcome"].to_numpy())
    logit_fit = fit_logit(design, counts, np.array([slope, 0, log_k, 0]), _PRIOR_STANDARD_DEVIATIONS)
    slope, edge, log_k, draw_rise = map(float, logit_fit.weights)
    if slope < 3 * math.sqrt(np.linalg.inv(logit_fit.information)[0, 0]):
        return None
    return math.log(10) * GAP_UNIT / slope, math.exp(log_k), edge / slope * GAP_UNIT, draw_rise, level


def _build_design(ratings: Array, opponent_ratings: Array, is_white: BoolArray, level: float) -> Design:
    """Return the design matrices for `ratings`, `opponent_ratings` and `is_white`, centred on `level`."""
    ratings = ratings.astype(float)
    opponent_ratings = opponent_ratings.astype(float)
    win_features = np.column_stack([(ratings - opponent_ratings) / GAP_UNIT, np.where(is_white, 1.0, -1.0)])
    return Design(
        win_features,
        np.column_stack([np.ones(len(win_features)), ((ratings + opponent_ratings) / 2 - level) / GAP_UNIT]),
    )


def is_scheduled() -> pl.Expr:
    """Return the predicate for selected games with a result, both ratings and two different players.

    Estimated ratings count: excluding those games would join a run across the losses among them.
    """
    is_complete = pl.all_horizontal(pl.col("outcome", "white_rating", "black_rating").is_not_null())
    return pl.col("selected") & is_complete & pl.col("white").ne_missing(pl.col("black"))


def build_schedules(history: pl.DataFrame, players: pl.Series) -> pl.DataFrame:
    """Return a row for each game of each of `players` in `history`, sorted by player and then time.

    The column `outcome` is from the player's viewpoint.
    """
    game_columns = ("order", "row", "date", "speed", "chess960", "estimated")
    player_columns = ("player", "account", "is_white", "rating", "opponent_rating", "outcome")
    day = pl.col("date").to_physical().cast(pl.Int64).fill_null(pl.col("order").cast(pl.Int64) + 2**32)
    sides = scan_player_games(history, *game_columns, *player_columns, players=players, where=is_scheduled())
    return sides.with_columns(day=day).sort("player", "order").collect()  # an undated game has a day to itself


def measure_discontinuity_rate(history: pl.DataFrame, players: pl.Series) -> float:
    """Return the share of the scheduled Lichess games of `players` in `history` that follow a missing game.

    Such a game starts from another rating than the previous game in its rating pool ended on.
    """
    is_rated = is_scheduled() & pl.col("rated").fill_null(True) & ~pl.col("chess960") & (pl.col("scale") == "lichess")
    sides = scan_player_games(history, "account", "speed", "rating", "after", players=players, where=is_rated)
    is_discontinuous = (pl.col("rating") != pl.col("after").shift()).over("account", "speed")
    return sides.select(is_discontinuous.mean()).collect().item() or 0.0


def compute_schedule_probabilities(schedule: pl.DataFrame, model: NullModel) -> FloatArray:
    """Return the player's probabilities [game, (win, draw, loss)] for `schedule` under `model`."""
    return model.chances(*(schedule[name].to_numpy() for name in ("rating", "opponent_rating", "is_white")))

"""A Kalman filter on each player's strength, in rating points.

A player has three hidden numbers in each pool: skill, which drifts; form, which fades within days; and the bias of
their rating, since some ratings flatter. Results inform skill plus form. The rating informs skill plus bias, but only
when it has moved through games that we did not see: otherwise it only repeats the results.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from halfmove.games.arrays import NO_PLAYER, POOL_COUNT, GameArrays
from halfmove.games.sessions import is_later_round
from halfmove.runtime.arrays import FloatArray, IntArray, RecordArray
from halfmove.runtime.jit import inline, kernel
from halfmove.stats.bhhh import fit_bhhh
from halfmove.stats.davidson import compute_probabilities

_compute_probabilities = inline(compute_probabilities)

_SKILL, _FORM, _BIAS = range(3)
_STATE_DTYPE = np.dtype(
    [("mean", np.float64, 3), ("covariance", np.float64, (3, 3))]
    + [(name, np.float64) for name in ("day", "rated_day", "rating")]
    + [(name, np.int32) for name in ("event", "round", "seen")],
    align=True,
)
# The filter's estimates before a game. `chances` is the probabilities by outcome, and the other fields are by side.
# `sd` is the standard deviation of skill plus form.
PRE_GAME_DTYPE = np.dtype(
    [("chances", np.float64, 3)] + [(name, np.float64, 2) for name in ("skill", "form", "bias", "sd")]
)
_NEXT_GAME_DAYS = 0.005
_MONTH_DAYS = 30.0
_UNRATED_SD = 250.0
_DEFAULT_K = 16.0
_LEVEL_UNIT = 400.0
_NO_SHOW_PLIES = 4
_SHORT_PLIES = 30.0
_TYPICAL_PLIES = 90.0
_LONG_PLIES = 160.0
_PRIOR_SD = 0.7  # of each setting's logarithm


class SkillSettings(NamedTuple):
    """The skill filter's parameters. Standard deviations are in rating points, and the defaults initialise a fit."""

    s: float = 1000.0
    k: float = 0.2
    white_edge: float = 25.0
    draws_by_level: float = 0.3  # the rise in ln k for 400 points
    bias: float = 70.0
    rating_noise: float = 70.0
    rating_days: float = 1.5  # a rating seen again sooner than this says little that is new
    rating_weight: float = 0.15  # how much of a forecast rests on the rating as it stands
    drift: float = 15.0  # in 30 days
    bias_drift: float = 10.0
    drift_a_game: float = 1.0
    form: float = 50.0
    form_days: float = 1.0
    margin: float = 0.3  # how much more a quick win says than a slow one


def create_player_states(player_count: int) -> RecordArray:
    """Return zeroed states [pool, player] for `player_count` players, plus two slots for unknown players.

    The pages of an unused pool are never touched, so they cost no memory.
    """
    return np.zeros((POOL_COUNT, player_count + 2), _STATE_DTYPE)


def filter_skills(games: GameArrays, settings: SkillSettings, mean_rating: float, states: RecordArray) -> RecordArray:
    """Return a PRE_GAME_DTYPE record for each of `games`, computed with `settings` from earlier games alone.

    `mean_rating` is the prior mean of an unrated player. `states` is advanced in place.
    """
    estimates = np.empty(len(games.pool), PRE_GAME_DTYPE)
    _run_filter(games, settings, float(mean_rating), states, estimates)
    return estimates


def fit_skill_settings(
    games: GameArrays, scored_rows: IntArray, initial_settings: SkillSettings, mean_rating: float
) -> SkillSettings:
    """Fit the settings that best predict `scored_rows` of `games`, with a weak prior at `initial_settings`.

    `mean_rating` is as in `filter_skills`.
    """
    unique_players, compact_ids = np.unique(games.players, return_inverse=True)
    games = games._replace(players=np.where(games.players == NO_PLAYER, NO_PLAYER, compact_ids))
    scored_rows = scored_rows[~np.isnan(games.result[scored_rows])]
    outcomes = (1 - games.result[scored_rows]).astype(np.int64)

    def build_settings(log_factors: FloatArray) -> SkillSettings:
        return SkillSettings(*map(float, np.array(initial_settings) * np.exp(log_factors)))

    def compute_log_likelihoods(log_factors: FloatArray) -> FloatArray:
        probabilities = filter_skills(
            games, build_settings(log_factors), mean_rating, create_player_states(len(unique_players))
        )["chances"]
        return np.log(probabilities[scored_rows, outcomes])

    return build_settings(fit_bhhh(compute_log_likelihoods, len(initial_settings), _PRIOR_SD)[0])


@kernel
def _run_filter(
    games: GameArrays, settings: SkillSettings, mean_rating: float, states: RecordArray, estimates: RecordArray
) -> None:
    """Advance `states` in place through `games` with `settings` and `mean_rating`, writing pre-game `estimates`."""
    slope = math.log(10) / settings.s
    for game in range(len(estimates)):
        estimate = estimates[game]
        strength_gap = settings.white_edge
        logit_variance = 0.0
        level = 0.0
        for side in range(2):
            state = _get_player_state(games, game, side, states)
            rating = games.ratings[game, side]
            if not state["seen"] or games.players[game, side] == NO_PLAYER:
                _initialise_state(state, rating, games.days[game], settings, mean_rating)
            else:
                _predict_state(state, _compute_elapsed_days(state, games, game), settings)
                if not games.estimated[game]:
                    _observe_rating(state, rating, games.days[game], settings)
            mean = state["mean"]
            covariance = state["covariance"]
            variance = covariance[_SKILL, _SKILL] + 2 * covariance[_SKILL, _FORM] + covariance[_FORM, _FORM]
            estimate["skill"][side] = mean[_SKILL]
            estimate["form"][side] = mean[_FORM]
            estimate["bias"][side] = mean[_BIAS]
            estimate["sd"][side] = math.sqrt(variance)
            rating_adjustment = (
                0.0 if np.isnan(rating) else settings.rating_weight * (rating - mean[_SKILL] - mean[_BIAS])
            )
            strength_gap += (1 - 2 * side) * (mean[_SKILL] + mean[_FORM] + rating_adjustment)
            logit_variance += variance * slope**2
            level += (mean[_SKILL] - mean_rating) / 2 / _LEVEL_UNIT

        odds = math.exp(min(max(slope * strength_gap / math.sqrt(1 + logit_variance / 2), -10.0), 10.0))
        draw_weight = settings.k * math.exp(settings.draws_by_level * min(max(level, -2.0), 2.0))
        win, draw, loss = _compute_probabilities(odds, draw_weight)
        estimate["chances"][0] = win
        estimate["chances"][1] = draw
        estimate["chances"][2] = loss

        result = games.result[game]
        plies = games.plies[game]
        information = win + loss - (win - loss) ** 2
        residual = result - (win - loss)
        if not np.isnan(plies):
            residual += settings.margin * result * math.log(_TYPICAL_PLIES / min(max(plies, _SHORT_PLIES), _LONG_PLIES))
        for side in range(2):
            state = _get_player_state(games, game, side, states)
            sign = 1 - 2 * side
            if not np.isnan(result) and not is_no_show(plies):
                weight = slope / (1 + logit_variance * information)
                _apply_observation(state, _FORM, sign * residual * weight, slope * information * weight)
            rating_after = games.after[game, side]
            if games.estimated[game] and not np.isnan(result):  # only now do we learn what the rating had become
                _observe_rating(
                    state, rating_after - sign * _DEFAULT_K * (result - win + loss) / 2, games.days[game], settings
                )
            state["rating"] = games.ratings[game, side] if np.isnan(rating_after) else rating_after
            state["day"] = games.days[game]
            state["event"] = games.event[game]
            state["round"] = games.round[game]


@inline
def is_no_show(plies: float) -> bool:
    """Return whether a game of `plies` is too short to count as played."""
    return plies < _NO_SHOW_PLIES


@inline
def _get_player_state(games: GameArrays, game: int, side: int, states: RecordArray) -> Any:
    """Return the record in `states` for `side` in row `game` of `games`, or a spare slot for an unknown player."""
    player = games.players[game, side]
    return states[games.pool[game], states.shape[1] - 1 - side if player == NO_PLAYER else player]


@inline
def _compute_elapsed_days(state: Any, games: GameArrays, game: int) -> float:
    """Return the days from the last game in `state` to row `game` of `games`, at least _NEXT_GAME_DAYS."""
    days = games.days[game] - state["day"]
    # An event that passes midnight where it was downloaded seems to pause for a day.
    same_session = is_later_round(state["event"], state["round"], games, game) and not days > 1.1
    return _NEXT_GAME_DAYS if same_session or not days > _NEXT_GAME_DAYS else days


@inline
def _initialise_state(state: Any, rating: float, day: float, settings: SkillSettings, mean_rating: float) -> None:
    """Reset `state` to the prior of `settings` on `day`, centred on `rating`, or on `mean_rating` if that is NaN."""
    mean = state["mean"]
    covariance = state["covariance"]
    has_rating = not np.isnan(rating)
    for row in range(3):
        mean[row] = covariance[row, 0] = covariance[row, 1] = covariance[row, 2] = 0.0
    mean[_SKILL] = rating if has_rating else mean_rating
    covariance[_SKILL, _SKILL] = settings.bias**2 + settings.rating_noise**2 if has_rating else _UNRATED_SD**2
    covariance[_SKILL, _BIAS] = covariance[_BIAS, _SKILL] = -(settings.bias**2) if has_rating else 0.0
    covariance[_FORM, _FORM] = settings.form**2
    covariance[_BIAS, _BIAS] = settings.bias**2
    state["seen"] = 1
    state["rating"] = rating
    state["rated_day"] = day


@inline
def _predict_state(state: Any, days: float, settings: SkillSettings) -> None:
    """Advance `state` in place by `days`: form decays, and skill and bias drift, as `settings` specify."""
    covariance = state["covariance"]
    form_decay = math.exp(-days / settings.form_days)
    state["mean"][_FORM] *= form_decay
    for component in range(3):
        covariance[_FORM, component] *= form_decay
        covariance[component, _FORM] *= form_decay
    covariance[_FORM, _FORM] += settings.form**2 * (1 - form_decay**2)
    covariance[_SKILL, _SKILL] += settings.drift**2 * days / _MONTH_DAYS + settings.drift_a_game**2
    covariance[_BIAS, _BIAS] += settings.bias_drift**2 * days / _MONTH_DAYS


@inline
def _observe_rating(state: Any, rating: float, day: float, settings: SkillSettings) -> None:
    """Update `state` in place with the `rating` seen on `day`, using the noise in `settings`.

    A missing or unchanged rating is ignored.
    """
    days = day - state["rated_day"]
    if np.isnan(rating) or rating == state["rating"] or days <= 0:
        return
    mean = state["mean"]
    covariance = state["covariance"]
    noise_variance = settings.rating_noise**2 * (1 + (0.0 if np.isnan(days) else settings.rating_days / days))
    variance = covariance[_SKILL, _SKILL] + 2 * covariance[_SKILL, _BIAS] + covariance[_BIAS, _BIAS] + noise_variance
    _apply_observation(state, _BIAS, (rating - mean[_SKILL] - mean[_BIAS]) / variance, 1 / variance)
    state["rated_day"] = day


@inline
def _apply_observation(state: Any, component: int, scaled_innovation: float, precision: float) -> None:
    """Apply to `state` the Kalman update for an observation of skill plus `component`.

    `precision` is the inverse of the innovation variance, and `scaled_innovation` is the innovation times it.
    """
    mean = state["mean"]
    covariance = state["covariance"]
    cross_covariance = (
        covariance[0, _SKILL] + covariance[0, component],
        covariance[1, _SKILL] + covariance[1, component],
        covariance[2, _SKILL] + covariance[2, component],
    )
    for row in range(3):
        mean[row] += cross_covariance[row] * scaled_innovation
        for column in range(3):
            covariance[row, column] -= cross_covariance[row] * cross_covariance[column] * precision

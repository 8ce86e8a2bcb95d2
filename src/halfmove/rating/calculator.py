"""Rating updates for one game or one rating period."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from halfmove.rating import fide, glicko
from halfmove.rating.glicko import Glicko
from halfmove.rating.inputs import get_colour_advantage, parse_result, validate_range, validate_rating
from halfmove.render.result import Result
from halfmove.runtime.errors import HalfmoveError
from halfmove.stats.elo import compute_elo_score

_DEFAULT_VOLATILITY = 0.06
_DEFAULT_TAU = 0.5
_DEFAULT_K = 20.0
_GLICKO_SETTINGS = ("deviation", "opponent_deviation", "volatility", "opponent_volatility")
_SETTINGS_BY_SYSTEM = {
    "lichess": (*_GLICKO_SETTINGS, "colour", "idle_days", "opponent_idle_days", "gain", "against_bot", "chess960"),
    "glicko2": (*_GLICKO_SETTINGS, "tau"),
    "elo": ("k", "opponent_k"),
    "fide": ("k", "opponent_k", "fast"),
}


@dataclass(frozen=True)
class NewRating:
    """One player's rating update.

    Attributes:
        before: The rating before the games.
        after: The rating after the games.
        change: The change, in rating points, before any rounding of the new rating.
        score: The points scored in the rated games.
        expected_score: The points expected in the rated games.
        deviation: The new rating deviation, or None for Elo and FIDE.
        volatility: The new volatility, or None for Elo and FIDE.
    """

    before: float
    after: float
    change: float
    score: float
    expected_score: float
    deviation: float | None = None  # afterwards, as is the volatility; Elo has neither
    volatility: float | None = None


@dataclass(frozen=True)
class RatingChange(Result):
    """The rating updates of a player and their opponents.

    Attributes:
        system: The rating system: lichess, glicko2, elo or fide.
        player: The player's update.
        opponents: Each opponent's update, as if this were their only game of the period.
        unrated_games: The number of games that FIDE's 600-point rule excludes.
    """

    system: str
    player: NewRating
    opponents: tuple[NewRating, ...]  # each as if this were their only game of the period
    unrated_games: int = 0  # that FIDE's 600-point rule excludes


def change(
    rating: float,
    opponent: float | Sequence[float],
    result: str | float | Sequence[str | float],
    *,
    system: Literal["lichess", "glicko2", "elo", "fide"] = "lichess",
    deviation: float | None = None,
    opponent_deviation: float | Sequence[float] | None = None,
    volatility: float | None = None,
    opponent_volatility: float | None = None,
    tau: float | None = None,
    k: float | None = None,
    opponent_k: float | None = None,
    fast: bool = False,
    colour: Literal["white", "black"] | None = None,
    idle_days: float | None = None,
    opponent_idle_days: float | None = None,
    gain: float | None = None,
    against_bot: bool = False,
    chess960: bool = False,
) -> RatingChange:
    """Compute both sides' new ratings after one game or one rating period.

    Args:
        rating: The player's rating.
        opponent: The opponent's rating. Several make one rating period, in every system but lichess.
        result: The player's result against each opponent: win, draw, loss, 1, 0.5 or 0.
        system: The rating system: lichess, glicko2, elo or fide. In fide, the new rating is rounded.
        deviation: The player's rating deviation. The default is 45.
        opponent_deviation: One deviation for all opponents, or one for each. The default is 45.
        volatility: The player's volatility. The default is 0.06.
        opponent_volatility: The opponents' volatility. The default is 0.06.
        tau: The system constant of glicko2. The default is 0.5.
        k: The player's K factor. The default is 20, or in fide 10 from 2400.
        opponent_k: The opponents' K factor. The default is `k` in elo, and depends on their rating in fide.
        fast: Whether FIDE games are rapid or blitz. Such a game with a gap of 600 or more and a player above 2600 is
            not rated, and counts toward neither `score` nor `expected_score`.
        colour: The player's colour, which enables Lichess's colour term.
        idle_days: The days since the player's last game, which increase a Lichess deviation.
        opponent_idle_days: The same for the opponent.
        gain: Lichess's multiplier for rating gains. It does not affect losses.
        against_bot: Whether the player is a human against a bot, which halves the change in rating and deviation.
        chess960: Whether the game is Chess960, which has no colour term.

    Returns:
        The updates of the player and of each opponent.

    Raises:
        HalfmoveError: A value is out of range, or `system` lacks a given setting.

    Example:
        >>> round(halfmove.rating.change(2431, 2350, "win").player.change, 2)
        4.39
    """
    settings: dict[str, object] = {
        "deviation": deviation,
        "opponent_deviation": opponent_deviation,
        "volatility": volatility,
        "opponent_volatility": opponent_volatility,
        "tau": tau,
        "k": k,
        "opponent_k": opponent_k,
        "fast": fast,
        "colour": colour,
        "idle_days": idle_days,
        "opponent_idle_days": opponent_idle_days,
        "gain": gain,
        "against_bot": against_bot,
        "chess960": chess960,
    }
    _check_settings(system, settings)
    rating = validate_rating(rating)
    opponent_ratings = [
        validate_rating(entry) for entry in (opponent if isinstance(opponent, Sequence) else [opponent])
    ]
    results = result if isinstance(result, Sequence) and not isinstance(result, str) else [result]
    if not opponent_ratings or len(results) != len(opponent_ratings):
        raise HalfmoveError(
            f"`result` needs one value for each of {len(opponent_ratings)} opponents, got {len(results)}."
        )
    scores = [parse_result(entry, colour) for entry in results]
    if system == "fide":
        opponent_updates = (
            _update_fide(entry, [rating], [1 - score], opponent_k, fast)
            for entry, score in zip(opponent_ratings, scores, strict=True)
        )
        unrated_games = int((~fide.is_rated(rating, opponent_ratings, not fast)).sum())
        return RatingChange(
            system, _update_fide(rating, opponent_ratings, scores, k, fast), tuple(opponent_updates), unrated_games
        )
    if system == "elo":
        player_k = validate_range(_apply_default(k, _DEFAULT_K), 1, 800, "`k`")
        resolved_opponent_k = validate_range(_apply_default(opponent_k, player_k), 1, 800, "`opponent_k`")
        opponent_updates = (
            _update_elo(entry, [rating], [1 - score], resolved_opponent_k)
            for entry, score in zip(opponent_ratings, scores, strict=True)
        )
        return RatingChange(system, _update_elo(rating, opponent_ratings, scores, player_k), tuple(opponent_updates))

    deviations = opponent_deviation if isinstance(opponent_deviation, Sequence) else [opponent_deviation]
    if len(deviations) not in (1, len(opponent_ratings)):
        raise HalfmoveError(f"`opponent_deviation` needs one value, or one for each opponent, got {len(deviations)}.")
    player = _build_glicko_state(rating, deviation, volatility, system)
    opponent_states = [
        _build_glicko_state(entry, deviations[index % len(deviations)], opponent_volatility, system)
        for index, entry in enumerate(opponent_ratings)
    ]
    if system == "glicko2":
        tau = validate_range(_apply_default(tau, _DEFAULT_TAU), 0.01, 5, "`tau`")
        opponent_updates = (
            _update_glicko2(entry, [player], [1 - score], tau)
            for entry, score in zip(opponent_states, scores, strict=True)
        )
        return RatingChange(system, _update_glicko2(player, opponent_states, scores, tau), tuple(opponent_updates))

    if len(opponent_states) > 1:
        raise HalfmoveError("Lichess rates one game at a time. Give one opponent, or use `system='glicko2'`.")
    player = _apply_idle_days(player, idle_days)
    opponent_state = _apply_idle_days(opponent_states[0], opponent_idle_days)
    colour_advantage = get_colour_advantage(colour, chess960)
    gain = validate_range(_apply_default(gain, 1.0), 0.5, 2, "`gain`")
    player_update = _update_lichess(player, opponent_state, scores[0], colour_advantage, gain, against_bot)
    return RatingChange(
        system, player_update, (_update_lichess(opponent_state, player, 1 - scores[0], -colour_advantage, gain, False),)
    )


def _check_settings(system: str, settings: dict[str, object]) -> None:
    """Raise HalfmoveError if `system` is unknown, or if `settings` sets a parameter that it lacks."""
    if system not in _SETTINGS_BY_SYSTEM:
        raise HalfmoveError(f"`system` must be one of {', '.join(_SETTINGS_BY_SYSTEM)}, got {system!r}.")
    for other_system, names in _SETTINGS_BY_SYSTEM.items():
        for name in names:
            if name not in _SETTINGS_BY_SYSTEM[system] and settings[name] is not None and settings[name] is not False:
                raise HalfmoveError(f"The {system} system has no `{name}`. Omit it, or use `system={other_system!r}`.")


def _apply_default[Value](value: Value | None, default: Value) -> Value:
    """Return `value`, or `default` if it is None."""
    return default if value is None else value


def _build_glicko_state(rating: float, deviation: float | None, volatility: float | None, system: str) -> Glicko:
    """Return `rating`, `deviation` and `volatility` with defaults applied, validated against the limits of `system`."""
    min_deviation, max_deviation = (glicko.MIN_DEVIATION, glicko.MAX_DEVIATION) if system == "lichess" else (1, 1000)
    max_volatility = glicko.MAX_VOLATILITY if system == "lichess" else 1
    if system == "lichess":
        validate_range(rating, glicko.RATING_FLOOR, 5000, "A Lichess rating")
    return Glicko(
        rating,
        validate_range(
            _apply_default(deviation, glicko.MIN_DEVIATION), min_deviation, max_deviation, f"A {system} deviation"
        ),
        validate_range(
            _apply_default(volatility, _DEFAULT_VOLATILITY), 0.001, max_volatility, f"A {system} volatility"
        ),
    )


def _apply_idle_days(player: Glicko, idle_days: float | None) -> Glicko:
    """Return `player` with the deviation increased for `idle_days`, which is validated and defaults to 0."""
    return glicko.apply_idle_days(
        player, validate_range(_apply_default(idle_days, 0.0), 0, 36_500, "The number of idle days")
    )


def _update_elo(rating: float, opponents: list[float], scores: list[float], k: float) -> NewRating:
    """Return the Elo update of `rating` for `scores` against `opponents`, with the factor `k`."""
    expected = sum(compute_elo_score(rating - opponent) for opponent in opponents)
    rating_change = k * (sum(scores) - expected)
    return NewRating(rating, rating + rating_change, rating_change, sum(scores), expected)


def _update_fide(rating: float, opponents: list[float], scores: list[float], k: float | None, fast: bool) -> NewRating:
    """Return the FIDE update of `rating` for `scores` against `opponents`, from the rated games only.

    `k` defaults by rating, and `fast` selects the rules for rapid and blitz.
    """
    is_rated = fide.is_rated(rating, opponents, not fast)
    score = float(np.sum(scores, where=is_rated))
    expected = round(float(fide.compute_expected_score(rating, opponents, not fast).sum(where=is_rated)), 2)
    k = validate_range(_apply_default(k, float(fide.get_default_k(rating))), 1, 800, "K")
    rating_change = round(float(fide.cap_k(k, is_rated.sum())) * (score - expected), 2)
    return NewRating(
        rating, rating + float(fide.round_half_away_from_zero(rating_change)), rating_change, score, expected
    )


def _update_glicko2(player: Glicko, opponents: list[Glicko], scores: list[float], tau: float) -> NewRating:
    """Return the Glicko-2 update of `player` for one period of `scores` against `opponents`, with `tau`."""
    games = [(player.rating - opponent.rating, opponent.deviation) for opponent in opponents]
    information, weighted_residuals = zip(
        *(glicko.compute_evidence(*game, score) for game, score in zip(games, scores, strict=True)), strict=True
    )
    updated_player = glicko.apply_evidence(player, sum(information), sum(weighted_residuals), tau, True)
    return _build_new_rating(
        player, updated_player, sum(scores), sum(glicko.compute_expected_score(*game) for game in games)
    )


def _update_lichess(
    player: Glicko, opponent: Glicko, score: float, colour_advantage: float, gain: float, against_bot: bool
) -> NewRating:
    """Return the Lichess update of `player` for `score` against `opponent`.

    `colour_advantage` is in rating points, `gain` multiplies gains, and `against_bot` halves the update.
    """
    updated_player = glicko.apply_game(player, opponent, score, colour_advantage, gain)
    updated_player = glicko.apply_bot_discount(player, updated_player) if against_bot else updated_player
    return _build_new_rating(
        player,
        updated_player,
        score,
        glicko.compute_expected_score(player.rating - opponent.rating + colour_advantage, opponent.deviation),
    )


def _build_new_rating(before: Glicko, after: Glicko, score: float, expected: float) -> NewRating:
    """Return the update from the state `before` to `after`, for `score` against the `expected` score."""
    return NewRating(
        before.rating, after.rating, after.rating - before.rating, score, expected, after.deviation, after.volatility
    )

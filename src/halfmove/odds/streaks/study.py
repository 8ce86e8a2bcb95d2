"""`odds streak`: a score between two ratings, one real player's runs, or a whole field's."""

import logging
from pathlib import Path
from typing import Unpack

from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.predictions import find_selected_indices
from halfmove.odds.curve import Curve
from halfmove.odds.defaults import DEFAULT_RATING_ERRORS, cap_rating_error
from halfmove.odds.rating_gap.prediction import select_curve
from halfmove.odds.runs.result import FieldRuns, PlayerRuns
from halfmove.odds.runs.search import find_field_runs, find_player_runs
from halfmove.odds.streaks.calculator import SCORE_PATTERN, Streak, compute_streak_odds, parse_score
from halfmove.odds.streaks.random_effects import MAX_GAMES_A_DAY
from halfmove.odds.variance_components import Variation, estimate_variation
from halfmove.render.phrases import format_estimate
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Scale, Source

_DEFAULT_RATINGS = (3300.0, 2950.0)
_DEFAULT_CAREER_GAMES = 3_500
_DEFAULT_FIELD_SIZE = 100
_DEFAULT_GAMES_PER_DAY = 50
_log = logging.getLogger("halfmove")


def streak(
    subject: Source | Games,
    *,
    ratings: tuple[float, float] | None = None,
    s: float | None = None,
    k: float | None = None,
    scale: Scale | None = None,
    within: int | None = None,
    field: int | None = None,
    form: float | None = None,
    rating_error: float | None = None,
    games_a_day: int | None = None,
    games: Source | Games | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Streak | PlayerRuns | FieldRuns:
    """Compute how rare a score is, or find the most surprising runs in games, under stated assumptions.

    `ratings`, `scale`, `within`, `field`, `games_a_day` and `games` apply only to a score.

    Args:
        subject: A score such as "45.5/46", or the games to search for runs.
        ratings: The player's and the opponents' ratings. The default is (3300, 2950).
        s: The width of the curve, in rating points. By default it is fitted to the games, or the scale's default.
        k: The draw weight, with the same defaults as `s`.
        scale: The rating scale: lichess (the default), chesscom or other.
        within: The length of the career, in games. The default is 3,500.
        field: The number of such players. The default is 100.
        form: The standard deviation of a day's strength, in rating points. By default it is estimated from the games,
            or 0.
        rating_error: The standard deviation of the persistent rating error, in rating points. By default it is
            estimated from the games, or the scale's default.
        games_a_day: The number of games that share one day's form. By default it is estimated with `form`, or 50.
        games: Games from which to estimate s, k, `form` and `rating_error` for a score.
        seed: The seed of the simulations.
        **options: The game selection and reading options. `player` names the player whose runs to find.

    Returns:
        A Streak for a score. For games, the PlayerRuns of `player`, or without one the FieldRuns of every player.

    Raises:
        HalfmoveError: The score is impossible, a value is out of range, or the arguments conflict.
        TooFewGamesError: Too few games have a result and both ratings.

    Example:
        >>> odds = halfmove.odds.streak("45.5/46", s=400, k=2, rating_error=0)
        >>> round(1 / odds.p_at_least), round(1 / odds.p_anywhere, 1)
        (7564, 12.2)
    """
    if isinstance(subject, str) and SCORE_PATTERN.fullmatch(subject) and not Path(subject).exists():
        streak_length = parse_score(subject)[1]
        fit_games = None if games is None else open_games(games, **options)
        curve, scale, origin, speed = select_curve(s, k, scale, fit_games, ratings or _DEFAULT_RATINGS, **options)
        if s is None or k is None:
            _log.info(origin)
        default_error = DEFAULT_RATING_ERRORS[scale].fixed_rating
        if (
            fit_games
            and None in (form, rating_error)
            and (variation := _try_estimate_variation(fit_games, curve, seed))
        ):
            default_error = variation.rating_error.value
            if form is None:
                form = variation.form.value
                games_a_day = min(variation.games_a_day, MAX_GAMES_A_DAY) if games_a_day is None else games_a_day
        error = cap_rating_error(default_error, curve) if rating_error is None else rating_error
        career_games = max(_DEFAULT_CAREER_GAMES, streak_length) if within is None else within
        field_size = _DEFAULT_FIELD_SIZE if field is None else field
        games_per_day = _DEFAULT_GAMES_PER_DAY if games_a_day is None else games_a_day
        ratings = ratings or _DEFAULT_RATINGS
        return compute_streak_odds(
            subject, ratings, scale, curve, career_games, field_size, error, form or 0.0, games_per_day, seed, speed
        )

    if any(given_curve is not None for given_curve in (ratings, scale, within, field, games_a_day, games)):
        raise HalfmoveError(
            "`ratings`, `scale`, `within`, `field`, `games_a_day` and `games` go with a score, as in 45.5/46."
        )
    if (s is None) != (k is None):
        raise HalfmoveError("Pass both `s` and `k`, or neither to fit them to the games.")
    names = options.get("player") or []
    names = [names] if isinstance(names, str) else list(names)
    # The curve is fitted to everyone's games, so the player is no filter.
    opened_games = open_games(subject, **options | {"player": None})
    argument = None if s is None else select_curve(s, k, None, None).curve
    find_selected_indices(opened_games)
    if len({opened_games.get_player_id(name) for name in names}) > 1:
        raise HalfmoveError("Runs are found for one player at a time. Pass one `player`, or none to rank them all.")
    if names:
        return find_player_runs(opened_games, names[0], curve=argument, form=form, rating_error=rating_error, seed=seed)
    return find_field_runs(opened_games, curve=argument, form=form, rating_error=rating_error, seed=seed)


def _try_estimate_variation(games: Games, curve: Curve, seed: int) -> Variation | None:
    """Estimate and log form and rating error in `games`, using `curve` and `seed`. Return None for too few games."""
    try:
        variation = estimate_variation(games.history, curve, seed)
    except TooFewGamesError as cause:
        _log.warning(f"Neither form nor the rating's error is measured. {cause}")
        return None
    error, form = (format_estimate(estimate, ".0f") for estimate in (variation.rating_error, variation.form))
    _log.info(f"Here a rating is off by {error}, and strength varies by day by {form}, in rating points.")
    return variation

"""The probability of a score between two ratings, under stated assumptions."""

import math
import re
from dataclasses import dataclass

import numpy as np

from halfmove.odds.curve import Curve
from halfmove.odds.streaks.independent_games import (
    Window,
    compute_log_p_at_least,
    compute_log_p_exactly,
    compute_waiting_times,
)
from halfmove.odds.streaks.random_effects import WithForm, check_streak_settings, compute_odds_with_form
from halfmove.odds.streaks.waiting_time import (
    MAX_WINDOW_GAMES,
    compute_jackknife_error,
    compute_log_probability_of_any,
    to_log_rate,
)
from halfmove.render.result import Result
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Scale
from halfmove.runtime.text import format_count

SCORE_PATTERN = re.compile(r"\s*(-?[0-9]*(?:[.,][0-9]*)?)\s*(½?)\s*/\s*(-?[0-9.]+)\s*")
TARGET_PROBABILITY = 0.95
_MAX_FIELD = 10**15
_MAX_GAP = 4_000


@dataclass(frozen=True)
class Streak(Result):
    """The probability of a score between two ratings.

    Games are taken as independent, except in `with_form`. A probability too small for a float is 0: see `log10`.

    Attributes:
        score: The points scored.
        games: The number of games in the streak.
        ratings: The player's and the opponents' ratings.
        scale: The rating scale: lichess, chesscom or other.
        s: The width of the curve, in rating points.
        k: The draw weight of the curve.
        p_win: The probability of winning one game.
        p_draw: The probability of drawing one game.
        p_loss: The probability of losing one game.
        p_exactly: The probability of exactly this score in one given window of games.
        p_at_least: The probability of at least this score in one given window.
        within: The length of the career, in games.
        p_anywhere: The probability of at least this score in some window of the career.
        p_anywhere_error: The standard error of `p_anywhere`, or 0 if it is exact.
        field: The number of such players.
        p_anyone: The probability of the streak in at least one of `field` careers.
        games_for_95_sliding: The career length that gives the streak a probability of 95%, counting every window.
        games_for_95_blocks: The same, counting only disjoint blocks of games.
        games_for_95_blocks_exactly: The same, counting only disjoint blocks with exactly this score.
        log10: The base-10 logarithm of each `p_` and `games_for_95_` figure of the streak.
        rating_error: The standard deviation of the player's rating error, constant during the streak, in rating points.
        form: The standard deviation of a day's strength, in rating points.
        games_a_day: The number of games that share one day's form.
        with_form: The realistic probabilities, with `rating_error` and `form`, or None if both are 0.
        speed: The speed on which the default curve was measured, or None if s and k are given or fitted.
    """

    score: float
    games: int
    ratings: tuple[float, float]
    scale: Scale  # whose ratings they are: lichess, chesscom or other
    s: float
    k: float
    p_win: float
    p_draw: float
    p_loss: float
    p_exactly: float  # this score, in these very games
    p_at_least: float
    within: int
    p_anywhere: float  # at least this score in some window of a career of `within` games
    p_anywhere_error: float  # one standard error; 0 if it was computed exactly
    field: int
    p_anyone: float  # for at least one of `field` such careers
    games_for_95_sliding: float  # the career that gives a 95% chance, with every window counted
    games_for_95_blocks: float  # if only separate blocks count
    games_for_95_blocks_exactly: float  # and only this very score
    log10: dict[str, float]  # of each `p_` and `games_for_95_` figure of the streak
    rating_error: float  # the standard deviation of the player's rating, which lasts for the whole streak
    form: float
    games_a_day: int
    with_form: WithForm | None  # None if both are 0
    speed: str | None = None  # on which the default curve was measured. None if s and k are given or fitted


def parse_score(text: str) -> tuple[float, int]:
    """Return the points and the game count in `text`, written as 45.5/46, 45,5/46 or 45½/46."""
    match = SCORE_PATTERN.fullmatch(text)
    if not match or not (match[1].strip("-.,") or match[2]) or not re.fullmatch(r"-?[0-9]{1,9}", match[3]):
        raise HalfmoveError(f"{text!r} is not a score. Write points out of games, as in 45.5/46.")
    points_text = match[1].replace(",", ".")
    score = (float(points_text) if points_text.strip("-.") else 0.0) + 0.5 * bool(match[2])
    game_count = int(match[3])
    if not 1 <= game_count <= MAX_WINDOW_GAMES:
        raise HalfmoveError(
            f"A streak has from 1 to {MAX_WINDOW_GAMES:,} games, not {game_count:,}. Write it as in 45.5/46."
        )
    if not 0 <= score <= game_count:
        raise HalfmoveError(
            f"Nobody can score {score:g} in {format_count(game_count, 'game')}. Give a score from 0 to {game_count}."
        )
    if score * 2 != round(score * 2):
        raise HalfmoveError(f"{score:g} is not a number of half points. Give a score such as {math.floor(score)}.5.")
    return score, game_count


def compute_streak_odds(
    score_text: str,
    ratings: tuple[float, float],
    scale: Scale,
    curve: Curve,
    within: int,
    field: int,
    rating_error: float,
    form: float,
    games_a_day: int,
    seed: int,
    speed: str | None = None,
) -> Streak:
    """Compute the probabilities of `score_text` for `ratings` on `curve`, with simulations seeded by `seed`.

    `within`, `field`, `rating_error`, `form` and `games_a_day` are as in Streak. `scale` and `speed` only label the
    result.
    """
    score, game_count = parse_score(score_text)
    gap = ratings[0] - ratings[1]
    max_dropped = round(2 * (game_count - score))
    if not abs(gap) <= _MAX_GAP:
        raise HalfmoveError(f"`ratings` must differ by at most {_MAX_GAP}, got {ratings[0]:g} and {ratings[1]:g}.")
    if not 1 <= field <= _MAX_FIELD:
        raise HalfmoveError(f"`field` must be from 1 to {_MAX_FIELD:,} players, got {field:,}.")
    check_streak_settings(game_count, max_dropped, form, rating_error, games_a_day, within)
    win, draw, loss = map(float, curve.probabilities(gap))
    if not win > 0:
        raise HalfmoveError(f"With s = {curve.s:g} and a gap of {gap:g}, no game can be won. Pass a larger `s`.")
    window = Window(game_count, max_dropped, (win, draw, loss))
    log_p_exactly = compute_log_p_exactly(window)
    log_p_at_least = compute_log_p_at_least(window)
    waits = compute_waiting_times(window, seed)
    career_log_probabilities = np.array([wait.compute_log_probability(within) for wait in waits])
    log_values = {
        "p_exactly": log_p_exactly,
        "p_at_least": log_p_at_least,
        "p_anywhere": float(career_log_probabilities[0]),
        "p_anyone": compute_log_probability_of_any(career_log_probabilities[0], field),
        "games_for_95_sliding": waits[0].compute_log_career_length(TARGET_PROBABILITY),
        "games_for_95_blocks": _compute_log_games_in_blocks(log_p_at_least, game_count),
        "games_for_95_blocks_exactly": _compute_log_games_in_blocks(log_p_exactly, game_count),
    }
    with np.errstate(over="ignore"):
        values = {
            name: float(np.exp(log_value) if name.startswith("p_") else np.exp(log_value).round())
            for name, log_value in log_values.items()
        }
    with_form = None
    if form or rating_error:
        settings = (game_count, max_dropped, gap, curve, form, games_a_day, within, seed)
        with_form = compute_odds_with_form(*settings, rating_error=rating_error, field=field)
    return Streak(
        score=score,
        games=game_count,
        ratings=ratings,
        scale=scale,
        s=curve.s,
        k=curve.k,
        p_win=win,
        p_draw=draw,
        p_loss=loss,
        within=within,
        p_anywhere_error=compute_jackknife_error(career_log_probabilities),
        field=field,
        log10={name: log_value / math.log(10) for name, log_value in log_values.items()},
        rating_error=rating_error,
        form=form,
        games_a_day=games_a_day,
        with_form=with_form,
        speed=speed,
        **values,
    )


def _compute_log_games_in_blocks(log_probability: float, block_length: int) -> float:
    """Return the log of the games needed for a success with TARGET_PROBABILITY in disjoint blocks.

    Each block has `block_length` games and succeeds with `log_probability`.
    """
    log_blocks = math.log(-math.log1p(-TARGET_PROBABILITY)) - to_log_rate(log_probability)
    return math.log(block_length) + (math.log(math.ceil(math.exp(log_blocks))) if log_blocks < 40 else log_blocks)

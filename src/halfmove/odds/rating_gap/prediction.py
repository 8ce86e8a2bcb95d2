"""The outcome probabilities of one game."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Unpack

import polars as pl

from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.selection import parse_selection
from halfmove.odds.curve import Curve
from halfmove.odds.defaults import MAX_RATING, Pool, resolve_scale
from halfmove.odds.rating_gap.model import fit_plain_odds
from halfmove.render.result import Result
from halfmove.render.tables import convert_records_to_frame
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Scale, Source, has_any_option
from halfmove.runtime.text import SCALE_NAMES

TABLE_GAPS = (200, 400)


@dataclass(frozen=True)
class OutcomeProbabilities:
    """The outcome probabilities and expected score of a player rated `gap` points higher, with either colour."""

    gap: float
    p_win: float
    p_draw: float
    p_loss: float
    expected_score: float


@dataclass(frozen=True)
class GameOdds(OutcomeProbabilities, Result):
    """The first player's outcome probabilities in one game, with either colour.

    Attributes:
        gap: The player's rating minus the opponent's.
        p_win: The probability of a win.
        p_draw: The probability of a draw.
        p_loss: The probability of a loss.
        expected_score: The expected score, from 0 to 1.
        s: The width of the curve, in rating points.
        k: The draw weight of the curve.
        scale: The rating scale: lichess, chesscom or other.
        origin: A sentence that says where `s` and `k` came from.
        table: The columns gap, p_win, p_draw, p_loss and expected_score, at gaps of 200 and 400.
        speed: The speed on which the default curve was measured, or None if s and k are given or fitted.
    """

    s: float
    k: float
    scale: Scale  # whose ratings these are: lichess, chesscom or other
    origin: str  # a sentence on where s and k came from
    table: pl.DataFrame  # the same chances at gaps of 200 and 400
    speed: str | None = None  # on which the default curve was measured. None if s and k are given or fitted


class SelectedCurve(NamedTuple):
    """A curve, with its rating scale and origin."""

    curve: Curve
    scale: Scale
    origin: str  # a sentence on where s and k came from
    speed: str | None = None  # as in GameOdds


def game(
    ratings: Sequence[float] | None = None,
    *,
    gap: float | None = None,
    s: float | None = None,
    k: float | None = None,
    scale: Scale | None = None,
    games: Source | Games | None = None,
    **options: Unpack[Options],
) -> GameOdds:
    """Compute the first player's win, draw and loss probabilities from two ratings or their gap.

    Args:
        ratings: The player's and the opponent's ratings.
        gap: The player's rating minus the opponent's, instead of `ratings`.
        s: The width of the curve, in rating points. The default depends on the scale and speed.
        k: The draw weight. The default depends on the scale, the speed and the mean of `ratings`.
        scale: The rating scale: lichess (the default), chesscom or other.
        games: Games to fit the curve to, instead of `s`, `k` and `scale`.
        **options: The selection and reading options for `games`. Without games, only `speed` is allowed. It selects the
            default curve, and defaults to blitz, or to classical on the scale other.

    Returns:
        The probabilities, the expected score and the curve used.

    Raises:
        HalfmoveError: A value is out of range, or the arguments conflict.
        TooFewGamesError: `games` do not determine a curve.

    Example:
        >>> odds = halfmove.odds.game((3300, 2950), s=400, k=2)
        >>> round(odds.p_win, 3), round(odds.p_draw, 3)
        (0.779, 0.208)
    """
    gap = _resolve_gap(ratings, gap)
    curve, scale, origin, speed = select_curve(s, k, scale, games, ratings, **options)
    table = convert_records_to_frame(
        OutcomeProbabilities, [_compute_outcome_probabilities(curve, table_gap) for table_gap in TABLE_GAPS]
    )
    return GameOdds(
        **vars(_compute_outcome_probabilities(curve, gap)),
        s=curve.s,
        k=curve.k,
        scale=scale,
        origin=origin,
        table=table,
        speed=speed,
    )


def select_curve(
    s: float | None,
    k: float | None,
    scale: Scale | None,
    games: Source | Games | None,
    ratings: Sequence[float] | None = None,
    **options: Unpack[Options],
) -> SelectedCurve:
    """Return the curve fitted to `games` under `options`, or else the curve with `s` and `k`.

    A missing `s` or `k` takes the default for `scale`, the speed in `options` and the mean of `ratings`.
    """
    if games is not None:
        if s is not None or k is not None or scale is not None:
            raise HalfmoveError("`games` determines `s`, `k` and `scale`. Pass either the games or those values.")
        opened_games = open_games(games, **options)
        odds_fit = fit_plain_odds(opened_games.history)
        games_noun = "simulated games" if opened_games.simulated else "games"
        scale_name = SCALE_NAMES[odds_fit.scale]
        origin = (
            f"s and k are fitted to {odds_fit.games:,} {games_noun} in {opened_games.label}, with {scale_name} ratings."
        )
        return SelectedCurve(odds_fit.curve, odds_fit.scale, origin)
    scale = resolve_scale(scale)
    speeds = parse_selection(options).speeds
    scale_name = SCALE_NAMES[scale]
    pool = Pool(scale, next(iter(speeds), None), sum(ratings) / 2 if ratings else math.nan)
    default_curve = pool.default_curve
    if has_any_option(options | {"speed": None}) or len(speeds) > 1:
        raise HalfmoveError("The game selection options require `games`. Pass games, or omit those options.")
    if s is not None and not (math.isfinite(s) and s >= 1):
        raise HalfmoveError(f"`s` must be at least 1 rating point, got {s:g}. Try {default_curve.s:g}.")
    if k is not None and not (math.isfinite(k) and k >= 0):
        raise HalfmoveError(f"`k`, the draw weight, must be at least 0, got {k:g}. Try {default_curve.k:g}.")
    curve = Curve(default_curve.s if s is None else s, default_curve.k if k is None else k)
    if s is not None and k is not None:
        return SelectedCurve(curve, scale, f"s and k are as given, for {scale_name} ratings.")
    subject = "s and k are the defaults" if s is None and k is None else f"{'s' if s is None else 'k'} is the default"
    advice = "--scale and --speed choose others, and --games fits both to your games."
    return SelectedCurve(curve, scale, f"{subject} for {pool.description}. {advice}", pool.curve_speed)


def _resolve_gap(ratings: Sequence[float] | None, gap: float | None) -> float:
    """Return the validated rating gap from exactly one of `ratings` and `gap`."""
    if ratings is not None and gap is None and len(ratings) == 2:
        for rating in ratings:
            if not 0 <= rating <= MAX_RATING:
                raise HalfmoveError(f"`ratings` must be from 0 to {MAX_RATING}, got {rating:g}.")
        return float(ratings[0] - ratings[1])
    if ratings is not None or gap is None:
        raise HalfmoveError("A game needs either two ratings or their gap. Pass `ratings` or `gap=350`.")
    if not abs(gap) <= MAX_RATING:
        raise HalfmoveError(f"`gap` must be from -{MAX_RATING} to {MAX_RATING}, got {gap:g}.")
    return float(gap)


def _compute_outcome_probabilities(curve: Curve, gap: float) -> OutcomeProbabilities:
    """Return the outcome probabilities on `curve` of a player rated `gap` points higher."""
    win, draw, loss = curve.probabilities(gap).tolist()
    return OutcomeProbabilities(gap, win, draw, loss, win + draw / 2)

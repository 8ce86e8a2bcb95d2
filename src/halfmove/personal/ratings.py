"""A player's rating at each speed, and its uncertainty."""

import re

import polars as pl

from halfmove.personal.finding import MIN_GAMES, Finding
from halfmove.personal.record import PlayerRecord, filter_main_account
from halfmove.rating.history_by_speed import build_rating_history, format_pool
from halfmove.render.phrases import format_estimate
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.text import format_count
from halfmove.stats.elo import compute_elo_score
from halfmove.stats.intervals import Estimate, compute_normal_interval

_RECENT_GAME_COUNT = 50
_MAX_REPORTED_SPEEDS = 3
_SPEED = pl.col("speed").cast(pl.String).fill_null("unknown")


def summarize_ratings(record: PlayerRecord) -> Finding:
    """Return the finding on the current ratings of `record`. Its table is `RatingHistory.ratings`."""
    try:
        history = build_rating_history(record.games, record.player)
    except TooFewGamesError:
        raise TooFewGamesError("no game is rated") from None
    latest = history.speeds.head(_MAX_REPORTED_SPEEDS).select("speed", "latest", "deviation").rows()
    if latest[0][2] is None:
        text, estimate = _describe_performance(record, *latest[0][:2])
    else:
        estimates = {
            speed: compute_normal_interval(rating, deviation)
            for speed, rating, deviation in latest
            if deviation is not None
        }
        phrases = [
            format_estimate(rating_estimate, ".0f") + _format_speed_suffix(speed)
            for speed, rating_estimate in estimates.items()
        ]
        text = f"You are rated {', '.join(phrases[:-1])}{' and ' if phrases[1:] else ''}{phrases[-1]}."
        estimate = estimates[latest[0][0]]
    rated_games = record.selected_games.filter(pl.col("rated").fill_null(True))
    games = record.list_games(rated_games.select("row", group=_SPEED.str.to_titlecase()))
    return Finding("rating", "measured", text, estimate, history.ratings, games)


def _format_speed_suffix(speed: str) -> str:
    """Return the words that follow a rating in the pool `speed`, such as " at blitz"."""
    pool = format_pool(speed)
    return pool and (f" ({pool})" if speed.startswith("unknown") else f" at {pool}")


def _describe_performance(record: PlayerRecord, speed: str, rating: int) -> tuple[str, Estimate | None]:
    """Return a sentence on the `rating` of `record` at `speed`, and a performance rating from recent games.

    It replaces the rating deviation, which cannot be recovered from games without rating changes.
    """
    prefix = f"You are rated {rating}{_format_speed_suffix(speed)}"
    is_at_speed = re.split(r",| \(", speed)[0] == _SPEED
    pool = filter_main_account(record.selected_games.filter(is_at_speed))
    games = record.schedule.join(pool, on="row", how="semi", maintain_order="left")
    games = games.tail(_RECENT_GAME_COUNT).with_columns(score=1 - pl.col("outcome") / 2)
    if len(games) < MIN_GAMES:
        return f"{prefix}. There are too few games to tell how sure that is.", None
    expected = compute_elo_score(pl.col("rating") - pl.col("opponent_rating"))
    slope = (compute_elo_score(pl.col("rating") + 1 - pl.col("opponent_rating")) - expected).sum()
    residual = pl.col("score") - expected
    value, standard_error = games.select(
        value=pl.mean("rating") + residual.sum() / slope, error=residual.pow(2).sum().sqrt() / slope
    ).row(0)
    estimate = compute_normal_interval(value, standard_error)
    return (
        f"{prefix}, and played your last {format_count(len(games), 'game')} like {format_estimate(estimate, '.0f')}.",
        estimate,
    )

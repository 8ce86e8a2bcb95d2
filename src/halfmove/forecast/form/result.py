"""Result classes for the effects of streaks and of a rating at the other speed, in rating points."""

from dataclasses import dataclass

from halfmove.render.result import Result
from halfmove.stats.intervals import Estimate

REFERENCE_RATING_GAP = 100  # rating points at the other speed
MAX_STREAK_LENGTH = 4  # a longer streak counts as this long


@dataclass(frozen=True)
class SpeedEffect:
    """The value of a rating advantage at another speed.

    Attributes:
        speed: The speed being played.
        other: The speed of the other rating.
        games: Number of games used.
        sampled_from: Number of eligible games before sampling.
        points: Value of a 100-point advantage at `other`, in rating points at `speed`, with the gap at `speed` held
            fixed.
    """

    speed: str
    other: str
    games: int
    sampled_from: int
    points: Estimate


@dataclass(frozen=True)
class StreakEffect:
    """An effect in rating points, with the rating gap and, except for warm-up, the session's length so far held fixed.

    Attributes:
        games: Number of games in which a player was on such a streak.
        observed: The effect in the actual results.
        without_form: The same estimate for the same league without form.
        excess: `observed` minus `without_form`.
    """

    games: int
    observed: Estimate
    without_form: Estimate
    excess: Estimate


@dataclass(frozen=True)
class Streaks:
    """Effects of runs of wins (positive) or losses (negative) at one speed, within a session or a tournament.

    Attributes:
        games: Number of games used.
        sampled: Whether only a sample of the players was used.
        per_game: Effect of each game of a streak, up to four games.
        per_point: Effect of each point scored above Elo's expectation so far in the session, in any order.
        by_length: Effect of each signed streak length, against the average player as far into a session. Rare lengths
            are omitted.
        warm_up: Effect of a session's later games against its first, or None if the players nearly always start
            together.
    """

    games: int
    sampled: bool
    per_game: StreakEffect
    per_point: StreakEffect
    by_length: dict[int, StreakEffect]
    warm_up: StreakEffect | None


@dataclass(frozen=True)
class FormEffects(Result):
    """Effects of streaks and of a rating at the other speed. An effect is None if it cannot be estimated.

    Attributes:
        blitz: Value of a bullet rating at blitz.
        bullet: Value of a blitz rating at bullet.
        streaks: Effects of streaks and of warming up.
        unanswered: The reason for each missing effect, keyed by its field name.
    """

    blitz: SpeedEffect | None
    bullet: SpeedEffect | None
    streaks: Streaks | None
    unanswered: dict[str, str]

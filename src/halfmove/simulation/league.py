"""The settings of a simulated league."""

import datetime
import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

from halfmove.runtime.errors import HalfmoveError

MAX_STYLE_GROUPS = 8
_MAX_GAMES_PER_DAY = 50  # for the average player; beyond it the games no longer fit into the days
_MIN_START_DATE = datetime.date(1970, 1, 1)
_MAX_START_DATE = datetime.date(2200, 1, 1)
_INTEGER_RANGES = {
    "games": (1, 4_000_000_000),
    "players": (2, 20_000_000),
    "days": (1, 36_500),
    "seed": (0, 2**63 - 1),
    "style_groups": (0, MAX_STYLE_GROUPS),
}
_FLOAT_RANGES = {
    "drift": (0, 200),
    "speed_correlation": (0, 1),
    "form": (0, 500),
    "tilt": (0, 500),
    "s": (100, 5000),
    "k": (0, 10),
    "white_edge": (-500, 500),
}


@dataclass(frozen=True, kw_only=True)
class League:
    """The settings of a simulation. Equal settings give equal games, and 0 disables an effect.

    Attributes:
        games: The number of games.
        players: The number of players.
        days: The number of days over which the games are spread.
        start: The date of the first day.
        seed: The random seed.
        moves: Whether to generate moves and clocks. The headers are the same either way.
        drift: The standard deviation of a skill's change over 30 days, in rating points.
        speed_correlation: The correlation between bullet and blitz skill, and between their changes.
        form: The standard deviation of a player's form, sampled for each UTC day, in rating points.
        tilt: The rating points lost in a game that starts within an hour of the start of a lost one.
        style_groups: The number of groups of players with similar habits, from 0 to 8.
        s: The scale of the result curve in rating points: win : draw : loss = x : k : 1/x, where x = 10^(gap/s).
        k: The draw weight of that curve.
        white_edge: The rating points added to White's side of the gap.
    """

    games: int = 40_000
    players: int = 300
    days: int = 180
    start: datetime.date = datetime.date(2024, 1, 1)
    seed: int = 0
    moves: bool = True
    drift: float = 20.0
    speed_correlation: float = 0.9
    form: float = 40.0
    tilt: float = 25.0
    style_groups: int = 4
    s: float = 730.0
    k: float = 0.2
    white_edge: float = 15.0

    def __post_init__(self) -> None:
        """Validate the settings, and convert them to their declared types."""
        for name, limits in _INTEGER_RANGES.items():
            object.__setattr__(self, name, int(_validate_number(name, getattr(self, name), Integral, *limits)))
        for name, limits in _FLOAT_RANGES.items():
            object.__setattr__(self, name, float(_validate_number(name, getattr(self, name), Real, *limits)))
        object.__setattr__(self, "start", _parse_start_date(self.start))
        if not isinstance(self.moves, bool):
            raise HalfmoveError(f"A league's moves cannot be {self.moves!r}. Give True or False.")
        min_days = math.ceil(2 * self.games / (self.players * _MAX_GAMES_PER_DAY))
        if self.days < min_days:
            raise HalfmoveError(
                f"{self.players:,} players have no time for {self.games:,} games. "
                f"Give at least {min_days:,} days, more players or fewer games."
            )

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """Return the league with `settings`, or raise HalfmoveError for an unknown name."""
        field_names = [field.name for field in fields(cls)]
        unknown = sorted(set(settings) - set(field_names))
        if unknown:
            raise HalfmoveError(f"A league has no setting {unknown[0]!r}. Choose from {', '.join(field_names)}.")
        return cls(**settings)


def _validate_number(name: str, value: Any, number_type: type, minimum: int, maximum: int) -> Any:
    """Return `value` of the setting `name` if it is a `number_type` from `minimum` to `maximum`, or else raise."""
    is_number = isinstance(value, number_type) and not isinstance(value, bool)
    if not (is_number and minimum <= value <= maximum):
        expected = "a whole number" if number_type is Integral else "a number"
        raise HalfmoveError(f"A league's {name} cannot be {value!r}. Give {expected} from {minimum:,} to {maximum:,}.")
    return value


def _parse_start_date(value: object) -> datetime.date:
    """Return `value`, a date or an ISO string, as a date in the supported range, or raise HalfmoveError."""
    try:
        day = datetime.date.fromisoformat(str(value))
    except ValueError:
        day = None
    if day is None or not _MIN_START_DATE <= day <= _MAX_START_DATE:
        raise HalfmoveError(
            f"A league cannot start on {str(value)!r}. Give a date from {_MIN_START_DATE} to {_MAX_START_DATE}."
        )
    return day

"""Validation and parsing of the user's description of one game."""

from halfmove.rating.glicko import WHITE_EDGE
from halfmove.runtime.errors import HalfmoveError

_SCORES = {"win": 1.0, "1": 1.0, "loss": 0.0, "0": 0.0} | dict.fromkeys(("draw", "0.5", ".5", "1/2", "1/2-1/2"), 0.5)
_WHITE_SCORES = {"1-0": 1.0, "0-1": 0.0}
_COLOUR_ADVANTAGES = {None: 0.0, "white": WHITE_EDGE, "black": -WHITE_EDGE}


def validate_range(value: float, minimum: float, maximum: float, name: str) -> float:
    """Return `value` as a float, or raise a HalfmoveError about `name` if it is outside `minimum` to `maximum`."""
    if not minimum <= value <= maximum:
        raise HalfmoveError(f"{name} must be from {minimum:g} to {maximum:g}, got {value:g}.")
    return float(value)


def validate_rating(value: float) -> float:
    """Return the rating `value` as a float, or raise HalfmoveError if it is outside 0 to 5000."""
    return validate_range(value, 0, 5000, "A rating")


def get_colour_advantage(colour: str | None, chess960: bool) -> float:
    """Return Lichess's colour term for `colour`, in rating points. It is 0 for None and if `chess960`."""
    if colour not in _COLOUR_ADVANTAGES:
        raise HalfmoveError(f"`colour` must be white or black, got {colour!r}.")
    return 0.0 if chess960 else _COLOUR_ADVANTAGES[colour]


def parse_result(result: str | float, colour: str | None) -> float:
    """Return the player's score for `result`. In 1-0 and 0-1 the player is White, unless `colour` is black."""
    text = result.strip().lower().removesuffix(".0") if isinstance(result, str) else f"{result:g}"
    if text in _WHITE_SCORES:
        return 1 - _WHITE_SCORES[text] if colour == "black" else _WHITE_SCORES[text]
    if text not in _SCORES:
        raise HalfmoveError(f"{result!r} is not a result. Give win, draw or loss, or 1, 0.5 or 0.")
    return _SCORES[text]

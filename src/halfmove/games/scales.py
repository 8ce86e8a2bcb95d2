"""Rating scales, since a player has a different rating on each site."""

from typing import get_args

from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Scale

SCALES = get_args(Scale)
DEFAULT_SCALE: Scale = "lichess"  # assumed by every command for a rating without a scale


def check_scale(scale: str | None) -> None:
    """Raise HalfmoveError unless `scale` is one of SCALES or None."""
    if scale not in (None, *SCALES):
        raise HalfmoveError(f"`scale` must be one of {', '.join(SCALES)}, got {scale!r}.")

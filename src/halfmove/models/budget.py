"""Time and token limits of a training run."""

import math
from dataclasses import dataclass

from halfmove.runtime.errors import HalfmoveError

DEFAULT_MINUTES = 10.0


@dataclass(frozen=True)
class Budget:
    """Limits that end training when either is reached. For the board model, a token is a position."""

    minutes: float | None = None
    tokens: int | None = None

    def __post_init__(self) -> None:
        """Raise HalfmoveError unless each given limit is positive and finite."""
        for name, limit in ("minutes", self.minutes), ("tokens", self.tokens):
            if limit is not None and not 0 < limit < math.inf:
                raise HalfmoveError(f"The budget `{name}` must be above zero and finite, got {limit}.")

    def compute_fraction_used(self, seconds: float, tokens: int) -> float:
        """Return the fraction of the budget used after `seconds` and `tokens`.

        Without limits, DEFAULT_MINUTES applies.
        """
        minutes = self.minutes or (math.inf if self.tokens else DEFAULT_MINUTES)
        return max(seconds / 60 / minutes, tokens / (self.tokens or math.inf))

"""Elo's formula, which several studies use as a baseline."""

from typing import Any


def compute_elo_score(gap: Any) -> Any:
    """Return the expected score of a player rated `gap` points higher: a number, an array or a Polars expression."""
    return 1 / (1 + 10 ** (-gap / 400))

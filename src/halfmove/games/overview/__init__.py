"""An overview of a collection of games, which is the first section of the report."""

from halfmove.games.overview import view as view
from halfmove.games.overview.census import compute_overview

__all__ = ["compute_overview"]

"""Finding the games that reach a position or a pattern."""

from halfmove.position.search import view as view
from halfmove.position.search.explorer import Found, find

__all__ = ["Found", "find"]

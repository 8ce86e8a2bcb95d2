"""Evaluation of positions with a UCI engine."""

from halfmove.engine import view
from halfmove.engine.annotation import Annotated, annotate

__all__ = ["Annotated", "annotate", "view"]

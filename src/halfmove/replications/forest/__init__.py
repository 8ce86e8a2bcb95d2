"""A random forest that identifies a player from ratings, evals and clocks."""

from halfmove.replications.forest import view as view
from halfmove.replications.forest.scoring import evaluate

__all__ = ["evaluate"]

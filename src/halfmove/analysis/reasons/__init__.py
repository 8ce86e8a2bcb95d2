"""A reason for each mistake, derived from the engine's lines and evaluations."""

from halfmove.analysis.reasons.explanation import explain_mistakes
from halfmove.analysis.reasons.sentences import KINDS

__all__ = ["KINDS", "explain_mistakes"]

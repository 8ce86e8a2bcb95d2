"""The tactical motifs of a line, with the theme names of Lichess's puzzles."""

from halfmove.tactics.themes import find_motifs

__all__ = ["find_motifs"]

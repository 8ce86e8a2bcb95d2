"""Exporting games to a file, or to a data set for language models."""

from halfmove.games.export.files import export, save_games

__all__ = ["export", "save_games"]

"""Game storage, ingest, selection and player histories."""

from halfmove.games import view

__all__ = ["view"]

"""Ingesting files, directories and downloads into a store."""

from halfmove.games.ingest.update import ingest

__all__ = ["ingest"]

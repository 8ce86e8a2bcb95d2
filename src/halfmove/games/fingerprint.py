"""The cache key of results that are computed from a collection of games."""

from halfmove.games.collection import Games


def compute_fingerprint(games: Games) -> str | None:
    """Return a string that changes with `games`, their label and their options, or None for a frame or with `where`."""
    parts = [(str(part.resolve()), part.stat()) for store in games.inputs.stores for part in store.parts]
    if not parts or games.where is not None:
        return None
    file_stamps = [(name, file_stat.st_size, file_stat.st_mtime_ns) for name, file_stat in parts]
    return repr((file_stamps, games.label, games.selection, games.ratings_are, games.table.duplicate_count))

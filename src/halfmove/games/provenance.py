"""Tracing a frame from `load` to its stores, whose other games are its history.

The `origin` column holds a hash of the opened stores and each game's row in them. Only the process that opened the
stores knows their location, so a frame contains no path.
"""

import logging
from typing import NamedTuple

import numpy as np
import polars as pl
import xxhash

from halfmove.games.store import Store
from halfmove.runtime.errors import HalfmoveError

ORIGIN = "origin"
_ROW_RADIX = 2**32
_log = logging.getLogger("halfmove")


class Origin(NamedTuple):
    """The stores that a frame was loaded from, and the options that affect their history."""

    stores: list[Store]
    keep_duplicates: bool
    ratings_are: str | None
    same_person: tuple[tuple[str, ...], ...]


_origins_by_hash: dict[int, list[Origin]] = {}  # the same games may be stored in several directories


def register_origin(origin: Origin) -> pl.Expr:
    """Record `origin` for this process, and return the expression that computes the `origin` column from `row`."""
    contents = [_compute_content_key(store) for store in origin.stores], *origin[1:]
    origin_hash = xxhash.xxh32_intdigest(repr(contents).encode())
    _origins_by_hash[origin_hash] = [
        origin,
        *(other for other in _origins_by_hash.get(origin_hash, []) if other != origin),
    ]
    return (pl.col("row").cast(pl.UInt64) + pl.lit(origin_hash * _ROW_RADIX, pl.UInt64)).alias(ORIGIN)


def has_origin(games: pl.LazyFrame) -> bool:
    """Return whether `games` has the `origin` column that `load` adds."""
    return games.collect_schema().get(ORIGIN) == pl.UInt64


def trace_origin(games: pl.LazyFrame) -> tuple[Origin, pl.Series] | None:
    """Return the stores that `games` came from, and each game's row in their concatenation, or None.

    The row is null for a game from elsewhere.
    """
    if not has_origin(games) or "date" not in games.collect_schema():  # without dates, later games would seem earlier
        return None
    origin_values = games.select(ORIGIN).collect().to_series()
    origin_hashes = origin_values // _ROW_RADIX
    resolved_origins = []
    stores: dict[str, Store] = {}
    rows = pl.repeat(None, len(origin_values), dtype=pl.UInt32, eager=True)
    for origin_hash in origin_hashes.drop_nulls().unique(maintain_order=True):
        frame_indices = (origin_hashes == origin_hash).arg_true()
        origin = next(
            (
                candidate
                for candidate in _origins_by_hash.get(origin_hash, [])
                if all(map(_is_store_intact, candidate.stores))
            ),
            None,
        )
        if not origin:
            _log.warning(
                "The games that this frame was loaded from are not open, so only its own games are history. "
                "Load it again with halfmove.load."
            )
            continue
        resolved_origins.append(origin)
        stores |= {_compute_content_key(store): store for store in origin.stores}
        first_rows = dict(zip(stores, _compute_row_boundaries(list(stores.values())), strict=False))
        boundaries = _compute_row_boundaries(origin.stores)
        store_rows = (origin_values.gather(frame_indices) % _ROW_RADIX).cast(pl.Int64).to_numpy()
        shifts = np.array([first_rows[_compute_content_key(store)] for store in origin.stores]) - boundaries[:-1]
        frame_indices = frame_indices.filter(store_rows < boundaries[-1])
        store_rows = store_rows[store_rows < boundaries[-1]]
        rows.scatter(
            frame_indices,
            pl.Series(store_rows + shifts[np.searchsorted(boundaries, store_rows, "right") - 1]).cast(pl.UInt32),
        )
    if not resolved_origins:
        return None
    same_person = tuple(dict.fromkeys(group for candidate in resolved_origins for group in candidate.same_person))
    return resolved_origins[0]._replace(stores=list(stores.values()), same_person=same_person), rows


def _compute_row_boundaries(stores: list[Store]) -> list[int]:
    """Return the first row of each of `stores` in their concatenation, followed by the total."""
    return np.cumsum([0, *(sum(store.manifest.parts.values()) for store in stores)]).tolist()


def _compute_content_key(store: Store) -> str:
    """Return a string that identifies the games in `store`, independent of its location."""
    manifest = store.manifest
    return repr((manifest.headers_only, manifest.parts, [(source.hash, source.options) for source in manifest.sources]))


def _is_store_intact(store: Store) -> bool:
    """Return whether the directory of `store` still holds its games, possibly with more appended."""
    try:
        current_manifest = Store.open(store.directory).manifest
    except HalfmoveError, OSError:
        return False
    sources = [
        [(source.hash, source.options) for source in manifest.sources]
        for manifest in (store.manifest, current_manifest)
    ]
    return (
        store.manifest.parts.items() <= current_manifest.parts.items() and sources[0] == sources[1][: len(sources[0])]
    )

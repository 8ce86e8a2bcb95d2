"""Counting a store's byes, which are rows but not games."""

from collections.abc import Collection
from itertools import accumulate
from typing import NamedTuple

import polars as pl

from halfmove.formats.records import UNPLAYED
from halfmove.games.duplicates import DUPLICATE_KEY
from halfmove.games.ingest.revisions import MAX_SOURCE_GAMES
from halfmove.games.store import Store, scan_parts


class ByeCounts(NamedTuple):
    """The number of byes in the ingested sources, among the added rows, and in the whole store."""

    in_sources: int = 0
    added: int = 0  # without those that repeat an earlier version of their file
    total: int = 0  # likewise


def count_byes(store: Store, source_indices: Collection[int], first_added_row: int) -> ByeCounts:
    """Count the byes of `store`: in `source_indices`, from `first_added_row` on, and in total.

    A bye is an unplayed row without a Black player.
    """
    sizes = [source.games for source in store.manifest.sources]
    if not any(0 < size <= MAX_SOURCE_GAMES for size in sizes):  # a dump has no byes, and is slow to scan
        return ByeCounts()
    row = pl.col("row")
    key = pl.col(DUPLICATE_KEY)
    source = pl.lit(pl.Series(accumulate(sizes), dtype=pl.UInt32)).search_sorted(row, side="right")
    is_new = key.is_null() | key.is_first_distinct()
    byes = scan_parts(store.parts).with_row_index("row").filter(pl.col("black").is_null(), termination=UNPLAYED)
    counts = (
        byes.select(row, key)
        .collect(engine="streaming")
        .select(
            in_sources=source.is_in(list(source_indices)).sum(),
            added=(is_new & (row >= first_added_row)).sum(),
            total=is_new.sum(),
        )
    )
    return ByeCounts(*counts.row(0))

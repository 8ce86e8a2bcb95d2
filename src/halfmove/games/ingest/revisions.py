"""Reconciling a revised file with its earlier versions in the same store, so that each game counts once.

No row is deleted. The two rows of a game get the same duplicate key, and a selection keeps the first. If the revision
changed the game, the rows exchange their values, so that the first is the latest version.
"""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import accumulate
from pathlib import Path

import polars as pl

from halfmove.formats.schema import GAME
from halfmove.games.duplicates import DUPLICATE_KEY, hash_texts
from halfmove.games.ingest.revision_matching import FIELDS, is_revision, match_rows
from halfmove.games.store import Store, scan_parts
from halfmove.runtime.text import format_count

MAX_SOURCE_GAMES = 2_000_000  # a larger file is a dump: its games have ids, and comparing it would not fit in memory
_PLY_COLUMNS = ["clocks", "evals_cp", "evals_mate"]
_COMPARED_COLUMNS = [name for name in GAME if name not in _PLY_COLUMNS]


def merge_revisions(store: Store, source_indices: Collection[int]) -> None:
    """Match each of the newly completed `source_indices` of `store` against the earlier sources that it revises.

    Call it before the commit that completes them. After an interruption, calling it again gives the same games.
    """
    sources = store.manifest.sources
    if not any(index and 0 < sources[index].games <= MAX_SOURCE_GAMES for index in source_indices):
        return
    comparable_indices = _list_comparable_sources(store)
    games = None
    for index in sorted(set(source_indices) & set(comparable_indices[1:])):
        if games is None:
            games = _read_fields(store, comparable_indices)
        if _merge_source(store, games, index):
            games = None  # keys and values have changed


def _merge_source(store: Store, games: pl.DataFrame, source_index: int) -> bool:
    """Link `source_index` to the sources in `games` that it revises, and return whether `store` changed."""
    sources = store.manifest.sources
    record = sources[source_index]
    old_games = _add_first_row(games.filter(pl.col("source") < source_index))
    new_games = games.filter(pl.col("source") == source_index)
    same_name_indices = [index for index in range(source_index) if sources[index].name == record.name]
    overlapping = old_games.join(new_games, on=["white", "black", "result", "date"], how="semi", nulls_equal=True)[
        "source"
    ]
    revised_indices = [
        index
        for index in sorted({*same_name_indices, *overlapping.unique()})
        if sources[index].hash == record.hash
        or is_revision(old_games.filter(pl.col("source") == index), new_games, has_same_name=index in same_name_indices)
    ]
    if not revised_indices:
        if overlapping.is_in(same_name_indices).any():
            record.warnings.append(
                f"{record.name} has too little in common with the earlier file of that name to be a revision of it, so "
                "the games of both count. To replace the earlier file, ingest into a new directory."
            )
        return False
    new_games = _add_first_row(new_games)
    counted_rows = old_games.filter(pl.col("source").is_in(revised_indices))["first_row"]
    pairs = match_rows(
        old_games.filter(pl.col("row").is_in(counted_rows.implode())),
        new_games.filter(pl.col("row") == pl.col("first_row")),
        allow_corrections=sources[revised_indices[-1]].options == record.options,  # another selection omits other rows
    )
    if pairs.is_empty():
        return False
    changed_count = _merge_row_pairs(store, pairs, new_games.select("row", "first_row"), record.hash)
    record.repeated = len(pairs)
    record.warnings.append(
        f"{record.name} repeats {format_count(len(pairs), 'game')} of the earlier "
        f"{sources[revised_indices[-1]].name}, with changes "
        f"to {changed_count:,}. Each counts once, in its latest version. `keep_duplicates` keeps every row."
    )
    return True


def _merge_row_pairs(store: Store, pairs: pl.DataFrame, later_rows: pl.DataFrame, salt: str) -> int:
    """Give both rows of each of `pairs` in `store` one duplicate key, and return how many pairs differ.

    The first row gets the latest values. `later_rows` maps further copies to their `first_row`, and `salt` makes
    generated keys unique to the source.
    """
    old = _read_rows(store, pairs["row"])
    new = _read_rows(store, pairs["later_row"])
    generated_keys = pl.Series(hash_texts(salt + pairs["row"].cast(pl.String)))
    keys = old[DUPLICATE_KEY].fill_null(generated_keys).alias(DUPLICATE_KEY)
    is_changed = old.select(pl.any_horizontal(old[name].ne_missing(new[name]) for name in _COMPARED_COLUMNS))
    has_same_moves = old["moves"].eq_missing(new["moves"])
    latest = new.with_columns(
        old["row"],
        *(pl.coalesce(name, pl.when(has_same_moves).then(old[name])) for name in _PLY_COLUMNS),  # keep annotations
    )
    superseded = old.with_columns(new["row"])
    first_copies = pl.DataFrame({"first_row": new["row"], DUPLICATE_KEY: keys})
    values = pl.concat([frame.with_columns(keys) for frame in (latest, superseded)])
    further_copies = later_rows.filter(pl.col("row") != pl.col("first_row")).join(first_copies, on="first_row")
    # Earlier parts are rewritten first, so an interruption cannot leave only the superseded version of a game.
    for part, first_row, end_row in _list_part_ranges(store):
        is_in_part = pl.col("row").is_between(first_row, end_row, closed="left")
        part_values = values.filter(is_in_part)
        part_keys = further_copies.filter(is_in_part).drop("first_row")
        if len(part_values) or len(part_keys):
            games = scan_parts([part]).with_row_index("row", first_row).collect()
            games = pl.concat([games.join(part_values, on="row", how="anti"), part_values]).sort("row")
            store.rewrite_part(part, games.update(part_keys, on="row").drop("row"))
    return int(is_changed.to_series().sum())


def _list_comparable_sources(store: Store) -> list[int]:
    """Return the indices of the sources of `store` that share a name, or whose games mostly have no moves.

    Any other source's repeated games already have equal duplicate keys.
    """
    sources = store.manifest.sources
    small_indices = [index for index, source in enumerate(sources) if 0 < source.games <= MAX_SOURCE_GAMES]
    name_counts = Counter(source.name for source in sources)
    moveless_share = (pl.col("plies").fill_null(0) == 0).mean()
    shares = _scan_sources(store, small_indices).group_by("source").agg(moveless_share).collect(engine="streaming")
    return sorted(index for index, share in shares.iter_rows() if share > 0.5 or name_counts[sources[index].name] > 1)


def _read_fields(store: Store, source_indices: list[int]) -> pl.DataFrame:
    """Read what `match_rows` needs of `source_indices` in `store`. Text and moves are hashed, to save memory."""
    games = _scan_sources(store, source_indices).with_columns(moves=pl.when(pl.col("plies") > 0).then("moves"))
    hashed = [pl.when(pl.col(name).is_not_null()).then(pl.col(name).hash()) for name in FIELDS if name != "date"]
    opponents = pl.col("white").hash().xor(pl.col("black").hash()).alias("opponents")
    return games.select("row", "source", "offset", DUPLICATE_KEY, "date", *hashed, opponents).collect()


def _scan_sources(store: Store, source_indices: list[int]) -> pl.LazyFrame:
    """Scan the games of `source_indices` in `store`, adding `row` in the store, `source`, and `offset` within it."""
    boundaries = pl.Series([0, *accumulate(source.games for source in store.manifest.sources)], dtype=pl.UInt32)
    source = pl.lit(boundaries).search_sorted(pl.col("row"), side="right") - 1
    starts = boundaries.gather(source_indices)
    ends = boundaries.gather([index + 1 for index in source_indices])
    scans = [
        scan_parts([part]).with_row_index("row", first_row)
        for part, first_row, end_row in _list_part_ranges(store)
        if ((starts < end_row) & (ends > first_row)).any()
    ]
    games = pl.concat(scans).with_columns(source=source).filter(pl.col("source").is_in(source_indices))
    return games.with_columns(offset=pl.col("row") - pl.lit(boundaries).gather(pl.col("source")))


def _read_rows(store: Store, rows: pl.Series) -> pl.DataFrame:
    """Read the games of `store` at `rows`, in that order."""
    games = scan_parts(store.parts).with_row_index("row").filter(pl.col("row").is_in(rows.implode()))
    return rows.to_frame("row").join(games.collect(engine="streaming"), on="row", maintain_order="left")


def _add_first_row(games: pl.DataFrame) -> pl.DataFrame:
    """Add `first_row` to `games`: the row of the copy of each game that a selection keeps."""
    first_row = pl.when(pl.col(DUPLICATE_KEY).is_null()).then("row").otherwise(pl.col("row").min().over(DUPLICATE_KEY))
    return games.with_columns(first_row=first_row)


def _list_part_ranges(store: Store) -> Iterator[tuple[Path, int, int]]:
    """Yield the path, first row and exclusive last row of each part of `store`."""
    boundaries = [0, *accumulate(store.manifest.parts.values())]
    return zip(store.parts, boundaries, boundaries[1:], strict=False)

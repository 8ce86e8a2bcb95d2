"""The cache, which holds a store for each file or directory that was used without an explicit ingest."""

import functools
import logging
from contextlib import ExitStack, nullcontext
from pathlib import Path

import xxhash

from halfmove.games.ingest.inputs import list_inputs
from halfmove.games.ingest.plan import IngestPlan
from halfmove.games.ingest.update import update_store
from halfmove.games.result import Cache, CacheEntry, Ingested
from halfmove.games.store import Store, check_not_locked, is_store, open_store_for_writing
from halfmove.runtime.cache import (
    CacheKind,
    compute_entry_bytes,
    delete_all_entries,
    delete_entry,
    get_cache_path,
    get_cache_root,
    list_entries,
)
from halfmove.runtime.cache_locks import acquire_exclusive_lock
from halfmove.runtime.errors import HalfmoveError, annotate_write_errors
from halfmove.runtime.options import StrPath
from halfmove.runtime.text import format_size
from halfmove.runtime.version import VERSION

_SIZE_WARNING_BYTES = 1_000_000_000
_PACKAGE_DIRECTORY = Path(__file__).parents[2]
_READER_PATTERNS = ("formats/**/*.py", "board/*.py", "games/*.py", "games/ingest/*.py", "runtime/limits.py")
_ENTRY_LABELS = {CacheKind.GAMES: "games", CacheKind.DOWNLOADS: "download", CacheKind.EVALS: "evals"}  # a row per entry
_SUMMARY_DESCRIPTIONS = {CacheKind.RESULTS: "pages and reports", CacheKind.SCORES: "unfinished or in use"}  # one row
_log = logging.getLogger("halfmove")


def ingest_cached(source: StrPath, plan: IngestPlan, scheduler: str | None) -> Ingested:
    """Ingest `source` into its cached store by `plan`, on the cluster at `scheduler` if given.

    The cache key covers the content and the readers' code, so a change to either creates a new store.
    """
    with ExitStack() as cleanup, annotate_write_errors(get_cache_root()):
        inputs = list_inputs(source, cleanup, limit=plan.limit)
        cache_key = "\n".join(
            [
                _hash_reader_code(_PACKAGE_DIRECTORY),
                plan.compute_signature(),
                *(f"{input_file.name} {input_file.hash}" for input_file in inputs),
            ]
        )
        directory = get_cache_path(CacheKind.GAMES, xxhash.xxh3_64_hexdigest(cache_key.encode()))
        if (
            not is_store(directory)
            and (total_bytes := sum(input_file.size for input_file in inputs)) > _SIZE_WARNING_BYTES
            and not plan.limit
        ):
            _log.warning(
                f"Caching {source} in {directory.parent} takes up to about {format_size(total_bytes)}. To "
                "keep less, or somewhere "
                "else, run `halfmove ingest` with a selection or --headers-only, and use that store."
            )
        _delete_if_damaged(directory)
        with open_store_for_writing(directory, wait=True) as store:
            return update_store(store, inputs, plan, scheduler)


@functools.cache
def _hash_reader_code(package: Path) -> str:
    """Return a hash of the code under `package` that determines a store's contents.

    The version alone is not enough, since a reader can be corrected without a new version number.
    """
    files = sorted(path for pattern in _READER_PATTERNS for path in package.glob(pattern))
    return xxhash.xxh3_64_hexdigest(b"".join([VERSION.encode(), *map(Path.read_bytes, files)]))


def _delete_if_damaged(directory: Path) -> None:
    """Delete the cached store in `directory` if it cannot be opened, as after a cleaner removed some of its files."""
    try:
        if is_store(directory):
            Store.open(directory)
            return
        if not any(directory.glob("*.parquet")):  # otherwise its manifest is gone
            return
    except HalfmoveError:
        pass
    check_not_locked(directory)
    delete_entry(directory)


def cache(*, clear: bool = False) -> Cache:
    """List the contents of the cache, and optionally delete them.

    Args:
        clear: Whether to delete the entries. A file that halfmove did not create is never deleted.

    Returns:
        The cache directory, its entries before any deletion, and their total size.

    Raises:
        HalfmoveError: `clear` is true while another process uses the cache.

    Example:
        >>> halfmove.cache().cleared
        False
    """
    root = get_cache_root()
    with acquire_exclusive_lock(root) if clear and root.is_dir() else nullcontext():
        entries = [
            CacheEntry(
                label, _format_source_names(path) if kind == CacheKind.GAMES else path.name, compute_entry_bytes(path)
            )
            for kind, label in _ENTRY_LABELS.items()
            for path in list_entries(kind)
        ]
        entries += [
            CacheEntry(kind.value, description, sum(map(compute_entry_bytes, paths)))
            for kind, description in _SUMMARY_DESCRIPTIONS.items()
            if (paths := list_entries(kind))
        ]
        if clear:
            for store_directory in filter(Path.is_dir, list_entries(CacheKind.GAMES)):
                check_not_locked(store_directory)
            delete_all_entries()
    return Cache(root, tuple(entries), sum(entry.bytes for entry in entries), clear)


def _format_source_names(directory: Path) -> str:
    """Return a short description of the sources of the store in `directory`."""
    try:
        first_name, *other_names = (source.name for source in Store.open(directory).manifest.sources)
    except HalfmoveError, OSError, ValueError:
        return "(unfinished)"
    return f"{first_name} and {len(other_names):,} more" if other_names else first_name

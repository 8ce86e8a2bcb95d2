"""The owner of the data cache: every path in it is assigned here, and every cached file is listed and deleted here.

HALFMOVE_CACHE may name a directory that holds the user's files, so the cache is a subdirectory of it. Even there, a
file is deleted only if its path matches a name that halfmove generates, and symbolic links are never followed.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import IO

from halfmove.runtime.atomic_writes import create_scratch_directory
from halfmove.runtime.cache_locks import acquire_shared_lock
from halfmove.runtime.directories import expand_path, get_code_cache_directory
from halfmove.runtime.errors import annotate_write_errors

CACHE_DIRECTORY_NAME = "halfmove-cache"


class CacheKind(StrEnum):
    """A subdirectory of the cache. Each file or directory directly inside it is an entry."""

    GAMES = "games"
    DOWNLOADS = "downloads"
    EVALS = "evals"
    HASHES = "hashes"
    PIPES = "pipes"
    RESULTS = "results"
    SCORES = "scores"


_TEMPORARY = r"_halfmove-[0-9a-f]{12}\.draft(\.lock)?"
# For each kind: the pattern of an entry's name, and that of the files inside an entry that is a directory.
_NAME_PATTERNS = {
    CacheKind.GAMES: (
        r"[0-9a-f]{16}",
        r"_manifest\.json|_rejected\.jsonl|_lock|part-\d{6}\.parquet|_part-[0-9a-f]{32}\.draft",
    ),
    CacheKind.DOWNLOADS: (
        r"(lichess_db_standard_rated_[\d-]+(_first_\d+)?\.pgn\.zst|twic\d+g\.zip)(\.part)?|(lichess|chesscom)-[\w-]+",
        r"(\d{5}|[\d-]{7}\.\d{4}|_[\d-]{7}|_?latest-\d+|_held|_caught-up|_analysed|_swept-[\w-]+)\.(json|ndjson|part)",
    ),
    CacheKind.EVALS: (r"[0-9a-f]{16}-\d+-nodes(-exact|-games)?\.sqlite(-journal)?", _TEMPORARY),
    CacheKind.HASHES: (r"[0-9a-f]{32}", _TEMPORARY),
    CacheKind.PIPES: (_TEMPORARY, _TEMPORARY),
    CacheKind.RESULTS: (r"[0-9a-f]{32}", _TEMPORARY),
    CacheKind.SCORES: (r"[0-9a-f]{32}|[0-9a-f]{2}\.lock", r"\d{9}\.parquet"),
}


def get_cache_root() -> Path:
    """Return the cache's directory, without creating or locking it.

    It is a subdirectory of HALFMOVE_CACHE if that is set, and otherwise the platform's cache directory for halfmove.
    """
    parent = os.environ.get("HALFMOVE_CACHE")
    return expand_path(parent) / CACHE_DIRECTORY_NAME if parent else get_code_cache_directory()


def get_cache_path(kind: CacheKind, entry_name: str = "") -> Path:
    """Return the path of the entry `entry_name` of `kind`, or by default the directory of `kind`.

    Neither is created. From this call until the process exits, no other process can clear the cache.
    """
    return _acquire_root() / kind / entry_name


def get_lock_path(lock_name: str) -> Path:
    """Return the path of the lock file `lock_name`, which all processes that use the cache share."""
    return _acquire_root() / "locks" / lock_name


def create_temporary_directory(kind: CacheKind = CacheKind.PIPES) -> AbstractContextManager[Path]:
    """Create an empty directory under `kind`, which is deleted on exit or, after a kill, by a later run."""
    return create_scratch_directory(get_cache_path(kind))


@contextmanager
def create_temporary_file() -> Iterator[IO[bytes]]:
    """Open an anonymous file on the cache's disk, since the system's temporary directory may be in memory."""
    root = _acquire_root()
    root.mkdir(parents=True, exist_ok=True)
    with annotate_write_errors(root), tempfile.TemporaryFile(dir=root) as file:
        yield file


def list_entries(kind: CacheKind) -> list[Path]:
    """Return the entries of `kind` that halfmove created, sorted by name."""
    directory = get_cache_root() / kind
    if directory.is_symlink():
        return []
    return sorted(path for path in directory.glob("*") if _is_owned(path, _NAME_PATTERNS[kind][0]))


def compute_entry_bytes(entry: Path) -> int:
    """Return the total size of the files in `entry` that `delete_entry` would delete."""
    paths = [descendant for path in _list_owned_paths(entry) for descendant in (path, *path.rglob("*"))]
    return sum(path.lstat().st_size for path in paths if path.is_file())


def delete_entry(entry: Path) -> None:
    """Delete what halfmove wrote in `entry`. A directory that also holds other files stays, with those files."""
    for path in _list_owned_paths(entry):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    with suppress(OSError):  # not empty, or not a directory
        entry.rmdir()


def evict_oldest_entries(kind: CacheKind, max_entries: int) -> None:
    """Delete all but the `max_entries` most recently written entries of `kind`, except those still being written."""
    entries = [entry for entry in list_entries(kind) if not re.fullmatch(_TEMPORARY, entry.name)]
    for entry in sorted(entries, key=os.path.getmtime)[:-max_entries]:
        delete_entry(entry)


def delete_all_entries() -> None:
    """Delete every entry of every kind. The caller holds the cache's exclusive lock."""
    for kind in CacheKind:
        for entry in list_entries(kind):
            delete_entry(entry)
        with suppress(OSError):  # missing, or it holds other files
            (get_cache_root() / kind).rmdir()


def _acquire_root() -> Path:
    """Return the cache's directory, with a shared lock on it that lasts until the process exits."""
    root = get_cache_root()
    acquire_shared_lock(root)
    return root


def _list_owned_paths(entry: Path) -> list[Path]:
    """Return the files and temporary directories that halfmove wrote in `entry`, or `entry` itself if it is one."""
    if entry.is_symlink():
        return []
    if not entry.is_dir() or re.fullmatch(_TEMPORARY, entry.name):
        return [entry]
    file_pattern = _NAME_PATTERNS[CacheKind(entry.parent.name)][1]
    return [
        path
        for path in entry.iterdir()
        if _is_owned(path, file_pattern) and (path.is_file() or re.fullmatch(_TEMPORARY, path.name))
    ]


def _is_owned(path: Path, name_pattern: str) -> bool:
    """Return whether `path` is named by `name_pattern` or as a temporary path, and is not a symbolic link."""
    return bool(re.fullmatch(f"{name_pattern}|{_TEMPORARY}", path.name)) and not path.is_symlink()

"""Memoisation of results in the disk cache, keyed by the games, the request and the code.

Entries are pickles, and HALFMOVE_CACHE may be on a shared disk. Each entry is therefore signed with a key that stays on
this machine, and one that this user did not write is never unpickled.
"""

import hmac
import logging
import pickle
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import metadata
from logging.handlers import BufferingHandler
from pathlib import Path

import xxhash

from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.cache import CacheKind, evict_oldest_entries, get_cache_path
from halfmove.runtime.directories import PREBUILT_DIRECTORY, get_code_cache_directory

MAX_CACHE_ENTRIES = 40
_SIGNATURE_BYTES = 32
_logger = logging.getLogger("halfmove")


def memoize_result[Result](content_key: str | None, cache_key: object, compute_result: Callable[[], Result]) -> Result:
    """Return `compute_result()`, from the disk cache if possible. A cache hit logs the original warnings again.

    Args:
        content_key: Identifies the games. None disables caching.
        cache_key: Identifies the request, by its `repr`.
        compute_result: Computes a picklable result on a cache miss.
    """
    if content_key is None:
        return compute_result()
    entry_name = xxhash.xxh3_128_hexdigest(repr((compute_code_fingerprint(), content_key, cache_key)).encode())
    path = get_cache_path(CacheKind.RESULTS, entry_name)
    with suppress(OSError):
        entry_bytes = path.read_bytes()
        if hmac.compare_digest(
            entry_bytes[:_SIGNATURE_BYTES], _compute_signature(entry_name, entry_bytes[_SIGNATURE_BYTES:])
        ):
            result, warnings = pickle.loads(entry_bytes[_SIGNATURE_BYTES:])
            for warning in warnings:
                _logger.warning(warning)
            return result
    warning_buffer = BufferingHandler(sys.maxsize)
    warning_buffer.setLevel(logging.WARNING)
    _logger.addHandler(warning_buffer)
    try:
        result = compute_result()
    finally:
        _logger.removeHandler(warning_buffer)
    with suppress(OSError):  # a failure to cache does not invalidate the result
        _write_entry(path, pickle.dumps((result, [record.getMessage() for record in warning_buffer.buffer])))
    return result


def _write_entry(path: Path, content: bytes) -> None:
    """Write `content` with its signature to `path`, and evict the oldest entries."""
    path.parent.mkdir(exist_ok=True)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(_compute_signature(path.name, content) + content)
    evict_oldest_entries(CacheKind.RESULTS, MAX_CACHE_ENTRIES)


def _compute_signature(entry_name: str, content: bytes) -> bytes:
    """Return the HMAC of `entry_name` and `content` under this machine's key, which is created on first use."""
    key_path = get_code_cache_directory() / "key"
    if not key_path.exists():
        key_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(key_path) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_bytes(secrets.token_bytes())
    return hmac.digest(key_path.read_bytes(), entry_name.encode() + content, "sha256")


@cache
def compute_code_fingerprint() -> str:
    """Return a string that changes with the source, the shipped models and the versions of pickled libraries."""
    package_directory = PREBUILT_DIRECTORY.parent
    files = sorted(
        [
            *package_directory.rglob("*.py"),
            *package_directory.glob("models/shipped/*/*"),
            *package_directory.glob("games/*.tsv"),
        ]
    )
    file_stats = [(str(path), status.st_size, status.st_mtime_ns) for path in files for status in [path.stat()]]
    return repr((file_stats, sys.version, metadata.version("polars"), metadata.version("numpy")))

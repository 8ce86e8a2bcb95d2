"""Lichess's monthly dumps: a whole month, or only its first games."""

import hashlib
import logging
import re
from collections.abc import Iterator
from compression import zstd
from contextlib import closing
from functools import partial
from pathlib import Path

from halfmove.formats.containers.pzstd import open_zstd
from halfmove.formats.containers.streams import Stream
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.cache import CacheKind, get_cache_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_count
from halfmove.sources.files import RemoteFile, fetch_file
from halfmove.sources.web import DUMPS, Client, NotFoundError, open_client

_GAME_START = b"\n[Event "
_TAIL_BYTES = 64
_log = logging.getLogger("halfmove")


def download_lichess_dump(month: str, limit: int | None) -> Path:
    """Return the cached dump of `month` (YYYY-MM), downloading all of it or only its first `limit` games."""
    stem = f"lichess_db_standard_rated_{month}"
    full_path = get_cache_path(CacheKind.DOWNLOADS, f"{stem}.pgn.zst")
    target = get_cache_path(CacheKind.DOWNLOADS, f"{stem}_first_{limit}.pgn.zst") if limit else full_path
    # A sample comes before the whole file, so that a store is given the same file each time.
    cached_path = next(filter(Path.exists, (target, full_path)), None)
    if cached_path:
        return cached_path
    with open_client(DUMPS) as client:
        if target.exists():  # another process downloaded it while this one waited for the lock
            return target
        path = f"/standard/{full_path.name}"
        try:
            if limit:
                _fetch_first_games(client, path, target, limit)
            else:
                is_valid = partial(_is_valid_dump, _fetch_checksum(client, full_path.name))
                fetch_file(client, path, full_path, is_valid, " `limit=N` fetches only the first N games.")
        except NotFoundError as error:
            if error.is_permanent:
                raise
            raise HalfmoveError(f"Lichess has no dump of {month} (404). Name an earlier month.") from None
    return target


def _fetch_checksum(client: Client, name: str) -> str | None:
    """Fetch with `client` the published SHA-256 of the dump `name`, or return None if there is none."""
    try:
        listing = client.fetch_parsed("/standard/sha256sums.txt", lambda response: response.text)
    except NotFoundError:
        return None
    match = re.search(rf"^([0-9a-fA-F]{{64}})\s+\*?{re.escape(name)}\s*$", listing, re.MULTILINE)
    return match[1].lower() if match else None


def _is_valid_dump(expected_sha256: str | None, path: Path) -> bool:
    """Return whether the file at `path` has `expected_sha256` or, if that is None, decompresses completely."""
    if expected_sha256 is None:
        return _can_decompress_completely(path)
    digest = hashlib.sha256()
    with path.open("rb") as file, show_progress("Checking", path.stat().st_size) as advance:
        while block := file.read(1 << 22):
            digest.update(block)
            advance(file.tell())
    return digest.hexdigest() == expected_sha256


def _can_decompress_completely(path: Path) -> bool:
    """Return whether the dump at `path` decompresses without error and ends with a result.

    pzstd's frames split games, so a dump that is truncated between two frames still ends inside a game.
    """
    _log.info(f"Lichess lists no checksum for {path.stem}. Checking it by unpacking it.")
    with path.open("rb") as file, show_progress("Checking", path.stat().st_size) as advance:
        text = Stream(path.stem, open_zstd(file).read1)
        tail = b""
        while chunk := text.read1():
            tail = tail[-_TAIL_BYTES:] + chunk[-_TAIL_BYTES:]
            advance(file.tell())
    return not text.damage and _has_final_result(tail)


def _has_final_result(tail: bytes) -> bool:
    """Return whether `tail` ends with a PGN result."""
    return tail.rstrip().endswith((b"1-0", b"0-1", b"1/2-1/2", b"*"))


def _fetch_first_games(client: Client, path: str, target: Path, limit: int) -> None:
    """Download with `client` at least the first `limit` games of the dump at `path` into `target`."""
    _log.info(f"Downloading the first {format_count(limit, 'game')} of {Path(path).name}.")
    target.parent.mkdir(parents=True, exist_ok=True)
    extra_count = 10 + limit // 1000  # rejected games do not count towards the limit
    with closing(RemoteFile(client, path).iter_chunks()) as chunks, write_atomically(target) as temporary_path:
        compressed = Stream(path, lambda size: next(chunks, b""))
        text = Stream(path, open_zstd(compressed).read1, compressed)
        with zstd.open(temporary_path, "wb", options={zstd.CompressionParameter.checksum_flag: 1}) as file:
            for chunk in _iter_first_games(text, limit + extra_count):
                file.write(chunk)


def _iter_first_games(text: Stream, count: int) -> Iterator[bytes]:
    """Yield the bytes of the first `count` games of the PGN stream `text`."""
    complete_count = 0
    carry = b""
    tail = b""
    with show_progress("Downloading", count) as advance:
        while chunk := text.read1():
            window = carry + chunk
            start_count = window.count(_GAME_START)
            if complete_count + start_count >= count:
                yield _GAME_START.join(window.split(_GAME_START)[: count - complete_count]) + b"\n"
                return
            # long enough for a marker split across chunks, too short for a complete one
            carry_offset = 1 - len(_GAME_START)
            yield window[:carry_offset]
            complete_count = complete_count + start_count
            carry = window[carry_offset:]
            tail = tail[-_TAIL_BYTES:] + chunk[-_TAIL_BYTES:]
            advance(complete_count)
    if text.damage or not _has_final_result(tail):
        defect = text.damage or ("is cut short" if tail else "is empty")
        raise HalfmoveError(f"{Path(text.name).name} {defect} as served. Try again later.")
    yield carry

"""Resumable download of one large file."""

import logging
import os
import re
import shutil
from collections.abc import Callable, Generator
from contextlib import closing
from pathlib import Path

import httpx

from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_size
from halfmove.sources.web import Backoff, Client, RetryError

_log = logging.getLogger("halfmove")


class RemoteFile:
    """A file on a server, read sequentially with range requests after an interruption."""

    def __init__(self, client: Client, path: str, position: int = 0) -> None:
        """Prepare to read the URL `path` with `client`, from the byte offset `position`."""
        self._client = client
        self._path = path
        self.position = position
        self.size: int | None = None  # known from the first chunk on, if the server tells

    def iter_chunks(self) -> Generator[bytes]:
        """Yield each byte from `position` to the end exactly once, reconnecting as needed."""
        backoff = Backoff(self._client.service)
        while True:
            try:
                start_position = self.position
                yield from self._iter_response_chunks()
                # Without a stated size, a broken connection looks like the end: ask for more until none comes.
                if self.size is not None or self.position == start_position:
                    return
            except RetryError as error:
                backoff.wait(error, self.position)

    def _iter_response_chunks(self) -> Generator[bytes]:
        """Yield the new bytes of one request, and raise RetryError if it ends before the file does."""
        headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={self.position}-"} if self.position else {})
        with self._client.get(self._path, headers) as response:
            if response.status_code == 416:  # nothing is left to fetch
                return
            offset, self.size = self._parse_extent(response)
            for chunk in response.iter_bytes():
                if offset == 0:
                    self._client.reject_html(chunk)
                new_bytes = chunk[max(0, self.position - offset) :]  # a server may ignore Range and start again
                offset += len(chunk)
                if new_bytes:
                    self.position = offset
                    yield new_bytes
        if self.size is not None and self.position < self.size:
            raise RetryError

    def _parse_extent(self, response: httpx.Response) -> tuple[int, int | None]:
        """Return the offset in the file at which `response` starts, and the file's size if it is stated."""
        if response.status_code != 206:
            length = response.headers.get("Content-Length", "")
            return 0, int(length) if length.isdecimal() and "Content-Encoding" not in response.headers else None
        match = re.fullmatch(r"bytes (\d{1,18})-\d+/(?:(\d{1,18})|\*)", response.headers.get("Content-Range", ""))
        if not match or int(match[1]) > self.position:
            raise self._client.create_format_error()
        return int(match[1]), int(match[2]) if match[2] else None


def fetch_file(client: Client, path: str, target: Path, is_valid: Callable[[Path], bool], advice: str = "") -> None:
    """Download the URL `path` with `client`, and rename it to `target` only if `is_valid` accepts it.

    `advice` is appended to messages, and says how to download less.
    """
    partial_path = target.with_name(target.name + ".part")
    target.parent.mkdir(parents=True, exist_ok=True)
    resumed_bytes = partial_path.stat().st_size if partial_path.exists() else 0
    remote = RemoteFile(client, path, resumed_bytes)
    with closing(remote.iter_chunks()) as chunks:
        first_chunk = next(chunks, b"")
        if first_chunk:
            _check_space_and_log(target, remote.size, resumed_bytes, advice)
        with partial_path.open("ab") as file, show_progress(f"Downloading {target.name}", remote.size) as advance:
            file.write(first_chunk)
            for chunk in chunks:
                file.write(chunk)
                advance(remote.position)
            file.flush()
            os.fsync(file.fileno())
    if not is_valid(partial_path):
        partial_path.unlink()
        raise HalfmoveError(f"{target.name} arrived damaged or cut short, and was removed. Run the same command again.")
    partial_path.replace(target)


def _check_space_and_log(target: Path, total_bytes: int | None, resumed_bytes: int, advice: str) -> None:
    """Log the download of `target` with `advice`, or raise if `total_bytes` less `resumed_bytes` do not fit."""
    free_bytes = shutil.disk_usage(target.parent).free
    if total_bytes is not None and total_bytes - resumed_bytes > free_bytes:
        raise HalfmoveError(
            f"{target.name} needs {format_size(total_bytes - resumed_bytes)}, but {target.parent} has "
            f"{format_size(free_bytes)} free. "
            f"Free some space, or set HALFMOVE_CACHE to a larger disk.{advice}"
        )
    size_text = "size unknown" if total_bytes is None else format_size(total_bytes)
    resumed_text = f", of which {format_size(resumed_bytes)} is here already" if resumed_bytes else ""
    _log.info(f"Downloading {target.name} ({size_text}{resumed_text}) to {target.parent}.{advice}")

"""A peekable stream of decompressed bytes that tolerates a corrupt or truncated end."""

import io
import lzma
import shutil
import sys
import tarfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from typing import IO, Any, BinaryIO, NamedTuple, cast

import numpy as np

from halfmove.runtime.arrays import ByteArray
from halfmove.runtime.cache import create_temporary_file

BLOCK_BYTES = 16 << 20
HEAD_BYTES = 1 << 20
_HEADROOM_BYTES = 1 << 16
_CHUNK_BYTES = 1 << 18
_CORRUPTION_ERRORS = (zstd.ZstdError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError)
TRUNCATED = "ends too early"
DAMAGED = "is damaged"


class Block(NamedTuple):
    """Bytes with headroom, so that the previous block's incomplete game can be prepended cheaply."""

    buffer: ByteArray
    start: int

    @classmethod
    def allocate_buffer(cls, size: int, spare: list[ByteArray]) -> Block:
        """Return a block of `size` bytes whose memory comes from the pool `spare`.

        The memory returns to the pool once unreferenced. Reuse avoids the cost of zeroing new pages.
        """
        try:
            memory = spare.pop()
        except IndexError:
            memory = np.empty(_HEADROOM_BYTES + size, np.uint8)
        buffer = np.frombuffer(memory.data, np.uint8)
        weakref.finalize(buffer, spare.append, memory)
        return cls(buffer, _HEADROOM_BYTES)

    @property
    def data(self) -> ByteArray:
        """The bytes after the headroom."""
        return self.buffer[self.start :]

    def truncate_data(self, size: int) -> Block:
        """Return a view of this block with only the first `size` bytes of data."""
        return Block(self.buffer[: self.start + size], self.start)

    def prepend_bytes(self, prefix: ByteArray) -> ByteArray:
        """Return `prefix` followed by the data, writing it into the headroom if it fits."""
        if len(prefix) > self.start:
            return np.concatenate([prefix, self.data])
        self.buffer[self.start - len(prefix) : self.start] = prefix
        return self.buffer[self.start - len(prefix) :]


class Stream(io.BufferedIOBase):
    """A byte stream that ends where decompression fails, with the cause in `damage`.

    The bytes before the failure remain readable.
    """

    def __init__(self, name: str, read: Callable[[int], bytes], parent: Stream | None = None) -> None:
        """Wrap the function `read` as a stream called `name`, which inherits the damage of `parent`."""
        self.name = name
        self._read = read
        self._parent = parent
        self._pending = memoryview(b"")
        self._is_exhausted = False
        self._damage: str | None = None
        self.file: BinaryIO | None = None  # the same bytes as a seekable file, if they are not compressed
        self.workbook: str | None = None  # the name of the workbook, if this is one of its sheets
        self.parallel_blocks: Callable[[], Iterator[Block]] | None = None  # a faster source of the same bytes

    @property
    def damage(self) -> str | None:
        """TRUNCATED or DAMAGED if this stream or its parent ended abnormally, or else None."""
        return (self._parent.damage if self._parent else None) or self._damage

    def record_damage(self, damage: str | None) -> None:
        """Record `damage` as the reason that the stream ended, unless one is already recorded."""
        self._damage = self._damage or damage

    def readable(self) -> bool:
        """Return True, as the io interface requires of a readable stream."""
        return True

    def peek_head(self) -> bytes:
        """Return the next HEAD_BYTES bytes without consuming them."""
        chunks = [bytes(self._pending)]
        size = len(chunks[0])
        while size < HEAD_BYTES and (chunk := self._read_chunk()):
            chunks.append(chunk)
            size += len(chunk)
        self._pending = memoryview(b"".join(chunks))
        return bytes(self._pending[:HEAD_BYTES])

    def peek(self) -> memoryview:
        """Return some of the next bytes without consuming them. The result is empty only at the end."""
        if not self._pending:
            self._pending = memoryview(self._read_chunk())
        return self._pending

    def read1(self, size: int = -1, /) -> bytes:
        """Read up to `size` bytes, or all buffered bytes if negative, with at most one underlying read."""
        pending = self.peek()
        size = len(pending) if size < 0 else size
        chunk = pending[:size]
        self._pending = pending[size:]
        return cast(bytes, chunk.obj) if len(chunk) == len(cast(bytes, chunk.obj)) else bytes(chunk)

    def read(self, size: int | None = -1, /) -> bytes:
        """Read `size` bytes, or fewer at the end. A negative `size` or None reads to the end."""
        chunks = []
        remaining_count = sys.maxsize if size is None or size < 0 else size
        while remaining_count and (chunk := self.read1(remaining_count)):
            chunks.append(chunk)
            remaining_count -= len(chunk)
        return b"".join(chunks)

    def readinto(self, buffer: Any, /) -> int:
        """Fill `buffer` from the stream, and return the number of bytes written."""
        view = memoryview(buffer)
        byte_count = 0
        while byte_count < len(view) and (chunk := self.read1(len(view) - byte_count)):
            view[byte_count : byte_count + len(chunk)] = chunk
            byte_count += len(chunk)
        return byte_count

    @contextmanager
    def open_seekable(self) -> Iterator[IO[bytes]]:
        """Yield the stream's bytes as a seekable file, for a format that is read from its end.

        A copy, if needed, is made in the cache, because the temporary directory may be in memory.
        """
        if self.file:
            yield self.file
            return
        with create_temporary_file() as temporary_file:
            shutil.copyfileobj(self, temporary_file)
            temporary_file.flush()
            yield temporary_file

    def iter_blocks(self) -> Iterator[Block]:
        """Yield the remaining bytes as blocks, decompressed in parallel where that is possible."""
        if self.parallel_blocks:
            yield from self.parallel_blocks()
            return
        buffer_pool: list[ByteArray] = []
        while size := self.readinto((block := Block.allocate_buffer(BLOCK_BYTES, buffer_pool)).data):
            yield block.truncate_data(size)

    def _read_chunk(self) -> bytes:
        """Return the next chunk of the source, or b"" at its end or after recording damage."""
        chunk = b""
        try:
            chunk = b"" if self._is_exhausted else self._read(_CHUNK_BYTES)
        except EOFError:
            self.record_damage(TRUNCATED)
        except _CORRUPTION_ERRORS:
            self.record_damage(DAMAGED)
        except OSError as error:
            if error.errno is not None:  # a real I/O error; gzip and bz2 report corruption without an errno
                raise
            self.record_damage(DAMAGED)
        self._is_exhausted = not chunk
        return chunk

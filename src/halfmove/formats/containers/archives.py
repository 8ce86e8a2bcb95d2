"""Unpacking of zstd, gzip, bzip2, xz, zip and tar, also nested, detected by content and not by name."""

import bz2
import gzip
import io
import lzma
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Any, BinaryIO, NamedTuple

from halfmove.formats.containers.encoding import detect_wide_encoding, transcode_to_utf8
from halfmove.formats.containers.pzstd import FRAME_HEADER_MAGIC, iter_frame_blocks, open_zstd
from halfmove.formats.containers.streams import DAMAGED, Stream
from halfmove.formats.containers.workbooks import read_sheets
from halfmove.formats.parts import PARQUET_MAGIC
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import TaskExecutor
from halfmove.runtime.limits import MAX_CONTAINER_DEPTH

_DECOMPRESSORS_BY_MAGIC: dict[bytes, Callable[[Any], Any]] = {
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": open_zstd,
    rb"\x1f\x8b": lambda packed: gzip.GzipFile(fileobj=packed),
    rb"BZh[1-9](?:1AY&SY|\x17rE8P)": lambda packed: _MultiStreamDecompressor(packed, bz2.BZ2Decompressor),
    rb"\xfd7zXZ\x00": lambda packed: _MultiStreamDecompressor(packed, lzma.LZMADecompressor),
}
_ZIP_MEMBER_MAGIC = b"PK\x03\x04"
_EMPTY_ZIP_MAGIC = b"PK\x05\x06"
_TAR_MAGIC = rb"(?s).{257}ustar[\x00 ]"
_COMPRESSED_READ_BYTES = 1 << 13  # small, because a read that reaches corrupt data returns nothing
_WORKBOOK_MEMBER = "xl/workbook.xml"
_OFFICE_MEMBERS = {"xl/workbook.bin", "content.xml"}
SPREADSHEET_MAGIC = bytes.fromhex("d0cf11e0")  # the signature of .xls; it also replaces the content of an .xlsb or .ods


class UnpackedFile(NamedTuple):
    """The stream of one unpacked file, and whether it came from an archive."""

    stream: Stream
    in_archive: bool  # an archive may contain files that are not games


class _MultiStreamDecompressor:
    """A reader of concatenated bzip2 or xz streams.

    The standard library's readers stop silently at padding or at a corrupt stream.
    """

    def __init__(self, compressed: Stream, create_decompressor: Callable[[], Any]) -> None:
        """Read from `compressed`, calling `create_decompressor` once for each concatenated stream."""
        self._compressed = compressed
        self._create_decompressor = create_decompressor
        self._decompressor = create_decompressor()

    def read1(self, size: int) -> bytes:
        """Return up to `size` decompressed bytes, or b"" at the end; raise EOFError if truncated."""
        while True:
            data = b""
            if self._decompressor.eof:
                data = self._decompressor.unused_data.lstrip(b"\0")
                while not data and (next_chunk := self._compressed.read1(_COMPRESSED_READ_BYTES)):
                    data = next_chunk.lstrip(b"\0")
                if not data:
                    return b""
                self._decompressor = self._create_decompressor()
            elif self._decompressor.needs_input and not (data := self._compressed.read1(_COMPRESSED_READ_BYTES)):
                raise EOFError
            chunk = self._decompressor.decompress(data, size)
            if chunk:
                return bytes(chunk)


def is_hidden_path(name: str) -> bool:
    """Return whether the path `name`, in a directory or archive, is hidden or macOS metadata."""
    return any(part == "__MACOSX" or (part[0] == "." and part != "..") for part in PurePosixPath(name).parts)


def is_compressed(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, has the signature of a zip or a compressor."""
    return head.startswith(_ZIP_MEMBER_MAGIC) or any(re.match(magic, head) for magic in _DECOMPRESSORS_BY_MAGIC)


def unpack_file(file: BinaryIO, name: str, workers: TaskExecutor) -> Iterator[UnpackedFile]:
    """Yield the unpacked files of the open `file` called `name` in order, with text as UTF-8.

    Each must be consumed before the next is requested. `workers` decompress pzstd frames in parallel.
    """
    stream = Stream(name, file.read)
    stream.file, is_pzstd = file, stream.peek_head().startswith(FRAME_HEADER_MAGIC)
    for member, depth in _unpack_recursively(UnpackedFile(stream, False), 0):
        head = member.stream.peek_head()
        decoded_stream = (
            member.stream if head.startswith((PARQUET_MAGIC, SPREADSHEET_MAGIC)) else transcode_to_utf8(member.stream)
        )
        if is_pzstd and depth == 1 and decoded_stream is not member.stream and not detect_wide_encoding(head):
            decoded_stream.parallel_blocks = partial(iter_frame_blocks, file, decoded_stream, workers)
        decoded_stream.workbook = member.stream.workbook
        yield UnpackedFile(decoded_stream, member.in_archive)


def _unpack_recursively(member: UnpackedFile, depth: int) -> Iterator[tuple[UnpackedFile, int]]:
    """Yield each innermost file of `member`, which is nested `depth` containers deep, with its depth."""
    stream = member.stream
    head = member.stream.peek_head()
    if depth > MAX_CONTAINER_DEPTH:
        raise HalfmoveError(f"{stream.name} is packed more than {MAX_CONTAINER_DEPTH} times over. Unpack it first.")
    opener = next((opener for magic, opener in _DECOMPRESSORS_BY_MAGIC.items() if re.match(magic, head)), None)
    if opener:
        inner_stream = Stream(stream.name, opener(stream).read1, stream)
        yield from _unpack_recursively(UnpackedFile(inner_stream, member.in_archive), depth + 1)
    elif head.startswith((_ZIP_MEMBER_MAGIC, _EMPTY_ZIP_MAGIC)) or re.match(_TAR_MAGIC, head):
        for inner_stream in _iter_zip_members(stream) if head.startswith(b"PK") else _iter_tar_members(stream):
            # a workbook is a zip, but is treated as a single file
            is_spreadsheet = inner_stream.name == stream.name and not inner_stream.damage
            yield from _unpack_recursively(
                UnpackedFile(inner_stream, member.in_archive or not is_spreadsheet), depth + 1
            )
    else:
        yield member, depth


def _iter_zip_members(stream: Stream) -> Iterator[Stream]:
    """Yield a stream for each file of the zip in `stream`, which is copied to disk if not seekable."""
    with stream.open_seekable() as file:
        yield from _iter_zip_entries(stream, file)


def _iter_zip_entries(stream: Stream, file: IO[bytes]) -> Iterator[Stream]:
    """Yield a stream for each entry or workbook sheet of the zip `file`, the content of `stream`."""
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise HalfmoveError(f"{stream.name} is a zip that is cut short or damaged. Get the file again.") from error
    if _WORKBOOK_MEMBER in archive.namelist():
        yield from read_sheets(stream.name, file, archive)
        return
    if _OFFICE_MEMBERS & set(archive.namelist()):
        yield Stream(stream.name, io.BytesIO(SPREADSHEET_MAGIC).read)
        return
    for entry in archive.infolist():
        if not entry.is_dir() and not is_hidden_path(entry.filename):
            name = f"{stream.name}/{entry.filename}"
            try:
                entry_file: Any = archive.open(entry)
            except (RuntimeError, zipfile.BadZipFile, ValueError) as error:
                raise HalfmoveError(f"{name} is encrypted, damaged or packed in a rare way. Unzip it first.") from error
            yield Stream(name, entry_file.read1, stream)


def _iter_tar_members(stream: Stream) -> Iterator[Stream]:
    """Yield a stream for each file of the tar in `stream`, then an empty damaged one if it is corrupt."""
    try:
        with tarfile.open(fileobj=stream, mode="r|") as archive:
            for entry in archive:
                if entry.isfile() and not is_hidden_path(entry.name) and (entry_file := archive.extractfile(entry)):
                    yield Stream(f"{stream.name}/{entry.name}", partial(_read_small_chunk, entry_file), stream)
    except tarfile.TarError:
        damaged_stream = Stream(stream.name, lambda size: b"", stream)
        damaged_stream.record_damage(DAMAGED)
        yield damaged_stream


def _read_small_chunk(entry_file: IO[bytes], size: int) -> bytes:
    """Read at most `size` bytes, and at most 8 KiB, from `entry_file`."""
    return entry_file.read(min(size, 1 << 13))  # a read that reaches the end of a truncated tar returns nothing

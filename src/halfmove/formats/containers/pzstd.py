"""The pzstd layout, which Lichess uses: independent zstd frames, each after a header with its size."""

import os
import struct
from collections.abc import Iterable, Iterator
from compression import zstd
from functools import partial
from typing import BinaryIO

import zstandard

from halfmove.formats.containers.encoding import is_utf8_fragment, transcode_to_utf8
from halfmove.formats.containers.streams import Block, Stream
from halfmove.runtime.arrays import ByteArray
from halfmove.runtime.executors import TaskExecutor

_FRAME_HEADER = struct.Struct("<8sI")
FRAME_HEADER_MAGIC = bytes.fromhex("502a4d18 04000000")
_FRAME_BYTES = 32 << 20
_MAX_FRAME_BYTES = 2 * _FRAME_BYTES
_MAX_WINDOW_LOG = 31


def open_zstd(compressed: BinaryIO | Stream) -> zstd.ZstdFile:
    """Return a file that decompresses `compressed`, accepting the largest zstd window size."""
    return zstd.ZstdFile(compressed, options={zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG})


def iter_frame_blocks(file: BinaryIO, stream: Stream, workers: TaskExecutor) -> Iterator[Block]:
    """Return the blocks of the pzstd `file`, decompressed by `workers`; record damage on `stream`."""
    return (block for _, block in iter_blocks_with_offsets(file, stream, workers, 0))


def iter_blocks_with_offsets(
    file: BinaryIO, stream: Stream, workers: TaskExecutor, offset: int
) -> Iterator[tuple[int | None, Block]]:
    """Yield the file offset and block of each frame of `file` from `offset`, decompressed by `workers`.

    From the first frame that is not in pzstd's layout or not UTF-8, decompression is sequential and the offsets are
    None. Damage is recorded on `stream`.
    """
    frames = (file.read(size) for _, size in iter_frame_offsets(file, offset))
    for size, block in workers.map(partial(_decompress_frame, spare=[]), frames):
        if block is None:
            break
        yield offset, block
        offset += _FRAME_HEADER.size + size
    file.seek(offset)
    if file.read(1):
        file.seek(offset)
        remainder = transcode_to_utf8(Stream(stream.name, open_zstd(file).read1))
        yield from ((None, block) for block in remainder.iter_blocks())
        stream.record_damage(remainder.damage)


def iter_frame_offsets(file: BinaryIO, offset: int = 0) -> Iterator[tuple[int, int]]:
    """Yield the header offset and compressed size of each complete frame of `file` from `offset`.

    At each yield, `file` is positioned at the start of the frame's data.
    """
    file_size = file.seek(0, os.SEEK_END)
    file.seek(offset)
    header = file.read(_FRAME_HEADER.size)
    while len(header) == _FRAME_HEADER.size:
        magic, size = _FRAME_HEADER.unpack(header)
        end_offset = file.seek(offset + _FRAME_HEADER.size + size)
        header = file.read(_FRAME_HEADER.size)
        if (
            magic != FRAME_HEADER_MAGIC
            or size > _MAX_FRAME_BYTES
            or end_offset > file_size
            or (header and not header.startswith(FRAME_HEADER_MAGIC))
        ):
            return
        file.seek(offset + _FRAME_HEADER.size)
        yield offset, size
        offset = end_offset


def _decompress_frame(frame: bytes, spare: list[ByteArray]) -> tuple[int, Block | None]:
    """Return the compressed size of `frame`, and its block in a buffer from the pool `spare`.

    The block is None if the frame is corrupt, too large or not UTF-8.
    """
    # zstandard decompresses directly into the buffer, in about 20% less CPU time than compression.zstd and a copy.
    block = Block.allocate_buffer(_MAX_FRAME_BYTES, spare)
    byte_count = 0
    reader = zstandard.ZstdDecompressor().stream_reader(frame, read_size=len(frame) + 1, read_across_frames=True)
    try:
        while byte_count < _MAX_FRAME_BYTES and (size := reader.readinto(block.data[byte_count:])):
            byte_count += size
    except zstandard.ZstdError:
        return len(frame), None
    block = block.truncate_data(byte_count)
    return len(frame), block if byte_count < _MAX_FRAME_BYTES and is_utf8_fragment(block.data) else None


def write_frames(chunks: Iterable[bytes], output_file: BinaryIO, workers: TaskExecutor) -> None:
    """Write `chunks` to `output_file` as pzstd frames, compressed by `workers`."""
    for frame in workers.map(_compress_frame, _rechunk_to_frames(chunks)):
        output_file.write(_FRAME_HEADER.pack(FRAME_HEADER_MAGIC, len(frame)))
        output_file.write(frame)


def _compress_frame(text: bytes) -> bytes:
    """Return `text` compressed as one zstd frame with a checksum."""
    # zstandard takes about 15% less CPU time than compression.zstd.
    return zstandard.ZstdCompressor(level=3, write_checksum=True).compress(text)


def _rechunk_to_frames(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Yield the bytes of `chunks` in parts of _FRAME_BYTES, of which the last may be shorter."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) > _FRAME_BYTES:
            yield bytes(pending[:_FRAME_BYTES])
            del pending[:_FRAME_BYTES]
    yield bytes(pending)

"""Ranges of a pzstd file's frames, which separate workers can read without coordination.

A frame boundary can fall inside a game. Adjacent ranges therefore share a frame, and both find the same last game start
in it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

from halfmove.formats.batches import ReadOptions, ReadTask
from halfmove.formats.containers.pzstd import iter_blocks_with_offsets, iter_frame_offsets
from halfmove.formats.containers.streams import Block, Stream
from halfmove.formats.pgn.chunks import find_last_safe_split, split_into_chunks
from halfmove.formats.pgn.reader import create_pgn_task
from halfmove.runtime.executors import SERIAL_EXECUTOR

RANGE_BYTES = 64 << 20  # compressed: about 200,000 games of a Lichess dump


@dataclass
class FrameRange:
    """A run of frames that is read as one unit.

    If its last frame has no safe split, or a frame is corrupt, it extends to the end of the readable data.
    """

    first: int  # the offset of the frame shared with the previous range, or 0
    last: int | None  # the offset of the frame shared with the next range
    handed_over: bool = False  # after reading: whether it ended in its last frame. If not, later ranges are invalid

    def iter_tasks(self, file: BinaryIO, stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
        """Yield the tasks that read this range of `file` with `options`, recording damage on `stream`."""
        for chunk in split_into_chunks(self._iter_blocks(file, stream), options.headers_only):
            yield create_pgn_task(chunk._replace(ends_data=chunk.ends_data and not self.handed_over), options)

    def _iter_blocks(self, file: BinaryIO, stream: Stream) -> Iterator[Block]:
        """Yield this range's blocks of `file`, trimmed to whole games, recording damage on `stream`."""
        for index, (offset, block) in enumerate(iter_blocks_with_offsets(file, stream, SERIAL_EXECUTOR, self.first)):
            if self.first and not index:
                if offset is None or not (split_offset := find_last_safe_split(block.data)):
                    return
                yield Block(block.buffer, block.start + split_offset)
            elif offset is not None and offset == self.last and (split_offset := find_last_safe_split(block.data)):
                self.handed_over = True
                yield block.truncate_data(split_offset)
                return
            else:
                yield block


def split_into_frame_ranges(file: BinaryIO, first_offset: int) -> list[FrameRange]:
    """Return ranges of about RANGE_BYTES that cover the frames of `file` from `first_offset`."""
    boundaries = [first_offset]
    for offset, _ in iter_frame_offsets(file, first_offset):
        if offset - boundaries[-1] >= RANGE_BYTES:
            boundaries.append(offset)
    return [FrameRange(*pair) for pair in pairwise(boundaries)] + [FrameRange(boundaries[-1], None)]

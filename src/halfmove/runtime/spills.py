"""Spilling of a long job's rows to the cache, which bounds memory and lets an interrupted job resume."""

import logging
import pickle
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import filelock
import polars as pl
import xxhash

from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.cache import CacheKind, create_temporary_directory, get_cache_path
from halfmove.runtime.memoization import compute_code_fingerprint

MAX_BUFFERED_BYTES = 16 << 20
FLUSH_INTERVAL_SECONDS = 30.0
_logger = logging.getLogger("halfmove")


class SpilledRows:
    """The output rows of a job, in order. Their files are deleted when this object is garbage collected."""

    def __init__(
        self, files: list[Path], buffered_frames: list[pl.DataFrame], cleanup: ExitStack | None = None
    ) -> None:
        """Hold the rows of the Parquet `files` followed by `buffered_frames`. `cleanup` is closed on finalisation."""
        self._files = files
        self._buffered_frames = buffered_frames
        if cleanup:
            weakref.finalize(self, cleanup.close)

    def __len__(self) -> int:
        """Return the number of rows."""
        return self.scan().select(pl.len()).collect().item() if self._files or self._buffered_frames else 0

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the rows by value, because the files do not outlive this object."""
        return SpilledRows, ([], list(self.iter_frames()))

    def iter_frames(self) -> Iterator[pl.DataFrame]:
        """Yield the rows in order, one file or buffered frame at a time."""
        yield from (pl.read_parquet(file, glob=False) for file in self._files)
        yield from self._buffered_frames

    def scan(self) -> pl.LazyFrame:
        """Return all the rows as a lazy frame."""
        file_scans = [pl.scan_parquet(self._files, glob=False, hive_partitioning=False)] if self._files else []
        return pl.concat([*file_scans, *map(pl.DataFrame.lazy, self._buffered_frames)])


def run_with_spilling(
    content_key: str | None, job_key: object, generate_frames: Callable[[int], Iterable[pl.DataFrame]]
) -> SpilledRows:
    """Run a job, spilling its rows to the cache, and resume it if an identical job was interrupted.

    Args:
        content_key: Identifies the games. If it is None, or another process is running the same job, this run cannot be
            resumed.
        job_key: A picklable value that identifies the job.
        generate_frames: Given a count n, yields one frame for each task after the first n.
    """
    cache_key = xxhash.xxh3_128_hexdigest(pickle.dumps((compute_code_fingerprint(), content_key, job_key)))
    directory = get_cache_path(CacheKind.SCORES, cache_key)
    lock_path = get_cache_path(CacheKind.SCORES, f"{cache_key[:2]}.lock")  # 256 at most
    with ExitStack() as cleanup, ExitStack() as lock_stack:
        private_directory = cleanup.enter_context(create_temporary_directory(CacheKind.SCORES)) / "rows"
        try:
            lock_stack.enter_context(filelock.FileLock(lock_path, blocking=False))
        except filelock.Timeout:
            content_key = None
        directory = private_directory if content_key is None else directory
        buffered_frames = _run_remaining_tasks(directory, generate_frames)
        if not directory.exists():
            return SpilledRows([], buffered_frames)
        return SpilledRows(_list_spill_files(directory.rename(private_directory)), buffered_frames, cleanup.pop_all())


def _run_remaining_tasks(
    directory: Path, generate_frames: Callable[[int], Iterable[pl.DataFrame]]
) -> list[pl.DataFrame]:
    """Write the output of `generate_frames` to `directory`, and return the frames after the last file.

    Each file is named by the number of completed tasks, which is where a later run resumes.
    """
    resumed_count = max((int(file.stem) for file in _list_spill_files(directory)), default=0)
    if resumed_count:
        _logger.info("Going on from where the same command was stopped.")
    buffered_frames = []
    flush_deadline = time.monotonic() + FLUSH_INTERVAL_SECONDS
    for completed_count, frame in enumerate(generate_frames(resumed_count), resumed_count + 1):
        buffered_frames += [frame] if frame.width else []
        if buffered_frames and (
            time.monotonic() > flush_deadline
            or sum(buffered_frame.estimated_size() for buffered_frame in buffered_frames) > MAX_BUFFERED_BYTES
        ):
            directory.mkdir(exist_ok=True)
            with write_atomically(directory / f"{completed_count:09}.parquet") as temporary_path:
                pl.concat(buffered_frames).write_parquet(temporary_path, compression_level=1)
            buffered_frames = []
            flush_deadline = time.monotonic() + FLUSH_INTERVAL_SECONDS
    return [pl.concat(buffered_frames)] if buffered_frames else []


def _list_spill_files(directory: Path) -> list[Path]:
    """Return the Parquet files in `directory`, in task order."""
    return sorted(directory.glob("*.parquet"))

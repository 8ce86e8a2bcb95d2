"""Writing games to a file or to standard output."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, Unpack

import polars as pl

from halfmove.formats.bye_tags import encode_byes_as_tags
from halfmove.formats.containers.pzstd import write_frames
from halfmove.formats.export import FORMATS, ExportFormat, filter_movetext_games, iter_export_chunks, write_parquet
from halfmove.games.export.dataset import check_dataset_directory, save_dataset
from halfmove.games.loading import open_games
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import check_writable, expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import create_thread_executor
from halfmove.runtime.options import Options, Source, StrPath

_FORMAT_BY_SUFFIX = {f".{name}": name for name in FORMATS} | {".ndjson": "jsonl", ".json": "jsonl", ".txt": "movetext"}
_TERMINAL_CONTROLS = re.compile(rb"[\x00-\x08\x0b-\x1f\x7f]|\xc2[\x80-\x9f]")


def export(
    games: Source,
    output: StrPath | None = None,
    *,
    format: ExportFormat | None = None,
    dataset: bool = False,
    **options: Unpack[Options],
) -> int:
    """Write the selected games in store order.

    Args:
        games: A file, directory, store, download source or frame, or a list of paths.
        output: The file to write, compressed if its name ends in .zst. None or "-" is standard output.
        format: "jsonl", "pgn", "csv", "parquet" or "movetext". The default follows the suffix of `output`, or else is
            "pgn".
        dataset: Whether `output` is a directory of deduplicated movetext, split by time, which `datasets` loads.
        **options: Selection and reading options, such as `player`, `speed` and `since`.

    Returns:
        The number of games written.

    Raises:
        HalfmoveError: The input cannot be read, the format is unknown, or `output` is unwritable or an input.

    Example:
        >>> halfmove.export(games, "results.csv")
        1500
    """
    output = None if output == "-" else output
    if dataset:
        if format not in (None, "movetext"):
            raise HalfmoveError(f"A data set holds movetext, not {format}. Pass `format='movetext'`.")
        if output is None:
            raise HalfmoveError("A data set is a directory. Name one with `output`.")
        check_dataset_directory(expand_path(output))
    else:
        path = None if output is None else expand_path(output)
        _choose_format(path, format)
        if path is not None:
            check_writable(path)
    collection = open_games(games, **options)
    if output is not None:
        collection.inputs.check_output_path(expand_path(output))
        if dataset:
            return save_dataset(collection, expand_path(output))
    return save_games(collection.iter_batches(), output, format)


def _is_compressed(path: Path | None) -> bool:
    """Return whether `path` has the suffix .zst. None is standard output."""
    return path is not None and path.suffix.lower() == ".zst"


def _choose_format(path: Path | None, format: str | None) -> str:
    """Return `format`, or by default the one that the suffix of `path` implies. None is standard output.

    Raises:
        HalfmoveError: The format is unknown, or cannot be written to `path`.
    """
    suffix = "" if path is None else (path.with_suffix("") if _is_compressed(path) else path).suffix.lower()
    format = format or _FORMAT_BY_SUFFIX.get(suffix, "pgn")
    if format not in FORMATS:
        raise HalfmoveError(f"There is no format {format!r}. Choose from {', '.join(FORMATS)}.")
    if path is not None and path.suffix.lower() in (".gz", ".bz2", ".xz", ".zip"):
        raise HalfmoveError(f"halfmove does not write {path.suffix} files. End the name in .zst to compress it.")
    if format == "parquet" and (_is_compressed(path) or (path is None and sys.stdout.isatty())):
        raise HalfmoveError("Parquet is binary and already compressed. Pass `output='games.parquet'`.")
    return format


def save_games(frames: Iterable[pl.DataFrame], output: StrPath | None, format: str | None) -> int:
    """Write batches of games to a file or to standard output.

    Args:
        frames: Batches of games with the store's columns.
        output: The file to write. None or "-" is standard output.
        format: The format, as for `export`. None infers it from the suffix of `output`.

    Returns:
        The number of games written.

    Raises:
        HalfmoveError: The format is unknown, or cannot be written to `output`.

    Example:
        >>> from halfmove.games.export import save_games
        >>> save_games([games.head(3)], "three.pgn", None)
        3
    """
    path = None if output is None or output == "-" else expand_path(output)
    format = _choose_format(path, format)
    written_count = 0

    def iter_counted_frames() -> Iterator[pl.DataFrame]:
        nonlocal written_count
        for frame in filter_movetext_games(frames) if format == "movetext" else map(encode_byes_as_tags, frames):
            written_count += len(frame)
            yield frame

    with _open_output(path) as file:
        if format == "parquet":
            write_parquet(iter_counted_frames(), file)
        elif _is_compressed(path):
            with create_thread_executor() as workers:
                write_frames(iter_export_chunks(iter_counted_frames(), format), file, workers)
        else:
            for chunk in iter_export_chunks(iter_counted_frames(), format):
                file.write(_TERMINAL_CONTROLS.sub(b"?", chunk) if file.isatty() else chunk)
    return written_count


@contextmanager
def _open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Yield a binary file that atomically replaces `path`, or standard output if `path` is None."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            yield file

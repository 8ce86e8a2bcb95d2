"""An input file of an ingest: its hash, and the tasks that read its games."""

import hashlib
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import polars as pl
import xxhash

from halfmove.formats.batches import REJECTED_SCHEMA, GameBatch, ReadOptions, ReadTask
from halfmove.formats.bye_tags import decode_bye_tags
from halfmove.formats.containers.archives import SPREADSHEET_MAGIC, unpack_file
from halfmove.formats.containers.streams import DAMAGED, Stream
from halfmove.formats.detection import Reader, detect_reader
from halfmove.formats.pgn.ranges import FrameRange, split_into_frame_ranges
from halfmove.formats.pgn.reader import iter_pgn_tasks
from halfmove.formats.schema import GAME, NO_MOVES
from halfmove.games.duplicates import DUPLICATE_KEY
from halfmove.games.store import scan_parts
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.cache import CacheKind, get_cache_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import SERIAL_EXECUTOR, TaskExecutor

_HASH_CACHE_MIN_BYTES = 1 << 30  # a larger file is hashed again only when the file system says that it changed


class Section(NamedTuple):
    """A file, or one member of an archive."""

    name: str
    tasks: Iterator[ReadTask]
    get_warning: Callable[[], str | None]  # valid once `tasks` is exhausted
    get_bytes_read: Callable[[], int]


@dataclass(frozen=True)
class InputFile:
    """A file to ingest, with the name that messages and the manifest use for it."""

    path: Path
    name: str
    is_explicit: bool = True  # named by the user, so it is an error if it holds no games
    location: str = ""  # the file, directory or download that the user named

    @cached_property
    def size(self) -> int:
        """The size of the file in bytes."""
        return self.path.stat().st_size

    @cached_property
    def hash(self) -> str:
        """The hash of the file's content."""
        return _hash_file_cached(self.path) if self.size > _HASH_CACHE_MIN_BYTES else _hash_file(self.path)

    def iter_sections(self, read_options: ReadOptions, workers: TaskExecutor) -> Iterator[Section]:
        """Yield a section for this file or each member or sheet, read with `read_options` and unpacked by `workers`."""
        sheet_readers: dict[str, Reader] = {}
        with self.path.open("rb") as file:
            for stream, in_archive in unpack_file(file, self.name, workers):
                reader = detect_reader(stream.peek_head(), read_options)
                if reader:
                    if stream.workbook and sheet_readers.setdefault(stream.workbook, reader) is not reader:
                        raise HalfmoveError(
                            f"{stream.workbook} has sheets of different kinds, such as a list of games and a "
                            "crosstable, which may hold the same games. Save the sheet to read as a file of its own."
                        )
                    tasks = map(_restore_byes, reader(stream, read_options))
                    yield Section(stream.name, tasks, partial(_format_damage_warning, stream), file.tell)
                elif self.is_explicit and not in_archive:
                    raise HalfmoveError(_format_no_games_error(stream))
                else:
                    warning = (
                        _format_damage_warning(stream)
                        or f"Skipped {stream.name}, which holds no games that we can read."
                    )
                    yield Section(stream.name, iter(()), partial(str, warning), file.tell)

    def iter_games(self, read_options: ReadOptions) -> Iterator[pl.DataFrame]:
        """Yield batches of the file's games, read serially with `read_options`."""
        return (
            task.read().games for section in self.iter_sections(read_options, SERIAL_EXECUTOR) for task in section.tasks
        )

    def list_ranges(self, read_options: ReadOptions, first_frame: int) -> list[InputRange]:
        """Return ranges from `first_frame` on, or [] unless `read_options` read the file as pzstd-compressed PGN."""
        with self.path.open("rb") as file:
            stream, _ = next(unpack_file(file, self.name, SERIAL_EXECUTOR), (None, None))
            if not (
                stream and stream.parallel_blocks and detect_reader(stream.peek_head(), read_options) is iter_pgn_tasks
            ):
                return []
            return [
                InputRange(self.path, self.name, frames=frames) for frames in split_into_frame_ranges(file, first_frame)
            ]


@dataclass(frozen=True, kw_only=True)
class InputRange(InputFile):
    """A range of the Zstandard frames of a PGN dump."""

    frames: FrameRange

    def iter_sections(self, read_options: ReadOptions, workers: TaskExecutor) -> Iterator[Section]:
        """Yield the range as one section, read with `read_options`. `workers` is unused."""
        with self.path.open("rb") as file:
            stream = Stream(self.name, file.read)
            yield Section(
                self.name,
                self.frames.iter_tasks(file, stream, read_options),
                partial(_format_damage_warning, stream),
                file.tell,
            )


@dataclass(frozen=True)
class InputPart(InputFile):
    """A part of another store."""

    def iter_sections(self, read_options: ReadOptions, workers: TaskExecutor) -> Iterator[Section]:
        """Yield the part as one section, without moves if `read_options` asks for headers only. `workers` is unused."""

        def read_batch() -> GameBatch:
            games = scan_parts([self.path]).select(
                *GAME.names(), DUPLICATE_KEY
            )  # the key may link two versions of a game
            return GameBatch(
                games.with_columns(NO_MOVES if read_options.headers_only else []).collect(), REJECTED_SCHEMA.to_frame()
            )

        yield Section(self.name, iter([ReadTask(1, read_batch)]), lambda: None, lambda: self.size)


def _restore_byes(task: ReadTask) -> ReadTask:
    """Return `task` extended to add a row for each bye that an export wrote as a tag."""
    return task._replace(read=partial(_read_with_byes, task.read))


def _read_with_byes(read: Callable[[], GameBatch]) -> GameBatch:
    """Return the batch from `read`, followed by the byes in its tags."""
    batch = read()
    return batch._replace(games=decode_bye_tags(batch.games))


def _hash_file(path: Path) -> str:
    """Return the XXH3-128 hash of the file at `path`, prefixed with the algorithm."""
    with path.open("rb") as file:
        return "xxh128:" + hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def _hash_file_cached(path: Path) -> str:
    """Return the hash of the file at `path`, cached by its path, size, timestamps and inode."""
    file_stat = path.stat()
    cache_key = json.dumps(
        [str(path.resolve()), file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns, file_stat.st_ino]
    )
    cache_path = get_cache_path(CacheKind.HASHES, xxhash.xxh3_128_hexdigest(cache_key.encode()))
    with suppress(OSError):
        return cache_path.read_text(encoding="ascii")
    digest = _hash_file(path)
    with suppress(OSError):
        cache_path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(cache_path) as temporary_path:
            temporary_path.write_text(digest, encoding="ascii")
    return digest


def _format_damage_warning(stream: Stream) -> str | None:
    """Return the warning for a corrupt or truncated `stream`, or None if it is intact."""
    if stream.damage == DAMAGED:
        return f"{stream.name} is damaged. The games before the damage are kept, but may be wrong: get it again."
    return stream.damage and f"{stream.name} {stream.damage}. Its whole games are kept: get it again for the rest."


def _format_no_games_error(stream: Stream) -> str:
    """Return the message that explains why no reader accepts `stream`."""
    if stream.damage:
        return f"{stream.name} {stream.damage}, before its first game. Get the file again."
    if not stream.peek_head().removeprefix(b"\xef\xbb\xbf").strip():
        return f"{stream.name} is empty. Give a file with games in it."
    if stream.peek_head().startswith(SPREADSHEET_MAGIC):
        return f"{stream.name} is a spreadsheet or an office document. Save the sheet as CSV or .xlsx."
    return (
        f"{stream.name} holds no chess games that we can read. Give PGN, Lichess or chess.com JSON, TRF, "
        "a crosstable, or a table with its column names in the first 256 KiB."
    )

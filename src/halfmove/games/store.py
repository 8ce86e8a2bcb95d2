"""The store: a directory of Parquet parts, and a manifest that lists the committed ones.

A part is published by rename and the manifest is replaced last, so a store is readable at all times. It is complete
once every source is.
"""

import json
import os
import shutil
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

import filelock
import polars as pl

from halfmove.formats.parts import PARQUET_MAGIC, write_part
from halfmove.formats.schema import GAME
from halfmove.games.duplicates import DUPLICATE_KEY
from halfmove.runtime.atomic_writes import TEMPORARY_PATH_GLOB, write_atomically
from halfmove.runtime.directories import list_directory
from halfmove.runtime.errors import HalfmoveError, annotate_write_errors

FORMAT_VERSION = 1
STORED_SCHEMA = pl.Schema({**GAME, DUPLICATE_KEY: pl.Int64()})
_KIND = "halfmove store"
_MANIFEST_FILE_NAME = "_manifest.json"
_REJECTED_FILE_NAME = "_rejected.jsonl"
_LOCK_FILE_NAME = "_lock"
_PART_PATTERN = "part-" + "[0-9]" * 6 + ".parquet"
_TEMPORARY_PART_PATTERN = "_part-*.draft"


@dataclass
class SourceRecord:
    """One file, read with one set of options, and the read position. The field names are the manifest's keys."""

    name: str
    size: int
    hash: str
    options: str
    games: int = 0
    unselected: int = 0
    rejected: dict[str, int] = field(default_factory=dict)  # by reason
    warnings: list[str] = field(default_factory=list)
    complete: bool = False
    repeated: int = 0  # how many of `games` an earlier version of the file had too
    position: int = 0  # the total size of the read tasks completed so far
    member: int = 0  # of an archive
    line: int = 0  # in that member
    frame: int = 0  # the offset of the pzstd frame that contains `position`, if a cluster read that far
    place: str = ""  # the argument that ingests it again; saved only until it is complete


@dataclass
class Manifest:
    """The committed contents of a store. The field names are the keys of the manifest file."""

    headers_only: bool = False
    parts: dict[str, int] = field(default_factory=dict)  # each part's file and number of games, in order
    rejected_bytes: int = 0
    sources: list[SourceRecord] = field(default_factory=list)


@dataclass
class Store:
    """A store's directory and its manifest."""

    directory: Path
    manifest: Manifest

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Open the store in `directory`, or raise HalfmoveError if it is damaged or has a newer format."""
        try:
            fields = json.loads((directory / _MANIFEST_FILE_NAME).read_bytes())
            version = fields.pop("format_version")
            if version > FORMAT_VERSION:
                raise HalfmoveError(
                    f"{directory} is a store of format version {version}, and this halfmove reads up to "
                    f"{FORMAT_VERSION}. Upgrade halfmove."
                )
            sources = [SourceRecord(**source) for source in fields["sources"]]
            store = cls(
                directory, Manifest(fields["headers_only"], dict(fields["parts"]), fields["rejected_bytes"], sources)
            )
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise HalfmoveError(
                f"{directory / _MANIFEST_FILE_NAME} is damaged. Ingest the games again, into a new folder."
            ) from error
        for part in store.parts:
            if part.parent != directory or not part.is_file():
                raise HalfmoveError(f"{part} is missing from the store. Restore it, or ingest into a new folder.")
            if not _has_parquet_footer(part):
                raise HalfmoveError(f"{part} is damaged. Restore it, or ingest into a new folder.")
        return store

    @property
    def parts(self) -> list[Path]:
        """The paths of the committed parts, in order."""
        return [self.directory / name for name in self.manifest.parts]

    @property
    def rejected_file(self) -> Path:
        """The path of the JSON Lines file of rejected games."""
        return self.directory / _REJECTED_FILE_NAME

    def publish_part(self, temporary_path: Path, game_count: int) -> None:
        """Rename `temporary_path`, which holds `game_count` games, to the next part. It takes effect on `commit`."""
        last_name = next(reversed(self.manifest.parts), None)
        name = f"part-{0 if last_name is None else int(Path(last_name).stem.removeprefix('part-')) + 1:06}.parquet"
        temporary_path.replace(self.directory / name)
        self.manifest.parts[name] = game_count

    def rewrite_part(self, part: Path, games: pl.DataFrame) -> None:
        """Atomically replace `part` with `games`, which must have as many rows so that the manifest stays valid."""
        write_temporary_part(self.directory, games).replace(part)

    def append_rejected(self, rejected: pl.DataFrame) -> None:
        """Append `rejected` to the file of rejected games. It takes effect on `commit`."""
        with self.rejected_file.open("ab") as file:
            file.write(rejected.write_ndjson().encode())
            file.flush()
            os.fsync(file.fileno())
            self.manifest.rejected_bytes = file.tell()

    def commit(self) -> None:
        """Atomically write the manifest."""
        fields: dict[str, Any] = {"kind": _KIND, "format_version": FORMAT_VERSION, **asdict(self.manifest)}
        for source in fields["sources"]:
            if source["complete"]:
                del source["place"]
        with write_atomically(self.directory / _MANIFEST_FILE_NAME) as temporary_path:
            temporary_path.write_text(json.dumps(fields, indent=1), encoding="utf-8")

    def remove_uncommitted(self) -> None:
        """Remove the parts and rejected games that the manifest does not list, as an interrupted writer leaves."""
        for path in {*self.directory.glob(_PART_PATTERN), *self.directory.glob(_TEMPORARY_PART_PATTERN)} - set(
            self.parts
        ):
            path.unlink(missing_ok=True)
        if self.rejected_file.exists() and self.rejected_file.stat().st_size > self.manifest.rejected_bytes:
            os.truncate(self.rejected_file, self.manifest.rejected_bytes)


def count_reasons(sources: Iterable[SourceRecord]) -> Counter[str]:
    """Return the number of rejected games in `sources` for each reason."""
    return sum((Counter(source.rejected) for source in sources), Counter[str]())


def write_temporary_part(directory: Path, *games: pl.DataFrame) -> Path:
    """Write `games` to an uncommitted part in `directory` and return its path. Safe on any thread or machine."""
    temporary_path = directory / f"_part-{uuid.uuid4().hex}.draft"
    with temporary_path.open("wb") as file:
        write_part(games, file)
        file.flush()
        os.fsync(file.fileno())
    return temporary_path


def _has_parquet_footer(part: Path) -> bool:
    """Return whether the file `part` ends with Parquet's magic bytes."""
    with part.open("rb") as file:
        file.seek(max(0, part.stat().st_size - len(PARQUET_MAGIC)))
        return file.read() == PARQUET_MAGIC


def is_store(directory: Path) -> bool:
    """Return whether `directory` holds a store's manifest, even a damaged one."""
    if not os.path.isfile(directory / _MANIFEST_FILE_NAME):  # noqa: PTH113 (Path's raises on some names that no file can have)
        return False
    with (directory / _MANIFEST_FILE_NAME).open("rb") as manifest:
        return _KIND.encode() in manifest.read(200) or any(directory.glob(_PART_PATTERN))


def scan_parts(parts: list[Path]) -> pl.LazyFrame:
    """Return a lazy scan of `parts`, or an empty frame with the stored schema if there are none."""
    return pl.scan_parquet(parts, glob=False, hive_partitioning=False) if parts else STORED_SCHEMA.to_frame().lazy()


@contextmanager
def open_store_for_writing(directory: Path, *, wait: bool = False) -> Iterator[Store]:
    """Yield the store in `directory`, created if needed, under an exclusive lock.

    If another process holds the lock, block if `wait` is true and raise HalfmoveError otherwise. On an exception,
    uncommitted data is removed, and so is a new store that has no parts.
    """
    existed = directory.exists()
    if existed and not is_store(directory) and not _is_empty_directory(directory):
        raise HalfmoveError(f"{directory} exists and is not a halfmove store. Name a new or empty folder.")
    directory.mkdir(parents=True, exist_ok=True)
    lock = _acquire_lock(directory, wait)
    was_store = is_store(directory)
    try:
        if not was_store:
            Store(directory, Manifest()).commit()
        store = Store.open(directory)
        store.remove_uncommitted()
        with annotate_write_errors(directory):
            yield store
    except BaseException:
        if is_store(directory):
            _roll_back(directory, was_store)
        raise
    finally:
        lock.release()
        if not existed and _is_empty_directory(directory):
            shutil.rmtree(directory, ignore_errors=True)


def check_not_locked(store_directory: Path) -> None:
    """Raise HalfmoveError if another process is writing to the store in `store_directory`."""
    _acquire_lock(store_directory, wait=False).release()


def _acquire_lock(directory: Path, wait: bool) -> filelock.BaseFileLock:
    """Acquire the lock of the store in `directory`. If it is held and `wait` is false, raise HalfmoveError."""
    lock = filelock.FileLock(directory / _LOCK_FILE_NAME)
    try:
        lock.acquire(timeout=-1 if wait else 0)
    except filelock.Timeout as error:
        raise HalfmoveError(f"Another halfmove is writing to {directory}. Wait for it to finish.") from error
    return lock


def _roll_back(directory: Path, was_store: bool) -> None:
    """Remove uncommitted data from `directory`, and the manifest too if it has no parts and not `was_store`."""
    store = Store.open(directory)
    store.remove_uncommitted()
    if not was_store and not store.parts:
        store.rejected_file.unlink(missing_ok=True)
        (directory / _MANIFEST_FILE_NAME).unlink()


def _is_empty_directory(directory: Path) -> bool:
    """Return whether `directory` holds only a lock and temporary files, as a killed writer or its worker leaves."""
    return directory.is_dir() and all(
        path.name == _LOCK_FILE_NAME or path.match(TEMPORARY_PATH_GLOB) or path.match(_TEMPORARY_PART_PATTERN)
        for path in list_directory(directory)
    )

"""Atomic writes of files and directories.

A writer holds a lock beside its temporary path, which the operating system releases however the process ends. The next
writer in that directory can therefore tell the leftovers of a killed run from a write in progress, and deletes them.
"""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from halfmove.runtime.directories import check_writable
from halfmove.runtime.errors import annotate_write_errors

TEMPORARY_PATH_GLOB = "_halfmove-*.draft*"  # also matches their lock files
_LOCK_SUFFIX = ".lock"
_BACKUP_DIRECTORY_NAME = "old"  # inside a temporary directory: holds the directory being replaced


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds.

    If `path` is a device or a pipe, it is yielded itself and written directly.
    """
    check_writable(path)
    if path.exists() and not path.is_file():
        with annotate_write_errors(path):
            yield path
        return
    path = path.resolve()
    with _reserve_temporary_path(path.parent, path) as temporary_path:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)


@contextmanager
def write_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield an empty directory that replaces the directory `path` only if the block succeeds."""
    directory = path.resolve()
    directory.parent.mkdir(parents=True, exist_ok=True)
    with _reserve_temporary_path(directory.parent, directory) as temporary_path:
        new_directory = temporary_path / "new"
        new_directory.mkdir(parents=True)
        yield new_directory
        if directory.exists():
            (temporary_path / _BACKUP_DIRECTORY_NAME).mkdir()
            directory.rename(temporary_path / _BACKUP_DIRECTORY_NAME / directory.name)
        new_directory.rename(directory)


@contextmanager
def create_scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield an empty directory in `parent`, which is deleted on exit or, after a kill, by a later run."""
    parent.mkdir(parents=True, exist_ok=True)
    with _reserve_temporary_path(parent, parent) as temporary_path:
        temporary_path.mkdir()
        yield temporary_path


@contextmanager
def _reserve_temporary_path(directory: Path, reported_path: Path) -> Iterator[Path]:
    """Delete stale temporary paths in `directory`, then yield a new locked one, which is deleted on exit.

    An OSError names `reported_path`, because the user has never seen the temporary name.
    """
    for lock_path in directory.glob(TEMPORARY_PATH_GLOB + _LOCK_SUFFIX):
        with suppress(OSError), filelock.FileLock(lock_path, blocking=False):  # a Timeout is an OSError too
            _delete_temporary_path(lock_path.with_suffix(""))
            lock_path.unlink()
    temporary_path = directory / f"_halfmove-{secrets.token_hex(6)}.draft"
    lock = filelock.FileLock(f"{temporary_path}{_LOCK_SUFFIX}", thread_local=False)
    with suppress(OSError):  # if the lock cannot be written, the first data write reports why
        lock.acquire()
    try:
        with annotate_write_errors(reported_path):
            yield temporary_path
    except OSError as error:
        if error.filename == str(temporary_path):
            error.filename = str(reported_path)
        raise
    finally:
        with suppress(OSError):
            _delete_temporary_path(temporary_path)
            lock.release()
            Path(lock.lock_file).unlink(missing_ok=True)


def _delete_temporary_path(temporary_path: Path) -> None:
    """Delete `temporary_path`, after restoring any directory in it whose replacement was interrupted."""
    for backup in temporary_path.glob(f"{_BACKUP_DIRECTORY_NAME}/*"):
        if not (temporary_path.parent / backup.name).exists():  # the replacement was never moved into position
            backup.rename(temporary_path.parent / backup.name)
    if temporary_path.is_dir():
        shutil.rmtree(temporary_path)
    temporary_path.unlink(missing_ok=True)

"""File locks that prevent the cache from being cleared while a process uses it.

A frame reads its cached store lazily, so a process holds a shared lock from its first use of the cache until it exits.
Each process locks its own file, which the operating system releases however the process ends. A gate lock blocks new
users while the cache is cleared.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import filelock

from halfmove.runtime.errors import HalfmoveError

_held_locks: dict[Path, filelock.BaseFileLock] = {}


def acquire_shared_lock(cache: Path) -> None:
    """Prevent other processes from clearing the directory `cache` until this process exits."""
    cache = cache.absolute()
    if cache in _held_locks:
        return
    with suppress(OSError), _create_gate_lock(cache):  # if the lock cannot be written, the first data write reports why
        for lock_index in count():
            lock = filelock.FileLock(cache / "locks" / f"user-{lock_index}", thread_local=False)
            if cache in _held_locks or _try_acquire(lock):
                _held_locks.setdefault(cache, lock)
                return


@contextmanager
def acquire_exclusive_lock(cache: Path) -> Iterator[None]:
    """Lock `cache`, or raise HalfmoveError if another process uses it. Release this process's shared lock on exit."""
    cache = cache.absolute()
    with _create_gate_lock(cache):
        held_lock_name = Path(_held_locks[cache].lock_file).name if cache in _held_locks else None
        for path in (path for path in cache.glob("locks/user-*") if path.name != held_lock_name):
            lock = filelock.FileLock(path)
            if not _try_acquire(lock):
                raise HalfmoveError(
                    f"Another halfmove command or Python session is using the cache in {cache}, so nothing was "
                    "removed. Clear it when that has ended."
                )
            lock.release()
        yield
        if held_lock_name:
            _held_locks.pop(cache).release()


def _create_gate_lock(cache: Path) -> filelock.BaseFileLock:
    """Return the unacquired lock that serialises new users of the directory `cache` with clearing it."""
    (cache / "locks").mkdir(parents=True, exist_ok=True)
    return filelock.FileLock(cache / "locks" / "gate")


def _try_acquire(lock: filelock.BaseFileLock) -> bool:
    """Try to acquire `lock` without blocking, and return whether it is now held."""
    with suppress(filelock.Timeout):
        lock.acquire(blocking=False)
    return lock.is_locked

"""Formatting of an operating system error as one line: the path, the cause and the remedy."""

import errno
import os
import sys
import tempfile
from pathlib import Path

from halfmove.runtime.cache import get_cache_root
from halfmove.runtime.directories import get_code_cache_directory
from halfmove.runtime.errors import DISK_FULL_ERRNOS
from halfmove.runtime.text import format_size

_CAUSE_AND_REMEDY = {
    errno.ENOSPC: ("its disk is full", "Free some space there"),
    errno.EDQUOT: ("your quota on its disk is used up", "Remove some of your files there"),
    errno.EFBIG: ("its disk takes no file that large (FAT32 stops at 4 GB)", "Choose fewer games"),
    errno.EROFS: ("its disk is read-only", "Make the disk writable"),
    errno.EACCES: ("permission is denied", "Change the permissions"),
    errno.EPERM: ("permission is denied", "Change the permissions"),
    errno.EIO: ("its disk reports a fault", "Check the disk"),
    errno.EMFILE: ("too many files are open", "Raise the limit with `ulimit -n`"),
}


def format_os_error(error: OSError) -> str:
    """Return `error` as one line that names the path, the cause and the remedy."""
    cause, remedy = _CAUSE_AND_REMEDY.get(error.errno or 0, (error.strerror or str(error), "Check the path"))
    path = os.fsdecode(error.filename) if isinstance(error.filename, str | bytes | os.PathLike) else None
    note, workaround = _describe_path(path)
    if error.errno == errno.EFBIG and (limit_bytes := _get_file_size_limit()) is not None:
        cause = f"this shell limits a file to {format_size(limit_bytes)}"
        remedy = "Raise that with `ulimit -f`"
        workaround = None
    if error.errno in DISK_FULL_ERRNOS:
        failure = f"Cannot write to {path or 'a temporary file'}"
    else:
        failure = f"Cannot use {path or 'a file'}"
    alternative = f", or {workaround}" if workaround and error.errno != errno.EMFILE else ""
    return f"{failure}{note}: {cause}. {remedy}{alternative}."


def _describe_path(path: str | None) -> tuple[str, str | None]:
    """Return a note on the purpose of `path` if the user did not name it, and how to use another location."""

    def is_inside(directory: Path) -> bool:
        return path is not None and Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))

    if is_inside(get_code_cache_directory() / "kernels"):
        return " (halfmove's compiled code)", None
    if is_inside(get_cache_root()):
        return " (halfmove's cache)", "set HALFMOVE_CACHE to another directory"
    if path is not None and path == tempfile.tempdir:
        return " (the temporary directory)", "set TMPDIR to another"
    return "", "choose another path" if path else None


def _get_file_size_limit() -> int | None:
    """Return the process's file size limit in bytes, or None if there is none."""
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
    return None if limit == resource.RLIM_INFINITY else limit

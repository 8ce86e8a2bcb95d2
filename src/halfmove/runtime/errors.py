"""The errors that halfmove raises deliberately. Each message is one line: the cause, then the next step."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class HalfmoveError(Exception):
    """The base class of halfmove's errors: an argument, an input file or the environment cannot be used."""


class TooFewGamesError(HalfmoveError):
    """The games are valid, but too few of them have the data that the requested study needs."""


@contextmanager
def annotate_write_errors(path: object) -> Iterator[None]:
    """Set `path` as the `filename` of a disk-full OSError raised in the block, which otherwise has none."""
    try:
        yield
    except OSError as error:
        if error.errno is None and (errno_match := re.search(r"\(os error (\d+)\)", str(error))):  # Polars's format
            error.errno = int(errno_match[1])
            error.strerror = os.strerror(int(errno_match[1]))
        if error.filename is None and error.errno in DISK_FULL_ERRNOS:
            error.filename = str(path)
        raise

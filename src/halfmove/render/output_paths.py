"""Validation of output paths, which commands run before they read any game."""

from collections.abc import Sequence
from pathlib import Path

from halfmove.runtime.directories import check_writable
from halfmove.runtime.errors import HalfmoveError

# A command with one output format also takes a name without a suffix, such as /dev/stdout.
PAGE_SUFFIXES = (".html", ".htm", "")
CSV_SUFFIXES = (".csv", "")


def check_output_path(path: Path, suffixes: Sequence[str]) -> None:
    """Raise HalfmoveError unless `path` is writable and its suffix, in lower case, is one of `suffixes`."""
    if path.suffix.lower() not in suffixes:
        choices = " or ".join(filter(None, suffixes))
        raise HalfmoveError(f"The output name {path.name!r} has no supported suffix. End it in {choices}.")
    check_writable(path)

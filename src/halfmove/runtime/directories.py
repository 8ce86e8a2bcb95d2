"""The directory of compiled code, and expansion and validation of the user's paths."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath

PREBUILT_DIRECTORY = Path(__file__).parents[1] / "prebuilt"  # the build's copy of the code cache directory
_DESKTOP_METADATA_FILES = (".ds_store", "thumbs.db", "desktop.ini")


def expand_path(path: StrPath) -> Path:
    """Return `path` as a Path with a leading ~ expanded, which neither Python nor every shell does."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path's own raises on a file such as ~old.pgn)


def list_directory(directory: Path) -> list[Path]:
    """Return the entries of `directory`, except file manager metadata such as .DS_Store."""
    return [path for path in directory.iterdir() if path.name.lower() not in _DESKTOP_METADATA_FILES]


def is_within(path: Path, ancestor: Path) -> bool:
    """Return whether `path` is `ancestor` or lies inside it.

    Files are compared by identity, because some file systems ignore letter case.
    """
    path = path.resolve()
    return ancestor.exists() and any(
        candidate.exists() and candidate.samefile(ancestor) for candidate in (path, *path.parents)
    )


def get_code_cache_directory() -> Path:
    """Return the directory for compiled code, which stays local even if HALFMOVE_CACHE is on a shared disk."""
    return Path(platformdirs.user_cache_dir("halfmove"))


def copy_prebuilt_directory(directory: Path) -> None:
    """Initialise `directory`, inside the code cache, from the package's prebuilt copy if there is one.

    The copy only saves time, so a failure is ignored.
    """
    prebuilt_directory = PREBUILT_DIRECTORY / directory.relative_to(get_code_cache_directory())
    if prebuilt_directory.is_dir() and not directory.exists():
        with suppress(OSError):  # another process may be first
            directory.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=directory.parent) as scratch_directory:
                Path(
                    shutil.copytree(prebuilt_directory, Path(scratch_directory, "copy"), copy_function=shutil.copyfile)
                ).rename(directory)


def check_writable(path: Path) -> None:
    """Raise HalfmoveError if `path` is a directory or its parent is missing, before any work is done."""
    if path.is_dir():
        raise HalfmoveError(f"{path} is a directory. Name a file to write.")
    if not path.parent.is_dir():
        raise HalfmoveError(f"The directory {path.parent} does not exist. Create it, or write somewhere else.")

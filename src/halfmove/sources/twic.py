"""Downloading The Week in Chess, which has one zip file per issue."""

import zipfile
import zlib
from pathlib import Path

from halfmove.runtime.cache import CacheKind, get_cache_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.sources.files import fetch_file
from halfmove.sources.web import TWIC, NotFoundError, open_client


def download_twic_issues(issues: range) -> list[Path]:
    """Return the cached zip file of each of `issues`, downloading any that is missing."""
    files = {issue: get_cache_path(CacheKind.DOWNLOADS, f"twic{issue}g.zip") for issue in issues}
    if not all(file.exists() for file in files.values()):
        with open_client(TWIC) as client:
            for issue, file in files.items():
                try:
                    if not file.exists():
                        fetch_file(client, f"/zips/{file.name}", file, _is_valid_zip)
                except NotFoundError as error:
                    if error.is_permanent:
                        raise
                    advice = f"Ask for twic:{issues[0]}-{issue - 1}" if issue > issues[0] else "Name an earlier one"
                    raise HalfmoveError(f"TWIC has no issue {issue} (404). {advice}.") from None
    return list(files.values())


def _is_valid_zip(path: Path) -> bool:
    """Return whether the file at `path` is a zip archive whose checksums match."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError:
        return False

"""Resolving the name of a source to its downloaded files."""

import re
from pathlib import Path

from halfmove.runtime.cache import get_cache_root
from halfmove.runtime.errors import HalfmoveError, annotate_write_errors
from halfmove.sources.names import USAGE_BY_SERVICE, USER_PATTERN

# httpx is slow to import, and most commands read only local files.
lazy from halfmove.sources.chesscom import download_chesscom_games
lazy from halfmove.sources.dumps import download_lichess_dump
lazy from halfmove.sources.lichess import download_lichess_games
lazy from halfmove.sources.twic import download_twic_issues

FIRST_DUMP = "2013-01"
FIRST_TWIC_ISSUE = 920
_MONTH = re.compile(r"[0-9]{4}-(0[1-9]|1[0-2])")
_ISSUES = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?")


def download_source(source: str, limit: int | None = None) -> list[Path]:
    """Return the files with the games of `source`, downloading what the cache lacks, up to `limit` games."""
    with annotate_write_errors(get_cache_root()):
        return _dispatch_download(source, limit)


def _dispatch_download(source: str, limit: int | None) -> list[Path]:
    """Parse `source`, and call its service's downloader with `limit`."""
    service, _, identifier = source.lower().partition(":")
    user_match = USER_PATTERN.fullmatch(identifier)
    issue_match = _ISSUES.fullmatch(identifier)
    if service == "lichess" and _MONTH.fullmatch(identifier):
        if identifier < FIRST_DUMP:
            raise HalfmoveError(f"Lichess has no dump of {identifier}. Name a month from {FIRST_DUMP} on.")
        return [download_lichess_dump(identifier, limit)]
    if service == "lichess" and user_match:
        return download_lichess_games(user_match[1], limit)
    if service == "chesscom" and user_match:
        return download_chesscom_games(user_match[1], limit)
    if service == "twic" and issue_match:
        return download_twic_issues(_build_issue_range(int(issue_match[1]), int(issue_match[2] or issue_match[1])))
    raise HalfmoveError(f"{source!r} is neither a file nor a source. Write {USAGE_BY_SERVICE[service]}.")


def _build_issue_range(first: int, last: int) -> range:
    """Return the TWIC issues from `first` to `last` inclusive, or raise HalfmoveError if the range is invalid."""
    if last < first:
        raise HalfmoveError(f"twic:{first}-{last} runs backwards. Give the earlier issue first, and both in full.")
    if first < FIRST_TWIC_ISSUE:
        raise HalfmoveError(f"TWIC has no download of issue {first}. Name issues from {FIRST_TWIC_ISSUE} on.")
    return range(first, last + 1)

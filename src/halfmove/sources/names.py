"""The syntax of source names. No other user input reaches a URL or a cache path."""

import re

LATE_ANALYSES_FILE_NAME = "_analysed.ndjson"  # beside a Lichess account's files, which never change
USER_PATTERN = re.compile(r"@([a-z0-9_-]{2,50})")
USAGE_BY_SERVICE = {
    "lichess": "lichess:2023-09 for a month, or lichess:@name for a player",
    "chesscom": "chesscom:@name",
    "chess.com": "chesscom:@name",
    "twic": "twic:1500 for an issue, or twic:1500-1510 for several",
}


def is_source(text: str) -> bool:
    """Return whether `text` starts with the prefix of a service, even if the remainder is invalid."""
    service, colon, _ = text.partition(":")
    return bool(colon) and service.lower() in USAGE_BY_SERVICE


def parse_account_name(text: str) -> str | None:
    """Return the account name in `text`, a source such as lichess:@name, or None."""
    match = USER_PATTERN.fullmatch(text.lower().partition(":")[2])
    return match[1] if match and is_source(text) else None

"""Escaping of untrusted text, and formatting of counts and sizes for messages."""

import re

SCALE_NAMES = {"lichess": "Lichess", "chesscom": "chess.com", "other": "FIDE or other"}
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_control_characters(text: str) -> str:
    """Return `text` as one line that is safe for a terminal, with control characters as backslash escapes."""
    return _CONTROL_CHARACTERS.sub(lambda match: ascii(match.group())[1:-1], text)


def truncate_text(text: str, max_length: int) -> str:
    """Return `text` cut to `max_length` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular or plural of `noun`, as in '1 game' or '2,000 games'."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_size(byte_count: float) -> str:
    """Return `byte_count` with three significant digits and a decimal unit, as in '1.5 MB'."""
    for unit in ("bytes", "kB", "MB", "GB"):
        if byte_count < 999.5:  # which would round to 1e+03
            return f"{byte_count:.3g} {unit}"
        byte_count /= 1000
    return f"{byte_count:.3g} TB"

"""Detection of a file's format from its content.

A reader is imported only for a file that needs it, so reading PGN imports no other reader.
"""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from halfmove.formats.batches import ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.parts import PARQUET_MAGIC
from halfmove.formats.pgn.reader import iter_pgn_tasks
lazy from halfmove.formats.chessdb import iter_chessdb_tasks
lazy from halfmove.formats.json.chesscom import iter_chesscom_tasks
lazy from halfmove.formats.json.exported import iter_jsonl_tasks
lazy from halfmove.formats.json.lichess import iter_lichess_tasks
lazy from halfmove.formats.movetext import iter_movetext_tasks
lazy from halfmove.formats.parquet import iter_parquet_tasks
lazy from halfmove.formats.reports.crosstable_layout import is_crosstable
lazy from halfmove.formats.reports.crosstables import iter_crosstable_tasks
lazy from halfmove.formats.reports.trf import iter_trf_tasks
lazy from halfmove.formats.table import is_table, iter_table_tasks

Reader = Callable[[Stream, ReadOptions], Iterator[ReadTask]]

_TAG_PAIR_PATTERN = rb'\[[ \t]{0,64}[A-Za-z][\w+#=:.-]{0,128}[ \t\xc2\xa0]{0,64}"'
_JSON_PATTERN = rb'(?:(?:#|//|```)[^\n]*\n\s*)*[\[\s]*(?:null\s*,\s*)*\{\s*"[^"\r\n]*"\s*:'
_CHESSDB_PATTERN = rb"(?m)^(?:#\s*)?1\.t\s+2\.date\s+3\.result|\sdate_(?:true|false)\s+result_(?:true|false)\s"
_TRF_PATTERN = rb"(?:^|[\r\n])(?:001 [ \d]{3}\d [ \w][ \w]{3} |012 .*[\r\n]+0[2-9]2 )"
_MOVE = rb"(?:[NBRQK]?[a-h]?[1-8]?[-x]?[a-h][1-8](?:=?[NBRQ])?|O-O(?:-O)?)[+#!?]*(?![\w-])"
_FIRST_MOVE = rb"(?:(?:[a-h]2-?)?[a-h][34]|(?:N|N?[bg]1-?)[acfh]3)[!?]*"
_RESULT = rb"(?:1-0|0-1|1/2-1/2|\xc2?\xbd-\xc2?\xbd|\*)"
_GAME_START = rb'"?(?:1\s*\.\s*)?%b(?:\s*(?:[{($"]|$)|\s+(?:%b|%b|[12]\s*\.))' % (_FIRST_MOVE, _MOVE, _RESULT)
_LATER_MOVE_NUMBER = rb"(?:%b\s+)?(?:[2-9]|[1-9]\d+)\s*\." % _MOVE
_SAMPLED_BYTES = 1 << 16
_SAMPLED_LINES = 100
_MAX_TITLE_LINES = 5


def detect_reader(head: bytes, options: ReadOptions) -> Reader | None:
    """Return the reader for a file that starts with `head`, given `options`, or None if it has no games.

    JSON and tables may embed PGN, so a tag that is not the file's first text is tested only after those formats.
    """
    if head.startswith(PARQUET_MAGIC):
        return iter_parquet_tasks
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    if re.match(_TAG_PAIR_PATTERN, text):
        return iter_pgn_tasks
    if re.match(_JSON_PATTERN, text):
        return _detect_json_reader(text)
    if re.search(_CHESSDB_PATTERN, text[:_SAMPLED_BYTES]):
        return iter_chessdb_tasks
    if re.search(_TRF_PATTERN, text[:_SAMPLED_BYTES]):
        return iter_trf_tasks
    if not options.columns and is_crosstable(head):
        return iter_crosstable_tasks
    if is_table(head, options):
        return iter_table_tasks
    return iter_pgn_tasks if re.search(_TAG_PAIR_PATTERN, text) else _detect_movetext_reader(text)


def _detect_json_reader(text: bytes) -> Reader | None:
    """Return the reader for JSON `text`, by its keys. A key inside a string does not match: its quote is escaped."""

    def has_keys(*keys: bytes) -> bool:
        return all(re.search(rb'"(?:%b)"\s*:' % key, text) for key in keys)

    if has_keys(b"white_elo", b"base_seconds|game_id", b"moves|plies"):
        return iter_jsonl_tasks
    if has_keys(b"id", b"players", b"white", b"createdAt|speed|status"):
        return iter_lichess_tasks
    if has_keys(b"white", b"username", b"time_class|end_time|rules|time_control"):
        return iter_chesscom_tasks
    # a PGN comment can look like JSON
    return iter_pgn_tasks if re.search(rb"[\r\n]" + _TAG_PAIR_PATTERN, text) else None


def _detect_movetext_reader(text: bytes) -> Reader | None:
    """Return the reader for `text` if it is movetext without tags, or else None."""
    stripped_lines = (line.strip() for line in text[:_SAMPLED_BYTES].splitlines())
    lines = [line for line in stripped_lines if line and not line.startswith((b"#", b";", b"%"))][:_SAMPLED_LINES]
    lines = [re.sub(rb"^\{[^}]*\}\s*", b"", line) for line in lines]
    first_game_index = next(
        (index for index, line in enumerate(lines[:_MAX_TITLE_LINES]) if _is_game_start(line)), None
    )
    if first_game_index is None or b"\0" in text[:_SAMPLED_BYTES]:
        return None
    lines = lines[first_game_index:]
    if 2 * sum(re.search(rb"[a-h][1-8]|[{}]|" + _RESULT, line) is not None for line in lines) < len(lines):
        return None
    return iter_pgn_tasks if _is_wrapped(lines) else iter_movetext_tasks


def _is_game_start(line: bytes) -> bool:
    """Return whether `line` begins with the first move of a game."""
    return re.match(_GAME_START, line) is not None and not re.match(rb"%b\s+(?:[3-9]|\d\d+)\s*\." % _MOVE, line)


def _is_wrapped(lines: list[bytes]) -> bool:
    """Return whether line breaks in `lines` do not delimit games.

    That is so if most lines without a result continue on the next line, or if games share a line.
    """
    if re.search(_RESULT + rb"\s+1\s*\.\s*" + _FIRST_MOVE, lines[0]):
        return True
    has_results = any(map(_has_result, lines))
    continuation_flags = [
        _is_continued(line, next_line, has_results) for line, next_line in pairwise(lines) if not _has_result(line)
    ]
    return 2 * sum(continuation_flags) > len(continuation_flags)


def _has_result(line: bytes) -> bool:
    """Return whether `line` ends with a game result."""
    return re.search(_RESULT + rb'"?$', line[-16:]) is not None


def _is_continued(line: bytes, next_line: bytes, has_results: bool) -> bool:
    """Return whether the game on `line` continues on `next_line`.

    Unless the file `has_results`, only a move number distinguishes a continuation from an invalid game.
    """
    if _is_game_start(next_line):
        return line.endswith(b".") and not re.match(rb"1\s*\.", next_line)
    return has_results or re.match(_LATER_MOVE_NUMBER, next_line) is not None

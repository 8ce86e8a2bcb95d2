"""Splitting of JSON text into games: single objects, lists of them, or an object's `games` list.

The standard decoder finds where each object ends, and Polars reads the fields.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import polars as pl

from halfmove.formats.batches import ReadTask
from halfmove.formats.containers.streams import TRUNCATED, Stream
from halfmove.formats.lines import (
    CUT_OFF,
    EXCERPT_CHARACTERS,
    RECORDS_PER_TASK,
    TASK_CHARACTERS,
    TOO_LONG,
    RecordParser,
    open_text,
)
from halfmove.formats.records import build_rejection_reason
from halfmove.formats.schema import TIMESTAMP_DTYPE
from halfmove.formats.table.dates import parse_timestamps
from halfmove.runtime.limits import MAX_GAME_BYTES

MAX_DEPTH = 60
NOT_JSON = "text that is not valid JSON"
TOO_DEEP = f"JSON nested over {MAX_DEPTH} deep"
NOT_A_GAME = "JSON that is not a game"
WRONG_TYPE = "JSON field of the wrong type"
_RECORD_SCHEMA = pl.Schema({"line": pl.Int64, "text": pl.String, "reason": pl.String})
_MAX_EPOCH_MILLISECONDS = 253_402_300_799_999  # the end of the year 9999
_MAX_EPOCH_SECONDS = 1e11  # as milliseconds this is 1973, before either site; as seconds, the year 5138
_BUFFER_CHARACTERS = MAX_GAME_BYTES + (1 << 18)

_decode_json = json.JSONDecoder().raw_decode
_STRING = r'"(?:[^"\\]|\\.)*"'
_SEPARATOR = re.compile(r"[\s,\[\]\ufeff\x00\x1a]+")
_KEY = re.compile(r'[\s,]*"[^"]*"\s*:\s*')
_GAMES_KEY = re.compile(r'[\s,]*"games"\s*:\s*(?=\[)')
_OBJECT_END = re.compile(r"\s*\}")
_NON_JSON_TEXT = re.compile(r"[^{\]\n]+")
# After a broken game: an object on the next line, or one that is neither a field's value, nor an eval or a tag.
_NEXT_LINE = re.compile(r".*\n(?=\{)")
_NEXT_GAME = re.compile(r'(?<![:\s])\s*(?=\{\s*"(?!(?:eval|mate|best|name)")[\w@]+")')


def iter_json_tasks(stream: Stream, parse_records: RecordParser) -> Iterator[ReadTask]:
    """Yield tasks that each pass a batch of the JSON objects in `stream` to `parse_records`."""
    records: list[tuple[int, str, str | None]] = []
    character_count = consumed_line_count = 0
    for line, text, reason in _iter_records(stream):
        if character_count >= TASK_CHARACTERS or len(records) == RECORDS_PER_TASK:
            yield ReadTask(
                character_count,
                partial(
                    parse_records, pl.DataFrame(records, _RECORD_SCHEMA, orient="row"), line - 1 - consumed_line_count
                ),
            )
            records = []
            character_count = 0
            consumed_line_count = line - 1
        records.append((line - consumed_line_count, text, reason))
        character_count += len(text)
    yield ReadTask(
        character_count,
        partial(parse_records, pl.DataFrame(records, _RECORD_SCHEMA, orient="row"), records[-1][0] if records else 0),
    )


def decode_records(records: pl.DataFrame, fields: pl.Struct) -> pl.DataFrame:
    """Return `records` with a column for each of `fields`, and a `reason` where decoding fails."""
    records = records.with_columns(reason=build_rejection_reason({TOO_DEEP: _is_too_deep()}))
    texts = records.select(pl.when(pl.col("reason").is_null()).then("text")).to_series()
    with suppress(pl.exceptions.PolarsError):
        return records.hstack(texts.str.json_decode(fields).struct.unnest())
    is_invalid = texts.str.json_path_match("$").is_null()
    values = _decode_by_bisection(texts.set(is_invalid, None), fields)
    reason = build_rejection_reason({NOT_JSON: is_invalid, WRONG_TYPE: values.is_null()})
    return records.with_columns(reason=reason).hstack(values.struct.unnest())


def build_timestamp_tags(timestamps: pl.Series, date_tag: str, time_tag: str) -> dict[str, pl.Series]:
    """Return the UTC values of the PGN tags `date_tag` and `time_tag` for `timestamps`.

    A timestamp is text, or seconds or milliseconds since 1970.
    """
    number = timestamps.cast(pl.Float64, strict=False)
    parsed_text = parse_timestamps(timestamps.set(number.is_not_null(), None), None)
    milliseconds = pl.when(number < _MAX_EPOCH_SECONDS).then((number * 1000).round()).otherwise(number)
    from_epoch = (
        pl.when(milliseconds.is_between(1, _MAX_EPOCH_MILLISECONDS))
        .then(milliseconds)
        .cast(pl.Int64)
        .cast(TIMESTAMP_DTYPE)
    )
    timestamp = pl.coalesce(from_epoch, "moment")
    day = pl.coalesce(timestamp.dt.date(), "day").dt.to_string("%Y.%m.%d")
    return parsed_text.select(day.alias(date_tag), timestamp.dt.to_string("%H:%M:%S%.f").alias(time_tag)).to_dict()


def _is_too_deep() -> pl.Expr:
    """Return an expression for whether `text` nests over MAX_DEPTH, which would crash Polars' decoder."""
    candidate_text = pl.when(pl.col("text").str.count_matches(r"[\[{]") > MAX_DEPTH).then("text")
    brackets = candidate_text.str.replace_all(_STRING, "").str.extract_all(r"[\[\]{}]")
    return brackets.list.eval((2 * pl.element().is_in(["[", "{"]).cast(pl.Int32) - 1).cum_sum()).list.max() > MAX_DEPTH


def _decode_by_bisection(texts: pl.Series, fields: pl.Struct) -> pl.Series:
    """Return `texts` decoded as the struct `fields`, with null for each text that does not fit it.

    Polars rejects a whole column for one bad value without identifying it.
    """
    with suppress(pl.exceptions.PolarsError):
        return texts.str.json_decode(fields)
    if len(texts) == 1:
        return pl.Series(texts.name, [None], fields)
    midpoint = len(texts) // 2
    return pl.concat([_decode_by_bisection(part, fields) for part in (texts[:midpoint], texts[midpoint:])])


def _iter_records(stream: Stream) -> Iterator[tuple[int, str, str | None]]:
    """Yield the line number, text and rejection reason (or None) of each record in `stream`.

    The buffer always holds at least MAX_GAME_BYTES ahead, unless the data ends sooner.
    """
    file = open_text(stream)
    text = ""
    offset = 0
    line = 1
    open_list_count = 0
    is_in_wrapper = False
    is_skipping = False
    while True:
        if len(text) - offset <= MAX_GAME_BYTES and (next_chunk := file.read(_BUFFER_CHARACTERS - len(text) + offset)):
            text = text[offset:] + next_chunk
            offset = 0
        if offset == len(text):
            break
        if is_skipping:  # the rest of a record that is too long
            end = _find_next_game(text, offset)
            is_skipping = end == len(text)
        elif separator_match := _SEPARATOR.match(text, offset):
            end = separator_match.end()
            open_list_count = max(0, open_list_count + separator_match[0].count("[") - separator_match[0].count("]"))
            if (
                is_in_wrapper
                and "]" in separator_match[0]
                and (close_match := _OBJECT_END.match(text, _skip_fields(text, end)))
            ):
                end = close_match.end()
                is_in_wrapper = False
        else:
            end, reason = _scan_record(text, offset)
            games_match = (reason or '"games"' in text[offset:end]) and _GAMES_KEY.match(
                text, _skip_fields(text, offset + 1)
            )
            if games_match:
                end = games_match.end()
                is_in_wrapper = True
            else:
                record = text[offset:end].rstrip(", \n")
                is_skipping = bool(reason) and end == len(text)
                is_too_long = len(record.encode()) > MAX_GAME_BYTES
                yield (line, record[:EXCERPT_CHARACTERS], TOO_LONG) if is_too_long else (line, record, reason)
                open_list_count -= bool(open_list_count and reason == NOT_JSON and record.rstrip("} \n").endswith("]"))
        offset, line = end, line + text.count("\n", offset, end)
    if open_list_count:
        stream.record_damage(TRUNCATED)


def _scan_record(text: str, offset: int) -> tuple[int, str | None]:
    """Return the end of the record at `offset` in `text`, and its rejection reason or None."""
    non_json_match = _NON_JSON_TEXT.match(text, offset)
    if non_json_match:
        return non_json_match.end(), NOT_JSON
    try:
        return _decode_json(text, offset)[1], None
    except RecursionError:
        return _find_next_game(text, offset), TOO_DEEP
    except ValueError as error:
        end = _find_next_game(text, offset)
        is_incomplete = getattr(error, "pos", offset) == len(text) or text[-1] not in "}]\n"
        return end, CUT_OFF if end == len(text) and is_incomplete else NOT_JSON


def _find_next_game(text: str, offset: int) -> int:
    """Return the offset in `text` at which to resume after the malformed record at `offset`."""
    game_match = _NEXT_GAME.search(text, offset + 1)
    end = game_match.end() if game_match else len(text)
    line_match = _NEXT_LINE.match(text, offset, end + 1)
    return line_match.end() if line_match else end


def _skip_fields(text: str, offset: int) -> int:
    """Return the offset in `text` after the object fields at `offset`, stopping at a `games` list."""
    with suppress(ValueError, RecursionError):
        while not _GAMES_KEY.match(text, offset) and (key_match := _KEY.match(text, offset)):
            offset = _decode_json(text, key_match.end())[1]
    return offset

"""The reader for JSON lines that halfmove exported."""

import re
from collections.abc import Iterator
from functools import partial

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.exported import EXPORT_SCHEMA, parse_exported_rows
from halfmove.formats.json.records import NOT_A_GAME, decode_records, iter_json_tasks
from halfmove.formats.lines import iter_line_tasks
from halfmove.formats.records import build_rejection_reason

_EXPORTED_LINE = re.compile(rb'\{"game_id":.*\}\n')
_GAME_DTYPE = pl.Struct({name: kind if kind.is_nested() else pl.String for name, kind in EXPORT_SCHEMA.items()})


def iter_jsonl_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Return the tasks that read the exported JSON in `stream` with `options`.

    An export can be as large as a dump, so one that still has a game on each line is split by lines, which is faster.
    """
    iter_tasks = iter_line_tasks if _EXPORTED_LINE.match(stream.peek_head()) else iter_json_tasks
    return iter_tasks(stream, partial(_parse_batch, options))


def _parse_batch(options: ReadOptions, records: pl.DataFrame, line_count: int) -> GameBatch:
    """Parse the exported JSON `records`, which span `line_count` input lines, with `options`."""
    reason = build_rejection_reason({NOT_A_GAME: pl.all_horizontal(pl.col(EXPORT_SCHEMA.names()).is_null())})
    return parse_exported_rows(decode_records(records, _GAME_DTYPE).with_columns(reason=reason), options, line_count)

"""Bare movetext, a game a line, with or without move numbers and results."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.lines import iter_line_tasks
from halfmove.formats.pgn import faults
from halfmove.formats.records import build_rejection_reason, parse_game_records
from halfmove.formats.schema import NO_MOVES


def iter_movetext_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Return the tasks that read `stream`, a game on each line, with `options`."""
    return iter_line_tasks(stream, partial(_parse_batch, options))


def _parse_batch(options: ReadOptions, records: pl.DataFrame, line_count: int) -> GameBatch:
    """Parse the movetext `records`, which span `line_count` input lines, with `options`."""
    text = pl.col("text")
    starts_mid_game = text.str.contains(r'^"?(?:[2-9]|[1-9][0-9]+)\.')
    has_no_moves = ~text.str.replace_all(r"\{[^}]*\}", "").str.contains("[a-h][1-8]")
    tag_frame = records.filter(~text.str.contains("^[#;%]")).with_columns(
        reason=build_rejection_reason({faults.REASONS[faults.NO_BEGINNING]: starts_mid_game, "no moves": has_no_moves}),
        Event=pl.lit("?"),  # with a tag, the lexer needs no move number to know that a game starts
        pgn=text.str.strip_chars('"'),  # as a spreadsheet saves one column
    )
    # Only replaying distinguishes a game from prose, so it runs even with `headers_only`.
    batch = parse_game_records(tag_frame, replace(options, headers_only=False), line_count)
    return batch._replace(games=batch.games.with_columns(NO_MOVES)) if options.headers_only else batch

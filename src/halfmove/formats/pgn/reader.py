"""Conversion of PGN text to batches of games."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from halfmove.formats.batches import REJECTED_SCHEMA, GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.headers.columns import convert_tags_to_columns
from halfmove.formats.headers.dump_columns import convert_dump_tags
from halfmove.formats.headers.values import NO_RESULT, map_distinct, parse_result_words
from halfmove.formats.pgn import faults
from halfmove.formats.pgn.chunks import GAMES_PER_SCAN, NO_BOUNDS, Chunk, split_into_chunks
from halfmove.formats.pgn.comments import NO_CLOCK, NO_CP, NO_MATE
from halfmove.formats.pgn.markers import FORFEIT, NO_MARKER, UNFINISHED
from halfmove.formats.pgn.notations import generate_alternative_texts, select_unambiguous_games
from halfmove.formats.pgn.scanner import (
    HEADERS_ONLY,
    REPLAY,
    ScanBuffers,
    ScanSettings,
    allocate_scan_buffers,
    scan_games,
)
from halfmove.formats.pgn.search import compute_line_numbers
from halfmove.formats.pgn.strings import extract_string_columns, extract_strings
from halfmove.formats.pgn.tags import KNOWN_TAGS, RESULT_TAG
from halfmove.formats.schema import GAME, NO_MOVES, RESULTS
from halfmove.runtime.arrays import (
    Array,
    ByteArray,
    IntArray,
    RecordArray,
    build_arrow_lists,
    build_arrow_numbers,
    flatten_strings,
)
from halfmove.runtime.limits import MAX_GAME_BYTES, MAX_TAG_NAME_BYTES, MAX_TAG_VALUE_BYTES

_RESULT_NAMES = pl.Series([*RESULTS, *[None] * (NO_MARKER + 1 - len(RESULTS))])
_VARIANT_NAMES = pl.Series(["standard", "chess960", None])
_EMPTY_REJECTED = REJECTED_SCHEMA.to_frame()
_DETAIL_BYTES = 100
_MOVE_FAULTS = [faults.NOT_A_MOVE, faults.ILLEGAL_MOVE, faults.AMBIGUOUS_MOVE]
_VALUE_FAULTS = [faults.OTHER_VARIANT, faults.BAD_FEN, faults.UNKNOWN_RESULT]
_LINE_FAULTS = [faults.BROKEN_TAG, faults.LONG_TAG_NAME, faults.LONG_TAG_VALUE, faults.TEXT_AFTER_RESULT]
_thread_buffers = threading.local()


def iter_pgn_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Return the tasks that read the PGN in `stream` with `options`."""
    return (create_pgn_task(chunk, options) for chunk in split_into_chunks(stream.iter_blocks(), options.headers_only))


def create_pgn_task(chunk: Chunk, options: ReadOptions) -> ReadTask:
    """Return the task that reads `chunk` with `options`."""
    return ReadTask(len(chunk.text), partial(read_chunk, chunk, options))


def read_chunk(chunk: Chunk, options: ReadOptions) -> GameBatch:
    """Return the accepted and rejected games of `chunk`, read with `options`."""
    text = chunk.text
    offset = len(chunk.text) if chunk.is_skipped else 0
    games = list[pl.DataFrame]()
    rejected = [_EMPTY_REJECTED]
    while offset < len(text):
        buffers = _get_thread_buffers(text[offset:])
        game_count, offset, _ = scan_games(
            text, offset, NO_BOUNDS, _make_scan_settings(options, chunk.ends_data), buffers
        )
        records = buffers.games[1 : game_count + 1]
        scanned_games = _recover_alternative_notations(
            _build_game_frame(text, buffers, game_count, options), text, records, options
        )
        fault_indices = np.flatnonzero(records["fault"])
        if len(fault_indices):
            games_before = sum(map(len, games)) + fault_indices - np.arange(len(fault_indices))
            rejected.append(
                _build_rejected_frame(text, records[fault_indices], records["start"][fault_indices], games_before)
            )
        games.append(scanned_games.filter(records["fault"] == faults.NO_FAULT) if len(fault_indices) else scanned_games)
    rejected_games = pl.concat(rejected)
    line_numbers = np.empty(len(rejected_games), np.int64)
    line_count = compute_line_numbers(text, rejected_games["line"].to_numpy(writable=True), line_numbers)
    return GameBatch(pl.concat(games or [GAME.to_frame()]), rejected_games.with_columns(line=line_numbers), line_count)


def _get_thread_buffers(text: ByteArray) -> ScanBuffers:
    """Return this thread's scan buffers, grown to fit `text`. Reuse avoids zeroing new memory."""
    if len(text) > getattr(_thread_buffers, "bytes", 0):
        _thread_buffers.bytes = len(text)
        _thread_buffers.out = allocate_scan_buffers(text, GAMES_PER_SCAN)
    return _thread_buffers.out


def read_records(text: ByteArray, bounds: IntArray, options: ReadOptions) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Read each `text[bounds[g]:bounds[g + 1]]` as one game, with `options`.

    Return a row for every record, and the rejected records, whose `line` is the record's index.
    """
    games, records = _scan_records(text, bounds, options)
    games = _recover_alternative_notations(games, text, records, options)
    fault_indices = np.flatnonzero(records["fault"])
    return games, _build_rejected_frame(
        text, records[fault_indices], fault_indices, fault_indices - np.arange(len(fault_indices))
    )


def _scan_records(text: ByteArray, bounds: IntArray, options: ReadOptions) -> tuple[pl.DataFrame, RecordArray]:
    """Return the games and SCANNED_GAME records of `text`, delimited by `bounds`, with `options`."""
    buffers = allocate_scan_buffers(text, len(bounds) - 1)
    game_count, _, _ = scan_games(text, 0, bounds, _make_scan_settings(options, False), buffers)
    return _build_game_frame(text, buffers, game_count, options), buffers.games[1:]


def _recover_alternative_notations(
    games: pl.DataFrame, text: ByteArray, records: RecordArray, options: ReadOptions
) -> pl.DataFrame:
    """Replace each of `games` that has a bad move but exactly one legal alternative reading.

    The game is read again from `text` with `options`, and its fault is cleared in `records`.
    """
    fault_indices = np.flatnonzero(np.isin(records["fault"], _MOVE_FAULTS))
    if not len(fault_indices):
        return games
    alternatives = generate_alternative_texts(
        pl.Series(extract_strings(text, records["start"][fault_indices], records["end"][fault_indices]))
    )
    if alternatives.is_empty():
        return games
    reread_games, reread_records = _scan_records(
        *flatten_strings(alternatives["text"]), replace(options, headers_only=False)
    )
    recovered_games = select_unambiguous_games(
        reread_games.with_columns(alternatives["row"], alternatives["drops"]).filter(
            reread_records["fault"] == faults.NO_FAULT
        )
    )
    rows = fault_indices[recovered_games["row"].to_numpy()]
    order = np.arange(len(games))
    records["fault"][rows] = faults.NO_FAULT
    order[rows] = len(games) + np.arange(len(rows))
    return pl.concat(
        [games, recovered_games.with_columns(NO_MOVES if options.headers_only else []).select(GAME.names())]
    )[order]


def _make_scan_settings(options: ReadOptions, ends_data: bool) -> ScanSettings:
    """Return the scanner's settings for `options`. `ends_data` is whether the text ends the file."""
    return ScanSettings(HEADERS_ONLY if options.headers_only else REPLAY, ends_data, options.engine_evals == "white")


def _build_game_frame(text: ByteArray, buffers: ScanBuffers, game_count: int, options: ReadOptions) -> pl.DataFrame:
    """Return the first `game_count` games scanned from `text` into `buffers`, typed per `options`."""
    totals = buffers.games[: game_count + 1]
    columns = dict(
        zip(
            KNOWN_TAGS, extract_string_columns(text, buffers.known_tags[1 : game_count + 1], unescape=True), strict=True
        )
    )
    other_tag_spans = buffers.other_tags[: totals["other_tags_end"][-1]]
    names, values = extract_string_columns(text, other_tag_spans.reshape(-1, 2, 2), unescape=True)
    pairs = pa.StructArray.from_arrays([names, values], ["name", "value"])
    columns["tags"] = build_arrow_lists(pairs, totals["other_tags_end"].copy())
    raw_games = pl.DataFrame(pa.table(columns | ({} if options.headers_only else _build_ply_columns(buffers, totals))))
    if options.headers_only:
        raw_games = raw_games.with_columns(NO_MOVES)
    result = totals["result"][1:]
    variant = totals["variant"][1:]
    decoded_columns = {
        "result": _resolve_results(raw_games["Result"], buffers, game_count),
        "variant": _VARIANT_NAMES.gather(variant),
    }
    has_bare_times = bool(buffers.plies.clocks[: totals["clocks_end"][-1]].min(initial=0) < NO_CLOCK)
    raw_games = raw_games.with_columns(**decoded_columns, forfeit=pl.Series(result == FORFEIT))
    if not has_bare_times and (games := convert_dump_tags(raw_games)) is not None:
        return games
    return convert_tags_to_columns(raw_games, options.date_order, has_bare_times=has_bare_times)


def _resolve_results(result_tags: pl.Series, buffers: ScanBuffers, game_count: int) -> pl.Series:
    """Return the results of `game_count` games, from `buffers` or from words in `result_tags`.

    A game whose tag has an unknown word gets a fault in `buffers`.
    """
    records = buffers.games[1 : game_count + 1]
    scanned_results = _RESULT_NAMES.gather(records["result"])
    if not (result_tags != scanned_results.fill_null("*")).any():
        return scanned_results
    word_results = map_distinct(result_tags, parse_result_words, pl.String)
    is_unknown = (result_tags.str.contains(r"\p{L}") & word_results.is_null()).fill_null(False).to_numpy()
    is_unknown = (
        is_unknown & np.isin(records["result"], (UNFINISHED, NO_MARKER)) & (records["fault"] == faults.NO_FAULT)
    )
    records["fault"][is_unknown] = faults.UNKNOWN_RESULT
    records["fault_at"][is_unknown] = buffers.known_tags[1 : game_count + 1, RESULT_TAG, 0][is_unknown]
    stated_results = word_results.replace(NO_RESULT, None)
    return pl.select(
        pl.when((stated_results == scanned_results).fill_null(True)).then(scanned_results.fill_null(stated_results))
    ).to_series()


def _build_ply_columns(buffers: ScanBuffers, totals: RecordArray) -> dict[str, Any]:
    """Return the per-ply Arrow columns in `buffers`, delimited by the running `totals`."""

    def build_optional_lists(values: Array, offset_field: str, missing_value: float) -> Any:
        offsets = totals[offset_field].copy()
        values = values[: offsets[-1]].copy()  # a copy frees the much larger buffer
        return build_arrow_lists(build_arrow_numbers(values, values != missing_value), offsets, np.diff(offsets) > 0)

    offsets = totals["plies_end"].copy()
    return {
        "plies": build_arrow_numbers(np.diff(offsets).astype(np.int16)),
        "moves": build_arrow_lists(build_arrow_numbers(buffers.plies.moves[: offsets[-1]].copy()), offsets),
        "clocks": build_optional_lists(buffers.plies.clocks, "clocks_end", NO_CLOCK),
        "evals_cp": build_optional_lists(buffers.plies.evals_cp, "evals_end", NO_CP),
        "evals_mate": build_optional_lists(buffers.plies.evals_mate, "evals_end", NO_MATE),
    }


def _refine_faults(text: ByteArray, records: RecordArray) -> IntArray:
    """Return the fault codes of `records`, naming the limit where a broken tag in `text` exceeds one.

    The scanner reports only that it could not read the tag.
    """
    fault_codes = records["fault"].copy()
    offsets = records["fault_at"]
    broken_indices = np.flatnonzero(fault_codes == faults.BROKEN_TAG)
    if len(broken_indices):
        tags = pl.Series(
            extract_strings(
                text,
                offsets[broken_indices],
                np.minimum(records["end"], offsets + 2 * MAX_TAG_VALUE_BYTES)[broken_indices],
            )
        )
        for fault, pattern, limit in (
            (faults.LONG_TAG_VALUE, r'^[^"\r\n]*"([^\r\n]*?)(?:"\]|[\r\n]|$)', MAX_TAG_VALUE_BYTES),
            (faults.LONG_TAG_NAME, r'^\[\s*([^\s"]*)', MAX_TAG_NAME_BYTES),
        ):
            fault_codes[broken_indices[(tags.str.extract(pattern).str.len_bytes().fill_null(0) > limit).to_numpy()]] = (
                fault
            )
    return fault_codes


def _build_rejected_frame(
    text: ByteArray, records: RecordArray, line_numbers: IntArray, games_before: IntArray
) -> pl.DataFrame:
    """Return the faulty `records` of `text` in REJECTED_SCHEMA, with `line_numbers` and `games_before`."""
    start_offsets = records["start"]
    fault_offsets = records["fault_at"]
    fault = pl.col("fault")
    frame = pl.DataFrame(
        {
            "line": line_numbers,
            "games_before": games_before,
            "fault": _refine_faults(text, records),
            "ply": records["fault_ply"] + 1,
            "near": extract_strings(
                text, fault_offsets, np.clip(records["end"], fault_offsets, fault_offsets + _DETAIL_BYTES)
            ),
            "text": extract_strings(text, start_offsets, np.minimum(records["end"], start_offsets + MAX_GAME_BYTES)),
        }
    )
    detail = (
        pl.when(fault.is_in(_MOVE_FAULTS))
        .then(pl.format("{} at ply {}", pl.col("near").str.extract(r"^([^\s{]{1,30})"), "ply"))
        .when(fault.is_in(_VALUE_FAULTS))
        .then(pl.col("near").str.extract(r'^([^"]*)'))
        .when(fault.is_in(_LINE_FAULTS))
        .then(pl.col("near").str.extract(r"^([^\r\n]*)"))
    )
    reason = fault.replace_strict(faults.REASONS, return_dtype=pl.String)
    return frame.select("line", "games_before", reason=reason, detail=detail, text="text")

"""Reading of games that arrive as records, such as JSON objects or table rows.

Each record is formatted as PGN and read by the PGN lexer, so every format gets the same validation and columns.
"""

import re
from collections.abc import Mapping

import numpy as np
import polars as pl

from halfmove.formats.batches import REJECTED_SCHEMA, GameBatch, ReadOptions
from halfmove.formats.pgn.reader import read_records
from halfmove.formats.pgn.writer import format_other_tags, format_tag_pair
from halfmove.formats.schema import GAME, PER_PLY_VALUES
from halfmove.runtime.arrays import BoolArray, flatten_strings

UNPLAYED = "unplayed"  # PGN's Termination value for a forfeit


def parse_game_records(records: pl.DataFrame, options: ReadOptions, line_count: int) -> GameBatch:
    """Read one game from each row of `records`, which span `line_count` input lines, with `options`.

    A column whose name starts with a capital is the PGN tag of that name. `line` (from 1 in this batch) and `text` (the
    record as in the file) describe a rejected game. The other columns are optional: `pgn` is movetext, or a whole game
    whose tags override the columns; `tags` is in schema.TAGS; the lists `clocks`, `evals_cp` and `evals_mate` are
    resized to the moves; and a row with a `reason`, explained by `detail`, is rejected.
    """
    absent_columns = {
        name: pl.lit(None, pl.String) for name in ("pgn", "reason", "detail") if name not in records.columns
    }
    records = records.with_columns(**absent_columns).with_row_index("index")
    games, faults = read_records(*flatten_strings(_format_records_as_pgn(records)), options)
    for name in PER_PLY_VALUES:
        if name in records.columns and not options.headers_only:
            games = games.with_columns(_resize_to_plies(records[name].cast(GAME[name], strict=False), games))
    games = games.with_columns(_fill_eval_list("evals_cp", "evals_mate"), _fill_eval_list("evals_mate", "evals_cp"))

    scan_faults = faults.select(index=pl.col("line").cast(pl.UInt32), fault="reason", fault_detail="detail")
    checked_records = records.join(scan_faults, on="index", how="left", maintain_order="left").with_columns(
        detail=pl.when(pl.col("reason").is_null()).then("fault_detail").otherwise("detail"),
        reason=pl.coalesce("reason", "fault"),
    )
    is_accepted = checked_records["reason"].is_null()
    rejected = (
        checked_records.with_columns(games_before=is_accepted.cum_sum())
        .filter(~is_accepted)
        .select(REJECTED_SCHEMA.names())
    )
    return GameBatch(games.filter(is_accepted), rejected.cast(REJECTED_SCHEMA), line_count)


def build_rejection_reason(conditions: Mapping[str, pl.Expr | pl.Series]) -> pl.Expr:
    """Return an expression for `reason`: the existing one, or the first of `conditions` that holds."""
    return pl.coalesce("reason", *(pl.when(condition).then(pl.lit(reason)) for reason, condition in conditions.items()))


def compute_accepted_mask(batch: GameBatch) -> BoolArray:
    """Return whether each input record of `batch` became a game."""
    accepted_mask = np.ones(len(batch.games) + len(batch.rejected), np.bool_)
    accepted_mask[batch.rejected["games_before"].to_numpy() + np.arange(len(batch.rejected))] = False
    return accepted_mask


def _format_records_as_pgn(records: pl.DataFrame) -> pl.Series:
    """Return the PGN text of each of `records`. Tags embedded in `pgn` override the tag columns."""
    tags = [name for name in records.columns if name[:1].isupper()]
    if records["pgn"].str.starts_with("[").any():
        embedded_tags = records["pgn"].str.extract(r'^((?:\s*\[\w+\s*".*?"\s*\])*)').fill_null("")
        has_tag = {name: embedded_tags.str.contains(rf'(?i)\[{re.escape(name)}\s*"') for name in tags}
        records = records.with_columns(pl.when(~has_tag[name]).then(name) for name in tags)
    pairs = [format_tag_pair(pl.lit(name), pl.col(name)) for name in tags]
    other_tags = [format_other_tags()] if "tags" in records.columns else []
    parts = [*pairs, *other_tags, pl.col("pgn")]
    return records.select(pl.concat_str(parts, ignore_nulls=True)).to_series()


def _fill_eval_list(name: str, other_name: str) -> pl.Expr:
    """Return the column `name`, filled with lists of nulls where only `other_name` has a list.

    As in games read from PGN, an analysed game then has both lists of evaluations.
    """
    null_lists = pl.col(other_name).list.eval(pl.when(pl.element() != pl.element()).then(pl.element()))
    return pl.coalesce(name, null_lists.cast(GAME[name]))


def _resize_to_plies(values: pl.Series, games: pl.DataFrame) -> pl.Series:
    """Return the lists `values`, truncated or padded to the plies of `games`.

    Where a record has no values, those from its movetext are retained.
    """
    record_values = pl.col("given")
    plies = pl.col("plies").cast(pl.Int64)
    padding = pl.lit(None, values.dtype.inner).repeat_by((plies - record_values.list.len()).clip(0))  # type: ignore[attr-defined]
    resized_values = record_values.list.concat(padding).list.head(plies)
    has_values = resized_values.list.drop_nulls().list.len() > 0
    result = pl.when(has_values).then(resized_values).otherwise(values.name).alias(values.name)
    return games.with_columns(given=values).select(result).to_series()

"""Export of games as JSON lines, PGN, CSV, movetext or Parquet, all with moves in canonical SAN."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO, Literal, get_args

import polars as pl
import pyarrow.parquet as pq

from halfmove.board.lines import extract_main_lines, format_san_lines
from halfmove.formats.pgn.writer import format_movetext, format_pgn
from halfmove.formats.schema import GAME, PER_PLY, PER_PLY_VALUES
from halfmove.runtime.spreadsheets import escape_csv_formulas
from halfmove.runtime.text import format_count

ExportFormat = Literal["jsonl", "pgn", "csv", "parquet", "movetext"]
FORMATS: tuple[ExportFormat, ...] = get_args(ExportFormat)
HAS_MOVES_FROM_START = pl.col("fen").is_null() & (pl.col("plies") > 0)
MOVETEXT_COLUMNS = (*PER_PLY, "fen", "variant", "result")
_GAMES_PER_BATCH = 5_000
_logger = logging.getLogger("halfmove")


def convert_moves_to_san(games: pl.DataFrame) -> pl.DataFrame:
    """Return `games` with the move codes in `moves` replaced by SAN strings."""
    return games.with_columns(
        moves=pl.when(pl.col("moves").is_not_null()).then(format_san_lines(extract_main_lines(games)))
    )


def iter_with_movetext(games: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Yield slices of `games`, which has MOVETEXT_COLUMNS, with a `text` such as `1.e4 e5 1-0`."""
    for batch in games.iter_slices(_GAMES_PER_BATCH):
        yield batch.with_columns(text=format_movetext(batch))


def write_parquet(frames: Iterable[pl.DataFrame], output_file: BinaryIO) -> None:
    """Write the games in `frames` to `output_file` as Parquet, with moves in SAN."""
    with pq.ParquetWriter(
        output_file, convert_moves_to_san(GAME.to_frame()).to_arrow().schema, compression="zstd"
    ) as writer:
        for frame in frames:
            writer.write_table(convert_moves_to_san(frame.select(GAME.names())).to_arrow())


def iter_export_chunks(frames: Iterable[pl.DataFrame], format: str) -> Iterator[bytes]:
    """Yield the games in `frames` as chunks of a UTF-8 file in `format`, which is not Parquet."""
    if format == "csv":
        yield (",".join(GAME.names()) + "\n").encode()
    for frame in frames:
        for games in frame.select(GAME.names()).iter_slices(_GAMES_PER_BATCH):
            yield _WRITERS[format](games).encode()


def filter_movetext_games(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Yield the games of `frames` that have moves from the standard position, and warn of the others."""
    excluded_count = 0
    for frame in frames:
        retained_games = frame.filter(HAS_MOVES_FROM_START)
        excluded_count += len(frame) - len(retained_games)
        yield retained_games
    if excluded_count:
        _logger.warning(
            f"Left out {format_count(excluded_count, 'game')} with no moves or from a set-up position. PGN keeps them."
        )


def encode_json_column(column: str) -> pl.Expr:
    """Return an expression for each value of `column` as JSON text."""
    return pl.struct(v=column).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}").alias(column)


def _format_csv(games: pl.DataFrame) -> str:
    """Return `games` as CSV rows without a header, with lists as JSON and formulas escaped."""
    json_columns = (
        pl.when(pl.col(name).list.len() > 0).then(encode_json_column(name)) for name in ("tags", *PER_PLY_VALUES)
    )
    flat_games = convert_moves_to_san(games).with_columns(pl.col("moves").list.join(" "), *json_columns)
    return escape_csv_formulas(flat_games).write_csv(include_header=False, datetime_format="%Y-%m-%dT%H:%M:%S%.fZ")


_WRITERS: dict[str, Callable[[pl.DataFrame], str]] = {
    "jsonl": lambda games: convert_moves_to_san(games).write_ndjson(),
    "pgn": lambda games: format_pgn(games).str.join("").item(),
    "csv": _format_csv,
    "movetext": lambda games: (format_movetext(games) + "\n").str.join("").item(),
}

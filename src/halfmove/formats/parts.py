"""Writing of a store part, as Parquet that any reader can open."""

from collections.abc import Sequence
from typing import BinaryIO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

PARQUET_MAGIC = b"PAR1"
_ROW_GROUP_GAMES = 1 << 15
_BATCH_VALUES = 1 << 16
_UNIQUE_COLUMNS = ("game_id", "site", "started_at", "ended_at", "duplicate_key")  # dictionary encoding gains nothing
# A reader can skip a row group by the ranges and null counts of these columns.
_STATISTICS_COLUMNS = ("game_id", "date", "started_at", "white_elo", "black_elo", "plies")


def write_part(frames: Sequence[pl.DataFrame], output_file: BinaryIO) -> None:
    """Write the games in `frames` to `output_file` as one Parquet file.

    Arrow writes it, because Polars' files of the same games are 40% larger.
    """
    table = pa.concat_tables(frame.to_arrow() for frame in frames)
    leaf_columns = [
        f"{field.name}.list.element" if pa.types.is_large_list(field.type) else field.name for field in table.schema
    ]
    leaf_columns += [f"tags.list.element.{name}" for name in ("name", "value")]
    sink = pa.BufferOutputStream()  # so that a full disk is Python's own OSError
    pq.write_table(
        table,
        sink,
        row_group_size=_ROW_GROUP_GAMES,
        write_batch_size=_BATCH_VALUES,
        compression="zstd",
        use_dictionary=[leaf for leaf in leaf_columns if leaf not in _UNIQUE_COLUMNS],
        write_statistics=list(_STATISTICS_COLUMNS),
    )
    output_file.write(sink.getvalue())

"""Memory-mapped storage of long columns, which the operating system can page out."""

import mmap

import polars as pl
import pyarrow as pa

from halfmove.runtime.cache import create_temporary_file

MAX_ROWS_IN_MEMORY = 5_000_000


def memory_map_column(column: pl.Series) -> pl.Series:
    """Return `column` backed by a temporary file if it is long and numeric or temporal, and otherwise unchanged.

    The file is anonymous, so it is freed with the column or when the process is killed.
    """
    if len(column) <= MAX_ROWS_IN_MEMORY or not (column.dtype.is_numeric() or column.dtype.is_temporal()):
        return column
    batch = pa.record_batch([column.rechunk().to_arrow()], [column.name])
    with create_temporary_file() as file:
        with pa.ipc.new_stream(file, batch.schema) as writer:
            writer.write(batch)
        file.flush()
        content = pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    return pl.Series(column.name, pa.ipc.open_stream(content).read_next_batch()[0])

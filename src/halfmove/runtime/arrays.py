"""Array type aliases, and conversion between Polars columns and the flat arrays that kernels use."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

type Array = NDArray[Any]  # only where the dtype varies
type BoolArray = NDArray[np.bool_]
type ByteArray = NDArray[np.uint8]
type FloatArray = NDArray[np.floating]
type IntArray = NDArray[np.integer]
type RecordArray = NDArray[np.void]  # a structured dtype


def _pack_validity_bitmap(valid_mask: BoolArray | None) -> Any:
    """Return `valid_mask` as an Arrow validity bitmap, or None if no element is null."""
    return None if valid_mask is None or valid_mask.all() else pa.py_buffer(np.packbits(valid_mask, bitorder="little"))


def build_arrow_numbers(values: Array, valid_mask: BoolArray | None = None) -> Any:
    """Return `values` as an Arrow array that is null where `valid_mask` is false."""
    arrow_type = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(
        arrow_type, len(values), [_pack_validity_bitmap(valid_mask), pa.py_buffer(np.ascontiguousarray(values))]
    )


def build_arrow_strings(utf8: ByteArray, offsets: IntArray, valid_mask: BoolArray | None = None) -> Any:
    """Return the bytes `utf8`, split at the int64 `offsets`, as Arrow strings. False in `valid_mask` gives null."""
    buffers = [_pack_validity_bitmap(valid_mask), pa.py_buffer(offsets), pa.py_buffer(utf8)]
    return pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)


def build_arrow_lists(values: Any, offsets: IntArray, valid_mask: BoolArray | None = None) -> Any:
    """Return the Arrow array `values`, split at the int64 `offsets`, as lists. False in `valid_mask` gives null."""
    buffers = [_pack_validity_bitmap(valid_mask), pa.py_buffer(offsets)]
    return pa.Array.from_buffers(pa.large_list(values.type), len(offsets) - 1, buffers, children=[values])


def compute_offsets(lengths: Array) -> IntArray:
    """Return the start offset of each segment with the given `lengths`, followed by the total length."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def to_writable_array(column: pl.Series) -> Array:
    """Return `column`, which has no nulls, as a writable array, so that Numba compiles for one array type only."""
    return column.to_numpy(writable=True)


def flatten_strings(column: pl.Series) -> tuple[ByteArray, IntArray]:
    """Return the concatenated UTF-8 bytes of `column`, and the offset of each string. A null has length 0."""
    arrow_array = column.fill_null("").rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    _, offsets, utf8 = arrow_array.buffers()
    return np.frombuffer(bytearray(utf8), np.uint8), np.frombuffer(offsets, np.int64, len(arrow_array) + 1).copy()


def flatten_lists(column: pl.Series, null_value: float = 0) -> tuple[Array, IntArray]:
    """Return the concatenated values of the list `column`, and the offset of each list.

    A null value becomes `null_value`, and a null list has length 0.
    """
    values = column.explode(empty_as_null=False, keep_nulls=False)
    lengths = column.list.len()
    values, lengths = (
        series.fill_null(fill_value) if series.has_nulls() else series
        for series, fill_value in ((values, null_value), (lengths, 0))
    )
    return to_writable_array(values), compute_offsets(lengths.to_numpy())

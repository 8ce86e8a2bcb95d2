"""Three independent Parquet readers must return what `write_part` wrote."""

import duckdb
import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

from halfmove.formats.parts import write_part
from halfmove.runtime.arrays import build_arrow_lists, build_arrow_numbers, compute_offsets


def make_random_lists(rng, game_count, max_length, make_values, null_fraction):
    lengths = rng.integers(max_length + 1, size=game_count) * (rng.random(game_count) >= null_fraction)
    flat_values = make_values(lengths.sum())
    valid_mask = (lengths > 0) | (rng.random(game_count) < 0.5)
    return pl.Series(
        build_arrow_lists(
            build_arrow_numbers(flat_values, rng.random(len(flat_values)) >= null_fraction),
            compute_offsets(lengths),
            valid_mask,
        )
    )


@pytest.mark.parametrize(
    ("game_count", "max_length", "distinct_count", "null_fraction"),
    [
        (1, 9, 1, 0),
        (3, 0, 5, 0),
        (50, 20_000, 300, 0),
        (500, 30, 2, 0.9),
        (70_000, 12, 2_000, 0.01),
        (9, 20_000, 10**7, 0),
    ],
)
def test_write_part_round_trips_through_polars_arrow_and_duckdb(
    tmp_path, game_count, max_length, distinct_count, null_fraction
):
    rng = np.random.default_rng(game_count)
    moves = make_random_lists(
        rng,
        game_count,
        max_length,
        lambda count: rng.integers(distinct_count, size=count).astype(np.uint16),
        null_fraction,
    )
    clocks = make_random_lists(
        rng,
        game_count,
        max_length,
        lambda count: (rng.integers(distinct_count, size=count) / 10).astype("f4"),
        null_fraction,
    )
    table = pl.DataFrame({"white": np.arange(game_count).astype(str), "moves": moves, "clocks": clocks, "plies": 7})
    table = pl.concat([table.head(game_count // 3), table.slice(game_count // 3)], rechunk=False)
    path = tmp_path / "part.parquet"
    with path.open("wb") as output_file:
        write_part([table], output_file)
    assert_frame_equal(pl.read_parquet(path), table)
    assert_frame_equal(pl.from_arrow(pq.read_table(path)), table)
    assert_frame_equal(duckdb.read_parquet(str(path)).pl(), table)
    assert_frame_equal(pl.scan_parquet(path).slice(game_count // 2, 5).collect(), table.slice(game_count // 2, 5))

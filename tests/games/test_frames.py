"""Games given as other libraries' frames, and selection by an expression."""

import duckdb
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import halfmove


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("frames")
    halfmove.simulate(directory / "games.pgn", games=400, players=10, days=8)
    return halfmove.ingest(directory / "games.pgn", directory / "store").store


@pytest.mark.parametrize(
    "read",
    [
        pd.read_parquet,
        lambda store: halfmove.load(store).collect().to_arrow(),
        lambda store: duckdb.sql(f"FROM '{store}/*.parquet'"),
    ],
)
def test_load_accepts_pandas_arrow_and_duckdb_frames(store, read):
    assert_frame_equal(*(halfmove.load(source).drop("origin").collect() for source in (read(store), store)))
    assert halfmove.find(read(store), move="O-O").games == halfmove.find(store, move="O-O").games > 0


def test_load_reads_frame_with_custom_columns_as_table():
    frame = pd.DataFrame({"White": ["a", "b"], "Black": ["b", "a"], "Result": ["1:0", "½-½"], "Moves": ["e4 e5", "d4"]})
    for source in frame, frame.rename(columns=str.lower):
        assert halfmove.load(source).select("result", "plies").collect().rows() == [("1-0", 2), ("1/2-1/2", 1)]


@pytest.mark.parametrize("where", [pl.col("white_elo") > pl.col("white_elo").median(), "result = '1-0' AND plies > 60"])
def test_where_selects_games_and_keeps_their_history(store, where):
    selected = halfmove.load(store).filter(pl.sql_expr(where) if isinstance(where, str) else where).collect()
    expected = halfmove.forecast.score(store).predictions.join(
        selected, on="game_id", how="semi", maintain_order="left"
    )
    assert_frame_equal(halfmove.forecast.score(store, where=where).predictions, expected)
    assert (
        halfmove.info(store, where=where).games
        == len(selected)
        == len(halfmove.sides(store, where=where).collect()) / 2
    )


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("elo > 5", "no column 'elo'"),
        ("plies >", "is no condition"),
        ("plies", "not true or false"),
        (pl.col("white") > 5, "cannot be worked out"),
    ],
)
def test_info_rejects_invalid_where(store, where, message):
    with pytest.raises(halfmove.HalfmoveError, match=message):
        halfmove.info(store, where=where)

import random
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import halfmove
from halfmove.games import provenance
from halfmove.games.activity import count_without_history
from halfmove.games.loading import open_games
from halfmove.games.selected_players import get_single_player
from tests.samples import format_game, write_games


def make_club_games(days):
    """Return several games for each of `days` without times, so that only the file gives their order."""
    rng = random.Random(0)
    pairs = [(day, *rng.sample("abcdef", 2)) for day in range(1, 10) for _ in range(8)]
    return [
        format_game(White=white, Black=black, Date=f"2024.01.0{day}", GameId=f"g{number}", WhiteElo=1500 + number)
        for number, (day, white, black) in enumerate(pairs)
        if day in days
    ]


@pytest.fixture
def store(tmp_path):
    return halfmove.ingest(write_games(tmp_path / "games.pgn", *make_club_games(range(10))), tmp_path / "store").store


def load_history(games, **options):
    return open_games(games, **options).history.drop("row")


def test_filtered_frame_has_history_of_its_store(store):
    expected = load_history(store, since="2024-01-05", player="a")
    loaded = halfmove.load(store, since="2024-01-05")
    filtered = loaded.filter((pl.col("white") == "a") | (pl.col("black") == "a"))
    for frame in filtered, filtered.collect().reverse(), halfmove.load(loaded, player="A"):
        assert_frame_equal(load_history(frame), expected)
        assert halfmove.info(frame).games == expected["selected"].sum()
        assert get_single_player(open_games(frame)) == 0
    assert_frame_equal(load_history(loaded, player="a"), expected)
    assert (
        count_without_history(load_history(filtered))
        == 0
        < count_without_history(load_history(filtered.drop("origin")))
    )


def test_history_uses_edited_values_and_added_games_of_frame(store):
    frame = halfmove.load(store, since="2024-01-09").collect().with_columns(result=pl.lit(None, pl.String))
    actual = load_history(pl.concat([frame, frame.tail(1).drop("origin")], how="diagonal"))
    assert actual.select("selected", "outcome").rows() == [(False, 0)] * 64 + [(True, None)] * 9


def test_history_deduplicates_overlapping_loads(tmp_path):
    first = write_games(tmp_path / "a.pgn", *make_club_games(range(6)))
    second = write_games(tmp_path / "b.pgn", *make_club_games(range(4, 9)))
    frame = pl.concat([halfmove.load([first, second], since="2024-01-08"), halfmove.load(second, until="2024-01-05")])
    actual = load_history(frame)
    assert actual["white_rating"].to_list() == list(range(1500, 1564))
    assert actual.filter("selected")["date"].dt.day().to_list() == [4] * 8 + [8] * 8


def test_load_options_apply_to_history_of_frame(store):
    options = {"ratings_are": "post", "same_person": ["a", "b"], "since": "2024-01-05"}
    assert_frame_equal(load_history(halfmove.load(store, **options).collect()), load_history(store, **options))


def test_export_writes_only_frame_games_without_origin(store, tmp_path):
    assert halfmove.export(halfmove.load(store, since="2024-01-09"), tmp_path / "out.parquet") == 8
    assert "origin" not in pl.read_parquet(tmp_path / "out.parquet")


def test_history_warns_when_store_of_frame_is_gone(store, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(provenance, "_origins_by_hash", {})
    frame = halfmove.load(store, since="2024-01-09").collect()
    halfmove.ingest(write_games(tmp_path / "more.pgn", format_game()), store)
    assert len(load_history(frame)) == 72 and not caplog.text
    shutil.rmtree(store)
    halfmove.ingest(tmp_path / "more.pgn", store)
    assert len(load_history(frame)) == 8
    assert "only its own games are history" in caplog.text

"""`game` and `game_id`, by which frames and files are joined."""

import polars as pl
import pytest

import halfmove
from halfmove.formats.schema import GAME
from halfmove.games.duplicates import compute_duplicate_keys
from halfmove.games.links import build_game_url
from halfmove.games.store import Store
from tests.samples import format_game, write_games

FIRST_MOVES = ["a3", "b3", "c3", "d3", "e3", "f3"]
MODERN_TAGS = {"UTCDate": "2026.10.01", "UTCTime": "18:00:00", "WhiteElo": 1500, "BlackElo": 1500}


@pytest.fixture
def games_path(tmp_path):
    """Rows 2, 4 and 6 are blitz, and row 1 duplicates row 0."""
    games = [
        format_game(f"1. {move} e5 1-0", GameId=move, TimeControl=180 if index % 2 else 60, **MODERN_TAGS)
        for index, move in enumerate(FIRST_MOVES)
    ]
    return write_games(tmp_path / "games.pgn", games[0], *games)


@pytest.mark.parametrize("as_frame", [False, True])
def test_game_is_the_store_row_under_selection(games_path, tmp_path, as_frame):
    source = halfmove.load(games_path, speed="blitz").collect().reverse() if as_frame else games_path
    halfmove.find(source, tmp_path / "found.csv", pieces="pe5", speed="blitz")
    halfmove.forecast.score(source, output=tmp_path / "forecast.csv", speed="blitz")
    frames = [
        function(source, speed="blitz").lazy()
        for function in (halfmove.load, halfmove.positions, halfmove.sides, halfmove.plies)
    ]
    for frame in *frames, pl.scan_csv(tmp_path / "found.csv"), pl.scan_csv(tmp_path / "forecast.csv"):
        assert set(frame.select("game", "game_id").collect().rows()) == {(2, "b3"), (4, "d3"), (6, "f3")}
    joined = halfmove.plies(source, speed="blitz").join(halfmove.load(games_path).collect(), on="game")
    assert joined.filter(ply=1).select((pl.col("move") == pl.col("game_id_right")).sum()).item() == 3


def test_frame_with_repeated_game_numbers_is_renumbered(games_path):
    frame = halfmove.load(games_path, speed="blitz").drop("origin").collect()
    assert halfmove.load(pl.concat([frame, frame])).collect()["game"].to_list() == list(range(6))


def test_rate_clusters_loaded_games_by_player(games_path):
    assert halfmove.rate(halfmove.load(games_path), "plies").clustered_by == "white and black"


@pytest.mark.parametrize("tags", [{}, MODERN_TAGS], ids=["general reader", "dump reader"])
def test_game_id_is_read_from_lichess_game_url(tmp_path, tags):
    path = write_games(tmp_path / "games.pgn", format_game(Site="https://lichess.org/game/Ab3dEf7h", **tags))
    store = halfmove.ingest(path, tmp_path / "store").store
    stored = pl.read_parquet(Store.open(store).parts).select("game_id", url=build_game_url())
    assert stored.rows() == [("Ab3dEf7h", "https://lichess.org/Ab3dEf7h")]


def test_game_id_is_filled_in_an_earlier_store_and_export(tmp_path):
    path = write_games(
        tmp_path / "games.pgn", format_game(Site="https://lichess.org/game/Ab3dEf7h"), format_game(Site="Oslo")
    )
    store = Store.open(halfmove.ingest(path, tmp_path / "store").store)
    without_id = pl.read_parquet(store.parts).select(GAME.names()).with_columns(game_id=pl.lit(None, pl.String))
    store.rewrite_part(store.parts[0], without_id.hstack([compute_duplicate_keys(without_id)]))
    export_path = tmp_path / "games.jsonl"
    halfmove.export(path, export_path)
    export_path.write_text(export_path.read_text().replace('"game_id":"Ab3dEf7h"', '"game_id":null'))
    for source in tmp_path / "store", [tmp_path / "store", path], [export_path, path], without_id:
        assert halfmove.load(source).collect()["game_id"].to_list() == ["Ab3dEf7h", None]

"""Forfeits that are recorded as wins in 0 or 1 ply."""

import polars as pl
import pytest

import halfmove
from tests.samples import format_game, write_games


def make_game(index, moves="1. e4 e5 2. Nf3", result="1-0", **tags):
    tags = {"White": f"w{index}", "Black": f"b{index}", "Round": "1", "Date": "2024.03.01", "Result": result} | tags
    return format_game(f"{moves} {result}", **tags)


def write_event(tmp_path, *extra_games, played_count=6, **tags):
    played_games = [make_game(index, result="0-1", **tags) for index in range(played_count)]
    return write_games(tmp_path / "games.pgn", *played_games, *extra_games)


@pytest.mark.parametrize("moves", ["", "1. e4"])
@pytest.mark.parametrize("site", ["Doha QAT", "chess.com INT", "https://lichess.org/broadcast/open/round-1/abcd1234"])
def test_forfeit_counts_only_in_standings(tmp_path, moves, site):
    path = write_event(tmp_path, make_game(9, moves, Site=site), Site=site)
    info = halfmove.info(path)
    assert (info.games, info.unplayed, info.results) == (6, 1, {"0-1": 6})
    assert len(halfmove.history(path)) == 6
    for frame in halfmove.sides(path), halfmove.positions(path), halfmove.plies(path, lazy=True):
        assert set(frame.select("game").collect()["game"]) == set(range(6))
    result = halfmove.find(path, pieces="Pe4")
    assert (result.searched, result.games, result.wins) == (6, 6, 0)
    assert halfmove.info(path, player="w9").unplayed == 1
    assert len(halfmove.load(path).collect()) == 7
    assert halfmove.event(path, format="swiss").standings.filter(player="w9")["points"].item() == 1


@pytest.mark.parametrize(
    ("extra_games", "played_count"),
    [
        pytest.param([make_game(9, "")], 0, id="results only"),
        pytest.param([make_game(index, "1. e4") for index in (8, 9)], 0, id="placeholder moves"),
        pytest.param([make_game(9, "", Event="Other")], 6, id="another event has results only"),
        pytest.param([make_game(9, "", Date="2023.03.01")], 6, id="another year has results only"),
        pytest.param([make_game(index, "", Round="2") for index in (8, 9)], 6, id="a round has results only"),
        pytest.param([make_game(index, "") for index in range(10, 16)], 6, id="only top boards have moves"),
        pytest.param([make_game(8, "", "1/2-1/2"), make_game(9, "")], 6, id="a draw lacks moves too"),
        pytest.param([make_game(9, "1. e4", "1/2-1/2")], 6, id="agreed draw"),
        pytest.param([make_game(9, "1. Ra8#", FEN="6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1")], 6, id="mate in 1"),
        pytest.param([make_game(9, "", Site="Chess.com")], 6, id="rated by chess.com"),
        pytest.param([make_game(9, "1. e4", Site="https://lichess.org/abcd1234")], 6, id="rated by Lichess"),
    ],
)
def test_short_game_is_kept_when_it_is_not_a_forfeit(tmp_path, extra_games, played_count):
    path = write_event(tmp_path, *extra_games, played_count=played_count)
    assert halfmove.info(path).unplayed == 0
    assert len(halfmove.history(path)) == played_count + len(extra_games)


def test_forfeit_is_found_in_a_broadcast_whose_event_tags_name_the_pairings(tmp_path):
    games = [
        make_game(
            index, moves, Event=f"Round 1: w{index} - b{index}", Site=f"https://lichess.org/study/abcd1234/{index}"
        )
        for index, moves in enumerate(["1. e4 e5"] * 5 + [""])
    ]
    assert halfmove.info(write_games(tmp_path / "games.pgn", *games)).unplayed == 1


def test_online_no_show_has_no_opening(tmp_path):
    path = write_event(tmp_path, make_game(9, "1. e4", Site="Chess.com", Opening="King's Pawn Game"))
    openings = halfmove.sides(path).filter(pl.col("is_white")).collect()["opening"]
    assert openings.to_list() == ["King's Knight Opening"] * 6 + [None]

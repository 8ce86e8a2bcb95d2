import polars as pl
import pytest

import halfmove
from halfmove.events.pairings import read_pairings
from halfmove.games.loading import open_games
from tests.samples import format_game, write_games


def test_read_pairings_parses_five_digit_round(tmp_path):
    path = write_games(tmp_path / "match.pgn", format_game(Round=10001), format_game(Round=10002, White="b", Black="a"))
    assert read_pairings(open_games(path))[1]["round"].to_list() == [10001, 10002]


@pytest.mark.parametrize("first_round", [10001, 20240101, 10**12])
def test_event_takes_any_round_number(tmp_path, first_round):
    pairings = enumerate(["ab", "ac", "bc"], first_round)
    games = (format_game(Round=number, White=white, Black=black) for number, (white, black) in pairings)
    standings = halfmove.event(write_games(tmp_path / "event.pgn", *games)).standings
    assert standings.select("player", "points").rows() == [("a", 2), ("b", 1), ("c", 0)]


def test_event_name_is_the_common_prefix_of_the_round_names(tmp_path):
    games = (format_game(Event=f"Spring Open - Round {number}", Round=number) for number in (1, 2))
    assert read_pairings(open_games(write_games(tmp_path / "event.pgn", *games)))[0] == "Spring Open"


def test_game_column_is_the_store_row_for_a_filtered_frame(tmp_path):
    games = (format_game(Round=number, WhiteElo=1500, BlackElo=1900) for number in (1, 2, 3))
    frame = halfmove.load(write_games(tmp_path / "match.pgn", *games)).filter(pl.col("round") != "1")
    assert sorted(halfmove.event(frame).upsets["game"]) == [1, 2]
    assert sorted(halfmove.live.score(frame, plies=[0]).predictions["game"]) == [1, 2]

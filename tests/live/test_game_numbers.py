"""`game` counts in time order, whatever the order of the file."""

import logging

import pytest

import halfmove
from tests.samples import format_game, write_games


def write_dated_games(path, days):
    return write_games(path, *(format_game(Black=f"opponent{day}", Date=f"2024.01.{day:02}") for day in days))


@pytest.mark.parametrize("days", [(1, 2, 3), (3, 2, 1), (2, 3, 1)])
def test_show_numbers_games_in_time_order(tmp_path, days):
    path = write_dated_games(tmp_path / "games.pgn", days)
    halfmove.ingest(path, tmp_path / "store")
    for source in (path, tmp_path / "store"):
        opponents = [halfmove.live.show(source, game=number).black for number in (1, 2, -1, -3)]
        assert opponents == ["opponent1", "opponent2", "opponent3", "opponent1"]
    assert halfmove.review(path, game=-1, analyse=0).game.black == "opponent3"
    assert next(halfmove.live.watch(path, game=-1)).black == "opponent3"
    assert halfmove.live.show(path, game=-1, until="2024-01-03").black == "opponent2"


def test_show_skips_byes_for_latest_game(tmp_path):
    path = write_games(
        tmp_path / "games.pgn", format_game(Date="2024.01.01"), format_game("1-0", Black="bye", Date="2024.01.02")
    )
    assert halfmove.live.show(path, game=-1).black == "b"


def test_show_defaults_to_first_game_in_file_and_logs_its_number(tmp_path, caplog):
    path = write_dated_games(tmp_path / "games.pgn", (3, 2, 1))
    with caplog.at_level(logging.INFO, "halfmove"):
        assert halfmove.live.show(path).black == "opponent3"
    assert "Showing game 3 of 3" in caplog.text

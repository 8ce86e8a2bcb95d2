"""Dates with a time, long round numbers, and control characters in tags."""

import datetime

import pytest

import halfmove
from halfmove.games.loading import open_games
from tests.samples import format_game, read_single_game, write_games


@pytest.mark.parametrize(
    ("text", "expected_start"),
    [
        ("Mon Feb 03 2025 21:15:40 GMT+0000 (Greenwich Mean Time)", "21:15:40"),
        ("Mon Feb 03 2025 21:15:40 GMT+0100 (Mitteleuropäische Normalzeit)", "20:15:40"),
        ("Mon Feb 03 2025 11:15:40 GMT-0930 (Marquesas Time)", "20:45:40"),
        ("Tue Feb 04 2025 01:15:40 GMT+0300 (GMT+03:00)", "22:15:40"),
        ("Mon Feb 03 2025 00:00:00 GMT+0100 (Central European Standard Time)", None),
        ("Mon, 03 Feb 2025 21:15:40 GMT", "21:15:40"),
        ("Mon Feb 03 21:15:40 CET 2025", "20:15:40"),
        ("2025-02-03T21:15:40.000Z", "21:15:40"),
        ("Mon Feb 03 2025", None),
        ("February 3, 2025, 9:15:40 PM", None),
        ("2025.02.03 10:00-12:00", None),
    ],
)
def test_pgn_reader_takes_start_time_from_zoned_date_tag(text, expected_start):
    row = read_single_game(format_game(Date=text))
    assert row["date"] == datetime.date(2025, 2, 3)
    assert row["started_at"] == (expected_start and datetime.datetime.fromisoformat(f"2025-02-03T{expected_start}Z"))


def test_table_reader_parses_javascript_date():
    row = read_single_game(
        "date,white,black,result\nMon Feb 03 2025 21:15:40 GMT+0100 (Central European Standard Time),a,b,1-0\n"
    )
    assert row["started_at"] == datetime.datetime(2025, 2, 3, 20, 15, 40, tzinfo=datetime.UTC)


def test_long_round_numbers_order_the_history(tmp_path):
    rounds = ["40002.1", "10002", "10001", "9999", "9" * 30]
    path = write_games(tmp_path / "games.pgn", *(format_game(Round=number, Date="2025.02.03") for number in rounds))
    assert open_games(path).history["round"].to_list() == [9999, 10001, 10002, 40002, None]


def test_exported_pgn_has_no_control_characters(tmp_path):
    frame = halfmove.load(write_games(tmp_path / "games.pgn", format_game(Annotator="a\x07b"))).collect()
    frame[0, "white"] = "a\x1b[2J\x00\t\n\x7f\x9b\u2028\u202eé"
    halfmove.export(frame, tmp_path / "out.pgn")
    lines = (tmp_path / "out.pgn").read_text(encoding="utf-8").split("\n")
    assert all(line.isprintable() for line in lines)
    assert {'[White "a [2J       é"]', '[Annotator "a b"]'} <= set(lines)

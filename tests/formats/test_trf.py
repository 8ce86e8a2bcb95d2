import datetime

import pytest

from halfmove.formats.reports import games as report_games
from halfmove.formats.reports import trf
from halfmove.runtime.errors import HalfmoveError
from tests.formats.test_formats import get_rejections
from tests.samples import read_sample

TRF_HEADER = "012 Open\n022 Town\n042 2024/03/05\n052 2024/03/19\n122 90+30\n"


def format_player_line(number, *rounds, title="", rating=1800, points=""):
    name = f"Player{number}"
    fide_id = 9000 + number
    prefix = f"001 {number:4} w{title:>3} {name:33} {rating:4} ENG {fide_id:11} 1990/01/01 {points:>4} {number:4}"
    return prefix + "".join(f"{cell:>10}" for cell in rounds) + "\n"


def get_tags(games, index):
    return {tag["name"]: tag["value"] for tag in games["tags"][index]}


REPORT = TRF_HEADER + "".join(
    [
        format_player_line(1, "2 w 1", "3 b =", "4 - +", title="WGM", points=2.5),
        format_player_line(2, "1 b 0", "0000 - H", "3 b W", rating="", points=1.5),
        format_player_line(3, "4 b 1", "1 w =", "2 w L"),
        format_player_line(4, "3 w 0", "", "1 - -"),
    ]
)
REPORT_WITHOUT_POINTS = REPORT.replace(" 1.5", "    ").replace(" 2.5", "    ")


def test_trf_reader_returns_each_game_once_in_round_order():
    games, rejected = read_sample(REPORT)
    assert games.select("round", "white", "black", "result", "termination", "rated").rows() == [
        ("1", "Player1", "Player2", "1-0", None, None),
        ("1", "Player4", "Player3", "0-1", None, None),
        ("2", "Player3", "Player1", "1/2-1/2", None, None),
        ("2", "Player2", None, "1/2-1/2", "unplayed", None),
        ("3", "Player1", "Player4", None, "unplayed", None),
        ("3", "Player3", "Player2", "0-1", None, False),
    ]
    first_row = games.select("event", "site", "date", "base_seconds", "white_title", "white_elo", "black_elo").row(0)
    assert (first_row, get_rejections(rejected)) == (
        ("Open", "Town", datetime.date(2024, 3, 5), 5400, "WGM", 1800, None),
        [],
    )
    assert get_tags(games, 0) == {
        "EventPoints": "1 0.5 0 1",
        "WhiteFideId": "9001",
        "BlackFideId": "9002",
        "WhiteStartNumber": "1",
        "BlackStartNumber": "2",
        "WhiteScore": "1",
        "BlackScore": "0",
        "WhitePoints": "1",
        "BlackPoints": "0",
    }


@pytest.mark.parametrize(
    ("dates", "days"),
    [
        (" " * 88 + "24/03/06" + " " * 12 + "24/03/19", [6, 6, 5, 5, 19, 19]),
        (" 24/03/05 24/03/12", [5, 5, 12, 12, 5, 5]),
    ],
)
def test_trf_reader_uses_round_date_or_start_date(dates, days):
    assert read_sample(f"{TRF_HEADER}132{dates}\n{REPORT[len(TRF_HEADER) :]}")[0]["date"].dt.day().to_list() == days


def test_trf_reader_accepts_formatting_variations():
    expected = read_sample(REPORT)[0].to_dicts()
    assert (
        read_sample("\ufeff" + REPORT.replace("\n", "  \r\n").replace(" 2.5", " 2,5").replace("WGM", " wg"))[
            0
        ].to_dicts()
        == expected
    )
    assert read_sample(REPORT + "XXC white1\n\n" + REPORT)[0].to_dicts() == expected * 2
    for padded_name in ("Plâyér1", "Plâyér1  "):
        assert read_sample(REPORT.replace("Player1  ", padded_name))[0]["white"][0] == "Plâyér1"


def test_trf_reader_rejects_games_of_malformed_player_line():
    games, rejected = read_sample(REPORT_WITHOUT_POINTS.replace("Player4 ", "Player4"))
    assert len(games) == 4
    assert get_rejections(rejected) == [(9, trf.BAD_LINE), (8, report_games.NO_OPPONENT), (6, report_games.NO_OPPONENT)]


@pytest.mark.parametrize("conflicting_cell", ["1 b 1", "1 w 0"])
def test_trf_reader_rejects_game_with_conflicting_lines(conflicting_cell):
    games, rejected = read_sample(REPORT_WITHOUT_POINTS.replace("1 b 0", conflicting_cell))
    assert (len(games), get_rejections(rejected)) == (5, [(6, report_games.DISAGREEING)])


@pytest.mark.parametrize("replacement", [("1 b 0", "1 w 0"), ("Player4 ", "Player4")])
def test_rejected_game_that_counts_in_the_points_column_is_an_error(replacement):
    with pytest.raises(HalfmoveError, match="line 6: the points of Player1 cannot be reproduced"):
        read_sample(REPORT.replace(*replacement))


def test_read_report_text_names_size_limit(monkeypatch):
    monkeypatch.setattr(report_games, "MAX_CHARACTERS", 1 << 20)
    with pytest.raises(HalfmoveError, match="over 1 MiB"):
        read_sample(REPORT + "\n" * (1 << 20))

import pytest

import halfmove
from tests.samples import format_game, write_games


@pytest.mark.parametrize(
    ("pairings", "first_section"),
    [(["ab", "ca", "ad"], "overview"), (["ab", "ba", "ab"], "event"), (["ab", "ca", "bc"], "event")],
    ids=["gauntlet", "match", "round_robin"],
)
def test_report_leads_with_standings_only_for_a_whole_event(tmp_path, pairings, first_section):
    games = (format_game(White=white, Black=black, Round=number) for number, (white, black) in enumerate(pairings, 1))
    report = halfmove.report(write_games(tmp_path / "games.pgn", *games), tmp_path / "report.html")
    assert report.sections[0].id == first_section


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, "These games are too few for 8 of the 9 studies."),
        (
            {"White": None, "Black": None, "Result": "*"},
            "These games have no results and no names. There is no finding for 8 of the 9 studies.",
        ),
    ],
)
def test_report_lead_names_absent_data(tmp_path, tags, expected):
    path = write_games(
        tmp_path / "games.pgn",
        format_game(f"1. e4 e5 {tags.get('Result', '1-0')}", WhiteElo=1500, BlackElo=1500, **tags),
    )
    assert halfmove.report(path, tmp_path / "report.html").lead == expected

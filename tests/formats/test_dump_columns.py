"""The fast path for dumps must give the result of the general path, or decline."""

import pytest
from polars.testing import assert_frame_equal

from halfmove.formats.headers.dump_columns import convert_dump_tags
from halfmove.formats.pgn import reader
from tests.samples import read_sample

DEFAULT_TAGS = {
    **{"Event": "Rated Blitz game", "Site": "https://lichess.org/abcdEF12", "Date": "2024.02.29", "Round": "-"},
    **{"White": "NN", "Black": "b-2", "Result": "1-0", "UTCDate": "2024.02.29", "UTCTime": "23:59:58"},
    **{"WhiteElo": "1500", "BlackElo": "2750", "WhiteRatingDiff": "+6", "BlackRatingDiff": "-12", "BlackTitle": "BOT"},
    **{"ECO": "B00", "Opening": "King's Pawn", "TimeControl": "180+2", "Termination": "Normal"},
}
DUMP_TAG_CHANGES = [
    {},
    {"Date": None, "Round": None, "Event": "Rated Classical game", "TimeControl": "600+0"},
    {"White": "?", "WhiteElo": "?", "WhiteRatingDiff": None, "ECO": "?", "Opening": "?"},
    {"Event": "Rated Bullet tournament https://lichess.org/tournament/abcdefgh", "TimeControl": "60+0"},
    {"Event": "Rated Correspondence game", "TimeControl": "-", "Result": "*"},
    {"Event": "Winter Arena", "GameId": "other", "Variant": "Standard"},
    {"Event": "?", "Round": "3", "TimeControl": None, "WhiteRatingDiff": None},
]
NON_DUMP_VALUES = {
    "Site": [None, "https://lichess.org/study/abcdefgh", "Chess.com"],
    "Date": ["2023.01.01", "????.??.??"],
    "UTCDate": [None, "2023.02.29"],
    "UTCTime": [None, "24:00:00", "12:61:00", "1:02:03", "12.00.00"],
    "WhiteElo": [None, "0", "1500?", "1,850", "12345"],
    "BlackRatingDiff": ["−5", "x"],
    "TimeControl": ["40/7200:3600", "3 min"],
    "Result": ["adjourned", "+/-"],
    "FEN": ["4k3/4p3/8/8/8/8/4P3/4K3 w - - 0 1"],
    "EndTime": ["00:04:00"],
    "Rated": ["false"],
    "StudyName": ["a study"],
}


def is_fast_path_used(monkeypatch, changes):
    games = [DEFAULT_TAGS, DEFAULT_TAGS | changes]
    tags = (
        "".join(f'[{name} "{value}"]\n' for name, value in game_tags.items() if value is not None)
        for game_tags in games
    )
    text = "".join(f"{section}\n1. e4 {{ [%clk 0:03:00] }} e5 *\n\n" for section in tags)
    fast_results = []
    text += " " * 2_000  # so that both games are in one chunk
    monkeypatch.setattr(
        reader, "convert_dump_tags", lambda raw: fast_results.append(convert_dump_tags(raw)) or fast_results[-1]
    )
    fast_games = read_sample(text)[0]
    monkeypatch.setattr(reader, "convert_dump_tags", lambda raw: None)
    assert_frame_equal(fast_games, read_sample(text)[0])
    assert len(fast_games) == 2
    return all(result is not None for result in fast_results)


@pytest.mark.parametrize("changes", DUMP_TAG_CHANGES)
def test_convert_dump_tags_matches_general_path(monkeypatch, changes):
    assert is_fast_path_used(monkeypatch, changes)


@pytest.mark.parametrize(
    ("tag", "value"), [(tag, value) for tag, values in NON_DUMP_VALUES.items() for value in values]
)
def test_convert_dump_tags_declines_other_values(monkeypatch, tag, value):
    assert not is_fast_path_used(monkeypatch, {tag: value})

"""FIDE's rules in the rating changes of an event."""

import polars as pl
import pytest

import halfmove


@pytest.mark.parametrize(
    ("opponent_rating", "time_control", "date", "expected"),
    [
        (2600, "180+2", "2025-01-05", 3.6),
        (2100, "1500+10", "2025-01-05", 0),
        (2100, "1500+10", "2024-11-05", 0.8),
        (2100, "5400+30", "2025-01-05", 0.8),
        (2100, "5400+30", "2025-11-05", 0.2),
    ],
)
def test_rating_change_follows_fide_rules_for_the_speed_and_date(opponent_rating, time_control, date, expected):
    game = {"event": "Match", "round": "1", "white": "Ann", "black": "Bob", "result": "1-0", "date": date}
    games = pl.DataFrame([game | {"white_elo": 2700, "black_elo": opponent_rating, "time_control": time_control}])
    assert halfmove.event(games).standings["rating_change"][0] == expected

"""The names of rating pools in a rating history."""

import polars as pl
import pytest

import halfmove
from halfmove.rating.history_by_speed import format_pool


@pytest.mark.parametrize(
    ("speed", "expected"),
    [
        ("unknown", ""),
        ("blitz", "blitz"),
        ("blitz (chesscom)", "blitz, chess.com rating"),
        ("unknown, Ann (Lichess)", "Ann, Lichess rating"),
    ],
)
def test_format_pool_omits_an_unknown_speed_and_names_the_scale(speed, expected):
    assert format_pool(speed) == expected


def test_history_on_two_scales_names_the_scale_once():
    columns = {"white": "Ann", "black": ["B", "C", "D"], "result": "1-0", "white_elo": 2864, "black_elo": 2700}
    games = pl.DataFrame(
        columns | {"site": [f"https://lichess.org/{path}" for path in ("study/a", "study/b", "abcdefgh")]}
    )
    html = halfmove.rating.history(games, player="Ann")._repr_html_()
    assert "ends on 2864 (FIDE or other rating)." in html
    assert "(other)" not in html

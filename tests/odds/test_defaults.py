"""The table of default curves."""

import pytest

import halfmove
from halfmove.formats.schema import SPEEDS
from halfmove.games.scales import SCALES
from halfmove.models.speed_curves import DEFAULT_CURVES


@pytest.mark.parametrize(("scale", "speed"), DEFAULT_CURVES)
def test_game_and_streak_use_the_row_of_their_scale_and_speed(scale, speed):
    row = DEFAULT_CURVES[scale, speed]
    ratings = (row.mean_level + 50, row.mean_level - 50)
    game = halfmove.odds.game(ratings, scale=scale, speed=speed)
    streak = halfmove.odds.streak("1/1", ratings=ratings, scale=scale, speed=speed, within=1, rating_error=0)
    for result in game, streak:
        assert (result.scale, result.speed) == (scale, speed)
        assert (result.s, result.k) == pytest.approx((row.s, row.k))


@pytest.mark.parametrize(
    ("scale", "expected"),
    [
        ("lichess", ["blitz", "ultrabullet", "bullet", "blitz", "rapid", "classical", "classical"]),
        ("chesscom", ["blitz"] * 7),
        ("other", ["classical", "blitz", "blitz", "blitz", "rapid", "classical", "classical"]),
    ],
)
def test_game_resolves_a_speed_without_a_curve_to_the_nearest(scale, expected):
    assert [halfmove.odds.game(gap=0, scale=scale, speed=speed).speed for speed in (None, *SPEEDS)] == expected


def test_default_curves_cover_every_scale():
    assert {scale for scale, _ in DEFAULT_CURVES} == set(SCALES)


def test_game_matches_titled_tuesday_win_rate_of_strong_favourites():
    # 698 games have a level of 3000 or more and a gap of 250 or more. These ratings give their mean level and gap.
    result = halfmove.odds.game((3215, 2893), scale="chesscom")
    assert result.p_win == pytest.approx(0.742, abs=0.032)  # the observed share and its 95% margin


def test_streak_reports_scale_and_speed_of_documented_example():
    result = halfmove.odds.streak("45.5/46", scale="chesscom", rating_error=0)
    assert 1 / result.p_anywhere == pytest.approx(47, abs=0.5)
    assert "(chess.com ratings, blitz)" in result._repr_html_()


def test_game_reports_no_speed_for_a_given_curve():
    assert halfmove.odds.game(gap=0, s=400, k=2).speed is None

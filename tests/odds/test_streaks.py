import itertools
import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import halfmove
from halfmove.cli.main import app
from halfmove.odds.streaks import independent_games
from halfmove.odds.streaks.independent_games import (
    Window,
    compute_log_p_at_least,
    compute_log_p_exactly,
    compute_waiting_times,
)
from halfmove.odds.streaks.waiting_time import compute_jackknife_error

EXAMPLE_SETTINGS = {"ratings": (3300, 2950), "s": 400, "k": 2}


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 5), st.integers(0, 10), st.integers(0, 3), st.tuples(*[st.integers(1, 9)] * 3))
def test_exact_probabilities_match_enumeration(games, dropped, extra, weights):
    dropped = min(dropped, 2 * games)
    probabilities = np.array(weights) / sum(weights)
    careers = np.array(list(itertools.product(range(3), repeat=games + extra)))
    likelihood = probabilities[careers].prod(axis=1)
    totals = np.lib.stride_tricks.sliding_window_view(careers, games, axis=1).sum(axis=2)
    window = Window(games, dropped, tuple(probabilities))
    (wait,) = compute_waiting_times(window)
    assert math.exp(compute_log_p_exactly(window)) == pytest.approx(likelihood[totals[:, 0] == dropped].sum())
    assert math.exp(compute_log_p_at_least(window)) == pytest.approx(likelihood[totals[:, 0] <= dropped].sum())
    assert math.exp(wait.compute_log_probability(games + extra)) == pytest.approx(
        likelihood[totals.min(axis=1) <= dropped].sum()
    )


def test_waiting_time_matches_recurrence_for_consecutive_wins():
    survival = [1.0] * 10 + [1 - 0.5**10]
    while len(survival) <= 5000:
        survival.append(survival[-1] - 0.5**11 * survival[-11])
    (wait,) = compute_waiting_times(Window(10, 0, (0.5, 0.2, 0.3)))
    assert math.exp(wait.compute_log_probability(5000)) == pytest.approx(1 - survival[5000], rel=1e-8)
    career_length = round(math.exp(wait.compute_log_career_length(0.8)))
    assert survival[career_length] <= 0.2 < survival[career_length - 1]


@pytest.mark.parametrize(
    ("probabilities", "career"), [((0.5, 0.2, 0.3), 10_000), ((0.8, 0.1, 0.1), 100)], ids=["rare", "common"]
)
def test_simulated_waiting_time_matches_exact_within_standard_error(monkeypatch, probabilities, career):
    window = Window(20, 3, probabilities)
    (exact,) = compute_waiting_times(window)
    monkeypatch.setattr(independent_games, "_MAX_EXACT_OPERATIONS", 0)
    log_probabilities = np.array([wait.compute_log_probability(career) for wait in compute_waiting_times(window)])
    probability = math.exp(log_probabilities[0])
    error = compute_jackknife_error(log_probabilities)
    assert 0 < error < 0.01 * probability
    assert probability == pytest.approx(math.exp(exact.compute_log_probability(career)), abs=4 * error)


def test_streak_matches_published_example():
    result = halfmove.odds.streak("45.5/46", within=3500, field=10, **EXAMPLE_SETTINGS)
    assert (result.p_exactly, result.p_at_least) == pytest.approx((1.22242e-4, 1.22242e-4 + 9.96396e-6), rel=1e-5)
    assert result.p_anyone == pytest.approx(1 - (1 - result.p_anywhere) ** 10)
    assert result.games_for_95_blocks == 46 * math.ceil(math.log(0.05) / math.log1p(-result.p_at_least))
    career = int(result.games_for_95_sliding)
    assert [
        halfmove.odds.streak("45½/46", within=career_length, **EXAMPLE_SETTINGS).p_anywhere >= 0.95
        for career_length in (career - 1, career)
    ] == [
        False,
        True,
    ]


def test_streak_command_keeps_logarithm_on_underflow(run):
    arguments = ["odds", "streak", "1000/1000", "--ratings", 1500, 1500, "--s", 400, "--k", 1]
    result = json.loads(run(*arguments, "--json").stdout)
    assert (result["p_at_least"], result["log10"]["p_at_least"]) == (0, pytest.approx(-1000 * math.log10(3)))
    assert "1 in 1.3 x 10^477" in " ".join(run(*arguments).stdout.split())


@pytest.mark.parametrize("score", ["0/46", "23/46", "0.5/1", "2/3"])
def test_streak_handles_low_scores_without_draws(score):
    result = halfmove.odds.streak(score, ratings=(1500, 1500), s=400, k=0)
    assert 0 <= result.p_exactly <= result.p_at_least <= result.p_anywhere <= 1
    assert result.p_anywhere == pytest.approx(1)


def test_streak_includes_rating_error_by_default_only_in_with_form():
    default, without_error = (
        halfmove.odds.streak("45.5/46", rating_error=error, **EXAMPLE_SETTINGS) for error in (None, 0)
    )
    assert without_error.with_form is None
    assert (default.p_at_least, default.p_anywhere) == (without_error.p_at_least, without_error.p_anywhere)
    assert 30 < default.rating_error < 100
    assert default.with_form.p_at_least > 5 * default.p_at_least
    assert halfmove.odds.streak("5/5", s=50, k=1, ratings=(1500, 1500)).with_form.p_at_least > 3**-5


@pytest.mark.parametrize(("scale", "name"), [(None, "Lichess"), ("chesscom", "chess.com"), ("other", "FIDE or other")])
def test_game_streak_and_predict_share_default_scale(scale, name):
    forecast = halfmove.forecast.predict(1500, 1500, scale=scale)
    streak = halfmove.odds.streak("1/1", ratings=(1500, 1500), scale=scale, within=1)
    for result in streak, halfmove.odds.game((1500, 1500), scale=scale):
        assert result.scale == forecast.scale == (scale or "lichess")
        assert result.p_draw == pytest.approx(forecast.p_draw, abs=0.005)
    for command in "game 1500 1500", "streak 1/1 --within 1":
        text = CliRunner().invoke(app, f"odds {command}" + f" --scale {scale}" * bool(scale)).stdout
        assert f"{name} ratings" in " ".join(text.split())


def test_streak_probability_increases_with_form():
    result = halfmove.odds.streak("45.5/46", form=60, rating_error=0, **EXAMPLE_SETTINGS)
    assert result.with_form.p_anywhere > result.p_anywhere + 4 * result.with_form.p_anywhere_error


@pytest.mark.parametrize(
    ("score", "options", "message"),
    [
        ("47/46", {}, "Nobody can score 47"),
        ("-1/46", {}, "Nobody can score -1"),
        ("45.3/46", {}, "half points"),
        ("0/0", {}, "from 1 to"),
        ("4/5.5", {}, "not a score"),
        ("45/46", {"within": 45}, "`within` must be"),
        ("45/46", {"s": 0}, "`s` must be"),
        ("45/46", {"k": float("nan")}, "`k`, the draw weight"),
        ("45/46", {"scale": "uscf"}, "`scale` must be"),
        ("45/46", {"rating_error": -1}, "`rating_error` must be"),
        ("45/46", {"field": 0}, "`field` must be"),
    ],
)
def test_streak_rejects_invalid_arguments(score, options, message):
    with pytest.raises(halfmove.HalfmoveError, match=message):
        halfmove.odds.streak(score, **options)


def test_streak_command_prints_three_probabilities_without_accusation(run):
    text = run("odds", "streak", "45.5/46").stdout
    assert all(phrase in text for phrase in ("In these very 46 games", "in a career of", "anyone in a field"))
    assert "cheat" not in text
    assert len(run("odds", "streak", "47/46", status=1).stderr) == 1

import datetime
from functools import cache

import numpy as np
import polars as pl
import pytest

from halfmove.forecast import evaluate_form
from halfmove.forecast.form.effects import compute_gaps_at_speed, estimate_streak_effects
from halfmove.games.loading import open_games
from halfmove.render.result import build_view
from halfmove.render.text import format_view_lines
from halfmove.runtime.errors import TooFewGamesError
from halfmove.simulation import simulate


def evaluate_games(games):
    return evaluate_form(open_games(games))


@cache
def simulate_league(**settings):
    return simulate(moves=False, **settings)


@cache
def evaluate_league(**settings):
    return evaluate_games(simulate_league(**settings).games)


def is_in_interval(estimate, value):
    return estimate.low < value < estimate.high


def build_true_sides(simulation):
    """A row for each side of each game, in time order, with the truth."""
    games = simulation.games.join(simulation.truth, on="game_id")
    return pl.concat(
        games.select(
            "game_id",
            "started_at",
            "speed",
            player=side,
            sign=pl.lit(sign),
            rating=f"{side}_elo",
            after=pl.col(f"{side}_elo") + pl.col(f"{side}_rating_diff"),
            strength=f"{side}_strength",
        )
        for side, sign in (("white", 1), ("black", -1))
    ).sort("started_at")


def compute_true_speed_effect(simulation, speed, other_speed):
    """Least squares of the true gap in strength on the two rating gaps."""
    latest_rating = pl.when(pl.col("speed") == other_speed).then("after").forward_fill().over("player")
    sides = build_true_sides(simulation).with_columns(other=latest_rating).filter(speed=speed).drop_nulls("other")
    gaps = sides.group_by("game_id").agg((pl.col("rating", "other", "strength") * pl.col("sign")).sum(), pl.len())
    gaps = gaps.filter(len=2)
    weights = np.linalg.lstsq(gaps.select("rating", "other").to_numpy(), gaps["strength"].to_numpy())[0]
    return 100 * weights[1] / weights[0], len(gaps)


def simulate_swiss_league(form, seed=0, player_count=200, event_count=30, round_count=9):
    """Weekly Swiss events with ratings that never move, and are 100 points out."""
    rng = np.random.default_rng(seed)
    round_frames = []
    skill = rng.normal(2400, 150, player_count)
    rating = (skill + rng.normal(0, 100, player_count)).round().astype(int)
    for event in range(event_count):
        strength = skill + rng.normal(0, form, player_count)
        score = np.zeros(player_count)
        for round_index in range(round_count):
            pairs = np.argsort(score + rng.random(player_count) / 2).reshape(-1, 2)
            white, black = rng.permuted(pairs, axis=1).T
            odds = 10 ** ((strength[white] - strength[black] + 20) / 800)
            samples = rng.random(len(odds)) * (odds + 0.2 + 1 / odds)
            outcome = (samples > odds).astype(int) + (samples > odds + 0.2)
            score[white] += 1 - outcome / 2
            score[black] += outcome / 2
            games = {"white": white, "black": black, "white_elo": rating[white], "black_elo": rating[black]}
            round_frames.append(
                pl.DataFrame(games | {"result": np.array(["1-0", "1/2-1/2", "0-1"])[outcome]}).with_columns(
                    event=pl.lit(f"Week {event}"),
                    round=round_index + 1,
                    date=datetime.date(2024, 1, 2) + datetime.timedelta(weeks=event),
                )
            )
    return pl.concat(round_frames)


@cache
def simulate_warm_up_league(warm_up, seed=0, player_count=300, slot_count=600):
    """Players come and go, with true ratings and no form. All are weaker by `warm_up` in a session's first game."""
    rng = np.random.default_rng(seed)
    games = []
    rating = rng.normal(1600, 120, player_count).round().astype(int)
    last_slots = np.full(player_count, -99)
    for slot in range(slot_count):
        continuing_mask = (last_slots == slot - 1) & (rng.random(player_count) < 0.7)
        arriving_mask = (last_slots < slot - 6) & (rng.random(player_count) < 0.1)
        active_players = rng.permutation(np.flatnonzero(continuing_mask | arriving_mask))
        white, black = active_players[: len(active_players) // 2 * 2].reshape(2, -1)
        strength = rating - warm_up * arriving_mask
        odds = 10 ** ((strength[white] - strength[black] + 20) / 800)
        samples = rng.random(len(odds)) * (odds + 0.1 + 1 / odds)
        result = np.array(["1-0", "1/2-1/2", "0-1"])[(samples > odds).astype(int) + (samples > odds + 0.1)]
        last_slots[white] = last_slots[black] = slot
        start = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC) + slot * datetime.timedelta(minutes=15)
        sides = {"white": white, "black": black, "white_elo": rating[white], "black_elo": rating[black]}
        games.append(pl.DataFrame(sides | {"result": result}).with_columns(started_at=start))
    return pl.concat(games)


@pytest.mark.parametrize(("speed", "other_speed"), [("blitz", "bullet"), ("bullet", "blitz")])
def test_evaluate_form_recovers_other_speed_effect(speed, other_speed):
    effect = getattr(evaluate_league(), speed)
    (expected_points, expected_game_count) = compute_true_speed_effect(simulate_league(), speed, other_speed)
    assert effect.games == expected_game_count
    assert effect.points.low > 0
    assert is_in_interval(effect.points, expected_points)


def test_evaluate_form_finds_no_effect_when_all_are_disabled():
    effects = evaluate_league(speed_correlation=0, form=0, tilt=0)
    assert is_in_interval(effects.streaks.per_point.excess, 0)
    for estimate in effects.blitz.points, effects.bullet.points, effects.streaks.per_game.excess:
        assert is_in_interval(estimate, 0)
        assert estimate.high - estimate.low < 5


def test_evaluate_form_detects_form_after_wins_and_losses():
    streaks = evaluate_league(form=80, tilt=0).streaks
    assert streaks.per_game.excess.low > 5
    assert streaks.per_point.excess.low > 5
    assert streaks.by_length[3].excess.low > 0 > streaks.by_length[-3].excess.high


def test_evaluate_form_recovers_tilt_as_loss_minus_win_effect():
    by_length = {length: effect.excess for length, effect in evaluate_league(form=0, tilt=50).streaks.by_length.items()}
    assert by_length[-1].value - by_length[1].value == pytest.approx(-50, abs=12)
    assert by_length[-1].high < 0 < by_length[1].low


def test_estimate_streak_effects_separates_warm_up_from_form():
    streaks = estimate_streak_effects(open_games(simulate_warm_up_league(warm_up=80)).history)
    assert is_in_interval(streaks.warm_up.excess, 80)
    assert streaks.warm_up.excess.low > 50
    assert is_in_interval(streaks.per_game.excess, 0)
    assert is_in_interval(streaks.per_point.excess, 0)
    assert sum(is_in_interval(effect.excess, 0) for effect in streaks.by_length.values()) >= 7
    result_view = build_view(evaluate_games(simulate_warm_up_league(warm_up=80)))
    assert result_view.finding.startswith("No clear sign of form")
    assert "Players warm up" in result_view.finding


def test_evaluate_form_separates_rating_lag_from_form():
    effect = evaluate_league(form=0, tilt=0, drift=80).streaks.per_game
    assert effect.observed.low > 3
    assert is_in_interval(effect.excess, 0)


def test_evaluate_form_separates_swiss_pairing_from_form():
    streaks = evaluate_games(simulate_swiss_league(form=0)).streaks
    assert streaks.per_point.observed.low > 10
    assert streaks.warm_up is None
    assert is_in_interval(streaks.per_point.excess, 0)
    assert is_in_interval(streaks.per_game.excess, 0)


def test_evaluate_form_detects_form_masked_by_swiss_pairing():
    result_view = build_view(evaluate_games(simulate_swiss_league(form=100)))
    assert result_view.finding.startswith("Form matters, though streaks do not show it")


def test_estimate_streak_effects_on_sample_agrees_with_full_estimate():
    full_estimate = evaluate_league().streaks
    sample_estimate = estimate_streak_effects(open_games(simulate_league().games).history, max_games=20_000)
    assert sample_estimate.sampled
    assert not full_estimate.sampled
    assert sample_estimate.games <= 20_000
    assert (
        0
        < sample_estimate.per_game.excess.low
        < full_estimate.per_game.excess.value
        < sample_estimate.per_game.excess.high
    )


def test_compute_gaps_at_speed_uses_only_earlier_games():
    history = open_games(simulate_league().games).history
    np.testing.assert_array_equal(
        compute_gaps_at_speed(history.head(5000), "bullet"), compute_gaps_at_speed(history, "bullet")[:5000]
    )


def test_form_view_reports_missing_speed_once():
    result_view = build_view(evaluate_games(simulate_league().games.filter(speed="blitz")))
    assert result_view.finding.startswith("Streaks matter")
    assert "bullet" not in result_view.finding
    assert " ".join(format_view_lines(result_view)).count("without rated games at both speeds") == 1


def test_evaluate_form_without_start_times_reports_only_speed_effects():
    result_view = build_view(
        evaluate_games(simulate_league().games.drop("started_at", "ended_at", "round", strict=False))
    )
    assert result_view.finding.startswith("A better bullet rating helps at blitz")
    assert "Streaks need 300" in " ".join(format_view_lines(result_view))


@pytest.mark.parametrize("count", [0, 1, 200])
def test_evaluate_form_rejects_too_few_games(count):
    with pytest.raises(TooFewGamesError, match="Give more rated games"):
        evaluate_games(simulate_league().games.head(count))


def test_evaluate_form_rejects_uninformative_ratings():
    with pytest.raises(TooFewGamesError, match="Ratings say too little"):
        evaluate_games(simulate_league().games.head(3000).with_columns(white_elo=1500, black_elo=1500))

import datetime
import itertools
import math

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

from halfmove.formats import schema
from halfmove.games.loading import open_games
from halfmove.odds import evaluate_streaks, variance_components
from halfmove.odds.curve import Curve
from halfmove.odds.persistent_error import ERROR_BLOCK_GAMES
from halfmove.odds.streaks.independent_games import Window, compute_log_p_at_least, compute_waiting_times
from halfmove.odds.streaks.random_effects import compute_odds_with_form, solve_conditional_curve
from halfmove.odds.variance_components import estimate_variation
from halfmove.render.blocks import Note
from halfmove.render.result import build_view
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.simulation import simulate

ELO_CURVE = Curve(400, 2)
FLAT_CURVE = Curve(1000, 0.25)


def simulate_league(**settings):
    return open_games(simulate(**{"games": 120_000, "players": 800, "tilt": 0, "moves": False, **settings}).games)


@pytest.fixture(scope="module")
def league_with_form():
    return simulate_league(form=70)


def simulate_swiss_events(form, seed=0, players=400, weeks=60, rounds=11):
    """Weekly tournaments paired by score. Ratings start each one 70 points from the truth, and move with each game."""
    rng = np.random.default_rng(seed)
    frames = []
    skill = rng.normal(2500, 200, players)
    for week in range(weeks):
        skill += rng.normal(0, 10, players)
        if not week:
            rating = skill.copy()
            skill += rng.normal(0, 70, players)
        strength = skill + rng.normal(0, form, players)
        points = np.zeros(players)
        for round_number in range(1, rounds + 1):
            white, black = rng.permuted(np.argsort(points + rng.random(players) / 4).reshape(-1, 2), axis=1).T
            outcome = rng.multinomial(1, FLAT_CURVE.probabilities(strength[white] - strength[black])).argmax(axis=1)
            columns = {"white": white, "black": black, "white_elo": rating[white], "black_elo": rating[black]}
            date = datetime.date(2024, 1, 2) + datetime.timedelta(weeks=week)
            result = np.array(schema.RESULTS)[outcome]
            frames.append(
                pl.DataFrame({**columns, "result": result, "date": date, "round": round_number, "event": "Open"})
            )
            change = 16 * (1 - outcome / 2 - FLAT_CURVE.expected_score(rating[white] - rating[black]))
            rating[white], rating[black] = rating[white] + change, rating[black] - change
            points[white], points[black] = points[white] + 1 - outcome / 2, points[black] + outcome / 2
    return open_games(pl.concat(frames), keep_duplicates=True)


def test_estimate_variation_recovers_simulated_form(league_with_form):
    variation = estimate_variation(league_with_form.history)
    assert variation.form.value == pytest.approx(70 * variation.curve.s / 730, rel=0.15)
    assert variation.form.low < variation.form.value < variation.form.high < variation.form.low + 20
    assert (variation.correlations["correlation"][:3] > variation.between_days.high).all()
    assert variation.resampled_by == "player"


def test_estimate_variation_separates_rating_error_from_form():
    variation = estimate_variation(simulate_league(form=0).history)
    assert variation.form.low == 0
    assert variation.form.high < 35 < variation.rating_error.low


def test_estimate_variation_reports_tilt_as_lag_correlation():
    variation = estimate_variation(simulate_league(form=0, tilt=80, games=60_000, players=400).history)
    assert variation.correlations["low"][0] > variation.between_days.high


@pytest.mark.parametrize("form", [0, 70])
def test_estimate_variation_is_unbiased_under_swiss_pairing(form):
    variation = estimate_variation(simulate_swiss_events(form).history)
    assert abs(variation.form.value**2 - form**2) < 30**2
    assert variation.games_a_day == 11


def test_estimate_variation_widens_interval_when_sampling_players(league_with_form, monkeypatch):
    full_estimate = estimate_variation(league_with_form.history)
    monkeypatch.setattr(variance_components, "MAX_ROWS", 60_000)
    sample_estimate = estimate_variation(league_with_form.history)
    assert (full_estimate.sampled, sample_estimate.sampled) == (False, True)
    assert sample_estimate.players < full_estimate.players / 3
    assert sample_estimate.form.low < full_estimate.form.low < full_estimate.form.high < sample_estimate.form.high


def test_estimate_variation_resamples_a_single_player_by_week():
    games = simulate(games=60_000, players=20, days=1000, form=100, tilt=0, moves=False).games.lazy()
    player_games = games.filter((pl.col("white") == "sim-0001") | (pl.col("black") == "sim-0001")).with_columns(
        pl.when(pl.col(side) == "sim-0001").then(side).alias(side) for side in schema.SIDES
    )
    variation = estimate_variation(open_games(player_games).history)
    assert (variation.players, variation.resampled_by) == (1, "week")
    assert variation.form.low > 0


@pytest.mark.parametrize("settings", [{"games": 50}, {"games": 600}, {"games": 5000, "days": 1}])
def test_estimate_variation_rejects_too_few_games(settings):
    with pytest.raises(TooFewGamesError, match="Give more"):
        estimate_variation(simulate_league(**settings).history)


@pytest.mark.parametrize(("games", "dropped", "gap"), [(46, 1, 350), (46, 0, 0), (300, 2, 0), (8, 3, 50)])
def test_odds_with_zero_form_equal_independent_odds(games, dropped, gap):
    window = Window(games, dropped, tuple(ELO_CURVE.probabilities(gap)))
    actual = compute_odds_with_form(games, dropped, gap, ELO_CURVE, 0, 11, 3500)
    assert actual.log10_at_least == pytest.approx(compute_log_p_at_least(window) / math.log(10), abs=1e-8)
    assert actual.log10_anywhere == pytest.approx(
        compute_waiting_times(window)[0].compute_log_probability(3500) / math.log(10), abs=0.01
    )


@pytest.mark.parametrize(
    ("gap", "curve"), list(itertools.product([-200, 0, 350], [ELO_CURVE, FLAT_CURVE, Curve(800, 0)]))
)
def test_odds_with_form_preserve_single_game_probabilities(gap, curve):
    actual = [compute_odds_with_form(1, dropped, gap, curve, 100, 5, 1).p_at_least for dropped in range(3)]
    assert actual == pytest.approx(curve.probabilities(gap).cumsum(), abs=1e-7)


def test_odds_with_form_use_the_scale_of_estimate_variation():
    p_two_wins = compute_odds_with_form(2, 0, 100, Curve(900, 0), 40, 100, 2).p_at_least
    low, mean, high = Curve(900, 0).expected_score([99.5, 100, 100.5])
    assert p_two_wins - mean**2 == pytest.approx(0.99 * (40 * (high - low)) ** 2, rel=0.01)


@pytest.mark.parametrize(
    ("games", "dropped", "form", "games_per_day", "within"),
    [(12, 1, 0, 5, 150), (14, 1, 120, 5, 150), (16, 2, 150, 30, 200), (6, 1, 120, 4, 30), (12, 3, 120, 1, 20)],
)
def test_odds_with_form_match_direct_simulation(games, dropped, form, games_per_day, within):
    rng = np.random.default_rng(1)
    career_count = 20_000
    win_logit, logit_sd, log_k = solve_conditional_curve(FLAT_CURVE, 100, form)
    win_logits = rng.normal(win_logit, logit_sd, (career_count, within // games_per_day + 2))
    thresholds = softmax(np.stack([win_logits, np.full_like(win_logits, log_k), -win_logits], axis=-1), axis=-1).cumsum(
        axis=-1
    )[..., :2]
    days = (rng.integers(games_per_day, size=(career_count, 1)) + np.arange(within)) // games_per_day
    drops = (rng.random((career_count, within, 1)) > thresholds[np.arange(career_count)[:, None], days]).sum(axis=-1)
    totals = np.pad(drops.cumsum(axis=1), ((0, 0), (1, 0)))
    success_mask = totals[:, games:] - totals[:, :-games] <= dropped

    actual = compute_odds_with_form(games, dropped, 100, FLAT_CURVE, form, games_per_day, within)
    for probability, observed, error in (
        (actual.p_at_least, success_mask.mean(axis=1), 0),
        (actual.p_anywhere, success_mask.any(axis=1), actual.p_anywhere_error),
    ):
        assert probability == pytest.approx(
            observed.mean(), abs=4 * math.hypot(observed.std() / math.sqrt(career_count), error)
        )


@pytest.mark.parametrize("form", [0, 60])
def test_odds_with_rating_error_match_enumeration(form):
    games = 5
    dropped = 1
    games_per_day = 3
    error = 90
    total_sd = math.hypot(form, error)
    win_logit, logit_sd, log_k = solve_conditional_curve(FLAT_CURVE, 100, total_sd)
    nodes, weights = np.polynomial.hermite_e.hermegauss(20)
    win_logits = win_logit + logit_sd / total_sd * np.add.outer(error * nodes, form * nodes)
    weights = weights / weights.sum()
    # [outcome, error, form]
    probabilities = softmax(np.stack([win_logits, np.full_like(win_logits, log_k), -win_logits]), axis=0)
    expected = 0
    for record, start in itertools.product(itertools.product(range(3), repeat=games), range(games_per_day)):
        if sum(record) <= dropped:
            days = (start + np.arange(games)) // games_per_day
            by_day = [probabilities[np.array(record)[days == day]].prod(axis=0) @ weights for day in set(days)]
            expected += np.prod(by_day, axis=0) @ weights / games_per_day
    actual = compute_odds_with_form(games, dropped, 100, FLAT_CURVE, form, games_per_day, games, rating_error=error)
    assert (actual.p_at_least, actual.p_anywhere) == pytest.approx((expected, expected), rel=1e-5)


@pytest.mark.parametrize(("within", "career_count"), [(100, 100_000), (600, 15_000)])
def test_odds_with_rating_error_match_direct_simulation(within, career_count):
    rng = np.random.default_rng(1)
    games = 14
    win_logit, logit_sd, log_k = solve_conditional_curve(FLAT_CURVE, 100, 100)
    win_logits = rng.normal(win_logit, logit_sd, (career_count, 4))
    win_probabilities = 1 / (1 + np.exp(log_k - win_logits) + np.exp(-2 * win_logits))
    win_mask = rng.random((career_count, within)) < win_probabilities[:, np.arange(within) // ERROR_BLOCK_GAMES]
    totals = np.pad(win_mask.cumsum(axis=1, dtype=np.int16), ((0, 0), (1, 0)))
    observed = (totals[:, games:] - totals[:, :-games] == games).any(axis=1).mean()
    actual = compute_odds_with_form(games, 0, 100, FLAT_CURVE, 0, 10, within, rating_error=100)
    assert actual.p_anywhere == pytest.approx(observed, rel=0.1)
    assert actual.p_anywhere > 2 * compute_odds_with_form(games, 0, 100, FLAT_CURVE, 0, 10, within).p_anywhere


def test_odds_with_form_approach_one_in_a_long_career():
    actual = compute_odds_with_form(1000, 920, 0, FLAT_CURVE, 60, 11, 10**6)
    assert actual.p_at_least < 0.05
    assert actual.p_anywhere == pytest.approx(1)


def test_odds_with_form_keep_logarithms_on_underflow():
    without_form, with_form = (compute_odds_with_form(1500, 2, 0, FLAT_CURVE, form, 11, 10**6) for form in (0, 60))
    assert without_form.log10_at_least < with_form.log10_at_least < with_form.log10_anywhere < -330


@pytest.mark.parametrize(
    "overrides", [{"form": -1}, {"form": math.nan}, {"form": 400}, {"games_a_day": 0}, {"within": 45}, {"dropped": -2}]
)
def test_odds_with_form_reject_invalid_settings(overrides):
    defaults = {"games": 46, "dropped": 1, "gap": 0, "curve": ELO_CURVE, "form": 40, "games_a_day": 11, "within": 3500}
    with pytest.raises(HalfmoveError, match="must be"):
        compute_odds_with_form(**defaults | overrides)


def test_evaluate_streaks_reports_odds_with_form(league_with_form):
    study = evaluate_streaks(league_with_form)
    html = study._repr_html_()
    assert f"holds the rating fixed, so it allows for {study.variation.rating_error.value:.0f} points" in html
    assert f"leave uncorrected over {ERROR_BLOCK_GAMES} games: {study.runs.assumptions.rating_error:.0f} points" in html
    assert f"stays uncorrected as {study.runs.assumptions.rating_error:.0f} points" in html
    blocks_by_name = dict(build_view(study).iter_named_blocks())
    table = blocks_by_name["scenarios"]
    assert table.formatted_rows[0][1:] == [("1 in 7,560", ""), ("1 in 12.2", "")]
    assert table.frame["at_least"][0] == pytest.approx(1 / 7564, rel=1e-3)
    assert table.frame["at_least"].n_unique() == 4
    assert {"autocorrelation", "by_s", "by_k", "by_gap"} <= set(blocks_by_name)


def test_evaluate_streaks_notes_insufficient_games():
    study = evaluate_streaks(simulate_league(games=50, players=4))
    (note,) = study.notes
    assert "No curve is fitted" in note and "form is not measured" in note
    assert Note(note) in build_view(study).blocks
    assert len(study.tables["scenarios"]) == 2

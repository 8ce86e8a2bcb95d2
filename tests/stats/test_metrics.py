import datetime

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest
from sklearn import metrics as reference

from halfmove.render.phrases import describe_gain, format_estimate, format_gain_headline, format_gain_parts
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.stats import bootstrap, calibration, intervals, metrics
from halfmove.stats.intervals import Estimate


def generate_forecasts(row_count, seed=0):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet([3, 1, 3], row_count)
    return probabilities, rng.multinomial(1, probabilities).argmax(axis=1)


def make_row_clusters(row_count):
    return bootstrap.choose_clusters(pl.DataFrame({"row": np.arange(row_count)}))


def test_score_probabilities_matches_scikit_learn():
    probabilities, outcomes = generate_forecasts(3000)
    scores = metrics.score_probabilities(probabilities, outcomes, make_row_clusters(3000))
    assert scores.log_loss.value == pytest.approx(reference.log_loss(outcomes, probabilities))
    assert scores.brier.value == pytest.approx(reference.brier_score_loss(outcomes, probabilities))
    assert scores.accuracy.value == pytest.approx(reference.accuracy_score(outcomes, probabilities.argmax(axis=1)))
    assert scores == metrics.score_probabilities(probabilities, outcomes, make_row_clusters(3000))
    assert scores != metrics.score_probabilities(probabilities, outcomes, make_row_clusters(3000), seed=1)


def test_bootstrap_mean_keeps_interval_width_when_clusters_are_merged():
    values = np.random.default_rng(0).normal(size=40_000)
    mean = bootstrap.bootstrap_mean(values, make_row_clusters(40_000))
    assert mean.high - mean.low == pytest.approx(2 * 1.96 / 200, rel=0.1)


@pytest.mark.parametrize("days", [8, 40])
def test_bootstrap_mean_has_nominal_coverage_with_day_effects(days):
    rng = np.random.default_rng(0)
    day = np.repeat(np.arange(days), 2000 // days)
    clusters = bootstrap.choose_clusters(pl.DataFrame({"date": day}))
    means = [bootstrap.bootstrap_mean(rng.normal(size=days)[day] + rng.normal(size=2000), clusters) for _ in range(200)]
    assert 0.91 <= np.mean([mean.low < 0 < mean.high for mean in means]) <= 0.99


@pytest.mark.parametrize(
    ("days", "events", "unit"),
    [
        (np.arange(600) % 30, np.arange(600) % 60, "day"),
        (np.arange(600) % 3, np.arange(600) % 60, "event"),
        (np.arange(600) % 3, np.arange(600).clip(500), "row"),  # many events, but one holds nearly every game
    ],
)
def test_choose_clusters_falls_back_when_clusters_are_too_few(days, events, unit):
    dates = [datetime.date(2024, 1, 1 + day) for day in days]
    assert bootstrap.choose_clusters(pl.DataFrame({"date": [None, *dates[1:]], "event": events})).unit == unit


@pytest.mark.parametrize(
    ("players", "games", "standard_deviation", "has_common_player"),
    [(14, 90, 1, False), (60, 600, 0.5, False), (60, 600, 0, False), (1500, 9000, 1, False), (40, 400, 1, True)],
)
def test_bootstrap_mean_has_nominal_coverage_with_player_effects(players, games, standard_deviation, has_common_player):
    rng = np.random.default_rng(0)
    white = np.zeros(games, int) if has_common_player else rng.integers(players, size=games)
    black = (white + rng.integers(1, players, size=games)) % players
    clusters = bootstrap.choose_clusters(pl.DataFrame({"date": np.arange(games) % 3, "white": white, "black": black}))
    assert clusters.unit == "player"

    def is_truth_covered():
        effect = np.append(0, rng.normal(0, standard_deviation, players - 1))
        mean = bootstrap.bootstrap_mean(effect[white] + effect[black] + rng.normal(size=games), clusters)
        return mean.low < 0 < mean.high

    assert 0.91 <= np.mean([is_truth_covered() for _ in range(300)]) <= 0.99


def test_compare_forecast_batches_matches_unbatched_for_ids_and_names():
    (probabilities, outcomes) = generate_forecasts(600)
    rng = np.random.default_rng(1)
    games = pl.DataFrame({"white": rng.integers(10, 30, 600), "black": [None, *range(10, 39), *[39] * 570]})
    named_forecasts = {"model": probabilities, "blurred": 0.8 * probabilities + 0.2 / 3}
    unbatched = metrics.compare_forecasts(named_forecasts, outcomes, bootstrap.choose_clusters(games))
    batches = [
        {name: forecast[start : start + 300] for name, forecast in named_forecasts.items()} for start in (0, 300)
    ]
    batched = metrics.compare_forecast_batches(batches, outcomes, bootstrap.choose_clusters(games.cast(pl.String)))
    assert unbatched.resampled_by == batched.resampled_by == "player"
    assert vars(batched.gains["blurred"]) == pytest.approx(vars(unbatched.gains["blurred"]))
    assert vars(batched.model.calibration_error) == pytest.approx(vars(unbatched.model.calibration_error))


@pytest.mark.parametrize(
    ("gain", "sentence", "cell_text", "headline"),
    [
        (
            Estimate(0.02, 0.01, 0.04),
            "better than Elo, by 0.02 (95% interval 0.01 to 0.04) in log loss",
            "better by 0.02 (0.01 to 0.04)",
            ("0.02", "Better than Elo", "0.01 to 0.04"),
        ),
        (
            Estimate(-0.02, -0.04, -0.01),
            "worse than Elo, by 0.02 (95% interval 0.01 to 0.04) in log loss",
            "worse by 0.02 (0.01 to 0.04)",
            ("0.02", "Worse than Elo", "0.01 to 0.04"),
        ),
        (
            Estimate(0.02, -0.01, 0.04),
            "not clearly different from Elo: 0.01 worse to 0.04 better in log loss",
            "cannot tell (0.01 worse to 0.04 better)",
            ("Cannot tell", "Against Elo", "0.01 worse to 0.04 better"),
        ),
    ],
)
def test_describe_gain_gives_verdict_only_if_interval_excludes_zero(gain, sentence, cell_text, headline):
    assert describe_gain(gain, "Elo", ".2f") == sentence
    assert "{} ({})".format(*format_gain_parts(gain, "+.2f")) == cell_text
    assert format_gain_headline(gain, "Elo", ".2f") == headline


def test_estimate_log_loss_gain_uses_paired_differences():
    probabilities, outcomes = generate_forecasts(20_000)
    blurred = 0.8 * probabilities + 0.2 / 3
    gain = metrics.estimate_log_loss_gain(blurred, probabilities, outcomes, make_row_clusters(20_000))
    unpaired_loss = metrics.score_probabilities(probabilities, outcomes, make_row_clusters(20_000)).log_loss
    assert 0 < gain.low < gain.value < gain.high
    assert gain.high - gain.low < (unpaired_loss.high - unpaired_loss.low) / 3


def test_calibration_error_and_bins_match_worked_example():
    probabilities = np.tile([0.7, 0.0, 0.3], (100, 1))
    outcomes = np.repeat([0, 2], 50)
    error = metrics.score_probabilities(probabilities, outcomes, make_row_clusters(100)).calibration_error
    assert error.low < error.value == pytest.approx((0.2 + 0 + 0.2) / 3)
    bins = calibration.compute_calibration_bins(probabilities, outcomes, ["win", "draw", "loss"])
    assert bins.select("outcome", "count", "observed").rows() == [
        ("win", 100, 0.5),
        ("draw", 100, 0),
        ("loss", 100, 0.5),
    ]
    assert bins["predicted"].to_list() == pytest.approx([0.7, 0, 0.3])


def test_score_probabilities_gives_finite_loss_for_zero_probability():
    scores = metrics.score_probabilities(np.array([[1.0, 0, 0], [1.0, 0, 0]]), np.array([0, 2]), make_row_clusters(2))
    assert 10 < scores.log_loss.value < 20


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_compute_wilson_interval_matches_scipy(successes):
    expected = binomtest(successes, 20).proportion_ci(method="wilson")
    assert intervals.compute_wilson_interval(successes, 20) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("probabilities", "outcomes"),
    [
        ([[0.5, 0.5, 0.5]] * 2, [0, 1]),
        ([[np.nan, 0, 1]] * 2, [0, 1]),
        ([[1, 0, 0]] * 2, [0, -1]),
        ([[1, 0, 0]], [0, 1]),
    ],
)
def test_score_probabilities_rejects_invalid_forecasts(probabilities, outcomes):
    with pytest.raises(HalfmoveError):
        metrics.score_probabilities(np.array(probabilities), np.array(outcomes), make_row_clusters(2))


def test_score_probabilities_rejects_single_game():
    with pytest.raises(TooFewGamesError):
        metrics.score_probabilities(*generate_forecasts(1), make_row_clusters(1))


def test_format_estimate_adds_decimals_for_narrow_interval():
    assert format_estimate(Estimate(0.7452, 0.7451, 0.7453), ".1%") == "74.52% (95% interval 74.51% to 74.53%)"
    assert format_estimate(Estimate(1, 1, 1), "+.0f") == "+1 (95% interval +1 to +1)"

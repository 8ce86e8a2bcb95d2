import itertools
import math

import numpy as np
import polars as pl
import pytest

from halfmove import simulate
from halfmove.cli.output import print_result
from halfmove.formats.schema import RESULTS
from halfmove.games.loading import open_games
from halfmove.odds import evaluate_streaks, game
from halfmove.odds.curve import Curve
from halfmove.odds.defaults import DEFAULT_RATING_ERRORS
from halfmove.odds.runs import monte_carlo, phrases, search
from halfmove.odds.runs.monte_carlo import SimulationBudget, build_replay_model, estimate_rarity
from halfmove.odds.runs.scan_statistic import (
    TILT_COUNT,
    compute_log_likelihood_ratios,
    compute_score_log_probability,
    find_best_spans,
)
from halfmove.odds.runs.search import find_field_runs, find_player_runs
from halfmove.render.result import build_view
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError

PROBABILITIES = np.random.default_rng(0).dirichlet([4, 2, 5], 7)
ALL_SEQUENCES = np.array(list(itertools.product(range(3), repeat=len(PROBABILITIES))))
DAYS = np.array([0, 0, 0, 1, 1, 1, 1])
INJECTED_WIN_COUNT = 30


def compute_sequence_probabilities(probabilities):
    return probabilities[np.arange(len(probabilities)), ALL_SEQUENCES].prod(axis=1)


def compute_reference_statistics(ratios, sequences):
    observed_ratios = ratios[np.arange(len(ratios)), sequences]
    windows = itertools.combinations(range(len(ratios) + 1), 2)
    return np.max([observed_ratios[:, start:stop].sum(axis=1).max(axis=1) for start, stop in windows], axis=0)


def make_player_games(results, rating=2000):
    columns = {"white": "Ann", "black": [f"b{i}" for i in range(len(results))], "result": results}
    return open_games(pl.DataFrame({**columns, "white_elo": rating, "black_elo": 2000}))


@pytest.fixture(scope="module")
def null_games():
    return simulate(games=30_000, players=600, moves=False, form=0, tilt=0, drift=0).games


@pytest.fixture(scope="module")
def injected_streak(null_games):
    games = open_games(null_games)
    name = null_games["white"].value_counts().sort("count", "white")["white"][-60]
    rows = find_player_runs(games, name, form=0).schedule["row"][20 : 20 + INJECTED_WIN_COUNT]
    win = pl.when(pl.col("white") == name).then(pl.lit("1-0")).otherwise(pl.lit("0-1"))
    result = pl.when(pl.int_range(pl.len()).is_in(rows.to_list())).then(win).otherwise("result")
    return open_games(null_games.with_columns(result=result)), name, set(rows)


@pytest.mark.parametrize("tilt", [0, 4, TILT_COUNT - 1])
def test_score_log_probability_matches_enumeration(tilt):
    for dropped in range(2 * len(PROBABILITIES) + 1):
        expected = compute_sequence_probabilities(PROBABILITIES)[ALL_SEQUENCES.sum(axis=1) <= dropped].sum()
        assert math.exp(compute_score_log_probability(PROBABILITIES, dropped, tilt)) == pytest.approx(
            expected, rel=1e-10
        )


def test_find_best_spans_matches_exhaustive_search():
    ratios = compute_log_likelihood_ratios(PROBABILITIES)
    sequences = ALL_SEQUENCES[:1500:7]
    actual = [
        max((span.statistic for span in find_best_spans(ratios, sequence, 1)), default=0) for sequence in sequences
    ]
    assert actual == pytest.approx(compute_reference_statistics(ratios, sequences).clip(0))


@pytest.mark.parametrize("loadings", [(0, 0), (0.5, 0), (0, 0.5), (0.4, 0.4)])
@pytest.mark.parametrize(("rank", "method"), [(0, "importance sampling"), (1000, "simulation")])
def test_estimate_rarity_matches_enumeration(loadings, rank, method, monkeypatch):
    monkeypatch.setattr(monte_carlo, "ERROR_BLOCK_GAMES", 3)
    days = np.array([0, 0, 1, 1, 1, 1, 2])  # a day straddles the first two spells, and the last game stands alone
    ratios = compute_log_likelihood_ratios(PROBABILITIES)
    replay_model = build_replay_model(PROBABILITIES, days, *loadings)
    games = np.diff(replay_model.thresholds, axis=3, prepend=0, append=1)[
        np.arange(len(days))[:, None], :, :, ALL_SEQUENCES.T
    ]
    parts = [games[span].prod(axis=0) for span in ([0, 1], [2], [3, 4, 5], [6])]  # [record, form, error]
    form = replay_model.form.weights
    error = replay_model.error.weights
    sequence_probabilities = np.einsum("rax,rbx,rby,a,b,x,y->r", *parts[:3], form, form, error, error, optimize=True)
    sequence_probabilities *= np.einsum("rax,a,x->r", parts[3], form, error)
    statistics = compute_reference_statistics(ratios, ALL_SEQUENCES)
    statistic = np.sort(statistics)[::-1][rank]
    actual = estimate_rarity(statistic, ratios, replay_model, SimulationBudget(2000, 40_000, 10**9), seed=1)
    assert actual.method == method
    assert actual.error < 0.05 * actual.p
    assert actual.p == pytest.approx(sequence_probabilities[statistics >= statistic - 1e-9].sum(), abs=4 * actual.error)


def test_build_replay_model_preserves_marginal_probabilities():
    replay = build_replay_model(PROBABILITIES, DAYS, 0.5, 0.45)
    averaged = np.einsum("gfec,f,e->gc", replay.thresholds, replay.form.weights, replay.error.weights)
    assert averaged == pytest.approx(PROBABILITIES.cumsum(1)[:, :2], abs=1e-5)


def test_find_field_runs_controls_false_positives_under_persistent_error():
    rng = np.random.default_rng(0)
    players = 400
    curve = Curve(900, 0.2)
    ratings = rng.normal(1800, 150, players).round()
    errors = rng.normal(0, 80, players)
    white, black = np.concatenate([rng.permutation(players) for _ in range(100)]).reshape(-1, 2).T
    outcomes = rng.multinomial(1, curve.probabilities((ratings + errors)[white] - (ratings + errors)[black]))
    columns = {"white": white, "black": black, "white_elo": ratings[white], "black_elo": ratings[black]}
    columns |= {"date": np.datetime64("2024-01-01") + np.arange(len(white)) // 400}
    games = pl.DataFrame(columns | {"result": np.array(RESULTS)[outcomes.argmax(axis=1)]})
    result = find_field_runs(open_games(games, keep_duplicates=True), form=0)
    assert result.assumptions.rating_error == pytest.approx(80, rel=0.15)
    assert 0.02 < result.below_with_form / players < 0.07 < result.below / players


def test_find_player_runs_uses_default_rating_error_for_few_games():
    result = find_player_runs(make_player_games(["0-1", "1-0"] * 5 + ["1-0"] * 20), "Ann")
    assert (result.scale, result.assumptions.rating_error) == ("other", DEFAULT_RATING_ERRORS["other"].persistent)
    assert result.best[0].anywhere_with_form.p > 10 * result.best[0].anywhere.p


def test_find_field_runs_has_five_percent_false_positive_rate(null_games):
    result = find_field_runs(open_games(null_games), form=0)
    assert result.players > 400
    assert 0.025 < result.below / result.players < 0.075
    assert 0.025 < result.below_with_form / result.players < 0.075  # these ratings take up their own errors


def test_find_field_runs_ranks_injected_streak_first(injected_streak):
    games, name, rows = injected_streak
    leader = find_field_runs(games, form=150).leaders[0]
    assert leader.player == name
    assert len(rows & set(leader.run.rows)) >= INJECTED_WIN_COUNT - 2
    assert 0 < leader.run.anywhere.p < leader.p_field < 0.01
    assert leader.run.anywhere.p < leader.run.anywhere_with_form.p


def test_find_player_runs_returns_disjoint_best_and_worst_runs(injected_streak):
    games, name, _ = injected_streak
    result = find_player_runs(games, name, form=0)
    for runs, sign in (result.best, 1), (result.worst, -1):
        rows = [row for run in runs for row in run.rows]
        assert len(runs) > 1
        assert len(rows) == len(set(rows))
        assert all(sign * (run.score - run.expected) > 0 for run in runs)


def test_find_player_runs_returns_exact_log_and_bound_on_underflow():
    [run] = find_player_runs(make_player_games(["1-0"] * 600), "ann", curve=Curve(400, 2), form=0).best
    assert run.log10_p_exact == pytest.approx(600 * math.log10(0.25))
    assert run.anywhere.method == "bound"
    assert phrases.format_rarity(run.anywhere).startswith("< ")
    assert run.anywhere.p > 0


def test_find_player_runs_reports_short_run_inside_long_run():
    baseline_results = ["1-0", "1-0", "0-1"] * 100
    result = find_player_runs(
        make_player_games([*baseline_results, "0-1", *["1-0"] * 15, "0-1", "0-1", *baseline_results]),
        "Ann",
        curve=Curve(1000, 0.2),
        form=0,
    )
    assert result.best[0].games > 600
    assert result.short[0].rows == tuple(range(301, 316))


def test_find_player_runs_warns_and_uses_default_curve_for_few_games(caplog):
    result = find_player_runs(make_player_games(["1-0", "0-1", "*", "1-0"]), "Ann")
    ratings = result.schedule.select("rating", "opponent_rating").mean().row(0)
    expected = game(ratings, scale="other")
    assert (result.assumptions.s, result.assumptions.k) == pytest.approx((expected.s, expected.k))
    assert (result.assumptions.speed, result.games, result.left_out) == ("classical", 3, 1)
    assert "measured on classical games" in caplog.text
    assert "too few to fit a curve" in caplog.text


@pytest.mark.parametrize(("rating_step", "expected_rate"), [(5, 0), (0, 1)])
def test_odds_are_withheld_if_ratings_show_missing_games(rating_step, expected_rate):
    columns = {"white": "Ann", "black": [f"b{index}" for index in range(20)], "result": "1-0", "site": "lichess.org"}
    ratings = {"white_elo": 2000 + rating_step * np.arange(20), "black_elo": 2000, "white_rating_diff": 5}
    games = open_games(pl.DataFrame(columns | ratings))
    for result in find_player_runs(games, "Ann", form=0), find_field_runs(games, form=0):
        assert result.discontinuity_rate == expected_rate
        assert ("its odds do not hold" in build_view(result).finding) == bool(expected_rate)


def test_find_field_runs_reports_sampling_of_large_field(null_games, monkeypatch, capsys):
    monkeypatch.setattr(search, "MAX_PLAYERS", 25)
    result = find_field_runs(open_games(null_games), form=0)
    print_result(result, False)
    assert result.players == len(result.ranking) == 25
    assert f"at random from {result.eligible}" in capsys.readouterr().out


def test_run_search_rejects_invalid_input():
    with pytest.raises(TooFewGamesError, match="both ratings"):
        find_player_runs(make_player_games(["1-0"], rating=None), "Ann")
    with pytest.raises(TooFewGamesError, match="No player has"):
        find_field_runs(make_player_games(["1-0"]))
    with pytest.raises(HalfmoveError, match="`form` must be"):
        find_player_runs(make_player_games(["1-0"]), "Ann", form=-1)


def test_run_views_state_rarity_without_a_cause(injected_streak, capsys):
    games, name, _ = injected_streak
    print_result(find_player_runs(games, name, form=50), False)
    study_view = build_view(evaluate_streaks(games))
    finding = study_view.finding
    blocks = study_view.blocks
    page = " ".join(
        [finding, *(getattr(block, attribute, "") for block in blocks for attribute in ("text", "caption", "title"))]
    )
    for text in " ".join(capsys.readouterr().out.split()), page:
        assert name in text
        assert "assumptions fail" in text
        assert not any(word in text.lower() for word in ("cheat", "suspic", "engine", "fair play", "guilt", "innocen"))

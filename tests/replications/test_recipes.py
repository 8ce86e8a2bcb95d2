import logging
from collections import defaultdict

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove.formats.schema import SIDES
from halfmove.games import arrays
from halfmove.games.loading import open_games
from halfmove.odds.curve import Curve
from halfmove.rating.glicko import Glicko, apply_game, compute_expected_score
from halfmove.replications.lightgbm import tables
from halfmove.replications.lightgbm.features import ALL_LEAKS, NO_LEAKS, FeatureBuilder, Leaks
from halfmove.replications.lightgbm.filters import apply_filters
from halfmove.replications.lightgbm.model import (
    FEATURES_BY_RECIPE,
    RECIPES,
    RecipeForecaster,
    fit_lightgbm_recipe,
    fit_trees,
)
from halfmove.replications.lightgbm.recent_games import iter_recent_records
from halfmove.replications.lightgbm.scoring import (
    GLICKO,
    MONTHLY_MEAN,
    SAME_GAME_DEVIATION,
    predict_with_glicko,
    run_recipe_study,
)
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.simulation import simulate

GAME_COUNT = 6000
CUTOFF = 4000
ALL_ROWS = np.arange(GAME_COUNT)


def predict_rows(model, history, rows=ALL_ROWS):
    return model.predict_probabilities(pl.concat(model.iter_feature_batches(history, rows)))


@pytest.fixture(scope="module")
def history():
    return open_games(simulate(games=GAME_COUNT, players=60, days=50, moves=False).games).history


def modify_future_games(history):
    """Return `history` with different results from row CUTOFF on, and different ratings after it."""
    index = pl.int_range(pl.len())
    return history.with_columns(
        *((pl.col(f"{side}_rating") + 70 * (index > CUTOFF)).cast(pl.Int16) for side in SIDES),
        *((pl.col(f"{side}_after") + 70 * (index >= CUTOFF)).cast(pl.Int16) for side in SIDES),
        outcome=((pl.col("outcome") + (index >= CUTOFF)) % 3).cast(pl.Int8),
    )


def iter_reference_features(history, deviations):
    past_games = defaultdict(list)  # result, change, rating after
    for game, game_deviations in zip(history.iter_rows(named=True), deviations, strict=True):
        features = {}
        for side, sign, deviation in zip(SIDES, (1, -1), np.nan_to_num(game_deviations, nan=45), strict=True):
            same_speed_games = past_games[game[side], game["speed"]]
            other_speed_games = past_games[game[side], "blitz" if game["speed"] == "bullet" else "bullet"]
            results = "".join("ldw"[result + 1] for result, _, _ in same_speed_games)
            equal_player = Glicko(1500.0, float(deviation), 0.06)
            features[f"{side}_wins"] = len(results) - len(results.rstrip("w"))
            features[f"{side}_losses"] = len(results) - len(results.rstrip("l"))
            features[f"{side}_form"] = sum(past_game[1] for past_game in same_speed_games[-12:]) / (
                apply_game(equal_player, equal_player, 1).rating - 1500
            )
            features[f"{side}_other"] = other_speed_games[-1][2] if other_speed_games else None
            rating_after = game[f"{side}_after"]
            same_speed_games.append((sign * (1 - game["outcome"]), rating_after - game[f"{side}_rating"], rating_after))
        yield features


def test_build_features_matches_reference_across_batches(history, monkeypatch):
    monkeypatch.setattr(arrays, "_BATCH_GAME_COUNT", 700)
    builder = FeatureBuilder(history)
    rows = ALL_ROWS[::3]
    expected = pl.DataFrame(
        list(iter_reference_features(history, builder.get_deviations(ALL_ROWS))), infer_schema_length=None
    )
    actual = builder.build_features(rows).select(expected.columns)
    np.testing.assert_allclose(actual.to_numpy(), expected[rows].to_numpy(), atol=1e-4)


def test_iter_recent_records_uses_residuals_without_rating_changes():
    games = pl.DataFrame({"white": "a", "black": "b", "result": ["1-0", "1-0", "1/2-1/2", None, "0-1"]})
    history = open_games(games.with_columns(white_elo=2000, black_elo=2000)).history
    ((_, recent),) = iter_recent_records(history, np.arange(5), lambda rows: np.full((len(rows), 2), np.nan))
    assert recent["streak"].T.tolist() == [[0, 1, 2, 0, 0], [0, -1, -2, 0, 0]]
    np.testing.assert_allclose(recent["form"][:, 0], [0, 1, 2, 2, 2], atol=1e-5)


def test_monthly_mean_leak_averages_other_speed_ratings(history):
    games = history.to_dicts()
    ratings = defaultdict(list)
    for game in games:
        for side in SIDES:
            ratings[game[side], game["speed"] == "bullet", game["date"].month].append(game[f"{side}_rating"])
    monthly_ratings = [ratings[game["black"], game["speed"] != "bullet", game["date"].month] for game in games]
    actual = FeatureBuilder(history).build_features(ALL_ROWS, Leaks(monthly_mean=True))["black_other"]
    np.testing.assert_allclose(
        actual.to_numpy(),
        [np.mean(player_ratings) if player_ratings else np.nan for player_ratings in monthly_ratings],
        atol=0.5,
    )


@pytest.mark.parametrize("leaks", [NO_LEAKS, Leaks(monthly_mean=True), Leaks(same_game_deviation=True)])
def test_build_features_depends_on_future_only_with_leaks(history, leaks):
    original, modified = (
        FeatureBuilder(games).build_features(ALL_ROWS, leaks) for games in (history, modify_future_games(history))
    )
    assert original.head(CUTOFF + 1).equals(modified.head(CUTOFF + 1)) == (leaks == NO_LEAKS)
    assert not original.equals(modified)


def test_recipe_forecast_ignores_later_games(history):
    original, modified = (
        predict_rows(fit_lightgbm_recipe(games, ALL_ROWS[:3000], "form"), games, ALL_ROWS[: CUTOFF + 1])
        for games in (history, modify_future_games(history))
    )
    np.testing.assert_array_equal(original, modified)


@pytest.mark.parametrize("leaks", [NO_LEAKS, ALL_LEAKS])
def test_apply_filters_matches_each_predicate(history, leaks):
    index = pl.int_range(pl.len())
    speed = pl.when(index % 11 == 0).then(pl.lit("rapid", history["speed"].dtype)).otherwise("speed")
    builder = FeatureBuilder(history.with_columns(rated=index % 7 != 0, speed=speed))
    rows, steps = apply_filters(builder, ALL_ROWS, leaks)
    remaining = builder.build_features(ALL_ROWS, leaks).with_columns(
        builder.history.select("rated", "speed", "tournament")
    )
    remaining = remaining.with_row_index()
    has_low_deviation = pl.all_horizontal(pl.col("white_deviation", "black_deviation") <= 150)
    predicates = (
        pl.col("rated"),
        pl.col("speed") != "rapid",
        ~pl.col("tournament"),
        has_low_deviation,
        pl.col("other_gap").is_not_null(),
    )
    for step, predicate in zip(steps, predicates, strict=True):
        previous_count = len(remaining)
        remaining = remaining.filter(predicate)
        assert step.left == len(remaining) < previous_count and not step.skipped
    assert rows.tolist() == remaining["index"].to_list()


def test_apply_filters_skips_step_that_leaves_too_few_games(history):
    _, steps = apply_filters(FeatureBuilder(history.with_columns(tournament=pl.int_range(pl.len()) >= 50)), ALL_ROWS)
    assert [(step.name, step.passing, step.left) for step in steps if step.skipped] == [
        ("No tournament", 50, GAME_COUNT)
    ]


@pytest.mark.parametrize(("recipe", "feature_count"), list(zip(RECIPES, (3, 7, 15), strict=True)))
def test_reloaded_recipe_forecasts_rated_and_unrated_games(history, recipe, feature_count):
    model = fit_lightgbm_recipe(history, ALL_ROWS[:CUTOFF], recipe)
    loaded_model = RecipeForecaster.from_files(model.to_files())
    assert (
        loaded_model.booster.num_feature() == len(FEATURES_BY_RECIPE[recipe]) == feature_count
        and loaded_model.game_count == model.game_count < CUTOFF
    )
    np.testing.assert_array_equal(predict_rows(loaded_model, history), predict_rows(model, history))
    minimal_games = pl.DataFrame(
        {"white": None, "black": None, "result": None, "white_elo": [1600, None], "black_elo": 1600}
    )
    equal_probabilities, unrated_probabilities = predict_rows(
        loaded_model, open_games(minimal_games).history, np.arange(2)
    )
    assert (
        equal_probabilities.tolist() == unrated_probabilities.tolist()
        and equal_probabilities.sum() == pytest.approx(1)
        and min(equal_probabilities[::2]) > 0.2
    )


def test_fit_trees_selects_leaf_count_by_validation(monkeypatch):
    rng = np.random.default_rng(0)
    split = (np.arange(5000), np.arange(5000, 6500))
    white, black = rng.normal(1600, 200, (2, 8000))
    features = pl.DataFrame({"white_rating": white, "black_rating": black, "gap": white - black})
    features = features.with_columns(white_other=0.0, black_other=0.0)
    true_probabilities = Curve(800, 0.1).probabilities(white - black)
    outcomes = rng.multinomial(1, true_probabilities).argmax(axis=1)
    smooth_model = fit_trees(features, outcomes, split, "ratings", 0)
    assert smooth_model.leaf_count == 4
    checkerboard_outcomes = ((white // 100 + black // 100) % 3).astype(int)
    assert fit_trees(features, checkerboard_outcomes, split, "ratings", 0).leaf_count >= 52
    monkeypatch.setattr("halfmove.replications.lightgbm.model.LEAF_COUNTS", (195,))
    selected_divergence, published_divergence = (
        (true_probabilities * np.log(true_probabilities / model.predict_probabilities(features)))
        .sum(axis=1)[6500:]
        .mean()
        for model in (smooth_model, fit_trees(features, outcomes, split, "ratings", 0))
    )
    assert selected_divergence < published_divergence / 2


def test_leaky_recipe_warns_on_training_and_loading(history, caplog):
    with caplog.at_level(logging.WARNING, "halfmove"):
        RecipeForecaster.from_files(fit_lightgbm_recipe(history, ALL_ROWS[:1000], "form", with_leaks=True).to_files())
        fit_lightgbm_recipe(history, ALL_ROWS[:1000], "form")
    assert caplog.text.count("has leaks") == 2


def test_recipes_reject_unknown_name_and_too_few_games(history):
    with pytest.raises(HalfmoveError, match="no recipe 'from'"):
        halfmove.forecast.train(history, recipe="from")
    with pytest.raises(TooFewGamesError, match="found 30"):
        fit_lightgbm_recipe(history, ALL_ROWS[:30], "form")
    with pytest.raises(TooFewGamesError, match="found 300"):
        run_recipe_study(history.head(300))


def test_predict_with_glicko_recovers_white_edge_and_preserves_expected_score():
    rng = np.random.default_rng(0)
    gaps = rng.normal(0, 150, 40_000)
    expected = np.array([compute_expected_score(gap + 30, 100) for gap in gaps])
    features = pl.DataFrame({"gap": gaps, "white_deviation": 60.0, "black_deviation": 80.0})
    probabilities, edge = predict_with_glicko(features, np.where(rng.random(len(gaps)) < expected, 0, 2), features)
    assert edge == pytest.approx(30, abs=6)
    np.testing.assert_allclose(
        probabilities @ [1, 0.5, 0], [compute_expected_score(gap + edge, 100) for gap in gaps], atol=1e-6
    )


def test_run_recipe_study_splits_by_time_and_detects_leak():
    study = run_recipe_study(
        open_games(simulate(games=10_000, players=60, days=80, moves=False).games).history, max_games=6000
    )
    assert study.train.games + study.validation.games + study.test.games == 6000 < study.steps[-1].left
    assert study.train.last < study.validation.first <= study.validation.last < study.test.first
    assert study.leaks[SAME_GAME_DEVIATION].low > 0 and MONTHLY_MEAN in study.leaks
    assert {scores.count for scores in study.scores.values()} == {study.test.games}
    for recipe, table in study.confusions.items():
        accuracy = table.filter(pl.col("happened") == pl.col("called"))["share"].sum()
        assert accuracy == pytest.approx(study.scores[recipe].accuracy.value)
    assert study.tables["scores"]["features"].to_list() == [3, 7, 15, None]
    assert set(study.curves) == {"gap", "other_gap", "form", "wins", "losses"}
    assert set(study.curves["gap"]["series"]) == {tables.OBSERVED, GLICKO, *RECIPES}


def test_build_score_curves_uses_twenty_bins_and_cumulative_streaks():
    gaps = np.arange(2000.0)
    features = pl.DataFrame({"gap": gaps, "other_gap": None, "white_form": 0.0, "black_form": 0.0, "white_losses": 0})
    features = features.with_columns(white_wins=pl.col("gap") // 1000)
    curves = tables.build_score_curves(features, np.where(gaps < 1000, 2, 0), {"even": np.full((2000, 3), 1 / 3)})
    assert set(curves) == {"gap", "wins"}
    by_gap, by_wins = (table.filter(series=tables.OBSERVED) for table in curves.values())
    assert by_gap.select("games", "score").rows() == [(100, 0)] * 10 + [(100, 1)] * 10
    assert by_wins.select("x", "games", "score").rows() == [(0, 2000, 0.5), (1, 1000, 1)]

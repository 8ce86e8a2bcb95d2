import io
import json
import sys

import numpy as np
import polars as pl
import pytest

from halfmove.formats.schema import GAME
from halfmove.games.candidates import list_appearances
from halfmove.games.loading import open_games
from halfmove.position.sides import fetch_side_columns
from halfmove.render.blocks import Chart, Note, Section
from halfmove.render.page import render_section
from halfmove.render.result import build_view
from halfmove.replications.forest import evaluate, scoring
from halfmove.replications.forest import features as vectors
from halfmove.replications.forest.feature_selection import (
    compute_sweep_sizes,
    select_by_elimination,
    select_by_variance,
)
from halfmove.replications.forest.features import (
    NINE_FEATURES,
    build_feature_vectors,
    encode_move_types,
    list_all_features,
    measure_sides,
)
from halfmove.replications.forest.model import RECIPE_COLUMNS, RECIPES, ForestIdentifier, fit_forest_recipe
from halfmove.replications.forest.result import (
    BASELINE_LABEL,
    LENGTH_ONLY_CONTEXT,
    PUBLISHED_LABEL,
    RANDOM_SPLIT,
    TIME_SPLIT,
)
from halfmove.replications.forest.scoring import run_forest_study, select_most_active_sides
from halfmove.replications.forest.trees import compute_vote_shares, export_trees, fill_missing_values, fit_forest
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.simulation import simulate
from halfmove.style.model import load_model, train
from halfmove.style.scoring import score

SMALL_STUDY_OPTIONS = {
    "max_players": 6,
    "games_per_player": 100,
    "tree_count": 10,
    "sweep_tree_count": 2,
    "model_count": 6,
}


@pytest.fixture(scope="module")
def league():
    """Games with synthetic evals: each player loses a distinct amount per move, too small to be an inaccuracy."""
    games = simulate(games=600, players=6, days=60).games.with_columns(base_seconds=180.0, increment_seconds=0.0)
    loss = {name: 2 * index for index, name in enumerate(sorted(set(games["white"])))}
    evals = [
        np.cumsum(np.resize([-loss[white], loss[black]], plies)).tolist()
        for white, black, plies in games.select("white", "black", "plies").rows()
    ]
    return games.with_columns(evals_cp=pl.Series(evals, dtype=GAME["evals_cp"]))


@pytest.fixture(scope="module")
def study(league):
    return run_forest_study(open_games(league), **SMALL_STUDY_OPTIONS)


def clear_columns(games, *names):
    return games.with_columns(pl.lit(None, GAME[name]).alias(name) for name in names)


def build_side_table(games):
    opened_games = open_games(games)
    return fetch_side_columns(opened_games, list_appearances(opened_games, min_plies=0), RECIPE_COLUMNS).with_columns(
        who=pl.col("player").cast(pl.Int64)
    )


def test_build_feature_vectors_uses_player_viewpoint(league):
    game = league.head(1).with_columns(
        plies=5, moves=pl.col("moves").list.head(5), result=pl.lit("0-1"), white_elo=1500, black_elo=1600
    )
    game = game.with_columns(
        clocks=[180, 180, 177, 170, 176], evals_cp=[20, 30, -300, -220, None], evals_mate=[None] * 4 + [-3]
    )
    measurements = measure_sides(build_side_table(game), 3)
    white, black = build_feature_vectors(measurements, list_all_features(3))
    np.testing.assert_array_equal(white, [0, 1500, 0, 20, 180, 0, 3, -300, 177, 3, 3, -1000, 176, 1])
    np.testing.assert_array_equal(black, [1, 1600, 0, -30, 180, 0, 1, 220, 170, 10, *[np.nan] * 4])
    assert encode_move_types(measurements, vectors.COUNTS).tolist() == [[0, 0, 2], [1, 0, 0]]
    assert encode_move_types(measurements, vectors.ONE_HOT)[0].tolist() == [0] * 7 + [1, 1]


def test_compute_vote_shares_matches_scikit_learn():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 4, (400, 3)).astype(float)
    labels = rng.choice([0, 1, 3], 400)
    values[rng.random(values.shape) < 0.1] = np.nan
    forest = fit_forest(values[:300], labels[:300], 7, 0)
    votes = np.insert(7 * forest.predict_proba(fill_missing_values(values[300:])), 2, 0, axis=1)
    np.testing.assert_allclose(compute_vote_shares(export_trees(forest), values[300:], 4), (votes + 1 / 4) / 8)


@pytest.mark.parametrize("recipe", RECIPES)
def test_forest_recipe_round_trips_and_only_no_elo_ignores_ratings(league, recipe, tmp_path, caplog):
    model = train(league.head(150), tmp_path / "model", recipe=recipe)
    table = build_side_table(league.tail(30))
    probabilities = load_model(tmp_path / "model").identifier.predict_probabilities(table)
    np.testing.assert_array_equal(probabilities, model.identifier.predict_probabilities(table))
    modified_probabilities = model.identifier.predict_probabilities(table.with_columns(white_elo=900, black_elo=900))
    assert (
        (modified_probabilities == probabilities).all() == recipe.endswith("-no-elo") == ("name tag" not in caplog.text)
    )


@pytest.mark.parametrize(
    ("name", "value"),
    [("left", 0), ("right", 10**9), ("feature", 9), ("vote_for", 6), ("vote_share", 2), ("roots", -1)],
)
def test_from_files_rejects_corrupted_trees(league, name, value):
    files = fit_forest_recipe(build_side_table(league.head(40)), 6, "nine", 0).to_files()
    arrays = dict(np.load(io.BytesIO(files["trees.npz"])))
    buffer = io.BytesIO()
    arrays[name][0] = value
    np.savez(buffer, **arrays)
    layout = json.dumps({"candidates": 6, "features": [["Eval", 10**9]] * 9}).encode()
    for corrupted_files in (
        {"trees.npz": buffer.getvalue()},
        {"trees.npz": files["trees.npz"][:99]},
        {"forest.json": layout},
    ):
        with pytest.raises(ValueError, match=r"range|number|unpacked|unknown"):
            ForestIdentifier.from_files(files | corrupted_files)


def test_fit_forest_recipe_reports_missing_evals_and_clocks(league, caplog):
    table = build_side_table(league.head(40))
    assert fit_forest_recipe(clear_columns(table, "evals_cp"), 6, "nine", 0).features == [
        NINE_FEATURES[0],
        NINE_FEATURES[-1],
    ]
    assert "no evals, so recipe nine has 2 of its 9" in caplog.text
    fit_forest_recipe(table, 6, "nine", 0).predict_probabilities(clear_columns(table, "clocks"))
    assert "uses clocks" in caplog.text
    with pytest.raises(HalfmoveError, match="no evals or clocks"):
        fit_forest_recipe(clear_columns(table, "evals_cp", "clocks"), 6, "full", 0)


def test_select_most_active_sides_prefers_one_time_control_with_evals(league):
    def select_rows(annotated_count):
        index = pl.int_range(pl.len())
        games = league.with_columns(
            evals_cp=pl.when(index < annotated_count).then("evals_cp"),
            base_seconds=pl.when(index % 4 == 0).then(60).otherwise(180),
        )
        return select_most_active_sides(open_games(games), 4, 1000, 0)["row"]

    assert (select_rows(300) % 4 > 0).all()
    assert select_rows(300).max() < 300 < select_rows(10).max()
    clock_games = clear_columns(league, "evals_cp").with_columns(
        clocks=pl.when(pl.int_range(pl.len()) < 200).then("clocks")
    )
    assert select_most_active_sides(open_games(clock_games), 4, 1000, 0)["row"].max() < 200


def test_feature_selection_recovers_informative_features():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 30))
    labels = 2 * (values[:, 4] > 0) + (values[:, 17] > 0)
    assert set(select_by_elimination(values, labels, 2, 10, 0)) == {4, 17}
    values[:, 0], values[:, 1], values[:, 2], values[:, 9] = 5, np.nan, 1000 * values[:, 2], labels > 1
    assert select_by_variance(values, 1).tolist() == [9]


@pytest.mark.parametrize("feature_count", [2, 26, 64, 65, 602])
def test_compute_sweep_sizes_spans_one_to_all_without_repeats(feature_count):
    sizes = compute_sweep_sizes(feature_count, 64)
    assert (len(set(sizes)), sizes[0], sizes[-1]) == (min(64, feature_count), 1, feature_count)


def test_run_forest_study_ranks_informative_encoding_first(study):
    encodings = study.encodings[LENGTH_ONLY_CONTEXT]
    assert next(iter(encodings.accuracy)) == vectors.DROP
    assert encodings.lead.low > 0.2
    assert abs(encodings.gains[vectors.COUNTS].value) < 0.1
    assert study.accuracy[TIME_SPLIT]["full-no-elo"].low > study.accuracy[TIME_SPLIT][BASELINE_LABEL].high
    assert study.selections[PUBLISHED_LABEL].accuracy == study.accuracy[TIME_SPLIT]["nine"]
    assert sum(study.families.values()) == pytest.approx(1)
    assert study.train.last < study.test.first


def test_run_forest_study_selects_features_without_test_games(league, study):
    is_late = pl.col("date") >= study.test.first
    modified_games = league.with_columns(
        pl.when(is_late).then(900).otherwise(name).alias(name) for name in RECIPE_COLUMNS
    )
    modified_study = run_forest_study(open_games(modified_games), **SMALL_STUDY_OPTIONS)
    assert modified_study.sweep.equals(study.sweep)
    assert modified_study.importances == study.importances
    assert [selection.features for selection in modified_study.selections.values()] == [
        selection.features for selection in study.selections.values()
    ]
    assert modified_study.accuracy[TIME_SPLIT]["nine"] != study.accuracy[TIME_SPLIT]["nine"]


def test_daily_rating_inflates_only_random_split_accuracy(league):
    daily_ratings = {f"{side}_elo": pl.struct(side, "date").hash() % 30_000 for side in ("white", "black")}
    accuracy = run_forest_study(
        open_games(clear_columns(league, "evals_cp").with_columns(**daily_ratings)), **SMALL_STUDY_OPTIONS
    ).accuracy
    assert accuracy[RANDOM_SPLIT]["nine"].value > accuracy[TIME_SPLIT]["nine"].value + 0.1


@pytest.mark.parametrize(
    ("columns", "expected_text", "has_profiles"),
    [
        (["evals_cp"], "have evals", True),
        (["clocks"], "no clocks", False),
        ([*RECIPE_COLUMNS, "date"], "no ratings", True),
    ],
)
def test_forest_view_notes_missing_sources(league, columns, expected_text, has_profiles, monkeypatch):
    monkeypatch.setattr(scoring, "_REPORT_TREES", 2)
    monkeypatch.setattr(scoring, "_REPORT_SWEEP_TREES", 1)
    games = clear_columns(league.head(150), *columns).with_columns(pl.col("white", "black") + "<script>")
    study_view = build_view(evaluate(open_games(games)))
    finding = study_view.finding
    blocks = study_view.blocks
    assert any(expected_text in block.text for block in blocks if isinstance(block, Note))
    assert any("Means" in block.title for block in blocks if isinstance(block, Chart)) == has_profiles
    assert "<script>" not in render_section(Section("style-recipes", "Title", finding, blocks))


def test_run_forest_study_rejects_insufficient_games(league):
    with pytest.raises(TooFewGamesError, match="needs two"):
        run_forest_study(open_games(league.head(10)))
    with pytest.raises(TooFewGamesError, match="clocks or evals"):
        run_forest_study(open_games(clear_columns(league, "clocks", "evals_cp")))


def test_only_forest_training_requires_scikit_learn(league, tmp_path, monkeypatch):
    train(league, tmp_path / "saved", recipe="nine")
    expected = score(league.tail(20), model=tmp_path / "saved").predictions
    monkeypatch.setitem(sys.modules, "sklearn.ensemble", None)
    assert score(league.tail(20), model=tmp_path / "saved").predictions.equals(expected)
    with pytest.raises(HalfmoveError, match=r'needs scikit-learn.*"\.\[forest\]"'):
        train(tmp_path / "not-read.pgn", recipe="nine")

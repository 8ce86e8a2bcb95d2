import json
import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime

import halfmove
from halfmove.forecast.hyperparameters import sample_settings
from halfmove.forecast.inference import predict_games, refit_baselines
from halfmove.forecast.result import CURVE_LABEL, ELO_LABEL, SHARES_LABEL, TRAINING_CURVE_LABEL
from halfmove.forecast.skill import records as record
from halfmove.games import arrays
from halfmove.games.loading import open_games
from halfmove.models.storage import SHIPPED_MODELS_DIRECTORY
from halfmove.odds.curve import Curve
from halfmove.rating.skill import SkillSettings, create_player_states, filter_skills, fit_skill_settings
from halfmove.render.result import build_view
from halfmove.render.text import format_view_lines
from halfmove.stats.davidson import Design, compute_influences, encode_outcomes, fit_logit
from tests.samples import format_game, write_games

SPLIT_DATE = "2024-04-01"
PROBABILITY_COLUMNS = ["p_white", "p_draw", "p_black"]


@pytest.fixture(scope="module")
def league():
    return halfmove.simulate(games=40_000, players=120, days=120, moves=False, form=80)


@pytest.fixture(scope="module")
def model(league, tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("models") / "forecast"
    halfmove.forecast.train(league.games, model_directory, until=SPLIT_DATE)
    return model_directory


def predict_probabilities(games, model, **options):
    return halfmove.forecast.score(games, model=model, **options).predictions.select(PROBABILITY_COLUMNS).to_numpy()


def test_fit_logit_recovers_weights_and_matches_numerical_gradient():
    rng = np.random.default_rng(0)
    true_weights = np.array([0.5, -0.2, -1.0, 0.3])
    design = Design(rng.normal(size=(40_000, 2)), np.column_stack([np.ones(40_000), rng.normal(size=40_000)]))
    outcomes = (rng.random((40_000, 1)) > design.compute_probabilities(true_weights).cumsum(axis=1)).sum(axis=1)
    assert fit_logit(design, encode_outcomes(outcomes), np.zeros(4), np.full(4, 10.0)).weights == pytest.approx(
        true_weights, abs=0.04
    )
    numerical_gradient = approx_fprime(
        true_weights, lambda weights: np.log(design.compute_probabilities(weights)[np.arange(40_000), outcomes]).mean()
    )
    assert compute_influences(design, true_weights, outcomes).mean(axis=0) == pytest.approx(
        numerical_gradient, abs=1e-6
    )


def fit_skill_filter(league):
    history = open_games(league.games).history
    games = arrays.to_arrays(history)
    settings = fit_skill_settings(games, np.arange(len(history)), SkillSettings(), 1600)
    return history, settings, filter_skills(games, settings, 1600, create_player_states(120))["chances"]


def test_skill_filter_recovers_form_and_tracks_strength_better_than_rating(league):
    history, settings, probabilities = fit_skill_filter(league)
    truth = league.truth[history["row"]]
    true_gaps = (truth["white_strength"] - truth["black_strength"]).to_numpy()
    filter_gaps = np.log(probabilities[:, 0] / probabilities[:, 2])
    rating_differences = history["white_rating"] - history["black_rating"]
    assert np.corrcoef(true_gaps, filter_gaps)[0, 1] > np.corrcoef(true_gaps, rating_differences)[0, 1] + 0.01
    assert settings.form / settings.s == pytest.approx(80 / 730, rel=0.3)
    no_form_settings = fit_skill_filter(
        halfmove.simulate(games=40_000, players=120, days=120, moves=False, form=0, tilt=0)
    )[1]
    assert no_form_settings.form / no_form_settings.s < 30 / 730


def test_trained_model_beats_curve_on_later_games(league, model):
    comparison = halfmove.forecast.score(league.games, model=model, since=SPLIT_DATE).comparison
    assert comparison.gains[CURVE_LABEL].low > 0
    assert comparison.model.calibration_error.value < 0.02


@pytest.mark.parametrize("ratings_are", ["pre", "post"])
def test_score_ignores_current_result_and_later_games(league, model, ratings_are):
    games = league.games.sort("started_at", maintain_order=True)
    cutoff = 30_000
    games = games.with_columns(white_rating_diff=None, black_rating_diff=None) if ratings_are == "post" else games
    is_later = pl.int_range(pl.len()) >= cutoff
    is_rating_changed = pl.int_range(pl.len()) >= cutoff + (ratings_are == "pre")
    modified_games = games.with_columns(
        result=pl.when(is_later).then(pl.lit("1/2-1/2")).otherwise("result"),
        white_elo=pl.when(is_rating_changed).then(pl.col("white_elo") + 50).otherwise("white_elo"),
        white=pl.when(pl.int_range(pl.len()) > cutoff + 99).then("a newcomer " + pl.col("white")).otherwise("white"),
    )
    original, modified = (
        predict_probabilities(frame, model, ratings_are=ratings_are) for frame in (games, modified_games)
    )
    assert np.array_equal(original[: cutoff + 1], modified[: cutoff + 1])
    assert not np.allclose(original[cutoff + 1 :], modified[cutoff + 1 :])


def test_score_is_independent_of_batch_size(league, model, monkeypatch):
    expected = predict_probabilities(league.games, model, since=SPLIT_DATE)
    monkeypatch.setattr(arrays, "_BATCH_GAME_COUNT", 7_001)
    assert np.array_equal(predict_probabilities(league.games, model, since=SPLIT_DATE), expected)


def test_saved_model_reproduces_forecasts_and_stores_no_names(league, model):
    trained_model = halfmove.forecast.train(league.games, until=SPLIT_DATE)
    assert predict_probabilities(league.games, trained_model) == pytest.approx(
        predict_probabilities(league.games, model)
    )
    assert not any(b"sim-" in file.read_bytes() for file in model.iterdir())


def test_train_falls_back_to_curve_with_few_games(league):
    club_games = league.games.head(200)
    trained_model = halfmove.forecast.train(club_games)
    assert trained_model.card.details["scales"]["lichess"]["stage"] == "curve"
    assert abs(halfmove.forecast.score(league.games, model=trained_model).comparison.gains[CURVE_LABEL].value) < 0.01


def test_train_forecasts_unrated_games_from_results(league):
    unrated_games = league.games.head(8_000).with_columns(white_elo=None, black_elo=None)
    trained_model = halfmove.forecast.train(unrated_games, until="2024-01-18")
    assert (
        halfmove.forecast.score(unrated_games, model=trained_model, since="2024-01-18")
        .comparison.gains[CURVE_LABEL]
        .low
        > 0
    )


def test_score_forecasts_new_players_unknown_players_and_unfinished_games(tmp_path, model, run):
    games = [
        format_game("*", Result="*", White="=x", WhiteElo=1900, BlackElo=1500),
        format_game(White="?", Black="?"),
        format_game(Black="a"),
    ]
    run("forecast", "score", write_games(tmp_path / "games.pgn", *games), "--model", model, "-o", tmp_path / "p.csv")
    table = pl.read_csv(tmp_path / "p.csv")
    assert table.columns[:7] == ["event", "round", "white", "black", *PROBABILITY_COLUMNS]
    assert table.select(pl.sum_horizontal(PROBABILITY_COLUMNS)).to_series().to_list() == pytest.approx([1, 1, 1])
    assert (table["white"][0], table["p_white"][0] > 0.7) == ("'=x", True)


def test_predict_accepts_names_or_ratings(league, model):
    white, black = league.games.select("white", "black").row(-1)
    name_prediction = halfmove.forecast.predict(white.upper(), black, league.games, model=model)
    assert (name_prediction.white, name_prediction.p_white + name_prediction.p_draw + name_prediction.p_black) == (
        white,
        pytest.approx(1),
    )
    assert (sum(name_prediction.reasons.values()) > 0) == (name_prediction.p_white > name_prediction.p_black)
    rating_prediction = halfmove.forecast.predict(1800, 1600, model=model)
    assert rating_prediction.reasons["the rating gap"] == pytest.approx(200)
    assert halfmove.forecast.predict(white, 400, league.games, model=model).p_white > 0.8
    with pytest.raises(halfmove.HalfmoveError, match="Pass `games`"):
        halfmove.forecast.predict(white, 1600, model=model)


def test_predict_uses_last_account_of_merged_player(league, model):
    white, black = league.games.select("white", "black").row(-1)
    is_late = pl.int_range(pl.len()) > 0.7 * pl.len()
    games = league.games.filter(speed=league.games["speed"][-1]).with_columns(
        pl.when(is_late, pl.col(side) == white).then(pl.lit("new")).otherwise(side).alias(side)
        for side in ("white", "black")
    )
    separate_prediction = halfmove.forecast.predict("new", black, games, model=model)
    merged_prediction = halfmove.forecast.predict(white, black, games, model=model, same_person=[white, "new"])
    assert separate_prediction.reasons["earlier meetings"] != 0
    assert (merged_prediction.white_rating, merged_prediction.p_white) == (
        separate_prediction.white_rating,
        pytest.approx(separate_prediction.p_white),
    )


def test_predict_command_uses_default_model_and_logs_training_data(run):
    completed_process = run("forecast", "predict", 1700, 1500, "--json")
    assert 0.6 < json.loads(completed_process.stdout)["p_white"] < 0.8
    assert "trained on" in completed_process.stderr[0]
    assert sum(file.stat().st_size for file in SHIPPED_MODELS_DIRECTORY.rglob("*")) < 25e6


def make_high_draw_games(game_count=3000):
    """Return games in which a third of those between equals are drawn, and their true probabilities."""
    rng = np.random.default_rng(0)
    white, black = rng.normal(2000, 150, (2, game_count)).round().astype(int)
    true_probabilities = Curve(600, 1.0).probabilities(white - black)
    result = np.array(["1-0", "1/2-1/2", "0-1"])[rng.multinomial(1, true_probabilities).argmax(axis=1)]
    games = pl.DataFrame({"white": None, "black": None, "white_elo": white, "black_elo": black, "result": result})
    return games.with_columns(
        date=pl.date(2026, 1, 1) + pl.duration(days=pl.int_range(pl.len()) // 10)
    ), true_probabilities


@pytest.mark.parametrize(("since", "first_index"), [(None, 0), ("2026-04-11", 1000)])
def test_score_refits_baseline_curve_to_scored_games(since, first_index):
    games, true_probabilities = make_high_draw_games()
    outcomes = games["result"].replace_strict({"1-0": 0, "1/2-1/2": 1, "0-1": 2}).to_numpy()
    comparison = halfmove.forecast.score(games, since=since).comparison
    optimal_loss = -np.log(true_probabilities[np.arange(len(games)), outcomes])[first_index:].mean()
    assert comparison.scores[CURVE_LABEL].log_loss.value == pytest.approx(optimal_loss, abs=0.01)
    default_model = halfmove.forecast.load_model()
    non_adaptive_model = replace(
        default_model, card=replace(default_model.card, details=default_model.card.details | {"adapts": False})
    )
    comparison = halfmove.forecast.score(games, since=since, model=non_adaptive_model).comparison
    assert comparison.gains[CURVE_LABEL].high < -0.01
    assert "worse by" in next(
        line for line in format_view_lines(build_view(comparison)) if line.strip().startswith(CURVE_LABEL)
    )


def test_refit_baselines_ignores_current_and_later_games():
    def predict_with_curve(games):
        history = open_games(games).history
        rows = np.arange(len(games))
        forecasts = predict_games(halfmove.forecast.load_model(), history, rows)
        return refit_baselines(forecasts, history, rows).predict_with_baselines()[CURVE_LABEL]

    # the last game before a refit
    games = make_high_draw_games(1000)[0]
    cutoff = 399
    modified_games = games.with_columns(result=pl.when(pl.int_range(pl.len()) >= cutoff).then(None).otherwise("result"))
    original = predict_with_curve(games)
    modified = predict_with_curve(modified_games.with_columns(pl.col("result").fill_null("0-1")))
    assert np.array_equal(original[: cutoff + 1], modified[: cutoff + 1])
    assert not np.allclose(original[cutoff + 1 :], modified[cutoff + 1 :])


def test_score_labels_training_curve_when_refit_is_impossible():
    assert halfmove.forecast.score(make_high_draw_games(40)[0]).comparison.gains.keys() == {
        TRAINING_CURVE_LABEL,
        ELO_LABEL,
        SHARES_LABEL,
    }


def test_score_counts_games_without_history(tmp_path, run):
    pairs = [("a", "b"), ("b", "a"), ("a", "c"), ("c", "b")]
    games = write_games(
        tmp_path / "games.pgn",
        *(format_game(White=white, Black=black, Round=index + 1) for index, (white, black) in enumerate(pairs)),
    )
    assert halfmove.forecast.score(games).without_history == 2
    assert "In 2 of them a player has no earlier game" in run("forecast", "score", games).stdout


def test_head_to_head_record_survives_millions_of_other_pairs(monkeypatch):
    monkeypatch.setattr(record, "_SORT_BATCH_SIZE", 1_000_000)
    rematch_history = open_games(
        pl.DataFrame({"white": ["a", "a", "b"], "black": ["b", "b", "a"], "result": "1-0"})
    ).history
    index = pl.int_range(2_200_000, dtype=pl.UInt32, eager=True)
    other_games = rematch_history[np.zeros(len(index), int)].with_columns(
        white=2 + index % 1500, black=1502 + index // 1500
    )
    history = pl.concat([rematch_history.head(2), other_games, rematch_history.tail(1)])
    records = record.create_record_state(arrays.count_player_ids(history), record.find_rematches(history))
    assert len(records.pair_states) == 1
    for batch_slice, games in arrays.iter_array_batches(history):
        requested_mask = np.arange(len(history))[batch_slice] == len(history) - 1
        last_records = record.compute_pre_game_records(
            games, np.full((len(requested_mask), 3), 1 / 3), requested_mask, records
        )
    assert last_records["head_to_head"][0] == pytest.approx(np.array([-2, 2]) / (2 + record._PAIR_PRIOR))


def test_predict_uses_curve_of_requested_speed(caplog):
    rng = np.random.default_rng(0)
    speed = np.tile(["bullet", "rapid"], 450)
    draw_mask = rng.random(900) < np.where(speed == "rapid", 0.4, 0.05)
    result = np.where(draw_mask, "1/2-1/2", rng.choice(["1-0", "0-1"], 900))
    games = pl.DataFrame({"white": "a", "black": "b", "white_elo": 1500, "black_elo": 1500, "result": result})
    trained_model = halfmove.forecast.train(games.with_columns(speed=speed))
    draw_probabilities = [
        halfmove.forecast.predict(1500, 1500, model=trained_model, speed=speed_name).p_draw
        for speed_name in ("bullet", "rapid")
    ]
    assert draw_probabilities == pytest.approx([0.05, 0.4], abs=0.05)
    halfmove.forecast.predict(1500, 1500, model=trained_model, speed="classical")
    assert "no curve for classical" in caplog.text
    with pytest.raises(halfmove.HalfmoveError, match="Give one speed"):
        halfmove.forecast.predict(1500, 1500, speed="bullet,rapid")


def test_predict_defaults_to_lichess_scale(run):
    default, bullet, rapid = (halfmove.forecast.predict(1500, 1500, speed=speed) for speed in (None, "bullet", "rapid"))
    assert default.scale == "lichess"
    assert 0.025 < min(bullet.p_draw, default.p_draw) < rapid.p_draw < 0.06
    assert halfmove.forecast.predict(2500, 2500, scale="chesscom").p_draw > 0.08
    assert halfmove.lm.sample(plies=1).scale == "lichess"
    assert "1500 in chess.com ratings" in run("lm", "sample", "--plies", 1, "--scale", "chesscom").stderr[-1]


def test_predict_from_ratings_imports_no_kernels_or_trees():
    program = "import sys, halfmove; halfmove.forecast.predict(1700, 1500); print(*sys.modules)"
    module_names = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout.split()
    assert not {"numba", "lightgbm", "sklearn", "scipy.optimize"} & set(module_names)


def test_predict_from_ratings_matches_score_for_new_players(model):
    game = pl.DataFrame({"white": "a", "black": "b", "result": None, "white_elo": 1800, "black_elo": 1650})
    prediction = halfmove.forecast.predict(1800, 1650, model=model)
    assert predict_probabilities(game, model)[0] == pytest.approx(
        [prediction.p_white, prediction.p_draw, prediction.p_black], abs=1e-6
    )


def test_missing_libomp_fails_only_tree_models_with_install_hint(tmp_path):
    (tmp_path / "lightgbm.py").write_text("raise OSError('dlopen: Library not loaded: @rpath/libomp.dylib\\n  more')")
    program = """
import polars as pl, halfmove, halfmove.live, halfmove.replications.lightgbm.view
print(halfmove.forecast.predict(1700, 1500).p_white > 0.5)
games = pl.DataFrame({"white": ["a", "b"], "black": ["b", "a"], "result": "1-0"})
try:
    halfmove.forecast.score(games)
except halfmove.HalfmoveError as error:
    print(error)
"""
    paths = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    completed_process = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True
    )
    assert completed_process.stdout.splitlines() == [
        "True",
        "This needs LightGBM, which cannot load without libomp. Run `brew install libomp`, then try again.",
    ], completed_process.stderr


def test_tune_is_no_worse_than_default_settings_on_validation(league):
    tuned = halfmove.forecast.tune(league.games.head(6_000), trials=4)
    assert tuned.validation_log_loss <= tuned.usual_validation_log_loss
    assert tuned.model.card.details["settings"] == tuned.settings
    assert tuned.comparison.model.count == tuned.test.games


def test_sample_settings_is_seeded_and_covers_the_search_space():
    candidates = sample_settings(19, seed=0)
    assert candidates == sample_settings(19, seed=0) != sample_settings(19, seed=1)
    assert sample_settings(0, seed=-1) == []
    leaf_counts = [candidate.leaves for candidate in candidates]
    assert {type(count) for count in leaf_counts} == {int}
    assert 3 <= min(leaf_counts) <= 4 and 45 <= max(leaf_counts) <= 64
    assert np.median([candidate.l2 for candidate in candidates]) == pytest.approx(1000**0.5, rel=0.6)


@pytest.mark.parametrize(
    "run_study",
    [
        lambda games: halfmove.forecast.evaluate(open_games(games)),
        lambda games: halfmove.forecast.tune(games, trials=2),
    ],
    ids=["evaluate", "tune"],
)
def test_game_without_result_changes_no_score(league, run_study):
    games = league.games.head(3_000)
    unfinished = games.tail(1).with_columns(result=None, game_id=None, white=pl.lit("new"), black=pl.lit("other"))
    with_unfinished = pl.concat([games, unfinished], how="vertical_relaxed")
    assert open_games(with_unfinished).history["outcome"].null_count() == 1
    assert run_study(with_unfinished).comparison.model.log_loss == run_study(games).comparison.model.log_loss


def test_model_directory_rejects_foreign_damaged_and_newer_files(tmp_path, league, model):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(halfmove.HalfmoveError, match="something other than a halfmove model"):
        halfmove.forecast.train(league.games, tmp_path)
    for _ in range(2):
        halfmove.forecast.load_model(model).save(tmp_path / "copy")
    (tmp_path / "copy/lichess.json").write_text("{}")
    with pytest.raises(halfmove.HalfmoveError, match="is damaged"):
        halfmove.forecast.load_model(tmp_path / "copy")
    (tmp_path / "copy/card.json").write_text('{"format_version": 9}')
    with pytest.raises(halfmove.HalfmoveError, match="format version 9"):
        halfmove.forecast.load_model(tmp_path / "copy")

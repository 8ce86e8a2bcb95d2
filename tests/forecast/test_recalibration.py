import datetime
from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest
from scipy.special import rel_entr

import halfmove
from halfmove.forecast.model import RecalibrationSettings
from halfmove.forecast.recalibration import recalibrate_probabilities, select_evidence_rows
from halfmove.forecast.result import CURVE_LABEL
from halfmove.games.loading import open_games
from halfmove.odds.curve import Curve

PROBABILITY_COLUMNS = ["p_white", "p_draw", "p_black"]


def make_engine_games(game_count=1200, draw_rate=0.6, event=None):
    """Return a pool unlike the training games: ratings near 3,400, many draws and few Black wins."""
    rng = np.random.default_rng(0)
    white = rng.integers(40, size=game_count)
    black = (white + rng.integers(1, 40, size=game_count)) % 40
    game_indices = np.arange(game_count)
    games = pl.DataFrame({"white": white.astype(str), "black": black.astype(str), "event": event})
    return games.with_columns(
        white_elo=3400 + white,
        black_elo=3400 + black,
        result=rng.choice(
            ["1-0", "1/2-1/2", "0-1"], game_count, p=[0.7 * (1 - draw_rate), draw_rate, 0.3 * (1 - draw_rate)]
        ),
        date=pl.lit(datetime.date(2030, 1, 1)) + pl.duration(days=pl.Series(game_indices // 20)),
        round=(1 + game_indices // 20).astype(str),
    )


def predict_probabilities(games, **options):
    return halfmove.forecast.score(games, **options).predictions.select(PROBABILITY_COLUMNS).to_numpy()


def test_score_adapts_default_model_to_unseen_pool(caplog):
    scored = halfmove.forecast.score(make_engine_games())
    assert scored.predictions.select(PROBABILITY_COLUMNS).tail(200).mean().row(0) == pytest.approx(
        (0.28, 0.6, 0.12), abs=0.04
    )
    assert scored.comparison.gains[CURVE_LABEL].low > 0
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_recalibration_ignores_same_and_later_rounds():
    games = make_engine_games(200, event="Cup").with_columns(
        white=pl.format("w{}", pl.int_range(200)), black=pl.format("b{}", pl.int_range(200))
    )
    modified_games = games.with_columns(
        result=pl.when(pl.int_range(200) >= 100).then(pl.lit("0-1")).otherwise("result")
    )
    original = predict_probabilities(games)
    modified = predict_probabilities(modified_games)
    assert np.array_equal(original[:120], modified[:120]) and (modified[120:, 2] > original[120:, 2]).all()


def test_recalibration_ignores_games_possibly_in_progress():
    start = pl.lit(datetime.datetime(2030, 1, 1, tzinfo=datetime.UTC)) + pl.duration(minutes=50 * pl.int_range(6))
    games = (
        make_engine_games(6)
        .drop("round")
        .with_columns(
            started_at=start, white=pl.format("w{}", pl.int_range(6)), black=pl.format("b{}", pl.int_range(6))
        )
    )
    after_wins, after_losses = (
        predict_probabilities(games.with_columns(result=pl.lit(result))) for result in ("1-0", "0-1")
    )
    assert (after_wins != after_losses).any(axis=1).tolist() == [False, False, False, True, True, True]


def load_model_with(**details):
    """Return the shipped model with these card details replaced or, if None, removed."""
    model = halfmove.forecast.load_model()
    merged = {name: value for name, value in (model.card.details | details).items() if value is not None}
    return replace(model, card=replace(model.card, details=merged))


def test_score_is_independent_of_selection():
    model = load_model_with(recalibration={"block_size": 100, "shrinkage_sd": 0.5})
    games = make_engine_games(600)
    assert np.array_equal(
        predict_probabilities(games, model=model)[400:], predict_probabilities(games, model=model, since="2030-01-21")
    )


def compute_recalibration_divergence(settings):
    """Return the mean KL divergence that recalibration adds to the true probabilities of 200 identical tournaments."""
    game_count = 100_000
    rng = np.random.default_rng(0)
    ratings = rng.normal(2400, 150, (2, game_count)).astype(np.int16)
    truth = Curve(800, 0.3).probabilities(ratings[0] - ratings[1])
    index = pl.int_range(game_count)
    history = (
        open_games(make_engine_games(1))
        .history[np.zeros(game_count, int)]
        .with_columns(
            white_rating=ratings[0],
            black_rating=ratings[1],
            outcome=rng.multinomial(1, truth).argmax(axis=1),
            event=index // 500,
            round=index % 500 // 50 + 1,
            time=pl.col("time") + pl.duration(days=3 * (index // 500)),
        )
    )
    actual = truth.copy()
    evidence = select_evidence_rows(history, history["scale"][0], game_count, settings.block_size)
    recalibrate_probabilities(history, np.arange(game_count), actual, evidence, settings)
    return rel_entr(truth, actual).sum(axis=1).mean()


def test_recalibration_preserves_calibrated_probabilities():
    assert compute_recalibration_divergence(RecalibrationSettings()) < 0.0002
    assert compute_recalibration_divergence(RecalibrationSettings(shrinkage_sd=0)) > 0.0008


def test_trained_and_shipped_models_use_default_recalibration_settings():
    for model in (halfmove.forecast.load_model(), halfmove.forecast.train(make_engine_games(100))):
        assert model.card.details["recalibration"] == asdict(RecalibrationSettings())


def test_card_without_recalibration_settings_applies_no_shrinkage():
    games = make_engine_games(600)
    actual = predict_probabilities(games, model=load_model_with(recalibration=None))
    expected = predict_probabilities(
        games, model=load_model_with(recalibration={"block_size": 10_000, "shrinkage_sd": 0})
    )
    assert np.array_equal(actual, expected)
    assert not np.array_equal(actual, predict_probabilities(games))


def test_load_model_rejects_invalid_recalibration_settings(tmp_path):
    load_model_with(recalibration={"block_size": 0}).save(tmp_path / "model")
    with pytest.raises(halfmove.HalfmoveError, match="is damaged"):
        halfmove.forecast.load_model(tmp_path / "model")


def test_recalibration_learns_draw_rate_per_tournament():
    low_draw_games = make_engine_games(400, 0.1, "Sharp")
    high_draw_games = make_engine_games(400, 0.7, "Dull")
    predictions = halfmove.forecast.score(pl.concat([low_draw_games, high_draw_games])).predictions.tail(80)
    assert predictions.filter(event="Dull")["p_draw"].mean() > predictions.filter(event="Sharp")["p_draw"].mean() + 0.3


def test_predict_draw_probability_rises_with_rating_and_time_control():
    def get_draw_probability(rating, speed):
        draw_probability = halfmove.odds.game((rating, rating), scale="other", speed=speed).p_draw
        assert halfmove.forecast.predict(rating, rating, scale="other", speed=speed).p_draw == pytest.approx(
            draw_probability, abs=0.01
        )
        return draw_probability

    assert (
        get_draw_probability(2700, None) > get_draw_probability(1900, None) + 0.1
        and get_draw_probability(2400, None) > get_draw_probability(2400, "blitz") + 0.1
    )

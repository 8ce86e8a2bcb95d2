import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove.position.position_batch import build_position_batch
from halfmove.replications.lstm.features import PADDING_ID, RARE_ID, Vocabulary, to_san_sequences
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError


@pytest.fixture(scope="module")
def lstm():
    pytest.importorskip("torch")
    from halfmove.replications.lstm import model as lstm

    return lstm


@pytest.fixture(scope="module")
def tiny_settings(lstm):
    return lstm.LstmSettings(widths=(12, 8), batch=16, learning_rate=0.02, embedding=8, cut=6)


@pytest.fixture(scope="module")
def league():
    return halfmove.simulate(games=600, players=30, seed=1).games.filter(pl.col("plies") > 12)


@pytest.fixture(scope="module")
def games(league):
    """Every fifth game is drawn. Otherwise the first move decides: White wins with the earlier half of the alphabet."""
    first_moves = to_san_sequences(league).list.first()
    decisive_result = (
        pl.when(first_moves <= first_moves.sort()[len(first_moves) // 2]).then(pl.lit("1-0")).otherwise(pl.lit("0-1"))
    )
    result = pl.when(pl.int_range(pl.len()) % 5 == 0).then(pl.lit("1/2-1/2")).otherwise(decisive_result)
    return league.with_columns(result=result, level=1500.0, scale=0, p_white=0.5, p_draw=0.1, p_black=0.4)


def train_model(lstm, games, settings, seed=0, epochs=1):
    trainer = lstm.LstmTrainer(games, settings, seed)
    for _ in range(epochs):
        trainer.train_epoch()
    return trainer.model


@pytest.fixture(scope="module")
def model(lstm, games, tiny_settings):
    return train_model(lstm, games.head(400), tiny_settings, epochs=5)


def predict_at_plies(model, games, *plies):
    return model.predict_probabilities(
        games, build_position_batch(games, lambda game, ply, length: np.isin(ply, plies))
    )


def test_vocabulary_encodes_and_pads_sequences():
    vocabulary = Vocabulary.from_sequences(pl.Series([["e4", "e5"]] * 3 + [["a3"]]))
    assert vocabulary.tokens == ("e4", "e5")
    sequences = vocabulary.encode_sequences(pl.Series([[], ["e5", "a3", "e4"], None, ["e4"]], dtype=pl.List(pl.String)))
    rows = np.array([1, 2, 3])
    e4 = 2
    e5 = 3
    right_padded, left_padded = (
        sequences.to_padded_matrix(rows, np.array([2, 0, 1]), 3, pad_left=pad_left).tolist()
        for pad_left in (False, True)
    )
    assert right_padded == [[e5, RARE_ID, PADDING_ID], [PADDING_ID] * 3, [e4, PADDING_ID, PADDING_ID]]
    assert left_padded == [[PADDING_ID, e5, RARE_ID], [PADDING_ID] * 3, [PADDING_ID, PADDING_ID, e4]]


@pytest.mark.parametrize("changes", [{}, {"padding": "before"}, {"padding": "after"}, {"every_ply": True}])
def test_both_heads_learn_synthetic_rule(lstm, games, tiny_settings, changes):
    model = train_model(lstm, games.head(400), replace(tiny_settings, **changes), epochs=5)
    test_games = games.slice(400).filter(pl.col("result") != "1/2-1/2")
    white_won = (test_games["result"] == "1-0").to_numpy()
    probabilities = predict_at_plies(model, test_games, 5)
    assert 0.2 < white_won.mean() < 0.8
    assert (
        (model.compute_cutoff_logits(model.vocabulary.encode_sequences(to_san_sequences(test_games)), 6) > 0)
        == white_won
    ).mean() > 0.9
    assert ((probabilities[:, 0] > probabilities[:, 2]) == white_won).mean() > 0.9


def test_predict_probabilities_ignores_later_moves_and_result(model, games):
    full_games = games.head(30)
    truncated_games = full_games.with_columns(pl.col("moves").list.head(9), plies=9, result=None).with_columns(
        pl.col("clocks", "evals_cp", "evals_mate").list.head(9)
    )
    positions = build_position_batch(full_games, lambda game, ply, length: ply <= length)
    probabilities = model.predict_probabilities(full_games, positions)
    assert np.allclose(
        probabilities[positions.ply <= 9], predict_at_plies(model, truncated_games, *range(10)), atol=1e-5
    )
    assert not np.allclose(probabilities[positions.ply == 9], probabilities[positions.ply == 10], atol=1e-5)


def test_predict_probabilities_uses_training_draw_frequency(model, games):
    probabilities = predict_at_plies(model, games.head(20), 0, 3, 12)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert np.allclose(probabilities[:, 1], 0.2, atol=0.005)
    assert predict_at_plies(model, games.head(3)).shape == (0, 3)


def test_white_wins_is_independent_of_batching(lstm, model, games, monkeypatch):
    line = to_san_sequences(games.head(1))[0].to_list()
    lines = [line[:3], [], line[:11], ["Qa1xh8"], line[:1]]
    batched = model.predict_white_win(lines)
    assert np.allclose(batched, [model.predict_white_win([sequence])[0] for sequence in lines], atol=1e-5)
    assert np.allclose(
        model.add_draw_probability(batched[[1, 4, 0, 2]]), predict_at_plies(model, games.head(1), 0, 1, 3, 11)
    )
    assert len(model.predict_white_win([])) == 0
    monkeypatch.setattr(lstm, "_PLIES_PER_BATCH", 4)
    assert np.allclose(model.predict_white_win(lines), batched, atol=1e-5)


def test_training_is_deterministic_for_a_seed(lstm, games, tiny_settings):
    first, repeated, other_seed = (
        train_model(lstm, games.head(60), tiny_settings, seed).to_files() for seed in (3, 3, 4)
    )
    assert first == repeated != other_seed


def test_live_train_saves_and_reloads_lstm_recipe(lstm, league, tmp_path):
    trained_model = halfmove.live.train(league, tmp_path / "model", recipe="lstm")
    run_statistics = trained_model.card.details["lstm"]
    assert run_statistics["games_seen"] == run_statistics["decisive_games"] < trained_model.card.games
    assert (tmp_path / "model" / "lstm.safetensors").is_file()
    expected, actual = (
        halfmove.live.score(league.tail(10), model=model_or_path).predictions
        for model_or_path in (trained_model, tmp_path / "model")
    )
    assert len(expected) and expected.equals(actual)


def test_from_files_rejects_mismatched_weights(lstm, model):
    files = model.to_files()
    truncated_vocabulary = json.dumps(json.loads(files["lstm.json"]) | {"words": ["e4"]}).encode()
    for corrupted_files in {"lstm.safetensors": b"not weights"}, {"lstm.json": truncated_vocabulary}:
        with pytest.raises(ValueError, match="do not fit"):
            lstm.LstmModel.from_files(files | corrupted_files)


def test_fit_lstm_stops_at_time_limit(lstm, games):
    _, run_statistics = lstm.fit_lstm(games, "small", 1e-12, 0)
    assert run_statistics["games_seen"] == lstm.SETTINGS_BY_SIZE["small"].batch < run_statistics["decisive_games"]


def test_fit_lstm_rejects_invalid_arguments(lstm, games):
    with pytest.raises(HalfmoveError, match="Choose small or full"):
        lstm.fit_lstm(games, "huge", None, 0)
    with pytest.raises(HalfmoveError, match="more than 0"):
        lstm.fit_lstm(games, "small", 0, 0)
    with pytest.raises(TooFewGamesError, match="decisive games, and found 0"):
        lstm.fit_lstm(games.with_columns(result=pl.lit("1/2-1/2")), "small", None, 0)


def test_live_train_without_torch_prints_install_hint(tmp_path):
    halfmove.simulate(tmp_path / "games.pgn", games=200, players=20)
    program = (
        "import runpy, sys\n"
        "class Absent:\n"
        "    def find_spec(self, name, *rest):\n"
        "        if name == 'torch':\n"
        "            raise ModuleNotFoundError(name, name=name)\n"
        "sys.meta_path.insert(0, Absent())\n"
        "runpy.run_module('halfmove', run_name='__main__')"
    )
    command = [sys.executable, "-c", program, "live", "train", "games.pgn", "--recipe", "lstm", "-o", "model"]
    completed_process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert completed_process.returncode != 0
    assert 'pip install ".[neural]"' in completed_process.stderr and "Traceback" not in completed_process.stderr
    assert not (tmp_path / "model").exists()


def test_main_reports_no_leaked_objects_after_using_torch():
    program = (
        "import runpy, torch\n"
        "torch.optim.Adam([torch.zeros(1, requires_grad=True)])\n"
        "runpy.run_module('halfmove', run_name='__main__')"
    )
    completed_process = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True)
    assert (completed_process.returncode, completed_process.stderr) == (0, "")

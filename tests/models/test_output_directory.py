"""Training never replaces a model of another kind."""

from dataclasses import replace

import pytest

import halfmove
from halfmove.models.storage import Card, save_model
from tests.samples import format_game, write_games

CARD = Card("strength", "trees", "a club", 1, None, None, 0)


def test_save_model_refuses_another_kind(tmp_path):
    save_model(tmp_path / "model", CARD, {"weights": b"first"})
    with pytest.raises(halfmove.HalfmoveError, match="kind 'strength'"):
        save_model(tmp_path / "model", replace(CARD, kind="live"), {"weights": b"second"})
    assert (tmp_path / "model" / "weights").read_bytes() == b"first"


@pytest.mark.parametrize(
    ("study", "function_name"),
    [
        ("forecast", "train"),
        ("forecast", "tune"),
        ("live", "train"),
        ("style", "train"),
        ("tokenizer", "train"),
        ("lm", "train"),
    ],
)
def test_train_checks_output_directory_before_training(tmp_path, study, function_name):
    if study in ("tokenizer", "lm"):
        pytest.importorskip("torch" if study == "lm" else "tokenizers")
    save_model(tmp_path / "model", CARD, {"weights": b"first"})
    games = write_games(tmp_path / "games.pgn", format_game())  # too few to train on, which would be another error
    with pytest.raises(halfmove.HalfmoveError, match="kind 'strength'"):
        getattr(getattr(halfmove, study), function_name)(games, output=tmp_path / "model")

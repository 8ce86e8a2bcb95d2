"""Stores and models that a release saved must open completely and predict as they did."""

import json
import shutil
from pathlib import Path

import pytest

import halfmove
from halfmove.games import store
from halfmove.models import storage
from tests.released.make import compute_predictions
from tests.samples import format_game, write_games

VERSIONS = sorted((Path(__file__).parent / "released").glob("format-*"))
MODELS = [model for version in VERSIONS for model in sorted((version / "models").iterdir())]


def test_current_formats_have_fixtures():
    assert {f"format-{store.FORMAT_VERSION}", f"format-{storage.FORMAT_VERSION}"} <= {
        version.name for version in VERSIONS
    }


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_released_store_opens_completely_and_accepts_more_games(version, tmp_path):
    copy = shutil.copytree(version / "store", tmp_path / "store")
    halfmove.export(copy, tmp_path / "games.jsonl")
    actual, expected = (
        [*map(json.loads, (directory / "games.jsonl").read_bytes().splitlines())] for directory in (tmp_path, version)
    )
    assert [{name: game[name] for name in expected[0]} for game in actual] == expected
    assert halfmove.info(copy).rejected == 1

    exported_path = tmp_path / "again.pgn"
    halfmove.export(copy, exported_path)
    halfmove.ingest([exported_path, write_games(tmp_path / "new.pgn", format_game())], copy)
    summary = halfmove.info(copy)
    assert (summary.games, summary.duplicates) == (len(expected) + 1, len(expected))


@pytest.mark.parametrize("model", MODELS, ids=lambda path: f"{path.parents[1].name}-{path.name}")
def test_released_model_predicts_as_recorded(model):
    if model.name in ("live-lstm", "lm-text", "tokenizer-bpe"):
        pytest.importorskip("torch")
    version = model.parents[1]
    expected = json.loads((version / "answers.json").read_bytes())[model.name]
    assert len(set(expected)) > 2
    assert compute_predictions(model, version / "store") == pytest.approx(expected, abs=1e-3)

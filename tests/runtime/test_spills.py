"""Spilled rows equal in-memory rows, also after an interruption."""

import gc

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import halfmove
from halfmove.live import scoring as live_scoring
from halfmove.lm import scoring as lm_scoring
from halfmove.runtime import memory_maps, spills


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    directory = tmp_path_factory.mktemp("league")
    halfmove.simulate(directory / "league.pgn", games=120, players=8, days=20)
    return halfmove.ingest(directory / "league.pgn", directory / "store").store


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "halfmove-cache"


def make_counting_job(start_indices, stop_at=None):
    def generate_frames(start_index):
        start_indices.append(start_index)
        for task in range(start_index, 6):
            if task == stop_at:
                raise KeyboardInterrupt
            yield pl.DataFrame({"task": [task]})

    return generate_frames


@pytest.mark.parametrize(
    ("content_key", "job_key", "expected_start"), [("games", "same", 4), ("games", "other", 0), ("other", "same", 0)]
)
def test_run_with_spilling_resumes_only_identical_job(monkeypatch, content_key, job_key, expected_start):
    monkeypatch.setattr(spills, "MAX_BUFFERED_BYTES", 0)
    start_indices = []
    with pytest.raises(KeyboardInterrupt):
        spills.run_with_spilling("games", "same", make_counting_job(start_indices, stop_at=4))
    rows = spills.run_with_spilling(content_key, job_key, make_counting_job(start_indices))
    assert start_indices == [0, expected_start]
    assert rows.scan().collect()["task"].to_list() == list(range(6))


def test_spilled_rows_deletes_files_when_collected(monkeypatch, cache):
    monkeypatch.setattr(spills, "MAX_BUFFERED_BYTES", 0)
    rows = spills.run_with_spilling("games", "same", make_counting_job([]))
    assert len(list(cache.rglob("*.parquet"))) == len(rows) == 6
    del rows
    gc.collect()
    assert not list(cache.rglob("*.parquet"))


@pytest.mark.parametrize(
    ("study", "module", "task"), [("live", live_scoring, "_predict_batch"), ("lm", lm_scoring, "_predict_games")]
)
def test_score_resumes_to_same_result_after_interruption(store, tmp_path, monkeypatch, study, module, task):
    score = getattr(halfmove, study).score
    run_task = getattr(module, task)
    calls = []
    uninterrupted = score(store, tmp_path / "whole.csv")
    for name in "halfmove.live.model.GAMES_PER_BATCH", "halfmove.live.scoring.GAMES_PER_BATCH":
        monkeypatch.setattr(name, 10)
    monkeypatch.setattr(lm_scoring, "_BATCH_GAMES", 10)
    monkeypatch.setattr(spills, "MAX_BUFFERED_BYTES", 0)

    def run_or_interrupt(*arguments):
        calls.append(None)
        if len(calls) >= 8:
            raise KeyboardInterrupt
        return run_task(*arguments)

    monkeypatch.setattr(module, task, run_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        score(store, tmp_path / "resumed.csv")
    assert not (tmp_path / "resumed.csv").exists()
    calls.clear()
    monkeypatch.setattr(module, task, lambda *arguments: (calls.append(None), run_task(*arguments))[1])
    resumed = score(store, tmp_path / "resumed.csv")
    assert 0 < len(calls) < 12
    assert_frame_equal(resumed.predictions, uninterrupted.predictions, abs_tol=1e-4)
    assert_frame_equal(*(pl.read_csv(tmp_path / name) for name in ("resumed.csv", "whole.csv")), abs_tol=1e-4)


@pytest.mark.parametrize("table", [halfmove.history, halfmove.plies])
def test_lazy_history_and_plies_equal_eager_frames(store, monkeypatch, table):
    expected = table(store, since="2024-01-05")
    monkeypatch.setattr("halfmove.games.history_table._BATCH_GAME_COUNT", 7)
    lazy = table(store, since="2024-01-05", lazy=True)
    predicate = pl.col("game_id") < "M"
    assert_frame_equal(lazy.collect(engine="streaming"), expected)
    assert_frame_equal(lazy.head(20).filter(predicate).collect(), expected.head(20).filter(predicate))
    assert_frame_equal(lazy.filter(predicate).head(20).collect(), expected.filter(predicate).head(20))


def test_memory_mapped_history_equals_in_memory_history(store, monkeypatch, cache):
    def compute_frames():
        return halfmove.history(store), halfmove.forecast.score(store).predictions

    in_memory = compute_frames()
    monkeypatch.setattr(memory_maps, "MAX_ROWS_IN_MEMORY", 10)
    for mapped, expected in zip(compute_frames(), in_memory, strict=True):
        assert_frame_equal(mapped, expected)
    column = pl.Series("rating", [1500, None] * 10, pl.Int16)
    assert memory_maps.memory_map_column(column).equals(column, check_dtypes=True, check_names=True)

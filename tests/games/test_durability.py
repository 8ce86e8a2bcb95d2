import errno
import json
import os
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from polars.testing import assert_frame_equal

import halfmove
from halfmove.formats.containers import streams
from halfmove.games import store
from halfmove.games.ingest import pipeline, update
from halfmove.games.loading import open_games_unchecked
from tests.samples import format_game, write_games

# Ingests in small blocks, and exits abruptly at the nth call that makes a write durable.
CRASHING_INGEST_SCRIPT = """
import itertools, os, sys
import halfmove
from halfmove.formats.containers import streams
from halfmove.games.ingest import pipeline

streams.BLOCK_BYTES, pipeline.PART_BYTES, calls = 20_000, 1, itertools.count(1)
for name in ("replace", "fsync"):
    def fatal(*arguments, real=getattr(os, name)):
        return os._exit(9) if next(calls) == int(sys.argv[1]) else real(*arguments)
    setattr(os, name, fatal)
halfmove.ingest(sys.argv[3:], sys.argv[2])
"""


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(pipeline, "PART_BYTES", 1)


@pytest.fixture
def sources(tmp_path):
    def make_games(numbers):
        return [
            format_game("1. e5 1-0" if number % 100 == 7 else "1. e4 1-0", White=f"p{number}") for number in numbers
        ]

    return [
        write_games(tmp_path / "a.pgn", *make_games(range(1000))),
        write_games(tmp_path / "b.pgn", *make_games(range(1000, 1600))),
    ]


def read_store(directory):
    games = halfmove.load(directory, keep_duplicates=True).drop("game", "origin")
    return games.collect(), (directory / "_rejected.jsonl").read_text()


def assert_same_store(directory, expected_directory):
    (games, rejected) = read_store(directory)
    (expected_games, expected_rejected) = read_store(expected_directory)
    assert_frame_equal(games, expected_games)
    assert rejected == expected_rejected
    assert len(pd.read_parquet(directory)) == len(games)


@pytest.mark.parametrize("crash_call_index", [1, 3, 5, 6, 7, 8, 9, 14, 23, 31])
def test_ingest_resumes_after_crash_without_loss_or_duplicates(tmp_path, sources, small_blocks, crash_call_index):
    halfmove.ingest(sources, tmp_path / "whole")
    completed_process = subprocess.run(
        [sys.executable, "-c", CRASHING_INGEST_SCRIPT, str(crash_call_index), tmp_path / "store", *sources]
    )
    assert completed_process.returncode == 9
    if crash_call_index > 2:  # before that there is no store yet
        with pytest.raises(halfmove.HalfmoveError, match="is unfinished"):
            halfmove.load(tmp_path / "store")
        committed_games = open_games_unchecked(tmp_path / "store").scan().drop("row").collect()
        assert_frame_equal(committed_games, read_store(tmp_path / "whole")[0].head(len(committed_games)))
        assert crash_call_index < 23 or len(committed_games) > 0
    result = halfmove.ingest(sources, tmp_path / "store")
    assert (result.games, result.rejected) == (1584, 16)
    assert_same_store(tmp_path / "store", tmp_path / "whole")


def interrupt_ingest(monkeypatch, commit_count, *arguments, **options):
    remaining_commits = iter(range(commit_count))
    original_commit = update._apply_commit

    def commit(*commit_arguments):
        if next(remaining_commits, None) is None:
            raise KeyboardInterrupt
        original_commit(*commit_arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(update, "_apply_commit", commit)
        halfmove.ingest(*arguments, **options)


def test_unfinished_store_is_rejected_until_suggested_command_runs(tmp_path, sources, monkeypatch, run):
    directory = halfmove.ingest(sources[0], tmp_path / "my store").store
    options = {"player": ["p1001", "p1002"], "same_person": ["p1002", "p1003"], "event": "Club night"}
    interrupt_ingest(monkeypatch, 0, sources[1], directory, **options)
    functions = [halfmove.load, halfmove.history, halfmove.export, halfmove.odds.fit]
    for function in (*functions, lambda games: halfmove.ingest(games, tmp_path / "copy")):
        with pytest.raises(halfmove.HalfmoveError, match=r"is unfinished.*after 990 games"):
            function(directory)
    completed_process = run("info", directory)
    assert "990 games, 991 players so far: unfinished" in completed_process.stdout
    run(*shlex.split(completed_process.stderr[0].partition("Finish it with: halfmove ")[2]))
    assert len(halfmove.load(directory).collect()) == 993
    assert str(tmp_path) not in (directory / "_manifest.json").read_text()


def test_ingest_finishes_store_from_changed_file(tmp_path, sources, small_blocks, monkeypatch):
    interrupt_ingest(monkeypatch, 1, sources[0], tmp_path / "store")
    halfmove.ingest(sources[1], tmp_path / "store")
    assert halfmove.info(tmp_path / "store").unfinished_sources == ("a.pgn",)
    write_games(sources[0], sources[0].read_text(), format_game(White="late"))
    halfmove.ingest(sources[0], tmp_path / "store")
    assert len(halfmove.load(tmp_path / "store").collect()) == 1585


def test_ingest_of_invalid_file_leaves_store_complete(tmp_path, sources):
    directory = halfmove.ingest(sources[0], tmp_path / "store").store
    with pytest.raises(halfmove.HalfmoveError, match="is empty"):
        halfmove.ingest(write_games(tmp_path / "empty.pgn"), directory)
    assert len(halfmove.load(directory).collect()) == 990


def test_ingest_resumes_after_full_disk(tmp_path, sources, small_blocks, monkeypatch):
    halfmove.ingest(sources, tmp_path / "whole")
    remaining_calls = iter(range(17))
    original_fsync = os.fsync

    def fsync(file):
        if next(remaining_calls, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        original_fsync(file)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        halfmove.ingest(sources, tmp_path / "store")
    assert 0 < halfmove.info(tmp_path / "store").games < 1584
    assert halfmove.info(tmp_path / "store").unfinished_sources
    halfmove.ingest(sources, tmp_path / "store")
    assert_same_store(tmp_path / "store", tmp_path / "whole")


@pytest.mark.parametrize("threads", [1, 5])
def test_ingest_is_independent_of_threads_and_block_size(tmp_path, sources, monkeypatch, threads):
    halfmove.ingest(sources, tmp_path / "whole")
    monkeypatch.setattr(streams, "BLOCK_BYTES", 7_001 * threads)
    halfmove.ingest(sources, tmp_path / "store", threads=threads)
    assert_same_store(tmp_path / "store", tmp_path / "whole")


def test_ingest_appends_new_source_and_skips_known_source(tmp_path, sources):
    assert halfmove.ingest(sources[0], tmp_path / "store").added == 990
    first_part_mtime_ns = (tmp_path / "store/part-000000.parquet").stat().st_mtime_ns
    repeat_result = halfmove.ingest(sources[0].rename(tmp_path / "renamed.pgn"), tmp_path / "store")
    assert (repeat_result.added, repeat_result.games, repeat_result.rejected) == (0, 990, 10)
    assert halfmove.ingest(sources[1], tmp_path / "store").total_games == 1584
    assert (tmp_path / "store/part-000000.parquet").stat().st_mtime_ns == first_part_mtime_ns


def test_ingest_limit_reads_only_first_games(tmp_path, sources, small_blocks):
    result = halfmove.ingest(sources[0], tmp_path / "store", limit=300)
    assert (result.games, result.rejected) == (300, 3)
    assert read_store(tmp_path / "store")[0]["white"][-1] == "p302"


def test_ingest_rejects_concurrent_writer(tmp_path, sources, run):
    with store.open_store_for_writing(tmp_path / "store"):
        (line,) = run("ingest", sources[0], "-o", tmp_path / "store", status=1).stderr
    assert "Another halfmove is writing" in line


def test_ingest_rejects_output_that_is_not_a_store(tmp_path, sources):
    original_paths = sorted(tmp_path.iterdir())
    for output in (tmp_path, sources[1]):
        with pytest.raises(halfmove.HalfmoveError, match="not a halfmove store"):
            halfmove.ingest(sources[0], output)
    assert sorted(tmp_path.iterdir()) == original_paths


def test_ingest_rejects_mixing_headers_only_with_full_games(tmp_path, sources):
    halfmove.ingest(sources[0], tmp_path / "store", headers_only=True)
    with pytest.raises(halfmove.HalfmoveError, match="holds headers only"):
        halfmove.ingest(sources[0], tmp_path / "store")


def test_load_rejects_newer_or_damaged_store(tmp_path, sources):
    directory = halfmove.ingest(sources[0], tmp_path / "store").store
    part = directory / "part-000000.parquet"
    manifest = directory / "_manifest.json"
    part.write_bytes(part.read_bytes()[:-50])
    with pytest.raises(halfmove.HalfmoveError, match=r"part-000000\.parquet is damaged"):
        halfmove.load(directory)
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 7}))
    for function in (lambda: halfmove.load(directory), lambda: halfmove.ingest(sources[1], directory)):
        with pytest.raises(halfmove.HalfmoveError, match="format version 7"):
            function()
    assert part.exists()


def test_cache_detects_changed_file_and_clears(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    path = write_games(tmp_path / "games.pgn", format_game(White="x"))
    assert halfmove.load(path).collect()["white"][0] == "x"
    file_stat = path.stat()
    os.utime(write_games(path, format_game(White="y")), ns=(file_stat.st_atime_ns, file_stat.st_mtime_ns))
    assert halfmove.load(path).collect()["white"][0] == "y"
    assert [entry.name for entry in halfmove.cache().entries] == ["games.pgn"] * 2
    assert halfmove.cache(clear=True).bytes > 0
    assert halfmove.cache().entries == ()
    assert path.exists()


def test_export_command_reports_corrupt_part_in_one_line(tmp_path, sources, run):
    part = halfmove.ingest(sources[0], tmp_path / "store").store / "part-000000.parquet"
    data = part.read_bytes()
    part.write_bytes(data[:4] + b"\xff" * 2000 + data[2004:])
    (line,) = run("export", tmp_path / "store", status=1).stderr
    assert "damaged" in line

"""When the cache may be cleared, and when what it holds may be used again."""

import shutil
import subprocess
import sys

import pytest

import halfmove
from halfmove.games.ingest import cache as caching
from tests.samples import format_game, write_games

READER_SCRIPT = """
import sys, halfmove
games = halfmove.load(sys.argv[1])
print("ready", flush=True)
input()
print(len(games.collect()), flush=True)
input()
"""


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))


def test_cache_refuses_to_clear_while_another_process_reads(tmp_path):
    source = write_games(tmp_path / "games.pgn", format_game())
    halfmove.info(source)
    part = tmp_path / "cache/halfmove-cache/downloads/twic1500g.zip.part"
    part.parent.mkdir()
    part.touch()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", READER_SCRIPT, source], **pipes) as reader:
        assert reader.stdout.readline() == "ready\n"
        with pytest.raises(halfmove.HalfmoveError, match="nothing was removed"):
            halfmove.cache(clear=True)
        print(file=reader.stdin, flush=True)
        assert (reader.stdout.readline(), part.exists()) == ("1\n", True)
        reader.kill()
    assert len(halfmove.cache(clear=True).entries) == 2
    assert halfmove.cache().entries == ()


def test_cache_key_changes_with_reader_code(tmp_path, monkeypatch):
    source = write_games(tmp_path / "games.pgn", format_game())
    for name, appended_code, expected_store_count in ("same", "", 1), ("corrected", "# corrected\n", 2):
        halfmove.info(source)
        package_copy = shutil.copytree(
            caching._PACKAGE_DIRECTORY, tmp_path / name, ignore=shutil.ignore_patterns("shipped", "*.pyc")
        )
        with (package_copy / "formats/pgn/reader.py").open("a") as reader:
            reader.write(appended_code)
        monkeypatch.setattr(caching, "_PACKAGE_DIRECTORY", package_copy)
        halfmove.info(source)
        assert len(halfmove.cache().entries) == expected_store_count

"""The cache deletes only the files that it created, wherever HALFMOVE_CACHE points."""

import pytest

import halfmove
from halfmove.runtime import memoization
from halfmove.runtime.cache import CacheKind, get_cache_path, get_cache_root
from tests.samples import format_game, write_games


@pytest.fixture
def user_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path))
    monkeypatch.setattr(memoization, "MAX_CACHE_ENTRIES", 2)
    return tmp_path


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(name)


def list_files(directory):
    return {path for path in directory.rglob("*") if path.is_file() and path.parent.name != "locks"}


def fill_and_clear_cache(games):
    halfmove.info(games)
    for index in range(4):
        memoization.memoize_result("games", index, list)
    assert [entry.kind for entry in halfmove.cache(clear=True).entries] == ["games", "results"]


@pytest.mark.parametrize("subdirectory", ["", "halfmove-cache"])
def test_user_files_survive_eviction_and_clear(user_directory, subdirectory):
    directory = user_directory / subdirectory
    create_files(directory, [f"{kind}/{name}" for kind in CacheKind for name in ("a.csv", "b", "c", "2024/d.pgn")])
    games = write_games(user_directory / "games.pgn", format_game())
    halfmove.ingest(games, directory / "games" / "club")
    expected = list_files(user_directory)
    fill_and_clear_cache(games)
    assert list_files(user_directory) == expected


def test_user_files_named_like_cache_entries_survive(user_directory):
    create_files(user_directory, ["downloads/twic1500g.zip", f"results/{'0' * 32}", f"games/{'0' * 16}/_lock"])
    games = write_games(user_directory / "games.pgn", format_game())
    expected = list_files(user_directory)
    fill_and_clear_cache(games)
    assert list_files(user_directory) == expected


def test_clear_keeps_a_user_file_inside_an_entry(user_directory):
    entry = get_cache_path(CacheKind.DOWNLOADS, "lichess-ann")
    create_files(entry, ["00001.ndjson", "notes.json"])
    assert halfmove.cache(clear=True).bytes == len("00001.ndjson")
    assert list_files(user_directory) == {entry / "notes.json"}


def test_clear_does_not_follow_a_symbolic_link(user_directory):
    create_files(user_directory, ["archive/twic1500g.zip"])
    get_cache_root().mkdir()
    get_cache_path(CacheKind.DOWNLOADS).symlink_to(user_directory / "archive")
    halfmove.cache(clear=True)
    assert (user_directory / "archive/twic1500g.zip").exists()


def test_cache_inside_an_input_directory_is_not_read(user_directory):
    write_games(user_directory / "games.pgn", format_game())
    assert [halfmove.info(user_directory, keep_duplicates=True).games for _ in range(2)] == [1, 1]

"""Expansion of user paths, and atomic replacement of directories."""

import os
from pathlib import Path

import polars as pl
import pytest

import halfmove
from halfmove import HalfmoveError
from halfmove.models.storage import Card, save_model
from halfmove.runtime.atomic_writes import write_directory_atomically
from halfmove.runtime.cache import get_cache_root
from halfmove.runtime.text import format_size
from tests.samples import format_game, write_games

CARD = Card("forecast", "skill", "a club", 1, None, None, 0)


def test_ingest_and_export_expand_tilde(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write_games(tmp_path / "~nobody-here.pgn", format_game())
    halfmove.ingest("~nobody-here.pgn", "~/store")
    halfmove.export("~/store", "~/again.pgn")
    assert {path.name for path in tmp_path.iterdir()} == {"~nobody-here.pgn", "store", "again.pgn"}


def test_write_directory_atomically_restores_original_if_rename_fails(tmp_path, monkeypatch):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "old").touch()
    rename = Path.rename
    monkeypatch.setattr(Path, "rename", lambda path, target: 1 / 0 if path.name == "new" else rename(path, target))
    with pytest.raises(ZeroDivisionError), write_directory_atomically(tmp_path / "model") as temporary_path:
        (temporary_path / "new").touch()
    assert [path.name for path in tmp_path.rglob("*")] == ["model", "old"]


def test_save_model_ignores_desktop_metadata_files(tmp_path):
    save_model(tmp_path / "model", CARD, {"a": b"1"})
    (tmp_path / "model" / ".DS_Store").touch()
    save_model(tmp_path / "model", CARD, {"a": b"2"})
    assert (tmp_path / "model" / "a").read_bytes() == b"2"


def test_export_refuses_to_overwrite_hard_link_to_input(tmp_path):
    source = write_games(tmp_path / "games.pgn", format_game())
    link_path = tmp_path / "other.pgn"
    os.link(source, link_path)
    with pytest.raises(HalfmoveError, match="overwrite"):
        halfmove.export(source, link_path)


def test_info_rebuilds_cached_store_without_manifest(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    source = write_games(tmp_path / "games.pgn", format_game())
    halfmove.info(source)
    next(get_cache_root().glob("games/*/_manifest.json")).unlink()
    assert halfmove.info(source).games == 1


def test_info_infers_date_order_from_entire_parquet_table(tmp_path):
    dates = ["01/02/2024"] * 9_000 + ["13/02/2024"]
    pl.DataFrame({"White": "a", "Black": "b", "Result": "1-0", "Date": dates}).write_parquet(tmp_path / "t.parquet")
    summary = halfmove.info(tmp_path / "t.parquet")
    assert (summary.games, str(summary.first_date), str(summary.last_date)) == (9_001, "2024-02-01", "2024-02-13")


def test_format_size_switches_unit_when_rounding_reaches_1000():
    assert [format_size(byte_count) for byte_count in (999, 999_400, 999_600)] == ["999 bytes", "999 kB", "1 MB"]

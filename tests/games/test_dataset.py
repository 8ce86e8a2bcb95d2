import datetime
import random

import chess
import polars as pl
import pytest

import halfmove
from halfmove import HalfmoveError, TooFewGamesError
from tests.samples import format_game, write_games

SPLITS = ("train", "validation", "test")


def make_date(day_offset):
    return datetime.date(2020, 1, 1) + datetime.timedelta(day_offset)


def make_movetext(index):
    """Return a distinct pair of first moves for each `index`."""
    board = chess.Board()
    white = board.san_and_push(list(board.legal_moves)[index % 20])
    return f"1.{white} {board.san(list(board.legal_moves)[index // 20])}"


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    """A game on each of 100 days, shuffled over two files, with later copies and games that movetext cannot hold."""
    texts = [
        format_game(f"{make_movetext(n)} 1-0", Date=f"{make_date(n):%Y.%m.%d}", WhiteElo=1500 + n, White="Morphy")
        for n in range(100)
    ]
    texts += [
        format_game(f"{make_movetext(n)} 0-1", Date=f"{make_date(99 - n):%Y.%m.%d}", Result="0-1") for n in range(10)
    ]
    texts += [format_game("1-0"), format_game("1. Kb1 1-0", FEN="k7/8/8/8/8/8/7R/K7 w - - 0 1", SetUp=1)]
    random.Random(0).shuffle(texts)
    directory = tmp_path_factory.mktemp("games")
    return [write_games(directory / "a.pgn", *texts[:50]), write_games(directory / "b.pgn", *texts[50:])]


def read_splits(directory):
    return [pl.read_parquet(directory / f"{split}.parquet").sort("date") for split in SPLITS]


def test_export_dataset_splits_by_time_and_keeps_earliest_duplicate(games, tmp_path):
    assert halfmove.export(games, tmp_path, format="movetext", dataset=True) == 100
    splits = read_splits(tmp_path)
    assert list(map(len, splits)) == [90, 5, 5]
    assert pl.concat(splits).rows() == [
        (f"{make_movetext(n)} 1-0", "1-0", 2, make_date(n), 1500 + n, None) for n in range(100)
    ]
    card = (tmp_path / "README.md").read_text()
    assert f"| test | 5 | 10 | 2.0 | {make_date(95)} to {make_date(99)} | 100.0% | 0.0% | 0.0% | 1597 |" in card
    assert "2 with no moves or from a set-up position; 10 with the same moves" in card
    assert "Morphy" not in card


def test_export_dataset_is_loadable_by_datasets(games, tmp_path, run, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    completed_process = run("export", *games, "--format", "movetext", "--dataset", "-o", tmp_path / "set")
    assert completed_process.stderr[-1].startswith("Wrote 100 games")
    loaded = datasets.load_dataset(str(tmp_path / "set"), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == {"train": 90, "validation": 5, "test": 5}
    assert set(loaded["test"]["text"]) == {f"{make_movetext(n)} 1-0" for n in range(95, 100)}


def test_export_dataset_splits_undated_games_in_input_order(tmp_path):
    (tmp_path / "lines.txt").write_text("".join(f"{make_movetext(n)}\n" for n in range(20)))
    halfmove.export(tmp_path / "lines.txt", tmp_path / "set", dataset=True)
    assert [split["text"].to_list() for split in read_splits(tmp_path / "set")[1:]] == [
        [f"{make_movetext(n)} *"] for n in (18, 19)
    ]


def test_export_dataset_omits_post_game_ratings(tmp_path):
    tags = {"Site": "Chess.com", "Date": "2020.01.01", "BlackElo": 2000}
    texts = [format_game(f"{make_movetext(n)} 1-0", Round=n + 1, WhiteElo=1500 + n, **tags) for n in range(20)]
    halfmove.export(write_games(tmp_path / "a.pgn", *texts), tmp_path / "set", dataset=True)
    assert pl.read_parquet(tmp_path / "set" / "train.parquet")["white_rating"].to_list() == [None, *range(1500, 1517)]


def test_export_dataset_replaces_only_unedited_dataset(games, tmp_path):
    directory = tmp_path / "set"
    halfmove.export(games, directory, dataset=True)
    assert halfmove.export(games, directory, dataset=True, until=make_date(40)) == 40
    card = (directory / "README.md").read_bytes()
    for name, content in [("README.md", b"Mine\n" + card), ("README.md", b""), ("notes.txt", b"")]:
        (directory / name).write_bytes(content)
        with pytest.raises(HalfmoveError, match="holds something other"):
            halfmove.export(games, directory, dataset=True)
        assert (directory / name).read_bytes() == content
        (directory / "README.md").write_bytes(card)
    assert sum(map(len, read_splits(directory))) == 40
    assert list(tmp_path.iterdir()) == [directory]


def test_export_dataset_rejects_invalid_arguments(games, tmp_path):
    for until in (make_date(0), make_date(19)):
        with pytest.raises(TooFewGamesError, match="needs 20 different games"):
            halfmove.export(games, tmp_path / "set", dataset=True, until=until)
    for output, format, message in [
        (None, None, "`output`"),
        (tmp_path / "set", "csv", "movetext"),
        (games[0], None, "other"),
    ]:
        with pytest.raises(HalfmoveError, match=message):
            halfmove.export(games, output, format=format, dataset=True)
    assert not any(tmp_path.iterdir())

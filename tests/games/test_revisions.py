"""Ingesting a revised file into the store that holds its earlier version."""

from collections import Counter

import pytest

import halfmove
from halfmove.games.store import Store
from tests.samples import format_game, write_games

HEADER = "Date,White,Black,Result"
ROWS = [
    "2024-01-15,Ann,Bob,1-0",
    "2024-01-15,Ann,Bob,1-0",  # a rematch
    "2024-01-15,Cy,Di,0-1",
    "2024-01-22,Bob,Cy,1/2-1/2",
    "2024-01-22,Di,Ann,0-1",
    "2024-01-29,Bob,Di,1-0",
]
NEW_ROWS = ["2024-02-15,Ann,Bob,1-0", "2024-02-15,Cy,Ann,0-1"]


def replace_row(index, row):
    return [*ROWS[:index], row, *ROWS[index + 1 :]]


def ingest_rows(directory, name, rows, header=HEADER, **options):
    (directory / name).write_text("\n".join([header, *rows]) + "\n")
    return halfmove.ingest(directory / name, directory / "store", **options)


def count_rows(store, columns=("date", "white", "black", "result"), **options):
    games = halfmove.load(store, **options).select(columns).collect()
    return Counter(",".join(map(str, row)) for row in games.iter_rows())


def remove_dates(rows):
    return [row.partition(",")[2] for row in rows]


@pytest.mark.parametrize("name", ["club.csv", "club (2).csv"])
@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(ROWS + NEW_ROWS, id="appended"),
        pytest.param((ROWS + NEW_ROWS)[::-1], id="reordered"),
        pytest.param([*ROWS, ROWS[0]], id="third-rematch"),
        pytest.param(replace_row(0, "2024-01-15,Ann,Bob,0-1") + NEW_ROWS, id="result-corrected"),
        pytest.param(NEW_ROWS + replace_row(5, "2024-01-29,Bob,Diana,1-0"), id="name-corrected"),
        pytest.param(replace_row(3, "2024-01-23,Bob,Cy,1/2-1/2")[::-1], id="date-corrected"),
        pytest.param(replace_row(4, "2024-01-22,Ann,Di,1-0"), id="colours-corrected"),
    ],
)
def test_ingest_of_revision_matches_revised_file(tmp_path, name, rows):
    ingest_rows(tmp_path, "club.csv", ROWS)
    result = ingest_rows(tmp_path, name, rows)
    assert count_rows(result.store) == Counter(rows)
    assert (result.added, result.total_games) == (len(rows) - len(ROWS), len(rows))
    assert count_rows(result.store, keep_duplicates=True) == Counter(ROWS + rows)


def test_ingest_keeps_third_version_after_reingest_and_copy(tmp_path):
    second = replace_row(2, "2024-01-15,Cy,Di,1-0") + NEW_ROWS
    third = [*second[:-1], "2024-02-15,Cy,Ann,1-0", "2024-02-22,Di,Cy,1-0"]
    for rows in ROWS, second, third, third:
        store = ingest_rows(tmp_path, "club.csv", rows).store
        assert count_rows(store) == Counter(rows)
    assert count_rows(halfmove.ingest(store, tmp_path / "copy").store) == Counter(third)


def test_ingest_keeps_rows_missing_from_revision(tmp_path):
    ingest_rows(tmp_path, "club.csv", ROWS)
    assert count_rows(ingest_rows(tmp_path, "club.csv", ROWS[3:] + NEW_ROWS).store) == Counter(ROWS + NEW_ROWS)


@pytest.mark.parametrize("name", ["club.csv", "other.csv"])
@pytest.mark.parametrize("is_revision", [True, False])
def test_ingest_keeps_undated_rematches(tmp_path, name, is_revision):
    first = remove_dates(ROWS)
    added = ["Ann,Bob,1-0", "Cy,Di,0-1", "Bob,Cy,1-0"]
    ingest_rows(tmp_path, "club.csv", first, "White,Black,Result")
    store = ingest_rows(tmp_path, name, first + added if is_revision else added, "White,Black,Result").store
    assert count_rows(store, ["white", "black", "result"]) == Counter(first + added)


def test_ingest_keeps_same_pairings_in_another_event(tmp_path):
    for event in "Blitz", "Rapid":
        store = ingest_rows(tmp_path, "club.csv", [f"{row},{event}" for row in ROWS], f"{HEADER},Event").store
    assert count_rows(store) == Counter(ROWS * 2)


def test_ingest_applies_added_columns_to_existing_games(tmp_path):
    ingest_rows(tmp_path, "club.csv", ROWS)
    store = ingest_rows(tmp_path, "club.csv", [f"{row},Winter,1500" for row in ROWS], f"{HEADER},Event,WhiteElo").store
    assert count_rows(store, ["event", "white_elo"]) == {"Winter,1500": len(ROWS)}


def test_ingest_replaces_corrected_game_with_id(tmp_path):
    corrected = replace_row(2, "2024-01-15,Cyril,Di,1-0")
    for rows in ROWS, corrected:
        rows_with_ids = [f"{row},G{index}" for index, row in enumerate(rows)]
        store = ingest_rows(tmp_path, "club.csv", rows_with_ids, f"{HEADER},GameId").store
    assert count_rows(store) == Counter(corrected)


def test_ingest_replaces_corrected_pgn_game(tmp_path):
    for names in ["a", "b", "c", "dd"], ["a", "b", "c", "d", "e"]:
        games = (format_game(White=name, Round=index + 1) for index, name in enumerate(names))
        store = halfmove.ingest(write_games(tmp_path / "club.pgn", *games), tmp_path / "store").store
    assert count_rows(store, ["white"]) == Counter("abcde")


def test_ingest_deduplicates_two_selections_of_one_file(tmp_path):
    for player in "Ann", "Bob":
        store = ingest_rows(tmp_path, "club.csv", ROWS, player=player).store
    assert count_rows(store) == Counter(row for row in ROWS if "Ann" in row or "Bob" in row)


def test_load_deduplicates_two_versions_in_one_directory(tmp_path):
    for name, rows in ("january.csv", ROWS), ("march.csv", ROWS + NEW_ROWS):
        (tmp_path / name).write_text("\n".join([HEADER, *rows]))
    assert count_rows(tmp_path) == Counter(ROWS + NEW_ROWS)


def test_ingest_resumes_interrupted_revision_merge(tmp_path, monkeypatch):
    rows = replace_row(2, "2024-01-15,Cy,Di,1-0") + NEW_ROWS
    ingest_rows(tmp_path, "club.csv", ROWS)
    rewrite = Store.rewrite_part
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Store, "rewrite_part", lambda *arguments: (rewrite(*arguments), 1 / 0))
        ingest_rows(tmp_path, "club.csv", rows)
    with pytest.raises(halfmove.HalfmoveError, match="unfinished"):
        halfmove.load(tmp_path / "store")
    assert count_rows(ingest_rows(tmp_path, "club.csv", rows).store) == Counter(rows)

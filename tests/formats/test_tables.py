import csv
import datetime
import gzip
import io
import random
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from halfmove.formats.batches import ReadOptions
from halfmove.formats.containers.encoding import transcode_to_utf8
from halfmove.formats.containers.streams import Stream
from halfmove.formats.export import iter_export_chunks
from halfmove.formats.pgn.reader import iter_pgn_tasks
from halfmove.formats.table import is_table, iter_table_tasks, records
from halfmove.formats.table.frames import iter_frame_tasks
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.limits import MAX_GAME_BYTES
from tests.samples import read_single_game

CLUB_CSV = "Date,White,Black,Result,White Elo,Board\n2024-02-01,Zoë,Bob,1-0,1850,1\n2024-02-13,Bob,Cy,1/2-1/2,1700,2\n"
KAGGLE_PATH = Path(__file__).parents[3] / "shared/data/formats/kaggle-games.csv.gz"


def read_table(text, name="club.csv", reader=iter_table_tasks, **options):
    """Return the games, and the line and reason of each rejected row."""
    data = text.encode() if isinstance(text, str) else text
    read_options = ReadOptions(**options)
    assert is_table(data, read_options) == (reader is iter_table_tasks)
    games = []
    rejected = []
    line_count = 0
    for task in reader(transcode_to_utf8(Stream(name, io.BytesIO(data).read)), read_options):
        batch = task.read()
        games.append(batch.games)
        rejected += [(line_count + line, reason) for line, reason in batch.rejected.select("line", "reason").rows()]
        line_count += batch.line_count
    return pl.concat(games), rejected


def get_tags(games, row=0):
    return {tag["name"]: tag["value"] for tag in games["tags"][row]}


def format_table_with_dates(*dates):
    return "White;Black;Result;Date\n" + "".join(f"A;B;1-0;{date}\n" for date in dates)


def test_table_reader_reads_club_sheet():
    games, rejected = read_table(CLUB_CSV)
    assert games.select("white", "black", "result", "white_elo", "date").rows() == [
        ("Zoë", "Bob", "1-0", 1850, datetime.date(2024, 2, 1)),
        ("Bob", "Cy", "1/2-1/2", 1700, datetime.date(2024, 2, 13)),
    ]
    assert (get_tags(games), rejected) == ({"Board": "1"}, [])


@pytest.mark.parametrize(
    "text",
    [
        *(CLUB_CSV.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        *(CLUB_CSV.replace("\n", ending) for ending in ("\r\n", "\r", ",,\n", "\n\n,,,,,\n")),
        "\ufeffsep=:\n" + CLUB_CSV.replace(",", ":"),
        'Winter league, 2024, "A\n\n' + CLUB_CSV,
        CLUB_CSV.encode("cp1252"),
        CLUB_CSV.replace("\n2024-02-13", "\n" + CLUB_CSV.split("\n")[0] + "\n2024-02-13"),
        CLUB_CSV.replace("Date,White,Black,Result,White Elo,Board", "DATUM,Weiß,Schwarz,Ergebnis,elo_weiss,BOARD"),
        CLUB_CSV.replace("1850", '"1,850"').replace("1/2-1/2", '"0,5"').rstrip(),
        CLUB_CSV.replace("1850", "1.85E+03").replace("1700", "１７００"),
        CLUB_CSV + "Total,,,2,3550,\nPrinted on Monday\n",
    ],
)
def test_table_reader_gives_same_games_for_csv_dialects(text):
    assert_frame_equal(read_table(text)[0], read_table(CLUB_CSV)[0])


def test_parse_results_accepts_result_notations():
    texts_by_result = {
        "1-0": ["1:0", "1 – 0", "1", "1.0-0.0", "White wins", "ann", "'1-0", '="1-0"'],
        "0-1": ["0 - 1", "0", "BLACK", "Bob"],
        "1/2-1/2": ["½-½", "½ - ½", "0.5", "0,5:0,5", "=", "Draw", "remis", "1/2"],
        None: ["", "*", "+/-", "- - +", "1-0 ff", "0F-1F", "0-0"],
    }
    games, rejected = read_table(
        "White;Black;Result\n" + "".join(f"Ann;Bob;{text}\n" for texts in texts_by_result.values() for text in texts)
    )
    assert games["result"].to_list() == [result for result, texts in texts_by_result.items() for _ in texts]
    assert (get_tags(games, -3), rejected) == ({"Result": "+/-"}, [])


def test_parse_results_rejects_ambiguous_values():
    ambiguous_values = ["Jan-00", "02-Jan", "01:00", "1/2/2024", "36526", "win", "1-1", "2", "Cy"]
    games, rejected = read_table("White,Black,Result\n" + "".join(f"Ann,Bob,{text}\n" for text in ambiguous_values))
    assert games.is_empty()
    assert rejected == [(line, "unknown result") for line in range(2, 2 + len(ambiguous_values))]


def test_table_reader_reads_paired_score_and_rating_columns():
    games, rejected = read_table(
        "White,Rating,Score,Black,Rating,Score\nA,1500,0,B,1600,1\nA,,½,B,,.5\nA,,1,B,,1\nA,,,B,,\n"
    )
    assert games["result"].to_list() == ["0-1", "1/2-1/2", None]
    assert (games.select("white_elo", "black_elo").row(0), rejected) == ((1500, 1600), [(4, "unknown result")])
    assert read_table("White,Black,Result,Winner\nA,B,1-0,B\n")[1] == [(2, "results that disagree")]


def test_parse_timestamps_accepts_date_formats():
    dates = ["13.2.2024", "2/13/24", "13 Feb 2024", "Tuesday, February 13th, 2024", "13-févr-24", "20240213", "45335"]
    dates += ["2024/02/13 00:00:00", "13.02.2024 7:30 PM", "1707782400", "2024-02-13T19:30:00+01:00"]
    games, _ = read_table(format_table_with_dates(*dates))
    assert games["date"].to_list() == [datetime.date(2024, 2, 13)] * len(dates)
    assert games["started_at"].drop_nulls().to_list() == [datetime.datetime(2024, 2, 13, 18, 30, tzinfo=datetime.UTC)]


def test_table_reader_infers_date_order_from_entire_column(monkeypatch):
    monkeypatch.setattr(records, "TASK_BYTES", 40)
    leading_dates = ["2024-01-01"] * 3 + ["01/02/2024"] * 4
    assert read_table(format_table_with_dates(*leading_dates, "13/02/2024"))[0]["date"][3] == datetime.date(2024, 2, 1)
    assert read_table(format_table_with_dates(*leading_dates, "02/13/2024"))[0]["date"][3] == datetime.date(2024, 1, 2)
    assert read_table(format_table_with_dates(*leading_dates), date_order="mdy")[0]["date"][3] == datetime.date(
        2024, 1, 2
    )
    for trailing_dates in ([], ["13/02/2024", "02/13/2024"]):
        with pytest.raises(HalfmoveError, match=r"'01/02/2024' on line 5.*`date_order='dmy'`"):
            read_table(format_table_with_dates(*leading_dates, *trailing_dates))


def test_table_reader_applies_column_mapping():
    text = "Home,Away,Result\nA,B,1-0\n"
    assert read_table(text, columns={"white": "home", "Black": "Away"})[0].select("white", "black").rows() == [
        ("A", "B")
    ]
    for columns in ({}, {"white": "Host"}, {"colour": "Home"}):
        with pytest.raises(HalfmoveError, match=r"Home, Away, Result.*`columns`"):
            read_table(text, columns=columns)


@pytest.mark.parametrize("task_bytes", [30, 1 << 20])
def test_table_reader_reports_line_of_each_rejected_row(monkeypatch, task_bytes):
    monkeypatch.setattr(records, "TASK_BYTES", task_bytes)
    rows = ['A,B,1-0,"two\nlines"', '"C,D,1-0,', "E,F,0-1,", 'G",H,0-1,', "I,J", "K,L,1-0,x,y", "M,,1,", 'N,O,1,"']
    games, rejected = read_table("Title\nWhite,Black,Result,Note\n" + "\n".join([*rows, '"Big" Al,P,1-0']))
    assert (games["white"].to_list(), get_tags(games)) == (["A", "E", 'G"', "Big Al"], {"Note": "two lines"})
    assert [line for line, _ in rejected] == [5, 8, 9, 10, 11]
    assert rejected[0][1] == rejected[-1][1] == "unclosed quote"


def test_split_rows_does_not_join_rows_with_unclosed_quotes():
    games, rejected = read_table("White,Black,Result\n" + 'A","B","1-0\n' * 5000 + "C,D,0-1\n")
    assert (games["white"].to_list(), rejected) == (["C"], [(line, "unclosed quote") for line in range(2, 5002)])


def test_split_rows_limits_size_of_multiline_cell():
    _, rejected = read_table('White,Black,Result,Note\nA,B,1-0,"' + ("x" * (1 << 20) + "\n") * 5 + '"\n')
    assert rejected[0] == (2, "quote that is not closed within 4 MiB")


def test_split_rows_rejects_only_the_oversized_line():
    games, rejected = read_table("White,Black,Result\nA,B,1-0\nx" + "é" * 3 * MAX_GAME_BYTES + "\nC,D,0-1\nE,F,what\n")
    assert games["white"].to_list() == ["A", "C"]
    assert rejected == [(3, "row over 4 MiB"), (5, "unknown result")]


def test_split_rows_matches_csv_module():
    rng = random.Random(1)
    text = io.StringIO()
    rows = [["".join(rng.choices('aé ,"\n', k=rng.randrange(6))) for _ in range(9)] for _ in range(500)]
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(rows)
    (actual,) = records.split_rows(Stream("", io.BytesIO(text.getvalue().encode()).read), ",", 9, 0)
    assert actual.frame.select(map(str, range(9))).rows() == list(map(tuple, rows))


def test_table_reader_reads_titled_tuesday_layout():
    text = (
        "White,Result,Black,pairing,round\nGM ann (3181),0 - 1,bob (2650),1,3\nWIM cy (2400),½ - ½,FM di (2500),2,3\n"
    )
    games, _ = read_table(text, name="tt/early-titled-tuesday-blitz-october-24-2023.csv")
    columns = ["white", "white_title", "white_elo", "black", "black_elo", "result", "round", "site"]
    assert games.select(columns).row(0) == ("ann", "GM", 3181, "bob", 2650, "0-1", "3", "Chess.com")
    event = "early-titled-tuesday-blitz-october-24-2023"
    assert games.select("event", "date").row(1) == (event, datetime.date(2023, 10, 24))


def test_table_reader_gives_no_start_time_for_rounded_epoch():
    games, _ = read_table(
        "id,rated,created_at,last_move_at,victory_status,winner,increment_code,white_id,black_id,moves\n"
        "abcdefgh,FALSE,1.50421E+12,1.50421E+12,resign,white,15+2,a,b,d4 d5\n"
        "ijklmnop,True,1503730361067,1503730699535,draw,draw,3+0,a,b,e4\n"
    )
    assert games.select("game_id", "rated", "base_seconds", "result", "plies").rows() == [
        ("abcdefgh", False, 900, "1-0", 2),
        ("ijklmnop", True, 180, "1/2-1/2", 1),
    ]
    assert games["started_at"].dt.epoch("ms").to_list() == [None, 1503730361067]
    assert games["ended_at"].dt.epoch("ms").to_list() == [None, 1503730699535]
    assert (games["date"][0], get_tags(games)["GivenStart"]) == (datetime.date(2017, 8, 31), "1.50421E+12")


@pytest.mark.skipif(not KAGGLE_PATH.exists(), reason="needs the sample data")
def test_table_reader_accepts_all_kaggle_games():
    games, rejected = read_table(gzip.decompress(KAGGLE_PATH.read_bytes()))
    assert (len(games), rejected) == (20_058, [])
    assert (games["plies"] == pl.read_csv(KAGGLE_PATH, infer_schema=False)["turns"].cast(int)).all()


def test_table_reader_round_trips_csv_export():
    pgn = (
        '[White "=SUM(1)"]\n[Black "O\'Neil, \\"J\\""]\n[UTCDate "2024.02.01"]\n[UTCTime "00:00:00"]\n[Odd "é\\\\"]\n'
        '[TimeControl "180+2"]\n[WhiteRatingDiff "-5"]\n\n'
        "1. e4 { [%eval 0.3] [%clk 0:03:00.1] } e5 { [%eval #-2] } 0-1\n\n"
        '[White "White"]\n[Black "Black"]\n[Date "1987.??.??"]\n\n*\n\n'
    )
    games, _ = read_table(pgn, reader=iter_pgn_tasks)
    text = b"".join(iter_export_chunks([games], "csv"))
    assert_frame_equal(read_table(text)[0], games)
    assert read_table(text.replace(b"[180.1", b"[oops"))[1] == [(2, "value that its column cannot hold")]


def test_iter_frame_tasks_reads_columns_of_any_dtype():
    frame = pl.DataFrame(
        {"white": ["A"], "black": ["B"], "result": [0.5], "white_elo": [1500.0], "date": [datetime.date(2024, 2, 1)]}
    ).with_columns(moves=pl.lit(["e4", "e5"]), extra=pl.lit([1, 2]))
    games, empty_games = (
        task.read().games for task in iter_frame_tasks([frame, frame.clear()], frame.schema, ReadOptions(), "x")
    )
    assert games.select("result", "white_elo", "date", "plies").row(0) == ("1/2-1/2", 1500, frame["date"][0], 2)
    assert get_tags(games) == {"Extra": "[1,2]"}
    assert empty_games.is_empty()


@pytest.mark.parametrize("text", ['{"white":"a","black":"b","result":"1-0"}', "1.e4 e5 1-0\n", "a,b,c\n1,2,3\n", ""])
def test_is_table_returns_false_for_other_files(text):
    assert not is_table(text.encode(), ReadOptions())


@pytest.mark.parametrize(
    ("control", "base"), [("5+3", 300), ("90+30", 5400), ("15+10", 900), ("60+0", 60), ("180+2", 180)]
)
def test_table_reader_reads_club_time_control_as_minutes(control, base):
    assert read_single_game(f"White,Black,Result,Time control\na,b,1-0,{control}\n")["base_seconds"] == base

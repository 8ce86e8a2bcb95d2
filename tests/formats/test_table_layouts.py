"""Tables made from the sites' APIs, players' own logs, and pairing lists."""

import datetime
import io
import json

import chess
import pandas as pd
import polars as pl
import pytest

import halfmove
from halfmove.formats.table import records
from halfmove.runtime.errors import HalfmoveError
from tests.formats.test_formats import format_ndjson, get_rejections, make_chesscom_game, make_lichess_game
from tests.samples import format_game, read_sample, read_single_game

MARCH_5 = datetime.date(2024, 3, 5)
MARCH_12 = datetime.date(2024, 3, 12)


def format_csv(*rows, **columns):
    return pd.DataFrame(list(rows) or columns).to_csv(index=False)


def read_column(text, name):
    games, rejected = read_sample(text)
    assert get_rejections(rejected) == []
    return games[name].to_list()


def compute_fen_after(moves):
    board = chess.Board()
    for move in moves.split():
        board.push_san(move)
    return board.fen()


def test_table_reader_parses_result_word_for_each_side():
    words = [("win", "checkmated"), ("timeout", "win"), ("agreed", "agreed"), ("50move", "50move"), ("L", "W")]
    header = "white_username,black_username,white_result,black_result\n"
    assert read_column(
        header + "".join(f"a,b,{white_word},{black_word}\n" for white_word, black_word in words), "result"
    ) == [*("1-0", "0-1", "1/2-1/2", "1/2-1/2", "0-1")]
    assert get_rejections(read_sample(header + "a,b,win,win\n")[1]) == [(2, "unknown result")]


@pytest.mark.parametrize("separator", [".", "_"])
def test_table_reader_matches_json_reader_on_flattened_lichess_games(separator):
    players = {"white": {"aiLevel": 3}, "black": {"user": {"name": "B", "id": "b"}, "rating": 900, "provisional": True}}
    objects = [
        make_lichess_game(),
        make_lichess_game(winner=None, status="outoftime"),
        make_lichess_game(winner=None, status="aborted", moves=None),
    ]
    objects += [make_lichess_game(players=players, clock=None, speed="correspondence")]
    games, rejected = read_sample(pd.json_normalize(objects, sep=separator).to_csv())
    expected, _ = read_sample(format_ndjson(*objects))
    compared_columns = pl.exclude("event", "tournament", "tags")
    assert (games.select(compared_columns).to_dicts(), get_rejections(rejected)) == (
        expected.select(compared_columns).to_dicts(),
        [],
    )
    assert {"name": "BlackProvisional", "value": "true"} in games["tags"][3].to_list()


def test_parquet_reader_flattens_nested_columns():
    output = io.BytesIO()
    pl.DataFrame([make_lichess_game()]).write_parquet(output)
    row = read_single_game(output.getvalue())
    expected = read_single_game(format_ndjson(make_lichess_game()))
    assert all(row[name] == expected[name] for name in ("white", "black_elo", "result", "clocks", "started_at"))


def test_table_reader_matches_json_reader_on_flattened_chesscom_games():
    record = make_chesscom_game(
        fen=compute_fen_after("e4 e5"), time_class="blitz", eco="https://www.chess.com/openings/x", pgn="1. e4 e5"
    )
    games, rejected = read_sample(pd.json_normalize([record, record | {"rules": "crazyhouse"}]).to_csv())
    expected = read_single_game(format_ndjson(record))
    assert games.drop("tags").to_dicts() == [{name: value for name, value in expected.items() if name != "tags"}]
    assert get_rejections(rejected) == [(3, "unsupported variant")]


def test_table_reader_infers_draw_from_blank_winner():
    statuses = ["draw", "stalemate", "outoftime", "aborted", "started", "unknownFinish"]
    assert (
        read_column(format_csv(white="a", black="b", winner=None, status=statuses), "result")
        == ["1/2-1/2"] * 3 + [None] * 3
    )
    text_with_moves = format_csv(
        white="a", black="b", winner=["white", "NaN", None, None], moves=["e4", "d4", None, "c4 *"]
    )
    assert read_column(text_with_moves, "result") == ["1-0", "1/2-1/2", None, None]
    assert read_column(format_csv(white="a", black="b", winner=["draw", None], moves="e4"), "result") == [
        "1/2-1/2",
        None,
    ]


def test_table_reader_distinguishes_initial_fen_from_final_fen():
    odds_fen = chess.STARTING_FEN.replace("RNBQ", "R1BQ")
    final_fen = compute_fen_after("e4 e5")
    rows = [
        (format_game(), final_fen),
        ("e4 e5", final_fen),
        ("e4 e5", final_fen.rsplit(" ", 2)[0]),
        ("Nf3 Nc6", final_fen),
        ("e4 e5", odds_fen),
    ]
    text = format_csv(*({"white": "a", "black": "b", "result": "1-0", "pgn": pgn, "fen": fen} for pgn, fen in rows))
    assert read_column(text, "fen") == [None, None, None, final_fen, odds_fen]
    assert read_column(text, "plies") == [2] * 5


@pytest.mark.parametrize(
    ("other_columns", "controls", "bases"),
    [
        ({"Site": "https://lichess.org/abcdEFGH"}, ["60+10", "90+30", "15+15", "5+3"], [60, 90, 15, 300]),
        ({"Event": "Blitz", "UTCDate": "2016.06.30"}, ["60+10"], [60]),
        ({"Event": "Rated Blitz game"}, ["60+10"], [60]),
        ({"url": "https://www.chess.com/game/live/1"}, ["20+1", "10", "120+12"], [20, 10, 120]),
        ({"speed": ["bullet", "rapid", "blitz", "classical"]}, ["20+1", "15+10", "60+10", "60"], [20, 900, 60, 3600]),
        ({}, ["300+3", "60+10"], [300, 60]),
        ({}, ["5+3", "30+0", "60"], [300, 1800, 3600]),
    ],
)
def test_normalize_time_control_infers_seconds_or_minutes(other_columns, controls, bases):
    assert (
        read_column(
            format_csv(White="a", Black="b", Result="1-0", TimeControl=controls, **other_columns), "base_seconds"
        )
        == bases
    )


def test_table_reader_reads_separate_increment_column():
    for name, base in (("Minutes", 5), ("TimeControl", 300), ("clock.initial", 300.0)):
        row = read_single_game(format_csv(White=["a"], Black="b", Result="1-0", Increment=3, **{name: base}))
        assert (row["base_seconds"], row["increment_seconds"]) == (300, 3)


def test_table_reader_applies_chess_com_speed_limits():
    games = {"white": "a", "black": "b", "result": "1-0", "time_control": ["300+5", "1800", "600"]}
    assert read_column(format_csv(**games, site="chess.com"), "speed") == ["blitz", "rapid", "rapid"]
    text_with_time_class = format_csv(**games, time_class=["blitz", "rapid", "blitz"])
    assert (read_column(text_with_time_class, "speed"), read_column(text_with_time_class, "site")) == (
        ["blitz", "rapid", "blitz"],
        ["Chess.com"] * 3,
    )
    assert read_column(format_csv(**games, site="chess.com INT"), "site") == ["chess.com INT"] * 3


@pytest.mark.parametrize("name", ["Time", "start_time", "End time", "played_at", "UTCTime"])
def test_table_reader_takes_date_from_time_column(name):
    times = ["2024-03-05T10:15:00", "5 March 2024 10:15", "1709633700", "45356.427"]
    assert read_column(format_csv(White="a", Black="b", Result="1-0", **{name: times}), "date") == [MARCH_5] * 4


def test_table_reader_takes_no_date_from_time_of_day_or_duration():
    assert (
        read_column(format_csv(White="a", Black="b", Result="1-0", Time=["10:15", "45000", "5+3"]), "date")
        == [None] * 3
    )


def test_table_reader_reads_player_view_log():
    results = ["1-0", "1-0", "win", "Loss", "1", "0.5", "W", "resigned", "remis"]
    colours = ["White", "Black", "b", "w", "black", "B", "Black", "White", "Schwarz"]
    text = format_csv(
        Player="a", Color=colours, Opponent=list("bcdefghij"), Rating=1800, OppRating=1700, Result=results
    )
    assert read_column(text, "result") == ["1-0", "1-0", "0-1", "0-1", "0-1", "1/2-1/2", "0-1", "0-1", "1/2-1/2"]
    assert read_sample(text)[0].select("white", "white_elo", "black", "black_elo").rows()[:2] == [
        ("a", 1800, "b", 1700),
        ("c", 1700, "a", 1800),
    ]
    assert read_column("Couleur;Adversaire;Résultat\nB;x;1\nN;y;1\n", "white") == ["Me", "y"]
    assert read_column("White,Black,Color,Result\na,b,black,win\na,b,black,1\n", "result") == ["0-1", "1-0"]
    assert get_rejections(read_sample("Colour,Opponent,Result\nred,x,1\n")[1]) == [
        (2, "colour that is neither white nor black")
    ]
    with pytest.raises(HalfmoveError, match="`columns` colour=NAME"):
        read_sample("Player,Opponent,Result\na,b,1\n")


def test_table_reader_merges_mirrored_player_rows():
    rows = ["a,W,b,1", "a,W,b,1", "a,B,b,0", "b,B,a,0", "b,B,a,0", "b,W,a,1"]
    assert read_column("\n".join(["Player,Colour,Opponent,Points", *rows]), "white") == ["a", "a", "b"]


@pytest.mark.parametrize("task_bytes", [60, 1 << 20])
@pytest.mark.parametrize(
    ("separator", "first_heading", "second_heading"),
    [
        (";", "Round 1 on 2024/03/05 at 19:00", "Round 2 on 2024/03/12 at 19:00;;;;;"),
        ("\t", "1. Runde am 5. März 2024 um 19:00 Uhr", "2. Runde am 12. März 2024"),
        ("|", "Round 1\n5 March 2024", "Round 2\nTuesday, 12 March 2024"),
        (",", "Round 1, March 5, 2024", '"Rd. 2 - 12 Mar 2024",,,'),
    ],
)
def test_attach_headings_applies_round_and_date_to_later_rows(
    monkeypatch, task_bytes, separator, first_heading, second_heading
):
    monkeypatch.setattr(records, "TASK_BYTES", task_bytes)
    header, first_row, second_row = (
        row.replace(";", separator) for row in ("Bo.;Name;Rtg;Result;Name;Rtg", *["1;a;1900;1 - 0;b;"] * 2)
    )
    lines = [
        "https://example.org",
        "Open",
        "",
        first_heading,
        header,
        first_row,
        second_row,
        "",
        second_heading,
        header,
        first_row,
        "Round 3",
        first_row,
    ]
    games, rejected = read_sample("\n".join(lines))
    assert games.select("round", "date").rows() == [("1", MARCH_5), ("1", MARCH_5), ("2", MARCH_12), ("3", None)]
    assert (games.select("event", "white", "white_elo").unique().rows(), get_rejections(rejected)) == (
        [("Open", "a", 1900)],
        [],
    )


def test_attach_headings_ignores_round_column_values():
    games, rejected = read_sample(
        "Round,White,Black,Result\nRound 1,a,b,\nRound 1,c,,\nRound 2,a,b,+/-\nRound 2,c,BYE,1\n"
    )
    assert games.select("round", "termination").rows() == [("Round 1", None), *[("Round 2", "unplayed")] * 2]
    assert get_rejections(rejected) == [(3, "row without two players")]


def test_find_header_skips_many_title_rows():
    assert read_single_game("Notes, more notes, and more\n" * 500 + "White,Black,Result\na,b,0-1\n")["result"] == "0-1"


def test_table_reader_matches_json_reader_on_flattened_real_games(real_games):
    lichess_games = [json.loads(line) for line in (real_games / "formats/lichess-api.ndjson").read_bytes().splitlines()]
    chesscom_games = json.loads((real_games / "formats/chesscom-api.json").read_bytes())["games"]
    compared_columns = pl.exclude("event", "tournament", "tags")
    for objects in (lichess_games, chesscom_games):
        games, rejected = read_sample(pd.json_normalize(objects).to_csv())
        assert (games.select(compared_columns).to_dicts(), get_rejections(rejected)) == (
            read_sample(format_ndjson(*objects))[0].select(compared_columns).to_dicts(),
            [],
        )


def test_load_skips_repeated_header_and_rejects_reordered_header(tmp_path):
    first_table = "White,Black,Result\nPlayerA,PlayerB,1-0\n"
    path = tmp_path / "club.csv"
    path.write_text(first_table + "WHITE,black,Result\nPlayerC,PlayerD,0-1\n", encoding="utf-8")
    assert halfmove.load(path).collect()["white"].to_list() == ["PlayerA", "PlayerC"]
    path.write_text(first_table + "Black,White,Result\nPlayerC,PlayerD,0-1\n", encoding="utf-8")
    with pytest.raises(HalfmoveError, match="second header, 'Black,White,Result', with the columns in another order"):
        halfmove.load(path)

"""Formats other than PGN and tables: the sites' JSON, Parquet, ChessDB text, bare movetext and our own exports."""

import datetime
import gzip
import io
import json
import random

import chess.pgn
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal

import halfmove
from halfmove.formats.batches import ReadOptions
from halfmove.formats.detection import detect_reader
from halfmove.formats.json import records
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.limits import MAX_GAME_BYTES
from tests.oracle import play_random_game
from tests.samples import format_game, read_sample, read_single_game, write_games

DUMP_GAME = format_game(
    "1. e4 { [%eval 0.2] [%clk 0:03:00] } e5 { [%eval 0.3] [%clk 0:03:00] } 2. Nf3 { [%clk 0:02:58.5] } 1-0",
    Event="Rated Blitz game",
    Site="https://lichess.org/abcdEFGH",
    White="Zoë",
    WhiteTitle="GM",
    WhiteElo=2500,
    BlackElo=2400,
    WhiteRatingDiff="+4",
    BlackRatingDiff="-4",
    UTCDate="2023.11.14",
    UTCTime="22:13:20.123",
    TimeControl="180+2",
    Termination="Normal",
)
CHESSDB_FLAGS = ["date", "result", "welo", "belo", "edate", "setup", "fen", "result2", "oyrange", "blen"]


def make_lichess_game(**changes):
    white = {"user": {"name": "Zoë", "title": "GM"}, "rating": 2500, "ratingDiff": 4}
    fields = {"id": "abcdEFGH", "rated": True, "variant": "standard", "speed": "blitz", "status": "resign"}
    fields |= {"createdAt": 1_700_000_000_123, "lastMoveAt": 1_700_000_060_456, "winner": "white"}
    fields |= {"players": {"white": white, "black": {"user": {"name": "b"}, "rating": 2400, "ratingDiff": -4}}}
    fields |= {"moves": "e4 e5 Nf3", "clocks": [18000, 18000, 17850, 17000], "analysis": [{"eval": 20}, {"eval": 30}]}
    fields |= {"clock": {"initial": 180, "increment": 2}}
    return {name: value for name, value in (fields | changes).items() if value is not None}


def make_chesscom_game(**changes):
    fields = {"url": "https://www.chess.com/game/live/7", "pgn": format_game(Site="chess.com", Date="2023.11.14")}
    fields |= {"rules": "chess", "rated": False, "time_control": "540", "end_time": 1_700_000_000}
    fields |= {"white": {"username": "a", "rating": 900, "result": "win"}, "black": {"username": "b", "rating": 800}}
    return fields | changes


def format_chessdb_line(moves="W1.e4 B1.e5", plies=2, raised_flags=""):
    flags = " ".join(f"{name}_{str(name in raised_flags.split()).lower()}" for name in CHESSDB_FLAGS)
    return f"1 2000.03.14 1-0 2851 2700 {plies} {flags} ### {moves} \n"


def format_ndjson(*objects):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in objects)


def encode_parquet(table, **options):
    output = io.BytesIO()
    pq.write_table(table, output, **options)
    return output.getvalue()


def get_rejections(rejected):
    return rejected.select("line", "reason").rows()


def test_lichess_json_reader_matches_dump_pgn():
    ended_at = datetime.datetime(2023, 11, 14, 22, 14, 20, 456_000, datetime.UTC)
    assert read_single_game(format_ndjson(make_lichess_game())) == read_single_game(DUMP_GAME) | {"ended_at": ended_at}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"winner": None, "status": "outoftime"}, {"result": "1/2-1/2", "termination": "Time forfeit"}),
        ({"winner": None, "status": "aborted", "moves": ""}, {"result": None, "plies": 0, "clocks": None}),
        ({"winner": None, "status": "started"}, {"result": None, "ended_at": None}),
        ({"players": {"white": {}, "black": {"aiLevel": 3}}}, {"white": None, "black": "lichess AI level 3"}),
        ({"arenaTour": {"id": "x"}}, {"event": "Rated Blitz tournament https://lichess.org/tournament/x"}),
        ({"swissTour": {"id": "x"}, "rated": False}, {"tournament": True, "rated": False}),
        ({"clock": None, "speed": "correspondence", "daysPerTurn": 3}, {"speed": "correspondence"}),
        ({"moves": None, "pgn": format_game("1. d4 1-0", ECO="A40")}, {"moves": ["d4"], "eco": "A40", "white": "Zoë"}),
        ({"analysis": [{"mate": -2}]}, {"evals_mate": [-2, None, None], "evals_cp": [None] * 3}),
        ({"variant": "fromPosition", "initialFen": "7k/8/8/8/8/8/8/KR6 w - - 0 1", "moves": "Rb2"}, {"plies": 1}),
    ],
)
def test_lichess_json_reader_maps_fields_to_columns(changes, expected):
    row = read_single_game(format_ndjson(make_lichess_game(**changes)))
    assert {name: row[name] for name in expected} == expected


@pytest.mark.parametrize("record", [make_lichess_game(), make_chesscom_game()])
def test_json_reader_gives_same_games_for_every_layout(record):
    record_pair = [record, record]
    wrapper_fields = {"note": 'a "{[', "players": [{"username": "x"}]}
    layouts = [json.dumps(record_pair), json.dumps(record_pair, indent=0), json.dumps(record, indent=2) * 2]
    layouts += [
        json.dumps(wrapper_fields | {"games": record_pair, "more": [{}]}, indent=1),
        format_ndjson(*[{"games": [record]}] * 2),
    ]
    layouts += [
        "\ufeff" + format_ndjson(*record_pair).replace("\n", "\r\n\r\n"),
        format_ndjson(*record_pair).encode("utf-16"),
    ]
    for layout in layouts:
        games, rejected = read_sample(layout)
        assert (games.to_dicts(), get_rejections(rejected)) == ([read_single_game(format_ndjson(record))] * 2, [])


@pytest.mark.parametrize("task_characters", [1500, 1 << 20])
def test_json_reader_rejects_invalid_records_and_continues(monkeypatch, task_characters):
    monkeypatch.setattr(records, "TASK_CHARACTERS", task_characters)
    valid_line = format_ndjson(make_lichess_game())
    reasons_by_line = {
        valid_line[:40] + "\n": "text that is not valid JSON",
        valid_line.replace("true", "yes"): "text that is not valid JSON",
        "<html>\n": "text that is not valid JSON",
        '{"a":' + "[" * 100 + "]" * 100 + "}\n": "JSON nested over 60 deep",
        format_ndjson({"error": "Too many requests"}): "JSON that is not a game",
        format_ndjson(make_lichess_game(players=3)): "JSON field of the wrong type",
        format_ndjson(make_lichess_game(moves="e5")): "illegal move",
        format_ndjson(make_lichess_game(variant="atomic")): "unsupported variant",
    }
    games, rejected = read_sample(
        ("".join(valid_line + line for line in reasons_by_line) + valid_line[:-9]).replace("\n", "\r\n")
    )
    assert len(games) == len(reasons_by_line)
    assert get_rejections(rejected) == [
        *zip(range(2, 17, 2), reasons_by_line.values(), strict=True),
        (17, "cut off by the end of the data"),
    ]


def test_json_reader_accepts_converted_types_and_leading_comment():
    expected = read_single_game(format_ndjson(make_lichess_game()))
    assert (
        read_single_game(
            format_ndjson(make_lichess_game(createdAt=1_700_000_000.123, clocks=["18000", "18000", "17850"]))
        )
        == expected
    )
    games, rejected = read_sample("// saved\n" + format_ndjson(make_lichess_game()))
    assert (games.to_dicts(), get_rejections(rejected)) == ([expected], [(1, "text that is not valid JSON")])


def test_lichess_json_reader_retains_berserk_and_provisional():
    players = {"white": {"rating": 1500, "berserk": True}, "black": {"provisional": True, "berserk": False}}
    tags = {
        tag["name"]: tag["value"] for tag in read_single_game(format_ndjson(make_lichess_game(players=players)))["tags"]
    }
    assert tags == {"WhiteBerserk": "true", "BlackProvisional": "true"}


@pytest.mark.parametrize(
    "text", ["2023-11-14 22:13:20.123000+00:00", "2023-11-14T22:13:20.123Z", "2023-11-15T00:13:20.123+02:00"]
)
def test_json_reader_parses_timestamps_given_as_text(text):
    assert read_single_game(format_ndjson(make_lichess_game(createdAt=text))) == read_single_game(
        format_ndjson(make_lichess_game())
    )
    assert (
        read_single_game(format_ndjson(make_chesscom_game(end_time=text)))["ended_at"]
        == read_single_game(format_ndjson(make_lichess_game()))["started_at"]
    )


def test_chesscom_reader_uses_time_class_as_speed():
    games, _ = read_sample(
        format_ndjson(
            *(make_chesscom_game(time_control="600", time_class=name) for name in ("blitz", "rapid", "daily"))
        )
    )
    assert games["speed"].to_list() == ["blitz", "rapid", "correspondence"]


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize(("depth", "accepted_count"), [(60, 3), (61, 2), (200_000, 2)])
def test_json_reader_names_nesting_limit(depth, accepted_count, exported):
    valid_line = '{"game_id":"x","white_elo":1500,"moves":["e4"]}\n' if exported else format_ndjson(make_lichess_game())
    games, rejected = read_sample(
        valid_line + valid_line[:-2] + ',"x":' + "[" * (depth - 1) + "]" * (depth - 1) + "}\n" + valid_line
    )
    assert (len(games), get_rejections(rejected)) == (
        accepted_count,
        [(2, "JSON nested over 60 deep")] * (3 - accepted_count),
    )


def test_json_reader_accepts_games_list_over_game_size_limit():
    record = make_chesscom_game(note="x" * 100_000)
    games, rejected = read_sample(json.dumps({"games": [record] * 60, "more": [{"a": 1}]}))
    assert (len(games), get_rejections(rejected)) == (60, [])


def test_json_reader_rejects_only_the_truncated_line():
    valid_line = format_ndjson(make_lichess_game())
    games, rejected = read_sample(
        "".join(valid_line + valid_line[:length] + "\n" for length in range(1, len(valid_line) - 1)) + valid_line
    )
    assert (len(games), len(rejected)) == (len(valid_line) - 1, len(valid_line) - 2)


def test_ingest_recovers_json_list_with_missing_quote_and_bracket(tmp_path):
    valid_text = json.dumps(make_lichess_game())
    invalid_text = valid_text.replace('"resign"', '"resign')
    (tmp_path / "a.json").write_text(f"[{valid_text},{invalid_text},{valid_text[:-1]},{valid_text},", encoding="utf-8")
    result = halfmove.ingest(tmp_path / "a.json", tmp_path / "store")
    assert (result.games, result.rejected) == (2, 2)
    assert "ends too early" in result.warnings[0]


@pytest.mark.parametrize("size_factor", [1, 3])
@pytest.mark.parametrize(
    ("valid_line", "prefix"),
    [(format_ndjson(make_lichess_game()), '{"id":"'), ("e4 e5\n", "e4 "), (format_chessdb_line(), "2 ")],
)
def test_line_readers_reject_oversized_record(valid_line, prefix, size_factor):
    games, rejected = read_sample(valid_line + prefix + "x" * (size_factor * MAX_GAME_BYTES) + "\n" + valid_line)
    assert (len(games), get_rejections(rejected)) == (2, [(2, "game over 4 MiB")])


def test_chesscom_reader_fills_missing_tags_from_json_fields():
    drawing_player = {"username": "c", "result": "repetition"}
    games, rejected = read_sample(
        format_ndjson(
            make_chesscom_game(),
            make_chesscom_game(pgn=None, white=drawing_player),
            make_chesscom_game(rules="bughouse", pgn=None),
        )
    )
    assert games.select("site", "game_id", "rated", "speed").unique().rows() == [
        ("Chess.com", "live/7", False, "blitz")
    ]
    assert games.select("white", "white_elo", "result", "plies").rows() == [
        ("a", 900, "1-0", 2),
        ("c", None, "1/2-1/2", 0),
    ]
    assert games["date"].to_list() == [datetime.date(2023, 11, 14)] * 2
    assert rejected.select("line", "reason", "detail").rows() == [(3, "unsupported variant", "bughouse")]


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
def test_parquet_reader_reads_lichess_schema(compress):
    row = {"Event": "Rated Blitz game", "Site": "https://lichess.org/abcdEFGH", "White": "Zoë", "Black": "b"}
    row |= {"Result": "1-0", "WhiteTitle": "GM", "WhiteElo": 2500, "BlackElo": 2400, "WhiteRatingDiff": 4}
    row |= {"BlackRatingDiff": -4, "UTCDate": datetime.date(2023, 11, 14), "TimeControl": "180+2"}
    row |= {
        "UTCTime": datetime.time(22, 13, 20, 123_000),
        "Termination": "Normal",
        "movetext": DUMP_GAME.split("\n\n")[1],
    }
    table = pa.Table.from_pylist([row, row, row | {"movetext": "1. e5"}, row])
    table = table.set_column(table.schema.get_field_index("UTCTime"), "UTCTime", table["UTCTime"].cast("time32[ms]"))
    games, rejected = read_sample(compress(encode_parquet(table, row_group_size=2)))
    assert (games.to_dicts(), get_rejections(rejected)) == ([read_single_game(DUMP_GAME)] * 3, [(3, "illegal move")])
    assert json.loads(rejected["text"][0])["movetext"] == "1. e5"
    with pytest.raises(HalfmoveError, match="cut short"):
        read_sample(compress(encode_parquet(table)[:-20]))


def test_parquet_reader_reads_other_schemas_as_result_table():
    row = read_single_game(encode_parquet(pa.table({"white": ["a"], "black": ["b"], "result": ["0-1"]})))
    assert (row["white"], row["result"]) == ("a", "0-1")


@pytest.fixture(scope="module")
def pgn_path(tmp_path_factory):
    boards = [play_random_game(seed, chess960=seed % 2 == 0) for seed in range(6)]
    edge_case_game = format_game(
        "1. e4 -- 2. d4 *", Result="*", Date="1987.??.??", Note='a \\"b\\"', TimeControl="40/7200:3600"
    )
    path = tmp_path_factory.mktemp("formats") / "games.pgn"
    path.write_text(
        DUMP_GAME
        + edge_case_game
        + format_game("1-0")
        + "".join(f"{chess.pgn.Game.from_board(board)}\n\n" for board in boards),
        "utf-8",
    )
    return path


@pytest.mark.parametrize("headers_only", [False, True])
@pytest.mark.parametrize("name", ["out.jsonl", "out.parquet", "store/part-000000.parquet"])
def test_readers_round_trip_exports_and_store_parts(pgn_path, tmp_path, name, headers_only):
    assert halfmove.ingest(pgn_path, tmp_path / "store", headers_only=headers_only).games == 9
    if name.startswith("out"):
        halfmove.export(tmp_path / "store", tmp_path / name)
    for mode in {headers_only, False}:
        games, rejected = read_sample((tmp_path / name).read_bytes(), headers_only=mode)
        assert get_rejections(rejected) == []
        assert_frame_equal(games, read_sample(pgn_path.read_bytes(), headers_only=headers_only)[0], check_exact=True)


def test_parquet_reader_validates_store_part_values(pgn_path, tmp_path):
    halfmove.ingest(pgn_path, tmp_path / "store")
    part = pl.read_parquet(tmp_path / "store/part-000000.parquet")
    row = part.row(0, named=True)
    changes = [{"moves": [row["moves"][0], 65_535]}, {"moves": [None]}, {"fen": "8/8"}, {"result": "2-0"}, {}]
    games, rejected = read_sample(
        encode_parquet(pl.DataFrame([row | change for change in changes], part.schema).to_arrow())
    )
    assert games["moves"].to_list() == [["e4", "e5", "Nf3"]]
    assert rejected.select("reason", "detail").rows() == [
        ("illegal move", "at ply 2"),
        ("illegal move", "at ply 1"),
        ("impossible starting position", None),
        ("value that its column cannot hold", "result"),
    ]


def test_chessdb_reader_gives_distinct_reason_for_each_fault():
    accepted_lines = [format_chessdb_line(raised_flags=flag) for flag in ("edate", "date", "welo")]
    rejected_lines = [
        format_chessdb_line("", 0),
        format_chessdb_line("W1.e4 e5"),
        format_chessdb_line(plies=3),
        format_chessdb_line("W1.e5 B1.e4"),
        "1 2000\n",
    ]
    rejected_lines += [format_chessdb_line(raised_flags=flag) for flag in ("setup", "result2", "blen")]
    games, rejected = read_sample("".join(["\ufeff# #\n", *accepted_lines, *rejected_lines]))
    day = datetime.date(2000, 3, 14)
    assert games.select("date", "white_elo", "black_elo").rows() == [
        (day, 2851, 2700),
        (None, 2851, 2700),
        (day, None, 2700),
    ]
    assert games.select("moves", "result").rows() == [(["e4", "e5"], "1-0")] * 3
    assert rejected["line"].to_list() == list(range(5, 13))
    assert rejected["reason"].n_unique() == len(rejected_lines)


@pytest.mark.parametrize("headers_only", [False, True])
def test_movetext_reader_reads_one_game_per_line(headers_only):
    games, rejected = read_sample(
        "1.e4 e5 2.Nf3 1-0\r\n\r\nd4 d5\r\ne4 Ke7\r\n1. c4\r\nNf3 0-1", headers_only=headers_only
    )
    assert games["result"].to_list() == ["1-0", None, None, "0-1"]
    assert games["plies"].to_list() == ([None] * 4 if headers_only else [3, 2, 1, 1])
    assert get_rejections(rejected) == [(4, "illegal move")]


@pytest.mark.parametrize("text", ["1. e4 e5\n2. Nf3 Nc6\n1-0\n", "1. e4 e5 2.\nd4 Nc6 1-0", "e4 e5 Nf3\nNc6 1-0"])
def test_detect_reader_treats_wrapped_movetext_as_one_game(text):
    assert read_single_game(text)["plies"] == 4


@pytest.mark.parametrize("prefix", ["{ Notes }\n", '{"by": "me"}\n', "My games, with notes.\n\n", "; e4 e5\n"])
def test_detect_reader_finds_pgn_after_leading_text(prefix):
    assert read_sample(prefix + format_game())[0]["white"].to_list() == ["a"]


@pytest.mark.parametrize(
    "head",
    [b"", b"1. e4 is best by test.\n", b"a4 paper\n", b'{"name": "[x"}', b"[1, 2]", random.Random(0).randbytes(9999)],
)
def test_detect_reader_returns_none_for_other_files(head):
    assert detect_reader(head, ReadOptions()) is None


@pytest.mark.parametrize(
    ("name", "game_count"), [("lichess-api.ndjson", 500), ("chesscom-api.json", 143), ("chessdb.txt", 3)]
)
def test_readers_accept_all_games_of_real_samples(real_games, name, game_count):
    games, rejected = read_sample((real_games / "formats" / name).read_bytes())
    assert (len(games), games["result"].null_count(), get_rejections(rejected)) == (game_count, 0, [])


@pytest.mark.parametrize(
    ("event", "speed"),
    [
        ("World Rapid 2024", "rapid"),
        ("Titled Tue 2nd Jan Late", "blitz"),
        ("Club Rapidplay", "rapid"),
        ("Rapid & Blitz", None),
        ("Rapid City Open", None),
    ],
)
def test_load_infers_speed_from_event_name_without_time_control(tmp_path, event, speed):
    path = write_games(
        tmp_path / "g.pgn", format_game(Event=event), format_game(Event=event, Round="2", TimeControl="5400+30")
    )
    assert halfmove.load(path).collect()["speed"].to_list() == [speed, "classical"]

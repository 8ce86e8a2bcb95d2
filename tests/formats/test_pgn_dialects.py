"""PGN as particular programs, servers and countries write it."""

import datetime
import shutil
import subprocess

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from halfmove.formats.batches import ReadOptions
from halfmove.formats.export import iter_export_chunks
from halfmove.formats.pgn.chunks import Chunk
from halfmove.formats.pgn.reader import read_chunk
from halfmove.games.duplicates import compute_duplicate_keys
from tests.oracle import play_random_game, replay_game
from tests.samples import format_game, read_sample, read_single_game

PGN_EXTRACT = shutil.which("pgn-extract") or shutil.which("pgn-extract", path="/usr/games")
CHESS960_FEN_TEMPLATE = "nrbkqbrn/pppppppp/8/8/8/8/PPPPPPPP/NRBKQBRN w {} - 0 1"
STUDY_TAGS = {"Site": "https://lichess.org/study/aaaaaaaa/bbbbbbbb", "UTCDate": "2024.02.01", "UTCTime": "18:20:11"}
EDGE_CASE_GAMES = (
    format_game("1. e4 {0:04:57} e5 {0:04:58} 2. Sf3 {0:04:51} 1-0", White='a \\"b\\" \\\\', Date="6 March 2024")
    + format_game("+/-", Result="+/-")
    + format_game("0-0", Result="0-0", Date="1999.??.??")
    + format_game("1. e4 *", Result="adjourned", **{"Time.Zone": "x", "Elo-FIDE": "1"})
    + format_game("1. e4 -- 2. d4 1-0", Date="2019.05.11", **STUDY_TAGS)
    + format_game(
        "1. e4 e5 2. Ng3 1-0", FEN=CHESS960_FEN_TEMPLATE.format("GBgb"), Site="Chess.com iPhone", WhiteElo="1500?"
    )
    + format_game("1... Kd7 2. O-O *", Result="draw", FEN="4k3/8/8/8/8/8/8/4K2R b K", TimeControl="90 + 30/40 + 30")
    + format_game("1. e4 {[%eval #3] [%clk 1:30:55]} 1-0", TimeControl="90+30", Date="2024.03.05", Time="20:10:00")
    + format_game("1. c4 1-0", Date="2024.05.12", GameStartTime="2024-05-12T00:32:59.310 CEST", TimeClass="daily")
)


def parse_utc(text):
    return datetime.datetime.fromisoformat(text + "Z") if text else None


def read_stored_games(text):
    return read_chunk(
        Chunk(pl.Series(list(text.encode()), dtype=pl.UInt8).to_numpy(writable=True)), ReadOptions()
    ).games


@pytest.mark.parametrize(
    "letters",
    ["K D T L S", "K D T L P", "R D T A C", "R D T F C", "R D T B C", "K H W G S", "K D V S J", "Кр Ф Л С К"],
)
def test_pgn_reader_translates_foreign_piece_letters(letters):
    english_moves = [
        [position.san(move) for position, move in replay_game(play_random_game(seed))] for seed in range(4)
    ]
    translation = str.maketrans(dict(zip("KQRBN", letters.split(), strict=True)))
    texts = [
        format_game(" ".join(moves).translate(translation) + " {Nf3 Td1} *", White="Td4", Result="*")
        for moves in english_moves
    ]
    games, rejected = read_sample(
        format_game("1. Nf3 1-0") + "".join(texts) + format_game("1. Nf4 1-0") + format_game("1. Nc3 1-0")
    )
    assert games["moves"].to_list() == [["Nf3"], *english_moves, ["Nc3"]]
    assert (set(games["white"][1:-1]), len(rejected)) == ({"Td4"}, 1)


def test_pgn_reader_translates_foreign_promotion():
    assert read_single_game(format_game("1. bxa8=D+ Rd7 *", FEN="r3k3/1P6/8/8/8/8/8/4K3 w - - 0 1"))["moves"] == [
        "bxa8=Q+",
        "Kd7",
    ]


@pytest.mark.parametrize(
    "ending",
    ["Nf6 3. Ke4 1-0", "Nf6 3. Ke4 Kd5 1-0", "Nf6 3. Kxd5 {[%clk 0:01:00]} 3... Ke4 {x} 1-0", "Sf6 3. Ke4 1-0"],
)
def test_pgn_reader_drops_dgt_result_king_moves(ending):
    row = read_single_game(format_game(f"1. d4 d5 2. c4 {ending}"))
    assert (row["moves"], row["result"], row["clocks"]) == (["d4", "d5", "c4", "Nf6"], "1-0", None)


def test_pgn_reader_retains_legal_final_king_move():
    assert read_single_game(format_game("1. Ke4 Kd5 1-0", FEN="k7/8/8/8/8/4K3/7P/8 w - - 0 1"))["moves"] == ["Ke4"]


@pytest.mark.parametrize(
    ("comments", "control", "clocks"),
    [
        (["[%clkc 6000]", "[%clkc 5912]", "[%clkc 0]"], "60+0", [60, 59.12, 0]),
        (["0:04:57", " 0:04:58 ", "0:04:51.3"], "300+0", [297, 298, 291.3]),
        (["4:57", "(4:58)", "good"], None, [297, 298, None]),
        (["0:00:02", "0:00:05", "0:00:03"], None, None),
        (["0:12", "0:15", "0:11"], "900+0", None),
        (["19:30:02", "19:30:05", "19:30:09"], None, None),
        (["", "1:30", ""], None, None),
        (["0:05} {[%clk 0:04:55]", "0:09", "[%clk 0:04:50]"], "300+0", [295, None, 290]),
    ],
)
def test_pgn_reader_reads_centisecond_and_bare_clocks_but_not_elapsed_time(comments, control, clocks):
    row = read_single_game(
        format_game("1. e4 {{{}}} e5 {{{}}} 2. Nf3 {{{}}} 1-0".format(*comments), TimeControl=control)
    )
    assert row["clocks"] == (clocks and pytest.approx(clocks))


@pytest.mark.parametrize(
    ("control", "clock", "tags", "base", "speed"),
    [
        ("90+30", "1:30:55", {}, 5400, "classical"),
        ("90+30", "0:01:30", {}, 90, "rapid"),
        ("3+2", "0:03:01", {}, 180, "blitz"),
        ("40/120:60", "1:59:00", {}, 7200, "classical"),
        ("180+2", "0:03:00", {"WhiteFideId": "1"}, 180, "blitz"),
        ("15+10", None, {"WhiteFideId": "1"}, 900, "rapid"),
        ("10+0.1", None, {}, 10, "ultrabullet"),
        ("90+30", None, {"Site": "https://lichess.org/abcd1234"}, 90, "rapid"),
    ],
)
def test_pgn_reader_detects_base_time_in_minutes(control, clock, tags, base, speed):
    row = read_single_game(
        format_game(f"1. e4 {{[%clk {clock}]}} 1-0" if clock else "1. e4 1-0", TimeControl=control, **tags)
    )
    assert (row["base_seconds"], row["speed"]) == (base, speed)


@pytest.mark.parametrize(
    ("tags", "site", "speed"),
    [
        ({"Site": "Chess.com iPhone", "TimeControl": "1800"}, "Chess.com", "rapid"),
        ({"Site": "https://www.chess.com/game/live/12", "TimeControl": "1800"}, "Chess.com", "rapid"),
        ({"Site": "chess.com INT", "TimeControl": "1800"}, "chess.com INT", "classical"),
        ({"Site": "Chess.com", "TimeControl": "1/0"}, "Chess.com", None),
        ({"Site": "Chess.com", "TimeControl": "600", "Date": "2019.01.01"}, "Chess.com", "blitz"),
        ({"Site": "Chess.com", "TimeControl": "600", "Date": "2021.01.01"}, "Chess.com", "rapid"),
        ({"Site": "Chess.com", "TimeControl": "600", "TimeClass": "blitz"}, "Chess.com", "blitz"),
    ],
)
def test_pgn_reader_applies_chess_com_speed_limits(tags, site, speed):
    row = read_single_game(format_game(**tags))
    assert (row["site"], row["speed"]) == (site, speed)


@pytest.mark.parametrize(
    ("fen", "variant"),
    [
        (CHESS960_FEN_TEMPLATE.format("GBgb"), "chess960"),
        (CHESS960_FEN_TEMPLATE.format("KQkq"), "chess960"),
        ("1r1k2r1/pppppppp/8/8/4P3/8/PPPP1PPP/1R1K2R1 b KQkq - 0 9", "chess960"),
        (CHESS960_FEN_TEMPLATE.format("-"), "standard"),
        ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w HAha - 0 1", "standard"),
        ("r4rk1/pppppppp/8/8/8/8/PPPPPPPP/R4RK1 w KQkq - 0 1", "standard"),
    ],
)
def test_is_chess960_detects_variant_without_tag(fen, variant):
    assert read_single_game(format_game("1-0", FEN=fen))["variant"] == variant


@pytest.mark.parametrize(
    ("tags", "date", "start", "end"),
    [
        ({"Date": "2019.05.11", **STUDY_TAGS}, "2019-05-11", None, None),
        ({"Date": "2024.01.31", **STUDY_TAGS, "Site": "Town", "ChapterName": "1"}, "2024-01-31", None, None),
        ({"Date": "1858.??.??", **STUDY_TAGS}, None, None, None),
        ({"Date": "2024.01.31", **STUDY_TAGS, "Site": "Chess.com"}, "2024-02-01", "2024-02-01T18:20:11", None),
        ({"Date": "2024.03.05", "Time": "20:10:00"}, "2024-03-05", "2024-03-05T20:10", None),
        (
            {"Date": "2024.03.05", "StartTime": "8:10 PM", "EndTime": "0:05"},
            "2024-03-05",
            "2024-03-05T20:10",
            "2024-03-06T00:05",
        ),
        (
            {"GameStartTime": "2024-05-11T19:32:59.310 CEST", "GameEndTime": "2024-05-11T12:34:09 -0500"},
            *("2024-05-11", "2024-05-11T17:32:59.310", "2024-05-11T17:34:09"),
        ),
        ({"GameStartTime": "2024-01-11T00:30:00.000 W. Europe Standard Time"}, "2024-01-10", "2024-01-10T23:30", None),
        ({"Date": "2024.01.11", "GameStartTime": "2024-01-11T00:30:00 CST"}, "2024-01-11", None, None),
    ],
)
def test_add_time_columns_derives_date_start_and_end(tags, date, start, end):
    row = read_single_game(format_game(**tags))
    assert (row["date"] and str(row["date"]), row["started_at"], row["ended_at"]) == (
        date,
        parse_utc(start),
        parse_utc(end),
    )


def test_parse_pgn_date_accepts_date_formats():
    dates = ["Tue Mar 05 2024", "5 March 2024", "March 5th, 2024", "5. März 2024", "5 de marzo de 2024", "05-Mar-2024"]
    dates += ["Tue Mar 05 2024 18:00:00 GMT", "05.03.2024", "20240305", "2024-03-05T18:00:00Z", "5 марта 2024"]
    games, _ = read_sample(
        "".join(format_game(Date=date) for date in [*dates, "March 2024", "5-7 March 2024", "19??.03.05"])
    )
    assert games["date"].to_list() == [datetime.date(2024, 3, 5)] * len(dates) + [None] * 3


def test_pgn_reader_warns_of_ambiguous_date_without_date_order(caplog):
    assert read_single_game(format_game(Date="03/05/2024"), date_order="mdy")["date"] == datetime.date(2024, 3, 5)
    assert not caplog.text
    assert read_single_game(format_game(Date="03/05/2024"))["date"] is None
    assert "`date_order='dmy'`" in caplog.text


def test_pgn_reader_reads_fics_game_number_and_rated():
    events = {"501": "FICS rated blitz game", "502": "FICS unrated blitz game"}
    games = read_stored_games(
        "".join(format_game(Event=event, FICSGamesDBGameNo=number) for number, event in events.items())
    )
    assert games.select("game_id", "rated").rows() == [("fics/501", True), ("fics/502", False)]
    assert compute_duplicate_keys(games).n_unique() == 2


def test_pgn_reader_converts_placeholder_names_to_null():
    games, _ = read_sample("".join(format_game(White=name) for name in ["??", "???", "?, ?", "NN", "N.N.", "Nn"]))
    assert games["white"].to_list() == [None] * 5 + ["Nn"]


@pytest.mark.parametrize(
    ("word", "marker", "result"),
    [
        *((word, "*", "1/2-1/2") for word in ("draw", "Draw by repetition", "Remis", "=", "0.5")),
        ("White wins", "*", "1-0"),
        ("white resigns", "*", "0-1"),
        ("Black", "0-1", "0-1"),
        ("draw", "1-0", None),
        ("adjourned", "*", None),
        ("PlayerA won", "1-0", "1-0"),
    ],
)
def test_parse_result_words_recognises_result_tags(word, marker, result):
    assert read_single_game(format_game(f"1. e4 {marker}", Result=word))["result"] == result


def test_format_pgn_round_trips_unusual_games():
    games = read_stored_games(EDGE_CASE_GAMES)
    assert len(games) == EDGE_CASE_GAMES.count("[Event")
    assert_frame_equal(
        read_stored_games(b"".join(iter_export_chunks([games], "pgn")).decode()).drop("tags", "fen"),
        games.drop("tags", "fen"),
    )


@pytest.mark.skipif(not PGN_EXTRACT, reason="pgn-extract is not installed")
def test_format_pgn_output_is_accepted_by_pgn_extract(tmp_path):
    boards = [play_random_game(seed, chess960=seed % 2 == 0) for seed in range(6)]
    texts = [
        format_game(f"{board.root().variation_san(board.move_stack)} *", Result="*", FEN=board.root().fen())
        for board in boards
    ]
    games = read_stored_games(EDGE_CASE_GAMES + "".join(texts))
    (tmp_path / "ours.pgn").write_bytes(b"".join(iter_export_chunks([games], "pgn")))
    completed_process = subprocess.run(
        [PGN_EXTRACT, "-s", "--quiet", "--allownullmoves", tmp_path / "ours.pgn"],
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert completed_process.stderr == ""
    compared_columns = ["white", "moves", "result", "variant"]
    assert_frame_equal(
        read_stored_games(completed_process.stdout).select(compared_columns), games.select(compared_columns)
    )

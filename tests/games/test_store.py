import contextlib
import datetime
import json
import signal
import subprocess
import sys

import duckdb
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import halfmove
from halfmove.formats.export import convert_moves_to_san
from tests.samples import format_game, write_games

EDGE_CASE_GAMES = [
    format_game(
        "1. e4 { [%eval -0.05] [%clk 0:03:01.9] } e5 { [%eval #-3] } 2. -- Nf6 1-0", White=r"\"x\" \\", Board="2"
    ),
    format_game("19... Kd7 20. O-O *", Result="*", FEN="4k3/8/8/8/8/8/8/4K2R b K - 3 19", TimeControl="40/7200:3600"),
    format_game("1. O-O 1-0", Variant="Chess960", FEN="bqnnrkrb/pppppppp/8/8/8/8/PPPPPPPP/BQNNRKRB w KQkq - 0 1"),
    format_game("+/-", Result="+/-", Date="1999.??.??", White="=1+1", Round="3.1"),
    format_game(Site="Chess.com", Date="2023.01.03", EndTime="8:01:58 PST", Link="https://www.chess.com/game/live/12"),
    format_game(Rated="False", UTCDate="2020.05.05", Date="2020.05.04", UTCTime="01:02:03.250", TimeControl="180+0.5"),
]


@pytest.fixture(scope="module")
def league(tmp_path_factory):
    directory = tmp_path_factory.mktemp("league")
    halfmove.simulate(directory / "league.pgn.zst", games=1500, players=40, days=20)
    assert halfmove.ingest(directory / "league.pgn.zst", directory / "store").games == 1500
    return directory / "store"


def load_frame(games, **options):
    return halfmove.load(games, **options).drop("game", "origin").collect()


def test_export_pgn_round_trips(tmp_path, league):
    source = [write_games(tmp_path / "awkward.pgn", *EDGE_CASE_GAMES), league]
    assert halfmove.export(source, tmp_path / "out.pgn") == 1500 + len(EDGE_CASE_GAMES)
    assert_frame_equal(load_frame(tmp_path / "out.pgn"), load_frame(source))


def test_export_pgn_round_trips_real_games(tmp_path, real_games):
    source = [real_games / "lichess", real_games / "players", real_games / "titled-tuesday/2022-09.pgn.zst"]
    halfmove.export(source, tmp_path / "out.pgn.zst")
    assert_frame_equal(load_frame(tmp_path / "out.pgn.zst"), load_frame(source))


def test_simulate_gives_same_games_in_memory_and_in_dump(league):
    assert_frame_equal(halfmove.simulate(games=1500, players=40, days=20).games, load_frame(league))


def test_pandas_and_duckdb_open_the_store(league):
    assert pd.read_parquet(league)["white"].tolist() == halfmove.load(league).collect()["white"].to_list()
    assert duckdb.sql(f"select count(*), count(clocks) from '{league}/*.parquet'").fetchall() == [(1500, 1500)]


def test_export_writes_jsonl_movetext_csv_and_parquet(tmp_path, run):
    source = write_games(tmp_path / "awkward.pgn", *EDGE_CASE_GAMES)
    first_record = json.loads(run("export", source, "--format", "jsonl").stdout.splitlines()[0])
    assert (first_record["moves"], first_record["clocks"]) == (["e4", "e5", "--", "Nf6"], [181.9, None, None, None])
    assert run("export", source, "--format", "movetext").stdout.splitlines()[0] == "1.e4 e5 2.-- Nf6 1-0"
    halfmove.export(source, tmp_path / "out.csv")
    assert pl.read_csv(tmp_path / "out.csv")["white"][3] == "'=1+1"
    halfmove.export(source, tmp_path / "out.parquet")
    assert_frame_equal(pl.read_parquet(tmp_path / "out.parquet"), convert_moves_to_san(load_frame(source)))
    with pytest.raises(halfmove.HalfmoveError, match="would overwrite"):
        halfmove.export(source, source)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"since": "2024-01-05", "until": "2024-01-07"}, pl.col("date").dt.day().is_in([5, 6])),
        ({"speed": "bullet"}, pl.col("speed") == "bullet"),
        ({"event": "TOURNAMENT"}, pl.col("tournament")),
        ({"min_rating": 1500}, pl.min_horizontal("white_elo", "black_elo") >= 1500),
        ({"max_rating": 1700}, pl.max_horizontal("white_elo", "black_elo") <= 1700),
    ],
)
def test_selection_is_the_same_at_load_and_at_ingest(tmp_path, league, options, expected):
    expected_games = load_frame(league).filter(expected)
    assert 0 < len(expected_games) < 1500
    assert_frame_equal(load_frame(league, **options), expected_games)
    halfmove.ingest(league.parent / "league.pgn.zst", tmp_path / "store", **options)
    assert_frame_equal(load_frame(tmp_path / "store"), expected_games)


def test_sample_players_keeps_all_games_of_sampled_players(league):
    def count_appearances(**options):
        games = halfmove.load(league, **options).collect()
        return dict(pl.concat([games["white"], games["black"]]).value_counts().rows())

    total_counts = count_appearances()
    sample_counts = count_appearances(sample_players=0.25)
    sampled_names = [name for name, count in sample_counts.items() if count == total_counts[name]]
    assert 3 <= len(sampled_names) <= 18
    assert count_appearances(player=[name.upper() for name in sampled_names]) == sample_counts


def test_load_suggests_name_for_unknown_player(tmp_path):
    with pytest.raises(halfmove.HalfmoveError, match="Did you mean Knightowl"):
        halfmove.load(write_games(tmp_path / "games.pgn", format_game(White="Knightowl")), player="nightowl")


def test_ingest_stores_duplicates_and_load_drops_them(tmp_path):
    game_with_id = format_game(Site="https://lichess.org/abcd1234")
    games = [
        game_with_id,
        format_game(),
        format_game("1-0"),
        game_with_id.replace("Club", "Other"),
        format_game(),
        format_game("1-0"),
        format_game("1. d4 1-0"),
    ]
    assert halfmove.ingest(write_games(tmp_path / "games.pgn", *games), tmp_path / "store").games == 7
    assert halfmove.load(tmp_path / "store").collect()["plies"].to_list() == [2, 2, 0, 0, 1]
    assert len(halfmove.load(tmp_path / "store", keep_duplicates=True).collect()) == 7
    assert halfmove.info(tmp_path / "store").duplicates == 2


def test_plies_returns_row_per_ply(tmp_path):
    lichess = (
        "1. e4 {[%clk 0:03:00]} d5 {[%clk 0:01:30]} 2. exd5 {[%clk 0:02:58] [%eval 0.5]} Qxd5 {[%clk 0:01:29]} 1-0"
    )
    source = write_games(
        tmp_path / "games.pgn",
        format_game(lichess, Site="https://lichess.org/abcd1234", Event="Hourly Arena", TimeControl="180+2"),
        format_game("1. Nf3 {[%clk 0:03:00.9]} e5 1-0", Site="Chess.com", TimeControl="180+1"),
    )
    assert halfmove.plies(source).select(
        "game", "ply", "move", "piece", "capture", "spent_seconds", "eval_cp"
    ).rows() == [
        (0, 1, "e4", "pawn", None, 0, None),
        (0, 2, "d5", "pawn", None, 0, None),
        (0, 3, "exd5", "pawn", "pawn", 4, 50),
        (0, 4, "Qxd5", "queen", "pawn", 1, None),  # berserk, so no increment
        (1, 1, "Nf3", "knight", None, 0.1, None),
        (1, 2, "e5", "pawn", None, None, None),
    ]


def test_info_command_prints_counts_as_json(league, run):
    summary = json.loads(run("info", league, "--json").stdout)
    assert (summary["games"], summary["with_clocks"], summary["simulated"]) == (1500, 1500, True)
    assert summary["first_date"] == str(datetime.date(2024, 1, 1))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no file or folder"),
        (b"", "is empty"),
        (b"Dear reader,\nthis is a letter.\n", "holds no chess games"),
        (bytes(range(256)) * 9, "holds no chess games"),
        (format_game("1. e5 1-0").encode(), "line 1: illegal move (e5 at ply 1)"),
    ],
)
def test_ingest_command_reports_invalid_input_and_leaves_no_store(tmp_path, run, content, cause):
    if content is not None:
        (tmp_path / "input").write_bytes(content)
    (line,) = run("ingest", tmp_path / "input", "-o", tmp_path / "store", status=1).stderr
    assert cause in line
    assert not (tmp_path / "store").exists()


def test_info_command_strips_terminal_escapes(tmp_path, run):
    assert "\x1b" not in run("info", write_games(tmp_path / "games.pgn", format_game(White="x\x1b[2Jy"))).stdout


def test_cli_import_loads_no_numeric_library():
    code = "import sys, halfmove.cli.main; print({'polars', 'numba', 'numpy', 'torch', 'dask'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_export_never_overwrites_a_file_that_it_reads(tmp_path, monkeypatch):
    (tmp_path / "club").mkdir()
    source = write_games(tmp_path / "club" / "games.pgn", format_game(), format_game(White="c"))
    original_bytes = source.read_bytes()
    monkeypatch.setenv("HOME", str(tmp_path))
    for input_path in (tmp_path / "club", "~/club/games.pgn"):
        with pytest.raises(halfmove.HalfmoveError, match="overwrite"):
            halfmove.export(input_path, source, player="c")
    assert source.read_bytes() == original_bytes
    assert halfmove.export(tmp_path / "club", tmp_path / "club" / "c.JSON", player="c") == 1
    assert (tmp_path / "club" / "c.JSON").read_text().startswith("{")


def test_cache_rebuilds_store_with_missing_part(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    source = write_games(tmp_path / "games.pgn", format_game())
    halfmove.load(source)
    next(tmp_path.glob("cache/halfmove-cache/games/*/part-*")).unlink()
    assert halfmove.info(source).games == 1


def test_export_command_exits_silently_on_closed_pipe(tmp_path):
    source = write_games(tmp_path / "games.pgn", *(format_game(White=number) for number in range(3000)))
    command = [sys.executable, "-c", "from halfmove.cli.main import main; main()", "export", source]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


def test_info_rejects_closed_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", None)
    with pytest.raises(halfmove.HalfmoveError, match="Nothing is piped"):
        halfmove.info("-")


def test_sigint_interrupts_read_of_standard_input():
    setup_code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{setup_code}; from halfmove.cli.main import main; main()", "info", "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(format_game().encode() * 5000)  # more than a pipe holds, so reading has begun
        process.stdin.flush()
        for _ in range(20):  # a signal that falls between two reads is seen only with the next one
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
        assert process.returncode == 130


def test_info_rejects_parquet_with_conflicting_nested_names(tmp_path):
    table = pl.DataFrame({"white": ["a"], "black": ["b"], "result": ["1-0"], "a.b": [1], "a": [{"b": 1}]})
    table.write_parquet(tmp_path / "games.parquet")
    with pytest.raises(halfmove.HalfmoveError, match="none of it can be read"):
        halfmove.info(tmp_path / "games.parquet")


def test_info_exposes_counts_as_tables(tmp_path):
    info = halfmove.info(
        write_games(tmp_path / "games.pgn", format_game(TimeControl="180+2"), format_game("1. e5 1-0"))
    )
    assert info.tables["speeds"].rows() == [("blitz", 1)]
    assert info.tables["left_out"].rows() == [("set aside: illegal move", 1)]
    assert list(info.charts) == ["speeds"]


def test_ingest_suggests_a_name_for_an_unknown_player(tmp_path, caplog):
    source = write_games(tmp_path / "games.pgn", format_game(White="Carlsen,M"))
    assert halfmove.ingest(source, tmp_path / "store", player="Magnus Carlsen").games == 0
    assert "Did you mean Carlsen,M?" in caplog.text

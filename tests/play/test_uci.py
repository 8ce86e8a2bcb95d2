import io
import sys
import time

import chess
import chess.engine
import chess.pgn
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import halfmove
from halfmove.lm import player as player_module
from halfmove.lm.levels import Level
from halfmove.lm.player import Player
from halfmove.play import uci
from halfmove.search.material_scorer import score_material
from tests.oracle import play_random_game

MATE_IN_TWO = "r1b2k1r/ppp1bppp/8/1B1Q4/5q2/2P5/PPP2PPP/R3R1K1 w - - 1 1"


@pytest.fixture(scope="module")
def model():
    return halfmove.lm.load_model("board")


@pytest.fixture(scope="module")
def engine():
    command = [sys.executable, "-m", "halfmove", "lm", "uci", "--seed", "0"]
    with chess.engine.SimpleEngine.popen_uci(command, timeout=300) as started:  # long enough to compile
        yield started
        started.quit()


def run_commands(model, *commands, **settings):
    out = io.StringIO()
    halfmove.lm.uci(model=model, commands=commands, replies=out, seed=0, **settings)
    return out.getvalue().splitlines()


@pytest.mark.parametrize("board", [chess.Board(), chess.Board.from_chess960_pos(77)], ids=["standard", "960"])
def test_uci_plays_whole_games_against_python_chess(engine, board):
    rng = np.random.default_rng(0)
    board = board.copy()
    engine.configure({"UCI_Elo": 2200})
    while not board.is_game_over():
        moves = list(board.legal_moves)
        clock = chess.engine.Limit(white_clock=60, black_clock=60)
        board.push(engine.play(board, clock).move if board.turn else moves[rng.integers(len(moves))])
    assert board.result() != "0-1" and board.ply() > 6


def test_uci_finishes_self_play_and_formats_castling(engine):
    board = chess.Board()
    while not board.is_game_over():
        board.push(engine.play(board, chess.engine.Limit(time=1)).move)
    board = chess.Board("r3k2r/pppppppp/8/8/8/8/PPPPPPPP/R3K2R w KQkq - 0 9")
    assert engine.play(board, chess.engine.Limit(time=1), root_moves=[board.parse_san("O-O")]).move.uci() == "e1g1"


def test_stop_ends_a_deep_search(engine):
    with engine.analysis(play_random_game(1, plies=20), options={"Depth": 6}) as analysis:
        assert analysis.get()["depth"] == 1
        analysis.stop()
        assert analysis.wait().move and analysis.info["depth"] < 6


def test_uci_search_finds_a_mate(model):
    lines = run_commands(model, f"position fen {MATE_IN_TWO}", "go", depth=3)
    assert "score mate 2" in lines[-2] and lines[-1] == "bestmove d5d8"


def test_go_mate_searches_whatever_the_depth_option(model):
    for go in "go mate 2", "go mate 50":
        info, best = run_commands(model, f"position fen {MATE_IN_TWO}", go)
        assert " score mate 2 " in info and info.endswith(" pv d5d8 e7d8 e1e8") and best == "bestmove d5d8"
    remark, info, _ = run_commands(model, f"position fen {MATE_IN_TWO}", "go mate 1")
    assert "No mate" in remark and " score cp " in info


@pytest.mark.parametrize(("turn", "sign"), [("w", 1), ("b", -1)])
def test_uci_accepts_bot_options_and_scores_for_the_mover(engine, turn, sign):
    options = {"Move Overhead": 100, "Threads": 4, "Hash": 512, "SyzygyPath": "./syzygy/", "UCI_ShowWDL": True}
    a_queen_up = chess.Board(f"rnb1kbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR {turn} KQkq - 0 1")
    played = engine.play(a_queen_up, chess.engine.Limit(time=1), info=chess.engine.INFO_ALL, options=options)
    wdl = played.info["wdl"].relative
    assert sign * played.info["score"].relative.score() > 100 and played.info["pv"] == [played.move]
    assert wdl.total() == 1000 and sign * (wdl.wins - wdl.losses) > 200


def test_uci_uses_one_thread_by_default(model, monkeypatch):
    thread_counts = []
    sample_move = Player.sample_move

    def record_thread_count(*arguments):
        thread_counts.append({pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"})
        return sample_move(*arguments)

    monkeypatch.setattr(Player, "sample_move", record_thread_count)
    monkeypatch.setattr(uci, "get_core_count", lambda: 2)
    with threadpool_limits(3):
        run_commands(model, "go")
        run_commands(model, "setoption name Threads value 8", "go")
    assert thread_counts == [{1}, {2}]


def test_uci_respects_time_limits(model, monkeypatch):
    ticks = iter(range(10**6))
    monkeypatch.setattr(uci, "time", type("Clock", (), {"monotonic": lambda: next(ticks) / 100}))
    monkeypatch.setattr(player_module, "_load_leaf_scorer", lambda: score_material)
    for go, seconds in ("go movetime 500", 0.5), ("go wtime 9000000 btime 6000 binc 200", 0.3), ("go btime 1", 0):
        start_tick = next(ticks)
        assert run_commands(model, "position startpos moves e2e4", go, depth=6)[-1].startswith("bestmove ")
        assert 100 * seconds - 10 <= next(ticks) - start_tick <= 100 * seconds + 4
    start_tick = next(ticks)
    run_commands(model, "setoption name Move Overhead value 300", "go movetime 500", depth=6)
    assert 20 <= next(ticks) - start_tick <= 24
    assert run_commands(model, "go depth 2", depth=6)[-2].startswith("info depth 2 ")
    assert run_commands(model, "go nodes 30", depth=6)[-2].startswith("info depth 1 ")


@pytest.mark.parametrize(("go", "release"), [("go infinite", "stop"), ("go ponder", "ponderhit")])
def test_uci_withholds_bestmove_until_released(model, go, release):
    out = io.StringIO()

    def iter_commands():
        yield go
        while "info" not in out.getvalue():
            time.sleep(0.01)
        yield "isready"
        assert out.getvalue().endswith("readyok\n")
        yield release

    halfmove.lm.uci(model=model, commands=iter_commands(), replies=out)
    assert out.getvalue().count("bestmove") == 1


def test_uci_reports_invalid_commands(model):
    for command in (
        "position fen nonsense",
        "position",
        "position startpos moves e2e5",
        "position fen 8/8/8/8/8/8/8/8 w - - 0 1",
        "position startpos moves e2e4 f7f6 d1h5 0000",
    ):
        lines = run_commands(model, command, "go")
        assert lines[0].startswith("info string") and lines[1:] == ["bestmove 0000"]
    for command in "name UCI_Elo value high", "name UCI_Elo value 9", "name Depth value 99", "name Colour", "":
        assert run_commands(model, f"setoption {command}")[0].startswith("info string")
    assert "cannot be" in run_commands(model, "setoption name Threads value 0")[0]
    assert run_commands(model, "", "what", "please isready", "quit", "uci") == ["readyok"]
    assert run_commands(model, "position startpos moves f2f3 e7e5 g2g4 d8h4", "go wtime x") == [
        "info depth 0 score mate 0",
        "bestmove 0000",
    ]
    assert run_commands(model, "position fen 4k3/8/8/8/8/8/8/4K3 w - - 0 1", "go", depth=2)[-1].startswith(
        "bestmove e1"
    )


def test_uci_imitates_the_configured_rating(model):
    board = chess.Board()
    board.push_san("e4")
    options = ["setoption name Temperature value 0", "position startpos moves e2e4"]
    replies = set()
    for level in Level(1000), Level(2700, "chesscom"):
        settings = f"setoption name UCI_Elo value {level.rating}", f"setoption name Scale value {level.scale}"
        reply = run_commands(model, *settings, *options, "go")[-1]
        replies.add(reply)
        assert reply == f"bestmove {next(iter(Player(model, level).predict_moves(board)))}"
    assert len(replies) == 2


def test_uci_plays_with_a_text_model(monkeypatch):
    text = halfmove.lm.load_model("text")
    assert chess.Board().parse_uci(run_commands(text, "go", depth=2)[-1].split()[1])
    loaded = []
    load_model = uci.load_model
    monkeypatch.setattr(uci, "load_model", lambda model: loaded.append(model) or load_model(model))
    lines = run_commands(text, f"position fen {MATE_IN_TWO}", "go", "go", "go")
    assert [directory.name for directory in loaded] == ["board"]
    assert "board model" in lines[0] and chess.Board(MATE_IN_TWO).parse_uci(lines[-1].split()[1])

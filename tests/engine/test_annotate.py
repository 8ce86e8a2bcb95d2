import sys

import chess.engine
import polars as pl
import pytest
import xxhash

import halfmove
from halfmove.engine import client, pool
from halfmove.runtime.cache import CacheKind, get_cache_path
from tests.samples import format_game, write_games

# Its only exact score is White's pawn count, from the mover's viewpoint. It runs `fault` after `searches` searches.
FAKE_ENGINE = """#!{python}
import sys, time
searches = 0
for line in sys.stdin:
    words = line.split()
    if words[0] == "uci":
        print("id name Pawn Counter\\nuciok", flush=True)
    elif words[0] == "isready":
        print("readyok", flush=True)
    elif words[0] == "position":
        score = words[2].count("P") * (1 if words[3] == "w" else -1)
    elif words[0] == "go":
        searches += 1
        if searches > {searches}:
            {fault}
        print(f"info depth 1 score cp {{score}}\\ninfo depth 1 multipv 2 score cp -500")
        print(f"info depth 2 score cp 900 lowerbound\\ninfo depth 2 score cp {{score - 20}} upperbound")
        print("bestmove (none)", flush=True)
"""
FIRST_MOVES = [f"{file}{rank}" for file in "abcdefgh" for rank in "34"]


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def store(tmp_path):
    games = [format_game(f"1. {move} Nf6 1-0", White=f"p{number % 2}") for number, move in enumerate(FIRST_MOVES)]
    return halfmove.ingest(write_games(tmp_path / "games.pgn", *games), tmp_path / "store").store


def write_fake_engine(tmp_path, searches=10**6, fault="pass"):
    if sys.platform == "win32":
        pytest.skip("the fake engine is a script")
    path = tmp_path / "fake engine"
    path.write_text(FAKE_ENGINE.format(python=sys.executable, searches=searches, fault=fault))
    path.chmod(0o755)
    return path


def load_evals(store):
    return halfmove.load(store).collect()["evals_cp"].to_list()


def test_annotate_with_stockfish_finds_blunder_and_mate(tmp_path, stockfish):
    games = [
        format_game("1. e4 e5 2. Qh5 Nc6 3. Bc4 Nf6 4. Qxf7# 1-0"),
        format_game(
            "1. O-O O-O 1-0", Variant="Chess960", FEN="bqnnrkrb/pppppppp/8/8/8/8/PPPPPPPP/BQNNRKRB w KQkq - 0 1"
        ),
        format_game("1. e4 f5 2. Qh5+ -- 3. d4 1-0"),
    ]
    result = halfmove.annotate(write_games(tmp_path / "games.pgn", *games), tmp_path / "store", nodes=3000)
    plies = halfmove.plies(result.store)
    scholars_mate_plies = plies.filter(game=0)
    assert (result.games, scholars_mate_plies["eval_mate"].to_list()) == (3, [None] * 5 + [1, None])
    assert scholars_mate_plies.filter(judgement="blunder")["move"].to_list() == ["Nf6"]
    assert plies.filter(game=1)["eval_cp"].abs().max() < 200
    with chess.engine.SimpleEngine.popen_uci(stockfish) as engine:
        engine.configure({"Hash": 1})
        board = chess.Board("rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1")
        with engine.analysis(board, chess.engine.Limit(nodes=3000)) as analysis:
            exact = [info for info in analysis if "score" in info and not {"lowerbound", "upperbound"} & info.keys()]
        assert exact[-1]["score"].white().score() == scholars_mate_plies["eval_cp"][0]


def test_annotate_ignores_bound_scores(tmp_path, store):
    legacy_cache_path = get_cache_path(CacheKind.EVALS) / f"{xxhash.xxh3_64_hexdigest(b'Pawn Counter')}-1-nodes.sqlite"
    halfmove.annotate(store, engine=write_fake_engine(tmp_path), nodes=1, threads=1)
    assert load_evals(store) == [[8, 8]] * 16
    next(legacy_cache_path.parent.iterdir()).rename(legacy_cache_path)  # as a release that kept bounds named it
    assert (
        halfmove.annotate(store, engine=write_fake_engine(tmp_path), nodes=1, threads=1, overwrite=True).searched == 32
    )
    bound_only_script = "print('info score cp 5 lowerbound\\nbestmove (none)', flush=True); continue"
    with pytest.raises(halfmove.HalfmoveError, match="no exact score"):
        halfmove.annotate(
            store, engine=write_fake_engine(tmp_path, 0, bound_only_script), nodes=2, threads=1, overwrite=True
        )


def test_annotate_repeats_search_when_score_is_unstable(tmp_path, store):
    final_score_expression = "'cp 0' if 'depth 2' in line else 'cp -400 upperbound'"
    unstable_script = (
        f"print('info depth 1 score cp 90\\ninfo depth 2 score', {final_score_expression}, '\\nbestmove (none)', "
        "flush=True)"
    )
    halfmove.annotate(store, engine=write_fake_engine(tmp_path, 0, unstable_script + "; continue"), threads=1)
    assert load_evals(store) == [[0, 0]] * 16


def test_annotate_skips_positions_with_impossible_material(tmp_path, caplog):
    games = [
        format_game("1. Ne5 Nc6 2. e3 Nxe5 1-0", FEN="rnbqkbnr/pppppppp/8/8/8/5N2/PPPPPPPP/RNBQK1NR w KQkq - 0 1"),
        format_game("1. a3 1-0", FEN="4k3/8/8/8/8/7P/PPPPPPPP/4K3 w - - 0 1"),
        format_game("1. b3 1-0", FEN="4k3/8/8/8/8/8/1PPPPPPP/QQ2K3 w - - 0 1"),  # the second queen can have been a pawn
    ]
    source = write_games(tmp_path / "games.pgn", *games)
    crashing_engine = write_fake_engine(tmp_path, 2, "sys.exit(1)")
    result = halfmove.annotate(source, tmp_path / "store", engine=crashing_engine, threads=1)
    assert (load_evals(result.store), result.searched) == ([[None, None, None, 8], [None], [7]], 2)
    assert "Left 4 positions without an eval" in caplog.text


def test_annotate_stores_white_viewpoint_for_selected_games_only(tmp_path, store):
    original_games = halfmove.load(store).collect()
    result = halfmove.annotate(store, engine=write_fake_engine(tmp_path), player="p0", each=3, threads=2)
    assert (result.games, result.positions, result.searched) == (3, 6, 6)
    assert load_evals(store) == [None] * 10 + [[8, 8], None] * 3
    changed_columns = ["evals_cp", "evals_mate", "tags"]
    assert halfmove.load(store).collect().drop(changed_columns).equals(original_games.drop(changed_columns))
    second_result = halfmove.annotate(store, engine=write_fake_engine(tmp_path), player="p0", overwrite=True)
    assert (second_result.games, second_result.searched) == (8, 10)
    assert halfmove.annotate(store, engine=write_fake_engine(tmp_path)).skipped == 8


@pytest.mark.parametrize(("fault", "cause"), [("sys.exit(1)", "crashed"), ("time.sleep(600)", "stopped answering")])
def test_annotate_keeps_finished_work_when_engine_fails(tmp_path, store, monkeypatch, fault, cause):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 3)
    with pytest.raises(halfmove.HalfmoveError, match=cause):
        halfmove.annotate(store, engine=write_fake_engine(tmp_path, 25, fault), threads=1, nodes=1)
    assert load_evals(store) == [[8, 8]] * 10 + [None] * 6
    assert halfmove.annotate(store, engine=write_fake_engine(tmp_path), nodes=1).searched == 32 - 25
    assert load_evals(store) == [[8, 8]] * 16


def test_annotate_command_reports_engine_errors_in_one_line(tmp_path, store, run):
    for engine, cause in (
        ("no-such-engine", "There is no program"),
        ("true", "did not start"),
        (write_fake_engine(tmp_path, 0, "sys.exit()"), "crashed"),
    ):
        (line,) = run("annotate", store, "--engine", engine, status=1).stderr
        assert cause in line


def test_find_engine_reads_environment_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_ENGINE", str(write_fake_engine(tmp_path)))
    assert pool.find_engine() == str(tmp_path / "fake engine")


def test_plies_judges_moves_by_win_probability(tmp_path):
    moves = ["e4", "e5", "Nf3", "Nc6", "Bc4", "Bc5", "c3", "Nf6"]
    scores = [0, 0.6, -0.6, 1.3, 9, "#3", 7, 7]
    text = " ".join(f"{move} {{[%eval {score}]}}" for move, score in zip(moves, scores, strict=True))
    judgements = halfmove.plies(write_games(tmp_path / "games.pgn", format_game(f"{text} 1-0")))["judgement"]
    assert judgements.to_list() == ["ok", "inaccuracy", "mistake", "blunder", "ok", "mistake", "blunder", "ok"]


def test_plies_detects_berserk_from_clocks():
    league = halfmove.simulate(games=3000, players=40, days=20)
    first_plies = halfmove.plies(league.games).filter(ply=1)
    truth = league.truth["white_berserk"].gather(first_plies["game"])
    assert truth.sum() > 20
    assert (first_plies["berserk"] == truth).mean() > 0.998
    assert not first_plies.filter(~pl.lit(league.games["tournament"].gather(first_plies["game"])))["berserk"].any()

import logging

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from halfmove import HalfmoveError
from halfmove.analysis import analyse_games, evaluation, resolve_analysis_config
from halfmove.analysis.game_positions import GamePositions
from halfmove.analysis.scores import back_up_score, decode_scores, encode_scores
from halfmove.engine import client
from halfmove.games.loading import open_games
from halfmove.position.judgement import to_win_percent
from halfmove.runtime.cache import CacheKind, list_entries
from tests.analysis.mock_engine import pop_commands, write_mock_engine
from tests.samples import format_game, write_games

QUEEN_BLUNDER = "1. d4 e6 2. Nc3 Qg5 3. Bxg5 1-0"
CHESS960_TAGS = {"Variant": "Chess960", "SetUp": "1", "FEN": "nbbqrkrn/pppppppp/8/8/8/8/PPPPPPPP/NBBQRKRN w KQkq - 0 1"}
CHESS960_BLUNDER = "1. O-O O-O 2. e4 e5 3. d3 Qg5 4. Bxg5 1-0"
PROBE_COUNT = 1  # the searches with which a process of the mock engine is tested


@pytest.fixture(autouse=True)
def _use_empty_cache_and_one_core(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(evaluation, "get_core_count", lambda: 1)


@pytest.fixture
def analyse(tmp_path):
    def analyse_movetexts(movetexts, engine=None, engine_game_count=None, budget=None, **tags):
        texts = (format_game(text, Date=f"2024.01.{day:02}", **tags) for day, text in enumerate(movetexts, 1))
        games = open_games(write_games(tmp_path / "games.pgn", *texts))
        config = resolve_analysis_config(engine_game_count if engine else 0, engine)
        return analyse_games(games, games.history["row"], config, budget)

    return analyse_movetexts


def build_movetexts(count):
    return [f"1. {file}4 Nf6 2. Nf3 Ng8 1-0" for file in "bcdefgh"[:count]]


def get_blunders(analysis):
    return analysis.mistake_lines.filter(judgement="blunder")


def test_scores_round_trip_and_back_up_mate_distances():
    cp = np.array([35, -2000, np.nan, np.nan, np.nan, np.nan])
    mate = np.array([np.nan, np.nan, 3, -2, 0, np.nan])
    scores = encode_scores(cp, mate)
    np.testing.assert_array_equal(decode_scores(scores), (cp, mate))
    np.testing.assert_array_equal(decode_scores(np.array([*map(back_up_score, scores[2:5])])).mate, [-3, 3, 1])


def test_engine_blames_the_move_that_loses_the_queen_and_illegal_tails_are_cut(analyse, tmp_path):
    analysis = analyse([QUEEN_BLUNDER], write_mock_engine(tmp_path))
    assert get_blunders(analysis).select("ply", "side", "played", "refutation", "previous_uci").rows() == [
        (4, "black", "Qg5", ["Bxg5"], "b1c3")
    ]
    assert analysis.description == "Moves are judged by Material Counter (1 game)."


def test_first_choice_is_not_judged_even_if_it_loses_material(analyse, tmp_path):
    analysis = analyse(
        ["1. Qxa7 Rxa7 0-1"], write_mock_engine(tmp_path), SetUp="1", FEN="r3k3/p7/8/8/8/8/8/Q3K3 w - - 0 1"
    )
    assert analysis.plies["judgement"].to_list() == ["ok", "ok"]


def test_only_suspected_moves_get_more_nodes(analyse, tmp_path):
    engine = write_mock_engine(tmp_path)
    fen = "4k3/8/8/8/8/8/1r6/R3K3 w - - 0 1"
    analyse(["1. Kd1 Kd8 2. Ke1 Ke7 3. Ra2 Rxa2 0-1"], engine, SetUp="1", FEN=fen)
    node_limits = [int(command.split()[-1]) for command in pop_commands(engine, "go")[PROBE_COUNT:]]
    assert node_limits[:7] == [min(node_limits)] * 7
    assert 2 <= len(node_limits[7:]) <= 4
    assert min(node_limits[7:]) > node_limits[0]


@pytest.mark.parametrize(("name", "scale"), [("Material Counter", 1.0), ("Stockfish 15.1", 1.25)])
def test_centipawns_are_calibrated_by_engine_name(analyse, tmp_path, name, scale):
    analysis = analyse(
        ["1. Kd1 1-0"], write_mock_engine(tmp_path, name=name), SetUp="1", FEN="4k3/8/8/8/8/8/P7/4K3 w - - 0 1"
    )
    assert analysis.plies["win_percent_after"][0] == pytest.approx(to_win_percent(np.array(100 * scale)))


@pytest.mark.parametrize(
    ("fen", "movetext", "expected"),
    [
        ("6k1/5ppp/8/8/8/8/8/4R1K1 w - - 0 1", "1. Re8# 1-0", (97.5, 0)),
        ("7k/8/6K1/8/8/8/5Q2/8 w - - 0 1", "1. Qf7 1/2-1/2", (50, None)),
        (
            "7k/6r1/5K2/8/8/8/8/6B1 b - - 0 1",
            "1... Rxg1 2. Kf7 Rg7+ 3. Kf8 Rg8+ 4. Kf7 Rf8+ 5. Kxf8 1/2-1/2",
            (50, None),
        ),
    ],
)
def test_finished_position_is_scored_without_the_engine(analyse, tmp_path, fen, movetext, expected):
    analysis = analyse([movetext], write_mock_engine(tmp_path), SetUp="1", FEN=fen)
    assert analysis.plies.select(pl.col("win_percent_after").round(1), "mate_after").row(-1) == expected


def test_engine_gets_the_moves_since_the_last_irreversible_one(tmp_path):
    games = open_games(write_games(tmp_path / "games.pgn", format_game("1. e4 e5 2. Nf3 Nf6 3. Ng1 Ng8 4. Nf3 1-0")))
    game = GamePositions(games.scan().collect()["moves"][0].to_numpy(writable=True))
    assert game.format_uci_position(7) == f"fen {game.fens[2]} moves g1f3 g8f6 f3g1 f6g8 g1f3"


def test_second_run_searches_only_new_games(analyse, tmp_path):
    engine = write_mock_engine(tmp_path)
    first_analysis = analyse(build_movetexts(2), engine)
    # The games share the start position.
    assert len(pop_commands(engine, "go")) == PROBE_COUNT + 1 + 2 * 4
    second_analysis = analyse(build_movetexts(3), engine)
    assert len(pop_commands(engine, "go")) == PROBE_COUNT + 5
    assert_frame_equal(second_analysis.plies.head(8), first_analysis.plies)
    assert len(list_entries(CacheKind.EVALS)) == 1


def test_budget_takes_the_latest_games_and_every_cached_one(analyse, tmp_path):
    engine = write_mock_engine(tmp_path)
    analyse(build_movetexts(1), engine)
    for _ in range(2):
        analysis = analyse(build_movetexts(5), engine, budget=9)
        assert analysis.games["row"].to_list() == [0, 3, 4]
        assert "3 of 5 games" in analysis.description


def test_engine_gets_only_the_latest_games_if_their_number_is_given(analyse, tmp_path):
    analysis = analyse(build_movetexts(3), write_mock_engine(tmp_path), engine_game_count=1)
    assert analysis.games["source"].to_list() == ["search", "search", "engine"]
    assert "the built-in search misses" in analysis.description


@pytest.mark.parametrize(("behaviour", "message"), [("crashes", "it crashed"), ("hangs", "it stopped answering")])
def test_engine_failure_keeps_finished_games(analyse, tmp_path, monkeypatch, behaviour, message):
    monkeypatch.setattr(client, "compute_timeout_seconds", lambda nodes: 2)
    movetexts = ["1. a3 e5 1-0", "1. e4 e5 1-0"]
    with pytest.raises(HalfmoveError, match=message):
        analyse(movetexts, write_mock_engine(tmp_path, behaviour))
    engine = write_mock_engine(tmp_path)
    pop_commands(engine, "go")
    analyse(movetexts, engine)
    assert len(pop_commands(engine, "go")) == PROBE_COUNT + 3


@pytest.mark.parametrize("behaviour", ["ignores_nodes", "stops_at_depth_1"])
def test_engine_that_ignores_node_limits_gets_a_depth(analyse, tmp_path, behaviour, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("halfmove"), "propagate", True)
    engine = write_mock_engine(tmp_path, behaviour)
    assert get_blunders(analyse([QUEEN_BLUNDER], engine))["played"].to_list() == ["Qg5"]
    assert {command.split()[1] for command in pop_commands(engine, "go")[1:]} == {"depth"}
    assert "ignores a node limit" in caplog.text


@pytest.mark.parametrize(
    ("behaviour", "message"),
    [("ignores_limits", "ignores both"), ("no_score", "reports no score"), ("illegal_move", "'a1a1' is illegal")],
)
def test_faulty_engine_is_refused(analyse, tmp_path, behaviour, message):
    with pytest.raises(HalfmoveError, match=message):
        analyse([QUEEN_BLUNDER], write_mock_engine(tmp_path, behaviour))


@pytest.mark.parametrize(("behaviour", "source"), [("correct", "engine"), ("no_chess960", "search")])
def test_chess960_goes_to_an_engine_that_supports_it(analyse, tmp_path, behaviour, source):
    analysis = analyse([CHESS960_BLUNDER], write_mock_engine(tmp_path, behaviour), **CHESS960_TAGS)
    assert get_blunders(analysis).select("played", "source").rows() == [("Qg5", source)]


def test_impossible_material_goes_to_the_built_in_search(analyse, tmp_path):
    fen = "4k3/8/8/8/8/PPPPPPPP/PP6/4K3 w - - 0 1"
    analysis = analyse(["1. Kd1 1-0"], write_mock_engine(tmp_path), SetUp="1", FEN=fen)
    assert analysis.games["source"].to_list() == ["search"]


def test_null_move_is_not_judged(analyse):
    analysis = analyse(["1. d4 e6 2. Nc3 Qg5 3. -- Qd8 1-0"])
    assert analysis.plies["judgement"].to_list()[3:5] == ["blunder", "ok"]


def test_stored_evals_judge_and_only_confirmed_mistakes_have_lines(analyse):
    evals = iter([0.2, 0.2, -3, 9, 9])
    movetext = " ".join(
        word if word[0].isdigit() else f"{word} {{ [%eval {next(evals)}] }}"
        for word in QUEEN_BLUNDER.replace("Nc3", "e4").split()
    )
    mistakes = analyse([movetext]).mistakes
    assert mistakes.select("played", "source", "is_confirmed").rows() == [
        ("e4", "evals", False),
        ("Qg5", "evals", True),
    ]
    assert mistakes.select("best", "refutation", "kind").row(0) == (None, [], "unconfirmed")
    assert mistakes["refutation"][1][0] == "Bxg5"
    assert mistakes["win_percent_after"][1] == pytest.approx(to_win_percent(np.array(-900)))


def test_stored_evals_are_calibrated_for_the_engine_that_wrote_them(analyse):
    analysis = analyse(["1. e4 { [%eval 1.0] } 1-0"], EvaluatedBy="Stockfish 15.1, 20000 nodes")
    assert analysis.plies["win_percent_after"][0] == pytest.approx(to_win_percent(np.array(125)))


def test_games_without_moves_give_empty_frames(analyse):
    analysis = analyse(["1-0"])
    assert analysis.plies.is_empty()
    assert analysis.mistakes.is_empty()


def test_stockfish_result_depends_on_no_other_game(analyse, tmp_path, monkeypatch, stockfish):
    movetext = "1. e4 e5 2. Nf3 Nc6 3. Bc4 Bc5 4. O-O Qg5 5. Nxg5 1-0"
    expected = analyse([movetext], stockfish)
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "other cache"))
    monkeypatch.setattr(evaluation, "get_core_count", lambda: 2)
    actual = analyse([movetext, QUEEN_BLUNDER, "1. e4 e5 2. Nf3 Nf6 1-0"], stockfish)
    assert_frame_equal(actual.plies.filter(game=0), expected.plies)
    assert get_blunders(expected).select("played", pl.col("refutation").list.first()).rows() == [("Qg5", "Nxg5")]


def test_stalemate_without_a_stored_eval_is_a_blunder(analyse):
    movetext = "1... Kh8 { [%eval #1] } 2. Qf7 1/2-1/2"
    analysis = analyse([movetext], SetUp="1", FEN="6k1/8/6K1/8/8/8/5Q2/8 b - - 0 1")
    assert get_blunders(analysis).select("played", "best", "source").rows() == [("Qf7", "Qf8#", "evals")]

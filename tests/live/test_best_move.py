import json

import chess
import polars as pl
import pytest
from typer.testing import CliRunner

from halfmove import HalfmoveError, live, simulate
from halfmove.cli.live import app
from halfmove.games.loading import open_games
from halfmove.live.best_move import _convert_san_to_uci, build_state_and_scorer
from halfmove.live.game.movetext import parse_typed_game
from halfmove.position.position_batch import build_position_batch
from tests.search.minimax import MORPHY_FEN, build_board, compute_minimax

BACK_RANK_FEN = "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1"
FOOLS_MATE = "1. f3 e5 2. g4 Qh4#"


@pytest.fixture(scope="module")
def model():
    return live.load_model()


def test_best_matches_minimax_with_shipped_model(model):
    """The reference scores each leaf as a separate game, as `show` would."""
    fen = "4k3/2r2p2/8/3N4/8/8/5P2/4K3 b - - 0 1"
    board = chess.Board(fen)
    leaves = []
    compute_minimax(board, 2, lambda leaf: leaves.append((leaf.fen(), [move.uci() for move in leaf.move_stack])) or 0.5)
    _, scorer = build_state_and_scorer(model, open_games(parse_typed_game("", fen)), scale="lichess")
    codes = [[chess.parse_square(uci[:2]) | chess.parse_square(uci[2:]) << 6 for uci in line] for _, line in leaves]
    games = scorer.game[[0] * len(leaves)].with_columns(moves=pl.Series(codes, dtype=pl.List(pl.UInt16)), plies=2)
    probabilities = model.predictor.predict_probabilities(
        games, build_position_batch(games, lambda game, ply, plies: ply == 2)
    )
    black_scores = dict(zip((leaf for leaf, _ in leaves), probabilities @ [0, 0.5, 1], strict=True))
    result = live.best(fen=fen, model=model)
    assert 2 * result.score - 1 == pytest.approx(
        compute_minimax(board, 2, lambda leaf: black_scores[leaf.fen()]), abs=1e-5
    )
    assert result.score == pytest.approx(result.p_black + result.p_draw / 2, abs=1e-5)


@pytest.mark.parametrize(
    ("fen", "depth", "move", "mate_in", "winner"),
    [
        (BACK_RANK_FEN, 1, "Ra8#", 1, "p_white"),
        (BACK_RANK_FEN, 2, "Ra8#", 1, "p_white"),
        ("7k/8/6K1/8/8/8/8/RR6 w - - 0 1", 4, "R", 1, "p_white"),  # and not one of the slower mates
        ("r3k3/8/8/8/8/8/5PPP/6K1 b - - 99 80", 2, "Ra1#", 1, "p_black"),  # mate comes before the fifty moves
        (MORPHY_FEN, 3, "Ra6", 2, "p_white"),
        ("kbK5/pp6/RP6/8/8/8/8/8 b - - 1 1", 2, "", -1, "p_white"),
    ],
)
def test_best_finds_short_mates(model, fen, depth, move, mate_in, winner):
    result = live.best(fen=fen, depth=depth, model=model)
    assert result.move.startswith(move)
    assert (result.mate_in, result.ending, getattr(result, winner)) == (mate_in, "checkmate", 1)
    assert result.score == (mate_in > 0)
    assert build_board(fen, " ".join(result.line)).is_checkmate()


def test_convert_san_to_uci_encodes_castling(model):
    for fen, uci in (
        ("4rkr1/4p1p1/8/8/8/8/7P/4K2R w K - 0 1", "e1g1"),
        ("2rkr3/2p1p3/8/8/8/8/P7/RK6 w A - 0 1", "b1a1"),
    ):
        assert _convert_san_to_uci(fen, fen, "O-O" if uci == "e1g1" else "O-O-O") == uci


def test_best_scores_move_sequences_with_lstm():
    lstm = pytest.importorskip("halfmove.replications.lstm.model")
    settings = lstm.LstmSettings((8,), 16, 1e-2)
    predictor = lstm.LstmTrainer(simulate(games=60, players=10, days=2).games, settings, 0).model
    shipped = live.load_model()
    lstm_model = live.Model(shipped.card, shipped.forecast_model, predictor)
    board = build_board(chess.STARTING_FEN, "e4")
    replies = [board.san(move) for move in board.legal_moves]
    white_scores = predictor.add_draw_probability(predictor.predict_white_win([["e4", reply] for reply in replies])) @ [
        1,
        0.5,
        0,
    ]
    result = live.best(moves="e4", depth=1, model=lstm_model)
    assert white_scores[replies.index(result.move)] == white_scores.min() < white_scores.max()
    assert result.score == pytest.approx(1 - white_scores.min())
    with pytest.raises(HalfmoveError, match="set-up position"):
        live.best(fen=MORPHY_FEN, model=lstm_model)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"moves": FOOLS_MATE}, "ended in checkmate"),
        ({"fen": "7k/5Q2/8/8/8/8/8/K7 b - - 0 1"}, "ended in stalemate"),
        ({"fen": "7k/8/8/8/8/8/8/KN6 b - - 0 1"}, "ended in insufficient material"),
        ({"fen": "8/8/8 w"}, "FEN"),
        ({"moves": "e4", "depth": 0}, "from 1 to 6"),
        ({"moves": "e4", "depth": 40}, "from 1 to 6"),
        ({"moves": "e4", "ply": 2}, "no ply 2"),
        ({"moves": "e4", "game": 2}, "no game 2"),
        ({"games": "games.pgn", "moves": "e4"}, "name no file"),
        ({}, "No game was given"),
    ],
)
def test_best_rejects_invalid_input_in_one_line(model, arguments, message):
    with pytest.raises(HalfmoveError, match=message) as raised:
        live.best(**arguments, model=model)
    assert "\n" not in str(raised.value)


def test_best_command_reads_a_file(tmp_path):
    path = tmp_path / "games.pgn"
    tags = '[White "A"]\n[Black "B"]\n[Date "2024.01.0{}"]\n[Result "{}"]\n\n'
    path.write_text(f"{tags.format(2, '*')}1. e4 *\n\n{tags.format(1, '0-1')}{FOOLS_MATE} 0-1\n")
    text = CliRunner().invoke(app, ["best", str(path), "--game", "1", "--ply", "3"]).stdout.splitlines()
    assert text[:3] == ["Best for Black: Qh4# (d8h4)", "", "Line: 2...Qh4#"]
    assert text[4].startswith("Black mates in 1.")
    result = json.loads(CliRunner().invoke(app, ["best", str(path), "--game", "2", "--json"]).stdout)
    assert chess.Board(result["fen"]) == build_board(chess.STARTING_FEN, "e4")
    assert result["p_white"] + result["p_draw"] + result["p_black"] == pytest.approx(1)
    assert build_board(result["fen"], result["move"]).peek().uci() == result["uci"]

from dataclasses import replace

import chess
import numpy as np
import pytest
import torch

import halfmove
from halfmove import HalfmoveError
from halfmove.board.lines import format_fens
from halfmove.engine.pool import open_engine_pool
from halfmove.games.loading import open_games
from halfmove.lm.board import task as board_task
from halfmove.lm.board.features import SLOT_COUNT, compute_board_features
from halfmove.lm.board.move_features import MOVE_FEATURES
from halfmove.lm.board.network import BoardNetwork
from halfmove.lm.corpus import split_games
from halfmove.lm.levels import Level
from halfmove.lm.match_play import play_games, summarize_match
from halfmove.lm.notation import decode_game, decode_move, encode_game, encode_move
from halfmove.lm.player import Player
from halfmove.lm.settings import BoardSettings
from halfmove.lm.strength import add_search_scores
from halfmove.lm.training.reward import EngineReward
from halfmove.search.evaluator import load_shipped_evaluator
from halfmove.search.tree import GameState
from tests.lm.helpers import (
    REPERTOIRE,
    TINY_SETTINGS,
    assert_prediction_ignores_later_moves,
    build_turns,
    run_without_extras,
    write_daily_games,
)
from tests.oracle import play_random_game, replay_game, to_move_code
from tests.samples import format_game, write_games

GAMES = [play_random_game(seed, chess960=seed % 3 == 2, plies=160) for seed in range(6)]


@pytest.fixture(scope="module")
def shipped_model():
    return halfmove.lm.load_model("board")


@pytest.fixture(scope="module")
def repertoire_path(tmp_path_factory):
    return write_daily_games(tmp_path_factory.mktemp("club") / "club.pgn", REPERTOIRE * 10)


def compute_features(board):
    return compute_board_features(build_turns(board), load_shipped_evaluator())


def to_square_set(plane):
    return chess.SquareSet(np.flatnonzero(plane).tolist())


def find_attacked_squares(board, colour):
    return chess.SquareSet(square for square in chess.SQUARES if board.is_attacked_by(colour, square))


@pytest.mark.parametrize("board", GAMES[:3])
def test_board_features_match_python_chess(board):
    legal, inputs = compute_features(board)
    for turn, (position, _) in enumerate(replay_game(board)):
        oriented_board = position if position.turn else position.mirror()
        planes = [to_square_set(plane) for plane in inputs.planes[turn].reshape(-1, 64)]
        assert planes[:12] == [
            oriented_board.pieces(piece, colour) for piece in chess.PIECE_TYPES for colour in (True, False)
        ]
        assert planes[12:14] == [
            find_attacked_squares(oriented_board, True),
            find_attacked_squares(oriented_board, False),
        ]
        move_indices = range(legal.offsets[turn], legal.offsets[turn + 1])
        moves = {to_move_code(position, move): move for move in position.legal_moves}
        assert set(legal.moves[move_indices]) == set(moves) and len(set(inputs.slot[move_indices])) == len(moves)
        for index in move_indices if turn % 8 == 0 else ():
            move = moves[legal.moves[index]]
            move_features = inputs.move_features[index]
            assert move_features[:6].argmax() + 1 == position.piece_type_at(move.from_square)
            assert move_features[6:11].any() == position.is_capture(move)
            assert (move_features[13], move_features[14]) == (position.is_castling(move), position.gives_check(move))
    assert inputs.slot.max() < SLOT_COUNT == 1858


def test_move_features_vary_and_are_bounded():
    move_features = np.concatenate(
        [compute_features(play_random_game(seed, plies=300))[1].move_features for seed in range(25)]
    )
    constant_columns = np.flatnonzero(move_features.min(axis=0) == move_features.max(axis=0))
    assert list(constant_columns) == [114]  # no move starts where the opponent's last one ended
    assert np.abs(move_features).max() < 10


def test_board_features_are_colour_symmetric():
    mirror = GAMES[0].root().mirror()
    for move in GAMES[0].move_stack:
        mirror.push(chess.Move(move.from_square ^ 56, move.to_square ^ 56, move.promotion))
    (_, original) = compute_features(GAMES[0])
    (_, flipped) = compute_features(mirror)
    assert np.array_equal(original.planes, flipped.planes)
    orders = [np.lexsort((inputs.slot, inputs.turn)) for inputs in (original, flipped)]
    assert np.array_equal(original.embedding_rows[orders[0]], flipped.embedding_rows[orders[1]])
    original_features = original.move_features[orders[0]]
    mirrored = flipped.move_features[orders[1]]
    assert np.array_equal(original_features[:, :MOVE_FEATURES], mirrored[:, :MOVE_FEATURES])
    assert (
        np.isclose(original_features, mirrored, atol=0.05).mean() > 0.99
    )  # the order of equal moves can change a search's bounds


def test_predict_ignores_later_moves(shipped_model):
    assert_prediction_ignores_later_moves(shipped_model)


def test_numpy_forward_pass_matches_pytorch(shipped_model):
    turns = build_turns(GAMES[0])
    with torch.no_grad():
        legal, unmasked = BoardNetwork.from_policy(shipped_model.policy).compute_log_probs(turns)
    np.testing.assert_allclose(
        shipped_model.policy.predict(turns).probabilities, legal.apply_softmax(unmasked.numpy()), atol=1e-4
    )


def test_predict_reports_illegal_raw_moves(shipped_model):
    unmasked_policy = replace(shipped_model.policy, weights=shipped_model.policy.weights | {"legal": np.float32(-50)})
    assert (unmasked_policy.predict(build_turns(GAMES[0])).raw == -1).all()


def test_shipped_model_finds_tactics_and_depends_on_rating(shipped_model):
    def get_likeliest_san(fen):
        board = chess.Board(fen)
        return board.san(next(iter(Player(shipped_model, Level()).predict_moves(board))))

    assert get_likeliest_san("6k1/5ppp/8/8/8/8/5PPP/3R2K1 w - - 0 30") == "Rd8#"
    assert get_likeliest_san("rnb1kbnr/pppp1ppp/8/4p3/4P2q/5N2/PPPP1PPP/RNBQKB1R w KQkq - 2 3") == "Nxh4"
    board = chess.Board()
    board.push_san("e4")
    weak, strong = (
        Player(shipped_model, level).predict_moves(board) for level in (Level(1000), Level(2700, "chesscom"))
    )
    sicilian = board.parse_san("c5")
    assert strong[sicilian] > 1.5 * weak[sicilian] and sum(weak.values()) == pytest.approx(1)


@pytest.mark.parametrize("board", GAMES)
def test_encode_game_round_trips(board):
    start, moves = encode_game(board)
    assert list(moves) == [to_move_code(position, move) for position, move in replay_game(board)]
    decoded_board = decode_game(start, moves)
    assert (
        decoded_board.board_fen() == board.board_fen() and format_fens(start)[0].split()[0] == board.root().board_fen()
    )
    assert all(position.uci(decode_move(encode_move(position, m))) == m.uci() for position, m in replay_game(board))


def test_make_batch_visits_each_position_once_per_epoch(repertoire_path, monkeypatch):
    split = split_games(open_games(repertoire_path), 0, max_validation_games=4, allow_custom_start=True)
    monkeypatch.setattr(board_task, "_TURNS_PER_PART", 4)
    monkeypatch.setattr(
        board_task.BoardTask, "_encode_part", lambda _, turns: list(zip(turns.game, turns.ply, strict=True))
    )
    task = board_task.BoardTask(BoardSettings(32, 1), split, 0)
    drawn = [turn for step in range(len(split.train)) for part in task.make_batch(step, 0)[0] for turn in part]
    assert len(set(drawn)) == len(drawn) == split.train.lengths.sum()


def test_train_command_learns_a_repertoire(run, repertoire_path, tmp_path):
    trained = run(
        "lm",
        "train",
        repertoire_path,
        "-o",
        tmp_path / "m",
        "--tokens",
        8_000,
        "--threads",
        1,
        "--width",
        64,
        "--layers",
        1,
    )
    assert "A random legal move" in trained.stdout and any("bits a move" in line for line in trained.stderr)
    scored = halfmove.lm.score(repertoire_path, model=tmp_path / "m")
    assert scored.scores.bits.high < scored.scores.baseline_bits.low - 1
    assert [(phase, scores["moves"]) for phase, scores in scored.by_phase.rows()] == [
        ("opening", 800),
        ("middlegame", 160),
    ]
    assert scored.by_rating.select("scale", "from_rating").rows() == [("lichess", 1400)]


def test_score_warns_of_ratings_outside_the_training_range(run, tmp_path):
    games = write_daily_games(tmp_path / "g.pgn", REPERTOIRE, WhiteElo=300)
    assert any("its idea of a level is a guess" in line for line in run("lm", "score", games).stderr)


def test_score_and_sample_run_without_extras(repertoire_path):
    script = f"""
import halfmove
print(halfmove.lm.score({str(repertoire_path)!r}).games, len(halfmove.lm.sample(plies=3).moves))
"""
    assert run_without_extras(script).split() == ["40", "3"]


def test_report_shows_accuracy_by_phase_and_rating(tmp_path):
    games = write_daily_games(
        tmp_path / "g.pgn", [play_random_game(seed, plies=40) for seed in range(25)], BlackElo=1900
    )
    (section,) = halfmove.report(games, tmp_path / "r.html", studies="moves").sections
    assert [block.title for block in section.blocks if block.kind == "chart"] == ["By phase", "By rating"]
    assert f"{halfmove.lm.score(games).scores.matched.value:.1%}" in section.finding
    assert "flatter" in " ".join(block.text for block in section.blocks if block.kind == "note")
    assert not halfmove.report(games, tmp_path / "r.html", studies="moves", until="2020-01-09").sections[0].available


def test_evaluate_moves_scores_for_the_mover(stockfish):
    with open_engine_pool(stockfish, 1) as pool:
        white = chess.Board("6k1/5ppp/8/8/8/8/5PPP/3R2K1 w - - 0 1")
        for board in white, white.mirror():
            moves = [to_move_code(board, board.parse_san(san)) for san in (("Rd1#", "h6"), ("Rd8#", "h3"))[board.turn]]
            mate, quiet = EngineReward(pool, 500).evaluate_moves(
                np.tile(encode_game(board)[0], (2, 1)), np.array(moves)
            )
            assert mate == 1000 and 300 < quiet <= 1000
        stalemate = chess.Board("7k/8/5K2/6Q1/8/8/8/8 w - - 0 1")
        move = np.array([to_move_code(stalemate, stalemate.parse_san("Qg6"))])
        assert EngineReward(pool, 500).evaluate_moves(encode_game(stalemate)[0], move) == 0


@pytest.mark.parametrize(("recipe", "method"), [("board", "expected"), ("board", "rejection"), ("text", "gradient")])
def test_reinforce_follows_the_reward_within_the_kl_penalty(
    repertoire_path, tmp_path, monkeypatch, stockfish, recipe, method
):
    start = halfmove.lm.train(repertoire_path, recipe=recipe, tokens=5000, **TINY_SETTINGS)

    def reward_h_file(self, positions, moves):
        return np.where(moves >> 6 & 7 == 7, 0, -600)

    monkeypatch.setattr(EngineReward, "evaluate_moves", reward_h_file)
    monkeypatch.setattr(EngineReward, "evaluate_positions", lambda self, positions: np.zeros(len(positions)))

    def sum_rewarded_probability(model):
        prediction = model.policy.predict(build_turns(REPERTOIRE[0]))
        return prediction.probabilities[reward_h_file(None, None, prediction.legal.moves) == 0].sum()

    settings = {"model": start, "method": method, "positions": 600, "tests": 20, "threads": 1}
    weak_penalty = halfmove.lm.reinforce(repertoire_path, tmp_path / "loose", hold=0.01, **settings)
    strong_penalty = halfmove.lm.reinforce(repertoire_path, hold=40, **settings)
    assert sum_rewarded_probability(weak_penalty.model) - sum_rewarded_probability(start) > 2 * abs(
        sum_rewarded_probability(strong_penalty.model) - sum_rewarded_probability(start)
    )
    assert sum_rewarded_probability(halfmove.lm.load_model(tmp_path / "loose")) == pytest.approx(
        sum_rewarded_probability(weak_penalty.model)
    )
    assert weak_penalty.card.recipe == f"{recipe}, reinforced" and weak_penalty.bits.before.value == pytest.approx(
        start.card.scores["bits"]["value"]
    )
    assert weak_penalty.cp_loss.change.value == pytest.approx(
        weak_penalty.cp_loss.after.value - weak_penalty.cp_loss.before.value
    )


def test_reinforce_command_runs_with_stockfish(run, repertoire_path, tmp_path, stockfish):
    result = run(
        "lm", "reinforce", repertoire_path, "-o", tmp_path / "m", "--positions", 100, "--tests", 30, "--nodes", 50
    )
    assert all(
        name in result.stdout for name in ("Centipawn loss", "Legal before masking", "The move played", "old model")
    )
    with pytest.raises(HalfmoveError, match="no program"):
        halfmove.lm.reinforce(repertoire_path, engine=tmp_path / "none")


def test_load_model_default_ignores_a_local_directory(repertoire_path, shipped_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    local_model = halfmove.lm.train(repertoire_path, "board", tokens=1, **TINY_SETTINGS)
    assert (
        halfmove.lm.load_model().card == shipped_model.card
        and halfmove.lm.load_model("board").card.games == local_model.card.games
    )


def test_train_fine_tunes_a_board_model(repertoire_path, shipped_model):
    tuned_model = halfmove.lm.train(repertoire_path, model=shipped_model, tokens=1)
    assert tuned_model.card.details["started_from"] == shipped_model.card.summary()
    assert tuned_model.card.last_date == shipped_model.card.last_date
    old, new = (
        model.policy.predict(build_turns(REPERTOIRE[0])).probabilities for model in (shipped_model, tuned_model)
    )
    assert 0 < np.abs(new - old).max() < 0.2
    with pytest.raises(HalfmoveError, match="only from a board model"):
        halfmove.lm.train(repertoire_path, model=shipped_model, width=64)


def test_score_uses_only_earlier_clocks(tmp_path):
    def score_with_clocks(*clocks):
        moves = zip(["e4", "e5", "Nf3", "Nc6", "Bb5"], clocks, strict=True)
        text = " ".join(f"{san} {{[%clk 0:{seconds // 60}:{seconds % 60}]}}" for san, seconds in moves)
        return halfmove.lm.score(write_games(tmp_path / f"{clocks}.pgn", format_game(text + " 1-0"))).predictions[
            "p_played"
        ]

    baseline = score_with_clocks(170, 170, 160, 160, 150)
    assert (score_with_clocks(170, 170, 2, 160, 150) != baseline).to_list() == [False, False, False, False, True]
    assert (score_with_clocks(170, 170, 160, 2, 2) == baseline).all()


def test_player_strength_rises_with_rating(shipped_model):
    weak, strong = (Player(shipped_model, Level(rating)) for rating in (900, 1900))
    assert summarize_match("", "", list(play_games(strong, weak, weak, 6, seed=0))).score.value > 0.9
    board = chess.Board("r1b2k1r/ppp1bppp/8/1B1Q4/5q2/2P5/PPP2PPP/R3R1K1 w - - 1 15")  # a queen sacrifice mates
    game_state = GameState.from_moves(*encode_game(board))
    moves = np.array([to_move_code(board, board.parse_san(san)) for san in ("Qd8+", "Qb3", "g3")])
    assert add_search_scores(game_state, moves, np.log([0.001, 0.5, 0.499]), 1.0, 2).argmax() == 0

import datetime

import chess
import numpy as np
import pytest
import torch

import halfmove
from halfmove import HalfmoveError
from halfmove.games.loading import open_games
from halfmove.lm.corpus import load_corpus, split_games
from halfmove.lm.settings import SquareSettings
from halfmove.lm.square import task as square_task
from halfmove.lm.square.dataset import NO_LABEL, BatchUnpacker, DeviceDataset
from halfmove.lm.square.inputs import CLOCK_SCALARS, MIRRORED_SCALAR, encode_turns
from halfmove.lm.square.network import PADDING, SquareNetwork
from halfmove.lm.square.policy import SquarePolicy
from halfmove.models.budget import Budget
from halfmove.models.devices import seed_torch
from halfmove.models.trainer import fit
from tests.lm.helpers import (
    REPERTOIRE,
    TINY_SETTINGS,
    assert_prediction_ignores_later_moves,
    build_turns,
    format_board_pgn,
    write_daily_games,
)
from tests.oracle import play_random_game, replay_game
from tests.samples import format_game, write_games

CPU = torch.device("cpu")
SHORT_GAMES = [play_random_game(seed, plies=16) for seed in range(2)]
SPENT_SECONDS = np.array([0, 0, *[1, 9, 4, 0] * 3, 2, 2])


def format_timed_game(board, spent_seconds, **tags):
    clocks = [300, 300]
    words = []
    for ply, (position, move) in enumerate(replay_game(board)):
        clocks[ply % 2] -= spent_seconds[ply]
        words.append(f"{position.san(move)} {{[%clk {datetime.timedelta(seconds=int(clocks[ply % 2]))}]}}")
    tags = {"WhiteElo": 1500, "BlackElo": 1500, "Site": "https://lichess.org/", "TimeControl": "300+0"} | tags
    return format_game(" ".join(words) + " 1-0", **tags)


def load_all_turns(path):
    games = open_games(path)
    corpus = load_corpus(games, np.arange(len(games.history)))
    turns = corpus.get_all_turns()
    return turns, DeviceDataset(corpus, turns.game, turns.ply, CPU)


@pytest.fixture(scope="module")
def timed_games(tmp_path_factory):
    texts = [format_timed_game(board, SPENT_SECONDS, Round=index) for index, board in enumerate(SHORT_GAMES * 20)]
    return write_games(tmp_path_factory.mktemp("timed") / "games.pgn", *texts)


@pytest.fixture(scope="module")
def overfitted_model(timed_games):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(square_task, "_CPU_BATCH_SIZE", 32)
        return halfmove.lm.train(timed_games, recipe="square", tokens=3200, **TINY_SETTINGS)


def test_planes_match_python_chess():
    board = play_random_game(2, chess960=True, plies=80)
    _, inputs = encode_turns(build_turns(board))
    for planes, (position, _) in zip(inputs.planes.view(np.uint64).tolist(), replay_game(board), strict=True):
        view = position if position.turn else position.mirror()
        assert planes[:12] == [view.pieces_mask(piece, side) for side in (True, False) for piece in chess.PIECE_TYPES]


def test_flags_mark_repetitions():
    board = chess.Board()
    for san in ["Nf3", "Nf6", "Ng1", "Ng8"] * 2:
        board.push_san(san)
    turns = build_turns(board)
    legal, inputs = encode_turns(turns)
    flags = np.unpackbits(inputs.flags[legal.find_indices(turns.get_played_moves())], axis=1, bitorder="little")
    assert flags[:, -4:-2].sum(axis=1).tolist() == [0, 0, 0, 1, 1, 1, 1, 2]


def test_numpy_forward_pass_matches_pytorch(tmp_path):
    timed_game = format_timed_game(SHORT_GAMES[0], SPENT_SECONDS)
    path = write_games(
        tmp_path / "games.pgn", timed_game, format_board_pgn(play_random_game(5, chess960=True, plies=90))
    )
    turns, dataset = load_all_turns(path)
    with seed_torch(0, 1), torch.no_grad():
        network = SquareNetwork(64, 2)
        for parameter in network.parameters():  # so that no layer is left at its initial zeros
            parameter += 0.05 * torch.randn_like(parameter)
        batch = dataset.get_batch(torch.arange(len(dataset)))
        expected = network(BatchUnpacker()(batch))
    policy = SquarePolicy({name: tensor.numpy() for name, tensor in network.state_dict().items()}, np.ones(6, bool))
    actual = policy.compute_logits(*encode_turns(turns))
    assert actual.move.std() > 0.2
    np.testing.assert_allclose(actual.move, expected.move[batch.moves != PADDING], atol=0.01)
    np.testing.assert_allclose(actual.result, expected.result, atol=0.01)
    np.testing.assert_allclose(actual.time, expected.time, atol=0.01)


def test_labels_hold_the_movers_result_and_thinking_time(tmp_path):
    path = write_games(tmp_path / "games.pgn", format_timed_game(SHORT_GAMES[0], SPENT_SECONDS))
    labels = load_all_turns(path)[1].get_batch(torch.arange(16)).labels
    assert labels[:, 1].tolist() == [0, 2] * 8
    assert labels[:, 2].tolist() == SPENT_SECONDS.tolist()
    _, untimed = load_all_turns(write_daily_games(tmp_path / "untimed.pgn", SHORT_GAMES))
    assert (untimed.get_batch(torch.arange(16)).labels[:, 2] == NO_LABEL).all()


def test_augmentation_mirrors_only_positions_without_castling_rights(tmp_path):
    board = chess.Board("4k3/1p6/8/8/8/8/6P1/4K2R w K - 0 1")
    for san in "Rh3", "b6", "Ra3":
        board.push_san(san)
    _, dataset = load_all_turns(write_games(tmp_path / "games.pgn", format_board_pgn(board)))
    rows = torch.arange(3)
    plain = BatchUnpacker()(dataset.get_batch(rows))
    augmented = BatchUnpacker()(dataset.get_batch(rows, torch.ones(3, 4, dtype=torch.bool)))
    mirror = torch.arange(64) ^ 7
    assert augmented.scalars[:, MIRRORED_SCALAR].tolist() == [0, 1, 1]
    assert not augmented.scalars[:, CLOCK_SCALARS].any()
    assert torch.equal(augmented.planes[0], plain.planes[0])
    assert torch.equal(augmented.planes[1:], plain.planes[1:, mirror])
    assert torch.equal(augmented.relations[1:], plain.relations[1:, :, mirror][..., mirror])
    assert torch.equal(augmented.moves[1:, :5], plain.moves[1:, :5] ^ 0o707)


def test_training_overfits_moves_and_thinking_times(overfitted_model, timed_games):
    scored = halfmove.lm.score(timed_games, model=overfitted_model)
    assert scored.scores.matched.value > 0.95
    assert scored.scores.bits.value < 0.5
    assert np.abs(scored.predictions["expected_seconds"].to_numpy() - np.tile(SPENT_SECONDS, 40)).mean() < 1


def test_expected_seconds_is_null_at_a_speed_without_training_clocks(overfitted_model, tmp_path):
    path = write_games(tmp_path / "games.pgn", format_timed_game(SHORT_GAMES[0], SPENT_SECONDS, TimeControl="5400+30"))
    for model in overfitted_model, "board":
        assert halfmove.lm.score(path, model=model).predictions["expected_seconds"].null_count() == 16


def test_prediction_uses_only_earlier_clocks(overfitted_model, tmp_path):
    slower = SPENT_SECONDS + 60 * (np.arange(16) == 8)
    paths = [
        write_games(tmp_path / f"{index}.pgn", format_timed_game(SHORT_GAMES[0], spent_seconds))
        for index, spent_seconds in enumerate([SPENT_SECONDS, slower])
    ]
    before, after = (halfmove.lm.score(path, model=overfitted_model).predictions for path in paths)
    assert before[:9].select("p_played", "expected_seconds").equals(after[:9].select("p_played", "expected_seconds"))
    assert before["p_played"][9] != after["p_played"][9]


def test_fine_tuning_starts_from_the_given_model(overfitted_model, timed_games):
    tuned = halfmove.lm.train(timed_games, model=overfitted_model, tokens=1, threads=1)
    assert tuned.card.recipe == "square"
    assert tuned.card.scores["bits"]["value"] == pytest.approx(overfitted_model.card.scores["bits"]["value"], abs=0.05)


def test_reinforcement_rejects_a_square_model(overfitted_model, timed_games, stockfish):
    with pytest.raises(HalfmoveError, match="not a square model"):
        halfmove.lm.reinforce(timed_games, model=overfitted_model)


def test_student_learns_beside_its_teacher(timed_games, monkeypatch):
    monkeypatch.setattr(square_task, "_CPU_BATCH_SIZE", 32)
    monkeypatch.setattr(square_task, "_TEACHER_SHARE", 1.0)
    split = split_games(open_games(timed_games), 0, allow_custom_start=True)
    with seed_torch(0, 1), torch.enable_grad():
        task = square_task.SquareTask([SquareSettings(32, 1)] * 2, split, 0, CPU)
        fit(task, Budget(tokens=1000))
        with torch.no_grad():
            assert task.compute_validation_bits(1) < 2


def test_sampling_follows_game_weights(tmp_path, monkeypatch):
    split = split_games(
        open_games(write_daily_games(tmp_path / "games.pgn", REPERTOIRE * 6)), 0, allow_custom_start=True
    )
    weights = 1 + np.arange(len(split.train)) % 3
    monkeypatch.setattr(square_task, "_CPU_BATCH_SIZE", int(weights @ split.train.lengths))
    monkeypatch.setattr(DeviceDataset, "get_batch", lambda self, rows, augmentations: rows)
    rows, _ = square_task.SquareTask([SquareSettings(32, 1)], split, 7, CPU, weights).make_batch(3, 0)
    assert np.bincount(rows).tolist() == np.repeat(weights, split.train.lengths).tolist()


def test_default_score_adds_thinking_times_to_the_board_models_moves(tmp_path):
    speeds = {"bullet": "60+0", "blitz": "300+0", "rapid": "600+0"}
    paths = [write_daily_games(tmp_path / f"{name}.pgn", REPERTOIRE, TimeControl=tag) for name, tag in speeds.items()]
    bullet, blitz, rapid = (halfmove.lm.score(path).predictions for path in paths)
    assert 0 < bullet["expected_seconds"].mean() < blitz["expected_seconds"].mean() < rapid["expected_seconds"].mean()
    assert blitz["p_played"].equals(halfmove.lm.score(paths[1], model="board").predictions["p_played"])


def test_shipped_timing_model_uses_no_later_move():
    assert_prediction_ignores_later_moves(halfmove.lm.load_model("timing"))

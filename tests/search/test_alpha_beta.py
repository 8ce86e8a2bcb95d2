import numpy as np
import polars as pl
import pytest

from halfmove.board.lines import parse_fens
from halfmove.rating.strength.features import extract_active_inputs
from halfmove.search.alpha_beta import (
    MATE_SCORE,
    STATIC_DEPTH,
    compute_mate_plies,
    compute_null_move_scores,
    search_positions,
)
from halfmove.search.evaluator import EVALUATOR_FILE_NAME, MAX_CP, Evaluator, load_shipped_evaluator
from halfmove.search.evaluator_inputs import INPUT_SIZE, MAX_ACTIVE_FEATURES
from tests.oracle import play_random_game, replay_game

BOARDS = [
    board.copy(stack=False) for seed in range(6) for board, _ in replay_game(play_random_game(seed, seed == 5, 200))
][::2]


def to_positions(*boards):
    return parse_fens(pl.Series([board if isinstance(board, str) else board.shredder_fen() for board in boards]))


def search_boards(depth, *boards):
    return search_positions(to_positions(*boards), depth, load_shipped_evaluator())


def copy_and_push(board, move):
    board = board.copy(stack=False)
    board.push(move)
    return board


def test_evaluate_position_matches_numpy_network_and_is_colour_symmetric():
    boards = [board for board in BOARDS if not (board.is_insufficient_material() or board.is_game_over())]
    (active, sizes) = extract_active_inputs(to_positions(*boards))
    (inputs, biases, outputs) = load_shipped_evaluator()
    hidden = np.maximum(biases + np.add.reduceat(inputs[active], sizes.cumsum() - sizes), 0)
    assert search_boards(STATIC_DEPTH, *boards) == pytest.approx(
        (hidden @ outputs[:-1] + outputs[-1]).clip(-MAX_CP, MAX_CP), abs=1.1
    )
    assert search_boards(STATIC_DEPTH, *(board.mirror() for board in boards)) == pytest.approx(
        search_boards(STATIC_DEPTH, *boards), abs=1
    )


def test_search_stays_within_buffers_on_crowded_boards():
    crowded_fens = (
        "rrrrkqqq/qqqqrrrr/8/8/8/8/RRRRQQQQ/QQQRKRRR w - - 0 1",
        "4k3/PPP3PP/PPP3PP/PPP3PP/ppp3pp/ppp3pp/ppp3pp/4K3 w - - 0 1",
    )
    active, sizes = extract_active_inputs(to_positions(*crowded_fens))
    assert active.min() >= 0 and active.max() < INPUT_SIZE and sizes.max() < MAX_ACTIVE_FEATURES
    assert (np.abs(search_boards(0, *crowded_fens)) <= MATE_SCORE).all()


def test_evaluator_from_files_rejects_wrong_shape():
    evaluator = load_shipped_evaluator()
    with pytest.raises(ValueError, match="shape"):
        Evaluator.from_files(
            {EVALUATOR_FILE_NAME: evaluator._replace(inputs=evaluator.inputs[:9]).to_files()[EVALUATOR_FILE_NAME]}
        )


def test_search_at_depth_one_finds_exactly_the_mates_in_one():
    mate_in_one_games = [game for game in map(play_random_game, range(40)) if game.is_checkmate() and game.pop()]
    boards = [*BOARDS[::3], *(game.copy(stack=False) for game in mate_in_one_games)]
    mates = [any(copy_and_push(board, move).is_checkmate() for move in board.legal_moves) for board in boards]
    assert (compute_mate_plies(search_boards(1, *boards)) == 1).tolist() == mates and sum(mates) > 1


@pytest.mark.parametrize(
    ("fen", "depth", "plies"),
    [
        ("r1bqkb1r/pppp1ppp/2n2n2/4p2Q/2B1P3/8/PPPP1PPP/RNB1K1NR w KQkq - 4 4", 0, 1),
        ("kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1", 4, 3),
        ("6k1/8/8/8/8/1r6/r7/7K w - - 0 1", 2, -2),
    ],
)
def test_compute_mate_plies_returns_distance_to_mate(fen, depth, plies):
    assert compute_mate_plies(search_boards(depth, fen)).tolist() == [plies]


def test_search_scores_hanging_pieces_exchanges_forks_and_draws():
    hanging = "rnb1kbnr/pppp1ppp/8/4p3/4P2q/5N2/PPPP1PPP/RNBQKB1R w KQkq - 2 3"
    exchange = "rnbQkbnr/ppp2ppp/8/4p3/4P3/8/PPP2PPP/RNB1KBNR b KQkq - 0 4"
    fork = "r3k3/pp3ppp/8/3N4/8/8/PP3PPP/4K3 w - - 0 1"
    hanging_score, exchange_score, fork_score = search_boards(0, hanging, exchange, fork)
    assert (
        hanging_score > 500
        and abs(exchange_score) < 100
        and fork_score > 200 > -100 > search_boards(STATIC_DEPTH, fork.replace("3N4", "7N"))[0]
    )
    assert search_boards(1, "7k/8/5KQ1/8/8/8/8/8 b - - 0 1", "7k/8/5KB1/8/8/8/8/8 w - - 0 1").tolist() == [0, 0]
    threat = "r1bqkbnr/pppp1ppp/2n5/4p2Q/2B1P3/8/PPPP1PPP/RNB1K1NR b KQkq - 3 3"
    assert compute_mate_plies(compute_null_move_scores(to_positions(threat), load_shipped_evaluator())).tolist() == [1]


def test_search_positions_is_independent_of_order():
    boards = BOARDS[::25]
    assert search_boards(3, *boards).tolist() == search_boards(3, *boards[::-1]).tolist()[::-1]

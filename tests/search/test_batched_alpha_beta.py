import chess
import numpy as np
import pytest

from halfmove.board.lines import extract_main_lines
from halfmove.live.game.movetext import parse_typed_game
from halfmove.search.batched_alpha_beta import search_best_line
from halfmove.search.material_scorer import score_material
from halfmove.search.tree import ENDINGS, GameState
from tests.oracle import play_random_game, replay_game
from tests.search.minimax import MATE_VALUE, MORPHY_FEN, build_board, compute_minimax

PRIME = 1_000_003


def play_moves(fen, moves=""):
    lines = extract_main_lines(parse_typed_game(moves, fen))
    return GameState.from_moves(lines.start_positions, lines.moves)


def score_nodes_by_hash(game_state, nodes):
    boards = nodes.positions.view(np.uint64) % np.uint64(PRIME)
    return (boards[:, 6] * 7919 + boards[:, 7] * 104_729 + boards[:, 0]) % PRIME / PRIME


def score_board_by_hash(board):
    mover_pieces = board.occupied_co[board.turn]
    opponent_pieces = board.occupied_co[not board.turn]
    return (mover_pieces * 7919 + opponent_pieces * 104_729 + board.pawns) % PRIME / PRIME


def assert_matches_minimax(fen, moves, depth, ordering=None):
    game_state = play_moves(fen, moves)
    board = build_board(fen, moves)
    result = search_best_line(game_state, depth, score_nodes_by_hash, ordering)
    expected = compute_minimax(board, depth, score_board_by_hash)
    plies = result.leaf.plies
    value = np.sign(result.mate_in) * (MATE_VALUE - plies) if result.mate_in else 2 * result.score - 1
    assert value == pytest.approx(expected, abs=1e-9)
    for san in game_state.format_paths(result.leaf)[0]:
        board.push_san(san)
    assert (-1) ** plies * compute_minimax(board, depth, score_board_by_hash, plies) == pytest.approx(
        expected, abs=1e-9
    )


@pytest.mark.parametrize("depth", [1, 2])
def test_search_matches_minimax_in_random_games(depth):
    fens = [board.fen() for seed in range(2) for board, _ in replay_game(play_random_game(seed, plies=200))][::23]
    assert len(fens) > 8
    for fen in fens:
        assert_matches_minimax(fen, "", depth)


@pytest.mark.parametrize(
    ("fen", "moves", "depth"),
    [
        ("r3k3/1P6/8/3pP3/8/8/8/4K2R w Kq d6 0 1", "", 3),  # castling, promotion and en passant
        (MORPHY_FEN, "", 4),
        ("7k/8/5K2/8/8/8/8/6R1 b - - 0 1", "", 4),
        ("8/8/8/3k4/8/2nK4/3P4/8 w - - 0 1", "", 4),  # the last pawn can be taken
        ("7k/8/6K1/8/8/p7/8/1R6 b - - 97 80", "", 4),
        ("7k/7p/8/8/8/8/P7/K7 w - - 0 1", "Kb1 Kg8 Ka1", 5),
    ],
)
def test_search_matches_minimax_at_depth_with_any_ordering(fen, moves, depth):
    rng = np.random.default_rng(0)
    assert_matches_minimax(fen, moves, depth)
    shuffled = search_best_line(
        play_moves(fen, moves), depth, score_nodes_by_hash, lambda game_state, nodes: rng.random(len(nodes.endings))
    )
    unshuffled = search_best_line(play_moves(fen, moves), depth, score_nodes_by_hash)
    assert (shuffled.score, shuffled.mate_in) == (unshuffled.score, unshuffled.mate_in)


def test_search_batches_and_prunes_leaves():
    batch_sizes = []
    fen = "r1bqk2r/pppp1ppp/2n2n2/2b1p3/2B1P3/2N2N2/PPPP1PPP/R1BQK2R w KQkq - 6 5"

    def score_and_count(game_state, nodes):
        batch_sizes.append(len(nodes.endings))
        return score_material(game_state, nodes)

    result = search_best_line(play_moves(fen), 2, score_and_count)
    all_leaves = []
    compute_minimax(chess.Board(fen), 2, lambda board: all_leaves.append(1) or 0.5)
    assert len(batch_sizes) <= 3
    assert result.leaf_count == sum(batch_sizes) < len(all_leaves) / 2


def test_search_breaks_ties_by_ordering():
    def compute_priorities(game_state, nodes):
        return np.array([line[-1] in ("Nh3", "a5") for line in game_state.format_paths(nodes)])

    game_state = play_moves(None)
    assert game_state.format_paths(search_best_line(game_state, 2, score_material, compute_priorities).leaf) == [
        ["Nh3", "a5"]
    ]


@pytest.mark.parametrize(
    ("fen", "moves", "ending"),
    [
        ("7k/8/8/8/8/2n5/6p1/6K1 w - - 0 1", "", "insufficient material"),
        ("q6k/8/8/8/8/8/8/6K1 w - - 99 80", "", "the fifty-move rule"),
        ("q6k/8/8/8/8/8/8/6K1 b - - 0 1", "Qb8 Kf1 Qa8", "repetition"),
        ("k7/p7/P7/8/8/8/8/1R4K1 w - - 0 1", "", None),  # ahead, so it does not stalemate
        ("kb6/p1p1K3/P1P5/8/8/8/8/8 w - - 0 1", "", "stalemate"),
    ],
)
def test_search_takes_a_draw_only_when_behind(fen, moves, ending):
    result = search_best_line(play_moves(fen, moves), 1, score_material)
    assert (ENDINGS[result.leaf.endings[0]], result.score == 0.5) == (ending, ending is not None)


def test_game_state_ends_at_threefold_repetition():
    cycle = "Nf3 Nf6 Ng1 Ng8 "
    assert [ENDINGS[play_moves(None, cycle * cycle_count).ending] for cycle_count in (1, 2)] == [None, "repetition"]

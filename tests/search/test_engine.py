import chess
import numpy as np
import polars as pl
import pytest

from halfmove.board.lines import parse_fens
from halfmove.search.engine import search_lines
from halfmove.search.principal_variation import MAX_PLY
from tests.oracle import play_random_game, replay_game, to_move_code


def list_game_boards(seed):
    game = play_random_game(seed, seed % 2 == 1, 120)
    return [board.copy(stack=False) for board, _ in replay_game(game)] + [game.copy(stack=False)]


GAMES = [list_game_boards(seed) for seed in range(4)]


def to_positions(boards):
    return parse_fens(pl.Series([board.shredder_fen() for board in boards], dtype=pl.String))


def search_fen(fen, nodes=20_000):
    board = chess.Board(fen, chess960=True)
    return board, search_lines(to_positions([board]), nodes)


def replay_line(board, lines, index=0):
    """Return `board` after the line at `index`. An illegal move raises KeyError."""
    board = board.copy(stack=False)
    for code in lines.moves[index, : lines.lengths[index]]:
        board.push({to_move_code(board, move): move for move in board.legal_moves}[code])
    return board


def can_force_mate(board, move_count):
    """Return whether the side to move mates within `move_count` moves, by exhaustive search."""
    for move in list(board.legal_moves):
        board.push(move)
        is_forced = is_mated_within(board, move_count - 1)
        board.pop()
        if is_forced:
            return True
    return False


def is_mated_within(board, move_count):
    if not move_count or not any(board.legal_moves):
        return board.is_checkmate()
    for move in list(board.legal_moves):
        board.push(move)
        is_forced = can_force_mate(board, move_count)
        board.pop()
        if not is_forced:
            return False
    return True


@pytest.mark.parametrize("nodes", [0, 3_000])
@pytest.mark.parametrize("boards", GAMES)
def test_lines_are_legal_and_mating_lines_end_in_checkmate(boards, nodes):
    lines = search_lines(to_positions(boards), nodes)
    assert (np.isnan(lines.cp) != np.isnan(lines.mate)).all()
    assert not lines.moves[np.arange(MAX_PLY) >= lines.lengths[:, None]].any()
    for index, board in enumerate(boards):
        final_board = replay_line(board, lines, index)
        assert (lines.lengths[index] == 0) == (not any(board.legal_moves) or board.is_insufficient_material())
        mate = lines.mate[index]
        assert final_board.is_checkmate() == (not np.isnan(mate))
        if not np.isnan(mate):
            assert lines.lengths[index] == 2 * abs(mate) - (mate > 0)


def test_short_mates_agree_with_exhaustive_search():
    boards = [board for game in GAMES for board in game]
    mates = search_lines(to_positions(boards), 3_000).mate
    assert (mates == 1).tolist() == [can_force_mate(board, 1) for board in boards]
    indices = np.flatnonzero(mates == 2)[:5]
    assert len(indices) > 0
    assert all(can_force_mate(boards[index], 2) for index in indices)


@pytest.mark.parametrize(
    ("fen", "expected_mate"),
    [
        ("6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1", 1),
        ("6k1/5ppp/8/8/8/8/8/R3K3 w - - 99 80", 1),  # checkmate overrides the fifty-move rule
        ("6nb/5Ppk/6pp/8/8/8/8/K7 w - - 0 1", 1),  # underpromotion
        ("2rkr3/2p1p3/8/8/8/8/8/RK6 w A - 0 1", 1),  # Chess960 castling
        ("kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1", 2),  # zugzwang
        ("r6k/6pp/7N/8/8/1Q6/8/6K1 w - - 0 1", 2),  # smothered mate
        ("r5rk/5p1p/5R2/4B3/8/8/7P/7K w - - 0 1", 3),
        ("k7/8/1K6/8/8/8/8/7R b - - 0 1", -1),
    ],
)
def test_search_finds_mate(fen, expected_mate):
    board, lines = search_fen(fen)
    assert lines.mate[0] == expected_mate
    assert replay_line(board, lines).is_checkmate()


@pytest.mark.parametrize(
    ("fen", "expected_cp", "expected_mate"),
    [
        ("R5k1/5ppp/8/8/8/8/8/4K3 b - - 1 1", np.nan, 0),
        ("k7/2Q5/1K6/8/8/8/8/8 b - - 0 1", 0, np.nan),
        ("k7/8/1K6/8/8/8/8/5B2 w - - 0 1", 0, np.nan),
    ],
)
def test_finished_position_has_no_line(fen, expected_cp, expected_mate):
    _, lines = search_fen(fen)
    np.testing.assert_equal((lines.cp[0], lines.mate[0], lines.lengths[0]), (expected_cp, expected_mate, 0))


@pytest.mark.parametrize(
    "fen",
    [
        "8/8/8/4k3/8/8/8/KQ6 w - - 99 90",  # the fifty-move rule
        "8/8/8/8/8/7k/1q6/K7 w - - 0 1",  # the only move leaves insufficient material
        "6k1/6p1/8/7Q/8/8/qrr3PP/7K w - - 0 1",  # perpetual check
    ],
)
def test_forced_draw_scores_zero(fen):
    _, lines = search_fen(fen)
    assert lines.cp[0] == 0
    assert lines.lengths[0] > 0


def test_group_result_is_deterministic_and_independent_of_batch():
    groups = np.repeat(np.arange(len(GAMES)), [len(boards) for boards in GAMES])
    batch_lines = search_lines(to_positions([board for boards in GAMES for board in boards]), 500, groups)
    for group, boards in enumerate(GAMES):
        expected = search_lines(to_positions(boards), 500)
        np.testing.assert_equal([field[groups == group] for field in batch_lines], list(expected))


def test_played_move_never_gains():
    cp = search_lines(to_positions(GAMES[0]), 500).cp
    assert np.nanmin(cp[:-1] + cp[1:]) == 0


def test_node_limit_applies_to_each_position():
    lines = search_lines(to_positions([chess.Board()] * 3), np.array([0, 1_000, 30_000]), np.arange(3))
    assert 1 == lines.depths[0] < lines.depths[1] < lines.depths[2]
    assert abs(lines.cp[2]) < 70


def test_empty_batch_gives_empty_result():
    assert search_lines(to_positions([]), 100).moves.shape == (0, MAX_PLY)


def test_search_terminates_on_crowded_board():
    board, lines = search_fen("kqqqqqqq/qqqqqqqq/8/8/8/8/QQQQQQQQ/KQQQQQQQ w - - 0 1", 100)
    assert replay_line(board, lines).move_stack

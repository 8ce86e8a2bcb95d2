"""A low clock before a time control must not move the live model's probabilities."""

import chess
import numpy as np
import pytest

import halfmove


def compute_probabilities(path, control, first_clock, ply_count=78):
    """Return [ply, outcome] for a game in which White's clock falls linearly to 2 seconds at move 39."""
    board = chess.Board()
    rng = np.random.default_rng(3)
    tokens = []
    for ply in range(ply_count):
        quiet_moves = [move for move in board.legal_moves if not board.is_capture(move) and not board.gives_check(move)]
        move = quiet_moves[rng.integers(len(quiet_moves))]
        last_clock = 2 if ply % 2 == 0 else 500
        seconds = round(first_clock + (last_clock - first_clock) * (ply // 2) / 38) if first_clock else 0
        comment = f" {{[%clk {seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}]}}" * bool(first_clock)
        tokens.append(f"{ply // 2 + 1}. " * (ply % 2 == 0) + board.san(move) + comment)
        board.push(move)
    tag = f'[TimeControl "{control}"]\n' if control else ""
    path.write_text(f'[White "A"]\n[Black "B"]\n[Result "*"]\n{tag}\n{" ".join(tokens)} *\n')
    return halfmove.live.show(path).plies.select("p_white", "p_draw", "p_black").to_numpy()


@pytest.mark.parametrize(
    ("control", "first_clock", "is_masked"), [("40/900:300", 900, True), ("40/900", 900, True), ("900+0", 900, False)]
)
def test_show_reads_clock_only_without_later_periods(tmp_path, control, first_clock, is_masked):
    with_clocks = compute_probabilities(tmp_path / "a.pgn", control, first_clock)
    without_clocks = compute_probabilities(tmp_path / "b.pgn", control, None)
    assert np.allclose(with_clocks, without_clocks) == is_masked


def test_show_masks_classical_clock_without_using_later_moves(tmp_path):
    actual = compute_probabilities(tmp_path / "a.pgn", None, 7200)
    assert actual[-1] == pytest.approx(compute_probabilities(tmp_path / "b.pgn", None, None)[-1], abs=0.1)
    assert actual[:61] == pytest.approx(compute_probabilities(tmp_path / "c.pgn", None, 7200, ply_count=60), abs=1e-5)

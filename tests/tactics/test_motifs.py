"""The motif rules and the validation of input."""

import random

import chess
import numpy as np
import polars as pl
import pytest

from halfmove.board.lines import compute_positions_after
from halfmove.runtime.errors import HalfmoveError
from halfmove.tactics import find_motifs, themes
from halfmove.tactics.motifs import MOTIFS, compute_motifs, prepend_null_moves
from halfmove.tactics.plies import replay_lines
from halfmove.tactics.uci import parse_uci_lines

FORK_FEN = "r3k3/7p/8/3N4/8/8/8/7K b"

# motif, FEN, line, index of the move that makes the motif, index of the payoff
POSITIVE_CASES = [
    ("fork", FORK_FEN, "h7h6 d5c7 e8d7 c7a8", 1, 3),
    ("pin", "4k3/8/8/4q3/8/8/8/R4K2 b", "0000 a1e1 e5e1 f1e1", 1, 3),
    ("pin", "4k3/4n3/8/3p4/8/8/8/3QRK2 b", "0000 d1d5", 1, 1),
    ("skewer", "8/8/8/q3k3/8/8/8/5K1R b", "0000 h1h5 e5e6 h5a5", 1, 3),
    ("hangingPiece", "4k3/8/5n2/8/8/8/8/3RK3 b", "f6d5 d1d5", 1, 1),
    ("discoveredAttack", "3q2k1/8/8/8/8/3B4/8/3R2K1 b", "0000 d3c4 g8g7 d1d8", 1, 3),
    ("discoveredAttack", "4k3/8/8/8/4N3/8/8/4RK2 b", "0000 e4c5", 1, 1),
    ("doubleCheck", "4k3/8/8/8/4N3/8/8/4RK2 b", "0000 e4f6", 1, 1),
    ("trappedPiece", "4k3/8/8/8/8/1P6/b1P5/2K5 b", "0000 c1b2 e8e7 b2a2", 1, 3),
    ("capturingDefender", "6k1/6p1/5n2/3b2B1/8/8/8/3R2K1 b", "0000 g5f6 g7f6 d1d5", 1, 3),
    ("deflection", "3qk3/5p2/8/8/2B5/8/8/3QK3 b", "0000 c4f7 e8f7 d1d8", 1, 3),
    ("attraction", "6k1/8/3q4/6N1/8/8/8/1K5R b", "0000 h1h8 g8h8 g5f7 h8g8 f7d6", 1, 3),
    ("interference", "k7/8/8/r6n/4P3/2N5/8/6KR b", "0000 c3d5 a8b8 h1h5", 1, 3),
    ("intermezzo", "6k1/8/8/8/1b6/2N5/1P6/3R2K1 b", "b4c3 d1d8 g8h7 b2c3", 1, 3),
    ("promotion", "8/7k/P7/8/8/8/8/4K3 b", "h7g7 a6a7 g7f7 a7a8q", 3, 3),
    ("mate", "6k1/8/6K1/8/8/8/8/R7 b", "0000 a1a8", 1, 1),
    ("backRankMate", "6k1/5ppp/8/8/8/8/8/R3K3 b", "0000 a1a8", 1, 1),
    ("smotheredMate", "6rk/6pp/8/6N1/8/8/8/4K3 b", "0000 g5f7", 1, 1),
]
# motif, FEN, line, the condition that fails
NEGATIVE_CASES = [
    ("fork", "rb2k3/7p/8/3N4/8/8/8/7K b", "h7h6 d5c7 e8d7 c7a8", "the knight is en prise"),
    ("pin", "3k4/8/8/4q3/8/8/8/R4K2 b", "0000 a1e1 e5e1 f1e1", "the king is off the file"),
    ("skewer", "7k/8/8/q3b3/8/8/8/5KR1 b", "0000 g1g5 e5d6 g5a5", "the front piece is less valuable"),
    ("hangingPiece", "4k3/8/4pn2/8/8/8/8/3RK3 b", "f6d5 d1d5", "the knight is defended"),
    ("hangingPiece", "4k3/8/5n2/3B4/8/8/8/3RK3 b", "f6d5 d1d5", "it is an even recapture"),
    ("discoveredAttack", "3q2k1/8/8/8/8/8/4B3/3R2K1 b", "0000 e2c4 g8g7 d1d8", "the file was already open"),
    ("discoveredAttack", "5k2/8/8/8/8/8/8/4K2R b K", "0000 e1g1", "the castling rook gives check"),
    ("doubleCheck", "4k3/8/8/8/4N3/8/8/4RK2 b", "0000 e4c5", "only the rook gives check"),
    ("trappedPiece", "4k3/8/8/8/8/8/b1P5/2K5 b", "0000 c1b2 e8e7 b2a2", "the diagonal is open"),
    ("capturingDefender", "6k1/6p1/4pn2/3b2B1/8/8/8/3R2K1 b", "0000 g5f6 g7f6 d1d5", "a second defender remains"),
    ("deflection", "3qk3/5p2/8/8/2B5/8/8/3QK3 b", "0000 c4f7 e8e7 d1d8", "the king still guards the queen"),
    ("attraction", "6k1/8/3q4/6N1/8/8/8/1K5R b", "0000 h1h8 g8g7 g5e6", "the king declines the rook"),
    ("interference", "k7/8/8/r6n/4P3/2N5/8/6KR b", "0000 c3d1 a8b8 h1h5", "the rank stays open"),
    ("intermezzo", "6k1/8/8/8/1b6/2N5/8/3R2K1 b", "b4c3 d1d3 g8h7 d3c3", "no recapture was possible"),
    ("promotion", "8/7k/8/8/8/8/p7/4K3 b", "a2a1q e1e2", "the opponent promotes"),
    ("mate", "6k1/5ppp/8/8/8/8/8/R3K3 b", "h7h6 a1a8", "the king can escape"),
    ("backRankMate", "6k1/8/6K1/8/8/8/8/R7 b", "0000 a1a8", "the enemy king bars the escape"),
    ("smotheredMate", "6rk/7p/7P/6N1/8/8/8/4K3 b", "0000 g5f7", "an adjacent square is empty"),
]


def parse_line(fen, line):
    return parse_uci_lines(pl.Series([fen]), pl.Series([line.split()], dtype=pl.List(pl.String)))


def mirror_line(fen, line):
    mirrored_moves = [
        move if move == "0000" else move.translate(str.maketrans("12345678", "87654321")) for move in line.split()
    ]
    return chess.Board(fen).mirror().fen(), " ".join(mirrored_moves)


@pytest.fixture(scope="module")
def random_lines():
    """Return FENs, lines and final boards from seeded random games that favour captures."""
    generator = random.Random(1)
    fens = []
    lines = []
    final_boards = []
    for _ in range(40):
        board = chess.Board()
        while board.ply() < 120 and any(board.legal_moves):
            fens.append(board.fen())
            moves = []
            while len(moves) < 8 and any(board.legal_moves):
                captures = list(board.generate_legal_captures())
                move = generator.choice(captures if captures and generator.random() < 0.4 else list(board.legal_moves))
                moves.append(move.uci())
                board.push(move)
            lines.append(" ".join(moves))
            final_boards.append(board.copy(stack=False))
    return fens, lines, final_boards


def test_every_motif_has_a_positive_and_a_negative_case():
    assert {case[0] for case in POSITIVE_CASES} == {case[0] for case in NEGATIVE_CASES} == set(MOTIFS)


@pytest.mark.parametrize(("motif", "fen", "line", "move_index", "payoff_index"), POSITIVE_CASES)
def test_motif_is_found_at_its_move_for_both_colours(motif, fen, line, move_index, payoff_index):
    for arguments in ((fen, line), mirror_line(fen, line)):
        result = compute_motifs(parse_line(*arguments))
        assert result.move_indices[0, MOTIFS.index(motif)] == move_index
        assert result.payoff_indices[0, MOTIFS.index(motif)] == payoff_index


@pytest.mark.parametrize(("motif", "fen", "line", "failed_condition"), NEGATIVE_CASES)
def test_near_miss_has_no_motif_for_either_colour(motif, fen, line, failed_condition):
    for case_fen, case_line in ((fen, line), mirror_line(fen, line)):
        assert motif not in find_motifs([case_fen], [case_line])[0], failed_condition


def test_motifs_of_random_lines_are_invariant_under_colour_mirroring(random_lines):
    fens, lines, _ = random_lines
    expected = find_motifs(fens, lines)
    mirrored_fens, mirrored_lines = zip(*map(mirror_line, fens, lines, strict=True), strict=True)
    assert find_motifs(mirrored_fens, mirrored_lines) == expected
    assert len(set().union(*expected)) >= 6


def test_mate_and_promotion_agree_with_python_chess(random_lines):
    fens, lines, final_boards = random_lines
    for motifs, line, board in zip(find_motifs(fens, lines), lines, final_boards, strict=True):
        moves = line.split()
        assert ("mate" in motifs) == (board.is_checkmate() and len(moves) % 2 == 0)
        assert ("promotion" in motifs) == any(len(move) == 5 for move in moves[1::2])


def test_batch_size_does_not_change_the_result(random_lines, monkeypatch):
    fens, lines, _ = random_lines
    expected = find_motifs(fens, lines)
    monkeypatch.setattr(themes, "_LINES_PER_BATCH", 7)
    assert find_motifs(fens, [line.split() for line in lines]) == expected


def test_pin_that_wins_nothing_has_no_payoff():
    result = compute_motifs(parse_line("4k3/4q3/8/8/6n1/8/8/3BRK2 b", "0000 d1g4"))
    assert result.move_indices[0, MOTIFS.index("pin")] == 1
    assert result.payoff_indices[0, MOTIFS.index("pin")] == -1


def test_prepend_null_moves_keeps_en_passant_and_check():
    fens = pl.Series(["4k3/8/8/3pP3/8/8/8/4K3 w - d6", "4k3/8/8/8/8/8/3R4/3r3K w", FORK_FEN])
    lines = prepend_null_moves(parse_uci_lines(fens, pl.Series([["e5d6"], ["d2d1"], None])))
    result = compute_motifs(lines)
    assert replay_lines(lines)["balance"].tolist() == [0, 1, 0, 5, 0]
    assert result.move_indices[:, MOTIFS.index("hangingPiece")].tolist() == [-1, 1, -1]
    assert np.diff(lines.offsets).tolist() == [2, 2, 1]


def test_prepended_move_leads_to_the_original_position(random_lines):
    fens = pl.Series([*random_lines[0], "4k3/8/8/3pP3/8/8/8/4K3 w - d6 0 9", "4k3/8/8/8/6pP/8/8/4K3 b - h3 0 9"])
    lines = parse_uci_lines(fens, pl.Series([[]] * len(fens)))
    np.testing.assert_array_equal(compute_positions_after(prepend_null_moves(lines)), lines.start_positions)


def test_empty_input_has_no_motifs():
    assert find_motifs([], []) == []
    assert find_motifs([FORK_FEN, FORK_FEN], [[], ["h7h6"]]) == [[], []]


def test_chess960_castling_can_mate():
    assert find_motifs(["4rkr1/4p1p1/8/8/8/8/8/6KR b H"], ["0000 g1h1"]) == [["mate"]]


@pytest.mark.parametrize(
    ("fens", "lines", "message"),
    [
        (["8/8/8 w"], [["e2e4"]], "'8/8/8 w' is not a legal position"),
        ([None], [["e2e4"]], "None is not a legal position"),
        ([FORK_FEN] * 2, [[], ["h7h6", "d5d6"]], r"lines\[1\]\[1\], 'd5d6', is not legal"),
        ([FORK_FEN], [["e4e5"]], r"lines\[0\]\[0\], 'e4e5', is not legal"),
        ([FORK_FEN], [["h7h6", "0000"]], "'0000', is not legal"),
        (["4k3/8/8/8/8/8/8/4RK2 b"], [["0000"]], "'0000', is not legal"),
        ([FORK_FEN], [["h7h6", "Nc7+"]], "'Nc7\\+', is not a UCI move"),
        ([FORK_FEN], [], "same length, got 1 and 0"),
        (FORK_FEN, ["h7h6"], "got a single string"),
        ([FORK_FEN], [None], "lists of UCI strings"),
        ([FORK_FEN], [[12]], "lists of UCI strings"),
    ],
)
def test_invalid_input_raises_an_error_that_names_it(fens, lines, message):
    with pytest.raises(HalfmoveError, match=message):
        find_motifs(fens, lines)

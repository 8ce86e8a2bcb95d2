"""The facts in the reasons for random lines, checked with python-chess."""

import random
import re
from collections import Counter

import chess
import polars as pl
import pytest

from halfmove.analysis.reasons import explain_mistakes
from tests.oracle import play_random_game

PIECE_VALUES = {"pawn": 1, "knight": 3, "bishop": 3, "rook": 5, "queen": 9, "exchange": 2, "king": 0}
COUNTS = {"a": 1, "the": 1, "two": 2, "three": 3, "four": 4, "five": 5}
MOVE_PATTERN = r"(?:O-O(?:-O)?|[NBRQK]?[a-h]?[1-8]?x?[a-h][1-8](?:=[NBRQ])?)[+#]?"
MATERIAL_PATTERN = rf"(?:(?:{'|'.join(COUNTS)}) (?:{'|'.join(PIECE_VALUES)})s?(?:, | and | for )?)+"


def generate_line(board, rng, length):
    """Return up to `length` random moves from `board`, biased towards captures and checks."""
    board = board.copy(stack=False)
    while len(board.move_stack) < length and (moves := list(board.legal_moves)):
        forcing_moves = list(board.generate_legal_captures()) or list(filter(board.gives_check, moves[:10]))
        board.push(rng.choice(forcing_moves if forcing_moves and rng.random() < 0.5 else moves))
    return board.move_stack


def find_mating_move(board):
    for move in board.legal_moves:
        board.push(move)
        is_mate = board.is_checkmate()
        board.pop()
        if is_mate:
            return move
    return None


def generate_mistake(board, rng):
    played, *refutation = generate_line(board, rng, rng.randint(2, 10))
    best_line = generate_line(board, rng, rng.randint(1, 9))
    if mating_move := find_mating_move(board):
        best_line = [mating_move]
    after = board.copy(stack=False)
    after.push(played)
    if mating_move := find_mating_move(after):
        refutation = [mating_move]
    return {
        "fen": board.fen(),
        "played_uci": played.uci(),
        "best_line_uci": [move.uci() for move in best_line],
        "refutation_uci": [move.uci() for move in refutation],
        "win_percent_before": rng.uniform(50, 99),
        "win_percent_after": rng.uniform(1, 45),
        "mate_before": None,
        "mate_after": None,
        "previous_uci": board.peek().uci(),
    }


@pytest.fixture(scope="module")
def mistakes():
    rng = random.Random(0)
    rows = []
    for seed in range(24):
        board = play_random_game(seed, chess960=seed % 2 == 1, plies=120)
        while len(board.move_stack) > 3:
            for _ in range(rng.randint(1, 3)):
                board.pop()
            rows.append(generate_mistake(board, rng))
    return explain_mistakes(pl.DataFrame(rows)).to_dicts()


def compute_material_lead(board, colour):
    return sum(
        PIECE_VALUES[chess.piece_name(piece.piece_type)] * (1 if piece.color == colour else -1)
        for piece in board.piece_map().values()
    )


def parse_material(phrase):
    """Return the net value of a phrase such as 'the queen for a rook and two pawns'."""
    won, lost = (
        sum(COUNTS[count] * PIECE_VALUES[name] for count, name in re.findall(r"(\w+) (\w+?)s?\b(?:, | and |$)", part))
        for part in phrase.partition(" for ")[::2]
    )
    return won - lost


def replay_first_sentence(mistake):
    """Return the board after the moves that the first sentence of the reason quotes, and check their numbers."""
    sentence = re.split(r"\. (?=[A-Z])", mistake["reason"])[0]
    quoted_moves = re.findall(rf"(?:^|(?<= ))(?:(\d+)(\.\.\.|\.))?({MOVE_PATTERN})", sentence)
    board = chess.Board(mistake["fen"], chess960=True)
    for number, dots, san in quoted_moves[mistake["kind"].startswith("missed") :]:
        assert (number, dots) in {("", ""), (str(board.fullmove_number), "." if board.turn else "...")}
        assert board.san(board.parse_san(san)) == san
        board.push_san(san)
    return board


def select_mistakes(mistakes, *kinds):
    selection = [mistake for mistake in mistakes if mistake["kind"] in kinds]
    assert min(Counter(mistake["kind"] for mistake in selection)[kind] for kind in kinds) >= 3
    return selection


def test_quoted_moves_are_a_prefix_of_the_line(mistakes):
    for mistake in mistakes:
        start = chess.Board(mistake["fen"], chess960=True)
        is_missed = mistake["kind"].startswith("missed")
        line = mistake["best_line_uci"] if is_missed else [mistake["played_uci"], *mistake["refutation_uci"]]
        quoted_moves = replay_first_sentence(mistake).move_stack
        assert quoted_moves, mistake
        for move, uci in zip(quoted_moves, line, strict=False):
            assert uci in (move.uci(), start.uci(move, chess960=False)), mistake
            start.push(move)


def test_claimed_mate_is_checkmate(mistakes):
    for mistake in select_mistakes(mistakes, "allowed_mate", "ignored_mate_threat", "missed_mate"):
        board = replay_first_sentence(mistake)
        assert board.is_checkmate(), mistake
        assert (board.turn == board.root().turn) == (mistake["kind"] != "missed_mate"), mistake
        if match := re.search(r"mate in (\d+):", mistake["reason"]):
            assert int(match[1]) == (len(board.move_stack) + (mistake["kind"] == "missed_mate")) // 2, mistake


def test_claimed_material_is_the_net_change(mistakes):
    claim_count = 0
    for mistake in select_mistakes(mistakes, "lost_material", "ignored_threat", "missed_material"):
        sentence = re.split(r"\. (?=[A-Z])", mistake["reason"])[0]
        board = replay_first_sentence(mistake)
        start = board.root()
        winner = start.turn == (mistake["kind"] == "missed_material")
        if "recaptures, but" in sentence:
            assert board.move_stack[0].uci()[2:4] == mistake["previous_uci"][2:4], mistake
            start.remove_piece_at(board.move_stack[0].to_square)
        gain = compute_material_lead(board, winner) - compute_material_lead(start, winner)
        assert gain > 0, mistake
        if match := re.search(rf"(?:wins|loses|hangs) ({MATERIAL_PATTERN})", sentence):
            assert parse_material(match[1]) == gain, mistake
            claim_count += 1
        elif "promot" in sentence:
            assert any(move.promotion for move in board.move_stack), mistake
    assert claim_count > 200


def test_ignored_threat_works_after_null_move(mistakes):
    for mistake in select_mistakes(mistakes, "ignored_threat", "ignored_mate_threat"):
        actual = replay_first_sentence(mistake)
        board = actual.root()
        assert not board.is_check(), mistake
        board.push(chess.Move.null())
        for move in actual.move_stack[1:]:
            assert board.is_legal(move), mistake
            board.push(move)
        assert board.is_checkmate() == actual.is_checkmate(), mistake
        if mistake["kind"] == "ignored_threat":
            assert compute_material_lead(board, chess.WHITE) == compute_material_lead(actual, chess.WHITE), mistake


def test_named_fork_attacks_two_pieces(mistakes):
    forks = [mistake for mistake in mistakes if "a fork that" in mistake["reason"]]
    assert forks
    for mistake in forks:
        board = replay_first_sentence(mistake)
        while len(board.move_stack) > 2 - mistake["kind"].startswith("missed"):
            board.pop()
        assert len(board.attacks(board.peek().to_square) & board.occupied_co[board.turn]) >= 2, mistake


def test_positional_reason_has_no_motif(mistakes):
    assert not any(mistake["motifs"] for mistake in select_mistakes(mistakes, "positional"))

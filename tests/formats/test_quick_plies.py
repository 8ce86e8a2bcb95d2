"""The fast path for dump-formatted movetext must agree with the rules and with the general lexer."""

import random

import chess
import pytest

from tests.oracle import play_random_game
from tests.samples import format_game, read_sample

FILLER = "{" + "-" * 60 + "}"  # the fast path is not used near the end of a text


def test_fast_path_accepts_same_moves_as_python_chess():
    rng = random.Random(0)
    texts = []
    expected = []
    for seed in range(150):
        board = play_random_game(seed, chess960=seed % 4 == 0, plies=rng.randrange(2, 120))
        last_move = board.pop()
        fen = board.fen()
        first_san = board.san_and_push(last_move)
        words = {board.san(move) for move in board.pseudo_legal_moves if not board.is_castling(move)}
        for word in [word for word in words if word[0].isupper()]:
            target = word.rstrip("+#")[-2:]
            words |= {word[0] + rng.choice(["", *"abcdefgh12345678"]) + target, rng.choice("NBRQK") + target}
        words |= {rng.choice(["", "ax", "dx", "ex"]) + rng.choice(chess.SQUARE_NAMES) for _ in range(10)}
        for word in sorted(words):
            tags = {"FEN": fen, "Round": len(texts), "Variant": "chess960", "Result": "*"}
            texts.append(format_game(f"{first_san} {word} {FILLER} *", **tags))
            try:
                expected.append((str(len(texts) - 1), board.san(board.parse_san(word))))
            except ValueError:
                continue
    games, rejected = read_sample("".join(texts))
    assert [(row["round"], row["moves"][1]) for row in games.to_dicts()] == expected
    assert len(rejected) == len(texts) - len(expected) > 1000


@pytest.mark.parametrize(
    ("moves", "is_legal"),
    [
        ("e4 a6 e5 d5 exd6", True),
        ("e4 d5 e5 a6 exd6", False),
        ("e4 e5 Nf3 Nf6 Be2 Be7 O-O O-O", True),
        ("e4 e5 Nf3 Nf6 Be2 Be7 Kf1 a6 Ke1 a5 O-O", False),
        ("e4 e5 Nf3 Nf6 Be2 Be7 Rg1 a6 Rh1 a5 O-O", False),
        ("e4 b6 Nh3 Bb7 g3 Bxe4 Be2 Bxh1 O-O", False),
    ],
)
def test_fast_path_tracks_castling_and_en_passant_rights(moves, is_legal):
    assert len(read_sample(format_game(f"{moves} {FILLER} *"))[0]) == is_legal


@pytest.mark.parametrize(
    ("clock_text", "seconds"),
    [
        ("0:02:58", 178),
        ("9:59:59", 35_999),
        ("10:00:00", 36_000),
        ("0:00:07.5", 7.5),
        ("0:0x:58", None),
        ("0:1::58", None),
    ],
)
def test_read_fast_clock_parses_or_defers_clock_text(clock_text, seconds):
    games, _ = read_sample(
        format_game(f"1. e4 {{ [%clk 0:03:00] }} 1... e5 {{ [%clk {clock_text}] }} 2. Nf3 {FILLER} *")
    )
    assert games["clocks"][0].to_list() == [180, seconds, None]

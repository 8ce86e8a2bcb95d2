"""Swings need an evaluation, performances need games, and unrated strengths come from the results."""

import itertools

import chess
import pytest

import halfmove
from halfmove.render.result import build_view

# Black loses the queen on move 3, and then neither side captures.
LOST_QUEEN = (
    "e4 e5 Nf3 Qh4 Nxh4 a6 Nf3 d6 a3 h6 h3 Be7 d3 Nf6 Be2 Nc6 Nc3 Bd7 Bd2 O-O O-O Rab8 Rb1 Rfe8 Re1 Bf8 Bf1 Kh8"
)
LEVEL = "e4 e5 Nf3 Nc6 Bc4 Bc5 d3 d6 Nc3 Nf6 h3 h6 a3 a6 O-O O-O Ba2 Ba7 Be3 Be6 Qd2 Qd7 Rfe1 Rfe8 Rad1 Rad8 Kh1 Kh8"


def format_game(round_number, white, black, result, movetext="", ratings=None):
    tags = {"Event": "Club", "Round": round_number, "White": white, "Black": black, "Result": result}
    for side, name in ("White", white), ("Black", black):
        if name in (ratings or {}):
            tags[f"{side}Elo"] = ratings[name]
    return "".join(f'[{name} "{value}"]\n' for name, value in tags.items()) + f"\n{movetext} {result}\n\n"


def run_match(path, *movetexts):
    games = (format_game(number, "A", "B", "1/2-1/2", text) for number, text in enumerate(movetexts, 1))
    path.write_text("".join(games))
    return halfmove.event(path)


def add_evals(movetext, pawns):
    return " ".join(f"{san} {{[%eval {pawns if ply > 4 else 0.2}]}}" for ply, san in enumerate(movetext.split(), 1))


@pytest.fixture
def no_engine(monkeypatch, tmp_path):
    monkeypatch.setenv("HALFMOVE_ENGINE", str(tmp_path / "missing"))


def test_swing_without_evals_or_engine_is_omitted(tmp_path, no_engine):
    assert run_match(tmp_path / "e.pgn", LOST_QUEEN, LEVEL).swings.is_empty()


def test_file_evals_decide_swings(tmp_path, no_engine):
    event = run_match(tmp_path / "e.pgn", add_evals(LOST_QUEEN, 0.4), add_evals(LEVEL, -3.1))
    assert event.swings.select("round", "eval_cp").rows() == [(2, -310)]
    finding = next(section.finding for section in build_view(event).sections if section.id == "swings")
    assert finding.endswith("the file’s evaluation had Black ahead by 3.1 pawns.")


def test_engine_confirms_only_the_real_swing(tmp_path, stockfish):
    (swing,) = run_match(tmp_path / "e.pgn", LOST_QUEEN, LEVEL).swings.iter_rows(named=True)
    assert (swing["round"], swing["eval_cp"] > 300, swing["eval_source"][:9]) == (1, True, "Stockfish")
    assert not chess.Board(swing["fens"][swing["ply"] - 1]).pieces(chess.QUEEN, chess.BLACK)


@pytest.mark.parametrize(("game_count", "expected"), [(1, None), (2, None), (3, 2800)])
def test_performance_needs_three_rated_games(tmp_path, game_count, expected):
    games = (format_game(number + 1, "A", "B", "1-0", ratings={"B": 2000}) for number in range(game_count))
    (tmp_path / "e.pgn").write_text("".join(games))
    assert halfmove.event(tmp_path / "e.pgn").standings["performance"].to_list() == [expected, None]


def test_unrated_winners_are_estimated_above_the_rated_and_the_headline_says_so(tmp_path):
    ratings = dict.fromkeys("WXYZ", 2200)
    games = [
        format_game(round_number + 1, "ABCD"[board], "WXYZ"[(board + round_number) % 4], "1-0", ratings=ratings)
        for round_number, board in itertools.product(range(4), range(4))
    ]
    (tmp_path / "e.pgn").write_text("".join(games))
    event = halfmove.event(tmp_path / "e.pgn", format="round-robin", rounds=14)
    assert event.standings.filter(rating=2200)["p_first"].sum() < 0.01
    assert "4 of the leaders have no rating in the file, so their strength is estimated" in build_view(event).finding

"""The interactive board and its payloads."""

import chess
import pytest

from halfmove.render.blocks import Board, Boards, Link, Puzzle, Puzzles, View
from halfmove.render.boards import encode_board
from halfmove.render.notebook import render_notebook_html
from halfmove.render.page import write_page
from tests.browser import get_arrows, get_square_centre, open_page

SCHOLARS_FEN = "r1bqkbnr/pppp1ppp/2n5/4p2Q/2B1P3/8/PPPP1PPP/RNB1K1NR b KQkq - 3 3"
MISTAKE_BOARD = Board(
    SCHOLARS_FEN, True, "3...Nf6??", "", played="g8f6", best_line=["g7g6", "h5f3", "g8f6"], refutation=["h5f7"]
)
PROMOTION_PUZZLE = Puzzle("8/4P1k1/8/8/8/8/8/K7 w - - 0 1", "e8=Q", "", Link("", None), best_line=["e7e8q", "g7f6"])


@pytest.mark.parametrize(
    ("fen", "uci", "expected_rank"),
    [
        ("4k3/8/8/8/8/8/8/4K2R w K - 0 1", "e1g1", "5RK1"),
        ("4k3/8/8/8/8/8/8/4K2R w K - 0 1", "e1h1", "5RK1"),
        ("4k3/8/8/8/8/8/8/5KR1 w K - 0 1", "f1g1", "5RK1"),
        ("4k3/8/8/8/8/8/8/RK6 w A - 0 1", "b1a1", "2KR4"),
    ],
)
def test_encode_board_accepts_each_castling_notation(fen, uci, expected_rank):
    payload = encode_board(Board(fen, False, "", "", played=uci, better=uci))
    for step in payload["steps"][1], payload["annotations"][0]["better"][0]:
        assert step["board"].split("/")[-1] == expected_rank and step["move"].startswith("1.O-O")


def test_encode_board_branches_refutation_after_played_move():
    annotation = encode_board(MISTAKE_BOARD)["annotations"][0]
    assert [step["move"] for step in annotation["better"]] == ["3...g6", "4.Qf3", "4...Nf6"]
    assert [(step["move"], step["check"]) for step in annotation["refutation"]] == [("4.Qxf7#", "e8")]


def test_notebook_shows_static_diagram():
    html = render_notebook_html(View("", "", [Boards([Board(chess.STARTING_FEN, False, "Start", "")])]))
    assert "<img" in html and "<script" not in html


def test_board_plays_variations_by_touch_and_keyboard(tmp_path):
    write_page(View("", "", [Boards([MISTAKE_BOARD]), Puzzles([PROMOTION_PUZZLE])]), tmp_path / "b.html")
    with open_page(tmp_path / "b.html", has_touch=True) as page:
        figure = page.locator(".boards figure")
        output = figure.locator("output")
        assert get_arrows(figure) == {"played": "g8f6", "better": "g7g6"}
        for square_name in "g7", "g6":
            page.touchscreen.tap(*get_square_centre(figure, square_name, is_flipped=True))
        assert (output.inner_text(), get_arrows(figure)) == ("Better: 3...g6", {"better": "h5f3"})
        figure.locator(".board").focus()
        for key, expected_text in [
            ("End", "Better: 4...Nf6"),
            ("Escape", "Black to move"),
            ("ArrowRight", "3...Nf6"),
            ("ArrowRight", "Refutation: 4.Qxf7#"),
            ("ArrowLeft", "3...Nf6"),
        ]:
            page.keyboard.press(key)
            assert output.inner_text() == expected_text
        assert get_arrows(figure) == {"refutation": "h5f7"}
        figure.get_by_role("button", name="4.Qf3").tap()
        assert "queen f3" in figure.locator(".board").get_attribute("aria-label")

        puzzle = page.locator(".puzzles")
        assert get_arrows(puzzle) == {} and not puzzle.locator(".variations button").count()
        for text, expected_status in ("Qh9", "not a legal move"), ("e8=R", "Not e8=R"), ("e8q", "Yes, e8=Q"):
            puzzle.locator("input").fill(text)
            page.keyboard.press("Enter")
            assert expected_status in puzzle.locator(".status").inner_text()
        assert puzzle.locator(".variations button").all_inner_texts() == ["1.e8=Q", "Kf6"]

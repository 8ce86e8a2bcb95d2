"""Puzzles from a player's mistakes."""

import io
import json

import chess.pgn
import pytest

import halfmove
from halfmove import HalfmoveError
from tests.browser import open_page
from tests.samples import format_game, write_games

HTML_INJECTION_NAME = '</script><b>\\"'
WHITE_MISSES_QUEEN = "1. e4 e5 2. Nf3 Qh4 3. Nc3 Qe7 1-0"
BLACK_MISSES_QUEEN = "1. d4 d5 2. Qd3 Nf6 3. Qe4 a6 4. Qd3 1-0"


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    games = format_game(BLACK_MISSES_QUEEN, White="x", Black="me", Round=1)
    return write_games(
        tmp_path_factory.mktemp("mine") / "g.pgn",
        games,
        format_game(WHITE_MISSES_QUEEN, White="me", Black=HTML_INJECTION_NAME, Round=2),
    )


def test_puzzles_requires_one_clearly_best_move(export, stockfish):
    for analyse in 0, 5:  # the queen on e4 can be taken in two ways, so that is no puzzle
        assert halfmove.puzzles(export, analyse=analyse).puzzles.select("best", "played").rows() == [("Nxh4", "Nc3")]


def test_puzzles_command_writes_study_chapters(export, tmp_path, run):
    puzzles = json.loads(run("puzzles", export, "--analyse", 0, "-o", tmp_path / "p.pgn", "--json").stdout)["puzzles"]
    chapter = chess.pgn.read_game(io.StringIO((tmp_path / "p.pgn").read_text(encoding="utf-8")))
    assert (chapter.headers["FEN"], chapter.headers["White"], chapter.errors) == (puzzles[0]["fen"], "me", [])
    assert [variation.san() for variation in chapter.variations] == ["Nxh4", "Nc3"] and puzzles[0]["p_best"] > 0.2


@pytest.mark.parametrize("width", [375, 1280])
def test_puzzles_page_accepts_tap_and_drag_and_repeats_missed_puzzle(export, tmp_path, width):
    halfmove.puzzles(export, output=tmp_path / "p.html", analyse=0)
    with open_page(tmp_path / "p.html", width) as page:
        box = page.locator(".puzzles svg").bounding_box()

        def get_square_centre(name):
            file = "abcdefgh".index(name[0])
            rank = int(name[1])
            return box["x"] + box["width"] * (file + 0.5) / 8, box["y"] + box["height"] * (8.5 - rank) / 8

        for name in "b1", "c3":
            page.mouse.click(*get_square_centre(name))
        assert page.locator(".status").inner_text() == "Not Nc3. Try again."
        for name in "f3", "h4":
            page.mouse.click(*get_square_centre(name))
        assert "will come back" in page.locator(".status").inner_text()
        assert "</script><b>" in page.locator(".afterword:visible").inner_text() and page.locator("b").count() == 0
        page.locator(".next").click()
        assert page.locator(".count").inner_text() == "0 of 1 solved"
        page.mouse.move(*get_square_centre("f3"))
        page.mouse.down()
        page.mouse.move(*get_square_centre("h4"), steps=3)
        page.mouse.up()
        assert page.locator(".count").inner_text() == "1 of 1 solved"


@pytest.mark.parametrize(
    ("settings", "message"), [({"count": 0}, "`count` must be"), ({"output": "p.txt"}, ".html or .pgn")]
)
def test_puzzles_rejects_invalid_arguments(export, settings, message):
    with pytest.raises(HalfmoveError, match=message):
        halfmove.puzzles(export, **settings)

"""The review of one game."""

import json

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove import HalfmoveError
from halfmove.personal.game_summary import find_critical_mistake
from tests.browser import get_arrows, get_square_centre, open_page
from tests.samples import format_game, write_games

SCHOLARS_MATE = "1.e4 e5 2.Bc4 Nc6 3.Qh5 Nf6 4.Qxf7#"
EVALUATED_GAME = (
    "1. e4 {[%eval 0.2]} e5 {[%eval 0.2]} 2. Bc4 {[%eval 0.1]} Nc6 {[%eval 0.1]} 3. Qh5 {[%eval -0.6]} "
    "Nf6 {[%eval #1]} 4. Qxf7# 1-0"
)


def test_review_marks_blunder_with_reason_and_rating_dependent_probability():
    result, high_rated_result = (
        halfmove.review(SCHOLARS_MATE, ratings=(rating, rating), analyse=0) for rating in (800, 2200)
    )
    assert result.mistakes.select("ply", "side", "played", "judgement").rows() == [(6, "black", "Nf6", "blunder")]
    mistake = result.mistakes.row(0, named=True)
    assert mistake["best"] in ("g6", "Qe7", "Qf6") and mistake["refutation"] == ["Qxf7#"]
    assert mistake["p_best"] != high_rated_result.mistakes["p_best"][0]
    assert (result.critical_ply, result.is_decisive, result.from_black) == (6, True, True)
    assert [100 - percent for percent in result.win_percents[5:7]] == pytest.approx(
        [mistake["before"], mistake["after"]]
    )
    sentence = result.tables["turning_points"]["sentence"][-1]
    assert sentence.startswith("3...Nf6?? ") and "4.Qxf7#" in sentence


def test_review_without_mistakes_has_no_critical_move(tmp_path):
    result = halfmove.review("1.e4", analyse=0)
    assert result.mistakes.is_empty() and result.critical_ply is None
    assert result.sides["accuracy"].is_null().to_list() == [False, True]
    for name in "r.html", "r.svg":
        halfmove.draw(result, tmp_path / name)
        assert "NaN" not in (tmp_path / name).read_text(encoding="utf-8")
    with pytest.raises(HalfmoveError, match="no moves"):
        halfmove.review(moves="", analyse=0)


def test_review_of_evaluated_game_matches_sides_frame(tmp_path, run):
    path = write_games(tmp_path / "g.pgn", format_game(EVALUATED_GAME))
    result = json.loads(run("review", path, "--analyse", 0, "--json").stdout)
    columns = ["accuracy", "inaccuracies", "mistakes", "blunders"]
    expected_values = halfmove.sides(path).select(columns).collect().to_numpy()
    assert pl.DataFrame(result["sides"]).select(columns).to_numpy() == pytest.approx(expected_values, abs=1e-3)
    assert [mistake["played"] for mistake in result["inaccuracies"]] == ["Qh5"]
    text = " ".join(run("review", path, "--analyse", 0).stdout.split())
    assert all(part in text for part in ("3...Nf6?? decided the game", "4.Qxf7#", "3.Qh5?!", "Human forecast"))


def test_review_is_oriented_for_owner_or_selected_player(tmp_path):
    games = [format_game(EVALUATED_GAME, White="me", Black=name, Round=index) for index, name in enumerate("ab", 1)]
    path = write_games(tmp_path / "g.pgn", *games)
    assert not halfmove.review(path, analyse=0).from_black
    assert halfmove.review(path, analyse=0, player="a").from_black


@pytest.mark.parametrize(
    ("fen", "variant", "moves", "expected_move"),
    [
        ("1r4k1/5ppp/8/8/8/8/5PPP/3R2K1 b - - 0 40", "Standard", "40... Rb3 41. Rd8# 1-0", "40...Rb3??"),
        ("4k2q/6pp/8/8/8/8/6PP/1Q3KR1 w K - 0 1", "Chess960", "1. O-O h6 2. Qb8+ Kd7 3. Qxh8 1-0", "2.Qb8+"),
        (None, "Standard", "1. e4 -- 2. Qh5 Nf6 3. a3 Nxh5 0-1", "3.a3??"),
    ],
)
def test_review_accepts_set_up_position_chess960_and_null_move(tmp_path, fen, variant, moves, expected_move):
    tags = {"FEN": fen, "SetUp": 1} if fen else {}
    path = write_games(tmp_path / "g.pgn", format_game(moves, Variant=variant, **tags))
    result = halfmove.review(path, analyse=0)
    halfmove.draw(result, tmp_path / "r.html")
    assert expected_move in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert None not in result.win_percents and len(result.win_percents) == len(result.game.plies)


@pytest.mark.parametrize(
    ("result", "expected"), [("0-1", (3, True)), ("1-0", (2, False)), ("1/2-1/2", (2, False)), (None, (2, False))]
)
def test_critical_mistake_is_the_losers_unrecovered_one(result, expected):
    mistakes = pl.DataFrame(
        [(1, "white", 50.0, 5.0), (2, "black", 95.0, 45.0), (3, "white", 55.0, 25.0), (5, "white", 25.0, 10.0)],
        ["ply", "side", "before", "after"],
        orient="row",
    )
    assert find_critical_mistake(mistakes, np.array([50.0, 5, 55, 25, 25, 10]), result) == expected


def test_review_page_opens_on_critical_move_and_plays_its_lines(tmp_path):
    result = halfmove.review(SCHOLARS_MATE, analyse=0)
    mistake = result.mistakes.row(0, named=True)
    halfmove.draw(result, tmp_path / "r.html")
    with open_page(tmp_path / "r.html", ready_selector=".board use") as page:
        output = page.locator("output")
        assert get_arrows(page) == {"played": "g8f6", "better": mistake["best_line_uci"][0]}
        assert page.locator("[data-chance]").nth(1).inner_text() == f"{mistake['before']:.0f}%"
        page.mouse.move(*get_square_centre(page, "g8", is_flipped=True))
        page.mouse.down()
        page.mouse.move(*get_square_centre(page, "f6", is_flipped=True), steps=2)
        page.mouse.up()
        assert (output.inner_text(), get_arrows(page)) == ("3...Nf6??", {"refutation": "h5f7"})
        assert page.locator("[data-chance]").nth(1).inner_text() == f"{mistake['after']:.0f}%"
        for key, expected_text in (
            ("r", "Refutation: 4.Qxf7#"),
            ("b", f"Better: 3...{mistake['best']}"),
            ("Home", "Start"),
        ):
            page.keyboard.press(key)
            assert output.inner_text() == expected_text
        page.locator("#moves button").last.click()
        assert page.evaluate("scrollY") > 0 and page.locator(".board").bounding_box()["y"] >= 0
        page.keyboard.press("p")
        assert page.locator("#reason").inner_text().startswith("3...Nf6??")

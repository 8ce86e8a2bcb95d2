"""An event's headline, and its page in a browser."""

import re

import pytest

import halfmove
from halfmove.render.result import build_view
from tests.browser import open_page
from tests.events.generators import write_olympiad, write_world_cup
from tests.events.test_highlights import format_game

MARKUP_NAME = "<b>Bold</b></script> & Co"
ROUND_ROBIN = [(1, "A", "B"), (1, "C", "D"), (2, "A", "C"), (2, "D", "B"), (3, "D", "A"), (3, "B", "C")]


def get_headline(path, results, **options):
    path.write_text(
        "".join(format_game(*pairing, result) for pairing, result in zip(ROUND_ROBIN, results, strict=False))
    )
    return build_view(halfmove.event(path, **options)).finding


def test_headline_names_the_winner_or_everyone_who_shares_first_place(tmp_path):
    draws = ["1/2-1/2"] * 6
    assert get_headline(tmp_path / "a.pgn", ["1-0", *draws]) == "A won with 2 points."
    assert get_headline(tmp_path / "b.pgn", draws).startswith("A, B, C and D are level in first place with 1½")


def test_headline_claims_no_winner_for_an_unfinished_or_unknown_format(tmp_path):
    results = ["1-0", "1/2-1/2"]
    unknown = get_headline(tmp_path / "e.pgn", results)
    assert unknown.startswith("A leads with 1 point.") and "--format" in unknown and "%" not in unknown
    assert "has a chance of" in get_headline(tmp_path / "e.pgn", results, format="round-robin")


@pytest.fixture(scope="module")
def open_event(tmp_path_factory):
    """Return (event, page path) for 200 players after round 2 of 5. The first of each pair wins."""
    names = [MARKUP_NAME, *(f"Player {number:03}" for number in range(1, 198)), "Šarić, Łukasz", "Saric, Ivan"]
    ratings = {name: 1500 + index for index, name in enumerate(names)}
    pairs = [(1, index, index + 100) for index in range(100)] + [(2, index, index + 1) for index in range(0, 200, 2)]
    directory = tmp_path_factory.mktemp("open")
    games = (format_game(number, names[a], names[b], "1-0", "e4 e5 Nf3", ratings) for number, a, b in pairs)
    (directory / "e.pgn").write_text("".join(games), encoding="utf-8")
    return halfmove.event(directory / "e.pgn", directory / "e.html", format="swiss", rounds=5), directory / "e.html"


def test_opponent_numbers_are_those_of_the_standings(open_event):
    tables = open_event[0].tables
    labels = tables["standings.players"]["player"].to_list()
    assert tables["crosstable.rounds"]["player"].to_list() == labels
    cell = next(row["r2"] for row in tables["crosstable.rounds"].iter_rows(named=True) if "Ivan" in row["player"])
    assert f"{re.fullmatch(r'(\d+)b0', cell)[1]}. Šarić, Łukasz" in labels


def test_search_opens_a_card_at_phone_width(open_event):
    with open_page(open_event[1]) as page:
        assert page.evaluate("document.documentElement.scrollHeight") < 9 * 800
        search = page.get_by_label("Find a player")
        card = page.locator(".card-search article")
        search.fill("saric")
        assert page.locator(".matches button").count() == 2
        search.fill("LUKASZ saric")
        assert card.locator("h3").inner_text() == "Šarić, Łukasz"
        figures = dict(zip(*(card.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True))
        assert (figures["Points"], figures["Rating change"], figures["Chance to win"]) == ("1", "−2.8", "under 1%")
        assert {"Rank", "Buchholz"} <= figures.keys()
        assert card.locator("tbody button").all_inner_texts() == ["Player 098", "Saric, Ivan"]
        card.get_by_role("button", name="Saric, Ivan").click()
        assert card.locator("h3").inner_text() == "Saric, Ivan"
        search.fill("bold")
        assert card.locator("h3").inner_text() == MARKUP_NAME and not page.locator("b").count()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        search.fill("nobody")
        assert card.is_hidden() and page.get_by_text("No name matches.").is_visible()

        pane = page.locator("#standings .pane")
        pane.evaluate("pane => { pane.scrollIntoView(); pane.scrollTop = 3000; }")
        assert pane.locator("thead th").first.bounding_box()["y"] == pytest.approx(pane.bounding_box()["y"], abs=2)
        pane.get_by_role("button", name="Player 150").click()
        assert card.locator("h3").inner_text() == "Player 150"

        replay = page.locator("#upsets .boards figure").first
        last_move = replay.locator("output").inner_text()
        replay.get_by_label("Previous move").click()
        assert replay.locator("output").inner_text() != last_move


@pytest.mark.parametrize("write_event", [write_olympiad, write_world_cup])
def test_large_event_page_is_short_and_has_the_winners_card(tmp_path, write_event):
    winner = write_event(tmp_path / "e.pgn")
    event = halfmove.event(tmp_path / "e.pgn", tmp_path / "e.html")
    with open_page(tmp_path / "e.html") as page:
        assert page.evaluate("document.documentElement.scrollHeight") < 9 * 800
        page.get_by_role("searchbox").fill(winner)
        page.keyboard.press("Enter")
        card = page.locator(".card-search article")
        assert (card.locator("h3").inner_text(), card.locator("dd").first.inner_text()) == (winner, "1")
        if event.teams is None:
            assert page.locator("#ties tbody th").first.inner_text() == winner
        else:
            card.locator("table", has_text="Players").get_by_role("button").first.click()
            assert winner in card.locator(".detail").inner_text()

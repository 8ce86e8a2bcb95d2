"""Opening trees, repertoires and preparation."""

import pytest

import halfmove
from halfmove import HalfmoveError
from halfmove.personal.openings.repertoire import read_repertoire
from tests.browser import open_page
from tests.samples import format_game, write_games

REPERTOIRE = "1. e4 e5 (1... c5 2. Nf3 d6 3. d4) 2. Nf3 Nc6 3. Bc4 *\n\n1. d4 (1. c4 e6) d5 2. c4 e6 *\n"


def make_games(white, black, movetexts):
    return [
        format_game(f"{text} 1-0", White=white, Black=black or f"p{index}", Round=index + 1)
        for index, text in enumerate(movetexts)
    ]


def test_player_opening_tree_counts_and_names_lines_by_colour(tmp_path):
    games = make_games("me", None, ["1. e4 c5 2. Nf3"] * 4 + ["1. e4 e6"] * 3 + ["1. d4 d5"]) + make_games(
        "x", "me", ["1. c4 e5", "1. c4 c5", "1. c4 Nf6"]
    )
    page = halfmove.player("me", write_games(tmp_path / "g.pgn", *games), tmp_path / "p.html", analyse=0)
    assert page.openings.tree.select("colour", "line", "opening", "games", "score").rows() == [
        ("white", "1.e4", "King's Pawn Game", 7, 1),
        ("white", "1.e4 c5", "Sicilian Defense", 4, 1),
        ("white", "1.e4 c5 2.Nf3", "Sicilian Defense", 4, 1),
        ("white", "1.e4 e6", "French Defense", 3, 1),
        ("black", "1.c4", "English Opening", 3, 0),
    ]
    assert "1...c5 2.Nf3" in page.path.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_player_reports_repertoire_departure_of_each_game(encoding, tmp_path):
    white_movetexts = ["1. e4 e5 2. Bc4 Bc5", "1. e4 e6 2. d4", "1. Nf3 Nc6 2. e4 e5 3. Bc4 Nf6", "1. e4 c5 2. Nf3"]
    games = [*make_games("me", None, white_movetexts), format_game("1. d4 Nf6 1-0", Black="me", Round=9)]
    (tmp_path / "r.pgn").write_text(REPERTOIRE, encoding=encoding, newline="\r\n")
    settings = {"analyse": 0, "repertoire": tmp_path / "r.pgn"}
    page = halfmove.player("me", write_games(tmp_path / "g.pgn", *games), tmp_path / "p.html", **settings)
    assert page.openings.departures.select("left_by", "ply", "played", "prepared").rows() == [
        ("you", 2, "Bc4", ["Nf3"]),
        ("opponent", 1, "e6", ["e5", "c5"]),
        ("nobody", 5, "Nf6", []),
        ("nobody", 2, "Nf3", ["Nf3"]),
        ("you", 1, "Nf6", ["d5"]),
    ]
    assert page.tables["repertoire.departures"]["games"].to_list() == [2, 1, 2]


@pytest.mark.parametrize(
    ("text", "message"),
    [("1. e4 *\n\n1. e4 Ke7 *", "Chapter 2 .* illegal"), ("", "no moves"), ("1. e4 " * 10**6, "may take 2")],
    ids=range(3),
)
def test_read_repertoire_rejects_invalid_files(text, message, tmp_path):
    with pytest.raises(HalfmoveError, match=message):
        read_repertoire(write_games(tmp_path / "r.pgn", text))


def test_prepare_does_not_count_named_gambit_as_mistake(tmp_path, stockfish):
    source = write_games(tmp_path / "g.pgn", *make_games("me", None, ["1. e4 e5 2. f4 exf4"] * 4))
    assert halfmove.prepare(source).openings.mistakes.is_empty()


def test_prepare_finds_likely_lines_and_repeated_mistake(tmp_path):
    opponent_games = make_games("x", "them", ["1. e4 e5 2. Nf3 Qh4 3. Nxh4"] * 6 + ["1. e4 c5"] * 2 + ["1. d4 d5"] * 9)
    user_games = make_games("me", None, ["1. e4 e5 2. Nf3 Nc6"] * 4)
    source = write_games(tmp_path / "g.pgn", *opponent_games, *user_games)
    preparation = halfmove.prepare("them", source, tmp_path / "p.html", me="me", analyse=0)
    assert preparation.lines.select("colour", "line", "games").rows() == [
        ("black", "1.e4 e5 2.Nf3 Qh4", 6),
        ("black", "1.e4 c5", 2),
    ]
    assert preparation.lines["chance"].to_list() == pytest.approx([0.75, 0.25], abs=0.01)
    assert preparation.openings.mistakes.select("line", "played", "times").rows() == [("1.e4 e5 2.Nf3", "Qh4", 6)]
    exports = write_games(tmp_path / "theirs.pgn", *opponent_games), write_games(tmp_path / "mine.pgn", *user_games)
    assert halfmove.prepare("them", exports[0], me=exports[1], analyse=0).lines.equals(preparation.lines)
    assert halfmove.prepare("them", source, analyse=0).lines.is_empty()
    with pytest.raises(HalfmoveError, match="is the opponent"):
        halfmove.prepare("them", source, me="them")
    with open_page(tmp_path / "p.html") as page:
        assert "expect 1.e4 e5 2.Nf3 Qh4" in page.locator("#meeting .finding").inner_text()

import json

import chess.pgn
import polars as pl
import pytest

import halfmove
from halfmove import HalfmoveError, TooFewGamesError
from tests.samples import format_game, write_games

SCHOLARS_MATE = "1. e4 { [%clk 0:03:00] } e5 2. Bc4 Nc6 3. Qh5 Nf6 { [%clk 0:02:41] } 4. Qxf7# 1-0"
BACK_RANK_FEN = "3r2k1/5ppp/8/8/8/8/5PPP/4R1K1 b - - 0 30"


@pytest.fixture
def games_path(tmp_path):
    return write_games(
        tmp_path / "games.pgn",
        format_game(SCHOLARS_MATE, White="=Ann", Black="Ben", Date="2024.01.01"),
        format_game("30... Rd2 1-0", White="Ben", Black="Cy", Date="2024.01.02", SetUp="1", FEN=BACK_RANK_FEN),
        format_game("1. d4 e6 2. Nc3 Qg5 3. a3 1-0", White="Cy", Black="Di", Date="2024.01.03"),
    )


def test_json_has_each_mistake_with_its_refutation(run, games_path):
    result = json.loads(run("mistakes", games_path, "--analyse", 0, "--json").stdout)
    mistake = next(row for row in result["mistakes"] if row["played"] == "Rd2")
    expected = {"ply": 1, "move_number": 30, "side": "black", "fen": BACK_RANK_FEN, "refutation": ["Re8#"]}
    assert mistake.items() >= expected.items()
    assert mistake["win_percent_before"] > 40 > 5 > mistake["win_percent_after"]
    assert "backRankMate" in mistake["motifs"]
    assert result["games"] == 3


def test_text_marks_the_move_and_gives_its_reason(run, games_path):
    text = " ".join(run("mistakes", games_path, "--analyse", 0).stdout.split())
    assert "Ben against Cy, 2024-01-02" in text
    assert "30...Rd2?? allows" in text
    assert "the built-in search (3 games)" in text


def test_player_option_lists_only_that_players_moves(games_path):
    mistakes = halfmove.find_mistakes(games_path, analyse=0, player="Cy").mistakes
    assert mistakes.filter(judgement="blunder")["played"].to_list() == ["Rd2", "a3"]


def test_csv_has_flat_lines_and_escapes_formulas(games_path, tmp_path):
    result = halfmove.find_mistakes(games_path, tmp_path / "mistakes.csv", analyse=0)
    table = pl.read_csv(tmp_path / "mistakes.csv")
    assert table.shape == result.mistakes.shape
    assert table.filter(played="Nf6").select("white", "refutation").row(0) == ("'=Ann", "Qxf7#")


def test_pgn_has_legal_variations_and_keeps_the_games(games_path, tmp_path):
    output_path = tmp_path / "annotated.pgn"
    halfmove.find_mistakes(games_path, output_path, analyse=0)
    with output_path.open(encoding="utf-8") as file:
        games = [chess.pgn.read_game(file) for _ in range(3)]
    assert [game.errors for game in games] == [[], [], []]
    blunder = games[0].end().parent
    assert (blunder.nags, blunder.clock(), len(blunder.parent.variations)) == ({chess.pgn.NAG_BLUNDER}, 161, 2)
    assert "4.Qxf7#" in blunder.comments[0]
    assert games[1].variations[-1].end().board().is_checkmate()
    assert [node.san() for node in games[2].end().parent.variations] == ["a3", "Bxg5", "a3"]
    columns = "white", "fen", "moves", "clocks", "evals_cp"
    expected, actual = (halfmove.load(path).select(columns).collect() for path in (games_path, output_path))
    assert actual.equals(expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"output": "games.pgn"}, "would overwrite"),
        ({"output": "mistakes.txt"}, r"\.csv or \.pgn"),
        ({"analyse": -1}, "at least 0, got -1"),
        ({"engine": "./missing"}, "no program"),
    ],
)
def test_invalid_arguments_are_refused(games_path, monkeypatch, arguments, message):
    monkeypatch.chdir(games_path.parent)
    with pytest.raises(HalfmoveError, match=message):
        halfmove.find_mistakes(games_path, **arguments)


def test_games_without_moves_are_refused(tmp_path):
    with pytest.raises(TooFewGamesError, match="has moves"):
        halfmove.find_mistakes(write_games(tmp_path / "games.pgn", format_game("1-0")), analyse=0)


def test_too_many_games_are_refused(games_path, monkeypatch):
    monkeypatch.setattr("halfmove.analysis.mistakes.MAX_GAMES", 2)
    with pytest.raises(HalfmoveError, match="At most 2 games can be analysed at once, got 3"):
        halfmove.find_mistakes(games_path, analyse=0)

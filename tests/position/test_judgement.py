"""Lichess's judgements of moves, and berserk."""

import re
from compression import zstd

import chess
import chess.engine
import polars as pl
import pytest

import halfmove
from halfmove.play import analyser
from halfmove.play.remarks import build_remark
from tests.samples import format_game, write_games

# Evals from the mover's side, before and after the move.
JUDGEMENT_CASES = [
    ("0.2", "0.0", "ok"),
    ("0.0", "-0.6", "inaccuracy"),
    ("0.0", "-1.2", "mistake"),
    ("0.0", "-1.7", "blunder"),
    ("25.0", "7.5", "inaccuracy"),  # evals held to ten pawns would make it ok
    ("-10.0", "#-3", "inaccuracy"),
    ("-9.99", "#-3", "mistake"),
    ("-7.01", "#-3", "mistake"),
    ("-7.0", "#-3", "blunder"),
    ("#3", "10.0", "inaccuracy"),
    ("#3", "9.99", "mistake"),
    ("#3", "7.01", "mistake"),
    ("#3", "7.0", "blunder"),
    ("#3", "#-3", "blunder"),
    ("#3", "#9", "ok"),
    ("#-9", "#-1", "ok"),
    ("#-3", "-2.0", "ok"),
    ("2.0", "#5", "ok"),
]


def load_plies(directory, *games):
    return halfmove.plies(write_games(directory / "games.pgn", *games), keep_duplicates=True)


def negate_score(score):
    return re.sub(r"^(#?)(-?)", lambda match: match[1] + ("" if match[2] else "-"), score)


def test_plies_judges_both_colours_by_lichess_rule(tmp_path):
    white_games = [
        format_game(f"1. e4 e5 {{[%eval {before}]}} 2. d4 {{[%eval {after}]}} 1-0")
        for before, after, _ in JUDGEMENT_CASES
    ]
    black_games = [
        format_game(f"1. e4 {{[%eval {negate_score(a)}]}} e5 {{[%eval {negate_score(b)}]}} 1-0")
        for a, b, _ in JUDGEMENT_CASES
    ]
    last_plies = load_plies(tmp_path, *white_games, *black_games).unique("game", keep="last", maintain_order=True)
    assert last_plies["judgement"].to_list() == 2 * [judgement for *_, judgement in JUDGEMENT_CASES]


@pytest.mark.parametrize(("before", "after", "judgement"), JUDGEMENT_CASES)
def test_tutor_uses_lichess_rule_and_exempts_best_move(before, after, judgement):
    def make_scored_line(text, move):
        score = chess.engine.Mate(int(text[1:])) if "#" in text else chess.engine.Cp(round(100 * float(text)))
        return analyser.ScoredLine(score, [chess.Move.from_uci(move)])

    best_line = make_scored_line(before, "e2e4")
    played_line = make_scored_line(after, "d2d4")
    assert analyser._judge_line(best_line, played_line) == judgement
    assert analyser._judge_line(best_line, make_scored_line(after, "e2e4")) == "ok"
    probabilities = {best_line.line[0]: 0.7, played_line.line[0]: 0.3}
    remark = build_remark(
        chess.Board(),
        played_line.line[0],
        probabilities,
        analyser.Verdict(judgement, played_line, best_line, 0),
        1500,
        None,
    )
    assert (remark.judgement, remark.better) == (judgement, None if judgement == "ok" else "e4")
    assert not re.search(r"from (.*) to \1\b", remark.sentences[0])


@pytest.mark.parametrize(
    ("movetext", "judgements"),
    [
        ("1. e4 e5", [None, None]),
        ("1. e4 {[%eval 0.2]} e5 2. d4 {[%eval 0.2]} d5 {[%eval 0.2]}", ["ok", None, None, "ok"]),
        ("1. f3 e5 2. g4 {[%eval #-1]} Qh4#", [None, None, None, "ok"]),
        ("1. f3 e5 2. g4 Qh4#", [None] * 4),
        ("1. e4 f5 2. Qh5+ {[%eval 0.0]} g6 {[%eval 5.0]}", [None, None, None, "ok"]),  # the only move
    ],
)
def test_plies_judgement_is_null_only_without_evals(movetext, judgements, tmp_path):
    assert load_plies(tmp_path, format_game(f"{movetext} 0-1", Result="0-1"))["judgement"].to_list() == judgements


def test_plies_judgements_match_lichess_annotations(real_games):
    path = real_games / "analysed/rapid-test.pgn.zst"
    names = {"?!": "inaccuracy", "?": "mistake", "??": "blunder"}
    with zstd.open(path, "rt") as file:
        movetext = re.sub(r"\{[^}]*\}", "", "".join(line for line in file if line.startswith("1. ")))
    expected = pl.Series(
        [names.get(glyph, "ok") for glyph in re.findall(r"\d\. (?:[\w=+#-]+)([?!]*)", movetext.replace("...", "."))]
    )
    actual = halfmove.plies(path, keep_duplicates=True)["judgement"].cast(pl.String)
    assert (actual == expected).filter(expected != "ok").mean() > 0.998
    assert (actual == expected).mean() > 0.99


ARENA_TAGS = {
    "Event": "Rated Blitz tournament https://lichess.org/tournament/x",
    "Site": "https://lichess.org/abcd1234",
}
CLOCKED_MOVETEXT = "1. e4 {[%clk 0:01:00]} e5 {[%clk 0:01:00]} 2. d4 {[%clk 0:00:57]} d5 {[%clk 0:00:57]} 1-0"


@pytest.mark.parametrize(
    ("tags", "berserk", "spent"),
    [
        ({"TimeControl": "60+2"}, [False, False], [5, 5]),
        ({"TimeControl": "60+2", "WhiteBerserk": "true"}, [True, False], [3, 5]),
        ({"TimeControl": "60+2", "BlackBerserk": "true", "Event": "Hourly Arena"}, [False, True], [5, 3]),
        ({"TimeControl": "120+1"}, [True, True], [3, 3]),
        ({"TimeControl": "120+1", "WhiteBerserk": "true", "BlackBerserk": "true"}, [True, True], [3, 3]),
    ],
)
def test_plies_detects_berserk_and_omits_its_increment(tags, berserk, spent, tmp_path):
    plies = load_plies(tmp_path, format_game(CLOCKED_MOVETEXT, **ARENA_TAGS | tags))
    assert (plies["berserk"].to_list(), plies["spent_seconds"].to_list()) == (2 * berserk, [0, 0, *spent])


def test_plies_reads_berserk_tag_by_colour_without_clocks(tmp_path):
    fen = "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1"
    plies = load_plies(tmp_path, format_game("1... e5 2. d4 1-0", **ARENA_TAGS, FEN=fen, BlackBerserk="true"))
    assert plies.select("side", "berserk").rows() == [("black", True), ("white", False)]

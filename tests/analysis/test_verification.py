"""Tests of the deep search of selected moves, and of the quick search of many games."""

import numpy as np
import polars as pl
import pytest

from halfmove.analysis import resolve_analysis_config
from halfmove.analysis.screening import screen_games
from halfmove.analysis.verification import open_verifier, truncate_games
from halfmove.games.loading import open_games
from tests.samples import format_game, write_games

SCHOLARS_MATE = "1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 4. Qxf7# 1-0"
BLACK_HANGS_QUEEN = "1. e4 e5 2. Nf3 Qh4 3. Nxh4 1-0"


@pytest.fixture
def games(tmp_path):
    path = write_games(tmp_path / "g.pgn", format_game(SCHOLARS_MATE, Round=1), format_game(BLACK_HANGS_QUEEN, Round=2))
    dataset = open_games(path)
    return dataset.table.fetch_rows(dataset.history["row"], ("moves", "fen", "plies"))


@pytest.mark.parametrize("analyse", [0, 1])
def test_verify_moves_refutes_blunder_and_accepts_mating_move(games, analyse, request):
    config = resolve_analysis_config(analyse, request.getfixturevalue("stockfish") if analyse else None)
    with open_verifier(config) as verifier:
        results = verifier.verify_moves(truncate_games(games, pl.Series([0, 0]), pl.Series([6, 7])), 5_000)
    blunder, mating_move = results.iter_rows(named=True)
    assert (blunder["played"], blunder["previous_uci"], blunder["refutation_uci"]) == ("Nf6", "d1h5", ["h5f7"])
    assert blunder["mate_after"] == -1 and blunder["win_percent_before"] > 35
    assert (mating_move["best"], mating_move["mate_before"], mating_move["refutation_uci"]) == ("Qxf7#", 1, [])
    assert mating_move["win_percent_before"] == mating_move["win_percent_after"]


def test_screen_games_finds_blunders_independently_of_other_games(games):
    win_percents = screen_games(games)
    assert np.flatnonzero(win_percents[:, 0] - win_percents[:, 1] > 30).tolist() == [5, 10]
    assert np.array_equal(win_percents[7:], screen_games(games.tail(1)))

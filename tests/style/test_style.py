import json

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove.games.loading import open_games
from halfmove.position.sides import RECAPTURE, SIDE_COLUMNS, build_sides_and_moves
from halfmove.style.habits.choices import Choices
from halfmove.style.habits.tallies import Tally
from tests.samples import format_game, write_games

SPLIT = "2024-02-10"


@pytest.fixture(scope="module")
def league():
    return halfmove.simulate(games=7_000, players=60, days=60).games


@pytest.fixture(scope="module")
def model(league, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "style"
    halfmove.style.train(league, directory, top=8, until=SPLIT)
    return halfmove.style.load_model(directory)


def test_sides_and_moves_use_the_players_viewpoint(tmp_path):
    text = "1. e4 {[%clk 0:03:00]} d5 {[%clk 0:02:59]} 2. exd5 {[%clk 0:02:55]} Qxd5 {[%clk 0:02:59.9]} 0-1"
    games = halfmove.load(
        write_games(tmp_path / "g.pgn", format_game(text, Result="0-1", TimeControl="180+1"))
    ).collect()
    sides, moves = build_sides_and_moves(games.select(*SIDE_COLUMNS, colour=1))
    assert (sides.score[0], sides.material_balance[0], sides.moved_last[0]) == (2, 0, True)
    assert (moves.spent_seconds.tolist(), moves.opponent_spent_seconds.tolist()) == ([2, 0.1], [1, 6])
    assert (moves.material_balance.tolist(), moves.kind[1], moves.clock_seconds.tolist()) == (
        [0, -1],
        RECAPTURE,
        [180, 179],
    )


def test_tally_evidence_is_the_smoothed_log_likelihood_ratio():
    choices = Choices(np.arange(6), np.full(6, 100), np.array([1, 1, 2, 2, 2, 2]))
    tally = Tally.fit(choices, np.array([0, 0, 0, 1, 1, -1]), np.ones(6), 2, prior_count=3)
    population_frequency = 2 / 7  # one more is counted, for a choice that nobody has made yet
    expected = np.log(
        np.array([(2 + 3 * population_frequency) / (3 + 3), 3 * population_frequency / (2 + 3)]) / population_frequency
    )
    query = Choices(np.arange(2), np.array([100, 555]), np.array([1, 7]))
    assert tally.compute_evidence(query, 2) == pytest.approx(np.array([expected, [0, 0]]), abs=1e-6)


def test_score_identifies_planted_habits_in_later_games(league, model):
    scored = halfmove.style.score(league, model=model, since=SPLIT)
    assert scored.accuracy_by_games[1].low > 0.4
    assert scored.accuracy_by_games[10].value > 0.9
    confidence = scored.predictions["probability"].to_numpy().reshape(-1, 8).max(axis=1).mean()
    assert confidence == pytest.approx(scored.accuracy_by_games[1].value, abs=0.06)
    assert scored.predictions.columns[:7] == ["event", "round", "white", "black", "side", "candidate", "probability"]
    assert len(scored.predictions) == 8 * scored.sides


def test_score_ignores_names_ratings_and_other_games(league, model):
    first, second = model.candidates[:2]
    games = (
        league.filter(pl.col("white") == first, ~pl.col("black").is_in(model.candidates)).sort("started_at").tail(30)
    )
    disguised = games.head(20).with_columns(white=pl.lit(second), white_elo=2800, black_elo=None, black=pl.lit("x"))
    original, altered = (
        halfmove.style.score(frame, model=model).predictions["probability"] for frame in (games, disguised)
    )
    assert original[: len(altered)].to_list() == pytest.approx(altered.to_list(), abs=1e-5)


def test_identify_names_candidates_and_rejects_outsiders(league, model):
    later_games = open_games(league, since=SPLIT).scan().collect()
    results = [halfmove.style.identify(later_games, model=model, player=name) for name in model.candidates]
    assert sum(result.answer == name for result, name in zip(results, model.candidates, strict=True)) >= 7
    assert sum(results[0].candidates.values()) + results[0].none_of_these == pytest.approx(1)
    assert sum(results[0].habits.values()) > 0
    outsider_games = halfmove.simulate(games=600, players=12, days=10, seed=5).games
    answers = [
        halfmove.style.identify(outsider_games, model=model, player=name).answer
        for name in set(outsider_games["white"])
    ]
    assert answers.count(None) >= 9
    assert all(rate.outsiders >= 3 for rate in model.error_rates())


def test_score_and_identify_work_without_clocks(league, model):
    games_without_clocks = league.with_columns(clocks=None)
    for style_model in (model, halfmove.style.train(games_without_clocks, top=8, until=SPLIT)):
        assert halfmove.style.score(games_without_clocks, model=style_model, since=SPLIT).accuracy_by_games[1].low > 0.2
        assert (
            halfmove.style.identify(
                games_without_clocks, model=style_model, player=style_model.candidates[0], since=SPLIT
            ).mode
            == "without clocks"
        )


def test_train_names_ineligible_players_and_accepts_two_candidates(tmp_path, league, model, run):
    first, second = model.candidates[:2]
    halfmove.export(league.head(3000), tmp_path / "games.pgn", player=[first, second])
    (tmp_path / "players.txt").write_text(f"{first.upper()}\r\n\r\n {second} \r\nnobody\r\n", encoding="utf-8-sig")
    completed_process = run(
        "style", "train", tmp_path / "games.pgn", "--players", tmp_path / "players.txt", "-o", tmp_path / "m", "--json"
    )
    details = json.loads(completed_process.stdout)["details"]
    assert (list(details["candidates"]), details["too_few"]) == ([first, second], {"nobody": 0})
    assert "is called 'nobody'" in completed_process.stderr[0]
    assert "nobody (0)" in completed_process.stderr[1]
    assert (
        first in run("style", "identify", tmp_path / "games.pgn", "--model", tmp_path / "m", "--player", first).stdout
    )


def test_style_results_expose_unrounded_tables(league, model):
    result = halfmove.style.identify(league, model=model, player=model.candidates[0], since=SPLIT)
    assert result.tables["chances"].row(0) == (result.answer, result.candidates[result.answer])
    assert model.tables["error_rates"]["outsider_named"][0] == model.error_rates()[0].outsider_named.value
    scored = halfmove.style.score(league, model=model, since=SPLIT)
    assert scored.tables["accuracy"]["right_low"][0] == scored.accuracy_by_games[1].low


def test_score_requires_a_user_model(league, run):
    with pytest.raises(halfmove.HalfmoveError, match="ships no model of named people"):
        halfmove.style.score(league, model=None)
    assert "ships no model of named people" in run("style", "score", "games.pgn", status=1).stderr[0]

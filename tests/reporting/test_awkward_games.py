"""The studies on small or degenerate input: a club's results, a few games, or an empty selection."""

import datetime
import logging

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import halfmove
from halfmove.cli.main import app
from halfmove.runtime.errors import HalfmoveError
from halfmove.stats.bootstrap import Clusters
from halfmove.stats.metrics import score_probabilities


@pytest.fixture(scope="module")
def club():
    rng = np.random.default_rng(0)
    white = rng.integers(0, 12, 200)
    black = (white + rng.integers(1, 12, 200)) % 12
    performance_gap = white - black + rng.normal(0, 4, 200)
    columns = {
        "white": [f"P{player_index}" for player_index in white],
        "black": [f"P{player_index}" for player_index in black],
        "result": np.select([performance_gap > 1, performance_gap < -1], ["1-0", "0-1"], "1/2-1/2"),
        "white_elo": 1500 + 50 * white,
        "black_elo": 1500 + 50 * black,
        "date": [datetime.date(2024, 1, 1) + datetime.timedelta(days=day // 5) for day in range(200)],
    }
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def few_games():
    return halfmove.simulate(games=160, players=4, days=20).games


@pytest.fixture
def captured_log(caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("halfmove"), "propagate", True)
    return caplog


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    return " ".join(result.output.split())


@pytest.mark.parametrize("recipe", ["ratings", "speeds", "form"])
def test_predict_accepts_ratings_and_names_for_every_recipe(club, recipe):
    model = halfmove.forecast.train(club, recipe=recipe)
    for arguments in (2000, 1500), ("P10", 1500, club), ("P10", "P0", club):
        game = halfmove.forecast.predict(*arguments, model=model)
        assert game.p_white + game.p_draw + game.p_black == pytest.approx(1)
        assert game.p_white > game.p_black


def test_train_ratings_recipe_rejects_unrated_games(club):
    with pytest.raises(HalfmoveError, match=r"found 0.*default recipe"):
        halfmove.forecast.train(club.drop("white_elo", "black_elo"), recipe="ratings")


def test_predict_omits_rating_gap_reason_for_unrated_players(club):
    game = halfmove.forecast.predict("P0", "P11", club.drop("white_elo", "black_elo"))
    assert "the rating gap" not in game.reasons
    assert game.reasons["results beyond the ratings"] < -100


def test_predict_uses_rating_scale_of_the_games(club):
    assert halfmove.forecast.predict(1600, 1700, club).scale == "other"
    later_games = club.head(20).with_columns(
        site=pl.lit("https://lichess.org/x"), white_elo=2500, black_elo=2500, date=datetime.date(2025, 1, 1)
    )
    game = halfmove.forecast.predict(*club.row(0)[:2], pl.concat([club, later_games], how="diagonal_relaxed"))
    assert (game.scale, game.white_rating, game.black_rating) == ("other", *club.row(0)[3:5])


@pytest.mark.parametrize("study", ["forecast.train", "live.train", "style.train", "odds.fit", "odds.streak"])
def test_studies_report_empty_selection(club, study):
    module, function = study.split(".")
    with pytest.raises(HalfmoveError, match="No game is selected"):
        getattr(getattr(halfmove, module), function)(club, since="2030-01-01")


def test_train_and_fit_report_unusable_post_game_ratings(club):
    single_game_players = club.with_columns(pl.col("white", "black") + "-" + pl.int_range(200).cast(pl.String))
    for study in halfmove.forecast.train, halfmove.odds.fit:
        with pytest.raises(HalfmoveError, match="In 200 games, ratings are printed after the game"):
            study(single_game_players, ratings_are="post")


def test_commands_report_skipped_history_and_constant_rating(club, tmp_path):
    path = tmp_path / "club.csv"
    club.write_csv(path)
    assert "too few to learn from the players’ histories" in run_command(
        "forecast", "train", path, "-o", tmp_path / "m"
    )
    assert "The rating stayed at 1550" in run_command("odds", "streak", path, "--player", "P1")


def test_live_score_reports_plies_beyond_every_game(tmp_path):
    path = tmp_path / "g.pgn"
    path.write_text('[White "A"]\n[Black "B"]\n[Result "1-0"]\n\n1. e4 e5 1-0\n')
    assert "Every game had ended by then" in run_command("live", "score", path, "--plies", "50")


def test_style_counts_games_once_and_warns_of_optimistic_scores(few_games, captured_log):
    model = halfmove.style.train(few_games, top=10)
    assert model.card.games <= len(few_games) < sum(model.card.details["candidates"].values())
    assert "there are not 10 candidates" in captured_log.text
    halfmove.style.identify(few_games, model=model, player=model.candidates[0])
    assert "flatter" in captured_log.text
    assert "pooled as one person" not in captured_log.text
    halfmove.style.identify(few_games, model=model, side="white")
    assert "4 names play white" in captured_log.text


@pytest.mark.parametrize("correct_count", [0, 1, 5, 6])
def test_score_probabilities_gives_valid_intervals_for_few_games(correct_count):
    scores = score_probabilities(
        np.tile([0.98, 0.02], (6, 1)), (np.arange(6) >= correct_count).astype(int), Clusters("row", np.arange(6))
    )
    assert 0 <= scores.accuracy.low < scores.accuracy.high <= 1
    assert scores.accuracy.high - scores.accuracy.low > 0.3
    assert min(scores.log_loss.low, scores.brier.low) >= 0
    assert scores.brier.high <= 2

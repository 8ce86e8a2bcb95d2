"""Large-input code paths at a small size: batched results equal unbatched ones, and sampling is disclosed."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import halfmove
from halfmove.forecast import scoring
from halfmove.forecast.training import fit_model, select_usable_rows
from halfmove.games import arrays, candidates
from halfmove.games.activity import count_games_by_player
from halfmove.games.ingest import pipeline
from halfmove.games.loading import open_games
from halfmove.render.blocks import Chart, Note
from halfmove.render.sampling import describe_sampling_cost
from halfmove.replications.lightgbm import scoring as recipe_study
from halfmove.stats import standard_errors
from halfmove.stats.intervals import Estimate
from halfmove.stats.learning_curves import LearningPoint


@pytest.fixture(scope="module")
def league():
    return halfmove.simulate(games=12_000, players=200, days=30, moves=False).games


@pytest.mark.parametrize("recipe", ["skill", "form"])
def test_forecast_score_is_independent_of_batch_size(league, tmp_path, monkeypatch, recipe):
    model = halfmove.forecast.train(league, recipe=recipe, until="2024-01-12")
    unbatched = halfmove.forecast.score(league, tmp_path / "whole.csv", model=model, since="2024-01-12")
    monkeypatch.setattr(arrays, "_BATCH_GAME_COUNT", 1_001)
    monkeypatch.setattr(scoring, "_BATCH_SIZE", 777)
    batched = halfmove.forecast.score(league, tmp_path / "parts.csv", model=model, since="2024-01-12")
    assert_frame_equal(*(pl.read_csv(tmp_path / name) for name in ("whole.csv", "parts.csv")))
    assert_frame_equal(batched.predictions, unbatched.predictions)
    for name, scores in unbatched.comparison.scores.items():
        for score in "log_loss", "accuracy", "calibration_error":
            assert vars(getattr(batched.comparison.scores[name], score)) == pytest.approx(vars(getattr(scores, score)))
    assert batched.by_rating["games"].to_list() == unbatched.by_rating["games"].to_list() != []


def test_odds_fit_is_independent_of_partition_count(league, monkeypatch):
    unpartitioned = halfmove.odds.fit(league)
    monkeypatch.setattr(standard_errors, "_GAMES_PER_PARTITION", 1_000)
    partitioned = halfmove.odds.fit(league)
    assert partitioned.s_interval == pytest.approx(unpartitioned.s_interval)
    assert vars(partitioned.richer.terms["tail"]) == pytest.approx(vars(unpartitioned.richer.terms["tail"]))


def test_open_games_reads_multi_part_store_like_one_frame(league, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "PART_BYTES", 1)
    files = [tmp_path / f"{index}.parquet" for index in range(4)]
    for index, file in enumerate(files):
        halfmove.export(league.slice(2_900 * index, 3_300), file)  # each overlaps the next
    store = halfmove.ingest(files, tmp_path / "store").store
    games = open_games(store)
    frame = open_games(league)
    assert (len(games.table.parts), games.table.duplicate_count) == (4, 1_200)
    assert_frame_equal(games.history.drop("row"), frame.history.drop("row"))
    row_indices = np.random.default_rng(0).integers(len(league), size=500)
    assert_frame_equal(
        *(
            collection.table.fetch_rows(collection.history["row"].gather(row_indices), ["game_id"]).drop("row")
            for collection in (games, frame)
        )
    )
    actual = halfmove.info(store)
    expected = halfmove.info(league)
    for name in "games", "players", "first_date", "last_date", "median_rating", "results", "most_active":
        assert getattr(actual, name) == getattr(expected, name)


@pytest.mark.parametrize("recipe", ["skill", "ratings"])
def test_fit_model_on_sample_saves_learning_curve(league, tmp_path, recipe):
    games = open_games(league)
    model = fit_model(games, select_usable_rows(games.history), 0, recipe=recipe, max_games=4_000)
    smallest, middle, largest = model.learning_curves["lichess"]
    assert model.card.games == 4_000 > largest.games and (smallest.games, middle.games) == (
        largest.games // 16,
        largest.games // 4,
    )
    assert smallest.cost.value == pytest.approx(smallest.log_loss.value - largest.log_loss.value) != 0
    model.save(tmp_path / "model")
    saved = halfmove.forecast.load_model(tmp_path / "model").card.details["scales"]["lichess"]["learning_curve"]
    assert [point["games"] for point in saved] == [smallest.games, middle.games, largest.games]
    assert not halfmove.forecast.train(league, recipe=recipe).learning_curves


def test_fit_model_on_sample_ignores_later_games(league):
    def fit_model_files(games):
        collection = open_games(games, until="2024-01-20")
        return fit_model(collection, select_usable_rows(collection.history), 0, max_games=3_000).to_files()

    is_later = pl.col("date") >= pl.date(2024, 1, 20)
    altered_games = league.with_columns(result=pl.when(is_later).then(pl.lit("0-1")).otherwise("result"))
    assert fit_model_files(altered_games) == fit_model_files(league) == fit_model_files(league.filter(~is_later))


@pytest.mark.parametrize(
    ("costs", "verdict"),
    [((0.02, 0.0005), "no clear gain"), ((0.02, 0.004), "should gain less"), ((0.02, 0.015), "not flattening")],
)
def test_describe_sampling_cost_classifies_learning_curve(costs, verdict):
    estimates = [Estimate(cost, cost - 0.001, cost + 0.001) for cost in (*costs, 0)]
    assert verdict in describe_sampling_cost(
        [LearningPoint(4**n, estimate, estimate) for n, estimate in enumerate(estimates)]
    )


def test_report_discloses_sampling(league, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "_MIN_SAMPLE_SIZE", 3_000)
    monkeypatch.setattr(recipe_study, "_MIN_SAMPLE_SIZE", 2_000)
    monkeypatch.setattr(
        recipe_study,
        "_LEAKS_BY_LABEL",
        {name: recipe_study._LEAKS_BY_LABEL[name] for name in ("Own-game RD", "Together")},
    )
    for section, used_thousands in zip(
        halfmove.report(league, tmp_path / "page.html", studies="forecast,recipes").sections, (3, 2), strict=True
    ):
        assert any(
            isinstance(block, Note) and f"a random {used_thousands},000 of" in block.text for block in section.blocks
        )
        assert any(isinstance(block, Chart) and "learning curve" in block.title for block in section.blocks)


def test_style_sampling_keeps_all_games_of_selected_players(league, monkeypatch):
    monkeypatch.setattr(candidates, "_MAX_SIDES", 2_000)
    monkeypatch.setattr(candidates, "_HARD_NEGATIVE_PLAYER_COUNT", 3)
    games = open_games(league.with_columns(plies=20))
    player_activity = candidates.rank_players_by_activity(games)
    selected_players = candidates.select_training_players(player_activity, [player_activity["player"][-1]], 0)
    assert {player_activity["player"][-1], *player_activity["player"].head(3)} < set(selected_players) and len(
        selected_players
    ) < len(player_activity) / 4
    counts = candidates.list_appearances(games, selected_players)["player"].value_counts(name="games").sort("player")
    assert (
        counts.rows()
        == count_games_by_player(games.history).filter(pl.col("player").is_in(selected_players.implode())).rows()
    )

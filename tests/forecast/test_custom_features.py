import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from halfmove import HalfmoveError, forecast, load, simulate

SPLIT_DATE = "2024-02-10"


@pytest.fixture(scope="module")
def games():
    """Games with a pre-game column, `secret`, that determines a third of the results."""
    games = simulate(games=4000, players=40, days=60, moves=False).games
    secret = pl.Series(np.random.default_rng(0).choice([-1, 0, 0, 0, 0, 1], len(games)))
    return games.with_columns(
        secret=secret, result=secret.replace_strict({1: "1-0", -1: "0-1"}, default=None).fill_null(games["result"])
    )


@pytest.fixture(scope="module")
def table(games):
    return forecast.features(games)


def test_features_ignores_current_and_later_results(games, table):
    is_late = pl.col("game_id").is_in(table["game_id"].tail(1000).implode())
    modified_games = games.with_columns(
        result=pl.when(is_late).then(pl.lit("0-1")).otherwise("result"),
        white_rating_diff=pl.when(~is_late).then("white_rating_diff"),
    )
    assert_frame_equal(*(frame.drop("result").head(3001) for frame in (forecast.features(modified_games), table)))


def test_train_gains_from_informative_feature_but_not_noise(games, table, tmp_path, caplog):
    baseline = forecast.score(games, model=forecast.train(games, until=SPLIT_DATE), since=SPLIT_DATE)
    noise_features = table.with_columns(noise=np.random.default_rng(1).normal(size=len(table)))
    informative_features = noise_features.join(games.select("game_id", "secret"), on="game_id").to_pandas()
    gains = []
    for features in noise_features, informative_features:
        forecast.train(games, tmp_path / "model", until=SPLIT_DATE, features=features)
        scored = forecast.score(games, model=tmp_path / "model", since=SPLIT_DATE, features=features)
        gains.append(forecast.compare(scored, baseline).gain)
    assert gains[0].low < 0 < 0.1 < gains[1].low
    assert forecast.load_model(tmp_path / "model").importances["feature"][0] == "secret"
    assert "'secret' tells more than ratings usually do" in caplog.text and "'noise'" not in caplog.text
    assert len(scored.predictions.join(table, on=["game", "game_id", "white_rating", "black_rating"])) == scored.games
    with pytest.raises(HalfmoveError, match="Give them as features="):
        forecast.score(games, model=tmp_path / "model")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table, "no feature of your own"),
        (lambda table: table.with_columns(plies=1), "would leak"),
        (lambda table: table.with_columns(word=pl.lit("a")), "is String"),
        (lambda table: table.with_columns(x=1).head(100), "lack 3,900"),
        (lambda table: table.with_columns(pl.col("game").reverse(), x=1), "of other games"),
        (lambda table: pl.concat([table, table]).with_columns(x=1), "several rows"),
    ],
)
def test_train_rejects_invalid_features(games, table, change, message):
    with pytest.raises(HalfmoveError, match=message):
        forecast.train(games, features=change(table))


def test_features_preserves_game_numbers_of_loaded_frame(games, table):
    subset = load(games).lazy().collect().tail(1500)
    actual = forecast.features(subset).select("game", "game_id")
    assert_frame_equal(actual, table.select("game", "game_id").filter(pl.col("game") >= 2500), check_row_order=False)
    features = table.join(games.select("game_id", "secret"), on="game_id")
    model = forecast.train(subset, features=features)
    assert model.own_features == {"secret": pytest.approx(games["secret"].tail(1500).mean())}
    assert model.importances["feature"][0] == "secret"


def test_train_rejects_feature_frame_passed_as_games(table):
    with pytest.raises(HalfmoveError, match="as features="):
        forecast.train(table)

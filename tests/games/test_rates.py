import numpy as np
import polars as pl
import pytest

import halfmove


def make_clustered_frame(seed, player_count=40, rows_per_player=30):
    """Return rows in which each player has a random mean, centred on 0."""
    rng = np.random.default_rng(seed)
    player = np.arange(player_count).repeat(rows_per_player)
    value = rng.normal(size=player_count)[player] + rng.normal(size=len(player))
    return pl.DataFrame({"player": player, "game": np.arange(len(player)), "x": value, "trial": seed})


@pytest.mark.parametrize(("of", "truth"), [("x", 0), (pl.col("x") > 0, 0.5)])
def test_rate_intervals_cover_truth_with_clustered_rows(of, truth):
    frame = pl.concat(map(make_clustered_frame, range(300)))
    groups = halfmove.rate(frame, of=of, by=pl.col("trial").cast(pl.String)).frame
    assert 0.92 <= groups.select(((pl.col("low") < truth) & (pl.col("high") > truth)).mean()).item() <= 0.985


def test_rate_gives_finite_interval_for_single_player():
    rates = halfmove.rate(make_clustered_frame(0, player_count=1, rows_per_player=400), of="x")
    assert 0.15 < rates.overall.high - rates.overall.low < 0.3


def test_rate_groups_rows_drops_nulls_and_bins_keys():
    frame = pl.DataFrame({"rating": range(1000, 2200), "won": [True, False, None] * 400, "side": ["w", "b"] * 600})
    rates = halfmove.rate(frame.to_pandas(), of="won", by=["rating", "side"])
    assert rates.bands == {"rating": 100} and (rates.rows, rates.overall.value) == (800, 0.5)
    expected = frame.drop_nulls().group_by(pl.col("rating") // 100 * 100, "side").agg(pl.len(), pl.mean("won"))
    assert rates.frame.select("rating", "side", "rows", "value").rows() == expected.sort("rating", "side").rows()
    assert list(rates.charts) == list(rates.tables) == ["rates"]
    zero_rates = halfmove.rate(frame, of=pl.col("rating") < 0, by="side")
    assert 0 == zero_rates.overall.low < zero_rates.overall.high < 0.01 and list(zero_rates.charts) == ["rates"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"of": "y"}, "no column 'y'"),
        ({"of": pl.col("x").cast(pl.String)}, "has no mean"),
        ({"of": pl.when(False).then("x")}, "No row has a value"),
        ({"of": "x", "by": ["trial", "trial"]}, "cannot be worked out"),
    ],
)
def test_rate_rejects_invalid_arguments(arguments, message):
    with pytest.raises(halfmove.HalfmoveError, match=message):
        halfmove.rate(make_clustered_frame(0), **arguments)

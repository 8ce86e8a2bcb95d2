"""Ratings from results alone, and FIDE's rules."""

import datetime

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove import HalfmoveError
from halfmove.rating import fide, whole_history
from halfmove.rating.paired_comparisons import compute_result_probabilities


def make_league(strengths, game_count, seed=0, change=0):
    """On Elo's curve for near equals, with a third of their games drawn and an edge of 40. p0 gains `change`."""
    rng = np.random.default_rng(seed)
    white = rng.integers(len(strengths), size=game_count)
    black = (white + rng.integers(1, len(strengths), game_count)) % len(strengths)
    day = np.linspace(0, 700, game_count)
    gain = change * day / 700 * ((white == 0) * 1 - (black == 0))
    win, draw, _ = compute_result_probabilities(
        (strengths[white] - strengths[black] + gain + 40) * 3 * np.log(10) / 1600, 0
    )
    outcomes = (rng.random(game_count)[:, None] > np.column_stack([win, win + draw])).sum(axis=1)
    names = {side: [f"p{player_id}" for player_id in ids] for side, ids in (("white", white), ("black", black))}
    dates = [datetime.date(2020, 1, 1) + datetime.timedelta(int(day_offset)) for day_offset in day]
    return pl.DataFrame(names | {"result": np.array(["1-0", "1/2-1/2", "0-1"])[outcomes], "date": dates})


def get_sorted_ratings(result):
    return result.players.unnest("rating").sort(pl.col("player").str.slice(1).cast(int))


@pytest.mark.parametrize("exact", [True, False])
def test_list_recovers_true_strengths_with_nominal_coverage(exact, monkeypatch):
    monkeypatch.setattr(whole_history, "MAX_EXACT_STRENGTHS", 3000 if exact else 10)
    true_ratings = np.random.default_rng(1).normal(0, 150, 150)
    result = halfmove.rating.list(make_league(true_ratings, 6000), drift=0)
    table = get_sorted_ratings(result)
    true_ratings = true_ratings - true_ratings.mean() + 1500
    assert (
        np.polyfit(table["value"], true_ratings, 1)[0] == pytest.approx(1, abs=0.08)
        and abs(result.white_edge - 40) < 10
    )
    assert 0.9 < ((table["low"].to_numpy() < true_ratings) & (true_ratings < table["high"].to_numpy())).mean() < 0.995


def test_list_tracks_an_improving_player():
    games = make_league(np.zeros(10), 5000, change=300)
    with_drift, without_drift = (
        get_sorted_ratings(halfmove.rating.list(games, drift=drift, anchor="p1=0"))["value"][0] for drift in (150, 0)
    )
    assert without_drift == pytest.approx(150, abs=45) and with_drift == pytest.approx(300, abs=80)


def test_list_handles_perfect_score_disconnected_groups_and_anchor():
    rows = [("A", "B", "1-0")] * 9 + [("B", "C", "1/2-1/2")] * 4 + [("X", "Y", "0-1"), ("X", "?", "1-0")]
    result = halfmove.rating.list(pl.DataFrame(rows, ["white", "black", "result"], orient="row"), anchor="b=2000")
    table = {row["player"]: row for row in result.players.unnest("rating").iter_rows(named=True)}
    assert (result.groups, result.left_out, table["B"]["low"], table["B"]["high"]) == (2, 1, 2000, 2000)
    assert 2200 < table["A"]["value"] < 3000 and table["A"]["p_above_next"] > 0.9
    assert table["X"]["value"] + table["Y"]["value"] == 4000 and (table["X"]["group"], table["X"]["p_above_next"]) == (
        2,
        None,
    )
    assert "2 groups that never met" in result._repr_html_()


def test_list_leaves_provisional_players_unranked():
    games = make_league(np.array([200, 0, -200]), 90)
    games = pl.concat(
        [games, games.head(1).with_columns(white=pl.lit("Newcomer"), black=pl.lit("p0"), result=pl.lit("1-0"))]
    )
    result = halfmove.rating.list(games, keep_duplicates=True)
    assert result.min_games == 10
    assert result.players["player"].to_list() == ["p0", "p1", "p2", "Newcomer"]
    assert result.players["provisional"].to_list() == [False, False, False, True]
    assert result.players["p_above_next"].is_null().to_list() == [False, False, True, True]
    html = result._repr_html_()
    assert "p0 is rated highest" in html
    assert "Too few games to rank" in html
    assert ". Newcomer" not in html
    assert halfmove.rating.list(games, min_games=1).players["player"][0] == "Newcomer"
    with pytest.raises(HalfmoveError, match="No player has 500 games"):
        halfmove.rating.list(games, min_games=500)


def test_list_ranks_every_player_of_a_short_tournament():
    rows = [("A", "B", "1-0"), ("B", "C", "1-0"), ("C", "A", "0-1")]
    result = halfmove.rating.list(pl.DataFrame(rows, ["white", "black", "result"], orient="row"))
    assert not result.players["provisional"].any()


def test_list_command_ignores_ratings_and_writes_csv(run, tmp_path):
    games = make_league(np.array([200, 0, -200]), 90)
    games.with_columns(white_elo=1000, black_elo=2900).write_csv(tmp_path / "g.csv")
    completed_process = run("rating", "list", tmp_path / "g.csv", "--keep-duplicates", "-o", tmp_path / "list.csv")
    assert "p0 is rated highest" in completed_process.stdout
    assert (
        pl.read_csv(tmp_path / "list.csv")["rating"].to_list()
        == get_sorted_ratings(halfmove.rating.list(games))["value"].to_list()
    )


@pytest.mark.parametrize(("anchor", "message"), [("p0", "has no rating"), ("nobody=1", "No player"), ("nan", "has no")])
def test_list_rejects_invalid_anchor(anchor, message):
    with pytest.raises(HalfmoveError, match=message):
        halfmove.rating.list(make_league(np.zeros(3), 9), anchor=anchor)


@pytest.mark.parametrize(
    ("rating", "opponent", "settings", "expected"),
    [
        (2300, 1700, {}, 1.6),
        (2300, 1700, {"k": 40}, 3.2),
        (2400, 2403, {}, 5.0),
        (2400, 2404, {}, 5.1),
        (2700, 2100, {}, 0.2),
        (2500, 2400, {"fast": True}, 3.6),
        (2399, 2399, {"fast": True}, 10),
        (2700, 2101, {"fast": True}, 0.8),
        (2700, 2100, {"fast": True}, 0),
        (2001, 2601, {"fast": True}, 0),
        (2000, 2600, {"fast": True}, 18.4),
    ],
)
def test_change_follows_fide_table_for_a_win(rating, opponent, settings, expected):
    assert halfmove.rating.change(rating, opponent, "win", system="fide", **settings).player.change == expected


def test_fide_excludes_unrated_fast_games_from_a_rating_period():
    result = halfmove.rating.change(2700, [2100, 2700], ["loss", "win"], system="fide", fast=True)
    assert (result.player.change, result.player.score, result.player.expected_score) == (5, 1, 0.5)
    assert [opponent.change for opponent in result.opponents] == [0, -5]
    assert "FIDE leaves 1 game unrated" in result._repr_html_()


def test_fide_rules_apply_from_their_effective_dates():
    assert fide.is_rated(2700, 2100, False, datetime.date(2024, 11, 30))
    assert not fide.is_rated(2700, 2100, False, datetime.date(2024, 12, 1))
    assert fide.compute_expected_score(2700, 2100, True, datetime.date(2025, 9, 30)) == pytest.approx(0.92)
    assert fide.compute_expected_score(2700, 2100, True, datetime.date(2025, 10, 1)) == pytest.approx(0.98)
    assert [fide.is_classical(*control) for control in ((1500, 10), (2700, 15), (3599, 0))] == [False, True, False]


def test_fide_sums_then_rounds_and_limits_k():
    assert halfmove.rating.change(2300, [1700] * 3, [1] * 3, system="fide").player.after == 2305
    assert halfmove.rating.change(1800, [1800] * 20, [1] * 20, system="fide", k=40).player.change == 350
    assert fide.compute_performance(np.full(3, 2000), np.array([0, 0.625, 0.75])).tolist() == [1200, 2095, 2193]

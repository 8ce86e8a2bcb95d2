import datetime
import json

import numpy as np
import polars as pl
import pytest

from halfmove import HalfmoveError, rating, simulate
from halfmove.games import arrays
from halfmove.games.loading import open_games
from halfmove.rating.deviations import recover_deviations
from halfmove.rating.glicko import Glicko, apply_game, apply_idle_days, compute_rating_diff
from halfmove.render.charts import downsample_series


@pytest.fixture(scope="module")
def league():
    return simulate(games=20_000, players=1000, moves=False)


def simulate_career(name="ann", year=2024, title=None, gain=1.0, floor=45, games=80, variant=None):
    """Return one player's games against established opponents, and the true deviation before each."""
    rng = np.random.default_rng(1)
    player = Glicko(1700.3, 150, 0.06)
    rows = []
    true_deviations = []
    time = datetime.datetime(year, 1, 1, tzinfo=datetime.UTC)
    for index in range(games):
        idle_days = rng.exponential(0.3)
        score = rng.integers(2)
        time = time + datetime.timedelta(idle_days)
        player = apply_idle_days(player, idle_days)
        opponent = Glicko(int(player.rating) + rng.integers(-60, 60), 45, 0.06)
        updated_player = apply_game(player, opponent, score, gain=gain)
        rating_change = (updated_player.rating - player.rating) / (2 if title == "BOT" else 1)
        deviation = (player.deviation + updated_player.deviation) / 2 if title == "BOT" else updated_player.deviation
        updated_player = Glicko(player.rating + rating_change, max(deviation, floor), updated_player.volatility)
        row = {"white": name, "black": f"o{index}", "black_title": title, "result": "1-0" if score else "0-1"}
        row |= {"white_elo": int(player.rating), "black_elo": int(opponent.rating), "speed": "blitz"}
        row |= {
            "white_rating_diff": compute_rating_diff(player.rating, updated_player.rating),
            "site": "https://lichess.org/x",
        }
        rows.append(row | {"started_at": time, "date": time.date(), "variant": variant})
        true_deviations.append(player.deviation)
        player = updated_player
    return pl.DataFrame(rows), np.array(true_deviations)


def test_change_matches_glickmans_rating_period():
    result = rating.change(
        1500, [1400, 1550, 1700], [1, 0, "loss"], system="glicko2", deviation=200, opponent_deviation=[30, 100, 300]
    )
    assert (result.player.after, result.player.deviation) == pytest.approx((1464.050671, 151.516524), abs=1e-6)
    assert [update.score for update in result.opponents] == [0, 1, 1]


def test_change_updates_both_lichess_players():
    result = rating.change(1400, 1550, "draw", deviation=79, opponent_deviation=110, opponent_volatility=0.065)
    assert (result.player.after, result.opponents[0].after) == pytest.approx((1406.31, 1537.61), abs=0.01)
    against_human = rating.change(2431, 2350, "1-0")
    against_bot = rating.change(2431, 2350, 1, against_bot=True)
    assert (against_human.player.change, against_bot.player.change) == pytest.approx((4.392861, 4.392861 / 2), abs=1e-6)
    assert against_bot.opponents == against_human.opponents
    assert rating.change(2431, 2350, 1, idle_days=100).player.change > 2 * against_human.player.change
    assert rating.change(2431, 2350, "0-1", colour="black").player.change > against_human.player.change


def test_change_applies_each_elo_k_factor():
    result = rating.change(1800, 1400, "loss", system="elo", k=22, opponent_k=44)
    assert (result.player.change, result.opponents[0].change) == pytest.approx((-20, 40))


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ((float("nan"), 1500, 1), {}, "A rating must be from 0 to 5000, got nan"),
        ((1500, 1500, 2), {}, "not a result"),
        ((1500, [1500, 1600], 1), {}, "one value for each"),
        ((1500, [1500, 1600], [1, 1]), {}, "one game at a time"),
        ((1500, 1500, 1), {"k": 0}, "use `system='elo'`"),
        ((1500, 1500, 1), {"deviation": 20}, "from 45 to 500"),
    ],
)
def test_change_rejects_invalid_arguments(arguments, settings, message):
    with pytest.raises(HalfmoveError, match=message):
        rating.change(*arguments, **settings)


def test_deviation_range_contains_true_deviation():
    rng = np.random.default_rng(0)
    for _ in range(200):
        player = Glicko(1500 + rng.random(), rng.uniform(45, 300), 0.06)
        score = rng.integers(2)
        opponent = Glicko(rng.uniform(1200, 1800), 70, 0.06)
        rating_diff = compute_rating_diff(player.rating, apply_game(player, opponent, score).rating)
        result = rating.deviation(
            ratings=(player.rating, opponent.rating), result=int(score), change=rating_diff, opponent_deviation=70
        )
        assert result.possible[0] <= player.deviation <= result.possible[1]


def test_deviation_handles_draws_opponent_change_and_impossible_change():
    assert rating.deviation(ratings=(1500, 1500), result="draw", change=0).deviation is None
    result = rating.deviation(ratings=(1500, 1500), result="win", change=162.21, opponent_change=-162.21)
    assert (result.deviation, result.opponent_deviation) == pytest.approx((350, 350), abs=0.1)
    with pytest.raises(HalfmoveError, match="No deviation gives -6"):
        rating.deviation(ratings=(1500, 1500), result="win", change=-6)


@pytest.mark.parametrize(("sample_fraction", "min_error_ratio"), [(1, 3), (0.5, 1)])
def test_recover_deviations_beats_single_game_inversion(league, sample_fraction, min_error_ratio):
    sample_mask = np.random.default_rng(0).random(len(league.games)) < sample_fraction
    history = open_games(league.games.filter(sample_mask)).history
    expected = league.truth.filter(sample_mask).select("white_deviation", "black_deviation").to_numpy()[history["row"]]
    deviations = recover_deviations(history)
    errors = [np.abs(estimates - expected)[~np.isnan(deviations.before)].mean() for estimates in deviations]
    assert min_error_ratio * errors[0] < errors[1]


@pytest.mark.parametrize("settings", [{}, {"title": "BOT"}, {"gain": 1.015}, {"year": 2019, "floor": 60}])
def test_recover_deviations_handles_bots_gain_and_old_floor(settings):
    games, expected = simulate_career(**settings)
    before = recover_deviations(open_games(games).history).before[:, 0]
    assert np.isnan(before[0])
    assert np.abs(before - expected)[1:].mean() < 1.5


def test_history_and_deviation_keep_accounts_separate(run, tmp_path):
    first_games = simulate_career("PlayerA", games=30)[0]
    second_games = simulate_career("PlayerB", games=20)[0]
    games = pl.concat([first_games, second_games.with_columns(pl.col("white_elo", "black_elo") + 300)])
    account_names = ["PlayerA", "PlayerB"]
    speeds = rating.history(games, player="playerb", same_person=account_names).speeds
    assert speeds.select("speed", "games").rows() == [
        ("blitz, PlayerA (Lichess)", 30),
        ("blitz, PlayerB (Lichess)", 20),
    ]
    separate, merged = (
        rating.deviation(games, same_person=same_person).players for same_person in (None, account_names)
    )
    assert merged["player"].to_list() == ["PlayerA"] * 2
    assert merged.drop("player", "account").equals(separate.drop("player", "account"))
    games.write_csv(tmp_path / "games.csv")
    completed_process = run(
        "rating", "deviation", tmp_path / "games.csv", "--player", "playerb", "--same-person", "=".join(account_names)
    )
    assert all(f"{name} (Lichess)" in completed_process.stdout for name in account_names)


def test_history_orders_correspondence_games_by_end_time():
    days = [datetime.datetime(2024, 1, day, tzinfo=datetime.UTC) for day in (1, 2, 5, 9)]
    games = {"white": "PlayerA", "black": ["PlayerB", "PlayerC"], "result": "1-0", "site": "Chess.com"}
    games |= {"speed": "correspondence", "started_at": days[:2], "ended_at": days[:1:-1], "black_elo": 1200}
    result = rating.history(pl.DataFrame(games | {"white_elo": [1216, 1208]}), player="PlayerA")
    assert result.ratings.select("time", "rating").rows() == [(days[2], 1208), (days[3], 1216)]


def test_change_and_deviation_apply_bot_discount():
    update = rating.change(1500, 1500, "win", deviation=350, opponent_deviation=350, against_bot=True).player
    assert (update.after, update.deviation) == pytest.approx(((1500 + 1662.21) / 2, (350 + 290.2305) / 2), abs=0.01)
    game_arguments = {"ratings": (1500, 1500), "result": "win", "opponent_deviation": 350, "against_bot": True}
    assert rating.deviation(change=update.change, **game_arguments).deviation == pytest.approx(350)
    games, expected = simulate_career(title="BOT", games=12)
    assert recover_deviations(open_games(games).history).before[1:, 0] == pytest.approx(expected[1:], abs=1.5)


def test_change_caps_lichess_volatility():
    settings = {"deviation": 60, "volatility": 0.1}
    assert rating.change(1500, 2300, "win", **settings).player.volatility == 0.1
    assert rating.change(1500, 2300, "win", system="glicko2", **settings).player.volatility > 0.1
    with pytest.raises(HalfmoveError, match=r"from 0\.001 to 0\.1"):
        rating.change(1500, 2300, "win", volatility=0.2)


def test_change_and_deviation_omit_colour_term_in_chess960():
    assert rating.change(1500, 1500, "draw", colour="white").player.change < 0
    assert rating.change(1500, 1500, "draw", colour="white", chess960=True).player.change == 0
    assert (
        rating.deviation(ratings=(1500, 1500), result="draw", change=0, colour="white", chess960=True).deviation is None
    )
    before_the_rule, chess960, standard = (
        recover_deviations(open_games(simulate_career(year=year, variant=variant)[0]).history).from_own_game[:, 0]
        for year, variant in ((2024, None), (2026, "chess960"), (2026, None))
    )
    assert chess960 == pytest.approx(before_the_rule)
    assert standard != pytest.approx(before_the_rule)


def test_recover_deviations_uses_only_earlier_games(league, monkeypatch):
    history = open_games(league.games).history
    expected = recover_deviations(history)
    monkeypatch.setattr(arrays, "_BATCH_GAME_COUNT", 777)
    for split_index in (500, 9000, 15_001):
        is_later = pl.int_range(pl.len()) >= split_index
        changed = history.with_columns(
            outcome=pl.when(is_later).then(2 - pl.col("outcome")).otherwise("outcome"),
            white_after=pl.when(is_later).then(pl.col("white_rating") + 40).otherwise("white_after"),
            black_after=pl.when(~is_later).then("black_after"),
        )
        actual = recover_deviations(changed)
        np.testing.assert_array_equal(actual.before[: split_index + 1], expected.before[: split_index + 1])
        assert not np.array_equal(actual.before, expected.before, equal_nan=True)


def test_deviation_returns_latest_values_and_writes_csv(tmp_path):
    games, expected = simulate_career("=ann")
    result = rating.deviation(games[:-1], tmp_path / "rd.csv")
    latest = result.players.row(0, named=True)
    assert (latest["player"], latest["games"], result.left_out) == ("=ann", 79, 0)
    assert latest["deviation"] == pytest.approx(expected[-1], abs=2)
    assert pl.read_csv(tmp_path / "rd.csv")["white"].to_list() == ["'=ann"] * 79
    with pytest.raises(HalfmoveError, match="RatingDiff"):
        rating.deviation(games.drop("white_rating_diff"), tmp_path / "none.csv")
    assert not (tmp_path / "none.csv").exists()


def test_history_finds_the_owner_of_an_export(league):
    games, _ = simulate_career()
    result = rating.history(games.reverse())
    assert result.player == "ann"
    assert result.ratings["rating"].to_list() == (games["white_elo"] + games["white_rating_diff"]).to_list()
    with pytest.raises(HalfmoveError, match=r"(--|`)player"):
        rating.history(league.games)


def test_history_shows_falling_deviation_of_real_new_account(real_games):
    result = rating.history(real_games / "players" / "player-a.pgn.zst")
    assert result.ratings["deviation"][0] > 250
    assert result.speeds["deviation"][0] < 110


def test_series_downsampling_keeps_endpoints_and_extremes():
    series = pl.DataFrame({"y": np.random.default_rng(0).normal(size=50_000).cumsum()})
    retained = downsample_series(series, "y")["y"]
    assert len(retained) <= 2000
    assert (retained[0], retained[-1], retained.min(), retained.max()) == (
        series["y"][0],
        series["y"][-1],
        *series["y"].sort()[[0, -1]],
    )


@pytest.mark.parametrize("suffix", ["svg", "html"])
def test_history_command_writes_chart_with_escaped_name(run, tmp_path, suffix):
    simulate_career("<b>")[0].write_csv(tmp_path / "games.csv")
    completed_process = run("rating", "history", tmp_path / "games.csv", "-o", tmp_path / f"plot.{suffix}", "--json")
    assert json.loads(completed_process.stdout)["speeds"][0]["games"] == 80
    assert b"Ratings of &lt;b&gt;" in (tmp_path / f"plot.{suffix}").read_bytes()


def test_change_and_deviation_commands_print_results(run):
    assert "+4.39" in run("rating", "change", 2431, 2350, "win").stdout
    assert "about 46.3" in run("rating", "deviation", "--ratings", 1500, 1500, "--result", 0, "--change", -6).stdout
    assert len(run("rating", "change", 1500, "strong", "win", status=1).stderr) == 1

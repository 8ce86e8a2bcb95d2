import datetime
import json

import numpy as np
import polars as pl
import pytest
from scipy.optimize import approx_fprime, minimize
from typer.testing import CliRunner

from halfmove import odds
from halfmove.cli.odds import app
from halfmove.formats import schema
from halfmove.games.loading import open_games
from halfmove.odds import curve
from halfmove.odds.rating_gap import calibration, extended_models
from halfmove.odds.rating_gap.prediction import game
from halfmove.odds.rating_gap.record_linkage import match_shared_games
from halfmove.render.result import build_view
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.stats import davidson
from halfmove.stats.intervals import Estimate, compute_wilson_interval
from halfmove.stats.standard_errors import compute_dyadic_standard_errors

TRUE_CURVE = odds.Curve(s=900, k=0.3)


def make_league(game_count, seed=0, true_curve=TRUE_CURVE, players=300, days=40):
    """Games in schema.GAME whose results follow the curve exactly."""
    rng = np.random.default_rng(seed)
    ratings = rng.normal(1800, 200, players).round()
    white = rng.integers(players, size=game_count)
    black = (white + rng.integers(1, players, game_count)) % players
    outcomes = rng.multinomial(1, true_curve.probabilities(ratings[white] - ratings[black])).argmax(axis=1)
    start_times = np.datetime64("2024-01-01", "ms") + np.arange(game_count) * (days * 86_400_000 // game_count)
    base_columns = pl.DataFrame(
        {
            "game_id": np.arange(game_count),
            "white": white,
            "black": black,
            "result": np.array(schema.RESULTS)[outcomes],
            "white_elo": ratings[white],
            "black_elo": ratings[black],
            "date": start_times,
            "started_at": start_times,
            "speed": "blitz",
            "plies": 0,
        }
    )
    return base_columns.select(
        (pl.col(name) if name in base_columns.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in schema.GAME.items()
    )


def test_curve_matches_published_probabilities():
    assert odds.Curve(400, 2).probabilities(350) == pytest.approx([0.778521, 0.207635, 0.013844], abs=1e-6)
    assert odds.Curve(400, 2).probabilities([-1e6, 1e6]).tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize("start", [(400, 2), (1000, 0.25), (3000, 0.02)])
def test_fit_parameters_matches_numerical_optimum_and_hessian(start):
    gap_counts = curve.count_by_gap(open_games(make_league(500)).history)

    def compute_loss(point):
        return (
            -(gap_counts.counts * np.log(odds.Curve.from_parameters(point).probabilities(gap_counts.gaps))).sum() / 500
        )

    logit_fit = curve.fit_parameters(gap_counts)
    assert logit_fit.weights == pytest.approx(
        minimize(compute_loss, odds.Curve(*start).parameters, tol=1e-8).x, abs=1e-5
    )
    hessian = approx_fprime(logit_fit.weights, lambda point: approx_fprime(point, compute_loss, 1e-5), 1e-5)
    assert logit_fit.information / 500 == pytest.approx(hessian, abs=1e-4)


def test_fit_recovers_true_parameters():
    fit = odds.fit(make_league(40_000))
    assert fit.s_interval[0] < TRUE_CURVE.s < fit.s_interval[1] < 1.1 * fit.s_interval[0]
    assert fit.k_interval[0] < TRUE_CURVE.k < fit.k_interval[1] < 1.1 * fit.k_interval[0]
    assert fit.expected_score(200).low < TRUE_CURVE.expected_score(200) < fit.expected_score(200).high
    assert fit.by_gap.filter(result="win")["games"].sum() == fit.games == 40_000
    assert fit.by_gap.select(pl.col("fitted").is_between("low", "high").mean()).item() > 0.85


def test_fit_counts_selected_and_excluded_games():
    games = make_league(4000).with_columns(white_elo=pl.when(pl.int_range(pl.len()) >= 10).then("white_elo"))
    fit = odds.fit(games, until=datetime.date(2024, 1, 21))
    assert (fit.games, fit.left_out) == (1990, 10)


def test_standard_errors_match_the_sum_over_games_that_share_a_player():
    rng = np.random.default_rng(0)
    white = rng.integers(20, size=400)
    black = (white + rng.integers(1, 20, 400)) % 20
    player_effects = rng.normal(size=(20, 2))
    influences = player_effects[white] + player_effects[black] + rng.normal(size=(400, 2))
    sides = np.stack([white, black])
    shared_player_mask = (sides[:, None, :, None] == sides[None, :, None, :]).any(axis=(0, 1))
    information = np.array([[500.0, 40], [40, 300]])
    inverse_information = np.linalg.inv(information)
    expected = np.sqrt(
        np.diag(inverse_information @ influences.T @ shared_player_mask @ influences @ inverse_information)
    )
    assert compute_dyadic_standard_errors(information, influences, pl.Series(white), pl.Series(black)) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("opponent", [pl.format("opponent {}", "game_id"), pl.lit(None, pl.String)])
def test_fit_keeps_a_wide_interval_for_one_players_export(opponent):
    games = make_league(3000)
    low, high = odds.fit(games.with_columns(white=pl.lit("me"), black=opponent)).s_interval
    assert high - low > 0.1 * TRUE_CURVE.s


@pytest.mark.parametrize(
    ("games", "reason"),
    [
        (make_league(50), "need 100 games"),
        (make_league(500, true_curve=odds.Curve(900, 0)), "No game was drawn"),
        (make_league(500).with_columns(black_elo="white_elo"), "both higher-rated and lower-rated"),
        (make_league(2000, true_curve=odds.Curve(-900, 0.3)), "does not clearly score more"),
    ],
)
def test_fit_explains_why_games_are_insufficient(games, reason):
    with pytest.raises(TooFewGamesError, match=reason):
        odds.fit(games)


def test_fit_raises_without_convergence(monkeypatch):
    monkeypatch.setattr(davidson, "_MAX_ITERATIONS", 1)
    with pytest.raises(HalfmoveError, match="did not converge"):
        odds.fit(make_league(1000))


def make_extended_league(game_count, edge=0.0, level=1.0, tail=0.0, seed=0):
    """Return a league whose results follow an extended curve, implemented independently of the code under test."""
    games = make_league(game_count, seed)
    white = games["white_elo"].to_numpy().astype(float)
    black = games["black_elo"].to_numpy().astype(float)
    gap = white - black
    x = 10 ** ((gap + edge + tail * gap * abs(gap) / (400 + abs(gap))) / TRUE_CURVE.s)
    weights = np.column_stack([x, TRUE_CURVE.k * level ** (((white + black) / 2 - 1800) / 100), 1 / x])
    outcomes = np.random.default_rng(seed + 1).multinomial(1, weights / weights.sum(axis=1, keepdims=True))
    return games.with_columns(result=np.array(schema.RESULTS)[outcomes.argmax(axis=1)])


def add_rating_noise(games, standard_deviation):
    """Return `games` with a constant normal error of `standard_deviation` added to each player's rating."""
    errors = pl.lit(pl.Series(np.random.default_rng(5).normal(0, standard_deviation, 300)).cast(pl.Int16))
    return games.with_columns(pl.col(f"{side}_elo") + errors.gather(pl.col(side).cast(int)) for side in schema.SIDES)


def make_tournaments(seed=0, events=12, rounds=9):
    """Weekly events of 300 players, with rounds and dates but no times."""
    rng = np.random.default_rng(seed)
    ratings = np.random.default_rng(0).normal(1800, 200, 300).round()
    white, black = np.concatenate([rng.permutation(300) for _ in range(events * rounds)]).reshape(-1, 2).T
    outcomes = rng.multinomial(1, TRUE_CURVE.probabilities(ratings[white] - ratings[black])).argmax(axis=1)
    event, round_index = np.divmod(np.arange(len(white)) // 150, rounds)
    columns = {"white": white, "black": black, "white_elo": ratings[white], "black_elo": ratings[black]}
    columns |= {"event": event, "round": round_index + 1, "date": np.datetime64("2024-01-02") + 7 * event}
    return pl.DataFrame(columns | {"result": np.array(schema.RESULTS)[outcomes]})


def anonymise_games(games):
    return games.with_columns(pl.format("x{}", name).alias(name) for name in ("white", "black", "event"))


def invoke_cli(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_extended_fits_recover_true_terms():
    fits = odds.fit(make_extended_league(150_000, edge=30, level=1.2, tail=-0.7)).richer
    for name, expected in {"white_edge": 30, "draw_level": 1.2, "tail": -0.7, "draw_tail": 0}.items():
        term = fits.terms[name]
        assert abs(term.value - expected) < 0.75 * (term.high - term.low) < max(0.4 * abs(expected), 0.3)
    assert all(gain.low > 0 for gain in fits.gains.values())
    assert max(fits.gains, key=lambda name: fits.gains[name].value) == "all"
    assert fits.earlier.last < fits.later.first
    assert "overrates" in fits.large_gaps.finding()
    assert abs(fits.large_gaps.excess["all"]["win"].value) < abs(fits.large_gaps.excess["plain"]["win"].value)


def test_large_gaps_detect_lighter_tails_without_false_positives():
    assert "underrates" in odds.fit(make_extended_league(100_000, tail=4)).richer.large_gaps.finding()
    fits = odds.fit(make_extended_league(40_000)).richer
    assert "clearly off" not in fits.large_gaps.finding()
    assert all(gain.low < 0 for gain in fits.gains.values())


def test_extended_fits_ignore_test_period_results():
    games = make_league(5000)
    changed = games.with_columns(result=pl.when(pl.int_range(pl.len()) < 4000).then("result").otherwise(pl.lit("1-0")))
    before = odds.fit(games).richer
    after = odds.fit(changed).richer
    assert before.terms == after.terms
    assert before.log_loss != after.log_loss


@pytest.mark.parametrize("name", extended_models.FIT_TERMS)
def test_extended_model_gradients_match_finite_differences(name):
    games = open_games(make_league(500)).history
    cells = extended_models.count_cells(games)
    outcomes = games["outcome"].to_numpy()
    design = extended_models.build_model_design(name, cells, 1800)
    weights = np.random.default_rng(0).normal(0, 0.5, design.log_odds.shape[1] + design.draw.shape[1])
    numerical = approx_fprime(weights, lambda point: (cells.counts * np.log(design.compute_probabilities(point))).sum())
    assert davidson.compute_influences(design.take_rows(cells.game_cells), weights, outcomes).sum(
        axis=0
    ) == pytest.approx(numerical, abs=1e-3)


def test_tabulate_by_band_uses_the_favourites_viewpoint():
    gaps = np.array([-700, 650, 50])
    counts = np.array([[1, 2, 7], [9, 0, 1], [1, 1, 2]])
    cells, outcomes = np.divmod(np.repeat(np.arange(9), counts.ravel()), 3)
    players = {"white": np.arange(24), "black": np.arange(24, 48)}
    games = pl.DataFrame({**players, "white_rating": 1500 + gaps[cells], "black_rating": 1500, "outcome": outcomes})
    table = calibration.tabulate_by_band(games, gaps, counts, {"plain": TRUE_CURVE.probabilities(gaps)}).filter(
        band="600+"
    )
    assert table["observed"].to_list() == [0.8, 0.1, 0.1]
    assert table["plain"].to_list() == pytest.approx(TRUE_CURVE.probabilities([700, 650]).mean(axis=0))
    assert table["low"].to_list() == pytest.approx(compute_wilson_interval([16, 2, 2], [20] * 3)[0])


def test_curve_chart_matches_observations_despite_white_advantage():
    chart_data = dict(build_view(odds.fit(make_extended_league(40_000, edge=80))).iter_named_blocks())[
        "curve"
    ].plot.data
    points, lines = (chart_data.filter(drawn_as=kind) for kind in ("point", "line"))
    for (name,), result_points in points.group_by("result"):
        line = lines.filter(result=name)
        fitted_shares = pl.Series(np.interp(result_points["gap"], line["gap"], line["share"]))
        assert ((result_points["low"] <= fitted_shares) & (fitted_shares <= result_points["high"])).mean() > 0.75


def test_fit_intervals_allow_for_repeated_players_on_one_day():
    games = add_rating_noise(make_league(30_000, players=30, days=1), 150)
    wins = odds.fit(games).by_gap.filter(pl.col("games") > 1000, result="win")
    low, high = compute_wilson_interval(wins["observed"] * wins["games"], wins["games"])
    assert np.median((wins["high"] - wins["low"]).to_numpy() / (high - low)) > 2


@pytest.mark.parametrize(
    ("biases", "missed_bands", "expected_text"),
    [
        ({}, (), "no clear error"),
        ({("plain", "draw"): 0.02}, (), "drew more often"),
        ({("plain", "win"): -0.02, ("plain", "loss"): -0.02}, (), "won less often and lost less often than it says."),
        ({("all", "loss"): 0.02}, (), "clearly off: All together"),
        ({}, ("600+",), "off at 600+"),
    ],
)
def test_format_finding_agrees_with_calibration_tables(biases, missed_bands, expected_text):
    errors = {fit: {result: biases.get((fit, result), 0) for result in calibration.RESULTS} for fit in ("plain", "all")}
    excess = {
        fit: {result: Estimate(x, x - 0.01, x + 0.01) for result, x in fit_errors.items()}
        for fit, fit_errors in errors.items()
    }
    finding = calibration.LargeGaps(
        400, 900, {"win": 0.8, "draw": 0.1, "loss": 0.1}, excess, {"plain": missed_bands}
    ).finding()
    assert expected_text in finding
    assert ("no clear error" in finding) == (not biases and not missed_bands)
    assert "rates them" not in finding


@pytest.mark.parametrize("games", [make_league(600), make_league(3000).drop("date", "started_at")])
def test_fit_returns_plain_curve_for_few_or_undated_games(games):
    fit = odds.fit(games)
    assert fit.richer is None
    assert "games with a date" in fit.why_no_richer
    assert fit.s_interval[0] < TRUE_CURVE.s < fit.s_interval[1]


def test_match_shared_games_uses_cards_regardless_of_names_and_order():
    games = make_tournaments(events=3).with_row_index("index")
    other = (
        anonymise_games(games)
        .sample(fraction=0.999, shuffle=True, seed=0)
        .with_columns(pl.col("date").dt.offset_by("1d"))
    )
    pairs = match_shared_games(open_games(games), open_games(other))
    assert pairs.height > 0.95 * games.height
    assert (other["index"].gather(pairs["other"]) == pairs["row"]).all()
    assert match_shared_games(
        open_games(games), open_games(anonymise_games(make_tournaments(seed=1, events=3)))
    ).is_empty()


def test_fit_comparison_rejects_noisy_and_accepts_rescaled_ratings():
    games = make_tournaments()
    noisy = odds.fit(anonymise_games(add_rating_noise(games, 200)), compare=games).comparison.stand_in
    assert noisy.answer == "no"
    assert noisy.same_games.cost.low > 0
    assert 0.35 < noisy.same_games.kept.value < 0.65  # the noise is half the variance
    assert noisy.same_games.earlier.last < noisy.same_games.later.first
    shifted = anonymise_games(games).with_columns(pl.col("white_elo", "black_elo") * 2 - 1500)
    fit = odds.fit(shifted, compare=games)
    assert fit.comparison.stand_in.answer == "yes"
    assert fit.s == pytest.approx(2 * fit.comparison.other.s)


def test_fit_comparison_matches_games_by_names_and_times():
    games = make_league(3000)
    assert odds.fit(add_rating_noise(games, 50), compare=games).comparison.stand_in.shared_games == 3000


def test_match_shared_games_ignores_name_punctuation():
    games = make_league(600)
    first, second = (
        open_games(games.with_columns(pl.format(name_format, side).alias(side) for side in schema.SIDES))
        for name_format in ("Pláyer, A{}", "player a{}")
    )
    assert match_shared_games(first, second).height == 600


def test_fit_comparison_is_unclear_without_shared_games():
    comparison = odds.fit(make_league(3000), compare=anonymise_games(make_league(3000, seed=1))).comparison
    assert (comparison.stand_in.answer, comparison.stand_in.same_games) == ("unclear", None)
    assert all(source.gain.low > 0 for source in comparison.statistics)


def test_game_uses_given_default_and_fitted_curves():
    result = game((3300, 2950), s=400, k=2)
    assert (result.p_win, result.p_draw, result.p_loss) == pytest.approx((0.778521, 0.207635, 0.013844), abs=1e-6)
    assert result.table["expected_score"].to_list() == pytest.approx([0.759747, 10 / 11], abs=1e-6)
    assert game(gap=-350, s=400, k=2).p_loss == result.p_win
    assert game(gap=0, k=0).p_draw == 0
    assert "on blitz games" in game(gap=100, scale="chesscom").origin
    assert game(gap=100, games=make_league(2000).with_columns(site=pl.lit("https://lichess.org/x"))).scale == "lichess"
    assert odds.fit(make_league(2000)).scale == "other"
    assert game(gap=100, games=make_league(2000)).s == odds.fit(make_league(2000)).s


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "two ratings or their gap"),
        ({"ratings": (1500,)}, "two ratings or their gap"),
        ({"ratings": (1500, 1400), "gap": 5}, "two ratings or their gap"),
        ({"ratings": (1500, 99999)}, "`ratings` must be"),
        ({"gap": float("nan")}, "`gap` must be"),
        ({"gap": 1, "s": 0}, "`s` must be"),
        ({"gap": 1, "k": -1}, "`k`, the draw weight"),
        ({"gap": 1, "s": 400, "games": "games.pgn"}, "either the games or those values"),
        ({"gap": 1, "player": "a"}, "require `games`"),
    ],
)
def test_game_rejects_invalid_arguments(arguments, message):
    with pytest.raises(HalfmoveError, match=message):
        game(**arguments)


def test_fit_and_game_commands_write_their_output(tmp_path):
    first_path = tmp_path / "a.csv"
    second_path = tmp_path / "b.csv"
    chart_path = tmp_path / "both.svg"
    anonymise_games(add_rating_noise(make_tournaments(events=4), 200)).write_csv(first_path)
    make_tournaments(events=4).write_csv(second_path)
    assert "Against plain" in invoke_cli("fit", first_path).stdout
    result = json.loads(invoke_cli("fit", first_path, "--compare", second_path, "--json", "-o", chart_path).stdout)
    assert result["s"] > result["comparison"]["other"]["s"]
    assert result["comparison"]["stand_in"]["answer"] == "no"
    assert "Second: b.csv" in chart_path.read_text()
    assert "0.778521" in invoke_cli("game", 3300, 2950, "--s", 400, "--k", 2).stdout


def test_match_shared_games_is_independent_of_batch_size(monkeypatch):
    games = make_tournaments(events=3)
    anonymised_games = anonymise_games(games).with_columns(pl.col("date").dt.offset_by("1d"))
    timed_games = make_league(1500)
    sources = [
        (open_games(games), open_games(anonymised_games)),
        (open_games(timed_games), open_games(timed_games[200:1400].reverse())),
    ]
    expected = [match_shared_games(*pair) for pair in sources]
    monkeypatch.setattr("halfmove.odds.rating_gap.record_linkage.MATCH_BATCH_GAMES", 97)
    assert len(expected[1]) == 1200
    assert all(match_shared_games(*pair).equals(pairs) for pair, pairs in zip(sources, expected, strict=True))

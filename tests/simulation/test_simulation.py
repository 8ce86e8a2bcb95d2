import datetime
import io
from functools import cache

import chess
import chess.pgn
import numpy as np
import polars as pl
import pytest
import zstandard
from polars.testing import assert_frame_equal
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from halfmove.formats import schema
from halfmove.rating.glicko import NEW_PLAYER, apply_game, apply_idle_days
from halfmove.runtime.errors import HalfmoveError
from halfmove.simulation import League, play_league, season, simulate
from halfmove.simulation.movetext import compute_starting_clock
from halfmove.simulation.openings import OPENINGS
from tests.oracle import to_move_code

SMALL_SETTINGS = {"games": 4000, "players": 40, "days": 30}
WHITE_SCORES = {"1-0": 1.0, "1/2-1/2": 0.5, "0-1": 0.0}
PIECE_VALUES = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}


@cache
def simulate_headers(**settings):
    return simulate(moves=False, **settings)


@pytest.fixture(scope="module")
def small_simulation():
    return simulate(**SMALL_SETTINGS)


@pytest.fixture(scope="module")
def replayed_games(small_simulation):
    """Every tenth game with its final position, replayed by python-chess, which verifies that each move is legal."""
    pairs = []
    for game in small_simulation.games.gather_every(10).iter_rows(named=True):
        board = chess.Board()
        for move_code in game["moves"]:
            board.push({to_move_code(board, move): move for move in board.legal_moves}[move_code])
        pairs.append((game, board))
    return pairs


def build_sides(simulation):
    """Return a row for each player in each game, in time order, without the `white_` and `black_` prefixes."""
    table = simulation.games.join(simulation.truth, on="game_id")
    white_score = pl.col("result").replace_strict(WHITE_SCORES)
    game_columns = [
        "game_id",
        "started_at",
        "date",
        "speed",
        "base_seconds",
        "increment_seconds",
        "tournament",
        "opening",
    ]
    frames = [
        table.select(
            *game_columns,
            pl.col(f"^{side}_.*$").name.map(lambda name: name.partition("_")[2]),
            name=side,
            colour=colour,
            score=(colour - white_score).abs(),
            clocks=pl.col("clocks").list.gather_every(2, colour),
        )
        for colour, side in enumerate(schema.SIDES)
    ]
    return pl.concat(frames).sort("started_at")


def test_play_league_is_independent_of_batch_size(small_simulation, monkeypatch):
    monkeypatch.setattr(season, "_BATCH_SIZE_WITH_MOVES", 300)
    chunks = list(play_league(League(**SMALL_SETTINGS)))
    assert len(chunks) > 5
    assert_frame_equal(pl.concat(chunks), small_simulation.games)
    assert small_simulation.games.schema == schema.GAME
    assert small_simulation.games.height == small_simulation.games["game_id"].n_unique() == 4000


def test_simulate_gives_distinct_ids_for_different_settings(small_simulation):
    for other in (simulate_headers(**SMALL_SETTINGS, seed=1), simulate_headers(**SMALL_SETTINGS, form=0)):
        assert not other.games["result"].equals(small_simulation.games["result"])
        assert not set(other.games["game_id"]) & set(small_simulation.games["game_id"])


def test_simulate_gives_same_headers_without_moves(small_simulation):
    headers_only = simulate_headers(**SMALL_SETTINGS)
    movetext_columns = ["plies", "moves", "clocks"]
    assert_frame_equal(headers_only.games.drop(movetext_columns), small_simulation.games.drop(movetext_columns))
    assert_frame_equal(headers_only.truth, small_simulation.truth)
    assert headers_only.games["moves"].null_count() == 4000


def test_simulate_writes_headers_in_lichess_format():
    games = simulate_headers().games
    assert games["site"].str.starts_with(schema.SIMULATED_SITE).all()
    assert games["event"].str.contains(r"^Rated (Bullet|Blitz) (game|tournament simulated-arena-\d+)$").all()
    assert (games["event"].str.contains("tournament") == games["tournament"]).all()
    is_bullet = games["base_seconds"] + 40 * games["increment_seconds"] < 180
    assert (is_bullet == (games["speed"] == "bullet")).all()
    assert games["date"].min() == datetime.date(2024, 1, 1)
    assert datetime.date(2024, 6, 26) <= games["date"].max() <= datetime.date(2024, 6, 28)
    assert not games["started_at"].is_sorted()
    assert games["opening"].n_unique() == len(OPENINGS)


def test_simulate_moves_match_opening_and_result(replayed_games):
    lines = {opening.name: opening.line.split() for opening in OPENINGS}
    for game, board in replayed_games:
        start = chess.Board()
        assert [start.push_san(san) for san in lines[game["opening"]]] == board.move_stack[: len(start.move_stack)]
        assert game["plies"] == len(game["clocks"]) == len(board.move_stack)
        if board.is_game_over():
            assert (board.result(), "Normal") == (game["result"], game["termination"])
        if game["result"] != "1/2-1/2":
            assert (board.turn == chess.BLACK) == (game["result"] == "1-0")
    assert 0.05 < np.mean([board.is_checkmate() for _, board in replayed_games]) < 0.4


def test_simulate_usually_gives_winner_more_material(replayed_games):
    def count_material(board, colour):
        return sum(value * len(board.pieces(piece, colour)) for piece, value in PIECE_VALUES.items())

    decisive = [board for game, board in replayed_games if game["result"] != "1/2-1/2"]
    assert (
        0.75
        < np.mean([count_material(board, not board.turn) > count_material(board, board.turn) for board in decisive])
        < 0.98
    )


@pytest.mark.parametrize(
    "settings", [SMALL_SETTINGS, {"games": 100, "players": 2, "days": 2}, {"games": 1, "players": 3}]
)
def test_simulate_never_overlaps_games_of_one_player(settings):
    simulation = simulate(**settings)
    clocks = pl.col("clocks")
    increment = pl.when("berserk").then(0).otherwise("increment_seconds")
    spent = clocks.list.first() - clocks.list.last() + (clocks.list.len() - 1) * increment
    rows = build_sides(simulation).with_columns(lasts=spent.sum().over("game_id"))
    rows = rows.with_columns(until_next=(pl.col("started_at").shift(-1) - pl.col("started_at")).over("name"))
    assert rows.height == 2 * settings["games"]
    assert (rows["until_next"].dt.total_seconds() > rows["lasts"]).all()
    assert (simulation.games["white"] != simulation.games["black"]).all()


def test_simulate_groups_games_into_sessions():
    rows = build_sides(simulate_headers()).select(pl.col("started_at").diff().over("name").dt.total_minutes())
    assert 0.6 < (rows["started_at"] < 20).mean() < 0.95


def test_simulate_clocks_follow_time_control_and_berserk():
    simulation = simulate(games=12_000)
    rows = build_sides(simulation).with_columns(
        first=pl.col("clocks").list.first(),
        rise=pl.col("clocks").list.diff().list.max(),
        low=pl.col("clocks").list.min(),
    )
    berserk = rows.filter("berserk")
    non_berserk = rows.filter(~pl.col("berserk"))
    assert (berserk["increment_seconds"] > 0).any()
    assert berserk["tournament"].all()
    assert (berserk["first"] == berserk["base_seconds"] / 2).all()
    assert berserk["rise"].max() == 0
    assert (non_berserk["first"] == non_berserk["base_seconds"]).all()
    assert (non_berserk["rise"] <= non_berserk["increment_seconds"]).all()
    assert rows["low"].min() >= 0
    assert simulation.games["clocks"].list.eval(pl.element() % 1).list.max().max() == 0
    assert compute_starting_clock(60, 2, True) == (60, 0)


def test_simulate_time_forfeits_have_low_clocks(small_simulation):
    loser_final_clocks = small_simulation.games.filter(termination="Time forfeit")["clocks"].list.get(-2)
    assert loser_final_clocks.median() < 5


def test_simulate_updates_new_accounts_by_glicko():
    simulation = simulate_headers(games=3000, players=60, days=60)
    rows = build_sides(simulation)
    state = {}
    checked_count = 0
    new_accounts = set(simulation.players.filter("new_account")["name"])
    opponents = {(row["game_id"], 1 - row["colour"]): row for row in rows.iter_rows(named=True)}
    for row in rows.filter(pl.col("name").is_in(new_accounts)).iter_rows(named=True):
        player, last_played_at = state.get((row["name"], row["speed"]), (NEW_PLAYER, row["started_at"]))
        player = apply_idle_days(player, (row["started_at"] - last_played_at) / datetime.timedelta(days=1))
        assert (row["elo"] + 0.5, row["deviation"]) == pytest.approx(player[:2], abs=1)
        opponent_row = opponents[row["game_id"], row["colour"]]
        opponent = NEW_PLAYER._replace(rating=opponent_row["elo"] + 0.5, deviation=opponent_row["deviation"])
        state[row["name"], row["speed"]] = apply_game(player, opponent, row["score"]), row["started_at"]
        checked_count += 1
    assert checked_count > 200


def test_simulate_ratings_match_diffs_and_track_skill():
    rows = build_sides(simulate_headers())
    step = rows.select((pl.col("elo").shift(-1) - pl.col("elo") - pl.col("rating_diff")).over("name", "speed"))
    assert (step["elo"] == 0).all()
    final_rows = rows.tail(20_000)
    assert 20 < (final_rows["elo"] - final_rows["skill"]).std() < 70


@pytest.mark.parametrize(("s", "k", "edge"), [(730, 0.2, 15), (400, 2, 0), (1000, 0, 100)])
def test_simulate_results_follow_true_curve(s, k, edge):
    simulation = simulate_headers(s=s, k=k, white_edge=edge)
    x = 10 ** ((simulation.truth["white_strength"] - simulation.truth["black_strength"] + edge).to_numpy() / s)
    expected = np.column_stack([x, np.full_like(x, k), 1 / x]) / (x + k + 1 / x)[:, None]
    assert np.allclose(simulation.truth.select("p_white", "p_draw", "p_black").to_numpy(), expected)
    observed = np.column_stack([simulation.games["result"] == result for result in schema.RESULTS])
    for mask in (x > 1, x <= 1):
        assert observed[mask].mean(axis=0) == pytest.approx(expected[mask].mean(axis=0), abs=0.015)


def compute_residuals(simulation):
    """Return each side's score minus its expectation from skill alone, and the same for the previous game."""
    league = simulation.settings
    skill = pl.col("skill")
    x = 10 ** ((2 * skill - skill.sum().over("game_id") + (1 - 2 * pl.col("colour")) * league.white_edge) / league.s)
    rows = build_sides(simulation).with_columns(residual=pl.col("score") - (x + league.k / 2) / (x + league.k + 1 / x))
    return rows.with_columns(pl.col("residual", "score").shift().over("name", "date").name.prefix("last_"))


@pytest.mark.parametrize(("form", "minimum", "maximum"), [(0, -0.015, 0.015), (100, 0.04, 0.1)])
def test_simulate_form_correlates_results_within_day(form, minimum, maximum):
    rows = compute_residuals(simulate_headers(form=form, tilt=0))
    assert minimum < rows.select(pl.corr("residual", "last_residual")).item() < maximum
    assert rows["form"].std() == pytest.approx(form, rel=0.05)
    assert rows.group_by("name", "date").agg(pl.col("form").n_unique())["form"].max() == 1


@pytest.mark.parametrize(("tilt", "minimum", "maximum"), [(0, -0.01, 0.01), (80, -0.08, -0.03)])
def test_simulate_applies_tilt_after_loss(tilt, minimum, maximum):
    rows = compute_residuals(simulate_headers(form=0, tilt=tilt))
    assert minimum < rows.filter(last_score=0)["residual"].mean() < maximum
    has_recent_loss = (pl.col("score").shift() == 0) & (pl.col("started_at").diff() < datetime.timedelta(hours=1))
    assert rows.select((pl.col("tilt") == tilt * has_recent_loss.over("name").fill_null(False)).all()).item()


@pytest.mark.parametrize("drift", [0, 50])
def test_simulate_drifts_skill_at_configured_rate(drift):
    skill = pl.col("skill")
    months = pl.col("started_at").dt.epoch("s") / (30 * 86_400)
    change = (skill.last() - skill.first()) / (months.last() - months.first()).sqrt()
    changes = build_sides(simulate_headers(drift=drift)).group_by("name", "speed").agg(change)["skill"].drop_nans()
    assert changes.std() == pytest.approx(drift, rel=0.15)


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_simulate_correlates_speeds_as_configured(correlation):
    final_ratings = build_sides(simulate_headers(speed_correlation=correlation)).pivot(
        "speed", index="name", values="elo", aggregate_function="last"
    )
    assert final_ratings.select(pl.corr("bullet", "blitz")).item() == pytest.approx(correlation, abs=0.15)


def estimate_clock_habits(simulation):
    """Return each player's habits estimated from clocks in games without increment, joined to the true values."""
    clocks = pl.col("clocks")
    rows = build_sides(simulation).filter(pl.col("increment_seconds") == 0, pl.col("base_seconds") >= 180)
    estimates = rows.group_by("name").agg(
        early=(1 - clocks.list.get(7, null_on_oob=True) / clocks.list.first()).mean().log(),
        later=(1 - clocks.list.get(14, null_on_oob=True) / clocks.list.get(7, null_on_oob=True)).median().log(),
        instant=(clocks.list.slice(7, 8).list.diff().list.eval(pl.element() == 0).list.mean()).mean().log(),
    )
    return estimates.join(simulation.players, on="name").sort("name")


def test_simulate_habits_are_recoverable_from_clocks(small_simulation):
    estimates = estimate_clock_habits(small_simulation)
    assert estimates.select(pl.corr("later", "pace")).item() > 0.6
    assert estimates.select(pl.corr("instant", "premove")).item() > 0.6
    assert estimates.select(pl.corr(pl.col("later") - pl.col("early"), "opening_speed")).item() > 0.6
    features = estimates.select("later", "instant", hurry=pl.col("later") - pl.col("early")).to_numpy()
    cluster_labels = KMeans(4, n_init=10, random_state=0).fit_predict(features / features.std(axis=0))
    assert adjusted_rand_score(estimates["style_group"], cluster_labels) > 0.5


def test_simulate_without_style_groups_has_no_clusters():
    def compute_unexplained_variance(players):
        habits = players.select(pl.col("pace", "opening_speed").log(), "^.*_taste$").to_numpy()
        return KMeans(4, n_init=3, random_state=0).fit(habits / habits.std(axis=0)).inertia_ / habits.size

    assert simulate_headers(style_groups=0).players["style_group"].is_null().all()
    assert (
        compute_unexplained_variance(simulate_headers().players)
        < 0.3
        < 0.5
        < compute_unexplained_variance(simulate_headers(style_groups=0).players)
    )


def test_simulate_gives_players_consistent_repertoires():
    first_moves = {opening.name: opening.line.split()[0] for opening in OPENINGS}
    rows = build_sides(simulate_headers()).with_columns(e4=pl.col("opening").replace_strict(first_moves) == "e4")
    standard_deviations = [
        rows.filter(colour=colour).group_by("name").agg(pl.col("e4").mean())["e4"].std() for colour in (0, 1)
    ]
    assert standard_deviations[0] > 0.25 > 0.12 > standard_deviations[1]


@pytest.mark.parametrize("name", ["league.pgn", "league.pgn.zst"])
def test_simulate_writes_readable_dump(name, tmp_path):
    assert simulate(tmp_path / name, games=30).games is None
    data = (tmp_path / name).read_bytes()
    if name.endswith(".zst"):
        data = zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
    text = io.StringIO(data.decode())
    for expected in simulate(games=30).games.iter_rows(named=True):
        game = chess.pgn.read_game(text)
        assert game.headers["Site"].startswith(schema.SIMULATED_SITE)
        assert (game.headers["White"], game.headers["Result"]) == (expected["white"], expected["result"])
        assert [node.clock() for node in game.mainline()] == expected["clocks"]
    assert chess.pgn.read_game(text) is None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"games": 0}, "games cannot be 0"),
        ({"games": 1.5}, "whole number"),
        ({"players": 1}, "players cannot be 1"),
        ({"seed": -1}, "seed cannot be -1"),
        ({"form": float("nan")}, "form cannot be nan"),
        ({"tilt": True}, "tilt cannot be True"),
        ({"s": "400"}, "s cannot be '400'"),
        ({"moves": "no"}, "True or False"),
        ({"start": "soon"}, "cannot start on 'soon'"),
        ({"players": 4}, "at least 400 days"),
        ({"gmaes": 5}, "no setting 'gmaes'"),
    ],
)
def test_simulate_rejects_invalid_settings(settings, message):
    with pytest.raises(HalfmoveError, match=message):
        simulate(**settings)

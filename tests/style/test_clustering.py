import json

import numpy as np
import polars as pl
import pytest
import typer
from sklearn.metrics import adjusted_rand_score
from typer.testing import CliRunner

from halfmove.cli.style import cluster_players as command
from halfmove.games.candidates import list_appearances
from halfmove.games.loading import open_games
from halfmove.render.result import build_view
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.simulation import simulate
from halfmove.style.clusters import clustering
from halfmove.style.clusters.clustering import cluster
from halfmove.style.clusters.features import measure_traits
from halfmove.style.clusters.kmeans import compute_split_half_stability, run_gap_test
from halfmove.style.clusters.profiles import build_player_profiles

LEAGUE_SETTINGS = {"games": 8000, "players": 160, "days": 30}


@pytest.fixture(scope="module")
def league():
    return simulate(**LEAGUE_SETTINGS)


@pytest.fixture(scope="module")
def clustered(league):
    return cluster(league.games)


def join_true_groups(result, league):
    return result.players.join(league.players, left_on="player", right_on="name")


def test_cluster_recovers_planted_groups(clustered, league):
    players = join_true_groups(clustered, league)
    assert clustered.real and len(clustered.groups) == 4
    assert adjusted_rand_score(players["style_group"], players["group"]) > 0.8
    assert clustered.stability.same_group.low > clustered.stability.chance + 0.3
    planted = dict(players.select("player", "style_group").rows())
    assert (
        np.mean(
            [planted[player] == planted[neighbour] for player, neighbour in players["player", "neighbour_1"].rows()]
        )
        > 0.85
    )
    assert (players["player"] != players["neighbour_1"]).all()


@pytest.mark.parametrize(
    ("habit", "planted"),
    [("later_pace", "pace"), ("premoves", "premove"), ("pawn_moves", "pawn_taste"), ("checks", "check_taste")],
)
def test_cluster_scores_correlate_with_planted_habits(clustered, league, habit, planted):
    assert join_true_groups(clustered, league).select(pl.corr(f"{habit}_score", planted)).item() > 0.6


def test_cluster_reports_no_real_groups_when_none_are_planted():
    result = cluster(simulate(**LEAGUE_SETTINGS, style_groups=0).games)
    assert not result.real and "no real groups" in build_view(result).finding
    assert result.stability.same_group.low > result.stability.chance  # which is why stability is not the test


@pytest.mark.parametrize("shape", ["exponential", "uniform"])
def test_gap_test_rejects_skewed_and_uniform_unimodal_data(shape):
    points = getattr(np.random.default_rng(0), shape)(size=(500, 3)) * [3, 1, 1]
    assert not run_gap_test(points, range(2, 5), 0)["real"].any()


def test_split_half_stability_is_at_null_level_for_independent_halves():
    stability = compute_split_half_stability(np.random.default_rng(0).normal(size=(2, 400, 4)), 4, 0)
    assert stability.same_group.low < stability.chance < stability.same_group.high


def test_cluster_works_without_clocks_or_ratings(league):
    result = cluster(league.games.drop("clocks", "white_elo", "black_elo"), groups=4)
    used_habits = set(result.habits.filter("kept")["habit"])
    assert "pawn_moves" in used_habits and not used_habits & {"premoves", "berserk", "time_trouble", "blunders"}
    players = join_true_groups(result, league)
    assert adjusted_rand_score(players["style_group"], players["group"]) > 0.4


def test_player_profiles_adjust_habits_for_rating(league):
    # Game length depends on the ratings and on a habit of each player, which must survive the adjustment.
    habits = [pl.col(side).str.tail(4).cast(pl.Int64) % 2 * 3 for side in ("white", "black")]
    plies = ((pl.col("white_elo") + pl.col("black_elo")) // 100 + sum(habits)).cast(pl.UInt16)
    correlated_games = league.games.filter(pl.col("plies") >= plies).with_columns(
        pl.col("moves").list.head(plies), plies=plies
    )

    def compute_length_scores(frame):
        games = open_games(frame.drop("clocks"))
        profiles = build_player_profiles(games, list_appearances(games))
        scores = dict(zip(profiles.habits.filter("kept")["habit"], profiles.scores.T, strict=True))
        return scores["game_length"], profiles.players["rating"]

    (adjusted, ratings) = compute_length_scores(correlated_games)
    (unadjusted, _) = compute_length_scores(correlated_games.drop("white_elo", "black_elo"))
    assert np.corrcoef(unadjusted, ratings)[0, 1] > 0.8
    assert abs(np.corrcoef(adjusted, ratings)[0, 1]) < 0.3


def test_measure_traits_gives_exact_values_for_one_game(tmp_path):
    moves = ["e4", "d5", "exd5", "Qxd5", "Nc3", "Qe5+", "Qe2", "Qxe2+", "Bxe2", "a6", "Nf3", "h6", "O-O", "b6"]
    evals = [0.2] * 13 + [5.0]
    clocks = [(60 - 2 * (ply // 2)) if ply % 2 else 60 for ply in range(14)]
    text = " ".join(
        f"{move} {{[%eval {score}] [%clk 0:{clock // 60:02}:{clock % 60:02}]}}"
        for move, score, clock in zip(moves, evals, clocks, strict=True)
    )
    (tmp_path / "one.pgn").write_text(f'[White "a"]\n[Black "b"]\n[Result "1-0"]\n[TimeControl "60+0"]\n\n{text} 1-0\n')
    games = open_games(tmp_path / "one.pgn")
    white, black = measure_traits(games, list_appearances(games).with_columns(half=0)).to_dicts()
    expected = {
        "first_move": (1, None),
        "premoves": (1, 0),
        "opening_pace": (0, 2),
        "queen_trades": (1, 1),
        "pawn_moves": (0, 1),
        "playing_on": (None, 0),
        "blunders": (0, 1 / 7),
        "berserk": (None, None),
    }
    assert {name: (white[name], black[name]) for name in expected} == expected


def test_cluster_limits_players_and_includes_the_requested_one(league, clustered, monkeypatch):
    monkeypatch.setattr(clustering, "MAX_PLAYERS", 50)
    monkeypatch.setattr(clustering, "MAX_GAMES_PER_PLAYER", 60)
    inactive_player = clustered.players.sort("games")["player"][0]
    result = cluster(league.games, groups=2, player=inactive_player.upper())
    assert len(result.players) == 50 and result.players["games"].max() == 60
    assert result.left_out == len(clustered.players) - 50 and "most active" in build_view(result).blocks[-1].text
    (portrait,) = result.portraits
    assert portrait.player == inactive_player and portrait.neighbours["distance"].is_sorted()


def test_cluster_prefers_games_with_clocks(league, monkeypatch):
    monkeypatch.setattr(clustering, "MAX_GAMES_PER_PLAYER", 30)
    is_early = pl.col("date") < pl.col("date").min() + pl.duration(days=15)
    result = cluster(league.games.with_columns(pl.when(is_early).then("clocks").alias("clocks")), groups=2)
    assert result.players["premoves"].is_not_null().mean() > 0.95


def test_cluster_names_players_with_too_few_games(league, clustered):
    assert (
        len(clustered.players) + clustered.players_with_too_few == LEAGUE_SETTINGS["players"]
        and clustered.too_few["games"].max() < clustered.min_games
    )
    with pytest.raises(TooFewGamesError, match=clustered.too_few["player"][0]):
        cluster(league.games, player=clustered.too_few["player"][0])
    for games in league.games.head(50), league.games.drop("moves", "plies"), league.games.clear():
        with pytest.raises(TooFewGamesError, match="Grouping takes"):
            cluster(games)


@pytest.mark.parametrize(
    "settings", [{"groups": 1}, {"groups": 9}, {"min_games": 1}, {"seed": -1}, {"player": "nobody"}]
)
def test_cluster_rejects_invalid_settings(league, settings):
    with pytest.raises(HalfmoveError):
        cluster(league.games, **settings)


def test_cluster_command_writes_json_csv_and_svg(tmp_path):
    simulate(tmp_path / "league.pgn", games=1500, players=40, days=10)
    app = typer.Typer()
    app.command()(command)

    def run_cluster(*arguments):
        command_arguments = [str(tmp_path / "league.pgn"), "--groups", "2", *map(str, arguments)]
        return CliRunner().invoke(app, command_arguments, catch_exceptions=False).stdout

    printed = json.loads(run_cluster("--json", "-o", tmp_path / "players.csv"))
    names = [row["player"] for row in printed["players"]]
    assert pl.read_csv(tmp_path / "players.csv")["player"].to_list() == names
    assert printed["players"][0]["neighbour_5"] in run_cluster("--player", names[0], "-o", tmp_path / "map.svg")
    assert "The map of players" in (tmp_path / "map.svg").read_text(encoding="utf-8")


def test_cluster_view_has_its_tables_and_charts(clustered):
    assert "4 real groups" in build_view(clustered).finding
    assert next(block for block in build_view(clustered).blocks if block.kind == "chart").plot.data.height == len(
        clustered.players
    )
    assert clustered.tables["groups"]["players"].sum() == len(clustered.players)
    assert set(clustered.charts) == {"map", "habits", "reliability"}

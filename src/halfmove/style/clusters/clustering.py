"""Clustering of players by habit, with a two-dimensional projection and nearest neighbours."""

import logging
from collections.abc import Sequence
from typing import Unpack

import numpy as np
import polars as pl
from scipy.spatial.distance import cdist

from halfmove.games.candidates import MIN_PLIES, add_availability_columns, list_appearances, rank_players_by_activity
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.predictions import check_output, write_table
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.text import format_count
from halfmove.style.clusters.features import TRAITS
from halfmove.style.clusters.kmeans import compute_split_half_stability, fit_kmeans, run_gap_test
from halfmove.style.clusters.profiles import MIN_PLAYERS, Profiles, build_player_profiles
from halfmove.style.clusters.result import Axis, Group, Grouped, Portrait

MIN_GAMES = 30
MAX_GAMES_PER_PLAYER = 100
MAX_PLAYERS = 1_500
_MAX_REPORT_PLAYERS = 400
MAX_GROUPS = 8
DEFAULT_CLUSTER_COUNT = 4
NEIGHBOUR_COUNT = 5
_MIN_GAMES_LOWER_BOUND = 10
_MIN_PLAYERS_PER_GROUP = 10
_MIN_NOTABLE_SCORE = 0.3
_log = logging.getLogger("halfmove")


def cluster(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    groups: int | None = None,
    min_games: int = MIN_GAMES,
    seed: int = 0,
    **options: Unpack[Options],
) -> Grouped:
    """Cluster players by the habits in their latest games.

    Args:
        games: The games, with moves.
        output: A CSV file for the table of players.
        groups: The number of clusters, from 2 to 8. By default it is the largest number that passes the gap test.
        min_games: The number of games that a player needs in order to be included, at least 10.
        seed: The seed of k-means and of the null model.
        **options: The game options. Here `player` requests a portrait of that player, and selects no games.

    Returns:
        The clusters, the tests of whether they are real, and a row for each player.

    Raises:
        HalfmoveError: If `groups`, `min_games` or `seed` is out of range.
        TooFewGamesError: If fewer than 20 players have `min_games` games, or fewer than two habits are reliable.

    Example:
        >>> league = halfmove.simulate(games=1500, players=40, days=10).games
        >>> len(halfmove.style.cluster(league, groups=2).groups)
        2
    """
    names = options.pop("player", None) or ()
    names = [names] if isinstance(names, str) else names
    if groups is not None and not 2 <= groups <= MAX_GROUPS:
        raise HalfmoveError(f"`groups` must be from 2 to {MAX_GROUPS}, got {groups}.")
    if min_games < _MIN_GAMES_LOWER_BOUND:
        raise HalfmoveError(f"`min_games` must be at least {_MIN_GAMES_LOWER_BOUND}, got {min_games}.")
    if seed < 0:
        raise HalfmoveError(f"`seed` must be at least 0, got {seed}.")
    collection = open_games(games, **options)
    check_output(collection, output)
    result = _cluster_players(
        collection, list(dict.fromkeys(map(collection.get_player_id, names))), groups, min_games, MAX_PLAYERS, seed
    )
    write_table(result.players, output)
    return result


def _cluster_players(
    games: Games, portrait_ids: list[int], groups: int | None, min_games: int, max_players: int, seed: int
) -> Grouped:
    """Cluster up to `max_players` players with `min_games` games into `groups` clusters, or the best number if None.

    `portrait_ids` are always included, and get portraits. `seed` seeds k-means and the null model.
    """
    game_counts = rank_players_by_activity(games)
    min_players = max(MIN_PLAYERS, _MIN_PLAYERS_PER_GROUP * (groups or 0))
    player_ids = _choose_players(games, game_counts, portrait_ids, min_games, min_players, max_players)
    ineligible_players = game_counts.filter(pl.col("games") < min_games)
    profiles = build_player_profiles(
        games, _select_latest_sides(games, list_appearances(games, player_ids), max(MAX_GAMES_PER_PLAYER, min_games))
    )
    habits = profiles.habits.filter("kept")["habit"].to_list()
    scores = profiles.scores
    if len(habits) < 2 or min(len(np.unique(half, axis=0)) for half in profiles.halves) < MAX_GROUPS:
        raise TooFewGamesError("Too few habits tell these players apart reliably. Give more games for each player.")

    max_groups = min(MAX_GROUPS, len(scores) // _MIN_PLAYERS_PER_GROUP)
    gap_table = run_gap_test(scores, range(groups or 2, (groups or max_groups) + 1), seed)
    significant_counts = gap_table.filter("real")["groups"].to_list()
    group_count = groups or max(significant_counts, default=min(DEFAULT_CLUSTER_COUNT, max_groups))
    labels = fit_kmeans(scores, group_count, seed)
    (coordinates, axes) = _project_players(scores, habits)
    distance_matrix = cdist(scores, scores) + np.diag(np.full(len(scores), np.inf))
    neighbour_indices = distance_matrix.argsort(axis=1, kind="stable")[:, :NEIGHBOUR_COUNT]
    distances = np.take_along_axis(distance_matrix, neighbour_indices, axis=1)
    players = _build_player_table(games, profiles, habits, labels, coordinates, neighbour_indices)
    portrait_indices = np.searchsorted(profiles.players["player"].to_numpy(), portrait_ids).tolist()
    return Grouped(
        real=bool(significant_counts),
        groups=tuple(_summarize_group(players, scores, habits, number) for number in range(1, group_count + 1)),
        stability=compute_split_half_stability(profiles.halves, group_count, seed),
        gaps=gap_table,
        habits=profiles.habits,
        axes=axes,
        players=players,
        portraits=tuple(
            _build_portrait(players, habits, index, neighbour_indices[index], distances[index])
            for index in portrait_indices
        ),
        min_games=min_games,
        players_with_too_few=len(ineligible_players),
        too_few=ineligible_players.with_columns(player=games.players.gather(ineligible_players["player"])),
        left_out=len(game_counts) - len(ineligible_players) - len(player_ids),
        simulated=games.simulated,
    )


def evaluate_clusters(games: Games) -> Grouped:
    """Cluster the most active players in `games` for the report, without portraits."""
    return _cluster_players(games, [], None, MIN_GAMES, _MAX_REPORT_PLAYERS, 0)


def _choose_players(
    games: Games, game_counts: pl.DataFrame, required_ids: list[int], min_games: int, min_players: int, max_players: int
) -> pl.Series:
    """Return the ids of up to `max_players` players with `min_games` games: `required_ids`, then the most active.

    Raises:
        TooFewGamesError: If a required player has too few games in `game_counts`, or under `min_players` qualify.
    """
    for player_id in required_ids:
        count = int(game_counts.filter(player=player_id)["games"].sum())
        if count < min_games:
            raise TooFewGamesError(
                f"{games.players[player_id]} has {format_count(count, 'game')} of {MIN_PLIES} plies or more, "
                "and habits take "
                f"{min_games}. Give more games, or lower `min_games`."
            )
    eligible = game_counts.filter(pl.col("games") >= min_games)
    if len(eligible) < min_players:
        raise TooFewGamesError(
            f"Grouping takes {min_players} players with {min_games} games of {MIN_PLIES} plies or more, and found "
            f"{len(eligible)}. Give more players' games, with their moves."
        )
    selected = eligible.sort(~pl.col("player").is_in(required_ids), maintain_order=True).head(
        max(max_players, len(required_ids))
    )
    if len(selected) < len(eligible):
        _log.info(f"Grouping the {len(selected):,} most active of {len(eligible):,} players.")
    return selected["player"]


def _select_latest_sides(games: Games, sides: pl.DataFrame, max_sides: int) -> pl.DataFrame:
    """Return the latest `max_sides` of each player's `sides` in time order, preferring games with clocks."""
    priority = pl.int_range(pl.len()) + pl.len().cast(pl.Int64) * pl.col("clocks")
    return add_availability_columns(games, sides, "clocks").filter(
        priority.rank("ordinal", descending=True).over("player") <= max_sides
    )


def _describe_habits(scores: FloatArray, habits: Sequence[str], max_phrases: int) -> str:
    """Describe up to `max_phrases` of `habits` with the largest absolute `scores`, as in "opens fast"."""
    notable_indices = [
        index for index in np.argsort(-abs(scores))[:max_phrases] if abs(scores[index]) >= _MIN_NOTABLE_SCORE
    ]
    phrases = [
        TRAITS[habits[index]].high_description if scores[index] > 0 else TRAITS[habits[index]].low_description
        for index in notable_indices
    ]
    return ", ".join(phrases) or "no marked habit"


def _project_players(scores: FloatArray, habits: Sequence[str]) -> tuple[FloatArray, tuple[Axis, Axis]]:
    """Return the players' coordinates on the first two principal components of `scores`, and the two labelled axes."""
    centred = scores - scores.mean(axis=0)
    _, singular_values, directions = np.linalg.svd(centred, full_matrices=False)
    # Each component is signed so that its dominant habit increases along it.
    components = np.array([component / component[abs(component).argmax()] for component in directions[:2]])
    x_axis, y_axis = (
        Axis(
            _describe_habits(-component, habits, 2),
            _describe_habits(component, habits, 2),
            float(singular_value**2 / (singular_values @ singular_values)),
        )
        for component, singular_value in zip(components, singular_values, strict=False)
    )
    return centred @ components.T / np.linalg.norm(components, axis=1), (x_axis, y_axis)


def _build_player_table(
    games: Games,
    profiles: Profiles,
    habits: Sequence[str],
    labels: IntArray,
    coordinates: FloatArray,
    neighbour_indices: IntArray,
) -> pl.DataFrame:
    """Return a row for each player, with their cluster, map coordinates, neighbours and habit scores."""
    names = games.players.gather(profiles.players["player"])
    columns = {
        "player": names,
        "games": profiles.players["games"],
        "rating": profiles.players["rating"].round().cast(pl.Int32),
        "group": pl.Series(labels + 1),
        "x": pl.Series(coordinates[:, 0]),
        "y": pl.Series(coordinates[:, 1]),
        **{f"neighbour_{rank + 1}": names.gather(neighbour_indices[:, rank]) for rank in range(NEIGHBOUR_COUNT)},
    }
    for habit, scores in zip(habits, profiles.scores.T, strict=True):
        values = profiles.players[habit]
        columns |= {habit: values, f"{habit}_score": pl.Series(scores).set(values.is_null(), None)}
    return pl.DataFrame(columns)


def _summarize_group(players: pl.DataFrame, scores: FloatArray, habits: Sequence[str], number: int) -> Group:
    """Return the size, mean habit scores and three most central members of the cluster `number`, counted from 1."""
    members = np.flatnonzero(players["group"].to_numpy() == number)
    centre = scores[members].mean(axis=0)
    typical_players = players["player"].gather(members[np.linalg.norm(scores[members] - centre, axis=1).argsort()[:3]])
    profile = dict(zip(habits, centre.tolist(), strict=True))
    return Group(number, _describe_habits(centre, habits, 3), len(members), tuple(typical_players), profile)


def _build_portrait(
    players: pl.DataFrame, habits: Sequence[str], index: int, neighbour_indices: IntArray, distances: FloatArray
) -> Portrait:
    """Return the habits of the player at `index` beside the median player's, with their nearest neighbours."""
    player_row = players.row(index, named=True)
    rows = [(habit, player_row[habit], players[habit].median(), player_row[f"{habit}_score"]) for habit in habits]
    table = pl.DataFrame(rows, ["habit", "value", "usual", "score"], orient="row").drop_nulls()
    neighbours = players[neighbour_indices].select("player", "group", distance=distances)
    return Portrait(
        player_row["player"], player_row["games"], player_row["group"], table.sort(-pl.col("score").abs()), neighbours
    )

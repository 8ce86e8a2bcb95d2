"""The results of clustering players."""

from dataclasses import dataclass, field

import polars as pl

from halfmove.render.result import Result
from halfmove.stats.intervals import Estimate


@dataclass(frozen=True)
class Stability:
    """The agreement between separate clusterings of players' earlier and later games.

    Attributes:
        same_group: The fraction of players who are in the same cluster both times.
        chance: That fraction for randomly permuted labels.
    """

    same_group: Estimate
    chance: float


@dataclass(frozen=True)
class Group:
    """One cluster of players.

    Attributes:
        number: The cluster's number from 1, by decreasing size.
        description: Its most distinctive habits, in words.
        players: The number of members.
        typical: The names of the members nearest its centre.
        habits: Each habit's mean, in standard deviations from the value expected at that rating and time control.
    """

    number: int
    description: str
    players: int
    typical: tuple[str, ...]
    habits: dict[str, float]


@dataclass(frozen=True)
class Axis:
    """One principal component of the map of players.

    Attributes:
        low: The habits of players at its low end.
        high: The habits of players at its high end.
        share: The fraction of the variance between players that it explains.
    """

    low: str
    high: str
    share: float


@dataclass(frozen=True)
class Portrait:
    """One player's habits and nearest neighbours.

    Attributes:
        player: The player's name.
        games: The number of their games that were used.
        group: The number of their cluster.
        habits: Columns habit, value, usual (the median player's value) and score, by decreasing absolute score.
        neighbours: Columns player, group and distance.
    """

    player: str
    games: int
    group: int
    habits: pl.DataFrame
    neighbours: pl.DataFrame


@dataclass(frozen=True)
class Grouped(Result):
    """Players clustered by their habits.

    Attributes:
        real: Whether the clusters are better separated than in a Gaussian null model. If not, they only partition one
            continuous population.
        groups: The clusters, largest first.
        stability: The agreement between clusterings of earlier and later games.
        gaps: The gap test for each number of clusters: groups, gap, cloud_gap, cloud_low, cloud_high (the null model's
            median and 95% range), p and real.
        habits: Columns habit, reliability and kept (whether the habit was used).
        axes: The two axes of the map.
        players: Columns player, games, rating, group, x, y, neighbour_1 to neighbour_5, and each habit with its
            `_score`.
        portraits: A portrait of each player named in the `player` option.
        min_games: The number of games that a player needed.
        players_with_too_few: The number of players with fewer games.
        too_few: Those players, with columns player and games.
        left_out: The number of players who had enough games but were not among the most active.
        simulated: Whether the games are simulated.
    """

    real: bool
    groups: tuple[Group, ...]
    stability: Stability
    gaps: pl.DataFrame
    habits: pl.DataFrame
    axes: tuple[Axis, Axis]
    players: pl.DataFrame
    portraits: tuple[Portrait, ...]
    min_games: int
    players_with_too_few: int
    too_few: pl.DataFrame = field(metadata={"json": False})
    left_out: int
    simulated: bool

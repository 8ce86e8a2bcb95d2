"""The matches of a team event, from the games on its boards."""

from typing import NamedTuple

import polars as pl

from halfmove.events.pairings import BYE, FORFEIT, PAIR, PENDING, PLAYED, PointSystem, parse_point_system, unpivot_sides
from halfmove.formats.schema import SIDES

_DEFAULT_MATCH_POINTS = PointSystem(2, 1, 0, 2)
_MIN_TEAM_FRACTION = 0.9  # of the games, that are between two teams
_MIN_MATCH_FRACTION = 2 / 3  # of the line-ups, that have several players and one opposing team


class TeamEvent(NamedTuple):
    """`matches` and `games` have indexes into `names` as white and black."""

    names: pl.Series
    matches: pl.DataFrame
    games: pl.DataFrame
    board_count: int
    point_system: PointSystem


def find_team_event(pairings: pl.DataFrame) -> TeamEvent | None:
    """Return the team event in `pairings`, or None unless teams meet over several boards.

    Many files of individual events give each player's federation or club as a team.
    """
    games = pairings.filter(pl.col("kind") != BYE, pl.col("white_team") != pl.col("black_team"))
    if games.is_empty() or len(games) < _MIN_TEAM_FRACTION * len(pairings.filter(pl.col("kind") != BYE)):
        return None
    lineups = unpivot_sides(games).group_by("round", "team", "opponent_team").agg(size=pl.n_unique("player"))
    is_match = ~pl.struct("round", "team").is_duplicated() & (pl.col("size") > 1)
    if lineups.select(is_match.mean()).item() <= _MIN_MATCH_FRACTION:
        return None
    names = pl.concat(pairings.select("white_team", "black_team")).drop_nulls().unique().sort()
    boards = pairings.filter(pl.col("white_team").is_not_null()).with_columns(
        pl.col(f"{side}_team").replace_strict(names, range(len(names)), default=None).alias(side) for side in SIDES
    )
    # A bye that names the other team is a board of their match, against an empty seat.
    is_bye = pl.col("kind") == BYE
    games = boards.filter(pl.col("white") != pl.col("black")).with_columns(
        *(pl.when(is_bye).then(0.0).otherwise(name).alias(name) for name in ("black_score", "black_points")),
        kind=pl.when(is_bye).then(pl.lit(FORFEIT)).otherwise("kind"),
    )
    has_points = (pl.col("white_score") > 0) | (pl.col("white_match_points") > 0)
    byes = boards.filter(is_bye, pl.col("black").is_null(), has_points)
    point_system = parse_point_system(pairings["match_point_system"], _DEFAULT_MATCH_POINTS)
    board_count = games.group_by("round", *PAIR).len().select(pl.col("len").mode().max()).item()
    matches = pl.concat([_score_matches(games, byes, board_count), _score_byes(games, byes)], how="diagonal_relaxed")
    for side in SIDES:
        awarded = pl.coalesce(f"{side}_match_points", point_system.compute_points(pl.col(f"{side}_score")))
        matches = matches.with_columns(pl.when(pl.col("kind") != PENDING).then(awarded).alias(f"{side}_points"))
    team_adjustments = unpivot_sides(boards).group_by("player").agg(pl.max("team_adjustment", "team_board_adjustment"))
    matches = matches.with_columns(
        pl.col(side)
        .replace_strict(team_adjustments["player"], team_adjustments[f"team_{name}"], default=None)
        .alias(f"{side}_{name}")
        for side in SIDES
        for name in ("adjustment", "board_adjustment")
    )
    return TeamEvent(names, matches.sort("round", "row"), games, board_count, point_system)


def _get_shared_columns() -> pl.Expr:
    """Return the aggregation of the columns that a match takes from its first game."""
    return pl.first(
        *("row", "date", "rounds", "event_type", "event_name", "tiebreaks", "has_round", "tagged_round", "subround"),
        *("duration_seconds", "is_named_playoff", "is_armageddon", "primary_score", "is_stated_unfinished"),
    )


def _score_matches(games: pl.DataFrame, byes: pl.DataFrame, board_count: int) -> pl.DataFrame:
    """Return a row for each match in `games`, which should have `board_count` boards.

    `is_uncertain` marks matches whose missing boards could change the result. A win with no opponent in `byes` counts
    for a team whose match lacks boards.
    """
    is_first = pl.col("white") < pl.col("black")
    matches = games.group_by("round", *PAIR, maintain_order=True).agg(
        _get_shared_columns(),
        white_boards=pl.when(is_first).then("white_points").otherwise("black_points").sum(),
        black_boards=pl.when(is_first).then("black_points").otherwise("white_points").sum(),
        white_match_points=pl.when(is_first).then("white_match_points").otherwise("black_match_points").max(),
        black_match_points=pl.when(is_first).then("black_match_points").otherwise("white_match_points").max(),
        missing_count=(board_count - pl.len().cast(pl.Int64)).clip(0),
        kind=pl.when((pl.col("kind") == PENDING).any())
        .then(pl.lit(PENDING))
        .when((pl.col("kind") == FORFEIT).all())
        .then(pl.lit(FORFEIT))
        .otherwise(pl.lit(PLAYED)),
    )
    matches = matches.rename({"first": "white", "second": "black"})
    unopposed = byes.filter(white_score=1).group_by("round", team="white").agg(pl.len(), points=pl.mean("white_points"))
    for side in SIDES:
        win_count = pl.min_horizontal(pl.col("len").fill_null(0), "missing_count")
        matches = matches.join(unopposed.rename({"team": side}), ["round", side], "left").with_columns(
            pl.col(f"{side}_boards") + win_count * pl.col("points").fill_null(0),
            missing_count=pl.col("missing_count") - win_count,
        )
        matches = matches.drop("len", "points")
    lead = pl.col("white_boards") - pl.col("black_boards")
    has_points = pl.col("white_boards") + pl.col("black_boards") > 0
    has_result = pl.col("kind") != PENDING
    return matches.with_columns(
        white_score=pl.when(has_result).then((1 + lead.sign()) / 2 * has_points),
        black_score=pl.when(has_result).then((1 - lead.sign()) / 2 * has_points),
        is_uncertain=(pl.col("missing_count") > 0) & (lead.abs() <= pl.col("missing_count")),
    ).drop("missing_count")


def _score_byes(games: pl.DataFrame, byes: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each round in which a team has no match in `games` and its players have scoring `byes`."""
    playing = unpivot_sides(games).select("round", white="player")
    outcome = pl.when(pl.mean("white_score") > 0.5).then(1.0).otherwise(0.5)
    return (
        byes.join(playing, ["round", "white"], "anti")
        .group_by("round", "white")
        .agg(
            _get_shared_columns(),
            pl.first("bye"),
            pl.max("white_match_points"),
            white_boards=pl.sum("white_points"),
            white_score=outcome,
        )
        .with_columns(kind=pl.lit(BYE))
    )

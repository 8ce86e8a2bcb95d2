"""An event's standings, and its results as the arrays that the ranking kernel reads."""

import datetime
from collections.abc import Sequence

import numpy as np
import polars as pl

from halfmove.events.knockout import compute_knockout_progress
from halfmove.events.pairings import BYE, FORFEIT, PENDING, PLAYED, PointSystem, parse_point_system, unpivot_sides
from halfmove.events.ranking import NO_OPPONENT, SIDE, RankingInput, compute_ranks
from halfmove.events.schedule import Schedule
from halfmove.events.tiebreaks import DEFINITIONS, get_criteria, get_tiebreak_columns
from halfmove.rating import fide

ABSENT = "absent"
_DUMMY_CAP_START_DATE = datetime.date(2026, 3, 1)
_UNLISTED_KEY = -1e9  # ranks an entrant with no pairing yet below all others
_kind = pl.col("kind")


def list_sides(schedule: Schedule, last_round: int) -> pl.DataFrame:
    """Return the rows of `unpivot_sides` up to `last_round`, sorted by player and round, with `bye` and `boards`.

    `pairing` is the index in `schedule.pairings`. In a Swiss, a round in which a player has no pairing is a row of
    kind ABSENT.
    """
    pairings = schedule.pairings.with_row_index("pairing")
    details = pairings.select("pairing", "row", bye="bye" if "bye" in pairings else pl.lit(None, pl.String))
    sides = unpivot_sides(pairings.with_columns(row="pairing")).rename({"row": "pairing"}).drop("bye", strict=False)
    sides = sides.join(details, "pairing")
    if "boards" not in sides:
        sides = sides.with_columns(boards=0.0)
    if schedule.format == "swiss":
        later_rounds = np.arange(schedule.pairings["round"][-1], last_round + 1)
        rounds = pl.DataFrame({"round": np.union1d(sides["round"], later_rounds)}).cast(pl.Int32)
        grid = sides.select("player").unique().join(rounds, how="cross")
        absences = grid.join(sides, ["player", "round"], "anti")
        absences = absences.with_columns(kind=pl.lit(ABSENT), score=0.0, points=0.0, boards=0.0)
        sides = pl.concat([sides, absences], how="diagonal_relaxed")
    return sides.filter(pl.col("round") <= last_round).sort("player", "round", "pairing")


def list_completed_sides(schedule: Schedule) -> pl.DataFrame:
    """Return the rows of `list_sides` that have a result in `schedule`."""
    return list_sides(schedule, schedule.last_round).filter(_kind != PENDING)


def drop_rest_rounds(schedule: Schedule, sides: pl.DataFrame) -> pl.DataFrame:
    """Return `sides` without the byes of a round-robin `schedule`, unless a report states their kind."""
    return sides.filter((_kind != BYE) | pl.col("bye").is_not_null()) if schedule.format == "round-robin" else sides


def _has_entered(schedule: Schedule) -> np.ndarray:
    """Return a mask of the entrants of `schedule` who have a pairing or are seeded into a later knockout stage."""
    has_pairing = np.isin(np.arange(len(schedule.names)), schedule.sides["player"].to_numpy())
    return has_pairing | (schedule.format == "knockout")


def get_board_point_system(schedule: Schedule) -> PointSystem:
    """Return the points for one game. Between teams, `schedule.point_system` is that of the matches."""
    return parse_point_system(schedule.games["point_system"], PointSystem())


def build_ranking_input(schedule: Schedule, sides: pl.DataFrame, last_round: int) -> RankingInput:
    """Return the kernel's input for `sides` of `schedule`, which are sorted by player, as of `last_round`."""
    point_system = schedule.point_system
    board_point_system = get_board_point_system(schedule)
    entrant_count = len(schedule.names)
    has_full_score = pl.col("score") == 1
    is_allocated = (pl.col("bye") == "allocated").fill_null(False)
    columns = sides.select(
        pl.col("points").fill_null(0),
        pl.col("opponent").fill_null(NO_OPPONENT),
        "round",
        board_points=pl.col("boards").fill_null(0),
        is_played=_kind == PLAYED,
        is_voluntary=_kind.is_in([FORFEIT, BYE, ABSENT]) & ~has_full_score & ~is_allocated,
        is_win=has_full_score & ((_kind != BYE) | (pl.col("points") >= point_system.win)),
        is_black=~pl.col("is_white"),
    ).fill_null(False)
    records = np.zeros(len(sides), SIDE)
    for column in columns:
        records[column.name] = column.to_numpy()
    knockout_progress = np.zeros(entrant_count)
    if schedule.format == "knockout":
        progress = compute_knockout_progress(schedule)
        progress_ranks = progress.select(pl.struct("out_in", "ties_won").rank("dense")).to_series()
        knockout_progress[:] = progress_ranks.to_numpy().max()
        knockout_progress[progress["player"].to_numpy()] = progress_ranks.to_numpy()
    game_counts = np.bincount(sides.drop_nulls("opponent")["player"].to_numpy(), minlength=1)
    return RankingInput(
        sides=records,
        offsets=np.searchsorted(sides["player"].to_numpy(), np.arange(entrant_count + 1)),
        adjustments=np.where(
            _has_entered(schedule), np.array([schedule.adjustments, schedule.board_adjustments]), _UNLISTED_KEY
        ),
        ratings=np.array(schedule.ratings.fill_null(0).to_numpy(), float),
        knockout_progress=knockout_progress,
        win_points=np.array([point_system.win, schedule.boards * board_point_system.win], float),
        draw_points=np.array([point_system.draw, schedule.boards * board_point_system.draw], float),
        performance_margins=fide.compute_performance(np.zeros(101), np.arange(101) / 100),
        last_round=last_round,
        games_per_entrant=last_round if schedule.format == "swiss" else int(game_counts.max()),
        is_swiss=schedule.format == "swiss",
        is_dummy_capped=(schedule.first_date or datetime.date.max) >= _DUMMY_CAP_START_DATE,
    )


def compute_standings(schedule: Schedule, tiebreaks: Sequence[str]) -> pl.DataFrame:
    """Return rank, entrant, points, games, the `get_tiebreak_columns` and board_points, sorted by rank.

    `entrant` indexes `schedule.names`. Entrants whom `tiebreaks` do not separate share a rank. The arbiter's
    adjustments count in an entrant's points, and in nobody's tie-breaks.
    """
    sides = drop_rest_rounds(schedule, list_completed_sides(schedule))
    event = build_ranking_input(schedule, sides, schedule.last_round)
    criteria = get_criteria(schedule, tiebreaks)
    ranks, values = compute_ranks(event, criteria)
    # A direct encounter that is not in the order is shown among those who are level on points, so it comes first.
    names = ["points", "direct_encounter", "board_points", *get_tiebreak_columns([])]
    columns = _map_values_by_name(names, compute_ranks(event, [DEFINITIONS[name].criterion for name in names])[1])
    columns |= _map_values_by_name(tiebreaks, values[len(criteria) - len(tiebreaks) :])
    games = np.bincount(sides.filter(kind=PLAYED)["player"].to_numpy(), minlength=len(ranks))
    table = pl.DataFrame({"rank": ranks, "entrant": np.arange(len(ranks)), "games": games} | columns, nan_to_null=True)
    table = table.filter(_has_entered(schedule)).sort("rank", "entrant")
    return table.select(
        pl.col("rank").rank("min").cast(pl.Int64),
        "entrant",
        "points",
        "games",
        *get_tiebreak_columns(tiebreaks),
        "board_points",
    ).cast({"games": pl.UInt32, "wins": pl.UInt32})


def _map_values_by_name(names: Sequence[str], values: np.ndarray) -> dict[str, np.ndarray]:
    """Return the rows of `values` by `names`. A repeated name keeps its first row."""
    return dict(reversed(list(zip(names, values, strict=True))))

"""Measure the calibration of simulated event probabilities.

    python benchmarks/events.py GAMES...

Each finished round robin or Swiss in the games is simulated from a quarter, a half and three quarters of its rounds.
"""

import logging
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
import polars as pl
import timing

import halfmove
from halfmove.events.pairings import read_pairings
from halfmove.events.probabilities import compute_rank_probabilities
from halfmove.events.schedule import Schedule, build_schedule, build_team_schedule
from halfmove.events.standings import compute_standings
from halfmove.events.tiebreaks import choose_tiebreaks
from halfmove.games.loading import open_games
from halfmove.stats.bootstrap import bootstrap_mean, bootstrap_proportion, choose_clusters

MIN_GAMES = 20
MIN_ROUNDS = 5
MAX_EVENTS_PER_FILE = 120
SIMULATION_BUDGET = 200_000
TOP_RANK_COUNT = 3
PROBABILITY_BIN_EDGES = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9)
BRIER_HEADER = ("Round robins", "Swiss events", "Brier score of the simulation", "Brier score of the current leader")


def iter_finished_schedules(path: str) -> Iterator[Schedule]:
    """Yield the schedules of a sample of the finished individual round robins and Swiss events in `path`."""
    games = halfmove.load(path).drop("origin", "moves", "clocks").collect().with_columns(year=pl.col("date").dt.year())
    events = [
        event_games for event_games in games.partition_by("event", "site", "year") if len(event_games) >= MIN_GAMES
    ]
    for event_games in events[:: 1 + len(events) // MAX_EVENTS_PER_FILE]:
        with suppress(halfmove.HalfmoveError):
            opened_games = open_games(event_games.drop("year"))
            pairings = read_pairings(opened_games)[1]
            schedule = build_schedule(pairings, opened_games.players, None, None)
            is_complete = (
                2 * len(pairings) > 0.85 * len(schedule.names) * (schedule.rounds - 1)
                and schedule.last_round == schedule.rounds
            )
            if (
                is_complete
                and schedule.rounds >= MIN_ROUNDS
                and schedule.format in ("swiss", "round-robin")
                and not build_team_schedule(pairings, None, None)
            ):
                yield schedule


def iter_forecasts(event_index: int, schedule: Schedule) -> Iterator[pl.DataFrame]:
    """Yield the forecast and the outcome for each entrant after each quarter of `schedule`, tagged `event_index`."""
    tiebreaks = choose_tiebreaks(schedule, None)
    final_probabilities = compute_rank_probabilities(schedule, compute_standings(schedule, tiebreaks), tiebreaks, 0)[0]
    for quarter in (1, 2, 3):
        partial_schedule = schedule.truncate_after(schedule.rounds * quarter // 4)
        table = compute_standings(partial_schedule, tiebreaks)
        probabilities = compute_rank_probabilities(partial_schedule, table, tiebreaks, 0, SIMULATION_BUDGET)[0]
        leader_mask = np.isin(
            np.arange(len(final_probabilities)), table.filter(pl.col("points") == pl.max("points"))["entrant"]
        )
        yield pl.DataFrame(
            {
                "event": event_index,
                "format": schedule.format,
                "top_probability": probabilities[:, :TOP_RANK_COUNT].sum(axis=1),
                "top_outcome": final_probabilities[:, :TOP_RANK_COUNT].sum(axis=1),
            }
        ).with_columns(
            first=probabilities[:, 0],
            won=final_probabilities[:, 0],
            leader=leader_mask / leader_mask.sum(),
            quarter=quarter,
        )


def collect_forecasts(paths: Iterable[str]) -> pl.DataFrame:
    """Return the rows of `iter_forecasts` for the finished events in each of `paths`."""
    schedules = (schedule for path in paths for schedule in iter_finished_schedules(path))
    return pl.concat(
        frame for event_index, schedule in enumerate(schedules) for frame in iter_forecasts(event_index, schedule)
    )


def iter_calibration_rows(forecasts: pl.DataFrame, predicted_column: str, observed_column: str) -> Iterator[list[str]]:
    """Yield the means of `predicted_column` and `observed_column`, and the row count, for each bin of `forecasts`."""
    bin_index = pl.lit(pl.Series(PROBABILITY_BIN_EDGES)).search_sorted(pl.col(predicted_column))
    for _, bin_rows in forecasts.sort(predicted_column).group_by(bin_index=bin_index, maintain_order=True):
        observed = bootstrap_proportion(bin_rows[observed_column].to_numpy(), choose_clusters(bin_rows))
        predicted = bin_rows[predicted_column].to_numpy().mean()
        yield [f"{predicted:.1%}", timing.format_cell(observed, ".1%"), f"{len(bin_rows):,}"]


def build_brier_row(forecasts: pl.DataFrame) -> list[str]:
    """Return the cells of BRIER_HEADER for `forecasts`: the event counts, and the Brier scores for first place."""
    formats = forecasts.unique("event")["format"]
    squared_errors = (pl.col("first", "leader") - pl.col("won")).pow(2).sum()
    brier = forecasts.group_by("event", "quarter", maintain_order=True).agg(squared_errors)
    scores = (bootstrap_mean(brier[name].to_numpy(), choose_clusters(brier)) for name in ("first", "leader"))
    return [
        *(str((formats == name).sum()) for name in ("round-robin", "swiss")),
        *(timing.format_cell(score, ".3f") for score in scores),
    ]


def main(paths: list[str]) -> None:
    """Print the calibration tables and the Brier scores of the events in `paths`."""
    forecasts = collect_forecasts(paths)
    for title, *columns in (
        ("first place", "first", "won"),
        (f"the top {TOP_RANK_COUNT}", "top_probability", "top_outcome"),
    ):
        header = [f"Probability of {title}", "Observed frequency", "Forecasts"]
        timing.print_table(header, iter_calibration_rows(forecasts, *columns))
    timing.print_table(BRIER_HEADER, [build_brier_row(forecasts)])


if __name__ == "__main__":
    logging.disable()
    main(sys.argv[1:])

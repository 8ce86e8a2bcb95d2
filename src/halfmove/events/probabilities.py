"""Final-rank probabilities of each entrant: currently, after each earlier round, and given the next result."""

import numpy as np
import polars as pl

from halfmove.events.pairings import PENDING
from halfmove.events.schedule import Schedule
from halfmove.events.simulation import DEFAULT_GAME_BUDGET, SimulationRuns, simulate_event
from halfmove.events.standings import compute_standings
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.progress import iter_with_progress

MAX_RANKS = 200
_MAX_PLOTTED_ROUNDS = 20
_MIN_CONDITIONAL_RUNS = 50
NEXT_ROUND_SCHEMA = pl.Schema(
    {"player": pl.String(), "opponent": pl.String()}
    | dict.fromkeys(("p_first", "if_win", "if_draw", "if_loss"), pl.Float64())
)


def compute_rank_probabilities(
    schedule: Schedule, table: pl.DataFrame, tiebreaks: list[str], seed: int, game_budget: int = DEFAULT_GAME_BUDGET
) -> tuple[FloatArray, SimulationRuns | None]:
    """Return the probabilities of the first MAX_RANKS ranks in `schedule`, [entrant, rank], and the runs.

    `table` is the standings by `tiebreaks`. About `game_budget` games are simulated from `seed`. A finished event has
    no runs, and its tied entrants share their ranks equally.
    """
    entrant_count = len(schedule.names)
    rank_count = min(entrant_count, MAX_RANKS)
    if schedule.is_finished:
        probabilities = np.zeros((entrant_count, rank_count))
        (entrants, ranks, tie_sizes) = table.select("entrant", "rank", pl.len().over("rank")).to_numpy().T
        rank_numbers = np.arange(1, rank_count + 1)
        probabilities[entrants] = (
            (ranks[:, None] <= rank_numbers) & (rank_numbers < (ranks + tie_sizes)[:, None])
        ) / tie_sizes[:, None]
        return probabilities, None
    runs = simulate_event(schedule, tiebreaks, seed, game_budget)
    cells = (np.arange(entrant_count) * (rank_count + 1) + runs.ranks.clip(max=rank_count)).ravel()
    return np.bincount(cells, minlength=entrant_count * (rank_count + 1)).reshape(entrant_count, -1)[
        :, :rank_count
    ] / len(runs.ranks), runs


def compute_win_history(
    schedule: Schedule, tiebreaks: list[str], current_probabilities: FloatArray, seed: int
) -> pl.DataFrame:
    """Return `round`, `player` and `p_first` for `schedule`, each using only the results up to that round.

    Earlier rounds are simulated with `tiebreaks` and `seed`, and subsampled in a long event. The last round takes
    `current_probabilities`.
    """
    rounds = np.unique([0, *schedule.pairings["round"].filter(schedule.pairings["round"] < schedule.last_round)])
    rounds = rounds[rounds < schedule.last_round][:: 1 + len(rounds) // _MAX_PLOTTED_ROUNDS].tolist()
    snapshots = (schedule.truncate_after(number) for number in iter_with_progress("Simulating", rounds))
    win_probabilities = [
        compute_rank_probabilities(
            snapshot, compute_standings(snapshot, tiebreaks), tiebreaks, seed, DEFAULT_GAME_BUDGET // 3
        )[0][:, 0]
        for snapshot in snapshots
    ]
    return pl.concat(
        pl.DataFrame({"round": number, "player": schedule.names, "p_first": probabilities})
        for number, probabilities in zip(
            [*rounds, schedule.last_round], [*win_probabilities, current_probabilities], strict=True
        )
    )


def compute_next_round_outlook(schedule: Schedule, runs: SimulationRuns | None) -> pl.DataFrame:
    """Return each entrant's probability of winning `schedule` in `runs`, given each result of the next game.

    The columns are NEXT_ROUND_SCHEMA. The opponent is null if the pairing is not yet known.
    """
    if runs is None:
        return NEXT_ROUND_SCHEMA.to_frame()
    pending = schedule.sides.filter(kind=PENDING).unique("player", keep="first").drop_nulls("row")
    opponents = schedule.names.clear(len(schedule.names)).scatter(
        pending["player"], schedule.names.gather(pending["opponent"])
    )
    is_winner = runs.ranks == 0
    columns = [schedule.names, opponents, (runs.ranks == 0).mean(axis=0)]
    for score in 1, 0.5, 0:
        has_result = runs.next_scores == score
        counts = has_result.sum(axis=0)
        columns.append(
            np.where(counts >= _MIN_CONDITIONAL_RUNS, (is_winner & has_result).sum(axis=0) / counts.clip(1), np.nan)
        )
    table = pl.DataFrame(dict(zip(NEXT_ROUND_SCHEMA, columns, strict=True)), NEXT_ROUND_SCHEMA, nan_to_null=True)
    return table.filter(pl.col("p_first") > 0).sort("p_first", descending=True, maintain_order=True)

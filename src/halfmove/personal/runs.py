"""A player's best and worst runs, with p-values corrected for the search over all runs."""

from contextlib import suppress
from dataclasses import replace

import polars as pl

from halfmove.odds.curve import Curve
from halfmove.odds.defaults import find_main_scale
from halfmove.odds.runs import phrases as words
from halfmove.odds.runs.monte_carlo import SimulationBudget
from halfmove.odds.runs.null_model import NullModel, add_persistent_error
from halfmove.odds.runs.result import Run
from halfmove.odds.runs.search import find_runs
from halfmove.odds.variance_components import estimate_variation
from halfmove.personal.contrasts import is_significant
from halfmove.personal.finding import Finding, Verdict
from halfmove.personal.record import PlayerRecord
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.executors import create_thread_executor
from halfmove.stats.intervals import Estimate, clip_interval, compute_normal_interval

MAX_SHOWN_RUNS = 3  # of each kind
_SIMULATION_BUDGET = SimulationBudget(target_hits=100, max_replays=4_000, max_games=2_000_000)
_KINDS = ("best", "worst")


def find_extreme_runs(record: PlayerRecord, seed: int) -> Finding:
    """Find the best and worst runs of `record`, and estimate their rarity by simulation with `seed`.

    The table has group, kind, first_date, last_date, games, score, expected, p and p_error. p is the probability of an
    equally surprising run anywhere in these games, allowing for form and persistent rating error.
    """
    curve = add_persistent_error(
        replace(_build_curve_with_form(record, seed), scale=find_main_scale(record.selected_games)), record.schedule
    )
    with create_thread_executor() as workers:
        results = workers.map(
            lambda kind: find_runs(
                record.schedule, curve, MAX_SHOWN_RUNS, seed, kind == "worst", budget=_SIMULATION_BUDGET
            ),
            _KINDS,
        )
        runs_by_kind = {kind: kind_runs for kind, kind_runs in zip(_KINDS, results, strict=True) if kind_runs}
    if not runs_by_kind:
        raise TooFewGamesError("no run of these games departs from what the ratings expected")
    named_runs = [
        (f"{words.format_score(run)}, {words.format_dates(run)}", kind, run)
        for kind, kind_runs in runs_by_kind.items()
        for run in kind_runs
    ]
    table = pl.DataFrame([_build_run_row(*named_run) for named_run in named_runs])
    members = pl.concat(
        pl.DataFrame({"group": name, "row": pl.Series(run.rows, dtype=pl.UInt32)}) for name, _, run in named_runs
    )
    text = " ".join(_describe_run(kind, kind_runs[0]) for kind, kind_runs in runs_by_kind.items())
    p_value = min(
        (_get_p_value(kind_runs[0]) for kind_runs in runs_by_kind.values()), key=lambda estimate: estimate.value
    )
    verdict: Verdict = "stands out" if is_significant(p_value.value, len(_KINDS)) else "within chance"
    return Finding("runs", verdict, text, p_value, table, record.list_games(members))


def _build_curve_with_form(record: PlayerRecord, seed: int) -> NullModel:
    """Return the curve of `record` with its daily form estimated using `seed`, and at least the default.

    One player's estimate is noisy, and an underestimate would exaggerate the rarity of every run.
    """
    curve = record.fitted_curve
    with suppress(TooFewGamesError):
        form = estimate_variation(record.rated_games, Curve(curve.s, curve.k), seed).form.value
        return replace(curve, form=max(form, curve.form))
    return curve


def _build_run_row(name: str, kind: str, run: Run) -> dict[str, object]:
    """Return the table row of `run`, labelled with `name` and `kind`."""
    return {
        "group": name,
        "kind": kind,
        "first_date": run.first_date,
        "last_date": run.last_date,
        "games": run.games,
        "score": run.score,
        "expected": run.expected,
        "p": run.anywhere_with_form.p,
        "p_error": run.anywhere_with_form.error,
    }


def _get_p_value(run: Run) -> Estimate:
    """Return the p-value of `run`, with the 95% interval of its simulation error."""
    return clip_interval(compute_normal_interval(run.anywhere_with_form.p, run.anywhere_with_form.error), 1)


def _describe_run(kind: str, run: Run) -> str:
    """Return a sentence on `run`, whose `kind` is best or worst."""
    p_value = _get_p_value(run)
    interval = f" (95% interval {p_value.low:.0%} to {p_value.high:.0%})" if 0.1 <= p_value.value <= 0.99 else ""
    return (
        f"Your {kind} run is {words.format_score(run)}, where {run.expected:.1f} was expected; chance gives one as "
        f"surprising {words.format_frequency(run.anywhere_with_form)} of your games{interval}."
    )

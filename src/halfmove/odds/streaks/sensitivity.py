"""The report's streak study: the runs in the games, and the sensitivity of one example to the assumptions."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import polars as pl

from halfmove.games.activity import find_owner
from halfmove.games.collection import Games
from halfmove.games.filters import is_studied
from halfmove.odds.curve import Curve
from halfmove.odds.defaults import DEFAULT_RATING_ERRORS, Pool, cap_rating_error, find_main_pool
from halfmove.odds.rating_gap.model import fit_checked_curve
from halfmove.odds.runs.null_model import MAX_GAMES_TO_FIT, is_scheduled
from halfmove.odds.runs.result import FieldRuns, PlayerRuns
from halfmove.odds.runs.search import find_field_runs, find_player_runs
from halfmove.odds.streaks.independent_games import Window, compute_log_p_at_least, compute_waiting_times
from halfmove.odds.streaks.random_effects import MAX_GAMES_A_DAY, compute_odds_with_form
from halfmove.odds.variance_components import Variation, estimate_variation
from halfmove.render.result import Result
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.text import SCALE_NAMES

EXAMPLE_GAMES = 46
EXAMPLE_DROPPED = 1
EXAMPLE_GAP = 350
EXAMPLE_CAREER_GAMES = 3500
_SAMPLE_MULTIPLIER = 0.1  # it leaves an error of about 2%, in figures that differ a thousandfold
ASSUMED_CURVE = Curve(400, 2)
PARAMETER_GRIDS = {
    "s": (300, 400, 500, 650, 800, 1000, 1200),
    "k": (0.05, 0.25, 0.5, 1, 1.5, 2, 2.5),
    "gap": (200, 250, 300, 350, 400, 500, 600),
}


class Scenario(NamedTuple):
    """The example's log10 probability under one set of assumptions, in one window and anywhere in the career."""

    assuming: str
    log10_at_least: float
    log10_anywhere: float
    relative_error: float = 0.0  # of the second, where it is simulated


@dataclass(frozen=True)
class StreakStudy(Result):
    """`sensitivity` has the example's `chance` anywhere, for each `curve` as one `setting` takes each `value`."""

    runs: PlayerRuns | FieldRuns
    variation: Variation | None
    games_a_day: int
    scenarios: tuple[Scenario, ...]
    sensitivity: pl.DataFrame
    notes: tuple[str, ...]  # on what the games could not support


def evaluate_streaks(games: Games) -> StreakStudy:
    """Find the runs in `games`, estimate form, and compute the example streak's odds under several assumptions."""
    # The opponents in one player's archive are seen too seldom to be ranked.
    owner = find_owner(games.history, is_scheduled())
    fitted_curve = None
    variation = None
    notes = []
    usable_count = games.history.select(is_studied().sum()).item()
    if usable_count > MAX_GAMES_TO_FIT:
        notes.append(
            f"The runs’ curve is fitted on a random {MAX_GAMES_TO_FIT:,} of the {usable_count:,} usable games."
        )
    try:
        fitted_curve = fit_checked_curve(games.history)
        variation = estimate_variation(games.history, fitted_curve)
    except TooFewGamesError as error:
        notes.append(
            f"{error}" if fitted_curve else f"No curve is fitted to these games, so form is not measured. {error}"
        )
    runs = (find_field_runs if owner is None else partial(find_player_runs, player=games.players[owner]))(
        games, form=variation
    )
    curves = {"Assumed curve": ASSUMED_CURVE} | ({"Fitted curve": fitted_curve} if fitted_curve else {})
    scenarios = [
        Scenario(f"{name}: {_format_curve(curve)}", *_compute_log10_probabilities(curve, EXAMPLE_GAP))
        for name, curve in curves.items()
    ]
    games_per_day = min(variation.games_a_day, MAX_GAMES_A_DAY) if variation else 1
    try:
        for scenario in _iter_random_effect_scenarios(
            fitted_curve, variation, games_per_day, find_main_pool(games.history)
        ):
            scenarios.append(scenario)
    except HalfmoveError as scenario_error:
        notes.append(str(scenario_error))
    return StreakStudy(runs, variation, games_per_day, tuple(scenarios), _tabulate_sensitivity(curves), tuple(notes))


def _iter_random_effect_scenarios(
    fitted_curve: Curve | None, variation: Variation | None, games_per_day: int, pool: Pool
) -> Iterator[Scenario]:
    """Yield the scenarios with rating error, on `fitted_curve` or else the default curve of `pool`.

    The random effects come from `variation`, with days of `games_per_day` games, or else from the scale's defaults.
    """
    curve = fitted_curve or pool.default_curve
    scale_name = SCALE_NAMES[pool.scale]
    curve_label = (
        "Fitted" if fitted_curve else f"Default {scale_name} {pool.curve_speed} curve ({_format_curve(curve)})"
    )
    cases = {f"usual for {scale_name} ratings": (DEFAULT_RATING_ERRORS[pool.scale].fixed_rating, 0.0)}
    if variation:
        errors = variation.rating_error
        forms = variation.form
        cases = {"as measured": (errors.value, forms.value), "upper limits": (errors.high, forms.high)}
    for name, (error, form) in cases.items():
        error = cap_rating_error(error, curve)
        odds = compute_odds_with_form(
            EXAMPLE_GAMES,
            EXAMPLE_DROPPED,
            EXAMPLE_GAP,
            curve,
            form,
            games_per_day,
            EXAMPLE_CAREER_GAMES,
            rating_error=error,
            sample_multiplier=_SAMPLE_MULTIPLIER,
        )
        effects = f"rating error\u00a0of\u00a0{error:.0f}" + f" and form\u00a0of\u00a0{form:.0f}" * bool(variation)
        relative_error = odds.p_anywhere_error / max(odds.p_anywhere, 1e-300)
        yield Scenario(
            f"{curve_label}, with {effects} ({name})", odds.log10_at_least, odds.log10_anywhere, relative_error
        )


def _tabulate_sensitivity(curves: dict[str, Curve]) -> pl.DataFrame:
    """Tabulate the example's career probability for each of `curves`, varying one parameter at a time."""
    rows = []
    for (name, curve), (setting, values) in itertools.product(curves.items(), PARAMETER_GRIDS.items()):
        for value in values:
            s, k, gap = {"s": curve.s, "k": curve.k, "gap": EXAMPLE_GAP, setting: value}.values()
            rows.append(
                (name, setting, float(value), 10 ** max(_compute_log10_probabilities(Curve(s, k), gap)[1], -300))
            )
    return pl.DataFrame(rows, ["curve", "setting", "value", "chance"], orient="row")


def _compute_log10_probabilities(curve: Curve, gap: float) -> tuple[float, float]:
    """Return the example's log10 probabilities on `curve` at `gap`, in one window and anywhere in the career."""
    window = Window(EXAMPLE_GAMES, EXAMPLE_DROPPED, tuple(curve.probabilities(gap)))
    (wait,) = compute_waiting_times(window)  # so short a window is always exact
    return compute_log_p_at_least(window) / math.log(10), wait.compute_log_probability(EXAMPLE_CAREER_GAMES) / math.log(
        10
    )


def _format_curve(curve: Curve) -> str:
    """Format s and k of `curve`, with non-breaking spaces."""
    return f"s = {curve.s:,.0f}, k = {curve.k:.2g}".replace(" ", "\u00a0")

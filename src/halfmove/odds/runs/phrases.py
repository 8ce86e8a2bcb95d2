"""Text for runs. It states their rarity under the assumptions, and never a cause."""

import math
from collections.abc import Iterable

from halfmove.odds.persistent_error import ERROR_BLOCK_GAMES
from halfmove.odds.runs.monte_carlo import Rarity
from halfmove.odds.runs.null_model import NullModel
from halfmove.odds.runs.result import LONG_RUN_GAMES, Run
from halfmove.runtime.text import SCALE_NAMES

_CAUTION = (
    "These figures say how rare a run is under the assumptions, and nothing about its cause. A rare run most often "
    "means that the assumptions fail: a rating that lags behind an improving, new or returning player, or form that "
    "swings more or lasts longer than assumed."
)
_LONG_RUN_CAUTION = (
    "A run of hundreds of games is no streak: it shows a lasting difference between the rating and these results, as "
    "when a rating is earned mostly in other games, or the games were picked, as analysed ones are."
)


def format_probability(log10_probability: float) -> str:
    """Format the probability 10^`log10_probability` to two significant figures, however small it is."""
    if log10_probability >= -3:
        return f"{10**log10_probability:#.2g}"
    mantissa, carry = f"{10 ** (log10_probability % 1):.1e}".split("e")
    return f"{mantissa}e{math.floor(log10_probability) + int(carry)}"


def format_rarity(value: Rarity) -> str:
    """Format the p-value `value` for a table, with its relative error and a mark for its method."""
    if value.method == "bound":
        return f"< {format_probability(math.log10(min(1.0, value.p + 2 * value.error)))}"
    if value.p > 0.99:
        return "> 0.99"
    error = f" ±{max(value.error / value.p, 0.01):.0%}"
    return f"{format_probability(math.log10(value.p))}{error}{'*' if value.method == 'importance sampling' else ''}"


def format_frequency(value: Rarity) -> str:
    """Format the p-value `value` for a sentence, as in "in about 1 of 2,400 replays"."""
    if value.p > 0.99:
        return "in nearly all replays"
    if value.p >= 0.1:
        return f"in about {value.p:.0%} of replays"
    count = f"{float(f'{1 / value.p:.2g}'):,.0f}" if value.p > 1e-9 else f"10^{math.floor(-math.log10(value.p))}"
    return f"in {'fewer than' if value.method == 'bound' else 'about'} 1 of {count} replays"


def format_score(run: Run) -> str:
    """Format the score of `run` as points/games."""
    return f"{run.score:g}/{run.games}"


def format_dates(run: Run) -> str:
    """Format the date or date range of `run`, or return "undated"."""
    if run.first_date is None:
        return "undated"
    return str(run.first_date) if run.first_date == run.last_date else f"{run.first_date} to {run.last_date}"


def describe_assumptions(model: NullModel) -> str:
    """Return the assumptions of `model` as sentences."""
    curve = f"s = {model.s:,.0f} and k = {model.k:.2f}"
    default_name = f"default {model.speed}" if model.speed else "default"
    curve = {
        "fitted": f"these games' fitted curve ({curve}, White's edge {model.white_edge:.0f} points, draws by level)",
        "given": f"the given curve ({curve})",
        "default": f"the {default_name} curve ({curve}), since these games are too few to fit one",
    }[model.curve_from]
    origins = {"estimated": "measured on these games", "given": "given", "default": "usual for such ratings"}
    error = f"{model.rating_error:.0f} points over {ERROR_BLOCK_GAMES} games ({origins[model.rating_error_from]})"
    form = "none, as the games are too few to measure it"
    if model.form_from != "unknown":
        form = f"{model.form:.0f} points ({origins[model.form_from]})"
    return (
        f"Each game's chances come from the {SCALE_NAMES[model.scale]} ratings before it and {curve}. Those ratings "
        "follow earlier results, which corrects some or all of their error. The realistic figures take the error that "
        f"stays uncorrected as {error}, and day-to-day form as {form}."
    )


def describe_rating_change(run: Run) -> str:
    """Describe how the rating changed during `run`, and the effect on its expected score."""
    if run.first_rating == run.last_rating and math.isclose(run.expected, run.expected_at_first_rating):
        return f"The rating stayed at {run.first_rating} during the run."
    return (
        f"The rating went from {run.first_rating} to {run.last_rating} during the run, and the expected "
        f"{run.expected:.1f} follows it. Had it stood still, {run.expected_at_first_rating:.1f} would be expected."
    )


def format_caution(runs: Iterable[Run]) -> str:
    """Return the caveat on interpreting `runs`, extended if one is longer than LONG_RUN_GAMES."""
    return f"{_CAUTION} {_LONG_RUN_CAUTION}" if any(run.games > LONG_RUN_GAMES for run in runs) else _CAUTION

"""Formatting of numbers, intervals and dates for all studies."""

import datetime

from halfmove.runtime.text import format_count
from halfmove.stats.intervals import Estimate
from halfmove.stats.splits import Period


def format_number(value: float, spec: str) -> str:
    """Return `value` in the format `spec`, with a Unicode minus sign."""
    return format(value, spec).replace("-", "−")


def format_percent(probability: float) -> str:
    """Return `probability` as a whole percentage, or as 'under 1%' or 'over 99%' near the extremes."""
    return "under 1%" if probability < 0.005 else "over 99%" if 0.995 <= probability < 1 else f"{probability:.0%}"


def format_range(low: float, high: float, spec: str) -> str:
    """Return '`low` to `high`' in the format `spec`, with more decimals if the bounds would look equal."""
    spec = _increase_precision(low, high, spec)
    return f"{format_number(low, spec)} to {format_number(high, spec)}"


def format_estimate_parts(estimate: Estimate, spec: str) -> tuple[str, str]:
    """Return the value and the interval of `estimate` in the format `spec`: '0.012' and '0.010 to 0.014'."""
    spec = _increase_precision(estimate.low, estimate.high, spec)
    return format_number(estimate.value, spec), format_range(estimate.low, estimate.high, spec)


def format_estimate(estimate: Estimate, spec: str) -> str:
    """Return `estimate` in the format `spec` for a sentence: '0.012 (95% interval 0.010 to 0.014)'."""
    return "{} (95% interval {})".format(*format_estimate_parts(estimate, spec))


def describe_gain_direction(gain: Estimate) -> str:
    """Return 'better than', 'worse than' or 'not clearly different from', by the sign of the interval of `gain`."""
    return "better than" if gain.low > 0 else "worse than" if gain.high < 0 else "not clearly different from"


def describe_gain(gain: Estimate, baseline: str, spec: str, measure: str = "log loss") -> str:
    """Return a phrase for `gain` over `baseline` in the metric `measure`, in the number format `spec`.

    It follows 'it is', as in 'worse than Elo, by 0.012 (95% interval 0.010 to 0.014) in log loss'.
    """
    verdict, magnitude, spec = _classify_gain(gain, spec)
    if verdict is None:
        return f"{describe_gain_direction(gain)} {baseline}: {_format_inconclusive_gain(gain, spec)} in {measure}"
    return f"{describe_gain_direction(gain)} {baseline}, by {format_estimate(magnitude, spec)} in {measure}"


def format_gain_parts(gain: Estimate, spec: str) -> tuple[str, str]:
    """Return the text and the detail of a table cell for `gain`, in the number format `spec`.

    Examples are 'worse by 0.012' with '0.010 to 0.014', and 'cannot tell' with '0.002 worse to 0.005 better'.
    """
    verdict, magnitude, spec = _classify_gain(gain, spec)
    if verdict is None:
        return "cannot tell", _format_inconclusive_gain(gain, spec)
    return f"{verdict} by {magnitude.value:{spec}}", format_range(magnitude.low, magnitude.high, spec)


def format_gain_headline(gain: Estimate, baseline: str, spec: str) -> tuple[str, str, str]:
    """Return the value, label and detail of a headline for `gain` over `baseline`, in the number format `spec`.

    An example is '0.012', 'Worse than Elo', '0.010 to 0.014'.
    """
    verdict, magnitude, spec = _classify_gain(gain, spec)
    if verdict is None:
        return "Cannot tell", f"Against {baseline}", _format_inconclusive_gain(gain, spec)
    return (
        format(magnitude.value, spec),
        f"{verdict.capitalize()} than {baseline}",
        format_range(magnitude.low, magnitude.high, spec),
    )


def describe_resampling(unit: str) -> str:
    """Return a sentence that explains intervals whose bootstrap clusters are of `unit`, such as "day"."""
    if unit == "player":
        return "The 95% intervals allow for the same players appearing in many games."
    return f"The 95% intervals resample {'single game' if unit == 'row' else f'whole {unit}'}s."


def describe_period(period: Period) -> str:
    """Return `period` as a phrase such as '2,000 games, played from 3 May 2023 to 9 May 2023'."""
    date_phrase = f", played {format_date_range(period.first, period.last)}" if period.first and period.last else ""
    return format_count(period.games, "game") + date_phrase


def format_date(date: datetime.date) -> str:
    """Return `date` in the form '3 May 2023'."""
    return f"{date.day} {date:%B %Y}"


def format_date_range(first_date: datetime.date, last_date: datetime.date) -> str:
    """Return 'from 3 May 2023 to 9 May 2023' for `first_date` and `last_date`, or 'on 3 May 2023' if they are equal."""
    return (
        f"on {format_date(first_date)}"
        if first_date == last_date
        else f"from {format_date(first_date)} to {format_date(last_date)}"
    )


def format_clock(seconds: float | None) -> str:
    """Return `seconds` as '1:02:03', '2:03' or '0:03.4', or an empty string for None."""
    if seconds is None:
        return ""
    minutes, remaining_seconds = divmod(int(seconds), 60)
    if seconds < 10 and round(seconds, 1) % 1:
        return f"0:{seconds:04.1f}"
    return (
        f"{minutes // 60}:{minutes % 60:02}:{remaining_seconds:02}"
        if minutes >= 60
        else f"{minutes}:{remaining_seconds:02}"
    )


def _classify_gain(gain: Estimate, spec: str) -> tuple[str | None, Estimate, str]:
    """Return a verdict, `gain` (negated if "worse"), and the format `spec` without its sign.

    The verdict is "better", "worse", or None if the interval contains 0. The format gains up to two decimals where the
    bounds would otherwise look equal.
    """
    spec = _increase_precision(gain.low, gain.high, spec.removeprefix("+"))
    if gain.high < 0:
        return "worse", Estimate(-gain.value, -gain.high, -gain.low), spec
    return "better" if gain.low > 0 else None, gain, spec


def _format_inconclusive_gain(gain: Estimate, spec: str) -> str:
    """Return the interval of `gain`, which contains 0, as '0.002 worse to 0.005 better' in the format `spec`."""
    return f"{abs(gain.low):{spec}} worse to {abs(gain.high):{spec}} better"


def _increase_precision(low: float, high: float, spec: str) -> str:
    """Return `spec` with up to two more decimals if that is needed to format `low` and `high` differently."""
    prefix, point, suffix = spec.partition(".")
    candidate_specs = (
        [f"{prefix}.{int(suffix[0]) + extra_digits}{suffix[1:]}" for extra_digits in range(3)] if point else []
    )
    return next((candidate for candidate in candidate_specs if format(low, candidate) != format(high, candidate)), spec)

"""Blocks that disclose that a study used a sample, and estimate the resulting loss."""

from collections.abc import Iterator, Sequence

from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Note
from halfmove.render.charts import Field
from halfmove.render.phrases import describe_gain
from halfmove.stats.learning_curves import LearningPoint


def build_sample_note(used_count: int, available_count: int, noun: str) -> Iterator[Block]:
    """Yield a note if `used_count` is less than `available_count`. The plural `noun` names what was sampled."""
    if used_count < available_count:
        yield Note(
            f"This uses a random {used_count:,} of the {available_count:,} {noun}. Every game still counts as history."
        )


def build_learning_curve_chart(curve: Sequence[LearningPoint]) -> Iterator[Block]:
    """Yield a chart of the excess log loss at each point of `curve`, unless that is empty."""
    if curve:
        costs = {f"{point.games:,} games": point.cost for point in curve}
        cost = Field("cost", "Log loss above that of the largest sample", ".4f")
        plot = charts.build_estimate_plot(costs, Field("fitted_on", "Fitted on"), cost, reference=0)
        yield Chart("learning_curve", "The learning curve: what sampling costs", describe_sampling_cost(curve), plot)


def describe_sampling_cost(curve: Sequence[LearningPoint]) -> str:
    """Return two sentences on whether more games would help, judged from the three points of `curve`."""
    smallest, middle, largest = curve
    last_gain = middle.cost
    previous_gain = smallest.cost.value - middle.cost.value
    if last_gain.low <= 0:
        verdict = "That is no clear gain, so more games are unlikely to help"
    elif last_gain.value < previous_gain:
        verdict = (
            f"The step before it gained {previous_gain:.4f}, so four times as many again should gain less than either"
        )
    else:
        verdict = "The curve is not flattening, so more games would help"
    comparison = describe_gain(last_gain, f"fitting on {middle.games:,}", ".4f")
    return f"Fitting on {largest.games:,} games is {comparison}. {verdict}."

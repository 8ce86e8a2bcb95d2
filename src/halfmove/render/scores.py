"""The blocks with which every study reports a model's scores."""

from collections.abc import Iterator, Mapping

import polars as pl

from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, View
from halfmove.render.charts import Field, Plot
from halfmove.render.phrases import describe_resampling
from halfmove.render.result import build_view
from halfmove.render.tables import Gain, Header, Table
from halfmove.stats.metrics import Comparison

_MIN_GAMES_FOR_POINT = 20


def build_comparison_blocks(comparison: Comparison, caption: str = "") -> list[Block]:
    """Return the chart `gains` and the tables `scores` (with `caption`) and `other_scores` for `comparison`."""
    scores = comparison.scores.items()
    gains = comparison.gains
    loss_header: Header = ["Forecast", ("Log loss", ".4f"), ("The model against it", ".4f", "gain")]
    loss_rows = [(name, metrics.log_loss, Gain(gains[name]) if name in gains else None) for name, metrics in scores]
    other_header: Header = ["Forecast", ("Brier score", ".4f"), ("Accuracy", ".1%"), ("Calibration error", ".1%")]
    other_rows = [(name, metrics.brier, metrics.accuracy, metrics.calibration_error) for name, metrics in scores]
    caption = f"{caption} {describe_resampling(comparison.resampled_by)}".strip()
    return [
        *_build_gains_chart(comparison),
        Table("scores", "The model beside its baselines", loss_header, loss_rows, caption),
        Table("other_scores", "By other measures", other_header, other_rows),
    ]


def build_calibration_chart(bins: pl.DataFrame) -> Iterator[Block]:
    """Yield a reliability diagram of the calibration `bins` with a series per outcome, if any bin has enough games."""
    bins = bins.filter(pl.col("count") >= _MIN_GAMES_FOR_POINT).rename({"count": "games"})
    if bins.height:
        diagonal = pl.DataFrame({"predicted": [0.0, 1.0], "observed": [0.0, 1.0]})
        x = Field("predicted", "Forecast chance", ".1%", (0, 1))
        y = Field("observed", "Happened", ".1%", (0, 1))
        caption = "Games are grouped by the chance that the model gave. A true forecast lies on the dashed line."
        plot = charts.build_fit_plot(bins, diagonal, x, y, "outcome")
        yield Chart("calibration", "Does 70% mean 70%?", caption, plot)


def build_probability_plot(probabilities: Mapping[str, float], coloured: bool = False) -> Plot:
    """Return a bar for each outcome in `probabilities`, each in its own colour if `coloured`."""
    table = pl.DataFrame({"outcome": list(probabilities), "chance": list(probabilities.values())})
    return charts.build_bar_plot(table, Field("outcome", "Outcome"), Field("chance", "Chance", ".1%"), coloured)


def _build_gains_chart(comparison: Comparison) -> Iterator[Block]:
    """Yield a chart of the model's gain over each baseline in `comparison`, if it has any."""
    if comparison.gains:
        gain = Field("gain", "Log loss: worse (−) or better (+) by", ".4f")
        plot = charts.build_estimate_plot(comparison.gains, Field("baseline", "Baseline"), gain, 0)
        caption = "On the same games, with 95% intervals. To the right of the dashed line, the model is better."
        yield Chart("gains", "The model against each baseline", caption, plot)


@build_view.register
def _build_comparison_view(comparison: Comparison) -> View:
    """Return the view of a standalone `comparison`."""
    finding = f"Scored on {comparison.model.count:,} rows."
    return View("The model beside its baselines", finding, build_comparison_blocks(comparison))

"""The base class of results. A study only registers the function that builds its result's view."""

from functools import singledispatch

import polars as pl
lazy import altair

from halfmove.render.blocks import Chart, View
from halfmove.render.tables import Table
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath
lazy from halfmove.render.notebook import render_notebook_html
lazy from halfmove.render.pictures import save_view


@singledispatch
def build_view(result: object) -> View:
    """Return the finding and blocks of `result`. Each study registers its own with `@build_view.register`."""
    raise HalfmoveError(f"A {type(result).__name__} is not one of halfmove's results. Give what a study returned.")


class Result:
    """The base class of results, which display in a notebook and expose their tables and charts by name.

    Attributes:
        tables: Each table of the result by name, as a Polars frame of unrounded values.
        charts: Each chart of the result by name, as an Altair chart.
    """

    @property
    def tables(self) -> dict[str, pl.DataFrame]:
        """Return each table by name, as a Polars frame of unrounded values."""
        return {name: block.frame for name, block in build_view(self).iter_named_blocks() if isinstance(block, Table)}

    @property
    def charts(self) -> dict[str, altair.LayerChart]:
        """Return each chart by name, as an Altair chart that can be restyled or saved."""
        chart_blocks = {name: block for name, block in build_view(self).iter_named_blocks() if isinstance(block, Chart)}
        return {
            name: altair.LayerChart.from_dict(chart.plot.build_standalone_spec(chart.title))
            for name, chart in chart_blocks.items()
        }

    def _repr_html_(self) -> str:
        """Return the HTML that a notebook displays."""
        return render_notebook_html(build_view(self))


def draw(result: Result, output: StrPath) -> None:
    """Save a result as a PNG image, an SVG image or an offline HTML page.

    An image holds the result's charts, or its text if it has none. A page holds everything, and the page of `live.show`
    has an interactive board.

    Args:
        result: A result that a halfmove study returned.
        output: The file to write. Its suffix, .png, .svg or .html, selects the format.

    Returns:
        None. The file is written atomically.

    Raises:
        HalfmoveError: If `result` is not a halfmove result, or `output` is unwritable or has another suffix.

    Example:
        >>> from pathlib import Path
        >>> halfmove.draw(halfmove.info(games), "info.html")
        >>> Path("info.html").read_text(encoding="utf-8").startswith("<!doctype html>")
        True
    """
    save_view(build_view(result), expand_path(output))

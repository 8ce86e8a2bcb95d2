import datetime
from dataclasses import dataclass

import polars as pl
import pytest
import vl_convert

from halfmove import Estimate, HalfmoveError, draw
from halfmove.render import charts
from halfmove.render.blocks import Chart, Figure, Headlines, Note, Section, Tokens, View
from halfmove.render.charts import Field
from halfmove.render.page import format_csv, render_page
from halfmove.render.result import Result, build_view
from halfmove.render.tables import Gain, Number, Table
from halfmove.render.text import print_view

NAME = "<b>Ann\x1b[31m"
SCORES = Table(
    "scores",
    "Scores",
    ["Player", "Games", ("Log loss", ".3f"), ("Against Elo", ".2f", "gain"), "Other"],
    [
        (NAME, 1200, Estimate(0.81234, 0.8, 0.83), Gain(Estimate(-0.2, -0.3, -0.1)), Number(0.25, ".0%")),
        ("Bo", 7, None, None, Number(-3, "+.0f")),
    ],
)
BARS = Chart("games", "Games played", "", charts.build_bar_plot(SCORES.frame, Field("player", ""), Field("games", "")))


@dataclass(frozen=True)
class Example(Result):
    blocks: tuple


@build_view.register
def _build_example_view(result: Example):
    return View("An example", f"{NAME} leads.", result.blocks)


def test_tables_hold_unrounded_values_and_intervals():
    frame = Example((SCORES,)).tables["scores"]
    assert frame.row(0, named=True) == {"player": NAME, "games": 1200, "other": 0.25} | {
        **{"log_loss": 0.81234, "log_loss_low": 0.8, "log_loss_high": 0.83},
        **{"gain": -0.2, "gain_low": -0.3, "gain_high": -0.1},
    }
    assert frame.row(1) == ("Bo", 7, *[None] * 6, -3)


def test_renderers_format_numbers_identically_and_escape_text(capsys):
    headline = Headlines([Figure.from_estimate("Accuracy", Estimate(0.5, 0.4, 0.6), ".0%")])
    result = Example((headline, SCORES, Note(NAME), Tokens("Pieces", [NAME])))
    print_view(build_view(result))
    terminal = capsys.readouterr().out
    page = render_page(build_view(result))
    notebook = result._repr_html_()
    for text in terminal, page, notebook:
        assert all(
            expected in text for expected in ("1,200", "0.800 to 0.830", "worse by 0.20", "25%", "−3", "40% to 60%")
        )
        assert "Ann\\x1b[31m leads." in text and "\x1b[31m" not in text
    assert "<b>Ann" not in page + notebook


def test_chart_exports_to_altair_and_png(tmp_path):
    result = Example((BARS,))
    assert result.charts["games"].properties(width=100).to_dict()["title"]["text"] == "Games played"
    draw(result, tmp_path / "bars.png")
    assert (tmp_path / "bars.png").read_bytes().startswith(b"\x89PNG")


def test_draw_renders_text_for_result_without_charts(tmp_path):
    draw(Example((SCORES,)), tmp_path / "table.svg")
    assert "0.812" in (tmp_path / "table.svg").read_text(encoding="utf-8")


def test_draw_rejects_non_result(tmp_path):
    with pytest.raises(HalfmoveError, match="A dict is not one of halfmove's results"):
        draw({}, tmp_path / "a.png")


def test_render_page_stays_under_5_mb():
    names = pl.DataFrame({"name": [f"{n}{'<' * 20_000}" for n in range(100)], "games": 1})
    plot = charts.build_bar_plot(names, Field("name", ""), Field("games", ""))
    blocks = [Chart("huge", "Huge", "", plot), Table("kept", "Kept", ["Name"], [["y" * 10**7]])]
    html = render_page(View("Huge", "", sections=[Section("huge", "Huge", "x" * 10**7, blocks)])).encode()
    assert len(html) < 5_000_000 and b"under 5 MB" in html and b"Kept" in html


def test_format_csv_escapes_formulas_but_not_numbers():
    table = pl.DataFrame({"name": ["@a", " -b", "c-d"], "gap": [-1.5, 2.0, None]})
    assert format_csv(table) == "name,gap\n'@a,-1.5\n' -b,2.0\nc-d,\n"


def test_line_and_scatter_plots_draw_each_series():
    dates = [datetime.date(2024, 1, day) for day in (1, 2, 1, 2)]
    data = pl.DataFrame({"x": dates, "y": [1, 2, 3, 4], "low": 0, "high": 5, "name": ["Ann", "Ann", "Bo", "Bo"]})
    x = Field("x", "Day")
    y = Field("y", "Rating")
    lines = vl_convert.vegalite_to_svg(charts.build_line_plot(data, x, y, "name").spec | {"width": 400})
    points = vl_convert.vegalite_to_svg(charts.build_scatter_plot(data, x, y, "name").spec | {"width": 400})
    assert (lines.count('"line mark"'), lines.count('"area mark"'), points.count('"point"')) == (2, 2, 4)


def test_build_scatter_plot_rejects_too_many_rows():
    with pytest.raises(ValueError, match="aggregated"):
        charts.build_scatter_plot(pl.DataFrame({"x": range(charts.MAX_ROWS + 1)}), Field("x", "X"), Field("x", "X"))

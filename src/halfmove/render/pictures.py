"""Export of a view as a PNG image, an SVG image or an offline page."""

from pathlib import Path

lazy import vl_convert

from halfmove.render.blocks import Chart, View
from halfmove.render.charts import VEGA_LITE_VERSION, Spec
from halfmove.render.game import Game
from halfmove.render.game_page import render_board_page
from halfmove.render.output_paths import check_output_path
from halfmove.render.page import render_page, write_file
from halfmove.render.text import format_view_lines
from halfmove.runtime.text import escape_control_characters

SUFFIXES = (".png", ".svg", ".html")
_PNG_SCALE = 2
_LINE_HEIGHT = 17


def check_picture_path(path: Path, *other_suffixes: str) -> None:
    """Raise HalfmoveError unless `path` is writable and ends in one of SUFFIXES or `other_suffixes`."""
    check_output_path(path, (*SUFFIXES, *other_suffixes))


def save_view(view: View, path: Path, *, ongoing: bool = False) -> None:
    """Write `view` to `path` in the format that its suffix names. The page of an `ongoing` game reloads itself."""
    check_picture_path(path)
    if path.suffix.lower() == ".html":
        game = next((block for block in view.blocks if isinstance(block, Game)), None)
        content = (render_board_page(view, game, ongoing) if game else render_page(view)).encode()
    elif path.suffix.lower() == ".svg":
        content = _convert_to_svg(_build_stacked_spec(view)).encode()
    else:
        content = vl_convert.vegalite_to_png(
            _build_stacked_spec(view), VEGA_LITE_VERSION, _PNG_SCALE, allowed_base_urls=[]
        )
    write_file(path, content)


def render_chart_svg(chart: Chart) -> str:
    """Return `chart`, with its title, as an SVG document."""
    return _convert_to_svg(chart.plot.build_standalone_spec(chart.title))


def _convert_to_svg(spec: Spec) -> str:
    """Return the Vega-Lite `spec` as an SVG document, without loading any external data."""
    return str(vl_convert.vegalite_to_svg(spec, VEGA_LITE_VERSION, allowed_base_urls=[]))


def _build_stacked_spec(view: View) -> Spec:
    """Return one Vega-Lite specification that stacks the charts of `view`, or shows its text if it has none.

    Vega-Lite allows datasets and configuration only at the top level, so they are moved there.
    """
    panels = []
    top_level: Spec = {"datasets": {}}
    for _, block in view.iter_named_blocks():
        if isinstance(block, Chart):
            panel = block.plot.build_standalone_spec(block.title)
            top_level["datasets"] |= panel.pop("datasets")
            top_level |= {key: panel.pop(key) for key in ("$schema", "config")}
            panels.append({key: value for key, value in panel.items() if key != "autosize"})
    subtitle = escape_control_characters(f"Simulated games. {view.subtitle}" if view.simulated else view.subtitle)
    heading = {
        "text": escape_control_characters(view.title),
        "subtitle": subtitle,
        "anchor": "start",
        "fontSize": 18,
        "offset": 18,
    }
    independent_scales = {"scale": dict.fromkeys(("color", "shape", "strokeDash"), "independent")}
    layout = {"title": heading, "resolve": independent_scales, "padding": 20, "background": "white"}
    return top_level | layout | {"vconcat": panels or [_build_text_panel(view)]}


def _build_text_panel(view: View) -> Spec:
    """Return a Vega-Lite panel that shows the terminal text of `view` in a monospace font."""
    lines = [line.replace(" ", "\u00a0") for line in format_view_lines(view)]  # SVG collapses ordinary spaces
    style = {"align": "left", "baseline": "top", "font": "monospace", "fontSize": 12, "lineHeight": _LINE_HEIGHT}
    return {
        "data": {"values": [{"lines": lines}]},
        "mark": {"type": "text", "x": 0, "y": 0, **style},
        "encoding": {"text": {"field": "lines"}},
        "view": {"stroke": None},
        "height": _LINE_HEIGHT * len(lines),
    }

"""The chart types of views. Each builder takes a small, aggregated frame and returns a Plot.

Categories and series appear in the frame's order. An interval is in the columns `low` and `high`. The Vega-Lite is
written as plain dictionaries, because Altair takes a second to import and a tenth of a second to validate each chart.
"""

import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl
import polars.selectors as cs
import xxhash

from halfmove.render.theme import BLUE, CHART_CONFIG, MUTED_COLOUR, TEXT_COLOUR, get_series_colours
from halfmove.runtime.text import escape_control_characters
from halfmove.stats.intervals import Estimate

MAX_ROWS = 2000  # keeps the page small whatever the input
# pixels
HEIGHT = 260
ROW_HEIGHT = 28
WIDTH = 720
_LABEL_WRAP_WIDTH = 22
_LINE_HEIGHT = 13
VEGA_LITE_VERSION = "6.4"

type Spec = dict[str, Any]
type Layer = tuple[pl.DataFrame, Spec]


@dataclass(frozen=True)
class Field:
    """A column with its axis title, number format and scale."""

    column: str
    title: str
    format: str = ",~f"  # d3-format, for tooltips; axes drop its trailing zeros
    domain: tuple[float, float] | None = None
    log: bool = False


@dataclass(frozen=True)
class Plot:
    """The layers of a chart, the data to export, and the height in pixels."""

    layers: Sequence[Layer]
    data: pl.DataFrame  # exported as CSV
    height: int = HEIGHT

    @property
    def spec(self) -> Spec:
        """Return the Vega-Lite specification with inline data, as wide as its container element."""
        json_datasets = [_serialize_rows(data) for data, _ in self.layers]
        # layers share identical data
        names = [f"rows{xxhash.xxh3_64_hexdigest(json_rows.encode())}" for json_rows in json_datasets]
        spec = {
            "$schema": f"https://vega.github.io/schema/vega-lite/v{VEGA_LITE_VERSION}.json",
            "config": CHART_CONFIG,
            "datasets": {name: json.loads(json_rows) for name, json_rows in zip(names, json_datasets, strict=True)},
            "layer": [{"data": {"name": name}, **spec} for name, (_, spec) in zip(names, self.layers, strict=True)],
            "width": "container",
            "height": self.height,
            "autosize": {"type": "fit-x", "contains": "padding"},
        }
        return _escape_strings(spec)

    def build_standalone_spec(self, title: str) -> Spec:
        """Return the specification with `title` and a fixed width, for use outside a page."""
        return self.spec | {
            "width": WIDTH,
            "title": {"text": escape_control_characters(title), "anchor": "start", "fontSize": 14},
        }


def build_layer(data: pl.DataFrame, mark: str, encoding: Spec, **style: Any) -> Layer:
    """Return a layer that draws `data` with the mark type `mark`, the mark properties `style` and `encoding`.

    `encoding` may include a `transform` entry that its channels need.
    """
    channels = {name: channel for name, channel in encoding.items() if name != "transform"}
    return data, {"mark": {"type": mark, **style}, "encoding": channels, "transform": encoding.get("transform", [])}


def build_line_plot(data: pl.DataFrame, x: Field, y: Field, series: str | None = None, height: int = HEIGHT) -> Plot:
    """Plot `y` against `x` in `data`, `height` pixels high, with a line and any interval band for each `series`."""
    base = _build_xy_channels(data, x, y) | _build_colour_encoding(data, series)
    dashes = {"strokeDash": _build_series_channel(data, series)} if series else {}
    layers = [
        build_layer(data, "line", base | dashes, strokeWidth=2.2, clip=True),
        build_layer(data, "circle", base | _build_tooltips(data, series, x, y), size=160, opacity=0),
    ]
    if _has_interval(data):
        layers.insert(0, build_layer(data, "area", base | _build_interval_channels("y", base), opacity=0.16, clip=True))
    return _create_plot(layers, data, height)


def build_fit_plot(
    observed: pl.DataFrame, fitted: pl.DataFrame, x: Field, y: Field, series: str | None = None, height: int = 340
) -> Plot:
    """Plot `observed` as points with error bars and `fitted` as lines, `height` pixels high.

    Both frames have the columns of `x` and `y`. If `fitted` lacks the column `series`, it is a dashed reference line.
    """
    colour = _build_colour_encoding(observed, series)
    base = _build_xy_channels(observed, x, y) | colour
    if series in fitted.columns:
        curves = build_layer(
            fitted, "line", _build_xy_channels(fitted, x, y) | colour, strokeWidth=2, opacity=0.75, clip=True
        )
    else:
        curves = build_layer(
            fitted,
            "line",
            _build_xy_channels(fitted, x, y),
            strokeWidth=1.2,
            strokeDash=[5, 4],
            color=MUTED_COLOUR,
            clip=True,
        )
    layers = [curves, _build_point_layer(observed, base | _build_tooltips(observed, series, x, y), series)]
    if _has_interval(observed):
        layers.insert(
            1, build_layer(observed, "rule", base | _build_interval_channels("y", base), opacity=0.6, clip=True)
        )
    tagged_frames = [observed.with_columns(drawn_as=pl.lit("point")), fitted.with_columns(drawn_as=pl.lit("line"))]
    return _create_plot(layers, pl.concat(tagged_frames, how="diagonal_relaxed"), height)


def build_scatter_plot(
    data: pl.DataFrame, x: Field, y: Field, series: str | None = None, label: str | None = None
) -> Plot:
    """Plot `y` against `x` in `data` as points coloured by `series`. The column `label` names each in its tooltip."""
    fields = (Field(label, label.capitalize()), x, y) if label else (x, y)
    encoding = (
        _build_xy_channels(data, x, y) | _build_colour_encoding(data, series) | _build_tooltips(data, series, *fields)
    )
    return _create_plot([_build_point_layer(data, encoding, series)], data, 340)


def build_bar_plot(data: pl.DataFrame, category: Field, value: Field, coloured: bool = False) -> Plot:
    """Plot a labelled horizontal bar of `value` for each `category` in `data`, each in its own colour if `coloured`."""
    max_value = data.select(pl.col(value.column).max()).item() or 1
    scale = {"domain": list(value.domain or (0, max_value * 1.3)), "nice": False}  # room for the longest bar's label
    value_channel = {"field": value.column, "type": "quantitative"}
    base = {
        "x": value_channel | {"title": value.title, "axis": None, "scale": scale},
        "y": _build_category_channel(category),
    }
    base |= _build_tooltips(data, None, category, value)
    colour = {"color": _build_colour_encoding(data, category.column)["color"] | {"legend": None}} if coloured else {}
    text = {"text": value_channel | {"format": value.format}}
    layers = [
        build_layer(data, "bar", base | colour, cornerRadiusEnd=3, height=ROW_HEIGHT - 9),
        build_layer(data, "text", base | text, align="left", dx=6, color=TEXT_COLOUR, fontSize=12),
    ]
    return _create_plot(layers, data, _compute_rows_height(data, category))


def build_histogram(data: pl.DataFrame, x: Field, y: Field, end: str = "end") -> Plot:
    """Plot the counts `y` of the bins in `data`, each of which spans from `x` to the column `end`."""
    encoding = _build_xy_channels(data, x, y) | {
        "x": _build_x_channel(data, x, grid=False),
        "x2": {"field": end},
        "y2": {"datum": 0},
    }
    encoding |= _build_tooltips(data, None, x, Field(end, "Up to", x.format), y)
    outline = 0.5 if data.height <= 100 else 0
    return _create_plot(
        [build_layer(data, "rect", encoding, color=BLUE, stroke="white", strokeWidth=outline)], data, 220
    )


def build_heatmap(data: pl.DataFrame, x: Field, y: Field, value: Field, height: int = HEIGHT) -> Plot:
    """Plot a cell shaded by `value` for each pair of `x` and `y` in `data`, `height` pixels high.

    Numeric categories are sorted, increasing to the right and upward.
    """
    x_sort = "ascending" if data[x.column].dtype.is_numeric() else None
    y_sort = "descending" if data[y.column].dtype.is_numeric() else None
    x_axis = {"labelAngle": -90} if not x_sort and data[x.column].n_unique() > 5 else {}
    legend = {"format": _get_axis_format(value), "gradientThickness": 8, "gradientLength": 150}
    scale = {"type": "log" if value.log else "linear", "interpolate": "rgb"} | _build_domain(value)
    encoding = {
        "x": {"field": x.column, "type": "ordinal", "title": x.title, "sort": x_sort, "axis": x_axis},
        "y": {"field": y.column, "type": "ordinal", "title": y.title, "sort": y_sort, "axis": {"labelOverlap": True}},
        "color": {"field": value.column, "type": "quantitative", "title": None, "legend": legend, "scale": scale},
        **_build_tooltips(data, None, x, y, value),
    }
    return _create_plot(
        [build_layer(data, "rect", encoding, stroke="white", strokeWidth=1, cornerRadius=2)], data, height
    )


def build_interval_plot(data: pl.DataFrame, category: Field, value: Field, reference: float | None = None) -> Plot:
    """Plot `value` and its interval for each `category` in `data`, with a dashed line at `reference`."""
    base = {"x": _build_x_channel(data, value), "y": _build_category_channel(category)} | _build_tooltips(
        data, None, category, value
    )
    layers = [
        build_layer(data, "rule", base | _build_interval_channels("x", base), strokeWidth=3, color=BLUE, opacity=0.4),
        build_layer(data, "circle", base, size=70, opacity=1),
    ]
    if reference is not None:
        reference_frame = pl.DataFrame({value.column: [float(reference)]})
        layers.append(
            build_layer(
                reference_frame,
                "rule",
                {"x": _build_x_channel(reference_frame, value)},
                strokeDash=[5, 4],
                color=MUTED_COLOUR,
            )
        )
    return _create_plot(layers, data, _compute_rows_height(data, category))


def build_estimate_plot(
    estimates_by_name: Mapping[str, Estimate], category: Field, value: Field, reference: float | None = None
) -> Plot:
    """Plot `estimates_by_name` on the axes `category` and `value`, with a dashed line at `reference`."""
    rows = [(name, estimate.value, estimate.low, estimate.high) for name, estimate in estimates_by_name.items()]
    data = pl.DataFrame(rows, [category.column, value.column, "low", "high"], orient="row")
    return build_interval_plot(data, category, value, reference)


def downsample_series(series: pl.DataFrame, column: str, max_rows: int = MAX_ROWS) -> pl.DataFrame:
    """Return at most `max_rows` rows of `series`, in order.

    Each bucket of consecutive rows retains its first and last row, and those with the minimum and maximum `column`.
    """
    if len(series) <= max_rows:
        return series
    index = pl.int_range(pl.len(), dtype=pl.Int64)
    value = pl.col(column)
    is_retained = (index == 0) | (index == pl.len() - 1) | (index == value.arg_min()) | (index == value.arg_max())
    bucketed_series = series.with_columns(_run=index * (max_rows // 4) // pl.len())
    return bucketed_series.filter(is_retained.over("_run")).drop("_run")


def _create_plot(layers: list[Layer], data: pl.DataFrame, height: int = HEIGHT) -> Plot:
    """Return a Plot of `layers`, `data` and `height`. Raise ValueError unless `data` has 1 to MAX_ROWS rows."""
    if not 0 < data.height <= MAX_ROWS:
        raise ValueError(f"a chart takes 1 to {MAX_ROWS} aggregated rows, not {data.height}")
    return Plot(layers, data, height)


def _serialize_rows(data: pl.DataFrame) -> str:
    """Return `data` as a JSON array of rows, with dates as local times.

    A browser reads a bare date as UTC, and would show the previous day in time zones west of Greenwich.
    """
    times = cs.date() | cs.datetime(time_zone=None)
    return data.with_columns(times.cast(pl.Datetime).dt.to_string("%Y-%m-%dT%H:%M:%S")).write_json()


def _escape_strings(value: Any) -> Any:
    """Return the JSON `value` with control characters escaped in all its strings.

    A control character would make the SVG invalid and abort the conversion to PNG.
    """
    if isinstance(value, dict):
        return {key: _escape_strings(element) for key, element in value.items()}
    if isinstance(value, list):
        return list(map(_escape_strings, value))
    return escape_control_characters(value) if isinstance(value, str) else value


def _build_point_layer(data: pl.DataFrame, encoding: Spec, series: str | None) -> Layer:
    """Return a layer of points for `data` and `encoding`, with one shape for each value of the column `series`."""
    shapes = {"shape": _build_series_channel(data, series)} if series else {}
    return build_layer(data, "point", encoding | shapes, filled=True, size=42, opacity=1)


def _build_xy_channels(data: pl.DataFrame, x: Field, y: Field) -> Spec:
    """Return the position channels for the fields `x` and `y` of `data`."""
    return {"x": _build_x_channel(data, x), "y": _build_position_channel(data, y, tickCount=5)}


def _build_x_channel(data: pl.DataFrame, field: Field, grid: bool = True) -> Spec:
    """Return the x channel for `field` of `data`, with width-dependent ticks, and grid lines if `grid`."""
    return _build_position_channel(data, field, tickCount={"expr": "max(3, width / 90)"}, grid=grid)


def _build_interval_channels(channel: str, encoding: Spec) -> Spec:
    """Return channels that make `channel` of `encoding` span from the column `low` to the column `high`."""
    return {channel: encoding[channel] | {"field": "low"}, f"{channel}2": {"field": "high"}}


def _build_position_channel(data: pl.DataFrame, field: Field, **axis: Any) -> Spec:
    """Return a position channel for `field` of `data`, with the additional axis properties `axis`."""
    field_type = _get_field_type(data, field.column)
    scale = _build_domain(field)
    if field_type == "quantitative":
        axis["format"] = _get_axis_format(field)
        scale |= {"type": "log"} if field.log else {"zero": False}
        if data[field.column].dtype.is_integer():
            axis["tickMinStep"] = 1
    elif field_type == "temporal":
        day_span = data.select((pl.max(field.column) - pl.min(field.column)).dt.total_days()).item() or 0
        axis["format"] = "%b %Y" if day_span > 300 else "%-d %b %Y" if day_span > 9 else "%-d %b %Y, %H:%M"
        scale |= {"type": "utc"} if _is_utc(data, field.column) else {}
    return {"field": field.column, "type": field_type, "title": field.title or None, "axis": axis, "scale": scale}


def _build_domain(field: Field) -> Spec:
    """Return the scale properties for the fixed domain of `field`, which are empty if it has none."""
    return {"domain": [float(bound) for bound in field.domain]} if field.domain else {}


def _build_category_channel(field: Field) -> Spec:
    """Return a band channel for `field` whose long labels wrap over several lines."""
    wrap_pattern = f"(?=.{{{_LABEL_WRAP_WIDTH + 1}}})(.{{1,{_LABEL_WRAP_WIDTH}}}) "
    lines_expression = f"split(replace(datum.label, regexp('{wrap_pattern}', 'g'), '$1|'), '|')"
    label_offset = {"expr": f"{_LINE_HEIGHT / 2} * (1 - length({lines_expression}))"}
    axis = {"labelExpr": lines_expression, "labelOffset": label_offset, "labelLineHeight": _LINE_HEIGHT}
    return {
        "field": field.column,
        "type": "nominal",
        "title": None,
        "sort": None,
        "scale": {"type": "band"},
        "axis": axis,
    }


def _compute_rows_height(data: pl.DataFrame, category: Field) -> int:
    """Return the height in pixels that fits one wrapped `category` label for each row of `data`."""
    line_count = max(
        len(textwrap.wrap(str(name)[:100], _LABEL_WRAP_WIDTH, break_on_hyphens=False)) for name in data[category.column]
    )
    return data.height * max(ROW_HEIGHT, _LINE_HEIGHT * line_count + 8)


def _build_series_channel(data: pl.DataFrame, series: str, coloured: bool = False) -> Spec:
    """Return a nominal channel for the column `series` of `data`, with a colour range if `coloured`."""
    names = data[series].unique(maintain_order=True).to_list()
    scale = {"domain": names} | ({"range": get_series_colours(names)} if coloured else {})
    legend = {"columns": 3 if len(names) <= 3 else 2}  # a longer row would not fit a phone
    return {"field": series, "type": "nominal", "title": None, "scale": scale, "legend": legend}


def _build_colour_encoding(data: pl.DataFrame, series: str | None) -> Spec:
    """Return the encoding that colours `data` by the column `series`, which is empty if that is None."""
    return {"color": _build_series_channel(data, series, coloured=True)} if series else {}


def _build_tooltips(data: pl.DataFrame, series: str | None, *fields: Field) -> Spec:
    """Return a tooltip encoding for `data`: `series`, `fields`, the last field's interval and the game count."""
    tooltip_fields = [Field(series, series.replace("_", " ").capitalize()), *fields] if series else list(fields)
    expressions = {
        field.title or field.column.capitalize(): _build_format_expression(data, field) for field in tooltip_fields
    }
    if _has_interval(data):
        low, high = (_build_format_expression(data, Field(bound, "", fields[-1].format)) for bound in ("low", "high"))
        expressions["95% interval"] = f"isValid(datum.low) ? ({low}) + ' to ' + ({high}) : 'unknown'"
    if "games" in data.columns and all(field.column != "games" for field in tooltip_fields):
        expressions["Games"] = _build_format_expression(data, Field("games", ""))
    return {
        "transform": [{"calculate": text, "as": f"tip{index}"} for index, text in enumerate(expressions.values())],
        "tooltip": [
            {"field": f"tip{index}", "type": "nominal", "title": title} for index, title in enumerate(expressions)
        ],
    }


def _build_format_expression(data: pl.DataFrame, field: Field) -> str:
    """Return a Vega expression that formats `field` of `data` as text."""
    value = f"datum[{json.dumps(field.column)}]"
    time_format = "%-d %b %Y" + ", %H:%M" * _is_utc(data, field.column)
    expressions_by_type = {
        "quantitative": f"format({value}, '{field.format}')",
        "temporal": f"{'utc' if _is_utc(data, field.column) else 'time'}Format(toDate({value}), '{time_format}')",
    }
    return f"isValid({value}) ? {expressions_by_type.get(_get_field_type(data, field.column), value)} : 'unknown'"


def _get_field_type(data: pl.DataFrame, column: str) -> str:
    """Return the Vega-Lite type of `column` in `data`: temporal, quantitative or nominal."""
    dtype = data[column].dtype
    return "temporal" if dtype.is_temporal() else "quantitative" if dtype.is_numeric() else "nominal"


def _is_utc(data: pl.DataFrame, column: str) -> bool:
    """Return whether `column` of `data` holds datetimes in UTC."""
    return getattr(data[column].dtype, "time_zone", None) == "UTC"


def _get_axis_format(field: Field) -> str:
    """Return the d3 format of `field`, modified to drop trailing zeros."""
    return field.format if "~" in field.format else f"{field.format[:-1]}~{field.format[-1]}"


def _has_interval(data: pl.DataFrame) -> bool:
    """Return whether `data` has the columns `low` and `high`."""
    return {"low", "high"} <= set(data.columns)

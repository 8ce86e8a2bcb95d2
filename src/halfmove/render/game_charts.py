"""Charts of one game: the outcome probabilities or the evaluation, with marked moves, and the clocks."""

from collections.abc import Iterator

import polars as pl

from halfmove.render.blocks import Chart
from halfmove.render.charts import Plot, Spec, build_layer
from halfmove.render.game import SERIES_NAMES, SIDES, Game
from halfmove.render.theme import RESULT_NAMES, TEXT_COLOUR, get_series_colours

_JUDGEMENT_COLOURS = {"inaccuracy": "#2a76b0", "mistake": "#b36200", "blunder": "#c4251c"}  # as in board.css
_COLOURS = get_series_colours(RESULT_NAMES)
_CLOCK_LABEL_EXPRESSION = "floor(datum.value / 60) + ':' + format(datum.value % 60, '02d')"
_CLOCK_TICK_SECONDS = (1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 86_400)


def build_game_charts(game: Game) -> Iterator[Chart]:
    """Yield the probability chart of `game`, and its clock chart if it has clocks."""
    plies = game.plies.with_columns(number=pl.Series(game.move_numbers))
    if len(plies) == 1:  # an area needs some width
        plies = pl.concat([plies, plies.with_columns(pl.col("number") + 0.5)])
    scale = {"domain": [plies["number"][0], plies["number"][-1]], "nice": False}
    x = _build_quantitative_channel("number", "Move", tickMinStep=1, format="d", grid=False, tickCount=10) | {
        "scale": scale
    }
    if game.commentary:
        yield Chart("chances", "White’s chances", "", _build_evaluation_plot(game, x))
    else:
        yield Chart("chances", "Who is winning", "", _build_probability_plot(game, plies, x))
    if game.max_clock_seconds:
        yield Chart("clocks", "Time left", "", _build_clock_plot(plies, game.max_clock_seconds, x))


def _build_evaluation_plot(game: Game, x: Spec) -> Plot:
    """Return the evaluation and the human forecast of `game` over the channel `x`, with a glyph at each mistake."""
    curves = pl.concat(
        pl.DataFrame({"number": game.move_numbers, "series": name, "chance": heights}, nan_to_null=True)
        for name, heights in zip(SERIES_NAMES, game.compute_curves().T, strict=True)
    ).drop_nulls()
    y = _build_quantitative_channel("chance", None, format="%", tickCount=4) | {"scale": {"domain": [0, 1]}}
    colour = _build_colour_channel("series", list(SERIES_NAMES), [_COLOURS[0], TEXT_COLOUR])
    dash_scale = {"domain": list(SERIES_NAMES), "range": [[1, 0], [4, 3]]}
    dash = {"field": "series", "type": "nominal", "title": None, "scale": dash_scale}
    layers = [
        build_layer(
            curves, "line", {"x": x, "y": y, "color": colour, "strokeDash": dash | {"legend": None}}, strokeWidth=2
        )
    ]
    for judgement, fill in _JUDGEMENT_COLOURS.items():
        rows = [
            (game.move_numbers[marker.ply], marker.height, marker.label)
            for marker in game.list_markers()
            if marker.judgement == judgement and marker.height is not None
        ]
        if rows:
            points = pl.DataFrame(rows, ["number", "chance", "label"], orient="row")
            text = {"x": x, "y": y, "text": {"field": "label", "type": "nominal"}}
            layers += [
                build_layer(points, "point", {"x": x, "y": y}, filled=True, color=fill, size=330, opacity=1),
                build_layer(points, "text", text, color="white", fontWeight=700, fontSize=11),
            ]
    return Plot(layers, curves, 280)


def _build_probability_plot(game: Game, plies: pl.DataFrame, x: Spec) -> Plot:
    """Return the stacked probabilities in `plies` over the channel `x`, marking the turning points of `game`."""
    edges = [pl.lit(0.0), pl.col("p_white"), 1 - pl.col("p_black"), pl.lit(1.0)]
    bands = pl.concat(
        plies.select("number", outcome=pl.lit(name), bottom=edges[index], top=edges[index + 1])
        for index, name in enumerate(RESULT_NAMES)
    )
    y = _build_quantitative_channel("top", None, format="%", tickCount=4, grid=False) | {"scale": {"domain": [0, 1]}}
    colour = _build_colour_channel("outcome", list(RESULT_NAMES), _COLOURS)
    layers = [
        build_layer(bands, "area", {"x": x, "y": y, "y2": {"field": "bottom"}, "color": colour}, opacity=0.9),
        build_layer(pl.DataFrame({"top": [0.5]}), "rule", {"y": y}, color="white", strokeDash=[4, 4], opacity=0.7),
    ]
    for index, point in enumerate(game.turning_points):
        label = point.move + (" (clock)" if point.cause == "clock" else "")
        marker = pl.DataFrame({"number": [plies["number"][point.ply]], "top": [point.after], "label": [label]})
        is_near_end = point.ply > 0.85 * len(plies)
        text = {"x": x, "y": {"value": 14 + 17 * index}, "text": {"field": "label", "type": "nominal"}}
        font = {
            "align": "right" if is_near_end else "left",
            "dx": -5 if is_near_end else 5,
            "fontWeight": 700,
            "fontSize": 12,
        }
        layers += [
            build_layer(marker, "rule", {"x": x}, color="white", opacity=0.8),
            build_layer(
                marker, "point", {"x": x, "y": y}, filled=True, color="white", stroke=TEXT_COLOUR, size=60, opacity=1
            ),
            build_layer(marker, "text", text, stroke="white", strokeWidth=3, strokeJoin="round", **font),
            build_layer(marker, "text", text, color=TEXT_COLOUR, **font),
        ]
    return Plot(layers, bands, 280)


def _build_clock_plot(plies: pl.DataFrame, max_seconds: float, x: Spec) -> Plot:
    """Return both sides' clocks in `plies` over the channel `x`, with ticks up to `max_seconds`."""
    clocks = pl.concat(
        plies.select("number", side=pl.lit(side.title()), seconds=f"{side}_clock") for side in SIDES
    ).drop_nulls()
    step = next((step for step in _CLOCK_TICK_SECONDS if max_seconds / step < 5), int(max_seconds))
    y = _build_quantitative_channel(
        "seconds", None, values=list(range(0, int(max_seconds) + 1, step)), labelExpr=_CLOCK_LABEL_EXPRESSION
    )
    encoding = {"x": x, "y": y, "color": _build_colour_channel("side", ["White", "Black"], _COLOURS[::2])}
    return Plot([build_layer(clocks, "line", encoding, strokeWidth=2.2, interpolate="step-after")], clocks, 130)


def _build_quantitative_channel(column: str, title: str | None, **axis: object) -> Spec:
    """Return a quantitative channel for `column` with `title` and the axis properties `axis`."""
    return {"field": column, "type": "quantitative", "title": title, "axis": axis}


def _build_colour_channel(column: str, names: list[str], colours: list[str]) -> Spec:
    """Return a channel that maps the values `names` of `column` to `colours`."""
    return {"field": column, "type": "nominal", "title": None, "scale": {"domain": names, "range": colours}}

"""The theme of all charts. The palette is Okabe and Ito's, which colour-blind readers can distinguish."""

from collections.abc import Sequence
from typing import Any

TEXT_COLOUR = "#1d232a"
MUTED_COLOUR = "#5b6470"
GRID_COLOUR = "#ebe9e4"
BLUE = "#0072b2"
ORANGE = "#e69f00"
GREY = "#7c8591"
PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#d55e00", TEXT_COLOUR, GREY)
COLOUR_RAMP = ("#f6fafc", "#56b4e9", BLUE, "#0b2c47")
FONT = "system-ui, -apple-system, 'Segoe UI', Roboto, 'Liberation Sans', sans-serif"

RESULT_NAMES = ("White wins", "Draw", "Black wins")  # in the order of schema.RESULTS
_RESULT_COLOURS = dict(zip(RESULT_NAMES, (ORANGE, GREY, BLUE), strict=True))

_TEXT_STYLE = {
    "labelColor": MUTED_COLOUR,
    "labelFontSize": 12,
    "titleColor": MUTED_COLOUR,
    "titleFontSize": 12,
    "titleFontWeight": 500,
}
CHART_CONFIG: dict[str, Any] = {
    "font": FONT,
    "background": "#ffffff",
    "view": {"stroke": None},
    "mark": {"color": BLUE},
    "axis": {
        **_TEXT_STYLE,
        "gridColor": GRID_COLOUR,
        "domain": False,
        "ticks": False,
        "labelPadding": 7,
        "titlePadding": 10,
    },
    "axisX": {"labelAngle": 0, "labelOverlap": True, "labelSeparation": 8},
    "axisYBand": {"labelColor": TEXT_COLOUR, "labelLimit": 180},
    "legend": {
        **_TEXT_STYLE,
        "orient": "top",
        "labelColor": TEXT_COLOUR,
        "columnPadding": 14,
        "symbolOpacity": 1,
        "offset": 12,
    },
    "range": {"category": list(PALETTE), "heatmap": list(COLOUR_RAMP), "ramp": list(COLOUR_RAMP)},
}


def get_series_colours(names: Sequence[str]) -> list[str]:
    """Return a colour for each of the series `names`. A game result has the same colour in every chart."""
    if set(names) <= _RESULT_COLOURS.keys():
        return [_RESULT_COLOURS[name] for name in names]
    return [PALETTE[index % len(PALETTE)] for index in range(len(names))]

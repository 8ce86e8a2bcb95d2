"""Terminal charts of a game's outcome probabilities and clocks, in colour, block characters or ASCII."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
from rich.console import Console
from rich.text import Text

from halfmove.render.game import CLOCK_COLUMNS, OUTCOME_COLUMNS, SERIES_NAMES, SIDES, Game
from halfmove.render.phrases import format_clock
from halfmove.render.theme import RESULT_NAMES, get_series_colours
from halfmove.runtime.arrays import FloatArray, IntArray

_CHART_HEIGHT = 11
_LEFT_MARGIN = 7
_RIGHT_MARGIN = 9
_MAX_COLUMNS = 110
_MAX_COLUMNS_PER_PLY = 4
_COLOURS = get_series_colours(RESULT_NAMES)
_TICK_COLUMNS = 7
_FORECAST_GLYPH = "o"
_ROW_LABELS = {0: "100%", _CHART_HEIGHT // 2: "50%", _CHART_HEIGHT - 1: "0%"}


class Glyphs(NamedTuple):
    """The characters with which a chart is drawn."""

    fills: str  # one for each outcome
    levels: str  # of a clock, from empty to full
    upper_half: str | None  # the upper half of a cell


_BLOCK_GLYPHS = Glyphs("█▒░", "▁▂▃▄▅▆▇", "▀")
_ASCII_GLYPHS = Glyphs("#=.", "_.:-=+*#", None)


def print_game(game: Game) -> None:
    """Print the probability and clock chart of `game`, sized to the terminal. A game without moves prints nothing."""
    if len(game.plies) == 1:
        return
    console = Console(highlight=False, soft_wrap=True)
    glyphs = _BLOCK_GLYPHS if _can_encode("".join(filter(None, _BLOCK_GLYPHS))) else _ASCII_GLYPHS
    coloured = bool(glyphs.upper_half) and console.color_system in ("256", "truecolor") and not console.no_color
    max_width = min(max(console.width - _LEFT_MARGIN - _RIGHT_MARGIN, 20), _MAX_COLUMNS)
    for line in _render_chart(game, max_width, glyphs, coloured):
        console.print(line)


def format_ply_updates(plies: pl.DataFrame, previous_plies: pl.DataFrame | None) -> Iterator[str]:
    """Yield a line for each row of `plies` that is not in `previous_plies`, for a game being followed.

    A header comes first if `previous_plies` is None. Moves that were taken back are listed too.
    """
    previous_moves, current_moves = (
        [] if frame is None else frame["move"].to_list() for frame in (previous_plies, plies)
    )
    common_length = next(
        (
            ply
            for ply, (previous_move, current_move) in enumerate(zip(previous_moves, current_moves, strict=False))
            if previous_move != current_move
        ),
        min(len(previous_moves), len(current_moves)),
    )
    if previous_plies is None:
        yield _format_update_line("", "White", "Draw", "Black", "", "")
    if common_length < len(previous_moves):
        yield f"  Taken back: {' '.join(previous_moves[common_length:])}"
    for row in plies[common_length:].iter_rows(named=True):
        probabilities = [f"{row[name]:.0%}" for name in OUTCOME_COLUMNS]
        clocks = [format_clock(row[name]) for name in CLOCK_COLUMNS]
        yield _format_update_line(row["move"] or "Start", *probabilities, *clocks)


def _format_update_line(move: str, *cells: str) -> str:
    """Return `move` followed by `cells` in right-aligned columns."""
    return f"  {move:<14}{''.join(f'{cell:>8}' for cell in cells)}".rstrip()


def _can_encode(text: str) -> bool:
    """Return whether the encoding of standard output can represent `text`."""
    try:
        text.encode(sys.stdout.encoding or "ascii")
    except UnicodeEncodeError:
        return False
    return True


def _render_chart(game: Game, max_width: int, glyphs: Glyphs, coloured: bool) -> list[Text]:
    """Return the lines of the chart of `game`, at most `max_width` columns of `glyphs`, in colour if `coloured`."""
    ply_count = len(game.plies)
    width = min(max_width, ply_count * _MAX_COLUMNS_PER_PLY)
    column_plies = ((np.arange(width) + 1) * ply_count - 1) // width  # the last ply that each column covers
    if game.commentary:
        lines = _render_evaluation(game.compute_curves()[column_plies], glyphs, coloured)
        lines.append(Text(_prefix_label("", _format_mistake_marks(game, column_plies)), "bold"))
    else:
        probabilities = game.plies.select(OUTCOME_COLUMNS).to_numpy()[column_plies]
        lines = [_render_legend(glyphs, coloured), Text(), *_render_probability_bands(probabilities, glyphs, coloured)]
    if game.turning_points and not game.commentary:
        marks = {
            int(column_plies.searchsorted(point.ply)): str(point_number)
            for point_number, point in enumerate(game.turning_points, 1)
        }
        lines.append(Text(_prefix_label("Turn", "".join(marks.get(x, " ") for x in range(width)).rstrip()), "bold"))
    lines.append(Text(_prefix_label("Move", _format_tick_labels(game, column_plies))))
    clocks = game.plies.select(CLOCK_COLUMNS).fill_null(strategy="forward")
    seconds = clocks.to_numpy()
    if np.nan_to_num(seconds).max() > 0:
        levels = seconds[column_plies] / np.nanmax(seconds) * (len(glyphs.levels) - 1)
        for index, (side, colour) in enumerate(zip(SIDES, _COLOURS[::2], strict=True)):
            bars = "".join(
                " " if np.isnan(level) else glyphs.levels[max(0, round(level))] for level in levels[:, index]
            )
            line = (
                _prefix_label(side.title(), ""),
                (bars, colour if coloured else ""),
                f" {format_clock(clocks[-1, index])}",
            )
            lines.append(Text.assemble(*line))
    return lines


def _render_evaluation(curves: FloatArray, glyphs: Glyphs, coloured: bool) -> list[Text]:
    """Return a legend and a chart of `curves` [column, series]: the evaluation as an area, the forecast as points."""
    fill = glyphs.fills[0]
    fill_style = _COLOURS[0] if coloured else ""
    legend = f" {SERIES_NAMES[0]}   {2 * _FORECAST_GLYPH} {SERIES_NAMES[1]}"
    lines = [Text.assemble(_prefix_label("", "White's chances:  "), (2 * fill, fill_style), legend), Text()]
    evaluation_rows, forecast_rows = np.rint((1 - curves.T) * (_CHART_HEIGHT - 1))
    for row in range(_CHART_HEIGHT):
        cells = np.where(forecast_rows == row, _FORECAST_GLYPH, np.where(evaluation_rows <= row, fill, " "))
        line = Text(_prefix_label(_ROW_LABELS.get(row, ""), "".join(cells).rstrip()))
        line.highlight_words([fill], fill_style)
        lines.append(line)
    return lines


def _format_mistake_marks(game: Game, column_plies: IntArray) -> str:
    """Return a line with the glyph of each mistake and blunder of `game`, omitting any that would touch another."""
    line = ""
    for marker in game.list_markers():
        column = int(column_plies.searchsorted(marker.ply))
        if marker.judgement in ("mistake", "blunder") and (column > len(line) or not line):
            line = line.ljust(column) + marker.label
    return line


def _render_legend(glyphs: Glyphs, coloured: bool) -> Text:
    """Return the legend of the three outcomes, in colour if `coloured` and otherwise in the fills of `glyphs`."""
    legend = Text(_prefix_label("", ""))
    for name, fill, colour in zip(RESULT_NAMES, glyphs.fills, _COLOURS, strict=True):
        legend.append(2 * (glyphs.fills[0] if coloured else fill), colour if coloured else "").append(f" {name}   ")
    legend.rstrip()
    return legend


def _render_probability_bands(probabilities: FloatArray, glyphs: Glyphs, coloured: bool) -> list[Text]:
    """Return `probabilities` [column, outcome] as stacked bands of `glyphs`, with White's at the bottom.

    If `coloured`, each character cell holds two pixels.
    """
    pixel_row_count = _CHART_HEIGHT * (2 if coloured else 1)
    heights = 1 - (np.arange(pixel_row_count) + 0.5) / pixel_row_count
    outcomes = (heights[:, None, None] > probabilities.cumsum(axis=1)[:, :2]).sum(axis=2)  # [pixel row, column]
    lines = []
    for row in range(_CHART_HEIGHT):
        line = Text(_prefix_label(_ROW_LABELS.get(row, ""), ""))
        if coloured and glyphs.upper_half:
            for upper, lower in outcomes[2 * row : 2 * row + 2].T:
                line.append(glyphs.upper_half, f"{_COLOURS[upper]} on {_COLOURS[lower]}")
        else:
            line.append("".join(glyphs.fills[outcome] for outcome in outcomes[row]))
        lines.append(line)
    return lines


def _format_tick_labels(game: Game, column_plies: IntArray) -> str:
    """Return the axis line with the move numbers of `game`. `column_plies` gives the ply in each column."""
    line = ""
    for ply, move_number in game.compute_ticks(len(column_plies) / _TICK_COLUMNS):
        line = line.ljust(int(column_plies.searchsorted(ply))) + str(move_number)
    return line


def _prefix_label(label: str, text: str) -> str:
    """Return `text` after `label`, which is right-aligned in the left margin."""
    return f"{label:>{_LEFT_MARGIN - 1}} {text}"

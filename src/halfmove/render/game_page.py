"""One game as an offline page with a board to step through."""

from typing import Any

import numpy as np
from markupsafe import Markup

from halfmove.render.blocks import GameMoves, View
from halfmove.render.boards import encode_game
from halfmove.render.game import CLOCK_COLUMNS, GLYPHS, OUTCOME_COLUMNS, SERIES_NAMES, Game
from halfmove.render.page import compute_csp_hash, get_template_environment, read_assets
from halfmove.render.phrases import format_clock
from halfmove.render.theme import RESULT_NAMES, get_series_colours
from halfmove.runtime.arrays import FloatArray

_MAX_TICKS = 9


def render_board_page(view: View, game: Game, ongoing: bool = False) -> str:
    """Return an HTML page with an interactive board for `game`, titled by `view`. If `ongoing`, it reloads itself."""
    plies = game.plies
    script = read_assets("squares.js", "board.js", "game.js")
    x_percentages = 100 * plies["ply"].to_numpy() / max(1, len(plies) - 1)
    curves = game.compute_curves()
    max_clock_seconds = game.max_clock_seconds
    commentary = game.commentary
    annotations = commentary.annotations if commentary else ()
    chances = plies.select(OUTCOME_COLUMNS).to_numpy()
    if commentary:  # the evaluation for White and for Black, then the forecast
        chances = np.insert(curves, 1, 1 - curves[:, 0], axis=1)
    readouts = [_encode_readout(*pair) for pair in zip(plies.iter_rows(named=True), chances, strict=True)]
    main_line = GameMoves(
        plies["fen"][0], plies["san"][1:].to_list(), commentary.initial_ply if commentary else len(plies) - 1
    )
    markers = game.list_markers()
    template = get_template_environment().get_template("game.html")
    return template.render(
        view=view,
        game=game,
        outcomes=list(zip(RESULT_NAMES, get_series_colours(RESULT_NAMES), strict=True)),
        ongoing=ongoing,
        commentary=commentary,
        series_names=SERIES_NAMES,
        curves=[_format_svg_points(x_percentages, heights) for heights in curves.T],
        clocks=[_format_svg_points(x_percentages, plies[name].to_numpy() / max_clock_seconds) for name in CLOCK_COLUMNS]
        if max_clock_seconds
        else [],
        max_clock_text=format_clock(max_clock_seconds),
        x_percentages=x_percentages.round(3).tolist(),
        ticks=game.compute_ticks(_MAX_TICKS),
        moves=_group_moves_by_number(game),
        markers=markers,
        markers_by_ply={marker.ply: marker for marker in reversed(markers)},
        glyphs={annotation.ply: GLYPHS[annotation.judgement] for annotation in annotations},
        data=encode_game(main_line, annotations, game.from_black) | {"readouts": readouts, "ongoing": ongoing},
        style=Markup(read_assets("theme.css", "board.css", "game.css")),
        script=Markup(script),
        script_hash=compute_csp_hash(script),
    )


def _encode_readout(row: dict[str, Any], chances: FloatArray) -> dict[str, Any]:
    """Return the texts that game.js shows for `row` of `Game.plies` and its `chances`, which are from 0 to 1."""
    eval_text = "" if row["eval_cp"] is None else f"{row['eval_cp'] / 100:+.2f}"
    return {
        "chances": ["" if np.isnan(chance) else f"{chance:.0%}" for chance in chances],
        "clocks": [format_clock(row[name]) for name in CLOCK_COLUMNS],
        "evalText": eval_text if row["eval_mate"] is None else f"#{row['eval_mate']}",
    }


def _format_svg_points(x_percentages: FloatArray, heights: FloatArray) -> str:
    """Return SVG points in a 100 by 100 box for `x_percentages` and `heights` from 0 to 1, skipping NaN."""
    if len(x_percentages) == 1:
        x_percentages = np.array([0, 100])
        heights = heights.repeat(2)
    return " ".join(
        f"{x:.2f},{100 - 100 * y:.1f}" for x, y in zip(x_percentages, heights, strict=True) if not np.isnan(y)
    )


def _group_moves_by_number(game: Game) -> dict[int, list[tuple[int, str] | None]]:
    """Return White's and Black's (ply, SAN) for each move number of `game`, with None for a missing move."""
    pairs: dict[int, list[tuple[int, str] | None]] = {}
    for ply, (move_number, san) in enumerate(zip(game.move_numbers[1:], game.plies["san"][1:], strict=True), 1):
        pairs.setdefault(int(np.ceil(move_number)), [None, None])[int(move_number % 1 == 0)] = (ply, san)
    return pairs

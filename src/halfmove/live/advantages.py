"""Confirming that a side was ahead, by the file's evals or by an engine, before a page says so."""

import logging

import numpy as np
import polars as pl

from halfmove.board.lines import compute_positions_after, extract_main_lines
from halfmove.engine.eval_cache import open_caching_evaluator
from halfmove.engine.pool import EnginePool, find_engine, open_engine_pool
from halfmove.games.collection import Games
from halfmove.position.judgement import MATE_CP, compute_bounded_cp
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.errors import HalfmoveError

MIN_ADVANTAGE_CP = 150
FILE_SOURCE = "the file’s evaluation"
CONFIRMATION_NOTE = (
    f"A game is shown only where the file’s evaluation or an engine confirms a lead of {MIN_ADVANTAGE_CP / 100:g} "
    "pawns or more. A short search of a few positions can miss other games."
)
_MAX_SCREENED_POSITIONS = 120
_SCREENING_NODES = 3_000
_CONFIRMING_NODES = 100_000
_logger = logging.getLogger("halfmove")


def is_engine_installed() -> bool:
    """Return whether `find_engine` finds a program."""
    try:
        find_engine()
    except HalfmoveError:
        return False
    return True


def confirm_advantages(games: Games, candidates: pl.DataFrame, max_count: int) -> pl.DataFrame:
    """Return up to `max_count` of `candidates`, one for each game, in which the side led by MIN_ADVANTAGE_CP or more.

    A position without an eval is searched if an engine is installed, and is dropped otherwise.

    Args:
        games: The collection that the `row` column indexes.
        candidates: In order of priority, with `row`, `ply` (at least 1), `sign` (1 if White is said to be ahead, -1
            if Black) and the file's `eval_cp` from White's side, which may be null.
        max_count: The maximum number of games.

    Returns:
        The rows in their given order, with `advantage_cp` from that side's viewpoint and its `eval_source`.
    """
    candidates = candidates.with_row_index("priority")
    confirmed = candidates.with_columns(
        advantage_cp=(pl.col("eval_cp") * pl.col("sign")).cast(pl.Int32), eval_source=pl.lit(FILE_SOURCE)
    ).filter(pl.col("advantage_cp") >= MIN_ADVANTAGE_CP)
    unevaluated = candidates.filter(pl.col("eval_cp").is_null()).head(_MAX_SCREENED_POSITIONS)
    if len(unevaluated) and is_engine_installed():
        try:
            with open_engine_pool(find_engine(), 1) as pool:
                screened = _search_advantages(games, unevaluated, pool, _SCREENING_NODES)
                shortlist = screened.sort("advantage_cp", descending=True, maintain_order=True)
                shortlist = shortlist.unique("row", keep="first", maintain_order=True).sort("priority").head(max_count)
                confirmed = pl.concat([confirmed, _search_advantages(games, shortlist, pool, _CONFIRMING_NODES)])
        except HalfmoveError as error:
            _logger.warning(f"Swings and comebacks without an eval are omitted. {error}")
    return confirmed.sort("priority").unique("row", keep="first", maintain_order=True).head(max_count).drop("priority")


def _search_advantages(games: Games, candidates: pl.DataFrame, pool: EnginePool, nodes: int) -> pl.DataFrame:
    """Return the `candidates` whose side leads by MIN_ADVANTAGE_CP or more in a search of `nodes` nodes."""
    advantages: FloatArray = np.empty(0)
    if len(candidates):
        game_rows = games.table.fetch_rows(candidates["row"], ("moves", "fen", "variant"))
        lines = extract_main_lines(game_rows)
        positions = compute_positions_after(lines)[lines.offsets[:-1] + candidates["ply"].to_numpy() - 1]
        with open_caching_evaluator(pool, nodes) as evaluator:
            scores = evaluator.evaluate_positions(positions, game_rows["variant"].eq_missing("chess960").to_numpy())
        advantages = compute_bounded_cp(*scores.select("cp", "mate").cast(pl.Float64).to_numpy().T)
    return candidates.with_columns(
        advantage_cp=(pl.Series(advantages, nan_to_null=True) * pl.col("sign")).cast(pl.Int32),
        eval_source=pl.lit(pool.name),
    ).filter(pl.col("advantage_cp") >= MIN_ADVANTAGE_CP)


def format_advantage(advantage_cp: int) -> str:
    """Return `advantage_cp` as '2.4 pawns'. A value at the bound, which may be a mate, is '10 pawns or more'."""
    return f"{MATE_CP / 100:g} pawns or more" if advantage_cp >= MATE_CP else f"{advantage_cp / 100:.1f} pawns"

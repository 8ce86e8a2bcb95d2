"""Fit the population reference of each measure by rating: python tools/reference_tables.py OUTPUT.csv GAMES..."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.personal.evaluated_games import evaluate_games, fetch_games
from halfmove.personal.measures.definitions import build_definitions, compute_side_totals
from halfmove.personal.measures.reference import KEY_COLUMNS, RATING_CENTRE, RATING_UNIT, add_reference_keys

BAND_WIDTH = 200
MAX_GAMES_PER_BAND = 300
MAX_RATING_GAP = 150
MAX_SIDES_PER_PLAYER = 10
MIN_SIDES_PER_BAND = 40
MIN_BANDS_PER_FIT = 3


def compute_sample_totals(games: Games, by_engine: bool) -> pl.DataFrame:
    """Return each side's measure totals in a rating-stratified sample of `games`, using stored evals if `by_engine`."""
    white = pl.col("white_rating")
    black = pl.col("black_rating")
    has_evals = games.scan().filter(pl.col("evals_cp").is_not_null() | (not by_engine)).select("row").collect()
    balanced_games = games.history.join(has_evals, on="row", maintain_order="left").filter(
        (white - black).abs() <= MAX_RATING_GAP,
        pl.col("outcome").is_not_null(),
        pl.col("speed").is_not_null(),
        ~pl.col("white_bot"),
        ~pl.col("black_bot"),
    )
    shuffled_games = balanced_games.sample(fraction=1, shuffle=True, seed=0).sort(
        pl.col("plies").is_null(), maintain_order=True
    )
    sampled_games = shuffled_games.filter(pl.col("plies") > 0).filter(
        pl.int_range(pl.len()).over("scale", "speed", white // BAND_WIDTH) < MAX_GAMES_PER_BAND
    )
    evaluated = evaluate_games(fetch_games(games, sampled_games, use_evals=by_engine))
    moves = evaluated.moves.with_columns(own=False)
    players = (
        evaluated.games.select("row").join(sampled_games, on="row", maintain_order="left").select(SIDES).to_numpy()
    )
    totals = add_reference_keys(compute_side_totals(moves, build_definitions(moves)), evaluated.games).filter(
        by_engine=by_engine
    )
    totals = totals.with_columns(player=players[totals["game"], totals["colour"]])
    return totals.filter(pl.int_range(pl.len()).over(*KEY_COLUMNS, "player") < MAX_SIDES_PER_PLAYER)


def iter_trend_fits(totals: pl.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Yield a row for each measure and pool in `totals`, with a log-linear fit of its rate on rating."""
    rate = pl.sum("total") / pl.sum("count")
    bands = totals.group_by(*KEY_COLUMNS, band=pl.col("rating") // BAND_WIDTH).agg(
        pl.mean("rating"), rate=rate, sides=pl.len()
    )
    for keys, group_bands in (
        bands.filter(pl.col("sides") >= MIN_SIDES_PER_BAND, pl.col("rate") > 0).drop_nulls().group_by(KEY_COLUMNS)
    ):
        if len(group_bands) >= MIN_BANDS_PER_FIT:
            ratings, rates, sides = group_bands.select("rating", "rate", "sides").to_numpy().T
            slope, intercept = np.polyfit(
                (ratings - RATING_CENTRE) / RATING_UNIT, np.log(rates), 1, w=np.sqrt(sides * rates)
            )
            yield *keys, int(sides.sum()), int(ratings.min()), int(ratings.max()), np.exp(intercept), slope


def add_missing_engine_fits(table: pl.DataFrame) -> pl.DataFrame:
    """Return `table` with an engine fit for each pool that has only a fit by the quick search.

    The search's fit is converted by the ratio of the two fits in the measure's pool with the most evaluated sides. The
    converted rows have 0 sides.
    """
    pool_keys = ("measure", "scale", "speed")
    search_fits = table.filter(by_engine=False)
    engine_fits = table.filter(by_engine=True)
    conversions = (
        engine_fits.join(search_fits, on=pool_keys, suffix="_search")
        .sort("sides")
        .unique("measure", keep="last")
        .select("measure", ratio=pl.col("rate") / pl.col("rate_search"), shift=pl.col("slope") - pl.col("slope_search"))
    )
    converted_fits = (
        search_fits.join(engine_fits, on=pool_keys, how="anti")
        .join(conversions, on="measure")
        .with_columns(
            by_engine=True, sides=0, rate=pl.col("rate") * pl.col("ratio"), slope=pl.col("slope") + pl.col("shift")
        )
    )
    return pl.concat([table, converted_fits.select(table.columns).cast(table.schema)])


if __name__ == "__main__":
    opened_games = open_games(sys.argv[2:])
    rows = [
        row for by_engine in (False, True) for row in iter_trend_fits(compute_sample_totals(opened_games, by_engine))
    ]
    table = pl.DataFrame(rows, [*KEY_COLUMNS, "sides", "lowest", "highest", "rate", "slope"], orient="row")
    add_missing_engine_fits(table).sort(KEY_COLUMNS).write_csv(sys.argv[1], float_precision=4)

"""Filters that decide which games of a history a study may use, and row lookups that avoid copying it."""

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.runtime.arrays import BoolArray, IntArray
from halfmove.runtime.text import format_count


def select_studied_games(history: pl.DataFrame, *extra_columns: str) -> pl.DataFrame:
    """Return the players, ratings, outcome and `extra_columns` of the games in `history` that pass `is_studied`."""
    columns = history.select(*SIDES, "white_rating", "black_rating", "outcome", *extra_columns)
    return columns.filter(history.select(is_studied()).to_series())


def compute_mask(history: pl.DataFrame, condition: pl.Expr) -> BoolArray:
    """Return `condition` for each game of `history`, with null as false."""
    return history.select(condition.fill_null(False)).to_series().to_numpy()


def find_indices(history: pl.DataFrame, condition: pl.Expr) -> IntArray:
    """Return the ascending indices of the games of `history` that satisfy `condition`."""
    return np.flatnonzero(compute_mask(history, condition))


def compute_history_indices(history: pl.DataFrame) -> IntArray:
    """Return an array that maps each value of `row` to its index in `history`."""
    indices = np.zeros(int(history["row"].to_numpy().max(initial=0)) + 1, np.uint32)
    indices[history["row"].to_numpy()] = np.arange(len(history), dtype=np.uint32)
    return indices


def gather_history_columns(history: pl.DataFrame, rows: pl.Series, *columns: str) -> pl.DataFrame:
    """Return `columns` of `history` for the games whose `row` is in `rows`, in that order."""
    matches = (
        history.lazy().filter(pl.col("row").is_in(rows.implode())).select("row", *columns).collect(engine="streaming")
    )
    return rows.to_frame("row").join(matches, on="row", how="left", maintain_order="left").drop("row")


def is_studied() -> pl.Expr:
    """Return an expression for the games that fits and headline scores may use.

    Such a game is selected and finished, between distinct players with exact, non-provisional ratings.
    """
    has_exact_ratings = (
        pl.col("white_rating").is_not_null() & pl.col("black_rating").is_not_null() & ~pl.col("estimated")
    )
    has_distinct_players = (pl.col("white") != pl.col("black")).fill_null(True)
    return (
        pl.col("selected")
        & pl.col("outcome").is_not_null()
        & has_exact_ratings
        & ~is_provisional()
        & has_distinct_players
    )


def is_provisional() -> pl.Expr:
    """Return an expression that is true if the source marks either rating as provisional."""
    return (pl.col("white_provisional") | pl.col("black_provisional")).fill_null(False)


def format_too_few_advice(history: pl.DataFrame, default_advice: str) -> str:
    """Return the advice that ends a TooFewGamesError about `history`.

    It is `default_advice`, unless an empty selection or post-game ratings are the more likely cause.
    """
    selected_count, estimated_count = history.select(
        pl.col("selected").sum(), (pl.col("estimated") & pl.col("selected") & pl.col("outcome").is_not_null()).sum()
    ).row(0)
    if len(history) and not selected_count:
        return "No game is selected. Widen the selection."
    if 2 * estimated_count > selected_count:
        return (
            f"In {format_count(estimated_count, 'game')}, ratings are printed after the game, as on "
            "chess.com, and a player's "
            "game before it is missing. Give whole events, or both players' games."
        )
    return default_advice


def is_pending() -> pl.Expr:
    """Return an expression that is true for a pairing with neither a result nor a move."""
    return pl.col("outcome").is_null() & (pl.col("plies").fill_null(0) == 0)

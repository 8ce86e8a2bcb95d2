"""Helpers for every study's `score`: the selected rows, the key columns and the CSV output."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import polars as pl

from halfmove.games.collection import Games
from halfmove.games.filters import find_indices, gather_history_columns
from halfmove.models.storage import Card
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import check_writable, expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath
from halfmove.runtime.spreadsheets import escape_csv_formulas
from halfmove.runtime.text import format_count

KEY_COLUMNS = ("event", "round", "white", "black")
JOIN_KEY_COLUMNS = ("game", "game_id", "white_rating", "black_rating")
PROBABILITY_COLUMNS = ("p_white", "p_draw", "p_black")
_log = logging.getLogger("halfmove")


def find_selected_indices(games: Games) -> IntArray:
    """Return the history indices of the selected `games`, or raise HalfmoveError if there are none."""
    indices = find_indices(games.history, pl.col("selected"))
    if not len(indices):
        dates = games.history["date"]
        span = f" The games run from {dates.min()!s} to {dates.max()!s}." if dates.count() else ""
        raise HalfmoveError(f"No game is selected.{span} Widen the selection.")
    return indices


def fetch_game_keys(games: Games, rows: pl.Series, *extra_columns: str) -> pl.DataFrame:
    """Return KEY_COLUMNS and `extra_columns` for `rows` of `games`."""
    return games.table.fetch_rows(rows, (*KEY_COLUMNS, *extra_columns)).drop("row")


def fetch_join_keys(games: Games, rows: pl.Series) -> pl.DataFrame:
    """Return JOIN_KEY_COLUMNS for `rows` of `games`, which join a prediction to its game. Ratings are pre-game."""
    ratings = gather_history_columns(games.history, rows, "white_rating", "black_rating")
    return (
        games.table.fetch_rows(rows, ["game_id"])
        .select(games.table.get_game_number(pl.col("row")), "game_id")
        .hstack(ratings)
    )


def check_output(games: Games, output: StrPath | None) -> None:
    """Raise HalfmoveError if `output` is unwritable or would overwrite `games`. None is accepted."""
    if output is not None:
        check_writable(expand_path(output))
        games.inputs.check_output_path(expand_path(output))


def write_table(table: pl.DataFrame | Iterable[pl.DataFrame], output: StrPath | None) -> None:
    """Write `table`, a frame or an iterable of batches, to the CSV `output`. If that is None, nothing is consumed."""
    if output is not None:
        with open_table_writer(output) as write:
            for batch in [table] if isinstance(table, pl.DataFrame) else table:
                write(batch)


@contextmanager
def open_table_writer(output: StrPath) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Yield a function that appends rows to the CSV `output`, which is created only if the block succeeds."""
    with write_atomically(expand_path(output)) as temporary_path, temporary_path.open("wb") as file:
        is_first_batch = True

        def write_batch(batch: pl.DataFrame) -> None:
            nonlocal is_first_batch
            escape_csv_formulas(batch).write_csv(file, include_header=is_first_batch)
            is_first_batch = False

        yield write_batch


def warn_about_training_overlap(card: Card, scored_games: pl.DataFrame) -> None:
    """Log a warning if `scored_games` may include games on which the model with `card` was trained."""
    if len(scored_games) and (card.last_date is None or not scored_games["date"].count()):
        _log.warning(
            "Without dates, we cannot tell if the model learnt from these games. If so, the scores flatter it."
        )
    elif card.last_date and (overlap_count := int((scored_games["date"] <= card.last_date).sum())):
        _log.warning(
            f"The model learnt from games up to {card.last_date}, and {format_count(overlap_count, 'game')} "
            "here are no later. "
            "If it learnt from these, the scores flatter it: use `since`."
        )

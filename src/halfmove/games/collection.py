"""The games that every study reads: a table with a selection, and its lazily computed identities and history."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property

import polars as pl

from halfmove.formats.schema import SIDES, SIMULATED_SITE
from halfmove.formats.sites import CHESS_COM
from halfmove.games.history import build_history
from halfmove.games.identity import Identities, count_spellings, identify_players
from halfmove.games.input_files import InputFiles
from halfmove.games.selection import (
    SELECT_ALL,
    Selection,
    apply_where,
)
from halfmove.games.table import GameTable, collect_batches, compute_store_order
from halfmove.games.tags import collect_tag_names
from halfmove.runtime.executors import TaskExecutor, create_thread_executor, get_executor
from halfmove.runtime.progress import show_progress


@dataclass(frozen=True)
class Games:
    """A collection of games with a selection.

    Each game has a `row`, its index among all input games, which joins `scan` to `history`.
    """

    table: GameTable
    label: str
    inputs: InputFiles = field(default_factory=InputFiles)
    selection: Selection = SELECT_ALL
    where: pl.Expr | None = None
    ratings_are: str | None = None
    scheduler: str | None = None

    @property
    def workers(self) -> TaskExecutor:
        """The executor of the cluster at `scheduler`, or the local one if there is none."""
        return get_executor(self.scheduler)

    def open_workers(self, threads: int | None = None) -> AbstractContextManager[TaskExecutor]:
        """Return a context manager for the cluster's workers or, without a cluster, a pool of `threads` threads."""
        return nullcontext(self.workers) if self.scheduler else create_thread_executor(threads)

    def iter_selected_parts(self) -> Iterator[pl.LazyFrame]:
        """Yield a lazy frame of the selected games of each part."""
        return (self._apply_selection(part.games) for part in self.table.selectable_parts)

    def scan(self) -> pl.LazyFrame:
        """Return the selected games in input order, with `row` and the columns of schema.GAME."""
        return self._apply_selection(self.table.selectable_games)

    def iter_batches(self, columns: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yield `row` and `columns` (default: all) of the selected games, part by part."""
        return collect_batches(self.iter_selected_parts(), columns)

    @cached_property
    def history(self) -> pl.DataFrame:
        """Every game, selected or not, in time order, with pre-game ratings. See `build_history`."""
        table = self.table
        if table.source_rows is None:
            with show_progress("Putting the games in order", None):
                return build_history(
                    table.all_games, self.identities, self._is_selected, self.is_unplayed, self.ratings_are
                )
        selected = self._is_selected & (pl.col("row") < len(table.source_rows))
        source_order = compute_store_order(table.all_games, table.source_rows)
        return build_history(
            table.all_games, self.identities, selected, self.is_unplayed, self.ratings_are, source_order
        )

    @cached_property
    def is_unplayed(self) -> pl.Expr:
        """Whether a game is a bye or any kind of forfeit, which counts only in an event's standings."""
        return self.identities.is_marked_unplayed() | self.table.is_forfeit

    def slice_history(self, index: int) -> Games:
        """Return a copy whose history starts at `index`."""
        sliced_games = copy.copy(self)
        vars(sliced_games)["history"] = self.history[index:]
        return sliced_games

    def get_pre_game_ratings(self) -> list[pl.Expr]:
        """Return expressions for the pre-game `white_rating` and `black_rating`, valid on any part.

        The history is built only if the source has post-game ratings.
        """
        if not self._has_post_game_ratings:
            return [pl.col(f"{side}_elo").alias(f"{side}_rating") for side in SIDES]
        return [_lookup_by_row(self.history["row"], self.history[f"{side}_rating"]) for side in SIDES]

    @cached_property
    def _has_post_game_ratings(self) -> bool:
        """Whether any game records its ratings after the game, as chess.com does."""
        on_chess_com = self.table.all_games.select((pl.col("site") == CHESS_COM).any())
        return self.ratings_are == "post" if self.ratings_are else on_chess_com.collect(engine="streaming").item()

    @cached_property
    def identities(self) -> Identities:
        """The mapping from names and FIDE ids to players, after merging `same_person`."""
        tags = collect_tag_names(self.table.all_games)
        return identify_players(count_spellings(self.table.all_games, tags), tags).merge_players(
            self.selection.same_person, self.label
        )

    @property
    def players(self) -> pl.Series:
        """One name for each person, sorted. A player's id is their index here."""
        return self.identities.names

    @cached_property
    def simulated(self) -> bool:
        """Whether any game comes from the simulator."""
        return self.table.all_games.select(pl.col("site").str.starts_with(SIMULATED_SITE).any()).collect().item()

    @property
    def card_label(self) -> str:
        """The name of these games in a model card."""
        return f"simulated: {self.label}" if self.simulated else self.label

    def get_player_id(self, name: str) -> int:
        """Return the id of the player with `name`, or raise HalfmoveError with the most similar names."""
        return self.identities.require_player(name, self.label)

    def _apply_selection(self, games: pl.LazyFrame) -> pl.LazyFrame:
        """Return the rows of `games` that pass the selection and `where`."""
        return games if self.selection == SELECT_ALL and self.where is None else games.filter(self._is_selected)

    @cached_property
    def _is_selected(self) -> pl.Expr:
        """An expression that is true for the games that pass the selection and `where`."""
        for name in self.selection.players:
            self.identities.find_player(name)  # raises if it may mean several people
        selected = self.selection.build_filter(lambda: self.identities)
        if self.where is None:
            return selected
        # Evaluated once on all games, because `where` may contain an aggregate such as a mean.
        where_result = apply_where(self.table.selectable_games, self.where)
        return selected & _lookup_by_row(*where_result).fill_null(False)


def _lookup_by_row(rows: pl.Series, values: pl.Series) -> pl.Expr:
    """Return an expression that maps a game's `row` to the element of `values` at the same index in `rows`."""
    lookup_table = values.clear(int(rows.to_numpy().max(initial=0)) + 1).scatter(rows, values)
    return pl.lit(lookup_table).gather(pl.col("row"), null_on_oob=True).alias(values.name)

"""Lazy frames with a row for each move or for each player, which compute only what a query uses."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Unpack, overload

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from halfmove.formats.schema import GAME, SIDES
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.openings import OPENING_COLUMNS, add_opening_names
from halfmove.position.columns import PLY_COLUMNS, POSITION_COLUMNS, SIDE_TOTAL_COLUMNS, Column
from halfmove.position.replay import Replay
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import create_thread_executor
from halfmove.runtime.options import Options, Source
from halfmove.runtime.progress import iter_with_progress

_RATING_COLUMNS = tuple(f"{side}_rating" for side in SIDES)
_STORED_COLUMNS = (
    "game_id",
    "site",
    "event",
    "round",
    "date",
    *SIDES,
    "result",
    "termination",
    "speed",
    "rated",
    "variant",
)
# Columns that are constant within a game. A filter on these alone is applied before any move is replayed.
_GAME_SCHEMA = pl.Schema(
    {"game": pl.UInt32}
    | {name: GAME[name] for name in (*_STORED_COLUMNS, "base_seconds", "increment_seconds", "plies", "eco", "opening")}
    | dict.fromkeys(_RATING_COLUMNS, pl.Int16)
)
_BATCH_PLY_COUNT = 150_000


def positions(games: Source | Games, **options: Unpack[Options]) -> pl.LazyFrame:
    """Return a lazy frame with a row for each move of the selected games.

    A row has the position before the move, the move, and the players, clocks and evals from the mover's viewpoint. Only
    the columns that a query uses are computed, in batches of games.

    Args:
        games: The source of the games.
        **options: Options that select and read the games.

    Returns:
        The rows, in which `game` is the game's row in the store.

    Raises:
        HalfmoveError: If the source cannot be read, or was ingested with headers only.

    Example:
        >>> halfmove.positions(games).select("ply", "side").head(2).collect().rows()
        [(1, 'white'), (2, 'black')]
    """
    return _ReplaySource(require_moves(open_games(games, **options)), POSITION_COLUMNS, _get_ply_game_indices).scan()


def sides(games: Source | Games, **options: Unpack[Options]) -> pl.LazyFrame:
    """Return a lazy frame with a row for each side of each played game.

    Args:
        games: The source of the games.
        **options: Options that select and read the games.

    Returns:
        The rows, White first, with accuracy and average centipawn loss as Lichess computes them.

    Raises:
        HalfmoveError: If the source cannot be read.

    Example:
        >>> halfmove.sides(games).select(pl.len()).collect().item()
        3000
    """
    return _ReplaySource(
        open_games(games, **options), SIDE_TOTAL_COLUMNS, _get_side_game_indices, has_moveless_games=True
    ).scan()


@overload
def plies(games: Source, *, lazy: Literal[False] = False, **options: Unpack[Options]) -> pl.DataFrame: ...
@overload
def plies(games: Source, *, lazy: Literal[True], **options: Unpack[Options]) -> pl.LazyFrame: ...
def plies(games: Source, *, lazy: bool = False, **options: Unpack[Options]) -> pl.DataFrame | pl.LazyFrame:
    """Return a frame with a row for each ply of the selected games.

    Args:
        games: The source of the games.
        lazy: Whether to return a streaming LazyFrame, as `positions` does.
        **options: Options that select and read the games.

    Returns:
        The rows, in which `game` is the game's row in the store, as in `load`. Evals are from White's viewpoint, after
        the move. Times are in seconds.

    Raises:
        HalfmoveError: If the source cannot be read.

    Example:
        >>> halfmove.plies(games.head(1))["ply"].head(3).to_list()
        [1, 2, 3]
    """
    rows = (
        _ReplaySource(open_games(games, **options), PLY_COLUMNS, _get_ply_game_indices)
        .scan()
        .select("game", "game_id", *PLY_COLUMNS)
    )
    return rows if lazy else rows.collect()


def _get_ply_game_indices(replay: Replay) -> IntArray:
    """Return the game index of each ply of `replay`."""
    return replay.game


def _get_side_game_indices(replay: Replay) -> IntArray:
    """Return the game index of each side of `replay`."""
    return np.arange(len(replay.games)).repeat(2)


def require_moves(games: Games) -> Games:
    """Return `games`, or raise HalfmoveError if all of its stores hold headers only."""
    if games.inputs.stores and all(store.manifest.headers_only for store in games.inputs.stores):
        raise HalfmoveError(f"{games.label} holds headers only. Ingest the games again without --headers-only.")
    return games


@dataclass(frozen=True)
class _Query:
    """The columns and row filters that a worker computes for a batch of games."""

    columns: Mapping[str, Column]
    get_game_indices: Callable[[Replay], IntArray]
    computed_columns: list[str]
    predicates: list[pl.Expr]
    output_columns: list[str]

    def iter_batches(self, games: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """Split `games` into batches, which are smaller if the query has FENs or many columns, to bound memory."""
        is_small = len(self.computed_columns) <= 3 and "fen" not in self.computed_columns
        row_count = games["plies"].fill_null(0).cast(pl.Int64).sum() + 2 * len(games)
        return games.iter_slices(
            max(1, int(_BATCH_PLY_COUNT * (4 if is_small else 1) * len(games) // max(row_count, 1)))
        )

    def evaluate_batch(self, games: pl.DataFrame) -> pl.DataFrame:
        """Replay `games` and return the output columns of the rows that pass the predicates."""
        replay = Replay(games)
        definitions = self.columns
        frame = pl.DataFrame(
            [
                definitions[name].compute_series(name, replay)
                if name in definitions
                else games[name].gather(self.get_game_indices(replay))
                for name in self.computed_columns
            ]
        )
        return (frame.filter(self.predicates) if self.predicates else frame)[self.output_columns]


@dataclass(frozen=True)
class _ReplaySource:
    """A Polars IO source that computes its columns by replaying games."""

    games: Games
    columns: Mapping[str, Column]
    get_game_indices: Callable[[Replay], IntArray]  # returns the game index of each row
    has_moveless_games: bool = False  # if so, byes must be excluded too, which takes a pass over the names

    def scan(self) -> pl.LazyFrame:
        """Return the lazy frame of this source."""
        computed_schema = {name: column.dtype for name, column in self.columns.items()}
        return register_io_source(
            self._iter_batches, schema={"game": pl.UInt32} | computed_schema | _GAME_SCHEMA, is_pure=True
        )

    def _iter_batches(
        self, output_columns: list[str] | None, predicate: pl.Expr | None, row_limit: int | None, size_hint: int | None
    ) -> Iterator[pl.DataFrame]:
        """Yield `output_columns` of the rows that pass `predicate` among the first `row_limit`, as Polars requests."""
        output_columns = (
            list(dict.fromkeys(["game", *self.columns, *_GAME_SCHEMA]))
            if output_columns is None
            else output_columns or ["game"]
        )
        predicates = [] if predicate is None else _split_conjuncts(predicate)
        game_predicates = [
            conjunct
            for conjunct in predicates
            if row_limit is None and set(conjunct.meta.root_names()) <= set(_GAME_SCHEMA)
        ]
        row_predicates = [
            conjunct
            for conjunct in predicates
            if not any(conjunct is game_predicate for game_predicate in game_predicates)
        ]
        computed_columns = list(
            dict.fromkeys(
                [*output_columns, *(name for conjunct in row_predicates for name in conjunct.meta.root_names())]
            )
        )
        if row_limit is None:
            yield from self._iter_frames(
                _Query(self.columns, self.get_game_indices, computed_columns, row_predicates, output_columns),
                game_predicates,
            )
            return
        for frame in self._iter_frames(
            _Query(self.columns, self.get_game_indices, computed_columns, [], computed_columns), game_predicates
        ):
            yield frame.head(row_limit).filter(*row_predicates, True).select(output_columns)
            row_limit = row_limit - len(frame)
            if row_limit <= 0:
                return

    def _iter_frames(self, query: _Query, game_predicates: list[pl.Expr]) -> Iterator[pl.DataFrame]:
        """Yield the result of `query` for each batch of the games that pass `game_predicates`."""
        definitions = self.columns
        required_columns = {"plies"}.union(
            *(definitions[name].required_columns if name in definitions else [name] for name in query.computed_columns)
        )
        parts = iter_with_progress(
            "Replaying",
            [
                self._select_game_columns(part, required_columns, game_predicates)
                for part in self.games.iter_selected_parts()
            ],
        )
        with self.games.open_workers() as workers, create_thread_executor(1) as reader:
            batches = (
                batch for games in reader.map(pl.LazyFrame.collect, parts) for batch in query.iter_batches(games)
            )
            yield from workers.map(query.evaluate_batch, batches)

    def _select_game_columns(
        self, part: pl.LazyFrame, required_columns: set[str], predicates: list[pl.Expr]
    ) -> pl.LazyFrame:
        """Return `required_columns` of the played games in `part` that pass `predicates`."""
        used_columns = required_columns.union(*(predicate.meta.root_names() for predicate in predicates))
        is_excluded = self.games.is_unplayed if self.has_moveless_games else self.games.table.is_forfeit
        part = part.filter(~is_excluded).with_columns(self.games.table.get_game_number(pl.col("row")))
        if not used_columns.isdisjoint(_RATING_COLUMNS):
            part = part.with_columns(self.games.get_pre_game_ratings())
        if not used_columns.isdisjoint(("eco", "opening")):
            part = part.select(sorted(used_columns | set(OPENING_COLUMNS)))
            schema = part.collect_schema()
            part = part.map_batches(
                add_opening_names, schema=schema, projection_pushdown=False, predicate_pushdown=False
            )
        return (part.filter(predicates) if predicates else part).select(sorted(required_columns))


def _split_conjuncts(predicate: pl.Expr) -> list[pl.Expr]:
    """Return the operands of `predicate` that are joined by `&`, recursively."""
    inputs = predicate.meta.pop()
    if len(inputs) == 2 and any(
        predicate.meta.eq(operand & other_operand) for operand, other_operand in (inputs, inputs[::-1])
    ):
        return [part for operand in inputs for part in _split_conjuncts(operand)]
    return [predicate]

"""Games as the arrays that move models read: moves, ratings, clocks and outcomes."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.board.lines import Lines, enumerate_plies, extract_main_lines
from halfmove.board.position import NULL_MOVE, TURN_FIELD
from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.predictions import find_selected_indices
from halfmove.lm.turns import RATING, UNKNOWN, Turns, has_standard_start
from halfmove.position.clocks import flatten_per_ply
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.text import format_count
from halfmove.stats.splits import Period, compute_period, sample_rows, split_by_time

MIN_GAMES = 20
_MAX_CLOCK_SECONDS = 30_000
_VALIDATION_SHARE = 0.1
_MAX_VALIDATION_GAMES = 3000
_log = logging.getLogger("halfmove")


@dataclass(frozen=True)
class Corpus:
    """A set of games as flat arrays."""

    lines: Lines
    players: IntArray  # [game, side, 3], as in Turns.movers, without the clock
    clocks: IntArray  # whole seconds after each ply, or UNKNOWN
    player_ids: IntArray  # [game, side] a number for each player
    rows: IntArray  # each game's index in the history
    time_controls: IntArray  # [game, 2] base and increment in whole seconds, or UNKNOWN
    outcomes: IntArray  # [game] 0 if White won, 1 for a draw, 2 if Black won, or UNKNOWN

    def __len__(self) -> int:
        """Return the number of games."""
        return len(self.rows)

    @property
    def lengths(self) -> IntArray:
        """The number of plies of each game."""
        return np.diff(self.lines.offsets)

    def get_turns(self, game: IntArray, ply: IntArray) -> Turns:
        """Return the turns before each `ply` of each `game`, with only what was known by then."""
        side = self.get_sides(game, ply)
        movers = np.column_stack([self.players[game, side], self._get_clocks(game, ply - 2)])
        context = np.column_stack(
            [
                self.players[game, 1 - side, RATING],
                self.time_controls[game],
                self._get_clocks(game, ply - 1),
                self.compute_spent_seconds(game, ply - 2),
                self.compute_spent_seconds(game, ply - 1),
            ]
        )
        return Turns(self.lines, game, ply, movers.astype(np.int64), context.astype(np.int64))

    def get_sides(self, game: IntArray, ply: IntArray) -> IntArray:
        """Return the colour that plays each `ply` of each `game`."""
        return (self.lines.start_positions[self.lines.start_index[game], TURN_FIELD] + ply) % 2

    def compute_spent_seconds(self, game: IntArray, ply: IntArray) -> IntArray:
        """Return the whole seconds spent on each `ply` of each `game`, or UNKNOWN.

        Sites time a side's first move in different ways, so it counts as 0 seconds.
        """
        clock_before = self._get_clocks(game, ply - 2)
        clock_after = self._get_clocks(game, ply)
        increment = self.time_controls[game, 1]
        is_known = (clock_before != UNKNOWN) & (clock_after != UNKNOWN) & (increment != UNKNOWN)
        spent = np.where(is_known, (clock_before + increment - clock_after).clip(0), UNKNOWN)
        return np.where((ply < 2) & (clock_after != UNKNOWN), 0, spent)

    def _get_clocks(self, game: IntArray, ply: IntArray) -> IntArray:
        """Return the seconds left after each `ply` of each `game`, or UNKNOWN for a negative ply."""
        return np.where(ply < 0, UNKNOWN, self.clocks[(self.lines.offsets[game] + ply).clip(0)])

    def get_all_turns(self) -> Turns:
        """Return the turn before each move that was played, except null moves."""
        return self.get_turns(*enumerate_plies(self.lengths)).take(self.lines.moves != NULL_MOVE)


class Split(NamedTuple):
    """Training games, and later validation games."""

    train: Corpus
    validation: Corpus  # later than all of `train`
    period: Period  # of both
    label: str  # of the data, for a card


def load_corpus(games: Games, rows: IntArray) -> Corpus:
    """Return the corpus of these `rows` of the history of `games`."""
    (corpus,) = iter_corpus_batches(games, rows, max(1, len(rows)))
    return corpus


def iter_corpus_batches(games: Games, rows: IntArray, batch_size: int) -> Iterator[Corpus]:
    """Yield the corpus of these `rows` of the history of `games`, `batch_size` games at a time."""
    history = games.history[rows]
    shared_columns = [pl.col(name).to_physical().cast(pl.Int16) for name in ("scale", "speed")]
    sides = [
        history.select(pl.col(f"{side}_rating").cast(pl.Int16), *shared_columns).fill_null(UNKNOWN) for side in SIDES
    ]
    players = np.stack([side.to_numpy() for side in sides], axis=1)
    game_frame = games.table.fetch_rows(history["row"], ("moves", "fen", "clocks"))
    player_ids = history.select(pl.col(SIDES).to_physical().cast(pl.Int64)).fill_null(UNKNOWN).to_numpy()
    time_controls = history.select(pl.col("base_seconds", "increment_seconds").round().cast(pl.Int32, strict=False))
    time_controls = time_controls.fill_null(UNKNOWN)
    outcomes = history["outcome"].fill_null(UNKNOWN).to_numpy()
    for start in range(0, max(1, len(rows)), batch_size):
        batch = slice(start, start + batch_size)
        lines = extract_main_lines(game_frame[batch])
        clock_seconds = np.nan_to_num(flatten_per_ply(game_frame["clocks"][batch], np.diff(lines.offsets)), nan=UNKNOWN)
        clocks = clock_seconds.clip(UNKNOWN, _MAX_CLOCK_SECONDS).astype(np.int16)
        yield Corpus(
            lines,
            players[batch],
            clocks,
            player_ids[batch],
            rows[batch],
            time_controls[batch].to_numpy(),
            outcomes[batch],
        )


def select_rows_with_moves(games: Games) -> IntArray:
    """Return the history indices of the selected `games` that have moves, or raise TooFewGamesError."""
    rows = find_selected_indices(games)
    rows = rows[games.history["plies"].fill_null(0).to_numpy()[rows] > 0]
    if not len(rows):
        raise TooFewGamesError("The selected games have no moves. Give games with moves, without `headers_only`.")
    return rows


def split_games(games: Games, seed: int, *, allow_custom_start: bool, max_validation_games: int = 200) -> Split:
    """Split `games` by time, with at most `max_validation_games` of the latest for validation.

    `seed` samples a collection that is too large. `allow_custom_start` keeps games from any starting position.
    """
    rows = sample_rows(select_rows_with_moves(games), seed)
    lines = load_corpus(games, rows).lines
    is_usable = np.minimum.reduceat(lines.moves, lines.offsets[:-1]) != NULL_MOVE
    is_usable &= allow_custom_start | has_standard_start(lines)
    if is_usable.sum() < MIN_GAMES:
        requirement = "with moves" if allow_custom_start else "from the usual start"
        raise TooFewGamesError(
            f"A move model needs {MIN_GAMES} games {requirement}, not {is_usable.sum()}. Give more games."
        )
    share = min(_VALIDATION_SHARE, max(_MAX_VALIDATION_GAMES, max_validation_games) / is_usable.sum())
    train_rows, validation_rows = split_by_time(games.history, rows[is_usable], 1 - share)
    period = compute_period(games.history["date"].gather(rows[is_usable]))
    excluded_count = int((~is_usable).sum())
    if excluded_count:
        _log.warning(f"Left out {format_count(excluded_count, 'game')} with a null move, or from a set-up position.")
    return Split(
        load_corpus(games, train_rows),
        load_corpus(games, sample_rows(validation_rows, 0, max_validation_games)),
        period,
        games.card_label,
    )

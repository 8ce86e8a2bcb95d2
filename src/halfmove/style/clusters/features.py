"""Interpretable habits, each measured on one side of one game. A value is NaN where the game cannot show it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.board.position import PAWN, QUEEN
from halfmove.games.collection import Games
from halfmove.position.sides import CAPTURE, CASTLING, SIDE_COLUMNS, SideArrays, SideMoveArrays, build_sides_and_moves
from halfmove.runtime.arrays import Array, BoolArray, FloatArray
from halfmove.runtime.progress import show_progress

_SIDES_PER_BATCH = 2_000  # sides
_LOSS = 0
_DRAW = 1
_UNFINISHED = 3
_D4 = 27
_E4 = 28
_OPENING_MOVES = 8
_REPERTOIRE_MOVES = 3
_INSTANT_SECONDS = 0.25
_LOST_MATERIAL_PAWNS = 5
_BLUNDER_CP = 300


class Trait(NamedTuple):
    """A habit's title, its descriptions at low and high values, its format and the function that measures it."""

    title: str
    low_description: str  # Describes a player with a low value.
    high_description: str
    format_spec: str  # the format of its value
    unit: str
    measure: Callable[[SideArrays, SideMoveArrays], Array] | None  # None if it takes several games
    is_log_scaled: bool = False  # Compared on a log scale, which limits the influence of an outlier.


def _compute_side_means(sides: SideArrays, moves: SideMoveArrays, values: Array, mask: BoolArray) -> FloatArray:
    """Return each side's mean of the per-move `values` where `mask` is true, or NaN if it has no such move."""
    side = moves.side[mask]
    side_count = len(sides.score)
    counts = np.bincount(side, minlength=side_count)
    return np.where(counts > 0, np.bincount(side, values[mask], side_count) / counts.clip(1), np.nan)


def _has_any_move(sides: SideArrays, moves: SideMoveArrays, mask: BoolArray) -> BoolArray:
    """Return whether each side has a move for which `mask` is true."""
    return np.bincount(moves.side[mask], minlength=len(sides.score)) > 0


def _find_unhurried_moves(sides: SideArrays, moves: SideMoveArrays) -> BoolArray:
    """Return a mask of the timed moves played with over a sixth of the base time left, and without berserk."""
    timed = (moves.move_index > 0) & ~np.isnan(moves.spent_seconds)
    return timed & ~sides.berserk[moves.side] & (moves.clock_seconds > sides.base_seconds[moves.side] / 6)


def _measure_opening_pace(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return each side's mean seconds per unhurried move in the opening."""
    return _compute_side_means(
        sides, moves, moves.spent_seconds, _find_unhurried_moves(sides, moves) & (moves.move_index < _OPENING_MOVES)
    )


def _measure_later_pace(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return each side's mean seconds per unhurried move after the opening."""
    return _compute_side_means(
        sides, moves, moves.spent_seconds, _find_unhurried_moves(sides, moves) & (moves.move_index >= _OPENING_MOVES)
    )


def _measure_premoves(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return the fraction of each side's unhurried moves that took under _INSTANT_SECONDS."""
    return _compute_side_means(
        sides, moves, moves.spent_seconds < _INSTANT_SECONDS, _find_unhurried_moves(sides, moves)
    )


def _measure_long_thinks(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return the fraction of each side's unhurried moves that took over a tenth of the base time."""
    return _compute_side_means(
        sides, moves, moves.spent_seconds > sides.base_seconds[moves.side] / 10, _find_unhurried_moves(sides, moves)
    )


def _measure_time_trouble(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return 1 for a side whose clock fell under a tenth of the base time, else 0; NaN without clocks or in berserk."""
    has_low_clock = _has_any_move(sides, moves, moves.clock_seconds < sides.base_seconds[moves.side] / 10)
    return np.where(np.isnan(sides.clock_seconds + sides.base_seconds) | sides.berserk, np.nan, has_low_clock)


def _measure_berserk(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return 1 for a side that went berserk, else 0, or NaN without clocks."""
    return np.where(np.isnan(sides.clock_seconds), np.nan, sides.berserk)


def _measure_game_length(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return the length of each side's game in full moves."""
    return sides.ply_count / 2


def _measure_draws(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return 1 for a side that drew, else 0, or NaN for an unfinished game."""
    return np.where(sides.score == _UNFINISHED, np.nan, sides.score == _DRAW)


def _count_moves_when_lost(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return how many moves each losing side played at least a rook down, or NaN if it did not lose."""
    move_counts = np.bincount(moves.side[moves.material_balance <= -_LOST_MATERIAL_PAWNS], minlength=len(sides.score))
    return np.where(sides.score == _LOSS, move_counts, np.nan)


def _make_middlegame_measure(
    predicate: Callable[[SideMoveArrays], BoolArray],
) -> Callable[[SideArrays, SideMoveArrays], FloatArray]:
    """Return a measure of the fraction of moves 5 to 30 that satisfy `predicate`.

    Earlier moves reflect the repertoire, and later ones mostly reflect the length of the game.
    """
    return lambda sides, moves: _compute_side_means(
        sides, moves, predicate(moves), (moves.move_index >= _OPENING_MOVES // 2) & (moves.move_index < 30)
    )


def _measure_queen_trades(sides: SideArrays, moves: SideMoveArrays) -> BoolArray:
    """Return whether each side captured a queen in its first 20 moves."""
    return _has_any_move(sides, moves, (moves.captured == QUEEN) & (moves.move_index < 20))


def _measure_early_castling(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return 1 for a side that castled in its first 10 moves, else 0, or NaN for a game under 20 plies."""
    return np.where(
        sides.ply_count >= 20, _has_any_move(sides, moves, (moves.kind == CASTLING) & (moves.move_index < 10)), np.nan
    )


def _measure_first_move(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return 1 for a side that opened 1.e4, 0 for 1.d4, and NaN otherwise."""
    target = moves.move >> 6 & 63
    return _compute_side_means(sides, moves, target == _E4, (moves.ply == 0) & ((target == _E4) | (target == _D4)))


def _measure_blunders(sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
    """Return the fraction of each side's evaluated moves that lost _BLUNDER_CP or more."""
    return _compute_side_means(sides, moves, moves.loss_cp >= _BLUNDER_CP, ~np.isnan(moves.loss_cp))


_SECONDS_FORMAT = (".1f", "seconds a move")
_MOVE_SHARE_FORMAT = (".1%", "of moves")
_GAME_SHARE_FORMAT = (".0%", "of games")
TRAITS = {
    "opening_pace": Trait(
        "Time in the opening", "opens fast", "opens slowly", *_SECONDS_FORMAT, _measure_opening_pace, True
    ),
    "later_pace": Trait(
        "Time after the opening", "moves fast", "moves slowly", *_SECONDS_FORMAT, _measure_later_pace, True
    ),
    "premoves": Trait("Premoves", "seldom premoves", "often premoves", *_MOVE_SHARE_FORMAT, _measure_premoves),
    "long_thinks": Trait(
        "Long thinks", "seldom thinks long", "often thinks long", *_MOVE_SHARE_FORMAT, _measure_long_thinks
    ),
    "time_trouble": Trait(
        "Time trouble", "keeps time in hand", "runs short of time", *_GAME_SHARE_FORMAT, _measure_time_trouble
    ),
    "berserk": Trait("Berserk", "seldom berserks", "often berserks", ".0%", "of arena games", _measure_berserk),
    "game_length": Trait(
        "Game length", "plays short games", "plays long games", ".0f", "moves", _measure_game_length, True
    ),
    "draws": Trait("Draws", "seldom draws", "often draws", *_GAME_SHARE_FORMAT, _measure_draws),
    "playing_on": Trait(
        "Playing on a rook down",
        "resigns early",
        "plays on when lost",
        ".1f",
        "moves a loss",
        _count_moves_when_lost,
        True,
    ),
    "captures": Trait(
        "Captures",
        "keeps the tension",
        "captures readily",
        *_MOVE_SHARE_FORMAT,
        _make_middlegame_measure(lambda moves: moves.kind == CAPTURE),
    ),
    "queen_trades": Trait(
        "Early queen trades", "keeps queens on", "trades queens early", *_GAME_SHARE_FORMAT, _measure_queen_trades
    ),
    "checks": Trait(
        "Checks",
        "seldom checks",
        "often checks",
        *_MOVE_SHARE_FORMAT,
        _make_middlegame_measure(lambda moves: moves.check),
    ),
    "pawn_moves": Trait(
        "Pawn moves",
        "prefers piece moves",
        "pushes pawns",
        *_MOVE_SHARE_FORMAT,
        _make_middlegame_measure(lambda moves: moves.piece == PAWN),
    ),
    "castling": Trait(
        "Castling by move 10", "delays castling", "castles early", *_GAME_SHARE_FORMAT, _measure_early_castling
    ),
    "repertoire": Trait("Breadth of repertoire", "repeats openings", "varies openings", ".0%", "of pairs differ", None),
    "first_move": Trait("1.e4 against 1.d4", "prefers 1.d4", "prefers 1.e4", ".0%", "1.e4", _measure_first_move),
    "blunders": Trait("Blunders", "seldom blunders", "often blunders", *_MOVE_SHARE_FORMAT, _measure_blunders),
}
_STANDARD_START_ONLY = ("castling", "first_move", "opening")


def measure_traits(games: Games, sides: pl.DataFrame) -> pl.DataFrame:
    """Return `sides` (row, colour, player, half) of `games` with a column for each trait, null where it is unknown."""
    tables: list[pl.DataFrame] = []
    with show_progress("Measuring habits", len(sides)) as advance:
        for game_batch in games.table.iter_row_batches(sides["row"].unique(), SIDE_COLUMNS):
            for batch in sides.select("row", "colour").join(game_batch, on="row").iter_slices(_SIDES_PER_BATCH):
                tables.append(_measure_batch(batch))
                advance(sum(map(len, tables)))
    # Pairs of games are compared within a half, so that the two halves share nothing.
    group_columns = ("player", "half", "colour")
    pair_count = pl.col("opening").count().over(group_columns) - 1.0
    same_opening_count = pl.len().over(*group_columns, "opening") - 1.0
    breadth = pl.when(pl.col("opening").is_not_null() & (pair_count > 0)).then(1 - same_opening_count / pair_count)
    measured = sides.join(pl.concat(tables), on=["row", "colour"], maintain_order="left")
    return measured.with_columns(repertoire=breadth).drop("opening")


def _measure_batch(games: pl.DataFrame) -> pl.DataFrame:
    """Return the traits of each side in `games`, with a hash of its first moves as `opening`."""
    sides, moves = build_sides_and_moves(games)
    columns = {name: trait.measure(sides, moves).astype(float) for name, trait in TRAITS.items() if trait.measure}
    repertoire_mask = moves.move_index < _REPERTOIRE_MOVES  # three moves of 16 bits fit a float exactly
    columns["opening"] = np.bincount(
        moves.side[repertoire_mask],
        moves.move[repertoire_mask] * 65536.0 ** moves.move_index[repertoire_mask],
        len(games),
    )
    table = games.select("row", "colour", "fen", "tournament").hstack(pl.DataFrame(columns, nan_to_null=True))
    return table.with_columns(
        *(pl.when(pl.col("fen").is_null()).then(name).alias(name) for name in _STANDARD_START_ONLY),
        berserk=pl.when("tournament").then("berserk"),
    ).drop("fen", "tournament")

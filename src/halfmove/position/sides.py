"""Per-side arrays of games: one table of sides, and one of those sides' moves.

Neither table contains a name or a rating.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.board.aliases import MoveArray
from halfmove.board.lines import compute_move_facts, extract_main_lines
from halfmove.board.pieces import PIECE_VALUES
from halfmove.formats.schema import RESULTS, SPEEDS
from halfmove.games.collection import Games
from halfmove.position.clocks import CLOCK_COLUMNS, flatten_per_ply, read_clocks
from halfmove.position.judgement import compute_bounded_cp
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray

SIDE_COLUMNS = ("moves", "fen", "result", "speed", "evals_cp", "evals_mate", *CLOCK_COLUMNS)
QUIET, CAPTURE, RECAPTURE, OUT_OF_CHECK, CASTLING = range(5)


class SideArrays(NamedTuple):
    """One entry for each side. Times are in seconds, and NaN without clocks."""

    colour: IntArray
    speed: IntArray  # an index into SPEEDS, or len(SPEEDS) if unknown
    score: IntArray  # 2 for a win, 1 for a draw, 0 for a loss, 3 for none
    ply_count: IntArray
    moved_last: BoolArray
    ends_in_check: BoolArray
    material_balance: IntArray  # the side's final material balance, in pawns
    clock_seconds: FloatArray  # after its last move
    base_seconds: FloatArray
    berserk: BoolArray


class SideMoveArrays(NamedTuple):
    """One entry for each move of those sides, in order."""

    side: IntArray  # an index into Sides
    ply: IntArray  # from 0
    move_index: IntArray  # the side's move index, from 0
    move: MoveArray
    position_key: IntArray  # a hash of the position before the move
    piece: IntArray
    captured: IntArray
    check: BoolArray
    kind: IntArray  # QUIET, CAPTURE and so on
    total_material: IntArray  # both sides', before the move, in pawns
    material_balance: IntArray  # the mover's material balance before the move, in pawns
    spent_seconds: FloatArray
    previous_spent_seconds: FloatArray  # on the side's previous move
    opponent_spent_seconds: FloatArray
    clock_seconds: FloatArray  # before the move
    opponent_clock_seconds: FloatArray
    loss_cp: FloatArray  # by the evals, if there are any


def fetch_side_columns(games: Games, sides: pl.DataFrame, extra_columns: tuple[str, ...] = ()) -> pl.DataFrame:
    """Return `sides` with SIDE_COLUMNS and `extra_columns` of their rows in `games`."""
    return sides.hstack(games.table.fetch_rows(sides["row"], [*SIDE_COLUMNS, *extra_columns]).drop("row"))


def build_sides_and_moves(games: pl.DataFrame) -> tuple[SideArrays, SideMoveArrays]:
    """Return the sides and moves of `games`, which has a row for each side: SIDE_COLUMNS and `colour` (0 for White)."""
    colours = games["colour"].to_numpy().astype(np.int64)
    lines = extract_main_lines(games)
    clocks = read_clocks(games)
    facts = compute_move_facts(lines)
    plies = np.diff(lines.offsets)
    moves = lines.moves.astype(np.int64)
    game = np.repeat(np.arange(len(games)), plies)
    ply = np.arange(len(game)) - lines.offsets[game]
    sign = 1 - 2 * facts.colour.astype(np.int64)
    base_seconds = games["base_seconds"].fill_null(np.nan).to_numpy()

    def get_lagged_values(values: Array, lag: int, default: Array | float) -> Array:
        return np.where(ply >= lag, np.roll(values, lag), default)

    def accumulate_by_game(values: Array) -> Array:
        totals = np.concatenate([[0], np.cumsum(values)])
        return totals[1:] - totals[lines.offsets[game]]

    def get_last_values(values: Array, mask: Array, default: float) -> Array:
        last_values = np.full(len(games), default)
        last_values[game[mask]] = values[mask]  # for a repeated index, the last assignment wins
        return last_values

    captured_values = PIECE_VALUES[facts.captured]
    side_mask = facts.colour == colours[game]
    all_mask = np.ones(len(game), bool)
    white_balance = accumulate_by_game(sign * captured_values)
    last_move = get_lagged_values(moves, 1, 0)
    recapture_mask = (
        (captured_values > 0) & (get_lagged_values(captured_values, 1, 0) > 0) & ((moves ^ last_move) >> 6 & 63 == 0)
    )
    kind_masks = [facts.castling, recapture_mask, get_lagged_values(facts.check, 1, False), captured_values > 0]
    evals = compute_bounded_cp(flatten_per_ply(games["evals_cp"], plies), flatten_per_ply(games["evals_mate"], plies))
    start_clock = np.where(np.isnan(clocks.remaining_seconds), np.nan, base_seconds[game])
    all_moves = SideMoveArrays(
        side=game,
        ply=ply,
        move_index=ply // 2,
        move=moves,
        position_key=get_lagged_values(facts.key, 1, 0),
        piece=facts.piece,
        captured=facts.captured,
        check=facts.check,
        kind=np.select(kind_masks, [CASTLING, RECAPTURE, OUT_OF_CHECK, CAPTURE], QUIET),
        total_material=78 - accumulate_by_game(captured_values) + captured_values,
        material_balance=sign * white_balance - captured_values,
        spent_seconds=clocks.spent_seconds,
        previous_spent_seconds=get_lagged_values(clocks.spent_seconds, 2, np.nan),
        opponent_spent_seconds=get_lagged_values(clocks.spent_seconds, 1, np.nan),
        clock_seconds=get_lagged_values(clocks.remaining_seconds, 2, start_clock),
        opponent_clock_seconds=get_lagged_values(clocks.remaining_seconds, 1, start_clock),
        loss_cp=sign * (get_lagged_values(evals, 1, np.nan) - evals),
    )
    outcome = games["result"].cast(pl.Enum(RESULTS)).to_physical().fill_null(3).to_numpy().astype(np.int64)
    sides = SideArrays(
        colour=colours,
        speed=games["speed"].cast(pl.Enum(SPEEDS), strict=False).to_physical().fill_null(len(SPEEDS)).to_numpy(),
        score=np.where((colours == 0) & (outcome < 3), 2 - outcome, outcome),
        ply_count=plies,
        moved_last=get_last_values(side_mask, all_mask, False),
        ends_in_check=get_last_values(facts.check, all_mask, False),
        material_balance=(1 - 2 * colours) * get_last_values(white_balance, all_mask, 0),
        clock_seconds=get_last_values(clocks.remaining_seconds, side_mask, np.nan),
        base_seconds=base_seconds,
        berserk=clocks.berserk[np.arange(len(games)), colours],
    )
    return sides, SideMoveArrays(*(column[side_mask] for column in all_moves))

"""The columns of `positions`, `sides` and `plies`: their types, required store columns and computation."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from halfmove.board.aliases import BitboardArray
from halfmove.board.lines import compute_bitboards_before, format_fens, format_san_lines
from halfmove.board.position import MOVE_NUMBER_FIELD, NULL_MOVE, OPPONENT_PIECES_FIELD, PAWN, PIECE_NAMES
from halfmove.formats.schema import POINTS, RESULTS, SIDES
from halfmove.position.accuracy import compute_move_accuracy, compute_volatility_weights
from halfmove.position.clocks import CLOCK_COLUMNS
from halfmove.position.judgement import JUDGEMENTS, OK, to_win_percent
from halfmove.position.material import compute_material_balance, format_material
from halfmove.position.phases import PHASES, find_phases
from halfmove.position.replay import UNJUDGED, Replay
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, compute_offsets

_SIDE_DTYPE, _PIECE_DTYPE, _PHASE_DTYPE, _JUDGEMENT_DTYPE = map(
    pl.Enum, (SIDES, PIECE_NAMES, PHASES, (OK, *JUDGEMENTS))
)
_BOARD_INPUTS = ("moves", "fen")
_EVAL_INPUTS = ("evals_cp", "evals_mate", "fen")
_CLOCK_INPUTS = (*CLOCK_COLUMNS, "fen")


class Column(NamedTuple):
    """The definition of a computed column."""

    dtype: Any
    required_columns: tuple[str, ...]  # the store columns that `compute` reads, in addition to `plies`
    compute: Callable[[Replay], Array | pl.Series]

    def compute_series(self, name: str, replay: Replay) -> pl.Series:
        """Compute this column for `replay`, as a series called `name`.

        For an enum, `compute` may return category codes, with -1 for null.
        """
        values = self.compute(replay)
        if isinstance(self.dtype, pl.Enum) and isinstance(values, np.ndarray):
            return pl.Series(name, [None, *self.dtype.categories], self.dtype).gather((values + 1).astype(np.uint32))
        return pl.Series(name, values, nan_to_null=True).cast(self.dtype)


def _compute_bitboards(colour: int, piece: int, replay: Replay) -> BitboardArray:
    """Return the bitboard of `colour`'s `piece` before each ply of `replay`."""
    return compute_bitboards_before(replay.lines, colour, piece)


@cache
def _build_uci_table() -> pl.Series:
    """Return the UCI text of every move, indexed by move code."""
    squares = [file + rank for rank in "12345678" for file in "abcdefgh"]
    moves = [
        origin + target + promotion
        for promotion in ("", "", "n", "b", "r", "q")
        for target in squares
        for origin in squares
    ]
    return pl.Series(moves).scatter(NULL_MOVE, "0000")


def _format_uci_moves(replay: Replay) -> pl.Series:
    """Return each move of `replay` in UCI. Castling is a two-square king move, or king takes rook in Chess960."""
    moves = replay.lines.moves.astype(np.int32)
    is_standard = replay.games["variant"].ne_missing("chess960").to_numpy()
    origin = moves & 63
    target = moves >> 6 & 63
    standard_castling_moves = origin | (origin + 2 * np.sign(target - origin)) << 6
    return _build_uci_table().gather(
        np.where(replay.facts.castling & is_standard[replay.game], standard_castling_moves, moves)
    )


def _is_en_passant(replay: Replay) -> BoolArray:
    """Return whether each move of `replay` is an en passant capture."""
    pawn_takes_pawn = (replay.facts.piece == PAWN) & (replay.facts.captured == PAWN)
    target = (replay.lines.moves >> 6 & 63).astype(np.int64)
    return pawn_takes_pawn & (replay.positions[:, OPPONENT_PIECES_FIELD] >> target & 1 == 0)


def _compute_clock_before(replay: Replay) -> FloatArray:
    """Return the mover's remaining seconds before each ply of `replay`; NaN where unknown."""
    remaining_seconds = replay.clocks.remaining_seconds
    base_seconds = replay.games["base_seconds"].fill_null(np.nan).to_numpy()[replay.game]
    berserk = replay.clocks.berserk[replay.game, replay.colour]
    start_seconds = np.where(np.isnan(remaining_seconds), np.nan, np.where(berserk, remaining_seconds, base_seconds))
    return np.where(replay.ply >= 2, np.roll(remaining_seconds, 2), start_seconds).round(3)


def _compute_scores(games: pl.DataFrame) -> pl.Series:
    """Return White's score in each of `games`, followed by Black's score in each."""
    white_scores = games["result"].replace_strict(dict(zip(RESULTS, POINTS.tolist(), strict=True)), default=None)
    return pl.concat([white_scores, 1 - white_scores])


def _make_column_pair_getter(white_column: str, black_column: str) -> Callable[[pl.DataFrame], pl.Series]:
    """Return a function that concatenates `white_column` and `black_column` of a frame of games."""
    return lambda games: pl.concat([games[white_column], games[black_column]])


# Per-side attributes of a game: the dtype, the required columns, and a function for all White values followed by all
# Black values.
_SIDE_ATTRIBUTES = {
    "player": (pl.String, SIDES, _make_column_pair_getter(*SIDES)),
    "opponent": (pl.String, SIDES, _make_column_pair_getter(*SIDES[::-1])),
    "rating": (pl.Int16, ("white_rating", "black_rating"), _make_column_pair_getter("white_rating", "black_rating")),
    "opponent_rating": (
        pl.Int16,
        ("white_rating", "black_rating"),
        _make_column_pair_getter("black_rating", "white_rating"),
    ),
    "score": (pl.Float64, ("result",), _compute_scores),
}


def _gather_for_movers(get_values: Callable[[pl.DataFrame], pl.Series], replay: Replay) -> pl.Series:
    """Return the mover's value at each ply of `replay`, from the per-side values of `get_values`."""
    return get_values(replay.games).gather(replay.game + replay.colour.astype(np.uint32) * len(replay.games))


POSITION_COLUMNS = {
    "ply": Column(pl.Int16, (), lambda replay: replay.ply + 1),
    "move_number": Column(pl.Int32, _BOARD_INPUTS, lambda replay: replay.positions[:, MOVE_NUMBER_FIELD]),
    "side": Column(_SIDE_DTYPE, ("fen",), lambda replay: replay.colour),
    # To count rows, Polars asks for the first Boolean column, so that one must cost nothing.
    "is_white": Column(pl.Boolean, ("fen",), lambda replay: replay.colour == 0),
    "fen": Column(pl.String, _BOARD_INPUTS, lambda replay: format_fens(replay.positions)),
    "hash": Column(pl.UInt64, _BOARD_INPUTS, lambda replay: replay.hashes),
    "material": Column(pl.String, _BOARD_INPUTS, lambda replay: format_material(replay.material)),
    "material_lead": Column(
        pl.Int16, _BOARD_INPUTS, lambda replay: replay.sign * compute_material_balance(replay.material)
    ),
    "phase": Column(_PHASE_DTYPE, _BOARD_INPUTS, lambda replay: find_phases(replay.lines)),
    "move": Column(
        pl.String, _BOARD_INPUTS, lambda replay: format_san_lines(replay.lines).explode(empty_as_null=False)
    ),
    "uci": Column(pl.String, (*_BOARD_INPUTS, "variant"), _format_uci_moves),
    "piece": Column(_PIECE_DTYPE, _BOARD_INPUTS, lambda replay: replay.facts.piece - PAWN),
    "capture": Column(_PIECE_DTYPE, _BOARD_INPUTS, lambda replay: replay.facts.captured - PAWN),
    "promotion": Column(_PIECE_DTYPE, _BOARD_INPUTS, lambda replay: (replay.lines.moves >> 12).astype(np.int8) - PAWN),
    "check": Column(pl.Boolean, _BOARD_INPUTS, lambda replay: replay.facts.check),
    "castling": Column(pl.Boolean, _BOARD_INPUTS, lambda replay: replay.facts.castling),
    "en_passant": Column(pl.Boolean, _BOARD_INPUTS, _is_en_passant),
    **{
        name: Column(dtype, (*needs, "fen"), partial(_gather_for_movers, values))
        for name, (dtype, needs, values) in _SIDE_ATTRIBUTES.items()
    },
    "clock_before_seconds": Column(pl.Float64, _CLOCK_INPUTS, _compute_clock_before),
    "clock_seconds": Column(pl.Float64, _CLOCK_INPUTS, lambda replay: replay.clocks.remaining_seconds.round(3)),
    "spent_seconds": Column(pl.Float64, _CLOCK_INPUTS, lambda replay: replay.clocks.spent_seconds),
    "berserk": Column(pl.Boolean, _CLOCK_INPUTS, lambda replay: replay.clocks.berserk[replay.game, replay.colour]),
    "advantage_cp": Column(pl.Int32, _EVAL_INPUTS, lambda replay: replay.evals_before.cp),
    "mate_in": Column(pl.Int16, _EVAL_INPUTS, lambda replay: replay.evals_before.mate),
    "win_percent": Column(pl.Float64, _EVAL_INPUTS, lambda replay: to_win_percent(replay.bounded_evals[0])),
    "win_percent_lost": Column(pl.Float64, _EVAL_INPUTS, lambda replay: replay.win_percent_lost),
    "loss_cp": Column(pl.Int16, _EVAL_INPUTS, lambda replay: replay.loss_cp),
    "judgement": Column(_JUDGEMENT_DTYPE, (*_BOARD_INPUTS, *_EVAL_INPUTS), lambda replay: replay.judgements),
    **{
        f"{side}_{name}s": Column(pl.UInt64, _BOARD_INPUTS, partial(_compute_bitboards, colour, piece))
        for colour, side in enumerate(SIDES)
        for piece, name in enumerate(PIECE_NAMES, PAWN)
    },
}
PLY_COLUMNS = {
    **{name: POSITION_COLUMNS[name] for name in ("ply", "side", "move", "piece", "capture", "check")},
    **{name: POSITION_COLUMNS[name] for name in ("clock_seconds", "spent_seconds")},
    "eval_cp": Column(pl.Int32, _EVAL_INPUTS, lambda replay: replay.sign * replay.evals_after.cp),
    "eval_mate": Column(pl.Int16, _EVAL_INPUTS, lambda replay: replay.sign * replay.evals_after.mate),
    **{name: POSITION_COLUMNS[name] for name in ("judgement", "berserk")},
}


def _sum_by_side(replay: Replay, values: Array) -> FloatArray:
    """Return the sum of the per-ply `values` for each side of each game of `replay`, White first, ignoring NaN."""
    return np.bincount(2 * replay.game + replay.colour, np.nan_to_num(values), 2 * len(replay.games))


def _compute_mean_by_side(replay: Replay, values: FloatArray, weights: FloatArray | float = 1.0) -> FloatArray:
    """Return the weighted mean of the per-ply `values` for each side of each game of `replay`, ignoring NaN."""
    weight_sums = _sum_by_side(replay, ~np.isnan(values) * weights)
    return _sum_by_side(replay, values * weights) / np.where(weight_sums > 0, weight_sums, np.nan)


def _compute_side_accuracy(replay: Replay) -> FloatArray:
    """Return each side's accuracy in `replay`: the average of the harmonic and volatility-weighted means."""
    before, after = (to_win_percent(replay.sign * cp) for cp in replay.bounded_evals)
    move_accuracies = compute_move_accuracy(replay.win_percent_lost)
    weighted_mean = _compute_mean_by_side(
        replay, move_accuracies, compute_volatility_weights(before, after, compute_offsets(replay.lengths))
    )
    return (weighted_mean + 1 / _compute_mean_by_side(replay, 1 / move_accuracies.clip(1))) / 2


def _count_judgements(code: int, replay: Replay) -> FloatArray:
    """Return each side's number of moves with judgement `code` in `replay`; NaN if none of its moves is judged."""
    return np.where(
        _sum_by_side(replay, replay.judgements != UNJUDGED) > 0, _sum_by_side(replay, replay.judgements == code), np.nan
    )


def _gather_for_sides(get_values: Callable[[pl.DataFrame], pl.Series], replay: Replay) -> pl.Series:
    """Return the per-side values of `get_values` for `replay`, ordered by game and then White before Black."""
    return get_values(replay.games).gather(np.arange(2 * len(replay.games)).reshape(2, -1).T.ravel())


SIDE_TOTAL_COLUMNS = {
    "side": Column(_SIDE_DTYPE, (), lambda replay: np.tile([0, 1], len(replay.games))),
    "is_white": Column(pl.Boolean, (), lambda replay: np.tile([True, False], len(replay.games))),
    **{
        name: Column(dtype, needs, partial(_gather_for_sides, values))
        for name, (dtype, needs, values) in _SIDE_ATTRIBUTES.items()
    },
    "moves": Column(pl.Int16, ("fen",), lambda replay: _sum_by_side(replay, np.ones(len(replay.game)))),
    "acpl": Column(
        pl.Int16, _EVAL_INPUTS, lambda replay: np.floor(_compute_mean_by_side(replay, replay.loss_cp) + 0.5)
    ),
    "accuracy": Column(pl.Float64, _EVAL_INPUTS, _compute_side_accuracy),
    **{
        name: Column(pl.Int16, (*_BOARD_INPUTS, *_EVAL_INPUTS), partial(_count_judgements, code))
        for code, name in enumerate(("inaccuracies", "mistakes", "blunders"), 1)
    },
    "seconds_a_move": Column(
        pl.Float64, _CLOCK_INPUTS, lambda replay: _compute_mean_by_side(replay, replay.clocks.spent_seconds)
    ),
    "berserk": Column(pl.Boolean, _CLOCK_INPUTS, lambda replay: replay.clocks.berserk.ravel()),
}

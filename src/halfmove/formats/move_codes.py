"""Validation of move codes from an untrusted file, since the kernels assume that moves are legal."""

import numpy as np
import polars as pl

from halfmove.board.fen import START_FEN, parse_fen
from halfmove.board.lines import extract_main_lines, format_san_lines
from halfmove.board.moves import MAX_MOVES, generate_legal_moves
from halfmove.board.position import NULL_MOVE, Position, play_move
from halfmove.formats.pgn import faults
from halfmove.runtime.arrays import ByteArray, IntArray, flatten_lists, flatten_strings
from halfmove.runtime.jit import inner, kernel

# sentinels in place of the first illegal ply
_ALL_LEGAL = 0
_ILLEGAL_START = -1
_MISSING_CODE = -1


def convert_codes_to_san(games: pl.DataFrame) -> pl.DataFrame:
    """Return `games` with `moves` as SAN, and a `reason` and `detail` where a move code is illegal."""
    codes = games["moves"].cast(pl.List(pl.Int64), strict=False)
    fens = (games["fen"] if "fen" in games else pl.Series("fen").clear(len(games))).cast(pl.String)
    illegal_plies = np.empty(len(games), np.int64)
    move_buffer = np.empty(MAX_MOVES, np.int64)
    _validate_move_codes(
        *flatten_strings(fens.fill_null(START_FEN)), *flatten_lists(codes, _MISSING_CODE), move_buffer, illegal_plies
    )

    ply = pl.lit(pl.Series(illegal_plies))
    legal_games = pl.DataFrame([codes, fens]).select(pl.when(ply == _ALL_LEGAL).then(pl.all()).name.keep())
    san = format_san_lines(extract_main_lines(legal_games.cast({"moves": pl.List(pl.UInt16)})))
    reasons = pl.lit(faults.REASONS[faults.BAD_FEN]), pl.lit(faults.REASONS[faults.ILLEGAL_MOVE])
    return games.with_columns(
        moves=pl.when(pl.col("moves").is_not_null()).then(san),
        reason=pl.when(ply == _ILLEGAL_START).then(reasons[0]).when(ply > _ALL_LEGAL).then(reasons[1]),
        detail=pl.when(ply > _ALL_LEGAL).then(pl.format("at ply {}", ply)),
    )


@kernel
def _validate_move_codes(
    fens: ByteArray,
    fen_offsets: IntArray,
    codes: IntArray,
    offsets: IntArray,
    move_buffer: IntArray,
    illegal_plies: IntArray,
) -> None:
    """Write each game's first illegal ply (from 1), _ALL_LEGAL or _ILLEGAL_START to `illegal_plies`.

    `fen_offsets` and `offsets` delimit the games in `fens` and `codes`. `move_buffer` is scratch space.
    """
    for game_index in range(len(illegal_plies)):
        position, is_legal = parse_fen(fens[fen_offsets[game_index] : fen_offsets[game_index + 1]])
        game_codes = codes[offsets[game_index] : offsets[game_index + 1]]
        illegal_plies[game_index] = (
            _find_first_illegal_ply(position, game_codes, move_buffer) if is_legal else _ILLEGAL_START
        )


@inner
def _find_first_illegal_ply(position: Position, codes: IntArray, move_buffer: IntArray) -> int:
    """Return the first illegal ply (from 1) of `codes` played from `position`, or _ALL_LEGAL.

    `move_buffer` is scratch space for move generation.
    """
    for ply in range(len(codes)):
        is_legal = codes[ply] == NULL_MOVE
        for index in range(generate_legal_moves(position, move_buffer)):
            is_legal |= move_buffer[index] == codes[ply]
        if not is_legal:
            return ply + 1
        position = play_move(position, codes[ply])
    return _ALL_LEGAL

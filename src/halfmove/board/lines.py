"""The main lines of many games as flat arrays, and batch operations that replay them."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from halfmove.board.aliases import BitboardArray, MoveArray, MoveCode, PositionArray
from halfmove.board.bits import ALL_SQUARES
from halfmove.board.fen import MAX_FEN_BYTES, START_FEN, find_changed_squares, parse_fen, update_rank_texts, write_fen
from halfmove.board.pieces import get_piece_squares
from halfmove.board.position import (
    POSITION_FIELD_COUNT,
    START_POSITION,
    Position,
    compute_position_key,
    get_captured_piece,
    get_moved_piece,
    is_castling,
    is_in_check,
    play_move,
    read_position,
    write_position,
)
from halfmove.board.san import MAX_SAN_BYTES, write_san
from halfmove.runtime.arrays import (
    BoolArray,
    ByteArray,
    IntArray,
    build_arrow_lists,
    build_arrow_strings,
    compute_offsets,
    flatten_lists,
    flatten_strings,
    to_writable_array,
)
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.jit import inline, kernel


class Lines(NamedTuple):
    """The move codes and starting positions of a batch of games."""

    moves: MoveArray  # every game's move codes, end to end
    offsets: IntArray  # game g has moves[offsets[g]:offsets[g + 1]]
    start_positions: PositionArray  # [distinct starting position, field]
    start_index: IntArray  # each game's row in `start_positions`


class MoveFacts(NamedTuple):
    """The properties of each move in a batch of games, with one array element per ply."""

    colour: IntArray
    piece: IntArray
    captured: IntArray
    check: BoolArray
    castling: BoolArray
    key: IntArray  # the hash of the position after the move


def extract_main_lines(games: pl.DataFrame) -> Lines:
    """Return the main lines of `games`, a frame with the columns `moves` and `fen`."""
    if not games["fen"].count():
        return Lines(*flatten_lists(games["moves"]), np.array([START_POSITION]), np.zeros(len(games), np.int64))
    fens = games["fen"].fill_null(START_FEN)
    distinct_fens = fens.unique(maintain_order=True)
    start_index = fens.cast(pl.Enum(distinct_fens)).to_physical().cast(pl.Int64)
    return Lines(*flatten_lists(games["moves"]), parse_fens(distinct_fens), to_writable_array(start_index))


def parse_fens(fens: pl.Series) -> PositionArray:
    """Return one position row for each of `fens`. Raise HalfmoveError for the first that is not legal."""
    positions = np.empty((len(fens), POSITION_FIELD_COUNT), np.int64)
    invalid_index = _fill_positions_from_fens(*flatten_strings(fens), positions)
    if invalid_index >= 0:
        raise HalfmoveError(f"{fens[invalid_index]!r} is not a legal position. Give a FEN such as {START_FEN!r}.")
    return positions


def format_fens(positions: PositionArray) -> pl.Series:
    """Return the FEN of each of `positions`."""
    text = np.empty(len(positions) * MAX_FEN_BYTES, np.uint8)
    offsets = np.zeros(len(positions) + 1, np.int64)
    _write_fens(positions, np.empty((8, 2), np.int64), text, offsets)
    return pl.Series("fen", build_arrow_strings(text, offsets))


def format_san_lines(lines: Lines) -> pl.Series:
    """Return a list of moves in canonical SAN for each game in `lines`."""
    text = np.empty(len(lines.moves) * MAX_SAN_BYTES, np.uint8)
    offsets = np.zeros(len(lines.moves) + 1, np.int64)
    _write_sans(lines, text, offsets)
    return pl.Series("moves", build_arrow_lists(build_arrow_strings(text, offsets), lines.offsets))


def compute_move_facts(lines: Lines, *, with_keys: bool = True) -> MoveFacts:
    """Return the properties of every move in `lines`. Unless `with_keys`, the costly position keys are left 0."""
    dtypes: tuple[DTypeLike, ...] = (np.int8, np.int8, np.int8, np.bool_, np.bool_, np.int64)
    facts = MoveFacts(*(np.empty(len(lines.moves), dtype) for dtype in dtypes))
    _fill_move_facts(lines, with_keys, facts)
    return facts


def compute_positions_after(lines: Lines) -> PositionArray:
    """Return the position after each ply of `lines`, as [ply, field]."""
    positions = np.empty((len(lines.moves), POSITION_FIELD_COUNT), np.int64)
    _fill_positions(lines, True, positions)
    return positions


def compute_positions_before(lines: Lines) -> PositionArray:
    """Return the position before each ply of `lines`, as [ply, field]."""
    positions = np.empty((len(lines.moves), POSITION_FIELD_COUNT), np.int64)
    _fill_positions(lines, False, positions)
    return positions


def apply_moves(positions: PositionArray, moves: MoveArray) -> PositionArray:
    """Return each of `positions` after the corresponding one of `moves`."""
    offsets = np.arange(len(moves) + 1)
    return compute_positions_after(
        Lines(moves.astype(np.uint16), offsets, np.ascontiguousarray(positions), offsets[:-1])
    )


def compute_check_mask(positions: PositionArray) -> BoolArray:
    """Return whether the side to move is in check in each of `positions`."""
    check_mask = np.empty(len(positions), np.bool_)
    _fill_check_mask(np.ascontiguousarray(positions), check_mask)
    return check_mask


def compute_bitboards_before(lines: Lines, colour: int, piece: int) -> BitboardArray:
    """Return the uint64 bitboard of the pieces of `colour` and type `piece` before each ply of `lines`."""
    bitboards = np.empty(len(lines.moves), np.int64)
    _fill_bitboards(lines, colour, piece, bitboards)
    return bitboards.view(np.uint64)


def enumerate_plies(lengths: IntArray) -> tuple[IntArray, IntArray]:
    """Return the game index and the zero-based ply of every move in games with `lengths` plies."""
    game_indices = np.repeat(np.arange(len(lengths)), lengths)
    return game_indices, np.arange(len(game_indices)) - compute_offsets(lengths)[game_indices]


def format_san(positions: PositionArray, moves: MoveArray) -> pl.Series:
    """Return the SAN of each of `moves` in the corresponding one of `positions`. A negative move gives null."""
    known_mask = moves >= 0
    lines = Lines(moves[known_mask].astype(np.uint16), compute_offsets(known_mask), positions, np.arange(len(moves)))
    return format_san_lines(lines).list.first()


@inline
def get_start_position(lines: Lines, game_index: int) -> Position:
    """Return the starting position of the game at `game_index` in `lines`."""
    return read_position(lines.start_positions[lines.start_index[game_index]])


@inline
def get_move(lines: Lines, ply: int) -> MoveCode:
    """Return the move code at the flat index `ply` of `lines`, as an int64."""
    return np.int64(lines.moves[ply])  # type: ignore[return-value]


@kernel
def _fill_positions_from_fens(text: ByteArray, offsets: IntArray, positions: PositionArray) -> int:
    """Parse the FENs in `text` at `offsets` into `positions`. Return the first illegal one's index, or -1."""
    for index in range(len(positions)):
        position, is_legal = parse_fen(text[offsets[index] : offsets[index + 1]])
        if not is_legal:
            return index
        write_position(positions[index], position)
    return -1


@kernel
def _write_fens(positions: PositionArray, rank_texts: IntArray, text: ByteArray, offsets: IntArray) -> None:
    """Write the FENs of `positions` to `text`, and their bounds to `offsets`.

    The scratch array `rank_texts` caches each rank, since consecutive positions of a game differ in only one or two.
    """
    previous_position = START_POSITION
    for index in range(len(positions)):
        position = read_position(positions[index])
        update_rank_texts(
            rank_texts, position, find_changed_squares(position, previous_position) if index else ALL_SQUARES
        )
        offsets[index + 1] = write_fen(text, offsets[index], position, rank_texts)
        previous_position = position


@kernel
def _write_sans(lines: Lines, text: ByteArray, offsets: IntArray) -> None:
    """Write the SAN of every move in `lines` to `text`, and the bounds of each to `offsets`."""
    for game in range(len(lines.start_index)):
        position = get_start_position(lines, game)
        for ply in range(lines.offsets[game], lines.offsets[game + 1]):
            move = get_move(lines, ply)
            offsets[ply + 1] = write_san(text, offsets[ply], position, move)
            position = play_move(position, move)


@kernel
def _fill_move_facts(lines: Lines, with_keys: bool, facts: MoveFacts) -> None:
    """Replay `lines` and fill `facts`. Position keys are 0 unless `with_keys`."""
    for game in range(len(lines.start_index)):
        position = get_start_position(lines, game)
        for ply in range(lines.offsets[game], lines.offsets[game + 1]):
            move = get_move(lines, ply)
            facts.colour[ply] = position.turn
            facts.piece[ply] = get_moved_piece(position, move)
            facts.captured[ply] = get_captured_piece(position, move)
            facts.castling[ply] = is_castling(position, move)
            position = play_move(position, move)
            facts.check[ply] = is_in_check(position)
            facts.key[ply] = compute_position_key(position) if with_keys else 0


@kernel
def _fill_positions(lines: Lines, is_after_move: bool, positions: PositionArray) -> None:
    """Fill `positions` with the position after each ply of `lines` if `is_after_move`, or else before it."""
    for game in range(len(lines.start_index)):
        position = get_start_position(lines, game)
        for ply in range(lines.offsets[game], lines.offsets[game + 1]):
            previous_position = position
            position = play_move(position, get_move(lines, ply))
            write_position(positions[ply], position if is_after_move else previous_position)


@kernel
def _fill_bitboards(lines: Lines, colour: int, piece: int, bitboards: BitboardArray) -> None:
    """Fill `bitboards` with the pieces of `colour` and type `piece` before each ply of `lines`."""
    for game in range(len(lines.start_index)):
        position = get_start_position(lines, game)
        for ply in range(lines.offsets[game], lines.offsets[game + 1]):
            side_pieces = position.mover_pieces if position.turn == colour else position.opponent_pieces
            bitboards[ply] = side_pieces & get_piece_squares(position, piece)
            position = play_move(position, get_move(lines, ply))


@kernel
def _fill_check_mask(positions: PositionArray, check_mask: BoolArray) -> None:
    """Fill `check_mask` with whether the side to move is in check in each of `positions`."""
    for index in range(len(check_mask)):
        check_mask[index] = is_in_check(read_position(positions[index]))

"""Lazily computed per-ply arrays of a frame of games."""

from functools import cached_property

import numpy as np
import polars as pl

from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.bits import mix_hash
from halfmove.board.fen import find_legal_en_passant
from halfmove.board.lines import (
    Lines,
    MoveFacts,
    compute_move_facts,
    compute_positions_before,
    extract_main_lines,
    get_move,
    get_start_position,
)
from halfmove.board.moves import MAX_MOVES, generate_legal_moves, is_checkmate
from halfmove.board.position import POSITION_FIELD_COUNT, Position, play_move, read_position
from halfmove.position.clocks import Clocks, flatten_per_ply, read_clocks
from halfmove.position.judgement import MATE_CP, START_CP, Evals, classify_moves, compute_bounded_cp, to_win_percent
from halfmove.position.material import compute_material_keys
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from halfmove.runtime.jit import kernel

UNJUDGED = -1
_EN_PASSANT_FIELD = Position._fields.index("en_passant")


class Replay:
    """The per-ply arrays of some games. Each is computed on first access."""

    def __init__(self, games: pl.DataFrame) -> None:
        """Wrap `games`, which needs only the store columns that the accessed properties read."""
        self.games = games

    @cached_property
    def lines(self) -> Lines:
        """The start positions and moves of the games."""
        return extract_main_lines(self.games)

    @cached_property
    def lengths(self) -> IntArray:
        """The number of plies in each game."""
        return self.games["plies"].fill_null(0).to_numpy()

    @cached_property
    def game(self) -> IntArray:
        """Each ply's index into `games`."""
        return np.repeat(np.arange(len(self.games), dtype=np.uint32), self.lengths)

    @cached_property
    def ply(self) -> IntArray:
        """Each ply's index in its game, from 0."""
        game_offsets = self.lengths.cumsum(dtype=np.int32) - self.lengths
        return (np.arange(len(self.game), dtype=np.int32) - np.repeat(game_offsets, self.lengths)).astype(np.int16)

    @cached_property
    def colour(self) -> IntArray:
        """The colour of each ply's mover: 0 for White."""
        black_first = self.games["fen"].str.contains(r"^\s*\S+\s+[bB]").fill_null(False).to_numpy()
        return ((self.ply ^ np.repeat(black_first, self.lengths)) & 1).astype(np.int8)

    @cached_property
    def sign(self) -> IntArray:
        """The factor, 1 or -1, that converts a value from White's viewpoint to the mover's."""
        return 1 - 2 * self.colour

    @cached_property
    def positions(self) -> PositionArray:
        """The position before each ply, with shape [ply, field]."""
        return compute_positions_before(self.lines)

    @cached_property
    def facts(self) -> MoveFacts:
        """The properties of each move, such as its piece and capture, without position keys."""
        return compute_move_facts(self.lines, with_keys=False)

    @cached_property
    def material(self) -> IntArray:
        """The material key before each ply."""
        return compute_material_keys(self.positions)

    @cached_property
    def hashes(self) -> Array:
        """A uint64 hash of the pieces, turn, castling rights and legal en passant square before each ply."""
        hashes = np.empty(len(self.positions), np.int64)
        _fill_hashes(self.positions, hashes)
        return hashes.view(np.uint64)

    @cached_property
    def clocks(self) -> Clocks:
        """The clock times of each ply."""
        return read_clocks(self.games)

    @cached_property
    def evals_after(self) -> Evals:
        """The eval after each ply, from the mover's viewpoint."""
        return Evals(
            *(self.sign * flatten_per_ply(self.games[f"evals_{kind}"], self.lengths) for kind in ("cp", "mate"))
        )

    @cached_property
    def evals_before(self) -> Evals:
        """The eval before each ply, from the mover's viewpoint. The start is START_CP only in a game with evals."""
        has_evals = np.bincount(self.game[self.evals_after.known_mask], minlength=len(self.games)) > 0
        start_cp = np.where(self.games["fen"].is_null().to_numpy() & has_evals, START_CP, np.nan)[self.game]
        pairs = zip(self.evals_after, (start_cp, np.array(np.nan)), strict=True)
        return Evals(*(np.where(self.ply > 0, -np.roll(values, 1), start) for values, start in pairs))

    @cached_property
    def bounded_evals(self) -> tuple[FloatArray, FloatArray]:
        """The centipawns before and after each ply, within ±MATE_CP. Mate in 0 is a win for the mover."""
        return compute_bounded_cp(*self.evals_before), np.where(
            self.evals_after.mate == 0, MATE_CP, compute_bounded_cp(*self.evals_after)
        )

    @cached_property
    def loss_cp(self) -> FloatArray:
        """The centipawns that each ply lost for its mover, at least 0."""
        return np.subtract(*self.bounded_evals).clip(0)

    @cached_property
    def win_percent_lost(self) -> FloatArray:
        """The win percentage that each ply lost for its mover, at least 0."""
        return np.subtract(*map(to_win_percent, self.bounded_evals)).clip(0)

    @cached_property
    def judgements(self) -> IntArray:
        """Each ply's code from `classify_moves`, or UNJUDGED. A mating move or an only move is always 0."""
        before = self.evals_before
        after = self.evals_after
        codes = classify_moves(before, after)
        exempt_mask = np.zeros(len(self.game), np.bool_)
        _mark_exempt_moves(
            self.lines, codes > 0, before.known_mask & ~after.known_mask, np.empty(MAX_MOVES, np.int64), exempt_mask
        )
        return np.where(exempt_mask, 0, np.where(before.known_mask & after.known_mask, codes, UNJUDGED))


@kernel
def _fill_hashes(positions: PositionArray, hashes: IntArray) -> None:
    """Write a hash of each of `positions` into `hashes`, ignoring the move counters."""
    for index in range(len(hashes)):
        state = find_legal_en_passant(read_position(positions[index]))
        for field in range(POSITION_FIELD_COUNT - 2):  # all but the two counters
            state = state if field == _EN_PASSANT_FIELD else mix_hash(state, positions[index, field])
        hashes[index] = state


@kernel
def _mark_exempt_moves(
    lines: Lines, faulted_mask: BoolArray, may_mate_mask: BoolArray, move_buffer: MoveArray, exempt_mask: BoolArray
) -> None:
    """Set `exempt_mask` for each ply of `lines` that is an only move in `faulted_mask` or mates in `may_mate_mask`."""
    for game in range(len(lines.start_index)):
        first_ply = lines.offsets[game]
        end = lines.offsets[game + 1]
        while end > first_ply and not (faulted_mask[end - 1] or may_mate_mask[end - 1]):
            end -= 1
        position = get_start_position(lines, game)
        for ply in range(first_ply, end):
            is_only_move = faulted_mask[ply] and generate_legal_moves(position, move_buffer) == 1
            position = play_move(position, get_move(lines, ply))
            exempt_mask[ply] = is_only_move or (may_mate_mask[ply] and is_checkmate(position))

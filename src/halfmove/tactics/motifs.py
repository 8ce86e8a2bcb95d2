"""The motifs of a batch of lines, as arrays.

Move 0 of a line is the mistake. The solver, who exploits it, plays the moves at odd indices.
"""

from typing import Any, NamedTuple

import numpy as np

from halfmove.board.aliases import PositionArray
from halfmove.board.bits import popcount, to_bitboard
from halfmove.board.lines import Lines
from halfmove.board.position import (
    MOVE_NUMBER_FIELD,
    MOVER_PIECES_FIELD,
    NO_PIECE,
    NULL_MOVE,
    OPPONENT_PIECES_FIELD,
    POSITION_FIELD_COUNT,
    TURN_FIELD,
    Position,
    encode_move,
    get_pawn_step,
)
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inline_at_source, inner, kernel
from halfmove.tactics.attacks import (
    completes_discovered_attack,
    completes_skewer,
    find_capture_index,
    find_forked_pieces,
    find_pin_effects,
    gives_discovered_check,
    takes_hanging_piece,
    takes_trapped_piece,
)
from halfmove.tactics.defenders import (
    completes_intermezzo,
    exploits_captured_defender,
    exploits_deflection,
    exploits_interference,
    find_attraction_payoff,
)
from halfmove.tactics.mates import is_back_rank_mate, is_smothered_mate
from halfmove.tactics.plies import Plies, replay_lines
from halfmove.tactics.safety import has_square

MOTIFS = (
    "fork",
    "pin",
    "skewer",
    "hangingPiece",
    "discoveredAttack",
    "doubleCheck",
    "trappedPiece",
    "capturingDefender",
    "deflection",
    "attraction",
    "interference",
    "intermezzo",
    "promotion",
    "mate",
    "backRankMate",
    "smotheredMate",
)
(
    FORK,
    PIN,
    SKEWER,
    HANGING_PIECE,
    DISCOVERED_ATTACK,
    DOUBLE_CHECK,
    TRAPPED_PIECE,
    CAPTURING_DEFENDER,
    DEFLECTION,
    ATTRACTION,
    INTERFERENCE,
    INTERMEZZO,
    PROMOTION,
    MATE,
    BACK_RANK_MATE,
    SMOTHERED_MATE,
) = range(len(MOTIFS))


class LineMotifs(NamedTuple):
    """The motifs of each line of a batch.

    Attributes:
        move_indices: [line, motif]. The index of the solver's first move that makes the motif, or -1.
        payoff_indices: [line, motif]. The index of the solver's move that completes it, such as the capture after a
            fork, or -1. A motif that needs no second move is its own payoff.
    """

    move_indices: IntArray
    payoff_indices: IntArray


def compute_motifs(lines: Lines) -> LineMotifs:
    """Return the motifs of `lines`, whose moves are legal. Each line is assumed to win, as a puzzle's solution does."""
    indices = np.full((len(lines.start_index), len(MOTIFS), 2), -1, np.int64)
    _fill_motifs(replay_lines(lines), lines.offsets, np.empty(POSITION_FIELD_COUNT, np.int64), indices)
    return LineMotifs(indices[..., 0], indices[..., 1])


def prepend_null_moves(lines: Lines) -> Lines:
    """Return `lines`, which start with the solver's move, with a null move as the mistake, for `compute_motifs`.

    A null move would cancel an en passant right, so the pawn's double step takes its place where there is one.
    """
    positions = lines.start_positions.copy()
    side_fields = [MOVER_PIECES_FIELD, OPPONENT_PIECES_FIELD]
    positions[:, side_fields] = positions[:, side_fields[::-1]]
    positions[:, TURN_FIELD] ^= 1
    fields: Any = Position(*positions.T)  # views of the columns
    positions[:, MOVE_NUMBER_FIELD] -= fields.turn
    positions[:, Position._fields.index("quiet_plies")] -= 1

    skipped_squares: Any = np.bitwise_count(fields.en_passant - 1).astype(np.int64)
    origins = skipped_squares - get_pawn_step(fields.turn)
    targets = skipped_squares + get_pawn_step(fields.turn)
    is_origin_empty = (fields.mover_pieces | fields.opponent_pieces) & to_bitboard(origins) == 0
    has_double_step = (fields.en_passant != 0) & is_origin_empty
    step_masks: Any = (to_bitboard(origins) | to_bitboard(targets)) * has_double_step
    positions[:, [Position._fields.index("pawns"), MOVER_PIECES_FIELD]] ^= step_masks[:, None]
    positions[:, Position._fields.index("en_passant")] = 0

    first_moves = np.where(has_double_step, encode_move(origins, targets, NO_PIECE), NULL_MOVE)
    moves = np.insert(lines.moves, lines.offsets[:-1], first_moves[lines.start_index])
    return Lines(moves, lines.offsets + np.arange(len(lines.offsets)), positions, lines.start_index)


@inner
def _record_motif(entry: IntArray, move_index: int, payoff_index: int) -> None:
    """Store `move_index` and `payoff_index` in a motif's `entry`, unless it already has an occurrence as good."""
    if entry[0] < 0 or entry[1] < 0 <= payoff_index:
        entry[0] = move_index
        entry[1] = payoff_index


@inline_at_source
def _record_immediate_motifs(plies: Plies, index: int, entries: IntArray) -> None:
    """Record in `entries` the motifs that the solver's move at `index` in `plies` completes by itself."""
    ply = plies[index]
    for motif, is_present in (
        (HANGING_PIECE, index == 1 and takes_hanging_piece(plies)),
        (DISCOVERED_ATTACK, gives_discovered_check(ply)),
        (DOUBLE_CHECK, popcount(ply.checkers) > 1),
        (PROMOTION, ply.promotion != 0),
        (MATE, ply.is_mate),
        (BACK_RANK_MATE, ply.is_mate and is_back_rank_mate(ply)),
        (SMOTHERED_MATE, ply.is_mate and is_smothered_mate(ply)),
    ):
        if is_present:
            _record_motif(entries[motif], index, index)


@inline_at_source
def _record_fork_and_pin(plies: Plies, index: int, entries: IntArray) -> None:
    """Record in `entries` a fork or a pin after the move at `index` in `plies`, with its payoff, if any."""
    ply = plies[index]
    forked_pieces = find_forked_pieces(ply) if index + 2 < len(plies) else 0
    payoff_index = find_capture_index(plies, index, forked_pieces)
    if forked_pieces:
        _record_motif(entries[FORK], index, payoff_index)

    immune_pieces, threatened_pieces = find_pin_effects(ply.after)
    is_move_immune = has_square(immune_pieces, ply.target)
    payoff_index = index if is_move_immune else find_capture_index(plies, index, threatened_pieces)
    if immune_pieces | threatened_pieces:
        _record_motif(entries[PIN], index, payoff_index)


@inline_at_source
def _record_combinations(plies: Plies, index: int, scratch_row: PositionArray, entries: IntArray) -> None:
    """Record in `entries` the motifs that the solver's previous move prepared for the move at `index` in `plies`."""
    for motif, is_present in (
        (SKEWER, completes_skewer(plies, index)),
        (DISCOVERED_ATTACK, completes_discovered_attack(plies, index)),
        (TRAPPED_PIECE, takes_trapped_piece(plies, index, scratch_row)),
        (CAPTURING_DEFENDER, exploits_captured_defender(plies, index)),
        (DEFLECTION, exploits_deflection(plies, index)),
        (INTERFERENCE, exploits_interference(plies, index)),
        (INTERMEZZO, completes_intermezzo(plies, index)),
    ):
        if is_present:
            _record_motif(entries[motif], index - 2, index)
    payoff_index = find_attraction_payoff(plies, index)
    if payoff_index >= 0:
        _record_motif(entries[ATTRACTION], index - 2, payoff_index)


@kernel
def _fill_motifs(plies: Plies, offsets: IntArray, scratch_row: PositionArray, indices: IntArray) -> None:
    """Fill `indices`, as [line, motif, move or payoff], for each line of `plies` between consecutive `offsets`."""
    for line_index in range(len(indices)):
        line_plies = plies[offsets[line_index] : offsets[line_index + 1]]
        entries = indices[line_index]
        for index in range(1, len(line_plies), 2):
            if index > 1:
                _record_combinations(line_plies, index, scratch_row, entries)
            _record_immediate_motifs(line_plies, index, entries)
            _record_fork_and_pin(line_plies, index, entries)

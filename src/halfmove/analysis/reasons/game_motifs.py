"""The motifs of lines from games, which include cases that the rules for puzzles leave out.

They are a piece with too few defenders, a fork with a pawn among its targets, a pin to a piece other than the king, a
discovered attack in which the moved piece wins the material, a check before a capture that was already available, and a
threat of mate in 1. Each counts only if the line wins material by it.
"""

import numpy as np

from halfmove.board.aliases import Bitboard, PositionArray, Square
from halfmove.board.attacks import get_squares_between
from halfmove.board.bits import clear_lsb, lsb, to_bitboard
from halfmove.board.lines import Lines
from halfmove.board.moves import MAX_MOVES, compute_piece_attacks, generate_legal_moves, is_checkmate
from halfmove.board.position import (
    MOVER_PIECES_FIELD,
    NO_PIECE,
    NULL_MOVE,
    OPPONENT_PIECES_FIELD,
    PAWN,
    TURN_FIELD,
    WHITE,
    Position,
    play_move,
    read_position,
)
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inner, kernel
from halfmove.tactics.motifs import DISCOVERED_ATTACK, FORK, HANGING_PIECE, INTERMEZZO, MOTIFS, PIN, compute_motifs
from halfmove.tactics.plies import Plies, Ply, replay_lines
from halfmove.tactics.safety import (
    TARGET_VALUES,
    compute_attacks,
    find_side_attackers,
    get_piece,
    has_square,
    is_en_prise,
    is_slider,
    is_undefended,
)

GAME_MOTIFS = (*MOTIFS, "mateThreat")  # the last is not a theme of Lichess's
_MATE_THREAT = len(MOTIFS)
_MIN_PIECE_GAIN = 2  # in pawns: the exchange, or a minor piece for a pawn
_MINOR_PIECE_VALUE = 3


def compute_motif_indices(lines: Lines) -> IntArray:
    """Return [line, motif]: the index of the move that makes each of GAME_MOTIFS, or -1. `lines` end at their gain."""
    line_motifs = compute_motifs(lines)
    indices = np.full((len(lines.start_index), len(GAME_MOTIFS)), -1, np.int64)
    indices[:, : len(MOTIFS)] = np.where(line_motifs.payoff_indices >= 0, line_motifs.move_indices, -1)
    _add_game_motifs(replay_lines(lines), lines.offsets, np.empty(MAX_MOVES, np.int64), indices)
    return indices


@kernel
def _add_game_motifs(plies: Plies, offsets: IntArray, move_buffer: IntArray, indices: IntArray) -> None:
    """Add this module's cases to `indices` for each line of `plies` between `offsets`. `move_buffer` is overwritten."""
    for line in range(len(indices)):
        line_plies = plies[offsets[line] : offsets[line + 1]]
        for capture_index in range(1, len(line_plies), 2):
            capture = line_plies[capture_index]
            gain = _compute_exchange_gain(line_plies, capture_index)
            if line_plies[-1].is_mate or capture.captured == NO_PIECE or gain <= 0:
                continue
            takes_piece = capture.captured > PAWN and gain >= _MIN_PIECE_GAIN
            if capture_index == 1 and takes_piece and _retains_first_gain(line_plies, gain):
                indices[line, HANGING_PIECE] = 1
            if indices[line, PIN] < 0 and _has_only_pinned_defenders(line_plies, capture_index):
                indices[line, PIN] = capture_index
            if capture_index == 1:
                continue
            if indices[line, PIN] < 0 and _takes_piece_behind_recapture(line_plies, capture_index):
                indices[line, PIN] = capture_index - 2
            if capture_index == 3 and takes_piece and _is_delayed_by_check(line_plies):
                indices[line, INTERMEZZO] = 1
            if indices[line, _MATE_THREAT] < 0 and _exploits_mate_threat(line_plies, capture_index, move_buffer):
                indices[line, _MATE_THREAT] = capture_index - 2
            for index in range(capture_index - 2, 0, -2):
                if line_plies[index + 1].target == capture.target:
                    break  # the victim was elsewhere before this reply
                ply = line_plies[index]
                if gain < TARGET_VALUES[ply.captured] - 1 or not has_square(_find_new_targets(ply), capture.target):
                    continue
                if indices[line, FORK] < 0 and ply.target == capture.origin and _has_second_target(ply, capture.target):
                    indices[line, FORK] = index
                if indices[line, PIN] < 0 and _find_relative_pinner(ply.after, capture.target) >= 0:
                    indices[line, PIN] = index
                if indices[line, DISCOVERED_ATTACK] < 0 and ply.target == capture.origin and _discovers_threat(ply):
                    indices[line, DISCOVERED_ATTACK] = index


@inner
def _compute_exchange_gain(plies: Plies, index: int) -> int:
    """Return the solver's gain, in pawns, from the captures in `plies` on the target of the move at `index`."""
    square = plies[index].target
    gain = -TARGET_VALUES[plies[index - 1].captured] if plies[index - 1].target == square else 0
    for exchange_index in range(index, len(plies)):
        if plies[exchange_index].target == square:
            gain += TARGET_VALUES[plies[exchange_index].captured] * (1 if exchange_index % 2 else -1)
    return gain


@inner
def _retains_first_gain(plies: Plies, gain: int) -> bool:
    """Return whether `plies` retain the `gain` of move 1, or a minor piece's value with no equal loss at move 2."""
    is_trade = len(plies) > 2 and TARGET_VALUES[plies[2].captured] >= TARGET_VALUES[plies[1].captured]
    return plies[-1].balance >= gain - 1 or (plies[-1].balance >= _MINOR_PIECE_VALUE and not is_trade)


@inner
def _find_new_targets(ply: Ply) -> Bitboard:
    """Return the enemy pieces that the piece moved in `ply` attacks after it and did not attack before it."""
    new_attacks = compute_attacks(ply.after, ply.target) & ~compute_attacks(ply.before, ply.origin)
    return new_attacks & ply.after[MOVER_PIECES_FIELD]


@inner
def _is_profitable_target(row: PositionArray, square: Square, attacker: int) -> bool:
    """Return whether the piece on `square` in the position `row` is undefended or worth more than `attacker`."""
    return TARGET_VALUES[get_piece(row, square)] > TARGET_VALUES[attacker] or is_undefended(row, square)


@inner
def _has_second_target(ply: Ply, first_square: Square) -> bool:
    """Return whether the piece moved in `ply` newly threatens a piece other than the one on `first_square`."""
    targets = _find_new_targets(ply) & ~to_bitboard(first_square)
    while targets:
        if _is_profitable_target(ply.after, lsb(targets), ply.piece):
            return True
        targets = clear_lsb(targets)
    return False


@inner
def _find_relative_pinner(row: PositionArray, square: Square) -> Square:
    """Return the square of a slider that pins the mover's piece on `square` in `row` to a more valuable one, or -1."""
    occupied = row[MOVER_PIECES_FIELD] | row[OPPONENT_PIECES_FIELD]
    attackers = row[OPPONENT_PIECES_FIELD]
    while attackers:
        origin = lsb(attackers)
        attackers = clear_lsb(attackers)
        piece = get_piece(row, origin)
        if not is_slider(piece):
            continue
        x_ray_attacks = compute_piece_attacks(piece, WHITE, origin, occupied & ~to_bitboard(square))
        shielded = x_ray_attacks & ~compute_attacks(row, origin) & row[MOVER_PIECES_FIELD]
        if (
            shielded
            and TARGET_VALUES[get_piece(row, lsb(shielded))] > TARGET_VALUES[get_piece(row, square)]
            and _is_profitable_target(row, lsb(shielded), piece)
        ):
            return origin
    return -1


@inner
def _has_only_pinned_defenders(plies: Plies, index: int) -> bool:
    """Return whether the capture at `index` in `plies` is safe only because each defender of its target is pinned."""
    capture = plies[index]
    if TARGET_VALUES[capture.piece] <= TARGET_VALUES[capture.captured] or not is_en_prise(
        capture.after, capture.target
    ):
        return False
    if index + 1 < len(plies) and plies[index + 1].target == capture.target:
        return False
    defenders = find_side_attackers(capture.after, capture.target, capture.after[TURN_FIELD])
    while defenders:
        pinner = _find_relative_pinner(capture.after, lsb(defenders))
        if pinner < 0 or pinner == capture.target:
            return False
        defenders = clear_lsb(defenders)
    return True


@inner
def _takes_piece_behind_recapture(plies: Plies, index: int) -> bool:
    """Return whether the move at `index` in `plies` takes the piece to which the last move's recapturer was pinned."""
    capture = plies[index]
    reply = plies[index - 1]
    return (
        reply.target == plies[index - 2].target
        and has_square(get_squares_between(capture.origin, capture.target), reply.origin)
        and _find_relative_pinner(reply.before, reply.origin) == capture.origin
    )


@inner
def _is_delayed_by_check(plies: Plies) -> bool:
    """Return whether move 1 of `plies` is a check, and move 3 takes a piece that was already en prise to its captor."""
    check = plies[1]
    capture = plies[3]
    attackers = find_side_attackers(check.before, capture.target, check.before[TURN_FIELD])
    return (
        check.checkers != 0
        and capture.target not in (check.target, plies[2].target)
        and has_square(attackers, capture.origin)
        and is_en_prise(check.before, capture.target)
    )


@inner
def _discovers_threat(ply: Ply) -> bool:
    """Return whether `ply` uncovers a slider's attack on a non-pawn that is undefended or more valuable than it."""
    pieces = ply.after[OPPONENT_PIECES_FIELD] & ply.before[MOVER_PIECES_FIELD]
    victims = ply.after[MOVER_PIECES_FIELD] & ~read_position(ply.after).pawns
    while pieces:
        origin = lsb(pieces)
        pieces = clear_lsb(pieces)
        targets = compute_attacks(ply.after, origin) & ~compute_attacks(ply.before, origin) & victims
        if targets and _is_profitable_target(ply.after, lsb(targets), get_piece(ply.after, origin)):
            return True
    return False


@inner
def _has_mate_in_one(position: Position, move_buffer: IntArray) -> bool:
    """Return whether the side to move in `position` can mate at once. `move_buffer` is overwritten."""
    for index in range(generate_legal_moves(position, move_buffer)):
        if is_checkmate(play_move(position, move_buffer[index])):
            return True
    return False


@inner
def _exploits_mate_threat(plies: Plies, index: int, move_buffer: IntArray) -> bool:
    """Return whether the capture at `index` in `plies` follows a threat of mate in 1 and the reply that stops it.

    The threatening move must gain less than the capture. `move_buffer` is overwritten.
    """
    threat = plies[index - 2]
    return (
        threat.checkers == 0
        and TARGET_VALUES[threat.captured] < _compute_exchange_gain(plies, index)
        and _has_mate_in_one(play_move(read_position(threat.after), NULL_MOVE), move_buffer)
        and not _has_mate_in_one(read_position(plies[index].before), move_buffer)
    )

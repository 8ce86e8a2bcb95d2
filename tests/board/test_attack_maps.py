import chess
import numba
import numpy as np
import polars as pl

from halfmove.board.attack_maps import compute_attack_maps
from halfmove.board.lines import parse_fens
from halfmove.board.position import read_position
from tests.oracle import play_random_game, replay_game

PIECE_GROUPS = [chess.PAWN], [chess.KNIGHT, chess.BISHOP], [chess.ROOK], [chess.QUEEN], [chess.KING], chess.PIECE_TYPES


@numba.njit
def write_mover_attack_maps(row, output):
    position = read_position(row)
    for index, bitboard in enumerate(compute_attack_maps(position, position.mover_pieces, position.turn)):
        output[index] = bitboard


def test_compute_attack_maps_matches_python_chess():
    boards = [board.copy(stack=False) for board, _ in replay_game(play_random_game(0, plies=150))]
    assert len(boards) > 50
    for board, row in zip(boards, parse_fens(pl.Series([board.fen() for board in boards])), strict=True):
        attackers = [[*map(board.piece_type_at, board.attackers(board.turn, square))] for square in chess.SQUARES]
        expected = [
            sum(1 << square for square in chess.SQUARES if set(group) & set(attackers[square]))
            for group in PIECE_GROUPS
        ]
        expected.append(sum(1 << square for square in chess.SQUARES if len(attackers[square]) > 1))
        actual = np.empty(len(expected), np.int64)
        write_mover_attack_maps(row, actual)
        assert actual.view(np.uint64).tolist() == expected

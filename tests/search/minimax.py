"""A plain minimax over python-chess boards, as the oracle of the batched search."""

import chess

MATE_VALUE = 100
MORPHY_FEN = "kbK5/pp6/1P6/8/8/8/8/R7 w - - 0 1"


def build_board(fen, moves=""):
    board = chess.Board(fen)
    for san in moves.split():
        board.push_san(san)
    return board


def compute_minimax(board, depth, score_leaf, ply=0):
    if board.is_checkmate():
        return ply - MATE_VALUE
    is_drawn = board.is_stalemate() or board.is_insufficient_material() or board.halfmove_clock >= 100
    if ply and (is_drawn or board.is_repetition(2)):
        return 0
    if ply == depth:
        return 2 * score_leaf(board) - 1
    values = []
    for move in list(board.legal_moves):
        board.push(move)
        values.append(-compute_minimax(board, depth, score_leaf, ply + 1))
        board.pop()
    return max(values)

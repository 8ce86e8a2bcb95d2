"""python-chess as the slow reference implementation of the kernels."""

import random

import chess


def to_move_code(board, move):
    """Return the python-chess `move` on `board` as the store's 16-bit code."""
    if not move:
        return 0
    target = move.to_square
    if board.is_castling(move) and not board.chess960:
        target = chess.square(7 if board.is_kingside_castling(move) else 0, chess.square_rank(move.from_square))
    return move.from_square | target << 6 | int(move.promotion or 0) << 12


def play_random_game(seed, chess960=False, plies=200):
    """Return a board after random moves, biased towards castling, en passant and promotion."""
    rng = random.Random(seed)
    board = chess.Board.from_chess960_pos(rng.randrange(960)) if chess960 else chess.Board()
    while len(board.move_stack) < plies and (moves := list(board.legal_moves)):
        rare_moves = [move for move in moves if board.is_castling(move) or board.is_en_passant(move) or move.promotion]
        board.push(rng.choice(rare_moves if rare_moves and rng.random() < 0.5 else moves))
    return board


def replay_game(board):
    """Yield each position of the game on `board`, with the move played from it."""
    position = board.root()
    for move in board.move_stack:
        yield position, move
        position.push(move)

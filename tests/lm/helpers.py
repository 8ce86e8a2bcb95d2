"""Games that a tiny move model can learn in seconds, and ways to ask it about them."""

import datetime
import subprocess
import sys

import chess
import numpy as np

from halfmove.board.lines import Lines
from halfmove.lm.levels import Level
from halfmove.lm.notation import encode_game
from halfmove.lm.turns import Turns
from tests.oracle import play_random_game
from tests.samples import format_game, write_games

TINY_SETTINGS = {"width": 32, "layers": 1, "threads": 1}
REPERTOIRE = [play_random_game(seed, plies=24) for seed in range(4)]


def format_board_pgn(board, **tags):
    root = board.root()
    if root != chess.Board():
        tags |= {"FEN": root.fen(), "Variant": "Chess960" if board.chess960 else None}
    return format_game(f"{root.variation_san(board.move_stack)} 1-0", **tags)


def write_daily_games(path, boards, **tags):
    """Write `boards` to `path` as one game a day from 2020-01-01, with `tags`."""
    days = (datetime.date(2020, 1, 1) + datetime.timedelta(number) for number in range(len(boards)))
    tags = {"WhiteElo": 1500, "BlackElo": 1500, "Site": "https://lichess.org/"} | tags
    return write_games(
        path,
        *(
            format_board_pgn(board, Date=f"{date:%Y.%m.%d}", Round=date.toordinal(), **tags)
            for board, date in zip(boards, days, strict=True)
        ),
    )


def build_turns(board, plies=None, level=None):
    start, moves = encode_game(board)
    plies = np.arange(len(moves)) if plies is None else np.array(plies)
    lines = Lines(moves, np.array([0, len(moves)]), start, np.zeros(1, np.int64))
    return Turns(lines, np.zeros_like(plies), plies, (level or Level()).to_movers(len(plies)))


def divert_game(board, ply):
    """Return a game that equals `board` up to `ply`, and then differs."""
    diverted_board = board.copy()
    while len(diverted_board.move_stack) > ply:
        played = diverted_board.pop()
    diverted_board.push(next(move for move in diverted_board.legal_moves if move != played))
    while len(diverted_board.move_stack) < ply + 9 and not diverted_board.is_game_over():
        diverted_board.push(list(diverted_board.legal_moves)[-1])
    return diverted_board


def assert_prediction_ignores_later_moves(model):
    for seed, ply in (11, 0), (12, 7), (13, 30):
        board = play_random_game(seed, plies=44)
        original, changed = (model.policy.predict(build_turns(variant)) for variant in (board, divert_game(board, ply)))
        end = original.legal.offsets[ply + 1]
        assert np.array_equal(original.raw[: ply + 1], changed.raw[: ply + 1])
        np.testing.assert_allclose(original.probabilities[:end], changed.probabilities[:end], atol=1e-5)
        single_turn = model.policy.predict(build_turns(board, [ply]))
        np.testing.assert_allclose(
            single_turn.probabilities, original.probabilities[original.legal.offsets[ply] : end], atol=1e-5
        )
        assert not np.array_equal(original.probabilities[end : end + 5], changed.probabilities[end : end + 5])


def run_without_extras(script):
    """Return the output of `script` in a process where no optional dependency can be imported."""
    barrier = """
import sys
class Barrier:
    def find_spec(name, *rest):
        if name in ("torch", "tokenizers", "safetensors", "dask", "distributed"):
            raise ModuleNotFoundError(name, name=name)
sys.meta_path.insert(0, Barrier)
"""
    return subprocess.run([sys.executable, "-c", barrier + script], capture_output=True, text=True, check=True).stdout

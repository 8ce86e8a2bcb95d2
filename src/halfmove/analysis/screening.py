"""A quick pass of the built-in search, for more games than a full analysis has time for.

It suits rates over many games. A single move's result is unreliable, so verify any move that a page shows.
"""

import numpy as np
import polars as pl

from halfmove.analysis.scores import convert_to_win_percents, encode_scores
from halfmove.board.aliases import PositionArray
from halfmove.board.lines import compute_positions_after
from halfmove.position.replay import Replay
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.executors import create_thread_executor
from halfmove.runtime.progress import show_progress
from halfmove.search.engine import search_lines

_SCAN_NODES = 1  # the search to depth 1 completes whatever the limit
_SUSPECT_DROP_PERCENT = 12
_SUSPECT_NODES = 800
_GAMES_PER_BATCH = 25


def screen_games(games: pl.DataFrame) -> FloatArray:
    """Return the mover's win percentage before and after each move of `games`, with shape [ply, 2].

    Every position is searched to depth 1, and the two around a suspected mistake are searched again more deeply. Both
    sides get the same treatment, and a game's result depends on no other game.

    Args:
        games: The columns fen, moves and plies of games that have at least one move.
    """
    results: list[FloatArray] = [np.empty((0, 2))]
    with create_thread_executor() as workers, show_progress("Screening the games", len(games)) as set_progress:
        for result in workers.map(_screen_batch, games.iter_slices(_GAMES_PER_BATCH)):
            set_progress(min(len(games), len(results) * _GAMES_PER_BATCH))
            results.append(result)
    return np.concatenate(results)


def _screen_batch(games: pl.DataFrame) -> FloatArray:
    """Return the result of `screen_games` for `games`, on the calling thread."""
    replay = Replay(games)
    end_offsets = replay.lines.offsets[1:]
    final_positions = compute_positions_after(replay.lines)[end_offsets - 1]
    positions = np.insert(replay.positions, end_offsets, final_positions, axis=0)
    game_indices = np.repeat(np.arange(len(games)), replay.lengths + 1)
    position_pairs = (np.arange(len(replay.game)) + replay.game)[:, None] + np.arange(2)
    win_percents = _search_win_percents(positions, _SCAN_NODES, game_indices)[position_pairs]
    suspect_mask = win_percents.sum(axis=1) - 100 >= _SUSPECT_DROP_PERCENT
    suspect_indices = position_pairs[suspect_mask].ravel()
    win_percents[suspect_mask] = _search_win_percents(
        positions[suspect_indices], _SUSPECT_NODES, np.arange(len(suspect_indices)) // 2
    ).reshape(-1, 2)
    return np.column_stack([win_percents[:, 0], 100 - win_percents[:, 1]])


def _search_win_percents(positions: PositionArray, nodes: int, groups: IntArray) -> FloatArray:
    """Return the win percentage of the side to move in `positions`. `nodes` and `groups` are as in `search_lines`."""
    result = search_lines(positions, nodes, groups)
    return convert_to_win_percents(encode_scores(result.cp, result.mate))

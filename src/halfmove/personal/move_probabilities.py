"""The probability that a player of a given rating finds a move, from the shipped move policy."""

from functools import cache

import numpy as np
import polars as pl

from halfmove.board.lines import Lines, format_san
from halfmove.lm.model import ACCURATE_MODEL, load_model
from halfmove.lm.turns import UNKNOWN, Policy, Turns
from halfmove.runtime.arrays import FloatArray


def compute_move_probabilities(lines: Lines, moves: pl.DataFrame) -> FloatArray:
    """Return the probability that a player with time to think plays the best move in each of `moves`.

    Args:
        lines: The games that `moves` index.
        moves: A row for each position: game (an index into `lines`), ply (from 0), best (a legal move in SAN), and
            the mover's rating, scale and speed, which may be null.
    """
    if moves.is_empty():
        return np.empty(0)
    moves = moves.with_row_index("input_index").sort("game", "ply")
    movers = moves.select(pl.col("rating", "scale", "speed").to_physical().cast(pl.Int64), clock=UNKNOWN)
    game, ply = (moves[name].cast(pl.Int64).to_numpy(writable=True) for name in ("game", "ply"))
    turns = Turns(lines, game, ply, movers.fill_null(UNKNOWN).to_numpy().astype(np.int64))
    prediction = _load_policy().predict(turns)
    legal = prediction.legal
    best_mask = format_san(turns.compute_positions()[legal.turn], legal.moves) == moves["best"].gather(legal.turn)
    input_indices = moves["input_index"].to_numpy()[legal.turn]
    return np.bincount(input_indices, prediction.probabilities * best_mask.to_numpy()).astype(float)


@cache
def _load_policy() -> Policy:
    """Load the most accurate shipped move policy, once."""
    return load_model(ACCURATE_MODEL).policy

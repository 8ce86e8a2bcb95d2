"""Scores that hold centipawns or a mate distance in one number, and the calibration of an engine's centipawns.

A score is from the viewpoint of the side to move. A mate in `n` plies is ±(MATE_SCORE - n), and NaN is unknown.
"""

import math
import re

import numpy as np

from halfmove.position.judgement import MATE_CP, Evals, to_win_percent
from halfmove.runtime.arrays import FloatArray

MATE_SCORE = 100_000
MAX_CP = MATE_SCORE // 2
DEFAULT_CENTIPAWN_SCALE = 1.0  # for an engine that has not been measured: its centipawns are taken as Lichess's
# The factor that maps an engine's centipawns to those of Lichess's analysis, by a pattern of the engine's name.
# benchmarks/mistakes.py measures it. Lichess's own scale has changed: for Stockfish 15.1, the best factor is 1.2 on
# games from 2024 to 2026, and 1.55 on games from 2022.
_CENTIPAWN_SCALES = {r"Stockfish 15\.1\b": 1.25}


def get_centipawn_scale(engine_name: str) -> float:
    """Return the factor that calibrates the centipawns of `engine_name` to Lichess's win percentage."""
    scales = (scale for pattern, scale in _CENTIPAWN_SCALES.items() if re.match(pattern, engine_name))
    return next(scales, DEFAULT_CENTIPAWN_SCALE)


def encode_scores(cp: FloatArray, mate: FloatArray) -> FloatArray:
    """Return a score for each of `cp` or, where it is not NaN, of `mate` in moves. Mate in 0 is a loss."""
    mate_plies = (2 * np.abs(mate) - (mate > 0)).clip(max=MAX_CP - 1)
    mate_scores = np.where(mate > 0, 1, -1) * (MATE_SCORE - mate_plies)
    return np.where(np.isnan(mate), cp.clip(-MAX_CP, MAX_CP).round(), mate_scores)


def decode_scores(scores: FloatArray) -> Evals:
    """Return `scores` as centipawns and mates in moves."""
    is_mate = np.abs(scores) > MAX_CP
    mate_moves = np.sign(scores) * ((MATE_SCORE - np.abs(scores) + 1) // 2)
    return Evals(np.where(is_mate, np.nan, scores), np.where(is_mate, mate_moves, np.nan))


def back_up_score(score: float) -> float:
    """Return the score of a move for its mover, given the `score` of the position that it leads to."""
    return -score + math.copysign(1, score) if abs(score) > MAX_CP else -score


def convert_to_win_percents(scores: FloatArray) -> FloatArray:
    """Return the win percentage for each of `scores`, which Lichess limits to ±MATE_CP."""
    return to_win_percent(scores.clip(-MATE_CP, MATE_CP))

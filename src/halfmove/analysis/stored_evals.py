"""The evals that come with a game, as scores and judgements."""

import numpy as np
import polars as pl

from halfmove.analysis.game_positions import compute_terminal_scores
from halfmove.analysis.scores import decode_scores, encode_scores, get_centipawn_scale
from halfmove.board.lines import compute_positions_after
from halfmove.board.position import NULL_MOVE
from halfmove.engine.annotation import EVALUATED_BY_TAG
from halfmove.position.judgement import START_CP, classify_moves
from halfmove.position.replay import UNJUDGED, Replay
from halfmove.runtime.arrays import FloatArray, IntArray

_MIN_EVAL_COVERAGE = 0.9  # the fraction of a game's plies that must have an eval for its evals to be used
_EVAL_COUNT = pl.sum_horizontal(pl.col("evals_cp", "evals_mate").list.drop_nulls().list.len())
HAS_EVALS = (_MIN_EVAL_COVERAGE * (pl.col("plies") - 1) <= _EVAL_COUNT) & (_EVAL_COUNT > 0)


def calibrate_stored_evals(games: pl.DataFrame) -> pl.DataFrame:
    """Return `games` with `evals_cp` calibrated for the engine that their `tags` name, if any."""
    tag = pl.element().struct
    names = games.select(
        pl.col("tags").list.eval(tag["value"].filter(tag["name"] == EVALUATED_BY_TAG)).list.first().fill_null("")
    ).to_series()
    scales = pl.Series(list(map(get_centipawn_scale, names)), dtype=pl.Float64)
    return games.with_columns((pl.col("evals_cp") * scales).cast(games["evals_cp"].dtype, strict=False))


def read_stored_evals(games: pl.DataFrame) -> list[tuple[FloatArray, IntArray]]:
    """Return, for each of `games`, the score of each position and the judgement code of each move."""
    if games.is_empty():
        return []
    replay = Replay(games)
    cp, mate = replay.evals_after
    terminal_scores = compute_terminal_scores(compute_positions_after(replay.lines))
    scores = np.where(np.isnan(terminal_scores), encode_scores(-cp, -mate), terminal_scores)
    # A file often has no eval after a move that ends the game, such as a stalemate.
    final_codes = classify_moves(replay.evals_before, decode_scores(-terminal_scores))
    codes = np.where(replay.judgements == UNJUDGED, final_codes, replay.judgements)
    codes[replay.lines.moves == NULL_MOVE] = 0
    offsets = replay.lines.offsets[1:-1]
    start_scores = np.where(games["fen"].is_null(), START_CP, np.nan)
    return [
        (np.append(start_score, game_scores), game_codes)
        for start_score, game_scores, game_codes in zip(
            start_scores, np.split(scores, offsets), np.split(codes, offsets), strict=True
        )
    ]

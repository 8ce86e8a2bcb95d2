"""Compare move models on the same games.

Usage: python benchmarks/move_models.py GAMES [STRIDE [MODEL...]]

It scores every STRIDE-th game. Differences are from the first model, and intervals are from a bootstrap by game.
"""

import sys
import time

import numpy as np
from scipy.stats import spearmanr

from halfmove import lm
from halfmove.games.loading import open_games
from halfmove.lm.corpus import load_corpus, select_rows_with_moves
from halfmove.lm.metrics import cluster_by_game, compute_move_metrics
from halfmove.lm.turns import BASE, CLOCK, INCREMENT, UNKNOWN
from halfmove.render.phrases import format_estimate
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.executors import limit_blas_threads
from halfmove.stats.bootstrap import bootstrap_mean
from halfmove.stats.intervals import Estimate

# Published figures leave out the first ten plies, and moves with under 30 seconds on the clock.
PROTOCOL_SKIPPED_PLIES = 10
PROTOCOL_MIN_SECONDS = 30
RESAMPLE_COUNT = 200


def bootstrap_spearman(predicted: FloatArray, actual: IntArray, game: IntArray) -> Estimate:
    """Return the rank correlation of `predicted` and `actual`, with a 95% interval from resampling each `game`."""
    groups = np.split(np.arange(len(game)), np.flatnonzero(np.diff(game)) + 1)
    draws = np.random.default_rng(0).integers(len(groups), size=(RESAMPLE_COUNT, len(groups)))
    resamples = (np.concatenate([groups[index] for index in draw]) for draw in draws)
    correlations = [spearmanr(predicted[rows], actual[rows])[0] for rows in resamples]
    return Estimate(spearmanr(predicted, actual)[0], *np.quantile(correlations, [0.025, 0.975]))


def main(path: str, stride: int, model_names: list[str]) -> None:
    """Print the scores and speed of each of `model_names` on every `stride`-th game in `path`."""
    games = open_games(path)
    corpus = load_corpus(games, select_rows_with_moves(games)[::stride])
    turns = corpus.get_all_turns()
    assert turns.context is not None
    clock = turns.movers[:, CLOCK]
    in_protocol = (turns.ply >= PROTOCOL_SKIPPED_PLIES) & ((clock == UNKNOWN) | (clock >= PROTOCOL_MIN_SECONDS))
    spent_seconds = corpus.compute_spent_seconds(turns.game, turns.ply)
    is_five_minutes = (turns.context[:, BASE] == 300) & (turns.context[:, INCREMENT] == 0)
    is_timed = is_five_minutes & (turns.ply >= 2) & (spent_seconds != UNKNOWN)
    print(f"{len(corpus):,} games, {len(clock):,} moves, {in_protocol.sum():,} in the published protocol")
    baseline = None
    for name in model_names:
        policy = lm.load_model(name).policy
        policy.predict(turns.take(slice(1)))  # loads the kernels
        start_time = time.thread_time()
        with limit_blas_threads():
            prediction = policy.predict(turns)
        print(f"{name}: {len(clock) / (time.thread_time() - start_time):,.0f} positions a second on one core")
        metrics = compute_move_metrics(prediction, turns)
        baseline = metrics if baseline is None else baseline
        for subset, mask in ("all moves", np.ones_like(in_protocol)), ("protocol", in_protocol):
            clusters = cluster_by_game(metrics.filter(mask))
            for column, number_format in ("matched", ".1%"), ("bits", ".3f"):
                values = metrics[column].to_numpy()[mask].astype(float)
                score = format_estimate(bootstrap_mean(values, clusters), number_format)
                difference = bootstrap_mean(values - baseline[column].to_numpy()[mask], clusters)
                print(f"  {subset}, {column}: {score}; difference {format_estimate(difference, '+' + number_format)}")
        if prediction.expected_seconds is not None and is_timed.any():
            previous_seconds = corpus.compute_spent_seconds(turns.game, turns.ply - 2)
            for label, seconds in ("model", prediction.expected_seconds), ("previous move's time", previous_seconds):
                correlation = bootstrap_spearman(seconds[is_timed], spent_seconds[is_timed], turns.game[is_timed])
                print(f"  Spearman at 5+0, {label}: {format_estimate(correlation, '.3f')}", flush=True)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    main(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 1, sys.argv[3:] or ["board", "timing"])

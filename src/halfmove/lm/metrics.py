"""How well a model predicted the moves that were played. Everything is counted by the move, never by the token."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from halfmove.lm.turns import NO_MOVE, Prediction, Turns
from halfmove.stats.bootstrap import Clusters, bootstrap_mean, bootstrap_proportion, choose_clusters
from halfmove.stats.intervals import Estimate
from halfmove.stats.metrics import MIN_PROBABILITY

SURPRISAL_BITS = -pl.col("p_played").clip(MIN_PROBABILITY).log(2)


@dataclass(frozen=True)
class MoveScores:
    """The accuracy of a move model, with intervals from a cluster bootstrap by game.

    Attributes:
        moves: The number of moves scored.
        legal: The share of first choices, before masking, that are legal moves.
        matched: The top-1 accuracy: the share of likeliest legal moves that were played.
        bits: The mean of -log2 of the probability of the move played, among the legal moves.
        baseline_matched: The accuracy of a uniformly random legal move.
        baseline_bits: The cross-entropy of a uniformly random legal move, in bits.
    """

    moves: int
    legal: Estimate  # the share of first choices, before any mask, that are legal moves
    matched: Estimate  # top-1 accuracy: the share of likeliest legal moves that were played
    bits: Estimate  # cross-entropy: -log2 of the probability of the move played, among legal moves
    baseline_matched: Estimate
    baseline_bits: Estimate


def compute_move_metrics(prediction: Prediction, turns: Turns) -> pl.DataFrame:
    """Return a row for each of `turns` that compares `prediction` with the move played.

    The columns are game, legal, matched, p_played, bits, and `options`, the number of legal moves.
    """
    played_moves = turns.get_played_moves()
    legal = prediction.legal
    metrics = pl.DataFrame({"game": turns.game}).with_columns(
        legal=prediction.raw != NO_MOVE,
        matched=prediction.get_best_moves() == played_moves,
        p_played=prediction.probabilities[legal.find_indices(played_moves)],
        options=np.diff(legal.offsets),
    )
    return metrics.with_columns(bits=SURPRISAL_BITS)


def cluster_by_game(metrics: pl.DataFrame) -> Clusters:
    """Return the bootstrap clusters of `metrics`: games, or single moves where the games are too few."""
    return choose_clusters(metrics.select("game"))


def sum_metrics(moves: pl.LazyFrame, *by: str) -> pl.DataFrame:
    """Return the sums of the metrics of `moves`, for each game and each value of the columns `by`."""
    legal_move_count = pl.col("options").cast(pl.Float64)
    sums = pl.sum("legal", "matched", "bits"), pl.len().alias("moves")
    baselines = {"baseline_matched": (1 / legal_move_count).sum(), "baseline_bits": legal_move_count.log(2).sum()}
    return moves.group_by("game", *by).agg(*sums, **baselines).sort("game", *by).collect(engine="streaming")


def compute_scores_from_sums(sums: pl.DataFrame) -> MoveScores:
    """Return the scores and intervals for `sums`, which come from `sum_metrics`."""
    clusters = choose_clusters(sums.select("game"), sums["moves"].to_numpy())
    return MoveScores(
        clusters.observation_count,
        *(bootstrap_proportion(sums[name].to_numpy(), clusters) for name in ("legal", "matched")),
        *(bootstrap_mean(sums[name].to_numpy(), clusters) for name in ("bits", "baseline_matched", "baseline_bits")),
    )


def compute_move_scores(metrics: pl.DataFrame) -> MoveScores:
    """Return the scores and intervals for `metrics`, which come from `compute_move_metrics`."""
    return compute_scores_from_sums(sum_metrics(metrics.lazy().with_row_index("move"), "move"))

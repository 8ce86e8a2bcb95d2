"""Learning curves, which estimate the cost of fitting on a sample from the loss of still smaller samples."""

from collections.abc import Callable
from dataclasses import dataclass

from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.stats.bootstrap import Clusters, bootstrap_mean
from halfmove.stats.intervals import Estimate
from halfmove.stats.splits import sample_rows

_SAMPLE_DIVISORS = (16, 4)


@dataclass(frozen=True)
class LearningPoint:
    """One training size on a learning curve.

    Attributes:
        games: The number of training games.
        log_loss: The mean log loss in nats on later games, which are the same for every point.
        cost: How much higher `log_loss` is than at the largest training size, in nats.
    """

    games: int
    log_loss: Estimate
    cost: Estimate


def compute_learning_curve(
    fit_and_score: Callable[[IntArray], FloatArray],
    rows: IntArray,
    full_losses: FloatArray,
    clusters: Clusters,
    seed: int,
) -> tuple[LearningPoint, ...]:
    """Return the learning curve at 1/16, 1/4 and all of the training `rows`.

    Args:
        fit_and_score: Fits on the given rows, and returns the log loss of each later game.
        rows: The indices of all training rows.
        full_losses: The log loss of each later game after fitting on all of `rows`.
        clusters: The bootstrap clusters of the later games.
        seed: The seed for sampling and resampling.
    """
    samples = [sample_rows(rows, seed, len(rows) // divisor) for divisor in _SAMPLE_DIVISORS]
    fits = [*((len(sample), fit_and_score(sample)) for sample in samples), (len(rows), full_losses)]
    return tuple(
        LearningPoint(
            game_count,
            *(bootstrap_mean(values, clusters, seed) for values in (sample_losses, sample_losses - full_losses)),
        )
        for game_count, sample_losses in fits
    )

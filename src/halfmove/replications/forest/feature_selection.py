"""Feature selection methods for the forest. Each receives training sides only, as [side, feature] `vectors`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from halfmove.replications.forest.features import FAMILIES, Feature
from halfmove.replications.forest.trees import fill_missing_values, fit_forest
from halfmove.runtime.arrays import FloatArray, IntArray

SIZE_COLUMN = "Features"
ACCURACY_COLUMN = "Accuracy"
_RETAINED_FRACTION = 0.6


def argsort_descending(scores: FloatArray) -> IntArray:
    """Return the indices of `scores` from highest to lowest, with ties in their original order."""
    return np.argsort(-scores, kind="stable")


def sum_importances_by_family(features: Sequence[Feature], importances: FloatArray) -> dict[str, float]:
    """Return the sum of the `importances` of `features` in each family."""
    shares = np.bincount([FAMILIES.index(feature.family) for feature in features], importances, len(FAMILIES))
    return dict(zip(FAMILIES, shares.tolist(), strict=True))


def compute_sweep_sizes(feature_count: int, model_count: int) -> IntArray:
    """Return at most `model_count` distinct sizes from 1 to `feature_count`, spaced roughly geometrically."""
    steps = np.arange(min(model_count, feature_count))
    return steps + np.rint(np.geomspace(1, feature_count - len(steps) + 1, len(steps))).astype(np.int64)


def run_size_sweep(
    vectors: FloatArray,
    labels: IntArray,
    features: Sequence[Feature],
    split: Sequence[IntArray],
    model_count: int,
    tree_count: int,
    seed: int,
) -> pl.DataFrame:
    """Fit up to `model_count` forests on ever more of the most important `features`, and return a row for each.

    A row has the size, the accuracy and each family's share of importance. The first part of `split` indexes the
    `vectors` and `labels` that rank the features and fit the forests, and the second those that score them. Each forest
    has `tree_count` trees and uses `seed`.
    """
    (training_rows, validation_rows) = split
    rows = []
    order = argsort_descending(
        fit_forest(vectors[training_rows], labels[training_rows], 2 * tree_count, seed).feature_importances_
    )
    for size in compute_sweep_sizes(len(features), model_count):
        selected_vectors = vectors[:, order[:size]]
        forest = fit_forest(selected_vectors[training_rows], labels[training_rows], tree_count, seed)
        shares = sum_importances_by_family([features[index] for index in order[:size]], forest.feature_importances_)
        rows.append(
            {
                SIZE_COLUMN: int(size),
                ACCURACY_COLUMN: float(
                    forest.score(fill_missing_values(selected_vectors[validation_rows]), labels[validation_rows])
                ),
                **shares,
            }
        )
    present_families = {feature.family for feature in features}
    return pl.DataFrame(rows).drop(set(FAMILIES) - present_families)


def select_by_elimination(
    vectors: FloatArray, labels: IntArray, feature_count: int, tree_count: int, seed: int
) -> IntArray:
    """Return the indices of `feature_count` columns of `vectors`, chosen by recursive feature elimination.

    Each round fits `tree_count` trees to `labels` with `seed`, and drops a fraction of the remaining features, because
    dropping one at a time would take hours.
    """
    retained_indices = np.arange(vectors.shape[1])
    while len(retained_indices) > feature_count:
        order = argsort_descending(
            fit_forest(vectors[:, retained_indices], labels, tree_count, seed).feature_importances_
        )
        retained_indices = retained_indices[
            order[: max(feature_count, int(_RETAINED_FRACTION * len(retained_indices)))]
        ]
    return retained_indices


def select_by_variance(vectors: FloatArray, feature_count: int) -> IntArray:
    """Return the indices of the `feature_count` columns of `vectors` with the highest variance.

    Each feature is scaled to [0, 1] so that its unit has no effect. An unknown value counts as the mean, so a move that
    few games reach has low variance.
    """
    masked_vectors = np.ma.masked_invalid(vectors.astype(float))
    variances = (
        masked_vectors.var(axis=0) / masked_vectors.ptp(axis=0) ** 2 * masked_vectors.count(axis=0) / len(vectors)
    )
    return argsort_descending(variances.filled(0))[:feature_count]

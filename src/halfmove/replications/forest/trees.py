"""A random forest as plain arrays, so that saving it needs no pickle and using it needs no scikit-learn."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.extras import require_extra

_MISSING_VALUE = -1e6  # below every real value, so that one split can set it apart
_LEAF = -1


class ForestArrays(NamedTuple):
    """The concatenated nodes of every tree. The field names are saved array names.

    A child comes after its parent, and a leaf has children of -1.
    """

    roots: IntArray
    left: IntArray  # taken by a value up to the threshold
    right: IntArray
    feature: IntArray
    threshold: FloatArray
    vote_node: IntArray  # a leaf's vote is split between the candidates who reached it in training
    vote_for: IntArray
    vote_share: FloatArray


def fill_missing_values(vectors: FloatArray) -> FloatArray:
    """Return `vectors` as float32, with NaN replaced by a sentinel below every real value."""
    return np.nan_to_num(vectors.astype(np.float32), nan=_MISSING_VALUE)


def import_forest_classifier() -> Any:
    """Return scikit-learn's RandomForestClassifier, or raise HalfmoveError if the `forest` extra is not installed."""
    with require_extra("Training a random forest"):
        from sklearn.ensemble import RandomForestClassifier
    return RandomForestClassifier


def fit_forest(vectors: FloatArray, labels: IntArray, tree_count: int, seed: int) -> Any:
    """Fit scikit-learn's default forest, with `tree_count` trees and `seed`, to predict `labels` from `vectors`."""
    return import_forest_classifier()(tree_count, random_state=seed % 2**32).fit(fill_missing_values(vectors), labels)


def export_trees(forest: Any) -> ForestArrays:
    """Convert the fitted scikit-learn `forest` to plain arrays."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    tree_arrays = []
    root_index = 0
    for tree in trees:
        is_leaf = tree.children_left == _LEAF
        shares = tree.value[:, 0]
        node, column = np.nonzero(shares * is_leaf[:, None])
        left, right = (
            np.where(is_leaf, _LEAF, child + root_index) for child in (tree.children_left, tree.children_right)
        )
        votes = node + root_index, forest.classes_[column], shares[node, column]
        tree_arrays.append(
            ForestArrays(np.array([root_index]), left, right, tree.feature.clip(0), tree.threshold, *votes)
        )
        root_index += tree.node_count
    return ForestArrays(*map(np.concatenate, zip(*tree_arrays, strict=True)))


def compute_vote_shares(trees: ForestArrays, vectors: FloatArray, candidate_count: int) -> FloatArray:
    """Return the [side, candidate] vote shares of `trees` for `vectors`.

    One extra vote is divided among all `candidate_count` candidates, so that no share is zero.
    """
    values = fill_missing_values(vectors)
    tree_count = len(trees.roots)
    side_indices = np.repeat(np.arange(len(values)), tree_count)
    node_indices = np.tile(trees.roots, len(values))
    active_indices = np.arange(len(node_indices))
    while len(active_indices := active_indices[trees.left[node_indices[active_indices]] != _LEAF]):
        current_nodes = node_indices[active_indices]
        goes_left = values[side_indices[active_indices], trees.feature[current_nodes]] <= trees.threshold[current_nodes]
        node_indices[active_indices] = np.where(goes_left, trees.left[current_nodes], trees.right[current_nodes])
    leaf_indicators = sparse.csr_array(
        (np.ones(len(node_indices)), (side_indices, node_indices)), (len(values), len(trees.left))
    )
    votes = sparse.csr_array((trees.vote_share, (trees.vote_node, trees.vote_for)), (len(trees.left), candidate_count))
    return ((leaf_indicators @ votes).toarray() + 1 / candidate_count) / (tree_count + 1)


def check_trees(trees: ForestArrays, feature_count: int, candidate_count: int) -> None:
    """Raise ValueError unless every path in `trees` ends at a leaf whose votes sum to 1.

    Feature indices must be below `feature_count`, and candidate indices below `candidate_count`.
    """
    dtype_kinds = ["f" if name in ("threshold", "vote_share") else "i" for name in ForestArrays._fields]
    if any(
        array.ndim != 1 or array.dtype.kind != kind or not len(array)
        for array, kind in zip(trees, dtype_kinds, strict=True)
    ):
        raise ValueError("an array is of the wrong kind")
    if len({len(array) for array in trees[1:5]}) > 1 or len({len(array) for array in trees[5:]}) > 1:
        raise ValueError("the arrays differ in length")
    node_count = len(trees.left)
    internal_nodes = np.flatnonzero(trees.left != _LEAF)
    ranges: list[tuple[IntArray, int | IntArray, int]]
    ranges = [
        (trees.roots, 0, node_count),
        (trees.left[internal_nodes], internal_nodes + 1, node_count),
        (trees.right[internal_nodes], internal_nodes + 1, node_count),
    ]
    ranges += [
        (trees.feature, 0, feature_count),
        (trees.vote_node, 0, node_count),
        (trees.vote_for, 0, candidate_count),
    ]
    if not all(((low <= values) & (values < end)).all() for values, low, end in ranges):
        raise ValueError("an index is out of range")
    has_unit_votes = np.allclose(np.bincount(trees.vote_node, trees.vote_share, node_count), trees.left == _LEAF)
    if not (has_unit_votes and (trees.vote_share >= 0).all() and np.isfinite(trees.threshold).all()):
        raise ValueError("a vote or a threshold is not a proper number")

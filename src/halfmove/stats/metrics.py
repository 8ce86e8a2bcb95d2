"""Scoring of probabilistic forecasts. Probabilities are [row, class], and outcomes are class indices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.stats.bootstrap import (
    Clusters,
    bootstrap_mean,
    estimate_mean_from_totals,
    estimate_proportion_from_totals,
)
from halfmove.stats.calibration import (
    CALIBRATION_BIN_COUNT,
    compute_bin_indices,
    encode_one_hot,
    estimate_calibration_error,
)
from halfmove.stats.intervals import Estimate, clip_interval

MIN_PROBABILITY = 1e-12
_SHAPE_MISMATCH_MESSAGE = "Probabilities, outcomes and clusters differ in shape. Give a row of each for every game."


@dataclass(frozen=True)
class Scores:
    """The metrics of one forecast, each with a 95% bootstrap interval.

    Attributes:
        count: The number of scored observations.
        log_loss: The mean of -ln(probability of the observed outcome), in nats. Lower is better.
        brier: The mean squared error summed over the classes, from 0 to 2. Lower is better.
        accuracy: The proportion of observations whose most probable class occurred.
        calibration_error: The mean absolute difference of forecast and observed frequency over bins, from 0 to 1.
    """

    count: int
    log_loss: Estimate
    brier: Estimate
    accuracy: Estimate
    calibration_error: Estimate


@dataclass(frozen=True)
class Comparison:
    """The scores of a model and its baselines on the same rows.

    Attributes:
        scores: The metrics of each forecast by name. The model is first.
        gains: By baseline name, how much lower the model's log loss is, in nats. Positive is better.
        resampled_by: The bootstrap's cluster unit: "day", "player", "event", "game" or "row".
        model: The metrics of the model, which are the first entry of `scores`.
    """

    scores: dict[str, Scores]
    gains: dict[str, Estimate]
    resampled_by: str

    @property
    def model(self) -> Scores:
        """Return the scores of the model, which is the first forecast."""
        return next(iter(self.scores.values()))


class _MetricTotals(NamedTuple):
    """The per-cluster sums of each metric of one forecast."""

    log_loss: FloatArray
    brier: FloatArray
    hits: FloatArray
    residuals: FloatArray  # [cluster, bin of each class]: observed minus forecast


def compare_forecasts(
    forecasts: Mapping[str, FloatArray], outcomes: IntArray, clusters: Clusters, seed: int = 0
) -> Comparison:
    """Score the named `forecasts` against `outcomes`, resampling `clusters` with `seed`. The first is the model."""
    return compare_forecast_batches([forecasts], outcomes, clusters, seed)


def compare_forecast_batches(
    batches: Iterable[Mapping[str, FloatArray]], outcomes: IntArray, clusters: Clusters, seed: int = 0
) -> Comparison:
    """Return `compare_forecasts` for forecasts that arrive as consecutive `batches` of observations.

    `outcomes` has one entry for each row of `clusters`, which are resampled with `seed`.
    """
    totals_by_name: dict[str, _MetricTotals] = {}
    scored_count = 0
    for forecasts in batches:
        batch_size = len(next(iter(forecasts.values())))
        rows = clusters.get_observation_rows(scored_count, scored_count + batch_size)
        scored_count += batch_size
        for name, forecast in forecasts.items():
            batch_totals = _compute_metric_totals(forecast, outcomes, clusters, rows)
            totals_by_name[name] = (
                _MetricTotals(*map(np.add, totals_by_name[name], batch_totals, strict=True))
                if name in totals_by_name
                else batch_totals
            )
    if scored_count != clusters.observation_count or len(outcomes) != len(clusters.labels):
        raise HalfmoveError(_SHAPE_MISMATCH_MESSAGE)
    (_, model_totals), *baselines = totals_by_name.items()
    return Comparison(
        {name: _estimate_scores(totals, clusters, seed) for name, totals in totals_by_name.items()},
        {
            name: estimate_mean_from_totals(totals.log_loss - model_totals.log_loss, clusters, seed)
            for name, totals in baselines
        },
        clusters.unit,
    )


def compute_log_losses(probabilities: FloatArray, outcomes: IntArray) -> FloatArray:
    """Return each row's log loss in nats: -ln of the entry of `probabilities` for its class in `outcomes`."""
    return -np.log(probabilities[np.arange(len(outcomes)), outcomes].clip(MIN_PROBABILITY))


def compute_brier_scores(probabilities: FloatArray, outcomes: IntArray) -> FloatArray:
    """Return each row's squared error of `probabilities` against `outcomes`, summed over classes: from 0 to 2."""
    return np.square(probabilities - encode_one_hot(probabilities, outcomes)).sum(axis=1)


def is_top_class_correct(probabilities: FloatArray, outcomes: IntArray) -> BoolArray:
    """Return whether each row's most probable class in `probabilities` equals its entry in `outcomes`."""
    return probabilities.argmax(axis=1) == outcomes


def estimate_log_loss_gain(
    baseline: FloatArray, probabilities: FloatArray, outcomes: IntArray, clusters: Clusters, seed: int = 0
) -> Estimate:
    """Return how much lower the log loss of `probabilities` is than that of `baseline` on `outcomes`.

    Positive is better. The paired interval resamples `clusters` with `seed`.
    """
    _validate_forecast(baseline, outcomes, clusters.labels)
    _validate_forecast(probabilities, outcomes, clusters.labels)
    return bootstrap_mean(
        compute_log_losses(baseline, outcomes) - compute_log_losses(probabilities, outcomes), clusters, seed
    )


def score_probabilities(probabilities: FloatArray, outcomes: IntArray, clusters: Clusters, seed: int = 0) -> Scores:
    """Return all metrics of `probabilities` against `outcomes`, resampling `clusters` with `seed`."""
    return _estimate_scores(_compute_metric_totals(probabilities, outcomes, clusters), clusters, seed)


def _compute_metric_totals(
    probabilities: FloatArray, outcomes: IntArray, clusters: Clusters, rows: IntArray | slice = slice(None)
) -> _MetricTotals:
    """Return the metrics of `probabilities` against `outcomes[rows]`, summed within `clusters`."""
    outcomes = outcomes[rows]
    _validate_forecast(probabilities, outcomes, clusters.labels[rows])
    log_loss, brier, hit_totals = (
        clusters.compute_totals(compute_metric(probabilities, outcomes), rows)
        for compute_metric in (compute_log_losses, compute_brier_scores, is_top_class_correct)
    )
    residuals = encode_one_hot(probabilities, outcomes) - probabilities
    column_count = probabilities.shape[1] * CALIBRATION_BIN_COUNT
    return _MetricTotals(
        log_loss,
        brier,
        hit_totals,
        clusters.compute_totals(residuals, rows, compute_bin_indices(probabilities), column_count),
    )


def _estimate_scores(totals: _MetricTotals, clusters: Clusters, seed: int) -> Scores:
    """Return the metrics and their intervals from `totals`, resampling `clusters` with `seed`."""
    return Scores(
        count=clusters.observation_count,
        log_loss=clip_interval(estimate_mean_from_totals(totals.log_loss, clusters, seed), np.inf),
        brier=clip_interval(estimate_mean_from_totals(totals.brier, clusters, seed), 2),
        accuracy=estimate_proportion_from_totals(totals.hits, clusters, seed),
        calibration_error=estimate_calibration_error(totals.residuals, clusters, seed),
    )


def _validate_forecast(probabilities: FloatArray, outcomes: IntArray, labels: IntArray) -> None:
    """Raise HalfmoveError unless `probabilities` and `outcomes` are valid and as long as the cluster `labels`."""
    if probabilities.ndim != 2 or not len(probabilities) == len(outcomes) == len(labels):
        raise HalfmoveError(_SHAPE_MISMATCH_MESSAGE)
    if not ((probabilities >= 0).all() and np.allclose(probabilities.sum(axis=1), 1, atol=1e-4)):
        raise HalfmoveError("Some probabilities are missing, negative or do not sum to 1. Check the model.")
    if not np.isin(outcomes, np.arange(probabilities.shape[1])).all():
        raise HalfmoveError("Some outcomes are unknown. Score only games that have a result.")

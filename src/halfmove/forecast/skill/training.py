"""Fit the default recipe. A stage is retained only if it lowers the log loss on the latest training games."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from halfmove.forecast.baselines import DEFAULT_LOG_K, DEFAULT_SLOPE, LOG_K_PRIOR_SD, SLOPE_PRIOR_SD
from halfmove.forecast.skill.features import (
    CURVE_ONLY_FEATURES,
    CUSTOM_FEATURE_PREFIX,
    RATING_POINT_FEATURES,
    Features,
    build_curve_design,
    build_features,
)
from halfmove.forecast.skill.model import LinearModel, SkillForecaster
from halfmove.games.activity import sample_by_player
from halfmove.games.arrays import GameArrays, to_arrays
from halfmove.games.filters import find_indices, is_studied
from halfmove.models.boosted_trees import BoostedTrees, import_lightgbm
from halfmove.models.speed_curves import ANY_SPEED, UNKNOWN_SPEED, SpeedCurve
from halfmove.rating.skill import SkillSettings, fit_skill_settings
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.runtime.progress import iter_with_progress, show_progress
from halfmove.stats.bootstrap import Clusters, choose_clusters
from halfmove.stats.davidson import encode_outcomes, fit_logit
from halfmove.stats.intervals import Estimate, compute_normal_interval
from halfmove.stats.learning_curves import LearningPoint, compute_learning_curve
from halfmove.stats.metrics import compute_log_losses
from halfmove.stats.splits import MAX_FIT_ROWS, sample_rows, split_by_time

_VALIDATION_START_FRACTION = 0.85
_MIN_GAMES_PER_SPEED = 200
_MIN_GAMES_FOR_HISTORY = 1_000
_MIN_UNRATED_GAMES = 60
_MIN_GAMES_FOR_TREES = 20_000
_MAX_FILTER_GAMES = 250_000  # the maximum number of games on which the filter's settings are fitted
_DEFAULT_RATING = 1500.0
_DEFAULT_WHITE_EDGE = 0.06
_WHITE_EDGE_PRIOR_SD = 0.05
_CUSTOM_PRIOR_SD_FACTOR = 5  # nothing is known of a user's feature, so its prior is wider by this factor
_MAX_ROUNDS = 400
_PATIENCE = 25
_MAX_PERMUTATION_GAMES = 15_000
# Priors on a curve's weights: a weak one, and how far one speed's curve is expected to be from that of all speeds.
_CURVE_PRIOR_MEANS = [DEFAULT_SLOPE, _DEFAULT_WHITE_EDGE, DEFAULT_LOG_K, 0.3]
_CURVE_PRIOR_SDS = [SLOPE_PRIOR_SD, _WHITE_EDGE_PRIOR_SD, LOG_K_PRIOR_SD, 0.2]
_SPEED_PRIOR_SDS = [SLOPE_PRIOR_SD / 4, 0.02, 0.5, 0.1]


@dataclass(frozen=True)
class Hyperparameters:
    """The hyperparameters that `forecast tune` searches. The field names are keys in model cards."""

    spread: float = 0.03  # the prior on a feature's effect, in log odds for each of its standard deviations
    leaves: int = 8
    learning_rate: float = 0.06
    games_a_leaf: int = 200
    feature_share: float = 0.4
    l2: float = 50.0


@dataclass(frozen=True)
class TrainingData:
    """The features and time split of the training games, which do not depend on the hyperparameters."""

    curve_forecaster: SkillForecaster  # with the curve alone
    features: Features
    outcomes: IntArray
    training_indices: IntArray
    validation_indices: IntArray  # held out to evaluate each stage
    uses_history: bool
    validation_clusters: Clusters | None  # for a learning curve, if the games are a sample
    use_trees: bool = True
    compute_importances: bool = False


def prepare_training(history: pl.DataFrame, rows: IntArray, seed: int, max_games: int = MAX_FIT_ROWS) -> TrainingData:
    """Fit the skill filter and curves, and build features, for at most `max_games` of `rows` of `history`.

    `seed` determines the sample.
    """
    is_sample = len(rows) > max_games
    rows = sample_rows(rows, seed, max_games)
    games = history[rows]
    training_indices, validation_indices = (
        np.searchsorted(rows, split_rows) for split_rows in split_by_time(history, rows, _VALIDATION_START_FRACTION)
    )
    ratings = pl.concat([games["white_rating"], games["black_rating"]])
    median_rating = float(np.median(ratings.drop_nulls().to_numpy())) if ratings.count() else _DEFAULT_RATING
    is_mostly_unrated = 2 * ratings.null_count() > len(ratings)
    uses_history = len(rows) >= (_MIN_UNRATED_GAMES if is_mostly_unrated else _MIN_GAMES_FOR_HISTORY)
    skill_settings = SkillSettings()
    if uses_history:
        skill_settings = fit_skill_settings(
            *_select_filter_games(history, rows[training_indices], is_sample, seed), skill_settings, median_rating
        )
    features = build_features(history, rows, skill_settings, median_rating)
    outcomes = games["outcome"].to_numpy()
    curve_forecaster = SkillForecaster(len(rows), median_rating, skill_settings, *_fit_curves(features, outcomes))
    clusters = choose_clusters(games[validation_indices]) if is_sample else None
    uses_history |= bool(features.get_custom_features())
    return TrainingData(
        curve_forecaster, features, outcomes, training_indices, validation_indices, uses_history, clusters
    )


def _select_filter_games(
    history: pl.DataFrame, rows: IntArray, is_sample: bool, seed: int
) -> tuple[GameArrays, IntArray]:
    """Return the games of `history` on which to fit the filter's settings, and the indices of those to score.

    No game is later than `rows`. If `is_sample`, players are sampled with `seed`; otherwise the latest games are used.
    """
    end_row = int(rows[-1]) + 1
    if is_sample:  # the latest games of a month of Lichess span two hours, which says nothing of drift or form
        sampled_history = sample_by_player(history[int(rows[0]) : end_row], _MAX_FILTER_GAMES, seed)
        same_scale = is_studied() & (pl.col("scale") == history["scale"][end_row - 1])
        return to_arrays(sampled_history), find_indices(sampled_history, same_scale)
    first_row = max(int(rows[0]), end_row - _MAX_FILTER_GAMES)
    return to_arrays(history[first_row:end_row]), rows[rows >= first_row] - first_row


def fit_stages(training: TrainingData, settings: Hyperparameters, seed: int) -> SkillForecaster:
    """Select the stages on the validation games of `training`, then refit them on all with `settings` and `seed`."""
    if not training.uses_history:
        return training.curve_forecaster
    selected = select_stage(training, settings, seed)
    forecaster = replace(
        training.curve_forecaster,
        validation_losses=selected.validation_losses,
        learning_curve=_fit_learning_curve(training, selected, settings, seed),
        importances=_compute_importances(training, selected, seed)
        if training.compute_importances and selected.linear
        else {},
    )
    if not selected.linear:
        return forecaster
    features = training.features
    outcomes = training.outcomes
    linear = _fit_linear(features, outcomes, training.curve_forecaster.curve, settings)
    if not selected.trees:
        return replace(forecaster, linear=linear)
    dataset = _build_tree_dataset(features, outcomes, linear)
    rounds = selected.trees.booster.current_iteration()
    with show_progress("Growing trees on all the games", rounds) as advance:
        callbacks = [lambda state: advance(state.iteration)]
        trees = import_lightgbm().train(_build_tree_parameters(settings, seed), dataset, rounds, callbacks=callbacks)
    return replace(forecaster, linear=linear, trees=BoostedTrees(trees.model_to_string()))


def select_stage(training: TrainingData, settings: Hyperparameters, seed: int) -> SkillForecaster:
    """Fit each stage on the earlier games of `training`, and return the best on its validation games.

    `settings` and `seed` configure the linear and tree stages.
    """
    training_features = training.features.take_rows(training.training_indices)
    validation_features = training.features.take_rows(training.validation_indices)
    training_outcomes = training.outcomes[training.training_indices]
    validation_outcomes = training.outcomes[training.validation_indices]
    curve, speed_curves = _fit_curves(training_features, training_outcomes)
    stages = [replace(training.curve_forecaster, curve=curve, speed_curves=speed_curves)]
    linear = _fit_linear(training_features, training_outcomes, stages[0].curve, settings)
    stages.append(replace(stages[0], linear=linear))
    if training.use_trees and len(training_outcomes) >= _MIN_GAMES_FOR_TREES:
        lightgbm = import_lightgbm()
        with show_progress("Growing trees", _MAX_ROUNDS) as advance:
            trees = lightgbm.train(
                _build_tree_parameters(settings, seed),
                _build_tree_dataset(training_features, training_outcomes, linear),
                _MAX_ROUNDS,
                valid_sets=[_build_tree_dataset(validation_features, validation_outcomes, linear)],
                callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False), lambda state: advance(state.iteration)],
            )
        stages.append(replace(stages[1], trees=BoostedTrees(trees.model_to_string())))  # up to the best round
    best_stage = stages[bool(training_features.get_custom_features())]
    losses = {
        stage.stage: compute_log_losses(stage.predict_probabilities(validation_features), validation_outcomes)
        for stage in stages
    }
    for stage in stages[1:]:
        gains = losses[best_stage.stage] - losses[stage.stage]
        # a gain below half a standard error is treated as noise
        if gains.mean() > gains.std() / np.sqrt(len(gains)) / 2:
            best_stage = stage
    return replace(
        best_stage, validation_losses={stage: float(stage_losses.mean()) for stage, stage_losses in losses.items()}
    )


def _compute_importances(training: TrainingData, forecaster: SkillForecaster, seed: int) -> dict[str, Estimate]:
    """Return the permutation importance of each feature of `forecaster`, with permutations drawn from `seed`.

    Importance is the rise in log loss on the validation games of `training`.
    """
    rows = sample_rows(training.validation_indices, seed, _MAX_PERMUTATION_GAMES)
    validation_features = training.features.take_rows(rows)
    outcomes = training.outcomes[rows]
    baseline_losses = compute_log_losses(forecaster.predict_probabilities(validation_features), outcomes)
    permutation = np.random.default_rng(seed).permutation(len(rows))
    shuffled = {
        name: validation_features._replace(sides=validation_features.sides | {name: values[permutation]})
        for name, values in validation_features.sides.items()
    }
    shuffled |= {
        name: validation_features._replace(games=validation_features.games | {name: values[permutation]})
        for name, values in validation_features.games.items()
    }
    loss_increases = {
        name: compute_log_losses(forecaster.predict_probabilities(shuffled[name]), outcomes) - baseline_losses
        for name in iter_with_progress(
            "Ranking features", [name for name in shuffled if name not in CURVE_ONLY_FEATURES]
        )
    }
    return {
        name: compute_normal_interval(increase.mean(), increase.std() / np.sqrt(len(increase)))
        for name, increase in loss_increases.items()
    }


def _fit_learning_curve(
    training: TrainingData, forecaster: SkillForecaster, settings: Hyperparameters, seed: int
) -> tuple[LearningPoint, ...]:
    """Return the learning curve of `forecaster`, refitted with `settings` and `seed`, if `training` is a sample."""
    if training.validation_clusters is None:
        return ()
    validation_features = training.features.take_rows(training.validation_indices)
    validation_outcomes = training.outcomes[training.validation_indices]

    def fit_losses(rows: IntArray) -> FloatArray:
        return compute_log_losses(
            select_stage(replace(training, training_indices=rows), settings, seed).predict_probabilities(
                validation_features
            ),
            validation_outcomes,
        )

    losses = compute_log_losses(forecaster.predict_probabilities(validation_features), validation_outcomes)
    return compute_learning_curve(fit_losses, training.training_indices, losses, training.validation_clusters, seed)


def _fit_curves(features: Features, outcomes: IntArray) -> tuple[list[float], dict[str, SpeedCurve]]:
    """Fit rating curves to `features` and `outcomes`: an overall one, and one for each speed with enough games.

    Each speed's curve is shrunk toward that of all speeds.
    """
    gaps = features.games["gap"]
    mean_ratings = features.games["mean_rating"]
    counts = encode_outcomes(outcomes)

    def fit_curve(speed_mask: BoolArray, prior_means: list[float], prior_sds: list[float]) -> SpeedCurve:
        known_ratings = mean_ratings[speed_mask & ~np.isnan(mean_ratings)]
        curve = SpeedCurve(0, 0, 0, 0, float(known_ratings.mean()) if len(known_ratings) else 0)
        design = build_curve_design(gaps[speed_mask])
        design = design._replace(
            draw=np.column_stack([design.draw, curve.standardise_levels(mean_ratings[speed_mask])])
        )
        slope, edge, log_k, level_weight = fit_logit(
            design, counts[speed_mask], np.array(prior_means), np.array(prior_sds)
        ).weights.tolist()
        return SpeedCurve(slope, edge, log_k, level_weight, curve.usual_level)

    overall_weights = fit_logit(
        build_curve_design(gaps), counts, np.array(_CURVE_PRIOR_MEANS[:3]), np.array(_CURVE_PRIOR_SDS[:3])
    ).weights
    speed_curves = {ANY_SPEED: fit_curve(np.ones(len(gaps), np.bool_), _CURVE_PRIOR_MEANS, _CURVE_PRIOR_SDS)}
    for speed, game_mask in features.iter_speed_masks():
        if game_mask.sum() >= _MIN_GAMES_PER_SPEED:
            speed_curves[speed or UNKNOWN_SPEED] = fit_curve(
                game_mask, list(speed_curves[ANY_SPEED][:-1]), _SPEED_PRIOR_SDS
            )
    return overall_weights.tolist(), speed_curves


def _fit_linear(features: Features, outcomes: IntArray, curve: list[float], settings: Hyperparameters) -> LinearModel:
    """Fit the linear stage to `features` and `outcomes`, with the prior's width from `settings`.

    Every weight is shrunk toward its value in `curve`, so that with few games the model is close to the curve.
    """
    design = features.build_design()
    names = list(features.build_win_terms())
    deviations, low, high = (
        np.concatenate([statistic(matrix, axis=0) for matrix in design]) for statistic in (np.std, np.min, np.max)
    )
    draw_start = len(names)
    varying_mask = deviations > 1e-6
    prior_means = np.zeros(len(deviations))
    prior_sds = np.where(varying_mask, settings.spread / np.where(varying_mask, deviations, 1), 1e-9)
    prior_means[[0, 1, draw_start]] = curve
    prior_sds[[0, 1, draw_start]] = (SLOPE_PRIOR_SD, _WHITE_EDGE_PRIOR_SD, 3 * LOG_K_PRIOR_SD)
    rating_point_indices = [names.index(name) for name in RATING_POINT_FEATURES]
    prior_means[rating_point_indices] = curve[0] / 2
    prior_sds[rating_point_indices] = SLOPE_PRIOR_SD
    custom_mask = [name.startswith(CUSTOM_FEATURE_PREFIX) for name in (*names, *features.build_draw_terms())]
    prior_sds[custom_mask] *= _CUSTOM_PRIOR_SD_FACTOR
    weights = fit_logit(design, encode_outcomes(outcomes), prior_means, prior_sds).weights
    # the rating gap extrapolates, so it is not clipped to its training range
    low[0] = -10_000
    high[0] = 10_000
    return LinearModel(weights.tolist(), low.tolist(), high.tolist())


def _build_tree_dataset(features: Features, outcomes: IntArray, linear: LinearModel) -> Any:
    """Return a LightGBM dataset of `features` and `outcomes`, with the logits of `linear` as initial scores."""
    logits = linear.compute_logits(features)
    return import_lightgbm().Dataset(features.build_tree_matrix(logits), outcomes, init_score=logits)


def _build_tree_parameters(settings: Hyperparameters, seed: int) -> dict[str, Any]:
    """Return LightGBM's parameters for `settings` and `seed`."""
    return {
        "objective": "multiclass",
        "num_class": 3,
        "num_leaves": settings.leaves,
        "learning_rate": settings.learning_rate,
        "min_data_in_leaf": settings.games_a_leaf,
        "feature_fraction": settings.feature_share,
        "lambda_l2": settings.l2,
        "max_bin": 63,
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "verbose": -1,
    }

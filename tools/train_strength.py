"""Train the model of `rating estimate`: python tools/train_strength.py OUTPUT RAPID_GAMES OTHER_GAMES...

It learns from the earlier Lichess rapid games. Their latest tenth, and the other games, calibrate each rating scale.
"""

import sys
from dataclasses import asdict

import lightgbm
import numpy as np
import polars as pl
from scipy.sparse import csr_array, vstack
from scipy.sparse.linalg import LinearOperator, lsqr

from halfmove.games.collection import Games
from halfmove.games.filters import is_studied
from halfmove.games.loading import open_games
from halfmove.games.player_games import scan_player_games
from halfmove.models.boosted_trees import BoostedTrees
from halfmove.models.storage import Card, save_model
from halfmove.rating.strength.estimation import add_quality_columns, is_estimable
from halfmove.rating.strength.features import compute_strength_features
from halfmove.rating.strength.model import KIND, Calibration, QualityModel
from halfmove.runtime.arrays import FloatArray
from halfmove.search.evaluator import load_shipped_evaluator
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters

CALIBRATION_FRACTION = 0.1
FOLD_COUNT = 5
DAMPING = 18
ROUNDS = 300
LIGHTGBM_PARAMETERS = {
    "num_leaves": 12,
    "learning_rate": 0.04,
    "feature_fraction": 0.5,
    "min_data_in_leaf": 150,
    "verbose": -1,
}
MAX_GAMES_PER_POOL = 600
MAX_GAMES_PER_PLAYER = 30
# Assumed, since the games of these scales are no fair sample of their players: a mean and a standard deviation.
PRIORS = {"chesscom": (1300.0, 600.0), "other": (2050.0, 400.0)}


def select_rated_sides(games: Games) -> pl.DataFrame:
    """Return a row for each side of the rated `games` whose moves can be read."""
    columns = "row", "colour", "player", "rating", "scale", "speed", "date"
    return scan_player_games(games.history, *columns, where=is_estimable() & is_studied()).collect()


def fit_ridge(counts: csr_array, ratings: FloatArray) -> FloatArray:
    """Return the ridge regression weights of `ratings` on the sparse `counts`, both centred."""
    means = counts.mean(axis=0).astype(np.float32)
    centred_operator = LinearOperator(
        counts.shape,
        lambda weights: counts @ weights.astype(np.float32) - means @ weights,
        lambda errors: counts.T @ errors.astype(np.float32) - means * errors.sum(),
    )
    return lsqr(centred_operator, ratings - ratings.mean(), DAMPING, iter_lim=60)[0].astype(np.float32)


def fit_quality(games: Games, sides: pl.DataFrame) -> QualityModel:
    """Fit the move quality model to `sides` of `games`, with trees stacked on out-of-fold ridge predictions."""
    move_lists = games.table.fetch_rows(sides["row"][::2], ["moves", "fen"])
    ratings = sides["rating"].to_numpy().astype(float)
    batches = [compute_strength_features(batch, load_shipped_evaluator()) for batch in move_lists.iter_slices(500)]
    counts = vstack([batch_features.counts for batch_features in batches], "csr")
    summaries = np.vstack([batch_features.summaries for batch_features in batches])
    fold_indices = np.arange(len(ratings)) * FOLD_COUNT // len(ratings)
    weights = np.array(
        [
            fit_ridge(counts[fold_indices != fold_index], ratings[fold_indices != fold_index])
            for fold_index in range(FOLD_COUNT)
        ]
    )
    predictions = counts @ weights.T
    out_of_fold = (predictions - predictions.mean(axis=0) + predictions.mean())[
        np.arange(len(fold_indices)), fold_indices
    ]
    trees = lightgbm.train(
        LIGHTGBM_PARAMETERS, lightgbm.Dataset(np.column_stack([out_of_fold, summaries]), ratings), ROUNDS
    )
    return QualityModel(load_shipped_evaluator(), weights.mean(axis=0), BoostedTrees(trees.model_to_string()))


def fit_calibration(sides: pl.DataFrame, prior_mean: float, prior_sd: float) -> Calibration:
    """Fit the calibration of `sides`, whose ratings have `prior_mean` and `prior_sd`.

    Quality is regressed on rating, so the fit does not depend on the distribution of ratings in the sample.
    """
    rating = sides["rating"].to_numpy() - prior_mean
    pace = sides["pace"].to_numpy()
    quality = sides["quality"].to_numpy()
    uses_pace = sides["scale"][0] == "lichess"  # elsewhere, pace and rating are confounded
    design = np.column_stack([np.ones(len(pace)), rating, pace * uses_pace, rating * pace * uses_pace])
    weights = np.linalg.lstsq(design, quality)[0]
    error = pl.col("error")
    player_errors = (
        sides.with_columns(error=quality - design @ weights)
        .group_by("player")
        .agg(products=(error.sum() ** 2 - (error**2).sum()) / pl.len(), pairs=pl.len() - 1)
    )
    player_variance = player_errors["products"].sum() / player_errors["pairs"].sum()
    return Calibration(
        prior_mean,
        prior_sd,
        *weights.tolist(),
        player_variance**0.5,
        (np.var(quality - design @ weights) - player_variance) ** 0.5,
    )


def main(output: str, rapid_source: str, *other_sources: str) -> None:
    """Train on `rapid_source`, calibrate on it and on `other_sources`, and save in the directory `output`."""
    games = open_games(rapid_source)
    other_games = open_games(list(other_sources))
    sides = select_rated_sides(games)
    training_sides = sides[: (split_index := int(len(sides) * (1 - CALIBRATION_FRACTION)) // 2 * 2)]
    calibration_sides = sides[split_index:]
    model = fit_quality(games, training_sides)
    calibration_sides = add_quality_columns(games, calibration_sides, model)
    other_sides = select_rated_sides(other_games).sample(fraction=1, shuffle=True, seed=0)
    other_sides = other_sides.filter(pl.int_range(pl.len()).over("player") < MAX_GAMES_PER_PLAYER)
    other_sides = other_sides.filter(
        pl.int_range(pl.len()).over("scale", "speed", pl.col("rating") // 400) < MAX_GAMES_PER_POOL
    )
    other_sides = add_quality_columns(other_games, other_sides, model).with_columns(
        pl.col("player") + calibration_sides["player"].max() + 1
    )
    all_calibration_sides = pl.concat([calibration_sides, other_sides])
    priors = PRIORS | {"lichess": (sides["rating"].mean(), sides["rating"].std())}
    scales = {
        scale: fit_calibration(all_calibration_sides.filter(scale=scale), *prior) for scale, prior in priors.items()
    }

    estimated_ratings = scales["lichess"].estimate_ratings(
        calibration_sides.with_columns(player=pl.int_range(pl.len()))
    )["value"]
    errors = {
        "error": estimated_ratings - calibration_sides["rating"],
        "baseline_error": training_sides["rating"].median() - calibration_sides["rating"],
    }
    clusters = choose_clusters(calibration_sides.select(game="row"))
    scores = {
        name: asdict(bootstrap_mean(errors_series.abs().to_numpy(), clusters)) for name, errors_series in errors.items()
    }
    details = {"scales": {scale: calibration._asdict() for scale, calibration in scales.items()}}
    dates = all_calibration_sides["date"].append(training_sides["date"])
    save_model(
        output,
        Card(KIND, "moves", games.card_label, split_index // 2, dates.min(), dates.max(), 0, scores, details),
        model.serialise_files(),
    )
    print(scores, details)


if __name__ == "__main__":
    main(*sys.argv[1:])

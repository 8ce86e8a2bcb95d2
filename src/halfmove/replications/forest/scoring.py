"""Replicate the published player identification study, and also score it on later games and without ratings."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from halfmove.games.candidates import (
    DEFAULT_CANDIDATE_COUNT,
    MIN_GAMES,
    MIN_PLIES,
    add_availability_columns,
    list_appearances,
    rank_players_by_activity,
    select_most_active_players,
)
from halfmove.games.collection import Games
from halfmove.games.filters import gather_history_columns
from halfmove.position.sides import fetch_side_columns
from halfmove.replications.forest import feature_selection as selection
from halfmove.replications.forest.features import (
    ELO,
    ENCODINGS,
    MOVE_TYPE,
    NINE_FEATURES,
    NO_TYPES,
    Feature,
    SideMeasurements,
    build_feature_vectors,
    count_vector_moves,
    encode_move_types,
    exclude_families,
    filter_supported_features,
    find_missing_sources,
    measure_sides,
)
from halfmove.replications.forest.model import DEFAULT_TREE_COUNT, RECIPE_COLUMNS, RECIPES, list_recipe_features
from halfmove.replications.forest.result import (
    BASELINE_LABEL,
    FULL_LABEL,
    FULL_VECTOR_CONTEXT,
    LENGTH_ONLY_CONTEXT,
    PUBLISHED_LABEL,
    RANDOM_SPLIT,
    TIME_SPLIT,
    Encodings,
    FeatureSelection,
    ForestStudy,
)
from halfmove.replications.forest.trees import compute_vote_shares, export_trees, fit_forest
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.stats.bootstrap import bootstrap_mean, bootstrap_proportion, choose_clusters
from halfmove.stats.intervals import Estimate
from halfmove.stats.metrics import is_top_class_correct
from halfmove.stats.splits import compute_period, split_by_time

TIME_CONTROL_COLUMNS = ("base_seconds", "increment_seconds")
_MIN_ANNOTATED_PLAYERS = 5  # with this many players left, games without evals or clocks are dropped
_PROFILE_MOVES = 60
_MIN_PROFILE_GAMES = 5
_POINTS_PER_PLAYER = 120
TRAIN_SHARE = 0.75
# small, because the report fits about a hundred forests
_REPORT_GAMES = 120
_REPORT_TREES = 25
_REPORT_SWEEP_TREES = 8


def select_most_active_sides(games: Games, max_players: int, games_per_player: int, seed: int) -> pl.DataFrame:
    """Return the sides in `games` of the `max_players` most active players at one time control.

    Column `who` is the player's activity rank, from 0. Only games with both evals and clocks count if enough have both,
    or else those with one of the two, or else all. Each player keeps at most `games_per_player`, sampled with `seed`.
    """
    sides = list_appearances(games, select_most_active_players(rank_players_by_activity(games)))
    sides = sides.hstack(gather_history_columns(games.history, sides["row"], *TIME_CONTROL_COLUMNS))
    selected_players = _select_most_active_players(sides, max_players)
    if len(selected_players) < 2:
        raise TooFewGamesError(
            f"Telling players apart needs two who have {MIN_GAMES} games of {MIN_PLIES} plies or more at one time "
            "control. Give more games, with their moves."
        )
    availability = add_availability_columns(games, sides, "evals_cp", "clocks")
    for required_columns in ("evals_cp", "clocks"), ("evals_cp",), ("clocks",):
        annotated_sides = availability.filter(*required_columns).select(sides.columns)
        annotated_players = _select_most_active_players(annotated_sides, max_players)
        if len(annotated_players) >= min(_MIN_ANNOTATED_PLAYERS, len(selected_players)):
            sides = annotated_sides
            selected_players = annotated_players
            break
    sides = sides.join(selected_players, on=[*TIME_CONTROL_COLUMNS, "player"], nulls_equal=True, maintain_order="left")
    sides = sides.with_columns(draw=np.random.default_rng(seed).random(len(sides)))
    return sides.filter(pl.col("draw").rank("ordinal").over("who") <= games_per_player).drop("draw")


def _select_most_active_players(sides: pl.DataFrame, max_players: int) -> pl.DataFrame:
    """Return the `max_players` most active players in `sides`, at the time control where they have the most games."""
    counts = sides.group_by(*TIME_CONTROL_COLUMNS, "player").len().filter(pl.col("len") >= MIN_GAMES)
    counts = counts.sort("len", "player", descending=[True, False]).group_by(TIME_CONTROL_COLUMNS).head(max_players)
    totals = counts.group_by(TIME_CONTROL_COLUMNS).agg(pl.sum("len"), rivals=pl.len() > 1)
    best_time_control = totals.sort("rivals", "len", *TIME_CONTROL_COLUMNS, descending=True, nulls_last=True).head(1)
    selected_players = counts.join(best_time_control, on=TIME_CONTROL_COLUMNS, how="semi", nulls_equal=True).sort(
        "len", "player", descending=[True, False]
    )
    return selected_players.select(*TIME_CONTROL_COLUMNS, "player", who=pl.int_range(pl.len()))


def compute_time_profiles(clocks: FloatArray, names: pl.Series, seed: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return a sample of the [side, move] `clocks`, drawn with `seed`, and the mean of each player in `names`.

    Both frames have `player`, `move` and `clock_seconds`. The means, which require several games each, also have
    `games`.
    """
    side_indices, move_indices = np.nonzero(~np.isnan(clocks[:, :_PROFILE_MOVES]))
    readings = pl.DataFrame(
        {
            "player": names.gather(side_indices),
            "move": move_indices + 1,
            "clock_seconds": clocks[side_indices, move_indices],
        }
    )
    readings = readings.with_columns(pl.col("clock_seconds").cast(pl.Float64).round(1))
    means = readings.group_by("player", "move").agg(pl.mean("clock_seconds").round(1), games=pl.len())
    points = (
        readings[np.random.default_rng(seed).permutation(len(readings))].group_by("player").head(_POINTS_PER_PLAYER)
    )
    return points.sort(points.columns), means.filter(pl.col("games") >= _MIN_PROFILE_GAMES).sort("player", "move")


class _SplitEvaluator:
    """One train/test split of the sides, on which any feature vectors can be evaluated."""

    def __init__(
        self, sides: pl.DataFrame, training_rows: IntArray, test_rows: IntArray, tree_count: int, seed: int
    ) -> None:
        """Split `sides` into `training_rows` and `test_rows`, for forests of `tree_count` trees seeded by `seed`."""
        self.labels = sides["who"].to_numpy()
        self.training_rows = training_rows
        self.test_rows = test_rows
        self.tree_count = tree_count
        self.seed = seed
        self.clusters = choose_clusters(sides[test_rows])

    def evaluate_vectors(self, vectors: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Fit a forest to `vectors`, and return whether each test side is identified, and each feature's importance."""
        forest = fit_forest(vectors[self.training_rows], self.labels[self.training_rows], self.tree_count, self.seed)
        probabilities = compute_vote_shares(export_trees(forest), vectors[self.test_rows], self.labels.max() + 1)
        return is_top_class_correct(probabilities, self.labels[self.test_rows]).astype(
            float
        ), forest.feature_importances_

    def estimate_mean(self, values: FloatArray) -> Estimate:
        """Return the mean of `values`, one for each test side, with a bootstrap interval."""
        return bootstrap_mean(values, self.clusters, self.seed)

    def estimate_accuracy(self, correct: Array) -> Estimate:
        """Return the share of test sides that are `correct`, with a bootstrap interval."""
        return bootstrap_proportion(correct, self.clusters, self.seed)

    def estimate_accuracies(self, runs: dict[str, tuple[FloatArray, FloatArray]]) -> dict[str, Estimate]:
        """Return the accuracy of each of `runs`, and of always predicting the most frequent training player."""
        baseline_correct = self.labels[self.test_rows] == np.bincount(self.labels[self.training_rows]).argmax()
        return {name: self.estimate_accuracy(correct) for name, (correct, _) in runs.items()} | {
            BASELINE_LABEL: self.estimate_accuracy(baseline_correct)
        }


def evaluate(games: Games) -> ForestStudy:
    """Run the forest study with the small forests that the report uses.

    Args:
        games: Opened games with moves, and with evals or clocks.

    Returns:
        The accuracy of each recipe, with feature importances and selections.

    Raises:
        TooFewGamesError: If fewer than two players have enough games, or most games lack both evals and clocks.
    """
    return run_forest_study(
        games, games_per_player=_REPORT_GAMES, tree_count=_REPORT_TREES, sweep_tree_count=_REPORT_SWEEP_TREES
    )


def run_forest_study(
    games: Games,
    *,
    max_players: int = DEFAULT_CANDIDATE_COUNT,
    games_per_player: int = 200,
    tree_count: int = DEFAULT_TREE_COUNT,
    sweep_tree_count: int = 50,
    model_count: int = 64,
    seed: int = 0,
) -> ForestStudy:
    """Evaluate each forest recipe on a random split and on a time split of `games`.

    Args:
        games: The opened games.
        max_players: Number of most active players to distinguish.
        games_per_player: Maximum number of games of each player.
        tree_count: Number of trees in each scored forest.
        sweep_tree_count: Number of trees in each of the many forests that only select features.
        model_count: Number of forest sizes in the sweep.
        seed: Seed of the samples and forests.
    """
    if min(max_players, model_count) < 2 or min(tree_count, sweep_tree_count) < 1 or games_per_player < MIN_GAMES:
        raise HalfmoveError(f"The study is too small. Give 2 players and models, {MIN_GAMES} games and 1 tree or more.")
    sides = select_most_active_sides(games, max_players, games_per_player, seed)
    table = fetch_side_columns(games, sides.drop(TIME_CONTROL_COLUMNS), RECIPE_COLUMNS)
    measurements = measure_sides(table, count_vector_moves(table))
    missing_sources = find_missing_sources(measurements)
    recipes = _select_supported_recipes(measurements.clock_seconds.shape[1], missing_sources)
    training_rows, test_rows = split_by_time(sides, np.arange(len(sides)), TRAIN_SHARE)
    random_split = np.split(np.random.default_rng(seed).permutation(len(sides)), [len(training_rows)])
    splits: dict[str, Sequence[IntArray]] = {RANDOM_SPLIT: random_split, TIME_SPLIT: [training_rows, test_rows]}
    evaluators = {name: _SplitEvaluator(sides, rows[0], rows[1], tree_count, seed) for name, rows in splits.items()}
    runs = {
        split: {
            recipe: evaluator.evaluate_vectors(build_feature_vectors(measurements, features))
            for recipe, features in recipes.items()
        }
        for split, evaluator in evaluators.items()
    }
    evaluator = evaluators[TIME_SPLIT]
    largest_recipe = next(iter(recipes))
    features = recipes[largest_recipe]
    (correct, importances) = runs[TIME_SPLIT][largest_recipe]
    vectors = build_feature_vectors(measurements, features)
    validation_split = split_by_time(sides, training_rows, TRAIN_SHARE)
    sweep = selection.run_size_sweep(
        vectors, evaluator.labels, features, validation_split, model_count, sweep_tree_count, seed
    )
    selected_indices = _run_feature_selections(evaluator, vectors, features, importances, sweep, sweep_tree_count)
    names = games.players.gather(sides["player"])
    families = selection.sum_importances_by_family(features, importances)
    clock_points, clock_means = compute_time_profiles(measurements.clock_seconds, names, seed)
    return ForestStudy(
        players=dict(sides.with_columns(name=names).group_by("who", "name").len().sort("who").drop("who").rows()),
        base_seconds=sides["base_seconds"][0],
        increment_seconds=sides["increment_seconds"][0],
        lacks=missing_sources,
        post_game_ratings=bool(gather_history_columns(games.history, sides["row"], "post_game")["post_game"].any()),
        trees=tree_count,
        sweep_trees=sweep_tree_count,
        train=compute_period(sides["date"].gather(training_rows)),
        test=compute_period(sides["date"].gather(test_rows)),
        unseen=int((~np.isin(evaluator.labels[test_rows], evaluator.labels[training_rows])).sum()),
        resampled_by=evaluator.clusters.unit,
        accuracy={split: evaluators[split].estimate_accuracies(runs[split]) for split in evaluators},
        importances={
            features[index].name: float(importances[index]) for index in selection.argsort_descending(importances)
        },
        families={family: share for family, share in families.items() if family in sweep.columns},
        selections=_score_selections(evaluator, vectors, features, correct, selected_indices),
        encodings={} if "evals" in missing_sources else _score_encodings(evaluator, measurements, features),
        sweep=sweep,
        clock_points=clock_points,
        clock_means=clock_means,
    )


def _select_supported_recipes(move_count: int, missing_sources: list[str]) -> dict[str, list[Feature]]:
    """Return each recipe's features for `move_count` moves without `missing_sources`, the widest recipe first.

    Without ratings, only the recipes without Elo remain.
    """
    if {"evals", "clocks"} <= set(missing_sources):
        raise TooFewGamesError("Too few of these games have clocks or evals. `halfmove annotate` adds evals.")
    recipes = [recipe for recipe in RECIPES if recipe.endswith("-no-elo") or "ratings" not in missing_sources]
    return {
        recipe: filter_supported_features(list_recipe_features(recipe, move_count), missing_sources)
        for recipe in recipes
    }


def _run_feature_selections(
    evaluator: _SplitEvaluator,
    vectors: FloatArray,
    features: list[Feature],
    importances: FloatArray,
    sweep: pl.DataFrame,
    tree_count: int,
) -> dict[str, IntArray]:
    """Return the indices of the `features` that each method selects from the training sides of `evaluator`.

    The methods use `vectors`, `importances` or the `sweep`. Elimination fits forests of `tree_count` trees.
    """
    order = selection.argsort_descending(importances)
    feature_count = len(NINE_FEATURES)
    training_vectors = vectors[evaluator.training_rows]
    return {
        PUBLISHED_LABEL: np.array([features.index(feature) for feature in NINE_FEATURES if feature in features]),
        "The nine most important": order[:feature_count],
        "The sweep’s best size": order[
            : sweep[selection.SIZE_COLUMN].to_numpy()[sweep[selection.ACCURACY_COLUMN].arg_max()]
        ],
        "Nine by RFE": selection.select_by_elimination(
            training_vectors, evaluator.labels[evaluator.training_rows], feature_count, tree_count, evaluator.seed
        ),
        "Nine by variance threshold": selection.select_by_variance(training_vectors, feature_count),
    }


def _score_selections(
    evaluator: _SplitEvaluator,
    vectors: FloatArray,
    features: list[Feature],
    full_correct: FloatArray,
    selected_indices: dict[str, IntArray],
) -> dict[str, FeatureSelection]:
    """Score the columns of `vectors` in each of `selected_indices` with `evaluator`, against `full_correct`.

    `features` names the columns, and `full_correct` marks the test sides that the full vector identifies.
    """
    correct = {FULL_LABEL: full_correct} | {
        name: evaluator.evaluate_vectors(vectors[:, indices])[0] for name, indices in selected_indices.items()
    }
    return {
        name: FeatureSelection(
            [features[index].name for index in indices],
            evaluator.estimate_accuracy(correct[name]),
            evaluator.estimate_mean(correct[name] - full_correct),
        )
        for name, indices in ({FULL_LABEL: np.arange(len(features))} | selected_indices).items()
    }


def _score_encodings(
    evaluator: _SplitEvaluator, measurements: SideMeasurements, features: list[Feature]
) -> dict[str, Encodings]:
    """Score each encoding of the move types in `measurements` with `evaluator`, alone and with the other `features`."""
    # A column for each move reveals the game's length, so every encoding receives the length.
    game_lengths = (~np.isnan(measurements.eval_cp)).sum(axis=1, keepdims=True)
    encodings = {}
    for context, context_vectors in {
        LENGTH_ONLY_CONTEXT: game_lengths,
        FULL_VECTOR_CONTEXT: build_feature_vectors(measurements, exclude_families(features, ELO, MOVE_TYPE)),
    }.items():
        correct = {
            name: evaluator.evaluate_vectors(np.hstack([context_vectors, encode_move_types(measurements, name)]))[0]
            for name in ENCODINGS
        }
        names = [ENCODINGS[index] for index in selection.argsort_descending(np.mean(list(correct.values()), axis=1))]
        encodings[context] = Encodings(
            {name: evaluator.estimate_accuracy(correct[name]) for name in names},
            {name: evaluator.estimate_mean(correct[name] - correct[NO_TYPES]) for name in names if name != NO_TYPES},
            evaluator.estimate_mean(correct[names[0]] - correct[names[1]]),
        )
    return encodings

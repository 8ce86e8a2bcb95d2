"""The live model: a pre-game forecast, and a predictor that updates it at each ply."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol, Unpack

import numpy as np
import polars as pl

from halfmove.forecast import model as forecasts
from halfmove.forecast import training
from halfmove.forecast.inference import predict_games
from halfmove.games.collection import Games
from halfmove.games.filters import find_indices, format_too_few_advice
from halfmove.games.loading import open_games
from halfmove.games.predictions import PROBABILITY_COLUMNS
from halfmove.live.positional.model import PositionModel, fit_position_model
from halfmove.live.time_controls import mask_period_clocks
from halfmove.models.recipes import LIVE_RECIPES
from halfmove.models.storage import Card, check_model_directory, open_model, save_model
from halfmove.position.position_batch import POSITION_BATCH_COLUMNS, PositionBatch, build_position_batch
from halfmove.render.result import Result
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.progress import show_progress
from halfmove.stats.splits import compute_period, sample_rows

KIND = "live"
Recipe = Literal["position", "lstm"]
DEFAULT_RECIPE: Recipe = "position"
LSTM = "lstm"
_MIN_GAMES = 100
_MAX_GAMES = 400_000
_MAX_POSITIONS = 1_200_000
GAMES_PER_BATCH = 1_000
_MAX_SAMPLING_RATE = 0.1  # A game's positions share one result, so a higher rate adds little information.
_SEARCH_DEPTH = 1  # In plies, before quiescence search. Each extra ply takes five times as long.
_ANNOTATED_GAME_WEIGHT = 3  # Games with clocks or evals are scarce and more informative.
_MAX_INVERSE_FREQUENCY = 30
_FORECAST_FILE_PREFIX = "forecast."
_log = logging.getLogger("halfmove")


class InGamePredictor(Protocol):
    """The recipe-specific part of a live model, which predicts the result from a position."""

    def predict_probabilities(self, games: pl.DataFrame, positions: PositionBatch) -> FloatArray:
        """Return [position, outcome] probabilities for `positions`, whose game indices refer to `games`.

        No prediction uses data from a later ply.
        """

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the predictor's files, by file name."""


@dataclass(frozen=True)
class Model(Result):
    """A model of a game's result at each ply.

    Attributes:
        card: The recipe, training data and seed.
        forecast_model: The model of the result before the first move.
        predictor: The recipe's model of the result from a position.
    """

    card: Card
    forecast_model: forecasts.Model = field(repr=False, metadata={"json": False})
    predictor: InGamePredictor = field(repr=False, metadata={"json": False})

    def judged_by(self, evals: bool) -> str:
        """Return a sentence that says how positions are evaluated. `evals` is whether any has an engine eval."""
        if self.card.recipe == LSTM:
            return "The LSTM reads the moves alone."
        if evals and self.card.details["uses_evals"]:
            return "Positions are judged by the engine evals in the games, and where there are none by our own search."
        return "Positions are judged by our own shallow search, with no engine."

    def save(self, output: StrPath) -> None:
        """Write the model to the directory `output`."""
        forecast_files = {_FORECAST_FILE_PREFIX + name: data for name, data in self.forecast_model.to_files().items()}
        save_model(output, self.card, forecast_files | self.predictor.to_files())


def train(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    recipe: Recipe = DEFAULT_RECIPE,
    size: Literal["small", "full"] | None = None,
    minutes: float | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Model:
    """Fit a live model on the selected games.

    Args:
        games: The source of the games. At least 100 must have moves, a result and pre-game ratings.
        output: The directory in which to save the model, or None.
        recipe: "position", which uses the forecast, board and clocks, or "lstm", which uses only the moves and requires
            PyTorch.
        size: The size of the LSTM: "small" (the default) or "full".
        minutes: The time limit for training the LSTM.
        seed: The random seed.
        **options: The game selection and reading options.

    Returns:
        The fitted model.

    Raises:
        HalfmoveError: If there are too few games, `recipe` is unknown, `size` or `minutes` is passed without the LSTM,
            or `output` cannot hold a model.

    Example:
        >>> model = halfmove.live.train(games.head(300))
        >>> model.card.recipe
        'position'
    """
    if recipe not in (DEFAULT_RECIPE, *LIVE_RECIPES):
        raise HalfmoveError(f"There is no recipe {recipe!r}. `recipe` must be {DEFAULT_RECIPE} or {LSTM}.")
    if recipe == DEFAULT_RECIPE and (size or minutes is not None):
        raise HalfmoveError(f"`size` and `minutes` are for the LSTM. Pass `recipe='{LSTM}'`.")
    if output is not None:
        check_model_directory(output, KIND)
    collection = open_games(games, **options)
    model = fit_model(collection, find_usable_rows(collection.history), recipe, seed, size=size, minutes=minutes)
    if output is not None:
        model.save(output)
    return model


def find_usable_rows(history: pl.DataFrame) -> IntArray:
    """Return the indices in `history` of the games that have moves, a result and known pre-game ratings."""
    return find_indices(history, training.is_usable(history) & (pl.col("plies") > 0))


def fit_model(
    games: Games,
    rows: IntArray,
    recipe: Recipe,
    seed: int,
    *,
    size: str | None = None,
    minutes: float | None = None,
    depth: int = _SEARCH_DEPTH,
) -> Model:
    """Fit a model of `recipe` on the history indices `rows` of `games`, with the random `seed`.

    `size` and `minutes` configure the LSTM. `depth` is the search depth of the default recipe, in plies.
    """
    if len(rows) < _MIN_GAMES:
        raise TooFewGamesError(
            f"A live model needs {_MIN_GAMES} games with moves, a result and known pre-game ratings, and found "
            f"{len(rows)}. {format_too_few_advice(games.history, 'Give more games, or use the shipped model.')}"
        )
    # Loaded first, to fail early if PyTorch is missing.
    published_recipe = None if recipe == DEFAULT_RECIPE else LIVE_RECIPES[recipe]()
    forecast = training.fit_model(games, rows, seed, max_games=_MAX_GAMES)
    rows = sample_rows(rows, seed, _MAX_GAMES)
    details: dict[str, Any] = {"forecast": forecast.card.details}
    predictor: InGamePredictor
    if published_recipe:
        game_rows = games.table.fetch_rows(games.history["row"].gather(rows), ["moves", "fen", "plies", "result"])
        predictor, details[recipe] = published_recipe.fit(game_rows, size or "small", minutes, seed)
    else:
        predictor = fit_position_model(*_sample_training_positions(games, forecast, rows, seed), seed, depth)
        details["uses_evals"] = predictor.eval_weights is not None
    period = compute_period(games.history["date"].gather(rows))
    card = Card(KIND, recipe, games.card_label, len(rows), period.first, period.last, seed, details=details)
    return Model(card, forecast, predictor)


def build_pre_game_table(
    games: Games, forecast: forecasts.Model, rows: IntArray, scale: str | None = None
) -> pl.DataFrame:
    """Return the pre-game predictions of `forecast` for the ascending history indices `rows` of `games`.

    The columns are `order` (the index), `row`, `outcome`, both ratings, `level` (their mean), `scale` and the
    probabilities. `scale` overrides the rating scale of each game's site.
    """
    history = games.history
    if scale is not None:
        history = history.with_columns(scale=pl.lit(scale, history.schema["scale"]))
    probabilities = predict_games(forecast, history, rows).probabilities.astype(float)
    return history.select("row", "outcome", "white_rating", "black_rating", "scale")[rows].select(
        pl.exclude("scale"),
        order=pl.Series(rows, dtype=pl.UInt32),
        level=(pl.col("white_rating").cast(pl.Float64) + pl.col("black_rating")) / 2,
        scale=pl.col("scale").to_physical(),
        **dict(zip(PROBABILITY_COLUMNS, map(pl.Series, probabilities.T), strict=True)),
    )


def iter_game_batches(games: Games, pre_game: pl.DataFrame, *extra_columns: str) -> Iterator[pl.DataFrame]:
    """Yield batches of `pre_game` with the moves, clocks, evals, tags and `extra_columns` from `games`."""
    for chunk in pre_game.iter_slices(50 * GAMES_PER_BATCH):
        fetched = games.table.fetch_rows(chunk["row"], [*POSITION_BATCH_COLUMNS, "tags", *extra_columns]).drop("row")
        yield from chunk.hstack(fetched).iter_slices(GAMES_PER_BATCH)


def _sample_training_positions(
    games: Games, forecast: forecasts.Model, rows: IntArray, seed: int
) -> tuple[PositionBatch, IntArray]:
    """Return random non-final positions from the history indices `rows` of `games`, and their outcomes.

    `forecast` supplies the pre-game probabilities, and `seed` determines the sample.
    """
    rng = np.random.default_rng(seed)
    position_batches = []
    outcomes = []
    game_count = 0
    is_annotated = pl.col("clocks").is_not_null() | pl.col("evals_cp").is_not_null()
    annotated_fraction = games.scan().select(is_annotated.mean()).collect(engine="streaming").item()
    pools = games.history.select("scale", "speed", "plies")[rows]
    # Small pools are oversampled, so that the model learns every scale and speed.
    pool_weights = pools.select(
        (pl.len() / pl.len().over("scale", "speed")).clip(upper_bound=_MAX_INVERSE_FREQUENCY).sqrt()
    ).to_series()
    weighted_ply_count = (pool_weights * pools["plies"]).sum() * (1 + (_ANNOTATED_GAME_WEIGHT - 1) * annotated_fraction)
    with show_progress("Replaying", len(rows)) as advance:
        for batch in iter_game_batches(
            games, build_pre_game_table(games, forecast, rows).with_columns(rarity=pool_weights)
        ):
            weights = (
                np.where(batch.select(is_annotated).to_series(), _ANNOTATED_GAME_WEIGHT, 1) * batch["rarity"].to_numpy()
            )
            moments = build_position_batch(
                batch,
                _make_random_selector(
                    np.minimum(weights * _MAX_POSITIONS / weighted_ply_count, _MAX_SAMPLING_RATE), rng
                ),
            )
            position_batches.append(mask_period_clocks(batch, moments)._replace(game=moments.game + game_count))
            outcomes.append(batch["outcome"].to_numpy()[moments.game])
            game_count = game_count + len(batch)
            advance(game_count)
    return PositionBatch.concatenate(position_batches), np.concatenate(outcomes)


def _make_random_selector(
    sampling_rates: FloatArray, rng: np.random.Generator
) -> Callable[[IntArray, IntArray, IntArray], BoolArray]:
    """Return a selector that draws each non-final ply from `rng` at its game's entry of `sampling_rates`."""
    return lambda game, ply, ply_count: (ply < ply_count) & (rng.random(len(game)) < sampling_rates[game])


def load_model(model: StrPath | Model | None = None) -> Model:
    """Load a live model.

    Args:
        model: The directory of a saved model, a loaded model (returned unchanged), or None for the shipped model.

    Returns:
        The model.

    Raises:
        HalfmoveError: If the directory does not contain an intact live model, or an LSTM is loaded without PyTorch.

    Example:
        >>> halfmove.live.load_model().card.recipe
        'position'
    """
    if isinstance(model, Model):
        return model
    with open_model(model, KIND) as (card, files):
        forecast_card = replace(card, recipe=forecasts.DEFAULT_RECIPE, details=card.details["forecast"])
        forecast = forecasts.Model(forecast_card, forecasts.select_files_by_prefix(_FORECAST_FILE_PREFIX, files))
        from_files = (PositionModel if card.recipe == DEFAULT_RECIPE else LIVE_RECIPES[card.recipe]()).from_files
        live_model = Model(card, forecast, from_files(files))
    if model is None:
        _log.info(f"Using the default live model: {card.summary()}.")
    return live_model

"""Training, saving and loading a model of players whom the user chose from their own games."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Literal, Protocol, Unpack

import polars as pl

from halfmove.games.candidates import (
    choose_candidates,
    list_appearances,
    rank_players_by_activity,
    select_training_players,
)
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.predictions import find_selected_indices
from halfmove.models.recipes import STYLE_RECIPES
from halfmove.models.storage import Card, check_model_directory, open_model, save_model
from halfmove.position.sides import fetch_side_columns
from halfmove.render.result import Result
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.stats.intervals import Estimate
from halfmove.stats.splits import compute_period
from halfmove.style.habits.experts import FULL_TRAINING, TrainingSize
from halfmove.style.habits.identifier import WITH_CLOCKS, WITHOUT_CLOCKS, HabitIdentifier, fit_habit_identifier
from halfmove.style.result import ErrorRates

KIND = "style"
Recipe = Literal["habits", "full", "nine", "full-no-elo", "nine-no-elo"]
DEFAULT_RECIPE: Recipe = "habits"
RATING_COLUMNS = ("white_elo", "black_elo")  # a published recipe may read these, besides the moves, clocks and evals


class PublishedIdentifier(Protocol):
    """The fitted model of a published recipe."""

    def predict_probabilities(self, table: pl.DataFrame) -> FloatArray:
        """Return the [side, candidate] probabilities for the sides in `table`."""

    def to_files(self) -> dict[str, bytes]:
        """Return the content of each file to save, keyed by file name."""


@dataclass(frozen=True)
class Model(Result):
    """A model that identifies a fixed list of candidates.

    Attributes:
        card: The training data, recipe and error rates.
        candidates: The candidates' names, in the order of the model's outputs.
    """

    card: Card
    identifier: HabitIdentifier | PublishedIdentifier = field(repr=False, metadata={"json": False})

    @property
    def candidates(self) -> list[str]:
        """The candidates' names, in the order of the model's outputs."""
        return list(self.card.details["candidates"])

    def _find_candidate_indices(self, games: Games) -> dict[int, int]:
        """Return each candidate's index, keyed by their player id in `games`."""
        fide_ids = self.card.details.get("fide_ids", {})
        ids = (games.identities.find_known_player(name, fide_ids.get(name)) for name in self.candidates)
        return {player: index for index, player in enumerate(ids) if player is not None}

    def error_rates(self, mode: str | None = None) -> list[ErrorRates]:
        """Return the error rates measured in training for `mode`, "with clocks" or "without clocks".

        The default is "with clocks" if the training games had clocks.
        """
        scores = self.card.scores
        return [
            ErrorRates(**saved | {name: Estimate(**value) for name, value in saved.items() if isinstance(value, dict)})
            for saved in scores.get(mode or (WITH_CLOCKS if WITH_CLOCKS in scores else WITHOUT_CLOCKS), [])
        ]

    def save(self, output: StrPath) -> None:
        """Write the model to the directory `output`."""
        save_model(output, self.card, self.identifier.to_files())


def train(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    players: StrPath | Sequence[str] | None = None,
    top: int | None = None,
    recipe: Recipe = DEFAULT_RECIPE,
    seed: int = 0,
    **options: Unpack[Options],
) -> Model:
    """Train a model that identifies which of some candidates played a game.

    A player with too few games is not a candidate, and is named in a warning and in the card.

    Args:
        games: The training games, with moves.
        output: A directory in which to save the model.
        players: The candidates' names, or a file with one name on each line.
        top: Without `players`, the number of most active players to use as candidates, 20 by default.
        recipe: "habits", or a published random forest: "full", "nine", "full-no-elo" or "nine-no-elo".
        seed: The seed of sampling and initialization.
        **options: The game options.

    Returns:
        The model, whose card has its error rates.

    Raises:
        HalfmoveError: If `recipe` is unknown, or `output` holds anything but a style model.
        TooFewGamesError: If fewer than two candidates have enough games.

    Example:
        >>> len(halfmove.style.train(games.head(600), top=3).candidates)
        3
    """
    recipe_names = (DEFAULT_RECIPE, *STYLE_RECIPES)
    if recipe not in recipe_names:
        raise HalfmoveError(f"`recipe` must be one of {', '.join(recipe_names)}, got {recipe!r}.")
    if recipe != DEFAULT_RECIPE:
        STYLE_RECIPES[recipe]().check_training_dependencies()  # before the games are read
    if output is not None:
        check_model_directory(output, KIND)
    collection = open_games(games, **options)
    find_selected_indices(collection)
    game_counts = rank_players_by_activity(collection)
    ids, ineligible_counts = choose_candidates(collection, game_counts, players, top)
    model = fit_model(
        collection,
        list_appearances(collection, select_training_players(game_counts, ids, seed)),
        ids,
        ineligible_counts,
        recipe,
        seed,
    )
    if output is not None:
        model.save(output)
    return model


def fit_model(
    games: Games,
    sides: pl.DataFrame,
    candidate_ids: list[int],
    ineligible_counts: dict[str, int],
    recipe: Recipe,
    seed: int,
    size: TrainingSize = FULL_TRAINING,
) -> Model:
    """Fit `recipe` on `sides` of `games` for `candidate_ids`, within `size` and from `seed`.

    `ineligible_counts` holds the game counts of requested players who had too few, for the card.
    """
    sides = add_candidate_index(sides, {player: index for index, player in enumerate(candidate_ids)})
    candidate_sides = sides.filter(pl.col("who") >= 0)
    identifier: HabitIdentifier | PublishedIdentifier
    if recipe == DEFAULT_RECIPE:
        identifier, rates = fit_habit_identifier(games, sides, len(candidate_ids), seed, size)
    else:
        identifier = STYLE_RECIPES[recipe]().fit(
            fetch_side_columns(games, candidate_sides, RATING_COLUMNS), len(candidate_ids), recipe, seed
        )
        rates = {}
    scores = {mode: [asdict(rate) for rate in measured] for mode, measured in rates.items()}
    counts = dict(
        zip(
            games.players.gather(candidate_ids), candidate_sides["who"].value_counts().sort("who")["count"], strict=True
        )
    )
    details = {
        "candidates": counts,
        "too_few": ineligible_counts,
        "fide_ids": games.identities.get_fide_ids(candidate_ids),
    }
    period = compute_period(candidate_sides["date"])
    data = games.card_label
    card = Card(KIND, recipe, data, candidate_sides["row"].n_unique(), period.first, period.last, seed, scores, details)
    return Model(card, identifier)


def add_candidate_index(sides: pl.DataFrame, indexes: dict[int, int]) -> pl.DataFrame:
    """Return `sides` with a column `who`: the value in `indexes` of its player id, or -1 for any other player."""
    return sides.with_columns(who=pl.col("player").replace_strict(indexes, default=-1, return_dtype=pl.Int64))


def load_model(model: StrPath | Model | None) -> Model:
    """Load a saved style model. None ships with halfmove, since each describes named people.

    Args:
        model: The model's directory. A loaded model is returned unchanged.

    Returns:
        The model.

    Raises:
        HalfmoveError: If `model` is None, or is not a saved style model.

    Example:
        >>> _ = halfmove.style.train(games.head(600), "style-model", top=3)
        >>> halfmove.style.load_model("style-model").card.recipe
        'habits'
    """
    if isinstance(model, Model):
        return model
    if model is None:
        raise HalfmoveError(
            "halfmove ships no model of named people. Make one with `halfmove style train`, and pass it as `model`."
        )
    with open_model(model, KIND) as (card, files):
        from_files = (HabitIdentifier if card.recipe == DEFAULT_RECIPE else STYLE_RECIPES[card.recipe]()).from_files
        return Model(card, from_files(files))

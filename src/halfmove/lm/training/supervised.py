"""Supervised training of a move model on the moves that were played."""

import dataclasses
import datetime
import json
from typing import Any, Literal, Unpack, cast

import numpy as np
import xxhash

from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.lm.board.policy import BoardPolicy
from halfmove.lm.corpus import Split, split_games
from halfmove.lm.levels import compute_rating_ranges
from halfmove.lm.metrics import compute_move_metrics, compute_move_scores
from halfmove.lm.model import DEFAULT_RECIPE, KIND, Model, load_model, load_policy
from halfmove.lm.settings import RECIPES, BoardSettings, Settings, SquareSettings, TextSettings, build_settings
from halfmove.lm.turns import Prediction
from halfmove.models.budget import Budget
from halfmove.models.storage import Card, check_model_directory
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.extras import require_extra
from halfmove.runtime.options import Options, Source, StrPath
lazy from halfmove.lm.board.task import BoardTask
lazy from halfmove.lm.square.policy import SquarePolicy
lazy from halfmove.lm.square.task import SquareTask
lazy from halfmove.lm.text.task import TextTask
lazy from halfmove.models import checkpoints, devices, trainer


def train(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    recipe: Literal["board", "square", "text", "staged", "masked"] = DEFAULT_RECIPE,
    model: StrPath | Model | None = None,
    minutes: float | None = None,
    tokens: int | None = None,
    width: int | None = None,
    layers: int | None = None,
    tokenizer: StrPath | None = None,
    whole_games: bool | None = None,
    position_weights: bool | None = None,
    number_weight: float | None = None,
    curriculum: bool | None = None,
    sharing: bool | None = None,
    side_task: bool | None = None,
    device: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Model:
    """Train a model of the next move until its budget is spent: by default, ten minutes.

    Args:
        games: The training games. The latest are held out for validation.
        output: The model's directory. With it, the same call resumes an interrupted run.
        recipe: One of board, square, text, staged and masked. The settings below override the recipe's.
        model: A board or square model to fine-tune.
        minutes: The time budget.
        tokens: The budget in tokens, which are positions for a board or square model.
        width: The hidden size of the network, a multiple of 32.
        layers: The number of blocks.
        tokenizer: For a text model: moves, bpe, characters, gpt2 or the path of a tokenizer.json.
        whole_games: Whether a text model trains on whole games rather than short windows.
        position_weights: Whether early moves have more weight in a text model's loss.
        number_weight: The weight of a move number in a text model's loss.
        curriculum: Whether a text model trains on short games, medium games, openings and long games in turn.
        sharing: Whether a text model's moves of one piece or square share embeddings.
        side_task: Whether a text model also learns to predict the board.
        device: The PyTorch device. The default is the fastest.
        threads: The number of CPU threads. With 1, `minutes` is CPU time.
        seed: The seed of the initialisation and sampling.
        **options: The options that select and read `games`.

    Returns:
        The model, with its validation scores on its card.

    Raises:
        TooFewGamesError: If fewer than 20 games are usable.
        HalfmoveError: If an argument is invalid, or the `neural` extra is missing.

    Example:
        >>> halfmove.lm.train(games, "model", minutes=10).card.scores  # doctest: +SKIP
    """
    overrides = {
        "tokenizer": tokenizer and str(tokenizer),
        "width": width,
        "layers": layers,
        "whole_games": whole_games,
        "position_weights": position_weights,
        "number_weight": number_weight,
        "curriculum": curriculum,
        "sharing": sharing,
        "side_task": side_task,
    }
    settings = build_settings(recipe, overrides)
    budget = Budget(minutes, tokens)
    start_model = None if model is None else load_model(model)
    if start_model:
        network = start_model.card.details["network"]
        if network == "text" or recipe not in (DEFAULT_RECIPE, network) or (width, layers) != (None, None):
            raise HalfmoveError(
                "Fine-tuning starts only from a board model or a square model, with its own recipe and size. "
                "Omit `model`, or omit `recipe`, `width` and `layers`."
            )
        recipe = network
        settings = dataclasses.replace(RECIPES[recipe], **start_model.card.details["settings"])
    with require_extra("Training a move model"):
        devices.choose_device(device)
    if output is not None:
        check_model_directory(output, KIND)
    split = split_games(open_games(games, **options), seed, allow_custom_start=not isinstance(settings, TextSettings))
    with devices.seed_torch(seed, threads):
        return train_on_split(split, output, recipe, settings, budget, seed, device, start_model)[0]


def train_on_split(
    split: Split,
    output: StrPath | None,
    recipe: str,
    settings: Settings,
    budget: Budget,
    seed: int,
    device: str | None,
    start_model: Model | None = None,
) -> tuple[Model, Prediction]:
    """Train `recipe` with `settings` on `split` for `budget`, and return what `validate_and_save` does.

    The caller seeds PyTorch with `seed`. Training runs on `device`, fine-tunes any `start_model`, and saves to any
    `output`.
    """
    with require_extra("Training a move model"):
        task = _create_task(settings, split, seed, device, start_model)
        identity = compute_run_fingerprint(split, settings, budget, seed, start_model and start_model.card.scores)
        checkpoint_context = checkpoints.open_checkpoint(output, identity)
    task.network.to(devices.choose_device(device))
    with checkpoint_context as checkpoint:
        run = trainer.fit(task, budget, checkpoint)
        parameter_count = sum(parameter.numel() for parameter in task.network.parameters())
        card = build_card(recipe, settings, split, run, parameter_count, seed, start_model)
        return validate_and_save(card, task.to_files(), split, output)


def build_card(
    recipe: str,
    settings: Settings,
    split: Split,
    run: checkpoints.TrainingProgress,
    parameter_count: int,
    seed: int,
    start_model: Model | None = None,
) -> Card:
    """Return the card, without scores, of a finished `run` of `recipe` with `settings` and `seed` on `split`.

    The network has `parameter_count` parameters, and `start_model` is the model that the run fine-tuned.
    """
    details = {
        "network": settings.network,
        "settings": {
            name: expand_path(value).name if isinstance(value, str) else value
            for name, value in dataclasses.asdict(settings).items()
        },
        "parameters": parameter_count,
        "minutes": round(run.seconds / 60, 2),
        "tokens": run.tokens,
        "ratings": compute_rating_ranges(split.train.players),
        "curve": run.curve,
    }
    if start_model:
        details["started_from"] = start_model.card.summary()
    return Card(KIND, recipe, split.label, len(split.train), *compute_date_range(split, start_model), seed, {}, details)


def compute_date_range(split: Split, start_model: Model | None) -> tuple[datetime.date | None, datetime.date | None]:
    """Return the first and last dates of `split`, and of the games that any `start_model` was trained on."""
    previous_dates = (start_model.card.first_date, start_model.card.last_date) if start_model else ()
    dates = list(filter(None, (split.period.first, split.period.last, *previous_dates)))
    return min(dates, default=None), max(dates, default=None)


def validate_and_save(
    card: Card, files: dict[str, bytes], split: Split, output: StrPath | None
) -> tuple[Model, Prediction]:
    """Load the model of `card` and `files`, score it on the validation games of `split`, and save it to `output`.

    Returns the model, with those scores on its card, and its prediction of the validation turns.
    """
    policy = load_policy(card, files)
    turns = split.validation.get_all_turns()
    prediction = policy.predict(turns)
    scores = dataclasses.asdict(compute_move_scores(compute_move_metrics(prediction, turns)))
    model = Model(dataclasses.replace(card, scores=scores), policy, files)
    if output is not None:
        model.save(output)
    return model, prediction


def compute_run_fingerprint(split: Split, *settings: Any) -> str:
    """Return a hash that identifies a run on `split` with these `settings`."""
    digest = xxhash.xxh3_64(json.dumps(settings, default=repr).encode())
    for array in split.train.lines.moves, split.train.players, split.validation.lines.moves:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


def _create_task(
    settings: Settings, split: Split, seed: int, device: str | None, start_model: Model | None
) -> trainer.TrainingTask[Any]:
    """Return the training task for `settings` on `split`, initialized from `seed`.

    Only a square task uses `device`. A text task ignores `start_model`, and the others fine-tune it.
    """
    if isinstance(settings, BoardSettings):
        return BoardTask(cast(BoardPolicy, start_model.policy) if start_model else settings, split, seed)
    if isinstance(settings, SquareSettings):
        task = SquareTask([settings], split, seed, devices.choose_device(device))
        if start_model:
            task.start_from(cast(SquarePolicy, start_model.policy))
        return task
    return TextTask(settings, split, seed)

"""An ablation at equal compute: the same small GPT on each kind of token, and with one setting changed at a time."""

import logging
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Unpack

import numpy as np
import polars as pl

from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.lm.corpus import Split, split_games
from halfmove.lm.metrics import SURPRISAL_BITS, cluster_by_game, compute_move_metrics, compute_move_scores
from halfmove.lm.model import KIND
from halfmove.lm.settings import TextSettings
from halfmove.lm.training.supervised import compute_run_fingerprint, train_on_split
from halfmove.models.budget import Budget
from halfmove.models.storage import Card, open_model
from halfmove.render.result import Result
from halfmove.runtime.arrays import Array
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.extras import require_extra
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.stats.bootstrap import bootstrap_mean, bootstrap_proportion
from halfmove.stats.intervals import Estimate
from halfmove.tokenizer import files

_BPE = TextSettings("bpe")
ARMS = {
    "bpe": _BPE,
    "moves": TextSettings("moves"),
    "characters": TextSettings("characters"),
    "gpt2": TextSettings("gpt2"),
    "bpe-weights": replace(_BPE, position_weights=True, number_weight=0.1),
    "bpe-curriculum": replace(_BPE, curriculum=True),
    "bpe-unshared": replace(_BPE, sharing=False),  # only whole moves have parts to share, which could be all their gain
}
REFERENCE = "bpe"
TEST_GAMES = 150
_log = logging.getLogger("halfmove")

Run = tuple[Card, pl.DataFrame]  # and the metrics of each test move


@dataclass(frozen=True)
class Arm:
    """One variant's means over the seeds. Intervals resample the test games, and omit variation between seeds.

    Attributes:
        name: The variant's name.
        parameters: The number of parameters.
        tokens: The number of tokens read in one run.
        legal: The share of first choices, before masking, that are legal.
        matched: The top-1 accuracy among legal moves.
        bits: The cross-entropy of a move, in bits.
        extra_bits: The cross-entropy above that of plain BPE on the same moves.
        bits_by_seed: The cross-entropy of each run.
    """

    name: str
    parameters: int
    tokens: int  # read in one run
    legal: Estimate
    matched: Estimate
    bits: Estimate
    extra_bits: Estimate  # more than plain BPE needs for the same moves
    bits_by_seed: tuple[float, ...]


@dataclass(frozen=True)
class Trial(Result):
    """An ablation of text models at equal compute.

    Attributes:
        minutes: The CPU minutes of each run.
        games: The number of test games.
        moves: The number of test moves.
        baseline_matched: The accuracy of a random legal move.
        baseline_bits: The cross-entropy of a random legal move, in bits.
        arms: The result of each variant.
        curves: The learning curves: arm, seed, minutes, tokens, and bits a move before masking.
    """

    minutes: float
    games: int
    moves: int
    baseline_matched: Estimate  # of a random legal move
    baseline_bits: Estimate
    arms: tuple[Arm, ...]
    curves: pl.DataFrame


def trial(
    games: Source | Games, output: StrPath, *, minutes: float = 10.0, seeds: int = 2, **options: Unpack[Options]
) -> Trial:
    """Train each variant of the text model on one core, once for each seed, and score all on the latest games.

    Args:
        games: The training and test games.
        output: The directory for the models. The same call resumes there, and repeats no finished run.
        minutes: The CPU minutes of each run.
        seeds: The number of runs of each variant.
        **options: The options that select and read `games`.

    Returns:
        The scores and learning curves of the variants.

    Raises:
        HalfmoveError: If an argument is invalid, the games are too few, or the `neural` extra is missing.

    Example:
        >>> halfmove.lm.trial(games, "trial", minutes=1).arms  # doctest: +SKIP
    """
    budget = Budget(minutes)
    directory = expand_path(output)
    if seeds < 1:
        raise HalfmoveError(f"`seeds` must be at least 1, got {seeds}.")
    if directory.is_file():
        raise HalfmoveError(f"{directory} is a file. Name a folder for the trial's models.")
    with require_extra("The trial"):
        from halfmove.models.devices import seed_torch
    arms = dict(ARMS)
    try:
        files.load_gpt2_tokenizer()
    except HalfmoveError as error:
        _log.warning(f"{error} The trial goes on without it.")
        del arms["gpt2"]
    split = split_games(open_games(games, **options), 0, allow_custom_start=False, max_validation_games=TEST_GAMES)
    runs = {}
    directory.mkdir(parents=True, exist_ok=True)
    for seed, name in product(range(seeds), arms):
        with seed_torch(seed, thread_count=1):
            runs[name, seed] = _load_or_train_run(split, directory / f"{name}-{seed}", arms[name], budget, seed)
    by_arm = {name: [runs[name, seed] for seed in range(seeds)] for name in arms}
    results = tuple(_summarize_arm(name, arm_runs, by_arm[REFERENCE]) for name, arm_runs in by_arm.items())
    curves = [
        {"arm": arm_name, "seed": run_seed, **point}
        for (arm_name, run_seed), (card, _) in runs.items()
        for point in card.details["curve"]
    ]
    scores = compute_move_scores(runs[REFERENCE, 0][1])
    baseline = scores.baseline_matched, scores.baseline_bits
    return Trial(minutes, len(split.validation), scores.moves, *baseline, results, pl.DataFrame(curves))


def _load_or_train_run(split: Split, directory: Path, settings: TextSettings, budget: Budget, seed: int) -> Run:
    """Return the finished run in `directory`, or else train it on `split` with `settings`, `budget` and `seed`."""
    metrics_path = directory.with_name(f"{directory.name}.{compute_run_fingerprint(split, settings, budget, seed)}.csv")
    if metrics_path.exists() and directory.exists():
        with open_model(directory, KIND) as (card, _):
            return card, pl.read_csv(metrics_path).with_columns(bits=SURPRISAL_BITS)
    if directory.exists() and any(directory.parent.glob(f"{directory.name}.*.csv")):
        raise HalfmoveError(f"{directory.parent} holds a trial with other games or settings. Name a new folder.")
    _log.info(f"Training {directory.name}.")
    model, prediction = train_on_split(split, directory, "text", settings, budget, seed, "cpu")
    metrics = compute_move_metrics(prediction, split.validation.get_all_turns())
    with write_atomically(metrics_path) as temporary_path:
        metrics.write_csv(temporary_path)
    return model.card, metrics


def _summarize_arm(name: str, runs: list[Run], reference: list[Run]) -> Arm:
    """Return the scores of the variant `name` over its `runs`, against the `reference` runs."""

    def stack_by_seed(column: str, runs: list[Run] = runs) -> Array:
        return np.array([metrics[column].to_numpy() for _, metrics in runs])

    clusters = cluster_by_game(runs[0][1])
    bits = stack_by_seed("bits")
    return Arm(
        name,
        runs[0][0].details["parameters"],
        round(np.mean([card.details["tokens"] for card, _ in runs])),
        bootstrap_proportion(stack_by_seed("legal").mean(axis=0), clusters),
        bootstrap_proportion(stack_by_seed("matched").mean(axis=0), clusters),
        bootstrap_mean(bits.mean(axis=0), clusters),
        bootstrap_mean((bits - stack_by_seed("bits", reference)).mean(axis=0), clusters),
        tuple(bits.mean(axis=1).tolist()),
    )

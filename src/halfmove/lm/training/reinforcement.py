"""Reinforcement learning from an engine's evals of the model's own moves, measured before and after."""

import logging
import math
from dataclasses import dataclass, field, replace
from typing import Unpack

import numpy as np

from halfmove.engine.pool import find_engine, open_engine_pool
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.predictions import warn_about_training_overlap
from halfmove.lm.corpus import Split, split_games
from halfmove.lm.levels import Level
from halfmove.lm.match_play import Match, play_games, summarize_match
from halfmove.lm.metrics import cluster_by_game, compute_move_metrics
from halfmove.lm.model import KIND, Model, load_model
from halfmove.lm.player import Player
from halfmove.lm.training.reward import EngineReward
from halfmove.lm.training.supervised import compute_date_range, compute_run_fingerprint, validate_and_save
from halfmove.lm.turns import Prediction, Turns
from halfmove.models.budget import Budget
from halfmove.models.storage import Card, check_model_directory
from halfmove.render.result import Result
from halfmove.runtime.arrays import Array, IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import get_core_count
from halfmove.runtime.extras import require_extra
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.stats.bootstrap import Clusters, bootstrap_mean
from halfmove.stats.intervals import Estimate
from halfmove.stats.splits import sample_rows

METHODS = ("gradient", "rejection", "expected")
_TESTS_PER_GAME = 20
_MAX_MATCH_GAMES = 200
_TEST_NODES_FACTOR = 5  # the test searches deeper than the reward, so that fitting the reward's errors earns nothing
_log = logging.getLogger("halfmove")


@dataclass(frozen=True)
class Change:
    """A measure before and after reinforcement.

    Attributes:
        before: The starting model's value.
        after: The new model's value.
        change: The paired difference, on the same positions.
    """

    before: Estimate
    after: Estimate
    change: Estimate  # on the same positions


@dataclass(frozen=True)
class Reinforced(Result):
    """The effect of reinforcement on the latest games, which it did not train on. Intervals resample games.

    Attributes:
        card: The new model's card.
        engine: The engine's name.
        moves: The number of validation moves.
        judged: The number of those on which centipawn losses are measured.
        cp_loss: The centipawn loss of the likeliest legal move.
        drawn_cp_loss: The centipawn loss of a move sampled from the model.
        players_cp_loss: The centipawn loss of the moves that were played.
        legal: The share of first choices, before masking, that are legal.
        matched: The top-1 accuracy among legal moves.
        bits: The cross-entropy of a move, in bits.
        match: A match against the starting model, each playing its likeliest move.
        model: The new model.
    """

    card: Card
    engine: str
    moves: int
    judged: int  # of those, how many the centipawn losses are measured on
    cp_loss: Change  # of the likeliest legal move
    drawn_cp_loss: Change  # of a move drawn by the model's chances
    players_cp_loss: Estimate  # of the moves that were played
    legal: Change  # before any mask
    matched: Change
    bits: Change
    match: Match  # against the starting model, each playing its likeliest move
    model: Model = field(repr=False, metadata={"json": False})


def reinforce(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    model: StrPath | Model | None = None,
    method: str = METHODS[0],
    positions: int = 20_000,
    tests: int = 2000,
    hold: float = 0.03,
    engine: StrPath | None = None,
    nodes: int = 1000,
    device: str | None = None,
    threads: int | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Reinforced:
    """Fine-tune a model on an engine's evaluations of a few of its own moves in each position.

    Args:
        games: The games that supply the positions.
        output: The new model's directory. With it, the same call resumes an interrupted run.
        model: A board or text model, its directory or its shipped name. The default is `board`.
        method: One of gradient, rejection (sampling) and expected (toward the policy of most expected reward).
        positions: The number of training positions.
        tests: The number of validation positions for the centipawn loss. The models play a game for each 20.
        hold: The weight of the KL divergence from the starting model.
        engine: A UCI program. The default is Stockfish.
        nodes: The engine's nodes for each move.
        device: The PyTorch device. The default is the fastest.
        threads: The number of threads, and of engines. The default is one for each core.
        seed: The seed of the sampling.
        **options: The options that select and read `games`.

    Returns:
        The new model, and its scores before and after.

    Raises:
        HalfmoveError: If an argument is invalid, the games are too few, or the engine or `neural` extra is missing.

    Example:
        >>> halfmove.lm.reinforce(games, "reinforced").cp_loss.change  # doctest: +SKIP
    """
    if min(positions, nodes, tests - 1) < 1 or not 0 < hold < math.inf:
        raise HalfmoveError(
            "`positions`, `nodes` and `hold` must be above 0 and `tests` above 1, "
            f"got {positions}, {nodes}, {hold} and {tests}."
        )
    if method not in METHODS:
        raise HalfmoveError(f"`method` must be one of {', '.join(METHODS)}, got {method!r}.")
    with require_extra("Reinforcement"):
        from halfmove.lm.training.policy_gradient import PolicyGradientTask
        from halfmove.models import checkpoints, devices, trainer
    program = find_engine(engine)
    torch_device = devices.choose_device(device)
    start_model = load_model(model)
    if start_model.card.details["network"] == "square":
        raise HalfmoveError("Reinforcement supports board and text models, not a square model. Pass `model='board'`.")
    if output is not None:
        check_model_directory(output, KIND)
    collection = open_games(games, **options)
    split = split_games(collection, seed, allow_custom_start=False)
    warn_about_training_overlap(start_model.card, collection.history[split.validation.rows])

    with open_engine_pool(program, threads or get_core_count()) as pool, devices.seed_torch(seed, threads):
        settings = {
            "method": method,
            "engine": pool.name,
            "nodes": nodes,
            "positions": positions,
            "hold": hold,
            "seed": seed,
        }
        task = PolicyGradientTask(
            start_model.policy, split, EngineReward(pool, nodes), method, hold, seed, torch_device
        )
        identity = compute_run_fingerprint(split, settings, start_model.card.summary(), start_model.card.scores)
        with checkpoints.open_checkpoint(output, identity) as checkpoint:
            trainer.fit(task, Budget(tokens=positions), checkpoint)
            new_model, prediction = validate_and_save(
                _build_card(start_model, split, settings), task.to_files(), split, output
            )

        turns = split.validation.get_all_turns()
        predictions = [start_model.policy.predict(turns), prediction]
        judged_indices = sample_rows(np.arange(len(turns.game)), 0, tests)
        _log.info(f"Judging {len(judged_indices):,} unseen positions.")
        player_losses, *model_losses = _compute_cp_losses(
            EngineReward(pool, _TEST_NODES_FACTOR * nodes), turns, predictions, judged_indices
        )

    before, after = (compute_move_metrics(model_prediction, turns) for model_prediction in predictions)
    all_clusters = cluster_by_game(before)
    judged_clusters = cluster_by_game(before[judged_indices])
    return Reinforced(
        card=new_model.card,
        engine=pool.name,
        moves=len(before),
        judged=len(judged_indices),
        cp_loss=_bootstrap_change(model_losses[0], model_losses[1], judged_clusters),
        drawn_cp_loss=_bootstrap_change(model_losses[2], model_losses[3], judged_clusters),
        players_cp_loss=bootstrap_mean(player_losses, judged_clusters),
        **{
            column: _bootstrap_change(before[column].to_numpy(), after[column].to_numpy(), all_clusters)
            for column in ("legal", "matched", "bits")
        },
        match=_play_match(
            new_model, start_model, 2 * max(1, min(tests // _TESTS_PER_GAME, _MAX_MATCH_GAMES) // 2), seed
        ),
        model=new_model,
    )


def _play_match(new_model: Model, old_model: Model, games: int, seed: int) -> Match:
    """Play `games` games of `new_model` against `old_model` at temperature 0, with openings from `seed`."""
    players = Player(new_model, Level(), 0), Player(old_model, Level(), 0), Player(old_model, Level(), 1)
    return summarize_match("the new model", "the old", list(play_games(*players, games, seed)))


def _compute_cp_losses(
    engine: EngineReward, turns: Turns, predictions: list[Prediction], judged_indices: IntArray
) -> IntArray:
    """Return the [move, position] centipawn losses by `engine` at the `judged_indices` of `turns`.

    The rows are the move played, the likeliest move of each of `predictions`, and a sample from each with the same
    noise. A search can miss what the next one finds, so losses are clipped at 0.
    """
    legal = predictions[0].legal
    positions = turns.take(judged_indices).compute_positions()
    noise = np.exp(np.random.default_rng(0).gumbel(size=len(legal.moves)))
    sampled_moves = [
        legal.moves[legal.find_best_indices(prediction.probabilities * noise)] for prediction in predictions
    ]
    moves = np.array(
        [turns.get_played_moves(), *(prediction.get_best_moves() for prediction in predictions), *sampled_moves]
    )
    cp_after = engine.evaluate_moves(np.tile(positions, (len(moves), 1)), moves[:, judged_indices].ravel()).reshape(
        len(moves), -1
    )
    return np.maximum(engine.evaluate_positions(positions) - cp_after, 0)


def _bootstrap_change(before: IntArray, after: Array, clusters: Clusters) -> Change:
    """Return the means of `before`, `after` and their difference, resampling `clusters`."""
    before = before.astype(float)
    after = after.astype(float)
    return Change(*(bootstrap_mean(values, clusters) for values in (before, after, after - before)))


def _build_card(start: Model, split: Split, settings: dict[str, object]) -> Card:
    """Return the card of `start`, extended with a reinforcement run on `split` with `settings`."""
    card = start.card
    (first, last) = compute_date_range(split, start)
    details = card.details | {"reinforced": [*card.details.get("reinforced", []), settings | {"data": split.label}]}
    recipe = f"{card.recipe.removesuffix(', reinforced')}, reinforced"
    return replace(card, recipe=recipe, first_date=first, last_date=last, details=details)

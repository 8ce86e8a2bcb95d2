"""The Monte Carlo p-value of a run: how often a schedule, replayed under the null model, has one as surprising.

Each replay is scanned as the real games were, which corrects for the search. Sampling stops once enough replays contain
such a run (Besag and Clifford). A rarer run is reached by importance sampling: each replay has one exponentially tilted
segment, and is weighted by the likelihood ratio over all segments that could have been chosen.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from halfmove.board.bits import mix_hash
from halfmove.odds.persistent_error import ERROR_BLOCK_GAMES
from halfmove.odds.runs.scan_statistic import TILT_COUNT, TILT_FACTORS, TILTS
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.runtime.jit import allocating_kernel, inline

_TIE_TOLERANCE = 1e-7  # the same run, summed in another order, must count
# Gauss-Hermite nodes: for form or the rating's error alone, and for each of the two
_NODE_COUNT = 15
_JOINT_NODE_COUNT = 9
_MAX_SHIFT = 3.5  # standard deviations
_MAX_STATISTIC = 300.0  # its exponential must not overflow a float
_MAX_RELATIVE_ERROR = 0.6
_MIN_REPLAYS = 300


@dataclass(frozen=True)
class Rarity:
    """A Monte Carlo p-value.

    Attributes:
        p: The probability, which is never 0.
        error: The standard error of `p` due to simulation.
        method: "simulation", "importance sampling", or "bound" if `p` is only an upper bound.
    """

    p: float
    error: float
    method: Literal["simulation", "importance sampling", "bound"]


class SimulationBudget(NamedTuple):
    """The stopping limits of a Monte Carlo estimate."""

    target_hits: int  # plain replays stop at this many runs found
    max_replays: int  # for each sampling method
    max_games: int  # replayed games for each sampling method, unless that leaves too few replays


class RandomEffect(NamedTuple):
    """A discretised change of strength shared by consecutive games: a day's form, or a block's rating error."""

    start_mask: BoolArray  # [game]: whether the effect is resampled at this game
    levels: FloatArray  # in standard deviations
    weights: FloatArray  # [level]


class ReplayModel(NamedTuple):
    """The null distribution of a schedule's outcomes, conditional on two random effects."""

    thresholds: FloatArray  # [game, level of form, level of error, 2]: the chances of a win, and of a win or a draw
    form: RandomEffect
    error: RandomEffect


def build_replay_model(
    probabilities: FloatArray, days: IntArray, form_loading: float, error_loading: float
) -> ReplayModel:
    """Build an ordered probit model of games played on `days`, with marginal `probabilities` [game, outcome].

    `form_loading` and `error_loading` are the latent variable's correlations with the two random effects. They
    correlate games without changing any single game's probabilities.
    """

    def build_effect(start_mask: BoolArray, loading: float) -> RandomEffect:
        node_count = 1 if not loading else _JOINT_NODE_COUNT if form_loading and error_loading else _NODE_COUNT
        return RandomEffect(start_mask, *_compute_hermite_nodes(node_count))

    day_effect = build_effect(np.r_[True, days[1:] != days[:-1]], form_loading)
    block_effect = build_effect(np.arange(len(days)) % ERROR_BLOCK_GAMES == 0, error_loading)
    thresholds = probabilities.cumsum(axis=1)[:, None, None, :2].clip(0, 1)
    if form_loading or error_loading:
        shifts = np.add.outer(form_loading * day_effect.levels, error_loading * block_effect.levels)[..., None]
        thresholds = ndtr((ndtri(thresholds) + shifts) / math.sqrt(1 - form_loading**2 - error_loading**2))
    return ReplayModel(np.ascontiguousarray(thresholds), day_effect, block_effect)


@cache
def _compute_hermite_nodes(node_count: int) -> tuple[FloatArray, FloatArray]:
    """Return `node_count` Gauss-Hermite nodes for the standard normal, and weights that sum to 1."""
    levels, weights = np.polynomial.hermite_e.hermegauss(node_count)
    return levels, weights / weights.sum()


def estimate_rarity(
    statistic: float, log_ratios: FloatArray, replay_model: ReplayModel, budget: SimulationBudget, seed: int
) -> Rarity:
    """Estimate the probability under `replay_model` that the scan statistic reaches `statistic`.

    `log_ratios` comes from `compute_log_likelihood_ratios`. `budget` limits the replays, which `seed` determines.
    """
    if statistic <= 0:
        return Rarity(1.0, 0.0, "simulation")
    max_replays = max(_MIN_REPLAYS, min(budget.max_replays, budget.max_games // len(log_ratios)))
    hits, replay_count = _count_hits(
        log_ratios, replay_model, statistic - _TIE_TOLERANCE, budget.target_hits, max_replays, seed
    )
    p = hits / replay_count if hits == budget.target_hits else (hits + 1) / (replay_count + 1)
    direct_estimate = Rarity(p, math.sqrt(p * (1 - p) / replay_count), "simulation" if hits else "bound")
    if hits == budget.target_hits:
        return direct_estimate
    # Where even tilted replays seldom reach the run, a lesser run's chance is an upper bound.
    for target in min(statistic, _MAX_STATISTIC) * np.array([1, 0.6, 0.3]):
        weights = np.zeros(max_replays)
        _fill_importance_weights(
            np.exp(log_ratios),
            replay_model,
            _build_proposal(target, log_ratios, replay_model),
            target - _TIE_TOLERANCE,
            seed + 1,
            weights,
        )
        mean = float(weights.mean())
        if not mean:
            continue
        relative_error = float((weights / mean).std()) / math.sqrt(max_replays)
        if hits and relative_error >= direct_estimate.error / direct_estimate.p:
            break
        if relative_error <= _MAX_RELATIVE_ERROR:
            return Rarity(
                min(mean, 1.0), mean * relative_error, "importance sampling" if target == statistic else "bound"
            )
    return direct_estimate


class _Proposal(NamedTuple):
    """The importance distribution: a segment with a uniform start and tilt, and a geometric length."""

    continue_probabilities: FloatArray  # [tilt]
    form_factors: FloatArray  # [day, level, tilt]: each level's likelihood ratio on a day that the segment overlaps
    error_factors: FloatArray  # [block, level, tilt]: the same for each block of games


def _build_proposal(statistic: float, log_ratios: FloatArray, replay_model: ReplayModel) -> _Proposal:
    """Return a proposal for `replay_model` with segments long enough for `log_ratios` to sum to `statistic`.

    The choice affects only the variance of the estimate, not its expectation.
    """
    thresholds, form, error = replay_model
    marginal_probabilities = np.diff(
        np.einsum("gfec,f,e->gc", thresholds, form.weights, error.weights), axis=1, prepend=0, append=1
    )
    drift_per_game = np.einsum("go,got->t", marginal_probabilities, np.exp(log_ratios) * log_ratios) / len(log_ratios)
    lengths = (statistic / drift_per_game.clip(1e-9)).clip(2, 4 * len(log_ratios))
    half_points = thresholds.sum(axis=3).mean(axis=0)  # [level of form, level of error]

    def compute_factors(effect: RandomEffect, level_scores: FloatArray) -> FloatArray:
        sensitivity = level_scores @ (effect.weights * effect.levels)
        games = np.minimum(np.diff(np.flatnonzero(effect.start_mask), append=len(log_ratios))[:, None], lengths)
        shifts = (sensitivity * TILTS.clip(0, 1) * games).clip(0, _MAX_SHIFT)  # [day or spell, tilt]
        likelihood_ratios = np.exp(shifts[:, None] * effect.levels[:, None])
        return likelihood_ratios / np.einsum("dlt,l->dt", likelihood_ratios, effect.weights)[:, None]

    form_scores = half_points @ error.weights
    error_scores = form.weights @ half_points
    return _Proposal(1 - 1 / lengths, compute_factors(form, form_scores), compute_factors(error, error_scores))


@inline
def _draw_uniform(key: int, counter: int) -> float:
    """Return a uniform variate in [0, 1) determined by `key` and `counter`."""
    return float((mix_hash(key, counter) >> 11) & (2**53 - 1)) / 2.0**53


@inline
def _draw_level(weights: FloatArray, factors: FloatArray, is_tilted: bool, uniform: float) -> int:
    """Return the level that the variate `uniform` selects under `weights`, times `factors` if `is_tilted`."""
    for level in range(len(weights) - 1):
        uniform -= weights[level] * (factors[level] if is_tilted else 1.0)
        if uniform < 0:
            return level
    return len(weights) - 1


@allocating_kernel
def _count_hits(
    log_ratios: FloatArray, replay_model: ReplayModel, statistic: float, target_hits: int, max_replays: int, seed: int
) -> tuple[int, int]:
    """Return how many replays have a run whose `log_ratios` sum to `statistic`, and how many were run.

    Replays are drawn from `replay_model` with `seed`, and stop at `target_hits` or `max_replays`.
    """
    thresholds, form, error = replay_model
    totals = np.zeros(TILT_COUNT)
    hits = 0
    form_level = 0
    error_level = 0
    for replay_count in range(1, max_replays + 1):
        key = mix_hash(mix_hash(seed, 0), replay_count)
        totals[:] = 0.0
        for game in range(len(log_ratios)):
            if form.start_mask[game]:
                form_level = _draw_level(form.weights, form.weights, False, _draw_uniform(key, -1 - game))
            if error.start_mask[game]:
                error_level = _draw_level(
                    error.weights, error.weights, False, _draw_uniform(key, -1 - len(log_ratios) - game)
                )
            uniform = _draw_uniform(key, game)
            outcome = int(uniform >= thresholds[game, form_level, error_level, 0])
            outcome += int(uniform >= thresholds[game, form_level, error_level, 1])
            is_hit = False
            for tilt in range(TILT_COUNT):
                total = totals[tilt] + log_ratios[game, outcome, tilt]
                totals[tilt] = total * (total > 0)
                is_hit |= total >= statistic
            if is_hit:
                hits += 1
                break
        if hits == target_hits:
            return hits, replay_count
    return hits, max_replays


@allocating_kernel
def _fill_importance_weights(
    ratios: FloatArray, replay_model: ReplayModel, proposal: _Proposal, statistic: float, seed: int, out: FloatArray
) -> None:
    """Write each replay's importance weight to `out`, or 0 if no run in it reaches `statistic`.

    Replays of `replay_model` are drawn from `proposal` with `seed`. `ratios` is the likelihood ratios [game, outcome,
    tilt].
    """
    thresholds, form, error = replay_model
    continue_probabilities, form_factors, error_factors = proposal
    game_count = len(ratios)
    target_ratio = math.exp(statistic)
    products = np.ones(TILT_COUNT)
    open_segments = np.zeros(TILT_COUNT)
    days = np.cumsum(form.start_mask) - 1
    blocks = np.cumsum(error.start_mask) - 1
    form_level = 0
    error_level = 0
    for replay_index in range(len(out)):
        key = mix_hash(mix_hash(seed, 0), replay_index)
        sampled_tilt = int(_draw_uniform(key, game_count + 2) * TILT_COUNT)
        first = int(_draw_uniform(key, game_count) * game_count)
        last = min(
            game_count - 1,
            first
            + int(math.log1p(-_draw_uniform(key, game_count + 1)) / math.log(continue_probabilities[sampled_tilt])),
        )
        products[:] = 1.0
        open_segments[:] = 0.0
        ended_segments = 0.0
        is_hit = False
        for game in range(game_count):
            day = days[game]
            block = blocks[game]
            new_day = form.start_mask[game]
            new_block = error.start_mask[game]
            if new_day:
                is_tilted = days[first] <= day <= days[last]
                uniform = _draw_uniform(key, -1 - game)
                form_level = _draw_level(form.weights, form_factors[day, :, sampled_tilt], is_tilted, uniform)
            if new_block:
                is_tilted = blocks[first] <= block <= blocks[last]
                uniform = _draw_uniform(key, -1 - game_count - game)
                error_level = _draw_level(error.weights, error_factors[block, :, sampled_tilt], is_tilted, uniform)
            win = thresholds[game, form_level, error_level, 0]
            no_loss = thresholds[game, form_level, error_level, 1]
            draw = no_loss - win
            loss = 1 - no_loss
            factor = TILT_FACTORS[1, sampled_tilt] if first <= game <= last else 1.0
            uniform = _draw_uniform(key, game) * (win + (draw + loss * factor) * factor)
            outcome = int(uniform >= win) + int(uniform >= win + draw * factor)
            for tilt in range(TILT_COUNT):
                product = products[tilt] * ratios[game, outcome, tilt]
                products[tilt] = max(product, 1.0)
                is_hit |= product >= target_ratio
                # The likelihood ratios of all segments that cover this game, summed over their starts.
                form_factor = form_factors[day, form_level, tilt]
                error_factor = error_factors[block, error_level, tilt]
                previous_sum = open_segments[tilt]
                ended_segments += previous_sum * (1 - continue_probabilities[tilt])
                resampling_factor = (form_factor if new_day else 1.0) * (error_factor if new_block else 1.0)
                covering = form_factor * error_factor + previous_sum * continue_probabilities[tilt] * resampling_factor
                normaliser = win + draw * TILT_FACTORS[1, tilt] + loss * TILT_FACTORS[2, tilt]
                open_segments[tilt] = covering * TILT_FACTORS[outcome, tilt] / normaliser
        out[replay_index] = game_count * TILT_COUNT / (ended_segments + open_segments.sum()) if is_hit else 0.0

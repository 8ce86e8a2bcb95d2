"""Everything about a simulated game that precedes its moves: strengths, result, ratings, opening and ending."""

import math
from typing import Any, NamedTuple

import numpy as np

from halfmove.board.bits import mix_hash
from halfmove.board.position import BLACK, WHITE
from halfmove.formats.schema import BLACK_WINS, DRAW, WHITE_WINS
from halfmove.rating.glicko import Glicko, apply_game, apply_idle_days, compute_rating_diff
from halfmove.runtime.arrays import IntArray, RecordArray
from halfmove.runtime.jit import inner
from halfmove.simulation.openings import choose_opening
from halfmove.simulation.population import BLITZ, BULLET, Player
from halfmove.simulation.random_numbers import hash_to_normal, sample_integer, sample_normal, sample_uniform
from halfmove.stats.davidson import compute_probabilities

_compute_probabilities = inner(compute_probabilities)

SECONDS_PER_DAY = 86_400
MIN_PLIES = 20
MAX_PLIES = 160
NO_LOSER = -1
_TILT_SECONDS = 3600
_DRIFT_PERIOD_SECONDS = 30 * SECONDS_PER_DAY

type Header = Any  # one record of HEADER_DTYPE
HEADER_DTYPE = np.dtype(
    [
        *((name, np.int64) for name in ("number", "started_at", "arena")),  # arena is 0 outside one
        *((name, np.int64) for name in ("speed", "base", "increment", "outcome", "opening")),
        ("max_plies", np.int64),  # a mate or a resignation may come sooner
        ("probability", np.float64, (3,)),  # by outcome; the arrays below are by colour
        *((name, np.float64, (2,)) for name in ("skill", "form", "tilt", "deviation")),
        ("player", np.int32, (2,)),
        ("elo", np.int16, (2,)),
        ("rating_diff", np.int16, (2,)),
        ("berserk", np.uint8, (2,)),
        ("on_time", np.bool_),
    ],
    align=True,
)


class ResultModel(NamedTuple):
    """The settings of a League that decide results, in a form that a kernel takes."""

    drift: float
    speed_correlation: float
    form: float
    tilt: float
    s: float
    k: float
    white_edge: float


@inner
def get_losing_side(game: Header) -> int:
    """Return the colour that loses `game`, or NO_LOSER for a draw."""
    return NO_LOSER if game.outcome == DRAW else BLACK if game.outcome == WHITE_WINS else WHITE


@inner
def simulate_header(game: Header, players: RecordArray, model: ResultModel, rng_state: IntArray) -> None:
    """Fill in `game`, whose players, start and time control are set, and update both `players` in place.

    The result follows `model`, and random numbers come from `rng_state`.
    """
    white = players[game.player[WHITE]]
    black = players[game.player[BLACK]]
    for side in range(2):
        _update_before_game(game, side, players[game.player[side]], model, rng_state)
    _sample_result(game, model, rng_state)
    game.opening = choose_opening(white, black, rng_state)
    _sample_ending(game, players, rng_state)
    pre_game_ratings = (_get_current_rating(white, game), _get_current_rating(black, game))
    for side in range(2):
        _update_after_game(game, side, players[game.player[side]], pre_game_ratings[side], pre_game_ratings[1 - side])


@inner
def _update_before_game(game: Header, side: int, player: Player, model: ResultModel, rng_state: IntArray) -> None:
    """Drift the skill of `player` by `model` and `rng_state`, and set the strength terms of `side` in `game`."""
    step = model.drift * math.sqrt((game.started_at - player.played_at) / _DRIFT_PERIOD_SECONDS)
    shared_noise = sample_normal(rng_state)
    blitz_noise = sample_normal(rng_state)
    player.skill[BULLET] += step * shared_noise
    player.skill[BLITZ] += step * (
        model.speed_correlation * shared_noise + math.sqrt(1 - model.speed_correlation**2) * blitz_noise
    )
    game.skill[side] = player.skill[game.speed]
    game.form[side] = model.form * hash_to_normal(mix_hash(~player.key, game.started_at // SECONDS_PER_DAY))
    game.tilt[side] = model.tilt if game.started_at < player.tilted_until else 0.0
    game.berserk[side] = game.arena > 0 and sample_uniform(rng_state) < player.berserk


@inner
def _sample_result(game: Header, model: ResultModel, rng_state: IntArray) -> None:
    """Set the outcome probabilities of `game` by `model`, and sample its outcome with `rng_state`."""
    gap = _compute_strength(game, WHITE) - _compute_strength(game, BLACK) + model.white_edge
    win, draw, loss = _compute_probabilities(math.exp(math.log(10) * gap / model.s), model.k)
    game.probability[WHITE_WINS] = win
    game.probability[DRAW] = draw
    game.probability[BLACK_WINS] = loss
    sample = sample_uniform(rng_state)
    game.outcome = WHITE_WINS if sample < win else DRAW if sample < win + draw else BLACK_WINS


@inner
def _compute_strength(game: Header, side: int) -> float:
    """Return skill plus form minus tilt for `side` in `game`, in rating points."""
    return game.skill[side] + game.form[side] - game.tilt[side]


@inner
def _sample_ending(game: Header, players: RecordArray, rng_state: IntArray) -> None:
    """Sample with `rng_state` the maximum length of `game`, and whether its loser among `players` loses on time."""
    loser = get_losing_side(game)
    flag_odds = 0.0
    if loser != NO_LOSER:
        flag_odds = (0.7 if game.speed == BULLET else 0.3) * (0.5 if game.increment else 1.0)
        flag_odds *= players[game.player[loser]].pace ** 2 * (2.0 if game.berserk[loser] else 1.0)
    game.on_time = sample_uniform(rng_state) * (1 + flag_odds) < flag_odds
    min_plies = 2 * MIN_PLIES if game.on_time or loser == NO_LOSER else MIN_PLIES
    game.max_plies = (
        min_plies
        + sample_integer(rng_state, (MAX_PLIES - 2 * MIN_PLIES) // 2)
        + sample_integer(rng_state, MAX_PLIES // 3)
    )
    if loser != NO_LOSER and game.max_plies % 2 != loser:  # the loser is to move at the end
        game.max_plies += 1


@inner
def _get_current_rating(player: Player, game: Header) -> Glicko:
    """Return the Glicko-2 rating of `player` at the speed of `game`, aged to its start."""
    stored = Glicko(player.rating[game.speed], player.deviation[game.speed], player.volatility[game.speed])
    return apply_idle_days(stored, (game.started_at - player.rated_at[game.speed]) / SECONDS_PER_DAY)


@inner
def _update_after_game(
    game: Header, side: int, player: Player, pre_game_rating: Glicko, opponent_rating: Glicko
) -> None:
    """Write the rating of `side` into `game`, and update `player` from `pre_game_rating` and `opponent_rating`."""
    has_lost = get_losing_side(game) == side
    post_game_rating = apply_game(
        pre_game_rating, opponent_rating, 0.5 if game.outcome == DRAW else 0.0 if has_lost else 1.0
    )
    game.elo[side] = int(pre_game_rating.rating)
    game.deviation[side] = pre_game_rating.deviation
    game.rating_diff[side] = compute_rating_diff(pre_game_rating.rating, post_game_rating.rating)
    player.rating[game.speed], player.deviation[game.speed], player.volatility[game.speed] = post_game_rating
    player.rated_at[game.speed] = player.played_at = game.started_at
    player.tilted_until = game.started_at + _TILT_SECONDS if has_lost else 0
    # Assume both clocks are used up, so the schedule does not depend on the moves, which are optional.
    player.free_at = game.started_at + 2 * game.base + game.max_plies * game.increment

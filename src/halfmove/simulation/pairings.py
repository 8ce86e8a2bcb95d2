"""Pairing and scheduling. A league is a series of sessions, each a few rounds among the players online."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from halfmove.board.position import BLACK, WHITE
from halfmove.runtime.arrays import FloatArray, IntArray, RecordArray
from halfmove.runtime.jit import inner, kernel
from halfmove.simulation.headers import HEADER_DTYPE, SECONDS_PER_DAY, ResultModel, simulate_header
from halfmove.simulation.league import League
from halfmove.simulation.population import BLITZ, BULLET
from halfmove.simulation.random_numbers import sample_integer, sample_normal, sample_uniform

_TIME_CONTROLS = (  # speed, base, increment; a popular one is listed more than once
    *[(BULLET, 60, 0)] * 3,
    (BULLET, 120, 1),
    *[(BLITZ, 180, 0)] * 3,
    (BLITZ, 180, 2),
    (BLITZ, 300, 0),
    (BLITZ, 300, 3),
)
_MIN_SESSION_PLAYERS = 16
_MAX_SESSION_PLAYERS = 32
_MIN_ROUNDS = 4
_MAX_ROUNDS = 12
_MAX_SESSION_GAMES = _MAX_ROUNDS * _MAX_SESSION_PLAYERS // 2
_ATTEMPTS_PER_PLAYER = 30
_ARENA_PROBABILITY = 0.15
_LEAVE_PROBABILITY = 0.1  # per player, after each round
# rating points added before pairing
_POOL_NOISE = 100.0
_ARENA_NOISE = 300.0
# seconds
_MIN_PAUSE_SECONDS = 5
_MAX_PAUSE_SECONDS = 45
_MAX_SESSION_SECONDS = 4 * 3600


class _ScheduleState(NamedTuple):
    """The size of the league, and running counts of what has been scheduled."""

    game_count: int
    duration_seconds: int  # over which the starts of sessions are spread
    counts: IntArray  # indexed by _GAME_COUNTER, _SESSION_COUNTER and _ARENA_COUNTER


_GAME_COUNTER, _SESSION_COUNTER, _ARENA_COUNTER = range(3)


class _PairingBuffers(NamedTuple):
    """Scratch arrays for the players of one session."""

    player_ids: IntArray  # the players present
    sort_keys: FloatArray  # their noisy ratings, while pairing


def iter_header_batches(league: League, players: RecordArray, batch_size: int) -> Iterator[RecordArray]:
    """Yield the headers of `league` in batches of about `batch_size`, updating `players` in place."""
    model = ResultModel(*(getattr(league, name) for name in ResultModel._fields))
    state = _ScheduleState(league.games, league.days * SECONDS_PER_DAY - _MAX_SESSION_SECONDS, np.zeros(3, np.int64))
    buffers = _PairingBuffers(np.zeros(_MAX_SESSION_PLAYERS, np.int64), np.zeros(_MAX_SESSION_PLAYERS))
    rng_state = np.random.default_rng([league.seed, 1]).integers(2**63, size=1)
    while (remaining_count := league.games - state.counts[_GAME_COUNTER]) > 0:
        games = np.zeros(min(remaining_count, batch_size + _MAX_SESSION_GAMES), HEADER_DTYPE)
        yield games[: _simulate_sessions(games, batch_size, players, buffers, state, model, rng_state)]


@kernel
def _simulate_sessions(
    games: RecordArray,
    min_game_count: int,
    players: RecordArray,
    buffers: _PairingBuffers,
    state: _ScheduleState,
    model: ResultModel,
    rng_state: IntArray,
) -> int:
    """Write complete sessions into `games` until it has `min_game_count` or is full, and return the count.

    Results follow `model`. `players`, `state` and `rng_state` are updated in place, and `buffers` is scratch.
    """
    game_count = 0
    counts = state.counts
    while game_count < min(min_game_count, len(games)):
        counts[_SESSION_COUNTER] += 1
        start_seconds = int(state.duration_seconds * (counts[_GAME_COUNTER] / state.game_count))
        speed, base, increment = _TIME_CONTROLS[sample_integer(rng_state, len(_TIME_CONTROLS))]
        is_arena = sample_uniform(rng_state) < _ARENA_PROBABILITY
        counts[_ARENA_COUNTER] += is_arena
        player_count = _sample_session_players(
            players, buffers.player_ids, counts[_SESSION_COUNTER], start_seconds, speed, rng_state
        )
        for _ in range(_MIN_ROUNDS + sample_integer(rng_state, _MAX_ROUNDS - _MIN_ROUNDS + 1)):
            _sort_by_noisy_rating(
                players, buffers, player_count, speed, _ARENA_NOISE if is_arena else _POOL_NOISE, rng_state
            )
            bye = sample_integer(rng_state, player_count // 2 + 1) if player_count % 2 else player_count
            for board in range(min(player_count // 2, len(games) - game_count)):
                game = games[game_count]
                slot = 2 * board + (board >= bye)
                swap = sample_integer(rng_state, 2)
                white = buffers.player_ids[slot + swap]
                black = buffers.player_ids[slot + 1 - swap]
                game.player[WHITE] = white
                game.player[BLACK] = black
                game.number = counts[_GAME_COUNTER]
                game.arena = counts[_ARENA_COUNTER] * is_arena
                game.speed = speed
                game.base = base
                game.increment = increment
                pause = _MIN_PAUSE_SECONDS + sample_integer(rng_state, _MAX_PAUSE_SECONDS - _MIN_PAUSE_SECONDS)
                game.started_at = max(start_seconds, players[white].free_at, players[black].free_at) + pause
                simulate_header(game, players, model, rng_state)
                game_count += 1
                counts[_GAME_COUNTER] += 1
            player_count = _remove_departing_players(buffers.player_ids, player_count, rng_state)
    return game_count


@inner
def _sample_session_players(
    players: RecordArray, player_ids: IntArray, session: int, start_seconds: int, speed: int, rng_state: IntArray
) -> int:
    """Fill `player_ids` for `session` from the `players` free at `start_seconds`, and return the count.

    They are sampled with `rng_state`, weighted by their activity at `speed`. If fewer than two are found, any player is
    taken, and starts when their other games are over.
    """
    target_count = _MIN_SESSION_PLAYERS + sample_integer(rng_state, _MAX_SESSION_PLAYERS - _MIN_SESSION_PLAYERS + 1)
    player_count = 0
    remaining_attempts = _ATTEMPTS_PER_PLAYER * min(target_count, len(players))
    while player_count < target_count and (remaining_attempts > 0 or player_count < 2):
        player_id = sample_integer(rng_state, len(players))
        player = players[player_id]
        is_accepted = sample_uniform(rng_state) < player.activity_weight[speed] and player.free_at <= start_seconds
        if player.session != session and (is_accepted or remaining_attempts <= 0):
            player_ids[player_count] = player_id
            player.session = session
            player_count += 1
        remaining_attempts -= 1
    return player_count


@inner
def _sort_by_noisy_rating(
    players: RecordArray, buffers: _PairingBuffers, player_count: int, speed: int, noise: float, rng_state: IntArray
) -> None:
    """Sort the first `player_count` ids in `buffers` by the rating of `players` at `speed`, plus noise.

    `noise` is the standard deviation, sampled with `rng_state`. Insertion sort avoids allocating in a kernel.
    """
    for slot in range(player_count):
        player = buffers.player_ids[slot]
        index = slot
        sort_key = players[player].rating[speed] + noise * sample_normal(rng_state)
        while index > 0 and buffers.sort_keys[index - 1] > sort_key:
            buffers.player_ids[index], buffers.sort_keys[index] = (
                buffers.player_ids[index - 1],
                buffers.sort_keys[index - 1],
            )
            index -= 1
        buffers.player_ids[index] = player
        buffers.sort_keys[index] = sort_key


@inner
def _remove_departing_players(player_ids: IntArray, player_count: int, rng_state: IntArray) -> int:
    """Drop some of the first `player_count` `player_ids` at random by `rng_state`, and return how many remain."""
    remaining_count = 0
    for slot in range(player_count):
        if sample_uniform(rng_state) >= _LEAVE_PROBABILITY:
            player_ids[remaining_count] = player_ids[slot]
            remaining_count += 1
    return remaining_count

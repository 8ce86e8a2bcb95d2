"""Moves and clocks for games whose headers are already decided."""

import math
from typing import NamedTuple

import numpy as np

from halfmove.board.aliases import MoveArray
from halfmove.board.bits import mix_hash
from halfmove.board.moves import MAX_MOVES
from halfmove.board.position import NULL_MOVE, START_POSITION, get_move_target, play_move
from halfmove.runtime.arrays import FloatArray, IntArray, RecordArray, compute_offsets
from halfmove.runtime.jit import inner, kernel
from halfmove.simulation.headers import MIN_PLIES, NO_LOSER, Header, get_losing_side
from halfmove.simulation.openings import build_book_moves
from halfmove.simulation.policy import MoveBuffers, choose_move, compute_material_balance, is_automatic_draw
from halfmove.simulation.population import MEAN_SKILL, SKILL_STANDARD_DEVIATION, Player
from halfmove.simulation.random_numbers import sample_normal, sample_uniform

# probabilities per move
_ERROR_RATE = 0.06
_LOSER_ERROR_RATE = 0.2
_MAX_FORCED_ERROR_RATE = 0.55
# at this deficit, the loser resigns with this probability per move
_RESIGN_DEFICIT_PAWNS = 7
_RESIGN_PROBABILITY = 0.08
_OPENING_PLIES = 16
_BUDGETED_MOVE_COUNT = 28.0  # at a pace of 1, the clock is divided as if this many moves were left
_LOG_THINK_TIME_SIGMA = 0.7  # standard deviation of the logarithm of the think time
_MAX_CLOCK_SHARE = 0.8
_RECAPTURE_PREMOVE_FACTOR = 3.0  # times as likely as another premove


class Movetext(NamedTuple):
    """The concatenated moves of some games, and the clock in seconds after each move."""

    moves: MoveArray
    clocks: FloatArray
    offsets: IntArray  # game g has moves[offsets[g]:offsets[g + 1]]


def generate_movetext(games: RecordArray, players: RecordArray) -> Movetext:
    """Generate moves and clocks for the headers in `games`, without changing `players`.

    Each game has its own random state, so the league's state is unaffected.
    """
    offsets = compute_offsets(games["max_plies"])  # an upper bound; the kernel compacts the games
    movetext = Movetext(np.empty(offsets[-1], np.uint16), np.empty(offsets[-1], np.float32), offsets)
    candidates = MoveBuffers(np.empty(MAX_MOVES, np.int64), np.empty(MAX_MOVES))
    _play_games(games, players, build_book_moves(), movetext, candidates, np.zeros(1, np.int64))
    return Movetext(movetext.moves[: offsets[-1]], movetext.clocks[: offsets[-1]], offsets)


@kernel
def _play_games(
    games: RecordArray,
    players: RecordArray,
    book: MoveArray,
    movetext: Movetext,
    candidates: MoveBuffers,
    rng_state: IntArray,
) -> None:
    """Fill `movetext` for `games` among `players`, opening from `book`. `candidates` and `rng_state` are scratch."""
    for index in range(len(games)):
        game = games[index]
        start_offset = movetext.offsets[index]
        rng_state[0] = mix_hash(mix_hash(players[game.player[0]].key, game.started_at), game.number)
        end_offset = start_offset + _play_game(
            game, players, book[game.opening], movetext.moves[start_offset:], candidates, rng_state
        )
        for side in range(2):
            simulate_clock(
                game,
                side,
                players[game.player[side]],
                movetext.moves[start_offset:end_offset],
                movetext.clocks[start_offset:end_offset],
                rng_state,
            )
        movetext.offsets[index + 1] = end_offset


@inner
def _play_game(
    game: Header,
    players: RecordArray,
    book_line: MoveArray,
    moves: MoveArray,
    candidates: MoveBuffers,
    rng_state: IntArray,
) -> int:
    """Fill `moves` for `game` among `players`, starting with `book_line`, and return the ply count.

    A decisive game ends with the loser to move. `candidates` is scratch, and `rng_state` is advanced.
    """
    position = START_POSITION
    loser = get_losing_side(game)
    in_book = True
    for ply in range(game.max_plies):
        side = position.turn
        material_balance = compute_material_balance(position)
        may_resign = (
            side == loser and material_balance <= -_RESIGN_DEFICIT_PAWNS and ply >= MIN_PLIES and not game.on_time
        )
        if is_automatic_draw(position) or (may_resign and sample_uniform(rng_state) < _RESIGN_PROBABILITY):
            return ply
        in_book = in_book and book_line[ply] != NULL_MOVE
        if in_book:
            move = book_line[ply]
        else:
            ignores_material = sample_uniform(rng_state) < _compute_error_probability(game, side, material_balance, ply)
            move = choose_move(position, game, players[game.player[side]], ignores_material, candidates, rng_state)
        if move == NULL_MOVE:
            return ply if loser in (NO_LOSER, side) else ply - 1
        moves[ply] = move
        position = play_move(position, move)
    return game.max_plies


@inner
def _compute_error_probability(game: Header, side: int, material_balance: int, ply: int) -> float:
    """Return the probability that `side` ignores material at `ply` of `game`, when `material_balance` pawns ahead.

    It steers the position towards the predetermined result, more strongly near the end.
    """
    loser = get_losing_side(game)
    base_rate = _LOSER_ERROR_RATE if side == loser and not game.on_time else _ERROR_RATE
    probability = base_rate * math.exp(-0.3 * (game.skill[side] - MEAN_SKILL) / SKILL_STANDARD_DEVIATION)
    if (side == loser and material_balance > -2) or (loser == NO_LOSER and material_balance > 0):
        return max(probability, _MAX_FORCED_ERROR_RATE * ply / game.max_plies)
    return probability


@inner
def compute_starting_clock(base: int, increment: int, berserk: bool) -> tuple[float, float]:
    """Return the initial clock and the increment in seconds, for the time control `base` + `increment`.

    `berserk` removes the increment, and halves the base unless that is less than 40 increments.
    """
    if not berserk:
        return float(base), float(increment)
    return (float(base) if base < 40 * increment else base / 2), 0.0


@inner
def simulate_clock(
    game: Header, side: int, player: Player, moves: MoveArray, clocks: FloatArray, rng_state: IntArray
) -> None:
    """Write into `clocks` the whole seconds that `player`, as `side` in `game`, has after each of their `moves`.

    The first move takes no time and earns no increment. Random numbers come from `rng_state`.
    """
    remaining_seconds, increment = compute_starting_clock(game.base, game.increment, game.berserk[side] != 0)
    will_flag = game.on_time and get_losing_side(game) == side
    clocks[side] = remaining_seconds
    for ply in range(side + 2, len(moves), 2):
        think_seconds = player.pace * (remaining_seconds / _BUDGETED_MOVE_COUNT + 0.7 * increment)
        if will_flag and ply >= _OPENING_PLIES:
            think_seconds = max(think_seconds, 1.3 * remaining_seconds / ((len(moves) - ply) // 2 + 0.5) + increment)
        think_seconds *= math.exp(_LOG_THINK_TIME_SIGMA * sample_normal(rng_state) - _LOG_THINK_TIME_SIGMA**2 / 2)
        if ply < _OPENING_PLIES:
            think_seconds /= player.opening_speed
        is_recapture = get_move_target(moves[ply]) == get_move_target(moves[ply - 1])
        if sample_uniform(rng_state) < player.premove * (_RECAPTURE_PREMOVE_FACTOR if is_recapture else 1.0):
            think_seconds = 0.0
        remaining_seconds += increment - min(think_seconds, _MAX_CLOCK_SHARE * remaining_seconds)
        clocks[ply] = math.floor(remaining_seconds + 0.5)

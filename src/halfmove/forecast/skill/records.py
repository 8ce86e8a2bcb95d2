"""Running statistics of each player: the session, residuals against expectation, other speeds and head-to-head."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.arrays import NO_PLAYER, POOL_COUNT, UNKNOWN_SPEED_POOL, GameArrays
from halfmove.games.player_games import get_account_id
from halfmove.games.sessions import is_same_session
from halfmove.rating.skill import is_no_show
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray, RecordArray
from halfmove.runtime.jit import inline, kernel
from halfmove.stats.shrinkage import compute_shrunk_mean

# A player's features before a game. Each `_habit` is a sum of residuals, shrunk toward 0 while games are few.
RECORD_DTYPE = np.dtype(
    [
        (name, np.float32)
        for name in (
            *("experience", "rest", "in_a_row", "session_score", "streak", "last_result", "last_surprise"),
            *("last_no_show", "no_shows", "draw_habit", "colour_habit", "favourite_habit", "game_length"),
            *("usual_rating", "peak_rating", "other_speed", "has_other_speed", "head_to_head", "drawn_together"),
        )
    ]
)
_PLAYER_STATE_DTYPE = np.dtype(
    [("day", np.float64), ("event", np.int32), ("round", np.int32)]
    + [
        (name, np.float32)
        for name in (
            *("games", "in_a_row", "session_score", "streak", "last_result", "last_surprise", "last_no_show"),
            *("no_shows", "draws", "draw_weight", "colour", "favourite", "weight", "length"),
            *("rating", "rating_sum", "rating_weight", "peak"),
        )
    ]
)
_PAIR_STATE_DTYPE = np.dtype([(name, np.float32) for name in ("surprise", "draws", "games")])
_SORT_BATCH_SIZE = 16_000_000
_NO_REMATCH = -1
_NO_PAIRS = np.zeros(0, np.int64)
_MINUTES_PER_DAY = 1440
_MAX_REST_DAYS = 100.0
_DRAW_DECAY = 0.998
_RATING_DECAY = 0.99
_TYPICAL_PLIES = 80.0
_DRAW_PRIOR = 4.0
_COLOUR_PRIOR = 300.0
_FAVOURITE_PRIOR = 100.0
_GAMES_PRIOR = 15.0
_PAIR_PRIOR = 20.0


class RecordState(NamedTuple):
    """The mutable statistics of every player, and of every pair that meets more than once."""

    player_states: RecordArray  # [pool, player]
    rematch_keys: IntArray  # from `find_rematches`
    pair_states: RecordArray  # the head-to-head statistics for each of `rematch_keys`


def create_record_state(player_total: int, rematch_keys: IntArray = _NO_PAIRS) -> RecordState:
    """Return zeroed statistics for `player_total` players and for the pairs in `rematch_keys`."""
    return RecordState(
        np.zeros((POOL_COUNT, player_total), _PLAYER_STATE_DTYPE),
        rematch_keys,
        np.zeros(len(rematch_keys), _PAIR_STATE_DTYPE),
    )


def find_rematches(history: pl.DataFrame) -> IntArray:
    """Return the ascending keys of the pairs of accounts that meet more than once in `history`.

    Statistics for every pair of a month would not fit in memory, and a pair that never meets again affects no forecast.
    """
    white, black = (get_account_id(history, side).cast(pl.Int64) for side in SIDES)
    key = pl.max_horizontal(white, black) * 2**32 + pl.min_horizontal(white, black)
    partition_count = 1 + len(history) // _SORT_BATCH_SIZE
    repeated_keys = []
    for partition in range(partition_count):
        games = history.lazy().filter(white != black, (white + black) % partition_count == partition)
        keys = np.sort(games.select(key).collect(engine="streaming").to_series().to_numpy())
        repeated_keys.append(np.unique(keys[1:][keys[1:] == keys[:-1]]))
    return np.sort(np.concatenate(repeated_keys))


def compute_pre_game_records(
    games: GameArrays, probabilities: FloatArray, requested_mask: BoolArray, state: RecordState
) -> RecordArray:
    """Return the [game, side] records before the `games` in `requested_mask`, updating `state` with all of them.

    Residuals are measured against the [game, outcome] `probabilities`.
    """
    out = np.zeros((int(requested_mask.sum()), 2), RECORD_DTYPE)
    _update_records(
        games,
        np.ascontiguousarray(probabilities),
        requested_mask,
        _find_pair_indices(games, state.rematch_keys),
        state,
        out,
    )
    return out


def _find_pair_indices(games: GameArrays, rematch_keys: IntArray) -> IntArray:
    """Return the index in `rematch_keys` of the players of each of `games`, or _NO_REMATCH."""
    keys = np.maximum(*games.players.T) * 2**32 + np.minimum(*games.players.T)
    pair_indices = np.full(len(keys), _NO_REMATCH)
    if len(rematch_keys):
        order = np.argsort(keys)  # a search in order stays in the processor's cache
        pair_indices[order] = np.searchsorted(rematch_keys, keys[order]).clip(max=len(rematch_keys) - 1)
        pair_indices[rematch_keys[pair_indices] != keys] = _NO_REMATCH
    return pair_indices


@kernel
def _update_records(
    games: GameArrays,
    probabilities: FloatArray,
    requested_mask: BoolArray,
    pair_indices: IntArray,
    state: RecordState,
    out: RecordArray,
) -> None:
    """Process `games` in order: write the records of those in `requested_mask` to `out`, then update `state`.

    `probabilities` are the expected outcomes, and `pair_indices` locate each game's head-to-head statistics.
    """
    row = 0
    for game in range(len(requested_mask)):
        expected_result = probabilities[game, 0] - probabilities[game, 2]
        draw_probability = probabilities[game, 1]
        result = games.result[game]
        for side in range(2):
            if games.players[game, side] == NO_PLAYER:
                continue
            player_state = state.player_states[games.pool[game], games.players[game, side]]
            sign = 1 - 2 * side
            rest_days = games.days[game] - player_state["day"]
            if not is_same_session(player_state["day"], player_state["event"], player_state["round"], games, game):
                player_state["in_a_row"] = player_state["session_score"] = player_state["streak"] = player_state[
                    "last_no_show"
                ] = 0
                player_state["last_result"] = player_state["last_surprise"] = 0
            if requested_mask[game]:
                _write_record(out[row, side], player_state, games.ratings[game, side], rest_days, games.timed[game])
                _write_other_speed_record(out[row, side], state.player_states, games, game, side)
            if not np.isnan(result):
                _add_result(
                    player_state, sign * result, sign * expected_result, draw_probability, sign, games.plies[game]
                )
            _add_rating(player_state, get_latest_rating(games, game, side))
            player_state["day"] = games.days[game]
            player_state["event"] = games.event[game]
            player_state["round"] = games.round[game]

        if pair_indices[game] != _NO_REMATCH:
            pair = state.pair_states[pair_indices[game]]
            sign = 1 if games.players[game, 0] < games.players[game, 1] else -1
            for side in range(2 * requested_mask[game]):
                residual_sum = sign * (1 - 2 * side) * pair["surprise"]
                out[row, side]["head_to_head"] = compute_shrunk_mean(residual_sum, pair["games"], _PAIR_PRIOR)
                out[row, side]["drawn_together"] = compute_shrunk_mean(pair["draws"], pair["games"], _PAIR_PRIOR)
            if not np.isnan(result):
                pair["surprise"] += sign * (result - expected_result)
                pair["draws"] += (result == 0) - draw_probability
                pair["games"] += 1
        row += requested_mask[game]


@inline
def get_latest_rating(games: GameArrays, game: int, side: int) -> float:
    """Return the rating of `side` after row `game` of `games` if it is known, or else the rating before it."""
    return games.ratings[game, side] if np.isnan(games.after[game, side]) else games.after[game, side]


@inline
def _write_record(record: Any, player_state: Any, rating: float, rest_days: float, has_start_time: bool) -> None:
    """Fill `record` from `player_state`, the pre-game `rating` and `rest_days`, rounded unless `has_start_time`."""
    record["experience"] = math.log1p(player_state["games"])
    # Without start times, a rest within a session would hold the length of the game being forecast.
    days = rest_days if player_state["games"] and 0 <= rest_days < _MAX_REST_DAYS else _MAX_REST_DAYS
    record["rest"] = math.log1p(
        _MINUTES_PER_DAY * (days if has_start_time else 0.0 if player_state["in_a_row"] else np.rint(days) + 0.1)
    )
    record["in_a_row"] = math.log1p(player_state["in_a_row"])
    record["session_score"] = player_state["session_score"]
    record["streak"] = player_state["streak"]
    record["last_no_show"] = player_state["last_no_show"]
    record["last_result"] = player_state["last_result"]
    record["last_surprise"] = player_state["last_surprise"]
    record["no_shows"] = compute_shrunk_mean(player_state["no_shows"], player_state["games"], _GAMES_PRIOR)
    record["game_length"] = compute_shrunk_mean(player_state["length"], player_state["games"], _GAMES_PRIOR)
    record["draw_habit"] = compute_shrunk_mean(player_state["draws"], player_state["draw_weight"], _DRAW_PRIOR)
    record["colour_habit"] = compute_shrunk_mean(player_state["colour"], player_state["weight"], _COLOUR_PRIOR)
    record["favourite_habit"] = compute_shrunk_mean(player_state["favourite"], player_state["weight"], _FAVOURITE_PRIOR)
    if player_state["rating_weight"] and not np.isnan(rating):
        record["usual_rating"] = player_state["rating_sum"] / player_state["rating_weight"] - rating
        record["peak_rating"] = player_state["peak"] - rating


@inline
def _write_other_speed_record(record: Any, player_states: RecordArray, games: GameArrays, game: int, side: int) -> None:
    """Write to `record` how much higher the player is rated at the adjacent speed that they play most.

    The player is `side` in row `game` of `games`, and `player_states` is [pool, player].
    """
    pool = games.pool[game]
    rating = games.ratings[game, side]
    max_weight = 0.0
    for other_pool in (pool - 1, pool + 1):
        if 0 <= other_pool < UNKNOWN_SPEED_POOL and pool < UNKNOWN_SPEED_POOL and not np.isnan(rating):
            player_state = player_states[other_pool, games.players[game, side]]
            if player_state["rating_weight"] > max_weight:
                max_weight = player_state["rating_weight"]
                record["other_speed"] = player_state["rating"] - rating
                record["has_other_speed"] = 1


@inline
def _add_result(
    player_state: Any, result: float, expected_result: float, draw_probability: float, colour_sign: int, plies: float
) -> None:
    """Update `player_state` with a game of `plies` plies, whose draw had `draw_probability`.

    `result` and `expected_result` are from the player's viewpoint, from -1 to 1. `colour_sign` is 1 for White and -1
    for Black.
    """
    residual = result - expected_result
    no_show = is_no_show(plies)
    player_state["games"] += 1
    player_state["in_a_row"] += 1
    player_state["session_score"] += result
    player_state["streak"] = result + (player_state["streak"] if player_state["streak"] * result > 0 else 0)
    player_state["last_result"] = result
    player_state["last_surprise"] = residual
    player_state["last_no_show"] = result * no_show
    player_state["no_shows"] += no_show and result < 0
    player_state["draws"] = _DRAW_DECAY * player_state["draws"] + (result == 0) - draw_probability
    player_state["draw_weight"] = _DRAW_DECAY * player_state["draw_weight"] + draw_probability * (1 - draw_probability)
    player_state["colour"] += colour_sign * residual
    player_state["favourite"] += 2 * expected_result * residual
    player_state["weight"] += 1 - draw_probability - expected_result**2
    if plies > 0:
        player_state["length"] += math.log(max(plies, _TYPICAL_PLIES / 4) / _TYPICAL_PLIES)


@inline
def _add_rating(player_state: Any, rating: float) -> None:
    """Update the latest, peak and moving average ratings in `player_state`, unless `rating` is NaN."""
    if not np.isnan(rating):
        player_state["rating"], player_state["peak"] = rating, max(player_state["peak"], rating)
        player_state["rating_sum"] = _RATING_DECAY * player_state["rating_sum"] + rating
        player_state["rating_weight"] = _RATING_DECAY * player_state["rating_weight"] + 1

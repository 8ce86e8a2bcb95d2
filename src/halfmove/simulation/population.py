"""The players of a league: their skills, first ratings and habits."""

from typing import Any

import numpy as np
import polars as pl
from scipy.linalg import hadamard
from scipy.special import expit

from halfmove.rating.glicko import NEW_PLAYER, RATING_FLOOR
from halfmove.runtime.arrays import RecordArray
from halfmove.simulation.league import MAX_STYLE_GROUPS, League

BULLET = 0
BLITZ = 1
LEAGUE_SPEEDS = ("bullet", "blitz")
MEAN_SKILL = 1650.0
SKILL_STANDARD_DEVIATION = 300.0
HABITS = ("pace", "opening_speed", "premove", "capture_taste", "pawn_taste", "check_taste", "berserk")

_NEW_ACCOUNT_SHARE = 0.1
_MAX_INITIAL_RATING = 3300.0
_ESTABLISHED_VOLATILITY = 0.06
_WITHIN_GROUP_SIGMA = 0.45  # standard deviation of a habit around its group's centre; centres are 2 apart

type Player = Any  # one record of PLAYER_DTYPE, which a kernel changes in place
_PER_SPEED_FIELDS = ("skill", "rating", "deviation", "volatility", "rated_at", "activity_weight")
PLAYER_DTYPE = np.dtype(
    [
        *((name, np.float64, (len(LEAGUE_SPEEDS),)) for name in _PER_SPEED_FIELDS),
        *((name, np.float32) for name in HABITS),
        ("group", np.int32),
        ("key", np.int64),  # seeds the repertoire and the daily form
        ("group_key", np.int64),
        ("session", np.int64),  # the last one joined
        ("played_at", np.int64),  # times are seconds since the league's start
        ("free_at", np.int64),
        ("tilted_until", np.int64),
    ],
    align=True,
)


def sample_population(league: League) -> RecordArray:
    """Return a record for each player of `league`, as on the first day."""
    players = np.zeros(league.players, PLAYER_DTYPE)
    rng = np.random.default_rng(league.seed)
    players["key"] = rng.integers(2**63, size=league.players)
    bullet, independent_noise = rng.standard_normal((2, league.players))
    blitz = league.speed_correlation * bullet + np.sqrt(1 - league.speed_correlation**2) * independent_noise
    players["skill"] = MEAN_SKILL + SKILL_STANDARD_DEVIATION * np.column_stack([bullet, blitz])
    activity = np.minimum(rng.lognormal(-1.2, 0.7, league.players), 1)
    bullet_share = rng.beta(3, 3, league.players)
    players["activity_weight"] = activity[:, None] * np.column_stack([bullet_share, 1 - bullet_share])
    _sample_ratings(players, league, rng)
    _sample_habits(players, league.style_groups, rng)
    return players


def _sample_ratings(players: RecordArray, league: League, rng: np.random.Generator) -> None:
    """Write initial Glicko-2 ratings into `players`, sampled with `rng` around their equilibrium in `league`."""
    # Glicko-2 has a curve of its own, so it settles where its slope at an even game matches the true curve's.
    equilibrium_rating = MEAN_SKILL + (players["skill"] - MEAN_SKILL) * 1600 / (league.s * (2 + league.k))
    deviation = rng.uniform(45, 65, equilibrium_rating.shape)
    rating = np.clip(rng.normal(equilibrium_rating, 0.8 * deviation), RATING_FLOOR, _MAX_INITIAL_RATING)
    is_new = rng.random((len(players), 1)) < _NEW_ACCOUNT_SHARE
    players["rating"] = np.where(is_new, NEW_PLAYER.rating, rating)
    players["deviation"] = np.where(is_new, NEW_PLAYER.deviation, deviation)
    players["volatility"] = np.where(is_new, NEW_PLAYER.volatility, _ESTABLISHED_VOLATILITY)


def _sample_habits(players: RecordArray, group_count: int, rng: np.random.Generator) -> None:
    """Write style groups and habits into `players`, sampled with `rng`. A `group_count` of 0 means no groups."""
    traits = rng.standard_normal((len(players), len(HABITS)), np.float32)
    if group_count:
        # The rows of a Hadamard matrix are equally far apart, so no two groups are alike by chance.
        centres = hadamard(MAX_STYLE_GROUPS, np.float32)[:group_count, 1:]
        players["group"] = rng.permutation(len(players)) % group_count
        players["group_key"] = rng.integers(2**63, size=group_count)[players["group"]]
        traits = (centres - centres.mean(axis=0))[players["group"]] + _WITHIN_GROUP_SIGMA * traits
    else:
        players["group_key"] = rng.integers(2**63, size=len(players))
    # The fourth column varies only with five groups or more, so it goes to the habit that shows least often.
    pace, captures, premove, berserk, opening_speed, pawns, checks = traits.T
    players["pace"] = np.exp(0.25 * pace)
    players["opening_speed"] = np.exp(1.1 + 0.45 * opening_speed)
    players["premove"] = expit(-2.2 + 0.8 * premove)
    players["capture_taste"] = 0.5 * captures
    players["pawn_taste"] = 0.15 * pawns
    players["check_taste"] = 0.4 * checks
    players["berserk"] = expit(-1.5 + 1.5 * berserk)


def generate_player_names(count: int) -> pl.Series:
    """Return `count` names, from "sim-0001" on."""
    numbers = pl.int_range(1, count + 1, eager=True).cast(pl.String)
    return ("sim-" + numbers.str.zfill(max(4, len(str(count))))).alias("name")


def describe_players(league: League) -> pl.DataFrame:
    """Return the true parameters of each player of `league` on the first day."""
    players = sample_population(league)
    activity = players["activity_weight"].sum(axis=1)
    columns: dict[str, Any] = {
        "name": generate_player_names(league.players),
        "style_group": pl.Series(players["group"]) if league.style_groups else pl.lit(None, pl.Int32),
        "new_account": pl.Series(players["deviation"][:, BLITZ] == NEW_PLAYER.deviation),
        "bullet_skill": pl.Series(players["skill"][:, BULLET]),
        "blitz_skill": pl.Series(players["skill"][:, BLITZ]),
        "activity": pl.Series(activity),
        "bullet_share": pl.Series(players["activity_weight"][:, BULLET] / activity),
        **{habit: pl.Series(players[habit]) for habit in HABITS},
    }
    return pl.select(**columns)

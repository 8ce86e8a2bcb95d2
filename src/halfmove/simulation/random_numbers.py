"""Random numbers inside kernels.

An `rng_state` is an array of one int64, so it can be kept between batches or reseeded for one game. A value that must
be the same on every access, such as a player's form on one day, is derived from a hash instead.
"""

import math

from halfmove.board.bits import mix_hash
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import inline, inner

_FRACTION_BITS = 52


@inline
def hash_to_uniform(hash_value: int) -> float:
    """Map `hash_value` to a uniform number strictly between 0 and 1."""
    return ((hash_value & ((1 << _FRACTION_BITS) - 1)) + 0.5) / (1 << _FRACTION_BITS)


@inner
def hash_to_normal(hash_value: int) -> float:
    """Map `hash_value` to a standard normal number, by the Box-Muller transform."""
    return math.sqrt(-2 * math.log(hash_to_uniform(hash_value))) * math.cos(
        math.tau * hash_to_uniform(mix_hash(hash_value, 1))
    )


@inline
def _advance_state(rng_state: IntArray) -> int:
    """Advance `rng_state` in place, and return its new value."""
    rng_state[0] = mix_hash(rng_state[0], 0)
    return rng_state[0]


@inner
def sample_uniform(rng_state: IntArray) -> float:
    """Return a uniform number strictly between 0 and 1, advancing `rng_state`."""
    return hash_to_uniform(_advance_state(rng_state))


@inner
def sample_normal(rng_state: IntArray) -> float:
    """Return a standard normal number, advancing `rng_state`."""
    return hash_to_normal(_advance_state(rng_state))


@inner
def sample_integer(rng_state: IntArray, limit: int) -> int:
    """Return a uniform integer from 0 to `limit` - 1, advancing `rng_state`."""
    return int(sample_uniform(rng_state) * limit)

"""Hash keys for batches of positions."""

import numpy as np

from halfmove.board.aliases import PositionArray
from halfmove.board.position import compute_position_key, read_position
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.jit import kernel


def compute_position_keys(positions: PositionArray) -> IntArray:
    """Return the 64-bit hash of each of `positions`, as in `MoveFacts.key`."""
    keys = np.empty(len(positions), np.int64)
    _fill_keys(np.ascontiguousarray(positions), keys)
    return keys


@kernel
def _fill_keys(positions: PositionArray, keys: IntArray) -> None:
    """Fill `keys` with the hash of each of `positions`."""
    for index in range(len(keys)):
        keys[index] = compute_position_key(read_position(positions[index]))

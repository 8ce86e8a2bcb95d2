"""Swiss pairings for many simulated runs at once, approximating the Dutch system.

Within a score group, the top half is paired with the bottom half. Rematches are avoided, an odd player floats down, and
the player with the lower colour balance gets White. Unlike in the Dutch system, colours never change the pairs.
"""

import numpy as np

from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.runtime.jit import inner, kernel


def pair_round(
    points: FloatArray, seeds: IntArray, have_met: BoolArray, simulated_opponents: IntArray, colour_balances: FloatArray
) -> tuple[IntArray, IntArray, IntArray]:
    """Return the White and Black players, [run, board], and the player with the bye, [run, 0 or 1].

    Args:
        points: The current scores, [run, player].
        seeds: The players to pair, strongest first.
        have_met: Whether two players met in a recorded round, [player, player].
        simulated_opponents: The opponents in simulated rounds, [run, round, player].
        colour_balances: The games with White minus those with Black, [run, player].
    """
    order = np.ascontiguousarray(seeds[np.argsort(-points[:, seeds], axis=1, kind="stable")])
    paired_count = len(seeds) - len(seeds) % 2
    _pair_runs(order, paired_count, points, have_met, simulated_opponents)
    first = order[:, 0:paired_count:2]
    second = order[:, 1:paired_count:2]
    balance_difference = np.take_along_axis(colour_balances, first, 1) - np.take_along_axis(colour_balances, second, 1)
    is_first_white = np.where(
        balance_difference == 0,
        (np.arange(paired_count // 2) + np.arange(len(order))[:, None]) % 2 == 0,
        balance_difference < 0,
    )
    return np.where(is_first_white, first, second), np.where(is_first_white, second, first), order[:, paired_count:]


@kernel
def _pair_runs(
    orders: IntArray, paired_count: int, points: FloatArray, have_met: BoolArray, simulated_opponents: IntArray
) -> None:
    """Permute the first `paired_count` players of each of `orders` in place, so that opponents are adjacent.

    `points` define the score groups. `have_met` and `simulated_opponents` give the rematches to avoid.
    """
    for run in range(len(orders)):
        order = orders[run]
        end = 0
        for top in range(0, paired_count, 2):
            end = max(end, top + 1)
            while end < paired_count and points[run, order[end]] == points[run, order[top]]:
                end += 1
            opponent_index = _find_opponent_index(
                order,
                top,
                max(top + 1, (top + end) // 2),
                end,
                paired_count,
                have_met[order[top]],
                simulated_opponents[run],
            )
            opponent = order[opponent_index]
            for index in range(opponent_index, top + 1, -1):
                order[index] = order[index - 1]
            order[top + 1] = opponent


@inner
def _find_opponent_index(
    order: IntArray,
    top: int,
    middle: int,
    end: int,
    paired_count: int,
    have_met: BoolArray,
    simulated_opponents: IntArray,
) -> int:
    """Return the index in `order` of the first opponent for the player at `top` who is not a rematch.

    The search goes down the score group from `middle` to `end`, then up it, then down to `paired_count`. `have_met`
    [player] and `simulated_opponents` [round, player] give the rematches. The fallback is the next player.
    """
    for step in range(paired_count - top - 1):
        index = middle + step if middle + step < end else end - 1 - step if step < end - top - 1 else top + 1 + step
        is_new_opponent = not have_met[order[index]]
        for round_index in range(len(simulated_opponents)):
            is_new_opponent = is_new_opponent and simulated_opponents[round_index, order[top]] != order[index]
        if is_new_opponent:
            return index
    return top + 1

"""An event's format: the one that its file states, or else the one that its pairings prove."""

import math
import re
from typing import Literal

import numpy as np
import polars as pl

from halfmove.events.pairings import BYE, PAIR, unpivot_sides

type Format = Literal["round-robin", "swiss", "knockout", "match", "arena", "gauntlet", "unknown"]
SCHEDULED_FORMATS: tuple[Format, ...] = ("round-robin", "swiss", "knockout", "match")
_FORMAT_PATTERNS: dict[Format, str] = {
    "swiss": "swiss",
    "round-robin": "round.?robin",
    "knockout": r"knock.?out|\bk\.?o\b",
    "match": "match",
    "arena": "arena",
}
_MIN_PAIRED_FRACTION = 0.75  # of all pairs, in a round robin whose file lacks the forfeits
_MAX_BERGER_ENTRANTS = 64
_MAX_BERGER_COINCIDENCE = 0.001
_SWISS_SIGNIFICANCE = 0.005
_PERMUTATION_COUNT = 2_000
_MAX_TESTED_ROUNDS = 12
_MAX_TESTED_BOARDS = 40


def parse_format(event_type: str, entrant_count: int) -> Format | None:
    """Return the format that the EventType tag `event_type` states, if it can apply to `entrant_count` entrants."""
    tagged_format = next((name for name, pattern in _FORMAT_PATTERNS.items() if re.search(pattern, event_type)), None)
    return None if tagged_format == "match" and entrant_count > 2 else tagged_format


def get_cycle_length(entrant_count: int) -> int:
    """Return the number of rounds in a single round robin of `entrant_count` entrants."""
    return entrant_count - 1 + entrant_count % 2


def infer_format(pairings: pl.DataFrame, entrant_count: int, stated_rounds: int | None, event_type: str) -> Format:
    """Return the format, other than a knockout, that `pairings` prove, or "unknown".

    `pairings` are those of `entrant_count` entrants, without play-offs. `stated_rounds` and `event_type` are the
    declared round count and the EventType tag.
    """
    games = pairings.filter(pl.col("kind") != BYE)
    pairs = games.group_by(PAIR).agg(game_count=pl.len(), round_count=pl.n_unique("round"))
    has_rounds = games["has_round"].any()
    if entrant_count == 2:
        return "match"
    if _is_gauntlet(pairs, entrant_count):
        return "gauntlet"
    if _is_round_robin(games, pairs, entrant_count, stated_rounds):
        return "round-robin"
    berger_rounds = _count_berger_rounds(games, entrant_count)
    if berger_rounds and (
        "tourn" in event_type or _compute_berger_coincidence(entrant_count, berger_rounds) < _MAX_BERGER_COINCIDENCE
    ):
        return "round-robin"
    if (pairs["round_count"] > 1).mean() > 0.05:  # type: ignore[operator]  # a Swiss has no rematches
        return "unknown" if has_rounds or unpivot_sides(games)["player"].unique_counts().n_unique() < 3 else "arena"
    meetings = games.unique(["round", "white", "black"]).with_columns(*PAIR).unique(["round", "first", "second"])
    if has_rounds and unpivot_sides(meetings).select("round", "player").is_duplicated().mean() > 0.1:  # type: ignore[operator]
        return "unknown"
    if stated_rounds is not None and stated_rounds < get_cycle_length(entrant_count):
        could_be_knockout = games["round"].n_unique() == 1 and (
            len(games) > len(pairs) or entrant_count == 2**stated_rounds
        )
        return "unknown" if could_be_knockout else "swiss"
    return "swiss" if berger_rounds < 3 and _is_paired_by_score(pairings, meetings) else "unknown"


def _is_gauntlet(pairs: pl.DataFrame, entrant_count: int) -> bool:
    """Return whether, in `pairs`, a few of `entrant_count` entrants meet all the others, who never meet."""
    opponent_counts = pl.concat(pairs.select("first", "second")).value_counts(name="count")
    seeds = opponent_counts.filter(pl.col("count") > entrant_count / 2).to_series()
    seed_count = pl.sum_horizontal(pl.col("first", "second").is_in(seeds.implode()))
    seed_counts = pairs.select(seed_count).to_series()
    other_count = entrant_count - len(seeds)
    return (
        other_count >= 2 * len(seeds) > 0
        and (seed_counts > 0).all()
        and (seed_counts == 1).sum() == len(seeds) * other_count
        and (entrant_count > 3 or (pairs["game_count"] > 1).all())
    )


def _is_round_robin(games: pl.DataFrame, pairs: pl.DataFrame, entrant_count: int, stated_rounds: int | None) -> bool:
    """Return whether all `entrant_count` entrants have met in `games`, or must do so in `stated_rounds`.

    `pairs` has the game count and round count of each pair of entrants.
    """
    cycle_length = get_cycle_length(entrant_count)
    pair_count = math.comb(entrant_count, 2)
    last_round = int(games.select(pl.max("round")).item())
    min_count, max_count = pairs.select(low=pl.min("game_count"), high=pl.max("game_count")).row(0)
    if len(pairs) == pair_count and min_count == max_count:
        return True
    if not games["has_round"].all():
        return False
    meeting_count = pairs["round_count"].sum()
    if meeting_count < _MIN_PAIRED_FRACTION * last_round * (entrant_count // 2):
        return False
    if pairs.select(pl.max("round_count")).item() > math.ceil((stated_rounds or last_round) / cycle_length):
        return False
    if stated_rounds is not None:
        return stated_rounds % cycle_length == 0
    return last_round >= cycle_length and len(pairs) >= _MIN_PAIRED_FRACTION * pair_count


def _count_berger_rounds(games: pl.DataFrame, entrant_count: int) -> int:
    """Return the number of complete rounds at the start of `games` if they follow a Berger table, or else 0.

    In such a table one of the `entrant_count` entrants is fixed, and each round rotates the opponents of the others by
    the same cycle.
    """
    if entrant_count > _MAX_BERGER_ENTRANTS:
        return 0
    size = get_cycle_length(entrant_count) + 1  # with a dummy opponent for the entrant who rests
    rounds = []
    for white, black in games.group_by("round", maintain_order=True).agg("white", "black").drop("round").iter_rows():
        if len(white) != entrant_count // 2 or len({*white, *black}) != 2 * len(white):
            break
        resting = [entrant for entrant in range(size) if entrant not in (*white, *black)]
        opponents = np.empty(size, np.int64)
        opponents[[*white, *black, *resting]] = [*black, *white, *resting[::-1]]
        rounds.append(opponents)
    if len(rounds) < 3:
        return len(rounds)
    table = np.array(rounds)
    for fixed in range(size):
        reflections = np.where(table == fixed, np.arange(size), table)
        reflections[:, fixed] = fixed
        rotation = reflections[1][reflections[0]]
        orbit = [(fixed + 1) % size]
        for _ in range(size - 2):
            orbit.append(rotation[orbit[-1]])
        if len(set(orbit)) == size - 1 and (rotation[reflections[:-1]] == reflections[1:]).all():
            return len(rounds)
    return 0


def _compute_berger_coincidence(entrant_count: int, round_count: int) -> float:
    """Estimate the probability that `round_count` random rounds of `entrant_count` entrants follow a Berger table."""
    size = get_cycle_length(entrant_count) + 1
    matching_count = math.prod(range(1, size, 2))
    probability = float(size)
    for number in range(3, min(round_count, size - 1) + 1):
        probability /= max(1, matching_count * ((size - number) / (size - 1)) ** (size / 2))
    return probability


def _is_paired_by_score(pairings: pl.DataFrame, meetings: pl.DataFrame) -> bool:
    """Return whether a permutation test finds the opponents in `meetings` closer in points than at random.

    The points before each round come from `pairings`.
    """
    totals = unpivot_sides(pairings).group_by("player", "round", maintain_order=True).agg(pl.sum("score"))
    totals = totals.with_columns(before=pl.col("score").cum_sum().over("player") - pl.col("score"))
    sides = (
        unpivot_sides(meetings).select("player", "round", "row").join(totals, ["player", "round"]).sort("round", "row")
    )
    rng = np.random.default_rng(0)
    observed = 0.0
    permuted = np.zeros(_PERMUTATION_COUNT)
    for batch in sides.partition_by("round")[1:_MAX_TESTED_ROUNDS]:
        points = batch["before"].to_numpy().reshape(-1, 2)
        points = points[:: 1 + len(points) // _MAX_TESTED_BOARDS]
        shuffled = rng.permuted(np.tile(points.ravel(), (_PERMUTATION_COUNT, 1)), axis=1)
        observed += np.abs(points[:, 0] - points[:, 1]).sum()
        permuted += np.abs(shuffled[:, ::2] - shuffled[:, 1::2]).sum(axis=1)
    return bool((permuted <= observed).mean() < _SWISS_SIGNIFICANCE)

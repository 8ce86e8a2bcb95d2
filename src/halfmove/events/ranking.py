"""The kernel that ranks entrants by FIDE's tie-break regulations (C.07), for the standings and for simulated runs.

A side is one entrant's half of a pairing. Article numbers are those of C.07.
"""

from typing import NamedTuple

import numpy as np

from halfmove.runtime.arrays import Array, FloatArray, IntArray, RecordArray
from halfmove.runtime.jit import inline, inner, kernel

# Measures. Those up to AVERAGE_RATING have one term for each side, and may be cut.
BUCHHOLZ, SONNEBORN_BERGER, AVERAGE_RATING, AVERAGE_BUCHHOLZ, PERFORMANCE = range(5)
POINTS, KNOCKOUT_PROGRESS, RATING, PROGRESSIVE_SCORE, KOYA = range(5, 10)
WINS, GAMES_WON, GAMES_WITH_BLACK, WINS_WITH_BLACK, ROUNDS_ELECTED = range(10, 15)
DIRECT_ENCOUNTER, DIRECT_ENCOUNTER_WITH_FORFEITS, EXTENDED_DIRECT_ENCOUNTER = range(15, 18)
# Units: an entrant's points, which are match points for a team, and a team's points on the boards.
MAIN_UNIT, BOARD_UNIT = range(2)
NO_OPPONENT = -1
_KEY_SCALE = 10_000  # Keys are rounded to four decimals, so that the order of summation cannot break a tie.

SIDE = np.dtype(
    [
        ("points", np.float32),
        ("board_points", np.float32),
        ("opponent", np.int16),
        ("round", np.int16),
        ("is_played", np.bool_),
        ("is_voluntary", np.bool_),  # unplayed at the entrant's request, or lost by forfeit
        ("is_win", np.bool_),
        ("is_black", np.bool_),
    ]
)


class Criterion(NamedTuple):
    """One sort key: a measure with its modifiers."""

    measure: int
    low_cut: int = 0
    high_cut: int = 0
    unit: int = MAIN_UNIT
    opponent_unit: int = MAIN_UNIT


class RankingInput(NamedTuple):
    """An event as arrays. The sides of entrant `i` are `sides[offsets[i]:offsets[i + 1]]`."""

    sides: RecordArray
    offsets: IntArray
    adjustments: FloatArray  # [unit, entrant]
    ratings: FloatArray  # [entrant], 0 if unrated
    knockout_progress: FloatArray  # [entrant]
    win_points: FloatArray  # [unit]
    draw_points: FloatArray  # [unit]
    performance_margins: Array  # [score in percent]
    last_round: int
    games_per_entrant: int
    is_swiss: bool
    is_dummy_capped: bool


class _Workspace(NamedTuple):
    """The scratch arrays of the kernel, which are reused between runs."""

    totals: FloatArray  # [unit, entrant]
    adjusted_totals: FloatArray  # [unit, entrant], as they count for an opponent
    order: IntArray  # entrants by rank, so that a tied group is a slice
    keys: FloatArray  # [entrant]
    upper_bounds: FloatArray  # [entrant], of the direct-encounter score
    pair_sums: FloatArray  # [opponent], zero between calls
    pair_counts: FloatArray  # [opponent], zero between calls
    terms: FloatArray  # [side], NaN if excluded
    significances: FloatArray  # [side], the opponent's points or rating


def compute_ranks(event: RankingInput, criteria: list[Criterion]) -> tuple[IntArray, FloatArray]:
    """Return the ranks from 0 in `event`, [entrant], and the values of `criteria`, [criterion, entrant].

    Tied entrants share the best rank. A direct encounter that does not apply has the value NaN.
    """
    ranks, values = _run_kernel(event, criteria, np.empty(0, np.int64), np.empty((1, 0), SIDE), True)
    return ranks[0], values


def compute_run_ranks(
    event: RankingInput, criteria: list[Criterion], slots: IntArray, run_sides: RecordArray
) -> IntArray:
    """Return the ranks from 0 by `criteria`, [run, entrant], writing each of `run_sides` to `slots` of `event`."""
    return _run_kernel(event, criteria, slots, run_sides, False)[0]


def _run_kernel(
    event: RankingInput, criteria: list[Criterion], slots: IntArray, run_sides: RecordArray, needs_values: bool
) -> tuple[IntArray, FloatArray]:
    """Rank `event` by `criteria` with each of `run_sides` in `slots`, and return the ranks and values.

    The values are complete only if `needs_values`.
    """
    entrant_count = len(event.ratings)
    workspace = _Workspace(
        totals=np.zeros((2, entrant_count)),
        adjusted_totals=np.zeros((2, entrant_count)),
        order=np.arange(entrant_count),
        keys=np.zeros(entrant_count),
        upper_bounds=np.zeros(entrant_count),
        pair_sums=np.zeros(entrant_count),
        pair_counts=np.zeros(entrant_count),
        terms=np.zeros(len(event.sides)),
        significances=np.zeros(len(event.sides)),
    )
    ranks = np.zeros((len(run_sides), entrant_count), np.int64)
    values = np.full((len(criteria), entrant_count), np.nan)
    _rank_runs(event, np.array(criteria, np.int64), slots, run_sides, needs_values, workspace, ranks, values)
    return ranks, values


@kernel
def _rank_runs(
    event: RankingInput,
    criteria: IntArray,
    slots: IntArray,
    run_sides: RecordArray,
    needs_values: bool,
    workspace: _Workspace,
    run_ranks: IntArray,
    values: FloatArray,
) -> None:
    """Fill `run_ranks` and `values` by splitting the tied groups of `event` by each of `criteria`.

    Each run first writes its `run_sides` to `slots`. Untied entrants are evaluated only if `needs_values`. `workspace`
    is overwritten.
    """
    order = workspace.order
    for run in range(len(run_ranks)):
        ranks = run_ranks[run]
        for index in range(len(slots)):
            event.sides[slots[index]] = run_sides[run, index]
        _sum_points(event, workspace)
        for index in range(len(criteria)):
            row = criteria[index]
            criterion = Criterion(row[0], row[1], row[2], row[3], row[4])
            start = 0
            while start < len(order):
                end = start + 1
                while end < len(order) and ranks[order[end]] == start:
                    end += 1
                if criterion.measure >= DIRECT_ENCOUNTER:
                    # Whoever is still tied after a split is a new group, to which article 6 applies again.
                    if end - start > 1 and _apply_direct_encounter(
                        event, workspace, criterion, start, end, ranks, values[index]
                    ):
                        continue
                elif needs_values or end - start > 1:
                    for entrant in order[start:end]:
                        workspace.keys[entrant] = _round_key(_compute_measure(event, workspace, criterion, entrant))
                        values[index, entrant] = workspace.keys[entrant]
                    _sort_group(order[start:end], workspace.keys)
                    _assign_ranks(order[start:end], workspace.keys, start, ranks)
                start = end


@inline
def _round_key(value: float) -> float:
    """Round `value` to the precision at which keys are compared."""
    return np.floor(value * _KEY_SCALE + 0.5) / _KEY_SCALE


@inline
def _get_points(side: np.void, unit: int) -> float:
    """Return the points of `side` in `unit`."""
    return side["points"] if unit == MAIN_UNIT else side["board_points"]


@inner
def _sum_points(event: RankingInput, workspace: _Workspace) -> None:
    """Write the totals of `event` to `workspace`.

    An adjusted total counts a round after withdrawal as a draw (16.3).
    """
    for entrant in range(len(event.ratings)):
        sides = event.sides[event.offsets[entrant] : event.offsets[entrant + 1]]
        last_available_round = -1
        for side in sides:
            if not side["is_voluntary"]:
                last_available_round = max(last_available_round, side["round"])
        for unit in range(2):
            total = 0.0
            adjusted_total = 0.0
            for side in sides:
                is_withdrawn = side["round"] > last_available_round and side["opponent"] == NO_OPPONENT
                total += _get_points(side, unit)
                adjusted_total += (
                    event.draw_points[unit] if is_withdrawn and event.is_swiss else _get_points(side, unit)
                )
            workspace.totals[unit, entrant] = _round_key(total)
            workspace.adjusted_totals[unit, entrant] = _round_key(adjusted_total)


@inner
def _sort_group(group: IntArray, keys: FloatArray) -> None:
    """Sort the entrants in `group` by descending `keys`, with Shell sort."""
    gap = len(group)
    while gap > 1:
        gap = gap // 3 + 1
        for index in range(gap, len(group)):
            entrant = group[index]
            target = index
            while target >= gap and keys[group[target - gap]] < keys[entrant]:
                group[target] = group[target - gap]
                target -= gap
            group[target] = entrant


@inner
def _assign_ranks(group: IntArray, keys: FloatArray, start: int, ranks: IntArray) -> None:
    """Write the `ranks` of the sorted `group`, counting from `start`. Equal `keys` share a rank."""
    for index in range(len(group)):
        is_tied = index > 0 and keys[group[index]] == keys[group[index - 1]]
        ranks[group[index]] = ranks[group[index - 1]] if is_tied else start + index


@inner
def _compute_measure(event: RankingInput, workspace: _Workspace, criterion: Criterion, entrant: int) -> float:
    """Return the value of `criterion` for `entrant` of `event`, from the totals in `workspace`.

    `criterion` must not be a direct encounter.
    """
    measure = criterion.measure
    if measure == POINTS:
        return float(workspace.totals[criterion.unit, entrant] + event.adjustments[criterion.unit, entrant])
    if measure == KNOCKOUT_PROGRESS:
        return float(event.knockout_progress[entrant])
    if measure == RATING:
        return float(event.ratings[entrant])
    if measure <= AVERAGE_RATING:
        return _sum_with_cuts(event, workspace, criterion, entrant)
    total = 0.0
    rating_sum = 0.0
    count = 0
    for side in event.sides[event.offsets[entrant] : event.offsets[entrant + 1]]:
        if measure == AVERAGE_BUCHHOLZ:
            if side["is_played"]:
                buchholz = Criterion(np.int64(BUCHHOLZ), 0, 0, criterion.unit, criterion.opponent_unit)  # type: ignore[arg-type]
                total += _sum_with_cuts(event, workspace, buchholz, np.int64(side["opponent"]))  # type: ignore[arg-type]
                count += 1
        elif measure == PERFORMANCE:
            if side["is_played"] and event.ratings[side["opponent"]] > 0:
                total += 1.0 if side["is_win"] else 0.5 * (side["points"] >= event.draw_points[MAIN_UNIT])
                rating_sum += event.ratings[side["opponent"]]
                count += 1
        else:
            total += _compute_side_term(event, workspace, criterion, side)
    if count == 0:
        return total
    if measure == AVERAGE_BUCHHOLZ:
        return total / count
    return float(np.floor(rating_sum / count + 0.5) + event.performance_margins[int(100 * total / count + 0.5)])


@inline
def _compute_side_term(event: RankingInput, workspace: _Workspace, criterion: Criterion, side: np.void) -> float:
    """Return the term of `side` in `criterion`, a progressive score, Koya score or round count of `event`.

    `workspace` supplies the opponents' totals.
    """
    measure = criterion.measure
    points = _get_points(side, criterion.unit)
    if measure == PROGRESSIVE_SCORE:
        return float(points * max(0, event.last_round + 1 - max(side["round"], criterion.low_cut + 1)))
    if measure == KOYA:
        threshold = event.win_points[criterion.unit] * event.games_per_entrant / 2
        is_counted = side["opponent"] != NO_OPPONENT and workspace.totals[criterion.unit, side["opponent"]] >= threshold
        return float(points * is_counted)
    if measure == ROUNDS_ELECTED:
        return 0.0 if side["is_voluntary"] else 1.0
    needs_win = measure != GAMES_WITH_BLACK
    needs_game = measure != WINS
    needs_black = measure in (GAMES_WITH_BLACK, WINS_WITH_BLACK)
    return 1.0 * (side["is_win"] >= needs_win and side["is_played"] >= needs_game and side["is_black"] >= needs_black)


@inline
def _compute_opponent_points(
    event: RankingInput, workspace: _Workspace, unit: int, entrant: int, side: np.void
) -> float:
    """Return the points in `unit` of the opponent of `entrant` in `side`, from `workspace`, or NaN.

    If `event` is a Swiss, an unplayed round is against a dummy (16.4).
    """
    has_opponent = side["opponent"] != NO_OPPONENT
    opponent_points = workspace.adjusted_totals[unit, side["opponent"]] if has_opponent else np.nan
    if side["is_played"] or not event.is_swiss:
        return opponent_points
    cap = opponent_points if has_opponent else event.draw_points[unit] * event.last_round
    return float(min(workspace.totals[unit, entrant], cap if event.is_dummy_capped else np.inf))


@inner
def _sum_with_cuts(event: RankingInput, workspace: _Workspace, criterion: Criterion, entrant: int) -> float:
    """Return `criterion`, a Buchholz score, Sonneborn-Berger score or average rating, for `entrant` of `event`.

    The terms are written to `workspace`, and those that are cut are excluded (14, 16.5).
    """
    sides = event.sides[event.offsets[entrant] : event.offsets[entrant + 1]]
    terms = workspace.terms[: len(sides)]
    significances = workspace.significances
    for index in range(len(sides)):
        side = sides[index]
        if criterion.measure != AVERAGE_RATING:
            significances[index] = _compute_opponent_points(event, workspace, criterion.opponent_unit, entrant, side)
        elif side["is_played"] and event.ratings[side["opponent"]] > 0:
            significances[index] = event.ratings[side["opponent"]]
        else:
            significances[index] = np.nan
        weight = _get_points(side, criterion.unit) if criterion.measure == SONNEBORN_BERGER else 1.0
        terms[index] = significances[index] * weight
    for cut in range(criterion.low_cut + criterion.high_cut):
        sign = 1.0 if cut < criterion.low_cut else -1.0
        extreme = -1
        voluntary = -1
        for index in range(len(sides)):
            if np.isnan(terms[index]):
                continue
            key = sign * significances[index], sign * terms[index]
            if extreme < 0 or key < (sign * significances[extreme], sign * terms[extreme]):
                extreme = index
            is_candidate = sign > 0 and event.is_swiss and sides[index]["is_voluntary"]
            if is_candidate and (voluntary < 0 or terms[index] < terms[voluntary]):
                voluntary = index
        if extreme >= 0:
            terms[voluntary if voluntary >= 0 and terms[voluntary] >= terms[extreme] else extreme] = np.nan
    total = 0.0
    count = 0
    for term in terms:
        if not np.isnan(term):
            total += term
            count += 1
    return float(np.floor(total / count + 0.5)) if criterion.measure == AVERAGE_RATING and count else total


@inner
def _apply_direct_encounter(
    event: RankingInput,
    workspace: _Workspace,
    criterion: Criterion,
    start: int,
    end: int,
    ranks: IntArray,
    values: FloatArray,
) -> bool:
    """Apply `criterion` (article 6) once to a tied group of `event`, and return whether its `ranks` split.

    The group is the slice from `start` to `end` of the order in `workspace`. `values` retains each entrant's score from
    the first application in which all have met or someone is separated.
    """
    group = workspace.order[start:end]
    keys = workspace.keys
    counts_forfeits = criterion.measure == DIRECT_ENCOUNTER_WITH_FORFEITS or not event.is_swiss
    last_unit = BOARD_UNIT if criterion.measure == EXTENDED_DIRECT_ENCOUNTER else criterion.unit
    for unit in range(criterion.unit, last_unit + 1):
        have_all_met = _score_encounters(event, workspace, group, ranks, unit, counts_forfeits)
        _sort_group(group, keys)
        separated_count = len(group) if have_all_met else _count_certain_leaders(group, keys, workspace.upper_bounds)
        for index in range(len(group)):
            if separated_count and np.isnan(values[group[index]]):
                values[group[index]] = keys[group[index]]
            if index >= separated_count:
                keys[group[index]] = -np.inf
        _assign_ranks(group, keys, start, ranks)
        if ranks[group[-1]] != start:
            return True
    return False


@inner
def _score_encounters(
    event: RankingInput, workspace: _Workspace, group: IntArray, ranks: IntArray, unit: int, counts_forfeits: bool
) -> bool:
    """Write the scores in `unit` within `group` to `workspace`, and return whether all its entrants have met.

    A game of `event` counts if both players have equal `ranks`, and a forfeit only if `counts_forfeits`. Several games
    between two entrants are averaged (6.1.2). An upper bound counts each missing game as a win.
    """
    have_all_met = True
    for entrant in group:
        sides = event.sides[event.offsets[entrant] : event.offsets[entrant + 1]]
        for side in sides:
            opponent = side["opponent"]
            if opponent != NO_OPPONENT and ranks[opponent] == ranks[entrant] and (side["is_played"] or counts_forfeits):
                workspace.pair_sums[opponent] += _get_points(side, unit)
                workspace.pair_counts[opponent] += 1
        score = 0.0
        missing_count = len(group) - 1
        for side in sides:
            opponent = side["opponent"]
            if opponent != NO_OPPONENT and workspace.pair_counts[opponent]:
                score += workspace.pair_sums[opponent] / workspace.pair_counts[opponent]
                missing_count -= 1
                workspace.pair_sums[opponent] = 0
                workspace.pair_counts[opponent] = 0
        workspace.keys[entrant] = _round_key(score)
        workspace.upper_bounds[entrant] = _round_key(score + missing_count * event.win_points[unit])
        have_all_met = have_all_met and missing_count == 0
    return have_all_met


@inner
def _count_certain_leaders(group: IntArray, scores: FloatArray, upper_bounds: FloatArray) -> int:
    """Count the leading entrants of the sorted `group` whose `scores` exceed all later entrants' `upper_bounds`."""
    for index in range(len(group)):
        for rival in group[index + 1 :]:
            if upper_bounds[rival] >= scores[group[index]]:
                return index
    return len(group)

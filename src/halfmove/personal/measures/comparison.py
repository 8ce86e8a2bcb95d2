"""Computation of every measure for one player, and selection of their training priorities."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import polars as pl

from halfmove.analysis.verification import Verifier
from halfmove.board.lines import format_fens, format_san
from halfmove.personal.better_moves import find_better_moves
from halfmove.personal.evaluated_games import EvaluatedGames
from halfmove.personal.finding import FAMILYWISE_ERROR_RATE, MIN_GAMES, Verdict
from halfmove.personal.measures.definitions import (
    BLUNDER,
    MIRRORED_MEASURES,
    MISTAKE,
    MeasureDefinition,
    build_definitions,
    compute_side_totals,
)
from halfmove.personal.measures.paired import PairedComparison, compare_rates, estimate_side_rate
from halfmove.personal.measures.reference import add_reference_keys, compute_reference_rates
from halfmove.personal.record import PlayerRecord
from halfmove.render.phrases import format_estimate
from halfmove.render.result import Result
from halfmove.stats.intervals import Z95, Estimate, compute_normal_interval
from halfmove.stats.multiple_testing import apply_benjamini_hochberg

MAX_PRIORITIES = 3
EXAMPLE_COUNT = 4
_RATING_POINTS_PER_SCORE = 1600 / math.log(10)  # the inverse slope of the Elo curve at a gap of 0
_MAX_PERIODS = 6
_GAMES_PER_PERIOD = 60
_MIN_REPORTED_COST = 1  # in rating points


@dataclass(frozen=True)
class Measure(Result):
    """One measure of a player's moves, compared with their peers. Rates are fractions from 0 to 1.

    Attributes:
        title: The measure's display name.
        verdict: As in Finding. Only "stands out" claims a habit.
        text: A sentence that states the result.
        you: The player's rate.
        opponents: The opponents' rate, adjusted to the player's rating.
        reference: The rate of all players of that rating and speed, where the shipped table covers them.
        difference: The player's rate minus the opponents', shrunk toward 0, with its 95% interval.
        weakness: Whether the difference is unfavourable.
        cost: The cost of the difference in rating points. A gain is negative.
        trend: The change of the difference from the earlier half of the games to the later half.
        spec: The format specification of a rate.
        unit: The axis label of a rate.
        advice: How to improve in this measure.
        periods: The rates over time: who, game (the period's middle game, from 1), value, low and high. Where the
            games have several sources, it and `trend` use the quick built-in search for all of them.
        has_mixed_sources: Whether the games have several sources, so that `periods` may be on another level than `you`.
        examples: Moves that illustrate the measure. It is empty unless the measure is one to work on.
    """

    title: str
    verdict: Verdict
    text: str
    you: float | None = None
    opponents: float | None = None
    reference: float | None = None
    difference: Estimate | None = None
    weakness: bool = False
    cost: Estimate | None = None
    trend: Literal["better", "worse", "unclear"] | None = None
    spec: str = field(default="", repr=False, metadata={"json": False})
    unit: str = field(default="", repr=False, metadata={"json": False})
    advice: str = field(default="", repr=False)
    periods: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False, metadata={"json": False})
    examples: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False, metadata={"json": False})
    has_mixed_sources: bool = field(default=False, repr=False, metadata={"json": False})


def measure_player(
    record: PlayerRecord, evaluated: EvaluatedGames, verifier: Verifier
) -> tuple[dict[str, Measure], list[str]]:
    """Return the measures of `record` by name, from the moves in `evaluated`, and the names of the priorities.

    If there is no priority, the costliest tactical measure gets the examples, which `verifier` confirms. Rates use
    the most accurate source for each game, and changes over time use one source for all games.
    """
    moves = record.mark_player_moves(evaluated)
    definitions_by_name = build_definitions(moves)
    sides = moves.select("game", "colour", "own").unique()
    totals = compute_side_totals(moves, definitions_by_name).join(sides, on=["game", "colour"])
    trend_totals = totals
    has_mixed_sources = evaluated.single_source_moves is not evaluated.moves
    if has_mixed_sources:
        trend_totals = compute_side_totals(evaluated.single_source_moves, definitions_by_name)
        trend_totals = trend_totals.join(sides, on=["game", "colour"])
    games = _build_game_table(record, evaluated)
    by_game = {name: _join_side_totals(games, totals.filter(measure=name)) for name in definitions_by_name}
    comparisons = {name: comparison for name in definitions_by_name if (comparison := compare_rates(by_game[name]))}
    reference = compute_reference_rates(add_reference_keys(totals.filter("own"), evaluated.games))
    verdicts = _assign_verdicts(comparisons, reference)
    measures = {
        name: _build_measure(
            definition,
            _join_side_totals(games, trend_totals.filter(measure=name)),
            comparisons[name],
            verdicts[name],
            reference.get(name),
        )
        if name in comparisons
        else Measure(definition.title, "too few games", f"It takes {MIN_GAMES} games that show this, for each side.")
        for name, definition in definitions_by_name.items()
    }
    for name, definition in definitions_by_name.items():
        measures[name] = replace(measures[name], has_mixed_sources=has_mixed_sources and not definition.shows_clock)
    priorities = _select_priorities(measures, definitions_by_name)
    used_move_indices: list[int] = []
    for name in priorities or _select_practice_measure(measures):
        candidate_moves = moves.filter(
            definitions_by_name[name].example_condition & pl.col("own") & ~pl.col("at").is_in(used_move_indices)
        )
        examples = _select_examples(evaluated, verifier, candidate_moves, definitions_by_name[name])
        used_move_indices += examples["at"].to_list()
        measures[name] = replace(measures[name], examples=record.add_game_details(examples))
    return measures, priorities


def _build_game_table(record: PlayerRecord, evaluated: EvaluatedGames) -> pl.DataFrame:
    """Return game, score, day and gap for the `evaluated` games of `record`. Each undated game is its own day."""
    gap = pl.col("rating").cast(pl.Int32) - pl.col("opponent_rating")
    player_games = (
        evaluated.games.select("row").with_row_index("game").join(record.played_games, on="row", maintain_order="left")
    )
    day = pl.col("date").to_physical().cast(pl.Int64).fill_null(pl.col("game").cast(pl.Int64) + 2**32)
    return player_games.select("game", "score", day=day, gap=gap).drop_nulls("score")


def _join_side_totals(games: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Return `games` with one measure's `totals`: total and count, and the opponent's their_total and their_count.

    Every game is retained, and missing values are 0.
    """
    for is_player, prefix in (True, ""), (False, "their_"):
        sums = totals.filter(own=is_player).select(
            "game", pl.col("total", "count").cast(pl.Float64).name.prefix(prefix)
        )
        games = games.join(sums, on="game", how="left", maintain_order="left")
    return games.with_columns(pl.selectors.ends_with("total", "count").fill_null(0))


def _assign_verdicts(comparisons: dict[str, PairedComparison], reference: dict[str, float]) -> dict[str, Verdict]:
    """Return the verdict of each of `comparisons`, using half of the page's error rate.

    If both mirrored measures are significant, only the one further from its `reference` rate stands out.
    """
    significant = dict(
        zip(
            comparisons,
            apply_benjamini_hochberg(
                [comparison.p_value for comparison in comparisons.values()], FAMILYWISE_ERROR_RATE / 2
            ),
            strict=True,
        )
    )
    verdicts: dict[str, Verdict] = {
        name: "stands out" if significant[name] else "within chance" for name in comparisons
    }
    if all(map(significant.get, MIRRORED_MEASURES)):

        def compute_reference_excess(name: str) -> float:
            return (comparisons[name].player_rate - reference.get(name, comparisons[name].player_rate)) * np.sign(
                comparisons[name].difference
            )

        verdicts[min(reversed(MIRRORED_MEASURES), key=compute_reference_excess)] = "measured"
    return verdicts


def _build_measure(
    definition: MeasureDefinition,
    games: pl.DataFrame,
    comparison: PairedComparison,
    verdict: Verdict,
    reference: float | None,
) -> Measure:
    """Return the measure for `definition` from its `comparison`, `verdict`, `reference` and the trend in `games`."""
    prior_variance = (definition.prior_relative_sd * (comparison.player_rate + comparison.opponent_rate) / 2) ** 2
    shrinkage = prior_variance / (prior_variance + comparison.standard_error**2)
    difference = compute_normal_interval(
        shrinkage * comparison.difference, math.sqrt(shrinkage) * comparison.standard_error
    )
    adverse_sign = -1 if definition.higher_is_better else 1
    score_slope = max(0, -adverse_sign * comparison.score_slope)
    weakness = adverse_sign * comparison.difference > 0
    cost_error = math.hypot(
        score_slope * math.sqrt(shrinkage) * comparison.standard_error, comparison.score_slope_error * difference.value
    )
    cost = compute_normal_interval(
        _RATING_POINTS_PER_SCORE * adverse_sign * score_slope * difference.value, _RATING_POINTS_PER_SCORE * cost_error
    )
    text = definition.template.format(
        you=format(comparison.player_rate, definition.format_spec),
        they=format(comparison.opponent_rate, definition.format_spec),
    )
    if verdict == "stands out" and cost.low * cost.high > 0 and abs(cost.value) >= _MIN_REPORTED_COST:
        magnitude = cost if weakness else Estimate(-cost.value, -cost.high, -cost.low)
        text += (
            f" In rating points, that {'costs' if weakness else 'gains'} you about {format_estimate(magnitude, '.0f')}."
        )
    return Measure(
        *(
            definition.title,
            verdict,
            text,
            comparison.player_rate,
            comparison.opponent_rate,
            reference,
            difference,
            weakness,
            cost,
        ),
        trend=_classify_trend(games, adverse_sign),
        spec=definition.format_spec,
        unit=definition.unit,
        advice=definition.advice,
        periods=_compute_period_rates(games),
    )


def _classify_trend(games: pl.DataFrame, adverse_sign: int) -> Literal["better", "worse", "unclear"] | None:
    """Classify the change between the halves of `games`. `adverse_sign` is the sign of an unfavourable difference."""
    first_half = compare_rates(games[: len(games) // 2])
    second_half = compare_rates(games[len(games) // 2 :])
    if not (first_half and second_half):
        return None
    z_score = (
        adverse_sign
        * (second_half.difference - first_half.difference)
        / math.hypot(first_half.standard_error, second_half.standard_error)
    )
    return "worse" if z_score > Z95 else "better" if z_score < -Z95 else "unclear"


def _compute_period_rates(games: pl.DataFrame) -> pl.DataFrame:
    """Return both sides' rates, with 95% intervals, in consecutive periods of `games`."""
    period_count = int(np.clip(len(games.filter(pl.col("count") > 0)) // _GAMES_PER_PERIOD, 2, _MAX_PERIODS))
    rows = [
        (
            label,
            int(period_games["game"][len(period_games) // 2]) + 1,
            *vars(compute_normal_interval(*rate_and_error)).values(),
        )
        for label, prefix in (("You", ""), ("Your opponents", "their_"))
        for period_games in games.iter_slices(-(-len(games) // period_count))
        if (rate_and_error := estimate_side_rate(period_games, prefix))
    ]
    periods = pl.DataFrame(rows, ["who", "game", "value", "low", "high"], orient="row")
    return periods.with_columns(pl.col("low", "high").clip(0, 1))


def _select_priorities(measures: dict[str, Measure], definitions_by_name: dict[str, MeasureDefinition]) -> list[str]:
    """Return the names of the costliest significant weaknesses in `measures`, at most one from each family."""
    costs = {
        name: measure.cost.value
        for name, measure in measures.items()
        if measure.cost and measure.verdict == "stands out"
    }
    costliest_by_family: dict[str, str] = {}
    for name in sorted((name for name in costs if measures[name].weakness), key=costs.__getitem__, reverse=True):
        costliest_by_family.setdefault(definitions_by_name[name].family, name)
    return list(costliest_by_family.values())[:MAX_PRIORITIES]


def _select_practice_measure(measures: dict[str, Measure]) -> list[str]:
    """Return the name of the costlier of the two tactical `measures`, in a list that is empty if neither is known."""
    costs = {
        name: measure.cost.value for name in ("hanging-pieces", "missed-chances") if (measure := measures[name]).cost
    }
    return sorted(costs, key=costs.__getitem__)[-1:]


def _select_examples(
    evaluated: EvaluatedGames, verifier: Verifier, candidate_moves: pl.DataFrame, definition: MeasureDefinition
) -> pl.DataFrame:
    """Return the latest `candidate_moves` of `evaluated` that illustrate `definition`, at most one from each game."""
    if definition.shows_clock:
        latest = candidate_moves.sort("game", "spent_seconds", descending=True).unique(
            "game", keep="first", maintain_order=True
        )
        latest = latest.head(EXAMPLE_COUNT)
        move_indices = latest["at"].to_numpy()
        positions = evaluated.replay.positions[move_indices]
        played_moves = evaluated.replay.lines.moves[move_indices].astype(np.int64)
        return latest.with_columns(fen=format_fens(positions), played=format_san(positions, played_moves), best=None)
    blunders = candidate_moves.filter(pl.col("lost") >= BLUNDER, pl.col("before") >= 35).sort(
        "game", "lost", descending=True
    )
    is_clear_mistake = (pl.col("lost") >= MISTAKE) & (pl.col("before") >= 35)
    return find_better_moves(
        verifier,
        evaluated.games,
        blunders.unique("game", keep="first", maintain_order=True),
        is_clear_mistake,
        EXAMPLE_COUNT,
    )

"""The most surprising runs of one player or of a field, and how often chance gives such runs over the same games."""

import logging
import math

import numpy as np
import polars as pl

from halfmove.formats.schema import POINTS, SIDES
from halfmove.games.activity import count_games_by_player
from halfmove.games.collection import Games
from halfmove.odds.curve import Curve
from halfmove.odds.runs.monte_carlo import Rarity, SimulationBudget, build_replay_model, estimate_rarity
from halfmove.odds.runs.null_model import (
    NullModel,
    build_schedules,
    compute_schedule_probabilities,
    fit_null_model,
    is_scheduled,
    measure_discontinuity_rate,
)
from halfmove.odds.runs.result import LONG_RUN_GAMES, MIN_GAMES, SIGNIFICANCE_LEVEL, FieldRuns, Leader, PlayerRuns, Run
from halfmove.odds.runs.scan_statistic import (
    STEEP_TILT_INDEX,
    Span,
    compute_log_likelihood_ratios,
    compute_score_log_probability,
    find_best_spans,
)
from halfmove.odds.variance_components import Variation
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.executors import create_thread_executor
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_count
from halfmove.stats.multiple_testing import apply_sidak_correction

MAX_RUNS = 5
MAX_LEADERS = 10
MAX_PLAYERS = 5_000
MAX_APPEARANCES = 600_000
_PRECISE_BUDGET = SimulationBudget(target_hits=300, max_replays=8_000, max_games=4_000_000)
_SCREENING_BUDGET = SimulationBudget(target_hits=20, max_replays=400, max_games=200_000)
_POOL_COLUMNS = ("account", "speed", "chess960")  # each has a rating of its own
_log = logging.getLogger("halfmove")


def find_player_runs(
    games: Games,
    player: str,
    curve: Curve | None = None,
    form: float | Variation | None = None,
    rating_error: float | None = None,
    seed: int = 0,
) -> PlayerRuns:
    """Find the most surprising good and bad runs of `player` in `games`, given the real opponents and colours.

    Without `curve`, one with White's advantage and level-dependent draws is fitted. `form` and `rating_error` are
    estimated unless given. `seed` determines the simulations.
    """
    player_id = games.get_player_id(player)
    schedule = build_schedules(games.history, pl.Series([player_id]))
    name = games.players[player_id]
    if schedule.is_empty():
        raise TooFewGamesError(f"{name} has no selected game with a result and both ratings. Give rated games.")
    model = fit_null_model(games, curve, form, rating_error, seed)
    with create_thread_executor() as workers:
        best, worst = workers.map(
            lambda below_expectation: find_runs(schedule, model, MAX_RUNS, seed, below_expectation), (False, True)
        )
    has_long_run = any(run.games > LONG_RUN_GAMES for run in best)
    short = find_runs(schedule, model, MAX_RUNS, seed, min_tilt_index=STEEP_TILT_INDEX) if has_long_run else ()
    scored_schedule = _add_expected_scores(schedule, model)
    selected_count = games.history.select(
        (pl.col("selected") & pl.any_horizontal(pl.col(SIDES) == player_id)).sum()
    ).item()
    totals = (
        len(scored_schedule),
        selected_count - len(scored_schedule),
        float(scored_schedule["score"].sum()),
        float(scored_schedule["expected"].sum()),
    )
    discontinuity_rate = measure_discontinuity_rate(games.history, pl.Series([player_id]))
    return PlayerRuns(
        name, model.scale, *totals, best, worst, short, model, scored_schedule, games.simulated, discontinuity_rate
    )


def find_field_runs(
    games: Games,
    curve: Curve | None = None,
    form: float | Variation | None = None,
    rating_error: float | None = None,
    seed: int = 0,
) -> FieldRuns:
    """Rank the players of `games` by the rarity of their best run. A very large field is sampled at random.

    `curve`, `form`, `rating_error` and `seed` are as in `find_player_runs`.
    """
    player_ids, eligible_count = _sample_players(games.history, seed)
    model = fit_null_model(games, curve, form, rating_error, seed)
    schedules = build_schedules(games.history, player_ids)
    ranking = _rank_players(schedules, model, seed)

    def build_leader(player_id: int) -> Leader:
        schedule = schedules.filter(player=player_id)
        [run] = find_runs(schedule, model, 1, seed)
        adjusted = (
            apply_sidak_correction(rarity.p, len(player_ids)) for rarity in (run.anywhere, run.anywhere_with_form)
        )
        return Leader(games.players[player_id], len(schedule), run, *adjusted)

    with create_thread_executor() as workers:
        leaders = list(workers.map(build_leader, ranking.filter(pl.col("surprise") > 0)["player"].head(MAX_LEADERS)))
    leaders.sort(key=lambda entry: entry.run.anywhere_with_form.p)
    ranking = _update_leader_p_values(ranking.with_columns(player=games.players.gather(ranking["player"])), leaders)
    significant_count, significant_count_with_form = (
        int((ranking[column] < SIGNIFICANCE_LEVEL).sum()) for column in ("p", "p_with_form")
    )
    counts = (
        len(player_ids),
        eligible_count,
        significant_count,
        significant_count_with_form,
        SIGNIFICANCE_LEVEL * len(player_ids),
    )
    leader_schedule = schedules.filter(player=games.get_player_id(leaders[0].player)) if leaders else schedules.clear()
    scored_schedule = _add_expected_scores(leader_schedule, model)
    discontinuity_rate = measure_discontinuity_rate(games.history, player_ids)
    return FieldRuns(
        model.scale, *counts, tuple(leaders), model, ranking, scored_schedule, games.simulated, discontinuity_rate
    )


def _add_expected_scores(schedule: pl.DataFrame, model: NullModel) -> pl.DataFrame:
    """Return each game of `schedule` with its score, and the score's expectation and variance under `model`."""
    probabilities = compute_schedule_probabilities(schedule, model)
    games = schedule.select("row", "date", "is_white", "rating", "opponent_rating", score=1 - pl.col("outcome") / 2)
    return games.with_columns(
        expected=probabilities @ POINTS, variance=probabilities @ POINTS**2 - (probabilities @ POINTS) ** 2
    )


def _sample_players(history: pl.DataFrame, seed: int) -> tuple[pl.Series, int]:
    """Return the player ids to examine in `history`, sampled with `seed`, and the number of eligible players."""
    eligible = count_games_by_player(history, is_scheduled()).filter(pl.col("games") >= MIN_GAMES)
    if eligible.is_empty():
        raise TooFewGamesError(
            f"No player has {MIN_GAMES} games with a result and both ratings. Give more rated games."
        )
    shuffled = eligible.sample(fraction=1, shuffle=True, seed=seed % 2**63)
    sample = shuffled.filter(pl.col("games").cum_sum() - pl.col("games") < MAX_APPEARANCES).head(MAX_PLAYERS)
    if len(sample) < len(eligible):
        _log.warning(
            f"Examining a random {len(sample):,} of {format_count(len(eligible), 'player')}. --player examines any one."
        )
    return sample["player"], len(eligible)


def _rank_players(schedules: pl.DataFrame, model: NullModel, seed: int) -> pl.DataFrame:
    """Rank the players in `schedules` by a quick p-value of their best run under `model`, simulated with `seed`."""
    probabilities = compute_schedule_probabilities(schedules, model)
    players, outcomes, days = (schedules[name].to_numpy() for name in ("player", "outcome", "day"))
    offsets = np.r_[np.unique(players, return_index=True)[1], len(players)]

    def screen_player(index: int) -> tuple[int, int, float, float, float]:
        player_rows = slice(offsets[index], offsets[index + 1])
        player_id = int(players[player_rows.start])
        log_ratios = compute_log_likelihood_ratios(probabilities[player_rows])
        statistic = max((span.statistic for span in find_best_spans(log_ratios, outcomes[player_rows], 1)), default=0.0)
        [(independent, with_form)] = _estimate_rarities(
            [statistic], probabilities[player_rows], days[player_rows], model, _SCREENING_BUDGET, seed + 2 * player_id
        )
        return player_id, len(log_ratios), statistic, independent.p, with_form.p

    rows = []
    with create_thread_executor() as workers, show_progress("Replaying", len(offsets) - 1) as advance:
        batches = np.array_split(np.arange(len(offsets) - 1), 100)
        for batch in workers.map(lambda indexes: [screen_player(int(index)) for index in indexes], batches):
            rows += batch
            advance(len(rows))
    ranking = pl.DataFrame(rows, ["player", "games", "surprise", "p", "p_with_form"], orient="row")
    return ranking.sort("p_with_form", "player")


def _update_leader_p_values(ranking: pl.DataFrame, leaders: list[Leader]) -> pl.DataFrame:
    """Return `ranking` with the screening p-values of `leaders` replaced by their more precise ones."""
    rows = [(leader.player, leader.run.anywhere.p, leader.run.anywhere_with_form.p) for leader in leaders]
    precise_p_values = pl.DataFrame(
        rows, {"player": pl.String, "p": pl.Float64, "p_with_form": pl.Float64}, orient="row"
    )
    return ranking.update(precise_p_values, on="player").sort("p_with_form", "player")


def _estimate_rarities(
    statistics: list[float],
    probabilities: FloatArray,
    days: IntArray,
    model: NullModel,
    budget: SimulationBudget,
    seed: int,
) -> list[tuple[Rarity, Rarity]]:
    """Return the p-value of each of `statistics` for independent games, and with the random effects of `model`.

    The games have `probabilities` [game, outcome] and are played on `days`. `budget` and `seed` control the simulation.
    """
    log_ratios = compute_log_likelihood_ratios(probabilities)

    def estimate_with_loadings(form_loading: float, error_loading: float) -> list[Rarity]:
        replay_model = build_replay_model(probabilities, days, form_loading, error_loading)
        return [estimate_rarity(statistic, log_ratios, replay_model, budget, seed % 2**62) for statistic in statistics]

    independent = estimate_with_loadings(0.0, 0.0)
    return list(
        zip(independent, independent if model.independent else estimate_with_loadings(*model.loadings), strict=True)
    )


def find_runs(
    schedule: pl.DataFrame,
    model: NullModel,
    max_count: int,
    seed: int,
    below_expectation: bool = False,
    min_tilt_index: int = 0,
    budget: SimulationBudget = _PRECISE_BUDGET,
) -> tuple[Run, ...]:
    """Return up to `max_count` most surprising runs in one player's `schedule` under `model`.

    They are the best runs, or the worst if `below_expectation`. A high `min_tilt_index` finds only steep runs. `budget`
    and `seed` control the simulation.
    """
    probabilities = compute_schedule_probabilities(schedule, model)
    outcomes = schedule["outcome"].to_numpy()
    if below_expectation:
        probabilities = np.ascontiguousarray(probabilities[:, ::-1])
        outcomes = 2 - outcomes
    spans = find_best_spans(compute_log_likelihood_ratios(probabilities), outcomes, max_count, min_tilt_index)
    days = schedule["day"].to_numpy()
    rarities = _estimate_rarities([span.statistic for span in spans], probabilities, days, model, budget, seed)

    def compute_log10_p_exact(span: Span) -> float:
        span_rows = slice(span.start, span.stop)
        return compute_score_log_probability(
            probabilities[span_rows], int(outcomes[span_rows].sum()), span.tilt
        ) / math.log(10)

    return tuple(
        _build_run(schedule[span.start : span.stop], model, span.statistic, compute_log10_p_exact(span), *rarity)
        for span, rarity in zip(spans, rarities, strict=True)
    )


def _build_run(
    run_games: pl.DataFrame,
    model: NullModel,
    statistic: float,
    log10_p_exact: float,
    independent: Rarity,
    with_form: Rarity,
) -> Run:
    """Summarise `run_games` under `model`, with their scan `statistic` and `log10_p_exact`.

    `independent` and `with_form` are the run's p-values without and with random effects.
    """
    fixed_rating_games = run_games.with_columns(pl.col("rating").first().over(_POOL_COLUMNS))
    same_pool = run_games.filter(pl.col(name).eq_missing(pl.col(name).first()) for name in _POOL_COLUMNS)
    dates = run_games["date"].drop_nulls()
    return Run(
        first_date=dates[0] if len(dates) else None,
        last_date=dates[-1] if len(dates) else None,
        games=len(run_games),
        score=float(POINTS[run_games["outcome"].to_numpy()].sum()),
        expected=float((compute_schedule_probabilities(run_games, model) @ POINTS).sum()),
        expected_at_first_rating=float((compute_schedule_probabilities(fixed_rating_games, model) @ POINTS).sum()),
        first_rating=run_games["rating"][0],
        last_rating=same_pool["rating"][-1],
        mean_opponent=float(run_games["opponent_rating"].to_numpy().mean()),
        estimated=int(run_games["estimated"].sum()),
        surprise=statistic,
        log10_p_exact=log10_p_exact,
        anywhere=independent,
        anywhere_with_form=with_form,
        rows=tuple(run_games["row"]),
    )

"""The generator of each table in docs/figures.md. It takes the data directory, and yields the header and then the rows.

generate_figures.py puts benchmarks/ on the import path.
"""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from unittest.mock import patch

lazy import events
lazy import growth
lazy import habits
lazy import polars as pl
lazy import pools
lazy import sparring
lazy from timing import format_cell

import halfmove
from halfmove.runtime.errors import HalfmoveError
lazy from halfmove.forecast.result import CURVE_LABEL
lazy from halfmove.games.filters import select_studied_games
lazy from halfmove.games.loading import open_games
lazy from halfmove.live.scoring import PRE_GAME_LABEL
lazy from halfmove.models.speed_curves import DEFAULT_CURVES, DEFAULT_SPEEDS
lazy from halfmove.models.storage import SHIPPED_MODELS_DIRECTORY
lazy from halfmove.odds.defaults import DEFAULT_RATING_ERRORS
lazy from halfmove.odds.variance_components import estimate_variation
lazy from halfmove.stats.intervals import Estimate
lazy from halfmove.stats.metrics import Comparison

type Rows = Iterator[Sequence[str]]

TITLED_TUESDAY = "titled-tuesday"
TITLED_TUESDAY_FIDE = "titled-tuesday-fide.pgn.zst"
LICHESS_MONTH = "month/lichess-2013-01.pgn.zst"
ODDS_SOURCES = {
    "Lichess": (LICHESS_MONTH, "lichess/*", "players/*", "club/player-[gh]*"),
    "Titled Tuesday, chess.com ratings": (TITLED_TUESDAY,),
    "Titled Tuesday, FIDE ratings": (TITLED_TUESDAY_FIDE,),
}
# The models that are scored by pool were not trained on these games.
POOL_SOURCES = {
    "Lichess, January 2013": LICHESS_MONTH,
    "Lichess rapid": "analysed/rapid-test.pgn.zst",
    "A chess.com club player": "club/player-a-chesscom.pgn.zst",
    "Events": "events",
    "TCEC": "engines/tcec.pgn.zst",
}
EVENT_SOURCES = ("over-the-board.pgn.zst", TITLED_TUESDAY_FIDE, "events/*")
FIRST_GLICKO_DATE = "2014-01-01"  # Lichess used Elo until the end of 2013
TEST_START_DATE = "2023-02-01"
STYLE_TEST_PERIOD = ("2022-11-01", "2023-05-01")
LIVE_PLAYER_FRACTION = 0.05
GROWTH_GAME_COUNT = 100_000
MIN_ELITE_LEVEL = 3000
MIN_ELITE_GAP = 250
SCORE_COLUMNS = ("Log loss", "Baseline log loss", "Gain", "Calibration error")


def find_paths(data_directory: Path, *patterns: str) -> list[str]:
    """Return the paths in `data_directory` that match the glob `patterns`.

    Raises:
        HalfmoveError: If a pattern has no match.
    """
    paths: list[str] = []
    for pattern in patterns:
        matches = sorted(data_directory.glob(pattern))
        if not matches:
            raise HalfmoveError(f"No path in {data_directory} matches {pattern!r}.")
        paths += map(str, matches)
    return paths


def format_scores(comparison: Comparison | None, baseline: str) -> list[str]:
    """Return the cells of SCORE_COLUMNS for the model in `comparison`, against the forecast named `baseline`."""
    assert comparison
    return [
        format_cell(comparison.model.log_loss, ".3f"),
        f"{comparison.scores[baseline].log_loss.value:.3f}",
        format_cell(comparison.gains[baseline], ".3f"),
        f"{comparison.model.calibration_error.value:.1%}",
    ]


def iter_odds_rows(data_directory: Path) -> Rows:
    """Yield the fitted curve, the rating error and the daily form of each of ODDS_SOURCES in `data_directory`."""
    yield "Pool", "Games", "s", "k", "Draws at equal ratings", "Rating error", "Daily form"
    for pool, patterns in ODDS_SOURCES.items():
        paths = find_paths(data_directory, *patterns)
        fit = halfmove.odds.fit(paths)
        variation = estimate_variation(open_games(paths, since=FIRST_GLICKO_DATE).history)
        yield (
            pool,
            f"{fit.games:,}",
            format_cell(Estimate(fit.s, *fit.s_interval), ".0f"),
            format_cell(Estimate(fit.k, *fit.k_interval), ".3f"),
            f"{fit.k / (fit.k + 2):.1%}",
            format_cell(variation.rating_error, ".0f"),
            format_cell(variation.form, ".0f"),
        )


def iter_odds_check_rows(data_directory: Path) -> Rows:
    """Yield checks of the curve and of the ratings on the Titled Tuesday games in `data_directory`."""
    paths = find_paths(data_directory, TITLED_TUESDAY)
    yield "Quantity", "Games", "Value"
    printed_fit = halfmove.odds.fit(paths, ratings_are="pre")
    printed_s = format_cell(Estimate(printed_fit.s, *printed_fit.s_interval), ".0f")
    yield "s if the post-game ratings are treated as pre-game", f"{printed_fit.games:,}", printed_s

    extended_fits = halfmove.odds.fit(paths).richer
    assert extended_fits and extended_fits.large_gaps
    large_gaps = extended_fits.large_gaps
    yield (
        f"Observed minus fitted loss rate of favourites by {large_gaps.at_least} or more",
        f"{large_gaps.games:,}",
        format_cell(large_gaps.excess["plain"]["loss"], "+.1%"),
    )

    comparison = halfmove.odds.fit(find_paths(data_directory, TITLED_TUESDAY_FIDE), compare=paths).comparison
    assert comparison and comparison.stand_in.same_games and comparison.stand_in.same_games.kept
    yield (
        "Gain of FIDE ratings as a fraction of the gain of chess.com blitz ratings",
        f"{comparison.stand_in.same_games.later.games:,}",
        format_cell(comparison.stand_in.same_games.kept, ".0%"),
    )


def iter_streak_rows(data_directory: Path) -> Rows:
    """Yield the odds of the example streak on chess.com's default curve. `data_directory` is unused."""
    streak = halfmove.odds.streak("45.5/46", scale="chesscom")
    assert isinstance(streak, halfmove.odds.Streak) and streak.with_form
    yield "Assumption", "s", "k", f"In {streak.games} given games", f"Anywhere in {streak.within:,} games"
    for assumption, odds in ("Exact ratings", streak), (f"Rating error of {streak.rating_error:.0f}", streak.with_form):
        yield (
            assumption,
            f"{streak.s:.0f}",
            f"{streak.k:.2f}",
            f"1 in {float(f'{1 / odds.p_at_least:.2g}'):,.0f}",
            f"1 in {1 / odds.p_anywhere:.1f}",
        )


def iter_default_curve_rows(data_directory: Path) -> Rows:
    """Yield the parameters of each default curve. `data_directory` is unused."""
    yield "Scale", "Speed", "Mean level", "s", "k", "High level", "s at the high level", "Rise in ln k per 400 points"
    for (scale, speed), curve in DEFAULT_CURVES.items():
        yield (
            f"`{scale}`",
            f"{speed} (default)" if speed == DEFAULT_SPEEDS[scale] else speed,
            str(curve.mean_level),
            f"{curve.s:.0f}",
            f"{curve.k:.3f}",
            str(curve.high_level),
            f"{curve.high_s:.0f}",
            f"{curve.draws_by_level:.2f}",
        )


def iter_default_error_rows(data_directory: Path) -> Rows:
    """Yield the default rating errors of each scale. `data_directory` is unused."""
    yield "Scale", "Error of a fixed rating", "Persistent error of pre-game ratings"
    for scale, errors in DEFAULT_RATING_ERRORS.items():
        yield f"`{scale}`", f"{errors.fixed_rating:.0f}", f"{errors.persistent:.0f}"


def iter_elite_favourite_rows(data_directory: Path) -> Rows:
    """Yield the results of elite favourites in Titled Tuesday in `data_directory`, and the default curve's odds."""
    history = open_games(find_paths(data_directory, TITLED_TUESDAY)).history
    ratings = pl.col("white_rating", "black_rating").cast(pl.Float64)
    games = (
        select_studied_games(history)
        .with_columns(higher=pl.max_horizontal(ratings), lower=pl.min_horizontal(ratings))
        .filter(
            pl.mean_horizontal(ratings) >= MIN_ELITE_LEVEL,
            pl.col("higher") - pl.col("lower") >= MIN_ELITE_GAP,
        )
    )
    outcome = pl.when(pl.col("white_rating") == pl.col("higher")).then("outcome").otherwise(2 - pl.col("outcome"))
    win_rate, draw_rate = games.select(win=(outcome == 0).mean(), draw=(outcome == 1).mean()).row(0)
    mean_ratings = games.select(pl.mean("higher", "lower")).row(0)
    odds = halfmove.odds.game(mean_ratings, scale="chesscom")
    yield "Source", "The favourite wins", "Draw"
    yield f"Observed in {len(games):,} games", f"{win_rate:.1%}", f"{draw_rate:.1%}"
    yield "The default curve at their mean ratings", f"{odds.p_win:.1%}", f"{odds.p_draw:.1%}"


def iter_forecast_rows(data_directory: Path) -> Rows:
    """Yield the scores of a forecast model that is trained on the earlier Titled Tuesday games in `data_directory`."""
    paths = find_paths(data_directory, TITLED_TUESDAY)
    model = halfmove.forecast.train(paths, until=TEST_START_DATE)
    result = halfmove.forecast.score(paths, model=model, since=TEST_START_DATE)
    assert result.comparison
    yield "Games", *SCORE_COLUMNS
    yield f"{result.comparison.model.count:,}", *format_scores(result.comparison, CURVE_LABEL)


def iter_live_rows(data_directory: Path) -> Rows:
    """Yield the scores of a live model that is trained on the earlier Titled Tuesday games in `data_directory`."""
    paths = find_paths(data_directory, TITLED_TUESDAY)
    model = halfmove.live.train(paths, until=TEST_START_DATE)
    result = halfmove.live.score(paths, model=model, since=TEST_START_DATE, sample_players=LIVE_PLAYER_FRACTION)
    yield SCORE_COLUMNS
    yield format_scores(result.comparison, PRE_GAME_LABEL)


def iter_pool_rows(model: str, data_directory: Path, pool_count: int = len(POOL_SOURCES)) -> Rows:
    """Yield the scores of the shipped `model` on the first `pool_count` of POOL_SOURCES in `data_directory`."""
    sources = list(POOL_SOURCES.items())[:pool_count]
    yield "Pool", "Ratings", *pools.COLUMNS_BY_MODEL[model]
    yield from pools.iter_table_rows(model, {pool: find_paths(data_directory, path)[0] for pool, path in sources})


def iter_form_rows(data_directory: Path) -> Rows:
    """Yield the effects of streaks, warm-up and bullet ratings in two pools of `data_directory`, in rating points."""
    yield "Pool", "Each game of a streak", "Each point above expectation", "Warm-up", "100 bullet points, at blitz"
    for pool, pattern in ("Lichess, January 2013", LICHESS_MONTH), ("Titled Tuesday", TITLED_TUESDAY):
        effects = halfmove.forecast.evaluate_form(open_games(find_paths(data_directory, pattern)))
        streaks = effects.streaks
        assert streaks
        yield (
            pool,
            format_cell(streaks.per_game.excess, ".1f"),
            format_cell(streaks.per_point.excess, ".1f"),
            format_cell(streaks.warm_up.excess, ".1f") if streaks.warm_up else "",
            format_cell(effects.blitz.points, ".0f") if effects.blitz else "",
        )


def iter_identification_rows(data_directory: Path) -> Rows:
    """Yield the accuracy of identifying the most active Titled Tuesday players in `data_directory`."""
    paths = find_paths(data_directory, TITLED_TUESDAY)
    start_date, end_date = STYLE_TEST_PERIOD
    yield "Candidates", "Accuracy from one game", "Accuracy from ten games"
    for label, candidate_count, games in (
        ("20", 20, paths),
        ("20, with clocks removed", 20, halfmove.load(paths).drop("clocks")),
        ("100", 100, paths),
    ):
        model = halfmove.style.train(games, top=candidate_count, until=start_date)
        accuracy = halfmove.style.score(games, model=model, since=start_date, until=end_date).accuracy_by_games
        yield label, format_cell(accuracy[1], ".1%"), format_cell(accuracy[10], ".1%")


def iter_habit_rows(data_directory: Path) -> Rows:
    """Yield the rate at which pages report a habit in each simulated league. `data_directory` is unused."""
    yield habits.HEADER[:-1]
    yield from (row[:-1] for row in habits.iter_table_rows())


def iter_sparring_rows(data_directory: Path) -> Rows:
    """Yield the sparring partner's performance at each rating. It requires Stockfish. `data_directory` is unused."""
    yield sparring.HEADER
    yield from sparring.iter_table_rows(sparring.DEFAULT_GAME_COUNT, sparring.DEFAULT_RATINGS)


@cache
def collect_event_forecasts(data_directory: Path) -> pl.DataFrame:
    """Return the simulated probabilities and the outcomes of the events of EVENT_SOURCES in `data_directory`."""
    return events.collect_forecasts(find_paths(data_directory, *EVENT_SOURCES))


def iter_event_score_rows(data_directory: Path) -> Rows:
    """Yield the Brier scores for first place of the events in `data_directory`."""
    yield events.BRIER_HEADER
    yield events.build_brier_row(collect_event_forecasts(data_directory))


def iter_event_calibration_rows(data_directory: Path) -> Rows:
    """Yield the calibration of the probability of first place in the events in `data_directory`."""
    yield "Mean probability of first place", "Observed frequency", "Forecasts"
    yield from events.iter_calibration_rows(collect_event_forecasts(data_directory), "first", "won")


def iter_growth_rows(data_directory: Path) -> Rows:
    """Yield each command's time and memory ratios for ten times the games. `data_directory` is unused."""
    yield "Command", "Games in the smaller run", "Time ratio", "Memory ratio"
    # The cache is empty, so that every result is computed.
    with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ, HALFMOVE_CACHE=f"{directory}/cache"):
        for row in growth.iter_table_rows(list(growth.COMMANDS), GROWTH_GAME_COUNT, Path(directory)):
            command, game_count, _, _, time_ratio, _, _, memory_ratio = row
            yield command, game_count, time_ratio, memory_ratio


def iter_shipped_model_rows(data_directory: Path) -> Rows:
    """Yield the recipe and the training games in the card of each shipped model. `data_directory` is unused."""
    yield "Model", "Recipe", "Training games", "First date", "Last date"
    for path in sorted(SHIPPED_MODELS_DIRECTORY.glob("*/card.json")):
        card = json.loads(path.read_text(encoding="utf-8"))
        dates = (card["first_date"] or "", card["last_date"] or "")
        yield f"`{path.parent.name}`", f"`{card['recipe']}`", f"{card['games']:,}", *dates


TABLE_GENERATORS: dict[str, Callable[[Path], Rows]] = {
    "odds": iter_odds_rows,
    "odds-checks": iter_odds_check_rows,
    "streak": iter_streak_rows,
    "default-curves": iter_default_curve_rows,
    "elite-favourites": iter_elite_favourite_rows,
    "default-errors": iter_default_error_rows,
    "forecast": iter_forecast_rows,
    "live": iter_live_rows,
    "forecast-by-pool": partial(iter_pool_rows, "forecast"),
    "live-by-pool": partial(iter_pool_rows, "live"),
    "form": iter_form_rows,
    "identification": iter_identification_rows,
    "rating-by-pool": partial(iter_pool_rows, "strength", pool_count=2),  # the Lichess pools
    "habits": iter_habit_rows,
    "moves-by-pool": partial(iter_pool_rows, "moves", pool_count=4),  # the human pools
    "sparring": iter_sparring_rows,
    "event-scores": iter_event_score_rows,
    "event-calibration": iter_event_calibration_rows,
    "growth": iter_growth_rows,
    "shipped-models": iter_shipped_model_rows,
}

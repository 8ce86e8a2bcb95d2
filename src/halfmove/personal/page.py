"""One player's page: the measures of their moves, and the findings about their results."""

import zoneinfo
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import polars as pl

from halfmove.analysis import AnalysisConfig, GameAnalysis, resolve_analysis_config
from halfmove.analysis.verification import Verifier, open_verifier
from halfmove.games.fingerprint import compute_fingerprint
from halfmove.personal import circumstances
from halfmove.personal.clock import measure_clock_use, measure_time_trouble
from halfmove.personal.evaluated_games import analyse_with_engine, evaluate_games
from halfmove.personal.finding import FAMILYWISE_ERROR_RATE, MIN_GAMES, Finding, try_study
from halfmove.personal.level import estimate_playing_level
from halfmove.personal.measures.comparison import Measure, measure_player
from halfmove.personal.openings.repertoire import find_departures, read_repertoire
from halfmove.personal.openings.tree import (
    TREE_PLIES,
    Openings,
    build_opening_tree,
    find_repeated_mistakes,
    select_opening_games,
)
from halfmove.personal.owner import open_record
from halfmove.personal.positions import find_worst_positions
from halfmove.personal.puzzles import find_puzzles
from halfmove.personal.ratings import summarize_ratings
from halfmove.personal.record import PlayerRecord
from halfmove.personal.rejected_games import count_rejected_games
from halfmove.personal.result import PlayerPage
from halfmove.personal.runs import find_extreme_runs
from halfmove.personal.turnarounds import find_turnarounds
from halfmove.personal.view import TOPIC_TITLES
from halfmove.render.output_paths import PAGE_SUFFIXES, check_output_path
from halfmove.render.page import write_page
from halfmove.render.phrases import describe_period
from halfmove.render.result import build_view
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import run_concurrently
from halfmove.runtime.memoization import memoize_result
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.text import format_count
from halfmove.stats.splits import compute_period

_GAP_WARNING_FRACTION = 0.1
_PUZZLE_COUNT = 6


def player(
    name: Source,
    games: Source | None = None,
    output: StrPath = "player.html",
    *,
    analyse: int | None = None,
    engine: StrPath | None = None,
    repertoire: StrPath | None = None,
    timezone: str = "UTC",
    seed: int = 0,
    **options: Unpack[Options],
) -> PlayerPage:
    """Analyse one player's games, and write what they should work on as an offline page.

    Args:
        name: The name of a player in `games`, an account such as "lichess:@name", an export, or several accounts or
            exports of one person.
        games: The source of the games, if `name` is a name.
        output: The path of the HTML page to write.
        analyse: The number of latest games for the engine, if one is installed: by default, those that take about a
            minute on two cores. Games that it analysed before are used too, and it verifies each board shown. 0
            disables it.
        engine: The path of a UCI engine. By default, Stockfish is used.
        repertoire: A PGN file of the lines that the player intends to play.
        timezone: The time zone for times of day, such as "Europe/Oslo".
        seed: The seed of the simulations.
        **options: Options that select and read the games.

    Returns:
        The contents of the page.

    Raises:
        HalfmoveError: If the player is not found or has no selected game, or an argument is invalid.

    Example:
        >>> page = halfmove.player("sim-0001", games.head(60), "player.html", analyse=0)
        >>> page.player, page.path.exists()
        ('sim-0001', True)
    """
    path = expand_path(output)
    config = resolve_analysis_config(analyse, engine)
    _check_timezone(timezone)
    check_output_path(path, PAGE_SUFFIXES)
    repertoire_moves = None if repertoire is None else read_repertoire(expand_path(repertoire))
    if repertoire is not None and path.resolve() == expand_path(repertoire).resolve():
        raise HalfmoveError(f"Writing {path} would overwrite the repertoire. Name another file.")
    record = open_record(name, games, **options)
    record.games.inputs.check_output_path(path)
    analysis = None
    if config.engine_path:
        analysis = analyse_with_engine(record.games, record.fetch_latest_games(config), config)
    # The engine's cache can grow between two runs, so the games that it has judged are part of the key.
    engine_rows = analysis and analysis.games.select("row", "source").rows()
    page = memoize_result(
        compute_fingerprint(record.games),
        (record.player, config, engine_rows, timezone, seed),
        partial(_build_page, record, config, analysis, timezone, seed),
    )
    page = replace(page, path=path)
    if repertoire_moves is not None:
        page = replace(page, openings=replace(page.openings, departures=find_departures(record, repertoire_moves)))
    write_page(build_view(page), path)
    return page


def _build_page(
    record: PlayerRecord, config: AnalysisConfig, analysis: GameAnalysis | None, timezone: str, seed: int
) -> PlayerPage:
    """Compute the page of `record` with the engine of `config` and its `analysis`. The page's path is left unset."""
    evaluated = evaluate_games(record.fetch_latest_games(config), analysis)
    with open_verifier(config) as verifier:
        findings = compute_findings(record, verifier, timezone, seed)
        measures, priorities = measure_player(record, evaluated, verifier)
        openings = Openings(
            build_opening_tree(select_opening_games(record, TREE_PLIES)), find_repeated_mistakes(record, verifier)
        )
        puzzles = find_puzzles(record, evaluated, verifier, _PUZZLE_COUNT)
    headline = _format_headline(measures, priorities, findings)
    excluded_counts = _count_excluded_games(record, evaluated.games)
    if record.gap_fraction > _GAP_WARNING_FRACTION:
        headline += (
            f" Games are missing: your rating jumps before {record.gap_fraction:.0%} of these. If they were "
            "picked, as analysed games or wins are, that alone can make anything stand out."
        )
    wins, draws, losses = (int((record.selected_games["score"] == score).sum()) for score in (1, 0.5, 0))
    return PlayerPage(
        *(Path(), record.name, len(record.selected_games), len(record.schedule), record.games.simulated),
        summary=f"{headline} {_describe_coverage(record, excluded_counts)}",
        findings=findings,
        wins=wins,
        draws=draws,
        losses=losses,
        measures=measures,
        priorities=priorities,
        openings=openings,
        puzzles=puzzles,
        judged_by=evaluated.method_description,
        left_out=excluded_counts,
        subtitle=f"{describe_period(compute_period(record.selected_games['date']))}. From {record.games.label}.",
        headline=headline,
    )


def _check_timezone(timezone: str) -> None:
    """Raise HalfmoveError if `timezone` is not an IANA time zone name."""
    if timezone != "UTC" and timezone not in zoneinfo.available_timezones():
        raise HalfmoveError(f"There is no time zone {timezone!r}. Give one such as Europe/Oslo or America/New_York.")


def _format_headline(measures: dict[str, Measure], priorities: list[str], findings: dict[str, Finding]) -> str:
    """Return the page's first sentences: the `priorities` among `measures`, and the `findings` that stand out."""
    habit_titles = [TOPIC_TITLES[topic] for topic, finding in findings.items() if finding.verdict == "stands out"]
    habit_sentence = f" In your results, see: {'; '.join(habit_titles)}." * bool(habit_titles)
    if priorities:
        return f"To work on: {'; '.join(measures[name].title for name in priorities)}.{habit_sentence}"
    if all(measure.verdict == "too few games" for measure in measures.values()):
        return f"It takes {MIN_GAMES} games with moves to say what to work on.{habit_sentence}"
    return f"No weakness sets you apart from opponents of your rating.{habit_sentence}"


def _count_excluded_games(record: PlayerRecord, evaluated_games: pl.DataFrame) -> dict[str, int]:
    """Count the games of `record` that are not in `evaluated_games`, or that ingest rejected, by reason."""
    excluded_games = record.selected_games.join(evaluated_games, on="row", how="anti")
    oldest_index = record.selected_games.join(evaluated_games.head(1), on="row", how="semi")["index"].max() or 0
    reason = (
        pl.when("chess960")
        .then(pl.lit("Chess960"))
        .when(pl.col("plies").fill_null(0) == 0)
        .then(pl.lit("no moves"))
        .when(pl.col("index") < oldest_index)
        .then(pl.lit("older games"))
        .otherwise(pl.lit("set-up position or null move"))
    )
    return dict((Counter(excluded_games.select(reason).to_series()) + count_rejected_games(record)).most_common())


def _describe_coverage(record: PlayerRecord, excluded_counts: dict[str, int]) -> str:
    """Describe which games of `record` were used, including the `excluded_counts` by reason."""
    uncompared_count = len(record.selected_games) - len(record.schedule)
    estimated_count = int(record.schedule["estimated"].sum())
    reasons = ", ".join(f"{reason} ({count:,})" for reason, count in excluded_counts.items())
    text = f"Left out of the measures: {reasons}. " * bool(excluded_counts)
    text += f"Results are set against expectation in {format_count(len(record.schedule), 'game')}"
    text += (
        f"; the other {uncompared_count:,} are casual, unfinished, or lack a settled rating."
        if uncompared_count
        else "."
    )
    if estimated_count:
        text += (
            f" In {estimated_count:,} the site gives only ratings from after the game, "
            "so those before it are estimates."
        )
    return f"{text} A player with no habits at all is told of one on at most 1 page in {1 / FAMILYWISE_ERROR_RATE:.0f}."


def get_tested_topics(timezone: str, seed: int) -> dict[str, Callable[[PlayerRecord], Finding]]:
    """Return the TESTED_TOPIC_COUNT studies that can claim a habit, by topic, bound to `timezone` and `seed`."""
    return {
        "colour": circumstances.compare_by_colour,
        "opening": circumstances.compare_by_opening,
        "positions": find_worst_positions,
        "time-control": circumstances.compare_by_time_control,
        "opponents": circumstances.compare_by_rating_gap,
        "hour": partial(circumstances.compare_by_hour, timezone=timezone),
        "in-a-row": circumstances.compare_by_session_position,
        "tilt": circumstances.compare_by_previous_result,
        "other-speed": circumstances.compare_by_other_speed_trend,
        "runs": partial(find_extreme_runs, seed=seed),
    }


def compute_findings(record: PlayerRecord, verifier: Verifier, timezone: str, seed: int) -> dict[str, Finding]:
    """Run every study on `record` concurrently, with `verifier`, `timezone` and `seed`, and return them by topic."""
    topics: dict[str, Callable[[PlayerRecord], Finding]] = {
        "rating": summarize_ratings,
        **get_tested_topics(timezone, seed),
        "clock": measure_clock_use,
        "time-trouble": measure_time_trouble,
        "turnarounds": partial(find_turnarounds, verifier=verifier),
        "level": estimate_playing_level,
    }
    return run_concurrently(
        "Studying the games", {name: partial(try_study, name, study, record) for name, study in topics.items()}
    )

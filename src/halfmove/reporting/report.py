"""Run the studies and write the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Unpack, cast

import polars as pl

from halfmove.games.collection import Games
from halfmove.games.filters import is_pending
from halfmove.games.fingerprint import compute_fingerprint
from halfmove.games.loading import open_games
from halfmove.render.blocks import Section, View
from halfmove.render.output_paths import PAGE_SUFFIXES, check_output_path
from halfmove.render.page import write_page
from halfmove.render.result import Result, build_view
from halfmove.reporting.studies import STUDIES, Study
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.executors import run_concurrently
from halfmove.runtime.limits import MAX_EVENT_GAMES
from halfmove.runtime.memoization import memoize_result
from halfmove.runtime.options import Options, Source, StrPath, has_any_option
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_count
lazy from halfmove.events.tournament import event
lazy from halfmove.simulation import simulate

_EVENT_SECTION_ID = "event"
_MAX_GAMES_FOR_CONCURRENCY = 5_000_000  # with more, two studies at once would take too much memory


@dataclass(frozen=True)
class Report(Result):
    """A report page and its path. Its tables and charts are prefixed by section id, as in `forecast.scores`.

    Attributes:
        path: The HTML file that was written.
        title: The page's heading.
        subtitle: The line under the heading, which describes the games.
        simulated: Whether the games include simulated ones.
        sections: One section per study, in page order. For a single tournament, its sections come first.
        absent_data: Those of "results", "names", "ratings" and "moves" that no selected game has.
        lead: The sentence that says how many studies have no finding, and why. It is empty if all have one.
    """

    path: Path
    title: str
    subtitle: str
    simulated: bool
    sections: tuple[Section, ...]
    absent_data: tuple[str, ...] = ()

    @property
    def lead(self) -> str:
        """Return the sentence that says how many studies have no finding, and why, or "" if all have one."""
        unavailable_count = sum(not section.available for section in self.sections)
        if not unavailable_count:
            return ""
        studies = f"{unavailable_count} of the {len(self.sections)} studies"
        if self.absent_data:
            return f"These games have no {' and no '.join(self.absent_data)}. There is no finding for {studies}."
        return f"These games are too few for {studies}."


@build_view.register
def _build_report_view(report: Report) -> View:
    """Return the view of `report`. A tournament's section becomes the opening, and unavailable studies are folded."""
    first_section, *other_sections = report.sections
    if first_section.id == _EVENT_SECTION_ID:
        sections = [
            section if section.available else replace(section, fold_label="Too few games for")
            for section in other_sections
        ]
        return View(
            report.title, first_section.finding, first_section.blocks, report.simulated, report.subtitle, sections
        )
    return View(report.title, report.lead, (), report.simulated, report.subtitle, report.sections)


def report(
    games: Source | Games | None = None,
    output: StrPath = "report.html",
    *,
    studies: str | Sequence[str] | None = None,
    **options: Unpack[Options],
) -> Report:
    """Run every study that the games support, and write the results as one offline HTML page.

    A section for which the games are too few says so. If the games form one tournament and the default studies are
    selected, the page opens with its standings and probabilities, as in `event`.

    Args:
        games: The games to study. By default a simulated league.
        output: The path of the HTML file to write.
        studies: The ids of the sections to include, as a list or separated by commas. By default all except "recipes"
            and "style-recipes".
        **options: The options that select games and control how they are read.

    Returns:
        The path of the page, and its sections with their findings, tables and charts.

    Raises:
        HalfmoveError: If a study id is unknown, no game is selected, or `output` is unwritable, has an unsupported
            suffix or would overwrite the games.

    Example:
        >>> result = halfmove.report(games, "report.html", studies="overview")
        >>> result.path.name, [section.id for section in result.sections]
        ('report.html', ['overview'])
    """
    path = expand_path(output)
    selected_studies = _select_studies(studies)
    check_output_path(path, PAGE_SUFFIXES)
    collection = None if games is None else open_games(games, **options)
    if collection:
        collection.inputs.check_output_path(path)

    def compute_report() -> Report:
        if collection:
            return _run_studies(collection, collection.label, selected_studies)
        league = open_games(cast(Source, simulate().games), **options)
        return _run_studies(league, "A simulated league", selected_studies)

    content_key = (
        compute_fingerprint(collection) if collection else None if has_any_option(options) else "the simulated league"
    )
    study_ids = [selected_study.id for selected_study in selected_studies]
    result = replace(memoize_result(content_key, study_ids, compute_report), path=path)
    write_page(build_view(result), path)
    return result


def _run_studies(games: Games, subtitle: str, selected_studies: list[Study]) -> Report:
    """Run `selected_studies` on `games`, and return a report with `subtitle` whose path is not yet set."""
    game_count = games.history.select((pl.col("selected") & ~is_pending()).sum()).item()
    if not games.history["selected"].any():
        raise HalfmoveError("No game is selected, so there is nothing to report. Widen the selection.")
    tasks = {study.id: partial(_compute_section, study, study.load_function(), games) for study in selected_studies}
    sections = run_concurrently("Studies", tasks, 1 if len(games.history) > _MAX_GAMES_FOR_CONCURRENCY else None)
    title = f"What {format_count(game_count, 'simulated game' if games.simulated else 'chess game')} can tell us"
    event_view = _build_single_event_view(games) if selected_studies == _select_studies(None) else None
    if event_view:
        event_sections = (
            Section(_EVENT_SECTION_ID, event_view.title, event_view.finding, event_view.blocks),
            *event_view.sections,
        )
        return Report(
            Path(), event_view.title, event_view.subtitle, games.simulated, (*event_sections, *sections.values())
        )
    return Report(Path(), title, subtitle, games.simulated, tuple(sections.values()), _find_absent_data(games))


def _find_absent_data(games: Games) -> tuple[str, ...]:
    """Return those of results, names, ratings and moves that none of the selected `games` has."""
    is_present = {
        "results": pl.col("outcome").is_not_null(),
        "names": pl.coalesce("white", "black").is_not_null(),
        "ratings": pl.coalesce("white_rating", "black_rating").is_not_null(),
        "moves": pl.col("plies") > 0,
    }
    return tuple(
        name
        for name, condition in is_present.items()
        if not games.history.select((condition & pl.col("selected")).any()).item()
    )


def _build_single_event_view(games: Games) -> View | None:
    """Return the view of the tournament that the selected `games` form, or None if they are not exactly one."""
    rounds = games.history["round"].filter(games.history["selected"])
    if len(rounds) > MAX_EVENT_GAMES or rounds.null_count() > len(rounds) / 10 or games.selection.players:
        return None
    if _is_one_players_games(games):
        return None
    try:
        return build_view(event(games))
    except HalfmoveError:  # they are several events, or lack what one needs
        return None


def _is_one_players_games(games: Games) -> bool:
    """Return whether one of three or more players is in all the selected `games`, as in a gauntlet or an export."""
    pairings = games.history.filter("selected").select("white", "black")
    game_counts = pl.concat(pairings.get_columns()).drop_nulls().unique_counts()
    return len(game_counts) > 2 and game_counts.max() == len(pairings)


def _select_studies(studies: str | Sequence[str] | None) -> list[Study]:
    """Return the studies whose ids are in `studies`, in page order, or the default studies for None."""
    if studies is None:
        return [study for study in STUDIES if study.is_default]
    id_list = studies if isinstance(studies, str) else ",".join(studies)
    requested_ids = {name.strip().lower() for name in id_list.split(",")} - {""}
    known_ids = [study.id for study in STUDIES]
    unknown_ids = sorted(requested_ids - set(known_ids))
    if unknown_ids or not requested_ids:
        cause = f"There is no study called {unknown_ids[0]!r}" if unknown_ids else "No study was named"
        raise HalfmoveError(f"{cause}. Choose from {', '.join(known_ids)}.")
    return [study for study in STUDIES if study.id in requested_ids]


def _compute_section(study: Study, run_study: Callable[[Games], Result], games: Games) -> Section:
    """Return the section of `study` from `run_study(games)`, marked unavailable if the games are too few."""
    try:
        with show_progress(study.title, None):
            study_view = build_view(run_study(games))
    except TooFewGamesError as error:
        return Section(study.id, study.title, str(error), available=False)
    return Section(study.id, study.title, study_view.finding, tuple(study_view.blocks))

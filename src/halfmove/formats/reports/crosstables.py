"""Crosstables as Chess-Results and Swiss-Manager export them: a Swiss by round, or the grid of a round robin."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from halfmove.formats.batches import ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.reports.crosstable_cells import build_grid_entries, parse_grid_cell, parse_round_cell
from halfmove.formats.reports.crosstable_layout import CrosstableLayout, iter_layouts, split_cells
from halfmove.formats.reports.crosstable_notes import POINTS_CODE, parse_tiebreak_notes, parse_title_tags
from halfmove.formats.reports.games import create_report_task, read_report_text
from halfmove.formats.reports.model import PENDING, Entrant, Report, parse_points
from halfmove.formats.table.columns import normalize_name
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters, truncate_text

_TITLE = re.compile("W?[GIFCN]M|A[GIFC]M")
_MAX_CYCLES = 16


class _Row(NamedTuple):
    """One line of the file, with its number and its cells."""

    line: int
    text: str
    cells: list[str]

    def get_cell(self, column: int | None) -> str:
        """Return the cell in `column`, or an empty string if there is none."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class _Table:
    """The rows of one crosstable."""

    source: str
    layout: CrosstableLayout
    rows: list[_Row]  # one for each player

    def get_value(self, row: _Row, role: str) -> str:
        """Return the cell of `row` in the column for `role`, or an empty string."""
        return row.get_cell(self.layout.columns.get(role))

    def get_numbers(self, role: str) -> list[int] | None:
        """Return the column for `role` if it gives each row a different positive integer, or else None."""
        values = [parse_points(self.get_value(row, role)) for row in self.rows]
        numbers = [int(value) for value in values if value and value > 0]
        return numbers if len(set(numbers)) == len(self.rows) else None

    def parse_results[T](self, row: _Row, parse: Callable[[str], T]) -> list[T]:
        """Return `parse` of each result cell of `row`, or raise HalfmoveError for the first that it rejects."""
        try:
            return [parse(" ".join(map(row.get_cell, span)).strip()) for span in self.layout.result_columns]
        except ValueError as error:
            cell = truncate_text(str(error), 30)
            raise self.create_error(
                row, f"has {cell!r}, which is not a result such as 12w1, -½ or 1. Correct it"
            ) from None

    def create_error(self, row: _Row, problem: str) -> HalfmoveError:
        """Return an error that names the line and the player of `row`, followed by `problem`."""
        name = truncate_text(self.get_value(row, "name"), 60)
        return HalfmoveError(escape_control_characters(f"{self.source}, line {row.line}: {name} {problem}."))


def iter_crosstable_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Yield one task that reads the crosstable in `stream` with `options`.

    Raises:
        HalfmoveError: The table is of teams, is incomplete, has an unknown result or disagrees with its points.
    """
    text = read_report_text(stream)
    lines = text.split("\n")
    layout = next(iter_layouts(lines))
    if "name" not in layout.columns:
        raise HalfmoveError(
            f"{escape_control_characters(stream.name)} is a crosstable of teams, which has no games. Give the "
            "TRF report or the PGN."
        )
    rows = [_Row(number, line, split_cells(line, layout.separator)) for number, line in enumerate(lines, 1)]
    yield create_report_task([_parse_report(rows, layout, stream.name)], text, stream.name, options)


def _parse_report(rows: list[_Row], layout: CrosstableLayout, source: str) -> Report:
    """Return the report in `rows`, which are all lines of the file `source`, in `layout`."""
    titles = [_join_cells(row) for row in rows[: layout.header_index] if any(row.cells)]
    body = [row for row in rows[layout.header_index + 1 :] if row.cells != layout.names and any(row.cells)]
    table = _Table(source, layout, [row for row in body if _is_player_row(row, layout)])
    if not table.rows:
        raise HalfmoveError(
            f"{escape_control_characters(source)} is a crosstable without players' names. Export the complete list."
        )
    tiebreaks = parse_tiebreak_notes([_join_cells(row) for row in body if not _is_player_row(row, layout)])
    keys = [normalize_name(name) for name in layout.names]
    if tiebreaks.get(1) == POINTS_CODE and "tb1" in keys:
        layout.columns.setdefault("points", keys.index("tb1"))
    is_grid = layout.is_grid and not _has_opponent_numbers(table)
    report = Report(tags=parse_title_tags(titles, None if is_grid else len(layout.result_columns)))
    codes = (code for _, code in sorted(tiebreaks.items()) if code != POINTS_CODE)
    report.tags["EventTiebreaks"] = ",".join(codes) or None
    if is_grid:
        _add_grid_entrants(report, table)
    else:
        _add_swiss_entrants(report, table)
    return report


def _join_cells(row: _Row) -> str:
    """Return the cells of a title or footer `row`, separated by tabs."""
    return "\t".join(filter(None, row.cells))


def _is_player_row(row: _Row, layout: CrosstableLayout) -> bool:
    """Return whether `row` has a name and a digit or result in `layout`, unlike a footer or a rule."""
    columns = [*layout.columns.values(), *(column for span in layout.result_columns for column in span)]
    cells = (row.get_cell(column) for column in columns if column != layout.columns["name"])
    has_name = any(map(str.isalnum, row.get_cell(layout.columns["name"])))
    return has_name and any(re.match(r"[-'\s]*[\d½*]", cell) for cell in cells)


def _has_opponent_numbers(table: _Table) -> bool:
    """Return whether the numbered columns of `table` are rounds, with cells such as `12w1`."""
    cells = (row.get_cell(span.start) for row in table.rows for span in table.layout.result_columns)
    return any(re.match(r"(?i)\d+ ?[wb]", cell) for cell in cells)


def _create_entrant(table: _Table, row: _Row) -> Entrant:
    """Return the player in `row` of `table`, without entries.

    Chess-Results has the title in an unnamed column.
    """
    unnamed_cells = (row.get_cell(column) for column, name in enumerate(table.layout.names) if not name)
    tags = {
        "Elo": table.get_value(row, "rating"),
        "Title": table.get_value(row, "title") or next(filter(_TITLE.fullmatch, unnamed_cells), None),
        "FideId": table.get_value(row, "fide_id").removesuffix(".0").lstrip("0"),
        "StartNumber": table.get_value(row, "start_number").removesuffix(".0"),
    }
    return Entrant(
        table.get_value(row, "name"), row.line, row.text, {}, parse_points(table.get_value(row, "points")), tags=tags
    )


def _add_swiss_entrants(report: Report, table: _Table) -> None:
    """Add the players of `table`, which has a column for each round, to `report`.

    An opponent's number is a row's position, starting number or rank.
    """
    entrants = [_create_entrant(table, row) for row in table.rows]
    for entrant, row in zip(entrants, table.rows, strict=True):
        entries = enumerate(table.parse_results(row, parse_round_cell), 1)
        entrant.entries = {round_number: entry for round_number, entry in entries if entry}
    numberings = [range(1, len(entrants) + 1), table.get_numbers("start_number"), table.get_numbers("rank")]
    candidates = [dict(zip(numbers, entrants, strict=True)) for numbers in numberings if numbers is not None]
    report.entrants = min(candidates, key=lambda candidate: len(_find_unmatched_games(candidate)))
    unmatched = _find_unmatched_games(report.entrants)
    if unmatched:
        entrant, round_number = unmatched[0]
        row = next(row for row in table.rows if row.line == entrant.line)
        raise table.create_error(
            row,
            f"plays no. {entrant.entries[round_number].opponent} in round {round_number}, but that row is missing or "
            "has another opponent. Export the complete list of one event, in its original order",
        )
    report.tags["EventType"] = "swiss"


def _find_unmatched_games(entrants: dict[int, Entrant]) -> list[tuple[Entrant, int]]:
    """Return the entrant and round of each game of `entrants` that the opponent's row lacks."""
    pairs = {
        (round_number, number, entry.opponent)
        for number, entrant in entrants.items()
        for round_number, entry in entrant.entries.items()
        if entry.opponent
    }
    return [
        (entrants[number], round_number)
        for round_number, number, opponent in sorted(pairs)
        if opponent == number or (round_number, opponent, number) not in pairs
    ]


def _add_grid_entrants(report: Report, table: _Table) -> None:
    """Add the players of `table`, a round-robin grid without rounds or colours, to `report`."""
    player_count = len(table.layout.result_columns)
    if len(table.rows) != player_count:
        raise HalfmoveError(
            f"{escape_control_characters(table.source)} has {len(table.rows):,} players, but columns for "
            f"{player_count:,} opponents. "
            "Export the complete crosstable of one event."
        )
    results = [table.parse_results(row, parse_grid_cell) for row in table.rows]
    positions = list(range(1, player_count + 1))
    start_numbers = table.get_numbers("start_number")
    numbers = start_numbers if start_numbers and sorted(start_numbers) == positions else positions
    rounds_per_cycle = player_count - 1 + player_count % 2
    stated_cycle_count = int(report.tags["EventRounds"] or 0) // rounds_per_cycle
    cycle_count = max(1, stated_cycle_count, *(len(codes) for row_results in results for codes in row_results))
    if cycle_count > _MAX_CYCLES:
        raise HalfmoveError(
            f"{escape_control_characters(table.source)} has over {_MAX_CYCLES} games for each pair. Give the games."
        )
    blank = "-" if report.tags["EventFinished"] == "true" else PENDING
    is_by_position = not any(row_results[index] for index, row_results in enumerate(results))  # the diagonal is empty
    for number, row, row_results in zip(numbers, table.rows, results, strict=True):
        by_number = [codes for _, codes in sorted(zip(numbers, row_results, strict=True))]
        ordered_results = by_number if is_by_position else row_results
        if ordered_results[number - 1]:
            raise table.create_error(row, "has a result on the diagonal. Export the rows in their original order")
        report.entrants[number] = _create_entrant(table, row)
        report.entrants[number].entries = build_grid_entries(number, ordered_results, cycle_count, blank)
    report.tags["EventType"] = "double round-robin" if cycle_count == 2 else "round-robin"
    report.tags["EventRounds"] = str(cycle_count * rounds_per_cycle)
    report.tags["EventColours"] = "assumed"

"""A report's point system, and the check of each player's results against the points column."""

from collections.abc import Iterable, Iterator, Mapping

from halfmove.formats.reports.model import PENDING, Entrant, GameRecord, Report
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters, truncate_text

_STANDARD = {"1": 1.0, "=": 0.5, "0": 0.0}
_COMMON_SYSTEMS = (_STANDARD, {"1": 3.0, "=": 1.0, "0": 0.0}, {"1": 2.0, "=": 1.0, "0": 0.0})
_DEFAULT_CODES = dict.fromkeys("W+FU", "1") | dict.fromkeys("DH", "=") | {"L": "0"}
_TOLERANCE = 0.051  # the points column has one decimal


def get_point_value(point_values: Mapping[str, float], code: str, colour: str = "-") -> float:
    """Return the points for the result `code` with `colour`. A code that `point_values` lacks has FIDE's default."""
    default_code = _DEFAULT_CODES.get(code, code)
    keys = (colour + code, code, colour + default_code, default_code)
    return next((point_values[key] for key in keys if key in point_values), _STANDARD.get(default_code, 0.0))


def get_round_points(entrant: Entrant, round_number: int, point_values: Mapping[str, float]) -> float:
    """Return the points awarded to `entrant` in `round_number`, by default from `point_values`.

    `entrant` must have an entry for `round_number`.
    """
    entry = entrant.entries[round_number]
    return entrant.awarded_points.get(round_number, get_point_value(point_values, entry.code, entry.colour))


def resolve_point_values(report: Report, source: str) -> dict[str, float]:
    """Return the point values of `report`, after checking them against its points column.

    Values that the report does not declare are those of the first common system that reproduces the whole column.
    A blank column, or one of zeros, states nothing.

    Raises:
        HalfmoveError: The results of a player do not sum to that player's points. `source` names the file.
    """
    declared_values = report.point_values
    if not any(entrant.stated_points for entrant in report.entrants.values()):
        return declared_values
    last_complete_round = _find_last_complete_round(report)
    mismatches_by_system = []
    for point_values in _list_candidate_systems(declared_values):
        mismatches = _find_mismatches(report, point_values, last_complete_round)
        if not mismatches:
            return point_values
        mismatches_by_system.append((mismatches, point_values))
    # a rating report counts 1, ½ and 0
    if declared_values and not _find_mismatches(report, _STANDARD, last_complete_round):
        return declared_values
    mismatches, point_values = min(mismatches_by_system, key=lambda candidate: len(candidate[0]))
    entrant = mismatches[0]
    total = entrant.adjustment + sum(get_round_points(entrant, number, point_values) for number in entrant.entries)
    mismatch_note = f" The totals of {len(mismatches) - 1:,} more differ too." if len(mismatches) > 1 else ""
    raise HalfmoveError(
        escape_control_characters(
            f"{source}, line {entrant.line}: the results of {truncate_text(entrant.name, 60)} sum to "
            f"{total:g}, but the "
            f"points column has {entrant.stated_points:g}.{mismatch_note} Correct the results or the points column."
        )
    )


def check_rejected_games(report: Report, records: Iterable[GameRecord], source: str) -> None:
    """Check that rejecting any of `records` leaves each player of `report` with the stated points.

    Raises:
        HalfmoveError: A rejected game counts in the points column. `source` names the file.
    """
    entrants_by_line = {entrant.line: entrant for entrant in report.entrants.values()}
    for record in records:
        if not record.get("reason"):
            continue
        round_number = int(record["Round"])
        player = entrants_by_line[record["line"]]
        for entrant in player, report.entrants.get(player.entries[round_number].opponent):
            if not (entrant and entrant.stated_points and round_number in entrant.entries):
                continue
            if get_round_points(entrant, round_number, report.point_values):
                raise HalfmoveError(
                    escape_control_characters(
                        f"{source}, line {entrant.line}: the points of {truncate_text(entrant.name, 60)} cannot be "
                        f"reproduced, since round {round_number} has a {record['reason']}. Correct that game's lines."
                    )
                )


def _list_candidate_systems(declared: dict[str, float]) -> Iterator[dict[str, float]]:
    """Yield `declared`, then its completions with each common system and value of an allocated bye."""
    yield declared
    for system in [{}] if declared.keys() & {"1", "=", "w1", "b1"} else _COMMON_SYSTEMS:
        for code in "1=0":
            yield system | {"U": get_point_value(system | declared, code)} | declared


def _find_last_complete_round(report: Report) -> int:
    """Return the last round that the points column must include. A round in progress and future byes are optional."""
    entries = (item for entrant in report.entrants.values() for item in entrant.entries.items())
    games = {(round_number, entry.code == PENDING) for round_number, entry in entries if entry.opponent}
    last_round = max((round_number for round_number, is_pending in games if not is_pending), default=0)
    return last_round - ((last_round, True) in games)


def _find_mismatches(report: Report, point_values: Mapping[str, float], last_complete_round: int) -> list[Entrant]:
    """Return the entrants of `report` whose stated points disagree with `point_values`.

    The stated points may be the total after any round from `last_complete_round` on.
    """
    mismatches = []
    for entrant in report.entrants.values():
        if entrant.stated_points is None:
            continue
        totals = [0.0]
        for round_number in sorted(entrant.entries):
            total = totals[-1] + get_round_points(entrant, round_number, point_values)
            totals = [total] if round_number <= last_complete_round else [*totals, total]
        errors = (total + extra - entrant.stated_points for total in totals for extra in (0, entrant.adjustment))
        if min(map(abs, errors)) > _TOLERANCE:
            mismatches.append(entrant)
    return mismatches

"""The tie-breaks by name and by FIDE code, and the order that applies to an event."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from halfmove.events import ranking
from halfmove.events.ranking import BOARD_UNIT, Criterion
from halfmove.events.schedule import Schedule
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import format_count, truncate_text


class Tiebreak(NamedTuple):
    """A tie-break's title, its space-separated codes in FIDE's regulations (C.07), and its sort key."""

    title: str
    codes: str
    criterion: Criterion


_BASE_DEFINITIONS = {
    "points": Tiebreak("Points", "PTS MPTS", Criterion(ranking.POINTS)),
    "board_points": Tiebreak("Board points", "GPTS MPVGP", Criterion(ranking.POINTS, unit=BOARD_UNIT)),
    "buchholz": Tiebreak("Buchholz", "BH", Criterion(ranking.BUCHHOLZ)),
    "median_buchholz": Tiebreak("Median Buchholz", "BH/M1", Criterion(ranking.BUCHHOLZ, 1, 1)),
    "median_buchholz2": Tiebreak("Median Buchholz 2", "BH/M2", Criterion(ranking.BUCHHOLZ, 2, 2)),
    "average_buchholz": Tiebreak("Average of opponents’ Buchholz", "AOB", Criterion(ranking.AVERAGE_BUCHHOLZ)),
    "sonneborn_berger": Tiebreak("Sonneborn-Berger", "SB EMMSB", Criterion(ranking.SONNEBORN_BERGER)),
    "direct_encounter": Tiebreak("Direct encounter", "DE", Criterion(ranking.DIRECT_ENCOUNTER)),
    "direct_encounter_with_forfeits": Tiebreak(
        "Direct encounter with forfeits", "DE/P", Criterion(ranking.DIRECT_ENCOUNTER_WITH_FORFEITS)
    ),
    "wins": Tiebreak("Wins", "WIN", Criterion(ranking.WINS)),
    "games_won": Tiebreak("Games won", "WON", Criterion(ranking.GAMES_WON)),
    "games_with_black": Tiebreak("Games with Black", "BPG", Criterion(ranking.GAMES_WITH_BLACK)),
    "wins_with_black": Tiebreak("Wins with Black", "BWG", Criterion(ranking.WINS_WITH_BLACK)),
    "rounds_elected": Tiebreak("Rounds elected to play", "REP GE", Criterion(ranking.ROUNDS_ELECTED)),
    "progressive_score": Tiebreak("Progressive score", "PS", Criterion(ranking.PROGRESSIVE_SCORE)),
    "koya": Tiebreak("Koya", "KS", Criterion(ranking.KOYA)),
    "average_rating": Tiebreak("Average rating of opponents", "ARO", Criterion(ranking.AVERAGE_RATING)),
    "median_rating": Tiebreak("Median average rating of opponents", "ARO/M1", Criterion(ranking.AVERAGE_RATING, 1, 1)),
    "tournament_performance": Tiebreak("Tournament performance", "TPR", Criterion(ranking.PERFORMANCE)),
    "initial_rating": Tiebreak("Initial rating", "RTNG RTG", Criterion(ranking.RATING)),
    "olympiad_sonneborn_berger": Tiebreak(
        "Olympiad Sonneborn-Berger", "EMGSB/C1 ESB/C1", Criterion(ranking.SONNEBORN_BERGER, 1, unit=BOARD_UNIT)
    ),
    "extended_sonneborn_berger": Tiebreak(
        "Extended Sonneborn-Berger", "EMGSB ESB", Criterion(ranking.SONNEBORN_BERGER, unit=BOARD_UNIT)
    ),
    "opponent_board_sonneborn_berger": Tiebreak(
        "Sonneborn-Berger on opponents’ board points",
        "EGMSB",
        Criterion(ranking.SONNEBORN_BERGER, opponent_unit=BOARD_UNIT),
    ),
    "board_sonneborn_berger": Tiebreak(
        "Sonneborn-Berger on board points",
        "EGGSB SB:GP",
        Criterion(ranking.SONNEBORN_BERGER, unit=BOARD_UNIT, opponent_unit=BOARD_UNIT),
    ),
    "board_buchholz": Tiebreak(
        "Buchholz on board points", "BH:GP", Criterion(ranking.BUCHHOLZ, opponent_unit=BOARD_UNIT)
    ),
    "board_direct_encounter": Tiebreak(
        "Direct encounter on board points", "DE:GP", Criterion(ranking.DIRECT_ENCOUNTER, unit=BOARD_UNIT)
    ),
    "extended_direct_encounter": Tiebreak(
        "Extended direct encounter", "EDE", Criterion(ranking.EXTENDED_DIRECT_ENCOUNTER)
    ),
}
_CUTTABLE_NAMES = (
    "buchholz",
    "sonneborn_berger",
    "average_rating",
    "progressive_score",
    "board_buchholz",
    "board_sonneborn_berger",
    "opponent_board_sonneborn_berger",
)
DEFINITIONS = _BASE_DEFINITIONS | {
    f"{name}_cut{cut}": Tiebreak(
        f"{base.title} cut {cut}",
        " ".join(f"{code}/C{cut}" for code in base.codes.split()),
        base.criterion._replace(low_cut=cut),
    )
    for name, base in _BASE_DEFINITIONS.items()
    if name in _CUTTABLE_NAMES
    for cut in (1, 2)
}
TIEBREAKS = {name: definition.title for name, definition in DEFINITIONS.items()}
_NAMES_BY_CODE = {code: name for name, definition in DEFINITIONS.items() for code in definition.codes.split()}
_ALIASES = {"game_points": "board_points", "match_points": "points"}
_STANDARD_COLUMNS = ("buchholz_cut1", "buchholz", "sonneborn_berger", "direct_encounter", "wins")
_DEFAULT_ORDERS = {"swiss": _STANDARD_COLUMNS, "round-robin": ("sonneborn_berger", "direct_encounter", "wins")}
_OLYMPIAD_ORDER = ("olympiad_sonneborn_berger", "board_points", "buchholz_cut1")


def choose_tiebreaks(schedule: Schedule, requested: str | Sequence[str] | None, event_name: str = "") -> list[str]:
    """Return the names of the tie-breaks in order. Points come before them all, unless the list has "points".

    Args:
        schedule: The event. Its stated tie-breaks are the default, up to the first that cannot be computed.
        requested: Names or FIDE codes, or "olympiad". Between teams, board points come first unless one uses them.
        event_name: Selects the Olympiad's order for a team Swiss that states none.

    Raises:
        HalfmoveError: If `requested` has an unknown tie-break.
    """
    if requested is not None:
        names = _parse_requested_tiebreaks(requested)
    elif schedule.stated_tiebreaks:
        main_keys = ["board_points"] if _is_ranked_by_board_points(schedule) else []
        return _normalize_order(schedule, main_keys + _parse_tagged_tiebreaks(schedule)[0])
    elif is_olympiad(schedule, event_name):
        names = list(_OLYMPIAD_ORDER)
    else:
        names = list(_DEFAULT_ORDERS.get(schedule.format, ()))
    if requested is None and _is_ranked_by_board_points(schedule):
        names = ["board_points", "points", *names]
    elif schedule.format != "knockout" and not any(map(_uses_board_points, names)):
        names.insert(0, "board_points")
    return _normalize_order(schedule, names)


def describe_tiebreaks(
    schedule: Schedule, requested: str | Sequence[str] | None, event_name: str = ""
) -> Iterator[str]:
    """Yield a note for each assumption that `choose_tiebreaks` makes for `schedule`, `requested` and `event_name`."""
    if requested is None and (unused_codes := _parse_tagged_tiebreaks(schedule)[1]):
        first, *later_codes = (truncate_text(code, 30) for code in unused_codes)
        later_text = (
            f" Those after it ({truncate_text(', '.join(later_codes), 100)}) are not applied." if later_codes else ""
        )
        yield (
            f"The report’s tie-break {first} cannot be computed, so entrants who are still level at that step share "
            f"a rank.{later_text} Give --tiebreaks to choose another order."
        )
    if requested is None and not schedule.stated_tiebreaks and is_olympiad(schedule, event_name):
        yield "The event is named an Olympiad, so ties are broken in the Olympiad’s order."
    measures = {DEFINITIONS[name].criterion.measure for name in choose_tiebreaks(schedule, requested, event_name)}
    if measures & {ranking.AVERAGE_RATING, ranking.PERFORMANCE} and (unrated_count := schedule.ratings.null_count()):
        yield (
            "Tie-breaks by opponents’ ratings leave out games against "
            f"{format_count(unrated_count, 'unrated entrant')}."
        )


def get_tiebreak_columns(tiebreaks: Sequence[str]) -> list[str]:
    """Return the tie-break columns of the standings for the order `tiebreaks`: five standard ones, then the rest."""
    return [name for name in dict.fromkeys([*_STANDARD_COLUMNS, *tiebreaks]) if name not in ("points", "board_points")]


def get_criteria(schedule: Schedule, tiebreaks: Sequence[str]) -> list[Criterion]:
    """Return the sort keys for `tiebreaks`, after the main key of `schedule` unless `tiebreaks` includes it."""
    criteria = [DEFINITIONS[name].criterion for name in tiebreaks]
    if schedule.format == "knockout":
        return [Criterion(ranking.KNOCKOUT_PROGRESS), *criteria]
    main_key = DEFINITIONS["board_points" if _is_ranked_by_board_points(schedule) else "points"].criterion
    return criteria if "points" in tiebreaks else [main_key, *criteria]


def _is_ranked_by_board_points(schedule: Schedule) -> bool:
    """Return whether `schedule` ranks teams by board points, by its tag or by listing match points after them."""
    codes = schedule.stated_tiebreaks
    is_listed_first = codes[:1] == ("GPTS",) and bool({"MPTS", "MPVGP"} & set(codes))
    return schedule.boards > 1 and (is_listed_first or schedule.ranks_by_board_points)


def _find_name(text: str) -> str | None:
    """Return the name of the tie-break that `text` names or encodes, or None."""
    name = re.sub(r"[-\s]+", "_", text.strip().lower())
    name = _ALIASES.get(name, name)
    code = re.sub(r"\s|:MP|/L50$", "", text.upper()).replace("-", "/")
    return name if name in DEFINITIONS else _NAMES_BY_CODE.get(code)


def _parse_requested_tiebreaks(requested: str | Sequence[str]) -> list[str]:
    """Return the tie-break names for `requested`, a sequence or comma-separated string of names and codes."""
    names: list[str] = []
    for text in requested.split(",") if isinstance(requested, str) else requested:
        if text.strip().lower() == "olympiad":
            names += _OLYMPIAD_ORDER
        elif name := _find_name(text):
            names.append(name)
        else:
            raise HalfmoveError(
                f"There is no tie-break {truncate_text(text.strip(), 40)!r}. Give a FIDE code such as BH/C1, or choose "
                f"from olympiad, {', '.join(_BASE_DEFINITIONS)}. Some also take the suffix _cut1 or _cut2."
            )
    return names


def _parse_tagged_tiebreaks(schedule: Schedule) -> tuple[list[str], tuple[str, ...]]:
    """Return the names of the tie-breaks of `schedule` before the first unknown code, and the remaining codes.

    Skipping the unknown code instead would let a later tie-break decide what it should have decided.
    """
    names: list[str] = []
    codes = schedule.stated_tiebreaks
    # Where board points rank first, they are also the unit of every code that states none.
    ranks_by_boards = _is_ranked_by_board_points(schedule)
    for index, code in enumerate(codes):
        if ranks_by_boards:
            code = "MPTS" if code == "MPVGP" else re.sub(r"^(BH|SB|DE|PS|KS|AOB|EDE)\b(?!:)", r"\1:GP", code)
        name = _find_name(code)
        if name is None:
            return names, codes[index:]
        names.append(name)
    return names, ()


def _normalize_order(schedule: Schedule, names: list[str]) -> list[str]:
    """Return `names` without repeats, leading points, or board points unless `schedule` is a team event.

    A direct encounter may be repeated, since it depends on who is still tied.
    """
    order: list[str] = []
    for name in names:
        is_repeat = name in order and DEFINITIONS[name].criterion.measure < ranking.DIRECT_ENCOUNTER
        if not is_repeat and (name != "board_points" or schedule.boards > 1):
            order.append(name)
    if _is_ranked_by_board_points(schedule) or order[:1] == ["board_points"]:
        return order
    return [name for name in order if name != "points"]


def _uses_board_points(name: str) -> bool:
    """Return whether the tie-break `name` depends on board points, or lists the main key explicitly."""
    criterion = DEFINITIONS[name].criterion
    units = criterion.unit, criterion.opponent_unit
    return BOARD_UNIT in units or criterion.measure in (ranking.POINTS, ranking.EXTENDED_DIRECT_ENCOUNTER)


def is_olympiad(schedule: Schedule, event_name: str) -> bool:
    """Return whether `schedule` is a team Swiss that `event_name` calls an Olympiad."""
    is_named = re.search(r"(?i)\b(?:ol[iy]mp[ií]ad|olm?\b)", event_name) is not None
    return is_named and schedule.boards > 1 and schedule.format == "swiss"

"""The TRF records other than a player's line: rounds, system, point values, tie-breaks, teams, byes and penalties."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from halfmove.formats.reports.games import format_points
from halfmove.formats.reports.model import SCORES, Report, RoundEntry, Team, parse_points
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters, truncate_text

ROUNDS_START = 89
ROUND_WIDTH = 10
_NUMBER = r"([-+]?\d*[.,]?\d+)"
_SYSTEMS = {
    "double round-robin": r"(double|doppel).{0,3}(round.?robin|rr\b|rund)|round.?robin.{0,3}double|\bdrr\b",
    "round-robin": r"round.?robin|berger|\brr\b|rundenturnier|all.play.all",
    "swiss": r"swiss|schweizer|suisse|suizo|svizzero|dutch|dubov|burstein|^fide team",
    "knockout": r"knock.?out|\bk\.?o\b",
    "match": r"^(individual\W*)?match$",
}
# The result codes that each name sets: in record 162, in bbpPairings' records, and in JaVaFo's XXS.
_POINT_NAMES = {"W": "1", "D": "=", "L": "0", "A": "Z -", "Z": "Z -", "P": "U"}
_POINT_NAMES |= {"BBW": "1", "BBD": "=", "BBL": "0", "BBZ": "Z", "BBF": "-", "BBU": "U"}
_POINT_NAMES |= {"WW": "w1", "BW": "b1", "WD": "w=", "BD": "b=", "WL": "w0", "BL": "b0", "FW": "+", "FL": "-"}
_POINT_NAMES |= {"ZPB": "Z", "HPB": "H", "FPB": "F", "PAB": "U"}
_ABNORMAL_CODES = {"W": "1W", "D": "=D", "L": "0L"}


class Line(NamedTuple):
    """One line of a report, with its number from 1."""

    number: int
    text: str


def apply_records(report: Report, lines: Mapping[str, list[Line]], source: str) -> None:
    """Add the records in `lines` to `report`, which has its entrants already.

    Args:
        report: The report to update.
        lines: By record code, with an empty list for an absent code.
        source: The name of the file.

    Raises:
        HalfmoveError: A record that affects the standings is malformed, or names an unknown player or team.
    """

    def get_value(*codes: str) -> str:
        return next((value for code in codes for line in lines[code] if (value := line.text[4:].strip())), "")

    def apply_record_type(code: str, parse: Callable[[Report, str], None]) -> None:
        for line in lines[code]:
            try:
                if line.text[4:].strip():
                    parse(report, line.text.strip())
            except (ValueError, KeyError) as error:
                cause = "names an unknown player or team" if isinstance(error, KeyError) else "is not in TRF's layout"
                message = f"{source}, line {line.number}: record {truncate_text(line.text, 60)!r} {cause}. Correct it."
                raise HalfmoveError(escape_control_characters(message)) from error

    tags = {"Event": "012", "Site": "022", "Date": "042", "TimeControl": "122"}
    report.tags = {tag: get_value(code) or None for tag, code in tags.items()}
    report.round_dates = _parse_round_dates(lines["132"][0].text) if lines["132"] else {}
    report.board_count = len(re.findall("[WB]", get_value("352").upper()))
    apply_record_type("310" if lines["310"] else "013", _add_team)
    descriptions = [get_value(code).lower().replace("_", " ") for code in ("192", "092")]
    _set_event_type(report, descriptions)
    _set_round_count(report, get_value("142", "XXR"))
    _set_tiebreaks(report, get_value("212", "202"))
    for code in ("BBW", "BBD", "BBL", "BBZ", "BBF", "BBU", "XXS", "162"):
        apply_record_type(code, _add_point_values)
    apply_record_type("362", _add_match_point_values)
    apply_record_type("240", _add_requested_byes)
    apply_record_type("320", _add_allocated_byes)
    apply_record_type("330", _add_forfeited_match)
    apply_record_type("299", _add_abnormal_points)
    apply_record_type("XXZ", _add_next_round_absences)


def pad_name_columns(text: str, columns: slice) -> str:
    """Return `text` with the name in `columns` padded by characters. Some programs pad it by UTF-8 bytes."""
    data = text.encode()
    parts = data[: columns.start], data[columns], data[columns.stop :]
    prefix, name, suffix = (part.decode("utf-8", "ignore") for part in parts)
    return prefix + name.ljust(columns.stop - columns.start) + suffix


def _parse_round_dates(text: str) -> dict[int, str]:
    """Return the dates of record 132 by round. Each is YY/MM/DD above its round, so a blank leaves a gap."""
    matches = list(re.finditer(r"(?<= )[^ ]+", text))
    is_aligned = all(match.start() >= ROUNDS_START for match in matches)
    dates = {}
    for index, match in enumerate(matches):
        round_index = (match.start() - ROUNDS_START) // ROUND_WIDTH if is_aligned else index
        dates[round_index + 1] = re.sub(r"^(?=\d\d/\d\d/\d\d$)", "19" if match[0] >= "69" else "20", match[0])
    return dates


def _set_event_type(report: Report, descriptions: list[str]) -> None:
    """Set the tag EventType from the first of the lower-case `descriptions` that names a pairing system."""
    systems = (name for text in descriptions for name, pattern in _SYSTEMS.items() if re.search(pattern, text))
    system = next(systems, None)
    is_individual = re.search("individual|einzel|^fide (dutch|dubov|burstein)", " ".join(descriptions).strip())
    report.is_team_event = bool(report.teams) and not is_individual
    report.tags["EventType"] = f"team {system}" if system and report.is_team_event else system
    if report.is_team_event and re.search(r"(?<!mp) gp\b", descriptions[0]):
        report.tags["EventPrimaryScore"] = "board points"


def _set_round_count(report: Report, value: str) -> None:
    """Set the tag EventRounds from `value`, or else from the dates of rounds that are not yet paired."""
    count_match = re.match(r"\d{1,4}\b", value)
    paired_count = report.last_paired_round
    dated_count = max(report.round_dates, default=0)
    if count_match and int(count_match[0]):
        report.tags["EventRounds"] = str(max(int(count_match[0]), paired_count))
    elif dated_count >= paired_count > 0:
        report.tags["EventRounds"] = str(dated_count)


def _set_tiebreaks(report: Report, value: str) -> None:
    """Set the tag EventTiebreaks from the codes in `value`, without the primary score that record 212 lists first."""
    codes = re.findall(r"[^,;\s]+", value.upper())
    report.tags["EventTiebreaks"] = ",".join(codes[codes[:1] == ["PTS"] :]) or None


def _parse_numbers(text: str) -> list[int]:
    """Return the pairing numbers in `text`, without zeros, which are padding."""
    return [number for word in re.findall(r"[^\s,/]+", text) if (number := int(word))]


def _parse_optional_points(text: str) -> float | None:
    """Return the points in `text`, or None if it is blank. Raise ValueError if it is anything else."""
    points = parse_points(text)
    if points is None and text.strip():
        raise ValueError(text)
    return points


def _parse_named_values(text: str) -> dict[str, float]:
    """Return the pairs in `text`, such as `W 3.0    D 1.0` or `PAB=0.5`. Raise ValueError if it has none."""
    pairs = re.findall(rf"([A-Z]+)[\s=]*{_NUMBER}", text.upper())
    if not pairs:
        raise ValueError(text)
    return {name: float(value.replace(",", ".")) for name, value in pairs}


def _add_point_values(report: Report, text: str) -> None:
    """Apply `text`, a record 162, XXS or BBx, to the point values of `report`."""
    values = report.point_values
    for name, value in _parse_named_values(text if text.upper().startswith("BB") else text[3:]).items():
        values |= dict.fromkeys(_POINT_NAMES.get(name, "").split(), value)
    for code in "1=0":
        if "w" + code in values:
            values.setdefault(code, values["w" + code])


def _add_match_point_values(report: Report, text: str) -> None:
    """Apply `text`, a record 362 with the names TW, TD and TL or W, D and L, to `report`."""
    values = {"W": 2.0, "D": 1.0, "L": 0.0}
    values |= {name.removeprefix("T"): value for name, value in _parse_named_values(text[3:]).items()}
    report.tags["EventMatchPoints"] = format_points(values["W"], values["D"], values["L"])


def _add_team(report: Report, text: str) -> None:
    """Add the team in `text`, a record 310 or an unnumbered record 013, to `report`."""
    is_numbered = text.startswith("310")
    name_columns = slice(8, 40) if is_numbered else slice(4, 36)
    players_start = 73 if is_numbered else 36
    realigned = pad_name_columns(text, name_columns)
    if len(text.encode()) % 5 == (players_start + 4) % 5 != len(text) % 5:  # each player takes 5 columns
        text = realigned
    if not is_numbered and (overflow := re.match(r".*[^\d\s]", text[players_start:])):  # a name over 32 characters
        players_start += overflow.end()
        name_columns = slice(4, players_start)
    players = _parse_numbers(text[players_start:])
    number = int(text[4:7]) if is_numbered else len(report.teams) + 1
    name = text[name_columns].strip()
    if not name or any(team.name == name for team in report.teams.values()):
        name = f"{name or 'Team'} (no. {number})"
    # A report for rating omits the lines of players without a game.
    report.teams[number] = Team(name, [player for player in players if player in report.entrants])


def _add_bye(report: Report, number: int, round_number: int, code: str) -> None:
    """Give the team or player `number` of `report` a bye with `code` in `round_number`.

    A player's existing game or bye in that round is retained.
    """
    entry = RoundEntry(0, "-", code)
    if report.is_team_event:
        report.teams[number].unplayed[round_number] = entry
    else:
        report.entrants[number].entries.setdefault(round_number, entry)


def _add_requested_byes(report: Report, text: str) -> None:
    """Apply `text`, a record 240, to `report`: F, H or Z, a round, and the players or teams."""
    code = text[4].upper().replace(" ", "Z")
    round_number, *numbers = _parse_numbers(text[5:])
    if code not in "FHZ":
        raise ValueError(code)
    for number in numbers:
        _add_bye(report, number, round_number, code)


def _add_allocated_byes(report: Report, text: str) -> None:
    """Apply `text`, a record 320, to `report`: an allocated bye's points, and each round's recipient."""
    match_points = _parse_optional_points(text[4:8])
    game_points = _parse_optional_points(text[9:13])
    if game_points is not None and not report.is_team_event:
        report.point_values["U"] = game_points
    for round_number, start in enumerate(range(13, len(text), 4), 1):
        for number in _parse_numbers(text[start : start + 4]):
            _add_bye(report, number, round_number, "U")
            if report.is_team_event:
                _set_team_points(report.teams[number], round_number, match_points, game_points)


def _set_team_points(team: Team, round_number: int, match_points: float | None, board_points: float | None) -> None:
    """Set the `match_points` and `board_points` of `team` in `round_number`, where not None."""
    if match_points is not None:
        team.match_points[round_number] = match_points
    if board_points is not None:
        team.board_points[round_number] = board_points


def _add_forfeited_match(report: Report, text: str) -> None:
    """Apply `text`, a record 330, to `report`: a result such as `+-`, a round, and the two teams."""
    round_number, white, black = _parse_numbers(text[6:])
    for number, opponent, code in (white, black, text[4]), (black, white, text[5]):
        report.teams[number].unplayed[round_number] = RoundEntry(opponent, "-", "+" if code in "+1Ww" else "-")


def _add_abnormal_points(report: Report, text: str) -> None:
    """Apply `text`, a record 299, to `report`: a result type, points, a round, and the recipients.

    With a blank type the points are a bonus or penalty. Otherwise they replace the value of that type of result. No
    round means every round, and no number means everyone.
    """
    result_type = text[4].upper().strip()
    match_points = _parse_optional_points(text[5:12])
    game_points = _parse_optional_points(text[12:18])
    stated_round = int(text[18:22].strip() or 0)
    numbers = _parse_numbers(text[22:])
    if result_type and result_type not in SCORES:
        raise ValueError(result_type)
    codes = _ABNORMAL_CODES.get(result_type, result_type)
    if report.is_team_event:
        for team in (report.teams[number] for number in numbers or report.teams):
            if not result_type:
                team.adjustment += match_points or 0
                team.board_adjustment += game_points or 0
                continue
            matching_rounds = [number for number, entry in team.unplayed.items() if entry.code in codes]
            for round_number in [stated_round] if stated_round and numbers else matching_rounds:
                if stated_round in (0, round_number):
                    _set_team_points(team, round_number, match_points, game_points)
        return
    points = (match_points or 0) if game_points is None else game_points
    for entrant in (report.entrants[number] for number in numbers or report.entrants):
        if not result_type:
            entrant.adjustment += points
        for round_number, entry in entrant.entries.items():
            if entry.code in codes and stated_round in (0, round_number):
                entrant.awarded_points[round_number] = points


def _add_next_round_absences(report: Report, text: str) -> None:
    """Apply `text`, a record XXZ listing the players to omit from the next round, to `report`."""
    next_round = report.last_paired_round + 1
    if not report.is_team_event and next_round <= int(report.tags.get("EventRounds") or 0):
        for number in _parse_numbers(text[3:]):
            _add_bye(report, number, next_round, "Z")

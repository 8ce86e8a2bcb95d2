"""FIDE's tournament report (TRF-16 and TRF-2026), with the extensions of JaVaFo, bbpPairings and Lichess."""

import re
from collections import defaultdict
from collections.abc import Iterator

from halfmove.formats.batches import ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.reports.games import create_report_task, read_report_text
from halfmove.formats.reports.model import PENDING, Entrant, Report, RoundEntry, parse_points
from halfmove.formats.reports.trf_records import ROUND_WIDTH, ROUNDS_START, Line, apply_records, pad_name_columns

BAD_LINE = "player's line that is not in TRF's layout"
REPEATED = "player's number that is used twice"
_SHORT_TITLES = {"G": "GM", "M": "IM", "F": "FM", "C": "CM", "WG": "WGM", "WM": "WIM", "WF": "WFM", "WC": "WCM"}
_NAME = slice(14, 47)
_PLAYER = re.compile(
    r"001 (?P<number> *\d+ *)(?<=^.{8}) .(?P<title>.{3}) (?P<name>.{33}) (?P<rating>[ \d-]{4}) .{3} (?P<fide_id>.{11}) "
    r".{10}(?P<points>.{6}).{4}"
)
_ROUND = re.compile(r"  (?P<opponent> *\d* *)(?<=^.{6}) (?P<colour>[WBS -]) (?P<code>[-+10=½WDLHFUZAX?* ])")
_BYE_CODES = dict.fromkeys("F+1W", "F") | dict.fromkeys("H=D", "H") | {"U": "U"}


def iter_trf_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Yield one task that reads all reports in `stream` with `options`."""
    text = read_report_text(stream)
    reports = [_parse_report(lines, stream.name) for lines in _split_reports(text)]
    yield create_report_task(reports, text, stream.name, options)


def _split_reports(text: str) -> list[dict[str, list[Line]]]:
    """Return the lines of each report in `text`, by record code. Several reports may be concatenated."""
    reports: list[dict[str, list[Line]]] = [defaultdict(list)]
    for number, line in enumerate(text.split("\n"), 1):
        code = line.lstrip()[:3].upper()
        if code == "012" and reports[-1]["012"] and reports[-1]["001"]:
            reports.append(defaultdict(list))
        reports[-1][code].append(Line(number, line))
    return reports


def _parse_report(lines: dict[str, list[Line]], source: str) -> Report:
    """Return the report that consists of `lines`. A malformed player's line is rejected, and the others are kept."""
    report = Report()
    for line in lines["001"]:
        player = _parse_player(line, line.text) or _parse_player(line, pad_name_columns(line.text, _NAME))
        if player and player[0] not in report.entrants:
            report.entrants[player[0]] = player[1]
        else:
            report.rejected.append({"line": line.number, "text": line.text, "reason": REPEATED if player else BAD_LINE})
    apply_records(report, lines, source)
    return report


def _parse_player(line: Line, text: str) -> tuple[int, Entrant] | None:
    """Return the starting number and the entrant of a 001 record, or None if `text` is not in its columns."""
    text = text.rstrip().ljust(ROUNDS_START)
    fields = _PLAYER.match(text)
    if fields is None:
        return None
    entries = {}
    for round_number, start in enumerate(range(ROUNDS_START, len(text), ROUND_WIDTH), 1):
        cell = _ROUND.fullmatch(text[start : start + ROUND_WIDTH].upper().ljust(ROUND_WIDTH))
        if cell is None:
            return None
        opponent = int(cell["opponent"].strip() or 0)
        code = cell["code"].replace("½", "=").replace("A", "-")
        if opponent:
            colour = {"W": "w", "B": "b", "S": "b"}.get(cell["colour"], "-")
            entries[round_number] = RoundEntry(opponent, colour, PENDING if code in "ZX?*" else code)
        elif code != " ":
            entries[round_number] = RoundEntry(0, "-", _BYE_CODES.get(code, "Z"))
    number = int(fields["number"])
    title = fields["title"].strip().upper()
    tags: dict[str, str | None] = {
        "Elo": fields["rating"].strip(" -").lstrip("0"),
        "Title": _SHORT_TITLES.get(title, title),
        "FideId": fields["fide_id"].strip().lstrip("0"),
        "StartNumber": str(number),
    }
    return number, Entrant(
        fields["name"].strip(), line.number, line.text, entries, parse_points(fields["points"]), tags
    )

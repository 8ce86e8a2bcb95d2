"""A report as rows of the store: each game once, and each bye as an unplayed row without a Black."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.lines import open_text
from halfmove.formats.records import UNPLAYED, parse_game_records
from halfmove.formats.reports.model import PENDING, SCORES, GameRecord, Report, Team
from halfmove.formats.reports.points import (
    check_rejected_games,
    get_point_value,
    get_round_points,
    resolve_point_values,
)
from halfmove.formats.reports.teams import find_opposing_teams, list_unplayed_boards
from halfmove.formats.table.columns import normalize_name
from halfmove.formats.table.dates import DateOrderDetector, parse_timestamps
from halfmove.formats.table.time_controls import normalize_time_control
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters

MAX_CHARACTERS = 16 << 20  # 9,999 players, which is all that TRF can number, over 150 rounds
NO_OPPONENT = "game against a player with no line"
DISAGREEING = "game that its players' lines disagree on"
_BYES = {"U": ("allocated", "+/-"), "F": ("full", "+/-"), "H": ("half", "1/2-1/2"), "Z": ("zero", "-/-")}
_PLAYED_RESULTS = {(1, 0): "1-0", (0, 1): "0-1", (0.5, 0.5): "1/2-1/2"}
_FORFEIT_RESULTS = {(1, 0): "+/-", (0, 1): "-/+", (0.5, 0.5): "1/2-1/2"}
_REQUIRED_COLUMNS = ("line", "text", "reason", "Date", "TimeControl")


def read_report_text(stream: Stream) -> str:
    """Return the whole text of `stream`, without byte order marks and no-break spaces.

    Raises:
        HalfmoveError: It has more than MAX_CHARACTERS.
    """
    text = open_text(stream).read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise HalfmoveError(
            f"{escape_control_characters(stream.name)} is a report over {MAX_CHARACTERS >> 20} MiB. Split it up."
        )
    return text.replace("\ufeff", "").replace("\xa0", " ")


def create_report_task(reports: Sequence[Report], text: str, source: str, options: ReadOptions) -> ReadTask:
    """Return the task that reads `reports` with `options`; they come from `text` in the file `source`.

    Raises:
        HalfmoveError: A report disagrees with its points column, or its dates are ambiguous.
    """
    rows: list[GameRecord] = []
    for report in reports:
        report.point_values = resolve_point_values(report, source)
        _make_entrants_distinct(report)
        game_records = _RecordBuilder(report).build_records()
        check_rejected_games(report, game_records, source)
        rows += [*report.rejected, *game_records]
    names = sorted({name for row in rows for name in row}.union(_REQUIRED_COLUMNS))
    records = pl.DataFrame(rows, dict.fromkeys(names, pl.String) | {"line": pl.Int64})
    dates = DateOrderDetector()
    dates.observe_dates(records["Date"], records["line"])
    date_order = options.date_order or dates.resolve_order(source)
    return ReadTask(len(text), partial(_read_batch, records, date_order, options, text.count("\n")))


def format_points(*values: float) -> str:
    """Return `values` as the value of a tag, such as `3 1 0`."""
    return " ".join(f"{value:.12g}" for value in values)


def _read_batch(records: pl.DataFrame, date_order: str | None, options: ReadOptions, line_count: int) -> GameBatch:
    """Read `records`, which span `line_count` lines, with `options` and dates in `date_order`.

    Dates and time controls are converted to PGN's notation first.
    """
    null_text = pl.lit(None, pl.String)
    control = normalize_time_control(pl.col("TimeControl"), null_text, speed=pl.lit("classical"), online=pl.lit(False))
    days = parse_timestamps(records["Date"], date_order)["day"].dt.to_string("%Y.%m.%d")
    return parse_game_records(records.with_columns(Date=days, TimeControl=control), options, line_count)


def _make_entrants_distinct(report: Report) -> None:
    """Make each entrant of `report` distinct: drop a shared FIDE id, and number namesakes without one."""
    id_counts = Counter(entrant.tags.get("FideId") for entrant in report.entrants.values())
    name_counts = Counter(normalize_name(entrant.name) for entrant in report.entrants.values())
    exact_counts = Counter(entrant.name.lower() for entrant in report.entrants.values())
    is_online = "lichess.org" in (report.tags.get("Site") or "")  # a_b and ab are different accounts
    for number, entrant in report.entrants.items():
        if id_counts[entrant.tags.get("FideId")] > 1:
            entrant.tags["FideId"] = None
        count = exact_counts[entrant.name.lower()] if is_online else name_counts[normalize_name(entrant.name)]
        if not entrant.name or (count > 1 and not (entrant.tags.get("FideId") or "").isdecimal()):
            entrant.name = f"{entrant.name or 'Player'} (no. {number})"


class _RecordBuilder:
    """Builds the rows of one report."""

    def __init__(self, report: Report) -> None:
        """Index the teams and event tags of `report`."""
        self._report = report
        self._teams = {player: team for team in report.teams.values() for player in team.players}
        self._opposing_teams = find_opposing_teams(report)
        values = (get_point_value(report.point_values, code) for code in "1=0U")
        self._event_tags = report.tags | {"EventPoints": format_points(*values)}

    def build_records(self) -> list[GameRecord]:
        """Return the games, byes and rejected pairings in round order."""
        records = list(self._build_player_records())
        for round_number, player, code, points in list_unplayed_boards(self._report):
            records.append(self._build_bye(round_number, player, code, points) | {"TeamOnly": "true"})
        return sorted(records, key=lambda record: int(record["Round"]))

    def _build_player_records(self) -> Iterator[GameRecord]:
        """Yield the rows that the players' lines state."""
        entrants = self._report.entrants
        for number, entrant in sorted(entrants.items()):
            for round_number, entry in entrant.entries.items():
                opponent = entrants.get(entry.opponent)
                reply = opponent.entries.get(round_number) if opponent else None
                if not entry.opponent:
                    points = get_round_points(entrant, round_number, self._report.point_values)
                    if entry.code != "Z" or points or not self._report.is_team_event:  # a reserve has no bye
                        yield self._build_bye(round_number, number, entry.code, points)
                elif not (reply and reply.opponent == number != entry.opponent):
                    yield self._build_base(round_number, number) | {"reason": DISAGREEING if opponent else NO_OPPONENT}
                elif number < entry.opponent:
                    is_black = entry.colour == "b" or reply.colour == "w"
                    players = (entry.opponent, number) if is_black else (number, entry.opponent)
                    yield self._build_base(round_number, number) | self._build_game(round_number, *players)

    def _build_base(self, round_number: int, player: int) -> GameRecord:
        """Return the fields of any row of `round_number` that comes from the line of `player`."""
        entrant = self._report.entrants[player]
        date = self._report.round_dates.get(round_number) or self._event_tags.get("Date")
        return self._event_tags | {"line": entrant.line, "text": entrant.text, "Round": str(round_number), "Date": date}

    def _build_bye(self, round_number: int, player: int, code: str, points: float) -> GameRecord:
        """Return the row of a round in which `player` has no opponent. The player's team may have one."""
        kind, result = _BYES[code]
        record = self._build_base(round_number, player) | self._build_side("White", player, round_number)
        record |= {"Result": result, "Termination": UNPLAYED, "Bye": kind}
        record |= {"WhiteScore": format_points(SCORES[code]), "WhitePoints": format_points(points)}
        opposing_team = self._opposing_teams.get((round_number, record.get("WhiteTeam", "")))
        return record | _build_team_tags("Black", opposing_team, round_number)

    def _build_game(self, round_number: int, white: int, black: int) -> GameRecord:
        """Return the players and result of a pairing, or a `reason` if their lines contradict each other."""
        entrants = [self._report.entrants[number] for number in (white, black)]
        entries = [entrant.entries[round_number] for entrant in entrants]
        codes = entries[0].code + entries[1].code
        record = self._build_side("White", white, round_number) | self._build_side("Black", black, round_number)
        if codes == PENDING * 2:
            return record | {"Result": "*"}
        if not SCORES.keys() >= set(codes):
            return {"reason": DISAGREEING}
        scores = (SCORES[codes[0]], SCORES[codes[1]])
        is_played = set(codes) <= set("1=0WDL")
        if sum(scores) > 1 or (is_played and entries[0].colour == entries[1].colour != "-"):
            return {"reason": DISAGREEING}
        for side, entrant, score in zip(("White", "Black"), entrants, scores, strict=True):
            record[f"{side}Score"] = format_points(score)
            record[f"{side}Points"] = format_points(get_round_points(entrant, round_number, self._report.point_values))
        if is_played:  # PGN has no result for ½-0 or 0-0, so only the score tags state those
            return record | {"Result": _PLAYED_RESULTS.get(scores, "*"), "Rated": "false" if codes.isalpha() else None}
        return record | {"Result": _FORFEIT_RESULTS.get(scores, "-/-"), "Termination": UNPLAYED}

    def _build_side(self, side: str, player: int, round_number: int) -> GameRecord:
        """Return the tags of `player`, each prefixed with `side`."""
        entrant = self._report.entrants[player]
        tags = entrant.tags | {"": entrant.name, "Adjustment": entrant.adjustment and format_points(entrant.adjustment)}
        player_tags = {side + name: value for name, value in tags.items() if value}
        return player_tags | _build_team_tags(side, self._teams.get(player), round_number)


def _build_team_tags(side: str, team: Team | None, round_number: int) -> GameRecord:
    """Return the tags of `team` in `round_number`, each prefixed with `side`."""
    if team is None:
        return {}
    points = {
        "TeamAdjustment": team.adjustment or None,
        "TeamBoardAdjustment": team.board_adjustment or None,
        "MatchPoints": team.match_points.get(round_number),
    }
    return {f"{side}Team": team.name} | {
        side + name: format_points(value) for name, value in points.items() if value is not None
    }

"""The rounds that a team did not play over the board: byes, forfeited matches and empty boards."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from halfmove.formats.reports.model import SCORES, Report, RoundEntry, Team
from halfmove.formats.reports.points import get_point_value


class UnplayedBoard(NamedTuple):
    """A board that scores for a team although no player's line has it."""

    round_number: int
    player: int  # a key of `Report.entrants`
    code: str
    points: float


def find_opposing_teams(report: Report) -> dict[tuple[int, str], Team]:
    """Return the opponent of each team of `report` in each round, by round and team name."""
    team_by_player = {player: team for team in report.teams.values() for player in team.players}
    opponents = {}
    for team in report.teams.values() if report.is_team_event else ():
        for player in team.players:
            for round_number, entry in report.entrants[player].entries.items():
                if entry.opponent in team_by_player:
                    opponents[round_number, team.name] = team_by_player[entry.opponent]
        for round_number, entry in team.unplayed.items():
            if entry.opponent:
                opponents[round_number, team.name] = report.teams[entry.opponent]
    return opponents


def list_unplayed_boards(report: Report) -> Iterator[UnplayedBoard]:
    """Yield the boards of each bye or forfeited match that only a team record of `report` states.

    The boards are assigned to the team's first players.
    """
    board_count = report.board_count or _count_boards(report)
    for team in report.teams.values():
        players = team.players[:board_count]
        for round_number, entry in team.unplayed.items():
            if not players or _has_board_results(report, team, round_number):
                continue
            code = {"+": "F", "-": "Z"}.get(entry.code, entry.code)
            total = team.board_points.get(round_number, board_count * get_point_value(report.point_values, code))
            for player in players:
                yield UnplayedBoard(round_number, player, code, total / len(players))


def _has_board_results(report: Report, team: Team, round_number: int) -> bool:
    """Return whether a player of `team` has an opponent or a score in `round_number`."""
    absence = RoundEntry(0, "-", "Z")
    entries = (report.entrants[player].entries.get(round_number, absence) for player in team.players)
    return any(entry.opponent or SCORES.get(entry.code) for entry in entries)


def _count_boards(report: Report) -> int:
    """Return the largest number of players that one team has paired in one round, or 1."""
    counts = Counter(
        (number, round_number)
        for number, team in report.teams.items()
        for player in team.players
        for round_number, entry in report.entrants[player].entries.items()
        if entry.opponent
    )
    return max(counts.values(), default=1)

"""What a tournament report states, independent of its file format. Results use TRF's one-character codes."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

type GameRecord = dict[str, Any]  # a row for `parse_game_records`

PENDING = " "
SCORES = dict.fromkeys("1W+FU", 1.0) | dict.fromkeys("=DH", 0.5) | dict.fromkeys("0L-Z", 0.0)  # by result code


class RoundEntry(NamedTuple):
    """One player's view of one round."""

    opponent: int  # a key of `Report.entrants`, or 0 for a bye
    colour: str  # "w", "b" or "-"
    code: str  # a key of SCORES, or PENDING. A bye has U, F, H or Z


@dataclass
class Entrant:
    """A player's line."""

    name: str
    line: int
    text: str
    entries: dict[int, RoundEntry]  # by round
    stated_points: float | None = None
    tags: dict[str, str | None] = field(default_factory=dict)  # without the prefix White or Black
    adjustment: float = 0.0
    awarded_points: dict[int, float] = field(default_factory=dict)  # by round, overriding the point system


@dataclass
class Team:
    """A team, and those of its results that the players' lines cannot state."""

    name: str
    players: list[int]  # in board order
    adjustment: float = 0.0  # in match points
    board_adjustment: float = 0.0
    unplayed: dict[int, RoundEntry] = field(default_factory=dict)  # by round; `opponent` is a key of `Report.teams`
    match_points: dict[int, float] = field(default_factory=dict)  # by round, overriding the point system
    board_points: dict[int, float] = field(default_factory=dict)  # by unplayed round


@dataclass
class Report:
    """One event."""

    entrants: dict[int, Entrant] = field(default_factory=dict)
    teams: dict[int, Team] = field(default_factory=dict)
    is_team_event: bool = False
    board_count: int = 0  # 0 if not stated
    tags: dict[str, str | None] = field(default_factory=dict)  # of every game
    round_dates: dict[int, str] = field(default_factory=dict)
    point_values: dict[str, float] = field(default_factory=dict)  # by result code, or by colour and code: "w1"
    rejected: list[GameRecord] = field(default_factory=list)

    @property
    def last_paired_round(self) -> int:
        """The last round in which two players are paired, or 0."""
        entries = (item for entrant in self.entrants.values() for item in entrant.entries.items())
        return max((round_number for round_number, entry in entries if entry.opponent), default=0)


def parse_points(text: str) -> float | None:
    """Return the number in `text`, such as `2.5`, `2,5`, `2½` or `-1`, or None if it is not a number."""
    text = text.strip().replace(",", ".").replace("−", "-").replace(" ½", "½").replace("½", ".5")
    return float(text) if re.fullmatch(r"[-+]?(\d{1,9}\.?\d*|\.\d+)", text) else None

"""The contents of a player's page."""

from dataclasses import dataclass, field
from pathlib import Path

from halfmove.personal.finding import Finding
from halfmove.personal.measures.comparison import Measure
from halfmove.personal.openings.tree import Openings
from halfmove.personal.puzzles import Puzzles
from halfmove.render.result import Result


@dataclass(frozen=True)
class PlayerPage(Result):
    """The analysis of one player's games.

    Attributes:
        path: The path of the written page.
        player: The player's name.
        games: The number of selected games.
        compared: The number of those whose results are compared with expectation.
        simulated: Whether the games are simulated.
        summary: Sentences on what to work on, and on which games were excluded.
        findings: The findings about results, by topic.
        wins: The number of games won.
        draws: The number of games drawn.
        losses: The number of games lost.
        measures: The measures of moves, by name.
        priorities: The names of up to three measures to work on, costliest first.
        openings: The opening tree, repeated mistakes and repertoire departures.
        puzzles: Puzzles from the player's mistakes.
        judged_by: A sentence that says how the moves were evaluated.
        left_out: The number of games excluded from the measures, by reason.
        subtitle: The period and source of the games.
        headline: The first part of `summary`.
    """

    path: Path
    player: str
    games: int
    compared: int
    simulated: bool
    summary: str
    findings: dict[str, Finding]
    wins: int
    draws: int
    losses: int
    measures: dict[str, Measure]
    priorities: list[str]
    openings: Openings
    puzzles: Puzzles
    judged_by: str
    left_out: dict[str, int]
    subtitle: str = field(repr=False, metadata={"json": False})
    headline: str = field(repr=False, metadata={"json": False})

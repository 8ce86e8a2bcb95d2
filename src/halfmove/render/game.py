"""The block for one game: its outcome probabilities after every ply, its clocks and its turning points."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl

from halfmove.render.tables import Table
from halfmove.runtime.arrays import FloatArray

SIDES = ("white", "black")
OUTCOME_COLUMNS = ("p_white", "p_draw", "p_black")
CLOCK_COLUMNS = ("white_clock", "black_clock")
GLYPHS = {"inaccuracy": "?!", "mistake": "?", "blunder": "??"}
SERIES_NAMES = ("Evaluation", "Human forecast")  # the two curves of an analysed game
_TICK_STEPS = (1, 2, 5, 10, 20, 50, 100, 500, 1000)


@dataclass(frozen=True)
class TurningPoint:
    """A move at which the expected result of a game changed sharply.

    Attributes:
        ply: The number of plies played, including this move.
        move: The move in SAN with its number, as in 12...Nf6.
        before: White's expected score before the move, from 0 to 1.
        after: White's expected score after the move, from 0 to 1.
        cause: Whether the change came from the position ("board") or from the time left ("clock").
        sentence: A description of the turning point for the reader.
    """

    ply: int
    move: str
    before: float
    after: float
    cause: Literal["board", "clock"]
    sentence: str


class Annotation(NamedTuple):
    """A comment on one move, with the variations that a board can play."""

    ply: int  # the number of plies played, including this move
    best_line: Sequence[str]  # in UCI, from the position before the move
    refutation: Sequence[str]  # in UCI, from the position after the move
    judgement: str = ""  # a key of GLYPHS, or empty
    text: str = ""
    detail: str = ""  # shown in small type under `text`


class Commentary(NamedTuple):
    """The evaluation and the mistakes of a game."""

    summary: str
    win_percents: FloatArray  # White's, from ply 0; NaN where unknown
    annotations: Sequence[Annotation]  # in ply order
    sides: Table  # each side's accuracy and judgement counts
    initial_ply: int


class Marker(NamedTuple):
    """A labelled point on a game's chart."""

    ply: int
    height: float | None  # from 0 to 1, or None if it is unknown
    label: str
    judgement: str  # a key of GLYPHS, or empty for a turning point
    text: str


@dataclass(frozen=True)
class Game:
    """One game, which a terminal draws as a character chart and a page as an interactive board."""

    white: str | None
    black: str | None
    plies: pl.DataFrame  # from ply 0: ply, move, san, fen, eval_cp, eval_mate, the probabilities and the clocks
    move_numbers: FloatArray  # where each ply lies on an axis of moves: 12 is after Black's twelfth
    turning_points: tuple[TurningPoint, ...]
    footnote: str  # names the model that produced the probabilities
    commentary: Commentary | None = None  # if set, charts draw its evaluation in place of the probabilities
    from_black: bool = False
    kind: ClassVar[str] = "game"

    @property
    def max_clock_seconds(self) -> float:
        """Return the highest clock reading in seconds, or 0 for a game without clocks."""
        return float(np.nan_to_num(self.plies.select(CLOCK_COLUMNS).to_numpy()).max())

    def compute_curves(self) -> FloatArray:
        """Return the [ply, 2] heights, from 0 to 1, of the chart's curves.

        With a commentary, they are White's chances by SERIES_NAMES. Otherwise they are the upper edges of the bands of
        a win for White and a draw.
        """
        white, draw = self.plies.select(OUTCOME_COLUMNS[:2]).to_numpy().T
        if self.commentary:
            return np.column_stack([self.commentary.win_percents / 100, white + draw / 2])
        return np.column_stack([white, white + draw])

    def list_markers(self) -> list[Marker]:
        """Return a marker for each annotation and each turning point, in ply order."""
        if not self.commentary:
            return [
                Marker(point.ply, point.after, str(number), "", point.sentence)
                for number, point in enumerate(self.turning_points, 1)
            ]
        heights = pl.Series(self.commentary.win_percents / 100, nan_to_null=True)
        markers = [
            Marker(note.ply, heights[note.ply], GLYPHS[note.judgement], note.judgement, note.text)
            for note in self.commentary.annotations
        ]
        markers += [
            Marker(point.ply, point.after, "T", "", f"{SERIES_NAMES[1]}: {point.sentence}")
            for point in self.turning_points
        ]
        return sorted(markers, key=lambda marker: marker.ply)

    def compute_ticks(self, max_ticks: float) -> list[tuple[int, int]]:
        """Return about `max_ticks` or fewer (ply, move number) pairs to label on an axis."""
        move_numbers = self.move_numbers
        step = next((step for step in _TICK_STEPS if len(move_numbers) / 2 / step <= max_ticks), _TICK_STEPS[-1])
        return [
            (int(ply), int(move_numbers[ply]))
            for ply in np.flatnonzero((move_numbers % step == 0) & (move_numbers > 0))
        ]

"""The blocks that make up a view. A block is independent of its renderer, and all its strings are plain text."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

from halfmove.render.cards import CardSearch
from halfmove.render.charts import Plot
from halfmove.render.game import Game
from halfmove.render.phrases import format_gain_headline, format_number, format_range
from halfmove.render.tables import Table
from halfmove.stats.intervals import Estimate


@dataclass(frozen=True)
class Heading:
    """A subheading within a section."""

    text: str
    kind: ClassVar[str] = "heading"


@dataclass(frozen=True)
class Paragraph:
    """A paragraph of text."""

    text: str
    kind: ClassVar[str] = "paragraph"


@dataclass(frozen=True)
class Note:
    """A caveat, set apart from the text."""

    text: str
    kind: ClassVar[str] = "note"


class Figure(NamedTuple):
    """A formatted headline number with its label."""

    value: str
    label: str
    detail: str = ""  # usually the interval

    @classmethod
    def from_estimate(cls, label: str, estimate: Estimate, spec: str) -> Figure:
        """Return `estimate` and its interval under `label`, in the number format `spec`."""
        return cls(format_number(estimate.value, spec), label, format_range(estimate.low, estimate.high, spec))

    @classmethod
    def from_gain(cls, baseline: str, gain: Estimate, spec: str) -> Figure:
        """Return `gain` as better or worse than the named `baseline`, in the number format `spec`."""
        return cls(*format_gain_headline(gain, baseline, spec))


@dataclass(frozen=True)
class Headlines:
    """Two to four large figures in a row."""

    figures: Sequence[Figure]
    kind: ClassVar[str] = "headlines"


@dataclass(frozen=True)
class Chart:
    """A titled plot. A terminal omits charts, so an important figure must also appear in a sentence or a table."""

    name: str  # its key in `result.charts`
    title: str
    caption: str
    plot: Plot
    is_half_width: bool = False  # shares a row with an adjacent half-width block on a wide screen
    kind: ClassVar[str] = "chart"


@dataclass(frozen=True)
class Tokens:
    """A text split into tokens, with alternating background colours."""

    title: str
    pieces: Sequence[str]
    kind: ClassVar[str] = "tokens"


class Link(NamedTuple):
    """A hyperlink, or plain text if `url` is None."""

    text: str
    url: str | None  # validated, so that no untrusted text reaches a URL


class GameMoves(NamedTuple):
    """The moves of a whole game, for a board to step through."""

    start_fen: str | None  # None for the standard starting position
    moves: Sequence[str]  # in SAN
    ply: int  # the ply shown initially


class Board(NamedTuple):
    """A position, with optional arrows for the played move and a better one, and a playable line for each."""

    fen: str
    from_black: bool
    title: str
    text: str
    link: Link | None = None
    last_move: str | None = None  # in UCI, like every move below
    played: str | None = None
    better: str | None = None
    best_line: Sequence[str] = ()  # from `fen`, so it starts with `better`
    refutation: Sequence[str] = ()  # from the position after `played`
    game: GameMoves | None = None  # the game that reaches `fen`. It replaces the moves above


@dataclass(frozen=True)
class Boards:
    """A grid of interactive boards. A notebook shows static diagrams, and a terminal shows FENs."""

    boards: Sequence[Board]
    kind: ClassVar[str] = "boards"


@dataclass(frozen=True)
class GameLists:
    """Lists of links to games, collapsed until the reader opens them. Each key is its list's heading."""

    title: str
    lists: Mapping[str, Sequence[Link]]
    kind: ClassVar[str] = "games"


class Puzzle(NamedTuple):
    """A position in which the reader must find the best move."""

    fen: str
    best: str  # in SAN
    explanation: str  # shown once it is solved or given up
    link: Link
    played: str | None = None  # in UCI, like the two lines, which are playable once the puzzle is finished
    best_line: Sequence[str] = ()  # from `fen`, so it starts with `best`
    refutation: Sequence[str] = ()  # from the position after `played`


@dataclass(frozen=True)
class Puzzles:
    """Puzzles to solve on an interactive board. A terminal omits them."""

    puzzles: Sequence[Puzzle]
    kind: ClassVar[str] = "puzzles"


class Branch(NamedTuple):
    """A node of a `Tree`, with its children."""

    label: str
    name: str
    detail: str
    branches: Sequence[Branch]


@dataclass(frozen=True)
class Tree:
    """A collapsible tree, such as that of a player's openings."""

    title: str
    branches: Sequence[Branch]
    caption: str = ""
    kind: ClassVar[str] = "tree"


type Prose = Heading | Paragraph | Note | Headlines | Tokens | GameLists
type Block = Prose | Chart | Table | Tree | Boards | Puzzles | Game | CardSearch


@dataclass(frozen=True)
class Section:
    """One study or topic on a page.

    Attributes:
        id: The section's anchor on the page, and the prefix of the names of its tables and charts.
        title: The section's heading.
        finding: The main result in words or, if `available` is false, the reason why there is none.
        blocks: The tables, charts and text under the finding.
        available: Whether the games support the study.
        badge: A short label shown beside the title.
        fold_label: If not empty, the section is collapsed under one line with the others that have this label.
    """

    id: str
    title: str
    finding: str
    blocks: Sequence[Block] = field(default=(), repr=False, metadata={"json": False})
    available: bool = True
    badge: str = field(default="", repr=False, metadata={"json": False})
    fold_label: str = field(default="", repr=False, metadata={"json": False})


@dataclass(frozen=True)
class View:
    """The presentation of a result: the finding, then any blocks, then any sections of blocks."""

    title: str  # heads a page or a picture. A terminal starts at the finding, which must therefore stand alone
    finding: str
    blocks: Sequence[Block] = ()
    simulated: bool = False
    subtitle: str = ""
    sections: Sequence[Section] = ()

    def group_folded_sections(self) -> dict[str, list[Section]]:
        """Return the folded sections, grouped by the summary line that represents them."""
        labels = dict.fromkeys(section.fold_label for section in self.sections if section.fold_label)
        groups = {label: [section for section in self.sections if section.fold_label == label] for label in labels}
        return {
            f"{label}: {'; '.join(section.title for section in sections)}.": sections
            for label, sections in groups.items()
        }

    def iter_named_blocks(self) -> Iterator[tuple[str, Chart | Table]]:
        """Yield every chart and table with its name, prefixed in a section by its id, as in `forecast.scores`."""
        for prefix, blocks in [("", self.blocks), *((f"{section.id}.", section.blocks) for section in self.sections)]:
            yield from ((prefix + block.name, block) for block in blocks if isinstance(block, Chart | Table))

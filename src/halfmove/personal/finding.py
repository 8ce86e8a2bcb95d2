"""The result of one topic of a player's page, and the thresholds for claiming a habit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from halfmove.render.result import Result
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.intervals import Estimate

type Verdict = Literal["stands out", "within chance", "measured", "too few games"]

# The maximum probability that a page claims a habit for a player who has none. The measures get half of it, and the
# tested topics share the other half.
FAMILYWISE_ERROR_RATE = 0.05
TESTED_TOPIC_COUNT = 10
MIN_GAMES = 20


@dataclass(frozen=True)
class Finding(Result):
    """One sentence about a player's results, with the data behind it.

    Attributes:
        topic: The topic's key, such as "tilt".
        verdict: "stands out" claims a habit, "within chance" means that the test found none, "measured" is descriptive
            and untested, and "too few games" means that there is no estimate.
        text: The sentence.
        estimate: The figure in the sentence, with its 95% interval.
        table: The topic's data. A comparison of groups has group, games, score, expected and a two-sided p, and in
            points per 100 games surplus, low, high, difference, difference_low and difference_high.
        games: The games behind the finding, by group and latest first: group, date, colour, opponent, opponent_rating,
            result, event and url.
    """

    topic: str
    verdict: Verdict
    text: str
    estimate: Estimate | None = None
    table: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False)
    games: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False, metadata={"json": False})


def try_study[Subject](topic: str, study: Callable[[Subject], Finding], record: Subject) -> Finding:
    """Return `study(record)`, or a "too few games" finding for `topic` if it raises TooFewGamesError."""
    try:
        return study(record)
    except TooFewGamesError as error:
        reason = str(error).rstrip(".")
        return Finding(topic, "too few games", f"Too few games to tell: {reason[:1].lower()}{reason[1:]}.")

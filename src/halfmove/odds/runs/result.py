"""Result classes for one run, one player's runs, and the runs of a field of players."""

import datetime
from dataclasses import dataclass, field

import polars as pl

from halfmove.odds.runs.monte_carlo import Rarity
from halfmove.odds.runs.null_model import NullModel
from halfmove.render.result import Result
from halfmove.runtime.options import Scale

SIGNIFICANCE_LEVEL = 0.05
LONG_RUN_GAMES = 150  # a longer run indicates a persistent rating error rather than a streak
MAX_DISCONTINUITY_RATE = 0.1  # above it the games are a subset, and a run may span missing losses
MIN_GAMES = 10  # for a player to be ranked in a field


@dataclass(frozen=True)
class Run:
    """Consecutive games of one player. For a worst run, read "at most" for "at least".

    Attributes:
        first_date: The date of the first dated game, or None.
        last_date: The date of the last dated game, or None.
        games: The number of games.
        score: The points scored.
        expected: The points expected from the ratings before each game.
        expected_at_first_rating: The points expected had the player's rating stayed at its initial value.
        first_rating: The rating before the first game.
        last_rating: The rating before the run's last game with the first game's account and speed.
        mean_opponent: The opponents' mean rating.
        estimated: The number of games in which a pre-game rating is an estimate.
        surprise: The scan statistic, a log likelihood ratio, by which runs are ranked.
        log10_p_exact: The log10 probability of at least this score in these games, taken as independent.
        anywhere: The probability of a run at least as surprising, of any length, anywhere in the player's games.
        anywhere_with_form: The same, allowing for day-to-day form and persistent rating error. This is the realistic
            figure.
        rows: The row of each game in the source.
    """

    first_date: datetime.date | None
    last_date: datetime.date | None
    games: int
    score: float
    expected: float  # from the ratings before each game, which follow the run
    expected_at_first_rating: float  # had the player's rating stayed where the run began
    first_rating: int
    last_rating: int  # before the run's last game with the first one's account and speed
    mean_opponent: float
    estimated: int  # games in which a pre-game rating is an estimate
    surprise: float  # the scan statistic, by which runs are ranked
    log10_p_exact: float  # of at least this score in these very games, taken as independent
    anywhere: Rarity  # of a run at least as surprising, of any length, anywhere in the player's games
    anywhere_with_form: Rarity  # the realistic figure: with day-to-day form and the rating's lasting error
    rows: tuple[int, ...]


@dataclass(frozen=True)
class PlayerRuns(Result):
    """One player's most surprising runs.

    Attributes:
        player: The player's name.
        scale: The rating scale: lichess, chesscom or other.
        games: The number of games scanned.
        left_out: The number of the player's selected games without a result or both ratings.
        score: The total points scored.
        expected: The total points expected.
        best: The runs above expectation, most surprising first. No two share a game.
        worst: The runs below expectation, likewise.
        short: The best steep runs, if `best` has a run of over 150 games that may contain them.
        assumptions: The null model.
        schedule: A row for each game: row, date, is_white, rating, opponent_rating, score, expected and variance.
        simulated: Whether the games are simulated.
        discontinuity_rate: The share of Lichess games whose rating shows that an earlier game is missing.
    """

    player: str
    scale: Scale
    games: int
    left_out: int  # selected games without a result or both ratings
    score: float
    expected: float
    best: tuple[Run, ...]  # the most surprising first; no two share a game
    worst: tuple[Run, ...]
    short: tuple[Run, ...]  # the best steep runs, if `best` has a run over LONG_RUN games, which may hide them
    assumptions: NullModel
    schedule: pl.DataFrame = field(metadata={"json": False})
    simulated: bool = False
    discontinuity_rate: float = 0.0  # the share of Lichess games whose rating shows that an earlier one is missing


@dataclass(frozen=True)
class Leader:
    """A player with one of the rarest runs in a field.

    Attributes:
        player: The player's name.
        games: The number of the player's games scanned.
        run: The player's most surprising run.
        p_field: The probability that any examined player has a run this rare for them.
        p_field_with_form: The same, allowing for form and rating error.
    """

    player: str
    games: int
    run: Run
    p_field: float  # that any of the players examined has a run this rare for them
    p_field_with_form: float


@dataclass(frozen=True)
class FieldRuns(Result):
    """A field of players, ranked by the rarity of each one's best run.

    Attributes:
        scale: The rating scale: lichess, chesscom or other.
        players: The number of players examined.
        eligible: The number of players with at least 10 games. It exceeds `players` if those are a random sample.
        below: The number of players with p < 0.05, taking games as independent.
        below_with_form: The same, allowing for form and rating error.
        expected_below: The number expected under the null model.
        leaders: The players with the rarest runs.
        assumptions: The null model.
        ranking: A row for each examined player, by ascending p_with_form: player, games, surprise, p and p_with_form.
        leader_schedule: The first leader's games, with the columns of `PlayerRuns.schedule`.
        simulated: Whether the games are simulated.
        discontinuity_rate: The share of Lichess games whose rating shows that an earlier game is missing.
    """

    scale: Scale
    players: int  # examined
    eligible: int  # with MIN_GAMES games; more than `players` if those are a random sample
    below: int  # players with p under LEVEL
    below_with_form: int
    expected_below: float
    leaders: tuple[Leader, ...]
    assumptions: NullModel
    ranking: pl.DataFrame = field(metadata={"json": False})
    leader_schedule: pl.DataFrame = field(repr=False, metadata={"json": False})  # the first's, as in PlayerRuns
    simulated: bool = False
    discontinuity_rate: float = 0.0  # the share of Lichess games whose rating shows that an earlier one is missing

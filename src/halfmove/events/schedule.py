"""An event's format, its entrants, and what is still to be played."""

import datetime
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
import polars as pl

from halfmove.events.formats import SCHEDULED_FORMATS, Format, get_cycle_length, infer_format, parse_format
from halfmove.events.knockout import (
    assign_stages,
    count_remaining_entrants,
    find_knockout_playoffs,
    is_knockout,
    resolve_ties,
)
from halfmove.events.pairings import BYE, PAIR, PENDING, PointSystem, parse_point_system, unpivot_sides
from halfmove.events.playoffs import split_playoffs
from halfmove.events.teams import TeamEvent, find_team_event
from halfmove.formats.schema import SIDES
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.limits import MAX_EVENT_GAMES, MAX_EVENT_PLAYERS, MAX_EVENT_ROUNDS

_ARENA_NAME = re.compile(r"(?i)\barena\b|lichess\.org/tournament/")
_KNOCKOUT_NAME = re.compile(r"(?i)knock.?out|\bk\.?o\b|play-?offs?\b")


@dataclass(frozen=True)
class Schedule:
    """Entrants are players or teams, numbered from 0 as in `names`. `pairings` are as in `read_pairings`.

    Between teams, a pairing is a match, its points are match points, and white_boards are the points on the boards.
    `games` are then those on the boards, with the teams in place of the players. `playoffs` are the games that settle a
    drawn pairing or tie, with its round, or a tie in the final standings, with a null round.
    """

    format: Format
    rounds: int
    names: pl.Series
    pairings: pl.DataFrame
    games: pl.DataFrame
    boards: int = 1
    point_system: PointSystem = field(default_factory=PointSystem)
    stated_tiebreaks: tuple[str, ...] = ()
    playoffs: pl.DataFrame = field(default_factory=pl.DataFrame)
    has_stated_rounds: bool = False
    seed_ratings: pl.Series | None = None  # by entrant, for those in a knockout who enter after the listed rounds

    @property
    def has_known_format(self) -> bool:
        """Whether the format determines the remaining games, so that a winner or chances may be given."""
        return self.format in SCHEDULED_FORMATS and not self.is_open_ended

    @property
    def is_open_ended(self) -> bool:
        """Whether the file says that more rounds follow, but not how many."""
        if self.has_stated_rounds or not self.pairings["is_stated_unfinished"].any():
            return False
        return self.format != "round-robin" or not (self.pairings["kind"] == PENDING).any()

    @property
    def ranks_by_board_points(self) -> bool:
        """Whether the file ranks teams by board points before match points."""
        return self.boards > 1 and _get_tag(self.pairings, "primary_score") == "board points"

    @cached_property
    def is_finished(self) -> bool:
        """Whether no game remains that bears on first place. Without stated rounds, the last listed is the last."""
        if self.format == "knockout":
            return count_remaining_entrants(self) <= 1
        if self.format == "unknown" or self.is_open_ended or (self.pairings["kind"] == PENDING).any():
            return False
        return self.format in ("round-robin", "match") or self.last_round >= self.rounds

    @cached_property
    def adjustments(self) -> pl.Series:
        """The points that the arbiter added or removed, indexed by entrant."""
        return self._get_entrant_totals("adjustment")

    @cached_property
    def board_adjustments(self) -> pl.Series:
        """The board points that the arbiter added or removed, indexed by team."""
        return self._get_entrant_totals("board_adjustment")

    def _get_entrant_totals(self, column: str) -> pl.Series:
        """Return each entrant's value of `column` in `sides`, or 0."""
        zeros = pl.zeros(len(self.names), eager=True)
        if column not in self.sides:
            return zeros
        totals = self.sides.drop_nulls(column).unique("player", keep="last")
        return zeros.scatter(totals["player"], totals[column])

    @cached_property
    def ties(self) -> pl.DataFrame:
        """A knockout's ties, as in `resolve_ties`."""
        return resolve_ties(pl.concat([self.pairings, self.playoffs], how="diagonal"))

    @cached_property
    def sides(self) -> pl.DataFrame:
        """A row for each entrant of each pairing, from `unpivot_sides`."""
        return unpivot_sides(self.pairings)

    @cached_property
    def last_round(self) -> int:
        """The latest round that has a result, or 0."""
        return self.pairings.filter(pl.col("kind").is_in([PENDING, BYE]).not_()).select(pl.max("round")).item() or 0

    @property
    def first_date(self) -> datetime.date | None:
        """The date of the earliest pairing, if known."""
        return self.pairings.select(pl.min("date")).item()

    @cached_property
    def ratings(self) -> pl.Series:
        """Each entrant's first rating, using no round after `last_round`. A team has the mean of its players'."""
        rated = unpivot_sides(self.games).filter(
            pl.col("round") <= pl.max_horizontal(self.last_round, pl.min("round").over("player"))
        )
        first = rated.drop_nulls("rating").filter(pl.col("round") == pl.min("round").over("player"))
        means = first.group_by("player").agg(
            pl.mean("rating") if self.boards > 1 else pl.first("rating").cast(pl.Float64)
        )
        unrated = pl.repeat(None, len(self.names), dtype=pl.Float64, eager=True)
        if self.seed_ratings is None:
            return unrated.scatter(means["player"], means["rating"])
        return (
            self.seed_ratings.clone().scatter(rated["player"].unique(), None).scatter(means["player"], means["rating"])
        )

    def truncate_after(self, round_number: int) -> Self:
        """Return the schedule as of the end of `round_number`, with later results removed.

        Where results determine the pairings, later pairings are removed too, except those of the first round.
        """

        def mask_later_rounds(pairings: pl.DataFrame) -> pl.DataFrame:
            is_completed = pl.col("round") <= round_number
            is_retained = (
                pl.col("round") <= max(round_number, int(pairings["round"][0]))
                if self.format not in ("round-robin", "match")
                else True
            )
            return pairings.filter(is_retained, is_completed | (pl.col("kind") != BYE)).with_columns(
                pl.when(is_completed).then(pl.selectors.ends_with("_score", "_points", "_boards")),
                kind=pl.when(is_completed).then("kind").otherwise(pl.lit(PENDING)),
            )

        if round_number >= self.last_round:
            return self
        playoffs = self.playoffs.filter(pl.col("round") <= round_number) if len(self.playoffs) else self.playoffs
        seed_ratings = self.ratings if self.format == "knockout" else None
        return replace(
            self,
            pairings=mask_later_rounds(self.pairings),
            games=mask_later_rounds(self.games),
            playoffs=playoffs,
            seed_ratings=seed_ratings,
        )


def build_schedule(
    pairings: pl.DataFrame, names: pl.Series, format: str | None, rounds: int | None, teams: TeamEvent | None = None
) -> Schedule:
    """Return the schedule of `pairings`, whose ids index `names`. With `teams`, they are its matches.

    `format` and `rounds` override what the file states, which in turn overrides what the pairings prove.
    """
    ids = pl.concat(pairings.select(SIDES)).drop_nulls().unique().sort()
    if not 2 <= len(ids) <= MAX_EVENT_PLAYERS:
        raise HalfmoveError(
            f"An event has from 2 to {MAX_EVENT_PLAYERS:,} players, not {len(ids):,}. Choose one with `event`."
        )
    if format is not None and format not in SCHEDULED_FORMATS:
        raise HalfmoveError(f"There is no format {format!r}. Choose from {', '.join(SCHEDULED_FORMATS)}.")
    if (pairings["kind"] == BYE).all():
        raise TooFewGamesError("This event has only byes, and no pairing yet.")
    renumbered = pl.col(SIDES).replace_strict(ids, range(len(ids)), default=None, return_dtype=pl.Int64)
    pairings = pairings.with_columns(renumbered)
    event_type = _get_tag(pairings, "event_type")
    tagged_rounds = pairings.select(pl.col("rounds").filter(pl.col("rounds") > 0).max()).item()
    stated_rounds = rounds or (tagged_rounds and min(tagged_rounds, MAX_EVENT_ROUNDS))
    resolved_format = format or parse_format(event_type, len(ids)) or _find_arena_or_knockout(pairings, len(ids))
    playoffs = pairings.clear()
    if resolved_format == "knockout":
        tagged_last_round = pairings["round"].max()
        pairings = assign_stages(pairings)
        if pairings["round"].max() != tagged_last_round:  # the tag counts games, not stages
            stated_rounds = rounds
        is_playoff = find_knockout_playoffs(pairings)
        playoffs = pairings.filter(is_playoff)
        pairings = pairings.filter(~is_playoff)
    elif resolved_format != "arena":
        pairings, playoffs = split_playoffs(pairings, stated_rounds)
    listed_rounds = pairings.select(pl.max("round")).item()
    if rounds is not None and not listed_rounds <= rounds <= MAX_EVENT_ROUNDS:
        raise HalfmoveError(
            f"`rounds` must be from {listed_rounds}, the last in the file, to {MAX_EVENT_ROUNDS:,}, got {rounds:,}."
        )
    if stated_rounds is not None and stated_rounds < listed_rounds:
        stated_rounds = None
    resolved_format = resolved_format or infer_format(pairings, len(ids), stated_rounds, event_type)
    round_count = stated_rounds or listed_rounds
    games = pairings if teams is None else teams.games.with_columns(renumbered)
    if resolved_format in ("round-robin", "match"):
        if "double" in event_type and stated_rounds is None:
            round_count = max(round_count, 2 * get_cycle_length(len(ids)))
        pairings = _add_missing_pairings(pairings, len(ids), round_count)
        round_count = max(round_count, pairings.select(pl.max("round")).item())
    return Schedule(
        resolved_format,
        round_count,
        names.gather(ids),
        pairings,
        games,
        boards=teams.board_count if teams else 1,
        point_system=teams.point_system if teams else parse_point_system(pairings["point_system"], PointSystem()),
        stated_tiebreaks=tuple(filter(None, map(str.strip, _get_tag(pairings, "tiebreaks").split(",")))),
        playoffs=playoffs,
        has_stated_rounds=stated_rounds is not None,
    )


def build_team_schedule(pairings: pl.DataFrame, format: str | None, rounds: int | None) -> Schedule | None:
    """Return the schedule of the teams in `pairings`, or None if this is an individual event.

    `format` and `rounds` override what the file states.
    """
    teams = find_team_event(pairings)
    return teams and build_schedule(teams.matches, teams.names, format, rounds, teams)


def build_board_schedule(pairings: pl.DataFrame, names: pl.Series) -> Schedule:
    """Return the individual `pairings` of a team event, whose ids index `names`, with an unknown format."""
    pairings = pairings.filter(~pl.col("is_team_only"))
    ids = pl.concat(pairings.select(SIDES)).drop_nulls().unique().sort()
    games = pairings.with_columns(
        pl.col(SIDES).replace_strict(ids, range(len(ids)), default=None, return_dtype=pl.Int64)
    )
    point_system = parse_point_system(games["point_system"], PointSystem())
    round_count = games.select(pl.max("round")).item()
    return Schedule("unknown", round_count, names.gather(ids), games, games, 1, point_system, playoffs=games.clear())


def _get_tag(pairings: pl.DataFrame, column: str) -> str:
    """Return the first non-null value in `column` of `pairings`, or an empty string."""
    return str(pairings[column].drop_nulls().first() or "")


def _find_arena_or_knockout(pairings: pl.DataFrame, entrant_count: int) -> Format | None:
    """Return "arena" or "knockout" if the `pairings` of `entrant_count` entrants prove one, or else None.

    In these formats, a rematch does not indicate a further cycle.
    """
    name = _get_tag(pairings, "event_name")
    if _ARENA_NAME.search(name) and not pairings["has_round"].any():
        return "arena"
    return "knockout" if is_knockout(pairings, entrant_count, bool(_KNOCKOUT_NAME.search(name))) else None


def _add_missing_pairings(pairings: pl.DataFrame, entrant_count: int, round_count: int) -> pl.DataFrame:
    """Return `pairings` with the games that a round robin or match of `entrant_count` lacks in `round_count` rounds.

    The added games are pending, and all in one round after those that are listed.
    """
    games = pairings.filter(pl.col("kind") != BYE)
    pair_counts = games.group_by(PAIR).agg(pl.len(), more_whites=(pl.col("black") - pl.col("white")).sign().sum())
    counts = {(first, second): (count, colour_balance) for first, second, count, colour_balance in pair_counts.rows()}
    listed_rounds = games.select(pl.max("round")).item()
    cycle_length = get_cycle_length(entrant_count)
    games_per_meeting = games.group_by("round", *PAIR).len().select(pl.col("len").mode().max()).item()
    cycle_count = round(round_count / cycle_length)
    games_per_pair = max(
        pair_counts.select(pl.max("len")).item(), cycle_count * games_per_meeting * (round_count > listed_rounds)
    )
    if games_per_pair * entrant_count * (entrant_count - 1) / 2 > 2 * MAX_EVENT_GAMES:
        raise HalfmoveError(
            f"That round robin would pass {MAX_EVENT_GAMES:,} games. Pass `format='swiss'`, or fewer `rounds`."
        )
    last_round = -(-games_per_pair // games_per_meeting) * cycle_length
    if round_count == listed_rounds >= last_round:  # it is over, so what is missing was never played
        return pairings
    missing = [
        (first, second)
        if (colour_balance < 0 if colour_balance else (first + second) % 2) != bool(leg % 2)
        else (second, first)
        for first, second in combinations(range(entrant_count), 2)
        for count, colour_balance in [counts.get((first, second), (0, 0))]
        for leg in range(games_per_pair - count)
    ]
    added = pl.DataFrame(np.reshape(missing, (-1, 2)).astype(np.int64), list(SIDES), orient="row")
    added = added.with_columns(kind=pl.lit(PENDING), round=pl.lit(max(listed_rounds + 1, last_round), pl.Int32))
    return pl.concat([pairings, added], how="diagonal")

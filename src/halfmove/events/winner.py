"""Whether an event's file proves who won, and if not, why."""

import math
from typing import NamedTuple

import polars as pl

from halfmove.events.knockout import collect_ties, get_main_ties, is_decided
from halfmove.events.pairings import BYE, PENDING, unpivot_sides
from halfmove.events.schedule import Schedule
from halfmove.events.tiebreaks import DEFINITIONS, get_criteria
from halfmove.formats.schema import SIDES
from halfmove.runtime.text import format_count

_MIN_LISTED_FRACTION = 0.65  # of the entrants' rounds in a Swiss; a file of the top boards has fewer
_MAX_UNLISTED_ROUNDS = 2  # an entrant who lacks more entered late or withdrew
_UNSCHEDULED_CAVEATS = {
    "arena": "An arena has its own scoring, with bonuses that the games do not show, so no winner is named.",
    "gauntlet": "In a gauntlet the entrants have different opponents, so no winner is named.",
    "unknown": "The pairings do not prove a format, so no winner is named. Give --format and --rounds for chances.",
}


class Verdict(NamedTuple):
    """`winner` is an entrant's index, or None. `caveat` is a sentence for the headline, or empty."""

    winner: int | None = None
    caveat: str = ""


def find_winner(
    schedule: Schedule, table: pl.DataFrame, tiebreaks: list[str], has_stated_tiebreaks: bool, rejected_count: int
) -> Verdict:
    """Return the winner that `schedule` proves, or a caveat. `table` is its standings by `tiebreaks`.

    Tie-breaks decide first place only if `has_stated_tiebreaks`. No winner is named if `rejected_count`, the number of
    unreadable games, is positive.
    """
    if schedule.is_open_ended and schedule.format != "unknown":
        return Verdict(caveat="The file says that more rounds follow. Give their total with --rounds for chances.")
    if not schedule.has_known_format:
        return Verdict(caveat=_UNSCHEDULED_CAVEATS[schedule.format])
    if not schedule.is_finished:
        return Verdict(caveat=_describe_open_final(schedule))
    if rejected_count:
        return Verdict(caveat=f"{format_count(rejected_count, 'game')} could not be read, so no winner is named.")
    first = int(table["entrant"][0])
    if schedule.format == "knockout":
        if schedule.rounds > schedule.last_round:
            return Verdict(caveat=f"The file ends at round {schedule.last_round} of {schedule.rounds}.")
        return Verdict(first)
    ranks_by_boards = get_criteria(schedule, tiebreaks)[0] == DEFINITIONS["board_points"].criterion
    primary_score = pl.col("board_points" if ranks_by_boards else "points")
    leaders = table.filter(primary_score == primary_score.first())["entrant"].to_list()
    final_playoff = schedule.playoffs.filter(pl.col("round").is_null())
    if not set(leaders).isdisjoint(pl.concat(final_playoff.select(SIDES))):  # or else it is for a lower place
        return _resolve_playoff(final_playoff, leaders)
    if schedule.format in ("swiss", "match") and not schedule.has_stated_rounds:
        return Verdict(
            caveat=f"The file does not say whether round {schedule.rounds} was the last, so no winner is named. "
            "Give the number of rounds with --rounds."
        )
    caveat = _describe_missing_results(schedule, table) or _describe_armageddon_scoring(schedule, first)
    if caveat:
        return Verdict(caveat=caveat)
    if len(leaders) == 1:
        return Verdict(first)
    if has_stated_tiebreaks and len(table.filter(rank=1)) == 1:
        if _can_unlisted_rounds_decide(schedule, table, tiebreaks, leaders):
            return Verdict(caveat="The file lacks byes or forfeits, which affect tie-breaks, so no winner is named.")
        return Verdict(first)
    unknown_rules = "" if has_stated_tiebreaks else " and states no tie-breaks"
    return Verdict(caveat=f"The file has no play-off{unknown_rules}, so no winner is named.")


def rank_winner_first(table: pl.DataFrame, winner: int | None) -> pl.DataFrame:
    """Return the standings `table` with `winner` alone in first place, since a play-off overrides the tie-breaks."""
    if winner is None:
        return table
    is_other = pl.col("entrant") != winner
    ordered = table.sort(is_other, maintain_order=True).with_columns(position=pl.int_range(1, pl.len() + 1))
    return ordered.with_columns(rank=pl.min("position").over(is_other, "rank")).drop("position")


def _can_unlisted_rounds_decide(
    schedule: Schedule, table: pl.DataFrame, tiebreaks: list[str], leaders: list[int]
) -> bool:
    """Return whether byes or forfeits that the Swiss `schedule` omits could reorder `leaders` in `table`.

    An omitted round changes an opponent's points by at most a win, which bounds the change in a sum over opponents.
    The order is safe if the first of `tiebreaks` is such a sum, and its margin exceeds that bound.
    """
    if schedule.format != "swiss" or (schedule.pairings["kind"] == BYE).any():
        return False
    unlisted = schedule.sides.group_by("player").agg(count=schedule.rounds - pl.n_unique("round").cast(pl.Int64))
    unlisted = unlisted.filter(pl.col("count") > 0)
    if unlisted.is_empty():
        return False
    deciding_tiebreak = tiebreaks[0]
    if "buchholz" not in deciding_tiebreak and "sonneborn_berger" not in deciding_tiebreak:
        return True
    if unlisted["player"].is_in(leaders).any():
        return True
    meetings = schedule.sides.filter(pl.col("player").is_in(leaders)).select(player="opponent")
    win_points = schedule.point_system.win
    unlisted_count = int(meetings.join(unlisted, "player")["count"].sum())
    max_change = unlisted_count * win_points * max(schedule.boards, win_points, 1)
    margin: float = table[deciding_tiebreak][0] - table[deciding_tiebreak][1]
    return bool(max_change > 0 and margin <= max_change)


def _describe_open_final(schedule: Schedule) -> str:
    """Return a caveat if the knockout `schedule` lacks only the end of its last tie, with no game pending."""
    if schedule.format != "knockout":
        return ""
    last_ties = get_main_ties(schedule).filter(pl.col("round") == pl.max("round"))
    is_open = len(last_ties) == 2 and not last_ties["won"].any() and not (schedule.pairings["kind"] == PENDING).any()
    return "The games in the file do not settle the last tie." if is_open else ""


def _resolve_playoff(games: pl.DataFrame, leaders: list[int]) -> Verdict:
    """Return the winner of the play-off `games` between `leaders`, who are level on points."""
    ties = [tie for tie in collect_ties(games.with_columns(round=0)) if set(tie.players) <= set(leaders)]
    if not ties:
        return Verdict(caveat="The file has a play-off that the standings do not explain, so no winner is named.")
    players = {player for tie in ties for player in tie.players}
    if len(ties) == 1 and is_decided(ties[0], 0, set()):
        return Verdict(ties[0].players[ties[0].lead < 0])
    is_complete = len(ties) == math.comb(len(players), 2) > 1 and len({tie.game_count for tie in ties}) == 1
    if is_complete and not any(tie.pending_count for tie in ties):
        sides = unpivot_sides(games).filter(pl.col("player").is_in(players))
        best = sides.group_by("player").agg(pl.sum("score")).filter(pl.col("score") == pl.max("score"))
        if len(best) == 1:
            return Verdict(best["player"][0])
    return Verdict(caveat="The games in the file do not settle the play-off, so no winner is named.")


def _describe_missing_results(schedule: Schedule, table: pl.DataFrame) -> str:
    """Return a caveat if results that `schedule` lacks could change who is first in `table`."""
    win_points = schedule.point_system.win
    if schedule.format == "swiss":
        game_counts = schedule.sides.group_by(entrant="player").agg(count=pl.n_unique("round").cast(pl.Int64))
        game_counts = game_counts.with_columns(missing=schedule.rounds - pl.col("count"))
        if game_counts.select(pl.mean("count")).item() < _MIN_LISTED_FRACTION * schedule.rounds:
            return "The file has only part of this event’s games, so no winner is named."
        game_counts = game_counts.filter(pl.col("missing") <= _MAX_UNLISTED_ROUNDS)
    else:
        game_counts = schedule.sides.filter(pl.col("kind") != BYE).group_by(entrant="player").agg(count=pl.len())
        opponent_count = len(schedule.names) - 1
        expected_count = (pl.max("count") / opponent_count).ceil() * opponent_count
        game_counts = game_counts.with_columns(missing=expected_count - pl.col("count"))
    uncertain = (
        unpivot_sides(schedule.pairings.filter(pl.col("is_uncertain").fill_null(False)))
        if schedule.boards > 1
        else None
    )
    bounds = table.join(game_counts, "entrant", "left", maintain_order="left").with_columns(
        low=pl.col("points"), high=pl.col("points") + pl.col("missing").fill_null(0) * win_points
    )
    if uncertain is not None:
        # A missing board moves a match by one step: between a draw and a win, or a draw and a loss.
        steps = uncertain.group_by(entrant="player").agg(
            down=(pl.col("score") > 0).sum(), up=(pl.col("score") < 1).sum()
        )
        step_points = win_points - schedule.point_system.draw
        bounds = bounds.join(steps, "entrant", "left", maintain_order="left").with_columns(
            low=pl.col("low") - pl.col("down").fill_null(0) * step_points,
            high=pl.col("high") + pl.col("up").fill_null(0) * step_points,
        )
    is_in_doubt = (pl.col("high") > pl.col("points")) | (pl.first("low") < pl.first("points"))
    rivals = bounds.filter(pl.int_range(pl.len()) > 0, is_in_doubt, pl.col("high") >= pl.first("low"))
    if rivals.is_empty():
        return ""
    return (
        f"Results that the file lacks, such as forfeits, could put {schedule.names[rivals['entrant'][0]]} first, so no "
        "winner is named."
    )


def _describe_armageddon_scoring(schedule: Schedule, first: int) -> str:
    """Return a caveat unless `first` also leads `schedule` with 3 for a win, 1 for a draw and ½ for a play-off win."""
    if schedule.playoffs.is_empty():
        return ""
    meeting = "player", "round", "opponent"
    lead = pl.sum("score") - pl.sum("opponent_score")
    # Black wins a drawn Armageddon game.
    bonuses = (
        unpivot_sides(schedule.playoffs)
        .group_by(meeting)
        .agg(bonus=0.5 * ((lead > 0) | (lead == 0) & ~pl.last("is_white")))
    )
    meetings = schedule.sides.drop_nulls("opponent").group_by(meeting).agg(base=3 * (lead > 0) + (lead == 0))
    totals = meetings.join(bonuses, meeting, "left").group_by("player").agg(total=pl.sum("base") + pl.sum("bonus"))
    if totals.filter(pl.col("total") == pl.max("total"))["player"].to_list() == [first]:
        return ""
    return "First place depends on how the Armageddon games count, which the file does not state."

"""The `event` function: standings, probabilities and highlights of one tournament."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, NamedTuple, Unpack

import polars as pl

from halfmove.events import probabilities
from halfmove.events.highlights import find_swings, find_upsets
from halfmove.events.pairings import BYE, FORFEIT, PENDING, PLAYED, read_pairings
from halfmove.events.performances import compute_rating_results
from halfmove.events.schedule import Schedule, build_board_schedule, build_schedule, build_team_schedule
from halfmove.events.standings import ABSENT, compute_standings, list_completed_sides
from halfmove.events.tiebreaks import choose_tiebreaks, describe_tiebreaks, get_tiebreak_columns, is_olympiad
from halfmove.events.winner import find_winner, rank_winner_first
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.render.output_paths import PAGE_SUFFIXES
from halfmove.render.pictures import check_picture_path
from halfmove.render.result import Result, draw
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.text import format_count
from halfmove.stats.splits import Period, compute_period

_BY_ROUND_SCHEMA = pl.Schema({"round": pl.Int32(), "player": pl.String(), "p_first": pl.Float64()})
_NULL_PROBABILITIES = {"p_first": pl.lit(None, pl.Float64), "p_places": pl.lit(None, pl.List(pl.Float64))}


@dataclass(frozen=True)
class Event(Result):
    """The standings, rank probabilities and highlights of one tournament.

    The entrants are the teams in a team event, and the players otherwise.

    Attributes:
        name: The event's name.
        format: "round-robin", "swiss", "knockout", "match", "arena", "gauntlet" or "unknown".
        rounds: The total number of rounds, stated or assumed.
        after_round: The last round that has a result.
        finished: Whether no game remains that affects first place.
        played: The number and dates of the games played.
        pending: The number of known pairings without a result.
        tiebreaks: The names of the tie-breaks, in the order applied.
        runs: The number of simulated runs; 0 if the standings needed none.
        notes: A sentence for each assumption.
        standings: One row for each player: `rank`, `player`, `title`, `team`, `fide_id`, `rating`, `points`, `games`,
            the tie-breaks, `performance`, `rating_change`, `p_first` (the probability of winning) and `p_places` (that
            of each final rank). The probabilities are null in a team event or without a known format.
        teams: The teams' standings, with `points` in match points, `board_points` and the probabilities; None in an
            individual event.
        crosstable: One row for each round of each entrant: `player`, `round`, `opponent`, `colour`, `score`, `kind`,
            `points` and `opponent_score`.
        by_round: `round`, `player` and `p_first`, as of the end of each round.
        next_round: `player`, `opponent`, `p_first`, and its value after each next result: `if_win`, `if_draw` and
            `if_loss`.
        upsets: The least probable wins by a lower-rated player: `game`, `round`, the players and their ratings,
            `result`, `chance` (the win's probability), `url`, `fen`, `moves` and `fens`.
        swings: Games in which a side was clearly ahead and did not win, with the columns of `upsets`. After `ply`,
            `chance` is White's expected score and `eval_cp` is White's evaluation by `eval_source`.
        judged_by: A sentence that says how the swings were confirmed; empty if there are none.
        simulated: Whether the games come from the simulator.
        winner: The winner's name, or None unless the file proves who won.
        caveat: A sentence that says why no winner is named, or empty.
        has_known_format: Whether the format determines the remaining games. If not, there are no probabilities.
        player_games: The columns of `crosstable`, for the individual players.
        ties: One row for each side of a knockout's ties: `round`, `player`, `opponent`, `score`, `opponent_score`,
            `won`, `lost` and `is_third_place`; None in other formats.
    """

    name: str
    format: str
    rounds: int
    after_round: int
    finished: bool
    played: Period
    pending: int
    tiebreaks: list[str]
    runs: int
    notes: list[str]
    standings: pl.DataFrame = field(repr=False)
    teams: pl.DataFrame | None = field(repr=False)
    crosstable: pl.DataFrame = field(repr=False)
    by_round: pl.DataFrame = field(repr=False)
    next_round: pl.DataFrame = field(repr=False)
    upsets: pl.DataFrame = field(repr=False)
    swings: pl.DataFrame = field(repr=False)
    judged_by: str = field(repr=False)
    simulated: bool = False
    _: KW_ONLY
    winner: str | None
    caveat: str
    has_known_format: bool
    player_games: pl.DataFrame = field(repr=False, metadata={"json": False})
    ties: pl.DataFrame | None = field(repr=False)


def event(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    after_round: int | None = None,
    rounds: int | None = None,
    format: Literal["round-robin", "swiss", "knockout", "match"] | None = None,
    tiebreaks: str | Sequence[str] | None = None,
    by_round: bool = False,
    title: str | None = None,
    seed: int = 0,
    **options: Unpack[Options],
) -> Event:
    """Compute the standings, rank probabilities and highlights of one tournament.

    Args:
        games: The source of the event's games or pairings.
        output: The path of an HTML page or of an image of the charts, or None.
        after_round: The last round whose results are used. The default is all rounds.
        rounds: The total number of rounds, which overrides the file's.
        format: "round-robin", "swiss", "knockout" or "match". The default is stated by the file or inferred from the
            pairings.
        tiebreaks: Tie-break names or FIDE codes in order, as a sequence or as in "direct_encounter,wins". The default
            is the file's, or else the format's.
        by_round: Whether to compute the probabilities after each round of a finished event too. An image `output`
            implies it.
        title: The event's name, which overrides the file's.
        seed: The random seed of the simulation.
        **options: The game selection and reading options.

    Returns:
        The event.

    Raises:
        HalfmoveError: If the games are from several events or exceed the size limits, or if `after_round`, `rounds`,
            `format` or `tiebreaks` is invalid.

    Example:
        >>> pairings = pl.DataFrame(
        ...     {"round": ["1", "2", "3"], "white": list("ABC"), "black": list("BCA"), "result": ["1-0", "1-0", "0-1"]}
        ... )
        >>> result = halfmove.event(pairings)
        >>> result.format, result.winner, result.standings["points"].to_list()
        ('round-robin', 'A', [2.0, 1.0, 0.0])
    """
    if output is not None:
        check_picture_path(expand_path(output))
        by_round |= expand_path(output).suffix.lower() not in PAGE_SUFFIXES  # a picture needs a chart
    collection = open_games(games, **options)
    if output is not None:
        collection.inputs.check_output_path(expand_path(output))
    name, pairings = read_pairings(collection)
    teams = build_team_schedule(pairings, format, rounds)
    schedule = teams or build_schedule(pairings, collection.players, format, rounds)
    if after_round is not None:
        if not 0 <= after_round <= schedule.last_round:
            raise HalfmoveError(
                f"The results reach round {schedule.last_round}, so `after_round` cannot be {after_round}."
            )
        schedule = schedule.truncate_after(after_round)
    player_schedule = schedule if teams is None else build_board_schedule(pairings, collection.players)
    if teams is not None and after_round is not None:
        last_tagged_round = pl.col("tagged_round").filter(pl.col("round") <= after_round).max().fill_null(0)
        player_schedule = player_schedule.truncate_after(schedule.pairings.select(last_tagged_round).item())
    tiebreak_order = choose_tiebreaks(schedule, tiebreaks, name)
    table = compute_standings(schedule, tiebreak_order)
    verdict = find_winner(
        schedule,
        table,
        tiebreak_order,
        tiebreaks is not None or bool(schedule.stated_tiebreaks) or is_olympiad(schedule, name),
        collection.inputs.rejected_count,
    )
    table = rank_winner_first(table, verdict.winner)
    forecast = _compute_forecast(schedule, table, tiebreak_order, by_round, seed)
    player_standings = (
        forecast.table if teams is None else compute_standings(player_schedule, []).with_columns(**_NULL_PROBABILITIES)
    )
    upset_games = find_upsets(collection, player_schedule)
    swing_games, judged_by = find_swings(collection, player_schedule, player_standings, upset_games["game"])
    played_rows = pl.concat([player_schedule.pairings, player_schedule.playoffs], how="diagonal").filter(kind=PLAYED)
    notes = [
        *_list_assumptions(schedule, format, collection.inputs.rejected_count),
        *describe_tiebreaks(schedule, tiebreaks, name),
    ]
    crosstable = _build_crosstable(schedule)
    result = Event(
        *(title or name, schedule.format, schedule.rounds, schedule.last_round, schedule.is_finished),
        played=compute_period(played_rows["date"]),
        pending=len(schedule.pairings.filter(kind=PENDING)),
        tiebreaks=tiebreak_order,
        runs=forecast.run_count,
        notes=notes,
        standings=_build_player_table(
            collection, player_schedule, player_standings, tiebreak_order if teams is None else []
        ),
        teams=None if teams is None else _build_team_table(schedule, forecast.table, tiebreak_order),
        crosstable=crosstable,
        by_round=forecast.by_round,
        next_round=forecast.next_round,
        upsets=upset_games.with_columns(collection.table.get_game_number(pl.col("game"))),
        swings=swing_games.with_columns(collection.table.get_game_number(pl.col("game"))),
        judged_by=judged_by,
        simulated=collection.simulated,
        winner=None if verdict.winner is None else schedule.names[verdict.winner],
        caveat=verdict.caveat,
        has_known_format=schedule.has_known_format,
        player_games=crosstable if teams is None else _build_crosstable(player_schedule),
        ties=_build_tie_table(schedule) if schedule.format == "knockout" else None,
    )
    if output is not None:
        draw(result, output)
    return result


class _Forecast(NamedTuple):
    """The simulated parts of an `Event`."""

    table: pl.DataFrame  # the standings, with p_first and p_places
    run_count: int
    by_round: pl.DataFrame
    next_round: pl.DataFrame


def _compute_forecast(
    schedule: Schedule, table: pl.DataFrame, tiebreaks: list[str], by_round: bool, seed: int
) -> _Forecast:
    """Return the rank probabilities of `schedule`, whose standings by `tiebreaks` are `table`, sampled from `seed`.

    They are null without a known format. A finished event is simulated only with `by_round`.
    """
    if not schedule.has_known_format:
        return _Forecast(
            table.with_columns(**_NULL_PROBABILITIES),
            0,
            _BY_ROUND_SCHEMA.to_frame(),
            probabilities.NEXT_ROUND_SCHEMA.to_frame(),
        )
    rank_probabilities, runs = probabilities.compute_rank_probabilities(schedule, table, tiebreaks, seed)
    ranked = rank_probabilities[table["entrant"].to_numpy()]
    history = _BY_ROUND_SCHEMA.to_frame()
    if by_round or not schedule.is_finished:
        history = probabilities.compute_win_history(schedule, tiebreaks, rank_probabilities[:, 0], seed)
    return _Forecast(
        table.with_columns(p_first=ranked[:, 0], p_places=pl.Series(ranked.round(5)).arr.to_list()),
        0 if runs is None else len(runs.ranks),
        history,
        probabilities.compute_next_round_outlook(schedule, runs),
    )


def _build_player_table(games: Games, schedule: Schedule, table: pl.DataFrame, tiebreaks: list[str]) -> pl.DataFrame:
    """Return `Event.standings`, from the standings `table` of `schedule` by `tiebreaks` and the ids in `games`."""
    player_details = schedule.sides.group_by(entrant="player").agg(pl.col("title", "team").drop_nulls().first())
    table = table.join(player_details, "entrant", "left", maintain_order="left").join(
        compute_rating_results(schedule), "entrant", "left", maintain_order="left"
    )
    names = schedule.names.gather(table["entrant"])
    fide_ids = games.identities.get_fide_ids(range(len(games.players)))
    return table.select(
        "rank",
        names.alias("player"),
        pl.col("title", "team"),
        pl.Series("fide_id", [fide_ids.get(name) for name in names], pl.String),
        schedule.ratings.gather(table["entrant"]).cast(pl.Int32).alias("rating"),
        pl.col("points", "games", *get_tiebreak_columns(tiebreaks)),
        pl.col("performance", "rating_change", "p_first", "p_places"),
    )


def _build_team_table(schedule: Schedule, table: pl.DataFrame, tiebreaks: list[str]) -> pl.DataFrame:
    """Return `Event.teams`, from the standings `table` of `schedule` by `tiebreaks`."""
    return table.select(
        "rank",
        schedule.names.gather(table["entrant"]).alias("player"),
        schedule.ratings.gather(table["entrant"]).round().cast(pl.Int32).alias("rating"),
        pl.col("points", "board_points", "games", *get_tiebreak_columns(tiebreaks), "p_first", "p_places"),
    )


def _resolve_entrant_names(schedule: Schedule, sides: pl.DataFrame) -> pl.DataFrame:
    """Return `sides` with the names from `schedule` in place of the player and opponent indices."""
    return sides.with_columns(schedule.names.gather(sides[name]).alias(name) for name in ("player", "opponent"))


def _build_crosstable(schedule: Schedule) -> pl.DataFrame:
    """Return each entrant's rounds in `schedule`. Between teams, the scores are board points."""
    has_colour = (pl.col("kind") == PLAYED) & (schedule.boards == 1)
    score = "boards" if schedule.boards > 1 else "score"
    return _resolve_entrant_names(schedule, list_completed_sides(schedule)).select(
        pl.col("player", "round", "opponent"),
        colour=pl.when(has_colour).then(pl.col("is_white").replace_strict({True: "white", False: "black"})),
        score=pl.col(score).fill_null(0),
        kind="kind",
        points=pl.col("points").fill_null(0),
        opponent_score=pl.when(pl.col("opponent").is_not_null()).then(f"opponent_{score}"),
    )


def _build_tie_table(schedule: Schedule) -> pl.DataFrame:
    """Return each side of the ties of the knockout `schedule`. The scores include the play-offs."""
    columns = "round", "player", "opponent", "score", "opponent_score", "won", "lost", "is_third_place"
    return _resolve_entrant_names(schedule, schedule.ties).select(columns)


def _list_assumptions(schedule: Schedule, format: str | None, rejected_count: int) -> Iterator[str]:
    """Yield a sentence for each assumption about `schedule`, given the caller's `format` and `rejected_count` games."""
    kinds = dict(list_completed_sides(schedule)["kind"].value_counts().rows())
    is_simulated = schedule.has_known_format and not schedule.is_finished
    if rejected_count:
        yield (
            f"{format_count(rejected_count, 'game')} of the file could not be read, and no points are counted "
            "from there."
        )
    if kinds.get(ABSENT):
        yield (
            f"{'A team' if schedule.boards > 1 else 'A player'} has no pairing in "
            f"{format_count(kinds[ABSENT], 'case')}. "
            "Those rounds count as byes with no points, though some may have scored: a PGN file seldom shows byes or "
            "forfeits. FIDE’s TRF report has them."
        )
    if kinds.keys() & {ABSENT, BYE, FORFEIT} and schedule.format == "swiss":
        yield "In the tie-breaks, unplayed rounds follow FIDE’s rules of 2023, and of 2026 from that March."
    if len(schedule.playoffs):
        yield f"The points leave out {format_count(len(schedule.playoffs), 'play-off game')}."
    if schedule.games["has_assumed_colours"].any():
        yield "The crosstable has no rounds or colours, so those of the Berger tables are assumed."
    if is_simulated and (unrated_count := schedule.ratings.null_count()):
        yield (
            f"With no rating here, {format_count(unrated_count, 'entrant')} began as unknown, and are judged by their "
            "results."
        )
    if is_simulated and schedule.format == "swiss":
        yield "Swiss pairings to come are approximated: top half against bottom half within a score, and no rematch."
    if is_simulated and schedule.format == "knockout":
        yield "The file has no bracket, so later ties are drawn by lot."
    if schedule.has_known_format and schedule.format != "knockout" and not schedule.has_stated_rounds:
        yield f"Round {schedule.rounds} is taken to be the last. If more follow, give --rounds."
    if format is None and schedule.pairings["row"].has_nulls():
        yield "The pairings that the file lacks are those of a round robin or match, with colours in turn."

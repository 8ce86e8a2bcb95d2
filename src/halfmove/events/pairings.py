"""Conversion of games to the pairings of one event, with rounds, scores and points."""

import re
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from halfmove.formats.schema import POINTS, RESULTS, SIDES
from halfmove.games.collection import Games
from halfmove.games.tags import get_tag_value
from halfmove.rating import fide
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.limits import MAX_EVENT_GAMES
from halfmove.runtime.text import truncate_text

PLAYED = "played"
PENDING = "pending"
FORFEIT = "forfeit"
BYE = "bye"
_MAX_ROUND_DAYS = 60
_ROUND_PATTERN = r"(?i)\b(?:round|runde|ronde|ronda|rodada|turno|rd|r|game)\.? ?"
_PLAYOFF_PATTERN = r"(?i)\b(?:armageddon|tie[- ]?break(?:er)?s?|play[- ]?offs?|tb[0-9]*)\b"
_FORFEIT_SCORES = {"+/-": (1.0, 0.0), "-/+": (0.0, 1.0), "-/-": (0.0, 0.0), "0-0": (0.0, 0.0), "0/0": (0.0, 0.0)}
_PENALTY_SCORES = {"1/2-0": (0.5, 0.0), "0-1/2": (0.0, 0.5), "½-0": (0.5, 0.0), "0-½": (0.0, 0.5)}
_BYE_SCORES = {"allocated": 1.0, "full": 1.0, "half": 0.5, "zero": 0.0}
_NUMERIC_SIDE_TAGS = {
    "score": "Score",
    "points": "Points",
    "adjustment": "Adjustment",
    "team_adjustment": "TeamAdjustment",
    "team_board_adjustment": "TeamBoardAdjustment",
    "match_points": "MatchPoints",
    "start_number": "StartNumber",
}
PAIR = pl.min_horizontal(SIDES).alias("first"), pl.max_horizontal(SIDES).alias("second")
GAME_ORDER = "is_named_playoff", "tagged_round", "date", "subround", "row"  # within a tie


class PointSystem(NamedTuple):
    """The points for a win, a draw, a loss and a pairing-allocated bye."""

    win: float = 1.0
    draw: float = 0.5
    loss: float = 0.0
    bye: float = 1.0

    def compute_points(self, score: pl.Expr) -> pl.Expr:
        """Return the points for the outcome `score`, which is 1, 0.5, 0 or null."""
        points = {1.0: float(self.win), 0.5: float(self.draw), 0.0: float(self.loss)}
        return score.replace_strict(points, default=None, return_dtype=pl.Float64)


def parse_point_system(tag_values: pl.Series, default: PointSystem) -> PointSystem:
    """Return the point system in the first of `tag_values`, "WIN DRAW LOSS [BYE]", or `default` if all are null."""
    text = tag_values.drop_nulls().first()
    if text is None:
        return default
    if not re.fullmatch(r"(?:-?[0-9]{1,4}(?:\.[0-9]+)?(?: +|$)){3,4}", str(text).strip()):
        raise HalfmoveError(
            f"The point system {truncate_text(str(text), 40)!r} must give a win, a draw and a loss, as '3 1 0'."
        )
    win, draw, loss, *bye = map(float, str(text).split())
    return PointSystem(win, draw, loss, bye[0] if bye else win)


def get_score_difference() -> pl.Expr:
    """Return each game's score difference, for the player with the lower index."""
    return (pl.col("white_score") - pl.col("black_score")) * (pl.col("black").cast(pl.Int64) - pl.col("white")).sign()


def read_pairings(games: Games) -> tuple[str, pl.DataFrame]:
    """Return the name of the event in `games`, and a row for each pairing, in round order.

    The columns are row, round, date, kind, speed, scale and the event's tags; and for each side the player's id, as
    `white`, with white_score (the outcome: 1, 0.5 or 0), white_points (as awarded), white_rating, white_title,
    white_team and white_adjustment. A bye has its player as White, and a null Black.
    """
    game_count = games.scan().select(pl.len()).collect().item()
    if game_count > MAX_EVENT_GAMES:
        raise HalfmoveError(
            f"An event may have {MAX_EVENT_GAMES:,} games, and these are {game_count:,}. Choose one with `event`."
        )
    identities = games.identities
    tags = games.identities.tags
    label = pl.concat_str("event", "round", get_tag_value("StudyName", tags), separator=" ", ignore_nulls=True)
    tagged_games = games.scan().select(
        pl.col("row", "event", "date", "result", "plies", "white_title", "black_title", "white_elo", "black_elo"),
        *(identities.get_player_id(side) for side in SIDES),
        *(get_tag_value(f"{side}Team", tags).alias(f"{side}_team") for side in SIDES),
        *(
            get_tag_value(side + tag, tags).cast(pl.Float64, strict=False).fill_nan(None).alias(f"{side}_{name}")
            for side in SIDES
            for name, tag in _NUMERIC_SIDE_TAGS.items()
        ),
        subround=pl.col("round").str.extract(r"[0-9]\.([0-9]+)").cast(pl.Int32, strict=False),
        is_named_playoff=label.str.contains(_PLAYOFF_PATTERN),
        is_armageddon=label.str.contains("(?i)armageddon"),
        duration_seconds=pl.col("base_seconds") + 60 * pl.col("increment_seconds"),
        bye=get_tag_value("Bye", tags).str.to_lowercase(),
        event_type=get_tag_value("EventType", tags).str.to_lowercase(),
        point_system=get_tag_value("EventPoints", tags),
        match_point_system=get_tag_value("EventMatchPoints", tags),
        tiebreaks=get_tag_value("EventTiebreaks", tags),
        primary_score=get_tag_value("EventPrimaryScore", tags).str.to_lowercase(),
        is_stated_unfinished=get_tag_value("EventFinished", tags).eq_missing("false"),
        has_assumed_colours=get_tag_value("EventColours", tags).eq_missing("assumed"),
        is_team_only=get_tag_value("TeamOnly", tags).eq_missing("true"),
        round=_extract_round_number(get_tag_value("StudyName", tags)),
        names_the_game=pl.all_horizontal(pl.col("event").str.contains(pl.col(side), literal=True) for side in SIDES),
        broadcast=get_tag_value("BroadcastName", tags),
        mark=get_tag_value("Result", tags).str.replace(":", "/", literal=True),
        rounds=get_tag_value("EventRounds", tags).cast(pl.Int32, strict=False),
        unplayed=games.is_unplayed,
        is_fide_classical=fide.is_classical(pl.col("base_seconds"), pl.col("increment_seconds")),
    )
    pre_game = games.history.select("row", "speed", "scale", "white_rating", "black_rating").with_row_index("order")
    pairings = tagged_games.collect().join(pre_game, on="row", maintain_order="left")
    if pairings.is_empty():
        raise TooFewGamesError("No game is selected. Widen the selection.")
    pairings = _validate_playoff_names(pairings)
    name = _infer_event_name(pairings.filter(~pl.col("is_named_playoff")))
    name = name or re.sub("[-_]", " ", games.label.partition(".")[0]).title()
    pairings = _add_scores(pairings).with_columns(event_name=pl.lit(name), has_round=pl.col("round").is_not_null())
    is_valid = (pl.col("white") != pl.col("black")) | (pl.col("kind") == BYE) & pl.col("white").is_not_null()
    invalid_pairings = pairings.filter(~is_valid.fill_null(False))
    if len(invalid_pairings):
        raise HalfmoveError(
            f"Game {invalid_pairings['row'][0] + 1} of {games.label} lacks two different players. Name them."
        )
    days = (pl.max("date") - pl.min("date")).dt.total_days()
    repeats = pairings.drop_nulls("round").group_by("round").agg(days=days, again=pl.col("white").is_duplicated().any())
    if len(repeats.filter("again", pl.col("days") > _MAX_ROUND_DAYS)):
        raise HalfmoveError(
            f"{truncate_text(name, 60)} was held more than once here. Choose one with `since` and `until`."
        )
    if pairings["round"].has_nulls():
        pairings = _fill_missing_rounds(pairings.sort("order"))
    return name, pairings.with_columns(tagged_round="round").sort("round", "row")


def _validate_playoff_names(pairings: pl.DataFrame) -> pl.DataFrame:
    """Return `pairings` with `is_named_playoff` cleared unless all those players also have other games.

    A name such as "Playoffs" may be that of the whole event.
    """
    named_players, other_players = (
        set(pl.concat(pairings.filter(is_named_playoff=is_named).select(SIDES))) for is_named in (True, False)
    )
    is_playoff = pl.col("is_named_playoff") & (named_players <= other_players)
    return pairings.with_columns(is_named_playoff=is_playoff, is_armageddon=pl.col("is_armageddon") & is_playoff)


def _extract_round_number(study_name: pl.Expr) -> pl.Expr:
    """Return the round number from the Round tag, or else from the event's name or `study_name`."""
    name_rounds = (column.str.extract(rf"{_ROUND_PATTERN}([0-9]+)\b") for column in (pl.col("event"), study_name))
    return pl.coalesce(pl.col("round").str.extract(r"^\D{0,8}([0-9]+)"), *name_rounds).cast(pl.Int32, strict=False)


def _infer_event_name(pairings: pl.DataFrame) -> str | None:
    """Return the common name of `pairings` or None, and raise HalfmoveError if they are from several events.

    A broadcast may name each round or each game separately, or only the first game.
    """
    event = pl.when(~pl.col("names_the_game").fill_null(False), pl.col("event") != "?").then("event")
    name_rows = pairings.select(name=pl.coalesce("broadcast", event).forward_fill(), round="round").drop_nulls("name")
    names = name_rows["name"].value_counts().sort("count", "name", descending=[True, False])["name"]
    rounds = name_rows.unique()["round"]
    if len(names) > 1 and (rounds.has_nulls() or rounds.is_duplicated().any()):
        examples = ", ".join(repr(truncate_text(name, 60)) for name in names.head(3))
        raise HalfmoveError(f"These games are from {len(names):,} events, such as {examples}. Choose one with `event`.")
    matching_characters = takewhile(lambda characters: len(set(characters)) == 1, zip(*names, strict=False))
    common_prefix = "".join(characters[0] for characters in matching_characters)
    return re.sub(rf"{_ROUND_PATTERN}[0-9]*$", "", common_prefix).strip(" -:,|(") or None


def _add_scores(pairings: pl.DataFrame) -> pl.DataFrame:
    """Return `pairings` with their kind, and each side's score and points. A bye with no result is a win."""
    point_system = parse_point_system(pairings["point_system"], PointSystem())
    has_no_opponent = pl.col("unplayed") & pl.any_horizontal(pl.col(SIDES).is_null())

    def get_score(index: int) -> pl.Expr:
        lookups = {
            "bye": _BYE_SCORES,
            "result": dict(zip(RESULTS, POINTS[:: 1 - 2 * index].tolist(), strict=True)),
            "mark": {mark: scores[index] for mark, scores in (_FORFEIT_SCORES | _PENALTY_SCORES).items()},
        }
        tagged = pl.col(f"{SIDES[index]}_score")
        looked_up_scores = (pl.col(name).replace_strict(scores, default=None) for name, scores in lookups.items())
        default = pl.when(has_no_opponent).then(1.0).when("unplayed").then(0.0)
        return pl.coalesce(pl.when(tagged.is_in([0.0, 0.5, 1.0])).then(tagged), *looked_up_scores, default)

    def get_points(side: str) -> pl.Expr:
        score = pl.col(f"{side}_score")
        is_allocated = has_no_opponent & (score == 1) & pl.col("bye").ne_missing("full")
        awarded = pl.when(is_allocated).then(float(point_system.bye)).otherwise(point_system.compute_points(score))
        return pl.when(score.is_not_null()).then(pl.coalesce(f"{side}_points", awarded))

    pairings = pairings.with_columns(
        *(
            pl.when("unplayed").then(f"{side}_elo").otherwise(f"{side}_rating").alias(f"{side}_rating")
            for side in SIDES
        ),
        white_score=get_score(0),
        black_score=get_score(1),
    )
    unplayed_kind = pl.when(has_no_opponent).then(pl.lit(BYE)).when("unplayed").then(pl.lit(FORFEIT))
    has_no_score = pl.any_horizontal(pl.col("white_score", "black_score").is_null())
    pairings = pairings.with_columns(
        kind=unplayed_kind.when(has_no_score).then(pl.lit(PENDING)).otherwise(pl.lit(PLAYED)),
        white_points=get_points("white"),
        black_points=get_points("black"),
    )
    is_reversed = (pl.col("kind") == BYE) & pl.col("white").is_null()
    swapped = (
        pl.when(is_reversed).then(other + suffix).otherwise(side + suffix).alias(side + suffix)
        for side, other in (SIDES, SIDES[::-1])
        for suffix in ("", "_rating", "_title", "_team", *(f"_{name}" for name in _NUMERIC_SIDE_TAGS))
    )
    return pairings.with_columns(swapped).drop("event", "result", "mark", "unplayed", "names_the_game", "broadcast")


def _fill_missing_rounds(pairings: pl.DataFrame) -> pl.DataFrame:
    """Return `pairings` with each null round set to the one after both players' previous games."""
    last_rounds = dict[int | None, int]()
    rounds = []
    for white, black, tagged_round in pairings.select(*SIDES, "round").iter_rows():
        rounds.append(
            tagged_round if tagged_round is not None else 1 + max(last_rounds.get(white, 0), last_rounds.get(black, 0))
        )
        last_rounds |= {player: rounds[-1] for player in (white, black) if player is not None}
    return pairings.with_columns(round=pl.Series(rounds, dtype=pl.Int32))


def unpivot_sides(pairings: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each player of each of `pairings`, sorted by round.

    The columns are row, round, kind, is_white, player and opponent; each per-side column without its colour prefix,
    such as score; and the opponent's, such as opponent_score.
    """

    def select_side(side: str, other: str) -> pl.DataFrame:
        suffixes = [name.removeprefix("white_") for name in pairings.columns if name.startswith("white_")]
        side_columns = {suffix: f"{side}_{suffix}" for suffix in suffixes} | {
            f"opponent_{suffix}": f"{other}_{suffix}" for suffix in suffixes
        }
        return pairings.select(
            "row", "round", "kind", is_white=side == "white", player=side, opponent=other, **side_columns
        )

    return pl.concat([select_side(*SIDES), select_side(*SIDES[::-1])]).drop_nulls("player").sort("round", "row")

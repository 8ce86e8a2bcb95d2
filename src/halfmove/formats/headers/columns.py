"""Conversion of PGN tag values to the store's typed columns, which every format uses."""

import datetime
import re
from functools import cache, lru_cache

import numpy as np
import polars as pl

from halfmove.board.fen import START_FEN
from halfmove.formats.headers.clocks import is_base_in_minutes, parse_time_control, resolve_bare_clocks
from halfmove.formats.headers.times import TIME_TAGS, add_time_columns
from halfmove.formats.headers.values import map_distinct, parse_integers, parse_ratings
from halfmove.formats.headers.variants import is_chess960
from halfmove.formats.schema import GAME, SPEEDS, TAGS
from halfmove.formats.sites import CHESS_COM, LICHESS_GAME

TEXT_COLUMN_TAGS = {
    "event": "Event",
    "round": "Round",
    "eco": "ECO",
    "opening": "Opening",
    "termination": "Termination",
}
TEXT_COLUMN_TAGS |= {"white_title": "WhiteTitle", "black_title": "BlackTitle"}
_UNKNOWN_VALUES = ["", "?", "??", "-"]
MISSING_NAME_PATTERN = r"^[-?,. ]*$"
_ANONYMOUS_NAME_PATTERN = r"^N[., ]*N\.?$"
_CHESS_COM_SITE = (  # not TWIC's "chess.com INT", which has FIDE ratings
    r"(?i)^(?:https?://)?(?:www\.)?chess\.com"
    r"(?:/?$|\W+(?:iphone|ipad|ios|android|app|mobile)\b|/(?:game/)?(?:live|daily)/)"
)
_OVER_THE_BOARD_TAGS = ("WhiteFideId", "BlackFideId", "Board", "BroadcastName")  # only over-the-board games have these
_PROVISIONAL_TAGS = ("WhiteProvisional", "BlackProvisional")
_FICS_NUMBER_TAG = "FICSGamesDBGameNo"
_CHESS_COM_GAME = r"chess\.com/(?:game/)?(live|daily)(?:/game)?/(\d+)"
_SPEED_LIMITS = (30, 180, 480, 1_500, 21_600)  # of base + 40 x increment, for each of SPEEDS
_CHESS_COM_SPEED_LIMITS = (0, 180, 600, 21_600, 21_600)
# 10+0 was blitz until then
_CHESS_COM_OLD_RAPID_SECONDS = 900
_CHESS_COM_RAPID_CHANGE_DATE = datetime.date(2020, 9, 10)
# Tournament games seldom give their time control, but a fast event says so in its name.
_SPEED_WORDS = {"bullet": r"\bbullet\b", "blitz": r"\bblitz\b|\btitled tue", "rapid": r"\brapid(play)?\b(?! city)"}
_EVENT_DTYPE = pl.Struct({"rated": pl.Boolean, "tournament": pl.Boolean, "named_speed": pl.String})
_TIME_CONTROL_DTYPE = pl.Struct(
    {"base_seconds": pl.Float64, "increment_seconds": pl.Float64, "inexact": pl.Boolean, "unitless": pl.Boolean}
)


def convert_tags_to_columns(
    raw_games: pl.DataFrame, date_order: str | None = None, *, has_bare_times: bool = False
) -> pl.DataFrame:
    """Return `raw_games` in schema.GAME, with its tag values parsed into typed columns.

    A value that its column cannot hold in full, such as the date 1987.??.??, stays in `tags`.

    Args:
        raw_games: A column for each of KNOWN_TAGS, and the columns that the scanner fills itself.
        date_order: "dmy" or "mdy", for ambiguous dates.
        has_bare_times: Whether any clock value came from a comment such as `{0:04:57}`.
    """
    raw_games = raw_games.with_columns(
        *_extract_tag_columns(
            raw_games["tags"], (*TIME_TAGS, *_OVER_THE_BOARD_TAGS, *_PROVISIONAL_TAGS, _FICS_NUMBER_TAG)
        ),
        *parse_time_controls(raw_games["TimeControl"]),
        *parse_event_names(raw_games["Event"]),
        *(parse_ratings(raw_games[f"{side}Elo"]).alias(f"{side.lower()}_elo") for side in ("White", "Black")),
        *(
            parse_integers(raw_games[f"{side}RatingDiff"]).alias(f"{side.lower()}_rating_diff")
            for side in ("White", "Black")
        ),
        *_parse_sites(raw_games["Site"]),
        shuffled=map_distinct(raw_games["FEN"], is_chess960, pl.Boolean),
    )
    games = add_time_columns(raw_games, date_order).lazy().with_columns(**_build_text_columns())
    if has_bare_times:
        games = games.with_columns(resolve_bare_clocks())
    for columns in _build_derived_stages():
        games = games.with_columns(**columns)
    converted_games = games.collect()
    return converted_games.with_columns(tags=_append_residual_tags(converted_games)).select(GAME.names())


def _extract_tag_columns(tags: pl.Series, names: tuple[str, ...]) -> list[pl.Series]:
    """Return a column for each of the rare tags `names`, matched in `tags` without regard to case."""
    pairs = tags.explode(empty_as_null=False, keep_nulls=False).struct.unnest()
    names_by_lowercase = {name.lower(): name for name in pairs["name"].unique()}
    null_column = pl.Series(dtype=pl.String).clear(len(tags))
    columns = []
    for name in names:
        column = null_column.alias(name)
        if name.lower() in names_by_lowercase:
            rows = np.repeat(np.arange(len(tags)), tags.list.len().to_numpy())
            matching_pairs = pairs.with_columns(row=rows).filter(pl.col("name").str.to_lowercase() == name.lower())
            column = column.scatter(matching_pairs["row"], matching_pairs["value"])
        columns.append(column)
    return columns


# Expressions are built once: it takes as long as running them on a whole batch, and holds the GIL.
@cache
def _build_text_columns() -> dict[str, pl.Expr]:
    """Return the expression for each text column, in which placeholder values become null."""
    tags_by_column = TEXT_COLUMN_TAGS | {"site": "Site", "game_id": "GameId", "fen": "FEN"}
    columns = {column: get_known_value(tag) for column, tag in tags_by_column.items()}
    for side in ("White", "Black"):
        non_lichess_name = pl.when(pl.col("lichess_id").is_null()).then(side)  # on Lichess, NN is a real user name
        is_anonymous = non_lichess_name.str.contains(_ANONYMOUS_NAME_PATTERN).fill_null(False)
        columns[side.lower()] = pl.when(~pl.col(side).str.contains(MISSING_NAME_PATTERN) & ~is_anonymous).then(side)
    return columns | {"site": pl.when("on_chess_com").then(pl.lit(CHESS_COM)).otherwise(columns["site"])}


@cache
def _build_derived_stages() -> list[dict[str, pl.Expr]]:
    """Return the derived columns in stages, each of which uses the columns of earlier stages."""
    stated_rated = pl.col("Rated").str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    ids = (
        "lichess_id",
        _extract_chess_com_id(pl.col("Link")),
        "game_id",
        "chess_com_id",
        "fics/" + get_known_value(_FICS_NUMBER_TAG),
    )
    base = pl.col("base_seconds")
    stated_speed = pl.col("TimeClass").str.to_lowercase().replace("daily", SPEEDS[-1])
    first_stage = {
        "game_id": pl.coalesce(ids),
        "fen": pl.when(pl.col("fen") != START_FEN).then("fen"),
        "variant": pl.when("shuffled").then(pl.lit("chess960")).otherwise("variant"),
        "rated": pl.coalesce(stated_rated, infer_rated()),
        "tournament": pl.coalesce(pl.when(get_known_value("Tournament").is_not_null()).then(True), infer_tournament()),
        "at_a_board": pl.any_horizontal(pl.col(_OVER_THE_BOARD_TAGS).is_not_null()),
    }
    return [
        first_stage,
        {"in_minutes": is_base_in_minutes()},
        {"base_seconds": pl.when("in_minutes").then(60 * base).otherwise(base)},
        {"clock_speed": compute_clock_speed()},
        {"speed": pl.when(stated_speed.is_in(SPEEDS)).then(stated_speed).otherwise("clock_speed")},
    ]


def _parse_sites(sites: pl.Series) -> pl.DataFrame:
    """Return the `lichess_id`, `on_chess_com` and `chess_com_id` of each of `sites`."""
    return pl.select(
        lichess_id=sites.str.extract(LICHESS_GAME),
        on_chess_com=sites.str.contains(_CHESS_COM_SITE),
        chess_com_id=_extract_chess_com_id(pl.lit(sites)),
    )


def parse_event_names(events: pl.Series) -> pl.DataFrame:
    """Return the `rated`, `tournament` and `named_speed` that each name in `events` implies."""
    return map_distinct(events, _parse_event_name, _EVENT_DTYPE).struct.unnest()


def parse_time_controls(controls: pl.Series) -> pl.DataFrame:
    """Return the `base_seconds`, `increment_seconds`, `inexact` and `unitless` of each of `controls`."""
    return map_distinct(controls, _parse_control_fields, _TIME_CONTROL_DTYPE).struct.unnest()


def infer_rated() -> pl.Expr:
    """Return an expression for `rated`, from the event name or else from a rating change."""
    return pl.coalesce("rated", pl.when(pl.col("white_rating_diff").is_not_null()).then(True))


def infer_tournament() -> pl.Expr:
    """Return an expression for `tournament`, from the event name if that decides it.

    Otherwise a round implies a tournament, and so does any other event name on Lichess.
    """
    is_lichess_event = pl.col("site").str.contains("lichess.org/", literal=True) & pl.col("event").is_not_null()
    return pl.coalesce("tournament", pl.when(pl.col("round").is_not_null() | is_lichess_event).then(True))


@lru_cache(maxsize=4096)
def _parse_event_name(event: str) -> dict[str, bool | str | None]:
    """Return the `rated`, `tournament` and `named_speed` that the name `event` implies."""
    lichess_match = re.match(
        r"(?i)(?:(rated|casual) )?(.+?) (game$|tournament(?= )|swiss(?= http)|simul(?= http))", event
    )
    if lichess_match and (lichess_match[1] or "lichess.org" in event):
        mode, speed, kind = ((part or "").lower() for part in lichess_match.groups())
        rated = mode == "rated" if mode else kind != "simul"
        return {"rated": rated, "tournament": kind in ("tournament", "swiss"), "named_speed": speed}
    server_match = re.match(r"(?i)(?:\S+ )?(un)?rated (\S+) (?:game|match)$", event)
    if server_match:  # FICS and similar servers
        return {"rated": not server_match[1], "tournament": False, "named_speed": server_match[2].lower()}
    is_single_game = event.startswith(("Live Chess", "Let's Play"))  # chess.com's names for a game outside any event
    named_speeds = [speed for speed, words in _SPEED_WORDS.items() if re.search(words, event, re.IGNORECASE)]
    return {
        "rated": None,
        "tournament": False if is_single_game else None,
        "named_speed": named_speeds[0] if len(named_speeds) == 1 else None,
    }


@lru_cache(maxsize=4096)
def _parse_control_fields(text: str) -> dict[str, float | bool | None]:
    """Return the fields of _TIME_CONTROL_DTYPE for the time control `text`."""
    base, increment = parse_time_control(text)
    is_unitless = re.fullmatch(r"[\d\s/+:]+", text) is not None and not re.match(r"\d+:\d\d\b", text)
    is_exact = text in _UNKNOWN_VALUES or (base is not None and re.fullmatch(r"[\d.]+(\+[\d.]+)?", text) is not None)
    return {"base_seconds": base, "increment_seconds": increment, "inexact": not is_exact, "unitless": is_unitless}


def get_known_value(tag: str) -> pl.Expr:
    """Return an expression for the column `tag`, with placeholders such as `?` replaced by null."""
    return pl.when(~pl.col(tag).is_in(_UNKNOWN_VALUES)).then(tag)


def _extract_chess_com_id(url: pl.Expr) -> pl.Expr:
    """Return an expression for the game ID, such as `live/123`, in the chess.com `url`."""
    parts = url.str.extract_groups(_CHESS_COM_GAME)
    return parts.struct[0] + "/" + parts.struct[1]


def compute_clock_speed() -> pl.Expr:
    """Return an expression for the speed that the time control, or else the event name, implies.

    Each site's limits apply, since each speed has a separate rating. Other sources use Lichess's.
    """
    duration_seconds = pl.col("base_seconds") + 40 * pl.col("increment_seconds")
    named_speed = pl.col("named_speed")

    def compute_speed_index(limits: tuple[int, ...]) -> pl.Expr:
        return pl.sum_horizontal([(duration_seconds >= limit).cast(pl.UInt32) for limit in limits], ignore_nulls=False)

    was_blitz = (pl.col("date") < _CHESS_COM_RAPID_CHANGE_DATE) & (duration_seconds < _CHESS_COM_OLD_RAPID_SECONDS)
    chess_com_index = compute_speed_index(_CHESS_COM_SPEED_LIMITS)
    chess_com_index = (
        pl.when(was_blitz).then(chess_com_index.clip(upper_bound=SPEEDS.index("blitz"))).otherwise(chess_com_index)
    )
    index = pl.when("on_chess_com").then(chess_com_index).otherwise(compute_speed_index(_SPEED_LIMITS))
    # Lichess had no rapid until 2017-11
    predates_rapid = (index == SPEEDS.index("rapid")) & (named_speed == "classical")
    speed_by_clock = pl.lit(pl.Series(SPEEDS)).gather(pl.when(predates_rapid).then(index + 1).otherwise(index))
    return pl.coalesce(speed_by_clock, pl.when(named_speed.is_in(SPEEDS)).then(named_speed))


@cache
def _build_residual_tags() -> list[pl.Expr]:
    """Return an expression for each tag whose value is retained where typed columns would lose it."""
    has_digit = {tag: pl.col(tag).str.contains("[0-9]") for tag in ("Date", "UTCDate", "EndDate")}
    unparsed_result = pl.when(pl.col("result").is_null()).then("Result")
    loss_conditions = {
        "Date": has_digit["Date"] & pl.col("local_date").ne_missing(pl.col("date"))
        | has_digit["Date"] & pl.col("date").is_null(),
        "UTCDate": has_digit["UTCDate"] & pl.col("utc_date").is_null(),
        "UTCTime": pl.col("started_at").is_null() | pl.col("of_a_chapter"),
        "Site": pl.col("on_chess_com") & (pl.col("Site") != CHESS_COM),
        "EndDate": has_digit["EndDate"] & pl.col("ended_at").is_null(),
        "EndTime": pl.col("ended_at").is_null(),
        "TimeControl": pl.col("inexact") | pl.col("in_minutes"),
        "TimeClass": pl.col("speed").ne_missing(pl.col("clock_speed")),
        "Result": pl.col("result").is_null() & (pl.col("forfeit") | unparsed_result.str.contains("[A-Za-z]")),
        "Link": pl.lit(True),
        "Tournament": pl.lit(True),
    }
    expressions = [
        pl.when(condition).then(get_known_value(tag)).alias(tag) for tag, condition in loss_conditions.items()
    ]
    for side, tag in zip(("White", "Black"), _PROVISIONAL_TAGS, strict=True):
        is_provisional = pl.col(f"{side}Elo").str.ends_with("?") & pl.col(f"{side.lower()}_elo").is_not_null()
        expressions.append(pl.when(is_provisional & pl.col(tag).is_null()).then(pl.lit("true")).alias(tag))
    return expressions


def _append_residual_tags(games: pl.DataFrame) -> pl.Series:
    """Return the `tags` of `games`, extended by the values that the typed columns do not capture."""
    pairs = [
        pl.when(column.is_not_null()).then(pl.struct(name=pl.lit(column.name), value=column))
        for column in games.select(_build_residual_tags())
        if column.null_count() < len(column)
    ]
    if not pairs:
        return games["tags"]
    return games.select(pl.col("tags").list.concat(pl.concat_list(pairs).list.drop_nulls()).cast(TAGS)).to_series()

"""Games from Lichess's API, with their tags formatted as in its dumps."""

from collections.abc import Iterator
from functools import partial

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions, ReadTask
from halfmove.formats.containers.streams import Stream
from halfmove.formats.json.records import NOT_A_GAME, build_timestamp_tags, decode_records, iter_json_tasks
from halfmove.formats.records import build_rejection_reason, parse_game_records
from halfmove.formats.schema import SIDES
from halfmove.formats.sites import LICHESS_DRAWS_IF_NO_WINNER, LICHESS_SITE, LICHESS_TERMINATIONS


def _make_string_fields(names: str) -> dict[str, type[pl.String]]:
    """Return a String struct field for each of the space-separated `names`."""
    return dict.fromkeys(names.split(), pl.String)


_PLAYER_DTYPE = pl.Struct(
    {
        "user": pl.Struct(_make_string_fields("id name title")),
        **_make_string_fields("userId name rating ratingDiff aiLevel berserk provisional"),
    }
)
_GAME_DTYPE = pl.Struct(
    {
        **_make_string_fields(
            "id rated variant speed createdAt lastMoveAt status winner initialFen moves pgn daysPerTurn"
        ),
        **_make_string_fields("tournament swiss"),  # older replies have these ids in place of the next two
        "arenaTour": pl.Struct(_make_string_fields("id")),
        "swissTour": pl.Struct(_make_string_fields("id")),
        "players": pl.Struct(dict.fromkeys(SIDES, _PLAYER_DTYPE)),
        "opening": pl.Struct(_make_string_fields("eco name")),
        "clock": pl.Struct(_make_string_fields("initial increment")),
        "clocks": pl.List(pl.String),
        "analysis": pl.List(pl.Struct(_make_string_fields("eval mate"))),
    }
)


def iter_lichess_tasks(stream: Stream, options: ReadOptions) -> Iterator[ReadTask]:
    """Return the tasks that read the Lichess JSON in `stream` with `options`."""
    return iter_json_tasks(stream, partial(_parse_batch, options))


def _parse_batch(options: ReadOptions, records: pl.DataFrame, line_count: int) -> GameBatch:
    """Parse the Lichess JSON `records`, which span `line_count` input lines, with `options`."""
    clock = pl.col("clock").struct
    opening = pl.col("opening").struct
    centiseconds = _parse_float(pl.element())
    games = decode_records(records, _GAME_DTYPE)
    last_move_times = games["lastMoveAt"].set(games["status"].eq_missing("started"), None)
    tag_frame = games.select(
        "line",
        "text",
        reason=build_rejection_reason({NOT_A_GAME: pl.col("id").is_null() | pl.col("players").is_null()}),
        Event=_build_event_tag(),
        Site=LICHESS_SITE + pl.col("id"),
        GameId="id",
        Result=_build_result_tag(),
        Rated="rated",
        Variant="variant",
        FEN="initialFen",
        ECO=pl.coalesce(opening["eco"], _extract_pgn_tag("ECO")),
        Opening=pl.coalesce(opening["name"], _extract_pgn_tag("Opening")),
        TimeControl=clock["initial"] + "+" + clock["increment"],
        DaysPerTurn="daysPerTurn",
        Termination=pl.col("status").replace(LICHESS_TERMINATIONS),
        **_build_player_tags("white"),
        **_build_player_tags("black"),
        **build_timestamp_tags(games["createdAt"], "UTCDate", "UTCTime"),
        **build_timestamp_tags(last_move_times, "EndDate", "EndTime"),
        pgn=pl.coalesce(pl.col("pgn").str.replace(r"^\s*(?:\[.*\]\s*)*", ""), "moves"),
        clocks=pl.col("clocks").list.eval(pl.when(centiseconds >= 0).then(centiseconds / 100)),
        evals_cp=pl.col("analysis").list.eval(_parse_float(pl.element().struct["eval"])),
        evals_mate=pl.col("analysis").list.eval(_parse_float(pl.element().struct["mate"])),
    )
    return parse_game_records(tag_frame, options, line_count)


def _parse_float(text: pl.Expr) -> pl.Expr:
    """Return an expression for `text` as Float64, or null where it is not a number."""
    return text.cast(pl.Float64, strict=False)


def _extract_pgn_tag(name: str) -> pl.Expr:
    """Return an expression for the value of the tag `name` in the `pgn` column."""
    return pl.col("pgn").str.extract(rf'\[{name} "([^"]*)"\]')


def _build_event_tag() -> pl.Expr:
    """Return an expression for the Event tag as a dump writes it, such as `Rated Blitz game`."""
    variant = pl.when(~pl.col("variant").is_in(["standard", "fromPosition"])).then("variant")
    key = pl.coalesce(variant, "speed", pl.lit("chess"))
    category = key.str.head(1).str.to_uppercase() + key.str.slice(1)
    mode = pl.when(pl.col("rated") == "true").then(pl.lit("Rated ")).otherwise(pl.lit("Casual "))
    arena_id = pl.coalesce(pl.col("arenaTour").struct["id"], "tournament")
    swiss_id = pl.coalesce(pl.col("swissTour").struct["id"], "swiss")
    return pl.coalesce(
        mode + category + f" tournament {LICHESS_SITE}tournament/" + arena_id,
        category + f" swiss {LICHESS_SITE}swiss/" + swiss_id,
        pl.when(pl.col("rated").is_not_null()).then(mode + category + " game"),
    )


def _build_result_tag() -> pl.Expr:
    """Return an expression for the Result tag, from the `winner` and `status` fields."""
    decisive_result = pl.col("winner").replace_strict({"white": "1-0", "black": "0-1"}, default=None)
    return pl.coalesce(
        decisive_result, pl.when(pl.col("status").is_in(LICHESS_DRAWS_IF_NO_WINNER)).then(pl.lit("1/2-1/2"))
    )


def _build_player_tags(side: str) -> dict[str, pl.Expr]:
    """Return an expression for each PGN tag that describes the player of `side`."""
    player = pl.col("players").struct[side].struct
    user = player["user"].struct
    tag = side.title()
    engine_name = "lichess AI level " + player["aiLevel"]
    return {
        tag: pl.coalesce(user["name"], user["id"], player["userId"], player["name"], engine_name),
        f"{tag}Elo": player["rating"],
        f"{tag}RatingDiff": player["ratingDiff"],
        f"{tag}Title": user["title"],
        f"{tag}Berserk": pl.when(player["berserk"] == "true").then(player["berserk"]),
        f"{tag}Provisional": pl.when(player["provisional"] == "true").then(player["provisional"]),
    }

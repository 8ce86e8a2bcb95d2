"""Conversion of a table's rows to games."""

import polars as pl

from halfmove.formats.batches import GameBatch, ReadOptions
from halfmove.formats.pgn.tags import KNOWN_TAGS
from halfmove.formats.records import UNPLAYED, build_rejection_reason, compute_accepted_mask, parse_game_records
from halfmove.formats.schema import SIDES
from halfmove.formats.sites import CHESS_COM
from halfmove.formats.table.columns import make_tag_name
from halfmove.formats.table.dates import parse_timestamps
from halfmove.formats.table.layout import DATE_ROLES, MISSING_VALUES, TableLayout, clean_cell
from halfmove.formats.table.results import FORFEITS, PARTIAL_SCORES, RESULT_CELLS, parse_results
from halfmove.formats.table.sources import add_implied_tags, is_online
from halfmove.formats.table.time_controls import normalize_time_control
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters, truncate_text

_TAG_BY_ROLE = {"event": "Event", "site": "Site", "round": "Round", "game_id": "GameId", "link": "Link", "eco": "ECO"}
_TAG_BY_ROLE |= {"opening": "Opening", "termination": "Termination", "variant": "Variant", "fen": "FEN", "time": "Time"}
_TAG_BY_ROLE |= {"speed": "TimeClass", "white_rating_diff": "WhiteRatingDiff", "black_rating_diff": "BlackRatingDiff"}
_TAG_BY_ROLE |= {"white_fide_id": "WhiteFideId", "black_fide_id": "BlackFideId", "final_fen": "CurrentPosition"}
_TAG_BY_ROLE |= {"tournament_id": "Tournament"}
_PASSTHROUGH_ROLES = ("status", "rules", "colour")  # also retained as tags, since only some values are interpreted
_NOT_PAIRED = "not paired"
_BYES = ["bye", "(bye)", "spielfrei", "freilos", "exempt", _NOT_PAIRED]
_FOOTER = r'(?i)^[^,;|\t]*chess-results[^,;|\t]*[\s,;|"]*$'  # a link to the site, in the only cell that is filled
_TRUE_WORDS = ["true", "t", "yes", "y", "1", "1.0", "rated", "ja", "wahr", "oui", "vrai", "si", "sí", "verdadero"]
_FALSE_WORDS = ["false", "f", "no", "n", "0", "0.0", "casual", "unrated", "nein", "falsch", "non", "faux", "falso"]
_PLAYER = r"(?s)^(?:(?<title>W?[GIFCN]M)\s+)?(?<name>.+?)(?:\s*\((?<rating>[0-9]{3,4})\??\))?$"
_CENTISECONDS = r"^\[[0-9]{1,12}(?:, ?[0-9]{1,12})*\]$"
_GAME_ROW_PATTERN = "1-0|0-1|1/2|standard"  # distinguishes a game between "White" and "Black" from a header
_GAME_KEY_COLUMNS = ("White", "Black", "Result", "Event", "Round", "Date", "GameId", "reason")
_SIDE_AND_MOVE = r" ([wb]) \S+ \S+ [0-9]+ ([0-9]{1,5})$"


def parse_table_rows(
    rows: pl.DataFrame, layout: TableLayout, date_order: str | None, options: ReadOptions, line_count: int
) -> GameBatch:
    """Parse `rows` in `layout`, which span `line_count` lines, with `options` and `date_order`.

    `rows` has the columns of `RowBatch.frame` and the HEADINGS.
    """
    rows = drop_non_game_rows(rows, layout)
    records = rows.select(
        "line", "text", colour=layout.colour, **_build_direct_tags(layout), **_build_per_ply_columns(layout)
    )
    records = records.with_columns(*(column for side in SIDES for column in _parse_player(rows, layout, side)))
    records = add_implied_tags(records.hstack(_build_date_tags(rows, layout, date_order)), rows, layout)
    cells = rows.select(layout.select_cell(role).alias(role) for role in RESULT_CELLS)
    cells = cells.hstack(records.select("colour", "pgn", white="White", black="Black"))
    results = parse_results(cells, layout.is_player_view, "winner" in layout.roles)
    is_absent = records["Black"].str.to_lowercase() == _NOT_PAIRED  # unlike a bye, it scores 0 by default
    results = results.with_columns(pl.coalesce("result", pl.when(is_absent).then(pl.lit("0-1"))))
    bye_conditions = {tag: pl.col(tag).str.to_lowercase().is_in(_BYES) for tag in ("White", "Black")}
    is_bye = pl.any_horizontal(bye_conditions.values())
    control = normalize_time_control(pl.col("TimeControl"), pl.col("minutes"), pl.col("TimeClass"), is_online(layout))
    records = records.with_columns(
        *_find_row_faults(rows, layout, results, records),
        *rows.select(**_build_other_tags(layout, records.columns)),
        Result=results["result"],
        Termination=pl.when(pl.lit(results["result"].is_in(FORFEITS)) | is_bye)
        .then(pl.lit(UNPLAYED))
        .otherwise("Termination"),
        TimeControl=pl.coalesce("seconds", control),
        **{tag: pl.when(condition).then(pl.lit("BYE")).otherwise(tag) for tag, condition in bye_conditions.items()},
    )
    records = _assign_fen_tags(_add_partial_scores(records))
    return parse_game_records(_drop_mirrored_rows(records) if layout.is_player_view else records, options, line_count)


def drop_non_game_rows(rows: pl.DataFrame, layout: TableLayout) -> pl.DataFrame:
    """Return `rows` without empty rows, rules, footers and repeats of the header of `layout`."""
    is_empty = pl.col("text").str.contains(r'^[\s,;|"`=_:\x1a\x00-]*$')
    column_indices = [layout.roles[role] for role in (("opponent", "colour") if layout.is_player_view else SIDES)]
    header_matches = [clean_cell(index).str.to_lowercase() == layout.names[index].lower() for index in column_indices]
    is_repeated_header = pl.all_horizontal(header_matches).fill_null(False) & ~pl.col("text").str.contains(
        _GAME_ROW_PATTERN
    )
    _check_column_order(rows.filter(~is_repeated_header), layout, [layout.names[index] for index in column_indices])
    return rows.filter(~is_empty, ~is_repeated_header, ~pl.col("text").str.contains(_FOOTER))


def _check_column_order(rows: pl.DataFrame, layout: TableLayout, names: list[str]) -> None:
    """Raise HalfmoveError if `rows` has a header with `names` in another order than `layout`.

    Every game below it would be read with its colours or result swapped.
    """
    candidates = rows.filter(pl.col("text").str.contains_any(names[:1], ascii_case_insensitive=True))
    cells = pl.concat_list(clean_cell(index).str.to_lowercase() for index in range(len(layout.names)))
    has_names = (cells.list.contains(name.lower()) for name in names)
    headers = candidates.filter(*has_names, ~pl.col("text").str.contains(_GAME_ROW_PATTERN))
    if len(headers):
        raise HalfmoveError(
            f"{escape_control_characters(layout.source)} has a second header, "
            f"{escape_control_characters(truncate_text(headers['text'][0], 60))!r}, with "
            "the columns in another order. Save each table as a file of its own."
        )


def _add_partial_scores(records: pl.DataFrame) -> pl.DataFrame:
    """Return `records` with each Result in PARTIAL_SCORES moved to the tags WhiteScore and BlackScore."""
    if not records["Result"].is_in(list(PARTIAL_SCORES)).any():
        return records
    result = pl.col("Result")
    scores = {
        f"{side.title()}Score": result.replace_strict(
            {name: scores[index] for name, scores in PARTIAL_SCORES.items()}, default=None
        )
        for index, side in enumerate(SIDES)
    }
    return records.with_columns(Result=result.replace(dict.fromkeys(PARTIAL_SCORES, "*")), **scores)


def _assign_fen_tags(records: pl.DataFrame) -> pl.DataFrame:
    """Return `records` with a starting position in FEN and a final position in CurrentPosition."""
    is_final_fen = pl.col("initial_fen").is_not_null() | (
        is_final_position(records) if records["FEN"].count() else False
    )
    return records.with_columns(
        FEN=pl.coalesce("initial_fen", pl.when(~is_final_fen).then("FEN")),
        CurrentPosition=pl.coalesce("CurrentPosition", pl.when(is_final_fen).then("FEN")),
    )


def _drop_mirrored_rows(records: pl.DataFrame) -> pl.DataFrame:
    """Return `records` with one row for a game that is listed from both players' viewpoints.

    Two rows with the same colour are two games.
    """
    occurrence_index = pl.int_range(pl.len()).over(*_GAME_KEY_COLUMNS, "colour")
    return records.filter(
        pl.struct(*_GAME_KEY_COLUMNS, meeting=occurrence_index).is_first_distinct() | pl.col("reason").is_not_null()
    )


def _parse_player(rows: pl.DataFrame, layout: TableLayout, side: str) -> pl.DataFrame:
    """Return the name, title and rating tags of `side` in `rows`, which are in `layout`.

    A name may include a title and a rating, as in `GM name (3181)`.
    """
    parts = rows.select(layout.select_cell(side).str.extract_groups(_PLAYER).alias("player")).unnest("player")
    player_columns = rows.select(
        given_title=layout.select_cell(f"{side}_title"),
        given_rating=layout.select_cell(f"{side}_elo"),
        engine="lichess AI level " + layout.select_cell(f"{side}_ai_level"),
    )
    tag = side.title()
    return parts.hstack(player_columns).select(
        pl.coalesce("name", "engine").alias(tag),
        pl.coalesce("given_title", "title").alias(f"{tag}Title"),
        pl.coalesce("given_rating", "rating").alias(f"{tag}Elo"),
        pl.col("rating").is_not_null().alias(f"{side}_rating_in_name"),
    )


def _build_direct_tags(layout: TableLayout) -> dict[str, pl.Expr]:
    """Return an expression for each tag or working column that comes directly from a role of `layout`."""

    def map_words(role: str, words: list[str], value: str) -> pl.Expr:
        return pl.when(layout.select_cell(role).str.to_lowercase().is_in(words)).then(pl.lit(value))

    def append_increment(role: str) -> pl.Expr:
        base = layout.select_cell(role).str.extract(r"^([0-9]+(?:[.,][0-9]+)?)$")
        return pl.coalesce(base + "+" + layout.select_cell("increment_seconds"), layout.select_cell(role))

    tags = {tag: layout.select_cell(role) for role, tag in _TAG_BY_ROLE.items()}
    moves = layout.select_cell("moves")
    is_count = moves.str.contains(r"^\d+([.,]0+)?$")
    flag_tags = {
        side.title() + flag.title(): map_words(f"{side}_{flag}", _TRUE_WORDS, "true")
        for side in SIDES
        for flag in ("berserk", "provisional")
    }
    return (tags | flag_tags) | {
        "Round": tags["Round"].str.replace(r"^(\d+)[.,]0+$", "$1").str.replace(r"^(\d+),(\d+)$", "$1.$2"),
        "TimeControl": append_increment("time_control"),
        "Rated": pl.coalesce(map_words("rated", _TRUE_WORDS, "true"), map_words("rated", _FALSE_WORDS, "false")),
        "Moves": pl.when(is_count).then(moves),
        "pgn": pl.when(~is_count).then(moves),
        "seconds": append_increment("base_seconds"),
        "minutes": append_increment("minutes"),
        "initial_fen": layout.select_cell("initial_fen"),
    }


def _build_per_ply_columns(layout: TableLayout) -> dict[str, pl.Expr]:
    """Return expressions for Lichess's clock and evaluation lists in `layout`, as JSON or Python text."""
    values = {}
    if "clocks" in layout.roles:
        centiseconds = layout.select_cell("clocks").str.extract(_CENTISECONDS, 0).str.extract_all("[0-9]+")
        values["clocks"] = centiseconds.cast(pl.List(pl.Float64)) / 100
    if "analysis" in layout.roles:
        plies = layout.select_cell("analysis").str.extract_all(r"""["'](?:eval|mate)["']: ?-?[0-9]{1,9}""")
        for name, key in (("evals_cp", "eval"), ("evals_mate", "mate")):
            values[name] = plies.list.eval(pl.element().str.extract(rf"{key}.: ?(.+)").cast(pl.Int64))
    return values


def _build_other_tags(layout: TableLayout, reserved_names: list[str]) -> dict[str, pl.Expr]:
    """Return a tag for each uninterpreted column of `layout`, avoiding `reserved_names`.

    The tags are sorted by name, so that the order of the columns does not matter.
    """
    used_names = {tag.lower() for tag in (*KNOWN_TAGS, *reserved_names) if tag[0].isupper()}
    used_indices = [index for role, index in layout.roles.items() if role not in _PASSTHROUGH_ROLES]
    tags = {}
    for index, name in enumerate(layout.names):
        if index not in used_indices:
            tag = make_tag_name(name, index)
            while tag.lower() in used_names:
                tag += "_"
            used_names.add(tag.lower())
            tags[tag] = pl.when(~clean_cell(index).is_in(MISSING_VALUES)).then(clean_cell(index))
    return dict(sorted(tags.items()))


def _build_date_tags(rows: pl.DataFrame, layout: TableLayout, date_order: str | None) -> pl.DataFrame:
    """Return the date and time tags of `rows` in `layout`, with dates in `date_order`.

    An inexact value, such as a rounded epoch or a time in no known zone, is also retained as text.
    """
    texts = rows.select(layout.select_cell(role).alias(role) for role in (*DATE_ROLES, "utc_time", "end_time"))
    parsed_frame = texts.with_columns(
        parse_timestamps(texts[role], date_order).to_struct(f"{role}_read") for role in DATE_ROLES
    )

    def get_field(role: str, name: str) -> pl.Expr:
        return pl.col(f"{role}_read").struct[name]

    def format_date(value: pl.Expr) -> pl.Expr:
        return value.dt.to_string("%Y.%m.%d")

    def select_inexact_text(role: str) -> pl.Expr:
        return pl.when(
            get_field(role, "moment").is_null() & (get_field(role, "rounded") | get_field(role, "day").is_null())
        ).then(role)

    has_time = get_field("date", "moment").dt.time() != pl.time(0)  # spreadsheets put midnight after a bare date
    start = pl.coalesce(
        get_field("started_at", "moment"),
        pl.when(has_time & get_field("date", "zoned")).then(get_field("date", "moment")),
    )
    end = pl.when(get_field("ended_at", "moment").ne_missing(start)).then(get_field("ended_at", "moment"))
    return parsed_frame.select(
        Date=format_date(
            pl.coalesce(get_field("date", "day"), get_field("started_at", "day"), get_field("ended_at", "day"))
        ),
        UTCDate=pl.coalesce(format_date(start), format_date(get_field("utc_date", "day")), "utc_date"),
        UTCTime=pl.coalesce(start.dt.to_string("%H:%M:%S%.f"), "utc_time"),
        EndDate=pl.coalesce(format_date(end), format_date(get_field("end_date", "day")), "end_date"),
        EndTime=pl.coalesce(end.dt.to_string("%H:%M:%S%.f"), "end_time"),
        GivenDate=pl.when(has_time & ~get_field("date", "zoned")).then("date").otherwise(select_inexact_text("date")),
        GivenStart=select_inexact_text("started_at"),
        GivenEnd=select_inexact_text("ended_at"),
    ).with_columns(Date=pl.when(pl.col("UTCDate").is_null() | texts["date"].is_not_null()).then("Date"))


def _find_row_faults(
    rows: pl.DataFrame, layout: TableLayout, results: pl.DataFrame, records: pl.DataFrame
) -> pl.DataFrame:
    """Return the `reason` and `detail` that reject each of `rows` in `layout`, or null.

    `results` and `records` hold the rows' parsed results and tags.
    """
    white, black = (records[side.title()].str.to_lowercase() for side in SIDES)
    required_indices = [index for role, index in layout.roles.items() if role not in _PASSTHROUGH_ROLES]
    has_opponent = layout.select_cell("opponent").is_not_null() & ~layout.select_cell(
        "opponent"
    ).str.to_lowercase().is_in(_BYES)
    conditions: dict[str, pl.Expr | pl.Series] = {
        "row with too few cells": pl.col("cell_count") <= max(required_indices),
        "colour that is neither white nor black": has_opponent & records["colour"].is_null(),
        "row without two players": (white.is_null() | black.is_null()) & records["pgn"].is_null(),
        "unknown result": pl.col("unread").is_not_null(),
        "results that disagree": pl.col("conflict"),
    }
    reason = build_rejection_reason(conditions)
    detail = pl.when(reason == "unknown result").then(pl.col("unread").str.head(100))
    return rows.hstack(results).select(reason=reason, detail=detail)


def is_final_position(records: pl.DataFrame) -> pl.Series:
    """Return whether the `FEN` of each of `records` is its final position, judged by `pgn` and `Site`."""
    fen = pl.col("FEN")
    move_number = fen.str.extract(_SIDE_AND_MOVE, 2).cast(pl.Int64)
    side = fen.str.extract(_SIDE_AND_MOVE, 1)
    rows = records.select("line", "text", "FEN", "pgn", "Site", ply=2 * (move_number - 1) + (side == "b"))
    is_implied = (pl.col("Site") == CHESS_COM) | pl.col("pgn").str.starts_with("[")  # a whole game has its own FEN tag
    is_final_fen = pl.col("ply").ne_missing(0) & is_implied
    if rows.select((fen.is_not_null() & pl.col("pgn").is_not_null() & ~is_final_fen.fill_null(False)).any()).item():
        plies_from_start = _count_plies(rows.drop("FEN"))
        plies_from_fen = _count_plies(rows)
        is_final_fen |= (
            (pl.col("ply") == plies_from_start).fill_null(True) & (plies_from_start > 0) & plies_from_fen.is_null()
        )
    return rows.select(is_final_fen.fill_null(False)).to_series()


def _count_plies(records: pl.DataFrame) -> pl.Series:
    """Return the number of plies of each of `records`, or null where its moves cannot be replayed."""
    batch = parse_game_records(records.with_columns(Site=pl.lit("?")), ReadOptions(), 0)
    return (
        pl.Series(dtype=pl.Int16)
        .clear(len(records))
        .scatter(compute_accepted_mask(batch).nonzero()[0], batch.games["plies"])
    )

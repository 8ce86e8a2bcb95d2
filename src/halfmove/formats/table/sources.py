"""Tags that are implicit in tables derived from Lichess, chess.com and Titled Tuesday results."""

import re

import polars as pl

from halfmove.formats.sites import CHESS_COM, CHESS_COM_STANDARD_RULES, LICHESS_GAME, LICHESS_SITE, LICHESS_TERMINATIONS
from halfmove.formats.table.columns import normalize_name
from halfmove.formats.table.dates import parse_timestamps
from halfmove.formats.table.layout import TableLayout

_TITLED_TUESDAY_COLUMNS = {"white", "result", "black", "pairing", "round"}
_LICHESS_KEYS = ({"createdat", "victorystatus"}, {"createdat", "lastmoveat"}, {"playerswhiterating"})
_CHESS_COM_SITE = r"(?i)^(?:https?://)?(?:www\.|api\.)?chess\.com(?:/|$)"  # not TWIC's `chess.com INT`
_FILE_NAME_DATE_PATTERN = r"(?i)(?<!\d)(\d{4}[-_.]\d\d[-_.]\d\d|[a-z]{3,9}[-_ ]\d\d?[-_ ]\d{4}|20\d{6})(?!\d)"


def add_implied_tags(records: pl.DataFrame, rows: pl.DataFrame, layout: TableLayout) -> pl.DataFrame:
    """Return `records`, the explicit tags of `rows`, with the tags that the source of `layout` implies."""
    keys = set(map(normalize_name, layout.names)) - {"", "unnamed0"}  # the index that pandas writes
    if keys == _TITLED_TUESDAY_COLUMNS:
        return records.with_columns(**_build_titled_tuesday_tags(layout.source))
    records = records.hstack(rows.select(layout.select_cell(role).alias(role) for role in ("status", "rules")))
    return records.with_columns(**_build_lichess_tags(keys)).with_columns(**_build_chess_com_tags(keys))


def is_online(layout: TableLayout) -> pl.Expr:
    """Return an expression for whether a game in `layout` is from a site, so its clock is in seconds."""
    is_lichess = pl.any_horizontal(pl.col("Site", "Link", "Event").str.contains("(?i)lichess"))
    has_online_event = pl.col("Event").str.contains(r"(?i)^(?:(?:rated|casual) \w+ (?:game|tournament)|live chess)")
    # only the sites write UTCDate
    return is_lichess | has_online_event | (pl.col("Site") == CHESS_COM) | ("utc_date" in layout.roles)


def _build_lichess_tags(keys: set[str]) -> dict[str, pl.Expr]:
    """Return the Site and Termination of Lichess games in a table with the column `keys`."""
    termination = pl.col("status").replace_strict(LICHESS_TERMINATIONS, default=None)
    is_lichess = termination.is_not_null() | any(keys >= signature for signature in _LICHESS_KEYS)
    url_from_id = pl.when(is_lichess).then(LICHESS_SITE + pl.col("GameId").str.extract("^([A-Za-z0-9]{8})$"))
    site = pl.coalesce("Site", pl.when(pl.col("Link").str.contains(LICHESS_GAME)).then("Link"), url_from_id)
    return {"Site": site, "Termination": pl.coalesce("Termination", termination)}


def _build_chess_com_tags(keys: set[str]) -> dict[str, pl.Expr]:
    """Return the tags of chess.com games in a table with the column `keys`.

    Site marks the ratings as post-game. The API gives links in place of an ECO code and an event.
    """
    location = pl.coalesce("Site", "Link")
    is_chess_com = location.str.contains(_CHESS_COM_SITE).fill_null("timeclass" in keys)
    is_link = {
        tag: is_chess_com & pl.col(tag).str.starts_with("http").fill_null(False) for tag in ("Site", "ECO", "Event")
    }
    rules = pl.when(is_chess_com & ~pl.col("rules").is_in(CHESS_COM_STANDARD_RULES)).then("rules")
    return {
        "Site": pl.when(is_chess_com).then(pl.lit(CHESS_COM)).otherwise("Site"),
        "Link": pl.coalesce("Link", pl.when(is_link["Site"]).then("Site")),
        "Variant": pl.coalesce("Variant", rules),
        "ECO": pl.when(~is_link["ECO"]).then("ECO"),
        "ECOUrl": pl.when(is_link["ECO"]).then("ECO"),
        "Event": pl.when(~is_link["Event"]).then("Event"),
        "Tournament": pl.when(is_link["Event"]).then("Event").otherwise("Tournament"),
    }


def _build_titled_tuesday_tags(source: str) -> dict[str, pl.Expr]:
    """Return the Site of a Titled Tuesday table, and any Date and Event in its file name `source`."""
    # A club may have the same five columns, but does not write a rating into each name.
    tags: dict[str, pl.Expr] = {
        "Site": pl.when(pl.col("white_rating_in_name") | pl.col("black_rating_in_name")).then(pl.lit(CHESS_COM))
    }
    stem = re.sub(r"(?i)(\.(csv|tsv|txt|parquet|gz|bz2|xz|zst))+$", "", re.split(r"[/\\:]", source)[-1])
    match = re.search(_FILE_NAME_DATE_PATTERN, stem)
    day = parse_timestamps(pl.Series([match[1]]), None)["day"].item() if match else None
    if day:
        tags["Date"] = pl.lit(f"{day:%Y.%m.%d}")
    if day or "titled" in stem.lower():
        tags["Event"] = pl.lit(stem)
    return tags

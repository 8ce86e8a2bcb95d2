"""A pairing list's headings, such as `Round 2 on 2024/03/12 at 19:00`, which apply to later rows."""

from collections.abc import Iterator, Sequence

import polars as pl

from halfmove.formats.headers.dates import DATE_PATTERN
from halfmove.formats.table.records import RowBatch

HEADINGS = ("round_heading", "heading")  # the last that names a round, and the last of any kind
_ROUND_WORD = r"(?:round|rd|rnd|runde|ronde|ronda|rodada|runda|turno|kolo|тур)"
_ROUND = rf"(?:{_ROUND_WORD}[\s.:#]*(\d{{1,3}})\b|(\d{{1,3}})(?:\.|st|nd|rd|th|e|[ªº°])?\s*{_ROUND_WORD}\b)"
_PADDING = r'[\s,;|"]*'
_SINGLE_CELL_HEADING = rf'(?i)^{_PADDING}(?:[^,;|\t"]*\b)?{_ROUND}[^,;|\t]*{_PADDING}$'
_DATED_HEADING = (
    rf"(?i)^{_PADDING}{_ROUND}\W*(?:\p{{L}}+\W+){{0,2}}(?:{DATE_PATTERN})"
    rf"(?:\W*(?:\p{{L}}+\s){{0,2}}\d\d?:\d\d\s?\w*)?\W*$"
)
_DATE_ONLY_HEADING = rf"(?i)^{_PADDING}(?:\p{{L}}+[\s,.]+)?(?:{DATE_PATTERN}){_PADDING}$"


def attach_headings(row_batches: Iterator[RowBatch], titles: Sequence[str]) -> Iterator[RowBatch]:
    """Yield `row_batches` without heading rows, and with the HEADINGS that apply to each row.

    The first heading is among the `titles` above the header. A lone date there may be the print date, so it counts only
    below a round.
    """
    text = pl.col("text")
    conditions = {
        "round_heading": _is_round_heading(text),
        "heading": _is_round_heading(text) | text.str.contains(_DATE_ONLY_HEADING),
    }
    headings = {name: pl.when(condition).then(text) for name, condition in conditions.items()}
    active_headings = (
        pl.DataFrame({"text": titles}, {"text": pl.String}).filter(_is_round_heading(text).cum_max()).select(**headings)
    )
    for rows in row_batches:
        batch_headings = rows.frame.select(**headings)
        active_headings = pl.concat([active_headings.fill_null(strategy="forward").tail(1), batch_headings]).fill_null(
            strategy="forward"
        )
        yield rows._replace(
            frame=rows.frame.hstack(active_headings.tail(len(batch_headings))).filter(
                batch_headings["heading"].is_null()
            )
        )


def find_event_title(titles: Sequence[str]) -> str | None:
    """Return the event name in a pairing list's `titles`: the first line that is not a link, or None."""
    lines = pl.DataFrame({"text": titles}, {"text": pl.String})
    text = pl.col("text")
    lines = lines.select(text.str.replace_all("\xa0", " ").str.strip_chars(' ,;|"\t'))
    candidates = lines.filter(
        _is_round_heading(text).any(), ~_is_round_heading(text), ~text.str.contains("(?i)^$|^sep=|^#|^```|https?://")
    )
    return candidates["text"][0] if len(candidates) else None


def extract_heading_round() -> pl.Expr:
    """Return an expression for the round number in `round_heading`."""
    groups = pl.col("round_heading").str.extract_groups(f"(?i){_ROUND}")
    return pl.coalesce(groups.struct[0], groups.struct[1])


def extract_heading_date() -> pl.Expr:
    """Return an expression for the date text in `heading`."""
    return pl.col("heading").str.replace(f"(?i){_ROUND}", " ").str.extract(f"({DATE_PATTERN})")


def _is_round_heading(text: pl.Expr) -> pl.Expr:
    """Return an expression for whether the line `text` is the heading of a round."""
    return text.str.contains(_SINGLE_CELL_HEADING) | text.str.contains(_DATED_HEADING)

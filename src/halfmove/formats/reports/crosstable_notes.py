"""What the title and footer rows of a Chess-Results crosstable state: the event, its rounds and its tie-breaks."""

import re
from collections.abc import Sequence

import polars as pl

from halfmove.formats.headers.dates import DATE_PATTERN

POINTS_CODE = "PTS"
_HEADING = r"(?i)cross.?table|tabelle|endstand|\b(?:rank|ranking|standings|cuadro|clasificaci[oó]n|classement|grille)\b"
_FINAL = r"(?i)^(?:final\b|endtabelle|endstand)|\b(?:ranking|tabla|clasificaci[oó]n|classement|grille)\b.*\bfinale?\b"
_INTERIM = (
    r"(?i)(?:crosstable|tabelle|rank|stand|cuadro|clasificaci[oó]n|grille)\b.*\b(?:after|nach|despu[eé]s|apr[eè]s)\b"
)
_NOT_A_NAME = (
    r"(?i)^sep=|^#|^```|https?://|chess-results|^exported from|^last update|^die seite wurde|^[uú]ltima actualizaci"
    r"|crosstable|tabelle|^cuadro cruzado|^final ranking|\s:\s"
)
_TIEBREAK_NOTE = r"(?i)(?:tie.?break|wtg|wertung|desempate|d[eé]partage|tb)\s*(\d+)\s*:\s*(.+)"
_TIEBREAK_CODES = {  # the first pattern that matches wins
    POINTS_CODE: r"^(?:points|punkte|puntos)\b",
    "DE": r"direct encounter|direkte begegnung|same point group|encuentro directo|resultados de los jugadores",
    "SB": r"sonneborn",
    "AOB": r"average.*buchholz",
    "FB": r"fore.?buchholz",
    "BH": r"^(?!sum|buchholz-?summe).*buchholz",
    "KS": r"koya",
    "PS": r"progressive|fide.tie.?break",
    "ARO": r"average rating|rating average|average of.*rating",
    "TPR": r"performance",
    "BWG": r"(?:won|wins|victories) with black",
    "BPG": r"games.*with black",
    "WON": r"games won",
    "WIN": r"victories|number of wins|anzahl.*siege|victorias",
}


def parse_title_tags(titles: Sequence[str], round_count: int | None) -> dict[str, str | None]:
    """Return the tags that the rows above a crosstable state.

    Args:
        titles: The text of each row that is not blank.
        round_count: The number of rounds that the table shows, or None if it shows none.
    """

    def find_value(label: str, value: str = ".+") -> str | None:
        matches = (re.match(rf"(?i)(?:{label})(?:\s*:\s*|\t)({value})", title) for title in titles)
        return next((match[1] for match in matches if match), None)

    headings = [title for title in titles if re.search(_HEADING, title)]
    is_final = any(re.search(_FINAL, heading) for heading in headings)
    is_interim = not is_final and any(re.search(_INTERIM, heading) for heading in headings)
    stated_count = find_value("number of rounds|rundenanzahl|anzahl runden|n[uú]mero de rondas", r"\d{1,3}")
    banner_index = next((index for index, title in enumerate(titles) if "chess-results" in title.lower()), 0)
    first_cells = (title.partition("\t")[0] for title in titles[banner_index:])
    names = (cell for cell in first_cells if not re.search(_NOT_A_NAME, cell))
    return {
        "Event": next(names, None),
        "Site": find_value("location|ort|lugar"),
        "Date": pl.Series([find_value("date|datum|fecha")], dtype=pl.String).str.extract(DATE_PATTERN, 0).item(),
        "EventRounds": stated_count or (str(round_count) if is_final and round_count else None),
        "EventFinished": "true" if is_final else "false" if is_interim else None,
    }


def parse_tiebreak_notes(footers: Sequence[str]) -> dict[int, str]:
    """Return FIDE's code for each tie-break that `footers` describe, by number. An unknown one keeps its words."""
    notes = (match for footer in footers for match in re.finditer(_TIEBREAK_NOTE, footer))
    return {int(note[1][:3]): _find_tiebreak_code(note[2]) for note in notes}


def _find_tiebreak_code(description: str) -> str:
    """Return the code for `description`, such as BH/C1 for `Buchholz Tie-Break Variable (Gamepoints, Cut1)`."""
    text = description[:200].lower()
    code = next((code for code, pattern in _TIEBREAK_CODES.items() if re.search(pattern, text)), None)
    if code is None:
        return " ".join(re.findall(r"[\w-]+", description[:60]))
    modifier = re.search(r"\b(cut|median)[ -]?([12])?", text)
    if modifier:
        return f"{code}/{modifier[1][0].upper()}{modifier[2] or 1}"
    return code

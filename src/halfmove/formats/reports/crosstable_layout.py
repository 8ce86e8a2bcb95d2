"""Detection of a crosstable in delimited text: its header row and the role of each column."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from halfmove.formats.table.columns import detect_roles, find_missing_roles, normalize_name

_SEPARATORS = ",;\t|"
_SEARCHED_BYTES = 64 << 10
_SEARCHED_LINES = 100
_ROUND_WORD = "(?:r|rd|rnd|round|runde|ronde|ronda|rodada|runda|turno|kolo|тур)"
_ROUND_NAME = re.compile(rf"(\d{{1,3}}){_ROUND_WORD}|{_ROUND_WORD}(\d{{1,3}})")
_COLUMN_NAMES = {  # the earlier name wins
    "name": "name player playername nombre nom nome naam navn namn nazwisko jmeno spieler teilnehmer имя фио",
    "team": "team equipo equipe mannschaft squadra команда",
    "rating": "rtg elo rtgi eloi rating rtgn elon dwz twz рейт рейтинг",
    "title": "title titel tit",
    "fide_id": "fideid",
    "start_number": "sno snr noini no nr num ном",
    "rank": "rk rank rg rang pos place pl cl",
    "points": "pts points pkt punkte puntos ptos pnt punti poang poeng score total очки",
}


class CrosstableLayout(NamedTuple):
    """The separator, header and column roles of a crosstable."""

    separator: str
    header_index: int  # of the line with the column names
    names: list[str]
    columns: dict[str, int]  # by key of _COLUMN_NAMES
    result_columns: list[range]  # for each round, or for each opponent in a grid
    is_grid: bool


def is_crosstable(head: bytes) -> bool:
    """Return whether `head`, the first bytes of a file, is the start of a crosstable."""
    lines = re.split(r"\r\n|\r|\n", head[:_SEARCHED_BYTES].decode("utf-8-sig", "ignore"))[:_SEARCHED_LINES]
    layout = next(iter_layouts(lines), None)
    if layout is None:
        return False
    # Below the header of a table of games, a row such as `1,2,Player` is a game.
    rows = (split_cells(line, layout.separator) for line in lines[: layout.header_index + 1])
    return all(find_missing_roles(detect_roles(cells, {})) for cells in rows)


def iter_layouts(lines: Sequence[str]) -> Iterator[CrosstableLayout]:
    """Yield a layout for each of `lines` that names a column of players, and columns for rounds or opponents."""
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            if line.count(separator) >= 2 and (layout := _parse_header(split_cells(line, separator), separator, index)):
                yield layout
                break


def split_cells(line: str, separator: str) -> list[str]:
    """Return the stripped cells of `line`, split at `separator`, or none if it is not delimited text."""
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:  # a cell over the field size limit
        return []
    return [" ".join(cell.split()) for cell in cells]


def _parse_header(names: list[str], separator: str, index: int) -> CrosstableLayout | None:
    """Return the layout that the column `names` on line `index` describe, or None if they are not a crosstable's."""
    keys = [normalize_name(name.removesuffix(".0")) for name in names]
    if "1" not in keys and not any(map(_ROUND_NAME.fullmatch, keys)):
        return None
    columns: dict[str, int] = {}
    for role, words in _COLUMN_NAMES.items():
        for word in map(normalize_name, words.split()):
            if word in keys:
                columns.setdefault(role, keys.index(word))
    if not columns.keys() & {"name", "team"}:
        return None
    round_numbers = {
        int(match[1] or match[2]): column for column, key in enumerate(keys) if (match := _ROUND_NAME.fullmatch(key))
    }
    numbers = round_numbers or {int(key): column for column, key in enumerate(keys) if re.fullmatch(r"\d{1,4}", key)}
    if sorted(numbers) != list(range(1, len(numbers) + 1)) or not (round_numbers or len(numbers) > 1):
        return None
    starts = [numbers[number] for number in sorted(numbers)]
    # A result may span unnamed columns, as in `12 | w | 1` or in a grid with a column for each cycle.
    width = 1 + len(list(takewhile(lambda key: not key, keys[starts[0] + 1 :]))) if len(starts) > 1 else 1
    spans = [range(start, start + width) for start in starts]
    return CrosstableLayout(separator, index, names, columns, spans, is_grid=not round_numbers)

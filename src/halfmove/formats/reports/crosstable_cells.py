"""The results in a crosstable's cells: `12w1` in a round's column, or `½` in the grid of a round robin."""

import re
from collections.abc import Sequence

from halfmove.formats.reports.model import PENDING, RoundEntry

_CODES = {"1": "1", "½": "=", "=": "=", "0": "0", "+": "+", "-": "-", "": PENDING, "*": PENDING}
_CODES |= {"1k": "+", "1f": "+", "0k": "-", "0f": "-"}
_BYE_CODES = dict.fromkeys(["-1", "1", "bye"], "U") | dict.fromkeys(["+", "-+"], "F")
_BYE_CODES |= dict.fromkeys(["-½", "½", "=", "-="], "H") | dict.fromkeys(["-0", "0", "-", "--"], "Z")
_GAME = re.compile(r"(\d{1,4})([wbs-])([01][kf]?|[½=+*-]?)")
_GRID_RESULT = r"[01][kf]?|[½=+-]"
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—−", "-"))


def parse_round_cell(text: str) -> RoundEntry | None:
    """Return the entry in a cell such as `12w1`, `21b-` or `-½`, or None if it is blank.

    Raises:
        ValueError: `text` is neither a game nor a bye.
    """
    cell = _normalize_cell(text)
    if not cell:
        return None
    if cell in _BYE_CODES:
        return RoundEntry(0, "-", _BYE_CODES[cell])
    game = _GAME.fullmatch(cell)
    if game is None or not int(game[1]):
        raise ValueError(text)
    return RoundEntry(int(game[1]), game[2].replace("s", "b"), _CODES[game[3]])


def parse_grid_cell(text: str) -> list[str]:
    """Return the result code of each game in a cell such as `½`, `+` or `1 0`. The diagonal has none.

    Raises:
        ValueError: `text` is not a sequence of results.
    """
    cell = _normalize_cell(text).strip("*x×.")
    results = re.findall(_GRID_RESULT, cell)
    if "".join(results) != cell:
        raise ValueError(text)
    return [_CODES[result] for result in results]


def get_berger_pairing(player: int, opponent: int, player_count: int) -> tuple[int, bool]:
    """Return the round in which `player` meets `opponent`, and whether `player` has White.

    Both are pairing numbers in FIDE's Berger table for `player_count` players.
    """
    last = player_count + player_count % 2
    low, high = sorted((player, opponent))
    if high == last:
        round_number = (2 * low - 2) % (last - 1) + 1
        low_has_white = 2 * low <= last
    else:
        round_number = (low + high - 2) % (last - 1) + 1
        low_has_white = (low + high) % 2 == 1
    return round_number, low_has_white == (player == low)


def build_grid_entries(
    player: int, results: Sequence[list[str]], cycle_count: int, blank: str
) -> dict[int, RoundEntry]:
    """Return the entries of a grid's row by round, with rounds and colours from the Berger tables.

    Args:
        player: The row's pairing number.
        results: The result codes against each pairing number from 1 on.
        cycle_count: How often each pair meets.
        blank: The code of a game without a result.
    """
    rounds_per_cycle = len(results) - 1 + len(results) % 2
    entries = {}
    for opponent, codes in enumerate(results, 1):
        if opponent == player:
            continue
        round_number, has_white = get_berger_pairing(player, opponent, len(results))
        for cycle, code in enumerate(codes + [blank] * (cycle_count - len(codes))):
            colour = "w" if has_white == (cycle % 2 == 0) else "b"
            entries[cycle * rounds_per_cycle + round_number] = RoundEntry(opponent, colour, code)
    return entries


def _normalize_cell(text: str) -> str:
    """Return `text` in lower case without spaces, with ½ for a half and without a spreadsheet's quoting."""
    cell = text.lower().translate(_DASHES).lstrip("'").removeprefix('="').removesuffix('"')
    cell = re.sub(r"1/2|0?[.,]50*(?!\d)", "½", cell)
    return "".join(re.sub(r"(?<=\d)[.,]0+(?!\d)", "", cell).split())

"""The card search block: a search box that opens one named entry's card on a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from halfmove.runtime.text import escape_control_characters, truncate_text

_MAX_TEXT_LENGTH = 300


class CardTable(NamedTuple):
    """A table on a card. An integer cell is the index of another card, and shows as a link with that card's name."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str | int]]


class Card(NamedTuple):
    """One entry of a `CardSearch`."""

    name: str
    detail: str  # shown under the name
    keywords: str  # searched together with the name
    figures: Sequence[tuple[str, str]]  # (label, value)
    tables: Sequence[CardTable]


@dataclass(frozen=True)
class CardSearch:
    """A search that ignores accents, case and word order. A page has at most one, and a terminal omits it."""

    label: str
    cards: Sequence[Card]
    kind: ClassVar[str] = "cards"


def encode_cards(cards: Sequence[Card]) -> dict[str, Any]:
    """Return `cards` as nested lists of indices into a list of distinct strings, which keeps a large page small.

    A link to the card at `index` is encoded as `~index`, which is negative.
    """
    string_indices: dict[str, int] = {}

    def encode_value(value: Any) -> Any:
        """Return the encoding of a string, a card index or a sequence of values."""
        if isinstance(value, str):
            return string_indices.setdefault(value, len(string_indices))
        return ~value if isinstance(value, int) else [encode_value(element) for element in value]

    encoded_cards = encode_value(cards)
    strings = [escape_control_characters(truncate_text(text, _MAX_TEXT_LENGTH)) for text in string_indices]
    return {"strings": strings, "cards": encoded_cards}

"""The training plan of "Computer Chess: The Byte Pair Encoding Variation", as settings of the text move model.

The article gives no values, so these were chosen here. Its loss weights optimize an objective other than the one that
is scored.
"""

from typing import Any

SETTINGS: dict[str, Any] = {
    "tokenizer": "bpe",
    "position_weights": True,
    "number_weight": 0.1,
    "curriculum": True,
    "sharing": False,
    "side_task": False,
}

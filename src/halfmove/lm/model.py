"""A saved move model of any kind."""

import logging
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final

from halfmove.lm.turns import Policy
from halfmove.models.storage import SHIPPED_MODELS_DIRECTORY, Card, open_model, save_model
from halfmove.render.result import Result
from halfmove.runtime.extras import require_extra
from halfmove.runtime.options import StrPath
lazy from halfmove.lm.board.policy import BoardPolicy
lazy from halfmove.lm.square.policy import SquarePolicy
lazy from halfmove.lm.text.policy import TextPolicy

KIND = "lm"
DEFAULT_RECIPE: Final = "board"
# A path, because a local directory would take precedence over a bare name.
SHIPPED_BOARD = SHIPPED_MODELS_DIRECTORY / DEFAULT_RECIPE
ACCURATE_MODEL = SHIPPED_BOARD  # for callers that score a few positions
SHIPPED_TIMING = SHIPPED_MODELS_DIRECTORY / "timing"  # a tiny square model, of which only the thinking time is used
_log = logging.getLogger("halfmove")


@dataclass(frozen=True)
class Model(Result):
    """A trained move model.

    Attributes:
        card: The recipe, training data and validation scores.
        policy: The network, which maps turns to probabilities of moves.
    """

    card: Card
    policy: Policy = field(repr=False, metadata={"json": False})
    _files: dict[str, bytes] = field(repr=False, compare=False, metadata={"json": False})

    def save(self, output: StrPath) -> None:
        """Write the model to the directory `output`, replacing any move model there."""
        save_model(output, self.card, self._files)


def load_model(model: StrPath | Model | None = None) -> Model:
    """Load a saved or shipped move model.

    Args:
        model: A model's directory, a loaded model, or a shipped name: `text`, `timing`, or by default `board`.

    Returns:
        The model.

    Raises:
        HalfmoveError: If there is no move model there, if it is damaged, or if a text model lacks the `neural` extra.

    Example:
        >>> halfmove.lm.load_model("board").card.recipe
        'board'
    """
    return load_model_or_default(model, SHIPPED_BOARD)


def load_model_or_default(model: StrPath | Model | None, default: Path) -> Model:
    """Load `model`, or if it is None the shipped model in the directory `default`, which is then logged."""
    if isinstance(model, Model):
        return model
    with open_model(default if model is None else model, KIND) as (card, files):
        loaded_model = Model(card, load_policy(card, files), files)
    if model is None:
        _log.info(f"Using the default move model, {default.name}: {card.summary()}.")
    return loaded_model


def load_policy(card: Card, files: dict[str, bytes]) -> Policy:
    """Return the policy in `files`, of the network that `card` names. Raises ValueError if `card` is incomplete."""
    if not {"settings", "ratings"} <= card.details.keys():
        raise ValueError("the card is incomplete")
    if card.details["network"] == "board":
        return BoardPolicy.from_files(files)
    if card.details["network"] == "square":
        return SquarePolicy.from_files(files)
    with require_extra("A text model"):
        return TextPolicy.from_files(files)

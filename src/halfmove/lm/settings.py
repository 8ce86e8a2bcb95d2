"""The settings of each training recipe. This module does not need PyTorch."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

from halfmove.models.recipes import TEXT_MODEL_RECIPES
from halfmove.runtime.errors import HalfmoveError

HEAD_WIDTH = 32


@dataclass(frozen=True)
class BoardSettings:
    """The size of a board network."""

    network: ClassVar[str] = "board"
    width: int = 384
    layers: int = 2


@dataclass(frozen=True)
class SquareSettings:
    """The size of a square network."""

    network: ClassVar[str] = "square"
    width: int = 64
    layers: int = 4


@dataclass(frozen=True)
class TextSettings:
    """The tokenizer, size and training options of a text model."""

    network: ClassVar[str] = "text"
    tokenizer: str = "moves"  # or bpe, characters, gpt2, or the path of a tokenizer.json
    width: int = 128
    layers: int = 6
    masked: bool = False  # a masked language model: it fills in hidden moves, looking both ways
    whole_games: bool = True  # or else short windows cut from anywhere
    position_weights: bool = False  # early moves count for more
    number_weight: float = 1.0  # of a move number in the loss
    curriculum: bool = False
    sharing: bool = True  # moves of the same piece or square share embeddings
    side_task: bool = True  # an auxiliary loss for predicting the board

    def __post_init__(self) -> None:
        """Raise HalfmoveError if the settings are invalid or incompatible."""
        if not 0 <= self.number_weight < math.inf:
            raise HalfmoveError(f"`number_weight` must be finite and at least 0, got {self.number_weight}.")
        if self.masked and self.tokenizer != "moves":
            raise HalfmoveError("The masked recipe hides one token for each move. Pass `tokenizer='moves'`.")


Settings = TextSettings | BoardSettings | SquareSettings
RECIPES: dict[str, Settings] = {
    "board": BoardSettings(),
    "square": SquareSettings(),
    "text": TextSettings(),
    **{name: TextSettings(**settings) for name, settings in TEXT_MODEL_RECIPES.items()},
    "masked": TextSettings(masked=True),
}


def build_settings(recipe: str, arguments: Mapping[str, Any]) -> Settings:
    """Return the settings of `recipe`, overridden by those `arguments` that name a setting and are not None."""
    if recipe not in RECIPES:
        raise HalfmoveError(f"`recipe` must be one of {', '.join(RECIPES)}, got {recipe!r}.")
    overrides = {
        field.name: arguments[field.name] for field in fields(TextSettings) if arguments.get(field.name) is not None
    }
    unsupported_names = [name for name in overrides if not hasattr(RECIPES[recipe], name)]
    if unsupported_names:
        raise HalfmoveError(f"`{unsupported_names[0]}` is for text models. Pass `recipe='text'`, or omit it.")
    settings = replace(RECIPES[recipe], **overrides)
    if settings.width < HEAD_WIDTH or settings.width % HEAD_WIDTH or settings.layers < 1:
        raise HalfmoveError(
            f"`width` must be a positive multiple of {HEAD_WIDTH} and `layers` at least 1, "
            f"got {settings.width} and {settings.layers}."
        )
    return settings

"""Saved models: a directory with a JSON card and text, NumPy or safetensors files, none of which is executed."""

import datetime
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import xxhash

from halfmove.models.migrations import migrate_to_version_2
from halfmove.runtime.atomic_writes import write_directory_atomically
from halfmove.runtime.directories import expand_path, list_directory
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath

FORMAT_VERSION = 2
_CARD_FILE_NAME = "card.json"
_PROGRAM_NAME = "halfmove"
SHIPPED_MODELS_DIRECTORY = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class Card:
    """The metadata of a model: its kind, its training data and its validation scores.

    Attributes:
        kind: The study that the model belongs to, such as "forecast".
        recipe: The name of the training recipe.
        data: A description of the source of the training games.
        games: The number of training games.
        first_date: The date of the earliest training game, or None if no game has a date.
        last_date: The date of the latest training game, or None if no game has a date.
        seed: The random seed of the training run.
        scores: Metrics on the latest training games, which were held out for validation. The keys depend on `kind`.
        details: Further settings and fitted values. The keys depend on `kind`.
    """

    kind: str
    recipe: str
    data: str
    games: int
    first_date: datetime.date | None
    last_date: datetime.date | None
    seed: int
    scores: dict[str, Any] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)

    def summary(self) -> str:
        """Return one line with the recipe, the number of training games, their source and their dates."""
        date_range = f", {self.first_date} to {self.last_date}" if self.first_date else ""
        return f"recipe {self.recipe}, trained on {self.games:,} games ({self.data}{date_range})"


def check_model_directory(output: StrPath, kind: str) -> None:
    """Check, before any training, that saving a model of `kind` to `output` would replace only another of that kind.

    Raises:
        HalfmoveError: If `output` holds a model of another kind, or anything that is not part of a model.
    """
    directory = expand_path(output)
    if not directory.exists() or (directory.is_dir() and not list_directory(directory)):
        return
    try:
        fields = json.loads((directory / _CARD_FILE_NAME).read_bytes())
        names = {path.name for path in list_directory(directory)}
        is_halfmove_model = fields["program"] == _PROGRAM_NAME and names <= {_CARD_FILE_NAME, *fields["files"]}
        existing_kind = fields["kind"]
    except OSError, ValueError, KeyError, TypeError:
        is_halfmove_model = False
    if not is_halfmove_model:
        raise HalfmoveError(f"{directory} holds something other than a halfmove model. Name a new or empty directory.")
    if existing_kind != kind:
        raise HalfmoveError(
            f"{directory} holds a model of kind {existing_kind!r}, which one of kind {kind!r} would replace. "
            "Name another output directory."
        )


def save_model(output: StrPath, card: Card, files: Mapping[str, bytes]) -> None:
    """Write `card` and `files` to the directory `output` atomically, replacing any model of the same kind."""
    check_model_directory(output, card.kind)
    hashes = {name: xxhash.xxh3_64_hexdigest(content) for name, content in files.items()}
    fields = {"program": _PROGRAM_NAME, "format_version": FORMAT_VERSION, **asdict(card), "files": hashes}
    with write_directory_atomically(expand_path(output)) as temporary_directory:
        for name, content in {
            **files,
            _CARD_FILE_NAME: json.dumps(fields, indent=1, default=str).encode() + b"\n",
        }.items():
            (temporary_directory / name).write_bytes(content)


@contextmanager
def open_model(model: StrPath | None, kind: str) -> Iterator[tuple[Card, dict[str, bytes]]]:
    """Yield the card and the verified files of `model`, which must be of `kind`.

    `model` is a directory, the name of a shipped model, or None for the default of `kind`. A parsing error in the block
    is converted to a HalfmoveError that reports the model as damaged.
    """
    shipped_names = sorted(path.parent.name for path in SHIPPED_MODELS_DIRECTORY.glob(f"*/{_CARD_FILE_NAME}"))
    is_shipped = model is None or (model in shipped_names and not Path(model, _CARD_FILE_NAME).is_file())
    directory = SHIPPED_MODELS_DIRECTORY / str(model or kind) if is_shipped else expand_path(str(model))
    if not (directory / _CARD_FILE_NAME).is_file():
        raise HalfmoveError(f"There is no model in {model}. Name a directory that `halfmove {kind} train` wrote.")
    try:
        fields = json.loads((directory / _CARD_FILE_NAME).read_bytes())
        if fields["format_version"] > FORMAT_VERSION:
            raise HalfmoveError(
                f"{model} is a model of format version {fields['format_version']}, and this halfmove reads up to "
                f"{FORMAT_VERSION}. Upgrade halfmove."
            )
        if fields["kind"] != kind:
            raise HalfmoveError(f"{model} is a {fields['kind']} model. Give one from `halfmove {kind} train`.")
        files = {name: (directory / Path(name).name).read_bytes() for name in fields["files"]}
        if any(xxhash.xxh3_64_hexdigest(content) != fields["files"][name] for name, content in files.items()):
            raise ValueError("a file has changed")
        if fields["format_version"] == 1:
            files = migrate_to_version_2(
                files, {path.name: path.read_bytes() for path in SHIPPED_MODELS_DIRECTORY.glob("evaluator/*.npz")}
            )
        dates: dict[str, Any] = {
            name: fields[name] and datetime.date.fromisoformat(fields[name]) for name in ("first_date", "last_date")
        }
        yield Card(**{name: fields[name] for name in Card.__dataclass_fields__} | dates), files
    except (ValueError, KeyError, TypeError, FileNotFoundError) as error:
        raise HalfmoveError(f"The model in {model} is damaged. Train it again.") from error

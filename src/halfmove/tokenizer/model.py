"""Learning a tokenizer from games, and saving it as Hugging Face's loaders expect."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Unpack

import polars as pl
lazy from tokenizers import Tokenizer

from halfmove.formats.schema import RESULTS
from halfmove.games.loading import open_games
from halfmove.models.storage import Card, check_model_directory, save_model
from halfmove.render.result import Result
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import check_writable, expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.extras import require_extra
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.stats.splits import compute_period
from halfmove.tokenizer.corpus import sample_movetext
from halfmove.tokenizer.files import KINDS, TOKENIZER_FILE_NAME

SAMPLE_GAMES = 50_000
_MAX_TOKENS = 1_000_000  # far more than chess has words, and the trainer reserves memory for all that are asked for
_RESULT_WORDS = [space + result for result in RESULTS for space in (" ", "")]
# Older releases of transformers would otherwise drop the space before punctuation as they decode.
_CONFIG = {"tokenizer_class": "PreTrainedTokenizerFast", "clean_up_tokenization_spaces": False}


@dataclass(frozen=True)
class Trained(Result):
    """A trained tokenizer.

    Attributes:
        card: The record of its training games and settings.
        size: The vocabulary size. It is less than requested if the games have too few distinct words.
        tokenizer: The Hugging Face tokenizer.
    """

    card: Card
    size: int  # less than was asked for, if the games have too few distinct words
    tokenizer: Tokenizer = field(repr=False, metadata={"json": False})


def train(
    games: Source,
    output: StrPath | None = None,
    *,
    kind: Literal["bpe", "moves", "characters"] = "bpe",
    size: int = 4096,
    seed: int = 0,
    **options: Unpack[Options],
) -> Trained:
    """Train a tokenizer on the movetext of a sample of at most 50,000 games.

    Args:
        games: The games to sample.
        output: The directory to save to or, if it ends in .json, the path of the tokenizer.json alone.
        kind: The kind of tokenizer: bpe, moves or characters.
        size: The maximum vocabulary size, from 256 to a million.
        seed: The seed of the sample.
        **options: The game selection and reading options.

    Returns:
        The tokenizer, with its card.

    Raises:
        HalfmoveError: `kind` or `size` is invalid, `output` cannot be written, or the `neural` extra is not installed.
        TooFewGamesError: No selected game has moves from the standard position.

    Example:
        >>> halfmove.tokenizer.train(games.head(100), size=300).size
        300
    """
    with require_extra("A tokenizer"):
        from halfmove.tokenizer import kinds
    if kind not in KINDS:
        raise HalfmoveError(f"`kind` must be one of {', '.join(KINDS)}, got {kind!r}.")
    if not kinds.BYTE_TOKEN_COUNT <= size <= _MAX_TOKENS:
        raise HalfmoveError(f"`size` must be from {kinds.BYTE_TOKEN_COUNT} to {_MAX_TOKENS:,}, got {size:,}.")
    path = None if output is None else expand_path(output)
    if path and _is_json_path(path):
        check_writable(path)
    elif path:
        check_model_directory(path, "tokenizer")
    opened_games = open_games(games, **options)
    if path:
        opened_games.inputs.check_output_path(path)

    sample = sample_movetext(opened_games, SAMPLE_GAMES, seed)
    if kind == "bpe":  # every result is to be one token, also if these games have no draw
        tokenizer = kinds.train_bpe([*sample["text"], *["\n".join(_RESULT_WORDS)] * len(sample)], size)
    elif kind == "moves":
        words = dict.fromkeys([*_RESULT_WORDS, *_rank_words_by_frequency(sample["text"])])
        tokenizer = kinds.build_word_tokenizer(list(words)[: size - kinds.BYTE_TOKEN_COUNT])
    else:
        tokenizer = kinds.build_character_tokenizer()

    period = compute_period(sample["date"])
    size = tokenizer.get_vocab_size()
    card = Card(
        "tokenizer", kind, opened_games.card_label, period.games, period.first, period.last, seed, {}, {"size": size}
    )
    if path:
        _save_tokenizer(tokenizer, card, path)
    return Trained(card, size, tokenizer)


def _rank_words_by_frequency(texts: pl.Series) -> list[str]:
    """Return the moves and move numbers in `texts`, each with its leading space if any, most frequent first."""
    words = texts.str.extract_all(r" ?[^ .]+\.?").explode(empty_as_null=False).alias("word")
    return words.value_counts().sort("count", "word", descending=[True, False])["word"].to_list()


def _is_json_path(path: Path) -> bool:
    """Return whether `path` names a JSON file rather than a model directory."""
    return path.suffix.lower() == ".json"


def _save_tokenizer(tokenizer: Tokenizer, card: Card, path: Path) -> None:
    """Save `tokenizer` to `path`: alone for a .json path, and otherwise in a directory with `card` and a config."""
    content = tokenizer.to_str().encode() + b"\n"
    if _is_json_path(path):
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    else:
        save_model(
            path, card, {TOKENIZER_FILE_NAME: content, "tokenizer_config.json": json.dumps(_CONFIG).encode() + b"\n"}
        )

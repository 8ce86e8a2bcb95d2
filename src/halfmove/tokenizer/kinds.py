"""The three tokenizer kinds. Each is byte-level, and so lossless, and saves as a plain tokenizer.json."""

from collections.abc import Iterable

from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers

BYTE_TOKEN_COUNT = 256
_MOVE_PATTERN = r"(?:O-O(?:-O)?|[KQRBN][a-h]?[1-8]?x?[a-h][1-8]|(?:[a-h]x)?[a-h][1-8](?:=[QRBN])?)[+#]?"
# No token reaches across these pieces, so a move never merges with its number or with the next move.
_SPLIT_PATTERN = rf" ?[0-9]+\.+| ?{_MOVE_PATTERN}| ?(?:1-0|0-1|1/2-1/2)| ?\p{{L}}+| ?[0-9]+| ?[^\s\p{{L}}0-9]+|\s"


def train_bpe(texts: Iterable[str], vocabulary_size: int) -> Tokenizer:
    """Train a byte-pair encoding of at most `vocabulary_size` tokens on `texts`."""
    tokenizer = _build_byte_level_tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=vocabulary_size, initial_alphabet=_get_byte_alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def build_character_tokenizer() -> Tokenizer:
    """Build a tokenizer with one token for each byte."""
    return build_word_tokenizer([])


def build_word_tokenizer(words: Iterable[str]) -> Tokenizer:
    """Build a tokenizer with a token for each of `words`, such as " Nf3". Other text is encoded as bytes."""
    byte_encoder = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokens = dict.fromkeys([*_get_byte_alphabet(), *(byte_encoder.pre_tokenize_str(word)[0][0] for word in words)])
    return _build_byte_level_tokenizer(
        models.BPE({token: index for index, token in enumerate(tokens)}, [], ignore_merges=True)
    )


def _get_byte_alphabet() -> list[str]:
    """Return the 256 characters that represent bytes, sorted."""
    return sorted(pre_tokenizers.ByteLevel.alphabet())


def _build_byte_level_tokenizer(model: models.Model) -> Tokenizer:
    """Wrap `model` with the PGN pre-tokenizer and a byte-level decoder."""
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(_SPLIT_PATTERN), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer

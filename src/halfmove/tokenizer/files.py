"""Loading a tokenizer by name or path: a shipped one, or another project's for comparison."""

from importlib.util import find_spec
from pathlib import Path

lazy from tokenizers import Tokenizer

from halfmove.models.storage import SHIPPED_MODELS_DIRECTORY
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.extras import require_extra
from halfmove.runtime.options import StrPath

TOKENIZER_FILE_NAME = "tokenizer.json"
KINDS = ("bpe", "moves", "characters")
_NAMES = (*KINDS, "gpt2")
_GPT2_REPOSITORY = "openai-community/gpt2"


def load(name_or_path: StrPath | None = None) -> Tokenizer:
    """Load a tokenizer by name or path.

    Args:
        name_or_path: bpe (the default), moves, characters, gpt2, or a tokenizer.json or its directory. As with models,
            a directory takes precedence over a shipped tokenizer of the same name. Only gpt2 is downloaded.

    Returns:
        A Hugging Face tokenizer that neither truncates nor pads.

    Raises:
        HalfmoveError: The tokenizer is missing or invalid, the download fails, or the `neural` extra is not installed.

    Example:
        >>> halfmove.tokenizer.load("moves").get_vocab_size()
        4096
    """
    if name_or_path is None:
        return load_named_tokenizer("bpe")
    path = expand_path(name_or_path)
    if (path / TOKENIZER_FILE_NAME).is_file():
        return read_tokenizer(path / TOKENIZER_FILE_NAME)
    if name_or_path in _NAMES:
        return load_named_tokenizer(str(name_or_path))
    if not path.is_file():
        raise HalfmoveError(
            f"There is no tokenizer in {path}. Name {', '.join(_NAMES)}, or a {TOKENIZER_FILE_NAME} or its directory."
        )
    return read_tokenizer(path)


def load_named_tokenizer(name: str) -> Tokenizer:
    """Load the built-in tokenizer `name`: bpe, moves, characters or gpt2."""
    with require_extra("A tokenizer"):
        from halfmove.tokenizer import kinds
    if name == "gpt2":
        return load_gpt2_tokenizer()
    return (
        kinds.build_character_tokenizer()
        if name == "characters"
        else read_tokenizer(SHIPPED_MODELS_DIRECTORY / name / TOKENIZER_FILE_NAME)
    )


def read_tokenizer(path: Path) -> Tokenizer:
    """Read the tokenizer.json at `path`, with truncation and padding disabled."""
    with require_extra("A tokenizer"):
        parse_tokenizer = Tokenizer.from_buffer  # resolves the lazy import
    content = path.read_bytes()
    try:
        tokenizer: Tokenizer = parse_tokenizer(content)
    except ValueError as error:
        raise HalfmoveError(
            f"{path} is not a {TOKENIZER_FILE_NAME}. Give one that `halfmove tokenizer train` wrote."
        ) from error
    tokenizer.no_truncation()  # another model's length limit would drop text silently
    tokenizer.no_padding()
    return tokenizer


def load_gpt2_tokenizer() -> Tokenizer:
    """Load GPT-2's tokenizer, which is downloaded once from Hugging Face (1.4 MB) and then cached."""
    try:
        return Tokenizer.from_pretrained(_GPT2_REPOSITORY)
    except Exception as error:  # the hub's client raises many kinds
        raise HalfmoveError(
            f"GPT-2's tokenizer ({_GPT2_REPOSITORY}) could not be downloaded. Check the connection."
        ) from error


def load_pgn_tokenizer() -> Tokenizer:
    """Read the pgn-tokenizer package's file directly, since importing the package loads transformers."""
    package = find_spec("pgn_tokenizer")
    path = Path(package.origin).parent / "config" / "pgn-tokenizer.json" if package and package.origin else None
    if path is None or not path.is_file():
        raise HalfmoveError("Its version 1 is not installed. Run: pip install 'pgn-tokenizer==1.*'")
    return read_tokenizer(path)

"""Lossless encoding of text to token ids, and decoding back."""

import functools
import numbers
import os
from collections.abc import Iterable

lazy from tokenizers import Tokenizer
lazy from tokenizers.decoders import ByteLevel

from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath
from halfmove.tokenizer.files import load

_ID_LIMIT = 2**32
# A byte-level token spells a visible Latin-1 byte as itself, and the other bytes, in order, from U+0100.
_NON_PRINTABLE_BYTES = [*range(0x21), *range(0x7F, 0xA1), 0xAD]
_CODE_POINT_TO_BYTE = {byte: byte for byte in range(0x100) if byte not in _NON_PRINTABLE_BYTES} | dict(
    enumerate(_NON_PRINTABLE_BYTES, 0x100)
)


def encode(text: str, tokenizer: Tokenizer | StrPath | None = None) -> list[int]:
    """Encode `text` as token ids, with no special tokens added.

    Args:
        text: The text to encode.
        tokenizer: A tokenizer, or a name or path that `load` accepts. The default is the shipped bpe.

    Returns:
        The token ids.

    Raises:
        HalfmoveError: `text` is not a valid Unicode string, or the tokenizer cannot be loaded or cannot encode it.

    Example:
        >>> len(halfmove.tokenizer.encode("1.e4 e5"))
        3
    """
    resolved_tokenizer = resolve_tokenizer(tokenizer)
    if not isinstance(text, str):
        raise HalfmoveError('Only text can be encoded. Give a string, as in "1.e4 e5".')
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise HalfmoveError(f"Character {error.start + 1:,} is not valid Unicode. Give the text as UTF-8.") from error
    try:
        return resolved_tokenizer.encode(text, add_special_tokens=False).ids
    except Exception as error:  # the library raises nothing narrower
        raise HalfmoveError(f"That tokenizer cannot encode this text ({error}). Ours encode any text.") from error


def decode(ids: Iterable[int], tokenizer: Tokenizer | StrPath | None = None) -> str:
    """Decode the token `ids` to text.

    Args:
        ids: The token ids.
        tokenizer: The tokenizer that encoded them, or a name or path that `load` accepts. The default is the shipped
            bpe.

    Returns:
        The decoded text.

    Raises:
        HalfmoveError: An id is not in the vocabulary, or the ids encode only part of a character.

    Example:
        >>> halfmove.tokenizer.decode(halfmove.tokenizer.encode("1.e4 e5"))
        '1.e4 e5'
    """
    resolved_tokenizer = resolve_tokenizer(tokenizer)
    token_ids = list(ids) if isinstance(ids, Iterable) and not isinstance(ids, str | dict) else None
    if token_ids is None or any(
        id_type is bool or not issubclass(id_type, numbers.Integral) for id_type in set(map(type, token_ids))
    ):
        raise HalfmoveError("Only ids can be decoded. Give a list of whole numbers, as in [16, 13].")
    for token_id in dict.fromkeys(token_ids):
        if not 0 <= token_id < _ID_LIMIT or resolved_tokenizer.id_to_token(token_id) is None:
            raise HalfmoveError(
                f"No token has the id {token_id}: they run from 0 to {resolved_tokenizer.get_vocab_size() - 1}. "
                "Decode with the tokenizer that encoded."
            )
    text: str = resolved_tokenizer.decode(token_ids, skip_special_tokens=False)
    if "\ufffd" in text:  # the library's mark for a broken character, unless the text really has one
        try:
            b"".join(_decode_token_bytes(token_ids, resolved_tokenizer)).decode()
        except UnicodeDecodeError as error:
            raise HalfmoveError("These ids do not spell UTF-8 text. Give all the ids of each character.") from error
    return text


def split_into_tokens(text: str, tokenizer: Tokenizer) -> list[str]:
    """Return the display text of each token of `text` under `tokenizer`. Partial characters are hex-escaped."""
    return [
        token.decode(errors="backslashreplace") for token in _decode_token_bytes(encode(text, tokenizer), tokenizer)
    ]


def resolve_tokenizer(tokenizer: Tokenizer | StrPath | None) -> Tokenizer:
    """Return `tokenizer` itself, or load it if it is a name or path, or return the default for None."""
    if tokenizer is None:
        return _load_default_tokenizer()
    return load(tokenizer) if isinstance(tokenizer, str | os.PathLike) else tokenizer


@functools.cache
def _load_default_tokenizer() -> Tokenizer:
    """Load the shipped bpe tokenizer once."""
    return load()


def _decode_token_bytes(ids: list[int], tokenizer: Tokenizer) -> list[bytes]:
    """Return the bytes that each of `ids` represents in `tokenizer`."""
    is_byte_level = isinstance(tokenizer.decoder, ByteLevel)

    def to_bytes(token: str) -> bytes:
        # an added token need not be
        is_byte_encoded = is_byte_level and all(ord(character) in _CODE_POINT_TO_BYTE for character in token)
        return token.translate(_CODE_POINT_TO_BYTE).encode("latin-1") if is_byte_encoded else token.encode()

    return [to_bytes(tokenizer.id_to_token(token_id) or "") for token_id in ids]

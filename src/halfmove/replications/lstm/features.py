"""Tokenize games for the LSTM: each SAN move is one token."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

import numpy as np
import polars as pl

from halfmove.board.lines import extract_main_lines, format_san_lines
from halfmove.runtime.arrays import IntArray

Padding = Literal["masked", "before", "after"]  # masked padding is never read
PADDING_ID, RARE_ID, _FIRST_TOKEN_ID = range(3)
_MIN_TOKEN_COUNT = 3  # rarer moves share RARE_ID, whose embedding then also represents unseen moves


class TokenSequences(NamedTuple):
    """The token ids of many games, concatenated, with each game's start offset and length."""

    token_ids: IntArray
    starts: IntArray
    lengths: IntArray

    def to_padded_matrix(self, rows: IntArray, lengths: IntArray, width: int, *, pad_left: bool = False) -> IntArray:
        """Return the first `lengths` tokens of `rows` as [game, `width`], right-padded unless `pad_left`."""
        steps = np.arange(width) - pad_left * (width - lengths[:, None])
        token_mask = (steps >= 0) & (steps < lengths[:, None])
        matrix = np.full(token_mask.shape, PADDING_ID, np.int64)
        matrix[token_mask] = self.token_ids[(self.starts[rows, None] + steps)[token_mask]]
        return matrix


@dataclass(frozen=True)
class Vocabulary:
    """The sorted SAN moves that have their own token id."""

    tokens: tuple[str, ...]

    @classmethod
    def from_sequences(cls, sequences: pl.Series) -> Self:
        """Build a vocabulary of the moves that occur at least _MIN_TOKEN_COUNT times in `sequences`."""
        token_counts = _flatten_sequences(sequences).alias("word").value_counts()
        return cls(tuple(token_counts.filter(pl.col("count") >= _MIN_TOKEN_COUNT)["word"].sort()))

    @property
    def size(self) -> int:
        """The number of token ids, including those for padding and rare moves."""
        return _FIRST_TOKEN_ID + len(self.tokens)

    def encode_sequences(self, sequences: pl.Series) -> TokenSequences:
        """Convert `sequences`, which are lists of SAN moves, to token ids."""
        token_indices = (
            _flatten_sequences(sequences).cast(pl.Enum(self.tokens), strict=False).to_physical().cast(pl.Int32)
        )
        lengths = sequences.list.len().fill_null(0).to_numpy().astype(np.int64)
        return TokenSequences(
            (token_indices + _FIRST_TOKEN_ID).fill_null(RARE_ID).to_numpy(), np.cumsum(lengths) - lengths, lengths
        )


def to_san_sequences(games: pl.DataFrame) -> pl.Series:
    """Return a list of SAN moves for each row of `games`, which has `moves` and `fen`."""
    return format_san_lines(extract_main_lines(games))


def _flatten_sequences(sequences: pl.Series) -> pl.Series:
    """Concatenate the non-empty lists in `sequences`."""
    return sequences.filter(sequences.list.len() > 0).explode()

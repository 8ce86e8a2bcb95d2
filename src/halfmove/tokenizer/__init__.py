"""Lossless tokenizers for PGN text. They need the `neural` extra."""

from halfmove.tokenizer import view as view
from halfmove.tokenizer.codec import decode, encode
from halfmove.tokenizer.comparison import Compared, compare
from halfmove.tokenizer.files import load
from halfmove.tokenizer.model import Trained, train

__all__ = ["Compared", "Trained", "compare", "decode", "encode", "load", "train"]

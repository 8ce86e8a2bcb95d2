"""A text model's vocabulary, learnt from its own training games.

A word is a move or a move number, packed in an integer. No tokenizer that we accept reaches across two words, so each
distinct word is tokenized once, and games are put together from a table.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.lines import enumerate_plies
from halfmove.board.position import NULL_MOVE, read_position
from halfmove.board.san import MAX_SAN_BYTES, parse_san, write_san
from halfmove.board.text import HASH, PLUS, pack_word
from halfmove.lm.corpus import Corpus
from halfmove.lm.turns import NO_MOVE, Turns
from halfmove.runtime.arrays import Array, BoolArray, IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.jit import allocating_kernel
from halfmove.stats.splits import sample_rows
from halfmove.tokenizer import files, kinds

# the model's own tokens come before the tokenizer's
START = 0
MASK = 1
SPECIAL_TOKEN_COUNT = 2
PAD = -1
BPE_TOKENS = 4096
MOVE_TOKEN_COUNT = 1800  # they make up about 99% of play; the rest are spelt in letters
_SAMPLE_GAMES = 20_000
MAX_TOKENS = MAX_SAN_BYTES + 1
# above the seven bytes of a move
_SPACED = 1 << 56
_NUMBER = 1 << 57
_LETTERS = " .0123456789abcdefghKQRBNOx=+#-"
_MOVE = re.compile(r" ?([KQRBN]?)([a-h]?[1-8]?)(x?)([a-h])([1-8])(=[QRBN])?([+#]?)")


class TokenSequence(NamedTuple):
    """The concatenated tokens of some games. Each game begins with START."""

    ids: IntArray
    plies: IntArray  # from 1
    is_number: BoolArray
    offsets: IntArray  # of the games
    preceding_indices: IntArray  # [move] the token after which the move begins
    last_indices: IntArray  # [move] the move's last token


def unpack_word(key: int) -> str:
    """Return the text of the packed word `key`: a move or a move number, with any leading space."""
    space = " " * bool(key & _SPACED)
    payload = key & (_SPACED - 1)
    return f"{space}{payload}." if key & _NUMBER else space + payload.to_bytes(MAX_SAN_BYTES).lstrip(b"\0").decode()


class Vocabulary:
    """A tokenizer, reduced to the tokens that chess needs and renumbered."""

    def __init__(self, tokenizer: Tokenizer, retained_ids: Sequence[int], numbered: bool) -> None:
        """Keep the `retained_ids` of `tokenizer`. `numbered` is whether the text has move numbers."""
        self.tokenizer = tokenizer
        self.retained_ids = list(retained_ids)
        self.numbered = numbered
        self.texts = [
            "",
            "",
            *tokenizer.decode_batch([[token_id] for token_id in retained_ids], skip_special_tokens=False),
        ]
        self._model_id_by_tokenizer_id = {
            tokenizer_id: model_id for model_id, tokenizer_id in enumerate(retained_ids, SPECIAL_TOKEN_COUNT)
        }
        self._token_cache: dict[int, Array] = {}
        self.starts_word = np.array([text.startswith(" ") for text in self.texts])
        self.sizes = np.array([len(text.strip()) for text in self.texts])
        self.packed = np.array([pack_word(text.strip()[:MAX_SAN_BYTES]) for text in self.texts])

    @classmethod
    def from_words(cls, tokenizer: Tokenizer, words: IntArray, numbered: bool) -> Vocabulary:
        """Return the tokens of `tokenizer` for `words`, for single letters and, if `numbered`, for move numbers."""
        texts = [space + unpack_word(key) for key in np.unique(words).tolist() for space in (" ", "")[: 1 + numbered]]
        texts += ["1.", *(f" {number}." for number in range(2, 300))] * numbered + list(_LETTERS)
        encodings = tokenizer.encode_batch(texts, add_special_tokens=False)
        if tokenizer.decode_batch([encoding.ids for encoding in encodings]) != texts or any(
            len(encoding.ids) > len(text) for encoding, text in zip(encodings, texts, strict=True)
        ):
            raise HalfmoveError("That tokenizer changes the text of moves. Give one from `halfmove tokenizer train`.")
        return cls(tokenizer, sorted({token for encoding in encodings for token in encoding.ids}), numbered)

    def __len__(self) -> int:
        """Return the number of tokens, including the special ones."""
        return len(self.texts)

    def encode_moves(self, words: IntArray, plies: IntArray) -> IntArray:
        """Return the padded [move, MAX_TOKENS] tokens of the packed `words` at `plies`, which count from 1."""
        return self._encode_words(words | np.where(self.is_spaced(plies), _SPACED, 0))

    def is_spaced(self, plies: IntArray) -> BoolArray:
        """Return whether a space precedes the move at each of `plies`: "1.e4 e5 2.Nf3", or " e4 e5 Nf3"."""
        return (plies % 2 == 0) | (not self.numbered)

    def encode_games(self, words: IntArray, plies: IntArray, *, first_only: bool = False) -> TokenSequence:
        """Return the tokens of whole games of `words` at `plies`. `first_only` cuts each move to one token."""
        moves = self.encode_moves(words, plies)
        numbers = np.full((len(words), MAX_TOKENS), PAD)
        if first_only:
            moves[:, 1:] = PAD
        if self.numbered:
            is_white = plies % 2 == 1
            numbers[is_white] = self._encode_words(
                (plies[is_white] + 1) // 2 | _NUMBER | np.where(plies[is_white] > 1, _SPACED, 0)
            )
        grid = np.column_stack([np.where(plies == 1, START, PAD), numbers, moves])
        move, column = np.nonzero(grid != PAD)
        ends = (grid != PAD).sum(axis=1).cumsum()
        offsets = np.append(np.flatnonzero(column == 0), len(move))
        is_number = (column > 0) & (column <= MAX_TOKENS)
        preceding_indices = ends - (moves != PAD).sum(axis=1) - 1
        return TokenSequence(
            grid[move, column], plies[move] * (column > 0), is_number, offsets, preceding_indices, ends - 1
        )

    def build_embedding_parts(self, sharing: bool) -> IntArray:
        """Return the [side, token, part] embedding rows that `Gpt` sums. With `sharing`, similar moves share rows."""
        rows: dict[object, int] = {None: 0}
        part_keys = [
            [
                [(side, token), *(_list_shared_parts(text, side) if sharing else [])]
                for token, text in enumerate(self.texts)
            ]
            for side in (0, 1)
        ]
        max_part_count = max(len(parts) for side in part_keys for parts in side)
        padded = [[[*parts, *[None] * (max_part_count - len(parts))] for parts in side] for side in part_keys]
        return np.array([[[rows.setdefault(part, len(rows)) for part in parts] for parts in side] for side in padded])

    def _encode_words(self, words: IntArray) -> IntArray:
        """Return the padded [word, MAX_TOKENS] tokens of the packed `words`."""
        distinct, inverse = np.unique(words, return_inverse=True)
        return np.array([self._encode_word(key) for key in distinct.tolist()], np.int64).reshape(-1, MAX_TOKENS)[
            inverse
        ]

    def _encode_word(self, key: int) -> IntArray:
        """Return the padded tokens of the packed word `key`, in single letters if it needs a token that is absent."""
        if key not in self._token_cache:
            text = unpack_word(key)
            ids = self.tokenizer.encode(text, add_special_tokens=False).ids
            is_known = len(ids) <= MAX_TOKENS and all(token_id in self._model_id_by_tokenizer_id for token_id in ids)
            model_ids = (
                [self._model_id_by_tokenizer_id[token_id] for token_id in ids]
                if is_known
                else [self.texts.index(letter) for letter in text]
            )
            self._token_cache[key] = np.array([*model_ids, *[PAD] * (MAX_TOKENS - len(model_ids))])
        return self._token_cache[key]


def fit_vocabulary(name: str, corpus: Corpus) -> Vocabulary:
    """Return the vocabulary for a sample of `corpus`, with the tokenizer kind or path `name`."""
    games = sample_rows(np.arange(len(corpus)), 0, _SAMPLE_GAMES)
    game, ply = enumerate_plies(corpus.lengths[games])
    words = pack_played_sans(corpus.get_turns(games[game], ply))
    distinct, inverse, counts = np.unique(words, return_inverse=True, return_counts=True)
    sans = np.array([unpack_word(word) for word in distinct.tolist()], object)
    if name == "moves":
        tokenizer = kinds.build_word_tokenizer(" " + sans[np.argsort(-counts, kind="stable")[:MOVE_TOKEN_COUNT]])
    elif name == "bpe":
        prefixes = np.array([" " if n % 2 else f"{' ' * (n > 0)}{n // 2 + 1}." for n in range(ply.max() + 1)], object)
        tokenizer = kinds.train_bpe(
            map("".join, np.array_split(prefixes[ply] + sans[inverse], 1 + len(ply) // 100)), BPE_TOKENS
        )
    else:
        tokenizer = files.load_named_tokenizer(name) if name in ("characters", "gpt2") else files.load(name)
    return Vocabulary.from_words(tokenizer, distinct, numbered=name != "moves")


def pack_played_sans(turns: Turns) -> IntArray:
    """Return the move played at each of `turns`, as a packed word."""
    return pack_sans(turns.compute_positions(), np.arange(len(turns.ply)), turns.get_played_moves())


def _list_shared_parts(text: str, side: int) -> list[object]:
    """Return the keys of the embedding rows that the token `text` of `side` shares with other tokens."""
    move = _MOVE.fullmatch(text)
    if not move:
        return [("text", text.strip())]
    piece, origin, capture, file, rank, promotion, check = move.groups()
    relative_rank = 9 - int(rank) if side else int(rank)
    return [
        ("square", file, rank),
        ("arrival", side, piece, file, rank),
        ("mirrored", piece, file, relative_rank, capture),
        ("piece", side, piece, capture),
        ("origin", side, not piece, origin or (not piece and file)),
        ("marks", check, promotion),
    ]


@allocating_kernel
def pack_sans(positions: PositionArray, turn: IntArray, moves: MoveArray) -> IntArray:
    """Return each of `moves` as a packed word of SAN, played from `positions[turn]`."""
    words = np.zeros(len(moves), np.int64)
    letters = np.empty(MAX_SAN_BYTES, np.uint8)
    for index in range(len(moves)):
        for offset in range(write_san(letters, 0, read_position(positions[turn[index]]), moves[index])):
            words[index] = words[index] << 8 | letters[offset]
    return words


@allocating_kernel
def parse_sans(positions: PositionArray, words: IntArray) -> MoveArray:
    """Return the move that each of the packed `words` names in its row of `positions`, or NO_MOVE."""
    moves = np.empty(len(words), np.int64)
    for index in range(len(words)):
        last_byte = words[index] & 0xFF
        move = parse_san(read_position(positions[index]), words[index] >> (8 if last_byte in (PLUS, HASH) else 0))
        moves[index] = move if move > NULL_MOVE else NO_MOVE
    return moves

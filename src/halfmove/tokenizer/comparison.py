"""Tokenizers side by side: how they split a game, how compactly, how fast, and whether they lose anything."""

import os
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
lazy from tokenizers import Tokenizer

from halfmove.games.loading import open_games
from halfmove.render.result import Result
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Source, StrPath, has_any_option
from halfmove.tokenizer.codec import decode, encode, split_into_tokens
from halfmove.tokenizer.corpus import sample_movetext
from halfmove.tokenizer.files import KINDS, load, load_gpt2_tokenizer, load_named_tokenizer, load_pgn_tokenizer

SAMPLE_GAMES = 1_000
_EXAMPLE_PLIES = 16
_TIMED_GAMES = 50
_TIMING_ROUNDS = 5
_ROUND_SECONDS = 0.02
_OPERA_GAME = (
    "1.e4 e5 2.Nf3 d6 3.d4 Bg4 4.dxe5 Bxf3 5.Qxf3 dxe5 6.Bc4 Nf6 7.Qb3 Qe7 8.Nc3 c6 9.Bg5 b5 10.Nxb5 cxb5 "
    "11.Bxb5+ Nbd7 12.O-O-O Rd8 13.Rxd7 Rxd7 14.Rd1 Qe6 15.Bxd7+ Nxd7 16.Qb8+ Nxb8 17.Rd8#"
)
_ROUND_TRIP_TEXTS = (
    "1.e4 e5 1/2-1/2",
    "1. e4 {[%clk 0:03:00]} e5?! $2 (1...c5) *",
    '[White "Šarić, 丁立人 ♞"]\r\n\n\t1.d4  Nf6 ½-½ ',
)
_MOVE_PATTERN = re.compile(r"[A-Za-z]\S*")


@dataclass(frozen=True)
class TokenizerMetrics:
    """One tokenizer's measurements.

    Attributes:
        name: The tokenizer's name or path.
        size: The vocabulary size.
        tokens_per_ply: The mean number of tokens per ply.
        whole_moves: The share of moves that lie within one token.
        plies_per_second: The encoding throughput, one game at a time, by processor time.
        lossless: Whether the games, the example, and test texts with a draw, comments, names and unusual whitespace
            decode unchanged.
        pieces: The text of each token of the example.
    """

    name: str
    size: int
    tokens_per_ply: float
    whole_moves: float  # the share of moves that lie within one token
    plies_per_second: float  # encoded a game at a time, by processor time
    lossless: bool  # on the games, the example, and probes with a draw, comments, names and odd spaces
    pieces: list[str]  # of the example


@dataclass(frozen=True)
class Compared(Result):
    """A comparison of tokenizers on the same games.

    Attributes:
        data: The name of the games.
        games: The number of games measured.
        plies: The number of plies in them.
        example: The text whose tokens are shown.
        tokenizers: Each tokenizer's measurements.
        left_out: The reason for each peer tokenizer that was unavailable, by name.
    """

    data: str
    games: int
    plies: int
    example: str
    tokenizers: list[TokenizerMetrics]
    left_out: dict[str, str]  # each peer that could not be had, and why


def compare(
    games: Source | None = None,
    *,
    tokenizers: StrPath | Sequence[StrPath] = (),
    example: str | None = None,
    peers: bool = True,
    seed: int = 0,
    **options: Unpack[Options],
) -> Compared:
    """Measure the compactness, speed and losslessness of tokenizers on a sample of at most 1,000 games.

    Games are written as `1.e4 e5 2.Nf3`, without a result.

    Args:
        games: The games to sample. The default is Morphy's Opera Game.
        tokenizers: Names or paths of tokenizers to measure beside the shipped ones.
        example: The text whose tokens to show. The default is the start of the first game.
        peers: Whether to add GPT-2's tokenizer, which is downloaded once, and that of the pgn-tokenizer package, if
            installed.
        seed: The seed of the sample.
        **options: The selection and reading options for `games`.

    Returns:
        Each tokenizer's measurements.

    Raises:
        HalfmoveError: A tokenizer cannot be loaded or cannot encode the games, or `options` are given without `games`.
        TooFewGamesError: No selected game has moves from the standard position.

    Example:
        >>> comparison = halfmove.tokenizer.compare(peers=False)
        >>> [metrics.name for metrics in comparison.tokenizers if metrics.lossless]
        ['bpe', 'moves', 'characters']
    """
    paths = [tokenizers] if isinstance(tokenizers, str | os.PathLike) else tokenizers
    tokenizers_by_name = {str(path): load(path) for path in paths}
    tokenizers_by_name |= {name: load_named_tokenizer(name) for name in KINDS if name not in tokenizers_by_name}
    if games is None:
        if has_any_option(options):
            raise HalfmoveError("The game selection options require `games`. Pass games, or omit those options.")
        label = "Morphy's Opera Game"
        texts = [_OPERA_GAME]
    else:
        opened_games = open_games(games, **options)
        sample = sample_movetext(opened_games, SAMPLE_GAMES, seed)
        label = opened_games.card_label
        texts = sample["text"].str.replace(r" \S+$", "").to_list()
    example = " ".join(texts[0].split()[:_EXAMPLE_PLIES]) if example is None else example

    unavailable_peers = {}
    for name, load_peer in {"gpt2": load_gpt2_tokenizer, "pgn-tokenizer": load_pgn_tokenizer}.items():
        if peers and name not in tokenizers_by_name:
            try:
                tokenizers_by_name[name] = load_peer()
            except HalfmoveError as error:
                unavailable_peers[name] = str(error)
    metrics = [_measure_tokenizer(name, tokenizer, texts, example) for name, tokenizer in tokenizers_by_name.items()]
    return Compared(label, len(texts), _count_plies(texts), example, metrics, unavailable_peers)


def _measure_tokenizer(name: str, tokenizer: Tokenizer, texts: list[str], example: str) -> TokenizerMetrics:
    """Measure `tokenizer`, called `name`, on the movetexts `texts`, and split `example` with it."""
    token_count = whole_move_count = 0
    lossless = all(_is_lossless(text, tokenizer) for text in [*_ROUND_TRIP_TEXTS, example, *texts])
    example_tokens = split_into_tokens(example, tokenizer)
    for text in texts:
        try:
            spans = tokenizer.encode(text, add_special_tokens=False).offsets
        except Exception as error:  # the library raises nothing narrower
            raise HalfmoveError(f"{name} cannot encode these games ({error}). Leave it out.") from error
        token_count += len(spans)
        whole_move_count += _count_whole_moves(text, spans)
    ply_count = _count_plies(texts)
    plies_per_second = _measure_throughput(tokenizer, texts[:_TIMED_GAMES])
    return TokenizerMetrics(
        name,
        tokenizer.get_vocab_size(),
        token_count / ply_count,
        whole_move_count / ply_count,
        plies_per_second,
        lossless,
        example_tokens,
    )


def _is_lossless(text: str, tokenizer: Tokenizer) -> bool:
    """Return whether `tokenizer` decodes its encoding of `text` unchanged."""
    try:
        return decode(encode(text, tokenizer), tokenizer) == text
    except HalfmoveError:
        return False


def _count_whole_moves(text: str, spans: list[tuple[int, int]]) -> int:
    """Count the moves of `text` that lie within one of the token `spans`, which are character offsets."""
    token_indices = np.full(len(text), -1)
    for token, (start, end) in enumerate(spans):
        token_indices[start:end] = token
    first, last = token_indices[np.array([(move.start(), move.end() - 1) for move in _MOVE_PATTERN.finditer(text)]).T]
    return int(((first == last) & (first >= 0)).sum())


def _measure_throughput(tokenizer: Tokenizer, texts: list[str]) -> float:
    """Return the plies per second at which `tokenizer` encodes `texts` in the fastest, least disturbed round."""
    round_seconds = []
    for _ in range(_TIMING_ROUNDS):
        start = time.thread_time()
        repeat_count = 0
        while (seconds := time.thread_time() - start) < _ROUND_SECONDS:
            for text in texts:
                tokenizer.encode(text, add_special_tokens=False)
            repeat_count += 1
        round_seconds.append(seconds / repeat_count)
    return _count_plies(texts) / min(round_seconds)


def _count_plies(texts: list[str]) -> int:
    """Count the plies in `texts`, which have one space between plies and no result."""
    return sum(text.count(" ") + 1 for text in texts)

"""Inference on one game: the probability of every legal move, and greedy decoding with no mask.

The game is read once, into the key-value cache. Moves of several tokens then form a trie, scored with tree attention:
a token sees the game up to its turn and its own branch, and nothing else.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from halfmove.board.san import MAX_SAN_BYTES
from halfmove.board.text import pack_word
from halfmove.lm.text.gpt import Cache, Gpt, Tokens, build_causal_mask
from halfmove.lm.text.vocabulary import MASK, MAX_TOKENS, PAD, SPECIAL_TOKEN_COUNT, Vocabulary
from halfmove.runtime.arrays import Array, BoolArray, IntArray

_PLACEHOLDER_WORD = pack_word("e4")  # stands for the move to come, so that the text runs up to it, with its number
_BATCH_TOKENS = 384


class _Trie(NamedTuple):
    """The distinct token prefixes of some moves. Nodes are numbered after the turns, which are the roots."""

    ids: IntArray  # [node]
    turn: IntArray  # [node]
    depth: IntArray  # [node], from 1
    paths: IntArray  # [move, token] the root or node that the token follows, or PAD
    ancestors: IntArray  # [node, depth] itself and the nodes above it, or PAD


class Decoder:
    """Scores the moves of one game with a GPT, keeping its key-value cache."""

    def __init__(self, network: Gpt, vocabulary: Vocabulary) -> None:
        """Create a decoder of `network` and `vocabulary` with an empty cache."""
        self.network = network
        self.vocabulary = vocabulary
        self.device = network.parts.device
        self.input_embeddings, self.output_embeddings = network.compute_embeddings()
        empty: IntArray = np.zeros(0, np.int64)
        self.ids = self.plies = self.roots = self.turn_plies = empty
        self.cache: Cache = []
        self.hidden = self.input_embeddings[0, :0]

    def load_game(self, words: IntArray, plies: IntArray) -> None:
        """Run the game `words` through the network, to score the turns after these numbers of `plies`.

        The cache is kept for the prefix that it shares with the previous game.
        """
        text = self.vocabulary.encode_games(np.append(words, _PLACEHOLDER_WORD), np.arange(len(words) + 1) + 1)
        self.roots = text.preceding_indices[plies]
        self.turn_plies = plies + 1
        end = text.preceding_indices[-1] + 1
        overlap = min(len(self.ids), end)
        prefix_length = int(np.cumprod(self.ids[:overlap] == text.ids[:overlap]).sum())
        self.ids = self.ids[:prefix_length]
        self.plies = self.plies[:prefix_length]
        self.hidden = self.hidden[:prefix_length]
        self.cache = [(keys[:, :, :prefix_length], values[:, :, :prefix_length]) for keys, values in self.cache]
        for first in range(prefix_length, end, _BATCH_TOKENS):
            chunk = slice(first, min(first + _BATCH_TOKENS, end))
            self.append_tokens(text.ids[chunk], text.plies[chunk])

    def append_tokens(self, ids: IntArray, plies: IntArray) -> None:
        """Append the tokens `ids`, which belong to `plies`, to the text and the cache."""
        cached_count = len(self.ids)
        visible = build_causal_mask(len(ids), cached_count, self.device)
        hidden, self.cache = self._run_network(
            ids, cached_count + np.arange(len(ids)), plies, visible, self.cache, self.plies
        )
        self.ids, self.plies = np.append(self.ids, ids), np.append(self.plies, plies)
        self.hidden = torch.cat([self.hidden, hidden])

    def predict_next_token(self, hidden: Tensor, plies: IntArray) -> Tensor:
        """Return the [N, V] log probabilities of the token after the states `hidden`, which are at `plies`."""
        logits = hidden.new_zeros(len(hidden), len(self.vocabulary))
        for side in (0, 1):
            side_indices = self._to_tensor(np.flatnonzero(plies % 2 == side))
            logits = logits.index_put((side_indices,), hidden[side_indices] @ self.output_embeddings[side].T)
        return logits.log_softmax(dim=1)

    def predict_first_token(self) -> Tensor:
        """Return the [turn, V] log probabilities of the first token of each turn's move."""
        return self.predict_next_token(self.hidden[self._to_tensor(self.roots)], self.plies[self.roots])

    def score_moves(self, move_tokens: IntArray, turn: IntArray) -> Tensor:
        """Return the log probability of each row of `move_tokens` at its `turn`, which is ascending."""
        first_token = self.predict_first_token()
        chunks = []
        turn_chunks = np.bincount(turn, (move_tokens[:, 1:] != PAD).sum(axis=1)).cumsum() // (2 * _BATCH_TOKENS)
        for indices in np.split(np.arange(len(turn)), np.flatnonzero(np.diff(turn_chunks[turn])) + 1):
            trie = _build_trie(move_tokens[indices], turn[indices], len(self.roots))
            table = torch.cat([first_token, self._predict_after_nodes(trie)]) if len(trie.ids) else first_token
            token_log_probs = table[self._to_tensor(trie.paths), self._to_tensor(move_tokens[indices])]
            chunks.append(token_log_probs.masked_fill(self._to_tensor(trie.paths == PAD), 0).sum(dim=1))
        return self._subtract_extensions(torch.cat(chunks), move_tokens, turn)

    def decode_greedily(self) -> IntArray:
        """Return the packed word that greedy decoding gives at each turn, or 0 if it is too long for a move."""
        vocabulary = self.vocabulary
        turn = np.arange(len(self.roots))
        # That the last word has ended is known, so where a space comes next, a token with a space is taken.
        allowed = vocabulary.starts_word | ~vocabulary.is_spaced(self.turn_plies)[:, None]
        allowed[:, :SPECIAL_TOKEN_COUNT] = False
        ids = self.predict_first_token().masked_fill(~self._to_tensor(allowed), -torch.inf).argmax(dim=1).cpu().numpy()
        words, sizes = np.zeros((2, len(turn)), np.int64)
        cache = self.cache
        plies = self.plies
        token_turns = turn[:0]
        for depth in range(1, MAX_TOKENS + 2):
            words[turn] = words[turn] << 8 * np.minimum(vocabulary.sizes[ids], MAX_SAN_BYTES) | vocabulary.packed[ids]
            sizes[turn] += vocabulary.sizes[ids]
            is_unfinished = (sizes[turn] <= MAX_SAN_BYTES) & (vocabulary.numbered | (vocabulary.sizes[ids] < 2))
            if not is_unfinished.any():
                break
            turn = turn[is_unfinished]
            ids = ids[is_unfinished]
            token_turns = np.append(token_turns, turn)
            active_plies = self.turn_plies[turn]
            visible = self._build_attention_mask(turn, turn[:, None] == token_turns)
            hidden, cache = self._run_network(ids, self.roots[turn] + depth, active_plies, visible, cache, plies)
            plies = np.append(plies, active_plies)
            ids = self.predict_next_token(hidden, active_plies).argmax(dim=1).cpu().numpy()
            turn = turn[~vocabulary.starts_word[ids]]
            ids = ids[~vocabulary.starts_word[ids]]
        return np.where(sizes <= MAX_SAN_BYTES, words, 0)

    def _predict_after_nodes(self, trie: _Trie) -> Tensor:
        """Return the log probabilities of the token after each node of `trie`."""
        ancestor_mask = (trie.ancestors[:, :, None] == len(self.roots) + np.arange(len(trie.ids))).any(axis=1)
        token_positions = self.roots[trie.turn] + trie.depth
        plies = self.turn_plies[trie.turn]
        hidden, _ = self._run_network(
            trie.ids,
            token_positions,
            plies,
            self._build_attention_mask(trie.turn, ancestor_mask),
            self.cache,
            self.plies,
        )
        return self.predict_next_token(hidden, plies)

    def _subtract_extensions(self, log_probs: Tensor, move_tokens: IntArray, turn: IntArray) -> Tensor:
        """Return `log_probs`, less the mass of any longer row of `move_tokens` at the same `turn` that extends one.

        The tokens of O-O may be a prefix of those of O-O-O, and must not count its probability too.
        """
        order = np.lexsort((*move_tokens.T[::-1], turn))
        short = order[:-1]
        long = order[1:]
        is_prefix = ((move_tokens[short] == move_tokens[long]) | (move_tokens[short] == PAD)).all(axis=1)
        shorter, longer = (
            self._to_tensor(indices[is_prefix & (turn[short] == turn[long])]) for indices in (short, long)
        )
        remaining_share = -torch.expm1((log_probs[longer] - log_probs[shorter]).clamp(max=-1e-6))
        return log_probs.index_add(0, shorter, remaining_share.log())

    def _build_attention_mask(self, turn: IntArray, branches: BoolArray) -> Tensor:
        """Return a mask by which each token sees the game up to its `turn`, and its row of `branches`."""
        return self._to_tensor(np.hstack([np.arange(len(self.ids)) <= self.roots[turn, None], branches]))[None]

    def _run_network(
        self,
        ids: IntArray,
        token_positions: IntArray,
        plies: IntArray,
        visible: Tensor,
        cache: Cache,
        cached_plies: IntArray,
    ) -> tuple[Tensor, Cache]:
        """Return the hidden states and extended cache for tokens `ids` at `token_positions` and `plies`.

        `visible` is the attention mask, and `cached_plies` are the plies of the tokens in `cache`.
        """
        tokens = Tokens(*(self._to_tensor(array)[None] for array in (ids, token_positions, plies)))
        activations = self.network(self.input_embeddings, tokens, visible, cache, self._to_tensor(cached_plies)[None])
        return activations.hidden[0], activations.cache

    def _to_tensor(self, array: Array) -> Tensor:
        """Return `array` as a tensor on the network's device."""
        return torch.as_tensor(array, device=self.device)


class MaskedDecoder(Decoder):
    """A masked model looks both ways, so each turn gets its own copy of the game so far, with a hidden move last."""

    def load_game(self, words: IntArray, plies: IntArray) -> None:
        """Encode the game `words` up to each of `plies`, followed by a mask token."""
        ids = self.vocabulary.encode_games(
            np.append(words, _PLACEHOLDER_WORD), np.arange(len(words) + 1) + 1, first_only=True
        ).ids
        self.turn_plies = plies + 1
        hidden = []
        for chunk_plies in np.array_split(self.turn_plies, min(len(plies), 1 + len(plies) * len(ids) // 4096)):
            token_positions = np.arange(chunk_plies.max() + 1)[None]
            input_ids = np.where(token_positions < chunk_plies[:, None], ids[token_positions], MASK)
            tokens = Tokens(
                self._to_tensor(input_ids), self._to_tensor(token_positions), self._to_tensor(token_positions)
            )
            activations = self.network(
                self.input_embeddings, tokens, self._to_tensor(token_positions <= chunk_plies[:, None])[:, None]
            )
            hidden.append(
                activations.hidden[self._to_tensor(np.arange(len(chunk_plies))), self._to_tensor(chunk_plies)]
            )
        self.hidden = torch.cat(hidden)

    def predict_first_token(self) -> Tensor:
        """Return the [turn, V] log probabilities of the masked token."""
        return self.predict_next_token(self.hidden, self.turn_plies - 1)

    def score_moves(self, move_tokens: IntArray, turn: IntArray) -> Tensor:
        """Return the log probability of each row of `move_tokens` at its `turn`.

        Moves that are too rare for their own token share a first token, and divide its probability equally.
        """
        _, inverse, counts = np.unique(turn * len(self.vocabulary) + move_tokens[:, 0], False, True, True)
        token_log_probs = self.predict_first_token()[self._to_tensor(turn), self._to_tensor(move_tokens[:, 0])]
        return token_log_probs - self._to_tensor(np.log(counts[inverse], dtype=np.float32))

    def decode_greedily(self) -> IntArray:
        """Return the packed word of the likeliest token at each turn."""
        return self.vocabulary.packed[self.predict_first_token().argmax(dim=1).cpu().numpy()]


def _build_trie(move_tokens: IntArray, turn: IntArray, root_count: int) -> _Trie:
    """Return the trie of `move_tokens` under each move's `turn`, numbering its nodes from `root_count`."""
    paths = np.full(move_tokens.shape, PAD)
    paths[:, 0] = turn
    moves, depths = np.zeros((2, 0), np.int64)  # for each node, a move that passes through it
    for depth in range(1, MAX_TOKENS):
        longer = np.flatnonzero(move_tokens[:, depth] != PAD)
        keys = paths[longer, depth - 1] << 32 | move_tokens[longer, depth - 1]
        _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
        paths[longer, depth] = root_count + len(moves) + inverse
        moves = np.append(moves, longer[first_indices])
        depths = np.append(depths, np.full(len(first_indices), depth))
    ancestors = np.where(np.arange(1, MAX_TOKENS) <= depths[:, None], paths[moves, 1:], PAD)
    return _Trie(move_tokens[moves, depths - 1], turn[moves], depths, paths, ancestors)

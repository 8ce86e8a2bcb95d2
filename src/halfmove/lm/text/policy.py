"""The text model's policy, for any tokenizer."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.torch
import torch
from tokenizers import Tokenizer
from torch import Tensor

from halfmove.lm.settings import TextSettings
from halfmove.lm.text.decoder import Decoder, MaskedDecoder
from halfmove.lm.text.gpt import Gpt
from halfmove.lm.text.vocabulary import SPECIAL_TOKEN_COUNT, Vocabulary, pack_played_sans, pack_sans, parse_sans
from halfmove.lm.turns import LegalMoves, Prediction, Turns, list_legal_moves
from halfmove.runtime.arrays import Array, IntArray

_SETTINGS_FILE = "text.json"
_TOKENIZER_FILE = "tokenizer.json"
_WEIGHTS_FILE = "text.safetensors"
_MAX_LETTERS_PER_PLY = 16


@dataclass
class TextPolicy:
    """A GPT with its vocabulary and settings."""

    settings: TextSettings
    vocabulary: Vocabulary
    network: Gpt
    reads_positions = False

    @classmethod
    def create_untrained(cls, settings: TextSettings, vocabulary: Vocabulary) -> Self:
        """Return a randomly initialised policy for `settings` and `vocabulary`."""
        parts = torch.from_numpy(vocabulary.build_embedding_parts(settings.sharing))
        return cls(settings, vocabulary, Gpt(parts, settings.width, settings.layers))

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Return the policy that is saved in `files`."""
        saved = json.loads(files[_SETTINGS_FILE])
        vocabulary = Vocabulary(Tokenizer.from_buffer(files[_TOKENIZER_FILE]), saved["tokens"], saved["numbered"])
        with torch.random.fork_rng(devices=[]):
            model = cls.create_untrained(TextSettings(**saved["settings"]), vocabulary)
        model.network.load_state_dict(safetensors.torch.load(files[_WEIGHTS_FILE]))
        return model

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the saved model's files, by name, with the weights in float16."""
        settings = asdict(self.settings) | {"tokenizer": Path(self.settings.tokenizer).name}  # no path of this machine
        saved = {"settings": settings, "numbered": self.vocabulary.numbered, "tokens": self.vocabulary.retained_ids}
        weights = {name: tensor.cpu().half().contiguous() for name, tensor in self.network.state_dict().items()}
        return {
            _SETTINGS_FILE: json.dumps(saved).encode(),
            _TOKENIZER_FILE: self.vocabulary.tokenizer.to_str().encode(),
            _WEIGHTS_FILE: safetensors.torch.save(weights),
        }

    def create_decoder(self) -> Decoder:
        """Return a decoder with an empty cache."""
        return (MaskedDecoder if self.settings.masked else Decoder)(self.network, self.vocabulary)

    @cached_property
    def _cached_decoder(self) -> Decoder:
        """A persistent decoder, so that querying a game move by move runs each token only once."""
        return self.create_decoder()

    @torch.no_grad()
    def predict(self, turns: Turns) -> Prediction:
        """Return the probability of each legal move of `turns`. The weights must not change between calls."""
        legal, log_probs, raw = self._score_turns(turns, self._cached_decoder, with_raw=True)
        return Prediction(
            legal, legal.apply_softmax(log_probs.cpu().numpy()), parse_sans(turns.compute_positions(), raw)
        )

    def compute_log_probs(self, turns: Turns) -> tuple[LegalMoves, Tensor]:
        """Return the legal moves of `turns` and their log probabilities before masking, with gradients."""
        return self._score_turns(turns, self.create_decoder(), with_raw=False)[:2]

    @torch.no_grad()
    def generate_text(self, turn: Turns, plies: int, choose_token: Callable[[Array], int]) -> str:
        """Return the unchecked text of `plies` plies after `turn`. `choose_token` selects from log probabilities."""
        decoder = self.create_decoder()
        vocabulary = self.vocabulary
        text = ""
        decoder.load_game(pack_previous_sans(turn), turn.ply)
        first_ply = int(turn.ply[0]) + 1
        while len(text) < _MAX_LETTERS_PER_PLY * plies:
            log_probs = decoder.predict_next_token(decoder.hidden[-1:], decoder.plies[-1:])[0].cpu().numpy()
            if not text and vocabulary.is_spaced(turn.ply + 1)[0]:  # the last move that was given is whole
                log_probs[~vocabulary.starts_word] = -np.inf
            token = SPECIAL_TOKEN_COUNT + choose_token(log_probs[SPECIAL_TOKEN_COUNT:])
            ply = first_ply + max(len((text + vocabulary.texts[token]).lstrip().split(" ")) - 1, 0)
            if ply >= first_ply + plies:
                break
            text += vocabulary.texts[token]
            decoder.append_tokens(np.array([token]), np.array([ply]))
        return text

    def _score_turns(self, turns: Turns, decoder: Decoder, *, with_raw: bool) -> tuple[LegalMoves, Tensor, IntArray]:
        """Return the legal moves of `turns`, their log probabilities by `decoder`, and greedy words if `with_raw`."""
        positions = turns.compute_positions()
        legal = list_legal_moves(positions)
        turn = legal.turn
        move_tokens = self.vocabulary.encode_moves(pack_sans(positions, turn, legal.moves), turns.ply[turn] + 1)
        game_offsets = [0, *(np.flatnonzero(np.diff(turns.game)) + 1), len(turns.game)]
        log_probs = []
        raw = np.zeros(len(turns.game), np.int64)
        for first, end in pairwise(game_offsets):
            game_turns = turns.take(slice(first, end))
            moves = slice(legal.offsets[first], legal.offsets[end])
            decoder.load_game(pack_previous_sans(game_turns), game_turns.ply)
            log_probs.append(decoder.score_moves(move_tokens[moves], turn[moves] - first))
            if with_raw:
                raw[first:end] = decoder.decode_greedily()
        return legal, torch.cat(log_probs), raw


def pack_previous_sans(turns: Turns) -> IntArray:
    """Return the moves of one game as packed words, up to the last of its `turns`."""
    ply = np.arange(turns.ply.max())
    return pack_played_sans(turns.take(np.zeros_like(ply))._replace(ply=ply))

"""A small GPT. B is games, T tokens, S the tokens that they may look at, H heads, D the width, V the vocabulary.

A token means one thing for White and another for Black, so each has an embedding for either side. That embedding is a
sum of parts, which lets Nf3, Nxf3 and Bf3 share what they have in common.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from halfmove.lm.settings import HEAD_WIDTH

# empty, or one of six pieces of either colour
SQUARE_COUNT = 64
SQUARE_STATE_COUNT = 13
_PLY_EMBEDDING_COUNT = 160  # later plies share the embeddings of the last two
_ROTARY_BASE = 1000

Cache = list[tuple[Tensor, Tensor]]  # each layer's keys and values: [B, H, S, HEAD_WIDTH]


class Tokens(NamedTuple):
    """A batch of input tokens. Each field is [B, T]."""

    ids: Tensor
    positions: Tensor  # in the text
    plies: Tensor  # of the move that the token is part of, from 1; the start token has 0


class Activations(NamedTuple):
    """The outputs of a forward pass."""

    hidden: Tensor  # [B, T, D]
    intermediate: Tensor  # [B, T, D] before the last layers, for the auxiliary loss on the board
    cache: Cache  # with these tokens added


def apply_layer_norm(x: Tensor) -> Tensor:
    """Return `x` normalised along its last axis, without learnt parameters."""
    return functional.layer_norm(x, x.shape[-1:])


class Block(nn.Module):
    """A pre-norm transformer block."""

    def __init__(self, width: int) -> None:
        """Create the layers for tokens of size `width`, initialised so that the block is the identity."""
        super().__init__()
        self.query, self.key, self.value, self.mix = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.up = nn.Linear(width, 3 * width, bias=False)
        self.down = nn.Linear(3 * width, width, bias=False)
        nn.init.zeros_(self.mix.weight)
        nn.init.zeros_(self.down.weight)

    def forward(
        self, x: Tensor, rotation: Tensor, bias: Tensor, past: tuple[Tensor, Tensor] | None
    ) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Return the next `x`, and the keys and values of `past` and `x`, given `rotation` and attention `bias`."""
        normed = apply_layer_norm(x)
        query, key, value = (
            projection(normed).unflatten(-1, (-1, HEAD_WIDTH)) for projection in (self.query, self.key, self.value)
        )
        query, key, value = (
            tensor.transpose(1, 2)
            for tensor in (_apply_rotary_embedding(query, rotation), _apply_rotary_embedding(key, rotation), value)
        )
        if past is not None:
            key = torch.cat([past[0], key], dim=2)
            value = torch.cat([past[1], value], dim=2)
        attended = functional.scaled_dot_product_attention(query, key, value, bias)  # [B, H, T, HEAD_WIDTH]
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        return x + self.down(functional.gelu(self.up(apply_layer_norm(x)))), (key, value)


def _apply_rotary_embedding(x: Tensor, rotation: Tensor) -> Tensor:
    """Return `x` with each pair of channels multiplied by the complex `rotation` for its token's position."""
    return torch.view_as_real(torch.view_as_complex(x.unflatten(-1, (-1, 2))) * rotation).flatten(-2)


class Gpt(nn.Module):
    """A transformer over the tokens of movetext."""

    parts: Tensor

    def __init__(self, parts: Tensor, width: int, layers: int) -> None:
        """Create `layers` blocks of size `width`.

        `parts` is [side, V, part]: the rows that sum to each embedding, with 0 for none.
        """
        super().__init__()
        self.register_buffer("parts", parts, persistent=False)
        rows = int(parts.max()) + 1
        self.reading = nn.Parameter(torch.randn(rows, width) * 0.2)
        self.writing = nn.Parameter(torch.zeros(rows, width))
        self.plies = nn.Parameter(torch.randn(_PLY_EMBEDDING_COUNT, width) * 0.05)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.board = nn.Linear(width, SQUARE_STATE_COUNT * SQUARE_COUNT)

    def compute_embeddings(self) -> tuple[Tensor, Tensor]:
        """Return the input and output embeddings, each [side, V, D]."""
        table = torch.cat([self.reading, self.writing], dim=1)
        summed = functional.embedding_bag(self.parts.flatten(0, 1), table, mode="sum", padding_idx=0)
        input_embeddings, output_embeddings = summed.unflatten(0, (2, -1)).chunk(2, dim=-1)
        return input_embeddings.contiguous(), output_embeddings / output_embeddings.shape[-1] ** 0.5

    def forward(
        self,
        input_embeddings: Tensor,
        tokens: Tokens,
        visible: Tensor,
        cache: Cache | None = None,
        cached_plies: Tensor | None = None,
    ) -> Activations:
        """Return the activations of `tokens` under `input_embeddings`, after any `cache` at `cached_plies`.

        `visible` is the [B or 1, T, S] attention mask over the cached tokens and then the new ones.
        """
        is_black = 1 - tokens.plies % 2
        device = input_embeddings.device
        plies = torch.where(tokens.plies < _PLY_EMBEDDING_COUNT, tokens.plies, _PLY_EMBEDDING_COUNT - 1 - is_black)
        x = functional.embedding(tokens.ids + is_black * input_embeddings.shape[1], input_embeddings.flatten(0, 1))
        x = x + functional.embedding(plies, self.plies)

        frequencies = _ROTARY_BASE ** -torch.linspace(0, 1, HEAD_WIDTH // 2, device=device)
        angles = tokens.positions[..., None, None] * frequencies
        rotation = torch.complex(angles.cos(), angles.sin())
        # ALiBi by plies: each head leans toward recent ones, since what stands on a square came there last.
        key_plies = tokens.plies if cached_plies is None else torch.cat([cached_plies, tokens.plies], dim=1)
        distance = (tokens.plies[:, :, None] - key_plies[:, None, :]).abs().float().masked_fill(~visible, torch.inf)
        slopes = 2 ** -torch.linspace(2, 7, x.shape[-1] // HEAD_WIDTH, device=device)
        bias = -slopes[:, None, None] * distance[:, None]  # [B, H, T, S]

        intermediate = x
        new_cache = []
        for layer_index, block in enumerate(self.blocks):
            x, keys_and_values = block(x, rotation, bias, cache[layer_index] if cache else None)
            new_cache.append(keys_and_values)
            if layer_index <= 2 * (len(self.blocks) - 1) // 3:
                intermediate = x
        return Activations(apply_layer_norm(x), intermediate, new_cache)

    def compute_board_logits(self, intermediate: Tensor) -> Tensor:
        """Return the [N, SQUARE_STATE_COUNT, SQUARE_COUNT] logits of the board from `intermediate`, [N, D]."""
        return self.board(apply_layer_norm(intermediate)).unflatten(-1, (SQUARE_STATE_COUNT, SQUARE_COUNT))


def build_causal_mask(token_count: int, cached_count: int, device: torch.device) -> Tensor:
    """Return a mask on `device` by which `token_count` tokens see `cached_count` earlier ones and their prefix."""
    return torch.ones(1, token_count, cached_count + token_count, dtype=torch.bool, device=device).tril(cached_count)

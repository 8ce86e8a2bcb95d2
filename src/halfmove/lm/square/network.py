"""The square network. B is the batch size, M the padded number of legal moves, D the width and G the global width.

Each square is a token. In each block the tokens sum messages along six relations, such as lines of attack, and
exchange a few channels with one global vector, which also carries the ratings and clocks. The global vector takes the
place of attention, which costs more on a CPU. policy.py has the same forward pass in NumPy. Saved models name their
arrays after the layers here.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from halfmove.lm.square.inputs import FLAG_COUNT, PIECE_PLANE_COUNT, PLANE_COUNT, SCALAR_COUNT, TIME_BIN_COUNT
from halfmove.lm.square.kernels import MESSAGE_SCALE, NORM_EPSILON, RELATION_COUNT

GLOBAL_WIDTH = 128
EXCHANGE_WIDTH = 8  # channels of each square that the global vector reads and writes
MOVE_SUMMARY_WIDTH = 16  # channels in which a square learns of the legal moves from it, and to it
PADDING = -1


class Batch(NamedTuple):
    """The network's inputs."""

    planes: Tensor  # [B, 64, PLANE_COUNT]
    relations: Tensor  # [B, RELATION_COUNT, receiving square, sending square]
    scalars: Tensor  # [B, SCALAR_COUNT]
    moves: Tensor  # [B, M] move codes, or PADDING
    flags: Tensor  # [B, M, FLAG_COUNT]


class Logits(NamedTuple):
    """The outputs of the three heads."""

    move: Tensor  # [B, M]
    result: Tensor  # [B, 3] the mover's win, draw and loss
    time: Tensor  # [B, TIME_BIN_COUNT]


def apply_rms_norm(x: Tensor) -> Tensor:
    """Return `x` with a root mean square of 1 along its last axis, in its own dtype."""
    return (x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + NORM_EPSILON)).to(x.dtype)


class Block(nn.Module):
    """One round of message passing, a global update and a gated feed-forward layer."""

    def __init__(self, width: int) -> None:
        """Create the layers for tokens of size `width`, initialised so that the block is the identity."""
        super().__init__()
        self.message_width = RELATION_COUNT * 8 * -(-width // 48)
        self.send = nn.Linear(width, self.message_width + EXCHANGE_WIDTH, bias=False)
        self.receive = nn.Linear(self.message_width + EXCHANGE_WIDTH, width, bias=False)
        self.global_up = nn.Linear(GLOBAL_WIDTH + 64 * EXCHANGE_WIDTH, GLOBAL_WIDTH, bias=False)
        self.global_down = nn.Linear(GLOBAL_WIDTH, GLOBAL_WIDTH, bias=False)
        self.broadcast = nn.Linear(GLOBAL_WIDTH, 64 * EXCHANGE_WIDTH, bias=False)
        self.gate = nn.Linear(GLOBAL_WIDTH, width, bias=False)
        self.up = nn.Linear(width, 2 * width, bias=False)
        self.down = nn.Linear(2 * width, width, bias=False)
        for layer in self.receive, self.global_down, self.gate, self.down:
            nn.init.zeros_(layer.weight)

    def forward(self, x: Tensor, state: Tensor, relations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next tokens `x` [B, 64, D] and global `state` [B, G], with messages along `relations`."""
        values, exchanged = self.send(apply_rms_norm(x)).split([self.message_width, EXCHANGE_WIDTH], dim=-1)
        messages = relations @ values.unflatten(-1, (RELATION_COUNT, -1)).transpose(1, 2) * MESSAGE_SCALE
        global_input = torch.cat([apply_rms_norm(state), exchanged.flatten(1)], dim=-1)
        state = state + self.global_down(self.global_up(global_input).relu())
        context = apply_rms_norm(state)
        received = [messages.transpose(1, 2).flatten(2), self.broadcast(context).unflatten(-1, (64, -1))]
        x = x + self.receive(torch.cat(received, dim=-1))
        hidden = self.up(apply_rms_norm(x) * (1 + self.gate(context))[:, None]).relu()
        return x + self.down(hidden * hidden), state


class SquareNetwork(nn.Module):
    """The embeddings, blocks and heads of the square model."""

    def __init__(self, width: int, layers: int) -> None:
        """Create a network of `layers` blocks, with tokens of size `width`."""
        super().__init__()
        self.move_width = min(max(width, 64), 128)
        self.flag_input = nn.Linear(FLAG_COUNT, self.move_width + MOVE_SUMMARY_WIDTH)
        self.square_input = nn.Linear(PLANE_COUNT + 2 * MOVE_SUMMARY_WIDTH, width, bias=False)
        self.square_gain = nn.Parameter(torch.full((64, width), 3.0))
        self.square_bias = nn.Parameter(torch.randn(64, width) * 0.3)
        self.scalar_input = nn.Linear(SCALAR_COUNT, 2 * GLOBAL_WIDTH)
        self.global_input = nn.Linear(2 * GLOBAL_WIDTH + 64 * PIECE_PLANE_COUNT, GLOBAL_WIDTH)
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.move_squares = nn.Linear(width, 2 * self.move_width, bias=False)
        self.move_context = nn.Linear(GLOBAL_WIDTH, self.move_width, bias=False)
        self.move_hidden = nn.Linear(self.move_width, self.move_width)
        self.move_weights = nn.Linear(GLOBAL_WIDTH, self.move_width)
        self.summary_hidden = nn.Linear(GLOBAL_WIDTH + self.move_width + SCALAR_COUNT + 2, GLOBAL_WIDTH)
        self.summary_output = nn.Linear(GLOBAL_WIDTH, 3 + TIME_BIN_COUNT)
        nn.init.zeros_(self.move_weights.weight)
        nn.init.normal_(self.move_weights.bias, std=0.3)

    def forward(self, batch: Batch) -> Logits:
        """Return the logits of the three heads for `batch`. Those of padding moves are far below the rest."""
        is_legal = batch.moves != PADDING
        squares = torch.arange(64, device=batch.moves.device)
        # [B, M, 64] one-hot matrices. Multiplying by them is faster on a GPU than gathering and scattering.
        origins, targets = (
            (((batch.moves >> shift & 63)[..., None] == squares) & is_legal[..., None]).to(batch.planes.dtype)
            for shift in (0, 6)
        )
        move_features, move_summaries = self.flag_input(batch.flags).split([self.move_width, MOVE_SUMMARY_WIDTH], -1)
        move_summaries = move_summaries.relu()
        square_features = torch.cat([batch.planes, origins.mT @ move_summaries, targets.mT @ move_summaries], dim=-1)
        x = (self.square_input(square_features) * self.square_gain + self.square_bias).to(batch.planes.dtype)
        pieces = batch.planes[..., :PIECE_PLANE_COUNT].flatten(1)
        state = 4 * self.global_input(torch.cat([self.scalar_input(batch.scalars).relu(), pieces], dim=-1))
        for block in self.blocks:
            x, state = block(x, state, batch.relations)

        context = apply_rms_norm(state)
        origin_features, target_features = self.move_squares(apply_rms_norm(x)).chunk(2, dim=-1)
        origin_features = origins @ origin_features
        target_features = targets @ target_features
        hidden = move_features + self.move_context(context)[:, None] + origin_features + target_features
        hidden = self.move_hidden((hidden + origin_features * target_features).relu()).relu()
        move_logits = (hidden.float() * self.move_weights(context / GLOBAL_WIDTH**0.5)[:, None]).sum(-1)
        move_logits = move_logits.masked_fill(~is_legal, -1e4)

        # Thinking time depends on how obvious the move is, and on what kind of move it is likely to be.
        log_probabilities = move_logits.detach().log_softmax(-1)
        probabilities = log_probabilities.exp()
        entropy = -(probabilities * log_probabilities).sum(-1, keepdim=True)
        expected_move = (probabilities[..., None] * hidden).sum(1)
        summary = [context, expected_move, batch.scalars, entropy, probabilities.amax(-1, keepdim=True)]
        logits = self.summary_output(self.summary_hidden(torch.cat(summary, dim=-1)).relu()).float()
        return Logits(move_logits, logits[:, :3], logits[:, 3:])

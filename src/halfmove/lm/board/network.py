"""The board network. N is turns, M their legal moves, D the width.

A residual trunk reads the position and scores every slot, legal or not. A small second network reads each legal
move's features beside the trunk's summary, and adds to that move's score. policy.py has the same forward pass in
NumPy. Saved models name their arrays after the layers here.
"""

from typing import Self

import torch
from torch import Tensor, nn

from halfmove.lm.board.features import (
    MOVE_INPUTS,
    PLANE_INPUTS,
    SCALAR_INPUTS,
    SLOT_COUNT,
    Features,
    compute_board_features,
)
from halfmove.lm.board.move_features import EMBEDDING_ROWS
from halfmove.lm.board.policy import BoardPolicy
from halfmove.lm.turns import LegalMoves, Turns
from halfmove.search.evaluator import Evaluator


def apply_layer_norm(x: Tensor) -> Tensor:
    """Return `x` normalised along its last axis, without learnt parameters."""
    return nn.functional.layer_norm(x, x.shape[-1:])


class BoardNetwork(nn.Module):
    """A residual trunk over the position, and a small network over each legal move's features."""

    def __init__(self, width: int, layers: int, evaluator: Evaluator) -> None:
        """Create a trunk of `layers` blocks of size `width`. `evaluator` supplies the search features."""
        super().__init__()
        self.evaluator = evaluator
        summary_width = width // 2
        move_width = width // 3
        quality_width = width // 6
        self.planes = nn.Linear(PLANE_INPUTS, width, bias=False)
        self.facts = nn.Linear(SCALAR_INPUTS, width)
        self.ups = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        self.downs = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(layers))
        self.summary = nn.Linear(width, summary_width, bias=False)
        self.slots = nn.Linear(summary_width, SLOT_COUNT)
        self.context = nn.Linear(summary_width, move_width, bias=False)
        self.shortcut = nn.Linear(SCALAR_INPUTS, move_width)
        self.traits = nn.Linear(MOVE_INPUTS, move_width, bias=False)
        self.places = nn.EmbeddingBag(EMBEDDING_ROWS, move_width, mode="sum")
        self.middle = nn.Linear(move_width, quality_width)
        self.judge = nn.Linear(summary_width, quality_width)
        self.legal = nn.Parameter(torch.tensor(8.0))
        for name, weights in self.named_parameters():
            if name.startswith(("downs", "slots", "places", "context", "judge.weight")):
                nn.init.zeros_(weights)
        nn.init.normal_(self.judge.bias, std=0.3)

    def forward(self, inputs: Features) -> tuple[Tensor, Tensor]:
        """Return the logits for `inputs` of all slots, [N, SLOT_COUNT], and of the legal moves among them, [M]."""
        planes, scalars, moves, rows, turn, slot = (
            torch.as_tensor(array, device=self.legal.device) for array in inputs
        )
        x = self.planes(planes) + self.facts(scalars)
        for up, down in zip(self.ups, self.downs, strict=True):
            x = x + down(up(apply_layer_norm(x)).relu_())
        summary = apply_layer_norm(self.summary(apply_layer_norm(x)))
        slots = self.slots(summary / summary.shape[1] ** 0.5)

        context = (self.context(summary) + self.shortcut(scalars)).index_select(0, turn)
        hidden = context.add_(self.places(rows)).addmm_(moves, self.traits.weight.T).relu_()
        # The position determines the weight of each hidden feature of a move.
        quality_weights = self.judge(summary / summary.shape[1] ** 0.5).index_select(0, turn)
        bonus = (self.middle(hidden).relu() * quality_weights).sum(dim=1) + self.legal
        flat_indices = turn * SLOT_COUNT + slot
        logits = slots.flatten().index_add(0, flat_indices, bonus)
        return logits.view(-1, SLOT_COUNT), logits.index_select(0, flat_indices)

    @classmethod
    def from_policy(cls, policy: BoardPolicy) -> Self:
        """Return a trainable network with the weights of `policy`."""
        network = cls(len(policy.weights["planes.weight"]), policy.layer_count, policy.evaluator)
        network.load_state_dict({name: torch.tensor(array) for name, array in policy.weights.items()})
        return network

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the saved model's files, by name."""
        return BoardPolicy(
            {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}, self.evaluator
        ).to_files()

    def compute_log_probs(self, turns: Turns) -> tuple[LegalMoves, Tensor]:
        """Return the legal moves of `turns` and their log probabilities before masking, with gradients."""
        legal, inputs = compute_board_features(turns, self.evaluator)
        slot_logits, legal_logits = self(inputs)
        return legal, legal_logits - slot_logits.logsumexp(dim=1)[
            torch.as_tensor(inputs.turn, device=legal_logits.device)
        ]

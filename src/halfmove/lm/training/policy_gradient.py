"""Policy improvement from an engine's evals, by one of three methods. Each is anchored to the starting policy.

- `expected`: the policy that maximises the expected reward less the KL penalty has a closed form, which is the target.
- `rejection`: rejection sampling. The best of a few drawn moves is the target.
- `gradient`: a policy gradient on a few drawn moves.
"""

import copy
import math

import numpy as np
import torch
from torch import Tensor

from halfmove.board.lines import enumerate_plies
from halfmove.lm.board.network import BoardNetwork
from halfmove.lm.board.policy import BoardPolicy
from halfmove.lm.corpus import Split
from halfmove.lm.text.policy import TextPolicy
from halfmove.lm.training.reward import EngineReward
from halfmove.lm.turns import LegalMoves, Policy, Turns
from halfmove.models.trainer import TrainingTask
from halfmove.position.judgement import to_win_percent
from halfmove.runtime.arrays import Array, FloatArray, IntArray, compute_offsets

CANDIDATE_COUNT = 5  # moves that the engine scores in each position
_GAMES_PER_STEP = 16
_TURNS_PER_GAME = 8
_CURVE_GAMES = 24
_PERCENT_PER_PAWN = 12
_CP_PER_PERCENT = 40
_TEXT_LR = 2e-4
_BOARD_LR = 4e-3
# The rewards are too few for the whole board network, so only the layers that read a move's features learn.
_UNFROZEN_BOARD_LAYERS = ("traits", "shortcut", "middle", "judge.bias")

Batch = tuple[Turns, np.random.Generator]


class PolicyGradientTask(TrainingTask[Batch]):
    """Fine-tunes a policy on an engine's rewards, with a KL penalty toward the starting policy."""

    warm_up_share = 0.1
    _learner: BoardNetwork | TextPolicy

    def __init__(
        self,
        start: Policy,
        split: Split,
        reward: EngineReward,
        method: str,
        kl_weight: float,
        seed: int,
        device: torch.device,
    ) -> None:
        """Copy `start` to `device`, to learn from `reward` by `method` on turns of `split` drawn with `seed`.

        `kl_weight` weights the penalty for diverging from `start`.
        """
        self._method = method
        self._split = split
        self._reward = reward
        self._kl_weight = kl_weight
        self._seed = seed
        if isinstance(start, BoardPolicy):
            self._learner = self.network = BoardNetwork.from_policy(start)
            self.adam_lr = _BOARD_LR
            for name, weights in self.network.named_parameters():
                weights.requires_grad_(name.startswith(_UNFROZEN_BOARD_LAYERS))
        else:
            assert isinstance(start, TextPolicy)
            self._learner = copy.deepcopy(start)
            self.network = self._learner.network
            self.adam_lr = _TEXT_LR
        self.network.to(device)
        self._reference = copy.deepcopy(self._learner)

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the saved model's files, by name."""
        return self._learner.to_files()

    def make_batch(self, step: int, share: float) -> tuple[Batch, int]:
        """Return random turns and a generator for `step`, and the number of turns. `share` is not used."""
        corpus = self._split.train
        rng = np.random.default_rng([self._seed, step])
        game = np.repeat(rng.choice(len(corpus), min(_GAMES_PER_STEP, len(corpus)), replace=False), _TURNS_PER_GAME)
        game, ply = np.unique(np.stack([game, rng.integers(corpus.lengths[game])]), axis=1)
        return (corpus.get_turns(np.ascontiguousarray(game), np.ascontiguousarray(ply)), rng), len(game)

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the cross-entropy on `batch` against the method's target, after scoring sampled moves."""
        turns, rng = batch
        legal, log_probs = self._learner.compute_log_probs(turns)
        with torch.no_grad():
            reference = legal.apply_softmax(self._reference.compute_log_probs(turns)[1].cpu().numpy())
        probabilities = legal.apply_softmax(log_probs.detach().cpu().numpy())
        candidate_indices = _sample_candidates(legal, probabilities, rng)
        turn = legal.turn[candidate_indices]
        rewards = _compute_reward(
            self._reward.evaluate_moves(turns.compute_positions()[turn], legal.moves[candidate_indices])
        )
        candidates = LegalMoves(legal.moves[candidate_indices], compute_offsets(np.bincount(turn)))
        if self._method == "expected":
            # Unscored moves keep their probability, so only that of the candidates is redistributed.
            improved_probabilities = candidates.apply_softmax(
                np.log(reference[candidate_indices].clip(1e-30)) + rewards / self._kl_weight
            )
            target = reference.copy()
            target[candidate_indices] = improved_probabilities * np.bincount(turn, reference[candidate_indices])[turn]
        elif self._method == "rejection":
            target = self._kl_weight * reference
            target[candidate_indices[candidates.find_best_indices(rewards)]] += 1
        else:
            weights = probabilities[candidate_indices] / np.bincount(turn, probabilities[candidate_indices])[turn]
            target = self._kl_weight * reference
            target[candidate_indices] += weights * (
                rewards - np.bincount(turn, weights * rewards)[turn]
            )  # less their mean
        # Being unmasked, the cross-entropy also charges for what goes to illegal moves.
        return -log_probs @ log_probs.new_tensor(target) / len(turns.game)

    def compute_validation_bits(self) -> float:
        """Return the cross-entropy of the moves of a few validation games before masking, in bits."""
        games = self._split.validation
        turns = games.get_turns(*enumerate_plies(games.lengths[:_CURVE_GAMES]))
        legal, log_probs = self._learner.compute_log_probs(turns)
        return -float(log_probs.cpu().numpy()[legal.find_indices(turns.get_played_moves())].mean()) / math.log(2)


def _compute_reward(cp: Array) -> FloatArray:
    """Return the reward for `cp`: the winning chances plus a small linear term, about 1 a pawn when level.

    The linear term keeps a won or lost game played well.
    """
    return np.asarray(to_win_percent(cp) + cp / _CP_PER_PERCENT) / _PERCENT_PER_PAWN


def _sample_candidates(legal: LegalMoves, probabilities: FloatArray, rng: np.random.Generator) -> IntArray:
    """Return the indices of up to CANDIDATE_COUNT `legal` moves a turn, by Gumbel-top-k on `probabilities`.

    `rng` supplies the noise.
    """
    order = np.lexsort((-np.log(probabilities.clip(1e-30)) - rng.gumbel(size=len(probabilities)), legal.turn))
    return order[np.arange(len(order)) - legal.offsets[legal.turn] < CANDIDATE_COUNT]

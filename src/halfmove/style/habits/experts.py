"""The expert models that give evidence on a side's player: a tally for each habit, and networks on the clock."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl
from scipy import sparse

from halfmove.position.sides import SideArrays, SideMoveArrays, build_sides_and_moves
from halfmove.runtime.arrays import Array, FloatArray
from halfmove.stats.splits import sample_rows
from halfmove.style.habits.choices import CLOCK_GROUPS, HABITS, REFLEXES, THINKING
from halfmove.style.habits.clock_features import compute_game_features, compute_move_features
from halfmove.style.habits.network import Hyperparameters, Network
from halfmove.style.habits.tallies import Tally

EXPERT_GROUPS = np.array([*(habit.group for habit in HABITS.values()), THINKING, REFLEXES])  # of each expert, in order
READS_CLOCK = np.isin(EXPERT_GROUPS, CLOCK_GROUPS)
_SIDES_PER_BATCH = 4_000
_GAME_NETWORK_SETTINGS = Hyperparameters(
    hidden_size=192, batch_size=256, epochs=12, penalty=0.15, learning_rate=0.0015, scale_epsilon=0.02
)
_MOVE_NETWORK_SETTINGS = Hyperparameters(
    hidden_size=96, batch_size=512, epochs=3, penalty=0.02, learning_rate=0.003, scale_epsilon=0.6
)
_HALF_LIFE_DAYS = 150
_MIN_WEIGHT = 0.1


class TrainingSize(NamedTuple):
    """The number of networks, and the limits on the moves, sides and outsiders that training uses."""

    game_networks: int
    moves: int
    background_sides: int  # Sides of the general population.
    outsiders: int
    outsider_sides: int  # of each


FULL_TRAINING = TrainingSize(2, 600_000, 6_000, 80, 60)
QUICK_TRAINING = TrainingSize(1, 120_000, 2_000, 40, 40)


@dataclass(frozen=True)
class Experts:
    """The fitted tallies and networks."""

    candidate_count: int
    tallies: dict[str, Tally]
    game_networks: list[Network]
    move_network: Network

    @classmethod
    def fit(cls, table: pl.DataFrame, candidate_count: int, seed: int, size: TrainingSize) -> Self:
        """Fit experts for `candidate_count` candidates within the limits of `size`, initialized from `seed`.

        `table` has a row for each side. Its column `who` is a candidate's index, or -1 for any other player.
        """
        sides, moves = build_sides_and_moves(table)
        labels = table["who"].to_numpy()
        age = table.select((pl.max("date").over("who") - pl.col("date")).dt.total_days())
        # Habits drift, so recent games weigh more.
        weights = 0.5 ** (age.to_series().fill_null(0).to_numpy() / _HALF_LIFE_DAYS) + _MIN_WEIGHT
        tallies = {
            name: Tally.fit(habit.extract_choices(sides, moves), labels, weights, candidate_count, habit.prior_count)
            for name, habit in HABITS.items()
        }
        features = compute_game_features(sides, moves)
        classes = np.where(labels < 0, candidate_count, labels)
        timed = ~np.isnan(features[:, 0])
        training_data = features[timed], classes[timed], weights[timed]
        game_networks = [
            Network.fit(*training_data, _GAME_NETWORK_SETTINGS, seed + index) for index in range(size.game_networks)
        ]
        rows = sample_rows(np.flatnonzero(~np.isnan(moves.spent_seconds) & (labels[moves.side] >= 0)), seed, size.moves)
        side = moves.side[rows]
        move_network = Network.fit(
            compute_move_features(moves, rows), labels[side], weights[side], _MOVE_NETWORK_SETTINGS, seed
        )
        return cls(candidate_count, tallies, game_networks, move_network)

    def compute_evidence(self, table: pl.DataFrame) -> FloatArray:
        """Return log likelihood ratios against the population for the sides in `table`: [side, candidate, expert]."""
        parts = [
            self._compute_batch_evidence(*build_sides_and_moves(part)) for part in table.iter_slices(_SIDES_PER_BATCH)
        ]
        return np.concatenate([np.zeros((0, self.candidate_count, len(EXPERT_GROUPS)), np.float32), *parts])

    def _compute_batch_evidence(self, sides: SideArrays, moves: SideMoveArrays) -> FloatArray:
        """Return the log likelihood ratios of one batch of `sides` and their `moves`: [side, candidate, expert]."""
        side_count = len(sides.colour)
        features = compute_game_features(sides, moves)
        evidence = [
            tally.compute_evidence(HABITS[name].extract_choices(sides, moves), side_count)
            for name, tally in self.tallies.items()
        ]
        game_evidence = sum(
            network.compute_evidence(np.nan_to_num(features), self.candidate_count + 1)
            for network in self.game_networks
        )
        evidence.append(np.where(np.isnan(features[:, :1]), 0, game_evidence)[:, :-1] / len(self.game_networks))
        rows = np.flatnonzero(~np.isnan(moves.spent_seconds))
        aggregation_matrix = sparse.csr_array(
            (np.ones(len(rows), np.float32), (moves.side[rows], np.arange(len(rows)))), (side_count, len(rows))
        )
        evidence.append(
            aggregation_matrix
            @ self.move_network.compute_evidence(compute_move_features(moves, rows), self.candidate_count)
        )
        return np.stack(evidence, axis=2).astype(np.float32)

    def to_arrays(self) -> dict[str, dict[str, Array]]:
        """Return each expert's arrays by name, for saving."""
        networks = {f"game_{index}": network.arrays for index, network in enumerate(self.game_networks)}
        return (
            {name: tally.to_arrays() for name, tally in self.tallies.items()}
            | networks
            | {"move": self.move_network.arrays}
        )

    @classmethod
    def from_arrays(cls, arrays: dict[str, dict[str, Array]], candidate_count: int) -> Self:
        """Restore the experts for `candidate_count` candidates from the `arrays` of `to_arrays`."""
        tallies = {name: Tally.from_arrays(arrays[name], candidate_count) for name in HABITS}
        game_networks = [Network(arrays[name]) for name in sorted(arrays) if name.startswith("game_")] or [Network({})]
        return cls(candidate_count, tallies, game_networks, Network(arrays.get("move", {})))


def sum_by_group(evidence: FloatArray) -> dict[str, FloatArray]:
    """Sum the last axis of `evidence` over the experts of each habit group, omitting groups that are all zero."""
    sums = {str(group): evidence[..., group == EXPERT_GROUPS].sum(axis=-1) for group in dict.fromkeys(EXPERT_GROUPS)}
    return {group: total for group, total in sums.items() if total.any()}

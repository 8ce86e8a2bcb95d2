"""The default player identifier, which uses habits and neither ratings nor names."""

import json
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import polars as pl
from scipy.special import softmax

from halfmove.games.candidates import MIN_GAMES, SHARE_BEFORE, SIDES_AFTER
from halfmove.games.collection import Games
from halfmove.models.arrays import deserialize_arrays, serialize_arrays
from halfmove.position.sides import fetch_side_columns
from halfmove.runtime.arrays import Array, BoolArray, FloatArray
from halfmove.runtime.progress import show_progress
from halfmove.stats.bootstrap import Clusters, bootstrap_proportion
from halfmove.stats.intervals import Estimate
from halfmove.style.habits.experts import READS_CLOCK, Experts, TrainingSize
from halfmove.style.habits.stacking import GameSets, LabelledEvidence, Stacker, pool_game_sets
from halfmove.style.result import ErrorRates

# of each candidate's games, in time order
_STACKING_SPLIT = 0.7
_TEST_SPLIT = 0.85
_MAX_SIDES = 80_000
_MIN_OUTSIDERS = 6
_TEST_SET_SIZES = (1, 5, 10, 20)
MODES = WITH_CLOCKS, WITHOUT_CLOCKS = ("with clocks", "without clocks")
_SAVED_FIELDS = ("weights", "damping", "usual", "doubt")  # a Stacker's, as format 1 names them


@dataclass(frozen=True)
class HabitIdentifier:
    """The experts, with one stacker for games with clocks and one for games without."""

    experts: Experts
    stackers: dict[str, Stacker]  # by mode

    def compute_contributions(self, table: pl.DataFrame) -> FloatArray:
        """Return each expert's weighted evidence for the sides in `table`: [side, candidate, expert]."""
        timed, untimed = (np.array(self.stackers[mode].weights, np.float32) for mode in MODES)
        weights = np.where(table["clocks"].is_not_null().to_numpy()[:, None], timed, untimed)
        return self.experts.compute_evidence(table) * weights[:, None]

    def predict_probabilities(self, table: pl.DataFrame) -> FloatArray:
        """Return the probability of each candidate for the sides in `table`: [side, candidate]."""
        return softmax(self.compute_contributions(table).sum(axis=2, dtype=float), axis=1)

    def to_files(self) -> dict[str, bytes]:
        """Return the contents of the model's files by name."""
        arrays = {
            f"{expert_name}.{array_name}": values
            for expert_name, group in self.experts.to_arrays().items()
            for array_name, values in group.items()
        }
        stackers = {
            mode: dict(zip(_SAVED_FIELDS, astuple(stacker), strict=True)) for mode, stacker in self.stackers.items()
        }
        return {"experts.npz": serialize_arrays(arrays, compress=True), "weighings.json": json.dumps(stackers).encode()}

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Restore the identifier from the `files` of `to_files`."""
        saved = json.loads(files["weighings.json"])
        stackers = {mode: Stacker(*(saved[mode][name] for name in _SAVED_FIELDS)) for mode in MODES}
        arrays: dict[str, dict[str, Array]] = {}
        for key, values in deserialize_arrays(files["experts.npz"]).items():
            group, name = key.split(".")
            arrays.setdefault(group, {})[name] = values
        return cls(Experts.from_arrays(arrays, len(stackers[WITH_CLOCKS].mean_own_scores)), stackers)


def fit_habit_identifier(
    games: Games, sides: pl.DataFrame, candidate_count: int, seed: int, size: TrainingSize
) -> tuple[HabitIdentifier, dict[str, list[ErrorRates]]]:
    """Fit an identifier of `candidate_count` candidates, and return it with its error rates in each mode.

    `sides` holds every appearance in `games`, with the column `who`. The experts are fitted on each candidate's
    earliest games, stacked on the next and tested on the last. They are then refitted on all, within `size` and from
    `seed`.
    """
    candidate_sides = sides.filter(pl.col("who") >= 0).filter(_MAX_SIDES // candidate_count > SIDES_AFTER)
    candidate_sides = fetch_side_columns(games, candidate_sides.with_columns(place=SHARE_BEFORE))
    outsiders, background = (fetch_side_columns(games, part) for part in _split_other_players(sides, seed, size))
    with show_progress("Learning habits", 3) as advance:
        training_sides = candidate_sides.filter(pl.col("place") < _STACKING_SPLIT).drop("place")
        experts = Experts.fit(pl.concat([training_sides, background]), candidate_count, seed, size)
        advance(1)
        holdout_sides = candidate_sides.filter(pl.col("place") >= _STACKING_SPLIT)
        candidate_evidence = LabelledEvidence(experts.compute_evidence(holdout_sides), holdout_sides["who"].to_numpy())
        outsider_evidence = LabelledEvidence(
            experts.compute_evidence(outsiders), outsiders["player"].rank("dense").to_numpy().astype(np.int64)
        )
        stacking_mask = (holdout_sides["place"] < _TEST_SPLIT).to_numpy()
        clock_masks = [table["clocks"].is_not_null().to_numpy() for table in (holdout_sides, outsiders)]
        stackers = {}
        rates = {}
        for mode, (positives, negatives, mode_stacking_mask) in _split_by_mode(
            candidate_evidence, outsider_evidence, stacking_mask, clock_masks
        ).items():
            stackers[mode] = Stacker.fit(
                positives.select_rows(mode_stacking_mask), negatives.select_rows(negatives.labels % 2 == 0)
            )
            rates[mode] = _measure_error_rates(
                stackers[mode],
                positives.select_rows(~mode_stacking_mask),
                negatives.select_rows(negatives.labels % 2 == 1),
            )
        advance(2)
        experts = Experts.fit(pl.concat([candidate_sides.drop("place"), background]), candidate_count, seed, size)
    return HabitIdentifier(experts, {WITH_CLOCKS: stackers[WITHOUT_CLOCKS]} | stackers), rates


def _split_other_players(sides: pl.DataFrame, seed: int, size: TrainingSize) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the sides of outsiders, who are excluded from training, and a sample of other non-candidates' sides."""
    other_sides = sides.filter(pl.col("who") < 0)
    counts = other_sides["player"].value_counts().sort("count", "player", descending=True)
    # The most active players resemble the candidates most, so they are the hardest to reject. Every second one stays in
    # the background sample.
    outsider_ids = counts.filter(pl.col("count") >= MIN_GAMES)["player"].gather_every(2).head(size.outsiders)
    is_outsider = pl.col("player").is_in(
        (outsider_ids if len(outsider_ids) >= _MIN_OUTSIDERS else outsider_ids.clear()).implode()
    )
    background = other_sides.filter(~is_outsider)
    outsiders = other_sides.filter(is_outsider).filter(size.outsider_sides > SIDES_AFTER)
    return outsiders, background.sample(min(len(background), size.background_sides), seed=seed % 2**32)


def _split_by_mode(
    candidates: LabelledEvidence, outsiders: LabelledEvidence, stacking_mask: BoolArray, clock_masks: list[BoolArray]
) -> dict[str, tuple[LabelledEvidence, LabelledEvidence, BoolArray]]:
    """Return the candidates' evidence, the outsiders' evidence and the stacking mask, without and with clocks.

    The mode with clocks is omitted unless both sides of `stacking_mask` have at least three games with clocks.
    """
    without_clocks = [LabelledEvidence(part.evidence * ~READS_CLOCK, part.labels) for part in (candidates, outsiders)]
    modes = {WITHOUT_CLOCKS: (without_clocks[0], without_clocks[1], stacking_mask)}
    if min((clock_masks[0] & stacking_mask).sum(), (clock_masks[0] & ~stacking_mask).sum()) >= 3:
        modes[WITH_CLOCKS] = (
            candidates.select_rows(clock_masks[0]),
            outsiders.select_rows(clock_masks[1]),
            stacking_mask[clock_masks[0]],
        )
    return modes


def _measure_error_rates(
    stacker: Stacker, candidates: LabelledEvidence, outsiders: LabelledEvidence
) -> list[ErrorRates]:
    """Return the accuracy, false rejection rate and false acceptance rate of `stacker` for each size of set."""

    def estimate_rate(outcomes: BoolArray, sets: GameSets) -> Estimate:
        return bootstrap_proportion(outcomes, Clusters("player", np.unique(sets.labels, return_inverse=True)[1]))

    rates = []
    for size in _TEST_SET_SIZES:
        candidate_sets = pool_game_sets(stacker.compute_scores(candidates.evidence), candidates.labels, (size,))
        outsider_sets = stacker.build_outsider_sets(candidates, outsiders, (size,))
        if min(len(candidate_sets.labels), len(outsider_sets.labels)) >= 4:
            accuracy = estimate_rate(candidate_sets.means.argmax(axis=1) == candidate_sets.labels, candidate_sets)
            is_rejected = stacker.predict_outsider(candidate_sets) > 0.5
            is_accepted = stacker.predict_outsider(outsider_sets) <= 0.5
            rates.append(
                ErrorRates(
                    size,
                    accuracy,
                    estimate_rate(is_rejected, candidate_sets),
                    estimate_rate(is_accepted, outsider_sets),
                    len(set(outsiders.labels)),
                )
            )
    return rates

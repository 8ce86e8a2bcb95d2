"""Three stages, each of which corrects the one before: a rating curve, a linear model of history, and small trees."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import polars as pl
from scipy.special import softmax

from halfmove.forecast.result import COLOUR_REASON, HABITS_REASON, POOL_REASON, RATINGS_REASON, SKILL_REASON
from halfmove.forecast.skill.features import Features, iter_feature_batches
from halfmove.models.boosted_trees import BoostedTrees
from halfmove.models.speed_curves import SpeedCurve, get_speed_curve, read_curves
from halfmove.rating.skill import SkillSettings
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.stats.davidson import Design
from halfmove.stats.intervals import Estimate
from halfmove.stats.learning_curves import LearningPoint


@dataclass(frozen=True)
class LinearModel:
    """The linear stage: weights and training ranges of the win terms, then the draw terms.

    The fields are saved by name.
    """

    weights: list[float]
    low: list[float]  # each feature is clipped to its training range
    high: list[float]

    def clip_design(self, design: Design) -> Design:
        """Return `design` with each column clipped to its training range."""
        win_term_count = design.log_odds.shape[1]
        win_terms = design.log_odds.clip(self.low[:win_term_count], self.high[:win_term_count])
        return Design(win_terms, design.draw.clip(self.low[win_term_count:], self.high[win_term_count:]))

    def compute_logits(self, features: Features) -> FloatArray:
        """Return the [game, outcome] logits for `features`."""
        return self.clip_design(features.build_design()).compute_logits(np.array(self.weights))

    def is_in_range(self, features: Features) -> BoolArray:
        """Return a mask of the games of `features` whose level, duration and skill SD difference are in training range.

        The model does not extrapolate: history predicts very differently among masters and in a beginner's export.
        """
        win_names = list(features.build_win_terms())
        draw_names = list(features.build_draw_terms())
        skill_sds = features.sides["sd"]
        in_range_masks = []
        for values, term_index in (
            (features.games["level"], len(win_names) + draw_names.index("level")),
            (features.games["duration"], len(win_names) + draw_names.index("duration")),
            (skill_sds[:, 0] - skill_sds[:, 1], win_names.index("sd")),
        ):
            in_range_masks.append(
                np.isclose(values, values.clip(self.low[term_index], self.high[term_index]), atol=1e-4)
            )
        return np.asarray(np.all(in_range_masks, axis=0))


@dataclass(frozen=True)
class SkillForecaster:
    """The default recipe, fitted to one rating scale. Each stage after the curve is optional."""

    game_count: int
    default_rating: float
    skill_settings: SkillSettings
    curve: list[float]  # the slope, White's edge in log odds, and ln k
    speed_curves: dict[str, SpeedCurve] = field(default_factory=dict)  # overrides `curve` for the speeds that it covers
    linear: LinearModel | None = None
    trees: BoostedTrees | None = None
    validation_losses: dict[str, float] = field(default_factory=dict)  # each stage's log loss on the validation games
    learning_curve: tuple[LearningPoint, ...] = ()  # empty unless the training games were a sample
    importances: dict[str, Estimate] = field(default_factory=dict)

    @property
    def stage(self) -> str:
        """The last stage in use: "curve", "linear" or "trees"."""
        return "trees" if self.trees else "linear" if self.linear else "curve"

    def iter_feature_batches(self, history: pl.DataFrame, rows: IntArray) -> Iterator[Features]:
        """Return an iterator over batches of features for the ascending `rows` of `history`."""
        return iter_feature_batches(history, rows, self.skill_settings, self.default_rating)

    def predict_probabilities(self, features: Features) -> FloatArray:
        """Return the [game, outcome] probabilities for `features`."""
        return softmax(self._compute_logits(features), axis=1)

    def compute_reasons(self, features: Features, recalibration_shift: float) -> dict[str, float]:
        """Return each reason's contribution in White's favour, in rating points, for the one game in `features`.

        The contributions sum to the win log odds, including `recalibration_shift`, divided by the curve's slope. A
        shift of under 0.5 rating points is omitted, so the sum is approximate.
        """
        slope, edge, *_ = self._get_curve(next(features.iter_speed_masks())[0])
        contributions = {RATINGS_REASON: slope * float(features.games["gap"][0]), COLOUR_REASON: edge}
        if self.linear and self._compute_history_mask(features)[0]:
            terms = self.linear.clip_design(features.build_design()).log_odds[0]
            contributions = {}
            reasons = [reason for reason, _ in features.build_win_terms().values()]
            for reason, term, weight in zip(reasons, terms, self.linear.weights, strict=False):
                contributions[reason] = contributions.get(reason, 0.0) + float(term * weight)
            white_logit, _, black_logit = self._compute_logits(features)[0]
            # what the trees add
            contributions[HABITS_REASON] += float(white_logit - black_logit) / 2 - sum(contributions.values())
            if not features.games["gap"][0]:  # with no rating gap, the nonlinear terms reflect results alone
                contributions[SKILL_REASON] += contributions.pop(RATINGS_REASON)
        contributions |= {POOL_REASON: recalibration_shift} if abs(recalibration_shift / slope) >= 0.5 else {}
        return {reason: contribution / slope for reason, contribution in contributions.items()}

    def _get_curve(self, speed: str | None) -> SpeedCurve:
        """Return the rating curve for `speed`, or the overall curve if it has none."""
        return get_speed_curve(self.speed_curves, speed) or SpeedCurve(*self.curve)

    def _compute_logits(self, features: Features) -> FloatArray:
        """Return the [game, outcome] logits for `features`, from the last stage that applies to each game."""
        gaps = features.games["gap"]
        mean_ratings = features.games["mean_rating"]
        curve_logits = np.empty((len(gaps), 3))
        for speed, speed_mask in features.iter_speed_masks():
            curve_logits[speed_mask] = self._get_curve(speed).compute_logits(gaps[speed_mask], mean_ratings[speed_mask])
        history_mask = self._compute_history_mask(features)
        if not self.linear or not history_mask.any():
            return curve_logits
        logits = self.linear.compute_logits(features)
        if self.trees:
            logits = logits + self.trees.booster.predict(features.build_tree_matrix(logits), raw_score=True)
        return np.where(history_mask[:, None], logits, curve_logits)

    def _compute_history_mask(self, features: Features) -> BoolArray:
        """Return a mask of the games of `features` for which the stages after the curve apply.

        Rated games outside the training range use the curve alone, as do games without history.
        """
        if not self.linear:
            return np.zeros(len(features.games["gap"]), np.bool_)
        has_history = ~features.is_history_missing() | bool(features.get_custom_features())
        return np.asarray(has_history & (self.linear.is_in_range(features) | ~features.games["rated"]))

    def to_files(self) -> dict[str, bytes]:
        """Return the content of each file to save, keyed by suffix."""
        fields = {
            "games": self.game_count,
            "centre": self.default_rating,
            "skill": self.skill_settings._asdict(),
            "curve": self.curve,
        }
        fields["speeds"] = {speed: curve._asdict() for speed, curve in self.speed_curves.items()}
        files = {"json": json.dumps(fields | {"linear": self.linear and asdict(self.linear)}).encode()}
        return files | ({"txt": self.trees.text.encode()} if self.trees else {})

    @classmethod
    def from_files(cls, files: dict[str, bytes]) -> Self:
        """Deserialize a forecaster from `files`, as returned by `to_files`."""
        fields = json.loads(files["json"])
        linear = fields["linear"] and LinearModel(**fields["linear"])
        trees = BoostedTrees(files["txt"].decode()) if "txt" in files else None
        skill_settings = SkillSettings(**fields["skill"])
        speed_curves = read_curves(fields.get("speeds", {}))
        return cls(fields["games"], fields["centre"], skill_settings, fields["curve"], speed_curves, linear, trees)

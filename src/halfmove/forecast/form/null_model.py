"""The null model, a league without form: outcome probabilities from persistent skill and lagging ratings alone.

Simulating a season again would lose what produced its pairings and ratings, such as Swiss rounds and unobserved games.
So each game keeps its real history, and only its own result is replaced, by its probabilities under a skill filter. The
filter's settings are fitted with form enabled, because its drift would otherwise absorb form. Form is then disabled.
"""

from dataclasses import dataclass

import numpy as np

from halfmove.games.arrays import GameArrays
from halfmove.rating.skill import SkillSettings, create_player_states, filter_skills
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.stats.bhhh import compute_finite_differences, fit_bhhh

# The length of a game is left out, since a streak knows only results.
_INITIAL_SETTINGS = SkillSettings(s=800.0, bias=50.0, rating_noise=50.0, form=30.0, form_days=0.5, margin=0.0)
_FITTED_SETTING_NAMES = (
    *("s", "k", "white_edge", "draws_by_level", "bias", "rating_noise", "rating_weight"),
    *("drift", "bias_drift", "drift_a_game", "form"),
)
_PRIOR_SD = 1.2  # of each setting's logarithm


@dataclass(frozen=True)
class NullModel:
    """Outcome probabilities without form, and their sensitivity to the fitted filter settings."""

    probabilities: FloatArray  # [game, outcome]
    setting_derivatives: FloatArray  # [setting, game, outcome]: how the chances move with each fitted setting
    influences: FloatArray  # [game, setting]: how far each game's result moved that setting


def fit_null_model(games: GameArrays, rows: IntArray) -> NullModel:
    """Fit the null model to `rows` of `games`, each of which must have a result and two ratings.

    Player ids should be dense, since the filter allocates state for every id up to the largest.
    """
    mean_rating = float(games.ratings[rows].mean())
    player_total = int(games.players.max()) + 1
    outcomes = (1 - games.result[rows]).astype(np.int64)

    def compute_probabilities(log_multipliers: FloatArray, form: bool) -> FloatArray:
        values = {
            name: float(getattr(_INITIAL_SETTINGS, name) * np.exp(log_multiplier))
            for name, log_multiplier in zip(_FITTED_SETTING_NAMES, log_multipliers, strict=True)
        }
        settings = _INITIAL_SETTINGS._replace(**values | ({} if form else {"form": 0.0}))
        return filter_skills(games, settings, mean_rating, create_player_states(player_total))["chances"]

    log_multipliers, influences = fit_bhhh(
        lambda log_multipliers: np.log(compute_probabilities(log_multipliers, True)[rows, outcomes]),
        len(_FITTED_SETTING_NAMES),
        _PRIOR_SD,
    )
    null_probabilities = compute_probabilities(log_multipliers, form=False)[rows]
    return NullModel(
        null_probabilities,
        compute_finite_differences(
            lambda log_multipliers: compute_probabilities(log_multipliers, form=False)[rows],
            log_multipliers,
            null_probabilities,
        ),
        influences,
    )

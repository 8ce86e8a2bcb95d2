"""Estimate the effect of streaks, net of rating lag and warm-up, and the effect of a rating at the other speed."""

from dataclasses import replace

import numpy as np
import polars as pl

from halfmove.forecast.form.null_model import NullModel, fit_null_model
from halfmove.forecast.form.rating_points import (
    MIN_GAMES,
    build_clustered_estimates,
    check_gap_significance,
    fit_effects,
)
from halfmove.forecast.form.result import (
    MAX_STREAK_LENGTH,
    REFERENCE_RATING_GAP,
    FormEffects,
    SpeedEffect,
    StreakEffect,
    Streaks,
)
from halfmove.forecast.skill.records import compute_pre_game_records, create_record_state, get_latest_rating
from halfmove.formats.schema import SPEEDS
from halfmove.games.activity import sample_by_player
from halfmove.games.arrays import NO_PLAYER, GameArrays, count_player_ids, iter_array_batches, to_arrays
from halfmove.games.collection import Games
from halfmove.games.filters import compute_mask, is_studied
from halfmove.rating.deviations import recover_deviations
from halfmove.rating.glicko import PROVISIONAL_DEVIATION
from halfmove.rating.skill import is_no_show
from halfmove.runtime.arrays import Array, BoolArray, FloatArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.jit import kernel
from halfmove.stats.davidson import encode_outcomes
from halfmove.stats.elo import compute_elo_score
from halfmove.stats.splits import sample_rows

MAX_GAMES = 400_000  # the filter passes over them some seventy times
_MIN_GAMES_PER_STREAK_LENGTH = 50
_SESSION_GAME_THRESHOLDS = (1, 2, 3, 4, 8, 16)  # games played so far, at each of which strength may change


def evaluate_form(games: Games, seed: int = 0) -> FormEffects:
    """Estimate the streak and other-speed effects in `games`, drawing any sample with `seed`.

    Raises:
        TooFewGamesError: If none of the effects can be estimated.
    """
    speed_effects = {}
    streaks = None
    unavailable_reasons = {}
    for speed, other_speed in ("blitz", "bullet"), ("bullet", "blitz"):
        try:
            speed_effects[speed] = estimate_speed_effect(games.history, speed, other_speed, seed)
        except TooFewGamesError as error:
            unavailable_reasons[speed] = str(error)
    try:
        streaks = estimate_streak_effects(games.history, seed)
    except TooFewGamesError as error:
        if not speed_effects:
            raise TooFewGamesError(f"{error} Nor can bullet be set against blitz. Give more rated games.") from error
        unavailable_reasons["streaks"] = str(error)
    return FormEffects(speed_effects.get("blitz"), speed_effects.get("bullet"), streaks, unavailable_reasons)


def estimate_streak_effects(history: pl.DataFrame, seed: int = 0, max_games: int = MAX_GAMES) -> Streaks:
    """Estimate streak effects from at most `max_games` games of `history`, sampled by player with `seed`.

    Games with a no-show or a provisional Lichess rating are excluded.
    """
    sampled_history = sample_by_player(history, max_games, seed)
    games, usable_mask = _mask_provisional_players(sampled_history)
    rows = np.flatnonzero(usable_mask)
    records = create_record_state(int(games.players.max(initial=0)) + 1)
    pre_game = compute_pre_game_records(
        games, np.full((len(usable_mask), 3), 1 / 3), np.ones_like(usable_mask), records
    )
    streaks = pre_game["streak"][rows].clip(-MAX_STREAK_LENGTH, MAX_STREAK_LENGTH)
    streak_game_count = int(streaks.any(axis=1).sum())
    if streak_game_count < MIN_GAMES:
        raise TooFewGamesError(
            f"Streaks need {MIN_GAMES} rated games that follow a win or a loss in the same session or tournament, "
            f"and these games have {streak_game_count}."
        )
    scored_games = sampled_history[rows]
    null_model = fit_null_model(games, rows)
    # A streak requires an earlier game in the session, so session length is controlled to separate it from warm-up.
    session_game_counts = np.expm1(pre_game["in_a_row"][rows, :, None]).round()
    known_mask = games.players[rows, :, None] != NO_PLAYER
    session_controls = np.dstack([known_mask, session_game_counts >= _SESSION_GAME_THRESHOLDS])

    def estimate_effects(
        side_features: Array, controls: Array = session_controls, shares: FloatArray | None = None
    ) -> list[StreakEffect]:
        return _estimate_feature_effects(side_features, controls, shares, scored_games, games.ratings[rows], null_model)

    (per_game,) = estimate_effects(streaks[:, :, None])
    (per_point,) = estimate_effects(_compute_session_residuals(games, pre_game["in_a_row"] == 0)[rows, :, None])
    lengths = [
        length for length in range(-MAX_STREAK_LENGTH, MAX_STREAK_LENGTH + 1) if length and (streaks == length).any()
    ]
    streak_length_mask = streaks[:, :, None] == lengths
    mid_session_mask = session_game_counts > 0
    length_effects = estimate_effects(
        streak_length_mask, shares=streak_length_mask.sum(axis=(0, 1)) / mid_session_mask.sum()
    )
    by_length = {
        streak_length: effect
        for streak_length, effect in zip(lengths, length_effects, strict=True)
        if effect.games >= _MIN_GAMES_PER_STREAK_LENGTH
    }
    mixed_session_count = int((mid_session_mask.any(axis=1) & (known_mask & ~mid_session_mask).any(axis=1)).sum())
    warm_up = (
        replace(estimate_effects(mid_session_mask, known_mask)[0], games=mixed_session_count)
        if mixed_session_count >= MIN_GAMES
        else None
    )
    return Streaks(len(rows), len(sampled_history) < len(history), per_game, per_point, by_length, warm_up)


def _compute_session_residuals(games: GameArrays, session_start_mask: BoolArray) -> FloatArray:
    """Return each player's score minus Elo's expectation, summed over the session's earlier games: [game, side].

    `session_start_mask` marks the sides of `games` that begin a session. Swiss pairing matches equal scores, so the
    player on a streak has met the weaker field. That can hide form from a streak, or reverse its sign. A score that is
    adjusted for the opponents still shows it.
    """
    expected = compute_elo_score(games.ratings[:, 0] - games.ratings[:, 1])
    residuals = np.outer(np.nan_to_num((1 + games.result) / 2 - expected), [1, -1])
    columns = {
        "player": games.players,
        "pool": games.pool.repeat(2),
        "start": session_start_mask,
        "surprise": residuals,
    }
    sides = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
    sides = sides.with_columns(session=pl.col("start").cum_sum().over("player", "pool"))
    earlier_residual_sum = pl.col("surprise").cum_sum().over("player", "pool", "session") - pl.col("surprise")
    return sides.select(pl.when("start").then(0.0).otherwise(earlier_residual_sum)).to_numpy().reshape(-1, 2)


def _estimate_feature_effects(
    side_features: Array,
    controls: Array,
    shares: FloatArray | None,
    games: pl.DataFrame,
    ratings: FloatArray,
    null_model: NullModel,
) -> list[StreakEffect]:
    """Estimate the effect of each of `side_features` on `games`, as observed and under `null_model`.

    `side_features` and the fixed `controls` are [game, side, feature], and `ratings` is [game, side]. If `shares` gives
    a weight for each feature, effects are measured from their weighted mean.
    """
    regressors = np.dstack([side_features, controls]).astype(float)
    outcome_counts = encode_outcomes(games["outcome"].to_numpy())
    features = regressors[:, 0] - regressors[:, 1]
    contrasts = np.eye(regressors.shape[2], side_features.shape[2])
    if shares is not None:
        contrasts[: len(shares)] -= shares[:, None]
    observed_fit = fit_effects(features, ratings, outcome_counts).apply_contrasts(contrasts)
    check_gap_significance(observed_fit, "a streak")
    null_fit = fit_effects(features, ratings, null_model.probabilities).apply_contrasts(contrasts)
    observed_influences = observed_fit.compute_influences(outcome_counts - observed_fit.probabilities)
    # A result moves the null model's estimate through the filter's settings, which were fitted on it.
    setting_sensitivities = np.array(
        [null_fit.compute_influences(slope).sum(axis=0) for slope in null_model.setting_derivatives]
    )
    null_influences = (
        null_fit.compute_influences(null_model.probabilities - null_fit.probabilities)
        + null_model.influences @ setting_sensitivities
    )
    columns = zip(
        map(int, side_features.any(axis=1).sum(axis=0)),
        build_clustered_estimates(observed_fit.points, observed_influences, games),
        build_clustered_estimates(null_fit.points, null_influences, games),
        build_clustered_estimates(observed_fit.points - null_fit.points, observed_influences - null_influences, games),
        strict=True,
    )
    return [StreakEffect(*column) for column in columns]


def _mask_provisional_players(history: pl.DataFrame) -> tuple[GameArrays, BoolArray]:
    """Return `history` as arrays with dense player ids, and a mask of the games to score.

    A provisional rating can be wrong by hundreds of points, far more than the filter allows for, so its player is
    treated as unknown until it is established. A game's own rating change may hide a player from later games, but never
    selects the games that are scored.
    """
    games = to_arrays(history)
    deviations = recover_deviations(history)
    lichess_mask = (history["scale"] == "lichess").to_numpy()[:, None]
    provisional_mask = lichess_mask & (deviations.before > PROVISIONAL_DEVIATION)
    new_account_mask = lichess_mask & np.isnan(deviations.before) & (deviations.from_own_game > PROVISIONAL_DEVIATION)
    dense_player_ids = np.unique(games.players, return_inverse=True)[1].reshape(-1, 2)
    players = np.where((games.players == NO_PLAYER) | provisional_mask | new_account_mask, NO_PLAYER, dense_player_ids)
    result = np.where(is_no_show(games.plies), np.nan, games.result)  # type: ignore[arg-type]
    usable_mask = compute_mask(history, is_studied())
    return games._replace(players=players, result=result), usable_mask & ~np.isnan(result) & ~provisional_mask.any(
        axis=1
    )


def estimate_speed_effect(history: pl.DataFrame, speed: str, other_speed: str, seed: int = 0) -> SpeedEffect:
    """Estimate the value at `speed` of a rating advantage at `other_speed`, in rating points.

    Uses a sample, drawn with `seed`, of the games of `history` in which both players had already played `other_speed`.
    """
    usable_mask = history.select((is_studied() & (pl.col("speed") == speed) & ~pl.col("chess960")).fill_null(False))
    if not usable_mask.to_series().any() or not (history["speed"] == other_speed).any():
        raise TooFewGamesError("Bullet cannot be set against blitz without rated games at both speeds.")
    other_speed_gaps = compute_gaps_at_speed(history, other_speed)
    eligible_rows = np.flatnonzero(usable_mask.to_series().to_numpy() & ~np.isnan(other_speed_gaps))
    rows = sample_rows(eligible_rows, seed)
    if len(rows) < MIN_GAMES:
        raise TooFewGamesError(
            f"The worth of a {other_speed} rating needs {MIN_GAMES} {speed} games between players who had both played "
            f"{other_speed} before, and these games have {len(rows)}."
        )
    games = history.select("white", "black", "white_rating", "black_rating", "outcome")[rows]
    ratings = games.select("white_rating", "black_rating").to_numpy().astype(float)
    outcome_counts = encode_outcomes(games["outcome"].to_numpy())
    fit = fit_effects(other_speed_gaps[rows, None] / REFERENCE_RATING_GAP, ratings, outcome_counts)
    check_gap_significance(fit, f"a {other_speed} rating")
    (points,) = build_clustered_estimates(fit.points, fit.compute_influences(outcome_counts - fit.probabilities), games)
    return SpeedEffect(speed, other_speed, len(rows), len(eligible_rows), points)


def compute_gaps_at_speed(history: pl.DataFrame, speed: str) -> FloatArray:
    """Return White's latest earlier rating at `speed` minus Black's for each game of `history`, or NaN if unknown."""
    gaps = np.empty(len(history), np.float32)
    latest_ratings = np.full(count_player_ids(history), np.nan)
    for batch_slice, games in iter_array_batches(history):
        _fill_rating_gaps(games, SPEEDS.index(speed), latest_ratings, gaps[batch_slice])
    return gaps


@kernel
def _fill_rating_gaps(games: GameArrays, pool: int, latest_ratings: FloatArray, gaps: FloatArray) -> None:
    """Write the rating gap in `pool` before each of `games` into `gaps`, updating `latest_ratings` in place."""
    for game_index in range(len(gaps)):
        white = games.players[game_index, 0]
        black = games.players[game_index, 1]
        gaps[game_index] = (
            latest_ratings[white] - latest_ratings[black] if white != NO_PLAYER and black != NO_PLAYER else np.nan
        )
        for side in range(2):
            rating = get_latest_rating(games, game_index, side)
            if games.pool[game_index] == pool and games.players[game_index, side] != NO_PLAYER and not np.isnan(rating):
                latest_ratings[games.players[game_index, side]] = rating

"""Variance components by the method of moments: day-to-day form, and the error of a rating that is held fixed.

A residual is a score less the curve's expectation. If strength is off by a shared amount of variance v, two residuals
have covariance v times their slopes. Two games of one day share the day's form and the lasting error of the rating.
Games of successive playing days share only the error. The difference is form.

A rating moves with each result, and would hide both. So the two days are measured against one rating: the one with
which the first day began. Pairs of games against the same opponent share that opponent too, and are left out.
"""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from halfmove.formats.schema import POINTS
from halfmove.games.arrays import count_player_ids
from halfmove.games.filters import is_studied
from halfmove.games.player_games import scan_player_games
from halfmove.odds.curve import Curve, GapCounts, count_by_gap, fit_curve
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.bootstrap import (
    compute_effective_cluster_count,
    compute_percentile_interval,
    merge_excess_clusters,
    resample_totals,
)
from halfmove.stats.davidson import compute_probabilities
from halfmove.stats.intervals import Estimate

# each game is a row for each of its players
MAX_ROWS = 2_000_000
_BATCH_ROWS = 200_000
MAX_LAG = 8
MAX_DAYS_APART = 30
MAX_GAMES_PER_DAY = 40  # the pair count is quadratic, so a few very long days would dominate
MIN_DAYS = 100
MIN_PAIRS = 500
MIN_CLUSTERS = 20
MIN_ROUND_ROWS = 5000  # with fewer, allowing for Swiss pairing adds more noise than it removes
MAX_INTERVAL_WIDTH = 200  # rating points
_POOL_COLUMNS = ("account", "speed", "chess960", "scale")  # each has a rating of its own


@dataclass(frozen=True)
class Variation:
    """Estimates of day-to-day form and rating error, with 95% intervals, in the rating points of `curve`.

    Attributes:
        form: The standard deviation of strength from day to day.
        rating_error: The standard deviation of the error of a rating held fixed for two playing days.
        games_a_day: The number of games on the day of the median game.
        correlations: A row for each within-day lag with enough pairs: lag, correlation, low, high and pairs. They
            include the persistent rating error, which alone would give `between_days`.
        between_days: The correlation of residuals between successive playing days.
        curve: The curve from which the residuals are computed.
        players: The number of players used.
        days: The number of player-days with two games or more and another playing day within 30 days.
        sampled: Whether only a sample of the players was used.
        resampled_by: The bootstrap unit: "player", or "week" if a few players have most of the games.
    """

    form: Estimate  # the standard deviation of strength from day to day
    rating_error: Estimate  # the standard deviation of the error of a rating held fixed for two playing days
    games_a_day: int  # on the day of the median game
    correlations: pl.DataFrame
    between_days: Estimate
    curve: Curve
    players: int
    days: int  # of one player each, with two games or more and another playing day soon after
    sampled: bool  # whether only some of the players were used
    resampled_by: str  # "player", or "week" where a few players have most of the games


def estimate_variation(history: pl.DataFrame, curve: Curve | None = None, seed: int = 0) -> Variation:
    """Estimate form and rating error from `history`, on `curve` or else a fitted one.

    `seed` determines the player sample and the bootstrap.

    Raises:
        TooFewGamesError: Too few players have several games a day on several days.
    """
    is_usable = is_studied() & pl.col("date").is_not_null() & pl.col("speed").ne_missing("correspondence")
    games = (
        history.lazy().filter(is_usable).select("white_rating", "black_rating", "outcome").collect(engine="streaming")
    )
    if games.height < MIN_DAYS:
        raise _make_too_few_games_error()
    curve, white_advantage = _fit_curve_and_white_advantage(count_by_gap(games), curve)
    player_mask = np.random.default_rng(seed).random(count_player_ids(history)) < MAX_ROWS / (2 * games.height)
    rows = _build_player_day_rows(history, is_usable, curve, white_advantage, pl.Series(player_mask).arg_true())
    split_indices = rows["career"].search_sorted(
        rows["career"].gather_every(_BATCH_ROWS).unique(maintain_order=True)[1:]
    )
    days = pl.concat(
        _sum_pairs_by_day(rows[start:end], curve) for start, end in pairwise([0, *split_indices, len(rows)])
    )
    if days.height < MIN_DAYS or days["within_pairs"].sum() < MIN_PAIRS or not days["between_pairs"].sum():
        raise _make_too_few_games_error()

    unit, sums = _bootstrap_sums(days, seed)
    with np.errstate(divide="ignore", invalid="ignore"):
        within, between = (sums[name] / sums[f"{name}_slopes"] for name in ("within", "between"))
        form = _to_standard_deviation(compute_percentile_interval(within - between))
        lags = {
            lag: compute_percentile_interval(sums[f"lag{lag}"] / sums[f"lag{lag}_spreads"])
            for lag in range(1, MAX_LAG + 1)
        }
    if not form.high - form.low <= MAX_INTERVAL_WIDTH:
        raise _make_too_few_games_error()
    correlations = pl.DataFrame(
        [
            (lag, estimate.value, estimate.low, estimate.high, int(sums[f"lag{lag}_pairs"][0]))
            for lag, estimate in lags.items()
        ],
        ["lag", "correlation", "low", "high", "pairs"],
        orient="row",
    )
    return Variation(
        form=form,
        rating_error=_to_standard_deviation(compute_percentile_interval(between)),
        games_a_day=int(np.median(rows.select(pl.len().over("day")).to_numpy())),
        correlations=correlations.filter(pl.col("pairs") >= MIN_PAIRS),
        between_days=compute_percentile_interval(sums["between"] / sums["between_spreads"]),
        curve=curve,
        players=days["player"].n_unique(),
        days=days.filter(pl.col("within_pairs") > 0).height,
        sampled=2 * games.height > MAX_ROWS,
        resampled_by=unit,
    )


def _make_too_few_games_error() -> TooFewGamesError:
    """Return the error for games that do not determine form."""
    return TooFewGamesError(
        "Too few players here have several rated games a day, on several days, to tell form from luck. "
        "Give more games of the same players."
    )


def _fit_curve_and_white_advantage(gap_counts: GapCounts, curve: Curve | None) -> tuple[Curve, float]:
    """Return `curve`, or one fitted to `gap_counts`, and White's advantage in rating points.

    The advantage is the shift at which the curve reproduces White's total score.
    """
    curve = curve or fit_curve(gap_counts)
    if not 0 < curve.s < math.inf:
        raise TooFewGamesError("Higher ratings do not score more here, so form has no scale. Give more games.")
    game_counts = gap_counts.counts.sum(axis=1)
    white_score = (gap_counts.counts @ POINTS).sum()
    candidate_advantages = np.linspace(-200, 200, 41)
    return curve, float(
        np.interp(
            white_score,
            curve.expected_score(gap_counts.gaps + candidate_advantages[:, None]) @ game_counts,
            candidate_advantages,
        )
    )


def _build_residual_expressions(curve: Curve, rating: pl.Expr) -> dict[str, pl.Expr]:
    """Return expressions for the residual on `curve` at `rating`, its standard deviation, and the score's slope."""
    steepness = math.log(10) / curve.s
    x = ((rating - pl.col("opposition")) * pl.col("stretch") * steepness).clip(-15, 15).exp()
    win, draw, _ = compute_probabilities(x, curve.k)
    expected = win + draw / 2
    variance = (win + draw / 4 - expected**2).clip(0)
    return {"residual": pl.col("score") - expected, "spread": variance.sqrt(), "slope": 2 * steepness * variance}


def _collect_sides(
    history: pl.DataFrame, where: pl.Expr, white_advantage: float, players: pl.Series | None = None
) -> pl.DataFrame:
    """Return a row for each named player, or each of `players`, in each game of `history` matching `where`.

    The column `opposition` is the opponent's rating, adjusted for colour by `white_advantage`.
    """
    columns = (
        "order",
        "date",
        "event",
        *_POOL_COLUMNS,
        "player",
        "opponent",
        "is_white",
        "rating",
        "opponent_rating",
        "score",
    )
    sides = scan_player_games(history, *columns, players=players, where=where).drop_nulls("player")
    return sides.with_columns(
        pl.col("rating", "score").cast(pl.Float64),
        opponent=pl.col("opponent").cast(pl.Int64).fill_null(-1 - pl.col("order").cast(pl.Int64)),
        opposition=pl.col("opponent_rating").cast(pl.Float64)
        - pl.when("is_white").then(white_advantage).otherwise(-white_advantage),
    ).collect()


def _build_player_day_rows(
    history: pl.DataFrame, is_usable: pl.Expr, curve: Curve, white_advantage: float, players: pl.Series
) -> pl.DataFrame:
    """Return the games of `players` in `history` matching `is_usable`, numbered by `career` and `day`.

    A career is one player in one rating pool. Opponents' ratings are corrected for `white_advantage` and, on `curve`,
    for Swiss pairing.
    """
    rows = _collect_sides(history, is_usable, white_advantage, players)
    swiss_corrections = _estimate_swiss_corrections(
        _collect_sides(history, is_usable & pl.col("round").is_not_null(), white_advantage), curve
    )
    return (
        rows.join(swiss_corrections, on=("order", "opponent"), how="left")
        .sort("player", *_POOL_COLUMNS, "date", "order")
        .with_columns(
            opposition=pl.col("opposition") + pl.col("underrated").fill_null(0),
            stretch=pl.col("stretch").fill_null(1),
            career=pl.struct("player", *_POOL_COLUMNS).rle_id(),
            day=pl.struct("player", *_POOL_COLUMNS, "date").rle_id(),
        )
    )


def _estimate_swiss_corrections(sides: pl.DataFrame, curve: Curve) -> pl.DataFrame:
    """Estimate for each tournament opponent in `sides` a rating offset and a gap factor on `curve`.

    They are the columns `underrated` and `stretch`. A Swiss system pairs players with similar scores, which cancels
    part of a good day. It also flattens the curve, since the higher rated of two players on one score is having the
    worse day. One regression estimates both effects.
    """
    sides = sides.with_columns(stretch=1.0).with_columns(**_build_residual_expressions(curve, pl.col("rating")))
    sides = sides.with_columns(ahead=pl.col("residual").cum_sum().over("player", "date", "event") - pl.col("residual"))
    surplus_difference = 2 * pl.col("ahead") - pl.col("ahead").sum().over("order")
    gap = pl.col("rating") - pl.col("opposition")
    surplus_coefficient = 0.0
    gap_coefficient = 0.0
    if sides.height >= MIN_ROUND_ROWS:
        regressors = sides.select(lead=surplus_difference, gap=gap).to_numpy().T
        information = (regressors * sides["slope"].to_numpy()) @ regressors.T
        surplus_coefficient, gap_coefficient = np.linalg.lstsq(information, regressors @ sides["residual"].to_numpy())[
            0
        ]
    gap_factor = max(1 + float(gap_coefficient), 0.5)
    underrated = pl.col("ahead") * float(surplus_coefficient) / gap_factor
    return sides.select("order", opponent=pl.col("player").cast(pl.Int64), underrated=underrated, stretch=gap_factor)


def _sum_pairs_by_day(rows: pl.DataFrame, curve: Curve) -> pl.DataFrame:
    """Sum the products of residuals on `curve` over pairs of `rows`, for each playing day that another follows."""
    starts = rows.filter(pl.col("day").is_first_distinct()).select("day", "career", "player", "date", start="rating")
    has_next_day = (pl.col("date").shift(-1) - pl.col("date")).dt.total_days() <= MAX_DAYS_APART
    starts = starts.filter(has_next_day, pl.col("career").shift(-1) == pl.col("career"))
    rows = rows.filter(pl.int_range(pl.len()).over("day") < MAX_GAMES_PER_DAY)

    def compute_residuals(day_offset: int) -> pl.DataFrame:
        shifted_rows = rows.select(
            pl.col("day").cast(pl.Int64) - day_offset, "opponent", "opposition", "stretch", "score"
        )
        anchors = starts.select(pl.col("day").cast(pl.Int64), "start")
        joined = shifted_rows.join(anchors, on="day", maintain_order="left")
        return joined.select("day", "opponent", **_build_residual_expressions(curve, pl.col("start")), count=1.0)

    same_day = compute_residuals(0)
    next_day = compute_residuals(1)
    days = starts.select(pl.col("day").cast(pl.Int64), "player", "date")
    for sums in (
        _sum_pair_products(same_day, same_day, "within"),
        _sum_pair_products(same_day, next_day, "between"),
        _sum_lag_products(same_day),
    ):
        days = days.join(sums, on="day", maintain_order="left")
    return days


def _sum_pair_products(first: pl.DataFrame, second: pl.DataFrame, prefix: str) -> pl.DataFrame:
    """Sum products over each day's pairs of a game in `first` and one in `second`, in columns named by `prefix`.

    Pairs with the same opponent are excluded.
    """
    names = {"residual": prefix, "slope": f"{prefix}_slopes", "spread": f"{prefix}_spreads", "count": f"{prefix}_pairs"}

    def compute_products(*keys: str) -> pl.DataFrame:
        left, right = (frame.group_by(keys).agg(pl.col(*names).sum()) for frame in (first, second))
        joined = left.join(right, on=keys)
        return joined.select("day", **{new: pl.col(old) * pl.col(f"{old}_right") for old, new in names.items()})

    same_opponent_products = compute_products("day", "opponent").with_columns(-pl.exclude("day"))
    return pl.concat([compute_products("day"), same_opponent_products]).group_by("day").sum()


def _sum_lag_products(residuals: pl.DataFrame) -> pl.DataFrame:
    """Sum the products of `residuals` at each lag up to MAX_LAG within each day, excluding repeated opponents."""
    products = {}
    for lag in range(1, MAX_LAG + 1):
        is_pair = (pl.col("day") == pl.col("day").shift(lag)) & (pl.col("opponent") != pl.col("opponent").shift(lag))
        for column, suffix in ("residual", ""), ("spread", "_spreads"), ("count", "_pairs"):
            products[f"lag{lag}{suffix}"] = pl.when(is_pair).then(pl.col(column) * pl.col(column).shift(lag))
    return residuals.lazy().select("day", **products).group_by("day").sum().collect()


def _bootstrap_sums(days: pl.DataFrame, seed: int) -> tuple[str, dict[str, FloatArray]]:
    """Run a cluster bootstrap of `days` with `seed`, and return the cluster unit and each column's sums.

    The first sum is the observed one, and the others are the resamples'.
    """
    weights = days["within_pairs"].to_numpy()
    values = days.drop("day", "player", "date")
    for unit, key in ("player", pl.col("player")), ("week", pl.col("date").dt.truncate("1w")):
        labels = days.select(key.rank("dense").cast(pl.Int64) - 1).to_series().to_numpy()
        if compute_effective_cluster_count(np.bincount(labels, weights)) >= MIN_CLUSTERS:
            labels = merge_excess_clusters(labels)
            return unit, {
                column.name: resample_totals(np.bincount(labels, column.to_numpy()), seed) for column in values
            }
    raise _make_too_few_games_error()


def _to_standard_deviation(variance: Estimate) -> Estimate:
    """Return the square root of `variance`, clipping negative estimates to 0."""
    return Estimate(*map(float, np.sqrt(np.maximum([variance.value, variance.low, variance.high], 0))))

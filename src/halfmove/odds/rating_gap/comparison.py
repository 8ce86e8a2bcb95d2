"""Whether the ratings of one source can substitute for those of another.

A log loss depends on the games as well as on the ratings: wide gaps and few draws lower it for any ratings. So the
question is answered only on games that both sources contain. Otherwise each source is compared with its own result
shares.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.activity import count_games_by_player
from halfmove.games.collection import Games
from halfmove.games.filters import compute_history_indices, compute_mask, is_studied, select_studied_games
from halfmove.odds.curve import Curve, compute_rating_gaps, count_by_gap, fit_curve
from halfmove.odds.rating_gap.calibration import tabulate_by_band
from halfmove.odds.rating_gap.extended_models import split_usable_games
from halfmove.odds.rating_gap.record_linkage import match_shared_games
from halfmove.render.phrases import describe_gain
from halfmove.runtime.arrays import FloatArray, IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters
from halfmove.stats.intervals import Estimate
from halfmove.stats.metrics import compute_log_losses
from halfmove.stats.splits import Period, compute_period, sample_rows, split_by_time
from halfmove.stats.standard_errors import estimate_mean_by_player_pair

MIN_SHARED_GAMES = 500
TRAIN_FRACTION = 0.5  # two parameters need few games, and shared games are scarce
MIN_RETAINED_GAIN = 0.9  # of the other ratings' gain, which a good stand-in keeps


@dataclass(frozen=True)
class Statistics:
    """Summary statistics of the games that one source's fit used.

    Attributes:
        label: The name of the source.
        simulated: Whether the games are simulated.
        period: The number of games and their date range.
        players: The number of distinct players.
        mean_rating: The mean pre-game rating.
        mean_gap: The mean absolute rating gap, in rating points.
        white_wins: The share of games that White won.
        draws: The share of games that were drawn.
        black_wins: The share of games that Black won.
        by_band: The favourite's results in all these games, in 100-point gap bands. The columns are band, gap, games,
            result, observed, low, high and plain (the fitted share).
        later: The test games, or None if the games cannot be split by time.
        gain: The log loss of the result shares minus the curve's, on the test games, or None without them.
    """

    label: str
    simulated: bool
    period: Period
    players: int
    mean_rating: float
    mean_gap: float  # whoever is higher
    white_wins: float
    draws: float
    black_wins: float
    by_band: pl.DataFrame
    later: Period | None  # None if the games cannot be split in time
    gain: Estimate | None  # how much lower the curve's log loss is than the result shares', on the later games


@dataclass(frozen=True)
class SameGames:
    """Two sources' curves, fitted to the same earlier games and scored on the same later ones.

    At most 2 million games are used. Pairs are (first source, second source), and intervals allow for repeated players.

    Attributes:
        earlier: The training games.
        later: The test games.
        baseline: The log loss of the training games' result shares.
        log_loss: The log loss of each source's curve.
        gains: The baseline minus each source's log loss.
        cost: The first source's log loss minus the second's.
        kept: The first source's gain divided by the second's, or None if the second has no significant gain.
    """

    earlier: Period
    later: Period
    baseline: Estimate  # the log loss of the result shares
    log_loss: tuple[Estimate, Estimate]
    gains: tuple[Estimate, Estimate]  # over the baseline
    cost: Estimate  # how much higher the first's log loss is than the second's
    kept: Estimate | None  # the first's gain over the second's; None if the second has no clear gain


@dataclass(frozen=True)
class StandIn:
    """Whether the first source's ratings can substitute for the second's.

    Attributes:
        answer: "yes" if the first ratings clearly retain 90% of the second's log-loss gain, "no" if they clearly retain
            less, and otherwise "unclear".
        finding: The answer and its evidence, as sentences.
        shared_games: The number of games with a result and true pre-game ratings in both sources.
        same_games: The scores on the shared games, or None if there are too few.
    """

    answer: Literal["yes", "no", "unclear"]
    finding: str
    shared_games: int  # with a result and true pre-game ratings in both
    same_games: SameGames | None


def compute_source_statistics(games: Games, curve: Curve) -> Statistics:
    """Summarise the usable `games` of one source, with the calibration of its fitted `curve`."""
    usable_games = select_studied_games(games.history, "date")
    gaps = compute_rating_gaps(usable_games)
    gap_counts = count_by_gap(usable_games)
    white_wins, draws, black_wins = (gap_counts.counts.sum(axis=0) / usable_games.height).tolist()
    test_period, gain = _estimate_gain_over_baseline(games.history)
    return Statistics(
        label=games.label,
        simulated=games.simulated,
        period=compute_period(usable_games["date"]),
        players=len(count_games_by_player(games.history, is_studied())),
        mean_rating=float(usable_games["black_rating"].to_numpy().mean() + gaps.mean() / 2),
        mean_gap=float(np.abs(gaps).mean()),
        white_wins=white_wins,
        draws=draws,
        black_wins=black_wins,
        by_band=tabulate_by_band(
            usable_games, gap_counts.gaps, gap_counts.counts, {"plain": curve.probabilities(gap_counts.gaps)}
        ),
        later=test_period,
        gain=gain,
    )


def evaluate_substitution(first: Games, second: Games) -> StandIn:
    """Test on their shared games whether the ratings in `first` can substitute for those in `second`."""
    first_indices, second_indices = _find_usable_pairs(first, second)
    sample_indices = sample_rows(np.argsort(first_indices), 0)
    second_ratings = second.history.select(white_other="white_rating", black_other="black_rating")[
        second_indices[sample_indices]
    ]
    first_games = first.history.select(*SIDES, "white_rating", "black_rating", "outcome", "date")[
        first_indices[sample_indices]
    ]
    shared = first_games.hstack(second_ratings)
    if shared.height < MIN_SHARED_GAMES:
        finding = (
            f"These games cannot tell. That takes {MIN_SHARED_GAMES} games rated in both sources, and "
            f"{shared.height:,} were found. Each source's gain over its own result shares shows how predictable its "
            "games are, which depends on the pairings as well as on the ratings."
        )
        return StandIn("unclear", finding, shared.height, None)
    try:
        scores = _score_shared_games(shared)
    except TooFewGamesError as error:
        return StandIn("unclear", f"The games in both sources cannot tell. {error}", len(first_indices), None)
    answer, finding = _decide_substitution(scores)
    return StandIn(answer, finding, len(first_indices), scores)


def _find_usable_pairs(first: Games, second: Games) -> tuple[IntArray, IntArray]:
    """Return the history indices, in `first` and in `second`, of the shared games that both can use in a fit."""
    histories = (first.history, second.history)
    pairs = match_shared_games(first, second)
    first_indices, second_indices = (
        compute_history_indices(history)[rows.to_numpy()] for history, rows in zip(histories, pairs, strict=True)
    )
    first_mask, second_mask = (compute_mask(history, is_studied()) for history in histories)
    usable_mask = first_mask[first_indices] & second_mask[second_indices]
    return first_indices[usable_mask], second_indices[usable_mask]


def _estimate_gain_over_baseline(history: pl.DataFrame) -> tuple[Period | None, Estimate | None]:
    """Return the test period of `history` and its curve's log-loss gain there, or two Nones for too few games."""
    try:
        train_games, test_games = split_usable_games(history)
        baseline, loss = _compute_test_losses(train_games, test_games)
    except TooFewGamesError:
        return None, None
    return compute_period(test_games["date"]), bootstrap_mean(baseline - loss, choose_clusters(test_games))


def _compute_test_losses(train_games: pl.DataFrame, test_games: pl.DataFrame) -> tuple[FloatArray, FloatArray]:
    """Return the log loss of each of `test_games` under the result shares and the curve of `train_games`."""
    gap_counts = count_by_gap(train_games)
    outcomes = test_games["outcome"].to_numpy()
    shares = (gap_counts.counts.sum(axis=0) + 1) / (train_games.height + 3)
    return -np.log(shares)[outcomes], compute_log_losses(
        fit_curve(gap_counts).probabilities(compute_rating_gaps(test_games)), outcomes
    )


def _score_shared_games(shared: pl.DataFrame) -> SameGames:
    """Fit and score a curve for each source's ratings on one time split of the `shared` games."""
    split_index = len(split_by_time(shared, np.arange(shared.height), TRAIN_FRACTION)[0])
    swapped = shared.with_columns(white_rating="white_other", black_rating="black_other")
    test_games = shared[split_index:]
    baseline, first_losses = _compute_test_losses(shared[:split_index], test_games)
    _, second_losses = _compute_test_losses(swapped[:split_index], swapped[split_index:])
    gains = (
        estimate_mean_by_player_pair(baseline - first_losses, test_games),
        estimate_mean_by_player_pair(baseline - second_losses, test_games),
    )
    retained_gain = None
    if gains[1].low > 0:
        # Delta method: to first order, a ratio of two means has the variance of the mean of these terms.
        ratio = gains[0].value / gains[1].value
        retained_gain = estimate_mean_by_player_pair(
            ratio + (baseline - first_losses - ratio * (baseline - second_losses)) / gains[1].value, test_games
        )
    return SameGames(
        earlier=compute_period(shared["date"][:split_index]),
        later=compute_period(test_games["date"]),
        baseline=estimate_mean_by_player_pair(baseline, test_games),
        log_loss=(
            estimate_mean_by_player_pair(first_losses, test_games),
            estimate_mean_by_player_pair(second_losses, test_games),
        ),
        gains=gains,
        cost=estimate_mean_by_player_pair(first_losses - second_losses, test_games),
        kept=retained_gain,
    )


def _decide_substitution(scores: SameGames) -> tuple[Literal["yes", "no", "unclear"], str]:
    """Return the answer that `scores` support, and the finding that explains it."""
    cost = scores.cost
    retained_gain = scores.kept
    gain = Estimate(-cost.value, -cost.high, -cost.low)
    evidence = (
        f"On the same {scores.later.games:,} later games, the first source's ratings are "
        f"{describe_gain(gain, 'those of the second', '.4f')}."
    )
    if retained_gain is None:
        return "unclear", f"These games cannot tell. {evidence} The second's ratings have no clear gain to keep."
    share = (
        f"{retained_gain.value:.0%} ({max(retained_gain.low, 0):.0%} to {retained_gain.high:.0%})"
        if retained_gain.value > 0
        else "none"
    )
    evidence += (
        f" They give {share} of the second's gain over the result shares, and a good stand-in gives "
        f"{MIN_RETAINED_GAIN:.0%}."
    )
    if retained_gain.low >= MIN_RETAINED_GAIN:
        return "yes", f"Yes. {evidence}"
    if retained_gain.high < MIN_RETAINED_GAIN:
        return "no", f"No. {evidence}"
    return "unclear", f"Too few games to tell. {evidence}"

"""Summary of one analysed game: its evaluation curve, each side's accuracy, and its critical move."""

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.position.accuracy import compute_move_accuracy, compute_volatility_weights
from halfmove.position.judgement import JUDGEMENTS
from halfmove.runtime.arrays import FloatArray

_LOSERS = {"1-0": "black", "0-1": "white"}
_COUNT_COLUMNS = ("inaccuracies", "mistakes", "blunders")  # in the order of JUDGEMENTS
_MAX_LOST_PERCENT = 40  # a side whose win percentage exceeds this again has recovered


def compute_white_win_percents(plies: pl.DataFrame) -> FloatArray:
    """Return White's win percentage in each position of one game's `plies`, from ply 0, or NaN where unknown."""
    before, after = _convert_to_white_percents(plies)
    return np.concatenate([before[:1], after])


def summarise_sides(plies: pl.DataFrame) -> pl.DataFrame:
    """Return the accuracy and the judgement counts of White and of Black in one game's `plies`.

    As on Lichess, a mating move has no eval and is left out of the accuracy.
    """
    plies = plies.with_columns(pl.when(pl.col("mate_after").ne_missing(0)).then("win_percent_after"))
    drops = (plies["win_percent_before"] - plies["win_percent_after"]).cast(pl.Float64).to_numpy()
    weights = compute_volatility_weights(*_convert_to_white_percents(plies), np.array([0, len(plies)]))
    moves = plies.select(pl.col("side", "judgement").cast(pl.String), weight=weights)
    moves = moves.with_columns(accuracy=pl.Series(compute_move_accuracy(drops), nan_to_null=True))
    accuracy = pl.col("accuracy")
    weighted_mean = (accuracy * pl.col("weight")).sum() / pl.col("weight").filter(accuracy.is_not_null()).sum()
    harmonic_mean = 1 / (1 / accuracy.clip(1)).mean()
    counts = {
        name: (pl.col("judgement") == value).sum() for name, value in zip(_COUNT_COLUMNS, JUDGEMENTS, strict=True)
    }
    return pl.concat(
        moves.filter(side=side).select(side=pl.lit(side), accuracy=(weighted_mean + harmonic_mean) / 2, **counts)
        for side in SIDES
    )


def find_critical_mistake(
    mistakes: pl.DataFrame, win_percents: FloatArray, result: str | None
) -> tuple[int | None, bool]:
    """Return the ply of the critical one of `mistakes`, or None if there are none, and whether it decided the game.

    A mistake is decisive if its side lost by `result` and, in White's `win_percents`, never recovered from it. The
    critical one is the decisive mistake with the largest drop that was never regained, or else the largest drop.
    """
    if mistakes.is_empty():
        return None, False
    loser = _LOSERS.get(result or "")
    loser_percents = 100 - win_percents if loser == "black" else win_percents
    later_maxima = np.fmax.accumulate(loser_percents[::-1])[::-1]
    decisive_mistakes = mistakes.with_columns(later_maximum=later_maxima[mistakes["ply"].to_numpy()]).filter(
        pl.col("side").cast(pl.String).eq_missing(loser),
        pl.col("later_maximum") < pl.min_horizontal("before", _MAX_LOST_PERCENT),
    )
    is_decisive = not decisive_mistakes.is_empty()
    candidates = decisive_mistakes.with_columns(after="later_maximum") if is_decisive else mistakes
    return candidates.select(pl.col("ply").get((pl.col("before") - pl.col("after")).arg_max())).item(), is_decisive


def _convert_to_white_percents(plies: pl.DataFrame) -> tuple[FloatArray, FloatArray]:
    """Return White's win percentage before and after each of `plies`, which hold the mover's."""
    is_white = (plies["side"] == "white").to_numpy()
    before, after = (plies[name].cast(pl.Float64).to_numpy() for name in ("win_percent_before", "win_percent_after"))
    return np.where(is_white, before, 100 - before), np.where(is_white, after, 100 - after)

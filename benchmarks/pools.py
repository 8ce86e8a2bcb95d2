"""Score the shipped models by pool and rating band.

    python benchmarks/pools.py MODELS GAMES...

MODELS is a comma-separated subset of forecast,live,moves,strength. Each of GAMES is a pool, which must be absent from
the models' training games.
"""

import logging
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

import polars as pl
import timing

import halfmove
from halfmove.forecast.result import MODEL_LABEL
from halfmove.games.filters import is_studied
from halfmove.games.loading import open_games
from halfmove.games.player_games import scan_player_games
from halfmove.live.scoring import PRE_GAME_LABEL
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters
from halfmove.stats.metrics import Comparison

BANDS = {"all": (0, 9999), "under 1400": (0, 1400), "1400 to 1999": (1400, 2000), "2000 and up": (2000, 9999)}
MIN_GAMES = 150
MAX_GAMES_BY_MODEL = {"forecast": 200_000, "live": 4_000, "moves": 300, "strength": 1_000}
COLUMNS_BY_MODEL = {
    "forecast": ("Log loss", "Gain over the rating curve"),
    "live": ("Log loss", "Gain over the pre-game forecast"),
    "moves": ("Accuracy", "Bits per move"),
    "strength": ("Mean absolute error", "Coverage"),
}


def iter_band_predicates(path: str, max_games: int) -> Iterator[tuple[str, pl.Expr]]:
    """Yield each band of mean rating in `path`, with a predicate that samples about `max_games` of its games.

    The other games still count as history.
    """
    games = halfmove.load(path).select("white_elo", "black_elo", "plies", "white", "black", "date").collect()
    mean_rating = (pl.col("white_elo").cast(pl.Int32) + pl.col("black_elo")) / 2
    for name, (low, high) in BANDS.items():
        is_in_band = mean_rating.is_between(low, high, closed="left")
        count = games.select(is_in_band.sum()).item()
        if MIN_GAMES <= count <= len(games) * (1 if name == "all" else 0.9):
            yield name, is_in_band & (pl.struct("white", "black", "date").hash(0) % 1000 < 1000 * max_games / count)


def format_comparison(comparison: Comparison | None, baseline: str | None = None) -> list[str] | None:
    """Return the model's log loss in `comparison`, and its gain over `baseline` or else the first baseline.

    The result is None if `comparison` is None, which means that there were too few games.
    """
    if comparison is None:
        return None
    gain = comparison.gains[baseline or next(iter(comparison.gains))]
    return [f"{comparison.scores[MODEL_LABEL].log_loss.value:.3f}", timing.format_cell(gain, ".3f")]


def score_move_model(path: str, where: pl.Expr) -> list[str]:
    """Return the accuracy and the bits per move of the board model on the games of `path` that match `where`."""
    scores = halfmove.lm.score(path, model="board", where=where).scores
    assert scores
    return [timing.format_cell(scores.matched, ".1%"), timing.format_cell(scores.bits, ".2f")]


def score_strength_model(path: str, where: pl.Expr) -> list[str] | None:
    """Return the error and coverage of one-game rating estimates, on the games of `path` that match `where`.

    The result is None if fewer than MIN_GAMES players have exactly one such game.
    """
    games = open_games(path, where=where)
    sides = scan_player_games(games.history, "player", "rating", where=is_studied()).collect()
    true_ratings = sides.group_by("player").agg(pl.mean("rating"), count=pl.len()).filter(count=1)
    true_ratings = true_ratings.with_columns(games.players.gather(true_ratings["player"]).alias("player"))
    estimates = halfmove.rating.estimate(games).players.unnest("rating").join(true_ratings, on="player")
    if len(estimates) < MIN_GAMES:
        return None
    errors = (estimates["value"] - estimates["rating"]).abs().to_numpy()
    error = bootstrap_mean(errors, choose_clusters(estimates.select(game="player")))
    coverage = estimates.select(pl.col("rating").is_between("low", "high").mean()).item()
    return [timing.format_cell(error, ".0f"), f"{coverage:.0%}"]


SCORERS = {
    "forecast": lambda path, where: format_comparison(halfmove.forecast.score(path, where=where).comparison),
    "live": lambda path, where: format_comparison(halfmove.live.score(path, where=where).comparison, PRE_GAME_LABEL),
    "moves": score_move_model,
    "strength": score_strength_model,
}


def iter_table_rows(model: str, pool_paths: Mapping[str, str]) -> Iterator[list[str]]:
    """Yield the pool, the rating band and the scores of `model`, for each band of `pool_paths` with enough games."""
    for pool, path in pool_paths.items():
        for band, band_predicate in iter_band_predicates(path, MAX_GAMES_BY_MODEL[model]):
            if cells := SCORERS[model](path, band_predicate):
                yield [pool, band, *cells]


if __name__ == "__main__":
    logging.disable()
    for model_name in sys.argv[1].split(","):
        rows = iter_table_rows(model_name, {Path(path).name: path for path in sys.argv[2:]})
        timing.print_table(["Pool", "Ratings", *COLUMNS_BY_MODEL[model_name]], rows)

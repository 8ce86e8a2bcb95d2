"""Paired comparison of two forecasts of the same games."""

import polars as pl

from halfmove.forecast.custom_features import Frame
from halfmove.forecast.result import Compared, Scored
from halfmove.formats.schema import RESULTS, SIDES
from halfmove.games.frames import to_polars
from halfmove.games.predictions import PROBABILITY_COLUMNS
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.stats import metrics
from halfmove.stats.bootstrap import choose_clusters

FIRST_LABEL = "The first"
SECOND_LABEL = "The second"


def compare(a: Scored | Frame, b: Scored | Frame) -> Compared:
    """Estimate how much lower the log loss of `a` is than that of `b`, on the games that both cover.

    Args:
        a: A result of `score`, or a frame with `game`, `p_white`, `p_draw` and `p_black`.
        b: The forecast to compare with, in the same form. At least one of the two must have a `result` column.

    Returns:
        The mean reduction in log loss with its 95% interval, and the scores of both forecasts.

    Raises:
        HalfmoveError: If a column is missing, a game is repeated, or `a` and `b` describe different games.
        TooFewGamesError: If they share fewer than two finished games.

    Example:
        >>> scored = halfmove.forecast.score(games)
        >>> uniform = scored.predictions.with_columns(p_white=1 / 3, p_draw=1 / 3, p_black=1 / 3)
        >>> halfmove.forecast.compare(scored, uniform).gain.low > 0
        True
    """
    joined = _collect_predictions(a).join(_collect_predictions(b), on="game", suffix="_b", maintain_order="left")
    for column in (*SIDES, "result"):
        if f"{column}_b" in joined and (joined[column] != joined[f"{column}_b"]).any():
            raise HalfmoveError(
                f"`a` and `b` are of other games: column '{column}' differs. Score both on the same files."
            )
    if "result" not in joined:
        raise HalfmoveError("Neither forecast has the column `result`. Give what halfmove.forecast.score returned.")
    finished_games = joined.filter(
        pl.col("result").is_in(RESULTS), ~pl.col("estimated") if "estimated" in joined else True
    )
    if len(finished_games) < 2:
        raise TooFewGamesError(
            f"The two forecasts share {len(finished_games)} finished games. Score both on the same days."
        )
    first_probabilities, second_probabilities = (
        finished_games.select(column + suffix for column in PROBABILITY_COLUMNS).to_numpy() for suffix in ("", "_b")
    )
    outcomes = finished_games["result"].cast(pl.Enum(RESULTS)).to_physical().cast(pl.Int64).to_numpy()
    comparison = metrics.compare_forecasts(
        {FIRST_LABEL: first_probabilities, SECOND_LABEL: second_probabilities},
        outcomes,
        choose_clusters(finished_games),
    )
    return Compared(len(finished_games), comparison.gains[SECOND_LABEL], comparison)


def _collect_predictions(forecast: Scored | Frame) -> pl.DataFrame:
    """Return the predictions of `forecast` as a frame, after checking its columns and that `game` is unique."""
    frame = forecast.predictions if isinstance(forecast, Scored) else to_polars(forecast)
    if not isinstance(frame, pl.DataFrame | pl.LazyFrame) or {"game", *PROBABILITY_COLUMNS} - set(
        frame.collect_schema()
    ):
        raise HalfmoveError("A forecast needs game, p_white, p_draw and p_black. Give what forecast.score returned.")
    table = frame.lazy().cast({"game": pl.Int64}).collect()
    if table["game"].is_duplicated().any():
        raise HalfmoveError("A forecast has several rows for one game. Keep one.")
    return table

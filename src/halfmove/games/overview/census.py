"""Counts and histograms that summarize a collection of games."""

import datetime
from dataclasses import dataclass

import polars as pl

from halfmove.formats.schema import BLACK_WINS, DRAW, SIDES, WHITE_WINS
from halfmove.games.activity import count_games_by_player
from halfmove.games.collection import Games
from halfmove.games.filters import is_pending, is_provisional
from halfmove.games.openings import OPENING_COLUMNS, add_opening_names, extract_opening_family
from halfmove.render.result import Result
from halfmove.stats.intervals import compute_wilson_interval
from halfmove.stats.splits import Period, compute_period

TOP_OPENINGS = 10
MAX_PERIODS = 100
_MIN_PAIRINGS = 200
_MIN_VALUES = 3
_MAX_OPENING_SAMPLE_SIZE = 100_000  # games whose openings are looked up
_HISTORY_COLUMNS = ("date", "time", "outcome", "speed", "white_rating", "black_rating", "post_game", "estimated")
PERIODS = {  # Polars duration string: (name, length in days)
    "1s": ("second", 1 / 86_400),
    "1m": ("minute", 1 / 1440),
    "15m": ("quarter of an hour", 1 / 96),
    "1h": ("hour", 1 / 24),
    "1d": ("day", 1),
    "1w": ("week", 7),
    "1mo": ("month", 30.4),
    "1y": ("year", 365.25),
    "10y": ("decade", 3652.5),
}
BIN_WIDTHS = (1, 2, 5, 10, 20, 25, 50, 100, 200, 500)


@dataclass(frozen=True)
class Overview(Result):
    """A summary of the selected games. A frame is empty where the games lack its data.

    Attributes:
        period: The first and last date.
        players: The number of distinct players.
        simulated: Whether any game comes from the simulator.
        outcomes: The numbers of White wins, draws and Black wins.
        speeds: The columns `speed` and `games`.
        time_unit: The length of a row of `over_time`, such as "day".
        over_time: The columns `start`, `end` and `games`.
        rating_quartiles: The three quartiles of the ratings, over all sides.
        ratings: A histogram of ratings, with `start`, `end` and `count`.
        pairings: The number of `games` by band of `white_rating` and `black_rating`.
        opening_games: The number of games whose openings were named: all, or an evenly spaced sample.
        openings: The most frequent openings, with `opening`, `games`, `share`, `finished`, White's `score` from 0 to 1,
            and its interval from `low` to `high`.
        lengths: A histogram of game lengths in moves, with `start`, `end` and `count`.
        flaws: The number of games that were excluded or lack a field, by reason.
        post_game: The number of games whose source records post-game ratings.
        estimated: The number of games with an estimated pre-game rating.
        provisional: The number of games with a provisional rating.
    """

    period: Period
    players: int
    simulated: bool
    outcomes: list[int]  # White's wins, the draws and Black's wins
    speeds: pl.DataFrame  # speed, games
    time_unit: str  # as "day"
    over_time: pl.DataFrame  # start, end, games, for each such unit
    rating_quartiles: list[int]
    ratings: pl.DataFrame  # start, end, count
    pairings: pl.DataFrame  # white_rating, black_rating, games
    opening_games: int  # all of them, or an even sample
    openings: pl.DataFrame  # opening, games, share, finished, score (White's), low, high
    lengths: pl.DataFrame  # start, end, count, in moves
    flaws: dict[str, int]  # how many games were left out or lack something, by reason
    post_game: int  # games whose ratings are printed after the game
    estimated: int
    provisional: int


def compute_overview(games: Games) -> Overview:
    """Summarize the selected games.

    Args:
        games: The opened games.

    Returns:
        Counts and histograms of dates, results, speeds, ratings, openings and lengths.

    Raises:
        HalfmoveError: The selection of `games` is invalid, as with an ambiguous player name.

    Example:
        >>> from halfmove.games.loading import open_games
        >>> from halfmove.games.overview import compute_overview
        >>> sum(compute_overview(open_games(games)).outcomes)
        1500
    """
    pending_mask = games.history.select(pl.col("selected") & is_pending()).to_series()
    included_mask = games.history["selected"] & ~pending_mask
    included_games = games.history.select(_HISTORY_COLUMNS).filter(
        included_mask if included_mask.any() else pending_mask
    )
    pending_count = int(games.history["selected"].sum()) - len(included_games)
    unplayed_count = int(games.history["unplayed"].sum())
    played_games = games.scan().filter(~games.is_unplayed)
    ratings = _count_ratings(included_games)
    min_rating, max_rating = _compute_quantiles(ratings, 0.001, 0.999) or (0, 0)  # outliers would compress the charts
    rated_games = included_games.select("white_rating", "black_rating").filter(
        pl.all_horizontal(pl.all().is_between(min_rating, max_rating))
    )
    (time_unit, over_time) = _count_by_period(included_games)
    (opening_games, openings) = _count_openings(played_games, len(included_games))
    return Overview(
        period=compute_period(included_games["date"]),
        players=len(count_games_by_player(games.history, pl.col("selected"))),
        simulated=games.simulated,
        outcomes=[int((included_games["outcome"] == outcome).sum()) for outcome in (WHITE_WINS, DRAW, BLACK_WINS)],
        speeds=included_games["speed"].value_counts(name="games").sort("speed", nulls_last=True),
        time_unit=time_unit,
        over_time=over_time,
        rating_quartiles=_compute_quantiles(ratings, 0.25, 0.5, 0.75),
        ratings=_build_histogram(ratings.filter(pl.col("rating").is_between(min_rating, max_rating)), "rating", 45),
        pairings=_count_pairings(rated_games) if len(rated_games) >= _MIN_PAIRINGS else pl.DataFrame(),
        opening_games=opening_games,
        openings=openings,
        lengths=_build_histogram(_count_lengths(played_games), "moves", 80),
        flaws={
            "set aside as unreadable or unsupported": games.inputs.rejected_count,
            "left out as duplicated": games.table.duplicate_count,
            "left out as a bye or not played": unplayed_count,
            "outside the selection": len(games.history) - len(included_games) - unplayed_count - pending_count,
            "still to be played": pending_count,
            "without a result": included_games["outcome"].null_count(),
            "without a date": included_games["date"].null_count(),
        },
        post_game=int(included_games["post_game"].sum()),
        estimated=int(included_games["estimated"].sum()),
        provisional=games.history.select((is_provisional() & pl.col("selected")).sum()).item(),
    )


def _count_by_period(games: pl.DataFrame) -> tuple[str, pl.DataFrame]:
    """Return the name of a suitable period, and `start`, `end` and the number of `games` for each such period."""
    timestamps = games["date"].drop_nulls()
    if _compute_span_days(timestamps) < 4 and games["time"].n_unique() > timestamps.n_unique() + 1:
        timestamps = games["time"].drop_nulls()
    span_days = _compute_span_days(timestamps)
    min_period_days = 1 if timestamps.dtype == pl.Date else 0
    suitable_periods = (
        period for period, (_, days) in PERIODS.items() if days >= min_period_days and span_days / days <= MAX_PERIODS
    )
    period = next(suitable_periods, "10y")
    starts = timestamps.to_frame("start").lazy().group_by(pl.col("start").dt.truncate(period))
    counts = starts.len("games").sort("start").collect(engine="streaming")
    return PERIODS[period][0], counts.select("start", pl.col("start").dt.offset_by(period).alias("end"), "games")


def _count_ratings(games: pl.DataFrame) -> pl.DataFrame:
    """Return each `rating` in `games`, ascending, with the `count` of sides that had it."""
    ratings = pl.concat([games.lazy().select(rating=f"{side}_rating") for side in SIDES]).drop_nulls()
    return ratings.group_by("rating").agg(count=pl.len().cast(pl.Int64)).sort("rating").collect(engine="streaming")


def _compute_quantiles(ratings: pl.DataFrame, *probabilities: float) -> list[int]:
    """Return the quantiles at `probabilities` of `ratings` from `_count_ratings`, or [] if it is empty."""
    upper_tails = (
        ratings.filter(pl.col("count").cum_sum() >= probability * pl.sum("count")) for probability in probabilities
    )
    return [tail["rating"][0] for tail in upper_tails if len(tail)]


def _choose_bin_width(values: pl.Series, bin_count: int) -> int:
    """Return the smallest round width that covers `values` in about `bin_count` bins."""
    span = values.to_frame("value").select(pl.col("value").max().cast(pl.Int64) - pl.col("value").min()).item()
    return next((width for width in BIN_WIDTHS if span / width <= bin_count), span // bin_count + 1)


def _build_histogram(counts: pl.DataFrame, column: str, bin_count: int) -> pl.DataFrame:
    """Merge `counts` of the integer `column` into about `bin_count` bins, with `start`, `end` and `count`."""
    if len(counts) < _MIN_VALUES:
        return pl.DataFrame()
    width = _choose_bin_width(counts[column], bin_count)
    start = (pl.col(column).cast(pl.Int64) // width * width).alias("start")
    merged = counts.group_by(start).agg(pl.col("count").sum()).sort("start")
    return merged.select("start", (pl.col("start") + width).alias("end"), "count")


def _count_pairings(games: pl.DataFrame) -> pl.DataFrame:
    """Count `games`, which have both ratings, by band of `white_rating` and `black_rating`, including empty cells."""
    width = _choose_bin_width(pl.concat([games["white_rating"], games["black_rating"]]), 20)
    bands = pl.col("white_rating", "black_rating") // width * width
    counts = games.lazy().group_by(bands).len("games").collect(engine="streaming")
    white, black = (
        counts.select(pl.int_range(pl.min(side), pl.max(side) + 1, width, dtype=pl.Int16).alias(side))
        for side in games.columns
    )
    return white.join(black, how="cross").join(counts, games.columns, "left").fill_null(0).sort(games.columns)


def _count_lengths(games: pl.LazyFrame) -> pl.DataFrame:
    """Return the `count` of `games` for each number of `moves`, without the longest 0.1%."""
    moves = ((pl.col("plies").cast(pl.Int32) + 1) // 2).alias("moves")
    counts = games.filter(pl.col("plies") > 0).group_by(moves).len("count").sort("moves").collect(engine="streaming")
    return counts.filter(pl.col("count").cum_sum() - pl.col("count") < 0.999 * pl.col("count").sum())


def _count_openings(games: pl.LazyFrame, game_count: int) -> tuple[int, pl.DataFrame]:
    """Return the size of a sample of the `game_count` `games`, and the most frequent openings in it."""
    sample = games.filter(pl.col("row") % (1 + game_count // _MAX_OPENING_SAMPLE_SIZE) == 0).select(
        "result", *OPENING_COLUMNS
    )
    named_games = add_opening_names(sample.collect(engine="streaming")).with_columns(extract_opening_family())
    result = pl.col("result")
    points = (result == "1-0").sum() + (result == "1/2-1/2").sum() / 2
    counts = (
        named_games.drop_nulls("opening")
        .group_by("opening")
        .agg(games=pl.len(), finished=result.count(), points=points)
    )
    top = counts.with_columns(share=pl.col("games") / pl.col("games").sum())
    top = top.sort("games", "opening", descending=[True, False]).head(TOP_OPENINGS)
    finished = top["finished"].clip(1)
    low, high = compute_wilson_interval(top["points"].to_numpy(), finished.to_numpy())
    table = top.select("opening", "games", "share", "finished", score=top["points"] / finished, low=low, high=high)
    return len(named_games), table


def _compute_span_days(timestamps: pl.Series) -> float:
    """Return the number of days between the first and last of `timestamps`."""
    span = timestamps.to_frame("moment").select(pl.col("moment").max() - pl.col("moment").min()).item()
    return span / datetime.timedelta(days=1) if span else 0

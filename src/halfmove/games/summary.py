"""Summary counts of a set of games."""

import logging
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import NamedTuple, Self, Unpack

import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.loading import open_games_unchecked
from halfmove.games.result import Info
from halfmove.games.store import count_reasons
from halfmove.games.unfinished import format_unfinished_notice
from halfmove.runtime.options import Options, Source

_TOP_PLAYER_COUNT = 10
_MERGE_BATCH_SIZE = 50


class _Counts(NamedTuple):
    """Counts for some parts. Each frame but `totals` has the columns `value` and `len`."""

    totals: pl.DataFrame
    players: pl.DataFrame
    ratings: pl.DataFrame
    speeds: pl.DataFrame
    results: pl.DataFrame

    @classmethod
    def from_games(cls, labels: list[pl.Expr], is_unplayed: pl.Expr, pairings: pl.LazyFrame) -> Self:
        """Count the `pairings` for which `is_unplayed` is false, with players identified by `labels`."""
        games = pairings.filter(~is_unplayed)
        totals = games.select(
            games=pl.len(),
            first_date=pl.col("date").min(),
            last_date=pl.col("date").max(),
            with_moves=(pl.col("plies") > 0).sum(),
            with_clocks=pl.col("clocks").count(),
            with_evals=pl.col("evals_cp").count(),
        )
        totals = pl.concat([totals, pairings.select(unplayed=is_unplayed.sum())], how="horizontal")
        ratings = [pl.col(f"{side}_elo") for side in SIDES]
        values = [pl.concat([games.select(value=side) for side in sides]) for sides in (labels, ratings)]
        values += [games.select(value=pl.col(column).fill_null("unknown")) for column in ("speed", "result")]
        value_counts = [frame.drop_nulls().group_by("value").agg(pl.len().cast(pl.Int64)) for frame in values]
        return cls(*pl.collect_all([totals, *value_counts]))

    @classmethod
    def merge(cls, parts: Sequence[_Counts]) -> Self:
        """Return the sum of the counts in `parts`."""
        totals, *value_counts = map(pl.concat, zip(*parts, strict=True))
        dates = pl.min("first_date"), pl.max("last_date")
        sums = totals.select(*dates, pl.exclude("first_date", "last_date").sum()).select(totals.columns)
        return cls(sums, *(frame.group_by("value").sum() for frame in value_counts))


def info(games: Source, **options: Unpack[Options]) -> Info:
    """Count the selected games, their players, speeds and results, and the games that were excluded.

    Args:
        games: A file, directory, store, download source or frame, or a list of paths. A store may be unfinished.
        **options: Selection and reading options, such as `player`, `speed` and `since`.

    Returns:
        The counts, the date range and the median rating.

    Raises:
        HalfmoveError: The input cannot be read, or an option is invalid.

    Example:
        >>> summary = halfmove.info(games)
        >>> summary.games, summary.players
        (1500, 12)
    """
    collection = open_games_unchecked(games, **options)
    for notice in filter(None, map(format_unfinished_notice, collection.inputs.stores)):
        logging.getLogger("halfmove").warning(notice)
    sources = [source for store in collection.inputs.stores for source in store.manifest.sources]
    identities = collection.identities
    count_part = partial(_Counts.from_games, [identities.get_label(side) for side in SIDES], collection.is_unplayed)
    counts = count_part(collection.table.all_games.clear())
    part_counts = collection.workers.map(count_part, collection.iter_selected_parts())
    while batch := list(islice(part_counts, _MERGE_BATCH_SIZE)):
        counts = _Counts.merge([counts, *batch])
    player_counts = counts.players.join(identities.labels.drop_nulls(), left_on="value", right_on="label")
    player_counts = player_counts.group_by("player").agg(pl.sum("len"))
    player_counts = player_counts.select("len", value=identities.names.gather(player_counts["player"]))
    players, speeds, results = (
        values.select("value", "len").sort("len", "value", descending=[True, False])
        for values in (player_counts, counts.speeds, counts.results)
    )
    ratings = counts.ratings.sort("value")
    upper_half = ratings.filter(2 * pl.col("len").cum_sum() >= pl.col("len").sum())
    reasons = count_reasons(sources)
    return Info(
        **counts.totals.row(0, named=True),
        players=len(players),
        median_rating=upper_half["value"][0] if len(upper_half) else None,
        speeds=dict(speeds.rows()),
        results=dict(results.rows()),
        most_active=dict(players.head(_TOP_PLAYER_COUNT).rows()),
        duplicates=collection.table.duplicate_count,
        rejected=reasons.total(),
        reasons=dict(reasons.most_common()),
        sources=tuple(source.name for source in sources),
        unfinished_sources=tuple(source.name for source in sources if not source.complete),
        simulated=collection.simulated,
    )

"""Record linkage: the games that two sources have in common, even where they name the players differently.

In a tournament, a player's card (the colour and result of every round) is close to a fingerprint. A game is known by
its round and its two players' cards, so no name and no rating is needed, and no player's identity is given out.
"""

import datetime
from collections.abc import Iterator
from itertools import chain, pairwise

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.identity import normalize_name
from halfmove.runtime.arrays import BoolArray, IntArray

MAX_DAYS_APART = 1  # sources date an evening's games in different time zones
MIN_EVENT_MATCH_SHARE = 0.9  # this share of both events' games must match, which rules out coincidence
MIN_EVENT_GAMES = 20
MATCH_BATCH_GAMES = 250_000
_EVENT_DAY = ("event", "date")
_CARD_COLUMNS = ("row", *_EVENT_DAY, "round", "outcome", *SIDES)


def match_shared_games(first: Games, second: Games) -> pl.DataFrame:
    """Return the games common to both sources, as `row` in `first` and `other` in `second`.

    A game with more than one match is excluded.
    """
    card_matches = (_match_by_cards(*games) for games in _iter_date_batches(first.history, second.history))
    name_hashes = [pl.select(normalize_name(pl.lit(games.players)).hash()).to_series() for games in (first, second)]
    name_matches = (_match_by_names(games, name_hashes) for games in _iter_time_batches(first.history, second.history))
    pair_key = pl.col("row").cast(pl.UInt64) * 2**32 + pl.col("other")
    keys = [pairs.select(pair_key).to_series() for pairs in chain(card_matches, name_matches)]
    unique_keys = pl.concat([pl.Series(dtype=pl.UInt64), *keys]).sort().unique()
    first_rows = (unique_keys // 2**32).cast(pl.UInt32).to_numpy()
    second_rows = (unique_keys % 2**32).cast(pl.UInt32).to_numpy()
    return pl.DataFrame({"row": first_rows, "other": second_rows}).filter(
        _is_unique(first_rows) & _is_unique(second_rows)
    )


def _is_unique(rows: IntArray) -> BoolArray:
    """Return a mask of the `rows` that occur exactly once."""
    sorted_rows = np.sort(rows)
    return ~np.isin(rows, sorted_rows[1:][sorted_rows[1:] == sorted_rows[:-1]])


def _iter_date_batches(first: pl.DataFrame, second: pl.DataFrame) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    """Yield batches of days from the history `first`, each with the games of `second` within MAX_DAYS_APART.

    Only games with a round are included.
    """
    first_games, second_games = (games.lazy().select(_CARD_COLUMNS).drop_nulls() for games in (first, second))
    days = first_games.group_by("date").len().sort("date").collect(engine="streaming")
    batches = days.group_by(pl.col("len").cum_sum() // MATCH_BATCH_GAMES).agg(start=pl.min("date"), end=pl.max("date"))
    margin = datetime.timedelta(days=MAX_DAYS_APART)
    for start, end in batches.select("start", "end").rows():
        in_batch = pl.col("date").is_between(start, end)
        near_batch = pl.col("date").is_between(pl.lit(start) - margin, pl.lit(end) + margin)
        yield (
            first_games.filter(in_batch).collect(engine="streaming"),
            second_games.filter(near_batch).collect(engine="streaming"),
        )


def _iter_time_batches(*histories: pl.DataFrame) -> Iterator[list[pl.DataFrame]]:
    """Yield a slice of each of `histories` at a time, all split at the same start times."""
    times = [history["time"].head(history["time"].count()) for history in histories]  # the undated are last
    split_times = pl.concat([history_times.gather_every(MATCH_BATCH_GAMES) for history_times in times]).unique().sort()
    bounds = [pairwise([*history_times.search_sorted(split_times), len(history_times)]) for history_times in times]
    for batch_bounds in zip(*bounds, strict=True):
        yield [history[start:end] for history, (start, end) in zip(histories, batch_bounds, strict=True)]


def _match_by_cards(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Return the row pairs of `first` and `second` that match by tournament cards, in events that match overall."""
    is_near_date = (pl.col("date") - pl.col("date_right")).dt.total_days().abs() <= MAX_DAYS_APART
    pairs = _compute_card_keys(first).join(_compute_card_keys(second), on="key").filter(is_near_date)
    match_count = pl.len().over(*_EVENT_DAY, "event_right", "date_right")
    event_size = pl.max_horizontal("size", "size_right")
    return pairs.filter(match_count >= MIN_EVENT_MATCH_SHARE * event_size, event_size >= MIN_EVENT_GAMES).select(
        "row", other="row_right"
    )


def _compute_card_keys(games: pl.DataFrame) -> pl.DataFrame:
    """Key each of `games` by its round, outcome and both players' cards. Drop keys repeated within an event."""
    sides = pl.concat(
        games.select(
            *_EVENT_DAY, player=side, line=(pl.col("round").cast(pl.Int64) * 2 + colour) * 3 + pl.col("outcome")
        )
        for colour, side in enumerate(SIDES)
    )
    # A sum is independent of order, and 32 bits of each hash cannot overflow it.
    cards = sides.group_by(*_EVENT_DAY, "player").agg(card=(pl.col("line").hash() % 2**32).sum())
    for side in SIDES:
        games = games.join(cards.rename({"player": side, "card": f"{side}_card"}), on=[*_EVENT_DAY, side])
    key = pl.struct("round", "outcome", "white_card", "black_card").hash()
    keyed_games = games.select("row", *_EVENT_DAY, key=key, size=pl.len().over(_EVENT_DAY))
    return keyed_games.filter(pl.len().over(*_EVENT_DAY, "key") == 1)


def _match_by_names(games: list[pl.DataFrame], name_hashes: list[pl.Series]) -> pl.DataFrame:
    """Return the row pairs of the two frames in `games` with equal time, round, outcome and `name_hashes`."""
    first, second = map(_compute_name_keys, games, name_hashes, strict=True)
    return first.join(second, on="key").select("row", other="row_right")


def _compute_name_keys(games: pl.DataFrame, name_hashes: pl.Series) -> pl.DataFrame:
    """Key each of `games` by its time, round, outcome and players' `name_hashes`. Drop repeated keys."""
    complete_games = games.select("row", "time", "round", "outcome", *SIDES).drop_nulls(["outcome", *SIDES])
    key = pl.struct(
        "time", "round", "outcome", *(name_hashes.gather(complete_games[side]).alias(side) for side in SIDES)
    ).hash()
    return complete_games.select("row", key=key).filter(pl.col("key").is_unique())

"""Game counts and samples by player, computed in batches because a monthly dump is too large to copy."""

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.arrays import count_player_ids

_BATCH_GAME_COUNT = 8_000_000
_MIN_OWNER_SHARE = 0.9  # of the games, in one player's export


def count_games_by_player(history: pl.DataFrame, where: pl.Expr | bool = True) -> pl.DataFrame:
    """Return `player` and `games`, sorted by id, for each player of the games in `history` that satisfy `where`."""
    counts = np.zeros(count_player_ids(history), np.int64)  # seven times as fast as grouping `player_games`
    for batch in history.iter_slices(_BATCH_GAME_COUNT):
        for players in batch.lazy().filter(where).select(SIDES).collect():
            counts += np.bincount(players.drop_nulls().to_numpy(), minlength=len(counts))
    return pl.DataFrame({"games": counts}).with_row_index("player").filter(pl.col("games") > 0)


def count_without_history(history: pl.DataFrame) -> int:
    """Count the selected games of `history` in which a player has no earlier game, selected or not.

    An unnamed player never has an earlier game.
    """
    first_game_indices = np.full(count_player_ids(history), len(history), np.uint32)
    for batch in history.select(SIDES).with_row_index("order").iter_slices(_BATCH_GAME_COUNT):
        for side in SIDES:
            named_sides = batch.select(side, "order").drop_nulls()
            np.minimum.at(first_game_indices, named_sides[side].to_numpy(), named_sides["order"].to_numpy())
    has_unnamed_player = history.select(pl.any_horizontal(pl.col(SIDES).is_null())).to_series()
    return int(
        (
            has_unnamed_player.scatter(np.unique(first_game_indices[first_game_indices < len(history)]), True)
            & history["selected"]
        ).sum()
    )


def find_owner(history: pl.DataFrame, where: pl.Expr | bool | None = None) -> int | None:
    """Return the id of the only player in at least 90% of the games of `history` that satisfy `where`, or None.

    If `where` is None, the selected games are tried first, then all games.
    """
    if where is None:
        owner = find_owner(history, pl.col("selected"))
        return find_owner(history, True) if owner is None else owner
    game_count = history.lazy().filter(where).select(pl.len()).collect().item()
    owners = count_games_by_player(history, where).filter(pl.col("games") >= _MIN_OWNER_SHARE * game_count)
    return int(owners["player"][0]) if len(owners) == 1 else None


def sample_players(game_counts: pl.DataFrame, max_game_count: int, seed: int) -> pl.Series:
    """Return random player ids, at least one, whose games total at most `max_game_count`.

    `game_counts` comes from `count_games_by_player`, and `seed` determines the sample.
    """
    shuffled = game_counts[np.random.default_rng(seed).permutation(len(game_counts))]
    return shuffled["player"].head(max(1, int((shuffled["games"].cum_sum() <= max_game_count).sum())))


def sample_by_player(history: pl.DataFrame, max_game_count: int, seed: int) -> pl.DataFrame:
    """Return at most `max_game_count` games of `history`: all games of players sampled with `seed`.

    Sampling games instead would leave gaps in careers. The ids of players outside the sample become null.
    """
    if len(history) <= max_game_count:
        return history
    game_counts = count_games_by_player(history)
    if not history["selected"].all():  # a narrow selection from a large store keeps all of its own players
        game_counts = game_counts.join(
            count_games_by_player(history, pl.col("selected")), on="player", how="semi", maintain_order="left"
        )
    sampled_masks = [pl.col(side).is_in(sample_players(game_counts, max_game_count, seed).implode()) for side in SIDES]
    games = history.filter(pl.any_horizontal(sampled_masks)).tail(max_game_count)
    return games.with_columns(
        pl.when(is_sampled).then(side).alias(side) for is_sampled, side in zip(sampled_masks, SIDES, strict=True)
    )

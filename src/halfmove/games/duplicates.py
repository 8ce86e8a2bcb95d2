"""Hashes of names and duplicate keys of games, both stable across releases."""

import numpy as np
import polars as pl

from halfmove.board.bits import mix_hash
from halfmove.formats.sites import fill_game_id
from halfmove.runtime.arrays import Array, IntArray, flatten_lists, flatten_strings
from halfmove.runtime.jit import kernel

DUPLICATE_KEY = "duplicate_key"
_SEPARATOR = "\x1f"


def hash_texts(texts: pl.Series) -> IntArray:
    """Return a stable signed 64-bit hash of each of `texts`."""
    hashes = np.zeros(len(texts), np.int64)
    _update_hashes(*flatten_strings(texts), hashes)
    return hashes


def compute_duplicate_keys(games: pl.DataFrame) -> pl.Series:
    """Return a key for each of `games` that is equal for two copies of a game.

    The key is null for a game with no id and no moves, since a repeated row may be a real rematch.
    """

    def join_fields(*parts: pl.Expr) -> pl.Expr:
        return pl.concat_str([part.cast(pl.String).fill_null("") for part in parts], separator=_SEPARATOR)

    game_id = pl.col("game_id")
    players = (pl.col("white"), pl.col("black"))
    identity = game_id
    missing_id_mask = games["game_id"].is_null()
    if games["game_id"].str.contains("^[0-9]+$").any():  # a bare number may only count the rows of one file
        identity = pl.when(game_id.str.contains("^[0-9]+$")).then(join_fields(game_id, *players)).otherwise(game_id)
    if missing_id_mask.any():
        timestamps = pl.col("date", "started_at", "ended_at").to_physical()
        identity = pl.coalesce(identity, join_fields(pl.col("event"), pl.col("round"), timestamps, *players))
    keys = hash_texts(games.select(identity).to_series())
    if missing_id_mask.any():
        keys_with_moves = keys.copy()
        _update_hashes(*flatten_lists(games["moves"]), keys_with_moves)
        keys = np.where(missing_id_mask.to_numpy(), keys_with_moves, keys)
    is_identifiable = game_id.is_not_null() | (pl.col("plies") > 0)
    return games.select(pl.when(is_identifiable).then(pl.Series(keys)).alias(DUPLICATE_KEY)).to_series()


def read_duplicate_keys(stored: pl.LazyFrame) -> pl.Series:
    """Return the key of each of the `stored` games, recomputed where `fill_game_id` supplies the id."""
    keys = stored.select(DUPLICATE_KEY).collect().to_series()
    without_id = stored.with_row_index().filter(pl.col("game_id").is_null())
    filled = without_id.select("index", fill_game_id(), "white", "black").drop_nulls("game_id").collect()
    if filled.is_empty():
        return keys
    return keys.scatter(filled["index"], compute_duplicate_keys(filled.with_columns(plies=0)))


def find_duplicate_rows(keys: pl.Series) -> pl.Series:
    """Return the indices of the non-null `keys` that also occur at an earlier index."""
    sorted_keys = np.sort(keys.drop_nulls().to_numpy())
    repeated_keys = pl.Series(np.unique(sorted_keys[1:][sorted_keys[1:] == sorted_keys[:-1]]), dtype=pl.Int64)
    copies = keys.to_frame("key").with_row_index("row").filter(pl.col("key").is_in(repeated_keys.implode()))
    return copies.filter(~pl.col("key").is_first_distinct())["row"]


@kernel
def _update_hashes(values: Array, offsets: IntArray, hashes: IntArray) -> None:
    """Mix `values[offsets[row] : offsets[row + 1]]` into `hashes[row]` for every row, in place."""
    for row in range(len(hashes)):
        for offset in range(offsets[row], offsets[row + 1]):
            hashes[row] = mix_hash(hashes[row], values[offset])

"""Deciding whether one file is a revision of another, and which of their rows are the same game.

A row with no id and no moves cannot be told from a rematch on its own, so the evidence is the overlap of whole files.
Rows match one to one: a row that occurs twice in the earlier file and three times in the later adds one game.

Each frame here has `row` (the index in the store), `offset` (the index in its file), DUPLICATE_KEY, FIELDS, and
`opponents`, which is the same for both assignments of colours.
"""

import polars as pl

from halfmove.games.duplicates import DUPLICATE_KEY

# What identifies a game. The order is that in which a difference in one field is tried as a correction.
FIELDS = ("result", "white", "black", "moves", "round", "event", "started_at", "ended_at", "game_id", "date")

# The minimum share of the earlier file's rows that must recur. Rematches repeat about half of the results by chance.
_MIN_OVERLAP = 0.8
_MIN_OVERLAP_SAME_NAME_OR_LONGER = 2 / 3
_MIN_OVERLAP_CONFIRMED_BY_DATES = 0.5


def is_revision(old_games: pl.DataFrame, new_games: pl.DataFrame, *, has_same_name: bool) -> bool:
    """Return whether enough rows of `old_games` recur in `new_games`, counting only dates that both have.

    The threshold is lower if `has_same_name` is true.
    """
    fields = _list_shared_fields(old_games, new_games)
    is_longer = len(new_games) > len(old_games)
    if "date" in fields:
        old_games = old_games.join(new_games, on="date", how="semi", nulls_equal=True)
        new_games = new_games.join(old_games, on="date", how="semi", nulls_equal=True)
    matched = old_games.join(_pair_rows(old_games, new_games, fields), on="row", how="semi")
    if len(matched) < (1 if has_same_name else 2):
        return False
    date_count = matched["date"].drop_nulls().n_unique() if "date" in fields else 0
    if date_count >= 2:
        return len(matched) >= _MIN_OVERLAP_CONFIRMED_BY_DATES * min(len(old_games), len(new_games))
    if has_same_name and date_count:
        return len(matched) >= _MIN_OVERLAP_CONFIRMED_BY_DATES * len(old_games)
    min_overlap = _MIN_OVERLAP_SAME_NAME_OR_LONGER if has_same_name or is_longer else _MIN_OVERLAP
    return len(matched) >= min_overlap * len(old_games)


def match_rows(old_games: pl.DataFrame, new_games: pl.DataFrame, *, allow_corrections: bool) -> pl.DataFrame:
    """Return `row` and `later_row` for each game that is in both frames.

    Args:
        old_games: The games of the files that `new_games` revises.
        new_games: The games of the revision.
        allow_corrections: Whether a row that has disappeared matches a new row that differs from it in one field.
    """
    fields = _list_shared_fields(old_games, new_games)
    pairs = _pair_rows(old_games, new_games, [*fields, "offset"])

    def extend_pairs(candidates: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
        unmatched_old = candidates.join(pairs, on="row", how="anti", maintain_order="left")
        unmatched_new = new_games.join(pairs, left_on="row", right_on="later_row", how="anti", maintain_order="left")
        return pl.concat([pairs, _pair_rows(unmatched_old, unmatched_new, columns)])

    pairs = extend_pairs(old_games, fields)
    pairs = extend_pairs(old_games.drop_nulls(DUPLICATE_KEY), [DUPLICATE_KEY])
    if not allow_corrections or pairs.is_empty():
        return pairs
    # A file of only the latest games drops its oldest rows. Those are not corrected by a new game of the same players.
    is_in_date_range = pl.col("date").is_between(pl.lit(new_games["date"].min()), pl.lit(new_games["date"].max()))
    is_between_matches = pl.col("row").is_between(pl.lit(pairs["row"].min()), pl.lit(pairs["row"].max()))
    covered = old_games.filter(is_between_matches | is_in_date_range if "date" in fields else is_between_matches)
    reduced_fields = [[field for field in fields if field != changed] for changed in fields]
    reduced_fields.append([field for field in fields if field not in ("white", "black", "result")] + ["opponents"])
    for columns in reduced_fields:
        pairs = extend_pairs(old_games, [*columns, "offset"])
    for columns in reduced_fields:
        pairs = extend_pairs(covered, columns)
    return pairs


def _list_shared_fields(old_games: pl.DataFrame, new_games: pl.DataFrame) -> list[str]:
    """Return the FIELDS with a value in `old_games` and `new_games`. A revision may add or remove a column."""
    return [field for field in FIELDS if old_games[field].count() and new_games[field].count()]


def _pair_rows(old_games: pl.DataFrame, new_games: pl.DataFrame, columns: list[str]) -> pl.DataFrame:
    """Pair the n-th rows of `old_games` and `new_games` among those that are equal in `columns`."""
    occurrence = pl.col("row").cum_count().over(columns or pl.lit(0)).alias("occurrence")
    left = old_games.select("row", *columns, occurrence)
    right = new_games.select(pl.col("row").alias("later_row"), *columns, occurrence)
    return left.join(right, on=[*columns, "occurrence"], nulls_equal=True).select("row", "later_row")

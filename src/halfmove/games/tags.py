"""Reading the tags that have no column of their own."""

from collections.abc import Collection

import polars as pl


def collect_tag_names(games: pl.LazyFrame) -> frozenset[str]:
    """Return the names of all tags in `games`, so that a search for an absent tag can be skipped."""
    names = games.select(pl.col("tags").explode(empty_as_null=False).struct.field("name")).drop_nulls().unique()
    return frozenset(names.collect(engine="streaming").to_series())


def get_tag_value(name: str, tag_names: Collection[str]) -> pl.Expr:
    """Return an expression for the value of the tag `name`, matched case-insensitively among `tag_names`."""
    matching_names = [tag_name for tag_name in tag_names if tag_name.lower() == name.lower()]
    if not matching_names:
        return pl.lit(None, pl.String)
    matching_tags = pl.col("tags").list.filter(pl.element().struct.field("name").is_in(matching_names))
    return matching_tags.list.first().struct.field("value")

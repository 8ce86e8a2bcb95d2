"""One player's share of the games that ingest rejected, which a store keeps only as their source text."""

import glob
from collections import Counter

import polars as pl

from halfmove.personal.record import PlayerRecord

_SCHEMA = {"reason": pl.String, "text": pl.String}


def count_rejected_games(record: PlayerRecord) -> Counter[str]:
    """Return the number of rejected games that name `record.player` as White or Black, by reason."""
    paths = [store.rejected_file for store in record.games.inputs.stores if store.manifest.rejected_bytes]
    if not paths:
        return Counter()
    spellings = record.games.identities.spellings.filter(player=record.player)["name"].drop_nulls().unique()
    rejected = pl.scan_ndjson([glob.escape(str(path)) for path in paths], schema=_SCHEMA)
    reasons = rejected.filter(pl.col("text").str.contains(_build_pattern(spellings))).select("reason").collect()
    return Counter(reasons.to_series())


def _build_pattern(spellings: pl.Series) -> str:
    """Return a regular expression for one of `spellings` as a whole PGN tag, JSON value or table cell."""
    name = f"(?:{'|'.join(spellings.str.escape_regex())})"
    pgn_tag = rf'\[\s*(?:white|black)\s*\\?"\s*{name}\s*\\?"'
    json_value = rf'"(?:name|username|white|black)"\s*:\s*"{name}"'
    table_cell = rf'\A(?:[^\[{{\n][^\n]*?[,;|\t])? *"?{name}"? *(?:[,;|\t\r\n]|\z)'
    return f"(?i){pgn_tag}|{json_value}|{table_cell}"

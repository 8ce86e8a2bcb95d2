"""Games as text for a tokenizer: a bounded sample, however many there are."""

import polars as pl

from halfmove.formats.export import HAS_MOVES_FROM_START, MOVETEXT_COLUMNS, iter_with_movetext
from halfmove.games.collection import Games
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.splits import sample_rows


def sample_movetext(games: Games, max_games: int, seed: int) -> pl.DataFrame:
    """Sample at most `max_games` of `games` with `seed`, as text (`1.e4 e5 2.Nf3 1-0`), plies and date."""
    rows = games.scan().filter(HAS_MOVES_FROM_START).select("row").collect().to_series()
    if rows.is_empty():
        raise TooFewGamesError(
            f"No selected game in {games.label} has moves from the usual position. Choose other games."
        )
    batches = games.table.iter_row_batches(
        pl.Series(sample_rows(rows.to_numpy(), seed, max_games)), [*MOVETEXT_COLUMNS, "plies", "date"]
    )
    return pl.concat(chunk.select("text", "plies", "date") for batch in batches for chunk in iter_with_movetext(batch))

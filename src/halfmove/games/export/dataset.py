"""A data set for language models: Parquet files split by time and a card, in a directory that `datasets` loads."""

import logging
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import xxhash

from halfmove.formats.export import HAS_MOVES_FROM_START, MOVETEXT_COLUMNS, iter_with_movetext
from halfmove.formats.schema import BLACK_WINS, DRAW, GAME, SIDES, WHITE_WINS
from halfmove.games.collection import Games
from halfmove.games.filters import compute_history_indices
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.atomic_writes import write_directory_atomically
from halfmove.runtime.directories import is_within, list_directory
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.text import escape_control_characters, format_count
from halfmove.stats.splits import split_by_time

CARD_FILE_NAME = "README.md"
SPLIT_FILE_NAMES = {split: f"{split}.parquet" for split in ("train", "validation", "test")}
_CARD_TEMPLATE = """\
---
pretty_name: Chess games as movetext
task_categories:
- text-generation
tags:
- chess
- pgn
configs:
- config_name: default
  data_files:
{files}
---

# Chess games as movetext

{games} from `{source}`. Every move was replayed and is in canonical SAN. No two games have the same moves, within a
split or across splits. The splits are by time: `test` has the latest games, and any with no date.

| Split | Games | Plies | Plies a game | Dates | White wins | Draws | Black wins | Median rating |
|---|--:|--:|--:|---|--:|--:|--:|--:|
{rows}

{left_out}

| Column | Holds |
|---|---|
| `text` | The moves and the result, as in `1.e4 e5 2.Nf3 1-0`. An unknown result is `*` |
| `result` | `1-0`, `1/2-1/2`, `0-1` or null |
| `plies` | The number of moves, of both sides together |
| `date` | The day of the game, or null |
| `white_rating`, `black_rating` | Before the game, on the source's own scale. Null if unknown or only estimated |

The games keep the licence of their source.

"""
# enough for a game in each split
_SPLIT_FRACTIONS = (0.9, 0.95)
_MIN_GAME_COUNT = 20
_SORT_BATCH_SIZE = 4_000_000
_RATING_COLUMNS = [f"{side}_rating" for side in SIDES]
_SCHEMA = pl.Schema(
    {"text": pl.String(), **{name: GAME[name] for name in ("result", "plies", "date")}}
    | dict.fromkeys(_RATING_COLUMNS, GAME["white_elo"])
)
_log = logging.getLogger("halfmove")


def format_card(games: pl.LazyFrame, count: int, source: str, excluded_counts: dict[str, int]) -> str:
    """Return the data set card as Markdown, ending with its checksum.

    Args:
        games: The games, with `split`, `date`, `plies`, `outcome` and the ratings.
        count: The number of games in the data set.
        source: The name of the input.
        excluded_counts: The number of excluded games for each reason.
    """
    rows = [_format_split_row(split, games.filter(pl.col("split") == split)) for split in SPLIT_FILE_NAMES]
    text = _CARD_TEMPLATE.format(
        files="\n".join(f"  - split: {split}\n    path: {name}" for split, name in SPLIT_FILE_NAMES.items()),
        games=format_count(count, "game"),
        source=escape_control_characters(source).replace("`", "'"),
        rows="\n".join([*rows, _format_split_row("all", games.drop_nulls("split"))]),
        left_out=f"Left out: {'; '.join(f'{count:,} {reason}' for reason, count in excluded_counts.items())}.",
    )
    return text + _format_checksum(text.encode())


def is_unedited_card(path: Path) -> bool:
    """Return whether `path` is a card that halfmove wrote and whose checksum still matches."""
    content = path.read_bytes() if path.is_file() else b""
    text = content[: -len(_format_checksum(b""))]
    return content == text + _format_checksum(text).encode()


def _format_checksum(text: bytes) -> str:
    """Return the Markdown comment that holds the checksum of `text`."""
    return f"<!-- Written by halfmove: {xxhash.xxh3_64_hexdigest(text)} -->\n"


def _format_split_row(name: str, games: pl.LazyFrame) -> str:
    """Return the row of the card's table that summarizes `games` under the label `name`."""
    dates = pl.min("date").alias("first"), pl.max("date").alias("last")
    outcomes = ((pl.col("outcome") == outcome).sum().alias(str(outcome)) for outcome in (WHITE_WINS, DRAW, BLACK_WINS))
    totals = games.select(pl.len(), pl.col("plies").cast(pl.Int64).sum(), *dates, *outcomes)
    game_count, plies, first_date, last_date, *result_counts = totals.collect(engine="streaming").row(0)
    ratings = pl.concat([games.select(rating=side) for side in _RATING_COLUMNS])
    median = ratings.select(pl.median("rating")).collect(engine="streaming").item()
    cells = [
        name,
        f"{game_count:,}",
        f"{plies:,}",
        f"{plies / game_count:.1f}",
        f"{first_date} to {last_date}" if first_date else "unknown",
        *(f"{result_count / game_count:.1%}" for result_count in result_counts),
        "unknown" if median is None else f"{median:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def check_dataset_directory(directory: Path) -> None:
    """Raise HalfmoveError unless `directory` is absent, empty or an unedited halfmove data set."""
    if not directory.exists():
        return
    if directory.is_dir():
        entries = list_directory(directory)
        has_only_dataset_files = all(
            path.name in (CARD_FILE_NAME, *SPLIT_FILE_NAMES.values()) and path.is_file() for path in entries
        )
        if not entries or (has_only_dataset_files and is_unedited_card(directory / CARD_FILE_NAME)):
            return
    raise HalfmoveError(f"{directory} holds something other than an unedited halfmove data set. Name a new folder.")


def save_dataset(games: Games, output: Path) -> int:
    """Write `games` as a data set in the directory `output`, atomically, and return the number written."""
    directory = output.resolve()
    if any(is_within(path, directory) for path in games.inputs.paths):
        raise HalfmoveError(f"Writing {output} would overwrite the games. Name another folder.")
    history_indices = compute_history_indices(games.history)
    splits, excluded_counts = _assign_splits(games, history_indices)
    exact_ratings = pl.when(~pl.col("estimated")).then(pl.col(_RATING_COLUMNS))
    metadata = games.history.select("date", "plies", "outcome", exact_ratings, splits)
    with write_directory_atomically(directory) as temporary_directory:
        _write_splits(games, metadata, history_indices, temporary_directory)
        (temporary_directory / CARD_FILE_NAME).write_bytes(
            format_card(metadata.lazy(), splits.count(), games.card_label, excluded_counts).encode()
        )
        check_dataset_directory(output)  # The directory may have changed during the write.
    for reason, count in excluded_counts.items():
        if count:
            _log.warning(f"Left out {format_count(count, 'game')} {reason}.")
    return splits.count()


def _assign_splits(games: Games, history_indices: IntArray) -> tuple[pl.Series, dict[str, int]]:
    """Return the `split` of each game in the history of `games`, and the number excluded for each reason.

    Only the earliest game with each move sequence has a split. `history_indices` maps `row` to the history.
    """
    # 0 marks an unusable game.
    move_hashes = np.zeros(len(games.history), np.uint64)
    selected_count = 0
    for batch in games.iter_batches(["moves", "fen", "plies"]):
        batch_hashes = batch.select(pl.when(HAS_MOVES_FROM_START).then(pl.col("moves").hash()).fill_null(0)).to_series()
        move_hashes[history_indices[batch["row"].to_numpy()]] = batch_hashes.to_numpy()
        selected_count += len(batch)
    unique_indices = _find_first_occurrences(move_hashes)
    usable_count = int(np.count_nonzero(move_hashes))
    if len(unique_indices) < _MIN_GAME_COUNT:
        raise TooFewGamesError(
            f"A data set needs {_MIN_GAME_COUNT} different games with moves, and {len(unique_indices)} were "
            "selected. Give more."
        )
    split_indices = np.full(len(move_hashes), len(SPLIT_FILE_NAMES), np.uint8)
    for split_index, rows in enumerate(split_by_time(games.history, unique_indices, *_SPLIT_FRACTIONS)):
        split_indices[rows] = split_index
    excluded_counts = {
        "with no moves or from a set-up position": selected_count - usable_count,
        "with the same moves as an earlier game": usable_count - len(unique_indices),
    }
    return pl.Series("split", [*SPLIT_FILE_NAMES, None], pl.Enum(list(SPLIT_FILE_NAMES))).gather(
        split_indices
    ), excluded_counts


def _find_first_occurrences(move_hashes: IntArray) -> IntArray:
    """Return the ascending indices at which each non-zero value of `move_hashes` first occurs."""
    is_first = np.zeros(len(move_hashes), np.bool_)
    bucket_count = 1 + len(move_hashes) // _SORT_BATCH_SIZE
    buckets = np.remainder(move_hashes, bucket_count, out=np.empty(len(move_hashes), np.uint16), casting="unsafe")
    for bucket in range(bucket_count):
        bucket_indices = np.flatnonzero(buckets == bucket)
        is_first[bucket_indices[np.unique(move_hashes[bucket_indices], return_index=True)[1]]] = True
    return np.flatnonzero(is_first & (move_hashes > 0))


def _write_splits(games: Games, metadata: pl.DataFrame, history_indices: IntArray, directory: Path) -> None:
    """Write a Parquet file for each split of `games` into `directory`.

    `metadata` holds the split and the other columns in history order, and `history_indices` maps `row` to it.
    """
    schema = _SCHEMA.to_frame().to_arrow(compat_level=pl.CompatLevel.oldest()).schema
    with ExitStack() as stack:
        writers = {
            split: stack.enter_context(pq.ParquetWriter(directory / name, schema, compression="zstd"))
            for split, name in SPLIT_FILE_NAMES.items()
        }
        for batch in games.iter_batches(MOVETEXT_COLUMNS):
            for chunk in iter_with_movetext(
                batch.hstack(metadata[history_indices[batch["row"].to_numpy()]]).drop_nulls("split")
            ):
                for (split,), rows in chunk.partition_by("split", as_dict=True).items():
                    writers[split].write_table(rows.select(_SCHEMA.names()).to_arrow().cast(schema))

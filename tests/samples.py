"""Small games written for the tests, and a way to read text without a store."""

import io

import polars as pl

from halfmove.formats.batches import ReadOptions
from halfmove.formats.containers.archives import unpack_file
from halfmove.formats.detection import detect_reader
from halfmove.formats.export import convert_moves_to_san
from halfmove.runtime.executors import create_thread_executor


def format_game(movetext="1. e4 e5 1-0", **tags):
    """Return one game of PGN. A tag whose value is None is omitted."""
    tags = {"Event": "Club night", "White": "a", "Black": "b", "Result": "1-0"} | tags
    return "".join(f'[{tag} "{value}"]\n' for tag, value in tags.items() if value is not None) + f"\n{movetext}\n\n"


def write_games(path, *games):
    path.write_text("".join(games), encoding="utf-8")
    return path


def read_sample(data, name="sample", **read_options):
    """Return the games in `data` with SAN moves, and the rejected ones with their line numbers."""
    games = []
    rejected = []
    read_options = ReadOptions(**read_options)
    with create_thread_executor(2) as workers:
        for stream, _ in unpack_file(io.BytesIO(data.encode() if isinstance(data, str) else data), name, workers):
            lines = 0
            reader = detect_reader(stream.peek_head(), read_options)
            for task in reader(stream, read_options) if reader else []:
                batch = task.read()
                games.append(batch.games)
                rejected.append(batch.rejected.with_columns(pl.col("line") + lines).drop("games_before"))
                lines += batch.line_count
    return convert_moves_to_san(pl.concat(games)), pl.concat(rejected)


def read_single_game(data, **read_options):
    """Return the only game in `data` as a dict."""
    games, rejected = read_sample(data, **read_options)
    assert rejected.rows() == []
    (row,) = games.to_dicts()
    return row

"""Simulated dumps for the benchmarks, in pzstd's layout. Each is generated once and cached."""

import datetime
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from halfmove.formats.containers.pzstd import write_frames
from halfmove.formats.pgn.writer import format_pgn
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.executors import create_thread_executor
from halfmove.simulation import League, play_league

GAMES_PER_PLAYER = 45  # 2 million players in 90 million games
OPENING_PLIES = 12


def create_full_dump(directory: Path, game_count: int) -> Path:
    """Return the path of a dump in `directory` with `game_count` games, with every move and clock.

    Beyond 50,000, the games repeat under new player names.
    """

    def iter_copies() -> Iterator[pl.DataFrame]:
        league = pl.concat(play_league(League(games=min(game_count, 50_000), players=500)))
        for copy_index, first_index in enumerate(range(0, game_count, len(league))):
            game_id = (pl.int_range(pl.len()) + first_index).cast(pl.String).str.zfill(7).str.pad_start(8, "s")
            renamed_games = league.with_columns(pl.col("white", "black") + f"-{copy_index}", game_id=game_id)
            yield from (
                renamed_games.with_columns(site="https://lichess.org/" + pl.col("game_id"))
                .head(game_count - first_index)
                .iter_slices(5_000)
            )

    return _write_if_missing(directory / f"whole-{game_count}.pgn.zst", iter_copies())


def create_month_dump(directory: Path, game_count: int, start: datetime.date = datetime.date(2024, 1, 1)) -> Path:
    """Return the path of a dump in `directory` with `game_count` games over the thirty days from `start`.

    Each game has only the opening plies of another game, so that the studies of moves also process every row.
    """

    def iter_chunks() -> Iterator[pl.DataFrame]:
        openings = pl.concat(play_league(League(games=5_000)))["moves"].list.head(OPENING_PLIES)
        league = League(games=game_count, players=game_count // GAMES_PER_PLAYER, days=30, start=start, moves=False)
        for seed, chunk in enumerate(play_league(league)):
            yield chunk.with_columns(openings.sample(len(chunk), with_replacement=True, seed=seed))

    return _write_if_missing(directory / f"month-{start:%Y-%m}-{game_count}.pgn.zst", iter_chunks())


def _write_if_missing(path: Path, frames: Iterator[pl.DataFrame]) -> Path:
    """Write `frames` to `path` as compressed PGN unless it exists, and return `path`."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with (
            write_atomically(path) as temporary_path,
            temporary_path.open("wb") as stream,
            create_thread_executor() as workers,
        ):
            write_frames(
                workers.map(lambda games: format_pgn(games).str.join("").item().encode(), frames), stream, workers
            )
    return path

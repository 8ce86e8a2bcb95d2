"""Ahead-of-time compilation of the Numba kernels, run by the package's build.

Numba compiles a kernel for its argument types, so each job runs real commands on a few games. The cache files that they
produce are copied into the package. A kernel that is missing there, or was compiled for another Numba version or
processor, is compiled on first use.
"""

import logging
import multiprocessing
import os
import re
import shutil
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import polars as pl

import halfmove
from halfmove.board.fen import START_FEN
from halfmove.render.page import get_script_cache_directory
from halfmove.runtime.directories import PREBUILT_DIRECTORY, get_code_cache_directory
from halfmove.runtime.executors import get_core_count
from halfmove.runtime.jit import CacheLocator

# The directory part of a module's path. A cached kernel may come from an earlier build, in another directory.
_SOURCE_PATH = re.compile(rb"(?:[A-Za-z]:)?[/\\][\w .~@+/\\-]*(?=[/\\](?:halfmove|numba|numpy|lib-dynload)[/\\])")
_GAME = '[White "a"]\n[Black "b"]\n\n1. e4 { [%clk 0:01:00] } e5 1-0\n\n'


@cache
def _simulate_league() -> pl.DataFrame:
    """Return the games of a small simulated league."""
    games = halfmove.simulate(games=900, players=8, days=20).games
    assert games is not None
    return games


def _compile_readers(directory: Path) -> None:
    """Run the commands that read, export and search games, with files in `directory`."""
    (directory / "games.pgn").write_text(_GAME * 100, encoding="ascii")
    halfmove.export(directory / "games.pgn", directory / "again.pgn")
    halfmove.positions(directory / "games.pgn").collect()
    halfmove.sides(directory / "games.pgn").collect()
    halfmove.find(directory / "games.pgn", move="e4")
    halfmove.tactics.find_motifs([START_FEN], [["e2e4", "e7e5"]])
    halfmove.find_mistakes(directory / "games.pgn", directory / "mistakes.pgn", analyse=0)
    halfmove.lm.score(_simulate_league().head(2))
    halfmove.lm.sample("1. d4", plies=2)


def _compile_player_page(directory: Path) -> None:
    """Write a player's page into `directory`."""
    halfmove.player("sim-0001", _simulate_league(), directory / "player.html", analyse=0)


def _compile_studies(directory: Path) -> None:
    """Run the studies that have kernels, with files in `directory`."""
    halfmove.report(_simulate_league(), directory / "report.html", studies="streaks,form")
    halfmove.live.train(_simulate_league())
    halfmove.event(_simulate_league().head(3).with_columns(round=pl.lit("1")), format="swiss", rounds=3)
    halfmove.odds.streak("45.5/46")
    halfmove.odds.streak("180/200", ratings=(1900, 1500))
    halfmove.live.best("1. e4 e5")
    halfmove.rating.estimate(_simulate_league(), player="sim-0001")


def _run_job(job: Callable[[Path], None]) -> set[Path]:
    """Run `job` in a temporary directory, and return the kernel cache directories that it used."""
    logging.disable()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        os.environ["HALFMOVE_CACHE"] = directory
        job(Path(directory))
    return CacheLocator.used_directories


def _mask_absolute_paths(file: Path) -> None:
    """Overwrite the builder's directories in the cached kernel `file`, where Numba records them for diagnostics.

    Each replacement has the length of the path, so the pickle and the object code in it remain valid.
    """
    file.write_bytes(_SOURCE_PATH.sub(lambda match: b"_" * len(match[0]), file.read_bytes()))


def main() -> None:
    """Run the jobs in parallel, and replace the package's prebuilt kernels with their output."""
    jobs = _compile_readers, _compile_player_page, _compile_studies
    with ProcessPoolExecutor(min(get_core_count(), len(jobs)), multiprocessing.get_context("spawn")) as pool:
        directories = {get_script_cache_directory()}.union(*pool.map(_run_job, jobs))
    shutil.rmtree(PREBUILT_DIRECTORY, ignore_errors=True)
    for directory in filter(Path.is_dir, directories):
        shutil.copytree(directory, PREBUILT_DIRECTORY / directory.relative_to(get_code_cache_directory()))
    for file in PREBUILT_DIRECTORY.rglob("*.nbc"):
        _mask_absolute_paths(file)


if __name__ == "__main__":
    main()

"""Benchmark each study as a whole command on a store, against python-chess only reading as many games."""

import shutil
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import dumps
import timing
from reading import PYTHON_CHESS
from timing import Throughput

GAME_COUNT = 50_000
LM_GAME_COUNT = 1_000
WARM_UP_GAMES = 5_000


def iter_rates(directory: Path) -> Iterator[Throughput]:
    """Yield the throughput of each study after a warm-up run, with its files in `directory`."""
    list(_measure_studies(directory, WARM_UP_GAMES, 30))  # compiles
    yield from _measure_studies(directory, GAME_COUNT, LM_GAME_COUNT)


def _measure_studies(directory: Path, game_count: int, lm_game_count: int) -> Iterator[Throughput]:
    """Yield each study's throughput on `game_count` games in `directory`, and `lm score`'s on `lm_game_count`."""
    store = directory / "studied"
    lm_store = directory / "few"
    model = directory / "model"
    for store_path, count in (store, game_count), (lm_store, lm_game_count):
        shutil.rmtree(store_path, ignore_errors=True)
        timing.measure_halfmove("ingest", dumps.create_full_dump(directory, count), "-o", store_path)
    commands: dict[str, list[object]] = {
        "rating deviation": [],
        "odds fit": [],
        "odds streak": [],
        "forecast train": ["-o", model],
        "forecast score": [],
        "live train": ["-o", model],
        "live score": [],
        "style train": ["-o", model],
        "style cluster": [],
    }
    if find_spec("tokenizers"):
        commands["tokenizer train"] = ["-o", model]
    for name, options in commands.items():
        shutil.rmtree(model, ignore_errors=True)
        yield Throughput.from_usage(
            f"`{name}`", game_count, timing.measure_halfmove(*name.split(), *options, store), PYTHON_CHESS
        )
    yield Throughput.from_usage(
        "`lm score`", lm_game_count, timing.measure_halfmove("lm", "score", lm_store), PYTHON_CHESS
    )

"""Benchmark ingest against other PGN readers, on simulated games with a clock after every move."""

import io
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import chess.pgn
import rust_pgn_reader_python_binding as rust
import timing
import zstandard
from timing import Throughput

PYTHON_CHESS = "python-chess"
SAMPLE_BYTES = 100 << 20
PYTHON_CHESS_GAMES = 1_000


def iter_rates(dump: Path, game_count: int, directory: Path) -> Iterator[Throughput]:
    """Yield each reader's throughput on `dump`, which has `game_count` games, with temporary files in `directory`.

    halfmove is timed as a whole process that decompresses, replays and writes. The other readers get plain text.
    """
    with zstandard.open(dump, "rt", encoding="utf-8") as stream:
        sample = re.split(r'(?m)^(?=\[Event ")', stream.read(SAMPLE_BYTES))[1:-1]
    elapsed_seconds = timing.measure_seconds(
        lambda: [chess.pgn.read_game(io.StringIO(text)) for text in sample[:PYTHON_CHESS_GAMES]], 2
    )
    yield Throughput(PYTHON_CHESS, PYTHON_CHESS_GAMES / elapsed_seconds)

    program = shutil.which("pgn-extract") or shutil.which("pgn-extract", path="/usr/games")
    if program:
        sample_path = directory / "sample.pgn"
        sample_path.write_text("".join(sample), encoding="utf-8")
        yield Throughput.from_usage(
            "pgn-extract -r", len(sample), timing.measure_process(program, "-r", "--quiet", sample_path), PYTHON_CHESS
        )
        sample_path.unlink()
    else:
        print("pgn-extract is not installed, and is left out.", file=sys.stderr)
    binding_label = "The Rust binding, all cores"
    zstd_label = "zstd --test, one core"
    yield Throughput(
        binding_label,
        len(sample) / timing.measure_seconds(lambda: rust.parse_games_from_strings(sample), 3),
        PYTHON_CHESS,
    )
    yield Throughput.from_usage(
        zstd_label,
        game_count,
        min(timing.measure_process("zstd", "--test", "--quiet", dump) for _ in range(2)),
        PYTHON_CHESS,
    )

    def measure_ingest(*options: str, cores: int | None = None) -> timing.ResourceUsage:
        store = directory / "store"
        shutil.rmtree(store, ignore_errors=True)
        return timing.measure_halfmove("ingest", dump, "-o", store, *options, cores=cores)

    measure_ingest("--limit", "100000")  # compiles
    one_core_label = "`ingest`, one core"
    yield Throughput.from_usage(one_core_label, game_count, measure_ingest(cores=1), PYTHON_CHESS)
    if len(os.sched_getaffinity(0)) > 2:
        yield Throughput.from_usage("`ingest`, two cores", game_count, measure_ingest(cores=2), one_core_label)
    yield Throughput.from_usage(
        "`ingest`, all cores",
        game_count,
        min(measure_ingest() for _ in range(2)),
        one_core_label,
        binding_label,
        PYTHON_CHESS,
    )
    yield Throughput.from_usage(
        "`ingest --headers-only`", game_count, min(measure_ingest("--headers-only") for _ in range(2)), zstd_label
    )

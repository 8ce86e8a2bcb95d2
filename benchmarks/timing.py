"""Time a whole process, and format measurements as a Markdown table."""

import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from halfmove.render.phrases import format_estimate_parts
from halfmove.runtime.executors import get_core_count
from halfmove.stats.intervals import Estimate

DEFAULT_DIRECTORY = Path(tempfile.gettempdir(), "halfmove-benchmarks")


class ResourceUsage(NamedTuple):
    """The wall time and peak memory of one process."""

    seconds: float
    peak_gib: float
    anonymous_gib: float  # without mapped files


class Throughput:
    """One row of the benchmark table. Each peer names an earlier row."""

    def __init__(self, name: str, games_per_second: float, *peers: str, peak_gib: float | None = None) -> None:
        """Store the row's `name`, `games_per_second`, `peak_gib`, and the `peers` with which it is compared."""
        self.name = name
        self.games_per_second = games_per_second
        self.peers = peers
        self.peak_gib = peak_gib

    @classmethod
    def from_usage(cls, name: str, game_count: int, usage: ResourceUsage, *peers: str) -> Throughput:
        """Return the row `name`, compared with `peers`, for a process that handled `game_count` games with `usage`."""
        return cls(name, game_count / usage.seconds, *peers, peak_gib=usage.peak_gib)


def measure_process(*command: object, cores: int | None = None) -> ResourceUsage:
    """Return the resource usage of `command`, including start-up, on `cores` cores or else all. Requires Linux."""
    # A small intermediate process is used, because a child's peak memory starts from its parent's.
    completed_process = subprocess.run(
        [
            sys.executable,
            "-S",
            Path(__file__).with_name("watch.py"),
            str(cores or get_core_count()),
            *map(str, command),
        ],
        stdout=subprocess.PIPE,
        check=True,
    )
    return ResourceUsage(*map(float, completed_process.stdout.split()))


def measure_halfmove(*arguments: object, cores: int | None = None) -> ResourceUsage:
    """Return the resource usage of the halfmove command with `arguments`, on `cores` cores or else all."""
    return measure_process(sys.executable, "-m", "halfmove", *arguments, cores=cores)


def measure_seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Return the shortest wall time of `repeats` calls of `function`."""

    def measure_once() -> float:
        start_time = time.perf_counter()
        function()
        return time.perf_counter() - start_time

    return min(measure_once() for _ in range(repeats))


def format_cell(estimate: Estimate, spec: str) -> str:
    """Return `estimate` as a table cell in the number format `spec`, such as '0.012 (0.010 to 0.014)'."""
    return "{} ({})".format(*format_estimate_parts(estimate, spec))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print the hardware, `header`, and each of `rows` as soon as it is measured."""
    cpu_model = Path("/proc/cpuinfo").read_text().partition("model name")[2].partition("\n")[0].strip("\t: ")
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    print(f"{cpu_model or platform.machine()}, {get_core_count()} cores, {memory_gib:.0f} GiB\n")
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)

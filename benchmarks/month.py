"""Every study on a simulated month of each size: the time and the peak memory of each command.

    python benchmarks/month.py [MILLIONS_OF_GAMES ...] [--folder FOLDER] [--only STEP ...]

The table goes to standard output, and what the commands say to standard error. The dumps are kept for the next run.
"""

import argparse
import datetime
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import dumps
import timing

BYTES_PER_GAME = 200  # for the dump, the store, the mapped history and the CSV together
WARM_UP_GAMES = 50_000
ADDED_GAMES = 1_000_000
TEST_START_DATE = "2024-01-25"


def build_step_arguments(directory: Path, game_count: int) -> dict[str, list[object]]:
    """Return the command-line arguments of each step, for a month of `game_count` games in `directory`."""
    store = directory / f"store-{game_count}"
    page = directory / f"report-{game_count}.html"
    forecast, style = (directory / f"{study}-{game_count}" for study in ("forecast", "style"))
    return {
        "ingest": ["ingest", dumps.create_month_dump(directory, game_count), "-o", store],
        "report": ["report", store, "-o", page],
        "rating deviation": ["rating", "deviation", store],
        "forecast train": ["forecast", "train", store, "--until", TEST_START_DATE, "-o", forecast],
        "forecast score": [
            "forecast",
            "score",
            store,
            "--from",
            TEST_START_DATE,
            "--model",
            forecast,
            "-o",
            f"{forecast}.csv",
        ],
        "odds fit": ["odds", "fit", store],
        "style train": ["style", "train", store, "--until", TEST_START_DATE, "-o", style],
        "style score": ["style", "score", store, "--from", TEST_START_DATE, "--model", style],
        "add a million": [
            "ingest",
            dumps.create_month_dump(directory, min(game_count, ADDED_GAMES), datetime.date(2024, 2, 1)),
            "-o",
            store,
        ],
    }


def iter_table_rows(directory: Path, game_count: int, step_names: list[str] | None) -> Iterator[list[str]]:
    """Run the steps in `step_names`, or all if None, on `game_count` games in `directory`, and yield a row for each."""
    decompression_cost = timing.measure_process(
        "zstd", "--test", "--quiet", dumps.create_month_dump(directory, game_count)
    )
    yield [f"{game_count:,}", "zstd --test", f"{decompression_cost.seconds:,.0f}", "1", "", ""]
    for name, arguments in build_step_arguments(directory, game_count).items():
        if step_names is None or name in step_names:
            if name == "ingest":
                shutil.rmtree(str(arguments[-1]), ignore_errors=True)
            cost = timing.measure_halfmove(*arguments)
            ratio = cost.seconds / decompression_cost.seconds
            peaks = (f"{peak:.1f}" for peak in (cost.peak_gib, cost.anonymous_gib))
            yield [f"{game_count:,}", name, f"{cost.seconds:,.0f}", f"{ratio:.1f}", *peaks]


def main() -> None:
    """Check the free disk space, measure each month size in the arguments, and print one table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("millions", type=float, nargs="*", default=[1, 10, 90])
    parser.add_argument("--folder", type=Path, default=timing.DEFAULT_DIRECTORY)
    parser.add_argument("--only", nargs="+", metavar="STEP", help="these steps alone, with no warming up")
    arguments = parser.parse_args()
    sizes = [round(millions * 1e6) for millions in arguments.millions]

    arguments.folder.mkdir(parents=True, exist_ok=True)
    required_bytes = BYTES_PER_GAME * sum(sizes)
    free_bytes = shutil.disk_usage(arguments.folder).free
    if required_bytes > free_bytes:
        sys.exit(
            f"This takes {required_bytes / 1e9:.0f} GB, and {arguments.folder} has {free_bytes / 1e9:.0f}. "
            "Give another --folder."
        )
    if arguments.only is None:
        list(iter_table_rows(arguments.folder, WARM_UP_GAMES, None))  # compiles the kernels
    rows = (row for game_count in sizes for row in iter_table_rows(arguments.folder, game_count, arguments.only))
    timing.print_table(["Simulated games", "Step", "Seconds", "Times zstd", "Peak GiB", "Without mapped files"], rows)


if __name__ == "__main__":
    main()

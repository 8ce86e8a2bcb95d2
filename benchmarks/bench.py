"""Benchmark ingest, the history features and each study against their peers. `make bench` runs this script.

    python benchmarks/bench.py [--games N] [--folder FOLDER]

The table goes to standard output, and the commands' output to standard error. Run nothing else meanwhile.
"""

import argparse
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import dumps
import history
import reading
import studies
import timing


def iter_table_rows(rates: Iterable[timing.Throughput]) -> Iterator[list[str]]:
    """Yield a table row for each of `rates`, with its speed relative to each of its peers."""
    rate_by_name: dict[str, float] = {}
    for rate in rates:
        rate_by_name[rate.name] = rate.games_per_second
        ratios = [(rate.games_per_second / rate_by_name[peer], peer) for peer in rate.peers]
        peer_ratios = "; ".join(
            f"{ratio:,.{0 if ratio >= 10 else 1 if ratio >= 3 else 2}f} x {peer}" for ratio, peer in ratios
        )
        yield [
            rate.name,
            f"{float(f'{rate.games_per_second:.3g}'):,.0f}",
            peer_ratios,
            f"{rate.peak_gib:.1f}" if rate.peak_gib else "",
        ]


def main() -> None:
    """Run the benchmarks at the size that the arguments give, and print one table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--games", type=int, default=2_000_000, help="to ingest, and to follow as history")
    parser.add_argument("--folder", type=Path, default=timing.DEFAULT_DIRECTORY)
    arguments = parser.parse_args()
    dump = dumps.create_full_dump(arguments.folder, arguments.games)
    rates = chain(
        reading.iter_rates(dump, arguments.games, arguments.folder),
        history.iter_rates(arguments.games),
        studies.iter_rates(arguments.folder),
    )
    timing.print_table(["Simulated games", "Games a second", "Beside", "Peak GiB"], iter_table_rows(rates))


if __name__ == "__main__":
    main()

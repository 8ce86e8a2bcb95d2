"""How long a person waits, in units of the time that python-chess takes merely to read one player's export.

    python benchmarks/waiting.py [EXPORT.pgn LARGE_GAMES]

By default the export has 2,000 simulated games, and the large set 250,000. Run nothing else meanwhile.
"""

import os
import sys
import tempfile
from pathlib import Path

import chess.pgn
import dumps
import timing

import halfmove


def main(scratch_directory: Path) -> None:
    """Time the interactive commands, with their files and caches in `scratch_directory`, and print one table."""
    export_path = scratch_directory / "export.pgn"
    large_path = sys.argv[2] if sys.argv[2:] else dumps.create_full_dump(timing.DEFAULT_DIRECTORY, 250_000)
    if sys.argv[1:]:
        halfmove.export(sys.argv[1], export_path)
    else:
        league = halfmove.simulate(games=15_000, players=15).games
        halfmove.export(league, export_path, player="sim-0001")

    def read_export() -> None:
        with export_path.open(encoding="utf-8") as stream:
            while chess.pgn.read_game(stream):
                pass

    os.environ.update(XDG_CACHE_HOME=str(scratch_directory / "code"), HALFMOVE_CACHE=str(scratch_directory / "games"))
    page_arguments = ("player", export_path, "-o", scratch_directory / "page.html")
    report_arguments = ("report", "-o", scratch_directory / "report.html")
    initial_read_seconds = timing.measure_seconds(read_export)
    latencies = {
        "A player's page, with empty caches": timing.measure_halfmove(*page_arguments),
        "The same page again": timing.measure_halfmove(*page_arguments),
        "The default report": timing.measure_halfmove(*report_arguments),
        "The default report again": timing.measure_halfmove(*report_arguments),
        "A report on the large set": timing.measure_halfmove(*report_arguments, large_path),
        "One forecast": min(timing.measure_halfmove("forecast", "predict", 1700, 1500) for _ in range(3)),
    }
    unit_seconds = (initial_read_seconds + timing.measure_seconds(read_export)) / 2
    rows = ([name, f"{cost.seconds:.1f}", f"{cost.seconds / unit_seconds:.2f}"] for name, cost in latencies.items())
    timing.print_table(["Wait", "Seconds", f"Units of {unit_seconds:.1f} s"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))

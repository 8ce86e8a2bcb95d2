"""Measure the tables of docs/figures.md, and replace the text between each table's markers.

    python tools/generate_figures.py DATA_DIRECTORY [--table NAME ...]

tools/README.md describes the layout of DATA_DIRECTORY. The page is saved after each table.
"""

import argparse
import logging
import re
import sys
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "benchmarks")]  # the benchmarks import each other as top-level modules

from halfmove.runtime.errors import HalfmoveError  # noqa: E402
from tools.figure_tables import TABLE_GENERATORS  # noqa: E402

PAGE_PATH = ROOT / "docs" / "figures.md"


def format_table(rows: Iterable[Sequence[str]]) -> str:
    """Return `rows` as a Markdown table. The first row is the header."""
    header, *body = rows
    lines = [f"| {' | '.join(row)} |\n" for row in (header, *body)]
    lines.insert(1, "|---" * len(header) + "|\n")
    return "".join(lines)


def replace_table(page: str, name: str, table: str) -> str:
    """Return `page` with `table` between the markers of the table `name`.

    Raises:
        HalfmoveError: If `page` does not have exactly one pair of markers for `name`.
    """
    start_marker = f"<!-- table: {name} -->\n"
    pattern = rf"{re.escape(start_marker)}(?:\|.*\n|\n)*(?=<!-- end table -->)"
    updated_page, match_count = re.subn(pattern, lambda _: f"{start_marker}\n{table}\n", page)
    if match_count != 1:
        raise HalfmoveError(f"The page must have one pair of markers for the table {name!r}, got {match_count}.")
    return updated_page


def main() -> None:
    """Regenerate the tables that the arguments select."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument(
        "--table",
        action="extend",
        nargs="+",
        choices=TABLE_GENERATORS,
        metavar="NAME",
        help="One or more of %(choices)s. The default is all of them.",
    )
    arguments = parser.parse_args()
    if not arguments.data_directory.is_dir():
        parser.error(f"data_directory must be a directory, got {arguments.data_directory}.")
    logging.disable(logging.WARNING)
    for name in arguments.table or TABLE_GENERATORS:
        start_seconds = time.process_time()
        try:
            table = format_table(TABLE_GENERATORS[name](arguments.data_directory))
            page = replace_table(PAGE_PATH.read_text(encoding="utf-8"), name, table)
        except HalfmoveError as error:
            sys.exit(f"{name}: {error}")
        PAGE_PATH.write_text(page, encoding="utf-8")
        print(f"{name}: {time.process_time() - start_seconds:.0f} CPU seconds in this process", flush=True)


if __name__ == "__main__":
    main()

"""The forest study at full size, as Markdown tables.

python benchmarks/style_recipes.py STORE [--seed N]
"""

import argparse
import os
import sys
import time
from collections.abc import Sequence

os.environ["POLARS_MAX_THREADS"] = "1"

from halfmove.games.loading import open_games
from halfmove.render.blocks import Note, Paragraph
from halfmove.render.result import build_view
from halfmove.render.tables import Table
from halfmove.replications.forest.feature_selection import ACCURACY_COLUMN, SIZE_COLUMN
from halfmove.replications.forest.result import ForestStudy
from halfmove.replications.forest.scoring import run_forest_study
from halfmove.runtime.errors import HalfmoveError


def format_row(cells: Sequence[str]) -> str:
    """Return `cells` as a Markdown table row."""
    return f"| {' | '.join(cells)} |"


def format_table(table: Table) -> str:
    """Return `table` as Markdown, with its title and caption."""
    rows = [[f"{value} ({detail})" if detail else value for value, detail in row] for row in table.formatted_rows]
    lines = [format_row(table.titles), "|---" * len(table.titles) + "|", *map(format_row, rows)]
    return "\n\n".join([f"### {table.title}", "\n".join(lines), table.caption]).strip()


def build_chart_tables(study: ForestStudy) -> list[Table]:
    """Return the family importances and the size sweep of `study` as tables."""
    top_features = ", ".join(f"{name} ({share:.1%})" for name, share in list(study.importances.items())[:9])
    families = [(name, ".1%") for name in study.families]
    shares = list(study.families.values())
    sizes, accuracies = study.sweep[[*range(0, len(study.sweep) - 1, 8), len(study.sweep) - 1]].select(
        SIZE_COLUMN, ACCURACY_COLUMN
    )
    caption = f"Some of the sweep’s {len(study.sweep)} forests, scored within the training games."
    return [
        Table(
            "families", "Each family’s share of the importance", families, [shares], f"The first nine: {top_features}."
        ),
        Table(
            "sweep",
            "Accuracy by size",
            [SIZE_COLUMN, *((str(size), ".1%") for size in sizes)],
            [[ACCURACY_COLUMN, *accuracies]],
            caption,
        ),
    ]


def main() -> None:
    """Run the forest study on the store that the arguments name, and print its tables."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    try:
        study = run_forest_study(open_games(arguments.store), seed=arguments.seed)
    except HalfmoveError as error:
        sys.exit(str(error))
    for block in [*build_view(study).blocks, *build_chart_tables(study)]:
        if isinstance(block, Table):
            print(format_table(block), end="\n\n")
        elif isinstance(block, Note | Paragraph):
            print(block.text, end="\n\n", file=sys.stderr)
    print(
        f"{study.trees} trees, {study.sweep_trees} in the sweep; {time.process_time():.0f} s of CPU.", file=sys.stderr
    )


if __name__ == "__main__":
    main()

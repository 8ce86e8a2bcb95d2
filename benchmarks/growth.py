"""Every command that reads many games, at one and at ten times the size: its time and its peak memory.

    python benchmarks/growth.py [--games N] [--folder FOLDER] [--only COMMAND ...]

The games are simulated, with moves and clocks, and ten times the games have ten times the players. A command that
searches every position gets fewer. The table goes to standard output, and what the commands say to standard error.
"""

import argparse
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import dumps
import polars as pl
import timing

from halfmove.games.loading import load

MAX_TIME_RATIO = 11
MAX_MEMORY_RATIO = 2
# For each command, the divisor of its game count, and its arguments after the games.
COMMANDS: dict[str, tuple[int, str]] = {
    "ingest": (1, "-o {out}"),
    "info": (1, ""),
    "export": (1, "-o {out}.pgn.zst"),
    "export --dataset": (1, "--format movetext -o {out}"),
    "find": (1, "--material KRPvKR -o {out}.csv"),
    "history": (1, "halfmove.history(games, lazy=True).sink_parquet(out)"),
    "plies": (1, "halfmove.plies(games, lazy=True).group_by('piece').len().collect(engine='streaming')"),
    "positions": (1, "halfmove.rate(halfmove.positions(games), of='spent_seconds', by='phase')"),
    "report": (1, "-o {out}.html"),
    "player": (1, "--analyse 0 -o {out}.html"),
    "puzzles": (1, "--analyse 0 -o {out}.html"),
    "prepare": (1, "--analyse 0 -o {out}.html"),
    "review": (1, "--game 1 --analyse 0"),
    "annotate": (1000, "--nodes 100 -o {out}"),
    "rating history": (1, "--player {player}"),
    "rating deviation": (1, "-o {out}.csv"),
    "rating estimate": (100, ""),
    "rating list": (1, "-o {out}.csv"),
    "odds fit": (1, ""),
    "odds fit --compare": (1, "{store}"),
    "odds streak": (1, ""),
    "forecast train": (1, "-o {out}"),
    "forecast score": (1, "-o {out}.csv"),
    "live train": (10, "-o {out}"),
    "live score": (10, "-o {out}.csv"),
    "style train": (1, "-o {out}"),
    "style score": (1, "--model {outputs}/style-train -o {out}.csv"),
    "style cluster": (1, ""),
    "tokenizer train": (1, "-o {out}"),
    "lm score": (100, "-o {out}.csv"),
}
_FUNCTIONS = ("history", "plies", "positions")
_PLAYER_COMMANDS = ("player", "puzzles", "prepare")
_FILE_COMMANDS = ("ingest", "annotate")


def measure_command(command: str, game_count: int, directory: Path) -> timing.ResourceUsage:
    """Return the time and memory of `command` on `game_count` simulated games, with its files in `directory`."""
    dump = dumps.create_full_dump(directory, game_count)
    store = directory / f"whole-{game_count}"
    output_directory = directory / "outputs" / str(game_count)
    if not store.exists():
        timing.measure_halfmove("ingest", dump, "-o", store)
    output_directory.mkdir(parents=True, exist_ok=True)
    output_path = output_directory / command.replace(" ", "-")
    if command in _FUNCTIONS:
        code = f"import sys, halfmove; games, out = sys.argv[1:]; {COMMANDS[command][1]}"
        return timing.measure_process(sys.executable, "-c", code, store, output_path)
    player = load(store).head(3_000).select(pl.col("white").mode().min()).collect().item()
    placeholders = {"out": output_path, "outputs": output_directory, "store": store, "player": player}
    options = [word.format(**placeholders) for word in COMMANDS[command][1].split()]
    command_words = [word for word in command.split() if not word.startswith("--")]
    positional_arguments = (
        [player, store] if command in _PLAYER_COMMANDS else [dump if command in _FILE_COMMANDS else store]
    )
    return timing.measure_halfmove(
        *command_words, *positional_arguments, *command.split()[len(command_words) :], *options
    )


def iter_table_rows(commands: list[str], game_count: int, directory: Path) -> Iterator[list[str]]:
    """Yield a table row for each of `commands`, run in `directory` on `game_count` games and on ten times as many."""
    for command in commands:
        size = game_count // COMMANDS[command][0]
        small_cost, large_cost = (measure_command(command, count, directory) for count in (size, 10 * size))
        time_ratio = large_cost.seconds / small_cost.seconds
        memory_ratio = large_cost.peak_gib / small_cost.peak_gib
        yield [
            f"`{command}`",
            f"{size:,}",
            *(
                f"{small_cost.seconds:.1f}",
                f"{large_cost.seconds:.1f}",
                f"{time_ratio:.1f}" + " (over)" * (time_ratio > MAX_TIME_RATIO),
            ),
            *(
                f"{small_cost.peak_gib:.2f}",
                f"{large_cost.peak_gib:.2f}",
                f"{memory_ratio:.1f}" + " (over)" * (memory_ratio > MAX_MEMORY_RATIO),
            ),
        ]


def main() -> None:
    """Measure the commands that the arguments select, and print one table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--games", type=int, default=100_000)
    parser.add_argument("--folder", type=Path, default=timing.DEFAULT_DIRECTORY)
    parser.add_argument("--only", nargs="+", metavar="COMMAND", choices=COMMANDS, default=list(COMMANDS))
    arguments = parser.parse_args()
    shutil.rmtree(arguments.folder / "outputs", ignore_errors=True)
    # an empty cache, so that every result is computed
    os.environ["HALFMOVE_CACHE"] = str(arguments.folder / "outputs" / "cache")
    header = ["Command", "Games", "Seconds", "At ten times", "Ratio", "GiB", "At ten times", "Ratio"]
    timing.print_table(header, iter_table_rows(arguments.only, arguments.games, arguments.folder))


if __name__ == "__main__":
    main()

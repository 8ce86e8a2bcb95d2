"""Run every command that reads games on every file of games in a directory, and exit with status 1 on any fault.

    python benchmarks/robustness.py DATA_DIRECTORY [--command report --command "odds fit"] [--limit 2000]

A run passes if it gives a result whose text, JSON and page show no missing value, or else a one-line refusal.
"""

import argparse
import logging
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))

from halfmove.games.activity import count_games_by_player
from halfmove.games.loading import open_games
from halfmove.runtime.errors import HalfmoveError
from tests.game_commands import check_command, find_game_commands


def find_most_active_players(path: Path, limit: int | None) -> list[str]:
    """Return the two most active players in the first `limit` games of `path`, padded with a placeholder name.

    Raises:
        HalfmoveError: If `path` holds no games.
    """
    games = open_games(path, limit=limit)
    if games.history.is_empty():
        raise HalfmoveError(f"{path.name} holds no games.")
    player_ids = (
        count_games_by_player(games.history).sort("games", "player", descending=[True, False])["player"].head(2)
    )
    return [*games.players.gather(player_ids), "nobody", "nobody"][:2]


def check_file(path: Path, command_names: list[str], limit: int | None) -> Counter[str]:
    """Run `command_names` on the first `limit` games of `path`, and return the number of runs by status.

    Each refusal and fault is printed.
    """
    try:
        players = find_most_active_players(path, limit)
    except HalfmoveError as error:
        print(f"{path}: skipped: {error}", flush=True)
        return Counter()
    options = () if limit is None else ("--limit", str(limit))
    status_counts = Counter[str]()
    with tempfile.TemporaryDirectory() as output_directory:
        for name in command_names:
            outcome = check_command(name, path, players, Path(output_directory), options=options)
            status_counts[outcome.status] += 1
            if outcome.detail:
                print(f"  {name}: {outcome.status}: {outcome.detail}", flush=True)
    print(f"{path}: {format_counts(status_counts)}", flush=True)
    return status_counts


def format_counts(status_counts: Counter[str]) -> str:
    """Return `status_counts` as one line."""
    return ", ".join(f"{status}s {status_counts[status]:,}" for status in ("result", "refusal", "fault"))


def main() -> None:
    """Check each file under the directory that the arguments name."""
    command_names = list(find_game_commands())
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("--command", action="append", choices=command_names, metavar="NAME", help="By default, all.")
    parser.add_argument("--limit", type=int, metavar="N", help="Read only the first N games of each file.")
    parser.add_argument("--glob", default="*", metavar="PATTERN", help="Only files that match, such as *.pgn.zst.")
    arguments = parser.parse_args()
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # as the command line does
    logging.getLogger("halfmove").setLevel(logging.ERROR)
    status_counts = Counter[str]()
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ["HALFMOVE_CACHE"] = cache_directory  # a cached result would skip the code under test
        for path in sorted(filter(Path.is_file, arguments.data_directory.rglob(arguments.glob))):
            status_counts += check_file(path, arguments.command or command_names, arguments.limit)
    if not status_counts:
        parser.error(f"No file of games in {arguments.data_directory} matches {arguments.glob}.")
    print(f"Total: {format_counts(status_counts)}")
    sys.exit(bool(status_counts["fault"]))


if __name__ == "__main__":
    main()

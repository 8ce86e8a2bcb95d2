"""A blocking UCI client for many short searches that share a hash table.

python-chess's asynchronous client takes about as long to relay a search of a few thousand nodes as the engine takes to
run it, and holds the GIL meanwhile. This client parses only the lines that it needs.
"""

import math
import re
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from halfmove.engine import client
from halfmove.runtime.errors import HalfmoveError

_OPTION_VALUES = {"Threads": "1", "Hash": "4", "OwnBook": "false", "Ponder": "false"}  # one thread is deterministic
_PROBE_POSITION = "fen r1bq1rk1/pp2bppp/2n1pn2/2pp4/3P1B2/2PBPN2/PP1N1PPP/R2QK2R w KQ - 0 8"
_PROBE_NODES = 2_000
_PROBE_TIMEOUT_SECONDS = 3.0
_MAX_NODE_OVERSHOOT_FACTOR = 50
_BRANCHING_FACTOR = 4.0  # converts a node limit to a depth, for an engine that ignores node limits
_NEXT_STEP = "Finished work is kept: run the command again, or with another `engine`."
_SCORE = re.compile(r" score (cp|mate) ([-+]?\d{1,12})")
_SECONDARY_LINE = re.compile(r" multipv (?!1\b)|^info string")
_OPTION_NAME = re.compile(r"option name (.+?) type ")


class EngineLine(NamedTuple):
    """The result of one search, from the viewpoint of the side to move. Without a score, both numbers are None."""

    cp: int | None
    mate: int | None
    moves: list[str]  # the principal variation in UCI notation, which has not been checked for legality


class UciSession:
    """One engine process. The hash table persists between searches until `reset` is called."""

    def __init__(self, program: str) -> None:
        """Start the executable `program`, which the caller must close, and test which search limit it obeys."""
        start_error = HalfmoveError(f"{program} did not start as a UCI engine. Pass another as `engine`.")
        try:
            self._process = subprocess.Popen(
                [program],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                encoding="utf-8",
                errors="replace",
                process_group=0,  # Ctrl-C reaches only this process
            )
        except OSError as error:
            raise start_error from error
        self._has_timed_out = False
        self._is_chess960 = False
        try:
            try:
                with self._enforce_timeout(client.TIMEOUT_SECONDS):
                    self._send("uci")
                    lines = list(self._read_until("uciok"))
            except HalfmoveError as error:
                raise start_error from error
            names = (line.removeprefix("id name ").strip() for line in lines if line.startswith("id name "))
            self.name = next(names, Path(program).name)
            option_names = {match[1] for match in map(_OPTION_NAME.match, lines) if match}
            self.supports_chess960 = "UCI_Chess960" in option_names
            for name, value in _OPTION_VALUES.items():
                if name in option_names:
                    self._send(f"setoption name {name} value {value}")
            self.obeys_node_limit = self._probe_limits()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """End the process. A search that another thread is waiting for fails."""
        with suppress(HalfmoveError):
            self._send("quit")
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self._process.kill()
        with suppress(OSError), self._process:  # closes the pipes and reaps the process
            pass

    def reset(self, *, is_chess960: bool = False) -> None:
        """Clear the hash table, so that later searches do not depend on earlier ones, and select the variant."""
        with self._enforce_timeout(client.TIMEOUT_SECONDS):
            if is_chess960 != self._is_chess960:
                self._send(f"setoption name UCI_Chess960 value {str(is_chess960).lower()}")
                self._is_chess960 = is_chess960
            self._send("ucinewgame\nisready")
            list(self._read_until("readyok"))

    def search_positions(self, positions: Sequence[str], nodes: int) -> list[EngineLine]:
        """Search each of `positions`, which are arguments of UCI's `position` command, in order for `nodes` nodes.

        Every position must have a legal move.
        """
        limit = f"nodes {nodes}" if self.obeys_node_limit else f"depth {_convert_nodes_to_depth(nodes)}"
        results = []
        with self._enforce_timeout(client.compute_timeout_seconds(nodes * len(positions))):
            for position in positions:
                self._send(f"position {position}\ngo {limit}")
                results.append(_parse_search_output(list(self._read_until("bestmove"))))
        return results

    def _probe_limits(self) -> bool:
        """Return whether the engine obeys a node limit. Raise HalfmoveError if it ignores a depth limit too."""
        lines, was_stopped = self._run_probe("nodes", _PROBE_NODES, _MAX_NODE_OVERSHOOT_FACTOR * _PROBE_NODES)
        depths = [int(depth) for line in lines for depth in re.findall(r" depth (\d{1,9})", line)]
        obeys_node_limit = not was_stopped and max(depths, default=2) > 1
        if not obeys_node_limit:
            depth = _convert_nodes_to_depth(_PROBE_NODES)
            lines, was_stopped = self._run_probe("depth", depth, depth + 1)
        if was_stopped:
            raise HalfmoveError(f"{self.name} ignores both node and depth limits. Pass another as `engine`.")
        if _parse_search_output(lines)[:2] == (None, None):
            raise HalfmoveError(f"{self.name} reports no score. Pass another as `engine`.")
        return obeys_node_limit

    def _run_probe(self, unit: str, limit: int, max_value: int) -> tuple[list[str], bool]:
        """Search with `limit` of `unit`, and return the output and whether the search had to be stopped.

        It is stopped after a timeout, or when the engine reports more than `max_value` of `unit`.
        """
        stop_event = threading.Event()

        def stop_search() -> None:
            stop_event.set()
            with suppress(HalfmoveError):
                self._send("stop")

        self.reset()
        lines = []
        timer = threading.Timer(_PROBE_TIMEOUT_SECONDS, stop_search)
        timer.start()
        try:
            with self._enforce_timeout(client.TIMEOUT_SECONDS):
                self._send(f"position {_PROBE_POSITION}\ngo {unit} {limit}")
                for line in self._read_until("bestmove"):
                    lines.append(line)
                    match = re.search(rf" {unit} (\d{{1,18}})", line)
                    if match and int(match[1]) > max_value and not stop_event.is_set():
                        stop_search()
        finally:
            timer.cancel()
        return lines, stop_event.is_set()

    @contextmanager
    def _enforce_timeout(self, timeout_seconds: float) -> Iterator[None]:
        """Kill the process if the block takes more than `timeout_seconds`, which makes a pending read fail."""

        def kill_process() -> None:
            self._has_timed_out = True
            self._process.kill()

        timer = threading.Timer(timeout_seconds, kill_process)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _send(self, command: str) -> None:
        """Write `command` to the engine."""
        assert self._process.stdin
        try:
            self._process.stdin.write(command + "\n")
            self._process.stdin.flush()
        except (OSError, ValueError) as error:
            raise self._build_failure() from error

    def _read_until(self, keyword: str) -> Iterator[str]:
        """Yield the engine's lines, up to and including the first that starts with `keyword`."""
        assert self._process.stdout
        with suppress(OSError, ValueError):
            for line in self._process.stdout:
                yield line
                if line.startswith(keyword):
                    return
        raise self._build_failure()

    def _build_failure(self) -> HalfmoveError:
        """Return the error for a closed pipe."""
        cause = "it stopped answering, or ignored its limit" if self._has_timed_out else "it crashed"
        return HalfmoveError(f"The engine failed: {cause}. {_NEXT_STEP}")


def _convert_nodes_to_depth(nodes: int) -> int:
    """Return the depth that a conventional engine reaches in about `nodes` nodes."""
    return max(1, round(math.log(nodes, _BRANCHING_FACTOR)))


def _parse_search_output(lines: list[str]) -> EngineLine:
    """Return the last score in `lines`, which end with `bestmove`, and the last full variation of the best move.

    A bound counts as a score: it lies outside the window around the previous score, so it is the better estimate.
    """
    best_moves = lines[-1].split()[1:2]
    moves = best_moves
    score = None
    for line in reversed(lines):
        match = _SCORE.search(line)
        if not match or _SECONDARY_LINE.search(line):
            continue
        score = score or match
        variation = line.partition(" pv ")[2].split()
        if variation[:1] == best_moves and len(variation) > len(moves):
            moves = variation
        if variation and "bound" not in line:
            break
    if score is None:
        return EngineLine(None, None, moves)
    return EngineLine(None, int(score[2]), moves) if score[1] == "mate" else EngineLine(int(score[2]), None, moves)

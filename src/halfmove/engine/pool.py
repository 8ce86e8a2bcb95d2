"""Discovery of a UCI engine, and a pool of its processes."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import chess
from chess.engine import InfoDict, SimpleEngine

from halfmove.engine.client import (
    compute_timeout_seconds,
    is_searchable,
    start_analysis,
    start_engine,
    translate_engine_errors,
)
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath

_ENVIRONMENT_VARIABLES = ("HALFMOVE_ENGINE", "STOCKFISH")
_FALLBACK_DIRECTORIES = ("/usr/games", "/usr/local/games", "/opt/homebrew/bin")
_MINIMISED_OPTIONS = ("Threads", "Hash")  # one thread is deterministic, and a small hash table clears quickly
_MAX_CP = 1_000_000_000
_MAX_MATE = 30_000


class Score(NamedTuple):
    """A score from White's viewpoint. One field is None, or both if an engine cannot search the position."""

    cp: int | None
    mate: int | None


def find_engine(engine: StrPath | None = None) -> str:
    """Return the path of the executable `engine`.

    The default is HALFMOVE_ENGINE, then STOCKFISH, then `stockfish` on the PATH or in a standard directory.
    """
    configured_engine = engine or next(filter(None, map(os.environ.get, _ENVIRONMENT_VARIABLES)), None)
    program = os.fspath(configured_engine or "stockfish")
    executable_path = shutil.which(program) or shutil.which(program, path=os.pathsep.join(_FALLBACK_DIRECTORIES))
    if executable_path is None and configured_engine:
        raise HalfmoveError(
            f"There is no program {program!r} to run as the engine. Check `engine` or {_ENVIRONMENT_VARIABLES[0]}."
        )
    if executable_path is None:
        raise HalfmoveError(
            "Stockfish was not found. Install it (apt or brew install stockfish), or pass its path as `engine`."
        )
    return executable_path


@dataclass(frozen=True)
class EnginePool:
    """Running processes of one engine, each of which searches one position at a time."""

    name: str  # as reported by the engine
    engines: list[SimpleEngine]

    def evaluate_positions(
        self, positions: Sequence[tuple[str, bool]], nodes: int, on_score: Callable[[int, Score], None]
    ) -> None:
        """Search each (FEN, is Chess960) of `positions` for `nodes` nodes, and call `on_score(index, score)`.

        Calls come in any order. Every search starts a new game, so a score depends neither on earlier positions nor on
        the number of engines.
        """
        idle_engines = list(self.engines)
        running_searches = dict[Future[InfoDict], tuple[int, SimpleEngine]]()

        def collect_finished_searches() -> None:
            finished_searches = wait(running_searches, compute_timeout_seconds(nodes), FIRST_COMPLETED).done
            if not finished_searches:
                raise TimeoutError
            for search in finished_searches:
                index, engine = running_searches.pop(search)
                on_score(index, _extract_score(search.result()))
                idle_engines.append(engine)

        with translate_engine_errors(
            "Finished work is kept: run the command again, or with another `engine` or `nodes`."
        ):
            for index, (fen, is_chess960) in enumerate(positions):
                board = chess.Board(fen, chess960=is_chess960)
                if not is_searchable(board):
                    on_score(index, Score(None, None))
                    continue
                if not idle_engines:
                    collect_finished_searches()
                engine = idle_engines.pop()
                running_searches[start_analysis(engine, board, nodes)] = index, engine
            while running_searches:
                collect_finished_searches()


def _extract_score(info: InfoDict) -> Score:
    """Return the score in `info` from White's viewpoint, clamped to the range that a store can hold."""

    def clamp_value(value: int | None, limit: int) -> int | None:
        return value and max(-limit, min(value, limit))

    score = info["score"].white()
    return Score(clamp_value(score.score(), _MAX_CP), clamp_value(score.mate(), _MAX_MATE))


@contextmanager
def open_engine_pool(program: str, engine_count: int) -> Iterator[EnginePool]:
    """Yield a pool of `engine_count` processes of `program`, which are closed on exit."""
    with ExitStack() as cleanup:
        engines = [cleanup.enter_context(closing(start_engine(program))) for _ in range(engine_count)]
        with translate_engine_errors("Pass another as `engine`."):
            name = engines[0].id.get("name") or Path(program).name
            supported_options = engines[0].options
            for engine in engines:
                engine.configure(
                    {
                        option: max(1, supported_options[option].min or 1)
                        for option in _MINIMISED_OPTIONS
                        if option in supported_options
                    }
                )
        yield EnginePool(name, engines)

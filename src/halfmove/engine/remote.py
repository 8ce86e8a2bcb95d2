"""Engines on the workers of a cluster. The cache of positions and the store stay with the caller."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Self

from halfmove.engine.pool import Score, find_engine, open_engine_pool
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import TaskExecutor
from halfmove.runtime.options import StrPath

_POSITIONS_PER_TASK = 400  # enough to amortise starting an engine


@dataclass(frozen=True)
class RemoteEnginePool:
    """The interface of `EnginePool` on a cluster. Each task starts one engine, which its worker must have installed."""

    name: str
    engine: StrPath | None
    executor: TaskExecutor

    @classmethod
    def from_executor(cls, executor: TaskExecutor, engine: StrPath | None) -> Self:
        """Return a pool that runs `engine` on `executor`, after asking one worker for the engine's name."""
        (name,) = executor.map(_query_engine_name, [engine])
        return cls(name, engine, executor)

    def evaluate_positions(
        self, positions: Sequence[tuple[str, bool]], nodes: int, on_score: Callable[[int, Score], None]
    ) -> None:
        """Search `positions`, as (FEN, is Chess960), for `nodes` nodes, and call `on_score(index, score)` in order."""
        batches = (
            positions[offset : offset + _POSITIONS_PER_TASK] for offset in range(0, len(positions), _POSITIONS_PER_TASK)
        )
        batch_scores = self.executor.map(partial(_evaluate_batch, self.engine, self.name, nodes), batches)
        for index, score in enumerate(chain.from_iterable(batch_scores)):
            on_score(index, score)


def _query_engine_name(engine: StrPath | None) -> str:
    """Start `engine` on this machine, and return the name that it reports."""
    with open_engine_pool(find_engine(engine), 1) as pool:
        return pool.name


def _evaluate_batch(
    engine: StrPath | None, expected_name: str, nodes: int, positions: Sequence[tuple[str, bool]]
) -> list[Score]:
    """Return the scores of `positions` at `nodes` nodes, from a local `engine` that must report `expected_name`."""
    scores_by_index: dict[int, Score] = {}
    with open_engine_pool(find_engine(engine), 1) as pool:
        if pool.name != expected_name:
            raise HalfmoveError(
                f"One worker has {expected_name} and another {pool.name}. Install the same engine on each."
            )
        pool.evaluate_positions(positions, nodes, scores_by_index.__setitem__)
    return [scores_by_index[index] for index in range(len(positions))]

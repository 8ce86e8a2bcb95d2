"""Ordered, bounded-memory execution of tasks on threads or on a cluster."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

lazy from threadpoolctl import threadpool_limits

from halfmove.runtime.extras import require_extra
from halfmove.runtime.progress import show_progress
lazy from halfmove.runtime.cluster import connect_to_scheduler


@dataclass(frozen=True)
class TaskExecutor:
    """A serial, threaded or distributed executor that keeps about `worker_count` tasks in flight."""

    submit: Callable[[Callable[[], Any]], Any] | None  # returns a future. If None, tasks run on the calling thread
    worker_count: int

    def map[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Yield `function(item)` for each of `items`, in order. Few are read ahead, so `items` may be unbounded."""
        if self.submit is None:
            yield from map(function, items)
            return
        pending_futures: deque[Any] = deque()
        try:
            for item in items:
                pending_futures.append(self.submit(partial(function, item)))
                if len(pending_futures) > self.worker_count:
                    yield pending_futures.popleft().result()
            while pending_futures:
                yield pending_futures.popleft().result()
        finally:
            for future in pending_futures:
                future.cancel()


SERIAL_EXECUTOR = TaskExecutor(None, 1)


def get_core_count() -> int:
    """Return the number of logical CPUs that this process may use."""
    return os.process_cpu_count() or 1


@contextmanager
def create_thread_executor(thread_count: int | None = None) -> Iterator[TaskExecutor]:
    """Yield an executor with `thread_count` threads, by default one per core.

    Threads suffice, because kernels, Polars, Arrow and zstd all release the GIL.
    """
    thread_count = thread_count or get_core_count()
    executor = ThreadPoolExecutor(thread_count)
    is_abandoned = False
    try:
        yield TaskExecutor(executor.submit, thread_count)
    except GeneratorExit:  # the garbage collector may close a generator on any thread, even on one of these
        is_abandoned = True
        raise
    finally:
        executor.shutdown(wait=not is_abandoned)


def limit_blas_threads() -> AbstractContextManager[object]:
    """Limit BLAS to one thread in the block, so that it does not compete with halfmove's own threads."""
    return threadpool_limits(1, "blas")


def run_concurrently[Result](
    label: str, tasks: Mapping[str, Callable[[], Result]], thread_count: int | None = None
) -> dict[str, Result]:
    """Run `tasks` on `thread_count` threads (default: one per core), and return their results by name.

    Tasks start in reverse order. A progress bar titled `label` counts the completed tasks.
    """
    executor = ThreadPoolExecutor(thread_count or get_core_count())
    try:
        with limit_blas_threads() if thread_count != 1 else nullcontext():
            futures = {name: executor.submit(tasks[name]) for name in reversed(list(tasks))}
            with show_progress(label, len(tasks)) as set_progress:
                for completed_count, future in enumerate(as_completed(futures.values()), 1):
                    future.result()
                    set_progress(completed_count)
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
    return {name: futures[name].result() for name in tasks}


def get_executor(scheduler: str | None) -> TaskExecutor:
    """Return an executor on the Dask scheduler at the address `scheduler`, or the serial executor for None."""
    if scheduler is None:
        return SERIAL_EXECUTOR
    with require_extra("`scheduler`"):
        return TaskExecutor(*connect_to_scheduler(scheduler))

"""Task submission to Dask distributed. A task reruns if its worker dies, so none may modify a file in place."""

import atexit
import logging
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import dask
import distributed
from distributed.comm.core import CommClosedError

from halfmove.runtime.errors import HalfmoveError

TIMEOUT_SECONDS = 20
_TASKS_PER_THREAD = 2  # results are consumed in order, so a spare task hides the latency of a slow one
_VERSION_CHECKED_PACKAGES = ("halfmove", "polars")  # tasks contain pickled halfmove functions and Polars queries
_DASK_CONFIG = {"distributed.admin.large-graph-warning-threshold": "1GB"}  # a task carries its model and its games
_clients: dict[str, distributed.Client] = {}
_logger = logging.getLogger("halfmove")


@dataclass(frozen=True)
class _Task:
    """A Dask future with the `result` and `cancel` methods of a `concurrent.futures.Future`."""

    address: str
    future: distributed.Future[Any]

    def result(self) -> Any:
        """Block until the task finishes and return its result. Warn once if the cluster loses all its workers."""
        has_warned = False
        with _translate_dask_errors(self.address):
            while True:
                try:
                    return self.future.result(TIMEOUT_SECONDS)
                except TimeoutError:
                    if self.future.done():  # the task's own error, or its result came just now
                        return self.future.result()
                if not has_warned and not self.future.client.nthreads():
                    _logger.warning(f"The cluster at {self.address} has no workers left. Waiting for one to join.")
                    has_warned = True

    def cancel(self) -> None:
        """Release the future, so that the scheduler drops the task."""
        self.future.release()


def connect_to_scheduler(address: str) -> tuple[Callable[[Callable[[], Any]], _Task], int]:
    """Return a function that submits a task to the scheduler at `address`, and the number of tasks to keep queued."""
    if address not in _clients or _clients[address].status != "running":
        _clients[address] = _create_client(address)
    client = _clients[address]

    def submit_task(function: Callable[[], Any]) -> _Task:
        with _translate_dask_errors(address), dask.config.set(_DASK_CONFIG):
            return _Task(address, client.submit(function, pure=False))

    with _translate_dask_errors(address):
        return submit_task, _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))


def _create_client(address: str) -> distributed.Client:
    """Connect to the scheduler at `address`, and check that it has workers with matching package versions."""
    try:
        client = distributed.Client(address, timeout=TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HalfmoveError(
            f"No Dask scheduler answers at {address!r}. Start one with `dask scheduler`, and give tcp://HOST:8786."
        ) from error
    atexit.register(client.close)
    try:
        client.wait_for_workers(1, TIMEOUT_SECONDS)
    except TimeoutError as error:
        raise HalfmoveError(f"The scheduler has no workers. Start some with `dask worker {address}`.") from error
    for package in _VERSION_CHECKED_PACKAGES:
        for worker, worker_version in client.run(version, package, on_error="return").items():
            if worker_version != version(package):
                installed_description = (
                    f"{package} {worker_version}" if isinstance(worker_version, str) else f"no {package}"
                )
                raise HalfmoveError(
                    f"The worker {worker} has {installed_description}. Install {package} {version(package)} on each."
                )
    return client


@contextmanager
def _translate_dask_errors(address: str) -> Iterator[None]:
    """Convert Dask failures in the block to HalfmoveError. `address` names the scheduler in the message."""
    try:
        yield
    except distributed.KilledWorker as error:
        raise HalfmoveError(
            "One task killed worker after worker. Give each thread 1.5 GB, and run the command again."
        ) from error
    except (CancelledError, CommClosedError, distributed.client.ClosedClientError) as error:
        logging.getLogger("distributed.client").setLevel(logging.CRITICAL)  # it logs its own tracebacks as it closes
        raise HalfmoveError(f"The scheduler at {address} was lost. Start it, and run the command again.") from error
    except FileNotFoundError as error:
        raise HalfmoveError(
            f"A worker cannot see {error.filename or 'the store'}. Keep the games and the store on a disk that every "
            "machine has at the same path."
        ) from error

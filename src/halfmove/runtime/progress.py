"""Progress bars on standard error, shown only when that is a terminal."""

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import cache

lazy from rich.console import Console
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from halfmove.runtime.text import escape_control_characters

_display_lock = threading.Lock()


@contextmanager
def show_progress(label: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a bar titled `label`, and yield a function that sets the completed amount out of `total`.

    If `total` is None, the bar is indeterminate. Concurrent calls get one line each.
    """
    if not sys.stderr.isatty():
        yield lambda completed: None
        return
    with _display_lock:
        display = _get_progress_display()
        task = display.add_task(escape_control_characters(label), total=total)
        display.start()
    try:
        yield lambda completed: display.update(task, completed=completed)
    finally:
        with _display_lock:
            display.remove_task(task)
            if not display.tasks:
                display.stop()
                _get_progress_display.cache_clear()


def iter_with_progress[Item](label: str, items: Collection[Item]) -> Iterator[Item]:
    """Yield `items`, with a progress bar titled `label` that counts those that the caller has processed."""
    with show_progress(label, len(items)) as set_progress:
        for completed_count, item in enumerate(items, 1):
            yield item
            set_progress(completed_count)


@cache
def _get_progress_display() -> Progress:
    """Return the display that all active progress bars share."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    return Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

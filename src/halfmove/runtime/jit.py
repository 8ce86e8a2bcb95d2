"""Decorators that compile Python functions with Numba.

A `kernel` is called from Python, releases the GIL and is cached on disk. An `inner` function is compiled into the
kernels that call it, and stays plain Python for other callers. Neither counts references to arrays, which would cost
more than the work itself, so neither may allocate or return an array: the caller passes the output array. An
`allocating_kernel` may do both.
"""

import ast
import hashlib
import logging
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from halfmove.runtime.directories import copy_prebuilt_directory, get_code_cache_directory
from halfmove.runtime.progress import show_progress

_SOURCE_ROOT = Path(__file__).parents[2]
_NUMBA_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Numba's settings that do not change the machine code of a kernel, none of which is parallel.
_RUNTIME_SETTINGS = {
    "NUMBA_CACHE_DIR",
    "NUMBA_COLOR_SCHEME",
    "NUMBA_DEBUG_CACHE",
    "NUMBA_DISABLE_CUDA",
    "NUMBA_NUM_THREADS",
    "NUMBA_THREADING_LAYER",
    "NUMBA_THREADING_LAYER_PRIORITY",
}
_locator_lock = threading.Lock()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` as a disk-cached entry point that releases the GIL and cannot allocate arrays."""
    return _compile_with_cache(function, _nrt=False)


def allocating_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` like `kernel`, but with reference counting, so that it may allocate and return arrays."""
    return _compile_with_cache(function)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """Make `function` callable from kernels. For Python callers it stays uncompiled."""
    return cast(Function, register_jitable(_nrt=False, **_NUMBA_OPTIONS)(function))


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Register a small or hot `function` like `inner`, and force LLVM to inline it into each caller."""
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_NUMBA_OPTIONS)(function))


def inline_at_source[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline a large `function` into its single caller in Numba's IR, before any compilation.

    Numba optimises each function together with all its callees, so every extra layer of `inner` functions costs as much
    compile time as everything beneath it.
    """
    return cast(Function, numba.njit(inline="always", **_NUMBA_OPTIONS)(function))


def _compile_with_cache[Function: Callable[..., Any]](function: Function, **options: bool) -> Function:
    """Return a Numba dispatcher for `function`, with the extra `options`, that caches through CacheLocator."""
    with _locator_lock:
        previous_locators = numba.config.CACHE_LOCATOR_CLASSES
        numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.CacheLocator"
        try:
            decorator = numba.njit(
                nogil=True, cache=get_kernel_cache_directory() is not None, **_NUMBA_OPTIONS, **options
            )
            return cast(Function, decorator(function))
        finally:
            numba.config.CACHE_LOCATOR_CLASSES = previous_locators


class CacheLocator:
    """Numba's cache locator for kernels, selected through the setting NUMBA_CACHE_LOCATOR_CLASSES.

    Numba detects changes to a kernel's own file only, so the directory is named by a hash of everything that the file
    imports. It is therefore valid for every copy of the package, and warm_up.py can fill it at installation.
    """

    used_directories: ClassVar[set[Path]] = set()

    def __init__(self, function: Callable[..., Any]) -> None:
        """Select the cache directory for `function`, and initialise it from the prebuilt copy on first use."""
        self._directory = cast(Path, get_kernel_cache_directory()) / _compute_module_fingerprint(function.__module__)
        self._py_file = function.__code__.co_filename  # Numba names it in a warning
        self._line_number = function.__code__.co_firstlineno
        if self._directory not in self.used_directories:
            self.used_directories.add(self._directory)
            copy_prebuilt_directory(self._directory)

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self:
        """Return the locator for `function`. Numba also passes its source `file`, which is not needed."""
        return cls(function)

    def ensure_cache_path(self) -> None:
        """Create the cache directory."""
        self._directory.mkdir(parents=True, exist_ok=True)

    def get_cache_path(self) -> str:
        """Return the cache directory."""
        return str(self._directory)

    def get_source_stamp(self) -> str:
        """Return the source fingerprint, which Numba compares to detect a stale entry."""
        return self._directory.name

    def get_disambiguator(self) -> str:
        """Return the function's line number, which distinguishes functions of the same name."""
        return str(self._line_number)


@cache
def get_kernel_cache_directory() -> Path | None:
    """Create and return the kernel cache for this Numba version and its settings, or None if it is unwritable."""
    settings = sorted(
        variable
        for variable in os.environ.items()
        if variable[0].startswith("NUMBA_") and variable[0] not in _RUNTIME_SETTINGS
    )
    directory = get_code_cache_directory() / "kernels" / f"numba-{numba.__version__}-{_hash_text(str(settings))}"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError:
        return None
    return directory


@cache
def _compute_module_fingerprint(module_name: str) -> str:
    """Return a hash of the source of `module_name` and of the halfmove modules that it imports, transitively."""
    path = _SOURCE_ROOT.joinpath(*module_name.split(".")).with_suffix(".py")
    if not module_name.startswith("halfmove.") or not path.is_file():
        return "other"
    source = path.read_text(encoding="utf-8")
    return _hash_text(source + "".join(map(_compute_module_fingerprint, _list_imported_modules(source))))


def _hash_text(text: str) -> str:
    """Return the first 16 hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _list_imported_modules(source: str) -> list[str]:
    """Return every dotted name in the `from` imports of `source` that could be a module."""
    # imports end before the first definition, and parsing the rest is slow
    import_section = source.partition("\n\n\n")[0]
    imports = [node for node in ast.parse(import_section).body if isinstance(node, ast.ImportFrom) and node.module]
    return [
        name
        for node in imports
        for name in (str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names))
    ]


class _CompileListener(event.Listener):  # type: ignore[misc]
    """A listener that logs a notice and shows a progress bar while a kernel that was not prebuilt compiles."""

    has_logged = False
    depth = 0
    progress_stack = ExitStack()

    def on_start(self, start_event: Any) -> None:
        """Show the notice and the progress bar if `start_event` begins an outermost compilation of halfmove code."""
        self.depth += 1
        if self.depth == 1 and start_event.data["dispatcher"].py_func.__module__.startswith("halfmove."):
            if not self.has_logged:
                frequency = (
                    "once"
                    if get_kernel_cache_directory()
                    else "at every run, since your cache directory is not writable"
                )
                logging.getLogger("halfmove").info(f"Compiling for this machine. That happens {frequency}.")
            self.has_logged = True
            self.progress_stack.enter_context(show_progress("Compiling", None))

    def on_end(self, end_event: Any) -> None:
        """Remove the progress bar if `end_event` ends the outermost compilation."""
        self.depth -= 1
        if not self.depth:
            self.progress_stack.close()


event.register("numba:compile", _CompileListener())

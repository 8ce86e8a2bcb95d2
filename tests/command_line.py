"""The command line in a separate process, forked from one that has already imported the slow libraries."""

import multiprocessing
import os
import subprocess
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

# None of halfmove's own modules, so that a command that forgets an import still fails.
_LIBRARIES = ["numba.np.arraymath", "polars", "pyarrow.parquet", "scipy.optimize", "lightgbm", "typer", "chess.engine"]


def run_command(arguments, stdin):
    if stdin or "forkserver" not in multiprocessing.get_all_start_methods():
        return subprocess.run([sys.executable, "-m", "halfmove", *arguments], input=stdin, capture_output=True)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_LIBRARIES)
    with TemporaryDirectory() as directory:
        outputs = Path(directory, "stdout"), Path(directory, "stderr")
        process = context.Process(target=_run_main, args=(arguments, dict(os.environ), outputs))
        process.start()
        process.join()
        return subprocess.CompletedProcess(arguments, process.exitcode, *(path.read_bytes() for path in outputs))


def _run_main(arguments, environment, outputs):
    os.environ.clear()
    os.environ.update(environment)
    for file_descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), file_descriptor)
    for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):  # as pyproject.toml sets for pytest
        warnings.simplefilter("error", category)
    sys.argv[:] = ["halfmove", *arguments]
    from halfmove.cli.main import main

    main()

import os
import subprocess
from pathlib import Path

import pytest

from tests.command_line import run_command

os.environ.setdefault("OMP_WAIT_POLICY", "passive")  # as the command line does
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the test processes fill the cores already
SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HALFMOVE_CACHE", str(tmp_path_factory.mktemp("cache")))
        for service in ("LICHESS", "LICHESS_DUMPS", "CHESSCOM", "TWIC"):  # no test may reach a real host
            patch.setenv(f"HALFMOVE_{service}_URL", "http://127.0.0.1:9")
        yield


@pytest.fixture(scope="session")
def real_games():
    """The directory of real games, which is not part of the repository."""
    if not (SHARED / "data").is_dir():
        pytest.skip("../shared is absent")
    return SHARED / "data"


@pytest.fixture(scope="session")
def run():
    """Run the command line as a user would, expecting that exit status."""

    def run_halfmove(*arguments, status=0, stdin=b""):
        completed_process = run_command(list(map(str, arguments)), stdin)
        notices = [line for line in completed_process.stderr.decode().splitlines() if not line.startswith("Compiling")]
        assert completed_process.returncode == status, notices
        assert not any("Traceback" in line for line in notices)
        return subprocess.CompletedProcess(arguments, status, completed_process.stdout.decode(), notices)

    return run_halfmove


@pytest.fixture(scope="session")
def stockfish():
    from halfmove import HalfmoveError
    from halfmove.engine.pool import find_engine

    try:
        return find_engine()
    except HalfmoveError:
        pytest.skip("Stockfish is not installed")

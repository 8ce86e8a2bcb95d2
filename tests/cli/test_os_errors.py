"""Tests that an operating system error is reported with its path and cause."""

import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import polars as pl
import pytest

import halfmove
from halfmove.cli.os_errors import format_os_error
from halfmove.runtime.atomic_writes import write_atomically
from tests.samples import format_game, write_games

resource = pytest.importorskip("resource")


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    # Under the size limit, Python would write truncated bytecode.
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    warmup_path = write_games(tmp_path / "first.pgn", format_game())
    halfmove.export(warmup_path, tmp_path / "again.pgn")
    halfmove.info(warmup_path)  # These two calls cache the compiled kernels before the size limit applies.
    return write_games(tmp_path / "games.pgn", *(format_game(Round=number) for number in range(50)))


@contextmanager
def limit_file_size():
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def capture_os_error_message(action):
    with limit_file_size():
        with pytest.raises(OSError) as exception_info:
            action()
        return format_os_error(exception_info.value)


def test_format_os_error_names_path_and_file_size_limit(tmp_path, source):
    cause = "this shell limits a file to 2 kB. Raise that with `ulimit -f`."
    cache_message = capture_os_error_message(lambda: halfmove.info(source))
    assert cache_message.startswith(f"Cannot write to {tmp_path / 'cache'}")
    assert cache_message.endswith(f" (halfmove's cache): {cause}")
    assert (
        capture_os_error_message(lambda: halfmove.ingest(source, tmp_path / "store"))
        == f"Cannot write to {tmp_path / 'store'}: {cause}"
    )
    halfmove.info(source)
    for output in tmp_path / "out.pgn", tmp_path / "out.parquet":
        assert (
            capture_os_error_message(lambda output=output: halfmove.export(source, output))
            == f"Cannot write to {output}: {cause}"
        )

    def write_with_polars():
        with write_atomically(tmp_path / "out.csv") as temporary_path:
            pl.DataFrame({"number": range(5000)}).write_csv(temporary_path)

    assert capture_os_error_message(write_with_polars) == f"Cannot write to {tmp_path / 'out.csv'}: {cause}"


@pytest.mark.parametrize(
    ("error_number", "expected_text"),
    [
        (errno.ENOSPC, "its disk is full. Free some space there, or"),
        (errno.EDQUOT, "your quota"),
        (errno.EFBIG, "takes no file that large"),
        (errno.EROFS, "read-only"),
        (errno.EACCES, "permission"),
        (errno.ENOTDIR, "Not a directory"),
    ],
)
def test_format_os_error_describes_each_errno(tmp_path, monkeypatch, error_number, expected_text):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    for path in tmp_path / "cache/halfmove-cache/games", tmp_path / "store":
        line = format_os_error(OSError(error_number, os.strerror(error_number), str(path)))
        assert str(path) in line and expected_text in line
        assert ("set HALFMOVE_CACHE" in line) == (path.name == "games")
        assert ("space" in line) == (error_number == errno.ENOSPC)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no device that is always full")
def test_main_names_standard_output_when_disk_is_full():
    with Path("/dev/full").open("wb") as full_device:
        completed_process = subprocess.run(
            [sys.executable, "-m", "halfmove", "--version"], stdout=full_device, stderr=subprocess.PIPE
        )
    (line,) = completed_process.stderr.decode().splitlines()
    assert completed_process.returncode == 1 and line.startswith(
        "Error: Cannot write to standard output: its disk is full."
    )

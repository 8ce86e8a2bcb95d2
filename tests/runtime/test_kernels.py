"""The disk cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import halfmove

SCRIPT = """
import logging, polars
from halfmove.games.duplicates import hash_texts
logging.basicConfig(level=logging.INFO, format="%(message)s")
print(hash_texts(polars.Series(["e4"]))[0])
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it moves the cache directory with XDG_CACHE_HOME")


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "shipped", "prebuilt")
    return shutil.copytree(Path(halfmove.__file__).parent, tmp_path / "site/halfmove", ignore=ignored)


def run_hash_script(package, cache):
    environment = os.environ | {"PYTHONPATH": str(package.parent), "XDG_CACHE_HOME": str(cache)}
    return subprocess.run(
        [sys.executable, "-B", "-c", SCRIPT], env=environment, capture_output=True, text=True, check=True
    )


def test_kernel_is_cached_outside_package_and_recompiles_when_import_changes(package, tmp_path):
    original_paths = sorted(package.rglob("*"))
    first_run = run_hash_script(package, tmp_path / "cache")
    second_run = run_hash_script(package, tmp_path / "cache")
    assert "Compiling" in first_run.stderr and "happens once" in first_run.stderr
    assert (second_run.stdout, second_run.stderr) == (first_run.stdout, "")
    assert sorted(package.rglob("*")) == original_paths

    bits = package / "board/bits.py"
    bits.write_text(bits.read_text().replace("0x9E3779B97F4A7C15", "0x1"))
    assert run_hash_script(package, tmp_path / "cache").stdout != first_run.stdout


def test_kernel_runs_with_unwritable_cache(package, tmp_path):
    (tmp_path / "file").touch()
    completed_process = run_hash_script(package, tmp_path / "file/cache")
    assert "happens at every run" in completed_process.stderr and int(completed_process.stdout)
    assert not list(package.rglob("__pycache__"))


def test_kernel_uses_prebuilt_cache(package, tmp_path):
    first_run = run_hash_script(package, tmp_path / "cache")
    shutil.copytree(tmp_path / "cache/halfmove", package / "prebuilt")
    package_copy = shutil.copytree(package, tmp_path / "other/halfmove", copy_function=shutil.copy)
    second_run = run_hash_script(package_copy, tmp_path / "empty")
    assert (second_run.stdout, second_run.stderr) == (first_run.stdout, "")


def test_thread_count_setting_does_not_recompile_kernels(package, tmp_path, monkeypatch):
    run_hash_script(package, tmp_path / "cache")
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert run_hash_script(package, tmp_path / "cache").stderr == ""
    monkeypatch.setenv("NUMBA_BOUNDSCHECK", "1")
    assert "Compiling" in run_hash_script(package, tmp_path / "cache").stderr

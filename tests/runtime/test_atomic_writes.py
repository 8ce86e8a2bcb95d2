import subprocess
import sys

import pytest

from halfmove.runtime.atomic_writes import create_scratch_directory, write_atomically, write_directory_atomically

KILL_SCRIPT = """
import os, sys
from pathlib import Path
from halfmove.runtime.atomic_writes import *
directory = Path(sys.argv[1])
{}
"""


def run_until_killed(block, directory):
    assert subprocess.run([sys.executable, "-c", KILL_SCRIPT.format(block), directory], check=False).returncode == 9


def write_text_atomically(path, text):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


@pytest.mark.parametrize(
    "block",
    [
        "with write_atomically(directory / 'kept') as path:\n    path.write_text('half'); os._exit(9)",
        "with write_directory_atomically(directory / 'model') as path:\n"
        "    (path / 'card').write_text('half'); os._exit(9)",
        "with create_scratch_directory(directory) as path:\n    (path / 'rows').write_text('half'); os._exit(9)",
    ],
)
def test_write_atomically_deletes_leftovers_of_killed_process(tmp_path, block):
    write_text_atomically(tmp_path / "kept", "whole")
    run_until_killed(block, tmp_path)
    assert len(list_names(tmp_path)) == 3
    write_text_atomically(tmp_path / "other", "new")
    assert list_names(tmp_path) == ["kept", "other"]
    assert (tmp_path / "kept").read_text() == "whole"


def test_write_atomically_keeps_temporary_paths_in_use(tmp_path):
    with write_atomically(tmp_path / "slow") as temporary_path, create_scratch_directory(tmp_path) as scratch_directory:
        temporary_path.write_text("whole")
        write_text_atomically(tmp_path / "quick", "new")
        assert scratch_directory.exists()
    assert list_names(tmp_path) == ["quick", "slow"]
    assert (tmp_path / "slow").read_text() == "whole"


def test_write_atomically_restores_directory_after_interrupted_replacement(tmp_path):
    with write_directory_atomically(tmp_path / "model") as temporary_path:
        (temporary_path / "card").write_text("old")
    kill_between_renames = """
rename = Path.rename
Path.rename = lambda self, to: os._exit(9) if self.name == "new" else rename(self, to)
with write_directory_atomically(directory / "model") as path:
    (path / "card").write_text("new")
"""
    run_until_killed(kill_between_renames, tmp_path)
    assert "model" not in list_names(tmp_path)
    write_text_atomically(tmp_path / "other", "new")
    assert list_names(tmp_path) == ["model", "other"]
    assert (tmp_path / "model" / "card").read_text() == "old"

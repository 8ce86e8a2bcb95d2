"""Tests of the program's exit behaviour and console encoding."""

import os
import signal
import subprocess
import sys
from functools import partial

import pytest

from tests.samples import format_game, write_games

PROGRAM = [sys.executable, "-m", "halfmove"]


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_main_exits_quietly_on_closed_pipe(unbuffered):
    command = [*PROGRAM, "odds", "game", "1700", "1500"]
    environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0


@pytest.mark.skipif(sys.platform == "win32", reason="it sends SIGINT")
def test_main_exits_130_on_sigint_without_writing_page(tmp_path):
    command = [*PROGRAM, "report", "-", "-o", tmp_path / "report.html"]
    restore_sigint_handler = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=restore_sigint_handler
    ) as process:
        # more than a pipe holds, so this waits until the program reads
        process.stdin.write(format_game().encode() * 5000)
        process.stdin.flush()
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[1].strip() == b""
    assert (process.returncode, list(tmp_path.iterdir())) == (130, [])


def test_main_writes_utf8_files_on_ascii_console(tmp_path):
    source = write_games(tmp_path / "games.pgn", *(format_game(White="Дуда", Black=name) for name in "xyz"))
    environment = os.environ | {
        "LC_ALL": "C",
        "PYTHONUTF8": "0",
        "PYTHONCOERCECLOCALE": "0",
        "PYTHONIOENCODING": "ascii",
    }
    strict_command = [
        sys.executable,
        "-X",
        "warn_default_encoding",
        "-W",
        "error::EncodingWarning:halfmove",
        "-m",
        "halfmove",
    ]
    completed_process = subprocess.run(
        [*strict_command, "player", source, "-o", tmp_path / "p.html"], capture_output=True, env=environment, check=True
    )
    assert completed_process.stdout.startswith(b"The games of \\u0414\\u0443\\u0434\\u0430\n3 games")
    assert "Дуда" in (tmp_path / "p.html").read_text(encoding="utf-8")

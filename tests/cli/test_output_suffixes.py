"""A bad suffix for --output is refused before any game is read."""

import pytest
from typer.testing import CliRunner

from halfmove.cli.main import app
from halfmove.runtime.errors import HalfmoveError
from tests.game_commands import build_arguments, find_game_commands

DIRECTORY_COMMANDS = {"annotate", "forecast tune"}
FILE_COMMANDS = [
    name
    for name, command in find_game_commands().items()
    if name not in DIRECTORY_COMMANDS
    and any(parameter.name == "output" and not parameter.required for parameter in command.params)
]


@pytest.mark.parametrize("name", FILE_COMMANDS)
def test_bad_suffix_is_refused_before_games_are_read(name, tmp_path):
    arguments = build_arguments(name, tmp_path / "absent.pgn", ("a", "b"), tmp_path)
    error = CliRunner().invoke(app, [*arguments, "-o", str(tmp_path / "output.zip")]).exception
    assert isinstance(error, HalfmoveError)
    assert ".zip" in str(error)
    assert not any(tmp_path.iterdir())

"""Messages name Python parameters, and the command line shows them as flags."""

import pytest
import typer

from halfmove.cli.flags import find_command_flags, replace_parameters
from halfmove.cli.main import app


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("`since` must be a date, got 'x'.", "--from must be a date, got 'x'."),
        ("Pass `date_order='dmy'`.", "Pass --date-order dmy."),
        ("Pass `keep_duplicates=True`.", "Pass --keep-duplicates."),
        ("Name another `output`.", "Name another --output."),
        ("Run `halfmove cache --clear`, or add a `result`.", "Run `halfmove cache --clear`, or add a `result`."),
    ],
)
def test_replace_parameters_writes_the_flags_of_the_running_command(message, expected):
    flags = find_command_flags(typer.main.get_command(app), ["forecast", "train", "games.pgn"])
    assert replace_parameters(message, flags) == expected

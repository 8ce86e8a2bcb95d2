"""Run every command that reads games, in this process, and check its text, its JSON and its page."""

import html
import json
import re
import sys
import traceback
from pathlib import Path
from typing import Literal, NamedTuple
from unittest import mock

import typer
from typer.testing import CliRunner

from halfmove.cli import output
from halfmove.cli.main import app
from halfmove.render.blocks import Chart
from halfmove.render.result import Result, build_view, draw
from halfmove.render.text import format_view_lines
from halfmove.runtime.errors import HalfmoveError
from halfmove.tokenizer.files import load_named_tokenizer as load_named_tokenizer

# Options that a command needs in order to read games at all, or that bound its work.
_EXTRA_ARGUMENTS = {
    "annotate": "--nodes 1 --each 1 --player {player} -o {directory}/annotated",
    "export": "-o {directory}/exported.pgn",
    "find": "--pieces Pe4",
    "forecast tune": "--trials 1",
    "live best": "--ply 2",
    "lm reinforce": "--positions 8 --tests 8 --nodes 1 --threads 1",
    "lm train": "--tokens 64 --width 32 --layers 1 --threads 1",
    "lm trial": "--minutes 0.0001 --seeds 1",
    "lm tutor": "--no-engine --seed 0",
    "mistakes": "--limit 3",
    "odds game": "--gap 100",
    "rating history": "--player {player}",
    "style identify": "--side white --model {directory}/style-train",
    "style score": "--model {directory}/style-train",
    "tokenizer compare": "--no-peers",
}
_MISSING_VALUE = re.compile(r"(?<![\w/.-])[-+]?(nan|NaN|inf|null|None)(?![\w-])")
_ORDINARY_PHRASE = re.compile(r"None (of|stands|is|has)\b|null\s(move|model)|Real groups\W+None")
_MARKUP = re.compile(r"<(script|style|svg)\b.*?</\1>|<[^>]*>", re.DOTALL)
_CLI = typer.main.get_command(app)


class Outcome(NamedTuple):
    """How one run ended: with a result, with a one-line refusal, or with a fault that `detail` describes."""

    status: Literal["result", "refusal", "fault"]
    detail: str = ""


class _RefusalError(Exception):
    """A command's own refusal, as distinct from a HalfmoveError that checking its result raises."""


def find_game_commands(group=_CLI, prefix=""):
    """Return each command under `group` that has the options for selecting games, by its full name."""
    commands = {}
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            commands |= find_game_commands(command, f"{prefix}{name} ")
        elif any(parameter.name == "keep_duplicates" for parameter in command.params):
            commands[prefix + name] = command
    return commands


def build_arguments(name, games_path, players, output_directory):
    """Return the arguments that run the command `name` on `games_path`, writing only into `output_directory`.

    Args:
        name: A key of `find_game_commands()`.
        games_path: The file of games.
        players: Two names in that file. The first is the subject of commands about one player.
        output_directory: An existing directory. `style score` and `style identify` read the model trained into it.
    """
    games = str(games_path)
    player, opponent = players
    positional = {"games": games, "subject": games, "name": player, "opponent": player}
    positional |= {"white": player, "black": opponent}
    stem = output_directory / name.replace(" ", "-")
    extra = _EXTRA_ARGUMENTS.get(name, "").split()
    arguments = name.split()
    for parameter in find_game_commands()[name].params:
        description = f"{parameter.default} {parameter.metavar} {getattr(parameter, 'help', '')}"
        if parameter.param_type_name == "argument":
            arguments += [positional[parameter.name]] if parameter.name in positional else []
        elif parameter.name == "games" and games not in arguments:
            arguments += ["--games", games]
        elif parameter.name == "analyse":
            arguments += ["--analyse", "0"]
        elif parameter.name == "output" and parameter.required:
            arguments += ["-o", str(stem)]
        elif parameter.name == "output" and ".html" in description:
            arguments += ["-o", f"{stem}.html"]
        elif parameter.name == "output" and "CSV" in description:
            arguments += ["-o", f"{stem}.csv"]
    return arguments + [word.format(player=player, directory=output_directory) for word in extra]


def check_command(name, games_path, players, output_directory, as_json=True, options=()):
    """Run the command `name` once, as `build_arguments` describes, and return its `Outcome`.

    With `as_json`, the result is also rendered as text and as a page, so that one run checks all three forms.
    `options` are appended to the arguments. The character tokenizer replaces GPT-2's, so nothing is downloaded.
    """
    arguments = [*build_arguments(name, games_path, players, output_directory), *options]
    as_json = as_json and any(parameter.name == "as_json" for parameter in find_game_commands()[name].params)
    try:
        with (
            mock.patch.object(output, "print_json", wraps=output.print_json) as say_json,
            mock.patch("halfmove.tokenizer.files.load_gpt2_tokenizer", lambda: load_named_tokenizer("characters")),
        ):
            stdout, stderr = _invoke(arguments + ["--json"] * as_json)
        if as_json:
            json.loads(stdout)
            _check_views(say_json.call_args.args[0], output_directory / "result.html")
        else:
            assert stdout or stderr, "The command printed nothing."
            _check_text(stdout)
        for page_path in (Path(argument) for argument in arguments if argument.endswith(".html")):
            _check_page(page_path.read_text(encoding="utf-8"))
    except _RefusalError as refusal:
        return Outcome("refusal", str(refusal))
    except Exception as error:
        return Outcome("fault", "".join(traceback.format_exception(error, limit=-4)))
    return Outcome("result")


def _invoke(arguments):
    """Return the standard output and error of a run. Unlike `CliRunner.invoke`, this builds the parser only once.

    Raises:
        _RefusalError: If the command refuses its input in one clear line.
    """
    with CliRunner().isolation(input="next\nquit\n") as (stdout, stderr, _):
        try:
            exit_status = _CLI.main(arguments, "halfmove", standalone_mode=False)
        except HalfmoveError as error:
            _check_refusal(str(error))
            raise _RefusalError(str(error)) from error
        assert not exit_status, f"The exit status is {exit_status}."
        sys.stdout.flush()
        sys.stderr.flush()
        return stdout.getvalue().decode(), stderr.getvalue().decode()


def _check_refusal(message):
    """Assert that `message` is one line, with no missing value in it."""
    assert len(message.splitlines()) == 1, f"The refusal is not one line: {message!r}"
    _check_text(message)


def _check_views(result, page_path):
    """Assert that the text, the page and the charts of `result` are sound, if it has a view."""
    if not isinstance(result, Result):
        return
    result_view = build_view(result)
    _check_text("\n".join(format_view_lines(result_view)))
    draw(result, page_path)
    _check_page(page_path.read_text(encoding="utf-8"))
    for name, block in result_view.iter_named_blocks():
        if isinstance(block, Chart):
            assert any(block.plot.build_standalone_spec(block.title)["datasets"].values()), (
                f"The chart {name!r} has no data."
            )


def _check_page(page):
    """Assert that the visible text of the HTML `page` has no missing value."""
    _check_text(html.unescape(_MARKUP.sub(" ", page)))


def _check_text(text):
    """Assert that `text` shows no missing value, such as nan or None."""
    text = _ORDINARY_PHRASE.sub("", text)
    match = _MISSING_VALUE.search(text)
    assert not match, f"A missing value is shown: {text[max(match.start() - 100, 0) : match.end() + 60]!r}"

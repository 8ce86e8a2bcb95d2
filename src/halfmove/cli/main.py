"""The `halfmove` program: its command tree, logging and exit codes."""

import errno
import gc
import io
import logging
import os
import sys
from typing import Annotated, Any, NoReturn

import typer
from typer.core import TyperGroup

import halfmove
from halfmove.cli import (
    forecast,
    games,
    live,
    lm,
    mistakes,
    odds,
    pages,
    personal,
    rating,
    style,
    tokenizer,
)
from halfmove.cli.flags import find_command_flags, replace_parameters
from halfmove.runtime.errors import HalfmoveError, annotate_write_errors
from halfmove.runtime.text import escape_control_characters
lazy from halfmove.cli.os_errors import format_os_error


class _RootGroup(TyperGroup):
    """The root command group, for which a closed standard output is not an error."""

    def invoke(self, ctx: Any) -> Any:
        """Run the command in `ctx`. Ignore a closed pipe (as after `| head`), which Typer counts as a failure."""
        try:
            return super().invoke(ctx)
        except OSError as error:
            if not _is_closed_pipe_error(error):
                raise
            return _discard_stdout()


app = typer.Typer(
    cls=_RootGroup,
    help="Learn from chess games. Start with `halfmove player lichess:@NAME` or `halfmove report GAMES`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(personal.app)
app.add_typer(mistakes.app)
app.add_typer(pages.app)
app.add_typer(games.app)
app.add_typer(rating.app, name="rating")
app.add_typer(forecast.app, name="forecast")
app.add_typer(odds.app, name="odds")
app.add_typer(live.app, name="live")
app.add_typer(style.app, name="style")
app.add_typer(tokenizer.app, name="tokenizer")
app.add_typer(lm.app, name="lm")

_EXIT_INPUT_ERROR = 1
_EXIT_INTERRUPTED = 130
_STANDARD_OUTPUT = "standard output"


def _show_version(is_requested: bool) -> None:
    """Print the version and exit, if `is_requested`."""
    if is_requested:
        print(f"halfmove {halfmove.__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Declare the option for `version`, which its callback handles."""


class _StderrHandler(logging.Handler):
    """A logging handler that writes the library's messages to standard error."""

    def emit(self, record: logging.LogRecord) -> None:
        """Print the message of `record`, with a prefix if it is a warning."""
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + _format_message(record.getMessage()), file=sys.stderr)


def main() -> None:
    """Run the command line, and report an expected error as one line with a non-zero exit code."""
    # Spin-waiting OpenMP threads slow LightGBM down on a loaded machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    gc.set_threshold(50_000)  # Importing Numba would otherwise trigger hundreds of useless collections.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # The console's encoding may not cover every name.
    if isinstance(sys.stdout, io.TextIOWrapper):
        for name in ("write", "flush"):  # Attribute a full disk behind `>` to standard output.
            setattr(sys.stdout.buffer, name, annotate_write_errors(_STANDARD_OUTPUT)(getattr(sys.stdout.buffer, name)))
    logger = logging.getLogger("halfmove")
    logger.handlers = [_StderrHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO)
    try:
        try:
            app()
        finally:
            sys.stdout.flush()
            # Skips a 0.3 s collection at exit. Triton, which PyTorch imports, reports uncollected objects as leaks.
            if "torch" not in sys.modules:
                gc.freeze()
    except KeyboardInterrupt:
        sys.exit(_EXIT_INTERRUPTED)
    except HalfmoveError as error:
        _exit_with_error(str(error))
    except MemoryError:
        _exit_with_error("Out of memory. Choose fewer games, for example with --sample-players.")
    except OSError as error:
        if _is_closed_pipe_error(error):
            return _discard_stdout()
        if error.filename == _STANDARD_OUTPUT:
            _discard_stdout()
        _exit_with_error(format_os_error(error))
    except Exception as error:
        if not (type(error).__module__.startswith("polars") and "parquet" in str(error).lower()):
            raise
        _exit_with_error(
            "A part of the store is damaged. Ingest the games into a new store, or run `halfmove cache --clear`."
        )


def run_uci() -> None:
    """Run `halfmove lm uci`: the entry point `halfmove-uci`, for GUIs that cannot pass arguments to an engine."""
    sys.argv[1:1] = ["lm", "uci"]
    main()


def _is_closed_pipe_error(error: OSError) -> bool:
    """Return whether `error` means a closed pipe, which Windows reports as an invalid argument."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and error.filename is None
    return isinstance(error, BrokenPipeError) or on_windows


def _discard_stdout() -> None:
    """Redirect standard output to the null device, so that the flush at exit cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _format_message(message: str) -> str:
    """Return `message` as printable text, with the Python parameters that it names written as flags."""
    if "`" in message:
        message = replace_parameters(message, find_command_flags(typer.main.get_command(app), sys.argv[1:]))
    return escape_control_characters(message)


def _exit_with_error(message: str) -> NoReturn:
    """Print `message` to standard error and exit with the code for invalid input."""
    print(f"Error: {_format_message(message)}", file=sys.stderr)
    sys.exit(_EXIT_INPUT_ERROR)

"""The arguments and options that many commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

lazy from halfmove.games.loading import open_games
lazy from halfmove.render.output_paths import CSV_SUFFIXES, check_output_path
lazy from halfmove.render.pictures import check_picture_path
lazy from halfmove.runtime.directories import expand_path


def _check_csv_output(path: Path | None) -> Path | None:
    """Return `path`, or raise HalfmoveError if it cannot name a CSV file."""
    if path is not None:
        check_output_path(expand_path(path), CSV_SUFFIXES)
    return path


_GAMES_HELP = (
    "Sources of games: stores, files, directories, - for standard input, lichess:2023-09, "
    "lichess:@NAME, chesscom:@NAME or twic:1500."
)
GamesArgument = Annotated[list[str], typer.Argument(metavar="GAMES...", help=_GAMES_HELP, show_default=False)]
OptionalGames = Annotated[list[str] | None, typer.Argument(metavar="[GAMES]...", help=_GAMES_HELP, show_default=False)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
Seed = Annotated[int, typer.Option(min=0, help="Random seed. The same seed gives the same result.")]
Output = Annotated[Path, typer.Option("--output", "-o", help="Path of the output file.")]
CsvOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="CSV",
        callback=_check_csv_output,
        help="Write one row for each prediction to this CSV file.",
    ),
]
ModelOutput = Annotated[
    Path, typer.Option("--output", "-o", metavar="MODEL", help="Directory in which to save the model.")
]
ModelOption = Annotated[
    str | None, typer.Option("--model", help="Directory of a saved model. Default: the shipped model.")
]


def _build_option_annotation(value_type: Any, flag: str, help: str, panel: str, metavar: str | None = None) -> Any:
    """Return the Typer annotation of an option `flag` of `value_type`, listed under the help panel `panel`."""
    return Annotated[
        value_type, typer.Option(flag, help=help, metavar=metavar, rich_help_panel=panel, show_default=False)
    ]


_SELECTION_PANEL = "Choosing games"
_READING_PANEL = "Reading files"
_GAME_OPTIONS = {
    "since": _build_option_annotation(
        str | None, "--from", "Select games from this date on, as in 2023-02-01.", _SELECTION_PANEL, "DATE"
    ),
    "until": _build_option_annotation(
        str | None, "--until", "Select games before this date (exclusive).", _SELECTION_PANEL, "DATE"
    ),
    "speed": _build_option_annotation(
        list[str] | None, "--speed", "Select a speed: bullet, blitz, rapid and so on. Repeatable.", _SELECTION_PANEL
    ),
    "player": _build_option_annotation(
        list[str] | None, "--player", "Select the games of this player. Repeatable.", _SELECTION_PANEL, "NAME"
    ),
    "same_person": _build_option_annotation(
        list[str] | None,
        "--same-person",
        "Treat these names or accounts as one person. Repeatable.",
        _SELECTION_PANEL,
        "A=B",
    ),
    "event": _build_option_annotation(
        str | None, "--event", "Select events whose name contains this text.", _SELECTION_PANEL
    ),
    "min_rating": _build_option_annotation(
        int | None, "--min-rating", "Select games in which both players have at least this rating.", _SELECTION_PANEL
    ),
    "max_rating": _build_option_annotation(
        int | None, "--max-rating", "Select games in which both players have at most this rating.", _SELECTION_PANEL
    ),
    "sample_players": _build_option_annotation(
        float | None,
        "--sample-players",
        "Select all games of this fraction of the players, as in 0.05.",
        _SELECTION_PANEL,
        "SHARE",
    ),
    "where": _build_option_annotation(
        str | None,
        "--where",
        'Select games by an SQL condition on the columns, as in "plies < 40".',
        _SELECTION_PANEL,
        "SQL",
    ),
    "keep_duplicates": _build_option_annotation(
        bool, "--keep-duplicates", "Keep every copy of a repeated game.", _SELECTION_PANEL
    ),
    "limit": _build_option_annotation(
        int | None, "--limit", "Read only the first N games of each file or download.", _READING_PANEL, "N"
    ),
    "ratings_are": _build_option_annotation(
        Literal["pre", "post"] | None,
        "--ratings-are",
        "Whether the stated ratings are pre-game or post-game. Default: the site's convention.",
        _READING_PANEL,
    ),
    "engine_evals": _build_option_annotation(
        Literal["mover", "white"] | None,
        "--engine-evals",
        "Viewpoint of engine comments such as {+0.41/17}. Default: the mover's.",
        _READING_PANEL,
    ),
    "columns": _build_option_annotation(
        list[str] | None,
        "--column",
        "Map a field to a column of an input table, as in white=Home.",
        _READING_PANEL,
        "OURS=THEIRS",
    ),
    "date_order": _build_option_annotation(
        Literal["dmy", "mdy"] | None,
        "--date-order",
        "Order of day and month in table dates such as 01/02/2024.",
        _READING_PANEL,
    ),
    "scheduler": _build_option_annotation(
        str | None, "--scheduler", "Read, count, score and annotate on this Dask cluster.", "Many machines", "ADDRESS"
    ),
}


def add_game_options(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with the shared game options in place of its `**options`, after its own parameters."""
    command_parameters = [
        parameter
        for parameter in inspect.signature(command).parameters.values()
        if parameter.kind != parameter.VAR_KEYWORD
    ]
    shared_options = {
        name: annotation
        for name, annotation in _GAME_OPTIONS.items()
        if name not in {parameter.name for parameter in command_parameters}
    }

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        arguments = {
            name: value for name, value in arguments.items() if name not in shared_options or value is not None
        }
        if "columns" in arguments:
            arguments["columns"] = dict(map(_parse_column_mapping, arguments["columns"]))
        if "same_person" in arguments:
            arguments["same_person"] = list(map(_parse_aliases, arguments["same_person"]))
        command(**arguments)

    added_parameters = [
        inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=_get_option_default(name), annotation=annotation
        )
        for name, annotation in shared_options.items()
    ]
    run_command.__signature__ = inspect.Signature([*command_parameters, *added_parameters])  # type: ignore[attr-defined]
    run_command.__annotations__ = {
        parameter.name: parameter.annotation for parameter in [*command_parameters, *added_parameters]
    }
    return run_command


def _get_option_default(name: str) -> bool | None:
    """Return the default value of the shared game option `name`."""
    return False if name == "keep_duplicates" else None


def _parse_column_mapping(text: str) -> tuple[str, str]:
    """Parse `text` such as "white=Home" into a field name and the name of the input column."""
    field_name, separator, column_name = text.partition("=")
    if not (field_name and separator and column_name):
        raise typer.BadParameter(f"{text!r} is not OURS=THEIRS, as in white=Home.", param_hint="--column")
    return field_name.strip(), column_name.strip()


def _parse_aliases(text: str) -> list[str]:
    """Parse `text` such as "old=new" into two or more names of one person."""
    names = [name.strip() for name in text.split("=")]
    if len(names) < 2 or not all(names):
        raise typer.BadParameter(f"{text!r} is not two or more names, as in old=new.", param_hint="--same-person")
    return names


def drop_none_values(**settings: Any) -> dict[str, Any]:
    """Return the `settings` that are not None, so that the library's defaults apply to the others."""
    return {name: value for name, value in settings.items() if value is not None}


def open_games_for_plot(games: list[str], output: Path | None, *other_suffixes: str, **options: Any) -> Any:
    """Open `games` with `options`, after checking that `output` is a valid plot path that overwrites no source.

    `other_suffixes` are also accepted for `output`.
    """
    if output is None:
        return open_games(games, **options)
    check_picture_path(output, *other_suffixes)
    dataset = open_games(games, **options)
    dataset.inputs.check_output_path(output)
    return dataset

"""The commands ingest, info, find, export, annotate and cache."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import halfmove
from halfmove.cli.arguments import AsJson, GamesArgument, add_game_options
from halfmove.cli.output import print_result
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import format_count

app = typer.Typer()


@app.command("ingest")
@add_game_options
def ingest_games(
    games: GamesArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="STORE", help="Directory of the store.")],
    headers_only: Annotated[
        bool, typer.Option("--headers-only", help="Store headers without moves: faster and smaller.")
    ] = False,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Number of worker threads. Default: one for each core.")
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Read games into a store. A new source is appended, and an interrupted run resumes."""
    print_result(halfmove.ingest(games, output, headers_only=headers_only, threads=threads, **options), as_json)


@app.command("info")
@add_game_options
def summarize_games(games: GamesArgument, as_json: AsJson = False, **options: Any) -> None:
    """Count the games, players, speeds and results."""
    print_result(halfmove.info(games, **options), as_json)


@app.command("find")
@add_game_options
def find_games(
    games: GamesArgument,
    fen: Annotated[str | None, typer.Option(help="Position to find, as a FEN. Any move order matches.")] = None,
    pieces: Annotated[
        str | None,
        typer.Option(
            help='Piece placement, as in "Ng5 kg8". Capitals are White\'s, Rd is a rook on the d-file, and '
            "~Pc means no pawn on the c-file."
        ),
    ] = None,
    material: Annotated[str | None, typer.Option(help="Exact material of both sides, as in KRPvKR.")] = None,
    pawns: Annotated[str | None, typer.Option(help='Exact pawn structure, as in "Pa2 Pd4 pe6", or as a FEN.')] = None,
    move: Annotated[
        str | None, typer.Option(help="Move played from the matching position, as in Bxh7+ or ...O-O.")
    ] = None,
    held: Annotated[
        int, typer.Option(metavar="PLIES", help="Number of consecutive plies for which the pattern must hold.")
    ] = 1,
    either_colour: Annotated[
        bool, typer.Option("--either-colour", help="Also match the pattern with the colours swapped.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Output file: the games as .pgn or .csv, or an .html page with boards."),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Find the games that reach a position or a pattern, with their score and the moves played next."""
    result = halfmove.find(
        games,
        output,
        fen=fen,
        pieces=pieces,
        material=material,
        pawns=pawns,
        move=move,
        held=held,
        either_colour=either_colour,
        **options,
    )
    print_result(result, as_json, output)


@app.command("export")
@add_game_options
def export_games(
    games: GamesArgument,
    format: Annotated[
        Literal["jsonl", "pgn", "csv", "parquet", "movetext"] | None,
        typer.Option(help="Output format. Default: inferred from the output's suffix, or else pgn."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Output file, compressed if its suffix is .zst. Default: standard output."),
    ] = None,
    dataset: Annotated[
        bool,
        typer.Option(
            "--dataset", help="Write a directory of deduplicated movetext, split by time, with a dataset card."
        ),
    ] = False,
    **options: Any,
) -> None:
    """Write the selected games in another format."""
    output = None if str(output) == "-" else output
    try:
        written_count = halfmove.export(games, output, format=format, dataset=dataset, **options)
    except BrokenPipeError:
        if not output:
            raise
        raise HalfmoveError(f"{output} was closed before every game was written. Check what reads it.") from None
    if output:
        typer.echo(f"Wrote {format_count(written_count, 'game')} to {output}.", err=True)
    elif not written_count:
        typer.echo("No game was selected.", err=True)


@app.command("annotate")
@add_game_options
def annotate_games(
    games: GamesArgument,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="STORE", help="Ingest the games into this store before annotating them."
        ),
    ] = None,
    engine: Annotated[
        str | None, typer.Option(help="Path of a UCI engine. Default: HALFMOVE_ENGINE, or else Stockfish.")
    ] = None,
    nodes: Annotated[int, typer.Option(min=1, help="Number of nodes to search in each position.")] = 20_000,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Number of engine processes. Default: one for each core.")
    ] = None,
    each: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Annotate only the latest N games of each --player.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace evals that a game has already.")] = False,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Add an engine's evals to the selected games of a store. An interrupted run resumes."""
    result = halfmove.annotate(
        games, output, engine=engine, nodes=nodes, threads=threads, each=each, overwrite=overwrite, **options
    )
    print_result(result, as_json)


@app.command("cache")
def manage_cache(
    clear: Annotated[
        bool, typer.Option("--clear", help="Delete the whole cache. Your own files are never modified.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show or clear the cache of ingested files and downloads."""
    print_result(halfmove.cache(clear=clear), as_json)

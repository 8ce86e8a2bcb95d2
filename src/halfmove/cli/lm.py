"""The `lm` commands: train, score, trial, sample, reinforce, tutor, uci and match."""

import itertools
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import halfmove
from halfmove.cli.arguments import (
    AsJson,
    CsvOutput,
    GamesArgument,
    ModelOutput,
    OptionalGames,
    Seed,
    add_game_options,
    drop_none_values,
)
from halfmove.cli.output import print_lines, print_result
from halfmove.runtime.options import Scale
lazy from halfmove.cli.tutor import TutorShell
lazy from halfmove.lm.view import iter_sample_notes
lazy from halfmove.play.tutor import check_pgn_name
lazy from halfmove.render.pictures import check_picture_path

app = typer.Typer(help="Models of the next move.", no_args_is_help=True)

MoveModel = Annotated[str | None, typer.Option("--model", help="Model: board (the default), text, or a directory.")]
Rating = Annotated[int, typer.Option(help="Rating of the players that the model imitates.")]
RatingScale = Annotated[Scale, typer.Option(help="Rating scale of --rating.")]
Engine = Annotated[str | None, typer.Option(metavar="PROGRAM", help="A UCI engine. By default, Stockfish.")]
Device = Annotated[Literal["cpu", "cuda", "mps"] | None, typer.Option(help="PyTorch device. Default: the fastest.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Number of CPU threads. With 1, --minutes is CPU time.")]
Depth = Annotated[int, typer.Option(help="Search depth in plies, with moves ordered by the model. 0 is no search.")]
Temperature = Annotated[float | None, typer.Option(help="0 always plays the likeliest move. Default: set by --rating.")]
OptionalSeed = Annotated[int | None, typer.Option(min=0, help="The same seed gives the same moves.")]
PgnOutput = Annotated[Path | None, typer.Option("--output", "-o", metavar="PGN", help="Save the games here.")]


def _make_text_option(*flags: str, help: str) -> Any:
    """Return an option with `flags` and `help`, in the help panel for text models."""
    return typer.Option(*flags, help=help, rich_help_panel="Text models", show_default=False)


@app.command()
@add_game_options
def train(
    games: GamesArgument,
    output: ModelOutput,
    recipe: Annotated[
        Literal["board", "square", "text", "staged", "masked"],
        typer.Option(help="board and square see the position; square also learns thinking time. The rest read moves."),
    ] = "board",
    model: Annotated[str | None, typer.Option(help="Fine-tune this board or square model.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Time budget in minutes. Default: 10.")] = None,
    tokens: Annotated[int | None, typer.Option(help="Budget in tokens, or in positions.")] = None,
    width: Annotated[int | None, typer.Option(help="Hidden size of the network.")] = None,
    layers: Annotated[int | None, typer.Option(help="Number of blocks in the network.")] = None,
    tokenizer: Annotated[
        str | None, _make_text_option(help="moves, bpe, characters, gpt2 or a tokenizer.json.")
    ] = None,
    whole_games: Annotated[bool | None, _make_text_option("--whole-games/--windows", help="Training context.")] = None,
    position_weights: Annotated[bool | None, _make_text_option(help="Early moves count for more in the loss.")] = None,
    number_weight: Annotated[float | None, _make_text_option(help="Loss weight of a move number, as in 0.1.")] = None,
    curriculum: Annotated[
        bool | None, _make_text_option(help="Train in stages: short, medium, openings, long.")
    ] = None,
    sharing: Annotated[bool | None, _make_text_option(help="Moves of one piece or square share embeddings.")] = None,
    side_task: Annotated[bool | None, _make_text_option(help="Also learn to predict the board.")] = None,
    device: Device = None,
    threads: Threads = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Train a move model on the selected games. Repeat the command to resume an interrupted run."""
    trained_model = halfmove.lm.train(
        **drop_none_values(
            games=games,
            output=output,
            recipe=recipe,
            model=model,
            minutes=minutes,
            tokens=tokens,
            width=width,
            layers=layers,
            tokenizer=tokenizer,
            whole_games=whole_games,
            position_weights=position_weights,
            number_weight=number_weight,
            curriculum=curriculum,
            sharing=sharing,
            side_task=side_task,
            device=device,
            threads=threads,
            seed=seed,
            **options,
        )
    )
    print_result(trained_model.card if as_json else trained_model, as_json, output)


@app.command()
@add_game_options
def score(
    games: GamesArgument, model: MoveModel = None, output: CsvOutput = None, as_json: AsJson = False, **options: Any
) -> None:
    """Predict every move of the selected games, and report the accuracy and cross-entropy."""
    print_result(halfmove.lm.score(games, output, model=model, **options), as_json, output)


@app.command()
@add_game_options
def trial(
    games: GamesArgument,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Directory for the models.")],
    minutes: Annotated[float, typer.Option(help="CPU minutes for each run.")] = 10,
    seeds: Annotated[int, typer.Option(min=1, help="Number of seeds for each variant.")] = 2,
    chart: Annotated[Path | None, typer.Option(help="Draw the learning curves: .png, .svg or .html.")] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Compare tokenizers, loss weights and a curriculum by training seven text models for each seed."""
    if chart:
        check_picture_path(chart)
    result = halfmove.lm.trial(games, output, minutes=minutes, seeds=seeds, **options)
    if chart:
        halfmove.draw(result, chart)
    print_result(result, as_json)


@app.command()
def sample(
    moves: Annotated[list[str] | None, typer.Argument(metavar="[MOVES]", help="The game so far: 1.e4 e5.")] = None,
    fen: Annotated[str | None, typer.Option(help="The position before those moves.")] = None,
    plies: Annotated[int, typer.Option(help="Maximum number of plies to add.")] = 40,
    temperature: Annotated[float, typer.Option(help="0 plays the likeliest move; 1 samples by probability.")] = 1.0,
    raw: Annotated[bool, typer.Option("--raw", help="Print a text model's output, legal or not.")] = False,
    rating: Rating = 1500,
    scale: RatingScale = "lichess",
    model: MoveModel = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Continue a game with a move model playing both sides."""
    result = halfmove.lm.sample(
        **drop_none_values(
            fen=fen, plies=plies, temperature=temperature, raw=raw, rating=rating, scale=scale, model=model, seed=seed
        ),
        moves=" ".join(moves or []),
    )
    if as_json:
        return print_result(result, as_json)
    print_lines(result.text)  # the game alone, on one line, for a pipe
    for note in iter_sample_notes(result):
        typer.echo(note, err=True)
    return None


@app.command()
@add_game_options
def reinforce(
    games: GamesArgument,
    output: ModelOutput,
    model: MoveModel = None,
    method: Annotated[
        Literal["gradient", "rejection", "expected"],
        typer.Option(help="A policy gradient, rejection sampling, or toward the most expected reward."),
    ] = "gradient",
    positions: Annotated[int | None, typer.Option(help="Number of training positions. Default: 20,000.")] = None,
    tests: Annotated[int | None, typer.Option(help="Positions for the centipawn loss: 2,000 by default.")] = None,
    hold: Annotated[float | None, typer.Option(help="Weight of the KL penalty. Default: 0.03.")] = None,
    engine: Engine = None,
    nodes: Annotated[int | None, typer.Option(help="Engine nodes for each move. Default: 1,000.")] = None,
    device: Device = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Number of threads and engines. Default: all cores.")
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Fine-tune a model on Stockfish's evaluations of its own moves, in positions from the selected games."""
    print_result(
        halfmove.lm.reinforce(
            **drop_none_values(
                games=games,
                output=output,
                model=model,
                method=method,
                positions=positions,
                tests=tests,
                hold=hold,
                engine=engine,
                nodes=nodes,
                device=device,
                threads=threads,
                seed=seed,
                **options,
            )
        ),
        as_json,
        output,
    )


@app.command()
@add_game_options
def tutor(
    games: OptionalGames = None,
    game: Annotated[
        str | None, typer.Option(metavar="ID|N", help="Its id, or its number in time order: -1 is the latest.")
    ] = None,
    side: Annotated[Literal["white", "black"] | None, typer.Option(help="The side that you play.")] = None,
    rating: Annotated[int | None, typer.Option(help="Your level: 1500, or else your rating in the game.")] = None,
    scale: Annotated[Scale | None, typer.Option(help="Rating scale of --rating.")] = None,
    moves: Annotated[str | None, typer.Option(help='Play on from these, as in "1.e4 c5".')] = None,
    fen: Annotated[str | None, typer.Option(help="Play from this position.")] = None,
    hide: Annotated[bool, typer.Option("--hide", help="Do not show what others would play.")] = False,
    model: MoveModel = None,
    engine: Engine = None,
    no_engine: Annotated[bool, typer.Option("--no-engine", help="Give no verdicts.")] = False,
    nodes: Annotated[int | None, typer.Option(min=1, help="Engine nodes for each move.")] = None,
    output: PgnOutput = None,
    seed: OptionalSeed = None,
    **options: Any,
) -> None:
    """Play a game against a model of your level, or step through one of your own, and learn from the mistakes."""
    arguments = drop_none_values(
        game=game,
        side=side,
        rating=rating,
        scale=scale,
        moves=moves,
        fen=fen,
        model=model,
        nodes=nodes,
        seed=seed,
        **options,
    )
    if output is not None:
        check_pgn_name(output)
    with halfmove.lm.tutor(games or None, engine=False if no_engine else engine or True, **arguments) as lesson:
        TutorShell(lesson, output, show_probabilities=not hide).run()


@app.command()
def uci(
    model: MoveModel = None,
    rating: Rating = 1500,
    scale: RatingScale = "lichess",
    temperature: Temperature = None,
    depth: Depth = 0,
    seed: OptionalSeed = None,
) -> None:
    """Run a UCI engine for a chess GUI, which plays like a person of the given rating."""
    halfmove.lm.uci(
        **drop_none_values(model=model, rating=rating, scale=scale, temperature=temperature, depth=depth, seed=seed)
    )


@app.command()
def match(
    output: PgnOutput = None,
    games: Annotated[int, typer.Option(help="Number of games, which must be even.")] = 20,
    model: MoveModel = None,
    rating: Rating = 1500,
    scale: RatingScale = "lichess",
    temperature: Temperature = None,
    depth: Depth = 0,
    engine: Engine = None,
    engine_rating: Annotated[int | None, typer.Option(help="The engine's UCI_Elo. For Stockfish, 1500.")] = None,
    option: Annotated[list[str] | None, typer.Option(metavar="NAME=VALUE", help="A UCI option of the engine.")] = None,
    seconds: Annotated[float, typer.Option(help="The engine's seconds for each move.")] = 0.05,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Play a model against a limited Stockfish or any UCI engine, and estimate the difference in rating."""
    arguments = drop_none_values(
        games=games,
        model=model,
        rating=rating,
        scale=scale,
        temperature=temperature,
        depth=depth,
        engine=engine,
        engine_rating=engine_rating,
        seconds=seconds,
        seed=seed,
    )
    if any("=" not in setting for setting in option or []):
        raise typer.BadParameter('Write it as in "Skill Level=3".', param_hint="--option")
    engine_options = {
        name.strip(): value.strip() for name, _, value in (setting.partition("=") for setting in option or [])
    }
    paths = (Path(f"match-{match_number}.pgn") for match_number in itertools.count(1))
    output = output or next(name for name in paths if not name.exists())
    print_result(halfmove.lm.match(output, engine_options=engine_options, **arguments), as_json, output)

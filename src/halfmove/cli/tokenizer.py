"""The commands tokenizer train, encode, decode and compare."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import halfmove
from halfmove.cli.arguments import AsJson, GamesArgument, OptionalGames, Seed, add_game_options
from halfmove.cli.output import print_lines, print_result
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters
lazy from halfmove.tokenizer import codec

app = typer.Typer(help="Convert chess text to tokens for language models.", no_args_is_help=True)

_TOKENIZER_HELP = "Tokenizer: bpe (the default), moves, characters, gpt2, or a tokenizer.json or its directory."
TokenizerOption = Annotated[str | None, typer.Option("--tokenizer", "--model", help=_TOKENIZER_HELP)]
JsonLines = Annotated[bool, typer.Option("--json", help="Read and write a JSON text or list of ids on each line.")]


@app.command("train")
@add_game_options
def train_tokenizer(
    games: GamesArgument,
    output: Annotated[Path, typer.Option("--output", "-o", help="Output directory, or a file that ends in .json.")],
    kind: Annotated[
        Literal["bpe", "moves", "characters"],
        typer.Option(help="Tokenizer type: byte-pair encoding, one token a move, or one token a byte."),
    ] = "bpe",
    size: Annotated[int, typer.Option(help="Maximum vocabulary size, including 256 byte tokens.")] = 4096,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Learn a tokenizer from the moves of up to 50,000 of the selected games."""
    result = halfmove.tokenizer.train(games, output, kind=kind, size=size, seed=seed, **options)
    print_result(result, as_json, output)


@app.command("encode")
def encode_texts(
    texts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT]...", help="Texts to encode. Default: each line of standard input."),
    ] = None,
    tokenizer: TokenizerOption = None,
    as_json: JsonLines = False,
) -> None:
    """Print the ids of each text on a line."""
    loaded_tokenizer = codec.resolve_tokenizer(tokenizer)

    def encode_line(text: str) -> str:
        ids = codec.encode(text, loaded_tokenizer)
        return json.dumps(ids) if as_json else " ".join(map(str, ids))

    if texts:
        return print_lines(*map(encode_line, texts))
    return _convert_stdin_lines(lambda line: encode_line(_parse_json_line(line) if as_json else line), as_json)


@app.command("decode")
def decode_ids(
    ids: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID]...", help="Token ids to decode. Default: each line of standard input."),
    ] = None,
    tokenizer: TokenizerOption = None,
    as_json: JsonLines = False,
) -> None:
    """Print the text of each list of ids on a line."""
    loaded_tokenizer = codec.resolve_tokenizer(tokenizer)

    def decode_line(token_ids: list[int]) -> str:
        text = codec.decode(token_ids, loaded_tokenizer)
        return json.dumps(text) if as_json else text

    if ids:
        return _write_line(decode_line(_parse_token_ids(" ".join(ids))))
    return _convert_stdin_lines(
        lambda line: decode_line(_parse_json_line(line) if as_json else _parse_token_ids(line)), as_json
    )


@app.command("compare")
@add_game_options
def compare_tokenizers(
    games: OptionalGames = None,
    tokenizer: Annotated[
        list[str] | None, typer.Option(help="Also compare this tokenizer.json or its directory. Repeatable.")
    ] = None,
    example: Annotated[
        str | None, typer.Option(help="Example text to tokenize. Default: the start of the first game.")
    ] = None,
    peers: Annotated[
        bool, typer.Option(help="Also compare GPT-2's tokenizer, downloaded once (1.4 MB), and pgn-tokenizer's.")
    ] = True,
    seed: Seed = 0,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Show how each tokenizer splits a game, and measure it on up to 1,000 games."""
    comparison = halfmove.tokenizer.compare(
        games or None, tokenizers=tokenizer or (), example=example, peers=peers, seed=seed, **options
    )
    for name, reason in comparison.left_out.items():
        typer.echo(escape_control_characters(f"Left out {name}. {reason}"), err=True)
    print_result(comparison, as_json)


def _convert_stdin_lines(convert: Callable[[str], str], as_json: bool) -> None:
    """Write `convert(line)` for each line of standard input. With `as_json`, skip blank lines.

    Lines are read as bytes, so that neither the locale nor a carriage return changes a text.
    """
    for line_number, line in enumerate(sys.stdin.buffer, 1):
        if as_json and not line.strip():
            continue
        try:
            _write_line(convert(line.removesuffix(b"\n").decode(errors="surrogateescape")))
        except HalfmoveError as error:
            raise HalfmoveError(f"Line {line_number:,}: {error}") from error


def _write_line(text: str) -> None:
    """Write `text` as a line: escaped on a terminal, and otherwise unchanged and flushed for a waiting reader."""
    if sys.stdout.isatty():
        print_lines(*text.split("\n"))
    else:
        sys.stdout.buffer.write(text.encode() + b"\n")
        sys.stdout.buffer.flush()


def _parse_json_line(line: str) -> Any:
    """Parse `line` as JSON, ignoring a byte order mark."""
    try:
        return json.loads(line.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise HalfmoveError('This is not JSON. Give one value a line, as in "1.e4" or [16, 13].') from error


def _parse_token_ids(line: str) -> list[int]:
    """Parse the integers in `line`, which are separated by whitespace, commas or brackets."""
    words = re.findall(r"[^\s,\[\]]+", line)
    invalid_words = [word for word in words if not re.fullmatch("-?[0-9]{1,18}", word)]
    if invalid_words:
        raise HalfmoveError(
            f"{invalid_words[0][:20]!r} is not an id. Give whole numbers, as `halfmove tokenizer encode` does."
        )
    return list(map(int, words))

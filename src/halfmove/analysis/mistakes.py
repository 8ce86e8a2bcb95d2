"""The list of every inaccuracy, mistake and blunder in some games."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from halfmove.analysis.annotated_pgn import GLYPHS, iter_annotated_pgn
from halfmove.analysis.config import resolve_analysis_config
from halfmove.analysis.evaluation import analyse_games
from halfmove.analysis.result import GameAnalysis
from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.position.judgement import JUDGEMENTS
from halfmove.render.blocks import Block, Heading, Paragraph, View
from halfmove.render.output_paths import check_output_path
from halfmove.render.result import Result, build_view
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.spreadsheets import escape_csv_formulas
from halfmove.runtime.text import format_count

MAX_GAMES = 50_000
_COLUMNS = (
    *("game", "game_id", "date", "white", "black", "ply", "move_number", "side", "judgement", "fen", "played", "best"),
    *("best_line", "refutation", "win_percent_before", "win_percent_after", "motifs", "kind", "reason", "source"),
)


@dataclass(frozen=True)
class Mistakes(Result):
    """Every inaccuracy or worse in some games.

    Attributes:
        games: The number of games analysed.
        judged_by: Sentences that say what judged how many games.
        mistakes: A row for each mistake, in time order. It has the game's number, game_id, date, white and black; ply
            (from 1), move_number, side and judgement; fen, the position before the move; played, best, best_line and
            refutation (from the reply on), in SAN; win_percent_before and win_percent_after, for the mover; motifs,
            kind and reason; and source, which is evals, engine or search. If no search confirms a mistake that the
            game's own evals show, best is null and the lines are empty.
        simulated: Whether the games are simulated.
    """

    games: int
    judged_by: str
    mistakes: pl.DataFrame = field(repr=False)
    simulated: bool = False


def find_mistakes(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    analyse: int | None = None,
    engine: StrPath | None = None,
    **options: Unpack[Options],
) -> Mistakes:
    """List every inaccuracy, mistake and blunder, with the better line, the refutation and a reason.

    A game is judged by its own evals if it has them, else by Stockfish if that is installed, else by the built-in
    search. Each finished game is cached, so an interrupted call resumes and a later one searches only new games.

    Args:
        games: The source of the games. With `player`, only that player's moves are listed.
        output: A .csv file with a row for each mistake, or a .pgn file with the games annotated.
        analyse: The number of latest games for the engine. By default it gets every game, and 0 disables it.
        engine: The path of a UCI engine. By default, Stockfish is used.
        **options: Options that select and read the games.

    Returns:
        The mistakes, in time order.

    Raises:
        HalfmoveError: If `analyse` is negative, `output` is not a writable .csv or .pgn file, more than 50,000
            games are selected, or the engine fails.
        TooFewGamesError: If no selected game has moves.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("short.pgn").write_text("1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 4. Qxf7# 1-0", encoding="utf-8")
        >>> result = halfmove.find_mistakes("short.pgn", analyse=0)
        >>> result.mistakes.select("played", "judgement", "refutation").row(-1)
        ('Nf6', 'blunder', ['Qxf7#'])
    """
    config = resolve_analysis_config(analyse, engine)
    path = None if output is None else expand_path(output)
    if path:
        check_output_path(path, (".csv", ".pgn"))
    dataset = open_games(games, **options)
    if path:
        dataset.inputs.check_output_path(path)
    history = dataset.history.filter("selected")
    if len(history) > MAX_GAMES:
        raise HalfmoveError(
            f"At most {MAX_GAMES:,} games can be analysed at once, got {len(history):,}. "
            "Select fewer with `player`, `since` or `limit`."
        )
    analysis = analyse_games(dataset, history["row"], config)
    if analysis.games.is_empty():
        raise TooFewGamesError(f"No selected game in {dataset.label} has moves. Give games with moves.")
    mistakes = _select_player_moves(analysis.mistakes, dataset, history)
    headers = dataset.table.fetch_rows(analysis.games["row"], ("date", *SIDES))
    table = mistakes.join(headers, on="row", maintain_order="left")
    table = table.with_columns(dataset.table.get_game_number(pl.col("row"))).select(_COLUMNS)
    if path and path.suffix.lower() == ".pgn":
        _write_pgn(path, dataset, analysis, mistakes)
    elif path:
        with write_atomically(path) as temporary_path:
            flat_table = table.with_columns(pl.col(pl.List(pl.String)).list.join(" "))
            escape_csv_formulas(flat_table).write_csv(temporary_path, float_precision=2)
    return Mistakes(len(analysis.games), analysis.description, table, dataset.simulated)


def _select_player_moves(mistakes: pl.DataFrame, games: Games, history: pl.DataFrame) -> pl.DataFrame:
    """Return those `mistakes` that the players selected in `games` made, or all if it selects none."""
    if not games.selection.players:
        return mistakes
    player_ids = [games.identities.find_player(name) for name in games.selection.players]
    player_sides = pl.concat(
        history.filter(pl.col(side).is_in(player_ids)).select("row", side=pl.lit(side)) for side in SIDES
    )
    return mistakes.join(player_sides, on=["row", "side"], how="semi", maintain_order="left")


def _write_pgn(path: Path, games: Games, analysis: GameAnalysis, mistakes: pl.DataFrame) -> None:
    """Write the games of `analysis`, which come from `games`, to `path` with `mistakes` annotated."""
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(map(str.encode, iter_annotated_pgn(games.table.fetch_rows(analysis.games["row"]), mistakes)))


def _format_mistake(mistake: dict[str, Any]) -> str:
    """Return the paragraph for the row `mistake`."""
    number = f"{mistake['move_number']}{'.' if mistake['side'] == SIDES[0] else '...'}"
    move = number + mistake["played"]
    reason = mistake["reason"].replace(move, move + GLYPHS[mistake["judgement"]], 1)
    best_move = f"{number}{mistake['best']}"
    advice = f" Better was {best_move}." if mistake["best"] and best_move not in reason else ""
    before = round(mistake["win_percent_before"])
    after = round(mistake["win_percent_after"])
    return reason + advice + (f" Winning chances fell from {before}% to {after}%." if after < before else "")


@build_view.register
def _render_mistakes(result: Mistakes) -> View:
    """Return the view of `result`: the counts, and each game's mistakes under its players' names."""
    inaccuracy_count, mistake_count, blunder_count = (
        (result.mistakes["judgement"] == name).sum() for name in JUDGEMENTS
    )
    finding = (
        f"Found {format_count(int(blunder_count), 'blunder')} (??), {format_count(int(mistake_count), 'mistake')} (?) "
        f"and {inaccuracy_count:,} {'inaccuracy' if inaccuracy_count == 1 else 'inaccuracies'} (?!) in "
        f"{format_count(result.games, 'game')}."
    )
    blocks: list[Block] = []
    previous_game = None
    for mistake in result.mistakes.iter_rows(named=True):
        if mistake["game"] != previous_game:
            previous_game = mistake["game"]
            players = f"{mistake['white'] or '?'} against {mistake['black'] or '?'}"
            blocks.append(Heading(", ".join(map(str, filter(None, [players, mistake["date"], mistake["game_id"]])))))
        blocks.append(Paragraph(_format_mistake(mistake)))
    return View("Mistakes", finding, [*blocks, Paragraph(result.judged_by)], result.simulated)

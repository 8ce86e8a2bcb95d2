"""Puzzles from a player's mistakes: positions with one clearly best move that is findable at their rating."""

from dataclasses import dataclass, field
from typing import Any, Unpack

import chess
import polars as pl

from halfmove.analysis import resolve_analysis_config
from halfmove.analysis.verification import Verifier, open_verifier
from halfmove.lm.notation import copy_with_moves, format_pgn
from halfmove.personal.better_moves import EXPLANATION_COLUMNS, find_better_moves
from halfmove.personal.boards import build_game_link, format_best_move_probability, format_win_percent_drop
from halfmove.personal.evaluated_games import EvaluatedGames, analyse_with_engine, evaluate_games
from halfmove.personal.owner import open_record
from halfmove.personal.record import PlayerRecord
from halfmove.render import blocks
from halfmove.render.output_paths import check_output_path
from halfmove.render.page import write_file, write_page
from halfmove.render.result import Result, build_view
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.text import format_count

MAX_PUZZLES = 500
_GAMES_PER_PUZZLE = 12
_MIN_LOSS_PERCENT = 18
_MIN_MARGIN_PERCENT = 10
_MIN_BEST_MOVE_PROBABILITY = 0.08
_MIN_WIN_PERCENT = 40
_PUZZLE_COLUMNS = ("fen", "best", "played", "p_best", "before", "after", "rating", "ply")
_GAME_COLUMNS = ("date", "colour", "opponent", "opponent_rating", "result", "event", "url")


@dataclass(frozen=True)
class Puzzles(Result):
    """Puzzles from one player's games.

    Attributes:
        player: The player's name.
        games: The number of games searched.
        judged_by: A sentence that says how the moves were evaluated.
        puzzles: A row for each puzzle, latest first: fen; best and played, in SAN; p_best, the probability that a
            player of that rating plays the best move; before and after, as win percentages; rating; ply, the number of
            plies played before it; and the game's date, colour, opponent, opponent_rating, result, event and url;
            reason, kind and motifs, as in `find_mistakes`; and best_line_uci and refutation_uci, as lists of UCI moves.
        simulated: Whether the games are simulated.
    """

    player: str
    games: int
    judged_by: str
    puzzles: pl.DataFrame = field(repr=False)
    simulated: bool = False


def puzzles(
    name: Source,
    games: Source | None = None,
    output: StrPath | None = None,
    *,
    count: int = 30,
    analyse: int | None = None,
    engine: StrPath | None = None,
    **options: Unpack[Options],
) -> Puzzles:
    """Find positions in which a player missed one clearly best move.

    Args:
        name: The name of a player in `games`, an account such as "lichess:@name", or one player's export.
        games: The source of the games, if `name` is a name.
        output: An .html page on which to solve the puzzles, or a .pgn file to import as a Lichess study.
        count: The maximum number of puzzles, from 1 to 500.
        analyse: The number of latest games for the engine, if one is installed: by default, those that take up to about
            a minute on two cores. It also verifies each puzzle. 0 disables it.
        engine: The path of a UCI engine. By default, Stockfish is used.
        **options: Options that select and read the games.

    Returns:
        The puzzles, latest first.

    Raises:
        HalfmoveError: If the player is not found, or an argument is invalid.
        TooFewGamesError: If the player has no game with moves from the standard position.

    Example:
        >>> result = halfmove.puzzles("sim-0001", games, count=1, analyse=0)
        >>> result.player, len(result.puzzles) <= 1
        ('sim-0001', True)
    """
    if not 1 <= count <= MAX_PUZZLES:
        raise HalfmoveError(f"`count` must be from 1 to {MAX_PUZZLES}, got {count:,}.")
    path = None if output is None else expand_path(output)
    config = resolve_analysis_config(analyse, engine)
    if path:
        check_output_path(path, (".html", ".pgn"))
    record = open_record(name, games, **options)
    if path:
        record.games.inputs.check_output_path(path)
    table = record.fetch_latest_games(config, _GAMES_PER_PUZZLE * count)
    if table.is_empty():
        raise TooFewGamesError(f"{record.name} has no game with moves from the usual start. Give games with moves.")
    evaluated = evaluate_games(table, analyse_with_engine(record.games, table, config))
    with open_verifier(config) as verifier:
        result = find_puzzles(record, evaluated, verifier, count)
    if path and path.suffix.lower() == ".pgn":
        write_file(
            path, "".join(_format_chapter(record.name, row) for row in result.puzzles.iter_rows(named=True)).encode()
        )
    elif path:
        write_page(build_view(result), path)
    return result


def find_puzzles(record: PlayerRecord, evaluated: EvaluatedGames, verifier: Verifier, count: int) -> Puzzles:
    """Return up to `count` puzzles that `verifier` confirms, from the player of `record` in `evaluated`."""
    is_miss = (pl.col("lost") >= _MIN_LOSS_PERCENT) & (pl.col("before") >= _MIN_WIN_PERCENT)
    candidates = (
        record.mark_player_moves(evaluated).filter(is_miss, pl.col("own")).sort("game", "lost", descending=True)
    )
    # One candidate per game and phase avoids duplicates when the same move is missed repeatedly. Under-promotions are
    # excluded because the board cannot input them.
    candidates = candidates.unique(["game", "phase"], keep="first", maintain_order=True)
    is_clear_solution = (pl.col("p_best") >= _MIN_BEST_MOVE_PROBABILITY) & ~pl.col("best").str.contains("=[NBR]")
    solved_candidates = record.add_game_details(
        find_better_moves(
            verifier, evaluated.games, candidates, is_miss & is_clear_solution, count, _MIN_MARGIN_PERCENT
        )
    )
    table = solved_candidates.unique("fen", keep="first", maintain_order=True).select(
        *_PUZZLE_COLUMNS, *_GAME_COLUMNS, *EXPLANATION_COLUMNS
    )
    return Puzzles(record.name, len(evaluated.games), evaluated.method_description, table, record.games.simulated)


def _format_explanation(puzzle: dict[str, Any]) -> str:
    """Return the text that is shown after `puzzle` is solved."""
    return (
        f"Your move in the game: {puzzle['reason']} "
        f"{format_win_percent_drop(puzzle)} {format_best_move_probability(puzzle)}"
    )


def _format_chapter(player: str, puzzle: dict[str, Any]) -> str:
    """Return `puzzle` of `player` as a PGN game, with the move played as a variation."""
    board = chess.Board(puzzle["fen"])
    colour = puzzle["colour"]
    best_move = board.parse_san(puzzle["best"])
    played_move = board.parse_san(puzzle["played"])
    names = (player, puzzle["opponent"] or "?")[:: 1 if colour == "white" else -1]
    tags = {"Event": f"{colour.title()} to move", "White": names[0], "Black": names[1], "Orientation": colour}
    tags |= {"Site": puzzle["url"] or "?", "Date": f"{puzzle['date']:%Y.%m.%d}" if puzzle["date"] else "????.??.??"}
    comments: dict[tuple[chess.Move, ...], str] = {
        (best_move,): format_best_move_probability(puzzle),
        (played_move,): f"As played. {puzzle['reason']} {format_win_percent_drop(puzzle)}",
    }
    return format_pgn(copy_with_moves(board, [best_move]), tags, comments, [played_move])


@build_view.register
def _render_puzzles(result: Puzzles) -> blocks.View:
    """Return the view of `result`, with an interactive board."""
    title = f"Puzzles for {result.player}"
    games = format_count(result.games, "game")
    rows = list(result.puzzles.iter_rows(named=True))
    if not rows:
        return blocks.View(title, f"In {games}, no mistake had one clearly better move.", (), result.simulated)
    finding = (
        f"{format_count(len(rows), 'position')} from your latest games, in which you missed one clearly best move."
    )
    board = blocks.Puzzles(
        [
            blocks.Puzzle(
                row["fen"],
                row["best"],
                _format_explanation(row),
                build_game_link(row, row["ply"]),
                played=chess.Board(row["fen"]).parse_san(row["played"]).uci(),
                best_line=row["best_line_uci"],
                refutation=row["refutation_uci"],
            )
            for row in rows
        ]
    )
    return blocks.View(title, finding, [board, blocks.Paragraph(result.judged_by)], result.simulated)

"""Review of one game: its mistakes with their reasons, each side's accuracy, and the move that decided it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from halfmove.analysis import analyse_games, resolve_analysis_config
from halfmove.board.lines import extract_main_lines
from halfmove.formats.schema import SIDES
from halfmove.games.activity import find_owner
from halfmove.games.collection import Games
from halfmove.games.scales import SCALES
from halfmove.live.game.lookup import open_single_game
from halfmove.live.game.movetext import format_numbered_move
from halfmove.live.game.probabilities import Shown, predict_game_at_row
from halfmove.personal.boards import format_best_move_probability
from halfmove.personal.game_summary import compute_white_win_percents, find_critical_mistake, summarise_sides
from halfmove.personal.move_probabilities import compute_move_probabilities
from halfmove.render.blocks import Block, Paragraph, View
from halfmove.render.game import GLYPHS, Annotation, Commentary, Game
from halfmove.render.game_charts import build_game_charts
from halfmove.render.result import Result, build_view
from halfmove.render.tables import Header, Table
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Scale, Source, StrPath

_MISTAKE_COLUMNS = (
    *("ply", "side", "fen", "played", "best", "before", "after", "p_best", "rating", "judgement", "reason", "motifs"),
    *("best_line", "refutation", "best_line_uci", "refutation_uci"),
)
_FORECAST_NOTE = (
    "The sentences quote the evaluation, which assumes accurate play. The human forecast is White's expected score "
    "between players of these ratings, with their clocks."
)


@dataclass(frozen=True)
class Review(Result):
    """The mistakes of one game, with their reasons.

    Attributes:
        game: The game with its win, draw and loss probabilities, as `live.show` returns it.
        mistakes: Every mistake and blunder, in the order played: ply (from 1), side, fen; played and best, in SAN;
            before and after, as the mover's win percentage; p_best, the probability that a player of that rating
            plays the best move; rating; judgement; reason; motifs; and best_line and refutation, in SAN and (with the
            suffix _uci) in UCI. If no search reproduces the file's eval, best and p_best are null.
        judged_by: A sentence that says how the moves were evaluated.
        from_black: Whether the board is shown from Black's side. It is shown from the side of the selected player or
            the export's owner, or else from the side that played `critical_ply`.
        inaccuracies: Every inaccuracy, with the columns of `mistakes`.
        sides: A row for White and one for Black: side, accuracy (from 0 to 100, by Lichess's formula), inaccuracies,
            mistakes and blunders.
        win_percents: White's win percentage by the evaluation, from ply 0; None where it is unknown.
        critical_ply: The ply of the move that decided the game, or else of the costliest one; None without mistakes.
        is_decisive: Whether the side that played `critical_ply` lost, and never recovered from that move.
    """

    game: Shown
    mistakes: pl.DataFrame = field(repr=False)
    judged_by: str
    from_black: bool = field(repr=False, metadata={"json": False})
    inaccuracies: pl.DataFrame = field(repr=False)
    sides: pl.DataFrame = field(repr=False)
    win_percents: list[float | None] = field(repr=False)
    critical_ply: int | None
    is_decisive: bool


def review(
    games: Source | Games | None = None,
    *,
    moves: str | None = None,
    game: str | int | None = None,
    ratings: Sequence[int] | None = None,
    scale: Scale | None = None,
    analyse: int | None = None,
    engine: StrPath | None = None,
    **options: Unpack[Options],
) -> Review:
    """Find the mistakes of one game, the reason for each, and the move that decided the game.

    Args:
        games: The source of the game, or its moves as text.
        moves: The moves of a typed game, such as "1.e4 e5 2.Nf3".
        game: The game's id, or its number among the selected games in time order. -1 is the latest.
        ratings: White's and Black's ratings, for a typed game.
        scale: The rating scale. By default, that of the game's site, and Lichess's for a typed game.
        analyse: 0 disables the engine, which is otherwise used if it is installed.
        engine: The path of a UCI engine. By default, Stockfish is used.
        **options: Options that select and read the games.

    Returns:
        The game, its mistakes and each side's accuracy.

    Raises:
        HalfmoveError: If the game is not found or has no moves.

    Example:
        >>> result = halfmove.review(moves="1.e4 e5 2.Bc4 Nc6 3.Qh5 Nf6 4.Qxf7#", analyse=0)
        >>> result.mistakes["played"].to_list()
        ['Nf6']
    """
    config = resolve_analysis_config(analyse, engine)
    dataset, row, defect = open_single_game(games, moves, None, ratings, game, options)
    timeline = predict_game_at_row(dataset, row, defect, scale)
    if len(timeline.plies) == 1:
        raise HalfmoveError("That game has no moves to review. Give at least one, or use `live show`.")
    history = dataset.history.filter(row=row)
    analysis = analyse_games(dataset, history["row"], config)
    rating = pl.when(side="white").then(pl.lit(timeline.white_elo, pl.Int16)).otherwise(timeline.black_elo)
    mistakes = analysis.mistakes.sort("ply").with_columns(
        before="win_percent_before", after="win_percent_after", rating=rating.cast(pl.Int16)
    )
    turns = mistakes.drop_nulls("best").with_columns(
        pl.col("ply") - 1, scale=pl.lit(timeline.scale, pl.Enum(SCALES)), speed=pl.lit(history["speed"]).first()
    )
    probabilities = turns.select(
        pl.col("ply") + 1, p_best=compute_move_probabilities(extract_main_lines(analysis.games), turns)
    )
    mistakes = mistakes.join(probabilities, on="ply", how="left", maintain_order="left").select(_MISTAKE_COLUMNS)
    win_percents = compute_white_win_percents(analysis.plies)
    critical_ply, is_decisive = find_critical_mistake(mistakes, win_percents, timeline.result)
    side = _find_player_side(dataset, history)
    if side is None and critical_ply is not None:
        side = mistakes.filter(ply=critical_ply)["side"].item()
    is_inaccuracy = pl.col("judgement") == "inaccuracy"
    return Review(
        game=timeline,
        mistakes=mistakes.filter(~is_inaccuracy),
        judged_by=analysis.description,
        from_black=side == "black",
        inaccuracies=mistakes.filter(is_inaccuracy),
        sides=summarise_sides(analysis.plies),
        win_percents=pl.Series(win_percents, nan_to_null=True).to_list(),
        critical_ply=critical_ply,
        is_decisive=is_decisive,
    )


def _find_player_side(games: Games, history: pl.DataFrame) -> str | None:
    """Return the side of a selected player, or else of the owner of `games`, in the one game of `history`."""
    players = set(map(games.identities.find_player, games.selection.players)) or {find_owner(games.history)}
    return next((side for side in SIDES if history[side][0] in players - {None}), None)


@build_view.register
def _render_review(result: Review) -> View:
    """Return the view of `result`: the game's board with a commentary, and the same facts as text."""
    game_view = build_view(result.game)
    mistakes = pl.concat([result.mistakes, result.inaccuracies]).sort("ply").iter_rows(named=True)
    annotations = [_build_annotation(mistake) for mistake in mistakes]
    critical = next((annotation for annotation in annotations if annotation.ply == result.critical_ply), None)
    summary = "Neither side made a clear mistake."
    finding = summary
    if critical:
        move = result.game.plies["move"][critical.ply] + GLYPHS[critical.judgement]
        summary = f"{move} decided the game." if result.is_decisive else f"The costliest move was {move}"
        finding = f"{summary} {critical.text.replace(move, 'It', 1)}"
    sides = _build_sides_table(result)
    initial_ply = critical.ply - 1 if critical else len(result.win_percents) - 1
    board = replace(
        next(block for block in game_view.blocks if isinstance(block, Game)),
        turning_points=tuple(point for point in result.game.turning_points if point.cause == "clock"),
        footnote=f"{_FORECAST_NOTE} {result.judged_by}",
        commentary=Commentary(summary, np.array(result.win_percents, float), annotations, sides, initial_ply),
        from_black=result.from_black,
    )
    details = {annotation.ply: annotation.detail for annotation in annotations}
    rows = [
        (number, f"{marker.text} {details[marker.ply]}" if marker.judgement else marker.text)
        for number, marker in enumerate(board.list_markers(), 1)
    ]
    blocks: list[Block] = [board, *build_game_charts(board), sides]
    if rows:
        header: Header = [("", "", "turn"), ("", "", "sentence")]
        blocks.append(Table("turning_points", "Mistakes", header, rows, wraps_last_column=True))
    return replace(game_view, finding=finding, blocks=[*blocks, Paragraph(board.footnote)])


def _build_annotation(mistake: dict[str, Any]) -> Annotation:
    """Return the annotation of `mistake`, a row of `Review.mistakes` or `Review.inaccuracies`."""
    move = format_numbered_move(mistake["played"], 1, mistake["fen"])
    text = move + GLYPHS[mistake["judgement"]] + mistake["reason"].removeprefix(move)
    before = round(mistake["before"])
    after = round(mistake["after"])
    sentences = []
    if before > after:  # in a decided position, allowing or missing a mate changes nothing
        sentences.append(f"{mistake['side'].title()}'s chances fell from {before}% to {after}%.")
    if mistake["best"]:
        best_move = format_numbered_move(mistake["best"], 1, mistake["fen"])
        text += "" if best_move in text else f" {best_move} was better."
        sentences.append(format_best_move_probability(mistake))
    lines = mistake["best_line_uci"], mistake["refutation_uci"]
    return Annotation(mistake["ply"], *lines, mistake["judgement"], text, " ".join(sentences))


def _build_sides_table(result: Review) -> Table:
    """Return the table of each side's accuracy and judgement counts in `result`."""
    names = result.game.white or "White", result.game.black or "Black"
    header: Header = [
        ("", "", "player"),
        ("Accuracy", ".0%"),
        ("Inaccuracies ?!", "", "inaccuracies"),
        ("Mistakes ?", "", "mistakes"),
        ("Blunders ??", "", "blunders"),
    ]
    rows = result.sides.with_columns(pl.Series("side", names), pl.col("accuracy") / 100).rows()
    return Table("sides", "", header, rows)

"""The view of a search result, in the style of an opening explorer."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from halfmove.position.search.explorer import Found
from halfmove.render import charts
from halfmove.render.blocks import Block, Board, Boards, Chart, GameMoves, Link, Note, View
from halfmove.render.charts import Field
from halfmove.render.phrases import format_estimate
from halfmove.render.result import build_view
from halfmove.render.tables import Header, Table
from halfmove.runtime.text import format_count, truncate_text
from halfmove.stats.intervals import Estimate

_MAX_MOVES = 12
_MIN_PLOTTED_GAMES = 10
_MAX_NAME_LENGTH = 30


@build_view.register
def _render_search_result(result: Found) -> View:
    """Return the view of `result`: its score, next moves and boards."""
    title = result.opening or "Games that reach a position"
    subtitle = result.pattern[0].upper() + result.pattern[1:]
    subtitle = result.pattern if "/" in result.pattern.partition(" ")[0] else subtitle
    skipped_note = f" {format_count(result.without_moves, 'game')} without moves could not be searched." * bool(
        result.without_moves
    )
    if not result.games:
        finding = f"None of {format_count(result.searched, 'game')} gets there.{skipped_note}"
        return View(title, finding, (), result.simulated, subtitle)
    finding = f"{result.games:,} of {format_count(result.searched, 'game')} get{'s' * (result.games == 1)} there"
    finding += f", {result.swapped:,} with the colours swapped." if result.swapped else "."
    if result.score:
        subject = "The side written as White" if result.swapped else "White"
        finding += (
            f" {subject} wins {result.wins:,}, draws {result.draws:,} and loses {result.losses:,}: a score of "
            f"{format_estimate(result.score, '.1%')}, against {result.usual_score:.1%} in all the games."
        )
    return View(
        title, finding + skipped_note, [*_render_next_moves(result), *_render_games(result)], result.simulated, subtitle
    )


def _render_next_moves(result: Found) -> Iterator[Block]:
    """Yield the table and chart of the moves played next in `result`."""
    dots = pl.when(side="black").then(pl.lit("…")).otherwise(pl.lit(""))
    moves = result.next_moves.head(_MAX_MOVES).with_columns(move=dots + pl.col("move"))
    if len(moves):
        header: Header = ["Move", "Games", ("Share", ".0%"), "Wins", "Draws", "Losses", ("Score", ".0%")]
        rows = [
            (
                move,
                games,
                games / result.games,
                wins,
                draws,
                losses,
                None if score is None else Estimate(score, *bounds),
            )
            for _, move, games, wins, draws, losses, score, *bounds in moves.rows()
        ]
        truncation_note = f" These are {len(moves)} of {len(result.next_moves):,} moves." * (
            len(result.next_moves) > len(moves)
        )
        caption = (
            f"For the side that plays it, with 95% intervals. "
            f"A score also reflects who chooses the move.{truncation_note}"
        )
        yield Table("next_moves", "What was played next", header, rows, caption)
    plotted_moves = moves.filter(pl.col("games") >= _MIN_PLOTTED_GAMES).drop_nulls("score")
    if len(plotted_moves) > 1:
        score = Field("score", "The mover’s score", ".1%")
        plot = charts.build_interval_plot(
            plotted_moves.select("move", "games", "score", "low", "high"), Field("move", "Move"), score, 0.5
        )
        yield Chart("scores", "How each move scores", f"Those played in {_MIN_PLOTTED_GAMES} games or more.", plot)


def _render_games(result: Found) -> Iterator[Block]:
    """Yield boards for the highest-rated games of `result`."""
    yield Boards([_render_board(game) for game in result.top_games.iter_rows(named=True)])
    if result.games > len(result.top_games):
        yield Note(
            f"These are {len(result.top_games)} of the games, the highest rated first. -o games.pgn saves them all."
        )


def _render_board(game: dict[str, Any]) -> Board:
    """Return the board of `game`, a row of `Found.top_games`."""

    def format_player(side: str) -> str:
        rating = game[f"{side}_elo"]
        return truncate_text(game[side] or "?", _MAX_NAME_LENGTH) + (f" ({rating})" if rating else "")

    _, turn, *_, move_number = game["fen"].split()
    move_text = (
        f"{move_number}{'.' if turn == 'w' else '…'}{game['move']} followed" if game["move"] else "The final position"
    )
    facts = [move_text, game["result"] or "no result", game["date"]]
    url = game["url"] and game["url"] + (f"#{game['ply']}" if "lichess.org" in game["url"] else "")
    link = Link("See the game", url) if url else None
    title = f"{format_player('white')} – {format_player('black')}"
    text = ", ".join(str(fact) for fact in facts if fact)
    return Board(
        game["fen"], game["swapped"], title, text, link, game=GameMoves(game["start_fen"], game["moves"], game["ply"])
    )

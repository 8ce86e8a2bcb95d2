"""Views of a live model, its scores, one game's probabilities and the best move."""

from collections.abc import Iterator
from dataclasses import astuple

import polars as pl

from halfmove.games.predictions import PROBABILITY_COLUMNS
from halfmove.live.advantages import CONFIRMATION_NOTE, format_advantage
from halfmove.live.best_move import Best
from halfmove.live.game.movetext import format_numbered_move
from halfmove.live.game.probabilities import Shown
from halfmove.live.model import LSTM, Model
from halfmove.live.scoring import (
    EVALUATION_PLIES,
    MIN_GAMES,
    MODEL_LABEL,
    PRE_GAME_LABEL,
    Evaluation,
    PlyMetrics,
    Scored,
)
from halfmove.render import charts, sampling
from halfmove.render.blocks import Block, Chart, Figure, Headlines, Note, Paragraph, View
from halfmove.render.charts import Field
from halfmove.render.game import OUTCOME_COLUMNS, Game
from halfmove.render.game_charts import build_game_charts
from halfmove.render.phrases import describe_gain, describe_period, format_estimate
from halfmove.render.result import build_view
from halfmove.render.scores import build_calibration_chart, build_comparison_blocks
from halfmove.render.tables import FormattedNumber, Gain, Header, Table, convert_frame_to_records
from halfmove.render.theme import RESULT_NAMES
from halfmove.runtime.text import SCALE_NAMES, format_count
from halfmove.stats.metrics import Comparison

_TITLE = "Who is winning now?"
_MAX_PLOTTED_PLIES = 600
_MAX_TABLE_PLIES = 12


@build_view.register
def _build_model_view(model: Model) -> View:
    """Return the view that summarizes the card of `model`."""
    lstm_details = model.card.details.get(LSTM)
    lstm_sentence = f" The LSTM saw {lstm_details['games_seen']:,} decisive games." if lstm_details else ""
    return View("A live model", f"A live model: {model.card.summary()}.{lstm_sentence}")


@build_view.register
def _build_scored_view(result: Scored) -> View:
    """Return the view of the prediction count and scores in `result`."""
    finding = f"Gave the chances in {format_count(result.positions, 'position')}."
    if result.without_history:
        finding += f" In {format_count(result.without_history, 'game')} a player has no earlier game here to go by."
    if not result.positions:
        return View(_TITLE, f"{finding} Every game had ended by then. Give lower --plies.")
    if result.comparison is None:
        shortage_sentence = f"Too few games have a result to score by: it takes {MIN_GAMES}, with no estimated rating."
        return View(_TITLE, f"{finding} {shortage_sentence}")
    finding += (
        " The model is "
        f"{describe_gain(result.comparison.gains[PRE_GAME_LABEL], 'the forecast before the game', '.4f')}."
    )
    blocks = [
        *_iter_ply_blocks(result.by_ply),
        *build_comparison_blocks(result.comparison),
        *_iter_eval_blocks(result.with_evals),
    ]
    blocks.append(Paragraph(result.judged_by))
    return View(_TITLE, finding, blocks)


@build_view.register
def _build_evaluation_view(result: Evaluation) -> View:
    """Return the report section for `result`."""
    model_scores = result.comparison.model
    pre_game_scores = result.comparison.scores[PRE_GAME_LABEL]
    gain = result.comparison.gains[PRE_GAME_LABEL]
    finding = (
        f"In games still going on, the live model calls {format_estimate(model_scores.accuracy, '.1%')} of results, "
        f"where the forecast before the game calls {pre_game_scores.accuracy.value:.1%}. "
        f"It is {describe_gain(gain, 'that forecast', '.3f')}."
    )
    figures = (
        Figure.from_estimate("Results called", model_scores.accuracy, ".1%"),
        Figure.from_estimate("Log loss", model_scores.log_loss, ".3f"),
    )
    train_game_count = result.trained_on
    training_clause = (
        f"learnt from {format_count(train_game_count, 'earlier game')}"
        if train_game_count
        else "is the model that ships with halfmove"
    )
    method = (
        "The model sees the forecast before the game, any clocks, and the board. "
        f"It {training_clause}. {result.judged_by} "
        f"It is scored on {describe_period(result.test)}, every {EVALUATION_PLIES.step} plies up to "
        f"{EVALUATION_PLIES[-1]}, "
        "draws included, and only while a game is still going on: a finished game would give its result away."
    )
    blocks = [
        Headlines([*figures, Figure.from_gain("the forecast", gain, ".3f")]),
        Paragraph(method),
        *_iter_ply_blocks(result.by_ply),
        *build_calibration_chart(result.calibration),
        *_iter_eval_blocks(result.with_evals),
        *_iter_comeback_blocks(result),
        *_iter_sample_note(result),
    ]
    if not train_game_count:
        leakage_warning = "If the shipped model learnt from them, its scores here flatter it."
        blocks.append(Note(f"These games are too few to train on. {leakage_warning}"))
    return View(_TITLE, finding, blocks)


def _iter_sample_note(result: Evaluation) -> Iterator[Block]:
    """Yield a note if `result` is based on a sample of the usable games."""
    used_count = result.trained_on + result.test.games
    if result.earlier:
        yield Note(
            f"This uses a random {used_count:,} of the latest {result.sampled_from:,} usable games. "
            f"The {result.earlier:,} before those play no part, not even as history."
        )
    else:
        yield from sampling.build_sample_note(used_count, result.sampled_from, "usable games")


def _iter_ply_blocks(frame: pl.DataFrame) -> Iterator[Block]:
    """Yield a chart and a table of the log loss at each ply in `frame`."""
    by_ply = convert_frame_to_records(PlyMetrics, frame)
    if len(by_ply) > 1:
        points = [
            (name, metrics.ply / 2, metrics.games, *astuple(loss))
            for metrics in by_ply[:_MAX_PLOTTED_PLIES]
            for name, loss in ((MODEL_LABEL, metrics.log_loss), (PRE_GAME_LABEL, metrics.before))
        ]
        data = pl.DataFrame(points, ["forecast", "move", "games", "log_loss", "low", "high"], orient="row")
        plot = charts.build_line_plot(data, Field("move", "Move"), Field("log_loss", "Log loss", ".3f"), "forecast")
        caption = "Lower is better, with 95% bands. Long games are the close ones, so the forecast does worse on them."
        yield Chart("by_ply", "How much more is known as a game goes on", caption, plot)
    if by_ply:
        table_metrics = by_ply[:: 1 + (len(by_ply) - 1) // _MAX_TABLE_PLIES]
        header: Header = ["Ply", "Games", ("Log loss", ".4f"), (PRE_GAME_LABEL, ".4f", "before")]
        yield Table(
            "by_ply",
            "By ply",
            header,
            [(metrics.ply, metrics.games, metrics.log_loss, metrics.before) for metrics in table_metrics],
        )


def _iter_eval_blocks(comparison: Comparison | None) -> Iterator[Block]:
    """Yield a table of `comparison`, the scores on positions with evals, unless it is None."""
    if comparison:
        gains = {name: Gain(gain) for name, gain in comparison.gains.items()}
        header: Header = ["Forecast", ("Log loss", ".3f"), ("The model against it", ".3f", "gain"), ("Accuracy", ".1%")]
        rows = [(name, scores.log_loss, gains.get(name), scores.accuracy) for name, scores in comparison.scores.items()]
        caption = "Lichess’s formula sees only the eval. It has no draws, so here it gets the forecast’s chance of one."
        title = f"In the {format_count(comparison.model.count, 'position')} with an engine’s eval"
        yield Table("with_evals", title, header, rows, caption)


def _iter_comeback_blocks(result: Evaluation) -> Iterator[Block]:
    """Yield a table of the comebacks in `result` and a chart of the first, if there are any."""
    if result.comebacks.is_empty():
        return
    game_label = pl.format("{} – {}", pl.col("white").fill_null("?"), pl.col("black").fill_null("?"))
    minima = result.comebacks.select(game_label, "date", "result", (pl.col("ply") + 1) // 2, "chance", "advantage_cp")
    rows = [
        (*cells, FormattedNumber(advantage_cp, format_advantage(advantage_cp)))
        for *cells, advantage_cp in minima.rows()
    ]
    header: Header = ["Game", "Date", "Result", "Low at move", ("Winner’s chance", ".1%", "chance")]
    header = [*header, ("Behind by", "", "advantage_cp")]
    game_count_text = format_count(result.searched, "game")
    caption = f"Among {game_count_text}. Of so many, a few are bound to be won from 1 in 100, if only on time. "
    caption += CONFIRMATION_NOTE
    yield Table("comebacks", "The greatest comebacks", header, rows, caption)
    names = dict(zip(RESULT_NAMES, PROBABILITY_COLUMNS, strict=True))
    curve = result.greatest.head(_MAX_PLOTTED_PLIES).select(move=pl.col("ply") / 2, **names)
    curve = curve.unpivot(index="move", variable_name="result", value_name="chance")
    plot = charts.build_line_plot(curve, Field("move", "Move"), Field("chance", "Chance", ".1%", (0, 1)), "result")
    caption = "The command “halfmove live show” draws any game, with its clocks and board."
    yield Chart("comeback", f"Move by move: {rows[0][0]}", caption, plot)


@build_view.register
def _build_game_view(result: Shown) -> View:
    """Return the view of the one game in `result`."""
    move, white, draw, black = result.plies.select("move", *OUTCOME_COLUMNS).row(-1)
    finding = f"{f'After {move}' if move else 'At the start'}: White {white:.0%}, draw {draw:.0%}, Black {black:.0%}."
    footnote = f"{result.judged_by} The model: {result.card.summary()}."
    game = Game(result.white, result.black, result.plies, result.move_numbers, result.turning_points, footnote)
    blocks = [*iter_game_blocks(game), Paragraph(result.judged_by)]
    return View(result.title, finding, blocks, result.simulated, result.caption)


def iter_game_blocks(game: Game) -> Iterator[Block]:
    """Yield the board, charts and turning points of `game`."""
    yield game
    yield from build_game_charts(game)
    rows = [(number, point.sentence) for number, point in enumerate(game.turning_points, 1)]
    if rows:
        yield Table("turning_points", "Turning points", [("", "", "turn"), ("", "", "sentence")], rows)
    elif len(game.plies) > 1:
        yield Paragraph("No single move turned the game.")


@build_view.register
def _build_best_move_view(result: Best) -> View:
    """Return the view of the best move and its line in `result`."""
    side = result.side.title()
    is_white_to_move = result.side == "white"
    line = [
        format_numbered_move(san, ply, result.fen) if ply == 1 or ply % 2 == is_white_to_move else san
        for ply, san in enumerate(result.line, 1)
    ]
    if result.mate_in:
        outcome_sentence = f"{side} {'mates' if result.mate_in > 0 else 'is mated'} in {abs(result.mate_in)}."
    elif result.ending:
        outcome_sentence = f"It leads to a draw by {result.ending}."
    else:
        outcome_sentence = (
            f"At its end: White wins {result.p_white:.1%}, draw {result.p_draw:.1%}, Black wins {result.p_black:.1%}."
        )
    search_sentence = (
        f"Scored {format_count(result.leaves, 'position')} at depth {result.depth}, for "
        f"{SCALE_NAMES[result.scale]} ratings."
    )
    blocks = Paragraph(f"Line: {' '.join(line)}"), Paragraph(f"{outcome_sentence} {search_sentence}")
    return View("The best move", f"Best for {side}: {result.move} ({result.uci})", blocks)

"""Outcome probabilities, clocks and turning points of one game, at each ply."""

import datetime
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

import chess
import numpy as np
import polars as pl

from halfmove.board.lines import extract_main_lines, format_fens, format_san_lines
from halfmove.board.position import TURN_FIELD
from halfmove.formats.schema import POINTS, RESULTS, SIDES, SIMULATED_SITE
from halfmove.games.collection import Games
from halfmove.games.predictions import PROBABILITY_COLUMNS
from halfmove.games.scales import SCALES
from halfmove.live.game.lookup import TYPED_GAME_LABEL, open_single_game, resolve_rating_scale
from halfmove.live.game.movetext import ParseDefect, count_plies_before, format_numbered_move
from halfmove.live.game.turning_points import build_turning_point, find_turning_plies, lag_clocks
from halfmove.live.model import Model, build_pre_game_table, load_model
from halfmove.live.time_controls import mask_period_clocks
from halfmove.models.storage import Card
from halfmove.position.position_batch import PositionBatch, build_position_batch
from halfmove.render.game import TurningPoint
from halfmove.render.result import Result
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Scale, Source, StrPath
from halfmove.runtime.text import SCALE_NAMES

_log = logging.getLogger("halfmove")


@dataclass(frozen=True)
class Shown(Result):
    """One game, with its outcome probabilities after each ply.

    Attributes:
        white: White's name, if known.
        black: Black's name, if known.
        white_elo: White's rating, if known.
        black_elo: Black's rating, if known.
        event: The Event tag.
        round: The Round tag.
        date: The date of the game.
        game_id: The site's identifier of the game.
        result: "1-0", "0-1" or "1/2-1/2"; None while the game is in progress.
        termination: The reason why the game ended; None if it is unknown or "Normal".
        simulated: Whether the game comes from the simulator.
        card: The description of the model.
        turning_points: Up to five moves that changed the expected score lastingly, in ply order.
        plies: One row for each ply, from 0 for the start: `ply`, `move` (numbered SAN), `san`, `fen`, `p_white`,
            `p_draw`, `p_black`, `white_clock` and `black_clock` in seconds, and `eval_cp` and `eval_mate` from White's
            viewpoint.
        scale: The scale assumed for the ratings: "lichess", "chesscom" or "other".
        judged_by: A sentence that says whether engine evals or the built-in search evaluated the positions.
        title: The players' names and ratings.
        caption: The event, round, date, result and rating scale.
        move_numbers: Each ply's coordinate on an axis of moves, where 12 is after Black's twelfth move.
    """

    white: str | None
    black: str | None
    white_elo: int | None
    black_elo: int | None
    event: str | None
    round: str | None
    date: datetime.date | None
    game_id: str | None
    result: str | None
    termination: str | None
    simulated: bool
    card: Card = field(repr=False)
    turning_points: tuple[TurningPoint, ...]
    plies: pl.DataFrame = field(repr=False)
    scale: str
    judged_by: str

    @property
    def title(self) -> str:
        """The players' names and ratings."""
        players = (self.white or "White", self.white_elo), (self.black or "Black", self.black_elo)
        return " - ".join(f"{name} ({elo})" if elo else name for name, elo in players)

    @property
    def caption(self) -> str:
        """The event, round, date, result and rating scale, separated by commas."""
        result_text = self.result and (f"{self.result} ({self.termination})" if self.termination else self.result)
        scale = f"{SCALE_NAMES[self.scale]} rating scale"
        details = self.event, self.round and f"round {self.round}", self.date, result_text or "no result yet", scale
        text = ", ".join(str(detail) for detail in details if detail)
        return text[0].upper() + text[1:]

    @property
    def move_numbers(self) -> FloatArray:
        """Each ply's coordinate on an axis of moves, where 12 is after Black's twelfth move."""
        return (count_plies_before(self.plies["fen"][0]) + self.plies["ply"].to_numpy()) / 2


def show(
    games: Source | Games | None = None,
    *,
    moves: str | None = None,
    game: str | int | None = None,
    fen: str | None = None,
    ratings: Sequence[int] | None = None,
    scale: Scale | None = None,
    model: StrPath | Model | None = None,
    **options: Unpack[Options],
) -> Shown:
    """Compute the outcome probabilities after every ply of one game, and find its turning points.

    Args:
        games: The source that contains the game, whose earlier games are the players' history. A string of moves is
            treated as `moves`.
        moves: The movetext of a typed game, in place of `games`.
        game: A game id, or a number in time order among the selected games (1 is the earliest, -1 the latest). The
            default is the first game in file order that has moves.
        fen: The starting position of a typed game.
        ratings: White's and Black's ratings in a typed game.
        scale: The rating scale: "lichess", "chesscom" or "other". The default is that of the game's site, or "lichess"
            for a typed game.
        model: A live model or its directory. The default is the shipped model.
        **options: The game selection and reading options.

    Returns:
        The game, with one row for each ply and its turning points.

    Raises:
        HalfmoveError: If no game matches, the game has no moves or an invalid move, or `games` is combined with
            `moves`, `fen` or `ratings`.

    Example:
        >>> game = halfmove.live.show(moves="1.f3 e5 2.g4 Qh4#", ratings=(1500, 1500))
        >>> game.result, game.termination, game.plies["p_black"][-1]
        ('0-1', 'checkmate', 1.0)
    """
    return predict_game_at_row(*open_single_game(games, moves, fen, ratings, game, options), scale, model)


def predict_game_at_row(
    games: Games, row: int, defect: ParseDefect, scale: str | None, model: StrPath | Model | None = None
) -> Shown:
    """Return the in-game predictions of `model` for the game at `row` of `games`.

    `defect` is the game's parse defect, and `scale` overrides the rating scale of its site.
    """
    game_row = games.table.fetch_rows(pl.Series([row], dtype=pl.UInt32))
    _validate_game(game_row, defect, games.label)
    live_model = load_model(model)
    return predict_game(live_model, game_row, build_pre_game_row(live_model, games, row, scale))


def build_pre_game_row(model: Model, games: Games, row: int, scale: str | None) -> pl.DataFrame:
    """Return the rating level, scale index and pre-game forecast of `model` for `row` of `games`.

    `scale` overrides the rating scale of the game's site.
    """
    history_indices = (games.history["row"] == row).arg_true().to_numpy().astype(np.int64)
    pre_game = build_pre_game_table(
        games, model.forecast_model, history_indices, resolve_rating_scale(games, row, scale)
    )
    return pre_game.select("level", "scale", *PROBABILITY_COLUMNS)


def predict_game(model: Model, game_row: pl.DataFrame, pre_game: pl.DataFrame) -> Shown:
    """Return the predictions of `model` at every ply of `game_row`, given its `pre_game` row."""
    fields = game_row.row(0, named=True)
    game_with_forecast = game_row.drop("result", "termination").hstack(pre_game)
    moments = build_position_batch(game_with_forecast, lambda game, ply, ply_count: ply <= ply_count)
    model_input = mask_period_clocks(game_with_forecast, moments)
    probabilities = np.array(model.predictor.predict_probabilities(game_with_forecast, model_input), float)
    fens = format_fens(moments.positions)
    result = fields["result"]
    termination = fields["termination"]
    ending = _get_terminal_result(fens[-1])
    if ending:
        result, termination = ending
        probabilities[-1] = np.eye(len(RESULTS))[RESULTS.index(result)]
    ply_table = _build_ply_table(
        fields, format_san_lines(extract_main_lines(game_row))[0].to_list(), fens, probabilities, moments
    )
    scores_with_previous_clocks = (
        model.predictor.predict_probabilities(game_with_forecast, lag_clocks(model_input)) @ POINTS
    )
    clock_effects = np.where(
        np.isfinite(model_input.clock_seconds).all(axis=1), probabilities @ POINTS - scores_with_previous_clocks, 0
    )
    clock_effects[-1] *= not ending
    return Shown(
        **{name: fields[name] for name in (*SIDES, "white_elo", "black_elo", "event", "round", "date", "game_id")},
        result=result,
        termination=None if termination == "Normal" else termination,
        simulated=(fields["site"] or "").startswith(SIMULATED_SITE),
        card=model.card,
        turning_points=tuple(
            build_turning_point(ply_table, ply, clock_effects[ply])
            for ply in find_turning_plies(probabilities @ POINTS)
        ),
        plies=ply_table,
        scale=SCALES[pre_game["scale"][0]],
        judged_by=model.judged_by(not np.isnan(moments.eval_cp).all()),
    )


def _validate_game(game_row: pl.DataFrame, defect: ParseDefect, label: str) -> None:
    """Raise if `game_row` of the source `label` has no moves, and log a notice if `defect` says it is truncated."""
    ply_count, result, moves = game_row.select("plies", "result", "moves").row(0)
    if not ply_count and (result or moves is None) and label != TYPED_GAME_LABEL and not defect.is_truncated:
        raise HalfmoveError("That game has no moves. Choose another `game`, or ingest it without `headers_only`.")
    if defect.is_truncated:
        _log.info(f"{label} stops before the game's end, so this is the game so far. --follow waits for the rest.")


def _get_terminal_result(fen: str) -> tuple[str, str] | None:
    """Return the result and termination if the position `fen` ends the game, or else None."""
    board = chess.Board(fen, chess960=True)
    if board.is_checkmate():
        return "0-1" if board.turn == chess.WHITE else "1-0", "checkmate"
    if board.is_stalemate() or board.is_insufficient_material():
        return "1/2-1/2", "stalemate" if board.is_stalemate() else "insufficient material"
    return None


def _build_ply_table(
    fields: dict[str, Any], sans: list[str], fens: pl.Series, probabilities: FloatArray, moments: PositionBatch
) -> pl.DataFrame:
    """Return `Shown.plies` from a game's `fields` and `sans`, and each ply's `fens`, `probabilities` and `moments`."""
    clocks = np.where(
        moments.positions[:, TURN_FIELD, None] == 0, moments.clock_seconds, moments.clock_seconds[:, ::-1]
    )
    if fields["clocks"]:
        clocks[0] = moments.base_seconds[0]

    def get_ply_values(name: str) -> pl.Series:
        return pl.Series([None, *(fields[name] or [None] * len(sans))], dtype=pl.Int32)

    move_labels = [format_numbered_move(san, ply, fields["fen"]) for ply, san in enumerate(sans, 1)]
    return pl.DataFrame(
        {
            "ply": moments.ply,
            "move": pl.Series([None, *move_labels], dtype=pl.String),
            "san": pl.Series([None, *sans], dtype=pl.String),
            "fen": fens,
            **dict(zip(PROBABILITY_COLUMNS, probabilities.T, strict=True)),
            "white_clock": pl.Series(clocks[:, 0].round(3), nan_to_null=True),
            "black_clock": pl.Series(clocks[:, 1].round(3), nan_to_null=True),
            "eval_cp": get_ply_values("evals_cp"),
            "eval_mate": get_ply_values("evals_mate"),
        }
    )

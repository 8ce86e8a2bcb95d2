"""What a model predicted at every move of some games, and how often it was right."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Unpack

import numpy as np
import polars as pl

from halfmove.board.lines import format_san
from halfmove.board.position import KNIGHT, PAWN, QUEEN
from halfmove.games.collection import Games
from halfmove.games.fingerprint import compute_fingerprint
from halfmove.games.loading import open_games
from halfmove.games.predictions import (
    JOIN_KEY_COLUMNS,
    KEY_COLUMNS,
    check_output,
    fetch_game_keys,
    fetch_join_keys,
    warn_about_training_overlap,
    write_table,
)
from halfmove.games.scales import SCALES
from halfmove.lm.corpus import Corpus, iter_corpus_batches, select_rows_with_moves
from halfmove.lm.levels import iter_extrapolation_warnings
from halfmove.lm.metrics import MoveScores, compute_move_metrics, compute_scores_from_sums, sum_metrics
from halfmove.lm.model import SHIPPED_BOARD, SHIPPED_TIMING, Model, load_model
from halfmove.lm.turns import RATING, SCALE, UNKNOWN, Policy, Prediction, Turns, has_standard_start
from halfmove.models.storage import Card
from halfmove.render.phrases import format_date
from halfmove.render.result import Result
from halfmove.render.tables import convert_records_to_frame
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.runtime.executors import limit_blas_threads
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.progress import show_progress
from halfmove.runtime.spills import SpilledRows, run_with_spilling
from halfmove.runtime.text import format_count
from halfmove.stats.splits import sample_rows

PHASES = ("opening", "middlegame", "endgame")
RATING_BAND_WIDTH = 200  # rating points
MIN_GAMES = 20  # for a phase or a band to be scored
# pieces of both sides, other than kings and pawns
_OPENING_PLIES = 20
_ENDGAME_PIECES = 6
_FETCH_GAMES = 50_000
_BATCH_GAMES = 50
_BATCH_TURNS = 4096
_PREDICTION_COLUMNS = (
    *KEY_COLUMNS,
    "ply",
    "raw_move",
    "best_move",
    "p_played",
    "played",
    *JOIN_KEY_COLUMNS,
    "expected_seconds",
)
_REPORT_GAMES = 150
_MIN_UNSEEN_GAMES = 100
_log = logging.getLogger("halfmove")


@dataclass(frozen=True)
class PhaseScores:
    """The scores in one phase of the game."""

    phase: str
    scores: MoveScores


@dataclass(frozen=True)
class BandScores:
    """The scores of movers in one rating band."""

    scale: str
    from_rating: int  # the mover's
    to_rating: int  # the next band's first
    scores: MoveScores


@dataclass(frozen=True)
class Scored(Result):
    """A move model's accuracy on some games.

    Attributes:
        card: The model's card.
        games: The number of games scored.
        moves: The number of moves scored.
        scores: The accuracy and cross-entropy, or None for a single move.
        by_phase: The columns phase and scores, for each phase with 20 games.
        by_rating: The columns scale, from_rating, to_rating (exclusive) and scores, by the mover's rating.
        notes: Caveats for a report. `score` logs them instead.
        predictions: A row for each move: event, round, white, black, ply, raw_move, best_move, p_played, played, game,
            game_id, white_rating, black_rating and expected_seconds.
    """

    card: Card
    games: int
    moves: int
    scores: MoveScores | None  # None for a single move
    by_phase: pl.DataFrame  # phase, scores
    by_rating: pl.DataFrame  # scale, from_rating, to_rating, scores
    _rows: SpilledRows = field(repr=False, compare=False, metadata={"json": False})
    notes: tuple[str, ...] = field(default=(), repr=False, metadata={"json": False})  # a report's; `score` logs its own

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """A row for each move, read on first access. For many games, write a CSV instead.

        `expected_seconds` is the mean thinking time, given what was known before the move. It is null for a model that
        predicts no time, and at a speed for which the model has seen too few clocks.
        """
        return self._rows.scan().select(_PREDICTION_COLUMNS).collect()


def score(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    model: StrPath | Model | None = None,
    **options: Unpack[Options],
) -> Scored:
    """Predict each move of the selected games from what came before it.

    Args:
        games: The games to score.
        output: A file for the predictions, one row a move.
        model: A move model, its directory or its shipped name. By default `board` predicts the move and `timing` the
            thinking time. A model that is given predicts alone, and only a square model gives a thinking time.
        **options: The options that select and read `games`.

    Returns:
        The accuracy overall, by phase and by rating, and the predictions.

    Raises:
        TooFewGamesError: If no selected game has moves that the model can follow.
        HalfmoveError: If the model cannot be loaded, or `output` cannot be written.

    Example:
        >>> halfmove.lm.score(games.head(3)).games
        3
    """
    loaded_model = load_model(model)
    if model is None:
        loaded_model = _add_timing(loaded_model, load_model(SHIPPED_TIMING))
    collection = open_games(games, **options)
    check_output(collection, output)
    rows = select_rows_with_moves(collection)
    result = _score_rows(loaded_model, collection, rows)
    excluded_count = len(rows) - result.games
    if excluded_count:
        _log.warning(f"Left out {format_count(excluded_count, 'game')} from a set-up position, or of null moves alone.")
    warn_about_training_overlap(loaded_model.card, collection.history.select("date")[rows])
    for note in result.notes:
        _log.warning(note)
    write_table((rows.select(_PREDICTION_COLUMNS) for rows in result._rows.iter_frames()), output)
    return replace(result, notes=())


def evaluate(games: Games) -> Scored:
    """Score the default model on a sample of `games`: those after its training data, if there are enough."""
    rows = select_rows_with_moves(games)
    model = load_model(SHIPPED_BOARD)
    notes = []
    if len(rows) < MIN_GAMES:
        raise TooFewGamesError(f"This takes {MIN_GAMES} games with moves, and there are {len(rows)}. Give more games.")
    is_unseen = (games.history["date"].gather(rows) > model.card.last_date).fill_null(False).to_numpy()
    last_training_date = format_date(model.card.last_date) if model.card.last_date else "an unknown day"
    if _MIN_UNSEEN_GAMES <= is_unseen.sum() < len(rows):
        rows = rows[is_unseen]
        notes.append(f"Only games after {last_training_date} are used, since the model learnt from games up to then.")
    elif not is_unseen.all():
        notes.append(
            f"The model learnt from games up to {last_training_date}. If these were among them, its scores flatter it."
        )
    result = _score_rows(model, games, sample_rows(rows, 0, _REPORT_GAMES))
    if result.games < len(rows):
        notes.append(f"This uses a random {result.games:,} of {len(rows):,} games.")
    return replace(result, notes=(*notes, *result.notes))


@dataclass(frozen=True)
class _TimedPolicy:
    """A policy that takes its moves from one model and its thinking times from another."""

    move_policy: Policy
    timing_policy: Policy
    reads_positions = True

    def predict(self, turns: Turns) -> Prediction:
        """Return the move probabilities and thinking times of `turns`."""
        expected_seconds = self.timing_policy.predict(turns).expected_seconds
        return self.move_policy.predict(turns)._replace(expected_seconds=expected_seconds)


def _add_timing(model: Model, timing_model: Model) -> Model:
    """Return a model with the moves of `model` and the thinking times of `timing_model`."""
    return Model(model.card, _TimedPolicy(model.policy, timing_model.policy), model._files | timing_model._files)


def _score_rows(model: Model, games: Games, rows: IntArray) -> Scored:
    """Score `model` on these ascending `rows` of the history of `games`."""
    prediction_rows = run_with_spilling(
        compute_fingerprint(games), (model._files, rows), partial(_predict_rows, model, games, rows)
    )
    moves = len(prediction_rows)
    if not moves:
        raise TooFewGamesError("The model can follow none of these games. For set-up positions, pass `model='board'`.")
    # Where the games may be too few to resample, the moves are kept apart.
    sums = sum_metrics(prediction_rows.scan(), "phase", "scale", "rating", *["ply"] * (len(rows) < 10 * MIN_GAMES))
    rated_sums = sums.filter(pl.col("rating") != UNKNOWN).with_columns(
        band=pl.col("rating") // RATING_BAND_WIDTH * RATING_BAND_WIDTH
    )
    bands = _compute_group_scores(rated_sums, "scale", "band")
    movers = sums.select("rating", "scale").to_numpy()
    return Scored(
        model.card,
        sums["game"].n_unique(),
        moves,
        compute_scores_from_sums(sums) if moves > 1 else None,
        convert_records_to_frame(
            PhaseScores,
            [PhaseScores(PHASES[phase], scores) for (phase,), scores in _compute_group_scores(sums, "phase")],
        ),
        convert_records_to_frame(
            BandScores,
            [BandScores(SCALES[scale], low, low + RATING_BAND_WIDTH, scores) for (scale, low), scores in bands],
        ),
        prediction_rows,
        tuple(iter_extrapolation_warnings(model.card, movers, sums["moves"].to_numpy())),
    )


def _compute_group_scores(sums: pl.DataFrame, *columns: str) -> list[tuple[tuple[int, ...], MoveScores]]:
    """Return the key and scores of each group of `sums` by `columns` that has MIN_GAMES games."""
    groups = sorted(sums.partition_by(*columns, as_dict=True).items())
    return [(key, compute_scores_from_sums(group)) for key, group in groups if group["game"].n_unique() >= MIN_GAMES]


def _predict_rows(model: Model, games: Games, rows: IntArray, skipped_batch_count: int) -> Iterator[pl.DataFrame]:
    """Yield the predictions of `model` for `rows` of `games`, a frame a batch, after `skipped_batch_count`."""

    def iter_batches() -> Iterator[tuple[Corpus, pl.DataFrame]]:
        for first in range(skipped_batch_count * _BATCH_GAMES, len(rows), _FETCH_GAMES):
            fetched_rows = rows[first : first + _FETCH_GAMES]
            store_rows = games.history["row"].gather(fetched_rows)
            keys = fetch_game_keys(games, store_rows).hstack(fetch_join_keys(games, store_rows))
            yield from zip(
                iter_corpus_batches(games, fetched_rows, _BATCH_GAMES), keys.iter_slices(_BATCH_GAMES), strict=True
            )

    threads = None if model.policy.reads_positions else 1  # PyTorch has threads of its own
    with (
        games.open_workers(threads) as workers,
        limit_blas_threads(),
        show_progress("Predicting moves", len(rows)) as advance,
    ):
        for batch_count, moves in enumerate(
            workers.map(partial(_predict_games, model.policy), iter_batches()), skipped_batch_count + 1
        ):
            advance(batch_count * _BATCH_GAMES)
            yield moves


def _predict_games(policy: Policy, batch: tuple[Corpus, pl.DataFrame]) -> pl.DataFrame:
    """Return the predictions of `policy` for `batch`, which is a corpus and its games' key columns."""
    corpus, keys = batch
    turns = corpus.get_all_turns()
    if not policy.reads_positions:
        turns = turns.take(has_standard_start(corpus.lines)[turns.game])
    frames = [_predict_turns(policy, turn_batch, keys) for turn_batch in turns.split_batches(_BATCH_TURNS)]
    return pl.concat(frames) if frames else pl.DataFrame()


def _predict_turns(policy: Policy, turns: Turns, keys: pl.DataFrame) -> pl.DataFrame:
    """Return a row of predictions and metrics of `policy` for each of `turns`, with its game's `keys`."""
    prediction = policy.predict(turns)
    positions = turns.compute_positions()
    piece_counts = np.bitwise_count(positions[:, KNIGHT - PAWN : QUEEN].view(np.uint64)).sum(axis=1)
    seconds = np.full(len(positions), np.nan) if prediction.expected_seconds is None else prediction.expected_seconds
    return compute_move_metrics(prediction, turns).with_columns(
        *keys[turns.game],
        ply=turns.ply + 1,
        raw_move=format_san(positions, prediction.raw),
        best_move=format_san(positions, prediction.get_best_moves()),
        played=format_san(positions, turns.get_played_moves()),
        expected_seconds=pl.Series(seconds.round(2), nan_to_null=True),
        phase=np.where(piece_counts <= _ENDGAME_PIECES, 2, turns.ply >= _OPENING_PLIES).astype(np.int8),
        rating=turns.movers[:, RATING].astype(np.int16),
        scale=turns.movers[:, SCALE].astype(np.int8),
    )

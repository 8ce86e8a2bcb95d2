"""Games as a row for each move, with the mover's win percentage before and after it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from halfmove.analysis import DEFAULT_POSITION_BUDGET, AnalysisConfig, GameAnalysis, analyse_games
from halfmove.analysis.result import ENGINE, EVALS, SEARCH
from halfmove.analysis.scores import convert_to_win_percents
from halfmove.analysis.screening import screen_games
from halfmove.analysis.stored_evals import HAS_EVALS, calibrate_stored_evals, read_stored_evals
from halfmove.board.lines import compute_positions_after
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import NULL_MOVE
from halfmove.games.collection import Games
from halfmove.games.openings import add_opening_names, extract_opening_family
from halfmove.position.clocks import CLOCK_COLUMNS
from halfmove.position.columns import POSITION_COLUMNS
from halfmove.position.replay import Replay
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.text import format_count
from halfmove.search.captures import compute_capture_gains

_HISTORY_COLUMNS = ("row", "date", "outcome", "scale", "speed", "white_rating", "black_rating")
_STORE_COLUMNS = ("moves", "fen", "evals_cp", "evals_mate", "termination", "eco", "opening", *CLOCK_COLUMNS)
_PLY_COLUMN_NAMES = ("move_number", "phase", "material", "clock_before_seconds", "spent_seconds")
# The Termination tags of Lichess and chess.com. The latter are in the user's language.
_TIME_FORFEIT_PATTERN = (
    r"(?i)^time forfeit$|(on time|по времени|auf zeit|zeitüberschreitung|au temps|por tiempo|(a|no|per) tempo)$"
)
_ENGINE_PLY_SCHEMA = pl.Schema(
    {"row": pl.UInt32(), "win_percent_before": pl.Float64(), "win_percent_after": pl.Float64()}
)
# Measured against Lichess's analysis of rapid games.
_SEARCH_ERROR_SENTENCE = (
    "The quick search misses about half of all blunders, and about 4 in 10 of those that it counts are smaller errors "
    "or none, but it treats both sides alike. "
)


@dataclass(frozen=True)
class EvaluatedGames:
    """Games in which every move has been evaluated.

    Attributes:
        games: The games in time order. The column source is evals, engine or search.
        moves: A row for each ply: at (its index), game, row, ply (from 0), colour, score, rating and _PLY_COLUMN_NAMES;
            before, after and lost, as the mover's win percentage; exposed, the material in pawns that captures can now
            win minus what the move captured; left, the fraction of the base time remaining before it; and its game's
            family and lost_on_time.
        replay: The per-ply arrays of `games`.
        engine_name: The name of the engine, or None if there is none.
    """

    games: pl.DataFrame
    moves: pl.DataFrame
    replay: Replay
    engine_name: str | None

    @property
    def method_description(self) -> str:
        """Sentences for a page that say what judged how many games."""
        names = {EVALS: "the evals in the games", ENGINE: self.engine_name, SEARCH: "a quick built-in search"}
        counts = dict(self.games["source"].value_counts().rows())
        if not counts:
            return "No game has moves to judge."
        phrases = [f"{names[source]} ({format_count(counts[source], 'game')})" for source in names if source in counts]
        return (
            f"Moves are judged by {' and '.join(phrases)}. {_SEARCH_ERROR_SENTENCE * (SEARCH in counts)}"
            f"Every mistake shown is confirmed by {self.engine_name or 'a deeper built-in search'}."
        )

    @cached_property
    def single_source_moves(self) -> pl.DataFrame:
        """`moves` with every game judged by one source, so that a change of source cannot look like a trend."""
        if self.games["source"].n_unique() <= 1:
            return self.moves
        is_rescreened = self.games["source"] != SEARCH
        win_percents = self.moves.select("before", "after").to_numpy(writable=True)
        win_percents[is_rescreened.to_numpy()[self.replay.game]] = screen_games(self.games.filter(is_rescreened))
        return _set_win_percents(self.moves, win_percents)


def fetch_games(games: Games, history: pl.DataFrame, *, use_evals: bool = True) -> pl.DataFrame:
    """Return the `history` rows of `games` with their moves, and has_evals, which is false unless `use_evals`.

    Games without moves, from a set-up position or with a null move are skipped.
    """
    table = history.select(_HISTORY_COLUMNS).hstack(games.table.fetch_rows(history["row"], _STORE_COLUMNS).drop("row"))
    table = table.filter(pl.col("plies") > 0, pl.col("fen").is_null(), pl.col("moves").list.min() != NULL_MOVE)
    return calibrate_stored_evals(table).with_columns(has_evals=HAS_EVALS & use_evals)


def analyse_with_engine(games: Games, table: pl.DataFrame, config: AnalysisConfig) -> GameAnalysis | None:
    """Analyse the latest games without evals in `table`, from `fetch_games`, or return None if `config` has no engine.

    The engine gets the number of games in `config`, or else those that fit the default budget. Every game that it has
    cached is included.
    """
    if config.engine_path is None:
        return None
    budget = 0 if config.engine_game_count else DEFAULT_POSITION_BUDGET
    return analyse_games(games, table.filter(~pl.col("has_evals"))["row"], config, budget, use_evals=False)


def evaluate_games(table: pl.DataFrame, analysis: GameAnalysis | None = None) -> EvaluatedGames:
    """Judge each game in `table` by its evals, or else by the engine's `analysis`, or else by the quick search.

    `table` is from `fetch_games`, and `analysis` from `analyse_with_engine`. Both sides of a game have one source.
    """
    engine_plies = analysis.plies.filter(source=ENGINE) if analysis else _ENGINE_PLY_SCHEMA.to_frame()
    selected_games = add_opening_names(table).with_columns(
        source=pl.when("has_evals")
        .then(pl.lit(EVALS))
        .when(pl.col("row").is_in(engine_plies["row"].unique().implode()))
        .then(pl.lit(ENGINE))
        .otherwise(pl.lit(SEARCH))
    )
    replay = Replay(selected_games)
    win_percents = np.empty((len(replay.game), 2))
    for source, values in (
        (EVALS, _read_stored_win_percents(selected_games.filter(source=EVALS))),
        (ENGINE, engine_plies.select("win_percent_before", "win_percent_after").to_numpy()),
        (SEARCH, screen_games(selected_games.filter(source=SEARCH))),
    ):
        win_percents[(selected_games["source"] == source).to_numpy()[replay.game]] = values
    game_columns = selected_games.select(
        pl.col("row", "outcome", "base_seconds", "increment_seconds", "white_rating", "black_rating", "termination"),
        family=extract_opening_family(),
    )
    is_white = pl.col("colour") == 0
    white_score = 1 - pl.col("outcome") / 2
    moves = (
        game_columns[replay.game]
        .hstack([POSITION_COLUMNS[name].compute_series(name, replay) for name in _PLY_COLUMN_NAMES])
        .with_columns(game=replay.game, ply=replay.ply, colour=replay.colour)
        .with_columns(
            exposed=compute_capture_gains(compute_positions_after(replay.lines)) - PIECE_VALUES[replay.facts.captured],
            left=pl.when(pl.col("base_seconds") > 0, pl.lit(~replay.clocks.berserk[replay.game].any(axis=1))).then(
                pl.col("clock_before_seconds") / pl.col("base_seconds")
            ),
            score=pl.when(is_white).then(white_score).otherwise(1 - white_score),
            rating=pl.when(is_white).then("white_rating").otherwise("black_rating"),
        )
        .with_columns(lost_on_time=pl.col("termination").str.contains(_TIME_FORFEIT_PATTERN) & (pl.col("score") == 0))
    )
    moves = _set_win_percents(moves.drop("termination").with_row_index("at"), win_percents)
    return EvaluatedGames(selected_games, moves, replay, analysis.engine_name if analysis else None)


def _read_stored_win_percents(games: pl.DataFrame) -> FloatArray:
    """Return the mover's win percentage before and after each move of `games` by their evals, with shape [ply, 2]."""
    score_pairs = [np.column_stack([scores[:-1], -scores[1:]]) for scores, _ in read_stored_evals(games)]
    return convert_to_win_percents(np.concatenate([np.empty((0, 2)), *score_pairs]))


def _set_win_percents(moves: pl.DataFrame, win_percents: FloatArray) -> pl.DataFrame:
    """Return `moves` with the columns before, after and lost from `win_percents`, which has shape [ply, 2]."""
    before, after = (pl.Series(values, nan_to_null=True) for values in win_percents.T.copy())
    return moves.with_columns(before=before, after=after, lost=(before - after).clip(0))

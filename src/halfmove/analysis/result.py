"""The result of an analysis, as frames of plies and of mistakes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from halfmove.analysis.game_positions import format_uci
from halfmove.analysis.game_search import MistakeLines
from halfmove.analysis.reasons import explain_mistakes
from halfmove.analysis.scores import convert_to_win_percents, decode_scores
from halfmove.board.aliases import PositionArray
from halfmove.board.lines import Lines, apply_moves, format_fens, format_san, format_san_lines
from halfmove.board.position import MOVE_NUMBER_FIELD
from halfmove.formats.schema import SIDES
from halfmove.position.judgement import JUDGEMENTS, OK, classify_moves
from halfmove.position.replay import Replay
from halfmove.runtime.arrays import FloatArray, IntArray, compute_offsets, flatten_lists
from halfmove.runtime.text import format_count

# The sources of a judgement: a game's own evals, a UCI engine, or the built-in search.
EVALS = "evals"
ENGINE = "engine"
SEARCH = "search"
UNCONFIRMED = "unconfirmed"  # the kind of a mistake that has no lines
_UNCONFIRMED_REASON = "lowers the evaluation, but no search has confirmed a better move"
# Measured on 200 Lichess rapid games with evals: recall 0.64 and precision 0.76. See benchmarks/mistakes.py.
_SEARCH_ERROR_SENTENCE = (
    "Compared with Lichess's analysis, the built-in search misses about a third of blunders, and about a quarter of "
    "those that it reports are smaller errors or none. Stockfish is more accurate."
)
_LINES_SCHEMA = pl.Schema({"index": pl.UInt32(), "best_line": pl.List(pl.UInt16), "refutation": pl.List(pl.UInt16)})


@dataclass(frozen=True)
class GameAnalysis:
    """The judgement of every move in some games.

    Attributes:
        games: The games that were analysed: row, game_id, fen, variant, plies, moves, evals_cp, evals_mate and source.
        plies: A row for each move: game (an index into `games`), row, ply (from 1), side; win_percent_before,
            win_percent_after, mate_before and mate_after, from the mover's viewpoint; judgement and source.
        line_codes: The move codes of the best_line and the refutation of each confirmed mistake, by its index in
            `plies`.
        engine_name: The name that the engine reports, or None if there is no engine.
        game_count: The number of games with moves, including those that did not fit the budget.
    """

    games: pl.DataFrame
    plies: pl.DataFrame
    line_codes: pl.DataFrame
    engine_name: str | None
    game_count: int

    @cached_property
    def mistake_lines(self) -> pl.DataFrame:
        """The rows of `plies` that are an inaccuracy or worse, each with its position, moves and lines.

        If `is_confirmed` is false, no deeper search reproduced the judgement: `best` is null and the lines are empty.
        """
        mistakes = (
            self.plies.with_row_index("index")
            .filter(pl.col("judgement") != OK)
            .join(self.line_codes, on="index", how="left", maintain_order="left")
            .with_columns(
                pl.col("best_line", "refutation").fill_null([]), is_confirmed=pl.col("best_line").is_not_null()
            )
        )
        replay = Replay(self.games)
        indices = mistakes["index"].to_numpy().astype(np.int64)
        positions = replay.positions[indices]
        moves = replay.lines.moves[indices].astype(np.int64)
        best_line = _format_san_lines(positions, mistakes["best_line"])
        return mistakes.drop("index").with_columns(
            game_id=self.games["game_id"].gather(mistakes["game"]),
            move_number=pl.Series(positions[:, MOVE_NUMBER_FIELD]),
            fen=format_fens(positions),
            played=format_san(positions, moves),
            best=best_line.list.first(),
            best_line=best_line,
            refutation=_format_san_lines(apply_moves(positions, moves), mistakes["refutation"]),
            played_uci=_format_uci_moves(moves),
            previous_uci=pl.when(pl.col("ply") > 1).then(_format_uci_moves(replay.lines.moves[indices - 1])),
            best_line_uci=_format_uci_lines(mistakes["best_line"]),
            refutation_uci=_format_uci_lines(mistakes["refutation"]),
        )

    @cached_property
    def mistakes(self) -> pl.DataFrame:
        """`mistake_lines` with the columns motifs, kind and reason."""
        return add_reasons(self.mistake_lines)

    @property
    def description(self) -> str:
        """Sentences that say what judged how many games, and how often the built-in search is wrong."""
        names = {
            EVALS: "the evals in the games",
            ENGINE: self.engine_name,
            SEARCH: "the built-in search",
        }
        counts = dict(self.games["source"].value_counts().rows())
        if not counts:
            return "No game has moves to judge."
        phrases = [
            f"{name} ({format_count(counts[source], 'game')})" for source, name in names.items() if source in counts
        ]
        sentences = [f"Moves are judged by {' and '.join(phrases)}."]
        if len(self.games) < self.game_count:
            sentences.append(
                f"That is {len(self.games):,} of {self.game_count:,} games: the latest that fit the time budget, and "
                "any analysed before. The command halfmove mistakes analyses the rest."
            )
        if EVALS in counts:
            sentences.append(f"For games with evals, the better moves come from {self.engine_name or names[SEARCH]}.")
        if SEARCH in counts:
            sentences.append(_SEARCH_ERROR_SENTENCE)
        return " ".join(sentences)


def add_reasons(mistakes: pl.DataFrame) -> pl.DataFrame:
    """Return `mistakes`, which are rows of `GameAnalysis.mistake_lines`, with the columns motifs, kind and reason."""
    indexed_mistakes = mistakes.with_row_index("mistake_index")
    reasons = explain_mistakes(indexed_mistakes.filter("is_confirmed")).select(
        "mistake_index", "motifs", "kind", "reason"
    )
    dots = pl.when(pl.col("side") == SIDES[0]).then(pl.lit(".")).otherwise(pl.lit("..."))
    return (
        indexed_mistakes.join(reasons, on="mistake_index", how="left", maintain_order="left")
        .drop("mistake_index")
        .with_columns(
            pl.col("motifs").fill_null([]),
            pl.col("kind").cast(pl.String).fill_null(UNCONFIRMED),
            pl.col("reason").fill_null(
                pl.format("{}{}{} {}.", "move_number", dots, "played", pl.lit(_UNCONFIRMED_REASON))
            ),
        )
    )


def build_analysis(
    games: pl.DataFrame,
    scores: list[FloatArray],
    stored_codes: list[IntArray | None],
    mistakes: list[list[MistakeLines]],
    engine_name: str | None,
    game_count: int,
) -> GameAnalysis:
    """Assemble the analysis of `games` from lists with one element for each game.

    Args:
        games: The games, with their `source`.
        scores: The score of each position.
        stored_codes: The judgement code of each move if the game's evals judge it, and otherwise None.
        mistakes: The lines of each confirmed mistake.
        engine_name: The name of the engine, if there is one.
        game_count: The number of games with moves, analysed or not.
    """
    replay = Replay(games)
    offsets = compute_offsets(replay.lengths).tolist()
    line_codes = pl.DataFrame(
        [
            (offset + mistake.move_index, mistake.best_line, mistake.refutation)
            for offset, game_mistakes in zip(offsets, mistakes, strict=False)
            for mistake in game_mistakes
        ],
        _LINES_SCHEMA,
        orient="row",
    )
    position_scores = np.concatenate([np.zeros(0), *scores])
    position_indices = np.arange(len(replay.game)) + replay.game
    before = position_scores[position_indices]
    after = -position_scores[position_indices + 1]
    evals_before = decode_scores(before)
    evals_after = decode_scores(after)
    codes = np.zeros(len(before), np.int64)
    confirmed_indices = line_codes["index"].to_numpy()
    codes[confirmed_indices] = classify_moves(evals_before, evals_after)[confirmed_indices]
    for offset, game_codes in zip(offsets, stored_codes, strict=False):
        if game_codes is not None:
            codes[offset : offset + len(game_codes)] = game_codes
    plies = pl.DataFrame(
        {
            "game": replay.game,
            "row": games["row"].gather(replay.game),
            "ply": replay.ply.astype(np.int32) + 1,
            "side": pl.Series(SIDES).gather(replay.colour.astype(np.int64)),
            "win_percent_before": convert_to_win_percents(before),
            "win_percent_after": convert_to_win_percents(after),
            "mate_before": evals_before.mate,
            "mate_after": evals_after.mate,
            "judgement": pl.Series([OK, *JUDGEMENTS]).gather(codes),
            "source": games["source"].gather(replay.game),
        },
        nan_to_null=True,
    ).with_columns(
        pl.col("mate_before", "mate_after").cast(pl.Int32),
        pl.when(pl.lit(pl.Series(~np.isnan(before + after)))).then("judgement"),
    )
    return GameAnalysis(games, plies, line_codes, engine_name, game_count)


def _format_san_lines(positions: PositionArray, lines: pl.Series) -> pl.Series:
    """Return in SAN each of `lines`, a list of move codes from the corresponding one of `positions`."""
    return format_san_lines(Lines(*flatten_lists(lines), positions, np.arange(len(positions))))


def _format_uci_moves(moves: IntArray) -> pl.Series:
    """Return the move codes `moves` in UCI notation."""
    return pl.Series(list(map(format_uci, moves.tolist())), dtype=pl.String)


def _format_uci_lines(lines: pl.Series) -> pl.Series:
    """Return each of `lines`, a list of move codes, in UCI notation."""
    names = {move: format_uci(move) for move in np.unique(flatten_lists(lines)[0]).tolist()}
    return lines.list.eval(pl.element().replace_strict(names, return_dtype=pl.String)).cast(pl.List(pl.String))

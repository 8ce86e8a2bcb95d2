"""A deep search of selected moves, by the engine if there is one, before a page calls any of them a mistake."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from halfmove.analysis.config import AnalysisConfig
from halfmove.analysis.game_positions import GamePositions, compute_terminal_scores, format_uci
from halfmove.analysis.scores import back_up_score, convert_to_win_percents, decode_scores
from halfmove.analysis.searchers import BuiltinSearcher, EngineSearcher, Searcher
from halfmove.board.lines import format_fens, format_san
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.executors import TaskExecutor, create_thread_executor
from halfmove.tactics.uci import parse_uci_lines

_MAX_LINE_PLIES = 12
_UCI_LINE = pl.List(pl.String)


@dataclass(frozen=True)
class Verifier:
    """A searcher, and the threads that call it. Each position is searched with an empty transposition table.

    Its methods take games that end with the move in question, or at the position in question.
    """

    searcher: Searcher
    workers: TaskExecutor

    @property
    def has_engine(self) -> bool:
        """Whether the searcher is a UCI engine."""
        return isinstance(self.searcher, EngineSearcher)

    def evaluate_positions(self, games: Sequence[GamePositions], nodes: int) -> FloatArray:
        """Return the win percentage of the side to move at the end of each of `games`, at `nodes` nodes."""
        return convert_to_win_percents(self._search_final_positions(games, nodes)[0])

    def verify_moves(self, games: Sequence[GamePositions], nodes: int) -> pl.DataFrame:
        """Compare the last move of each of `games` with the best move, at `nodes` nodes for each position.

        `games` must not be empty. The positions after both moves get the same search, and so the same horizon.

        Returns:
            A row for each game with fen, played and best (in SAN), and the input columns of `explain_mistakes`. If the
            played move is the best, the win percentages before and after it are equal.
        """
        parents = [GamePositions(game.moves[:-1], game.fen) for game in games]
        positions = np.array([game.positions[-2] for game in games])
        fens = format_fens(positions)
        played_moves = np.array([game.moves[-1] for game in games], np.int64)
        first_moves = pl.Series([line[:1] for line in self._search_final_positions(parents, nodes)[1]], dtype=_UCI_LINE)
        best_moves = parse_uci_lines(fens, first_moves).moves
        alternative_indices = np.flatnonzero(best_moves != played_moves)
        alternatives = [append_move(parents[index], best_moves[index]) for index in alternative_indices]
        scores, lines = self._search_final_positions([*games, *alternatives], nodes)
        best_indices = np.arange(len(games))
        best_indices[alternative_indices] = len(games) + np.arange(len(alternatives))
        before = np.array([back_up_score(score) for score in scores[best_indices].tolist()])
        after = -scores[: len(games)]
        best_lines = [
            [format_uci(move), *lines[index]] for move, index in zip(best_moves.tolist(), best_indices, strict=True)
        ]
        return pl.DataFrame(
            {
                "fen": fens,
                "played": format_san(positions, played_moves),
                "best": format_san(positions, best_moves.astype(np.int64)),
                "played_uci": [game.uci_moves[-1] for game in games],
                "previous_uci": pl.Series([next(reversed(game.uci_moves), None) for game in parents], dtype=pl.String),
                "best_line_uci": pl.Series(best_lines, dtype=_UCI_LINE),
                "refutation_uci": pl.Series(lines[: len(games)], dtype=_UCI_LINE),
                "win_percent_before": convert_to_win_percents(before),
                "win_percent_after": convert_to_win_percents(after),
                "mate_before": decode_scores(before).mate,
                "mate_after": decode_scores(after).mate,
            },
            nan_to_null=True,
        ).with_columns(pl.col("mate_before", "mate_after").cast(pl.Int32))

    def _search_final_positions(self, games: Sequence[GamePositions], nodes: int) -> tuple[FloatArray, list[list[str]]]:
        """Return the score and the principal variation at the end of each of `games`, at `nodes` nodes."""
        results = list(self.workers.map(partial(self._search_final_position, nodes), games))
        return np.array([score for score, _ in results], float), [line for _, line in results]

    def _search_final_position(self, nodes: int, game: GamePositions) -> tuple[float, list[str]]:
        """Return the score and the principal variation at the end of `game`. A finished position is not searched."""
        score = compute_terminal_scores(game.positions[-1:])[0]
        if not np.isnan(score):
            return score, []
        self.searcher.reset(game)
        results = self.searcher.search(game, [len(game.moves)], nodes)
        return results.scores[0], results.lines[0][:_MAX_LINE_PLIES]


@contextmanager
def open_verifier(config: AnalysisConfig) -> Iterator[Verifier]:
    """Yield a verifier that uses the engine of `config`, or else the built-in search, and stop the engine on exit."""
    with ExitStack() as cleanup:
        searcher: Searcher = (
            cleanup.enter_context(closing(EngineSearcher(config.engine_path)))
            if config.engine_path
            else BuiltinSearcher()
        )
        yield Verifier(searcher, cleanup.enter_context(create_thread_executor()))


def append_move(game: GamePositions, move: int) -> GamePositions:
    """Return `game` continued by the move code `move`."""
    return GamePositions(np.append(game.moves, move).astype(game.moves.dtype), game.fen)


def truncate_games(games: pl.DataFrame, game_indices: pl.Series, ply_counts: pl.Series) -> list[GamePositions]:
    """Return the rows of `games` (moves and fen) at `game_indices`, each cut after its entry of `ply_counts`."""
    rows = games.select("moves", "fen")[game_indices].iter_rows()
    return [
        GamePositions(np.array(moves[:ply_count], np.uint16), fen)
        for (moves, fen), ply_count in zip(rows, ply_counts, strict=True)
    ]

"""An engine's verdict on one move, beside how often people are expected to play it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import chess
import chess.engine
import numpy as np

from halfmove.engine.client import analyse_position, start_engine, translate_engine_errors
from halfmove.position.judgement import JUDGEMENTS, MATE_CP, OK, Evals, classify_moves, to_win_percent

DEFAULT_NODES = 30_000  # for each move that is scored
_MAX_LIKELY_MOVES = 5
_MIN_LIKELY_PROBABILITY = 0.03
_LINE_PLIES = 5
_MATE_SCORE_CP = 100_000


class ScoredLine(NamedTuple):
    """An engine's principal variation, scored for the side that makes its first move."""

    score: chess.engine.Score
    line: list[chess.Move]  # from the move on

    @property
    def cp(self) -> int:
        """The score in centipawns, clipped to MATE_CP in either direction."""
        return max(-MATE_CP, min(self.score.score(mate_score=_MATE_SCORE_CP), MATE_CP))

    @property
    def mate(self) -> int | None:
        """The number of moves to mate, negative if the mover is mated, or None."""
        return self.score.mate()

    @property
    def win_probability(self) -> float:
        """The mover's winning chances from 0 to 1, by Lichess's formula."""
        return float(to_win_percent(np.array(self.score.score(mate_score=_MATE_SCORE_CP)))) / 100

    @property
    def evals(self) -> Evals:
        """The score in the form that move judgements take."""
        return Evals(np.array(self.score.score(), float), np.array(self.mate, float))


@dataclass(frozen=True)
class Verdict:
    """An engine's judgement of a move, beside the best move."""

    judgement: str  # ok, inaccuracy, mistake or blunder, by Lichess's rule
    played_line: ScoredLine
    best: ScoredLine
    error_probability: float  # the chance of any likely move that is not ok, this one too


class Analyser:
    """A UCI engine with a cache of its evaluations."""

    def __init__(self, program: str, nodes: int) -> None:
        """Start the engine `program`, which searches `nodes` nodes for each move."""
        self._engine = start_engine(program)
        self._nodes = nodes
        self._cache: dict[tuple[str, chess.Move | None], ScoredLine] = {}
        self.name = self._engine.id.get("name", "The engine")

    def close(self) -> None:
        """Stop the engine."""
        self._engine.close()

    def find_best_line(self, board: chess.Board) -> ScoredLine:
        """Return the engine's best line on `board`."""
        return self._score_line(board, None)

    def judge_move(self, board: chess.Board, move: chess.Move, probabilities: Mapping[chess.Move, float]) -> Verdict:
        """Return the verdict on `move` on `board`. `probabilities` are the model's, in descending order."""
        best = self.find_best_line(board)
        played_line = self._score_line(board, move)
        best = played_line if played_line.score > best.score or played_line.line[0] == best.line[0] else best
        judgement = _judge_line(best, played_line)
        error_probability = 0.0
        if judgement != OK:
            likely_moves = {move} | {
                candidate
                for candidate in islice(probabilities, _MAX_LIKELY_MOVES)
                if probabilities[candidate] >= _MIN_LIKELY_PROBABILITY
            }
            error_probability = sum(
                probabilities[candidate]
                for candidate in likely_moves
                if _judge_line(best, self._score_line(board, candidate)) != OK
            )
        return Verdict(judgement, played_line, best, error_probability)

    def _score_line(self, board: chess.Board, move: chess.Move | None) -> ScoredLine:
        """Return the line of `move` on `board`, or the best line if it is None.

        Each search starts with an empty hash table, so that the same move gets the same verdict.
        """
        key = (board.fen(), move)
        if key not in self._cache:
            with translate_engine_errors("The lesson goes on without it."):
                info = analyse_position(self._engine, board, self._nodes * (1 if move else 3), move)
                if "score" not in info or not info.get("pv"):
                    raise chess.engine.EngineError("it gave no score")
            self._cache[key] = scored_line = ScoredLine(info["score"].relative, info["pv"][:_LINE_PLIES])
            self._cache.setdefault((board.fen(), scored_line.line[0]), scored_line)
        return self._cache[key]


def _judge_line(best: ScoredLine, candidate: ScoredLine) -> str:
    """Return ok, inaccuracy, mistake or blunder for playing `candidate` instead of `best`."""
    return (
        OK if candidate.line[0] == best.line[0] else (OK, *JUDGEMENTS)[int(classify_moves(best.evals, candidate.evals))]
    )

"""The reward of reinforcement learning: an engine's evals of many moves at once."""

from dataclasses import dataclass

from halfmove.board.aliases import MoveArray, PositionArray
from halfmove.board.lines import apply_moves, format_fens
from halfmove.engine.pool import EnginePool, Score
from halfmove.position.judgement import MATE_CP
from halfmove.runtime.arrays import IntArray


@dataclass(frozen=True)
class EngineReward:
    """Centipawn scores from a pool of engines, at a fixed number of nodes."""

    pool: EnginePool
    nodes: int

    def evaluate_positions(self, positions: PositionArray) -> IntArray:
        """Return the centipawns of `positions` for the side to move, clipped to MATE_CP in either direction.

        A position that an engine cannot search scores 0.
        """
        fens = format_fens(positions)
        distinct_fens = fens.unique(maintain_order=True).to_list()
        cp_by_fen = dict[str, int]()

        def store_score(index: int, score: Score) -> None:
            sign = 1 if distinct_fens[index].split()[1] == "w" else -1
            if score.mate is None:
                cp_by_fen[distinct_fens[index]] = sign * (score.cp or 0)
            else:  # mate in 0 is mated already
                cp_by_fen[distinct_fens[index]] = MATE_CP if sign * score.mate > 0 else -MATE_CP

        self.pool.evaluate_positions([(fen, False) for fen in distinct_fens], self.nodes, store_score)
        return fens.replace_strict(cp_by_fen).to_numpy().clip(-MATE_CP, MATE_CP)

    def evaluate_moves(self, positions: PositionArray, moves: MoveArray) -> IntArray:
        """Return the centipawns after each of `moves` in its row of `positions`, for the side that makes it."""
        return -self.evaluate_positions(apply_moves(positions, moves))

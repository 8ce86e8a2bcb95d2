"""The facts that a sentence needs about each line, computed in batches and then read one line at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from halfmove.analysis.reasons.game_motifs import GAME_MOTIFS, compute_motif_indices
from halfmove.analysis.reasons.outcomes import MATE, compute_outcomes, compute_threat_mask
from halfmove.board.aliases import MoveCode
from halfmove.board.lines import Lines, compute_move_facts, enumerate_plies, format_san_lines
from halfmove.board.position import MOVE_NUMBER_FIELD, TURN_FIELD
from halfmove.runtime.arrays import IntArray, compute_offsets


class Variation(NamedTuple):
    """A line in which move 0 is the defender's, or the null move, and the attacker plays the odd moves."""

    first_ply: int  # of move 0: twice its move number, plus 1 for Black
    moves: list[MoveCode]
    sans: list[str]
    captured: list[int]  # the piece type that each move captures, or NO_PIECE
    gain: int  # this field and the next three are those of `Outcomes`
    gain_length: int
    ending: int
    ending_length: int
    is_existing_threat: bool  # whether the mate or the gain also follows the null move
    motifs: dict[str, int]  # the index of the move that makes each motif of the mate or the gain

    def format_moves(self, start: int, stop: int) -> str:
        """Return the moves from index `start` to before `stop` with their numbers, as in '25...Ne5 26.Rxa7+ Kb8'."""
        first_ply = self.first_ply + start
        text = " ".join(
            san if ply % 2 else f"{ply // 2}.{san}" for ply, san in enumerate(self.sans[start:stop], first_ply)
        )
        return f"{first_ply // 2}...{text}" if first_ply % 2 and text else text


def iterate_variations(lines: Lines, baselines: IntArray) -> Iterator[Variation]:
    """Yield the facts of each of `lines`, with its entry of `baselines`, in pawns, added to the attacker's gain."""
    outcomes = compute_outcomes(lines, baselines)
    claim_lengths = np.where(outcomes.ending == MATE, outcomes.ending_length, outcomes.gain_length)
    line_indices, plies = enumerate_plies(np.diff(lines.offsets))
    claimed_lines = lines._replace(
        moves=lines.moves[plies < claim_lengths[line_indices]], offsets=compute_offsets(claim_lengths)
    )
    start_positions = lines.start_positions[lines.start_index]
    moves = lines.moves.tolist()
    captured = compute_move_facts(lines, with_keys=False).captured.tolist()
    for start, stop, first_ply, sans, outcome, is_existing_threat, motif_indices in zip(
        lines.offsets[:-1].tolist(),
        lines.offsets[1:].tolist(),
        (2 * start_positions[:, MOVE_NUMBER_FIELD] + start_positions[:, TURN_FIELD]).tolist(),
        format_san_lines(lines).to_list(),
        np.column_stack(outcomes).tolist(),
        compute_threat_mask(lines, claim_lengths).tolist(),
        compute_motif_indices(claimed_lines).tolist(),
        strict=True,
    ):
        gain, gain_length, ending, ending_length = outcome
        motifs = {motif: index for motif, index in zip(GAME_MOTIFS, motif_indices, strict=True) if index >= 0}
        yield Variation(
            first_ply,
            moves[start:stop],
            sans,
            captured[start:stop],
            gain,
            gain_length,
            ending,
            ending_length,
            is_existing_threat,
            motifs,
        )

"""Reasons and motifs for a frame of mistakes."""

import numpy as np
import polars as pl

from halfmove.analysis.reasons.outcomes import compute_outcomes
from halfmove.analysis.reasons.sentences import Mistake, explain_mistake
from halfmove.analysis.reasons.variations import iterate_variations
from halfmove.board.lines import Lines, compute_move_facts
from halfmove.board.pieces import PIECE_VALUES
from halfmove.board.position import Position
from halfmove.runtime.arrays import IntArray
from halfmove.tactics.motifs import prepend_null_moves
from halfmove.tactics.uci import parse_uci_lines

_BATCH_SIZE = 10_000
_SCHEMA = pl.Schema({"motifs": pl.List(pl.String), "kind": pl.String(), "reason": pl.String()})


def explain_mistakes(mistakes: pl.DataFrame) -> pl.DataFrame:
    """Add a reason to each mistake, claiming only what its lines and its evaluations both support.

    Args:
        mistakes: A frame with `fen` (before the move), `played_uci`, `previous_uci` (nullable), the lists
            `best_line_uci` (from the better move) and `refutation_uci` (from the reply), and the mover's
            `win_percent_before`, `win_percent_after`, `mate_before` and `mate_after`. A mate is in moves, negative if
            the mover is mated, and null if there is none.

    Returns:
        `mistakes` with `motifs` (of GAME_MOTIFS), `kind` (one of KINDS) and `reason`. The motifs belong to the
        better line if `kind` starts with "missed", and otherwise to the refutation. If that line wins material without
        a motif, they belong to the other line, which `reason` then describes in a second sentence.

    Raises:
        HalfmoveError: If a FEN or a move is illegal.
    """
    reasons = [_explain_batch(batch) for batch in mistakes.iter_slices(_BATCH_SIZE)]
    return mistakes.with_columns(pl.concat([_SCHEMA.to_frame(), *reasons]).get_columns())


def _explain_batch(mistakes: pl.DataFrame) -> pl.DataFrame:
    """Return the `motifs`, `kind` and `reason` of each of `mistakes`."""
    refutation, best_line = (
        pl.col(name).cast(pl.List(pl.String)).fill_null([]) for name in ("refutation_uci", "best_line_uci")
    )
    previous_target = pl.col("previous_uci").cast(pl.String).str.slice(2, 2)
    inputs = mistakes.select(
        played_line=pl.concat_list("played_uci", refutation),
        best_line=best_line,
        best_is_reply=best_line.list.first().str.slice(2, 2).eq_missing(previous_target),
        played_is_reply=pl.col("played_uci").str.slice(2, 2).eq_missing(previous_target),
        previous_changes_file=pl.col("previous_uci")
        .cast(pl.String)
        .str.head(1)
        .ne_missing(previous_target.str.head(1)),
    )
    played_lines = parse_uci_lines(mistakes["fen"], inputs["played_line"])
    best_lines = parse_uci_lines(mistakes["fen"], inputs["best_line"])

    # A FEN shows that the previous move was a capture only through its halfmove clock, which a pawn's advance also
    # resets.
    quiet_plies = played_lines.start_positions[played_lines.start_index, Position._fields.index("quiet_plies")]
    victim_values = PIECE_VALUES[_find_first_victims(best_lines)]
    is_piece = (victim_values > 1) & ~mistakes["previous_uci"].cast(pl.String).str.len_bytes().eq_missing(5).to_numpy()
    previous_is_capture = (quiet_plies == 0) & (is_piece | inputs["previous_changes_file"].to_numpy())
    best_is_recapture = previous_is_capture & inputs["best_is_reply"].to_numpy() & (victim_values > 0)
    both_are_recaptures = best_is_recapture & inputs["played_is_reply"].to_numpy()
    baselines = victim_values * both_are_recaptures

    rows = zip(
        iterate_variations(played_lines, baselines),
        iterate_variations(prepend_null_moves(best_lines), -baselines),
        compute_outcomes(best_lines, baselines).gain.tolist(),
        compute_outcomes(prepend_null_moves(played_lines), -baselines).gain.tolist(),
        best_is_recapture.tolist(),
        both_are_recaptures.tolist(),
        mistakes["win_percent_before"].to_list(),
        mistakes["win_percent_after"].to_list(),
        *(mistakes[name].cast(pl.Int64).fill_null(0).to_list() for name in ("mate_before", "mate_after")),
        strict=True,
    )
    motifs, kinds, reasons = zip(*(explain_mistake(Mistake(*row)) for row in rows), strict=True)
    # Polars builds a list column much faster from strings than from Python lists.
    motif_lists = pl.Series([" ".join(names) for names in motifs]).str.extract_all(r"\S+")
    return pl.DataFrame({"motifs": motif_lists, "kind": kinds, "reason": reasons}, _SCHEMA)


def _find_first_victims(lines: Lines) -> IntArray:
    """Return the piece type that the first move of each of `lines` captures, or NO_PIECE."""
    captured = np.append(compute_move_facts(lines, with_keys=False).captured, 0)
    return np.where(np.diff(lines.offsets) > 0, captured[lines.offsets[:-1]], 0)

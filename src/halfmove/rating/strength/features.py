"""What the moves of a game show of each player's strength. No rating, name or result is read.

Row 2g is White's in game g, and row 2g + 1 is Black's. The shipped model depends on the order of the columns.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array, hstack

from halfmove.board.aliases import PositionArray
from halfmove.board.lines import compute_move_facts, compute_positions_after, enumerate_plies, extract_main_lines
from halfmove.board.position import read_position
from halfmove.position.clocks import CLOCK_COLUMNS, read_clocks
from halfmove.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from halfmove.runtime.jit import allocating_kernel
from halfmove.search.alpha_beta import compute_null_move_scores, search_positions
from halfmove.search.evaluator import MAX_CP, Evaluator
from halfmove.search.evaluator_inputs import INPUT_SIZE, MAX_ACTIVE_FEATURES, write_active_features

_STAGE_BOUNDARIES = np.array([10, 20, 36, 60])  # plies
_LOSS_BINS = np.array([-0.08, -0.02, 0.01, 0.03, 0.06, 0.12, 0.25])  # of the expected score
_SCORE_BINS = np.array([0.15, 0.4, 0.6, 0.85])
_LOOKAHEAD_PLIES = (0, 2, 6)  # plies after a move at which its outcome is judged: the players search deeper than we do
_BOOK_PLIES = 16
_BOOK_SIZE = 1 << 14
_PATTERN_PLIES = (24, 60)
# players leave about half of their time unused
_MOVES_PER_CLOCK = 70
_RAPID_SECONDS = 9
_SECONDS_RANGE = (0.5, 20)
COLUMNS = ("moves", "fen", *CLOCK_COLUMNS)


class Features(NamedTuple):
    """The strength model's inputs, with a row for each side of each game."""

    counts: csr_array  # how often each kind of move and each pattern on the board came up, for a linear model
    summaries: FloatArray  # [side, summary], with NaN for unknown


def compute_paces(games: pl.DataFrame) -> FloatArray:
    """Return the log of each side's seconds per move in `games`, relative to rapid.

    Without clocks, the time control determines it.
    """
    plies = games["plies"].to_numpy()
    move_seconds = read_clocks(games).spent_seconds
    (game, ply) = enumerate_plies(plies)
    known_mask = ~np.isnan(move_seconds)
    total_seconds, move_counts = (
        np.bincount((2 * game + ply % 2)[known_mask], weights, 2 * len(games))
        for weights in (move_seconds[known_mask], None)
    )
    nominal_seconds = (pl.col("base_seconds") + 40 * pl.col("increment_seconds")).fill_null(np.inf) / _MOVES_PER_CLOCK
    seconds = np.where(
        move_counts > 0,
        total_seconds / move_counts.clip(1),
        np.repeat(games.select(nominal_seconds).to_series().to_numpy(), 2),
    )
    return np.log(seconds.clip(*_SECONDS_RANGE) / _RAPID_SECONDS)


def compute_strength_features(games: pl.DataFrame, evaluator: Evaluator) -> Features:
    """Compute the features of both sides of `games`, scoring positions with `evaluator`.

    `games` has the columns `moves` and `fen`, and at least one move in each game.
    """
    lines = extract_main_lines(games)
    lengths = np.diff(lines.offsets)
    facts = compute_move_facts(lines)
    (game, ply) = enumerate_plies(lengths)
    positions = compute_positions_after(lines)
    row = 2 * game + facts.colour
    side_count = 2 * len(games)
    index = np.arange(len(game))
    scores_cp = -search_positions(positions, 0, evaluator)
    score = (1 + np.tanh(scores_cp / 700)) / 2  # the mover's, after the move
    previous_score = np.where(ply > 0, 1 - np.roll(score, 1), 0.5)
    losses = []
    for lookahead in _LOOKAHEAD_PLIES:
        later_index = np.minimum(index + lookahead, lines.offsets[game + 1] - 1)
        losses.append(previous_score - np.where((later_index - index) % 2, 1 - score[later_index], score[later_index]))
    threat = (np.tanh(compute_null_move_scores(positions, evaluator) / 700) + 1) / 2 - score

    origin, target = ((lines.moves.astype(int) >> shift & 63) ^ 56 * facts.colour.astype(int) for shift in (0, 6))
    stage = np.digitize(ply, _STAGE_BOUNDARIES)
    piece = facts.piece.astype(int)
    is_capture = facts.captured > 0
    is_recapture = is_capture & np.roll(is_capture, 1) & (target == np.roll(target, 1) ^ 56)
    moves_same_piece = (ply > 1) & (origin == np.roll(target, 2))
    threatened = np.roll(threat, 1) > 0.08
    move_kind = np.select([is_recapture, is_capture, facts.check, threat > 0.08], [1, 2, 3, 4])
    loss_bins = [np.digitize(loss, _LOSS_BINS) for loss in losses]
    score_bin = np.digitize(previous_score, _SCORE_BINS)
    tokens = [
        ((stage, piece, target), (5, 7, 64)),
        ((stage // 2, origin, target), (3, 64, 64)),
        ((stage, piece, move_kind, moves_same_piece, threatened), (5, 7, 5, 2, 2)),
        ((score_bin, piece, facts.captured, facts.check), (5, 7, 7, 2)),
        ((stage, move_kind, loss_bins[0], threatened), (5, 5, 8, 2)),
        ((score_bin, loss_bins[0], loss_bins[1]), (5, 8, 8)),
        ((score_bin, np.roll(loss_bins[0], 1), loss_bins[0]), (5, 8, 8)),
        ((stage, piece, loss_bins[0]), (5, 7, 8)),
        ((np.where(ply < _BOOK_PLIES, 1 + facts.key % (_BOOK_SIZE - 1), 0),), (_BOOK_SIZE,)),
    ]
    counts = [_count_tokens(row, side_count, *token) for token in tokens]
    active, sizes = extract_active_inputs(positions)
    columns = active + np.repeat(INPUT_SIZE * np.digitize(ply, _PATTERN_PLIES), sizes)
    counts.append(_count_tokens(np.repeat(row, sizes), side_count, (columns,), (3 * INPUT_SIZE,)) / 4)

    def compute_side_means(values: Array, mask: BoolArray | bool = True) -> FloatArray:
        with np.errstate(invalid="ignore"):
            return np.bincount(row, values * mask, side_count) / np.bincount(row, np.ones(len(row)) * mask, side_count)

    def find_first_plies(event_mask: BoolArray) -> FloatArray:
        plies = np.full(side_count, np.nan)
        plies[row[event_mask][::-1]] = ply[event_mask][::-1]
        return plies

    is_balanced = np.abs(previous_score - 0.5) < 0.3
    last_index = lines.offsets[1:] - 1
    final_scores_cp = np.where(
        facts.colour[last_index, None] == np.arange(2), scores_cp[last_index, None], -scores_cp[last_index, None]
    ).ravel()
    summaries = [
        np.repeat(lengths, 2),
        final_scores_cp.clip(-2 * MAX_CP, 2 * MAX_CP),
        find_first_plies(facts.castling),
        find_first_plies(losses[0] > 0.12),
    ]
    summaries += [
        compute_side_means(previous_score),
        compute_side_means(previous_score < 0.1),
        compute_side_means(is_balanced),
        find_first_plies(~is_balanced),
        find_first_plies(piece == 5),
        find_first_plies(is_capture),
    ]
    summaries += [
        compute_side_means(loss.clip(0), mask)
        for loss in losses
        for mask in (is_balanced, stage < 2, stage == 2, stage > 2)
    ]
    summaries += [compute_side_means(losses[0] > threshold, is_balanced) for threshold in _LOSS_BINS[2:]]
    summaries += [compute_side_means(losses[0].clip(0), mask) for mask in (threatened, np.roll(losses[0], 1) > 0.12)]
    summaries += [compute_side_means(move_kind == kind_code) for kind_code in range(1, 5)] + [
        compute_side_means(moves_same_piece, stage < 2)
    ]
    return Features(hstack(counts, "csr", np.float32), np.column_stack(summaries).astype(np.float32))


def _count_tokens(
    row_indices: IntArray, row_count: int, coordinates: tuple[Array, ...], shape: tuple[int, ...]
) -> csr_array:
    """Return the square root of each token's count in each of `row_count` rows, as a sparse matrix.

    Each token has one of `row_indices`, and `coordinates` in an array of `shape`.
    """
    column = np.ravel_multi_index([coordinate.astype(int) for coordinate in coordinates], shape)
    return csr_array(
        (np.ones(len(row_indices), np.float32), (row_indices, column)), (row_count, int(np.prod(shape)))
    ).sqrt()


@allocating_kernel
def extract_active_inputs(positions: PositionArray) -> tuple[IntArray, IntArray]:
    """Return the concatenated active evaluator inputs of `positions`, and the count for each position."""
    active = np.empty(len(positions) * MAX_ACTIVE_FEATURES, np.int32)
    sizes = np.empty(len(positions), np.int64)
    offset = 0
    for index in range(len(positions)):
        sizes[index] = write_active_features(read_position(positions[index]), active[offset:])
        offset += sizes[index]
    return active[:offset], sizes

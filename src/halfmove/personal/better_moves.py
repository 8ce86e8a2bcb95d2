"""Verification of selected mistakes: the best move, its margin, the reason, and the probability of finding it."""

import numpy as np
import polars as pl

from halfmove.analysis.game_positions import GamePositions
from halfmove.analysis.reasons import explain_mistakes
from halfmove.analysis.scores import encode_scores
from halfmove.analysis.verification import Verifier, append_move, truncate_games
from halfmove.board.lines import apply_moves, extract_main_lines, format_san
from halfmove.lm.turns import list_legal_moves
from halfmove.personal.move_probabilities import compute_move_probabilities
from halfmove.runtime.arrays import FloatArray
from halfmove.search.engine import search_lines

# The columns that explain a mistake, in every public table of mistakes.
EXPLANATION_COLUMNS = ("reason", "kind", "motifs", "best_line_uci", "refutation_uci")
_MAX_ATTEMPTS_PER_RESULT = 12
_FINAL_ENGINE_NODES = 50_000  # more than any search that judged the game
_ALTERNATIVE_COUNT = 3
_ALTERNATIVE_SCAN_NODES = 300
_UCI_LINE = pl.List(pl.String())
_RESULT_SCHEMA = pl.Schema(
    dict.fromkeys(("fen", "played", "best", "reason", "kind"), pl.String())
    | dict.fromkeys(("before", "after", "lost", "p_best"), pl.Float64())
    | dict.fromkeys(("motifs", "best_line_uci", "refutation_uci"), _UCI_LINE)
)


def find_better_moves(
    verifier: Verifier,
    games: pl.DataFrame,
    moves: pl.DataFrame,
    predicate: pl.Expr,
    max_count: int,
    min_margin_percent: float | None = None,
) -> pl.DataFrame:
    """Return the first `max_count` of `moves` for which two searches of increasing depth both find a better move.

    The built-in search judges strategy poorly, so without an engine a move is kept only if it has a tactical reason.

    Args:
        verifier: Searches the moves.
        games: The games that `moves` index, with moves, fen, scale and speed.
        moves: The candidates in order of priority, with game, ply (from 0) and the mover's rating.
        predicate: What a row of the result must satisfy, after each search.
        max_count: The maximum number of rows.
        min_margin_percent: The win percentage by which the best move must exceed every other, if it must be unique.

    Returns:
        Rows of `moves` with fen; played and best, in SAN; before, after and lost, as the mover's win percentage;
        p_best, the probability that a player of that rating plays the best move; and EXPLANATION_COLUMNS.
    """
    _, first_nodes, final_nodes = verifier.searcher.node_limits
    if verifier.has_engine:
        final_nodes = _FINAL_ENGINE_NODES
    else:
        predicate &= pl.col("kind") != "positional"
    moves = moves.drop(_RESULT_SCHEMA, strict=False)
    results = [moves.clear().hstack(_RESULT_SCHEMA.to_frame())]
    for batch in moves.head(_MAX_ATTEMPTS_PER_RESULT * max_count).iter_slices(max_count):
        for nodes in first_nodes, final_nodes:
            if len(batch):
                batch = _analyse_moves(verifier, games, batch.select(moves.columns), nodes).filter(predicate)
        if len(batch) and min_margin_percent is not None:
            runner_up_percents = _compute_runner_up_percents(verifier, games, batch, final_nodes)
            batch = batch.filter(batch["before"] - runner_up_percents >= min_margin_percent)
        results.append(batch)
        if sum(map(len, results)) >= max_count:
            break
    return pl.concat(results).head(max_count)


def _analyse_moves(verifier: Verifier, games: pl.DataFrame, moves: pl.DataFrame, nodes: int) -> pl.DataFrame:
    """Return those of `moves` in `games` that have a better move at `nodes` nodes, with the _RESULT_SCHEMA columns."""
    results = explain_mistakes(verifier.verify_moves(truncate_games(games, moves["game"], moves["ply"] + 1), nodes))
    move_games = games[moves["game"]]
    turns = (
        move_games.select("scale", "speed")
        .with_row_index("game")
        .with_columns(*moves["ply", "rating"], results["best"])
    )
    results = results.with_columns(
        before="win_percent_before",
        after="win_percent_after",
        lost=pl.col("win_percent_before") - pl.col("win_percent_after"),
        p_best=compute_move_probabilities(extract_main_lines(move_games), turns),
    )
    return moves.hstack(results.select(_RESULT_SCHEMA.names()).cast(_RESULT_SCHEMA)).filter(pl.col("lost") > 0)


def _compute_runner_up_percents(verifier: Verifier, games: pl.DataFrame, moves: pl.DataFrame, nodes: int) -> FloatArray:
    """Return the mover's win percentage after the second best move in each of `moves` of `games`, at `nodes` nodes."""
    alternatives = [
        _select_alternatives(game, best_move)
        for game, best_move in zip(truncate_games(games, moves["game"], moves["ply"]), moves["best"], strict=True)
    ]
    win_percents = 100 - verifier.evaluate_positions([game for group in alternatives for game in group], nodes)
    return np.maximum.reduceat(win_percents, np.cumsum([0, *map(len, alternatives[:-1])]))


def _select_alternatives(game: GamePositions, best_move: str) -> list[GamePositions]:
    """Return `game` continued by each of the most promising moves other than `best_move`, which is in SAN."""
    legal = list_legal_moves(game.positions[-1:])
    positions = game.positions[-1:][legal.turn]
    result = search_lines(apply_moves(positions, legal.moves), _ALTERNATIVE_SCAN_NODES)
    is_best = (format_san(positions, legal.moves) == best_move).to_numpy()
    ranked_indices = np.argsort(encode_scores(result.cp, result.mate)[~is_best], kind="stable")
    return [append_move(game, move) for move in legal.moves[~is_best][ranked_indices[:_ALTERNATIVE_COUNT]]]

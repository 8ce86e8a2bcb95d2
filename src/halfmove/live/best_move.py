"""The best move in one position, by a search whose leaves a live model scores."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import chess
import numpy as np

from halfmove.board.lines import extract_main_lines, format_fens
from halfmove.board.position import TURN_FIELD
from halfmove.formats.schema import BLACK_WINS, DRAW, RESULTS, SIDES, WHITE_WINS
from halfmove.games.collection import Games
from halfmove.live.game.lookup import open_single_game, resolve_rating_scale
from halfmove.live.model import Model, build_pre_game_table, iter_game_batches, load_model
from halfmove.live.model_scorer import ModelScorer
from halfmove.live.time_controls import mask_period_clocks
from halfmove.position.position_batch import build_position_batch
from halfmove.render.result import Result
from halfmove.runtime.arrays import Array
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Scale, Source, StrPath
from halfmove.runtime.progress import show_progress
from halfmove.search.batched_alpha_beta import SearchResult, check_depth, search_best_line
from halfmove.search.tree import CHECKMATE, ENDINGS, ONGOING, GameState

_log = logging.getLogger("halfmove")


@dataclass(frozen=True)
class Best(Result):
    """The best move in a position, and the line that follows it.

    Attributes:
        fen: The position searched.
        side: The side to move: "white" or "black".
        move: The best move, in SAN.
        uci: The best move, in UCI notation.
        line: The principal variation in SAN, starting with `move`.
        score: The expected score of `side` at the end of `line`, from 0 to 1.
        p_white: The probability that White wins, at the end of `line`.
        p_draw: The probability of a draw, at the end of `line`.
        p_black: The probability that Black wins, at the end of `line`.
        mate_in: The distance to mate in moves, negative if `side` is mated, or None.
        ending: How `line` ends the game, such as "checkmate", "stalemate" or "repetition", or None.
        depth: The search depth, in plies.
        leaves: The number of positions that the model scored.
        scale: The scale assumed for the ratings: "lichess", "chesscom" or "other".
    """

    fen: str
    side: str
    move: str
    uci: str
    line: tuple[str, ...]
    score: float
    p_white: float
    p_draw: float
    p_black: float
    mate_in: int | None
    ending: str | None
    depth: int
    leaves: int
    scale: str


def best(
    games: Source | Games | None = None,
    *,
    moves: str | None = None,
    fen: str | None = None,
    ratings: Sequence[int] | None = None,
    scale: Scale | None = None,
    game: str | int | None = None,
    ply: int | None = None,
    depth: int = 2,
    model: StrPath | Model | None = None,
    **options: Unpack[Options],
) -> Best:
    """Find the best move in one position, by alpha-beta search with a live model at the leaves.

    Args:
        games: The source that contains the game. A string of moves is treated as `moves`.
        moves: The movetext of a typed game, in place of `games`.
        fen: The starting position of a typed game.
        ratings: White's and Black's ratings in a typed game.
        scale: The rating scale: "lichess", "chesscom" or "other". The default is that of the game's site, or "lichess"
            for a typed game.
        game: A game id, or a number in time order among the selected games (1 is the earliest, -1 the latest).
        ply: The number of plies played before the position. The default is all of them.
        depth: The search depth in plies, from 1 to 6. A mate in two requires 3.
        model: A live model or its directory. The default is the shipped model.
        **options: The game selection and reading options.

    Returns:
        The best move, its line, and the probabilities at the end of the line.

    Raises:
        HalfmoveError: If no game matches, a move is invalid, `ply` or `depth` is out of range, or the position is
            terminal.

    Example:
        >>> result = halfmove.live.best(moves="1.f3 e5 2.g4")
        >>> result.move, result.mate_in
        ('Qh4#', 1)
    """
    check_depth(depth)
    collection, row, defect = open_single_game(games, moves, fen, ratings, game, options)
    if defect.error or defect.is_truncated:
        _log.info(f"{collection.label} stops before the game's end, so this is the game so far.")
    resolved_scale = resolve_rating_scale(collection, row, scale)
    game_state, scorer = build_state_and_scorer(load_model(model), collection, row, ply, resolved_scale)
    with show_progress("Searching", 1) as advance:
        result = search_best_line(game_state, depth, scorer, report_progress=advance)
    root_fen = format_fens(game_state.position)[0]
    line = game_state.format_paths(result.leaf)[0]
    p_white, p_draw, p_black = map(float, _compute_leaf_probabilities(game_state, result, scorer))
    return Best(
        fen=root_fen,
        side=SIDES[game_state.position[0, TURN_FIELD]],
        move=line[0],
        uci=_convert_san_to_uci(format_fens(game_state.start)[0], root_fen, line[0]),
        line=tuple(line),
        score=result.score,
        p_white=p_white,
        p_draw=p_draw,
        p_black=p_black,
        mate_in=result.mate_in,
        ending=ENDINGS[result.leaf.endings[0]],
        depth=int(depth),
        leaves=result.leaf_count,
        scale=resolved_scale,
    )


def build_state_and_scorer(
    model: Model, games: Games, row: int = 0, ply: int | None = None, scale: str | None = None
) -> tuple[GameState, ModelScorer]:
    """Return the state of the game at `row` of `games` after `ply` (None for its end), and a scorer for it.

    The scorer applies `model` with the players' ratings on `scale` and their clocks at that ply.
    """
    history_indices = np.flatnonzero(games.history["row"] == row)
    (frame,) = iter_game_batches(games, build_pre_game_table(games, model.forecast_model, history_indices, scale))
    if frame["moves"][0] is None:
        raise HalfmoveError("The game's moves were not stored. Pass games ingested without `headers_only`.")
    lines = extract_main_lines(frame)
    ply_count = len(lines.moves) if ply is None else ply
    if not 0 <= ply_count <= len(lines.moves):
        raise HalfmoveError(f"The game has no ply {ply}. `ply` must be from 0 to {len(lines.moves)}.")
    moment = mask_period_clocks(frame, build_position_batch(frame, lambda game, ply, game_ply_count: ply == ply_count))
    return GameState.from_moves(lines.start_positions, lines.moves[:ply_count]), ModelScorer(
        model.predictor, frame, moment
    )


def _compute_leaf_probabilities(game_state: GameState, result: SearchResult, scorer: ModelScorer) -> Array:
    """Return the outcome probabilities at the leaf of `result` after `game_state`, by the rules or by `scorer`."""
    ending = result.leaf.endings[0]
    leaf_turn = result.leaf.positions[0, TURN_FIELD]
    if ending == ONGOING:
        return np.asarray(scorer.predict_probabilities(game_state, result.leaf)[0])
    return np.arange(len(RESULTS)) == ((BLACK_WINS, WHITE_WINS)[leaf_turn] if ending == CHECKMATE else DRAW)


def _convert_san_to_uci(start_fen: str, fen: str, san: str) -> str:
    """Return the move `san` in the position `fen` in UCI notation.

    Castling is a two-square king move, unless `start_fen` has Chess960 castling rights, where the king captures its
    rook.
    """
    board = chess.Board(fen, chess960=chess.Board(start_fen, chess960=True).has_chess960_castling_rights())
    return board.uci(board.parse_san(san))

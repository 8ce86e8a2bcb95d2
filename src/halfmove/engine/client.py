"""A wrapper of python-chess's UCI client that adds timeouts, exact scores and one-line error messages."""

import asyncio
import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager

import chess
import chess.engine
from chess.engine import EngineError, EngineTerminatedError, Info, InfoDict, Limit, SimpleEngine

from halfmove.runtime.errors import HalfmoveError

TIMEOUT_SECONDS = 30.0
_MIN_NODES_PER_SECOND = 10_000
_INSTABILITY_THRESHOLD_CP = 50
_RETRY_NODE_FACTOR = 5  # the node limit of a repeated search, as a multiple of the first limit
_ENGINE_ERRORS = (EngineError, TimeoutError, CancelledError)
_INITIAL_PIECE_COUNTS = {chess.KNIGHT: 2, chess.BISHOP: 2, chess.ROOK: 2, chess.QUEEN: 1}


def _is_reportable(record: logging.LogRecord) -> bool:
    """Return whether `record` is anything but asyncio's warning about a crashed child that was already reaped."""
    return not record.getMessage().startswith("Unknown child process")


def start_engine(program: str) -> SimpleEngine:
    """Start the UCI engine `program`, which the caller must close.

    It runs in its own process group, so that Ctrl-C reaches only this process.
    """
    logging.getLogger("chess.engine").setLevel(logging.CRITICAL)  # it would print tracebacks of a faulty engine
    logging.getLogger("asyncio").addFilter(_is_reportable)
    try:
        engine = SimpleEngine.popen_uci(program, timeout=TIMEOUT_SECONDS, setpgrp=True)
    except (*_ENGINE_ERRORS, OSError) as error:
        raise HalfmoveError(f"{program} did not start as a UCI engine. Pass another as `engine`.") from error
    engine.protocol.loop.set_exception_handler(lambda loop, context: None)  # asyncio would print tracebacks too
    return engine


@contextmanager
def translate_engine_errors(next_step: str) -> Iterator[None]:
    """Convert an engine crash, timeout or protocol error in the block to a HalfmoveError that ends in `next_step`."""
    try:
        yield
    except (EngineTerminatedError, CancelledError) as error:
        raise HalfmoveError(f"The engine failed: it crashed. {next_step}") from error
    except _ENGINE_ERRORS as error:
        raise HalfmoveError(f"The engine failed: {str(error) or 'it stopped answering'}. {next_step}") from error


def is_searchable(board: chess.Board) -> bool:
    """Return whether an engine can safely search `board`.

    Stockfish exits if a king can be captured, or if a side has more promoted pieces than missing pawns.
    """
    for colour in chess.COLORS:
        promoted_count = sum(
            max(0, len(board.pieces(piece_type, colour)) - initial_count)
            for piece_type, initial_count in _INITIAL_PIECE_COUNTS.items()
        )
        if promoted_count + len(board.pieces(chess.PAWN, colour)) > 8 or len(board.pieces(chess.KING, colour)) != 1:
            return False
    return not (board.was_into_check() or board.pawns & chess.BB_BACKRANKS or len(board.checkers()) > 2)


def compute_timeout_seconds(nodes: int) -> float:
    """Return how long to wait for a search of `nodes` nodes, including one repeated search."""
    return TIMEOUT_SECONDS + (1 + _RETRY_NODE_FACTOR) * nodes / _MIN_NODES_PER_SECOND


def analyse_position(engine: SimpleEngine, board: chess.Board, nodes: int, move: chess.Move | None = None) -> InfoDict:
    """Search `board` with `engine` for `nodes` nodes, and return the `score` and `pv` of `move` or the best move.

    Call it inside `translate_engine_errors`.
    """
    if not is_searchable(board):
        raise EngineError("it cannot search a position that no game of chess can reach")
    return start_analysis(engine, board, nodes, move, with_pv=True).result(compute_timeout_seconds(nodes))


def start_analysis(
    engine: SimpleEngine, board: chess.Board, nodes: int, move: chess.Move | None = None, *, with_pv: bool = False
) -> Future[InfoDict]:
    """Start a search of `board` by `engine` for `nodes` nodes, and return a future of its last exact score.

    `move` restricts the search to one root move, and `with_pv` also requests the principal variation. Each search
    starts a new game, so it does not depend on earlier searches. If the node limit is reached while the score is
    unstable, the search is repeated to the end of that depth.
    """
    if engine.returncode.done():
        raise EngineTerminatedError
    info_flags = Info.SCORE | Info.PV if with_pv else Info.SCORE
    board = board.copy()
    root_moves = [move] if move else None

    async def collect_scores(limit: Limit) -> list[InfoDict]:
        with await engine.protocol.analysis(
            board, limit, game=object(), info=info_flags, root_moves=root_moves
        ) as analysis:
            return [info async for info in analysis if "score" in info and info.get("multipv", 1) == 1]

    async def run_search() -> InfoDict:
        infos = await collect_scores(Limit(nodes=nodes))
        if _is_score_unstable(infos):
            infos += await collect_scores(Limit(depth=infos[-1].get("depth"), nodes=_RETRY_NODE_FACTOR * nodes))
        exact_infos = list(filter(_is_exact, infos))
        if not exact_infos:
            raise EngineError(f"it gave no exact score in {nodes:,} nodes")
        return exact_infos[-1]

    return asyncio.run_coroutine_threadsafe(run_search(), engine.protocol.loop)


def _is_exact(info: InfoDict) -> bool:
    """Return whether the score in `info` is exact, and not a lower or upper bound.

    A search that reaches its node limit often ends on a bound, which python-chess's `analyse` would return.
    """
    return not (info.get("lowerbound") or info.get("upperbound"))


def _is_score_unstable(infos: list[InfoDict]) -> bool:
    """Return whether `infos` has only bounds, or ends on a bound that is far from its last exact score."""
    exact_infos = list(filter(_is_exact, infos))
    if not exact_infos:
        return bool(infos)
    last_cp, exact_cp = (info["score"].relative.score(mate_score=100_000) for info in (infos[-1], exact_infos[-1]))
    return abs(last_cp - exact_cp) > _INSTABILITY_THRESHOLD_CP

"""A UCI engine and the built-in search behind one interface."""

import logging
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import NamedTuple, Protocol

import chess
import numpy as np

from halfmove.analysis.game_positions import GamePositions, format_uci, is_chess960_position, normalise_fen
from halfmove.analysis.scores import encode_scores, get_centipawn_scale
from halfmove.engine.client import is_searchable
from halfmove.engine.session import UciSession
from halfmove.runtime.arrays import FloatArray
from halfmove.runtime.version import VERSION
from halfmove.search.engine import search_lines

_CASTLING_MOVES = {"e1g1": "e1h1", "e1c1": "e1a1", "e8g8": "e8h8", "e8c8": "e8a8"}
_logger = logging.getLogger("halfmove")


class SearchResults(NamedTuple):
    """A calibrated score and a principal variation for each position."""

    scores: FloatArray
    lines: list[list[str]]  # in UCI notation. If the first move castles, the king takes its rook


class Searcher(Protocol):
    """A deterministic search that several threads may call, each for a game of its own."""

    name: str
    fingerprint: str  # changes whenever the results can change
    node_limits: tuple[int, int, int]  # for every position, for a suspected mistake, and for a doubtful judgement

    def can_search(self, fen: str | None) -> bool:
        """Return whether a game that starts at `fen` can be searched. None is the standard position."""

    def reset(self, game: GamePositions) -> None:
        """Forget the calling thread's earlier searches, and prepare for `game`."""

    def search(self, game: GamePositions, indices: Sequence[int], nodes: int) -> SearchResults:
        """Search the unfinished positions of `game` at the descending `indices`, for `nodes` nodes each."""


class EngineSearcher:
    """A UCI engine, with one process for each thread that uses it."""

    node_limits = (800, 3_500, 12_000)

    def __init__(self, program: str) -> None:
        """Start the executable `program`. The caller must call `close`."""
        self._program = program
        self._cleanup = ExitStack()
        self._lock = threading.Lock()
        session = self._start_session()
        self._sessions = {threading.current_thread(): session}
        self._creating_thread = threading.current_thread()
        self._supports_chess960 = session.supports_chess960
        self.name = session.name
        self.centipawn_scale = get_centipawn_scale(self.name)
        self.fingerprint = f"{self.name} {self.centipawn_scale} {session.obeys_node_limit}"
        if not session.obeys_node_limit:
            _logger.warning(f"{self.name} ignores a node limit, so it searches to a fixed depth instead.")

    def close(self) -> None:
        """End all of the engine's processes."""
        self._cleanup.close()

    def can_search(self, fen: str | None) -> bool:
        """Return whether the engine can search a game that starts at `fen`. None is the standard position."""
        return fen is None or (
            is_searchable(chess.Board(normalise_fen(fen), chess960=True))
            and (self._supports_chess960 or not is_chess960_position(fen))
        )

    def reset(self, game: GamePositions) -> None:
        """Clear the hash table of the calling thread's process, and select the variant of `game`."""
        self._get_session().reset(is_chess960=game.is_chess960)

    def search(self, game: GamePositions, indices: Sequence[int], nodes: int) -> SearchResults:
        """Search the unfinished positions of `game` at the descending `indices`, for `nodes` nodes each."""
        results = self._get_session().search_positions(list(map(game.format_uci_position, indices)), nodes)
        for index, (_, _, moves) in zip(indices, results, strict=True):
            if moves and moves[0] in _CASTLING_MOVES and not game.is_chess960:
                board = chess.Board(game.fens[index])
                moves[0] = _CASTLING_MOVES[moves[0]] if board.is_castling(chess.Move.from_uci(moves[0])) else moves[0]
        cp, mate = np.array([result[:2] for result in results], float).T
        return SearchResults(encode_scores(self.centipawn_scale * cp, mate), [result.moves for result in results])

    def _get_session(self) -> UciSession:
        """Return the calling thread's process. A new thread takes over an idle process if there is one.

        The process of a finished thread is idle. So is that of the creating thread, which waits for its workers.
        """
        thread = threading.current_thread()
        with self._lock:
            if thread not in self._sessions:
                idle_threads = [key for key in self._sessions if key is self._creating_thread or not key.is_alive()]
                self._sessions[thread] = self._sessions.pop(idle_threads[0]) if idle_threads else self._start_session()
            return self._sessions[thread]

    def _start_session(self) -> UciSession:
        """Start a process that `close` ends."""
        return self._cleanup.enter_context(closing(UciSession(self._program)))


class BuiltinSearcher:
    """The search that ships with halfmove."""

    name = "the built-in search"
    node_limits = (1_000, 5_000, 20_000)

    def __init__(self) -> None:
        """Identify the search by the release and by its result for one position."""
        game = GamePositions(np.zeros(0, np.uint16))
        self.fingerprint = f"{self.name} {VERSION} {self.search(game, [0], self.node_limits[1])}"

    def can_search(self, fen: str | None) -> bool:
        """Return True, since every legal position can be searched."""
        return True

    def reset(self, game: GamePositions) -> None:
        """Do nothing, since each call of `search` has its own transposition table."""

    def search(self, game: GamePositions, indices: Sequence[int], nodes: int) -> SearchResults:
        """Search the unfinished positions of `game` at the descending `indices`, for `nodes` nodes each."""
        ordered_indices = np.array(indices[::-1])
        # `search_lines` takes each run of consecutive positions in playing order, and searches it backwards.
        result = search_lines(game.positions[ordered_indices], nodes, ordered_indices - np.arange(len(indices)))
        lines = [
            list(map(format_uci, moves[:length]))
            for moves, length in zip(result.moves.tolist(), result.lengths.tolist(), strict=True)
        ]
        return SearchResults(encode_scores(result.cp, result.mate)[::-1], lines[::-1])

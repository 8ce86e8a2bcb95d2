"""The search of one game, which spends its nodes on the moves whose judgement is in doubt."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import chess
import numpy as np

from halfmove.analysis.game_positions import GamePositions
from halfmove.analysis.scores import back_up_score, convert_to_win_percents, decode_scores
from halfmove.analysis.searchers import Searcher, SearchResults
from halfmove.board.position import NULL_MOVE
from halfmove.position.judgement import JUDGEMENT_THRESHOLDS, classify_moves
from halfmove.runtime.arrays import BoolArray, FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError

ALGORITHM_VERSION = 1  # part of the cache key. Increment it when this module's results change
# A position's level is an index into `Searcher.node_limits`.
_UNSEARCHED, _SCAN_LEVEL, _SUSPECT_LEVEL, _DOUBT_LEVEL = -1, 0, 1, 2
_SUSPECT_DROP_PERCENT = 4.5
_DOUBTFUL_DROP_RANGE = (10, 21)  # around the threshold of a blunder, in win percentage
_SHARED_OPENING_POSITION_COUNT = 5
_MAX_LINE_PLIES = 12

type OpeningResults = dict[tuple[str, str], SearchResults]  # by the fingerprint of the searcher, and the position


class MistakeLines(NamedTuple):
    """The lines of one mistake, as legal move codes."""

    move_index: int
    best_line: list[int]
    refutation: list[int]


class GameRecord(NamedTuple):
    """The cached result of searching one game."""

    scores: list[float]  # for each position. Empty if the game's own evals judge it
    mistakes: list[MistakeLines]


class _GameSearch:
    """The deepest result so far for each position of a game."""

    def __init__(self, game: GamePositions, searcher: Searcher) -> None:
        """Start with only the finished positions of `game` scored, and search the others with `searcher`."""
        self.game = game
        self.searcher = searcher
        self.scores = game.terminal_scores.copy()
        self.levels = np.where(np.isnan(self.scores), _UNSEARCHED, _DOUBT_LEVEL)
        self.lines: list[list[str]] = [[] for _ in self.scores]

    def store_results(self, indices: list[int], level: int, results: SearchResults) -> None:
        """Record `results` of `level` for the positions at `indices`."""
        self.scores[indices] = results.scores
        self.levels[indices] = level
        for index, line in zip(indices, results.lines, strict=True):
            self.lines[index] = line

    def deepen(self, move_mask: BoolArray, level: int) -> bool:
        """Search the positions around the moves in `move_mask` up to `level`, and return whether any needed it.

        The last position comes first, so that the hash table tells each search what happened next in the game.
        """
        position_mask = np.append(move_mask, False) | np.append(False, move_mask)
        indices = np.flatnonzero(position_mask & (self.levels < level))[::-1].tolist()
        if indices:
            results = self.searcher.search(self.game, indices, self.searcher.node_limits[level])
            self.store_results(indices, level, results)
        return bool(indices)

    def back_up(self) -> tuple[FloatArray, list[list[str]]]:
        """Return the scores and lines, with the played move's own result wherever that move was the best.

        That result looks further ahead, unless it comes from a lower level.
        """
        scores = self.scores.tolist()
        lines = self.lines.copy()
        levels = self.levels.tolist()
        for index, move in reversed(list(enumerate(self.game.uci_moves))):
            played_score = back_up_score(scores[index + 1])
            is_best = lines[index][:1] == [move] or played_score > scores[index] or math.isnan(scores[index])
            is_comparable = levels[index + 1] >= levels[index] and self.game.moves[index] != NULL_MOVE
            if is_best and is_comparable and lines[index] and not math.isnan(played_score):
                scores[index] = played_score
                lines[index] = [move, *lines[index + 1][: _MAX_LINE_PLIES - 1]]
        return np.array(scores), lines

    def judge_moves(self, scores: FloatArray, lines: list[list[str]]) -> IntArray:
        """Return each move's judgement code by `scores`. A null move and the first choice in `lines` get 0."""
        is_exempt = [line[:1] in ([move], []) for line, move in zip(lines, self.game.uci_moves, strict=False)]
        codes = classify_moves(decode_scores(scores[:-1]), decode_scores(-scores[1:]))
        return np.where(np.array(is_exempt) | (self.game.moves == NULL_MOVE), 0, codes)

    def extract_lines(self, move_mask: BoolArray, lines: list[list[str]]) -> list[MistakeLines]:
        """Return the best line and the refutation in `lines` for each move in `move_mask`."""
        return [
            MistakeLines(index, *(self._encode_line(start, lines[start]) for start in (index, index + 1)))
            for index in np.flatnonzero(move_mask).tolist()
        ]

    def _encode_line(self, index: int, line: Iterable[str]) -> list[int]:
        """Return the legal prefix of `line` from position `index` as move codes. Its first move must be legal."""
        board = chess.Board(self.game.fens[index], chess960=True)
        codes: list[int] = []
        for uci, _ in zip(line, range(_MAX_LINE_PLIES), strict=False):
            try:
                move = board.push_uci(uci)
            except ValueError:
                move = chess.Move.null()
            if not move and not codes:
                raise HalfmoveError(
                    f"The engine failed: its move {uci[:8]!r} is illegal in {self.game.fens[index]}. "
                    "Pass another as `engine`."
                )
            if not move:
                break
            codes.append(move.from_square | move.to_square << 6 | (move.promotion or 0) << 12)
        return codes


def search_game(game: GamePositions, searcher: Searcher, opening_results: OpeningResults) -> GameRecord:
    """Score every position of `game` with `searcher`, and return the scores and the lines of each mistake.

    The result depends on no other game. `opening_results` memoises the first positions, which games share.
    """
    search = _GameSearch(game, searcher)
    if game.fen is None:
        _search_opening(search, opening_results)
    searcher.reset(game)
    search.deepen(np.ones(len(game.moves), bool), _SCAN_LEVEL)
    while True:
        scores, lines = search.back_up()
        mistake_mask = search.judge_moves(scores, lines) > 0
        # A position's own score is compared, so that a refuted first choice is searched again too.
        drops = convert_to_win_percents(search.scores[:-1]) - convert_to_win_percents(-scores[1:])
        if search.deepen(mistake_mask | (drops >= _SUSPECT_DROP_PERCENT), _SUSPECT_LEVEL):
            continue
        min_drop, max_drop = _DOUBTFUL_DROP_RANGE
        if not search.deepen((drops >= min_drop) & ((drops <= max_drop) | ~mistake_mask), _DOUBT_LEVEL):
            return GameRecord(scores.tolist(), search.extract_lines(mistake_mask, lines))


def search_known_mistakes(game: GamePositions, searcher: Searcher, mistake_mask: BoolArray) -> GameRecord:
    """Return the lines of those moves of `game` in `mistake_mask` that `searcher` also finds to be mistakes."""
    search = _GameSearch(game, searcher)
    searcher.reset(game)
    confirmed_mask = np.zeros_like(mistake_mask)
    for level in _SUSPECT_LEVEL, _DOUBT_LEVEL:
        search.deepen(mistake_mask & ~confirmed_mask, level)
        drops = convert_to_win_percents(search.scores[:-1]) - convert_to_win_percents(-search.scores[1:])
        has_alternative = [
            line[:1] not in ([move], []) for line, move in zip(search.lines, game.uci_moves, strict=False)
        ]
        is_judged = search.judge_moves(search.scores, search.lines) > 0
        confirmed_mask = mistake_mask & (is_judged | (drops >= JUDGEMENT_THRESHOLDS[0] / 2) & np.array(has_alternative))
    return GameRecord([], search.extract_lines(confirmed_mask, search.lines))


def _search_opening(search: _GameSearch, opening_results: OpeningResults) -> None:
    """Fill the first positions of `search` from `opening_results`. Search a missing one on an empty hash table."""
    game = search.game
    searcher = search.searcher
    for index in np.flatnonzero(search.levels[:_SHARED_OPENING_POSITION_COUNT] == _UNSEARCHED).tolist():
        key = searcher.fingerprint, game.format_uci_position(index)
        if key not in opening_results:
            searcher.reset(game)
            opening_results[key] = searcher.search(game, [index], searcher.node_limits[_SUSPECT_LEVEL])
        search.store_results([index], _SUSPECT_LEVEL, opening_results[key])

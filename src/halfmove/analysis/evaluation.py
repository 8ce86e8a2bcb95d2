"""The analysis of many games: which source judges each, which fit the budget, and the parallel search."""

from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing
from dataclasses import dataclass

import numpy as np
import polars as pl
import xxhash

from halfmove.analysis.config import AnalysisConfig
from halfmove.analysis.game_cache import GameCache, open_game_cache
from halfmove.analysis.game_positions import GamePositions
from halfmove.analysis.game_search import GameRecord, OpeningResults, search_game, search_known_mistakes
from halfmove.analysis.result import ENGINE, EVALS, SEARCH, GameAnalysis, build_analysis
from halfmove.analysis.searchers import BuiltinSearcher, EngineSearcher, Searcher
from halfmove.analysis.stored_evals import HAS_EVALS, calibrate_stored_evals, read_stored_evals
from halfmove.games.collection import Games
from halfmove.runtime.arrays import FloatArray, IntArray, flatten_lists
from halfmove.runtime.executors import get_core_count
from halfmove.runtime.progress import show_progress

DEFAULT_POSITION_BUDGET = 18_000  # about a minute of Stockfish on two cores
_POSITIONS_PER_KNOWN_MISTAKE = 3  # the cost of finding the lines of a mistake that a game's evals show
_GAME_COLUMNS = ("game_id", "fen", "variant", "plies", "moves", "evals_cp", "evals_mate")


@dataclass
class _Task:
    """One game to analyse."""

    moves: IntArray
    fen: str | None
    stored_scores: FloatArray | None  # from the game's own evals, if they judge it
    stored_codes: IntArray | None
    searcher: Searcher | None = None
    record: GameRecord | None = None

    @property
    def cache_key(self) -> str:
        """A hash of everything about the game that its record depends on."""
        known_mistakes = None if self.stored_codes is None else np.flatnonzero(self.stored_codes).tolist()
        return xxhash.xxh3_128_hexdigest(repr((self.fen, known_mistakes)).encode() + self.moves.tobytes())

    @property
    def cost(self) -> int:
        """The part of the budget that searching the game takes, in positions."""
        if self.stored_codes is None:
            return len(self.moves)
        return _POSITIONS_PER_KNOWN_MISTAKE * int(np.count_nonzero(self.stored_codes))

    @property
    def source(self) -> str | None:
        """What has judged the game, or None if nothing has."""
        if self.stored_codes is not None:
            return EVALS
        return self.record and (ENGINE if isinstance(self.searcher, EngineSearcher) else SEARCH)

    def search(self, opening_results: OpeningResults) -> GameRecord:
        """Search the game, with the memo `opening_results`."""
        assert self.searcher
        game = GamePositions(self.moves, self.fen)
        if self.stored_codes is None:
            return search_game(game, self.searcher, opening_results)
        return search_known_mistakes(game, self.searcher, self.stored_codes > 0)


def analyse_games(
    games: Games,
    rows: pl.Series,
    config: AnalysisConfig,
    budget: int | None = None,
    *,
    use_evals: bool = True,
) -> GameAnalysis:
    """Judge every move of some games by their own evals, or else by an engine, or else by the built-in search.

    Each game is cached as soon as it is finished, and its result depends on no other game.

    Args:
        games: The collection that holds the games.
        rows: The rows of the games in `games`, in time order. Games without moves are skipped.
        config: The engine, and the number of latest games that it searches whatever the budget.
        budget: The number of positions to search, from the latest game back; None is unlimited. Cached games count
            towards it, so that a repeated call gives the same result. Older games are included if they are cached or
            have evals.
        use_evals: Whether a game's own evals judge it, if it has them.

    Returns:
        The judgement of each move, and the lines of each mistake.

    Raises:
        HalfmoveError: If the engine fails, or the cache cannot be used.
    """
    table = games.table.fetch_rows(rows, (*_GAME_COLUMNS, "tags")).filter(pl.col("plies") > 0)
    table = calibrate_stored_evals(table).drop("tags").with_columns(has_evals=HAS_EVALS & use_evals)
    tasks = _create_tasks(table)
    with ExitStack() as cleanup:
        engine = None
        if config.engine_path and tasks:
            engine = cleanup.enter_context(closing(EngineSearcher(config.engine_path)))
        if engine or budget != 0:
            caches = _assign_searchers(tasks, engine, config.engine_game_count, cleanup)
            selected_count = max(_count_tasks_in_budget(tasks, budget), config.engine_game_count or 0)
            _run_tasks([task for task in tasks[::-1][:selected_count] if task.record is None and task.cost], caches)
    sources = [task.source for task in tasks]
    used_tasks = [task for task, source in zip(tasks, sources, strict=True) if source]
    records = [task.record or GameRecord([], []) for task in used_tasks]
    return build_analysis(
        table.drop("has_evals").with_columns(source=pl.Series(sources, dtype=pl.String)).drop_nulls("source"),
        [
            np.array(record.scores) if task.stored_scores is None else task.stored_scores
            for task, record in zip(used_tasks, records, strict=True)
        ],
        [task.stored_codes for task in used_tasks],
        [record.mistakes for record in records],
        engine.name if engine else None,
        len(tasks),
    )


def _create_tasks(table: pl.DataFrame) -> list[_Task]:
    """Return a task for each game in `table`."""
    moves, offsets = flatten_lists(table["moves"])
    stored_evals = iter(read_stored_evals(table.filter("has_evals")))
    return [
        _Task(moves[offsets[index] : offsets[index + 1]], fen, *(next(stored_evals) if has_evals else (None, None)))
        for index, (fen, has_evals) in enumerate(table.select("fen", "has_evals").iter_rows())
    ]


def _assign_searchers(
    tasks: list[_Task], engine: EngineSearcher | None, engine_game_count: int | None, cleanup: ExitStack
) -> dict[Searcher, GameCache]:
    """Set the searcher and any cached record of each of `tasks`, and return the caches, which `cleanup` closes.

    `engine` gets the latest `engine_game_count` games (None for all) that it can search, and any that it has cached.
    """
    caches: dict[Searcher, GameCache] = {}

    def read_records(searcher: Searcher, candidates: list[_Task]) -> None:
        caches[searcher] = cleanup.enter_context(open_game_cache(searcher))
        keys = [task.cache_key for task in candidates]
        records = caches[searcher].read_records(keys)
        for task, key in zip(candidates, keys, strict=True):
            task.record = records.get(key)

    if engine:
        read_records(engine, tasks)
        for age, task in enumerate(reversed(tasks)):
            if task.record or (age < (engine_game_count or len(tasks)) and engine.can_search(task.fen)):
                task.searcher = engine
    remaining_tasks = [task for task in tasks if task.searcher is None]
    if remaining_tasks:
        builtin_searcher = BuiltinSearcher()
        read_records(builtin_searcher, remaining_tasks)
        for task in remaining_tasks:
            task.searcher = builtin_searcher
    return caches


def _count_tasks_in_budget(tasks: list[_Task], budget: int | None) -> int:
    """Return how many of the latest `tasks` fit `budget`, which is at least one unless it is 0."""
    if budget is None:
        return len(tasks)
    return max(
        min(budget, 1), int(np.searchsorted(np.cumsum([task.cost for task in reversed(tasks)]), budget, side="right"))
    )


def _run_tasks(tasks: list[_Task], caches: dict[Searcher, GameCache]) -> None:
    """Search `tasks` on every core, and write each record to its cache in `caches` as it arrives."""
    opening_results: OpeningResults = {}
    executor = ThreadPoolExecutor(get_core_count())
    try:
        with show_progress("Analysing the games", sum(task.cost for task in tasks)) as set_progress:
            tasks_by_future = {executor.submit(task.search, opening_results): task for task in tasks}
            completed_cost = 0
            for future in as_completed(tasks_by_future):
                task = tasks_by_future[future]
                task.record = future.result()
                assert task.searcher
                caches[task.searcher].write_record(task.cache_key, task.record)
                completed_cost += task.cost
                set_progress(completed_cost)
    finally:
        executor.shutdown(cancel_futures=True)

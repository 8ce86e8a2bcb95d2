"""The choice between a UCI engine and the built-in search."""

import logging
from dataclasses import dataclass
from pathlib import Path

from halfmove.engine.pool import find_engine
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import StrPath

_logger = logging.getLogger("halfmove")


@dataclass(frozen=True)
class AnalysisConfig:
    """The engine, if any, and the number of latest games that it searches. None means every game."""

    engine_path: str | None = None
    engine_game_count: int | None = None
    engine_mtime: float = 0.0  # part of a page's cache key, so that an engine upgrade invalidates the page


def resolve_analysis_config(analyse: int | None, engine: StrPath | None) -> AnalysisConfig:
    """Return the configuration in which `engine` searches the latest `analyse` games, or by default every game.

    No engine is used if `analyse` is 0, or if `engine` is None and none is installed.
    """
    if analyse is not None and analyse < 0:
        raise HalfmoveError(f"`analyse` is a number of games and must be at least 0, got {analyse}.")
    if analyse == 0:
        return AnalysisConfig()
    try:
        engine_path = find_engine(engine)
    except HalfmoveError as error:
        if engine:
            raise
        if analyse:
            _logger.warning(f"{error} Until then, the built-in search judges the moves.")
        return AnalysisConfig()
    return AnalysisConfig(engine_path, analyse, Path(engine_path).stat().st_mtime)

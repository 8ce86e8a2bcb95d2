"""The evaluation of played moves: mistakes, their refutations and their reasons."""

from halfmove.analysis.config import AnalysisConfig, resolve_analysis_config
from halfmove.analysis.evaluation import DEFAULT_POSITION_BUDGET, analyse_games
from halfmove.analysis.result import GameAnalysis, add_reasons

__all__ = [
    "DEFAULT_POSITION_BUDGET",
    "AnalysisConfig",
    "GameAnalysis",
    "add_reasons",
    "analyse_games",
    "resolve_analysis_config",
]

"""Learn from chess games. Each command of the `halfmove` program is a function here, usually of the same name."""

# The imports are lazy so that `halfmove --help` does not wait for Polars and Numba.
from halfmove.replications.registration import register_published_recipes
from halfmove.runtime.version import VERSION
lazy from halfmove.analysis.mistakes import Mistakes, find_mistakes
lazy from halfmove.engine.annotation import Annotated, annotate
lazy from halfmove.events.tournament import Event, event
lazy from halfmove.games.export import export
lazy from halfmove.games.history_table import history
lazy from halfmove.games.ingest import ingest
lazy from halfmove.games.ingest.cache import cache
lazy from halfmove.games.loading import load
lazy from halfmove.games.rates import Rates, rate
lazy from halfmove.games.result import Cache, Info, Ingested
lazy from halfmove.games.summary import info
lazy from halfmove.models.storage import Card
lazy from halfmove.personal.finding import Finding
lazy from halfmove.personal.measures.comparison import Measure
lazy from halfmove.personal.openings.preparation import Preparation, prepare
lazy from halfmove.personal.openings.tree import Openings
lazy from halfmove.personal.page import player
lazy from halfmove.personal.puzzles import Puzzles, puzzles
lazy from halfmove.personal.result import PlayerPage
lazy from halfmove.personal.review import Review, review
lazy from halfmove.position.frames import plies, positions, sides
lazy from halfmove.position.search import Found, find
lazy from halfmove.render.result import draw
lazy from halfmove.reporting.report import Report, report
lazy from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
lazy from halfmove.simulation.season import Simulation, simulate
lazy from halfmove.stats.intervals import Estimate
lazy from halfmove.stats.metrics import Comparison

lazy from . import forecast, live, lm, odds, rating, style, tactics, tokenizer

register_published_recipes()

__version__ = VERSION
__all__ = [
    "Annotated",
    "Cache",
    "Card",
    "Comparison",
    "Estimate",
    "Event",
    "Finding",
    "Found",
    "HalfmoveError",
    "Info",
    "Ingested",
    "Measure",
    "Mistakes",
    "Openings",
    "PlayerPage",
    "Preparation",
    "Puzzles",
    "Rates",
    "Report",
    "Review",
    "Simulation",
    "TooFewGamesError",
    "annotate",
    "cache",
    "draw",
    "event",
    "export",
    "find",
    "find_mistakes",
    "forecast",
    "history",
    "info",
    "ingest",
    "live",
    "lm",
    "load",
    "odds",
    "player",
    "plies",
    "positions",
    "prepare",
    "puzzles",
    "rate",
    "rating",
    "report",
    "review",
    "sides",
    "simulate",
    "style",
    "tactics",
    "tokenizer",
]

"""The table schema that every format is read into. docs/data.md describes each column."""

import numpy as np
import polars as pl

RESULTS = ("1-0", "1/2-1/2", "0-1")
WHITE_WINS, DRAW, BLACK_WINS = range(3)  # an `outcome` indexes RESULTS, and the columns of any probabilities
POINTS = np.array([1, 0.5, 0])  # for each outcome
SPEEDS = ("ultrabullet", "bullet", "blitz", "rapid", "classical", "correspondence")
SIDES = ("white", "black")
SIMULATED_SITE = "halfmove simulation"  # how Site starts in a simulated game, so that the label survives any export
BARE_ZERO = -2.0  # a comment that is only a time is stored as this minus its centiseconds, until validated

TIMESTAMP_DTYPE = pl.Datetime("ms", "UTC")
TAGS = pl.List(pl.Struct({"name": pl.String, "value": pl.String}))
PER_PLY_VALUES = ("clocks", "evals_cp", "evals_mate")
PER_PLY = ("moves", *PER_PLY_VALUES)

GAME = pl.Schema(
    {
        "game_id": pl.String(),
        "site": pl.String(),
        "event": pl.String(),
        "round": pl.String(),
        "white": pl.String(),
        "black": pl.String(),
        "white_title": pl.String(),
        "black_title": pl.String(),
        "result": pl.String(),
        "white_elo": pl.Int16(),
        "black_elo": pl.Int16(),
        "white_rating_diff": pl.Int16(),
        "black_rating_diff": pl.Int16(),
        "date": pl.Date(),
        "started_at": TIMESTAMP_DTYPE,
        "ended_at": TIMESTAMP_DTYPE,
        "base_seconds": pl.Float64(),
        "increment_seconds": pl.Float64(),
        "speed": pl.String(),
        "rated": pl.Boolean(),
        "tournament": pl.Boolean(),
        "termination": pl.String(),
        "eco": pl.String(),
        "opening": pl.String(),
        "variant": pl.String(),
        "fen": pl.String(),
        "tags": TAGS,
        "plies": pl.Int16(),
        "moves": pl.List(pl.UInt16),
        "clocks": pl.List(pl.Float32),
        "evals_cp": pl.List(pl.Int32),
        "evals_mate": pl.List(pl.Int16),
    }
)
# the move columns with `headers_only`
NO_MOVES = [pl.lit(None, GAME[name]).alias(name) for name in ("plies", *PER_PLY)]

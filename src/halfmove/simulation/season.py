"""Simulating a complete league, into memory or into a file."""

import datetime
import hashlib
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from halfmove.formats import schema
from halfmove.games.export import save_games
from halfmove.render.blocks import View
from halfmove.render.phrases import format_date
from halfmove.render.result import Result, build_view
from halfmove.runtime.arrays import Array, RecordArray, build_arrow_lists, build_arrow_numbers
from halfmove.runtime.options import StrPath
from halfmove.runtime.progress import show_progress
from halfmove.runtime.text import format_count
from halfmove.simulation.league import League
from halfmove.simulation.movetext import Movetext, generate_movetext
from halfmove.simulation.openings import OPENINGS
from halfmove.simulation.pairings import iter_header_batches
from halfmove.simulation.population import LEAGUE_SPEEDS, describe_players, generate_player_names, sample_population

_BATCH_SIZE_WITH_MOVES = 10_000
_BATCH_SIZE_HEADERS_ONLY = 100_000


def build_game_table(league: League, headers: RecordArray, names: pl.Series, movetext: Movetext | None) -> pl.DataFrame:
    """Return `headers` of `league` in schema.GAME, with the players' `names` and any `movetext`."""
    midnight = datetime.datetime.combine(league.start, datetime.time(), datetime.UTC)
    started_at = pl.Series(1000 * (headers["started_at"] + int(midnight.timestamp()))).cast(schema.TIMESTAMP_DTYPE)
    arena = pl.lit(pl.Series(headers["arena"]))
    event_suffix = (
        pl.when(arena > 0).then(" tournament simulated-arena-" + arena.cast(pl.String)).otherwise(pl.lit(" game"))
    )
    columns: dict[str, Any] = {
        "game_id": _format_game_ids(league, headers),
        "site": pl.lit(schema.SIMULATED_SITE),
        "event": pl.lit(_gather_labels([f"Rated {speed.title()}" for speed in LEAGUE_SPEEDS], headers["speed"]))
        + event_suffix,
        "result": _gather_labels(list(schema.RESULTS), headers["outcome"]),
        "date": started_at.dt.date(),
        "started_at": started_at,
        "base_seconds": pl.Series(headers["base"]),
        "increment_seconds": pl.Series(headers["increment"]),
        "speed": _gather_labels(list(LEAGUE_SPEEDS), headers["speed"]),
        "rated": pl.lit(True),
        "variant": pl.lit("standard"),
        "tags": pl.lit([], schema.TAGS),
        "tournament": arena > 0,
        "termination": _gather_labels(["Normal", "Time forfeit"], headers["on_time"]),
        "eco": _gather_labels([opening.eco for opening in OPENINGS], headers["opening"]),
        "opening": _gather_labels([opening.name for opening in OPENINGS], headers["opening"]),
        **{side: names.gather(headers["player"][:, colour]) for colour, side in enumerate(schema.SIDES)},
        **_split_by_side("elo", headers["elo"]),
        **_split_by_side("rating_diff", headers["rating_diff"]),
    }
    if movetext is not None:
        columns["plies"] = pl.Series(np.diff(movetext.offsets))
        columns["moves"] = pl.Series(build_arrow_lists(build_arrow_numbers(movetext.moves), movetext.offsets))
        columns["clocks"] = pl.Series(build_arrow_lists(build_arrow_numbers(movetext.clocks), movetext.offsets))
    return pl.select(**{name: columns.get(name, pl.lit(None)).cast(dtype) for name, dtype in schema.GAME.items()})


def build_truth_table(league: League, headers: RecordArray) -> pl.DataFrame:
    """Return the true strengths and outcome probabilities at the start of each of `headers` of `league`."""
    return pl.DataFrame(
        {
            "game_id": _format_game_ids(league, headers),
            **_split_by_side("strength", headers["skill"] + headers["form"] - headers["tilt"]),
            **_split_by_side("skill", headers["skill"]),
            **_split_by_side("form", headers["form"]),
            **_split_by_side("tilt", headers["tilt"]),
            **_split_by_side("deviation", headers["deviation"]),
            **_split_by_side("berserk", headers["berserk"] != 0),
            **dict(zip(("p_white", "p_draw", "p_black"), headers["probability"].T, strict=True)),
        }
    )


def _format_game_ids(league: League, headers: RecordArray) -> pl.Series:
    """Return an id for each of `headers`, prefixed with a hash of the settings of `league`."""
    # Two leagues in one store must not look like duplicates, whichever setting they differ in.
    settings = ",".join(map(str, astuple(replace(league, moves=False))))
    digest = hashlib.sha256(settings.encode()).hexdigest()[:10]
    return f"sim-{digest}-" + pl.Series(headers["number"] + 1).cast(pl.String)


def _gather_labels(labels: list[str], indices: Array) -> pl.Series:
    """Return the element of `labels` at each of `indices`."""
    return pl.Series(labels).gather(indices.astype(np.uint32))


def _split_by_side(name: str, values: Array) -> dict[str, pl.Series]:
    """Return the columns `white_{name}` and `black_{name}` from `values`, shaped [game, colour]."""
    return {f"{side}_{name}": pl.Series(values[:, colour]) for colour, side in enumerate(schema.SIDES)}


@dataclass(frozen=True)
class Simulation(Result):
    """A simulated league and its true parameters. The frames are None if the games were written to a file.

    Attributes:
        settings: The settings of the league.
        games: The games, with the store's columns.
        truth: A row for each game, in the same order: `game_id`; each side's `strength`, `skill`, `form`, `tilt` and
            Glicko-2 `deviation` in rating points, and `berserk`, with the prefix `white_` or `black_`; and the
            probabilities `p_white`, `p_draw` and `p_black`.
        players: A row for each player on the first day: `name`, `style_group`, `new_account`, `bullet_skill`,
            `blitz_skill`, `activity`, `bullet_share`, and the habits `pace`, `opening_speed`, `premove`,
            `capture_taste`, `pawn_taste`, `check_taste` and `berserk`.
    """

    settings: League
    games: pl.DataFrame | None
    truth: pl.DataFrame | None
    players: pl.DataFrame | None


@build_view.register
def _build_simulation_view(simulation: Simulation) -> View:
    """Return the view of `simulation`."""
    league = simulation.settings
    size = f"{format_count(league.games, 'simulated game')} among {format_count(league.players, 'player')}"
    return View(
        "A simulated league", f"{size}, over {format_count(league.days, 'day')} from {format_date(league.start)}."
    )


def simulate(output: StrPath | None = None, **settings: Any) -> Simulation:
    """Simulate a league whose true skills and effects are known.

    Args:
        output: A file such as league.pgn or league.pgn.zst, written as a Lichess dump in bounded memory. None returns
            the games as frames.
        **settings: The fields of `League`, such as `games`, `players`, `days` and `seed`.

    Returns:
        The settings and, without `output`, the games and the true parameters.

    Raises:
        HalfmoveError: A setting is unknown or out of range, or `output` cannot be written.

    Example:
        >>> simulation = halfmove.simulate(games=200, players=10, days=5, moves=False)
        >>> len(simulation.games), len(simulation.players)
        (200, 10)
    """
    league = League.from_settings(settings)
    if output is not None:
        save_games(play_league(league), output, None)
        return Simulation(league, None, None, None)
    games, truth = zip(
        *((table, build_truth_table(league, headers)) for table, headers in _iter_batches(league)), strict=True
    )
    return Simulation(league, pl.concat(games), pl.concat(truth), describe_players(league))


def play_league(league: League) -> Iterator[pl.DataFrame]:
    """Simulate a league lazily, in bounded memory.

    Args:
        league: The settings.

    Returns:
        Batches of games with the store's columns. As in a dump, they are only roughly in time order.

    Example:
        >>> from halfmove.simulation import League, play_league
        >>> sum(len(batch) for batch in play_league(League(games=200, players=10, days=5, moves=False)))
        200
    """
    return (table for table, _ in _iter_batches(league))


def _iter_batches(league: League) -> Iterator[tuple[pl.DataFrame, RecordArray]]:
    """Yield each batch of `league` as a table of games and as header records."""
    players = sample_population(league)
    names = generate_player_names(league.players)
    with show_progress("Simulating", league.games) as advance:
        for headers in iter_header_batches(
            league, players, _BATCH_SIZE_WITH_MOVES if league.moves else _BATCH_SIZE_HEADERS_ONLY
        ):
            yield (
                build_game_table(league, headers, names, generate_movetext(headers, players) if league.moves else None),
                headers,
            )
            advance(headers["number"][-1] + 1)

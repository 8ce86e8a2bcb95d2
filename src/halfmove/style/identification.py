"""Open-set identification: which candidate, if any, played a set of games."""

import logging
from typing import Unpack

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.candidates import MIN_PLIES, has_min_plies, list_appearances
from halfmove.games.collection import Games
from halfmove.games.loading import open_games
from halfmove.games.player_games import scan_player_games
from halfmove.games.predictions import find_selected_indices, warn_about_training_overlap
from halfmove.games.selected_players import get_single_player
from halfmove.position.sides import fetch_side_columns
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.style.habits.experts import sum_by_group
from halfmove.style.habits.identifier import WITH_CLOCKS, WITHOUT_CLOCKS, HabitIdentifier
from halfmove.style.habits.stacking import SET_SIZES, GameSets
from halfmove.style.model import DEFAULT_RECIPE, Model, load_model
from halfmove.style.result import Identified

_MAX_GAMES = 200
_MIN_GAMES_WITH_CLOCKS = 20
_log = logging.getLogger("halfmove")


def identify(
    games: Source | Games, *, model: StrPath | Model | None, side: str | None = None, **options: Unpack[Options]
) -> Identified:
    """Identify which of a model's candidates, if any, played one person's games.

    Args:
        games: The games. Those of the `player` option are pooled, or else those of the export's owner.
        model: A model from `train` with the recipe "habits", or its directory.
        side: "white" or "black", to pool that side of every game, whatever its name.
        **options: The game options.

    Returns:
        The probability of each candidate and of none of them, from at most the latest 200 games.

    Raises:
        HalfmoveError: If `model` is missing or has another recipe, or `side` is invalid.
        TooFewGamesError: If no selected game has enough moves.

    Example:
        >>> model = halfmove.style.train(games.head(600), top=3)
        >>> result = halfmove.style.identify(games.tail(300), model=model, player=model.candidates[0])
        >>> round(result.none_of_these + sum(result.candidates.values()), 6)
        1.0
    """
    style_model = load_model(model)
    collection = open_games(games, **options)
    identifier = style_model.identifier
    if not isinstance(identifier, HabitIdentifier):
        raise HalfmoveError(
            f"`model` must have the recipe {DEFAULT_RECIPE!r} to answer 'none of these', got "
            f"{style_model.card.recipe!r}."
        )
    find_selected_indices(collection)
    sides = _select_person_sides(collection, side)
    if sides.is_empty():
        raise TooFewGamesError(f"None of these games has {MIN_PLIES} plies. Give games with moves.")
    sides, mode = _select_latest_sides(collection, sides, WITH_CLOCKS in style_model.card.scores)
    name_count = sides["player"].drop_nulls().n_unique()
    if name_count > 1:
        _log.warning(f"{name_count} names play {side} here, and are pooled as one person. `player` chooses one.")
    warn_about_training_overlap(
        style_model.card, sides.filter(pl.col("player").is_in(list(style_model._find_candidate_indices(collection))))
    )
    table = fetch_side_columns(collection, sides)
    if mode == WITHOUT_CLOCKS:
        table = table.with_columns(pl.lit(None, table["clocks"].dtype).alias("clocks"))

    contributions = identifier.compute_contributions(table).mean(axis=0)
    stacker = identifier.stackers[mode]
    # No larger set was calibrated, so further games refine the mean without increasing the confidence.
    pooled = GameSets(
        contributions.sum(axis=1)[None].astype(float), np.array([min(len(table), SET_SIZES[-1])]), np.zeros(1, int)
    )
    outsider_probability = float(stacker.predict_outsider(pooled)[0])
    probabilities = (1 - outsider_probability) * stacker.predict_candidates(pooled)[0]
    order = np.argsort(-pooled.means[0], kind="stable")
    log_odds_by_habit = {
        group: float(log_odds)
        for group, log_odds in sum_by_group(contributions[order[0]] - contributions[order[1]]).items()
    }
    rates = [rate for rate in style_model.error_rates(mode) if rate.games <= len(table)]
    return Identified(
        games=len(table),
        answer=None if outsider_probability > 0.5 else style_model.candidates[order[0]],
        none_of_these=outsider_probability,
        candidates={style_model.candidates[index]: float(probabilities[index]) for index in order},
        habits=dict(sorted(log_odds_by_habit.items(), key=lambda item: -item[1])),
        mode=mode,
        error_rates=rates[-1] if rates else None,
    )


def _select_person_sides(games: Games, side: str | None) -> pl.DataFrame:
    """Return the sides of `games` to pool: every game's `side`, or the selected player's if `side` is None."""
    if side is None:
        return list_appearances(games, [get_single_player(games)])
    if side not in SIDES:
        raise HalfmoveError(f"`side` must be white or black, got {side!r}.")
    players = [get_single_player(games)] if games.selection.players else None
    sides = scan_player_games(games.history, "row", "date", "player", "colour", players=players, where=has_min_plies())
    return sides.filter(colour=SIDES.index(side)).collect()


def _select_latest_sides(games: Games, sides: pl.DataFrame, model_uses_clocks: bool) -> tuple[pl.DataFrame, str]:
    """Return the latest `sides` and the mode.

    If enough have clocks, which are far more informative, only those count.
    """
    timed = sides.filter(games.table.fetch_rows(sides["row"], ["clocks"])["clocks"].is_not_null())
    mode = (
        WITH_CLOCKS
        if model_uses_clocks and len(timed) >= min(_MIN_GAMES_WITH_CLOCKS, len(sides) / 2)
        else WITHOUT_CLOCKS
    )
    selected = (timed if mode == WITH_CLOCKS else sides).tail(_MAX_GAMES)
    if len(selected) < len(sides):
        _log.info(f"Using the latest {len(selected)} {'with clocks ' * (mode == WITH_CLOCKS)}of {len(sides):,} games.")
    return selected, mode

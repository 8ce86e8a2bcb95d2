"""A move model against another engine."""

import math
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import chess.engine
import numpy as np

from halfmove.engine.client import start_engine, translate_engine_errors
from halfmove.engine.pool import find_engine
from halfmove.lm.levels import Level
from halfmove.lm.match_play import Match, play_games, summarize_match
from halfmove.lm.model import Model
from halfmove.lm.notation import decode_game, encode_move, format_pgn
from halfmove.lm.player import Player
from halfmove.render.output_paths import check_output_path
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Scale, StrPath
from halfmove.search.tree import CHECKMATE, ONGOING, GameState

_DEFAULT_ENGINE_RATING = 1500
_STRENGTH_OPTIONS = {"skill level", "uci_limitstrength"}


def match(
    output: StrPath | None = None,
    *,
    games: int = 20,
    model: StrPath | Model | None = None,
    rating: int = Level.rating,
    scale: Scale = Level.scale,
    temperature: float | None = None,
    depth: int = 0,
    engine: StrPath | None = None,
    engine_rating: int | None = None,
    engine_options: Mapping[str, str] | None = None,
    seconds: float = 0.05,
    seed: int = 0,
) -> Match:
    """Play a model against a UCI engine, each opening with both colours.

    Args:
        output: A PGN file for the games.
        games: The number of games, which must be even.
        model: A move model, its directory or its shipped name. The default is `board`.
        rating: The rating that the model imitates.
        scale: The rating scale of `rating`.
        temperature: The sampling temperature. By default `rating` sets the playing strength.
        depth: The model's search depth in plies, or 0 for no search.
        engine: The opponent's program. The default is Stockfish, limited to a UCI_Elo of 1500.
        engine_rating: The opponent's UCI_Elo. Without it, an `engine` that is given is not limited.
        engine_options: Further UCI options of the opponent.
        seconds: The opponent's time for each move.
        seed: The seed of the openings and the model's moves.

    Returns:
        The score and the rating difference, from the model's side.

    Raises:
        HalfmoveError: If an argument is invalid, or the engine is missing or fails.

    Example:
        >>> halfmove.lm.match(games=2, rating=1200).score  # doctest: +SKIP
    """
    if not 0 < seconds < math.inf:
        raise HalfmoveError(f"`seconds` must be above 0 and finite, got {seconds}.")
    if output is not None:
        check_output_path(expand_path(output), (".pgn", ""))
    program = find_engine(engine)
    player = Player.load(model, Level(rating, scale), temperature, depth)
    engine_options = {name.lower(): value for name, value in (engine_options or {}).items()}
    if "uci_elo" in engine_options:
        raise HalfmoveError("UCI_Elo alone does not limit an engine. Pass it as `engine_rating`.")
    is_unlimited = engine is not None or not _STRENGTH_OPTIONS.isdisjoint(engine_options)
    rating_limit = engine_rating if is_unlimited or engine_rating is not None else _DEFAULT_ENGINE_RATING
    finished_games = list[GameState]()
    pgn = ""
    with (
        closing(start_engine(program)) as opponent_engine,
        translate_engine_errors("Finished games are saved. Try another `engine`."),
    ):
        names = (
            _format_player_name(player),
            _configure_engine(opponent_engine, rating_limit, engine_options) or Path(program).name,
        )

        def select_opponent_move(game_state: GameState, rng: np.random.Generator) -> int:
            board = decode_game(game_state.start, game_state.moves)
            move = opponent_engine.play(board, chess.engine.Limit(time=seconds), game=len(finished_games)).move
            if not move:
                raise chess.engine.EngineError("it gave no move")
            return encode_move(board, move)

        for game_state in play_games(
            player, select_opponent_move, replace(player, temperature=1.0, depth=0), games, seed
        ):
            pgn += _format_game(game_state, len(finished_games), names)
            finished_games.append(game_state)
            if output is not None:
                with write_atomically(expand_path(output)) as temporary_path:
                    temporary_path.write_bytes(pgn.encode())
    return summarize_match(*names, finished_games)


def _format_game(game_state: GameState, game_index: int, names: tuple[str, str]) -> str:
    """Return `game_state` as PGN. The first of `names` has White if `game_index` is even."""
    result = ("0-1", "1-0")[len(game_state.moves) % 2] if game_state.ending == CHECKMATE else "1/2-1/2"
    tags = {
        "Event": "halfmove match",
        "Round": game_index + 1,
        "White": names[game_index % 2],
        "Black": names[1 - game_index % 2],
    }
    tags |= {"Result": result, "Termination": "adjudication" if game_state.ending == ONGOING else "normal"}
    return format_pgn(decode_game(game_state.start, game_state.moves), tags)


def _format_player_name(player: Player) -> str:
    """Return the name of `player`, with its recipe, rating and search depth."""
    level = f" as {player.rating}" * bool(player.rating)
    depth = f", depth {player.depth}" * bool(player.depth)
    return f"halfmove {player.model.card.recipe}{level}{depth}"


def _configure_engine(engine: chess.engine.SimpleEngine, rating: int | None, options: Mapping[str, str]) -> str:
    """Limit `engine` to any `rating`, set its `options`, and return its name with that limit."""
    name = engine.id.get("name", "")
    settings = dict[str, str | int | bool]()
    if rating is not None:
        elo_option = engine.options.get("UCI_Elo")
        if elo_option is None:
            raise HalfmoveError(f"{name} has no UCI_Elo option. Omit `engine_rating`, or set another option.")
        if not (elo_option.min or 0) <= rating <= (elo_option.max or rating):
            raise HalfmoveError(
                f"{name} cannot play at {rating}. Pass an `engine_rating` of {elo_option.min} to {elo_option.max}."
            )
        settings["UCI_Elo"] = rating
        if "UCI_LimitStrength" in engine.options:
            settings["UCI_LimitStrength"] = True
    with translate_engine_errors("Check the engine's options."):
        engine.configure({**settings, **options})
    return name + f" at {rating}" * (rating is not None)

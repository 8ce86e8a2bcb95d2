"""Preparation against an opponent: their openings, the lines that both are likely to reach, and their weaknesses."""

import os
from dataclasses import dataclass, field
from typing import NamedTuple, Unpack

import polars as pl

from halfmove.analysis import resolve_analysis_config
from halfmove.analysis.verification import open_verifier
from halfmove.formats.schema import SIDES
from halfmove.games.openings import find_line_names
from halfmove.personal.finding import Finding, try_study
from halfmove.personal.openings.tree import (
    TREE_PLIES,
    Openings,
    build_opening_plies,
    build_opening_tree,
    describe_mistake_search,
    find_repeated_mistakes,
    format_numbered_moves,
    select_opening_games,
)
from halfmove.personal.owner import open_record
from halfmove.personal.positions import find_worst_positions
from halfmove.personal.record import PlayerRecord
from halfmove.render.output_paths import PAGE_SUFFIXES, check_output_path
from halfmove.render.page import write_page
from halfmove.render.result import Result, build_view
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.sources.names import is_source

_MAX_LINES = 5
_MIN_POSITION_GAMES = 2
_MIN_LINE_PROBABILITY = 0.04
_HALF_LIFE_GAMES = 200  # counted per colour; older games are down-weighted because repertoires change


@dataclass(frozen=True)
class Preparation(Result):
    """An opponent's openings and weaknesses.

    Attributes:
        opponent: The opponent's name.
        me: The user's name, if it was given.
        games: The number of the opponent's games that were used.
        openings: The opponent's opening tree and repeated mistakes.
        lines: The lines that the two are most likely to reach: colour (the opponent's), line, opening, chance (its
            probability), and the opponent's games and mean score from there.
        worst: The finding "positions" of the opponent's own page.
        judged_by: A sentence that says how the moves were evaluated.
        simulated: Whether the games are simulated.
    """

    opponent: str
    me: str | None
    games: int
    openings: Openings
    lines: pl.DataFrame = field(repr=False)
    worst: Finding = field(repr=False)
    judged_by: str
    simulated: bool = False


def prepare(
    opponent: Source,
    games: Source | None = None,
    output: StrPath | None = None,
    *,
    me: Source | None = None,
    analyse: int | None = None,
    engine: StrPath | None = None,
    **options: Unpack[Options],
) -> Preparation:
    """Find an opponent's openings and weaknesses, and the lines that you are likely to reach against them.

    Args:
        opponent: The name of a player in `games`, an account such as "lichess:@name", or one player's export.
        games: The source of the games, if `opponent` is a name.
        output: The path of an offline HTML page to write.
        me: Your own name, account or export. Without it, no likely lines are computed.
        analyse: 0 disables the engine. Otherwise, if one is installed, it judges the moves that the opponent repeats.
        engine: The path of a UCI engine. By default, Stockfish is used.
        **options: Options that select and read the games.

    Returns:
        The opponent's opening tree, repeated mistakes and worst positions, and the likely lines.

    Raises:
        HalfmoveError: If a player is not found, `me` is the opponent, or `output` is invalid.
        TooFewGamesError: If the opponent has no game with moves from the standard position.

    Example:
        >>> result = halfmove.prepare("sim-0001", games.head(100), me="sim-0002", analyse=0)
        >>> result.opponent, result.me
        ('sim-0001', 'sim-0002')
    """
    path = None if output is None else expand_path(output)
    config = resolve_analysis_config(analyse, engine)
    if path:
        check_output_path(path, PAGE_SUFFIXES)
    opponent_record = open_record(opponent, games, **options)
    user_record = None if me is None else _open_user_record(me, opponent_record, options)
    for record in opponent_record, user_record:
        if record and path:
            record.games.inputs.check_output_path(path)
    opponent_games = select_opening_games(opponent_record, TREE_PLIES)
    if opponent_games.is_empty():
        raise TooFewGamesError(
            f"{opponent_record.name} has no game with moves from the usual start. Give games with moves."
        )
    with open_verifier(config) as verifier:
        openings = Openings(build_opening_tree(opponent_games), find_repeated_mistakes(opponent_record, verifier))
    lines = _predict_lines(
        opponent_games, opponent_games.clear() if user_record is None else select_opening_games(user_record, TREE_PLIES)
    )
    worst_positions = try_study("positions", find_worst_positions, opponent_record)
    user_name = None if user_record is None else user_record.name
    preparation = Preparation(
        opponent_record.name,
        user_name,
        len(opponent_games),
        openings,
        lines,
        worst_positions,
        describe_mistake_search(verifier),
        opponent_record.games.simulated,
    )
    if path:
        write_page(build_view(preparation), path)
    return preparation


def _open_user_record(me: Source, opponent_record: PlayerRecord, options: Options) -> PlayerRecord:
    """Open the record of `me`: a source read with `options`, or a name in the games of `opponent_record`."""
    if not isinstance(me, str) or is_source(me) or os.path.lexists(expand_path(me)):
        return open_record(me, None, **options)
    player = opponent_record.games.get_player_id(me)
    if player == opponent_record.player:
        raise HalfmoveError(f"{me} is the opponent. Give your own name, account or export as `me`.")
    return PlayerRecord(opponent_record.games, player)


class _Line(NamedTuple):
    """A sequence of opening moves, and the probability that it is played."""

    probability: float
    san_moves: tuple[str, ...]
    key: int  # of the final position


def _predict_lines(opponent_games: pl.DataFrame, user_games: pl.DataFrame) -> pl.DataFrame:
    """Return the table `Preparation.lines`, from the openings in `opponent_games` and `user_games`."""
    schema = pl.Schema({"colour": pl.String(), "sans": pl.List(pl.String), "chance": pl.Float64(), "key": pl.Int64()})
    opponent_plies = build_opening_plies(opponent_games)
    user_plies = build_opening_plies(user_games)
    rows = [
        (side, list(line.san_moves), line.probability, line.key)
        for side in SIDES
        for line in _find_probable_lines(
            pl.concat(
                [
                    _estimate_move_probabilities(opponent_plies, side),
                    _estimate_move_probabilities(user_plies, SIDES[side == "white"]),
                ]
            )
        )
    ]
    position_scores = (
        opponent_plies.unique(["row", "next_key"])
        .group_by("colour", key="next_key")
        .agg(pl.mean("score"), games=pl.len())
    )
    lines = pl.DataFrame(rows, schema, orient="row").join(
        position_scores, on=["colour", "key"], how="left", maintain_order="left"
    )
    lines = lines.with_columns(line=format_numbered_moves(pl.col("sans")), games=pl.col("games").fill_null(0))
    return lines.select("colour", "line", find_line_names(lines["line"]).alias("opening"), "chance", "games", "score")


def _estimate_move_probabilities(plies: pl.DataFrame, side: str) -> pl.DataFrame:
    """Return key, ply, san, next_key and chance for a player's `plies` as `side`, weighting recent games most."""
    side_plies = plies.filter(pl.col("ply") % 2 == SIDES.index(side), colour=side)
    age_in_games = pl.col("row").rle_id().max() - pl.col("row").rle_id()
    side_plies = side_plies.with_columns(weight=0.5 ** (age_in_games / _HALF_LIFE_GAMES)).filter(
        pl.len().over("key") >= _MIN_POSITION_GAMES
    )
    moves = side_plies.group_by("key", "san", "next_key").agg(pl.min("ply"), pl.sum("weight"))
    return moves.with_columns(chance=pl.col("weight") / pl.sum("weight").over("key"))


def _find_probable_lines(choices: pl.DataFrame) -> list[_Line]:
    """Return the most probable lines through `choices`, each extended while it stays likely and has data."""
    choices_by_key = choices.rows_by_key("key", named=True)
    stack = [_Line(1.0, (), key) for key in choices.filter(ply=0)["key"].unique()]
    complete_lines = []
    while stack:
        line = stack.pop()
        moves = choices_by_key.get(line.key, []) if len(line.san_moves) < TREE_PLIES else []
        extensions = [
            _Line(line.probability * choice["chance"], (*line.san_moves, choice["san"]), choice["next_key"])
            for choice in moves
        ]
        stack += (
            likely_extensions := [
                extension for extension in extensions if extension.probability >= _MIN_LINE_PROBABILITY
            ]
        )
        complete_lines += [line] * (not likely_extensions and len(line.san_moves) > 1)
    return sorted(complete_lines, reverse=True)[:_MAX_LINES]

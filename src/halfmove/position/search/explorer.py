"""Search for games that reach a position or a pattern, with their results and next moves."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
import polars as pl

from halfmove.board.lines import extract_main_lines, format_fens, format_san, format_san_lines
from halfmove.board.position import TURN_FIELD
from halfmove.formats.schema import RESULTS, SIDES
from halfmove.games.collection import Games
from halfmove.games.export.files import save_games
from halfmove.games.links import build_game_url
from halfmove.games.loading import open_games
from halfmove.games.openings import find_position_name
from halfmove.games.predictions import check_output, write_table
from halfmove.position.frames import require_moves
from halfmove.position.search.matching import NO_MATCH, compute_positions_at, find_first_matches
from halfmove.position.search.patterns import Pattern, mirror_pattern, parse_pattern
from halfmove.render.result import Result, draw
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.limits import MAX_PLIES
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.runtime.progress import show_progress
from halfmove.stats.intervals import Estimate, compute_wilson_interval, estimate_proportion

MAX_MATCHES = 100_000
_MAX_TOP_GAMES = 24
_VIEW_SUFFIXES = (".html", ".png", ".svg")
_DATA_SUFFIXES = (".pgn", ".zst", ".csv")
_METADATA_COLUMNS = ("game_id", "event", "date", *SIDES, "white_elo", "black_elo")
_OUTCOMES = ("wins", "draws", "losses")
_MIRRORED_RANKS = {str(rank): str(9 - rank) for rank in range(1, 9)}


@dataclass(frozen=True)
class Found(Result):
    """The games that match a search. Each game counts once, at its first match.

    Results are from White's viewpoint. Where only the colour-swapped pattern matches, they are from Black's, and the
    move is mirrored.

    Attributes:
        pattern: The search criteria, as text.
        opening: The opening name of the FEN's position, if it has one.
        searched: The number of games searched.
        games: The number of matching games.
        swapped: The number of those that match with the colours swapped.
        wins: The number of matching games won.
        draws: The number of matching games drawn.
        losses: The number of matching games lost.
        score: The mean score from 0 to 1 with its 95% interval, or None if no matching game is finished.
        usual_score: The mean score of the same colours in all searched games.
        next_moves: A row for each move played next: side, move, games, wins, draws, losses, and score with low and
            high, all from that side's viewpoint.
        matches: The first 100,000 matching games: game, ply (the number played by then), swapped, fen, move, result,
            game_id, event, date, white, black, white_elo, black_elo and url.
        simulated: Whether the games are simulated.
        without_moves: The number of selected games that have no moves to search.
        top_games: The 24 highest-rated rows of `matches`, each with its game's start_fen and its moves in SAN.
    """

    pattern: str
    opening: str | None
    searched: int
    games: int
    swapped: int
    wins: int
    draws: int
    losses: int
    score: Estimate | None
    usual_score: float | None
    next_moves: pl.DataFrame = field(repr=False)
    matches: pl.DataFrame = field(repr=False)
    simulated: bool = False
    without_moves: int = 0
    top_games: pl.DataFrame = field(default_factory=pl.DataFrame, repr=False, metadata={"json": False})


class _PartResult(NamedTuple):
    """The search result of one part of a store."""

    searched_count: int
    moveless_count: int
    results: pl.DataFrame  # of all searched games: outcome, games
    counts: pl.DataFrame  # side, move, swapped, outcome, games
    matches: pl.DataFrame  # with `row`, by which a game is fetched
    top_games: pl.DataFrame  # the highest-rated of `matches`, with `start_fen` and the move codes `moves`


def find(
    games: Source | Games,
    output: StrPath | None = None,
    *,
    fen: str | None = None,
    pieces: str | None = None,
    material: str | None = None,
    pawns: str | None = None,
    move: str | None = None,
    held: int = 1,
    either_colour: bool = False,
    **options: Unpack[Options],
) -> Found:
    """Find the games that reach a position which meets all of the given criteria.

    Args:
        games: The source of the games.
        output: A file for every matching game (.pgn or .pgn.zst), the matches (.csv) or the view (.html, .png, .svg).
        fen: A position, reached by any move order. Trailing fields may be omitted.
        pieces: A placement such as "Ng5 kg8", with capitals for White. Rd is any rook on the d-file, R7 is one on the
            seventh rank, and ~Pc means no pawn on the c-file.
        material: The exact material, such as "KRPvKR".
        pawns: The exact pawn structure, as a list such as "Pa2 Pd4 pe6" or as a FEN.
        move: A move played from the position, in SAN or as two squares.
        held: The number of consecutive plies for which the criteria must hold.
        either_colour: Whether to match with the colours swapped too.
        **options: Options that select and read the games.

    Returns:
        The matching games, their results and the moves played next.

    Raises:
        HalfmoveError: If no criterion is given, an argument is invalid, or the games have no moves.

    Example:
        >>> result = halfmove.find(games, pieces="Pe4 pc5")
        >>> 0 < result.games < result.searched
        True
    """
    pattern = parse_pattern(fen, pieces, material, pawns, move)
    path = None if output is None else expand_path(output)
    if not 1 <= held <= MAX_PLIES:
        raise HalfmoveError(f"`held` must be from 1 to {MAX_PLIES:,} plies, got {held:,}.")
    if path and path.suffix.lower() not in (*_DATA_SUFFIXES, *_VIEW_SUFFIXES):
        raise HalfmoveError(f"The name {path.name!r} does not say what to write. End it in .pgn, .csv or .html.")
    dataset = require_moves(open_games(games, **options))
    check_output(dataset, path)
    patterns = [pattern, mirror_pattern(pattern)][: 1 + either_colour]
    part_results = list[_PartResult]()

    def iter_matches() -> Iterator[pl.DataFrame]:
        """Yield the matches of every part, and retain only the first MAX_MATCHES to bound memory."""
        remaining_capacity = MAX_MATCHES
        for part_result in _search_parts(
            dataset, patterns, held, needs_all_matches=path is not None and path.suffix.lower() in _DATA_SUFFIXES
        ):
            part_results.append(part_result._replace(matches=part_result.matches.head(remaining_capacity).rechunk()))
            remaining_capacity -= len(part_results[-1].matches)
            yield part_result.matches
        if any(part_result.moveless_count for part_result in part_results) and not any(
            part_result.searched_count for part_result in part_results
        ):
            raise HalfmoveError(
                f"The selected games in {dataset.label} have no moves to search. Give games with moves."
            )

    _write_matches(dataset, iter_matches(), path)
    criteria = {"": fen, "pieces ": pieces, "material ": material, "pawns ": pawns, "the move ": move}
    descriptions = [name + " ".join(text.split()) for name, text in criteria.items() if text and text.strip()]
    descriptions += [f"held for {held} plies"] * (held > 1) + ["for either colour"] * either_colour
    result = _merge_part_results(
        part_results, ", ".join(descriptions), find_position_name(fen) if fen else None, dataset.simulated
    )
    if path and path.suffix.lower() in _VIEW_SUFFIXES:
        draw(result, path)
    return result


def _search_parts(
    games: Games, patterns: list[Pattern], min_duration: int, needs_all_matches: bool
) -> Iterator[_PartResult]:
    """Yield the result of searching each part of `games` for `patterns` that hold for `min_duration` plies.

    Match rows are omitted after the first MAX_MATCHES, unless `needs_all_matches`.
    """
    parts = [
        part.filter(~games.table.is_forfeit).with_columns(games.table.get_game_number(pl.col("row")))
        for part in list(games.iter_selected_parts()) or [games.table.all_games.clear()]
    ]
    search = partial(_search_part, patterns, min_duration)
    match_count = 0
    with games.open_workers() as workers, show_progress("Searching", len(parts)) as advance:
        tasks = ((part, needs_all_matches or match_count < MAX_MATCHES) for part in parts)
        for completed_count, part_result in enumerate(workers.map(search, tasks), 1):
            match_count += len(part_result.matches)
            advance(completed_count)
            yield part_result


def _search_part(patterns: list[Pattern], min_duration: int, task: tuple[pl.LazyFrame, bool]) -> _PartResult:
    """Search a part for `patterns` that hold for `min_duration` plies.

    `task` is the part, and whether its match rows are needed.
    """
    part, needs_matches = task
    games = part.select("row", "game", "moves", "fen", "result").collect()
    is_searchable = (games["moves"].list.len() > 0) | (games["moves"].is_not_null() & games["fen"].is_not_null())
    is_searchable = is_searchable.fill_null(False)
    lines = extract_main_lines(games)
    plies = np.array([find_first_matches(lines, pattern, min_duration) for pattern in patterns])
    plies[:, ~is_searchable.to_numpy()] = NO_MATCH
    game_indices = np.flatnonzero(plies.min(axis=0) != NO_MATCH)
    ply = plies[:, game_indices].min(axis=0)
    swapped = plies[:, game_indices].argmin(axis=0).astype(bool)
    positions = compute_positions_at(lines, game_indices, ply)
    move_indices = lines.offsets[game_indices] + ply
    moves = np.full(len(game_indices), -1)
    has_next_move = move_indices < lines.offsets[game_indices + 1]
    moves[has_next_move] = lines.moves[move_indices[has_next_move]]
    matches = games.select("row", "game", "result")[game_indices].select(
        "row", "game", ply=ply, swapped=swapped, move=format_san(positions, moves), result="result"
    )
    outcome = pl.col("result").cast(pl.Enum(RESULTS), strict=False).to_physical().cast(pl.Int8)
    normalized_matches = matches.select(
        "swapped",
        side=pl.Series(SIDES).gather(positions[:, TURN_FIELD] ^ swapped),
        move=pl.when("swapped").then(pl.col("move").str.replace_many(_MIRRORED_RANKS)).otherwise("move"),
        outcome=pl.when("swapped").then(2 - outcome).otherwise(outcome),
    )
    match_slice = slice(None if needs_matches else 0)
    metadata = part.select("row", *_METADATA_COLUMNS, url=build_game_url()).filter(
        pl.col("row").is_in(matches["row"].implode())
    )
    matches = matches[match_slice].insert_column(4, format_fens(positions[match_slice]))
    matches = matches.hstack((metadata if len(matches) else metadata.clear()).drop("row").collect())
    game_moves = games.select("row", "moves", start_fen="fen")
    return _PartResult(
        int(is_searchable.sum()),
        int((~is_searchable).sum()),
        games.select(outcome.alias("outcome")).filter(is_searchable).group_by("outcome").len("games"),
        normalized_matches.group_by("side", "move", "swapped", "outcome").len("games"),
        matches,
        _select_top_games(matches).join(game_moves, on="row", maintain_order="left"),
    )


def _select_top_games(matches: pl.DataFrame) -> pl.DataFrame:
    """Return the _MAX_TOP_GAMES rows of `matches` whose lower rating is highest, the latest first among equals."""
    lower_rating = pl.min_horizontal("white_elo", "black_elo")
    ranked_matches = matches.sort(lower_rating, "date", descending=True, nulls_last=True, maintain_order=True)
    return ranked_matches.head(_MAX_TOP_GAMES)


def _write_matches(games: Games, matches: Iterator[pl.DataFrame], path: Path | None) -> None:
    """Consume `matches`, and write them or their `games` to `path` if it has a data suffix."""
    suffix = path.suffix.lower() if path else ""
    if suffix == ".csv":
        write_table((batch.drop("row") for batch in matches), path)
    elif suffix in _DATA_SUFFIXES:
        save_games(
            (_add_match_ply_tag(games.table.fetch_rows(batch["row"]), batch["ply"]) for batch in matches if len(batch)),
            path,
            "pgn",
        )
    else:
        for _ in matches:
            pass


def _add_match_ply_tag(games: pl.DataFrame, plies: pl.Series) -> pl.DataFrame:
    """Return `games` with `plies` in the tag MatchPly, which replaces any from an earlier search."""
    other_tags = pl.col("tags").fill_null([]).list.filter(pl.element().struct["name"] != "MatchPly")
    return games.with_columns(
        tags=other_tags.list.concat(pl.struct(name=pl.lit("MatchPly"), value=plies.cast(pl.String)))
    )


def _merge_part_results(parts: list[_PartResult], pattern: str, opening: str | None, simulated: bool) -> Found:
    """Combine `parts` into one result, labelled with `pattern`, `opening` and `simulated`."""
    searched, without_moves, results, counts, matches, part_top_games = zip(*parts, strict=True)
    outcome_counts = {
        name: pl.col("games").filter(pl.col("outcome") == code).sum() for code, name in enumerate(_OUTCOMES)
    }
    match_counts = pl.concat(counts).cast({"games": pl.Int64})
    games = int(match_counts["games"].sum())
    swapped = int(match_counts.filter("swapped")["games"].sum())
    wins, draws, losses = match_counts.select(**outcome_counts).row(0)
    baseline_counts = np.array(pl.concat(results).cast({"games": pl.Int64}).select(**outcome_counts).row(0))
    white_score = float(baseline_counts @ [1, 0.5, 0] / baseline_counts.sum()) if baseline_counts.sum() else None
    finished_count = wins + draws + losses
    mover_counts = match_counts.drop_nulls("move").with_columns(
        outcome=pl.when(side=SIDES[0]).then("outcome").otherwise(2 - pl.col("outcome"))
    )
    moves = mover_counts.group_by("side", "move").agg(pl.sum("games"), **outcome_counts)
    moves = moves.sort("games", "move", "side", descending=[True, False, True])
    points = (moves["wins"] + moves["draws"] / 2).to_numpy()
    finished_counts = moves.select(_OUTCOMES).sum_horizontal().to_numpy()
    low, high = compute_wilson_interval(points, finished_counts.clip(1))
    scores = pl.DataFrame({"score": points / finished_counts.clip(1), "low": low, "high": high})
    top_games = _select_top_games(pl.concat(part_top_games)).drop("row")
    top_lines = extract_main_lines(top_games.select("moves", fen="start_fen"))
    return Found(
        *(pattern, opening, sum(searched), games, swapped, wins, draws, losses),
        score=estimate_proportion(wins + draws / 2, finished_count) if finished_count else None,
        usual_score=None if white_score is None else white_score + (1 - 2 * white_score) * swapped / max(games, 1),
        next_moves=moves.hstack(scores.select(pl.when(pl.lit(finished_counts > 0)).then(pl.all()))),
        matches=pl.concat(matches).drop("row"),
        simulated=simulated,
        without_moves=sum(without_moves),
        top_games=top_games.with_columns(format_san_lines(top_lines)),
    )

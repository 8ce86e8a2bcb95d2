"""An event's upsets, and the games with the largest swings."""

import numpy as np
import polars as pl

from halfmove.board.lines import compute_positions_after, extract_main_lines, format_fens, format_san_lines
from halfmove.events.pairings import PLAYED
from halfmove.events.schedule import Schedule
from halfmove.events.strengths import get_event_curve
from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.links import build_game_url
from halfmove.live.advantages import CONFIRMATION_NOTE, MIN_ADVANTAGE_CP, confirm_advantages, is_engine_installed
from halfmove.live.model import build_pre_game_table, load_model
from halfmove.live.scoring import predict_positions
from halfmove.models.storage import SHIPPED_MODELS_DIRECTORY
from halfmove.rating.paired_comparisons import compute_result_probabilities

MAX_HIGHLIGHTS = 6
MAX_ANALYSED_GAMES = 600
_MIN_RATING_GAP = 1
_MIN_SWING_PLY = 20
_MIN_ADVANTAGE_PLIES = 4
_EVAL_SCALE_CP = 400
_WINDOW_PLIES = 12  # a game has at most one candidate in each window
_CANDIDATES_PER_GAME = 3


def find_upsets(games: Games, schedule: Schedule) -> pl.DataFrame:
    """Return the least probable wins by the lower-rated player in `schedule`, with their moves from `games`.

    The column `chance` is the win's probability by the ratings, in ascending order.
    """
    decisive_games = _select_games_with_ratings(schedule).filter(pl.col("white_score") != 0.5)
    white, black, score = (decisive_games[name].to_numpy() for name in ("white_rating", "black_rating", "white_score"))
    logits = get_event_curve(schedule).compute_logits(white - black, (white + black) / 2)
    win, _, loss = compute_result_probabilities(logits[:, 0], logits[:, 1])
    candidates = decisive_games.with_columns(chance=np.where(score == 1, win, loss), ply=pl.lit(None, pl.Int64))
    candidates = candidates.filter((white - black) * (1 - 2 * score) >= _MIN_RATING_GAP)
    return _build_highlight_table(games, schedule, candidates.sort("chance", "row").head(MAX_HIGHLIGHTS))


def find_swings(
    games: Games, schedule: Schedule, table: pl.DataFrame, excluded_rows: pl.Series
) -> tuple[pl.DataFrame, str]:
    """Return the `games` of `schedule` in which a side was clearly ahead and did not win, and a note on the method.

    The live model proposes positions, and the file's evals or an engine must confirm them. After `ply`, `eval_cp` is
    that evaluation from White's viewpoint, `eval_source` names its origin, and `chance` is the model's expected score
    for White. `excluded_rows` are skipped. In a large event, only the games of the leaders in the standings `table` are
    analysed.
    """
    ranks = pl.col(SIDES).replace_strict(table["entrant"], table["rank"])
    long_games = _select_games_with_ratings(schedule).filter(
        pl.col("plies") > _MIN_SWING_PLY + _MIN_ADVANTAGE_PLIES, ~pl.col("row").is_in(excluded_rows.implode())
    )
    candidates = long_games.filter(pl.col("white_score") + pl.col("black_score") == 1)
    candidates = candidates.sort(pl.min_horizontal(ranks), "row").head(MAX_ANALYSED_GAMES)
    if len(candidates) and not is_engine_installed():
        candidates = candidates.filter(
            games.table.fetch_rows(candidates["row"], ["evals_cp"])["evals_cp"].is_not_null()
        )
    if candidates.is_empty():
        confirmed = candidates.with_columns(chance=0.0, ply=0, sign=0, advantage_cp=0, eval_source=pl.lit(""))
    else:
        confirmed = confirm_advantages(games, _find_swing_candidates(games, candidates), MAX_HIGHLIGHTS)
    # A lead that ended in a loss comes before one that ended in a draw.
    confirmed = confirmed.sort(pl.col("white_score") != 0.5, "advantage_cp", descending=True, maintain_order=True)
    evaluations = confirmed.select((pl.col("advantage_cp") * pl.col("sign")).alias("eval_cp"), "eval_source")
    return _build_highlight_table(games, schedule, confirmed).hstack(evaluations), CONFIRMATION_NOTE if len(
        confirmed
    ) else ""


def _find_swing_candidates(games: Games, pairings: pl.DataFrame) -> pl.DataFrame:
    """Return the positions of `pairings`, with moves from `games`, that most favour a side that did not win."""
    model = load_model(SHIPPED_MODELS_DIRECTORY / "live")
    pre_game = build_pre_game_table(games, model.forecast_model, np.sort(pairings["order"].to_numpy()))
    positions = predict_positions(model, games, pre_game, None)
    positions = positions.select("row", "ply", "eval_cp", chance=pl.col("p_white") + pl.col("p_draw") / 2)
    positions = positions.join(pairings, "row", maintain_order="left")
    expected_score = pl.coalesce((1 + (pl.col("eval_cp") / _EVAL_SCALE_CP).tanh()) / 2, "chance")
    # The lead must last a few plies and must have arisen on the board: the rest is an upset.
    distance = (expected_score - pl.col("white_score")).abs()
    positions = positions.with_columns(
        swing=(distance.rolling_min(_MIN_ADVANTAGE_PLIES) - distance.first() / 2).over("row"),
        sign=(expected_score - pl.col("white_score")).sign().cast(pl.Int32),
    )
    positions = positions.filter(pl.col("ply") >= _MIN_SWING_PLY, pl.col("swing") > 0)
    is_refuted = (pl.col("eval_cp") * pl.col("sign") < MIN_ADVANTAGE_CP).fill_null(False)
    ranked = positions.filter(~is_refuted).sort("swing", "row", "ply", descending=True)
    ranked = ranked.filter(pl.struct("row", pl.col("ply") // _WINDOW_PLIES).is_first_distinct())
    return ranked.filter(pl.int_range(pl.len()).over("row") < _CANDIDATES_PER_GAME)


def _select_games_with_ratings(schedule: Schedule) -> pl.DataFrame:
    """Return the played pairings of `schedule`, with each side's rating in the event."""
    played_games = schedule.pairings.filter(kind=PLAYED)
    return played_games.with_columns(
        schedule.ratings.gather(played_games[side]).alias(f"{side}_rating") for side in SIDES
    )


def _build_highlight_table(games: Games, schedule: Schedule, highlights: pl.DataFrame) -> pl.DataFrame:
    """Return `highlights` with names from `schedule` and, from `games`, the result, URL, SAN moves and FENs."""
    game_rows = games.table.fetch_rows(highlights["row"], ("moves", "fen", "result", "site", "game_id"))
    lines = extract_main_lines(game_rows)
    fens = format_fens(compute_positions_after(lines))
    return highlights.select(
        pl.col("row").alias("game"),
        "round",
        *(schedule.names.gather(highlights[side]).alias(side) for side in SIDES),
        pl.col("white_rating", "black_rating").cast(pl.Int32),
        game_rows["result"],
        "chance",
        pl.col("ply").cast(pl.Int64),
        game_rows.select(url=build_game_url()).to_series(),
        game_rows["fen"],
        moves=format_san_lines(lines),
        fens=pl.Series(
            [fens[start:end] for start, end in zip(lines.offsets[:-1], lines.offsets[1:], strict=True)],
            dtype=pl.List(pl.String),
        ),
    )

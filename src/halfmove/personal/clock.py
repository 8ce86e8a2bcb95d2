"""A player's time usage, and the cost of their time trouble."""

import numpy as np
import polars as pl

from halfmove.formats.schema import POINTS
from halfmove.personal.contrasts import GAMES_PER_UNIT, format_score_difference
from halfmove.personal.finding import MIN_GAMES, Finding
from halfmove.personal.measures.definitions import TIME_TROUBLE_FRACTION
from halfmove.personal.record import MAX_EVALUATED_GAMES, PlayerRecord, find_main_speed
from halfmove.position.clocks import CLOCK_COLUMNS, read_clocks
from halfmove.position.position_batch import POSITION_BATCH_COLUMNS, build_position_batch
from halfmove.render.phrases import format_estimate
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.bootstrap import bootstrap_mean, choose_clusters
from halfmove.stats.intervals import Estimate

_MOVE_NUMBERS = range(5, 61, 5)
_SUMMARY_MOVE_NUMBER = 20
_SIDE_LABELS = ("You", "Your opponents")


def measure_clock_use(record: PlayerRecord) -> Finding:
    """Measure the time that the player of `record` and their opponents have left, at the most played speed.

    The table has the columns who, move, games, left (a fraction of the base time), low and high.
    """
    games = record.selected_games.filter(pl.col("plies") > 0).tail(MAX_EVALUATED_GAMES)
    plies = _build_clocked_plies(record, games.select("row", "is_white", "date", "speed", player="opponent"))
    speed = find_main_speed(plies)
    moves = plies.filter(pl.col("speed").eq_missing(speed)).pivot(
        "own", index=["row", "date", "player", "move"], values="left"
    )
    moves = moves.rename({"true": _SIDE_LABELS[0], "false": _SIDE_LABELS[1]}, strict=False).drop_nulls(
        pl.selectors.float()
    )
    rows_by_move = {move: move_rows for move in _MOVE_NUMBERS if len(move_rows := moves.filter(move=move)) >= MIN_GAMES}
    if not rows_by_move or not set(_SIDE_LABELS) <= set(moves.columns):
        raise TooFewGamesError(f"it takes {MIN_GAMES} games with both clocks up to move {_MOVE_NUMBERS[0]}")
    rows = [
        (
            label,
            move,
            len(move_rows),
            *vars(bootstrap_mean(move_rows[label].to_numpy(), choose_clusters(move_rows))).values(),
        )
        for label in _SIDE_LABELS
        for move, move_rows in rows_by_move.items()
    ]
    table = pl.DataFrame(rows, ["who", "move", "games", "left", "low", "high"], orient="row")
    move = max(move for move in rows_by_move if move <= _SUMMARY_MOVE_NUMBER)
    summary_rows = rows_by_move[move]
    difference = bootstrap_mean(
        (summary_rows[_SIDE_LABELS[0]] - summary_rows[_SIDE_LABELS[1]]).to_numpy(), choose_clusters(summary_rows)
    )
    player_fraction, opponent_fraction = table.filter(move=move)["left"]
    text = (
        f"After {move} moves{f' of {speed}' if speed else ''} you have "
        f"{player_fraction:.0%} of your starting time left, and "
        f"your opponents {opponent_fraction:.0%}: a difference of {format_estimate(difference, '+.1%')}."
    )
    trailing_games = summary_rows.filter(pl.col(_SIDE_LABELS[0]) < pl.col(_SIDE_LABELS[1])).select(
        "row", group=pl.lit(f"Behind on time at move {move}")
    )
    return Finding("clock", "measured", text, difference, table, record.list_games(trailing_games))


def measure_time_trouble(record: PlayerRecord) -> Finding:
    """Measure the score in `record` after one side first runs short of time, against the position's expected score.

    The table has a row for each side's time trouble: group, games, share, score, expected, surplus, low and high.
    """
    model, pre_game_rows = record.live_inputs
    plies = _build_clocked_plies(record, pre_game_rows.select("row", "is_white"))
    low_time_plies = plies.filter(pl.col("left") < TIME_TROUBLE_FRACTION, pl.col("ply") < pl.col("plies"))
    first_low_plies = low_time_plies.unique("row", keep="first", maintain_order=True).select("row", "ply", "own")
    player_first_count = int(first_low_plies["own"].sum())
    if player_first_count < MIN_GAMES:
        raise TooFewGamesError(
            f"you were the first to run short of time in only {player_first_count} games with clocks"
        )
    games = pre_game_rows.join(first_low_plies, on="row", maintain_order="left")
    games = games.hstack(record.games.table.fetch_rows(games["row"], (*POSITION_BATCH_COLUMNS, "date")).drop("row"))
    batch = build_position_batch(games, lambda game, ply, _: ply == games["ply"].to_numpy()[game])
    nan_values = np.full_like(batch.clock_seconds, np.nan)
    white_scores = (
        model.predictor.predict_probabilities(
            games, batch._replace(clock_seconds=nan_values, last_drop_seconds=nan_values, mean_drop_seconds=nan_values)
        )
        @ POINTS
    )
    games = games.with_columns(
        expected=np.where(games["is_white"].to_numpy(), white_scores, 1 - white_scores),
        group=pl.when("own").then(pl.lit("You run short first")).otherwise(pl.lit("They run short first")),
    )
    sides = [side_games for is_player in (True, False) if len(side_games := games.filter(own=is_player)) >= MIN_GAMES]
    table = pl.DataFrame([_summarize_time_trouble(side_games, plies["row"].n_unique()) for side_games in sides])
    cost = Estimate(*table.select("surplus", "low", "high").row(0))
    text = (
        f"You are the first to fall under a tenth of your time in {table['share'][0]:.0%} of games, and then score "
        f"{format_score_difference(cost)} than the position promised."
    )
    return Finding(
        "time-trouble", "measured", text, cost, table, record.list_games(games.join(table, on="group", how="semi"))
    )


def _summarize_time_trouble(games: pl.DataFrame, clocked_game_count: int) -> dict[str, object]:
    """Return the table row for the time trouble `games` of one side, out of `clocked_game_count` games."""
    mean_residual = bootstrap_mean(
        GAMES_PER_UNIT * (games["score"] - games["expected"]).to_numpy(),
        choose_clusters(games.select("date", player="opponent")),
    )
    counts = {"group": games["group"][0], "games": len(games), "share": len(games) / clocked_game_count}
    means = {name: games[name].mean() for name in ("score", "expected")}
    return counts | means | {"surplus": mean_residual.value, "low": mean_residual.low, "high": mean_residual.high}


def _build_clocked_plies(record: PlayerRecord, games: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each ply of `games` in `record` that has a clock time.

    It has the game's columns, plies, ply, move, own (whether the player moved) and left (a fraction of the base time).
    Games with a berserk, and games in which Black moved first, are excluded.
    """
    games = games.hstack(record.games.table.fetch_rows(games["row"], (*CLOCK_COLUMNS, "fen")).drop("row"))
    white_first = pl.col("fen").str.contains(" w ", literal=True).fill_null(True)
    games = games.filter(pl.col("clocks").is_not_null(), pl.col("base_seconds") > 0, white_first)
    clocks = read_clocks(games)
    ply_counts = games["plies"].to_numpy()
    no_berserk_mask = np.asarray(~clocks.berserk.any(axis=1))
    usable_count = int(no_berserk_mask.sum())
    if usable_count < MIN_GAMES:
        advice = ". On Lichess, tick “clock comments” when you export" if not usable_count else ""
        raise TooFewGamesError(f"it takes {MIN_GAMES} games with clocks, and there are {usable_count}{advice}")
    game: IntArray = np.repeat(np.arange(len(games)), ply_counts)
    plies = games.drop("clocks", "site", "fen", "tags")[game].with_columns(
        ply=pl.int_range(1, pl.len() + 1).over("row"),
        left=pl.Series(clocks.remaining_seconds, nan_to_null=True) / pl.col("base_seconds"),
    )
    plies = plies.filter(no_berserk_mask[game]).drop_nulls("left")
    return plies.with_columns(move=(pl.col("ply") + 1) // 2, own=(pl.col("ply") % 2 == 1) == pl.col("is_white"))

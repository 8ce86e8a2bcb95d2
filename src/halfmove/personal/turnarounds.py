"""A player's largest comebacks and collapses, by the live model's win probabilities."""

import numpy as np
import polars as pl

from halfmove.analysis.verification import Verifier, truncate_games
from halfmove.board.lines import compute_positions_after, extract_main_lines, format_fens
from halfmove.board.position import TURN_FIELD
from halfmove.formats.schema import SIDES
from halfmove.live.advantages import MIN_ADVANTAGE_CP
from halfmove.live.scoring import find_minimum_win_probabilities, has_evals, predict_positions
from halfmove.personal.finding import MIN_GAMES, Finding
from halfmove.personal.record import PlayerRecord
from halfmove.position.judgement import to_win_percent
from halfmove.render.phrases import format_estimate
from halfmove.runtime.errors import TooFewGamesError
from halfmove.stats.bootstrap import bootstrap_proportion, choose_clusters

LOST_POSITION_PROBABILITY = 0.1  # a position counts as lost below this win probability
# the first is for each kind; the second counts the latest games
MAX_SHOWN_TURNAROUNDS = 4
MAX_TURNAROUND_GAMES = 500
_MAX_CANDIDATES = 4 * MAX_SHOWN_TURNAROUNDS


def find_turnarounds(record: PlayerRecord, verifier: Verifier) -> Finding:
    """Measure how often each side in `record` wins from a lost position, and list the most extreme games.

    The table has group, kind, colour, ply, fen and chance: the winner's lowest win probability, at that ply. A game is
    listed only if `verifier` confirms that its winner stood worse.
    """
    model, pre_game_rows = record.live_inputs
    predictions = predict_positions(model, record.games, pre_game_rows.tail(MAX_TURNAROUND_GAMES), None)
    minima = find_minimum_win_probabilities(predictions)
    minima = minima.join(pre_game_rows.select("row", "is_white", player="opponent"), on="row", maintain_order="left")
    sides = [
        minima.filter(colour=colour, is_white=(colour == "white") == is_player)
        for is_player in (True, False)
        for colour in ("white", "black")
    ]
    player_minima = pl.concat(sides[:2])
    opponent_minima = pl.concat(sides[2:])
    lost_positions = [
        side_rows.filter(pl.col("chance") < LOST_POSITION_PROBABILITY) for side_rows in (player_minima, opponent_minima)
    ]
    if min(map(len, lost_positions)) < MIN_GAMES:
        raise TooFewGamesError(f"it takes {MIN_GAMES} games that looked lost for you, and as many for your opponents")
    comeback_rate, collapse_rate = (
        bootstrap_proportion(side_rows["won"].to_numpy(), choose_clusters(side_rows.select("date", "player")))
        for side_rows in lost_positions
    )
    text = (
        f"You win {format_estimate(comeback_rate, '.1%')} of the games in which your chance of winning falls under "
        f"{LOST_POSITION_PROBABILITY:.0%}. Your opponents win {format_estimate(collapse_rate, '.1%')} of theirs. "
        + model.judged_by(has_evals(predictions))
    )
    top_games = pl.concat(
        _confirm_turnarounds(record, side_rows, verifier).with_columns(kind=pl.lit(kind))
        for kind, side_rows in zip(("comeback", "collapse"), lost_positions, strict=True)
    ).with_columns(
        group=pl.format("{} {}", pl.col("kind").str.to_titlecase(), pl.int_range(1, pl.len() + 1).over("kind"))
    )
    lines = extract_main_lines(record.games.table.fetch_rows(top_games["row"], ("moves", "fen")))
    table = top_games.select(
        pl.col("group", "kind"),
        colour=pl.when("is_white").then(pl.lit("white")).otherwise(pl.lit("black")),
        ply="ply",
        fen=format_fens(compute_positions_after(lines)[lines.offsets[:-1] + top_games["ply"].to_numpy() - 1]),
        chance="chance",
    )
    return Finding("turnarounds", "measured", text, comeback_rate, table, record.list_games(top_games))


def _confirm_turnarounds(record: PlayerRecord, minima: pl.DataFrame, verifier: Verifier) -> pl.DataFrame:
    """Return the least likely wins in `minima` of `record` where `verifier` gives the loser MIN_ADVANTAGE_CP."""
    wins = minima.filter("won").sort("chance", "row").head(_MAX_CANDIDATES)
    games = record.games.table.fetch_rows(wins["row"], ("moves", "fen"))
    confirmed_wins = [wins.clear()]
    for batch in wins.with_row_index("game").iter_slices(MAX_SHOWN_TURNAROUNDS):
        truncated_games = truncate_games(games, batch["game"], batch["ply"])
        mover_percents = verifier.evaluate_positions(truncated_games, verifier.searcher.node_limits[-1])
        movers = pl.Series([SIDES[game.positions[-1, TURN_FIELD]] for game in truncated_games])
        loser_percents = np.where(movers == batch["colour"], 100 - mover_percents, mover_percents)
        confirmed_wins.append(batch.drop("game").filter(loser_percents >= to_win_percent(np.array(MIN_ADVANTAGE_CP))))
        if sum(map(len, confirmed_wins)) >= MAX_SHOWN_TURNAROUNDS:
            break
    return pl.concat(confirmed_wins).head(MAX_SHOWN_TURNAROUNDS)

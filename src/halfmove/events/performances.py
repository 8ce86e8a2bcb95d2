"""Performance ratings and rating changes by FIDE's rules."""

import polars as pl

from halfmove.events.pairings import PLAYED
from halfmove.events.schedule import Schedule
from halfmove.rating import fide

MIN_PERFORMANCE_GAMES = 3


def compute_rating_results(schedule: Schedule) -> pl.DataFrame:
    """Return entrant, performance and rating_change, from the games of `schedule` against rated opponents.

    `performance` is null with fewer than MIN_PERFORMANCE_GAMES such games. `rating_change` is null for an unrated
    entrant.
    """
    ratings = schedule.ratings
    # A stored speed follows Lichess's limits, by which 25+10 is classical. FIDE counts it as rapid.
    is_fast = pl.coalesce(
        ~pl.col("is_fide_classical"), pl.col("speed").is_in(["ultrabullet", "bullet", "blitz", "rapid"])
    )
    is_classical = schedule.games.select(is_fast.fill_null(False).mean() <= 0.5).item() is not False
    sides = schedule.sides.filter(kind=PLAYED)
    sides = sides.with_columns(own=ratings.gather(sides["player"]), other=ratings.gather(sides["opponent"]))
    sides = sides.drop_nulls("other")
    rule_arguments = sides["own"].fill_null(0).to_numpy(), sides["other"].to_numpy(), is_classical, schedule.first_date
    sides = sides.with_columns(
        is_rated=fide.is_rated(*rule_arguments), expected=fide.compute_expected_score(*rule_arguments)
    )
    totals = sides.group_by(entrant="player").agg(
        pl.first("own"),
        pl.mean("other", "score"),
        game_count=pl.len(),
        rated_count=pl.sum("is_rated"),
        surplus=((pl.col("score") - pl.col("expected")) * pl.col("is_rated")).sum(),
    )
    k_factors = fide.cap_k(fide.get_default_k(totals["own"].to_numpy()), totals["rated_count"].to_numpy())
    performances = pl.Series(fide.compute_performance(totals["other"].to_numpy(), totals["score"].to_numpy())).cast(
        pl.Int32
    )
    return totals.select(
        "entrant",
        performance=pl.when(pl.col("game_count") >= MIN_PERFORMANCE_GAMES).then(performances),
        rating_change=pl.when(pl.col("own").is_not_null()).then((pl.col("surplus") * pl.Series(k_factors)).round(1)),
    )

"""The Armageddon games and final play-offs of a round robin, Swiss or match, which are not pairings of their own."""

import polars as pl

from halfmove.events.pairings import BYE, GAME_ORDER, PAIR, get_score_difference
from halfmove.formats.schema import SIDES

_MEETING_KEYS = "round", *PAIR


def split_playoffs(pairings: pl.DataFrame, stated_rounds: int | None) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return the regular pairings and the play-off games among `pairings`, in an event of `stated_rounds`.

    A play-off game that decides a drawn pairing has that pairing's round. One that follows the event has a null round.
    """
    byes = pairings.filter(kind=BYE)
    games = pairings.filter(pl.col("kind") != BYE).sort(GAME_ORDER)
    regular, playoffs = _split_marked_games(games)
    if playoffs.is_empty():
        regular, playoffs = _split_extra_games(games)
    is_final = _find_final_playoff(regular, stated_rounds)
    playoffs = pl.concat([playoffs, regular.filter(is_final).with_columns(round=pl.lit(None, pl.Int32))])
    regular = pl.concat([regular.filter(~is_final), byes]).sort("round", "row")
    # Armageddon games may have had round numbers of their own.
    freed_rounds = games["round"].filter(~games["round"].is_in(regular["round"].implode())).unique().sort()
    renumbered = (pl.col("round") - pl.lit(freed_rounds).search_sorted(pl.col("round"))).cast(pl.Int32)
    if freed_rounds.is_empty():
        return regular, playoffs
    return regular.with_columns(round=renumbered), playoffs.with_columns(round=renumbered)


def _split_marked_games(games: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Split `games` into regular games and those named as play-offs or much faster than the first round's.

    Fast games stay regular unless each decides a drawn pairing or follows the event, as some events mix speeds.
    """
    first_seconds = pl.col("duration_seconds").filter(pl.col("round") == pl.min("round")).max()
    is_fast = (pl.col("duration_seconds") <= 0.7 * first_seconds).fill_null(False)
    for is_marked, is_certain in (is_fast | pl.col("is_named_playoff"), False), (pl.col("is_named_playoff"), True):
        regular = games.filter(~is_marked)
        marked = games.filter(is_marked).with_columns(*PAIR)
        if marked.is_empty():
            break
        draws = regular.group_by(_MEETING_KEYS).agg(pl.max("date"), lead=get_score_difference().sum()).filter(lead=0)
        candidates = marked.join(draws, ["first", "second"], suffix="_drawn").filter(
            (pl.col("round") - pl.col("round_drawn")).is_in([0, 1]),
            (pl.col("date") == pl.col("date_drawn")).fill_null(True),
        )
        draw_playoffs = candidates.group_by("row").agg(pl.max("round_drawn"))
        marked = marked.join(draw_playoffs, "row", "left", maintain_order="left")
        last_round = regular["round"].max()
        decides_draws = (marked["round_drawn"] < last_round).any() and len(draw_playoffs) > len(draws) / 2
        if not decides_draws:  # so these games follow the event, unless it has had only one round
            marked = marked.with_columns(round_drawn=pl.when(last_round == games["round"].min()).then("round_drawn"))
        final = marked.filter(pl.col("round_drawn").is_null())
        is_small = _count_players(final) <= max(2, _count_players(games) // 2) < _count_players(games)
        if is_certain or final.is_empty() or (is_small and (final["round"] >= last_round).all()):
            return regular, marked.with_columns(round="round_drawn").select(games.columns)
    return games, games.clear()


def _split_extra_games(games: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Split off the `games` by which a pairing exceeds the shortest, if only drawn pairings have any."""
    numbered = games.with_columns(index=pl.int_range(pl.len()).over(_MEETING_KEYS), length=pl.len().over(_MEETING_KEYS))
    numbered = numbered.with_columns(is_extra=pl.col("index") >= pl.min("length"))
    is_level = get_score_difference().filter(~pl.col("is_extra")).sum().over(_MEETING_KEYS) == 0
    if _count_players(games) == 2 or not numbered.select(is_level.filter("is_extra").all()).item():
        return games, games.clear()
    return games.filter(~numbered["is_extra"]), games.filter(numbered["is_extra"])


def _find_final_playoff(games: pl.DataFrame, stated_rounds: int | None) -> pl.Series:
    """Return a mask of the `games` that a few players played after the last full round, or after `stated_rounds`."""
    no_games = pl.repeat(False, len(games), eager=True)
    player_count = _count_players(games)
    if player_count == 2:
        is_late = no_games if stated_rounds is None else games["round"] > stated_rounds
        is_level = not is_late.all() and games.filter(~is_late).select(get_score_difference().sum()).item() == 0
        return is_late if is_level and games["date"].filter(is_late).n_unique() == 1 else no_games
    sides = games.with_row_index("index").unpivot(list(SIDES), index=["index", "round"]).sort("index")
    sizes = sides.group_by("round").agg(size=pl.n_unique("value"))
    last_full_round = sizes.filter(pl.col("size") > pl.max("size") / 2)["round"].max()
    is_late = games["round"] > last_full_round
    repeats = sides.filter(~pl.struct("round", "value").is_first_distinct())
    if games["round"].min() != last_full_round and (repeats["round"] >= last_full_round).all():
        is_late = is_late.scatter(
            repeats["index"].unique().sort(), True
        )  # numbered as further boards of the last round
    late_pairs = games.filter(is_late).select(PAIR)
    new_pairs = late_pairs.join(games.filter(~is_late).select(PAIR), ["first", "second"], "anti")
    is_proven = (
        late_pairs.is_duplicated().any()
        or (
            len(late_pairs) > 1 and new_pairs.is_empty() and _count_players(games.filter(is_late)) < 2 * len(late_pairs)
        )
        or stated_rounds == last_full_round
    )
    return is_late if is_proven and _count_players(games.filter(is_late)) <= player_count / 2 else no_games


def _count_players(games: pl.DataFrame) -> int:
    """Return the number of distinct players in `games`."""
    return pl.concat(games.select(SIDES)).n_unique()

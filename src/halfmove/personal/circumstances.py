"""A player's score against expectation, grouped by what was known when each game began."""

import datetime
from collections.abc import Callable, Sequence

import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.openings import fetch_opening_families
from halfmove.personal.contrasts import build_contrast_finding, compute_contrasts
from halfmove.personal.expectation import compute_curve_errors, compute_expected_scores
from halfmove.personal.finding import MIN_GAMES, Finding
from halfmove.personal.record import PlayerRecord, filter_main_account
from halfmove.runtime.errors import TooFewGamesError

MAX_GROUPS = 8  # of each colour's openings, and of time controls
RECENT_PERIOD = datetime.timedelta(days=30)
_OTHER_GAMES_PHRASE = "in your other games"
_RATING_GAP_LABELS = ("150+ higher", "50–149 higher", "within 50", "50–149 lower", "150+ lower")
_SESSION_POSITION_LABELS = ("1st", "2nd–3rd", "4th–6th", "7th–12th", "13th on")
_HOURS_PER_GROUP = 4


def compare_by_colour(record: PlayerRecord) -> Finding:
    """Compare the results of `record` as White and as Black, beyond White's typical advantage."""
    groups = pl.when("is_white").then(pl.lit("White")).otherwise(pl.lit("Black"))
    phrases = ("with White", "with Black, beyond White’s usual edge")
    return _compare_groups(record, "colour", groups, lambda _: phrases, ("White", "Black"), use_default_curve=True)


def compare_by_opening(record: PlayerRecord) -> Finding:
    """Compare each colour's most common openings in `record` with that colour's other games."""
    standard_games = record.rated_games.filter(~pl.col("chess960"))
    named_games = standard_games.with_columns(
        opening=fetch_opening_families(record.games, standard_games["row"])
    ).drop_nulls("opening")
    if len(named_games) < MIN_GAMES:
        raise TooFewGamesError(f"it takes {MIN_GAMES} rated games with moves or the name of an opening")
    tables = []
    members = []
    for side in SIDES:
        games = named_games.filter(is_white=side == "white")
        labelled_games = games.select("row", group=pl.format("{} as {}", "opening", pl.lit(side.title())))
        members.append(_order_by_group(labelled_games, _find_most_common(labelled_games["group"])))
        tables.append(compute_contrasts(games, members[-1]))
    table = pl.concat(tables)

    def format_phrases(group: str) -> tuple[str, str]:
        return f"in {group}", f"{_OTHER_GAMES_PHRASE} as {group.rpartition(' ')[2]}"

    return build_contrast_finding(
        "opening", table, _list_tested_games(record, pl.concat(members), table), format_phrases, len(table)
    )


def compare_by_time_control(record: PlayerRecord) -> Finding:
    """Compare each of the most common time controls in `record` with the other games."""
    minutes = (pl.col("base_seconds") / 60).round(2).cast(pl.String).str.strip_suffix(".0")
    seconds = pl.col("increment_seconds").fill_null(0).round(2).cast(pl.String).str.strip_suffix(".0")
    groups = record.rated_games.select(pl.format("{}+{}", minutes, seconds)).to_series()
    if groups.drop_nulls().n_unique() < 2:
        raise TooFewGamesError("it takes rated games at two time controls")
    return _compare_groups(
        record,
        "time-control",
        pl.lit(groups),
        lambda group: (f"at {group}", _OTHER_GAMES_PHRASE),
        _find_most_common(groups),
    )


def compare_by_rating_gap(record: PlayerRecord) -> Finding:
    """Compare the results of `record` against stronger, equal and weaker opponents."""

    def format_phrases(group: str) -> tuple[str, str]:
        return f"against opponents rated {group}", "against the rest"

    groups = _assign_bins(pl.col("gap"), (-149, -49, 50, 150), _RATING_GAP_LABELS)
    return _compare_groups(record, "opponents", groups, format_phrases, _RATING_GAP_LABELS, use_default_curve=True)


def compare_by_hour(record: PlayerRecord, timezone: str) -> Finding:
    """Compare the results of `record` by the time of day in `timezone`."""
    if not record.rated_games["timed"].any():
        raise TooFewGamesError("these games do not say at what time they began")
    names = [f"{start:02}:00–{start + _HOURS_PER_GROUP:02}:00" for start in range(0, 24, _HOURS_PER_GROUP)]
    hours = pl.when("timed").then(pl.col("time").dt.convert_time_zone(timezone).dt.hour())
    groups = _assign_bins(hours, range(_HOURS_PER_GROUP, 24, _HOURS_PER_GROUP), names)
    return _compare_groups(record, "hour", groups, lambda group: (f"at {group} {timezone}", "at other hours"), names)


def compare_by_session_position(record: PlayerRecord) -> Finding:
    """Compare the results of `record` by each game's position in its session."""

    def format_phrases(group: str) -> tuple[str, str]:
        return f"in the {group.replace(' on', ' or a later')} game of a session", _OTHER_GAMES_PHRASE

    _check_sessions(record)
    return _compare_groups(
        record,
        "in-a-row",
        _assign_bins(pl.col("in_a_row"), (2, 4, 7, 13), _SESSION_POSITION_LABELS),
        format_phrases,
        _SESSION_POSITION_LABELS,
    )


def compare_by_previous_result(record: PlayerRecord) -> Finding:
    """Compare the results of `record` after a loss and after a win in the same session."""
    _check_sessions(record)
    names = ("After a loss", "After a win")
    groups = pl.col("last_score").replace_strict(dict(zip((0.0, 1.0), names, strict=True)), default=None)
    return _compare_groups(record, "tilt", groups, lambda _: ("right after a loss", "right after a win"), names)


def compare_by_other_speed_trend(record: PlayerRecord) -> Finding:
    """Compare results at the main speed of `record` by whether the rating at the second speed had recently risen.

    The trend is used instead of the level, because two random walks show spurious correlation over any period.
    """
    rated_games = filter_main_account(record.rated_games.filter(~pl.col("chess960"), pl.col("time").is_not_null()))
    played_games = record.played_games.filter(~pl.col("chess960"), pl.col("rated").fill_null(True))
    played_games = played_games.join(rated_games, on="account", how="semi", maintain_order="left").drop_nulls(
        ["time", "rating_after"]
    )
    speeds = _find_most_common(rated_games["speed"].cast(pl.String))[:1]
    speeds += [speed for speed in _find_most_common(played_games["speed"].cast(pl.String)) if speed not in speeds][:1]
    if len(speeds) < 2:
        raise TooFewGamesError("it takes dated, rated games at two speeds")
    primary_speed, secondary_speed = speeds
    ratings = played_games.filter(~pl.col("provisional"), speed=secondary_speed).select("time", "rating_after")
    games = rated_games.filter(speed=primary_speed).select("row", "time", earlier=pl.col("time") - RECENT_PERIOD)
    latest_ratings, earlier_ratings = (
        games.join_asof(ratings, left_on=time_column, right_on="time", allow_exact_matches=False)["rating_after"]
        for time_column in ("time", "earlier")
    )
    names = (f"{secondary_speed.capitalize()} has risen", f"{secondary_speed.capitalize()} has fallen")
    trends = games.select(
        "row", group=(latest_ratings - earlier_ratings).sign().replace_strict({1: names[0], -1: names[1]}, default=None)
    )
    if trends["group"].count() < 2 * MIN_GAMES:
        raise TooFewGamesError(
            f"it takes {2 * MIN_GAMES} {primary_speed} games within {RECENT_PERIOD.days} days "
            f"after {secondary_speed} games, and there are "
            f"{trends['group'].count()}"
        )
    groups = record.rated_games.select("row").join(trends, on="row", how="left", maintain_order="left")["group"]
    phrases = (
        f"at {primary_speed} when your {secondary_speed} rating has risen in the last {RECENT_PERIOD.days} days",
        "when it has fallen",
    )
    return _compare_groups(record, "other-speed", pl.lit(groups), lambda _: phrases, names)


def _compare_groups(
    record: PlayerRecord,
    topic: str,
    groups: pl.Expr,
    format_phrases: Callable[[str], tuple[str, str]],
    names: Sequence[str],
    use_default_curve: bool = False,
) -> Finding:
    """Return the finding `topic` on the rated games of `record` for which `groups` is not null.

    `names` orders the groups, and `format_phrases` describes a group and its complement. Pass `use_default_curve` for
    an effect that the player's fitted curve would absorb.
    """
    games = record.rated_games.with_columns(group=groups)
    shared_errors = None
    if use_default_curve:
        games = games.with_columns(expected=compute_expected_scores(record.schedule, record.baseline_curve))
        shared_errors = compute_curve_errors(record.schedule, record.baseline_curve)[
            games["group"].is_not_null().to_numpy()
        ]
    games = games.drop_nulls("group")
    members = _order_by_group(games.select("group", "row"), names)
    table = compute_contrasts(games, members, shared_errors)
    test_count = 1 if games["group"].n_unique() == 2 else len(table)
    return build_contrast_finding(topic, table, _list_tested_games(record, members, table), format_phrases, test_count)


def _check_sessions(record: PlayerRecord) -> None:
    """Raise TooFewGamesError if the order of the games of `record` within sessions is unknown."""
    if not record.rated_games["in_a_row"].count():
        raise TooFewGamesError("these games have neither starting times nor rounds")


def _list_tested_games(record: PlayerRecord, members: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """List the games of `record` in `members` whose group has a row in `table`."""
    return record.list_games(members.join(table, on="group", how="semi"))


def _order_by_group(members: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Return the rows of `members` whose group is in `names`, in the order of `names`."""
    return pl.DataFrame({"group": names}, {"group": pl.String}).join(members, on="group", maintain_order="left")


def _find_most_common(groups: pl.Series) -> list[str]:
    """Return the MAX_GROUPS most common values of `groups`, most common first."""
    counts = groups.drop_nulls().rename("group").value_counts().sort("count", "group", descending=[True, False])
    return counts["group"].head(MAX_GROUPS).to_list()


def _assign_bins(values: pl.Expr, lower_bounds: Sequence[int], names: Sequence[str]) -> pl.Expr:
    """Label each of `values` with one of `names`. `lower_bounds` has the start of every bin but the first."""
    bin_index = pl.sum_horizontal([values >= lower_bound for lower_bound in lower_bounds], ignore_nulls=False)
    return bin_index.replace_strict(dict(enumerate(names)), default=None)

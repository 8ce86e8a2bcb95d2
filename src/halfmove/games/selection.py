"""The options that select games, validated once and combined into one filter."""

import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from halfmove.formats.batches import ReadOptions
from halfmove.formats.schema import GAME, SPEEDS
from halfmove.games.identity import Identities
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options

_OPTION_CHOICES = {"ratings_are": ("pre", "post"), "engine_evals": ("mover", "white"), "date_order": ("dmy", "mdy")}


@dataclass(frozen=True)
class Selection:
    """Validated selection options. The field names are saved in a store's manifest, so they must not change."""

    since: datetime.date | None = None
    until: datetime.date | None = None
    speeds: tuple[str, ...] = ()
    players: tuple[str, ...] = ()
    event: str | None = None
    min_rating: int | None = None
    max_rating: int | None = None
    sample_players: float | None = None
    same_person: tuple[tuple[str, ...], ...] = ()

    def build_filter(self, get_identities: Callable[[], Identities]) -> pl.Expr:
        """Return an expression that is true for a selected game. A game with a null in a tested column fails.

        `get_identities` is called only for a selection by player, since it scans all names.
        """
        ratings = pl.col("white_elo", "black_elo")
        conditions = []
        if self.since:
            conditions.append(pl.col("date") >= self.since)
        if self.until:
            conditions.append(pl.col("date") < self.until)
        if self.speeds:
            conditions.append(pl.col("speed").is_in(self.speeds))
        if self.players:
            conditions.append(
                get_identities().has_any_player(
                    [player for name in self.players for player in get_identities().find_matches(name)]
                )
            )
        if self.event:
            conditions.append(pl.col("event").str.to_lowercase().str.contains(self.event.lower(), literal=True))
        if self.min_rating is not None:
            conditions.append(pl.all_horizontal(ratings.cast(pl.Int64) >= self.min_rating))
        if self.max_rating is not None:
            conditions.append(pl.all_horizontal(ratings.cast(pl.Int64) <= self.max_rating))
        if self.sample_players is not None:
            conditions.append(get_identities().has_any_player(get_identities().sample_players(self.sample_players)))
        return pl.all_horizontal(conditions).fill_null(False) if conditions else pl.lit(True)


SELECT_ALL = Selection()


def parse_selection(options: Options) -> Selection:
    """Validate all `options`, including those for reading, and return the selection that they describe."""
    unknown = options.keys() - Options.__optional_keys__
    if unknown:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    for name, choices in _OPTION_CHOICES.items():
        if options.get(name) not in (None, *choices):
            raise HalfmoveError(f"`{name}` cannot be {options.get(name)!r}. Choose {' or '.join(choices)}.")
    since = parse_date(options.get("since"))
    until = parse_date(options.get("until"))
    min_rating = options.get("min_rating")
    max_rating = options.get("max_rating")
    share = options.get("sample_players")
    speeds = tuple(part.strip().lower() for speed in _to_tuple(options.get("speed")) for part in speed.split(","))
    if since and until and since >= until:
        raise HalfmoveError(f"No day is from {since} and before {until}. The `until` day itself is left out.")
    unknown = set(speeds) - set(SPEEDS)
    if unknown:
        raise HalfmoveError(f"There is no speed {min(unknown)!r}. Choose from {', '.join(SPEEDS)}.")
    if min_rating is not None and max_rating is not None and min_rating > max_rating:
        raise HalfmoveError(f"No rating is at least {min_rating} and at most {max_rating}. Swap the bounds.")
    if share is not None and not 0 < share <= 1:
        raise HalfmoveError(f"`sample_players` is a share above 0 and at most 1, got {share:g}. Give one such as 0.05.")
    limit = options.get("limit")
    if limit is not None and limit < 1:
        raise HalfmoveError(f"`limit` must be at least 1, got {limit}. Give a number of games, such as 100000.")
    players = _to_tuple(options.get("player"))
    name_groups = _parse_name_groups(options.get("same_person") or ())
    return Selection(since, until, speeds, players, options.get("event"), min_rating, max_rating, share, name_groups)


def parse_read_options(options: Options, headers_only: bool = False) -> ReadOptions:
    """Return the reader's settings from `options`. With `headers_only`, moves are skipped."""
    columns = dict(options.get("columns") or {})
    return ReadOptions(headers_only, options.get("engine_evals") or "mover", columns, options.get("date_order"))


def parse_date(value: str | datetime.date | None) -> datetime.date | None:
    """Parse `value` as a date such as 2023-02-01. A month or a year means its first day, and None stays None."""
    if value is None or isinstance(value, datetime.date):
        return value.date() if isinstance(value, datetime.datetime) else value
    match = re.fullmatch(r"(\d{4})(?:[-./](\d\d?))?(?:[-./](\d\d?))?", str(value).strip())
    if match:
        try:
            return datetime.date(*(int(part or 1) for part in match.groups()))
        except ValueError:
            pass
    raise HalfmoveError(f"{value!r} is not a date. Write it as 2023-02-01, 2023-02 or 2023.")


def _parse_name_groups(same_person: Sequence[str] | Sequence[Sequence[str]]) -> tuple[tuple[str, ...], ...]:
    """Return `same_person` as groups of at least two names. A flat list of names is one group."""
    groups = [_to_tuple(entry) for entry in same_person]
    if same_person and all(isinstance(entry, str) for entry in same_person):
        groups = [(same_person,) if isinstance(same_person, str) else sum(groups, ())]
    if any(len(group) < 2 for group in groups):
        raise HalfmoveError('same_person takes two or more names for each person, as in [["old", "new"]].')
    return tuple(groups)


def _to_tuple(values: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return `values`, which is a string, a sequence of strings or None, as a tuple."""
    return (values,) if isinstance(values, str) else tuple(values or ())


def parse_where(where: pl.Expr | str | None) -> pl.Expr | None:
    """Return `where` as an expression. A string is parsed as SQL, as in "white_elo > 2000 AND plies < 40"."""
    if where is None or isinstance(where, pl.Expr):
        return where
    try:
        return pl.sql_expr(where)
    except (pl.exceptions.PolarsError, TypeError) as error:
        raise HalfmoveError(f'{str(where)[:80]!r} is no condition. Write one such as "white_elo > 2000".') from error


def apply_where(games: pl.LazyFrame, where: pl.Expr) -> tuple[pl.Series, pl.Series]:
    """Return the `row` of each of `games`, and whether it satisfies `where`.

    The mask may contain nulls. A condition that fails or is not Boolean raises HalfmoveError.
    """
    unknown = set(where.meta.root_names()) - set(GAME)
    if unknown:
        raise HalfmoveError(f"The games have no column {min(unknown)!r} for `where`. They have {', '.join(GAME)}.")
    try:
        rows, mask = games.select("row", passed=where).collect()
    except pl.exceptions.PolarsError as error:
        raise HalfmoveError(f"`where` cannot be worked out: {str(error).splitlines()[0]}. Correct it.") from error
    if mask.dtype != pl.Boolean:
        raise HalfmoveError(f'`where` gives {mask.dtype}, not true or false. Compare it, as in "white_elo > 2000".')
    return rows, mask

"""Grouped means and shares, with intervals clustered by player."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from halfmove.formats.schema import SIDES
from halfmove.games.frames import to_polars
from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, View
from halfmove.render.charts import Field
from halfmove.render.phrases import format_estimate
from halfmove.render.result import Result, build_view
from halfmove.render.tables import Header, Table
from halfmove.runtime.errors import HalfmoveError, TooFewGamesError
from halfmove.runtime.options import ArrowStream
from halfmove.runtime.text import format_count
from halfmove.stats.bootstrap import MIN_CLUSTERS, compute_small_sample_factor
from halfmove.stats.intervals import Z95, Estimate, compute_wilson_interval

type Key = str | pl.Expr
# a number with more values is cut into about so many bands
_MAX_DISTINCT_VALUES = 40
_TARGET_BAND_COUNT = 12
_MAX_TABLE_ROWS = 60
_MAX_SERIES = 8
_MIN_PLOTTED_GROUP_SIZE = 10
# clusters are merged at random into so many, which leaves them independent and bounds the memory
_BUCKET_COUNTS = 1000, 200
_CLUSTER_COLUMNS = "_first", "_second"
_SUMS = pl.col("_rows", "_total", "_squares").sum()


@dataclass(frozen=True)
class Rates(Result):
    """A mean or share for each group, with 95% intervals.

    Attributes:
        of: The name of the averaged column or expression.
        by: The names of the grouping keys.
        is_share: Whether the value is a share of true rows, from 0 to 1, and not a mean.
        overall: The value over all rows, with its interval.
        rows: The number of rows that have a value.
        clustered_by: The columns by which standard errors are clustered, or "row".
        bands: The band width of each key that was binned. A band is named by its lower edge.
        frame: A row for each group: its keys, `rows`, `value`, and the interval from `low` to `high`.
    """

    of: str
    by: tuple[str, ...]
    is_share: bool
    overall: Estimate
    rows: int
    clustered_by: str
    bands: dict[str, float]  # the width, for each key that was cut into bands. A band is named by its start
    frame: pl.DataFrame


def rate(frame: pl.DataFrame | pl.LazyFrame | ArrowStream, of: Key, by: Key | Sequence[Key] = ()) -> Rates:
    """Compute the mean of a column or expression, or the share of rows where it is true, in each group.

    Standard errors are clustered by `player` and by `game`, or else by `white` and by `black`, and the larger is used.

    Args:
        frame: A table, such as one from `positions`, `sides` or `load`.
        of: A numeric or boolean column name or expression. Rows where it is null are excluded.
        by: The grouping columns or expressions. A numeric key with over 40 distinct values is binned.

    Returns:
        The value of each group and of all rows, with 95% intervals.

    Raises:
        HalfmoveError: A column is missing, `of` is neither numeric nor boolean, or no row has a value.

    Example:
        >>> rates = halfmove.rate(games, pl.col("result") == "1-0", by="speed")
        >>> rates.frame["speed"].to_list(), rates.rows
        (['blitz', 'bullet'], 1500)
    """
    table = to_polars(frame)
    if not isinstance(table, pl.DataFrame | pl.LazyFrame):
        raise HalfmoveError("rate takes a frame. Give one from halfmove.positions, sides or load.")
    rows = table.lazy()
    keys = [_to_expression(key) for key in ([by] if isinstance(by, str | pl.Expr) else by)]
    schema = rows.collect_schema()
    value = _to_expression(of)
    unknown_columns = {name for expression in (value, *keys) for name in expression.meta.root_names()} - set(schema)
    if unknown_columns:
        raise HalfmoveError(f"The frame has no column {min(unknown_columns)!r}. It has {', '.join(schema)}.")
    has_both_players = "player" not in schema and set(SIDES) <= set(schema)
    cluster_columns = [name for name in (SIDES if has_both_players else ("player", "game")) if name in schema]
    cluster_columns = cluster_columns or [side for side in SIDES if side in schema]
    try:
        ((name, dtype),) = rows.select(value).collect_schema().items()
        if not (dtype.is_numeric() or dtype == pl.Boolean):
            raise HalfmoveError(f'{name} is {dtype}, which has no mean. Compare it, as in pl.col("{name}") == ...')
        names = rows.select(keys).collect_schema().names()
        cells, bands = _bin_numeric_keys(_aggregate_cells(rows, value, keys, cluster_columns), names)
    except pl.exceptions.PolarsError as error:
        raise HalfmoveError(
            f"That cannot be worked out: {str(error).splitlines()[0]}. Correct `of` or `by`."
        ) from error
    reserved_names = {"rows", "value", "low", "high"} & set(names)
    if reserved_names:
        raise HalfmoveError(f"The result has a column {min(reserved_names)!r} of its own. Give that key an alias.")
    if cells.is_empty():
        raise TooFewGamesError(f"No row has a value of {name}. Widen the filter, or give games that have it.")
    is_share = dtype == pl.Boolean
    row_count, *overall = _estimate_groups(cells, [], is_share).row(0)
    cluster_label = " and ".join(cluster_columns) or "row"
    groups = _estimate_groups(cells, names, is_share)
    return Rates(name, tuple(names), is_share, Estimate(*overall), row_count, cluster_label, bands, groups)


def _to_expression(key: Key) -> pl.Expr:
    """Return `key`, a column name or an expression, as an expression."""
    return pl.col(key) if isinstance(key, str) else key


def _aggregate_cells(
    rows: pl.LazyFrame, value: pl.Expr, keys: list[pl.Expr], cluster_columns: list[str]
) -> pl.DataFrame:
    """Return the count, sum and sum of squares of `value` in `rows`, by `keys` and hashed `cluster_columns`."""
    cluster_columns = [*cluster_columns, *cluster_columns][:2]
    clusters = [
        pl.col(column).hash() % bucket_count
        for column, bucket_count in zip(cluster_columns, _BUCKET_COUNTS, strict=False)
    ]
    if not cluster_columns:
        clusters = [pl.int_range(pl.len()) % bucket_count for bucket_count in _BUCKET_COUNTS]
    labels = [cluster.cast(pl.UInt16).alias(name) for cluster, name in zip(clusters, _CLUSTER_COLUMNS, strict=True)]
    values = rows.select(*keys, *labels, _value=value.cast(pl.Float64).fill_nan(None)).drop_nulls("_value")
    sums = {"_rows": pl.len().cast(pl.Int64), "_total": pl.sum("_value"), "_squares": pl.col("_value").pow(2).sum()}
    return values.group_by(pl.exclude("_value")).agg(**sums).collect(engine="streaming")


def _bin_numeric_keys(cells: pl.DataFrame, names: list[str]) -> tuple[pl.DataFrame, dict[str, float]]:
    """Bin each key among `names` that has too many values in `cells`, and return the cells and the bin widths.

    The width is a round number, derived from the span between the 1st and 99th percentiles.
    """
    bands = {}
    for name in names:
        if cells[name].dtype.is_numeric() and cells[name].n_unique() > _MAX_DISTINCT_VALUES:
            values = cells[name].cast(pl.Float64).to_numpy()
            low, high = np.quantile(values[np.isfinite(values)], [0.01, 0.99])
            min_width = max((high - low) / _TARGET_BAND_COUNT, 1 if cells[name].dtype.is_integer() else 1e-9)
            magnitude = 10 ** math.floor(math.log10(min_width))
            bands[name] = width = next(magnitude * step for step in (1, 2, 5, 10) if magnitude * step >= min_width)
            start = (pl.col(name).cast(pl.Float64) / width).round(9).floor() * width
            cells = cells.with_columns(start.round(12).cast(cells[name].dtype, strict=False))
    return cells, bands


def _estimate_groups(cells: pl.DataFrame, names: list[str], is_share: bool) -> pl.DataFrame:
    """Return the mean and 95% interval of `cells` by `names`, using a Wilson interval if `is_share`.

    The variance is the largest of the cluster-robust variances and the variance for independent rows.
    """
    cells = cells.with_columns(_all=True)
    keys = ["_all", *names]
    groups = cells.group_by(keys).agg(_SUMS).sort(keys, nulls_last=True)
    rows, total, squares = (groups[name].to_numpy() for name in ("_rows", "_total", "_squares"))
    mean = total / rows
    variance = independent_variance = (squares / rows - mean**2).clip(0) / rows * compute_small_sample_factor(rows) ** 2
    size = pl.col("_rows")
    residual = pl.col("_total") - pl.col("_rows") * pl.sum("_total") / pl.sum("_rows")
    cluster_estimates = []
    for cluster in _CLUSTER_COLUMNS:
        by_cluster = cells.group_by(*keys, cluster).agg(_SUMS).group_by(keys)
        sums = by_cluster.agg(spread=residual.pow(2).sum(), count=size.sum().pow(2.0) / size.pow(2.0).sum())
        squared_residuals, cluster_count = sums.sort(keys, nulls_last=True).select("spread", "count").to_numpy().T
        cluster_estimates.append(
            (
                squared_residuals / rows.astype(float) ** 2 * compute_small_sample_factor(cluster_count) ** 2,
                cluster_count,
            )
        )
    max_cluster_count = np.max([cluster_count for _, cluster_count in cluster_estimates], axis=0)
    for clustered_variance, cluster_count in cluster_estimates:  # a variance from too few clusters is unreliable
        variance = np.maximum(
            variance, np.where(cluster_count >= np.minimum(MIN_CLUSTERS, max_cluster_count), clustered_variance, 0)
        )
    if is_share:
        effective_size = np.divide(
            rows * independent_variance, variance, out=max_cluster_count.copy(), where=variance > 0
        )
        low, high = compute_wilson_interval(mean * effective_size, effective_size)
    else:
        margin = np.where(max_cluster_count > 1, Z95 * np.sqrt(variance), np.inf)
        low = mean - margin
        high = mean + margin
    return groups.select(*names, rows=rows, value=mean, low=low, high=high)


@build_view.register
def _build_rates_view(rates: Rates) -> View:
    """Return the view of `rates`."""
    format_spec, statistic = (".1%", "share") if rates.is_share else (",.4g", "mean")
    title = f"The {statistic} of {rates.of}" + f" by {' and '.join(rates.by)}" * bool(rates.by)
    finding = (
        f"Over {format_count(rates.rows, 'row')}, the {statistic} is {format_estimate(rates.overall, format_spec)}."
    )
    if not rates.by:
        return View(title, finding)
    caption = f"The 95% intervals are clustered by {rates.clustered_by}."
    caption += "".join(f" Each {name} starts a band of {width:g}." for name, width in rates.bands.items())
    largest_groups = rates.frame.filter(pl.col("rows").rank("ordinal", descending=True) <= _MAX_TABLE_ROWS)
    truncation_note = f" These are the largest {len(largest_groups)} of {len(rates.frame):,} groups." * (
        len(largest_groups) < len(rates.frame)
    )
    header: Header = [*((name, "g") for name in rates.by), "Rows", (statistic.capitalize(), format_spec, "value")]
    rows = [
        (*map(_format_key, keys), count, Estimate(value, low, high))
        for *keys, count, value, low, high in largest_groups.rows()
    ]
    table = Table("rates", title, header, rows, caption + truncation_note)
    return View(
        title,
        finding,
        [
            *_iter_chart_blocks(
                rates, largest_groups, Field("value", f"{statistic.capitalize()} of {rates.of}", format_spec)
            ),
            table,
        ],
    )


def _format_key(key: Any) -> Any:
    """Return the group `key` as a value that a table cell accepts."""
    return key if key is None or isinstance(key, str | int | float) else str(key)


def _iter_chart_blocks(rates: Rates, groups: pl.DataFrame, value: Field) -> Iterator[Block]:
    """Yield a chart of `value` for `groups` of `rates`: lines if the first key is numeric or temporal, else points."""
    first_key, *other_keys = rates.by

    def join_labels(names: Sequence[str]) -> pl.Expr:
        return pl.concat_str([pl.col(name).cast(pl.String).fill_null("unknown") for name in names], separator=", ")

    plotted_groups = groups.filter(
        pl.col("rows") >= min(_MIN_PLOTTED_GROUP_SIZE, groups["rows"].to_numpy().max()), pl.col("high").is_finite()
    )
    if plotted_groups.is_empty():
        return
    is_line = (groups[first_key].dtype.is_numeric() or groups[first_key].dtype.is_temporal()) and plotted_groups[
        first_key
    ].count() > 1
    if is_line and not (other_keys and plotted_groups.n_unique(other_keys) > _MAX_SERIES):
        series = {"series": join_labels(other_keys)} if other_keys else {}
        data = plotted_groups.drop_nulls(first_key).select(
            pl.col(first_key).alias("x"), "value", "low", "high", **series
        )
        plot = charts.build_line_plot(data, Field("x", first_key, "~g"), value, "series" if other_keys else None)
    else:
        data = plotted_groups.select("value", "low", "high", group=join_labels(rates.by))
        plot = charts.build_interval_plot(data, Field("group", ", ".join(rates.by)), value, rates.overall.value)
    yield Chart("rates", f"{value.title} by {' and '.join(rates.by)}", "With 95% intervals.", plot)

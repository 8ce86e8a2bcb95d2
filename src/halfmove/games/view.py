"""The views of the results of `ingest`, `info` and `cache`."""

from halfmove.games.result import Cache, Info, Ingested
from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, View
from halfmove.render.charts import Field
from halfmove.render.phrases import format_date_range
from halfmove.render.result import build_view
from halfmove.render.tables import Table
from halfmove.runtime.text import format_count, format_size


@build_view.register
def _build_ingested_view(result: Ingested) -> View:
    """Return the view of an ingest's `result`."""
    finding = f"Added {format_count(result.added, 'game')} to {result.store}, which holds {result.total_games:,}."
    if result.added < result.games:
        finding += f" {result.games - result.added:,} were there already."
    if result.byes:
        finding += f" It also keeps {format_count(result.byes, 'bye')} for the standings."
    if result.unselected:
        finding += f" {result.unselected:,} were not selected."
    return View("Ingest", finding)


@build_view.register
def _build_info_view(info: Info) -> View:
    """Return the view of `info`."""
    finding = f"{format_count(info.games, 'simulated game' if info.simulated else 'game')}, "
    finding += format_count(info.players, "player")
    finding += f" so far: unfinished ({', '.join(info.unfinished_sources)})." if info.unfinished_sources else "."
    if info.first_date and info.last_date:
        finding += f" They were played {format_date_range(info.first_date, info.last_date)}."
    if info.median_rating:
        finding += f" The median rating is {info.median_rating:.0f}."
    excluded_counts = {"duplicates": info.duplicates, "byes and unplayed": info.unplayed}
    excluded_counts |= {f"set aside: {reason}": count for reason, count in info.reasons.items()}
    contents = {"moves": info.with_moves, "clocks": info.with_clocks, "evals": info.with_evals}
    counts = [
        ("speeds", "Speed", info.speeds),
        ("results", "Result", info.results),
        ("contents", "With", contents),
        ("most_active", "Most active", dict(list(info.most_active.items())[:5])),
        ("left_out", "Left out", {reason: count for reason, count in excluded_counts.items() if count}),
    ]
    tables = [
        Table(name, "", [title, "Games"], list(rows.items()), is_half_width=True)
        for name, title, rows in counts
        if rows
    ]
    blocks: list[Block] = [*tables]
    if info.speeds:
        plot = charts.build_bar_plot(tables[0].frame, Field("speed", "Speed"), Field("games", "Games", ",d"))
        blocks.append(Chart("speeds", "Games by speed", "", plot))
    return View("The games", finding, blocks)


@build_view.register
def _build_cache_view(cache: Cache) -> View:
    """Return the view of `cache`."""
    finding = f"{'Removed' if cache.cleared else 'The cache holds'} {format_size(cache.bytes)} in {cache.folder}."
    rows = [(entry.kind, entry.name, entry.bytes / 1e6) for entry in cache.entries]
    entries = Table("entries", "", ["Kind", "Name", ("MB", ",.2f")], rows)
    return View("The cache", finding, [entries] if rows else [])

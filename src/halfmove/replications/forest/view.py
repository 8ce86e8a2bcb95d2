"""The view of the forest study, which shows how much of the accuracy is due to the rating and the split."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Heading, Note, Paragraph, View
from halfmove.render.charts import Field
from halfmove.render.phrases import describe_period, describe_resampling, format_estimate
from halfmove.render.result import build_view
from halfmove.render.tables import Gain, Header, Table
from halfmove.replications.forest.feature_selection import ACCURACY_COLUMN, SIZE_COLUMN
from halfmove.replications.forest.features import NINE_FEATURES
from halfmove.replications.forest.model import DEFAULT_TREE_COUNT
from halfmove.replications.forest.result import (
    BASELINE_LABEL,
    FULL_LABEL,
    PUBLISHED_LABEL,
    RANDOM_SPLIT,
    TIME_SPLIT,
    Encodings,
    ForestStudy,
)
from halfmove.runtime.text import format_count
from halfmove.stats.intervals import Estimate

_MAX_FEATURES_SHOWN = 12
_PLAYERS_PER_CHART = 5
_MISSING_SOURCE_NOTES = {
    "ratings": "Most of these games have no ratings, so only the recipes without Elo are tried.",
    "evals": "Too few of these games have evals, so evals and move types are missing from every forest, and their "
    "encodings cannot be compared. “halfmove annotate” adds evals.",
    "clocks": "Most of these games have no clocks, so clocks and time spent are missing from every forest.",
}


@build_view.register
def _build_study_view(study: ForestStudy) -> View:
    """Build the view of `study`."""
    sections = (
        _iter_score_blocks,
        _iter_importance_blocks,
        _iter_sweep_blocks,
        _iter_selection_blocks,
        _iter_encoding_blocks,
        _iter_profile_blocks,
    )
    blocks = [block for iter_section in sections for block in iter_section(study)]
    return View("Do Elo, evals and clocks name the player?", _format_finding(study), blocks)


def _format_finding(study: ForestStudy) -> str:
    """Return the headline sentence of `study`."""
    random_accuracy = study.accuracy[RANDOM_SPLIT]
    later_accuracy = study.accuracy[TIME_SPLIT]
    feature_count = len(study.selections[PUBLISHED_LABEL].features)
    features_phrase = (
        "the published nine features"
        if feature_count == len(NINE_FEATURES)
        else f"{feature_count} of the published nine features"
    )
    recipe = "nine" if "nine" in later_accuracy else "nine-no-elo"
    no_elo_clause = (
        f" and {later_accuracy['nine-no-elo'].value:.1%} of those without Elo" if "nine" in later_accuracy else ""
    )
    return (
        f"Among {len(study.players)} players, a forest on {features_phrase} names the right one in "
        f"{random_accuracy[recipe].value:.1%} of games split at random, "
        f"{format_estimate(later_accuracy[recipe], '.1%')} of later "
        f"games{no_elo_clause}; always guessing the most frequent player gets "
        f"{later_accuracy[BASELINE_LABEL].value:.1%}."
    )


def _iter_score_blocks(study: ForestStudy) -> Iterator[Block]:
    """Yield the accuracy table of `study`, with its notes."""
    time_control = "an unknown time control"
    if study.base_seconds is not None:
        time_control = f"{study.base_seconds:g}+{study.increment_seconds or 0:g}"
    available_sources = " and ".join(name for name in ("evals", "clocks") if name not in study.lacks)
    yield Paragraph(
        f"These are the {len(study.players)} players with the most games that have {available_sources}, at "
        f"{time_control}. No forest "
        "sees a move or a position. Recipe “full” sees the result, the player’s Elo and each move’s type, eval, clock "
        "and time spent. “nine” sees Elo, the evals at moves 1 to 7 and the clock at move 12."
    )
    yield from (Note(_MISSING_SOURCE_NOTES[name]) for name in study.lacks)
    rows = [
        (name, random_accuracy, study.accuracy[TIME_SPLIT][name])
        for name, random_accuracy in study.accuracy[RANDOM_SPLIT].items()
    ]
    caption = (
        f"The split by time learns from {describe_period(study.train)}, and is scored on "
        f"{describe_period(study.test)}. The random split has the same sizes. "
        f"A game between two of the players counts for each. {describe_resampling(study.resampled_by)}"
    )
    header: Header = ["Recipe", (RANDOM_SPLIT, ".1%"), (TIME_SPLIT, ".1%")]
    yield Table("accuracy", "How often one game names its player", header, rows, caption)
    if "ratings" not in study.lacks:
        post_game_note = (
            " These ratings were printed after the game, so they also hold its result." * study.post_game_ratings
        )
        yield Note(
            "A rating is a name tag, not a style. A random split lets the forest look it up in the same player’s "
            f"games of the same day.{post_game_note}"
        )
    if study.unseen:
        yield Note(f"No forest can be right in the {format_count(study.unseen, 'later game')} of players new by then.")
    if study.trees < DEFAULT_TREE_COUNT:
        yield Note(
            f"To save time, the forests here are small: {study.trees} trees, or {study.sweep_trees} where they choose "
            f"features, and at most {max(study.players.values())} games a player. Larger ones usually score higher."
        )


def _iter_importance_blocks(study: ForestStudy) -> Iterator[Block]:
    """Yield the charts of feature and family importance in `study`."""
    yield Heading("What the full forest looks at")
    share = Field("share", "Share of the importance", ".1%")
    top_features = pl.DataFrame(
        list(study.importances.items())[:_MAX_FEATURES_SHOWN], ["feature", "share"], orient="row"
    )
    caption = f"The first {len(top_features)} of {len(study.importances)}. A number is the move."
    plot = charts.build_bar_plot(top_features, Field("feature", "Feature"), share)
    yield Chart("importances", "The most important features", caption, plot, is_half_width=True)
    families = pl.DataFrame(list(study.families.items()), ["family", "share"], orient="row")
    plot = charts.build_bar_plot(families.sort("share", descending=True), Field("family", "Family"), share)
    caption = "Importance is the fall in impurity, which favours a family with many columns and many values."
    yield Chart("families", "Each family’s share", caption, plot, is_half_width=True)


def _iter_sweep_blocks(study: ForestStudy) -> Iterator[Block]:
    """Yield the charts and the correlation table of the size sweep in `study`."""
    yield Heading(f"{len(study.sweep)} sizes of model")
    yield Paragraph(
        "Each forest takes the most important features, from one to all. The sweep stays within the training games: "
        "their first three quarters rank the features and grow the trees, and the last quarter scores them."
    )
    size_field = Field(SIZE_COLUMN, "Features", "d", (1, len(study.importances)), log=True)
    plot = charts.build_line_plot(
        study.sweep.select(SIZE_COLUMN, ACCURACY_COLUMN), size_field, Field(ACCURACY_COLUMN, "Accuracy", ".1%")
    )
    yield Chart("sweep", "Accuracy by size", "Neighbouring sizes differ partly by chance.", plot, is_half_width=True)
    shares = study.sweep.drop(ACCURACY_COLUMN).unpivot(index=SIZE_COLUMN, variable_name="family", value_name="share")
    plot = charts.build_line_plot(shares, size_field, Field("share", "Share of the importance", ".1%"), "family")
    yield Chart(
        "sweep_families",
        "Each family’s share, by size",
        "In each forest the shares add up to 100%.",
        plot,
        is_half_width=True,
    )
    varying_columns = study.sweep.select(column.name for column in study.sweep if np.ptp(column.to_numpy()) > 1e-9)
    matrix = np.atleast_2d(np.corrcoef(varying_columns.to_numpy(), rowvar=False))
    rows = [(name, *row) for name, row in zip(varying_columns.columns, matrix.tolist(), strict=True)]
    caption = (
        "Between size, accuracy and each family’s share, across the forests. All of them follow the size, so a "
        "correlation with accuracy does not show that a family helps or harms."
    )
    header: Header = ["", *((name, "+.2f") for name in varying_columns.columns)]
    yield Table("correlations", "The correlation matrix", header, rows, caption)


def _iter_selection_blocks(study: ForestStudy) -> Iterator[Block]:
    """Yield the comparison of feature selection methods in `study`."""
    yield Heading("Choosing features")
    rows = [
        (
            name,
            len(selection.features),
            selection.accuracy,
            None if name == FULL_LABEL else Gain(_to_percentage_points(selection.gain)),
        )
        for name, selection in study.selections.items()
    ]
    header: Header = ["Method", "Features", ("Accuracy", ".1%"), ("Against the full vector, in points", ".1f", "gain")]
    caption = "Chosen from the training games alone, and scored on later ones. RFE is recursive feature elimination."
    yield Table("selections", "Ways to choose", header, rows, caption)
    short_selections = {
        name: selection.features
        for name, selection in study.selections.items()
        if len(selection.features) <= len(NINE_FEATURES)
    }
    yield Paragraph(" ".join(f"{name}: {', '.join(features)}." for name, features in short_selections.items()))


def _iter_encoding_blocks(study: ForestStudy) -> Iterator[Block]:
    """Yield the comparison of move type encodings in `study`, if it has evals."""
    if not study.encodings:
        return
    yield Heading("Which encoding of move types works best?")
    yield Paragraph(
        "A move is normal, an inaccuracy, a mistake or a blunder. That can be one number for each move, three flags "
        "for each move, three counts for the game, or the raw drop in winning chances that the names are cut from. "
        "Each is tried without Elo, on the same later games."
    )
    header: Header = ["Encoding", ("Accuracy", ".1%"), ("Against none, in points", ".1f", "gain")]
    for name, (context, encodings) in zip(("encodings_alone", "encodings"), study.encodings.items(), strict=True):
        gains = {encoding: Gain(_to_percentage_points(gain)) for encoding, gain in encodings.gains.items()}
        rows = [(encoding, accuracy, gains.get(encoding)) for encoding, accuracy in encodings.accuracy.items()]
        yield Table(name, context, header, rows, _format_encoding_verdict(encodings))


def _format_encoding_verdict(encodings: Encodings) -> str:
    """Return a sentence that says whether the best of `encodings` is clearly better than the second."""
    best, second, *_ = encodings.accuracy
    margin = f"{format_estimate(_to_percentage_points(encodings.lead), '+.1f')} points"
    if encodings.lead.low > 0:
        return f"“{best}” is best, and leads “{second}” by {margin}."
    return f"No encoding is clearly best: “{best}” leads “{second}” by {margin}."


def _iter_profile_blocks(study: ForestStudy) -> Iterator[Block]:
    """Yield the charts of each player's clock by move in `study`, if it has clocks."""
    if study.clock_means.is_empty():
        return
    yield Heading("Each player’s time profile")
    mean_clock = pl.mean("clock_seconds").over("move")
    clock_offsets = study.clock_means.with_columns(pl.col("clock_seconds") - mean_clock).group_by("player").mean()
    players = clock_offsets.sort("clock_seconds", "player", descending=True)["player"]
    yield Paragraph(
        f"Up to {_PLAYERS_PER_CHART} players to a row, from those who keep the most time to those who keep least."
    )
    all_readings = pl.concat([study.clock_points, study.clock_means.drop("games")])
    last_move, max_seconds = all_readings.select(pl.max("move", "clock_seconds")).row(0)
    x = Field("move", "Move", "d", (0, last_move))
    y = Field("clock_seconds", "Seconds left", ",.0f", (0, max_seconds))
    for start in range(0, len(players), _PLAYERS_PER_CHART):
        chart_players = players.slice(start, _PLAYERS_PER_CHART).to_frame()
        points, means = (
            chart_players.join(readings, on="player", maintain_order="left_right")
            for readings in (study.clock_points, study.clock_means)
        )
        players_label = (
            f"players {start + 1} to {start + len(chart_players)}" if len(chart_players) > 1 else f"player {start + 1}"
        )
        plot = charts.build_scatter_plot(points, x, y, "player")
        yield Chart(
            f"clocks_{start + 1}",
            f"Clocks: {players_label}",
            "A random sample of each player’s moves.",
            plot,
            is_half_width=True,
        )
        plot = charts.build_line_plot(means, x, y, "player")
        yield Chart(
            f"means_{start + 1}",
            f"Means: {players_label}",
            "Over the games that reached each move.",
            plot,
            is_half_width=True,
        )


def _to_percentage_points(gain: Estimate) -> Estimate:
    """Convert `gain` from a fraction to percentage points."""
    return Estimate(100 * gain.value, 100 * gain.low, 100 * gain.high)

"""The view of the three LightGBM recipes against Glicko-2, and of the effects of leaks."""

from collections.abc import Iterator

import polars as pl

from halfmove.formats.schema import RESULTS, SIDES
from halfmove.render import charts, sampling
from halfmove.render.blocks import Block, Chart, Heading, Note, Paragraph, View
from halfmove.render.charts import Field
from halfmove.render.phrases import describe_gain, describe_resampling, format_number
from halfmove.render.result import build_view
from halfmove.render.tables import Gain, Header, Table
from halfmove.render.theme import RESULT_NAMES
from halfmove.replications.lightgbm.model import FEATURES_BY_RECIPE, RECIPES
from halfmove.replications.lightgbm.scoring import (
    COMBINED_LEAKS,
    GLICKO,
    LARGEST_RECIPE,
    MONTHLY_MEAN,
    SAME_GAME_DEVIATION,
    RecipeStudy,
)

_MIN_PLAYERS = 20
_MAX_POINTS = 1000
_DIFFERENCE_BIN_WIDTH = 25
_MAX_DIFFERENCE = 1000
_SIDE_FEATURE_LABELS = {
    "rating": "rating",
    "other": "other speed",
    "wins": "winning streak",
    "losses": "losing streak",
    "form": "form",
    "deviation": "RD",
}
_FEATURE_LABELS = {
    **{f"{side}_{name}": f"{side.title()}’s {words}" for name, words in _SIDE_FEATURE_LABELS.items() for side in SIDES},
    **{"gap": "Rating gap", "other_gap": "Other-speed gap", "is_bullet": "Bullet or not", "duration": "Time control"},
}
_CURVE_LABELS = {  # the title, the horizontal axis, and why it may be missing
    "gap": ("By rating gap", "White’s rating less Black’s", "the test games are too few to fill two bins"),
    "other_gap": (
        "By the gap at the other speed",
        "White’s rating less Black’s, at the other speed",
        "too few test games are between players with both a bullet and a blitz rating",
    ),
    "form": (
        "By form",
        "White’s last 12 games less Black’s, in wins against an equal",
        "too few test games are between players with earlier games",
    ),
    "wins": ("By White’s winning streak", "At least this many wins in a row", "too few test games follow a win"),
    "losses": ("By White’s losing streak", "At least this many losses in a row", "too few test games follow a loss"),
}
_LEAK_OMISSION_REASONS = {
    MONTHLY_MEAN: "too few players have both speeds",
    SAME_GAME_DEVIATION: "it needs the rating changes that Lichess prints",
}


@build_view.register
def _build_study_view(study: RecipeStudy) -> View:
    """Build the view of `study`."""
    recipe_verdict = describe_gain(study.gains[LARGEST_RECIPE], "the Glicko-2 expectation", ".4f")
    leak_verdict = describe_gain(study.leaks[COMBINED_LEAKS], "the honest model", ".4f")
    finding = (
        f"LightGBM on {len(FEATURES_BY_RECIPE[LARGEST_RECIPE])} features is {recipe_verdict}. With leaks from the "
        f"future, it seems {leak_verdict}."
    )
    sections = _iter_score_blocks, _iter_leak_blocks, _iter_game_blocks, _iter_curve_blocks, _iter_diagnostic_blocks
    return View(
        "Do more features forecast better?",
        finding,
        [block for iter_section in sections for block in iter_section(study)],
    )


def _iter_score_blocks(study: RecipeStudy) -> Iterator[Block]:
    """Yield the score table of `study`, with its sampling note and learning curve."""
    yield Paragraph(
        "Recipe “ratings” sees both ratings and their gap. “speeds” adds the same three at the other speed (blitz in a "
        "bullet game, and the reverse) and whether the game is bullet. “form” swaps that for the time control, plus "
        "each side’s winning and losing streak, last 12 rating changes and rating deviation (RD). The published lists "
        "of 7 and 15 features are lost, so these were rebuilt from their description. All use only earlier games."
    )
    gains = {name: Gain(gain) for name, gain in study.gains.items()}
    rows = [
        (
            name,
            len(FEATURES_BY_RECIPE.get(name, ())) or None,
            scores.log_loss,
            scores.brier,
            scores.accuracy,
            gains.get(name),
        )
        for name, scores in study.scores.items()
    ]
    caption = (
        f"Trained on the earliest {study.train.games:,} games, stopped by the next {study.validation.games:,} and "
        f"scored on the last {study.test.games:,}. The middle games also chose the trees’ size: "
        f"{', '.join(f'{leaves} leaves for “{name}”' for name, leaves in study.leaves.items())}. "
        "Glicko-2 is given White’s edge in the training games, "
        f"{format_number(study.white_edge, '+.0f')} points, and their rate of draws. "
        f"{describe_resampling(study.resampled_by)}"
    )
    metric_columns: Header = [("Log loss", ".4f"), ("Brier score", ".4f"), ("Accuracy", ".1%")]
    header: Header = ["Forecast", "Features", *metric_columns, (f"Against {GLICKO}", ".4f", "gain")]
    yield Table("scores", "The recipes beside Glicko-2", header, rows, caption)
    used_count = study.train.games + study.validation.games + study.test.games
    yield from sampling.build_sample_note(used_count, study.steps[-1].left, "games that pass the filters")
    yield from sampling.build_learning_curve_chart(study.learning)


def _iter_leak_blocks(study: RecipeStudy) -> Iterator[Block]:
    """Yield the chart of each leak's effect in `study`, and a note for each omitted leak."""
    yield Heading("What the leaks are worth")
    yield Paragraph(
        "Three shortcuts let a model see the future. A random split trains on games from the days being scored. A "
        "monthly mean rating at the other speed includes later games. An RD worked out from the game’s own rating "
        "change depends on its result, and trees can learn to read the result back from it. A gain from any of them "
        "is one that no real forecast could have."
    )
    # Without the other two, the random split is all there is to put together.
    leaks = study.leaks if study.leaks.keys() & _LEAK_OMISSION_REASONS.keys() else dict([*study.leaks.items()][:1])
    plot = charts.build_estimate_plot(leaks, Field("leak", "Leak"), Field("gain", "Seeming gain in log loss", ".4f"), 0)
    caption = (
        f"Recipe “{LARGEST_RECIPE}”, fitted again with each leak on equally many games, and scored on the same random "
        f"{study.leak_games:,} of the test games. With 95% intervals; to the right of the dashed line, a leak flatters."
    )
    yield Chart("leaks", "What each leak takes off the log loss", caption, plot)
    yield from (
        Note(f"{name} is left out: {reason}.")
        for name, reason in _LEAK_OMISSION_REASONS.items()
        if name not in study.leaks
    )


def _iter_game_blocks(study: RecipeStudy) -> Iterator[Block]:
    """Yield the filter table and the rating charts of `study`."""
    yield Heading("The games")
    rows = [("Selected", study.selected, ""), ("A result and both pre-game ratings", study.usable, "")]
    rows += [(step.name, step.left, f"Skipped: {step.passing:,} would pass" * step.skipped) for step in study.steps]
    caption = "A filter that would leave too few games is skipped. Each goes by what was known before the game."
    yield Table("filters", "The filters", ["Step", "Games left", "Note"], rows, caption)
    if study.ratings["rating"].n_unique() > 1:
        plot = charts.build_line_plot(
            study.ratings, Field("rating", "Rating", "d"), Field("share", "Share", ".1%"), "speed"
        )
        yield Chart("ratings", "Ratings at each speed", "Both sides of the games used, in steps of 50 points.", plot)
    if len(study.speed_pairs) < _MIN_PLAYERS:
        yield Note(f"Bullet against blitz is left out: it needs {_MIN_PLAYERS} players who have both ratings.")
    else:
        yield from _iter_speed_pair_charts(study.speed_pairs)


def _iter_speed_pair_charts(pairs: pl.DataFrame) -> Iterator[Block]:
    """Yield a scatter plot of the bullet and blitz ratings in `pairs`, and a histogram of their differences."""
    sampled_pairs = pairs.sample(min(len(pairs), _MAX_POINTS), seed=0)
    plot = charts.build_scatter_plot(
        sampled_pairs, Field("blitz", "Blitz rating", "d"), Field("bullet", "Bullet rating", "d")
    )
    sample_phrase = "each" if len(sampled_pairs) == len(pairs) else f"a random {len(sampled_pairs):,}"
    caption = f"The latest ratings of {sample_phrase} of {len(pairs):,} players."
    yield Chart("speeds", "Bullet against blitz", caption, plot, is_half_width=True)
    difference = (pl.col("bullet") - pl.col("blitz")).clip(-_MAX_DIFFERENCE, _MAX_DIFFERENCE)
    counts = (
        pairs.group_by(start=difference // _DIFFERENCE_BIN_WIDTH * _DIFFERENCE_BIN_WIDTH).len("players").sort("start")
    )
    counts = counts.with_columns(end=pl.col("start") + _DIFFERENCE_BIN_WIDTH)
    plot = charts.build_histogram(counts, Field("start", "Bullet less blitz"), Field("players", "Players"))
    caption = f"The median is {format_number(pairs.select(difference.median()).item(), '+.0f')} points."
    yield Chart("speed_differences", "How far apart a player’s two ratings are", caption, plot, is_half_width=True)


def _iter_curve_blocks(study: RecipeStudy) -> Iterator[Block]:
    """Yield the charts of observed against predicted score in `study`."""
    yield Heading("Observed against predicted")
    yield Paragraph(
        "White’s mean score in the test games, and what each forecast expected of the same games. The band is a 95% "
        "interval that takes games as independent. A forecast that leaves the band is missing a pattern. A slope alone "
        "shows little: where pairings go by score, a player on a good run tends to meet a stronger one."
    )
    for name, (title, axis, reason) in _CURVE_LABELS.items():
        if name not in study.curves:
            yield Note(f"The chart “{title}” is left out: {reason}.")
            continue
        table = study.curves[name]
        is_streak = name in ("wins", "losses")
        x = Field("x", axis, ",.1f" if name == "form" else ",.0f")
        plot = charts.build_line_plot(table, x, Field("score", "White’s score", ".1%"), "series")
        bins_caption = f"In {table['x'].n_unique()} bins of about equally many games."
        caption = "Each point includes the longer streaks." if is_streak else bins_caption
        yield Chart(f"by_{name}", title, caption, plot, is_half_width=is_streak)


def _iter_diagnostic_blocks(study: RecipeStudy) -> Iterator[Block]:
    """Yield the confusion matrix and feature importances of each recipe in `study`."""
    yield Heading("Inside each recipe")
    for recipe in RECIPES:
        table = study.confusions[recipe].with_columns(pl.col("happened", "called").replace(RESULTS, RESULT_NAMES))
        plot = charts.build_heatmap(
            table, Field("called", "Called"), Field("happened", "Happened"), Field("share", "Share", ".1%"), height=160
        )
        caption = "The share of test games, by the result thought likeliest and the one that happened."
        yield Chart(f"confusion_{recipe}", f"Confusion matrix: {recipe}", caption, plot, is_half_width=True)
        table = study.importances[recipe].with_columns(pl.col("feature").replace(_FEATURE_LABELS))
        plot = charts.build_bar_plot(table, Field("feature", "Feature"), Field("share", "Share of the gain", ".1%"))
        caption = "Each feature’s share of the fall in training loss."
        yield Chart(f"importances_{recipe}", f"Importances: {recipe}", caption, plot, is_half_width=True)

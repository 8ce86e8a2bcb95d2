"""The view of clustered players."""

from collections import Counter
from collections.abc import Iterator

import polars as pl

from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Figure, Heading, Headlines, Note, Paragraph, View
from halfmove.render.charts import Field, Plot
from halfmove.render.phrases import format_estimate
from halfmove.render.result import build_view
from halfmove.render.tables import Header, Number, Table
from halfmove.render.theme import BLUE, ORANGE, TEXT_COLOUR
from halfmove.runtime.text import format_count
from halfmove.stats.intervals import Estimate
from halfmove.style.clusters.clustering import MAX_GAMES_PER_PLAYER
from halfmove.style.clusters.features import TRAITS
from halfmove.style.clusters.kmeans import MIN_SIGNIFICANT_GAP, NULL_SAMPLE_COUNT
from halfmove.style.clusters.profiles import MIN_RELIABILITY
from halfmove.style.clusters.result import Axis, Grouped

_MAX_LISTED_PLAYERS = 8
_MAX_NAMED_PLAYERS = 5
_MAX_NAME_LENGTH = 60
_METHOD = (
    "Each player is described by habits, measured against players of the same rating at the same time control, so "
    "“moves fast” means fast for that company."
)


@build_view.register
def _view_clusters(result: Grouped) -> View:
    """Return the view of `result`: its clusters, map, gap test and reliabilities."""
    noun = _get_cluster_noun(result)
    count = len(result.groups)
    stability = result.stability
    figures = [
        Figure(str(count) if result.real else "None", "Real groups", f"among {len(result.players):,} players"),
        Figure.from_estimate(f"In the same {noun} twice", stability.same_group, ".0%"),
        Figure(f"{stability.chance:.0%}", "Expected by chance", f"with {count} such {noun}s"),
    ]
    rows = [(group.number, group.description.capitalize(), group.typical[0], group.players) for group in result.groups]
    caption = "In standard deviations between players: blue is more than usual, and orange is less."
    blocks = [
        Headlines(figures),
        Paragraph(f"{_METHOD} {_format_stability(result)}"),
        Table("groups", f"The {noun}s", [(noun.capitalize(), "", "group"), "Habits", "Most typical", "Players"], rows),
        _build_map_chart(result),
        Chart("habits", f"The habits of each {noun}", caption, _build_habits_plot(result)),
        _build_gap_table(result),
        _build_reliability_chart(result),
        *(_iter_portrait_blocks(result) if result.portraits else [_build_neighbour_table(result)]),
        Note(_format_coverage(result)),
    ]
    subtitle = "" if result.real else "These are slices, not real groups."
    return View("Which players are alike", _format_verdict(result), blocks, result.simulated, subtitle)


def _get_cluster_noun(result: Grouped) -> str:
    """Return "group" if the clusters of `result` are real, else "slice"."""
    return "group" if result.real else "slice"


def _format_verdict(result: Grouped) -> str:
    """Return the sentence that states whether the clusters of `result` are real."""
    players = format_count(len(result.players), "player")
    count = len(result.groups)
    if result.real:
        return (
            f"The {players} fall into {count} real groups: the gaps between them are clearer than in any of "
            f"{NULL_SAMPLE_COUNT} "
            "single clouds of the same shape."
        )
    if len(result.gaps) == 1:
        return f"The {players} do not fall into {count} real groups: not every cut follows a gap, so these are slices."
    return (
        f"The {players} show no real groups. Their habits shade into one another, so the {count} slices here are "
        "only a way to describe one cloud."
    )


def _format_stability(result: Grouped) -> str:
    """Return the sentence that reports the split-half stability of `result`."""
    agreement = format_estimate(result.stability.same_group, ".0%")
    return (
        f"When earlier and later games are grouped apart, {agreement} of players land in the same "
        f"{_get_cluster_noun(result)}, "
        f"against {result.stability.chance:.0%} by chance."
        + ("" if result.real else " Lasting habits are enough for that: it does not show that groups exist.")
    )


def _format_coverage(result: Grouped) -> str:
    """Return the note that lists the games, players and habits excluded from `result`."""
    max_games = max(MAX_GAMES_PER_PLAYER, result.min_games)
    sentences = [f"Each player is described by at most {max_games} games: the latest, taking any with clocks first."]
    if result.left_out:
        sentences.append(f"These are the most active of {len(result.players) + result.left_out:,} with enough games.")
    count = result.players_with_too_few
    if count:
        names = f" ({', '.join(result.too_few['player'])})" if count <= _MAX_NAMED_PLAYERS else ""
        sentences.append(
            f"Not placed, for having under {result.min_games} games: {format_count(count, 'player')}{names}."
        )
    measured = pl.col("reliability").is_not_null()
    for reason, condition in (
        ("Too unreliable to use", measured & ~pl.col("kept")),
        ("Not shown by these games", ~measured),
    ):
        titles = [TRAITS[habit].title.lower() for habit in result.habits.filter(condition)["habit"]]
        if titles:
            sentences.append(f"{reason}: {', '.join(titles)}.")
    return " ".join(sentences)


def _build_map_chart(result: Grouped) -> Chart:
    """Return the scatter chart of the players in `result`, coloured by cluster."""

    def make_field(column: str, axis: Axis) -> Field:
        return Field(column, f"← {axis.low.split(', ')[0]}  ·  {axis.high.split(', ')[0]} →", ".1f")

    noun = _get_cluster_noun(result)
    (x_axis, y_axis) = result.axes
    phrases = {group.number: group.description.split(", ") for group in result.groups}
    phrase_counts = Counter(phrase for group_phrases in phrases.values() for phrase in group_phrases)
    # Each cluster is named by its rarest phrase.
    names = {
        group: f"{group}. {min(group_phrases, key=phrase_counts.__getitem__)}"
        for group, group_phrases in phrases.items()
    }
    # One player of each cluster comes first, to order the legend. The others stay interleaved, so that no cluster is
    # drawn over another.
    order = pl.when(pl.col("group").is_first_distinct()).then("group")
    points = result.players.sort(order, nulls_last=True, maintain_order=True).head(charts.MAX_ROWS)
    data = points.select(
        pl.col("player").str.head(_MAX_NAME_LENGTH),
        pl.col("x", "y").round(2),
        pl.col("group").replace_strict(names).alias(noun),
    )
    caption = (
        f"Each point is a player. Across: from “{x_axis.low}” to “{x_axis.high}”. Up: from “{y_axis.low}” to "
        f"“{y_axis.high}”. "
        f"The map holds {x_axis.share + y_axis.share:.0%} of the differences between players; the {noun}s use them all."
    )
    plot = charts.build_scatter_plot(data, make_field("x", x_axis), make_field("y", y_axis), noun, "player")
    return Chart("map", "The map of players", caption, plot)


def _build_habits_plot(result: Grouped) -> Plot:
    """Return a diverging heat map of each cluster's habit scores in `result`. Adding 0.0 turns -0.0 into 0."""
    rows = [
        (group.number, TRAITS[habit].title, round(score, 1) + 0.0)
        for group in result.groups
        for habit, score in group.habits.items()
    ]
    data = pl.DataFrame(rows, ["group", "habit", "score"], orient="row")
    cell = {
        "x": {
            "field": "group",
            "type": "ordinal",
            "title": _get_cluster_noun(result).capitalize(),
            "axis": {"orient": "top"},
        },
        "y": {"field": "habit", "type": "nominal", "title": None, "sort": None},
    }
    score = {"field": "score", "type": "quantitative"}
    scale = {"domain": [-2, 0, 2], "range": [ORANGE, "white", BLUE], "interpolate": "rgb", "clamp": True}
    colour = {"color": score | {"scale": scale, "legend": None}}
    text = {"text": score | {"format": "+.1f"}}
    layers = [
        charts.build_layer(data, "rect", {**cell, **colour}, stroke="white", opacity=0.8),
        charts.build_layer(data, "text", {**cell, **text}, color=TEXT_COLOUR, fontSize=12),
    ]
    return Plot(layers, data, 24 * data["habit"].n_unique())


def _build_gap_table(result: Grouped) -> Block:
    """Return the table of the gap test in `result`."""
    caption = (
        "Even one smooth cloud can be cut stably. Real groups have fewer players midway between them than at their "
        f"centres: a gap of over {MIN_SIGNIFICANT_GAP} standard errors, even for the closest two. Beside it "
        "is what 95% "
        f"of {NULL_SAMPLE_COUNT} single clouds give. p allows for every number of groups having been tried."
    )
    header: Header = ["Groups", ("Gap", ".1f"), ("In a single cloud", ".1f"), ("p", ".2f"), "Real"]
    rows = [
        (groups, gap, Estimate(*null_quantiles), p, real)
        for groups, gap, *null_quantiles, p, real in result.gaps.rows()
    ]
    return Table("gaps", "Are there gaps between the groups?", header, rows, caption)


def _build_reliability_chart(result: Grouped) -> Chart:
    """Return the bar chart of each habit's reliability in `result`."""
    titles = pl.col("habit").replace_strict({name: trait.title for name, trait in TRAITS.items()})
    data = result.habits.drop_nulls().sort("reliability", descending=True).select(titles, "reliability")
    caption = (
        "The share of the difference between players that lasts from their earlier games to their later ones. "
        f"Less reliable habits count for less, and those under {MIN_RELIABILITY:.0%} are dropped."
    )
    plot = charts.build_bar_plot(data, Field("habit", "Habit"), Field("reliability", "Reliability", ".0%"))
    return Chart("reliability", "Which habits belong to the player", caption, plot)


def _build_neighbour_table(result: Grouped) -> Table:
    """Return the table of the nearest neighbours of the highest rated players in `result`."""
    ranked_players = result.players.sort("rating", "games", descending=True, nulls_last=True, maintain_order=True)
    rows = ranked_players.head(_MAX_LISTED_PLAYERS).select("player", "group", "neighbour_1", "neighbour_2").rows()
    criterion = "highest rated" if ranked_players["rating"].count() else "most active"
    caption = f"For the {criterion} players. “halfmove style cluster --player NAME” shows anyone’s."
    header: Header = ["Player", (_get_cluster_noun(result).capitalize(), "", "group"), "Nearest", "Next"]
    return Table("neighbours", "Who plays alike", header, rows, caption)


def _iter_portrait_blocks(result: Grouped) -> Iterator[Block]:
    """Yield a heading, a table of habits and a table of neighbours for each portrait in `result`."""
    for index, portrait in enumerate(result.portraits, 1):
        group = f"{_get_cluster_noun(result)} {portrait.group} ({result.groups[portrait.group - 1].description})"
        yield Heading(f"{portrait.player}, from {format_count(portrait.games, 'game')}: {group}")
        header: Header = ["Habit", "This player", "The median player", "Unit", ("Score", "+.1f")]
        traits = ((TRAITS[habit], value, median, score) for habit, value, median, score in portrait.habits.rows())
        rows = [
            (trait.title, Number(value, trait.format_spec), Number(median, trait.format_spec), trait.unit, score)
            for trait, value, median, score in traits
        ]
        caption = "A score is in standard deviations from players of that rating and time control."
        yield Table(f"portrait_{index}", "Habits, the most marked first", header, rows, caption)
        header = ["Player", (_get_cluster_noun(result).capitalize(), "", "group"), ("Distance", ".1f")]
        yield Table(f"neighbours_{index}", "Most alike", header, portrait.neighbours.rows())

"""Views of the measures: priorities with charts and boards, strengths, and a table of all measures."""

from collections.abc import Iterator, Mapping

from halfmove.personal.boards import build_move_board
from halfmove.personal.measures.comparison import Measure
from halfmove.render import charts
from halfmove.render.blocks import Block, Boards, Chart, Note, Paragraph, Section, View
from halfmove.render.charts import Field
from halfmove.render.result import build_view
from halfmove.render.tables import Header, Number, Table

_TREND_SENTENCES = {
    "better": "It is getting better: the gap is smaller in the later half of these games.",
    "worse": "It is getting worse: the gap is wider in the later half of these games.",
    "unclear": "It has not clearly changed between the earlier and the later half of these games.",
    None: "These games are too few to tell whether it is getting better.",
}
_MIXED_SOURCES_SENTENCE = (
    " So that the periods can be compared, the lines use the quick search for every game, and may lie above or below "
    "the figures in the text."
)
_MAX_STRENGTHS = 3


@build_view.register
def _render_measure(measure: Measure) -> View:
    """Return the view of `measure`."""
    return View(measure.title, measure.text, list(_render_measure_blocks(measure)))


def render_priority_sections(measures: Mapping[str, Measure], priorities: list[str]) -> Iterator[Section]:
    """Yield a section for each of `priorities` in `measures`, or if there are none, for the measure to practise."""
    for rank, measure in enumerate(map(measures.__getitem__, priorities), 1):
        yield Section(
            f"priority-{rank}",
            measure.title,
            measure.text,
            list(_render_measure_blocks(measure)),
            badge=f"Priority {rank}",
        )
    for measure in () if priorities else (measure for measure in measures.values() if len(measure.examples)):
        text = f"No weakness sets you apart from your opponents, so start with what they do too. {measure.text}"
        yield Section("practice", measure.title, text, list(_render_measure_blocks(measure)), badge="Worth practising")


def render_strength_sections(measures: Mapping[str, Measure]) -> Iterator[Section]:
    """Yield one section with the largest significant strengths in `measures`, if there are any."""
    strengths = [measure for measure in measures.values() if measure.verdict == "stands out" and not measure.weakness]
    top_strengths = sorted(strengths, key=lambda measure: measure.cost.value if measure.cost else 0)[:_MAX_STRENGTHS]
    if top_strengths:
        yield Section(
            "strengths", "Strengths", top_strengths[0].text, [Paragraph(measure.text) for measure in top_strengths[1:]]
        )


def render_table_section(measures: Mapping[str, Measure], method_description: str) -> Iterator[Section]:
    """Yield one section with a table of the estimated `measures`, introduced by `method_description`."""
    estimated_measures = [measure for measure in measures.values() if measure.cost and measure.difference]
    header: Header = [
        "Measure",
        "You",
        "Opponents",
        ("At large", "", "reference"),
        ("Rating points lost", "+z.0f", "cost"),
    ]
    rows = [
        (
            measure.title
            + (f"\nA {'weakness' if measure.weakness else 'strength'}" if measure.verdict == "stands out" else ""),
            *(
                None if rate is None else Number(rate, measure.spec)
                for rate in (measure.you, measure.opponents, measure.reference)
            ),
            measure.cost,
        )
        for measure in sorted(
            estimated_measures,
            key=lambda measure: (measure.verdict != "stands out", -measure.cost.value if measure.cost else 0),
        )
    ]
    caption = (
        "Opponents are your own, as if they had your rating. At large are other players of your rating and speed. The "
        "rating points go by how your results follow each measure. They overlap, so do not add them up."
    )
    if rows:
        table = Table("peers", "You beside your peers", header, rows, caption)
        yield Section("measures", "Every measure", method_description, [table], fold_label="More")


def _render_measure_blocks(measure: Measure) -> Iterator[Block]:
    """Yield the advice, trend chart and example boards of `measure`."""
    if len(measure.periods):
        x = Field("game", "Game, from the oldest read", "d")
        y = Field("value", measure.unit, measure.spec)
        reference_sentence = f" Players at large of your rating and speed: {measure.reference or 0:{measure.spec}}."
        caption = f"With 95% bands.{reference_sentence * (measure.reference is not None)}"
        if measure.has_mixed_sources:
            caption += _MIXED_SOURCES_SENTENCE
        yield Note(f"{measure.advice} {_TREND_SENTENCES[measure.trend]}")
        yield Chart(
            "periods", "You and your opponents", caption, charts.build_line_plot(measure.periods, x, y, "who", 170)
        )
    if len(measure.examples):
        yield Boards([build_move_board(row) for row in measure.examples.iter_rows(named=True)])

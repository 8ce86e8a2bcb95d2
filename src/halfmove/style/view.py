"""The views of a style model, its scores and its identifications."""

from collections.abc import Iterator

from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Figure, Headlines, Note, Paragraph, View
from halfmove.render.charts import Field
from halfmove.render.phrases import format_estimate
from halfmove.render.result import build_view
from halfmove.render.scores import build_comparison_blocks, build_probability_plot
from halfmove.render.tables import FormattedNumber, Header, Table
from halfmove.runtime.text import format_count
from halfmove.style.model import Model
from halfmove.style.result import BASELINE_NAME, ErrorRates, Evaluation, Identified, Scored
from halfmove.style.scoring import MAX_GAMES_PER_CANDIDATE, TRAIN_FRACTION

_MAX_LISTED_CANDIDATES = 5


@build_view.register
def _view_model(model: Model) -> View:
    """Return the view of `model`: its training data and error rates."""
    finding = f"A model of {format_count(len(model.candidates), 'candidate')}: {model.card.summary()}."
    return View("A model of players", finding, list(_iter_error_rate_tables(model.error_rates())))


@build_view.register
def _view_scores(scored: Scored) -> View:
    """Return the view of `scored`: its accuracy by set size, beside the baseline."""
    title = "Who played each game?"
    finding = f"Scored {format_count(scored.sides, 'side')}."
    if scored.comparison is None:
        return View(title, f"{finding} Too few have enough moves to judge the answers by.")
    rows = list(scored.accuracy_by_games.items())
    pooled = Table("accuracy", "How often the likeliest candidate is right", ["Games pooled", ("Right", ".1%")], rows)
    return View(title, finding, [pooled, *build_comparison_blocks(scored.comparison)])


@build_view.register
def _view_identification(result: Identified) -> View:
    """Return the view of `result`: the most probable candidates, and the habits that favour the first."""
    verdict = "match none of the candidates" if result.answer is None else f"are most like those of {result.answer}"
    answers = [*list(result.candidates.items())[:_MAX_LISTED_CANDIDATES], ("None of these", result.none_of_these)]
    answers.sort(key=lambda answer: -answer[1])
    caption = "“None of these” was taken to be as likely as not beforehand."
    rows = [(name, FormattedNumber(probability, _format_percent(probability))) for name, probability in answers]
    habits_title = "What favours {} over {}".format(*result.candidates)
    caveat = "A likeness is not proof."
    rates = result.error_rates
    if rates:
        caveat += (
            f" From {format_count(rates.games, 'game')}, this model names "
            f"{format_estimate(rates.outsider_named, '.0%')} of "
            f"outsiders, and refuses {format_estimate(rates.candidate_refused, '.0%')} of candidates."
        )
    blocks: list[Block] = [
        Chart("answer", "The chance of each", "A likeness is not proof.", build_probability_plot(dict(answers))),
        Table("chances", "The likeliest answers", ["Player", "Chance"], rows, caption),
        Table("habits", habits_title, ["Habit", ("Log odds a game", "+.2f")], list(result.habits.items())),
        Note(caveat),
    ]
    finding = f"The habits in {format_count(result.games, 'game')} ({result.mode}) {verdict}."
    return View("Whose games are these?", finding, blocks)


@build_view.register
def _view_evaluation(result: Evaluation) -> View:
    """Return the report section for `result`: its accuracy, charts and error rates."""
    candidate_count = result.confusion["player"].n_unique()
    baseline_accuracy = result.comparison.scores[BASELINE_NAME].accuracy
    finding = (
        f"With names and ratings hidden, the habits in one game pick its player out of {candidate_count} in "
        f"{format_estimate(result.accuracy_by_games[1], '.0%')} of later games; "
        f"always naming the most active gets {baseline_accuracy.value:.0%}."
    )
    figures = [
        Figure.from_estimate(f"Right from {'one game' if size == 1 else f'{size} games'}", share, ".0%")
        for size, share in result.accuracy_by_games.items()
        if size in (1, 3, 10)
    ]
    method = (
        f"The candidates are the {candidate_count} most active "
        f"players{', in games with clocks' if result.only_clocks else ''}. "
        f"The model learnt from {result.train.games:,} of their games, at most "
        f"{MAX_GAMES_PER_CANDIDATE * TRAIN_FRACTION:.0f} each, "
        f"and is tested on each one’s next, {result.test.games:,} in all. It compares what they play in the positions "
        "that they have met before, how they handle pieces and clock, and how their games end."
    )
    blocks = [
        Headlines([*figures, Figure.from_estimate("Naming the most active", baseline_accuracy, ".0%")]),
        Paragraph(method),
        *_iter_charts(result, candidate_count),
        *_iter_error_rate_tables(result.error_rates),
        Note("A likeness of habits is not proof of identity. This section names players: think before sharing it."),
    ]
    return View("Who played this game?", finding, blocks)


def _format_percent(probability: float) -> str:
    """Format `probability` as a percentage, never as 0% or 100%."""
    return "over 99.9%" if probability > 0.999 else "under 0.1%" if probability < 0.001 else f"{probability:.1%}"


def _iter_charts(result: Evaluation, candidate_count: int) -> Iterator[Block]:
    """Yield the accuracy by habit and the confusion matrix of `result`, which has `candidate_count` candidates."""
    habits = {
        name.capitalize(): estimate
        for name, estimate in sorted(result.by_habit.items(), key=lambda item: -item[1].value)
    }
    plot = charts.build_estimate_plot(
        habits, Field("habit", "Habit"), Field("right", "Right from one game", ".0%"), 1 / candidate_count
    )
    caption = "Each kind of habit alone, with 95% intervals. The dashed line is chance."
    yield Chart("habits", "What gives a player away", caption, plot)
    share = Field("share", "Share of the player’s games", ".0%", (0, 1))
    plot = charts.build_heatmap(
        result.confusion, Field("named", "Named"), Field("player", "Player"), share, 40 + 18 * candidate_count
    )
    caption = "From single games. A dark diagonal means that players are told apart."
    yield Chart("confusion", "Who is taken for whom", caption, plot)


def _iter_error_rate_tables(rates: list[ErrorRates]) -> Iterator[Block]:
    """Yield the table of `rates`, unless there are none."""
    if rates:
        outsider_count = rates[0].outsiders
        outsiders = (
            f"{outsider_count} players left out of training"
            if outsider_count
            else "each candidate in turn, struck off the list"
        )
        caption = f"On the latest training games. Outsiders are {outsiders}. The 95% intervals resample players."
        header: Header = ["Games", ("Right candidate", ".0%"), ("Candidate refused", ".0%"), ("Outsider named", ".0%")]
        rows = [(rate.games, rate.right, rate.candidate_refused, rate.outsider_named) for rate in rates]
        yield Table("error_rates", "When the answer may be “none of these”", header, rows, caption)

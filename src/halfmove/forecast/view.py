"""Views of a prediction, a model, and its scores against the baselines."""

from collections.abc import Iterator

import polars as pl

from halfmove.forecast.model import Model
from halfmove.forecast.result import CURVE_LABEL, ELO_LABEL, Compared, Evaluation, Prediction, RatingBand, Scored, Tuned
from halfmove.render import sampling
from halfmove.render.blocks import Block, Chart, Figure, Headlines, Note, Paragraph, View
from halfmove.render.phrases import describe_gain, describe_gain_direction, describe_period, format_estimate
from halfmove.render.result import build_view
from halfmove.render.scores import build_calibration_chart, build_comparison_blocks, build_probability_plot
from halfmove.render.tables import Gain, Header, Table, convert_frame_to_records
from halfmove.render.theme import RESULT_NAMES
from halfmove.runtime.text import SCALE_NAMES, format_count
from halfmove.stats.intervals import Estimate
from halfmove.stats.splits import Period

_TITLE = "Who will win?"
_MAX_FEATURES_SHOWN = 8
_CURVE_ONLY_TEXT = "the model is a rating curve with White’s edge, since"
_HISTORY_TEXT = "the model follows each player’s skill, form and habits through their earlier games"
_STAGE_DESCRIPTIONS = {
    None: f"{_CURVE_ONLY_TEXT} these games are too few to learn from the players’ histories",
    "curve": f"{_CURVE_ONLY_TEXT} the players’ histories did not help on these games",
    "linear": f"{_HISTORY_TEXT}, and weighs them with the ratings in a linear model",
    "trees": f"{_HISTORY_TEXT}, weighs them with the ratings in a linear model, and corrects that with small trees",
}
_REFITTED_CAPTION = "The baselines are fitted to the earlier of these games."
_NOT_REFITTED_CAPTION = (
    "The baselines are those of the model's training games: too few of these came earlier to fit them to."
)
_BASELINES_CAPTION = (
    "The curve is fitted on the training games only. Elo’s expectation divides the decisive games, with draws at "
    "their usual share. Result shares ignore the players."
)


@build_view.register
def _build_prediction_view(prediction: Prediction) -> View:
    """Build the view of `prediction`: the outcome probabilities and the main reasons."""

    def format_player(name: str, rating: int | None) -> str:
        return name if name == str(rating) else f"{name} ({rating or 'unrated'})"

    players = (
        f"{format_player(prediction.white, prediction.white_rating)} against "
        f"{format_player(prediction.black, prediction.black_rating)}"
    )
    ratings = f"{SCALE_NAMES[prediction.scale]} {prediction.speed + ' ' if prediction.speed else ''}ratings"
    finding = f"White wins {prediction.p_white:.1%}, draw {prediction.p_draw:.1%}, Black wins {prediction.p_black:.1%}."
    plot = build_probability_plot(
        dict(zip(RESULT_NAMES, (prediction.p_white, prediction.p_draw, prediction.p_black), strict=True)), coloured=True
    )
    blocks: list[Block] = [Chart("chances", "The chances before the game", "", plot)]
    rows = [
        (reason, "White" if points > 0 else "Black", abs(points))
        for reason, points in prediction.reasons.items()
        if abs(points) >= 1
    ]
    if rows:
        blocks.append(Table("reasons", "The main reasons", ["Reason", "Favours", ("Rating points", ".0f")], rows))
    return View(players, finding, blocks, subtitle=f"In {ratings}")


@build_view.register
def _build_model_view(model: Model) -> View:
    """Build the view of `model`: its stages, learning curves and feature importances."""
    blocks: list[Block] = [Paragraph(sentence) for sentence in _iter_stage_descriptions(model)]
    header: Header = [("Games fitted on", ","), ("Log loss on later games", ".4f", "log_loss"), ("Cost", "+.4f")]
    for scale, curve in model.learning_curves.items():
        title = f"The {SCALE_NAMES[scale]} model learnt from a random sample. Every game still counted as history."
        rows = [(point.games, point.log_loss, point.cost) for point in curve]
        blocks.append(Table(f"learning_curve_{scale}", title, header, rows, sampling.describe_sampling_cost(curve)))
    for (scale,), importances in model.importances.group_by("scale", maintain_order=True):
        top_importances = importances.filter(
            (pl.int_range(pl.len()) < _MAX_FEATURES_SHOWN) | pl.col("feature").is_in(list(model.own_features))
        )
        title = f"What the {SCALE_NAMES[scale]} model relies on"
        caption = "The rise in log loss when it is shuffled."
        importance_rows = [(name, Estimate(*estimate_fields)) for _, name, *estimate_fields in top_importances.rows()]
        blocks.append(
            Table(f"importances_{scale}", title, ["Feature", ("Importance", ".4f")], importance_rows, caption)
        )
    return View("A forecast", f"A forecast: {model.card.summary()}.", blocks)


def _iter_stage_descriptions(model: Model) -> Iterator[str]:
    """Yield a sentence for each rating scale of `model` that says which stages it uses."""
    for scale, details in model.card.details["scales"].items():
        if "stage" in details:
            yield (
                f"In {SCALE_NAMES[scale]} ratings, "
                f"{_STAGE_DESCRIPTIONS[details['stage'] if model.card.scores[scale] else None]}."
            )


@build_view.register
def _build_scored_view(scored: Scored) -> View:
    """Build the view of `scored`: the comparison with the baselines, overall and by rating band."""
    finding = f"Forecast {format_count(scored.games, 'game')}."
    comparison = scored.comparison
    if scored.without_history:
        finding += f" In {scored.without_history:,} of them a player has no earlier game here to go by."
    if comparison is None:
        estimated_clause = ", and no estimated rating," if scored.estimated else ""
        return View(_TITLE, f"{finding} Too few have a result{estimated_clause} to score by.")
    curve_label, gain = next(iter(comparison.gains.items()))
    finding += (
        f" On the {comparison.model.count:,} with a result and no estimated or provisional rating, the model is "
        f"{describe_gain(gain, f'the {curve_label.lower()}', '.4f')}."
    )
    blocks = build_comparison_blocks(
        comparison, _REFITTED_CAPTION if curve_label == CURVE_LABEL else _NOT_REFITTED_CAPTION
    )
    if len(scored.by_rating) > 1:
        header: Header = ["Rating", "Games", ("Log loss", ".4f"), ("Against the curve", ".4f", "gain")]
        bands = convert_frame_to_records(RatingBand, scored.by_rating)
        rows = [(f"{band.from_rating}-{band.to_rating}", band.games, band.log_loss, Gain(band.gain)) for band in bands]
        blocks.append(Table("by_rating", "By the players’ mean rating", header, rows))
    return View(_TITLE, finding, blocks)


@build_view.register
def _build_compared_view(compared: Compared) -> View:
    """Build the view of `compared`."""
    finding = (
        f"On {format_count(compared.games, 'game')}, the first forecast is "
        f"{describe_gain(compared.gain, 'the second', '.4f')}."
    )
    return View("Two forecasts", finding, build_comparison_blocks(compared.comparison))


@build_view.register
def _build_tuned_view(tuned: Tuned) -> View:
    """Build the view of `tuned`: the best settings and their test scores."""
    finding = (
        f"The best of {format_count(tuned.trials, 'trial')} has a validation log loss of "
        f"{tuned.validation_log_loss:.4f}, "
        f"where the usual settings have {tuned.usual_validation_log_loss:.4f}."
    )
    settings = Table("settings", "The best settings", ["Setting", "Value"], list(tuned.settings.items()))
    caption = f"On the last {format_count(tuned.test.games, 'game')}, which the search never saw."
    return View("A tuned forecast", finding, [settings, *build_comparison_blocks(tuned.comparison, caption)])


@build_view.register
def _build_evaluation_view(evaluation: Evaluation) -> View:
    """Build the report's view of `evaluation`: scores, calibration and learning curve."""
    card = evaluation.model.card
    scores = evaluation.comparison.model
    gains = evaluation.comparison.gains
    elo_verdict = describe_gain_direction(gains[ELO_LABEL])
    curve_verdict = describe_gain_direction(gains[CURVE_LABEL])
    finding = (
        f"Before the first move, the model calls {format_estimate(scores.accuracy, '.1%')} of later games; by log loss "
        f"it is {elo_verdict} Elo’s formula and "
        f"{'' if curve_verdict == elo_verdict else curve_verdict + ' '}the fitted curve."
    )
    figures = [
        Figure.from_estimate("Results called", scores.accuracy, ".1%"),
        Figure.from_estimate("Log loss", scores.log_loss, ".3f"),
    ]
    figures += [
        Figure.from_gain("Elo", gains[ELO_LABEL], ".4f"),
        Figure.from_gain("the curve", gains[CURVE_LABEL], ".4f"),
    ]
    method = (
        f"{next(_iter_stage_descriptions(evaluation.model))} It learnt from "
        f"{describe_period(Period(card.games, card.first_date, card.last_date))}. Every score here is on the last "
        f"{describe_period(evaluation.test)}. Log loss measures how surprised a forecast is by what happens, "
        "so lower is "
        "better."
    )
    blocks = [
        Headlines(figures),
        Paragraph(method),
        *build_comparison_blocks(evaluation.comparison, _BASELINES_CAPTION),
        *build_calibration_chart(evaluation.calibration),
        *sampling.build_sample_note(card.games + evaluation.test.games, evaluation.sampled_from, "usable games"),
        *sampling.build_learning_curve_chart(next(iter(evaluation.model.learning_curves.values()), ())),
    ]
    if evaluation.test.first is None:
        blocks.append(Note("The later games have no dates, so they are taken in the order given."))
    elif card.last_date == evaluation.test.first:
        blocks.append(Note("These games cover too few days to be split between days, so they are split within one."))
    return View(_TITLE, finding, blocks)

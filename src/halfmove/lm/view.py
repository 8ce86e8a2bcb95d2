"""Views of move models, their scores, their training and their play."""

import math
from collections.abc import Iterator

import polars as pl

from halfmove.lm.match_play import Match
from halfmove.lm.metrics import MoveScores
from halfmove.lm.model import Model
from halfmove.lm.sampling import Sampled
from halfmove.lm.scoring import MIN_GAMES, BandScores, PhaseScores, Scored
from halfmove.lm.training.ablation import REFERENCE, Trial
from halfmove.lm.training.reinforcement import Reinforced
from halfmove.models.storage import Card
from halfmove.render import charts
from halfmove.render.blocks import Block, Chart, Note, Paragraph, View
from halfmove.render.charts import Field
from halfmove.render.phrases import describe_gain, format_estimate, format_number
from halfmove.render.result import build_view
from halfmove.render.tables import Header, Number, Table, convert_frame_to_records
from halfmove.runtime.text import SCALE_NAMES, format_count
from halfmove.stats.intervals import Estimate

_BASELINE_LABEL = "A random legal move"
_LEGAL = ("Legal before masking", ".1%", "legal")
_MATCHED = ("The move played", ".1%", "matched")
_BITS = ("Bits a move", ".3f", "bits")
_METHOD = Paragraph(
    "The model gives each legal move a chance. A move that it gave one chance in two is one bit of surprise, one in "
    "four is two bits, and so on. Being predictable is neither good nor bad play: recaptures and well-known openings "
    "are easy to guess."
)


@build_view.register
def _build_model_view(model: Model) -> View:
    """Return the view of the validation scores on the card of `model`."""
    saved_scores = model.card.scores
    scores = MoveScores(
        saved_scores["moves"],
        **{name: Estimate(**estimate) for name, estimate in saved_scores.items() if name != "moves"},
    )
    table = _build_scores_table("On the latest games, which were held back", scores, model.card)
    return View("A move model", f"A move model: {model.card.summary()}.", [table])


@build_view.register
def _build_score_view(result: Scored) -> View:
    """Return the view of `result`, overall, by phase and by rating."""
    title = "How predictable are the moves?"
    scores = result.scores
    moves = f"{format_count(result.moves, 'move')} in {format_count(result.games, 'game')}"
    if scores is None:
        return View(title, f"Predicted {moves}.")
    finding = (
        f"A model of human play guesses {format_estimate(scores.matched, '.1%')} of {moves}, "
        f"where a random legal move is right {scores.baseline_matched.value:.1%} of the time."
    )
    phases = {row.phase.capitalize(): row.scores for row in convert_frame_to_records(PhaseScores, result.by_phase)}
    bands = {
        f"{SCALE_NAMES[row.scale]} {row.from_rating}–{row.to_rating - 1}": row.scores
        for row in convert_frame_to_records(BandScores, result.by_rating)
    }
    phase_caption = (
        "The opening is ten moves. The endgame has at most six pieces beside kings and pawns. Few legal moves leave "
        "less room for surprise, so read the bits beside those at random."
    )
    band_caption = f"By the mover’s rating before the game, where a band has {MIN_GAMES} games."
    blocks = [
        _build_scores_table("The model beside chance", scores, result.card),
        _METHOD,
        *_iter_breakdown_blocks(
            "phase", phase_caption, {"All moves": scores} | phases, {_BASELINE_LABEL: scores.baseline_matched}
        ),
        *_iter_breakdown_blocks("rating", band_caption, bands, {}),
        *map(Note, result.notes),
    ]
    return View(title, finding, blocks)


def _build_scores_table(title: str, scores: MoveScores, card: Card) -> Table:
    """Return a table called `title` of `scores` beside the baseline, captioned for the network on `card`."""
    rows = [
        ("The model", scores.legal, scores.matched, scores.bits),
        (_BASELINE_LABEL, None, scores.baseline_matched, scores.baseline_bits),
    ]
    caption = "With 95% intervals."
    if card.details["network"] == "board":
        caption += (
            " The board model sees the position, the last moves, a short search, and the mover’s rating and clock. "
            "Its inputs describe the legal moves, so its legal rate is no test of the rules."
        )
    if card.details["network"] == "square":
        caption += (
            " The square model sees the position, the last moves, and both players’ ratings and clocks. It scores "
            "only legal moves, so its legal rate is no test of the rules."
        )
    return Table("scores", title, ["", _LEGAL, _MATCHED, _BITS], rows, caption)


def _iter_breakdown_blocks(
    dimension: str, caption: str, groups: dict[str, MoveScores], baseline: dict[str, Estimate]
) -> Iterator[Block]:
    """Yield a chart and a table with `caption` of any `groups` along `dimension`, charted beside `baseline`."""
    if groups:
        accuracies = {name: scores.matched for name, scores in groups.items()} | baseline
        plot = charts.build_estimate_plot(
            accuracies, Field(dimension, dimension.capitalize()), Field("matched", "Moves guessed", ".1%")
        )
        yield Chart(
            f"by_{dimension}", f"By {dimension}", "How often the likeliest move was played, with 95% intervals.", plot
        )
        header: Header = [dimension.capitalize(), "Moves", _MATCHED, _BITS, ("At random", ".3f", "baseline_bits")]
        rows = [
            (name, scores.moves, scores.matched, scores.bits, scores.baseline_bits.value)
            for name, scores in groups.items()
        ]
        yield Table(f"by_{dimension}", f"The figures by {dimension}", header, rows, caption)


@build_view.register
def _build_trial_view(trial: Trial) -> View:
    """Return the view of the variants and learning curves of `trial`."""
    best = min(trial.arms, key=lambda arm: arm.bits.value)
    finding = (
        f"After {trial.minutes:g} minutes each, on {trial.moves:,} moves of {format_count(trial.games, 'later game')}, "
        f"{best.name} needs the fewest bits a move: {format_estimate(best.bits, '.3f')}."
    )
    header: Header = ["Arm", _LEGAL, _MATCHED, _BITS, (f"Against {REFERENCE}", "+.3f", "extra_bits"), "By seed"]
    rows = []
    for arm in trial.arms:
        extra = None if arm.name == REFERENCE else arm.extra_bits
        seeds = map("{:.3f}".format, arm.bits_by_seed)
        rows.append((arm.name, arm.legal, arm.matched, arm.bits, extra, ", ".join(seeds)))
    baseline = ("random", None, trial.baseline_matched, trial.baseline_bits, None, None)
    caption = "The 95% intervals resample games. For the luck of training, compare the seeds."
    table = Table("arms", "The ablation", header, [*rows, baseline], caption)
    return View("The same GPT, for the same time", finding, [table, *_iter_learning_curve_charts(trial.curves)])


def _iter_learning_curve_charts(curves: pl.DataFrame) -> Iterator[Block]:
    """Yield charts of `curves`, averaged over seeds: one of tokenizers, and one of BPE's variants."""
    points = curves.with_columns(point=pl.int_range(pl.len()).over("arm", "seed"))
    means = points.group_by("arm", "point", maintain_order=True).agg(
        pl.col("minutes", "bits").mean(), low=pl.min("bits"), high=pl.max("bits")
    )
    is_variant = pl.col("arm").str.starts_with(f"{REFERENCE}-")
    axes = Field("minutes", "Minutes on one core"), Field("bits", "Bits a move, before masking", ".2f")
    for name, title, arm_filter in [
        ("tokens", "By kind of token", ~is_variant),
        ("variants", "BPE, with one thing changed", is_variant | (pl.col("arm") == REFERENCE)),
    ]:
        plot = charts.build_line_plot(means.filter(arm_filter).drop("point"), *axes, "arm")
        yield Chart(name, title, "On the latest games, held back. Lower is better. A band spans the seeds.", plot)


@build_view.register
def _build_reinforcement_view(result: Reinforced) -> View:
    """Return the view of the measures in `result`, before and after."""
    change = result.cp_loss.change
    comparison = describe_gain(Estimate(-change.value, -change.high, -change.low), "before", ".1f", "centipawn loss")
    measures = [
        ("Centipawn loss, likeliest", ".1f", result.cp_loss),
        ("Centipawn loss, drawn", ".1f", result.drawn_cp_loss),
        (*_LEGAL[:2], result.legal),
        (*_MATCHED[:2], result.matched),
        (*_BITS[:2], result.bits),
    ]
    rows = [
        (
            name,
            Number(measure.before, number_format),
            Number(measure.after, number_format),
            Number(measure.change, f"+{number_format}"),
        )
        for name, number_format, measure in measures
    ]
    title = f"On {result.moves:,} moves of the latest games, which were held back, with 95% intervals"
    player_loss = format_estimate(result.players_cp_loss, ".1f")
    caption = (
        f"{result.engine} judged {result.judged:,} of them. The players lost {player_loss} centipawns a move there."
    )
    table = Table("changes", title, ["Measure", "Before", "After", "Change"], rows, caption)
    match = f"It scores {format_estimate(result.match.score, '.0%')} against the old model."
    return View("Reinforcement", f"The model’s likeliest move is now {comparison}. {match}", [table])


@build_view.register
def _build_sample_view(result: Sampled) -> View:
    """Return the view of the sampled game `result`."""
    return View("A game by a move model", result.text, [*map(Note, iter_sample_notes(result))])


def iter_sample_notes(result: Sampled) -> Iterator[str]:
    """Yield sentences on the imitated level and any illegal move in `result`."""
    if result.scale:
        yield f"Played as by a {result.rating} in {SCALE_NAMES[result.scale]} ratings."
    if result.illegal:
        yield f"After {format_count(len(result.moves), 'legal move')} it wrote {result.illegal!r}."


@build_view.register
def _build_match_view(match: Match) -> View:
    """Return the view of the score and terminations of `match`."""
    gap = match.rating_difference
    if math.isfinite(gap.value):
        difference = format_estimate(gap, "+.0f")
    else:
        difference = (
            f"at least {format_number(gap.low, '+.0f')}"
            if gap.value > 0
            else f"at most {format_number(gap.high, '+.0f')}"
        )
    finding = (
        f"{match.player} against {match.opponent}: {match.wins} won, {match.draws} drawn, {match.losses} lost. "
        f"Score {format_estimate(match.score, '.0%')}. Rating difference {difference}."
    )
    return View("A match", finding, [Table("endings", "Endings", ["Ended by", "Games"], list(match.endings.items()))])

"""Definitions of the measures. Each is the mean of a value over some of a side's moves, or once for each game.

After changing a definition, regenerate reference.csv.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import polars as pl

from halfmove.personal.finding import MIN_GAMES
from halfmove.position.accuracy import compute_move_accuracy
from halfmove.position.judgement import JUDGEMENT_THRESHOLDS
from halfmove.position.phases import PHASES

_, MISTAKE, BLUNDER = JUDGEMENT_THRESHOLDS
TIME_TROUBLE_FRACTION = 0.1  # of the base time
MIRRORED_MEASURES = ("converting", "saving")  # the player's rate in one determines the opponents' rate in the other
_WINNING_PERCENT = 80
_OPENING_MOVE_COUNT = 12
_MAX_OPENINGS = 4
_SIDE_KEYS = ("game", "colour")
_win_percent_before, _win_percent_lost, _time_fraction, _score, _move_number = map(
    pl.col, ("before", "lost", "left", "score", "move_number")
)
_IS_UNDECIDED = _win_percent_before.is_between(20, 95)  # in a decided game, no move changes the win percentage much


class MeasureDefinition(NamedTuple):
    """A measure: the mean of `value` over the moves that satisfy `condition`, and how to present it."""

    title: str
    family: str  # measures of one family cover similar moves, so at most one of them is a priority
    value: pl.Expr
    condition: pl.Expr
    template: str  # has the fields {you} and {they}
    unit: str
    advice: str
    example_condition: pl.Expr  # selects the moves that illustrate the measure
    format_spec: str = ".1%"
    higher_is_better: bool = False
    prior_relative_sd: float = 0.2  # the prior's standard deviation between players, as a fraction of the mean rate
    shows_clock: bool = False  # whether its examples show the time spent, and need no better move


_define_accuracy_measure = partial(MeasureDefinition, higher_is_better=True, prior_relative_sd=0.015)
_define_score_measure = partial(MeasureDefinition, format_spec=".0%", higher_is_better=True)
_define_clock_measure = partial(MeasureDefinition, format_spec=".0%", prior_relative_sd=0.5, shows_clock=True)


def build_definitions(moves: pl.DataFrame) -> dict[str, MeasureDefinition]:
    """Return all measure definitions by name. `moves`, rows of `EvaluatedGames.moves`, determine the openings."""
    return dict(
        [
            *_define_phase_measures(),
            *_define_tactical_measures(),
            *_define_result_measures(),
            *_define_clock_measures(),
            *_define_opening_measures(moves),
        ]
    )


def compute_side_totals(moves: pl.DataFrame, measures: Mapping[str, MeasureDefinition]) -> pl.DataFrame:
    """Sum each of `measures` over each side's `moves`, as the columns measure, game, colour, total and count.

    A side with no eligible move for a measure has no row for it.
    """
    moves = moves.with_columns(
        accuracy=pl.Series(compute_move_accuracy(moves["lost"].to_numpy()) / 100, nan_to_null=True)
    )

    def sum_measure(name: str, definition: MeasureDefinition) -> pl.LazyFrame:
        values = (
            moves.lazy()
            .select(*_SIDE_KEYS, value=pl.when(definition.condition).then(definition.value.cast(pl.Float64)))
            .drop_nulls()
        )
        return values.group_by(_SIDE_KEYS).agg(total=pl.sum("value"), count=pl.len()).with_columns(measure=pl.lit(name))

    return pl.concat(sum_measure(*item) for item in measures.items()).sort("measure", *_SIDE_KEYS).collect()


def _is_first_occurrence(condition: pl.Expr) -> pl.Expr:
    """Return an expression that is true only at a side's first move of a game that satisfies `condition`."""
    return pl.col("ply") == pl.when(condition).then("ply").min().over(_SIDE_KEYS)


def _is_sustained(condition: pl.Expr) -> pl.Expr:
    """Return whether `condition` holds at a move and at the side's previous move, so not only during an exchange."""
    return condition & condition.shift(2) & (pl.col("ply") >= 2)


def _define_phase_measures() -> Iterator[tuple[str, MeasureDefinition]]:
    """Yield the name and definition of the accuracy and blunder rate in each phase."""
    advice_by_phase = (
        "After each game, look up the first move that you did not know, and learn that one move.",
        "Before each move, look at every check, capture and threat that it would allow.",
        "Count the race before each trade or pawn move, and play out the endings below against an engine.",
    )
    for phase, advice in zip(PHASES, advice_by_phase, strict=True):
        condition = (pl.col("phase") == phase) & _IS_UNDECIDED
        example_condition = pl.col("phase") == phase
        template = f"Your accuracy in the {phase} is {{you}}, and that of your opponents {{they}}."
        yield (
            f"{phase}-accuracy",
            _define_accuracy_measure(
                f"Accuracy in the {phase}",
                phase,
                pl.col("accuracy"),
                condition,
                template,
                "Accuracy",
                advice,
                example_condition,
            ),
        )
        template = f"You blunder on {{you}} of your moves in the {phase}, and your opponents on {{they}}."
        title = f"Blunders in the {phase}"
        yield (
            f"{phase}-blunders",
            MeasureDefinition(
                title, phase, _win_percent_lost >= BLUNDER, condition, template, "Of moves", advice, example_condition
            ),
        )


def _define_tactical_measures() -> Iterator[tuple[str, MeasureDefinition]]:
    """Yield the name and definition of the measures of hanging pieces and missed chances."""
    hangs_piece = (pl.col("exposed") >= 2) & (_win_percent_lost >= MISTAKE)
    yield (
        "hanging-pieces",
        MeasureDefinition(
            "Pieces left hanging",
            "hanging",
            hangs_piece,
            _IS_UNDECIDED,
            "You leave a piece to be taken on {you} of your moves, and your opponents on {they}.",
            "Of moves",
            "Once you have chosen a move, and before you play it, ask what can be taken afterwards.",
            hangs_piece,
        ),
    )
    follows_blunder = (_win_percent_lost.shift() >= BLUNDER) & (pl.col("ply") > 0) & (_win_percent_before >= 50)
    yield (
        "missed-chances",
        MeasureDefinition(
            "Chances missed",
            "chances",
            _win_percent_lost >= MISTAKE,
            follows_blunder,
            "You let {you} of your opponents’ blunders go unpunished, and they let {they} of yours.",
            "Of chances",
            "After each of their moves, ask what it stopped defending, and look at your checks and captures first.",
            follows_blunder,
        ),
    )


def _define_result_measures() -> Iterator[tuple[str, MeasureDefinition]]:
    """Yield the name and definition of the scores from won positions, lost positions and each type of ending."""
    is_winning = _is_sustained(_win_percent_before >= _WINNING_PERCENT)
    is_losing = _is_sustained(_win_percent_before <= 100 - _WINNING_PERCENT)
    yield (
        "converting",
        _define_score_measure(
            "Converting won positions",
            "results",
            _score,
            _is_first_occurrence(is_winning),
            "From a winning position you score {you}, and your opponents {they}.",
            "Score",
            "When ahead, stop their threats first and trade pieces. Replay the positions below until you win them.",
            (_win_percent_before >= _WINNING_PERCENT) & (_score < 1),
            prior_relative_sd=0.05,
        ),
    )
    yield (
        "saving",
        _define_score_measure(
            "Saving lost positions",
            "results",
            _score,
            _is_first_occurrence(is_losing),
            "From a lost position you score {you}, and your opponents {they}.",
            "Score",
            "Do not resign early. Keep pieces on and set problems: opponents of your level often give the game back.",
            is_losing.cum_max().over(_SIDE_KEYS) & (_score == 0) & (_win_percent_before >= 45),
        ),
    )
    endings = {"pawn": "^[KPv]+$", "rook": "^KR+P*vKR+P*$", "minor-piece": "^K[BN]+P*vK[BN]+P*$"}
    endings |= {"queen": "^KQP*vKQP*$", "rook-and-piece": "^KR+[BN]+P*vKR+[BN]+P*$"}
    for kind, material_pattern in endings.items():
        is_in_ending = _is_sustained(pl.col("material").str.contains(material_pattern) & (pl.col("phase") == "endgame"))
        starts_level = (
            _win_percent_before.filter(is_in_ending).first().over("game") - 50
        ).abs() < _WINNING_PERCENT - 50
        yield (
            f"{kind}-endings",
            _define_score_measure(
                f"{kind.capitalize()} endings".replace("-and-", " and "),
                "endgame",
                _score,
                (pl.col("ply") < 2) & starts_level,
                f"In {kind} endings that begin about level, you score {{you}} and your opponents {{they}}.",
                "Score",
                f"Learn the basic {kind} endings, and play out the positions below against an engine.",
                is_in_ending & (_score < 1),
                prior_relative_sd=0.15,
            ),
        )


def _define_clock_measures() -> Iterator[tuple[str, MeasureDefinition]]:
    """Yield the name and definition of each measure of time usage."""
    spent_seconds = pl.col("spent_seconds")
    base_seconds = pl.col("base_seconds")
    is_slowest_move = (spent_seconds == spent_seconds.max().over(_SIDE_KEYS)) & (spent_seconds > 0)
    has_time_trouble = _time_fraction.min().over(_SIDE_KEYS) < TIME_TROUBLE_FRACTION
    yield (
        "opening-time",
        _define_clock_measure(
            "Time used in the opening",
            "opening time",
            1 - _time_fraction,
            _move_number == 11,
            "Your first ten moves take {you} of your time, and those of your opponents {they}.",
            "Of the starting time",
            "Settle on one opening for each colour, and play the moves that you know at once.",
            (_move_number <= 10) & (spent_seconds >= base_seconds / 20),
        ),
    )
    is_fast_mistake = (spent_seconds <= (base_seconds + 40 * pl.col("increment_seconds").fill_null(0)) / 160) & (
        _win_percent_lost >= MISTAKE
    )
    has_ample_time = _IS_UNDECIDED & (_time_fraction > 0.3) & (_move_number > 5) & (base_seconds >= 180)
    yield (
        "hasty-moves",
        MeasureDefinition(
            "Moves made too fast",
            "haste",
            is_fast_mistake,
            has_ample_time,
            "With time in hand, {you} of your moves are mistakes made at once. Of your opponents’ moves, {they} are.",
            "Of moves",
            "Take your hand off the mouse. After any capture, check or threat, spend a few seconds before you reply.",
            is_fast_mistake & has_ample_time,
            prior_relative_sd=0.4,
        ),
    )
    yield (
        "running-short",
        _define_clock_measure(
            "Running short of time",
            "clock",
            has_time_trouble,
            pl.col("ply") < 2,
            "You fall under a tenth of your time in {you} of your games, and your opponents in {they}.",
            "Of games",
            "Give each think a limit, and look at both clocks every five moves. Between two fair moves, just pick one.",
            is_slowest_move & has_time_trouble & (_score == 0),
        ),
    )
    yield (
        "short-of-time",
        MeasureDefinition(
            "Play when short of time",
            "scramble",
            _win_percent_lost >= BLUNDER,
            _IS_UNDECIDED & (_time_fraction < TIME_TROUBLE_FRACTION),
            "With under a tenth of your time left, you blunder on {you} of your moves, and your opponents on {they}.",
            "Of moves",
            "Solve easy puzzles against the clock, and when time is short keep every piece defended.",
            _time_fraction < TIME_TROUBLE_FRACTION,
        ),
    )
    yield (
        "time-losses",
        _define_clock_measure(
            "Losses on time",
            "clock",
            pl.col("lost_on_time"),
            pl.col("ply") < 2,
            "You lose {you} of your games on time, and your opponents {they}.",
            "Of games",
            "Play with an increment, or keep a third of your time for after move 30.",
            pl.col("lost_on_time") & (pl.col("ply") == pl.col("ply").max().over(_SIDE_KEYS)) & (pl.col("after") >= 50),
        ),
    )


def _define_opening_measures(moves: pl.DataFrame) -> Iterator[tuple[str, MeasureDefinition]]:
    """Yield the name and definition of the accuracy in each common opening of `moves`, which has the column own.

    The player is compared with the opponents who played the same side of that opening.
    """
    sides = moves.filter(pl.col("ply") < 2).drop_nulls("family").group_by("family", "colour")
    eligible_openings = sides.agg(games=pl.min_horizontal(pl.sum("own"), (~pl.col("own")).sum())).filter(
        pl.col("games") >= MIN_GAMES
    )
    ranked_openings = eligible_openings.sort("games", "family", descending=[True, False]).group_by(
        "colour", maintain_order=True
    )
    for colour, family, _ in ranked_openings.head(_MAX_OPENINGS).rows():
        name = f"{family} as {('White', 'Black')[colour]}"
        is_early_move = (
            (pl.col("family") == family) & (pl.col("colour") == colour) & (_move_number <= _OPENING_MOVE_COUNT)
        )
        escaped_name = name.replace("{", "(").replace("}", ")")
        template = f"In the {escaped_name}, your early moves are {{you}} accurate. Opponents on that side get {{they}}."
        advice = "Go through a few master games in this opening, and learn the better moves below."
        yield (
            name,
            _define_accuracy_measure(
                name,
                "opening",
                pl.col("accuracy"),
                is_early_move & _IS_UNDECIDED,
                template,
                "Accuracy",
                advice,
                is_early_move,
            ),
        )

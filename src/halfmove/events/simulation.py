"""Monte Carlo simulation of an event's remaining games. Each run samples every entrant's strength once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.events.knockout import collect_ties, compute_knockout_progress, get_main_ties, get_regular_length
from halfmove.events.pairings import BYE, PENDING, PLAYED
from halfmove.events.ranking import MAIN_UNIT, NO_OPPONENT, compute_run_ranks
from halfmove.events.schedule import Schedule
from halfmove.events.standings import ABSENT, build_ranking_input, drop_rest_rounds, get_board_point_system, list_sides
from halfmove.events.strengths import estimate_strengths
from halfmove.events.swiss import pair_round
from halfmove.events.tiebreaks import get_criteria
from halfmove.rating.paired_comparisons import compute_result_probabilities
from halfmove.runtime.arrays import Array, FloatArray, IntArray
from halfmove.runtime.errors import HalfmoveError

MAX_RUNS = 20_000
_MIN_RUNS = 400
_MAX_SWISS_ROUNDS = 40
DEFAULT_GAME_BUDGET = 4_000_000  # The number of simulated games over all runs.
_RANKED_PAIRINGS_PER_GAME = 4  # Ranking this many finished pairings costs about as much as simulating one game.
_kind = pl.col("kind")
_round = pl.col("round")


class SimulationRuns(NamedTuple):
    """The results of the simulated runs, as [run, entrant] arrays."""

    ranks: IntArray  # from 0
    next_scores: FloatArray  # in the entrant's next game or match, or NaN


def simulate_event(
    schedule: Schedule, tiebreaks: Sequence[str], seed: int, game_budget: int = DEFAULT_GAME_BUDGET
) -> SimulationRuns:
    """Return the final ranks of `schedule` in runs of about `game_budget` games in all, sampled from `seed`.

    Ties are broken by `tiebreaks` as in the standings, and then at random.

    Raises:
        HalfmoveError: If a Swiss has too many rounds to pair.
    """
    round_count = len(_get_rounds_to_pair(schedule))
    if round_count > _MAX_SWISS_ROUNDS:
        raise HalfmoveError(
            f"A Swiss may have {_MAX_SWISS_ROUNDS} rounds to come. Pass fewer `rounds`, or another `format`."
        )
    entrant_count = len(schedule.names)
    game_count = schedule.boards * (len(schedule.pairings.filter(kind=PENDING)) + round_count * entrant_count // 2)
    cost_per_run = entrant_count + game_count + len(schedule.pairings) // _RANKED_PAIRINGS_PER_GAME
    sampler = GameSampler(schedule, int(np.clip(game_budget // cost_per_run, _MIN_RUNS, MAX_RUNS)), seed)
    ranks: FloatArray | IntArray
    if schedule.format == "knockout":
        ranks, next_scores = _simulate_knockout(schedule, sampler)
    else:
        results = SimulatedResults(schedule, sampler)
        ranks = results.compute_ranks(tiebreaks)
        next_scores = results.get_next_scores()
    order = np.argsort(ranks + sampler.rng.random(ranks.shape), axis=1)
    return SimulationRuns(np.argsort(order, axis=1), next_scores)


def _get_rounds_to_pair(schedule: Schedule) -> range:
    """Return the Swiss rounds of `schedule` after the last one with a pairing. They may have requested byes."""
    if schedule.format != "swiss":
        return range(0)
    last_paired_round = schedule.pairings.filter(_kind != BYE).select(pl.max("round")).item() or 0
    return range(last_paired_round + 1, schedule.rounds + 1)


class GameSampler:
    """Samples results from one draw of the strengths for each run. Arrays of entrants are [run, pairing]."""

    def __init__(self, schedule: Schedule, run_count: int, seed: int) -> None:
        """Sample the strengths of the entrants of `schedule` for `run_count` runs, from `seed`."""
        self.rng = np.random.default_rng(seed)
        self.run_indices = np.arange(run_count)[:, None]
        self._strengths = estimate_strengths(schedule)
        self._samples = self.rng.normal(
            self._strengths.means, self._strengths.standard_errors, (run_count, len(schedule.names))
        )

    def sample_games(self, white: IntArray, black: IntArray, game_count: int) -> tuple[IntArray, IntArray]:
        """Return the wins of `white` and of `black` in `game_count` games with alternating colours."""
        difference = self._samples[self.run_indices, white] - self._samples[self.run_indices, black]
        log_k = self._strengths.compute_log_k(white, black)
        white_wins = np.zeros(difference.shape, np.int32)
        black_wins = np.zeros(difference.shape, np.int32)
        for index in range(game_count):
            win, _, loss = compute_result_probabilities(
                difference + (-1) ** index * self._strengths.white_advantage, log_k
            )
            uniform = self.rng.random(difference.shape)
            white_wins += uniform < win
            black_wins += uniform > 1 - loss
        return white_wins, black_wins


class SimulatedResults:
    """The remaining results of a round robin, match or Swiss in every run.

    Attributes:
        sides: The simulated rows of `list_sides`, one for each `column` of the arrays.
        run_sides: The kernel's records, [run, column].
        scores: The outcomes, 1, 0.5 or 0, [run, column]. A bye has NaN.
    """

    def __init__(self, schedule: Schedule, sampler: GameSampler) -> None:
        """Simulate every remaining pairing of `schedule` with `sampler`."""
        self._schedule = schedule
        self._sampler = sampler
        rounds_to_pair = _get_rounds_to_pair(schedule)
        sides = drop_rest_rounds(schedule, list_sides(schedule, schedule.rounds))
        # Whoever took no part in the last two paired rounds is taken to have withdrawn.
        is_recent = _round.is_between(rounds_to_pair.start - 2, rounds_to_pair.start - 1)
        is_active = (is_recent & (pl.col("opponent").is_not_null() | (pl.col("points") > 0))).any().over("player")
        is_unpaired = (_kind == ABSENT) & (_round >= rounds_to_pair.start) & is_active
        self.sides = sides.with_row_index("slot").filter((_kind == PENDING) | is_unpaired).with_row_index("column")
        self._event = build_ranking_input(schedule, sides, schedule.rounds)
        run_count = len(sampler.run_indices)
        self.run_sides = np.tile(self._event.sides[self.sides["slot"].to_numpy()], (run_count, 1))
        self.run_sides["is_voluntary"] = False
        self.scores = np.full(self.run_sides.shape, np.nan, np.float32)
        pending = self.sides.filter(kind=PENDING).sort("pairing")
        self._play_pairings(
            *(pending.filter(is_white=is_white)["column"].to_numpy()[None] for is_white in (True, False))
        )
        if rounds_to_pair:
            self._play_swiss_rounds(sides, rounds_to_pair)

    def compute_ranks(self, tiebreaks: Sequence[str]) -> IntArray:
        """Return the final ranks from 0 by `tiebreaks`, [run, entrant]. Tied entrants share a rank."""
        slots = self.sides["slot"].to_numpy().astype(np.int64)
        return compute_run_ranks(self._event, get_criteria(self._schedule, tiebreaks), slots, self.run_sides)

    def get_next_scores(self) -> FloatArray:
        """Return the outcome of each entrant's first simulated pairing, [run, entrant], or NaN."""
        next_scores = np.full((len(self.scores), len(self._schedule.names)), np.nan)
        players, columns = np.unique(self.sides["player"].to_numpy(), return_index=True)
        next_scores[:, players] = self.scores[:, columns]
        return next_scores

    def _play_pairings(self, white_columns: IntArray, black_columns: IntArray) -> None:
        """Sample and record the pairings between `white_columns` and `black_columns`, which are [run or 1, pairing]."""
        boards = self._schedule.boards
        point_system = self._schedule.point_system
        points_by_outcome = np.array([point_system.loss, point_system.draw, point_system.win])
        players = self.sides["player"].to_numpy()
        wins = self._sampler.sample_games(players[white_columns], players[black_columns], boards)
        win, draw, loss, _ = get_board_point_system(self._schedule)
        draw_points = draw * (boards - wins[0] - wins[1])
        for columns, opponent_columns, (win_count, loss_count) in (
            (white_columns, black_columns, wins),
            (black_columns, white_columns, wins[::-1]),
        ):
            outcomes = 1 + np.sign(win_count - loss_count)
            cells = self._sampler.run_indices, columns
            records = np.zeros(outcomes.shape, self.run_sides.dtype)
            records["points"] = points_by_outcome[outcomes]
            records["board_points"] = win * win_count + loss * loss_count + draw_points if boards > 1 else 0
            records["opponent"] = players[opponent_columns]
            records["round"] = self.sides["round"].to_numpy()[columns]
            records["is_played"] = True
            records["is_win"] = outcomes == 2
            records["is_black"] = columns is black_columns
            self.run_sides[cells] = records
            self.scores[cells] = outcomes / 2

    def _record_byes(self, columns: IntArray) -> None:
        """Record a pairing-allocated bye in `columns`, which are [run, 0 or 1]."""
        boards = self._schedule.boards
        point_system = self._schedule.point_system
        cells = self._sampler.run_indices, columns
        self.run_sides["points"][cells] = point_system.bye
        if boards > 1:
            max_board_points = boards * get_board_point_system(self._schedule).win
            self.run_sides["board_points"][cells] = max_board_points * point_system.bye / point_system.win
        self.run_sides["is_win"][cells] = point_system.bye >= point_system.win

    def _play_swiss_rounds(self, sides: pl.DataFrame, rounds: range) -> None:
        """Pair and play `rounds` in turn. `sides` are all the event's rows of `list_sides`."""
        run_indices = self._sampler.run_indices
        entrant_count = len(self._schedule.names)
        games = sides.filter(_kind.is_in([PLAYED, PENDING]))
        have_met = np.zeros((entrant_count, entrant_count), bool)
        have_met[games["player"].to_numpy(), games["opponent"].to_numpy()] = True
        opponents = np.full((len(run_indices), len(rounds), entrant_count), NO_OPPONENT, np.int16)
        colour_signs = 2.0 * games["is_white"].to_numpy() - 1
        colour_balances = np.tile(
            np.bincount(games["player"].to_numpy(), colour_signs, entrant_count), (len(run_indices), 1)
        )
        points = np.tile(self._event.adjustments[MAIN_UNIT], (len(run_indices), 1))
        for index, number in enumerate(rounds):
            # Add the rounds since the previous pairing, both those in the file and those simulated.
            is_new = (_round < number) if index == 0 else (_round == number - 1)
            recorded_sides = sides.filter(is_new)
            points += np.bincount(
                recorded_sides["player"].to_numpy(), recorded_sides["points"].fill_null(0).to_numpy(), entrant_count
            )
            for batch in self.sides.filter(is_new).partition_by("round"):
                points[:, batch["player"].to_numpy()] += self.run_sides["points"][:, batch["column"].to_numpy()]
            unpaired = self.sides.filter(round=number)
            players = unpaired["player"].to_numpy()
            columns = np.zeros(entrant_count, np.int64)
            columns[players] = unpaired["column"].to_numpy()
            seeds = players[np.argsort(-self._event.ratings[players], kind="stable")]
            white, black, bye = pair_round(points, seeds, have_met, opponents, colour_balances)
            self._play_pairings(columns[white], columns[black])
            self._record_byes(columns[bye])
            for player, opponent, sign in (white, black, 1), (black, white, -1):
                opponents[run_indices, index, player] = opponent
                colour_balances[run_indices, player] += sign


def _simulate_knockout(schedule: Schedule, sampler: GameSampler) -> tuple[FloatArray, FloatArray]:
    """Return sort keys, lowest for the winner, and the outcome of each entrant's next tie, both [run, entrant].

    `sampler` plays the remaining ties of `schedule`. A file has no bracket, so unlisted ties are paired at random.
    """
    ties = get_main_ties(schedule)
    run_indices = sampler.run_indices
    stage = int(ties["round"][-1])
    progress = compute_knockout_progress(schedule)
    out_in = progress["out_in"].to_numpy()
    # An entrant with no pairing yet is seeded into the next stage.
    last_rounds = np.full((len(run_indices), len(schedule.names)), np.inf)
    last_rounds[:, progress["player"].to_numpy()] = np.where(out_in > stage, np.inf, out_in)
    next_scores = np.full(last_rounds.shape, np.nan)
    open_ties = ties.filter(~pl.col("won"), ~pl.col("lost"), pl.col("player") < pl.col("opponent"), round=stage)
    remaining = progress.filter(pl.col("out_in") > stage)
    open_ties = open_ties.join(remaining, "player", "semi", maintain_order="left")
    games_per_tie = get_regular_length(collect_ties(schedule.pairings)) * schedule.boards

    def play_ties(first: Array, second: Array, lead: Array | float, game_count: int) -> None:
        """Play `game_count` games after the `lead` of `first`, then pairs of games until each tie is decided."""
        margin = lead + np.subtract(*sampler.sample_games(first, second, game_count))
        while (margin == 0).any():
            margin = np.where(margin == 0, np.subtract(*sampler.sample_games(first, second, 2)), margin)
        last_rounds[run_indices, np.where(margin > 0, second, first)] = stage
        for player, has_won in (first, margin > 0), (second, margin < 0):
            earlier_scores = next_scores[run_indices, player]
            next_scores[run_indices, player] = np.where(np.isnan(earlier_scores), has_won, earlier_scores)

    for player, opponent, lead, pending in open_ties.select("player", "opponent", "lead", "pending").rows():
        play_ties(np.array([[player]]), np.array([[opponent]]), lead, pending * schedule.boards)
    while (remaining_count := int(np.isinf(last_rounds[0]).sum())) > 1:
        stage += 1
        draw = np.argsort(np.where(np.isinf(last_rounds), sampler.rng.random(last_rounds.shape), 2), axis=1)
        first, second = np.split(draw[:, : remaining_count - remaining_count % 2], 2, axis=1)
        play_ties(first, second, 0, games_per_tie)
    return -last_rounds.clip(max=stage + 1), next_scores

"""A knockout's ties: their stages, their play-offs, and who won each."""

from collections import Counter
from typing import NamedTuple, Protocol

import polars as pl

from halfmove.events.pairings import BYE, GAME_ORDER, PAIR, PENDING, PLAYED, get_score_difference, unpivot_sides

_MIN_REGULAR_LENGTH_FRACTION = 0.2
_MAX_CONTRADICTED_FRACTION = 0.1  # of the ties whose loser on the listed games advances, as when a play-off is missing
_TIE_SCHEMA = pl.Schema(
    dict.fromkeys(("player", "opponent"), pl.Int64())
    | {"round": pl.Int32()}
    | dict.fromkeys(("score", "opponent_score", "lead"), pl.Float64())
    | {"pending": pl.Int64()}
    | dict.fromkeys(("won", "lost", "is_third_place"), pl.Boolean())
)


class Knockout(Protocol):
    """The part of a `Schedule` that this module reads."""

    @property
    def pairings(self) -> pl.DataFrame:
        """The regular pairings."""

    @property
    def ties(self) -> pl.DataFrame:
        """The result of `resolve_ties`."""


class Tie(NamedTuple):
    """All the games between two entrants. The scores include play-offs."""

    first: int
    second: int
    round: int
    first_score: float
    second_score: float
    game_count: int
    pending_count: int
    has_unplayed_game: bool
    ends_in_armageddon: bool

    @property
    def players(self) -> tuple[int, int]:
        """The indices of the two entrants."""
        return self.first, self.second

    @property
    def lead(self) -> float:
        """The lead of `first`, in points."""
        return self.first_score - self.second_score

    @property
    def trailer(self) -> int | None:
        """The entrant with the lower score, or None if the scores are level."""
        return None if not self.lead else self.players[self.lead > 0]


def collect_ties(games: pl.DataFrame) -> list[Tie]:
    """Return one `Tie` for each pair of entrants in `games`, in round order."""
    is_first = pl.col("white") < pl.col("black")
    ties = (
        games.filter(pl.col("kind") != BYE)
        .sort(GAME_ORDER)
        .group_by(PAIR, maintain_order=True)
        .agg(
            pl.min("round"),
            first_score=pl.when(is_first).then("white_score").otherwise("black_score").sum(),
            second_score=pl.when(is_first).then("black_score").otherwise("white_score").sum(),
            game_count=pl.len(),
            pending_count=(pl.col("kind") == PENDING).sum(),
            has_unplayed_game=~pl.col("kind").is_in([PLAYED, PENDING]).all(),
            ends_in_armageddon=pl.last("is_armageddon"),
        )
    )
    return [Tie(*row) for row in ties.sort("round", maintain_order=True).rows()]


def assign_stages(pairings: pl.DataFrame) -> pl.DataFrame:
    """Return `pairings` with the stage of each tie as its round. A broadcast numbers each game of a tie as a round."""
    regular_round = pl.col("round").filter(pl.col("is_named_playoff") == pl.min("is_named_playoff"))
    ties = (
        pairings.filter(pl.col("kind") != BYE)
        .group_by(PAIR)
        .agg(pl.min("date", "row"), start=regular_round.min(), end=regular_round.max())
        .sort("start", "row")
    )
    opens_stage = (pl.col("start") > pl.col("end").cum_max().shift()).fill_null(True)
    ties = ties.with_columns(stage="start" if (ties["start"] == ties["end"]).all() else opens_stage.cum_sum())
    if ties.unpivot(["first", "second"], index="stage").select("stage", "value").is_duplicated().any():
        ties = ties.sort("date", "start", "row")
        last_stage = Counter[int]()
        stages = []
        for first, second in ties.select("first", "second").iter_rows():
            stages.append(1 + max(last_stage[first], last_stage[second]))
            last_stage[first] = last_stage[second] = stages[-1]
        ties = ties.with_columns(stage=pl.Series(stages))
    staged = pairings.with_columns(*PAIR).join(ties.select("first", "second", "stage"), ["first", "second"], "left")
    stage = pl.coalesce("stage", pl.min_horizontal("round", pl.min("stage"))).cast(pl.Int32)
    return staged.with_columns(round=stage).drop("first", "second", "stage").sort("round", "row")


def get_regular_length(ties: list[Tie]) -> int:
    """Return the number of games before a play-off: the shortest common length of `ties` before the last stage."""
    earlier_ties = [tie for tie in ties if tie.round < ties[-1].round] or ties
    lengths = Counter(tie.game_count for tie in earlier_ties if not tie.has_unplayed_game)
    min_count = _MIN_REGULAR_LENGTH_FRACTION * lengths.total()
    return min((length for length, count in lengths.items() if count >= min_count), default=min(lengths, default=1))


def find_knockout_playoffs(pairings: pl.DataFrame) -> pl.Expr:
    """Return a mask of the games in `pairings` that follow a tie's regular games, where those ended level."""
    is_extra = pl.int_range(pl.len()).over(PAIR, order_by=GAME_ORDER) >= get_regular_length(collect_ties(pairings))
    numbered = pairings.with_columns(is_extra=is_extra)
    is_level = get_score_difference().filter(~pl.col("is_extra")).sum().over(PAIR) == 0
    return pl.lit(numbered.select(pl.col("is_extra") & is_level & (pl.col("kind") != BYE)).to_series())


def is_decided(tie: Tie, regular_length: int, earlier_lengths: set[int]) -> bool:
    """Return whether the games of `tie`, which has `regular_length` games before any play-off, prove its winner.

    Play-off games come in pairs, so a one-point lead after an odd number of them is final only after an Armageddon
    game, or if an earlier tie ended after as many games (`earlier_lengths`).
    """
    played_count = tie.game_count - tie.pending_count
    if played_count <= regular_length or tie.pending_count:
        remaining_count = max(tie.pending_count, 0 if tie.has_unplayed_game else regular_length - played_count)
        return abs(tie.lead) > remaining_count
    is_complete = (
        (played_count - regular_length) % 2 == 0
        or tie.ends_in_armageddon
        or any(regular_length < length <= played_count and length % 2 == played_count % 2 for length in earlier_lengths)
    )
    return abs(tie.lead) > (0 if is_complete else 1)


def _find_third_place_tie(ties: list[Tie]) -> Tie | None:
    """Return the one of the last two `ties` whose players both come from a semi-final that they did not win."""
    for tie in ties[-2:]:
        semifinals = [
            next((other for other in reversed(ties) if other.round < tie.round and player in other.players), None)
            for player in tie.players
        ]
        if semifinals[0] is None or semifinals[1] is None:
            continue
        semifinalists = {*semifinals[0].players, *semifinals[1].players}
        late_players = {player for other in ties if other.round >= semifinals[0].round for player in other.players}
        trailers = {semifinals[0].trailer, semifinals[1].trailer} - {None}
        if late_players == semifinalists and trailers and trailers <= set(tie.players):
            return tie
    return None


def _get_last_rounds(ties: list[Tie], third_place_tie: Tie | None) -> dict[int, int]:
    """Return each entrant's last round in `ties`, without `third_place_tie`."""
    return {player: tie.round for tie in ties if tie is not third_place_tie for player in tie.players}


def is_knockout(pairings: pl.DataFrame, entrant_count: int, is_named_knockout: bool) -> bool:
    """Return whether `pairings` of `entrant_count` entrants prove that each tie eliminates its loser.

    Four entrants could equally be in the second round of a Swiss or a round robin, so they need more evidence: ties of
    several games, or `is_named_knockout`.
    """
    if pairings.filter(pl.col("kind") != BYE).select(PAIR).n_unique() > entrant_count:
        return False
    ties = collect_ties(assign_stages(pairings))
    third_place_tie = _find_third_place_tie(ties)
    last_rounds = _get_last_rounds(ties, third_place_tie)
    advancing = [[player for player in tie.players if last_rounds[player] > tie.round] for tie in ties]
    advanced_count = sum(map(len, advancing))
    contradicted_count = sum(tie.trailer in players for tie, players in zip(ties, advancing, strict=True))
    lengths = {tie.game_count for tie in ties}
    if entrant_count <= 4 and not is_named_knockout and (len(lengths) == 1 if third_place_tie else lengths == {1}):
        return False
    # A Swiss's second round starts like a knockout's, so the winners of at least half the first ties must play on.
    first_stage_size = sum(tie.round == ties[0].round for tie in ties)
    has_parallel_ties = len({tie.round for tie in ties}) < len(ties)  # a gauntlet has none
    return (
        has_parallel_ties
        and advanced_count >= max(2, first_stage_size / 2)
        and all(len(players) < 2 for players in advancing)
        and contradicted_count <= _MAX_CONTRADICTED_FRACTION * advanced_count
    )


def resolve_ties(games: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each side of each tie in `games`, which include the play-offs.

    The columns are player, opponent, round, score, opponent_score, `lead` in points, the games `pending`, won, lost and
    is_third_place. Whoever plays in a later stage won, whatever the listed games say.
    """
    ties = collect_ties(games)
    third_place_tie = _find_third_place_tie(ties)
    last_rounds = _get_last_rounds(ties, third_place_tie)
    regular_length = get_regular_length(ties)
    earlier_lengths = {tie.game_count for tie in ties if tie.round < ties[-1].round}
    rows = []
    for tie in ties:
        not_advancing = [player for player in tie.players if last_rounds[player] <= tie.round]
        if len(not_advancing) == 1:
            loser: int | None = not_advancing[0]
        else:
            loser = tie.trailer if is_decided(tie, regular_length, earlier_lengths) else None
        unlisted_count = 0 if loser is not None else max(0, regular_length - tie.game_count)
        scores = tie.first_score, tie.second_score
        for step in 1, -1:
            player, opponent = tie.players[::step]
            outcome = loser == opponent, loser == player, tie is third_place_tie
            pending_count = tie.pending_count + unlisted_count
            rows.append((player, opponent, tie.round, *scores[::step], step * tie.lead, pending_count, *outcome))
    return pl.DataFrame(rows, _TIE_SCHEMA, orient="row").sort("round", "player")


def get_main_ties(schedule: Knockout) -> pl.DataFrame:
    """Return the ties of `schedule`, without the one for third place."""
    return schedule.ties.filter(~pl.col("is_third_place"))


def compute_knockout_progress(schedule: Knockout) -> pl.DataFrame:
    """Return `player`, `out_in` and `ties_won`, which rank the entrants of `schedule` in descending order.

    `out_in` is the round of elimination, or one past the last round. `ties_won` counts the ties won in the last round
    or for third place.
    """
    last_round = get_main_ties(schedule).select(pl.max("round")).item() or 0
    entrants = unpivot_sides(schedule.pairings).group_by("player").agg(last_listed=pl.max("round"))
    is_late_win = pl.col("won") & (pl.col("is_third_place") | (pl.col("round") == last_round))
    progress = schedule.ties.group_by("player").agg(
        lost_in=pl.col("round").filter("lost").min(), ties_won=is_late_win.sum()
    )
    # An entrant who is missing from two whole stages has withdrawn.
    withdrew_in = pl.when(pl.col("last_listed") < last_round - 1).then(pl.col("last_listed") + 1)
    return entrants.join(progress, "player", "left").select(
        "player", out_in=pl.coalesce("lost_in", withdrew_in, last_round + 1), ties_won=pl.col("ties_won").fill_null(0)
    )


def count_remaining_entrants(schedule: Knockout) -> int:
    """Return the number of entrants who can still win `schedule`."""
    last_round = get_main_ties(schedule).select(pl.max("round")).item() or 0
    return int((compute_knockout_progress(schedule)["out_in"] > last_round).sum())

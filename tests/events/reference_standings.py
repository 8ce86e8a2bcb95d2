"""A slow, independent implementation of FIDE's tie-breaks in exact fractions, and random events to test on."""

import itertools
import math
from dataclasses import dataclass, field
from fractions import Fraction

from halfmove.rating import fide

HALF = Fraction(1, 2)


@dataclass
class Result:
    """One entrant's round. `kind` is played, forfeit, allocated, full, half, zero or absent."""

    round: int
    kind: str
    score: Fraction
    points: Fraction
    opponent: int | None = None
    is_black: bool = False
    boards: Fraction = Fraction(0)

    @property
    def is_voluntary(self):
        return self.kind in ("half", "zero", "absent") or (self.kind == "forfeit" and self.score == 0)


@dataclass
class ReferenceEvent:
    is_swiss: bool
    is_capped: bool
    round_count: int
    point_system: tuple
    boards: int
    ratings: list
    adjustments: list
    results: list = field(default_factory=list)


def generate_event(rng, is_swiss, boards=1):
    """Return a finished event with byes, forfeits, withdrawals, half-point-to-zero results and adjustments."""
    count = rng.randint(5, 12) if is_swiss else rng.randint(3, 7)
    cycle = count - 1 + count % 2
    round_count = rng.randint(2, 6) if is_swiss else cycle * rng.randint(1, 2)
    system = (
        (2, 1, 0, rng.choice([1, 2])) if boards > 1 else rng.choice([(1, HALF, 0, 1), (1, HALF, 0, HALF), (3, 1, 0, 3)])
    )
    ratings = [rng.choice([None, *range(1500, 2500, 137)]) for _ in range(count)]
    adjustments = [rng.choice([0] * 9 + [-1, HALF]) for _ in range(count)]
    event = ReferenceEvent(is_swiss, rng.random() < 0.5, round_count, system, boards, ratings, adjustments)
    event.results = [[] for _ in range(count)]
    points = {1: system[0], HALF: system[1], 0: system[2]}
    last_rounds = [
        rng.randint(1, round_count) if player > 1 and rng.random() < 0.2 else round_count for player in range(count)
    ]

    def add(player, number, kind, score, opponent=None, is_black=False, board_points=None):
        awarded = system[3] if kind == "allocated" else points[score]
        if board_points is None:
            board_points = boards * Fraction(awarded) / system[0] * (boards > 1)
        event.results[player].append(Result(number, kind, score, awarded, opponent, is_black, board_points))

    for number in range(1, round_count + 1):
        if is_swiss:
            available = []
            for player in range(count):
                if number > last_rounds[player]:
                    add(player, number, rng.choice(["absent", "zero"]), 0)
                elif player > 1 and rng.random() < 0.15:
                    add(player, number, *rng.choice([("half", HALF), ("zero", 0), ("full", 1)]))
                else:
                    available.append(player)
            rng.shuffle(available)
            if len(available) % 2:
                add(available.pop(), number, "allocated", 1)
            pairs = list(itertools.batched(available, 2, strict=True))
        else:
            seats = [*((seat + number) % cycle for seat in range(cycle)), cycle]
            pairs = [rng.sample([seats[index], seats[-1 - index]], 2) for index in range(len(seats) // 2)]
            pairs = [pair for pair in pairs if max(pair) < count]
        for white, black in pairs:
            kind = "forfeit" if rng.random() < 0.15 else "played"
            played_scores = [(1, 0), (0, 1), (HALF, HALF)] * 5 + [(HALF, 0)]
            scores = rng.choice([(1, 0), (0, 1), (0, 0)] if kind == "forfeit" else played_scores)
            board_points = (None, None)
            if boards > 1 and kind == "played":
                white_boards = sum(rng.choice([0, HALF, 1]) for _ in range(boards))
                board_points = (white_boards, boards - white_boards)
                scores = [HALF if 2 * value == boards else int(2 * value > boards) for value in board_points]
            add(white, number, kind, scores[0], black, False, board_points[0])
            add(black, number, kind, scores[1], white, True, board_points[1])
    return event


def get_total(event, player, unit="points"):
    return sum(getattr(result, unit) for result in event.results[player])


def get_draw_points(event, unit):
    return event.point_system[1] if unit == "points" else event.boards * HALF


def get_adjusted_total(event, player, unit):
    results = event.results[player]
    total = 0
    for index, result in enumerate(results):
        is_withdrawn = result.opponent is None and all(later_result.is_voluntary for later_result in results[index:])
        total += get_draw_points(event, unit) if is_withdrawn else getattr(result, unit)
    return total


def get_opponent_total(event, player, result, unit):
    if result.kind == "played" or not event.is_swiss:
        return get_adjusted_total(event, result.opponent, unit)
    if not event.is_capped:
        return get_total(event, player, unit)
    if result.kind == "forfeit":
        return min(get_total(event, player, unit), get_adjusted_total(event, result.opponent, unit))
    return min(get_total(event, player, unit), get_draw_points(event, unit) * event.round_count)


def sum_opponents(event, player, weight=None, unit="points", low=0, high=0):
    terms = []
    for result in event.results[player]:
        total = get_opponent_total(event, player, result, unit)
        terms.append(
            (total, total * (getattr(result, weight) if weight else 1), event.is_swiss and result.is_voluntary)
        )
    terms.sort(key=lambda term: term[:2])
    for _ in range(min(low, len(terms))):
        voluntary = min((term for term in terms if term[2]), key=lambda term: term[1], default=terms[0])
        terms.remove(voluntary if voluntary[1] >= terms[0][1] else terms[0])
    return sum(term[1] for term in terms[: max(0, len(terms) - high)])


def list_games(event, player):
    return [result for result in event.results[player] if result.kind == "played"]


def get_average_rating(event, player, low=0, high=0):
    ratings = sorted(filter(None, (event.ratings[game.opponent] for game in list_games(event, player))))
    ratings = ratings[low : max(0, len(ratings) - high)]
    return math.floor(Fraction(sum(ratings), len(ratings)) + HALF) if ratings else 0


def get_performance(event, player):
    scores = [game.score for game in list_games(event, player) if event.ratings[game.opponent]]
    return (
        float(fide.compute_performance(get_average_rating(event, player), float(sum(scores) / len(scores))))
        if scores
        else 0
    )


def get_progressive_score(event, player, cut=0):
    rounds = range(1 + cut, event.round_count + 1)
    return sum(result.points for number in rounds for result in event.results[player] if result.round <= number)


def get_koya(event, player):
    maximum = event.point_system[0] * len(event.results[player])
    paired = [result for result in event.results[player] if result.opponent is not None]
    return sum(result.points for result in paired if 2 * get_total(event, result.opponent) >= maximum)


def get_average_buchholz(event, player):
    games = list_games(event, player)
    return Fraction(sum(sum_opponents(event, game.opponent) for game in games)) / max(1, len(games))


MEASURES = {
    "points": lambda event, player: get_total(event, player) + event.adjustments[player],
    "buchholz": sum_opponents,
    "buchholz_cut1": lambda *args: sum_opponents(*args, low=1),
    "buchholz_cut2": lambda *args: sum_opponents(*args, low=2),
    "median_buchholz": lambda *args: sum_opponents(*args, low=1, high=1),
    "median_buchholz2": lambda *args: sum_opponents(*args, low=2, high=2),
    "average_buchholz": get_average_buchholz,
    "sonneborn_berger": lambda *args: sum_opponents(*args, "points"),
    "sonneborn_berger_cut1": lambda *args: sum_opponents(*args, "points", low=1),
    "average_rating": get_average_rating,
    "average_rating_cut1": lambda *args: get_average_rating(*args, low=1),
    "median_rating": lambda *args: get_average_rating(*args, low=1, high=1),
    "tournament_performance": get_performance,
    "initial_rating": lambda event, player: event.ratings[player] or 0,
    "progressive_score": get_progressive_score,
    "progressive_score_cut1": lambda *args: get_progressive_score(*args, cut=1),
    "koya": get_koya,
    "wins": lambda event, player: sum(result.points == event.point_system[0] for result in event.results[player]),
    "games_won": lambda *args: sum(game.score == 1 for game in list_games(*args)),
    "games_with_black": lambda *args: sum(game.is_black for game in list_games(*args)),
    "wins_with_black": lambda *args: sum(game.is_black and game.score == 1 for game in list_games(*args)),
    "rounds_elected": lambda event, player: sum(not result.is_voluntary for result in event.results[player]),
}
TEAM_MEASURES = {
    "board_points": lambda *args: get_total(*args, "boards"),
    "olympiad_sonneborn_berger": lambda *args: sum_opponents(*args, "boards", low=1),
    "board_sonneborn_berger": lambda *args: sum_opponents(*args, "boards", "boards"),
    "opponent_board_sonneborn_berger": lambda *args: sum_opponents(*args, "points", "boards"),
    "board_buchholz_cut1": lambda *args: sum_opponents(*args, unit="boards", low=1),
}
ENCOUNTER_UNITS = {
    "direct_encounter": ["points"],
    "direct_encounter_with_forfeits": ["points"],
    "board_direct_encounter": ["boards"],
    "extended_direct_encounter": ["points", "boards"],
}


def split_by_key(group, key):
    return [list(tied) for _, tied in itertools.groupby(sorted(group, key=key, reverse=True), key)]


def split_by_encounters(event, group, name):
    counts_forfeits = not event.is_swiss or name == "direct_encounter_with_forfeits"
    for unit in ENCOUNTER_UNITS[name]:
        scores = dict.fromkeys(group, 0)
        missing = dict.fromkeys(group, 0)
        for player, opponent in itertools.permutations(group, 2):
            games = [
                getattr(result, unit)
                for result in event.results[player]
                if result.opponent == opponent and (result.kind == "played" or counts_forfeits)
            ]
            scores[player] += Fraction(sum(games)) / max(1, len(games))
            missing[player] += not games
        parts = split_by_key(group, scores.get)
        if any(missing.values()):
            win = event.point_system[0] if unit == "points" else event.boards
            remaining = sorted(group, key=scores.get, reverse=True)
            parts = []
            while len(remaining) > 1 and all(
                scores[remaining[0]] > scores[rival] + win * missing[rival] for rival in remaining[1:]
            ):
                parts.append([remaining.pop(0)])
            parts.append(remaining)
        if len(parts) > 1:
            return [tied for part in parts for tied in split_by_encounters(event, part, name)]
    return [group]


def compute_value(event, player, name):
    return (MEASURES | TEAM_MEASURES)[name](event, player)


def compute_reference_ranks(event, tiebreaks):
    """Return each entrant's rank from 1."""
    groups = [list(range(len(event.results)))]
    for name in tiebreaks if "points" in tiebreaks else ["points", *tiebreaks]:
        if name in ENCOUNTER_UNITS:
            groups = [part for group in groups for part in split_by_encounters(event, group, name)]
        else:
            values = {player: compute_value(event, player, name) for player in range(len(event.results))}
            groups = [part for group in groups for part in split_by_key(group, values.get)]
    ranks = {}
    for group in groups:
        ranks |= dict.fromkeys(group, len(ranks) + 1)
    return [ranks[player] for player in sorted(ranks)]

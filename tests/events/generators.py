"""Generated tournaments with known winners, as PGN with the tags that real files have."""

import datetime
import itertools
from collections import Counter

import numpy as np

from tests.samples import format_game, write_games

RESULTS = {1: "1-0", 0.5: "1/2-1/2", 0: "0-1"}
FEDERATIONS = ["ITA", "IND", "USA", "CHN", "UZB", "GER", "PER", "NOR"]


def format_scored_game(white, black, score, **tags):
    return format_game(RESULTS[score], White=white, Black=black, Result=RESULTS[score], **tags)


def draw_score(rng, white_rating, black_rating):
    """Return White's score in a random game."""
    performance = white_rating - black_rating + rng.normal(0, 250)
    return 0.5 if abs(performance) < 90 else int(performance > 0)


def pair_swiss_round(entrants, points, previous_pairs):
    """Pair `entrants`, top half against bottom half within a score, avoiding `previous_pairs`, or return None."""
    ranked = sorted(entrants, key=lambda entrant: (-points[entrant], entrant))
    if not ranked:
        return []
    first, *candidates = ranked
    group_size = sum(points[entrant] == points[first] for entrant in ranked)
    start = max(0, group_size // 2 - 1)
    for opponent in (*candidates[start : group_size - 1], *candidates[:start][::-1], *candidates[group_size - 1 :]):
        if frozenset((first, opponent)) not in previous_pairs:
            remaining_pairs = pair_swiss_round(
                [entrant for entrant in candidates if entrant != opponent], points, previous_pairs
            )
            if remaining_pairs is not None:
                return [(first, opponent), *remaining_pairs]
    return None


def generate_swiss(player_count, round_count, seed):
    """Return (round, white, black, score) rows. As in a PGN file, the byes of an odd field are left out."""
    rng = np.random.default_rng(seed)
    points = Counter()
    previous_pairs = set()
    players_with_bye = set()
    rows = []
    for number in range(1, round_count + 1):
        players = list(range(player_count))
        if player_count % 2:
            bye_player = min(set(players) - players_with_bye, key=lambda player: (points[player], -player))
            players.remove(bye_player)
            players_with_bye.add(bye_player)
            points[bye_player] += 1
        pairs = pair_swiss_round(players, points, previous_pairs)
        if pairs is None:
            break
        for board, pair in enumerate(pairs):
            white, black = pair[:: (-1) ** (board + number)]
            score = draw_score(rng, -20 * white, -20 * black)
            points[white] += score
            points[black] += 1 - score
            previous_pairs.add(frozenset(pair))
            rows.append((number, f"P{white:02}", f"P{black:02}", score))
    return rows


def generate_round_robin(player_count, seed, cycle_count=1):
    """Return (round, white, black, score) rows by the Berger tables, with the numbers drawn by lot."""
    rng = np.random.default_rng(seed)
    players = rng.permutation(player_count)
    cycle_length = player_count - 1 + player_count % 2
    rows = []
    for cycle, (first, second) in itertools.product(range(cycle_count), itertools.combinations(range(player_count), 2)):
        number = (2 * first if second == cycle_length else first + second) % cycle_length
        white, black = players[[first, second]][:: (-1) ** (first + second + cycle)]
        score = draw_score(rng, -20 * white, -20 * black)
        rows.append((cycle * cycle_length + number + 1, f"P{white:02}", f"P{black:02}", score))
    return sorted(rows, key=lambda row: row[0])


def write_olympiad(path, team_count=190, round_count=11, seed=0):
    """Write a team Swiss on four boards, with late arrivals, absences and unlisted forfeits. Return the winner."""
    rng = np.random.default_rng(seed)
    names = [f"Nation {number:03}" for number in rng.permutation(team_count)]
    points = Counter()
    previous_pairs = set()
    games = []
    for number in range(1, round_count + 1):
        absent = rng.choice(range(team_count // 2, team_count), 12 if number == 1 else 3, replace=False)
        present = [team for team in range(team_count) if team not in absent]
        for pair in pair_swiss_round(present[: len(present) // 2 * 2], points, previous_pairs):
            previous_pairs.add(frozenset(pair))
            lineups = {team: np.delete(range(5), rng.integers(5)) for team in pair}
            lead = 0
            for board in range(3 if min(pair) > team_count // 2 and rng.random() < 0.1 else 4):
                teams = pair[:: (-1) ** board]
                players = [f"{names[team]}, Player {lineups[team][board] + 1}" for team in teams]
                ratings = [2750 - 6 * team - 15 * lineups[team][board] for team in teams]
                score = draw_score(rng, *ratings)
                lead += (2 * score - 1) * (-1) ** board
                tags = {"Event": "Olympiad", "EventRounds": round_count, "Round": f"{number}.{board + 1}"}
                for side, team, rating in zip(("White", "Black"), teams, ratings, strict=True):
                    tags |= {f"{side}Team": names[team], f"{side}Elo": rating}
                games.append(format_scored_game(*players, score, Date=f"2024.09.{10 + number}", **tags))
            points[pair[0]] += 1 + np.sign(lead)
            points[pair[1]] += 1 - np.sign(lead)
    (winner, best_points), (_, second_points) = points.most_common(2)
    assert best_points > second_points, "this seed gives a tie for first"
    write_games(path, *games)
    return names[winner]


def write_world_cup(path, player_count=206, seed=0, numbers_each_game=False):
    """Write a knockout with first-round byes, two-game ties, play-offs and a third-place tie. Return the winner.

    Round is "stage.game", or with `numbers_each_game` "session.board", as in a broadcast. Team tags are federations.
    """
    rng = np.random.default_rng(seed)
    names = [f"Player {number:03}" for number in rng.permutation(player_count)]
    rows = []

    def play_tie(stage, first, second):
        lead = 0
        for index in range(9):  # two games, three play-offs of two, and an Armageddon game
            white, black = (first, second)[:: (-1) ** index]
            score = draw_score(rng, -2 * white, -2 * black) if index < 8 else int(rng.integers(2))
            rows.append((stage, index + 1, white, black, score))
            lead += (2 * score - 1) * (-1) ** index
            if lead and index % 2:
                break
        return (first, second) if lead > 0 else (second, first)

    stage_count = (player_count - 1).bit_length()
    remaining = list(range(2**stage_count))
    for stage in range(1, stage_count + 1):
        pairs = zip(remaining[: len(remaining) // 2], remaining[::-1], strict=False)
        outcomes = [play_tie(stage, *pair) if pair[1] < player_count else pair for pair in pairs]
        remaining = [winner for winner, _ in outcomes]
        if len(remaining) == 2:
            play_tie(stage_count, *(loser for _, loser in outcomes))
    sessions = sorted({row[:2] for row in rows})
    games = []
    for board, (stage, index, white, black, score) in enumerate(sorted(rows), 1):
        day = datetime.date(2025, 11, 3 * (stage - 1) + min(index, 3))
        tags = {
            "Event": "World Cup",
            "Date": f"{day:%Y.%m.%d}",
            "Round": f"{sessions.index((stage, index)) + 1}.{board}" if numbers_each_game else f"{stage}.{index}",
        }
        for side, player in ("White", white), ("Black", black):
            tags |= {f"{side}Team": FEDERATIONS[player % len(FEDERATIONS)], f"{side}Elo": 2800 - 2 * player}
        games.append(format_scored_game(names[white], names[black], score, **tags))
    write_games(path, *games)
    return names[remaining[0]]

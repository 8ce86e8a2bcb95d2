"""Measure how often a player's page reports a habit, for simulated players with no habits and with tilt.

python benchmarks/habits.py
"""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import timing

import halfmove
from halfmove.games.loading import open_games
from halfmove.personal.finding import try_study
from halfmove.personal.page import get_tested_topics
from halfmove.personal.record import PlayerRecord
from halfmove.render.phrases import format_range
from halfmove.stats.intervals import estimate_proportion

LEAGUES: dict[str, dict[str, Any]] = {
    "No habits": {"players": 200, "games": 80_000, "form": 0, "tilt": 0},
    "No habits, long records": {"players": 40, "games": 100_000, "form": 0, "tilt": 0},
    "Daily form of 40 points": {"players": 100, "games": 40_000, "form": 40, "tilt": 0},
    "Tilt of 60 points": {"players": 40, "games": 100_000, "form": 0, "tilt": 60},
}
HEADER = ("Simulated players", "Games per player", "Pages that report a habit", "Reported topics")


def iter_table_rows() -> Iterator[list[str]]:
    """Yield a table row for each simulated league, with the share of player pages that claim a habit."""
    for name, settings in LEAGUES.items():
        games = open_games(halfmove.simulate(days=700, seed=11, speed_correlation=0, **settings).games)
        topics = get_tested_topics("UTC", 0)
        player_total = len(games.players)
        claims_by_page = [
            [topic for topic, study in topics.items() if try_study(topic, study, record).verdict == "stands out"]
            for record in (PlayerRecord(games, player) for player in range(player_total))
        ]
        claiming_page_count = sum(map(bool, claims_by_page))
        share = estimate_proportion(claiming_page_count, player_total)
        claims = Counter(topic for page_claims in claims_by_page for topic in page_claims)
        yield [
            name,
            f"{2 * settings['games'] // player_total:,}",
            f"{claiming_page_count} of {player_total} ({format_range(share.low, share.high, '.0%')})",
            ", ".join(f"`{topic}` {count}" for topic, count in claims.most_common()),
        ]


if __name__ == "__main__":
    timing.print_table(HEADER, iter_table_rows())

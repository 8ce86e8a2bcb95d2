"""Measure whether the move model plays at each requested rating.

    python benchmarks/sparring.py [GAMES [RATING...]]

From 1400 to 1800 the opponent is Stockfish at the same UCI_Elo. It cannot play weaker than 1350, and its steps above
1800 are wider than their labels, so any other rating plays the model at the adjacent rating, and the errors accumulate.
"""

import sys
from collections.abc import Iterable, Iterator

import timing

from halfmove import lm
from halfmove.lm.levels import Level
from halfmove.lm.match_play import play_games, summarize_match
from halfmove.lm.player import Player

MIN_ENGINE_RATING = 1400
MAX_ENGINE_RATING = 1800
RATING_STEP = 200
DEFAULT_GAME_COUNT = 100
DEFAULT_RATINGS = range(800, 2201, RATING_STEP)
HEADER = ("Requested rating", "Performance rating")


def iter_table_rows(game_count: int, ratings: Iterable[int]) -> Iterator[list[str]]:
    """Play `game_count` games at each of `ratings`, and yield that rating and the performance with its interval."""
    model = lm.load_model("board")
    for rating in ratings:
        if MIN_ENGINE_RATING <= rating <= MAX_ENGINE_RATING:
            # Stockfish picks its move at a depth that rises with its rating, so a low one needs no more time than this.
            seconds = 0.01 if rating <= 1600 else 0.02
            result = lm.match(games=game_count, model=model, rating=rating, engine_rating=rating, seconds=seconds)
            opponent_rating = rating
        else:
            opponent_rating = rating + (RATING_STEP if rating < MIN_ENGINE_RATING else -RATING_STEP)
            player = Player(model, Level(rating))
            opponent = Player(model, Level(opponent_rating))
            played_games = play_games(player, opponent, Player(model, player.level, 1.0), game_count, seed=0)
            result = summarize_match(f"{rating}", f"our {opponent_rating}", list(played_games))
        value, low, high = (opponent_rating + gap for gap in vars(result.rating_difference).values())
        yield [str(rating), f"{value:.0f} ({low:.0f} to {high:.0f})"]


if __name__ == "__main__":
    games_per_rating = int(sys.argv[1]) if sys.argv[1:] else DEFAULT_GAME_COUNT
    timing.print_table(HEADER, iter_table_rows(games_per_rating, map(int, sys.argv[2:] or DEFAULT_RATINGS)))

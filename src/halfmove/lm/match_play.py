"""Games between two move selectors, and their result."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from halfmove.board.position import START_POSITION
from halfmove.render.result import Result
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.progress import show_progress
from halfmove.search.tree import CHECKMATE, ENDINGS, ONGOING, GameState
from halfmove.stats.intervals import Estimate, estimate_proportion

MoveSelector = Callable[[GameState, np.random.Generator], int]
OPENING_PLIES = 4
MAX_PLIES = 400


@dataclass(frozen=True)
class Match(Result):
    """The result of a match, from the model's side.

    Attributes:
        player: The model's name.
        opponent: The opponent's name, with any rating limit.
        wins: The number of games won.
        draws: The number of games drawn.
        losses: The number of games lost.
        score: The share of the points, with Wilson's interval, which is conservative when there are draws.
        rating_difference: The Elo difference. It is infinite, or null in JSON, if one side took every point.
        endings: The number of games by termination, the commonest first.
    """

    player: str
    opponent: str
    wins: int
    draws: int
    losses: int
    score: Estimate  # the share of the points, with Wilson's interval, which draws make cautious
    rating_difference: Estimate  # infinite, or null in JSON, where one side took every point
    endings: dict[str, int]  # the commonest first


def play_games(
    first: MoveSelector, second: MoveSelector, opener: MoveSelector, games: int, seed: int, max_plies: int = MAX_PLIES
) -> Iterator[GameState]:
    """Yield `games` games between `first` and `second`, each of at most `max_plies`, seeded by `seed`.

    `opener` plays each opening, which is used twice: `first` has White, and then Black. Draws are claimed at once.
    """
    if games < 2 or games % 2:
        raise HalfmoveError(f"`games` must be a positive even number, to play each opening twice, got {games}.")
    with show_progress("Playing", games) as advance:
        for game_index in range(games):
            opening = _play_opening(opener, np.random.default_rng([seed, 0, game_index // 2]))
            selectors = (second, first) if game_index % 2 else (first, second)
            yield _continue_game(opening, selectors, np.random.default_rng([seed, 1, game_index]), max_plies)
            advance(game_index + 1)


def summarize_match(player: str, opponent: str, games: list[GameState]) -> Match:
    """Return the result of `games` from `play_games`, whose first selector is `player` and second `opponent`.

    A game that reached the ply limit is a draw.
    """
    points = [
        float(len(game.moves) % 2 != index % 2) if game.ending == CHECKMATE else 0.5 for index, game in enumerate(games)
    ]
    score = estimate_proportion(sum(points), len(games))
    rating_difference = Estimate(*map(_compute_rating_difference, (score.value, score.low, score.high)))
    endings = dict(Counter(ENDINGS[game.ending] or "the ply cap" for game in games).most_common())
    return Match(
        player, opponent, points.count(1), points.count(0.5), points.count(0), score, rating_difference, endings
    )


def _play_opening(opener: MoveSelector, rng: np.random.Generator) -> GameState:
    """Return an unfinished game of OPENING_PLIES, with `opener` playing both sides using `rng`."""
    while True:
        game_state = _continue_game(
            GameState.from_moves(np.array([START_POSITION])), (opener, opener), rng, OPENING_PLIES
        )
        if game_state.ending == ONGOING:
            return game_state


def _continue_game(
    game_state: GameState, selectors: tuple[MoveSelector, MoveSelector], rng: np.random.Generator, max_plies: int
) -> GameState:
    """Continue `game_state` with White's and Black's `selectors` and `rng`, to its end or `max_plies`."""
    while game_state.ending == ONGOING and len(game_state.moves) < max_plies:
        game_state = game_state.apply_move(selectors[len(game_state.moves) % 2](game_state, rng))
    return game_state


def _compute_rating_difference(score: float) -> float:
    """Return the Elo difference for the share of points `score`, which is infinite at 0 and 1."""
    if min(score, 1 - score) < 1e-9:
        return math.copysign(math.inf, score - 0.5)
    return 400 * math.log10(score / (1 - score))

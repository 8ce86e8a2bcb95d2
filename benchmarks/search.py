"""The search on a live model, against a random mover and against a material count at the same depth.

    python benchmarks/search.py [--games N] [--depth N] [--model FOLDER] [--seed N]

The model is told no ratings and no clocks. The table is Markdown, and from the model's side.
"""

import argparse
import os
import time

os.environ["POLARS_MAX_THREADS"] = os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from halfmove.games.loading import open_games
from halfmove.live import load_model
from halfmove.live.best_move import build_state_and_scorer
from halfmove.live.game.movetext import parse_typed_game
from halfmove.lm.match_play import OPENING_PLIES, MoveSelector, play_games, summarize_match
from halfmove.runtime.arrays import FloatArray
from halfmove.search.batched_alpha_beta import Scorer, search_best_line
from halfmove.search.material_scorer import score_material
from halfmove.search.tree import GameState, Nodes, expand_nodes

MAX_PLIES = 200


def choose_random_move(game_state: GameState, rng: np.random.Generator) -> int:
    """Return a uniformly random legal move in `game_state`, drawn from `rng`."""
    return int(rng.choice(expand_nodes(game_state, game_state.make_root_node())[0].moves[:, 0]))


def make_search_mover(scorer: Scorer, depth: int) -> MoveSelector:
    """Return a mover that searches to `depth` with `scorer`.

    Captures come first and other moves in random order, so that a scorer with many ties does not repeat one piece.
    """

    def choose_move(game_state: GameState, rng: np.random.Generator) -> int:
        def compute_priorities(game_state: GameState, nodes: Nodes) -> FloatArray:
            return nodes.capture_priorities + rng.random(len(nodes.capture_priorities))

        return search_best_line(game_state, depth, scorer, compute_priorities).move

    return choose_move


def main() -> None:
    """Play the matches that the arguments describe, and print one table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--games", type=int, default=100, help="against each opponent")
    parser.add_argument("--depth", type=int, default=2)
    parser.add_argument("--model")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    model = load_model(arguments.model)
    start_state, scorer = build_state_and_scorer(model, open_games(parse_typed_game("")))
    search_best_line(start_state, 1, scorer)  # so that no match pays for loading the kernels
    model_mover = make_search_mover(scorer, arguments.depth)
    opponents = {
        "Random mover": choose_random_move,
        "Material count": make_search_mover(score_material, arguments.depth),
    }
    print(
        f"The `{model.card.recipe}` model at depth {arguments.depth}, seed {arguments.seed}. Each opening of "
        f"{OPENING_PLIES} "
        f"random plies is played with both colours, and {MAX_PLIES} plies make a draw.\n"
    )
    print("| Opponent | Wins | Draws | Losses | Score (95% interval) | Ended by | CPU seconds |")
    print("|---|--:|--:|--:|--:|---|--:|")
    for name, opponent in opponents.items():
        start_time = time.process_time()
        games = play_games(model_mover, opponent, choose_random_move, arguments.games, arguments.seed, MAX_PLIES)
        result = summarize_match("The model", name, list(games))
        score = f"{result.score.value:.1%} ({result.score.low:.1%} to {result.score.high:.1%})"
        endings = ", ".join(f"{ending} {games}" for ending, games in result.endings.items())
        cells = (
            name,
            result.wins,
            result.draws,
            result.losses,
            score,
            endings,
            f"{time.process_time() - start_time:.1f}",
        )
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()

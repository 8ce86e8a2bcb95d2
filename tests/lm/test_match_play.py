from halfmove.lm.match_play import play_games, summarize_match
from halfmove.search.batched_alpha_beta import search_best_line
from halfmove.search.material_scorer import score_material
from halfmove.search.tree import expand_nodes


def test_play_games_is_seeded_and_credits_the_right_side():
    def select_random_move(game_state, rng):
        return int(rng.choice(expand_nodes(game_state, game_state.make_root_node())[0].moves[:, 0]))

    def select_greedy_move(game_state, rng):
        return search_best_line(
            game_state,
            2,
            score_material,
            lambda _, nodes: nodes.capture_priorities + rng.random(len(nodes.capture_priorities)),
        ).move

    def play_match(first, second, games=6, max_plies=120):
        return summarize_match(
            "first", "second", list(play_games(first, second, select_random_move, games, 1, max_plies))
        )

    winning_match = play_match(select_greedy_move, select_random_move)
    assert winning_match == play_match(select_greedy_move, select_random_move)
    assert winning_match.wins == winning_match.endings["checkmate"] >= 2
    assert winning_match.score.low < winning_match.score.value == (winning_match.wins + winning_match.draws / 2) / 6
    assert play_match(select_random_move, select_greedy_move).losses >= 2
    assert play_match(select_greedy_move, select_greedy_move, 2, max_plies=6).endings == {"the ply cap": 2}

import pytest

import halfmove
from halfmove.lm.levels import Level
from halfmove.lm.notation import decode_move, encode_game
from halfmove.lm.player import Player
from halfmove.search.batched_alpha_beta import search_best_line
from halfmove.search.material_scorer import score_material
from halfmove.search.tree import GameState, expand_nodes
from tests.oracle import play_random_game


@pytest.fixture(scope="module")
def model():
    return halfmove.lm.load_model("board")


def test_move_priorities_match_the_policy_and_keep_the_score(model):
    board = play_random_game(2, plies=30)
    player = Player(model, Level())
    game_state = GameState.from_moves(*encode_game(board))
    replies = expand_nodes(game_state, expand_nodes(game_state, game_state.make_root_node())[0])[0]
    for (first, second), probability in list(
        zip(replies.moves.tolist(), player.compute_move_priorities(game_state, replies), strict=True)
    )[::97]:
        next_board = board.copy()
        next_board.push(decode_move(first))
        assert probability == pytest.approx(
            Player(model, Level()).predict_moves(next_board)[next_board.parse_uci(next_board.uci(decode_move(second)))],
            abs=1e-5,
        )
    assert (
        search_best_line(game_state, 3, score_material, player.compute_move_priorities).score
        == search_best_line(game_state, 3, score_material).score
    )

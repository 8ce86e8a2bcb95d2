import json

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove import HalfmoveError
from halfmove.rating.strength.model import Calibration
from tests.samples import format_game, write_games

STRONG_GAME = "1. d4 Nf6 2. c4 e6 3. Nc3 Bb4 4. e3 O-O 5. Bd3 d5 6. Nf3 c5 7. O-O Nc6 8. a3 Bxc3 9. bxc3 dxc4 1/2-1/2"
WEAK_GAME = (
    "1. h4 a5 2. Rh3 Ra6 3. Rg3 Rb6 4. Rxg7 Rxb2 5. Rxf7 Rxc2 6. Rxe7+ Kxe7 7. f3 Rxd2 8. Kf2 Rxe2+ 9. Kg3 h5 0-1"
)


def estimate_ratings_by_name(*games, **options):
    return {name: rating for name, _, rating in halfmove.rating.estimate(*games, **options).players.rows()}


def test_estimate_rates_strong_play_higher_and_ignores_tags(tmp_path):
    def write_game_pair(name, **tags):
        return write_games(
            tmp_path / name,
            format_game(STRONG_GAME, Result="1/2-1/2", **tags),
            format_game(WEAK_GAME, White="c", Black="d", Result="0-1"),
        )

    ratings_by_name = estimate_ratings_by_name(write_game_pair("plain.pgn"), scale="lichess")
    first, second, third, fourth = (ratings_by_name[name]["value"] for name in ratings_by_name)
    assert set(list(ratings_by_name)[2:]) == {"c", "d"} and first >= second > third + 400 and third >= fourth
    assert (
        estimate_ratings_by_name(
            write_game_pair("tagged.pgn", WhiteElo=600, BlackElo=2900, WhiteTitle="GM"), scale="lichess"
        )
        == ratings_by_name
    )


def test_estimate_command_reports_scale_and_excluded_games(tmp_path, run):
    custom_position_game = format_game(
        "1. Ra2 Kd8 2. Ra3 Ke8 3. Ra4 Kd8 4. Ra5 Ke8 5. Ra6 Kd8 1-0", FEN="4k3/8/8/8/8/8/8/R3K3 w - - 0 1"
    )
    path = write_games(
        tmp_path / "g.pgn",
        format_game(WEAK_GAME, White="c", Black="d", Result="0-1", Site="Chess.com"),
        format_game(),
        custom_position_game,
    )
    result = json.loads(run("rating", "estimate", path, "--json").stdout)
    assert (result["scale"], result["games"], result["left_out"]) == ("chesscom", 1, 2)
    assert all(
        player["rating"]["low"] < player["rating"]["value"] < player["rating"]["high"] for player in result["players"]
    )
    assert list(estimate_ratings_by_name(path, player="c")) == ["c"]
    with pytest.raises(HalfmoveError, match="10 plies or more"):
        halfmove.rating.estimate(write_games(tmp_path / "short.pgn", format_game()))


@pytest.mark.parametrize("game_count", [1, 10, 100])
def test_calibration_intervals_have_nominal_coverage(game_count):
    rng = np.random.default_rng(game_count)
    calibration = Calibration(1500, 350, 1480, 0.5, 40, 0.05, 70, 160)
    true_offsets = rng.normal(0, 350, 3000)
    player = np.repeat(np.arange(3000), game_count)
    pace = rng.normal(size=len(player))
    errors = rng.normal(0, 70, 3000)[player] + rng.normal(0, 160, len(player))
    quality = 1480 + 40 * pace + (0.5 + 0.05 * pace) * true_offsets[player] + errors
    estimates = calibration.estimate_ratings(pl.DataFrame({"player": player, "pace": pace, "quality": quality}))
    assert estimates.select(pl.lit(1500 + true_offsets).is_between("low", "high").mean()).item() == pytest.approx(
        0.95, abs=0.015
    )

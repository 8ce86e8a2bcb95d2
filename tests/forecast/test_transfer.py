"""The default models on games unlike their training games."""

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove.analysis import AnalysisConfig
from halfmove.analysis.verification import open_verifier
from halfmove.personal.page import open_record
from halfmove.personal.turnarounds import LOST_POSITION_PROBABILITY, find_turnarounds
from tests.samples import format_game, write_games


def make_player_export(rating, base_seconds, game_count=400):
    """One player's chess.com games against equals who are met once, half of them won. Blitz is 300 points weaker."""
    rng = np.random.default_rng(0)
    game_index = pl.int_range(game_count)
    is_white = game_index % 2 == 0
    is_blitz = game_index % 10 == 0
    game_rating = pl.when(is_blitz).then(rating - 300).otherwise(rating)
    opponent = pl.format("Opponent{}", game_index)
    start = pl.datetime(2024, 1, 1, time_zone="UTC") + pl.duration(hours=game_index)
    return pl.select(
        site=pl.lit("Chess.com"),
        white=pl.when(is_white).then(pl.lit("PlayerA")).otherwise(opponent),
        black=pl.when(is_white).then(opponent).otherwise(pl.lit("PlayerA")),
        result=pl.Series(rng.choice(["1-0", "0-1"], game_count)),
        white_elo=game_rating,
        black_elo=game_rating,
        started_at=start,
        date=start.dt.date(),
        base_seconds=pl.when(is_blitz).then(180).otherwise(base_seconds),
        increment_seconds=1,
        speed=pl.when(is_blitz).then(pl.lit("blitz")).otherwise(pl.lit("rapid" if base_seconds > 300 else "bullet")),
        plies=50,
    )


@pytest.mark.parametrize(("rating", "base_seconds"), [(1000, 600), (2400, 600), (2400, 60)])
def test_score_gives_export_owner_even_odds_against_equals(rating, base_seconds):
    predictions = halfmove.forecast.score(make_player_export(rating, base_seconds)).predictions
    expected_score = pl.when(pl.col("white") == "PlayerA").then("p_white").otherwise("p_black") + pl.col("p_draw") / 2
    assert predictions.select(expected_score.mean()).item() == pytest.approx(0.5, abs=0.02)


def test_live_model_is_calibrated_for_club_player_in_lost_positions(real_games):
    record = open_record(real_games / "club/player-a-chesscom.pgn.zst", None, since="2023-06-01")
    with open_verifier(AnalysisConfig()) as verifier:
        comeback_rate = find_turnarounds(record, verifier).estimate
    assert comeback_rate.value < LOST_POSITION_PROBABILITY and comeback_rate.high < 1.5 * LOST_POSITION_PROBABILITY


def test_live_score_counts_games_without_history(tmp_path):
    pairs = ("ab", "ba", "ac")
    source = write_games(tmp_path / "g.pgn", *(format_game(White=white, Black=black) for white, black in pairs))
    assert halfmove.live.score(source, plies=[1]).without_history == 2

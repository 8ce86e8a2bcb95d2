import datetime

import numpy as np
import polars as pl

from halfmove.games.arrays import to_arrays
from halfmove.games.loading import open_games
from halfmove.games.player_games import scan_player_games
from halfmove.games.sessions import is_same_session, scan_sessions

START = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)


def make_history(minutes, **columns):
    start_times = [None if minute is None else START + datetime.timedelta(minutes=int(minute)) for minute in minutes]
    default_columns = {"white": "ann", "black": "bob", "result": "1-0", "speed": "blitz", "date": START.date()}
    return open_games(pl.DataFrame({"started_at": start_times, **default_columns, **columns})).history


def test_scan_player_games_returns_both_sides():
    games = make_history(
        [0, 1], white=["ann", "bob"], black=["bob", "ann"], white_elo=[1500, 1610], black_elo=[1600, 1490]
    )
    columns = "order", "colour", "player", "opponent", "rating", "opponent_rating", "outcome", "score", "speed"
    assert scan_player_games(games, *columns).collect().rows() == [
        (0, 0, 0, 1, 1500, 1600, 0, 1.0, "blitz"),
        (0, 1, 1, 0, 1600, 1500, 2, 0.0, "blitz"),
        (1, 0, 1, 0, 1610, 1490, 0, 1.0, "blitz"),
        (1, 1, 0, 1, 1490, 1610, 2, 0.0, "blitz"),
    ]
    assert scan_player_games(games, "is_white", players=[0]).collect()["is_white"].to_list() == [True, False]
    filtered = scan_player_games(games, "order", "rating", players=pl.Series([1]), where=pl.col("white_rating") > 1600)
    assert filtered.collect().rows() == [(1, 1610)]


def test_scan_sessions_splits_at_hour_gap_or_tournament_end():
    def get_session_indices(games, **options):
        return scan_sessions(games, players=[0], **options).collect()["in_a_row"].to_list()

    assert get_session_indices(make_history([0, 59, 120, 125])) == [1, 2, 1, 2]
    assert get_session_indices(make_history([None] * 3, event=["a", "a", "b"], round=["1", "3", "4"])) == [1, 2, 1]
    assert get_session_indices(make_history([0, 1], speed="correspondence")) == [1, 1]
    mixed_speed_history = make_history([0, 5, 10], speed=["blitz", "bullet", "blitz"])
    assert (get_session_indices(mixed_speed_history), get_session_indices(mixed_speed_history, across_speeds=True)) == (
        [1, 1, 2],
        [1, 2, 3],
    )


def test_scan_sessions_agrees_with_kernel():
    rng = np.random.default_rng(0)
    game_count = 300
    games = make_history(
        [None if rng.random() < 0.3 else 7 * minute for minute in rng.integers(0, 2_000, game_count)],
        white=rng.choice(list("abc"), game_count),
        black=rng.choice(list("def"), game_count),
        event=rng.choice(list("xy"), game_count),
        round=[str(round_number) if round_number else None for round_number in rng.integers(0, 4, game_count)],
    )
    arrays = to_arrays(games)
    previous_games = {}
    expected = []
    for game, players in enumerate(arrays.players):
        for player in players:
            expected.append(player in previous_games and bool(is_same_session(*previous_games[player], arrays, game)))
            previous_games[player] = arrays.days[game], arrays.event[game], arrays.round[game]
    assert (scan_sessions(games).collect()["in_a_row"] > 1).to_list() == expected

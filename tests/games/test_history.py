import numpy as np

import halfmove
from halfmove.games.activity import count_without_history
from halfmove.games.arrays import to_arrays
from halfmove.games.filters import select_studied_games
from halfmove.games.loading import open_games
from tests.samples import format_game, write_games


def make_online_game(white, black, white_elo, black_elo, **tags):
    default_tags = {"Site": "Chess.com", "Date": "2023.01.03", "TimeControl": "180+1"}
    return format_game("1-0", White=white, Black=black, WhiteElo=white_elo, BlackElo=black_elo, **default_tags | tags)


def read_ratings(path, **options):
    return halfmove.history(path, **options).select("white", "white_rating", "black_rating", "estimated").rows()


def test_history_orders_by_time_with_undated_games_last(tmp_path):
    times = {
        "c": ("2020.01.02", "00:00:01"),
        "x": (None, None),
        "b": ("2020.01.01", "23:00:00"),
        "a": ("2020.01.01", "09:00:00"),
    }
    games = [format_game(White=name, UTCDate=day, UTCTime=time) for name, (day, time) in times.items()]
    assert halfmove.history(write_games(tmp_path / "games.pgn", *games))["white"].to_list() == ["a", "b", "c", "x"]


def test_history_orders_tournament_by_event_and_round(tmp_path):
    games = [
        make_online_game("late", "b", 1, 1, Event="Late", Round="1", EndTime="14:05:00 PST"),
        make_online_game("ten", "b", 1, 1, Event="Early", Round="10", EndTime="9:00:00 PST"),
        make_online_game("two", "b", 1, 1, Event="Early", Round="2", EndTime="9:30:00 PST"),
    ]
    assert halfmove.history(write_games(tmp_path / "games.pgn", *games))["white"].to_list() == ["two", "ten", "late"]


def test_history_carries_post_game_rating_to_next_round(tmp_path):
    path = write_games(
        tmp_path / "games.pgn",
        make_online_game("a", "b", 2008, 1992, Round="1"),
        make_online_game("b", "a", 2001, 1999, Round="2"),
        make_online_game("a", "b", 2007, 1993, Round="4"),
    )
    assert read_ratings(path) == [("a", 2000, 2000, True), ("b", 1992, 2008, False), ("a", 1999, 2001, True)]
    assert read_ratings(path, ratings_are="pre")[1] == ("b", 2001, 1999, False)


def test_history_uses_ratings_from_unselected_games(tmp_path):
    path = write_games(
        tmp_path / "games.pgn",
        make_online_game("a", "b", 2008, 1992, Round="1"),
        make_online_game("c", "d", 2108, 2092, Round="1"),
        make_online_game("a", "c", 2018, 2098, Round="2"),
    )
    assert read_ratings(path, player="a")[1] == ("a", 2008, 2108, False)


def test_history_tracks_rating_per_speed(tmp_path):
    path = write_games(
        tmp_path / "games.pgn",
        make_online_game("a", "b", 2008, 1992, Round="1"),
        make_online_game("a", "b", 1508, 1492, Round="1", Event="Bullet", TimeControl="60", Date="2023.01.04"),
        make_online_game("a", "b", 2016, 1984, Round="1", Event="Next", Date="2023.01.05"),
    )
    assert read_ratings(path)[1:] == [("a", 1500, 1500, True), ("a", 2008, 1992, True)]


def test_history_treats_fide_ratings_of_online_games_as_pre_game(tmp_path):
    path = write_games(tmp_path / "games.pgn", make_online_game("a", "b", 2400, 2300, Site="chess.com INT", Round="1"))
    assert read_ratings(path) == [("a", 2400, 2300, False)]


def write_daily_games(tmp_path, last_rating):
    """Write twelve sequential games, one long game, and two that overlap it, of which the first ends the same day."""
    days = [(day, day, 1000 + day) for day in range(1, 13)] + [(13, 28, last_rating), (14, 14, 1100), (15, 29, 1200)]
    default_tags = {"Event": "Let's Play!", "TimeControl": "1/86400", "UTCTime": "10:00:00", "EndTime": "12:00:00"}
    games = [
        make_online_game(
            "a", f"b{start}", rating, 1000, Date=f"2023.01.{start:02}", EndDate=f"2023.01.{end:02}", **default_tags
        )
        for start, end, rating in days
    ]
    return write_games(tmp_path / f"{last_rating}.pgn", *games)


def test_history_rates_daily_game_only_from_finished_games(tmp_path):
    won_history, lost_history = (open_games(write_daily_games(tmp_path, rating)).history for rating in (1150, 1050))
    assert won_history["white_rating"].to_list()[-3:] == [1012, 1012, 1100]
    assert won_history["white_rating"].equals(lost_history["white_rating"])
    for won_array, lost_array in zip(to_arrays(won_history), to_arrays(lost_history), strict=True):
        np.testing.assert_array_equal(
            won_array[:, 0] if won_array.ndim > 1 else won_array, lost_array[:, 0] if won_array.ndim > 1 else lost_array
        )


def test_history_flags_provisional_ratings_and_fits_exclude_them(tmp_path):
    tag_sets = [{}, {"WhiteProvisional": "true"}, {"BlackProvisional": "true"}, {"BlackProvisional": "false"}]
    games = [
        format_game(WhiteElo=1500, BlackElo=1500 + number, Round=number, **tags)
        for number, tags in enumerate(tag_sets, 1)
    ]
    path = write_games(tmp_path / "games.pgn", *games)
    assert halfmove.history(path)["provisional"].to_list() == [False, True, True, False]
    assert select_studied_games(open_games(path).history)["black_rating"].to_list() == [1501, 1504]


def test_history_assigns_other_scale_to_broadcast(tmp_path):
    sites = ["https://lichess.org/abcd1234", "https://lichess.org/study/abcd1234/efgh5678"]
    path = write_games(tmp_path / "games.pgn", *(format_game(Site=site) for site in sites))
    assert open_games(path).history["scale"].to_list() == ["lichess", "other"]


def test_count_without_history_counts_first_appearances(tmp_path):
    pairs = ["ab", "ba", "ac", "cb", "?a"]
    games = [
        format_game(White=white, Black=black, Date=f"2024.01.0{day}") for day, (white, black) in enumerate(pairs, 1)
    ]
    path = write_games(tmp_path / "games.pgn", *games)
    assert [count_without_history(open_games(path, since=day).history) for day in (None, "2024-01-02")] == [3, 2]

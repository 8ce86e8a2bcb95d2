"""Benchmark the history features against a row-by-row pandas loop. A kernel's time includes conversion to arrays."""

from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import timing
from timing import Throughput

from halfmove.forecast.skill.records import compute_pre_game_records, create_record_state, find_rematches
from halfmove.formats.schema import SIDES
from halfmove.games.arrays import count_player_ids, iter_array_batches
from halfmove.games.loading import open_games
from halfmove.rating.skill import SkillSettings, create_player_states, filter_skills
from halfmove.replications.lightgbm.recent_games import FORM_GAMES, iter_recent_records
from halfmove.simulation import League, play_league

WARM_UP_GAMES = 1_000
PANDAS_GAMES = 10_000
GAMES_PER_PLAYER = 40


def compute_streaks(history: pl.DataFrame) -> np.ndarray:
    """Return the streak, form and other-speed rating before each game of `history`, computed by the kernel."""
    batches = iter_recent_records(history, np.arange(len(history)), lambda rows: np.full((len(rows), 2), np.nan))
    return np.concatenate([recent for _, recent in batches])


def run_skill_filter_and_records(history: pl.DataFrame) -> None:
    """Run the forecast's skill filter and player records over `history`, discarding the results."""
    player_total = count_player_ids(history)
    player_states = create_player_states(player_total)
    records = create_record_state(player_total, find_rematches(history))
    for _, games in iter_array_batches(history):
        filter_states = filter_skills(games, SkillSettings(), 1500, player_states)
        compute_pre_game_records(games, filter_states["chances"], np.ones(len(filter_states), bool), records)


def compute_streaks_with_pandas(games: pd.DataFrame) -> pd.DataFrame:
    """Return `games` with the features of `compute_streaks`, computed with `iterrows`, dictionaries and `at`."""
    games = games.assign(**{f"{side}_{name}": 0.0 for side in SIDES for name in ("streak", "form", "other")})
    streak_lengths = defaultdict(int)
    changes = defaultdict(lambda: deque(maxlen=FORM_GAMES))
    ratings = {}
    for index, game in games.iterrows():
        for side, result in zip(SIDES, (1 - game["outcome"], game["outcome"] - 1), strict=True):
            key = game[side], game["speed"] == "bullet"
            games.at[index, f"{side}_streak"] = streak_lengths[key]
            games.at[index, f"{side}_form"] = sum(changes[key])
            games.at[index, f"{side}_other"] = ratings.get((key[0], not key[1]), np.nan)
            streak_lengths[key] = result + (streak_lengths[key] if streak_lengths[key] * result > 0 else 0)
            changes[key].append(game[f"{side}_after"] - game[f"{side}_rating"])
            ratings[key] = game[f"{side}_after"]
    return games


def iter_rates(game_count: int) -> Iterator[Throughput]:
    """Yield the throughput of the pandas loop, then of each kernel on `game_count` simulated games."""
    league = League(games=game_count, players=game_count // GAMES_PER_PLAYER, days=30, moves=False)
    history = open_games(pl.concat(play_league(league))).history
    pandas_history = history.head(PANDAS_GAMES)
    frame = pandas_history.select(*SIDES, "speed", "outcome", "^.*_rating$", "^.*_after$").to_pandas()
    expected = compute_streaks_with_pandas(frame)
    actual = compute_streaks(pandas_history)
    np.testing.assert_array_equal(actual["streak"], expected[["white_streak", "black_streak"]])
    np.testing.assert_array_equal(actual["other_rating"], expected[["white_other", "black_other"]])

    peer = "Streak features in pandas"
    yield Throughput(peer, len(frame) / timing.measure_seconds(partial(compute_streaks_with_pandas, frame), 2))
    for name, function in {
        "The same in a kernel": compute_streaks,
        "The forecast's skill filter and record": run_skill_filter_and_records,
    }.items():
        function(history.head(WARM_UP_GAMES))
        yield Throughput(name, len(history) / timing.measure_seconds(partial(function, history), 3), peer)

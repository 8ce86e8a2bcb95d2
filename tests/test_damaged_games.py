"""Every command that reads games gives a result or one clear line, on games with the damage that real files have."""

import random
import re
from typing import NamedTuple

import pytest

import halfmove
from tests import samples
from tests.game_commands import check_command, find_game_commands

SEED = 0
DAMAGE_RATE = 0.04
SLOW_COMMANDS = {"lm trial", "lm reinforce", "tokenizer compare"}  # seconds each, unless they refuse the games
SLOW_COMMAND_SCENARIOS = {"mixed_damage_newest_first", "one_game", "no_moves", "only_byes", "only_set_up_positions"}
SET_UP_FEN = "6k1/5ppp/8/8/8/8/4P3/R3K3 b - - 0 30"


class Game(NamedTuple):
    tags: dict  # a tag whose value is None is not written
    movetext: str  # without the result


def set_tags(game, **tags):
    return game._replace(tags=game.tags | tags)


def remove_result(game):
    return set_tags(game, Result="*", WhiteRatingDiff=None, BlackRatingDiff=None)


def remove_ratings(game):
    return set_tags(game, WhiteElo="?", BlackElo=None, WhiteRatingDiff=None, BlackRatingDiff=None)


def remove_black_rating(game):
    return set_tags(game, BlackElo="0")


def remove_date(game):
    return set_tags(game, Date="????.??.??", UTCDate=None, UTCTime=None)


def remove_names(game):
    return set_tags(game, White="?", Black="?")


def remove_moves(game):
    return game._replace(movetext="")


def remove_clocks(game):
    return set_tags(game, TimeControl=None)._replace(movetext=re.sub(r"\{[^}]*\}", "", game.movetext))


def remove_first_clocks(game):
    return game._replace(movetext=re.sub(r"\{[^}]*\}", "", game.movetext, count=7))


def add_first_evals(game):
    return game._replace(movetext=game.movetext.replace("[%clk", "[%eval 0.3] [%clk", 25))


def make_bye(game):
    return set_tags(remove_moves(game), Black="bye", BlackElo=None, Result="1-0")


def make_forfeit(game):
    return set_tags(game, Result="1-0", Termination=None)._replace(movetext="1. e4")


def make_illegal(game):
    return game._replace(movetext="1. e4 e5 2. Ke3")


def move_to_chess_com(game):
    return set_tags(game, Site="Chess.com", Event="Live Chess", WhiteRatingDiff=None, BlackRatingDiff=None)


def set_up_position(game):
    return set_tags(game, SetUp="1", FEN=SET_UP_FEN)._replace(movetext="30... h6 31. e4 Kh7 32. Ra7 f6")


HEADER_DAMAGES = [remove_result, remove_ratings, remove_black_rating, remove_date, make_bye]
MOVE_DAMAGES = [remove_moves, remove_clocks, remove_first_clocks, add_first_evals, make_forfeit, make_illegal]
DAMAGES = [*HEADER_DAMAGES, *MOVE_DAMAGES, set_up_position, remove_names]


def damage_some_games(games, damages=DAMAGES):
    """Return `games` with each of `damages` applied to a random DAMAGE_RATE of them, and with as many duplicates."""
    generator = random.Random(SEED)
    damaged = []
    for game in games:
        for damage in damages:
            game = damage(game) if generator.random() < DAMAGE_RATE else game
        damaged += [game] * (1 + (generator.random() < DAMAGE_RATE))
    return damaged


def make_tournament(games):
    """Return `games` paired as an over-the-board round robin of 10 players, which has rounds and no start times."""
    names = sorted({game.tags["White"] for game in games})[:10]
    remaining_games = iter(games)
    tournament = []
    for round_number in range(1, len(names)):
        for board_index in range(len(names) // 2):
            tags = {"Event": "Club championship", "Site": "Oslo", "Date": f"2024.03.{round_number:02}"}
            tags |= {"Round": round_number, "White": names[board_index], "Black": names[-1 - board_index]}
            game = next(remaining_games)
            tags |= {tag: game.tags[tag] for tag in ("Result", "WhiteElo", "BlackElo")}
            tournament.append(remove_clocks(Game(tags, game.movetext)))
        names.insert(1, names.pop())
    return tournament


def damage_every_game(damage):
    return lambda games: [damage(game) for game in games[:150]]


SCENARIOS = {
    "mixed_damage_newest_first": lambda games: damage_some_games(games)[::-1],
    "tournament": lambda games: damage_some_games(make_tournament(games), DAMAGES[:-1]),
    "chess_com": lambda games: damage_some_games([move_to_chess_com(game) for game in games[:200]]),
    "one_game": lambda games: games[:1],
    "no_results": damage_every_game(remove_result),
    "no_ratings": damage_every_game(remove_ratings),
    "no_dates": damage_every_game(remove_date),
    "no_names": damage_every_game(remove_names),
    "no_moves": damage_every_game(remove_moves),
    "no_clocks": damage_every_game(remove_clocks),
    "only_byes": damage_every_game(make_bye),
    "only_set_up_positions": damage_every_game(set_up_position),
}


def write_league(path, **settings):
    """Write a simulated league of 12 players with `settings` to `path`, and return `path`."""
    halfmove.simulate(path, players=12, days=30, seed=SEED, **settings)
    return path


def read_games(path):
    """Return the games of a PGN file that `write_league` wrote."""
    sections = path.read_text(encoding="utf-8").strip().split("\n\n")
    return [
        Game(dict(re.findall(r'\[(\w+) "(.*)"\]', header)), re.sub(r"\S+$", "", movetext))
        for header, movetext in zip(sections[::2], sections[1::2], strict=True)
    ]


@pytest.fixture(scope="module")
def league_path(tmp_path_factory):
    return write_league(tmp_path_factory.mktemp("league") / "league.pgn", games=500)


@pytest.fixture(scope="module")
def clean_games(league_path):
    return read_games(league_path)


@pytest.fixture(scope="module")
def options(league_path):
    """Return more options by command. The style model learns from clean games, so that it exists in every scenario."""
    model_directory = league_path.with_name("style")
    halfmove.style.train(league_path, model_directory)
    style_options = dict.fromkeys(("style score", "style identify"), ("--model", str(model_directory)))
    # The lm commands run a network on every move.
    return style_options | {name: ("--limit", "40") for name in find_game_commands() if name.startswith("lm ")}


def run_commands(names, games, directory, options, as_json=True):
    """Write `games` into `directory`, and return the `Outcome` of each command in `names` on them, by name."""
    texts = (samples.format_game(f"{game.movetext} {game.tags['Result']}", **game.tags) for game in games)
    path = samples.write_games(directory / "games.pgn", *texts)
    game = next((game for game in games if game.tags["White"] != "?" and game.tags["Black"] != "bye"), games[0])
    players = game.tags["White"], game.tags["Black"]
    return {name: check_command(name, path, players, directory, as_json, options.get(name, ())) for name in names}


def assert_no_faults(outcomes):
    faults = [f"halfmove {name}: {outcome.detail}" for name, outcome in outcomes.items() if outcome.status == "fault"]
    assert not faults, "\n".join(faults)


def test_game_commands_are_found_in_every_group():
    assert {"report", "export", "rating list", "odds game", "live best", "lm tutor"} <= set(find_game_commands())
    assert not {"cache", "simulate", "rating change"} & set(find_game_commands())


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_command_gives_a_result_or_one_line(scenario, clean_games, options, tmp_path):
    names = [name for name in find_game_commands() if name not in SLOW_COMMANDS or scenario in SLOW_COMMAND_SCENARIOS]
    outcomes = run_commands(names, SCENARIOS[scenario](clean_games), tmp_path, options)
    assert_no_faults(outcomes)
    assert outcomes["info"].status == "result"
    assert outcomes["report"].status == ("refusal" if scenario == "only_byes" else "result")
    assert outcomes["event"].status == "result" or scenario != "tournament"


def test_partial_damage_refuses_only_commands_that_need_other_games(clean_games, options, tmp_path):
    names = [name for name in find_game_commands() if name not in SLOW_COMMANDS]
    outcomes = run_commands(names, damage_some_games(clean_games), tmp_path, options, as_json=False)
    assert_no_faults(outcomes)
    refusals = {name: outcome.detail for name, outcome in outcomes.items() if outcome.status == "refusal"}
    assert set(refusals) <= {"event", "forecast tune", "style cluster"}, refusals


def test_commands_with_a_high_minimum_game_count_give_a_result(tmp_path):
    games = damage_some_games(
        read_games(write_league(tmp_path / "league.pgn", games=3000, moves=False)), HEADER_DAMAGES
    )
    outcomes = run_commands(["forecast tune", "odds fit", "report"], games, tmp_path, {})
    assert [outcome for outcome in outcomes.values() if outcome.status != "result"] == []

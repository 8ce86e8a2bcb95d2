"""An event's format, play-offs and teams, and whether its file proves a winner."""

import polars as pl
import pytest

import halfmove
from halfmove.events.pairings import read_pairings
from halfmove.events.schedule import build_schedule
from halfmove.games.loading import open_games
from halfmove.render.result import build_view
from tests.events.generators import (
    format_scored_game,
    generate_round_robin,
    generate_swiss,
    write_olympiad,
    write_world_cup,
)
from tests.samples import format_game, write_games

# A and B finish on 2½, and A has the better Sonneborn-Berger.
TIED_ROUND_ROBIN = [
    (1, "A", "D", 1), (1, "B", "C", 1), (2, "D", "C", 0.5), (2, "A", "B", 0.5), (3, "B", "D", 1), (3, "C", "A", 0),
]  # fmt: skip
SEMIFINALS = [
    ("1.1", "A", "B", 1), ("1.2", "B", "A", 0.5), ("1.1", "C", "D", 0), ("1.2", "D", "C", 1),
]  # fmt: skip


@pytest.fixture
def write_rows(tmp_path):
    """Return a function that writes (round, white, black, score) rows as PGN. A row may end with its own tags."""

    def write_file(rows, **tags):
        games = (format_scored_game(*row[1:4], **tags | {"Round": row[0]} | dict(*row[4:])) for row in rows)
        return write_games(tmp_path / "event.pgn", *games)

    return write_file


def build_schedule_by_round(path):
    """Yield the schedule that `path` would give after each of its rounds, had the later ones not been in it."""
    games = open_games(path)
    pairings = read_pairings(games)[1]
    for number in pairings["round"].unique().sort():
        yield build_schedule(pairings.filter(pl.col("round") <= number), games.players, None, None)


@pytest.mark.parametrize("player_count", [5, 6, 7, 8, 10, 13, 16, 24])
def test_swiss_gains_no_games_after_any_round(write_rows, player_count):
    for seed in (3, 4):
        rows = generate_swiss(player_count, min(player_count - 2, 6), seed)
        schedules = list(build_schedule_by_round(write_rows(rows)))
        assert {schedule.format for schedule in schedules} <= {"swiss", "unknown"}
        assert schedules[0].format == "unknown"
        assert schedules[-1].format == "swiss" or player_count < 16


@pytest.mark.parametrize(("player_count", "proving_round"), [(4, 3), (6, 5), (8, 7), (10, 4), (11, 4), (14, 3)])
def test_partial_round_robin_is_unknown_until_proven(write_rows, player_count, proving_round):
    schedules = list(build_schedule_by_round(write_rows(generate_round_robin(player_count, 0))))
    assert {schedule.format for schedule in schedules[: proving_round - 1]} == {"unknown"}
    for schedule in schedules[proving_round - 1 :]:
        assert (schedule.format, len(schedule.pairings)) == ("round-robin", player_count * (player_count - 1) / 2)


def test_second_cycle_is_completed(write_rows):
    result = halfmove.event(write_rows(row for row in generate_round_robin(6, 0, 2) if row[0] <= 6))
    assert (result.format, result.rounds, result.pending, result.winner) == ("round-robin", 10, 12, None)


def test_unknown_format_has_standings_but_no_winner_or_chances(write_rows):
    path = write_rows(generate_swiss(8, 1, 0))
    result = halfmove.event(path)
    assert (result.format, result.pending, result.finished, result.winner) == ("unknown", 0, False, None)
    assert result.standings["points"].sum() == 4 and result.standings["p_first"].count() == 0
    assert "--format" in build_view(result).finding and " won" not in build_view(result).finding
    assert halfmove.event(path, format="swiss", rounds=4).standings["p_first"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"EventType": "swiss (blitz)", "EventRounds": 5}, ("swiss", 5, 0)),
        ({"EventRounds": 4}, ("swiss", 4, 0)),
        ({"EventRounds": 5}, ("round-robin", 5, 9)),
        ({"EventType": "tourn"}, ("round-robin", 5, 9)),
        ({"EventType": "double round-robin"}, ("round-robin", 10, 24)),
    ],
)
def test_stated_format_and_rounds_are_used(write_rows, tags, expected):
    result = halfmove.event(write_rows(generate_round_robin(6, 0)[:6], **tags))
    assert (result.format, result.rounds, result.pending, result.finished) == (*expected, False)


def test_swiss_has_a_winner_only_with_stated_rounds_and_all_boards(write_rows):
    rows = generate_swiss(16, 5, 1)
    unstated = halfmove.event(write_rows(rows))
    assert (unstated.format, unstated.winner) == ("swiss", None) and "--rounds" in unstated.caveat
    assert halfmove.event(write_rows(rows), rounds=5).winner == unstated.standings["player"][0]
    top_boards = halfmove.event(
        write_rows(row for index, row in enumerate(rows) if index % 8 < 2), format="swiss", rounds=5
    )
    assert top_boards.winner is None and "only part" in top_boards.caveat


def test_missing_game_that_could_change_first_place_leaves_no_winner(write_rows):
    result = halfmove.event(write_rows(row for row in TIED_ROUND_ROBIN if row[1:3] != ("B", "D")))
    assert (result.format, result.pending, result.winner) == ("round-robin", 0, None)
    assert "could put B first" in result.caveat


def test_tiebreaks_name_a_winner_only_when_stated_and_complete(write_rows):
    rows = [(1, "A", "B", 1), (1, "C", "D", 1), (2, "B", "D", 1), (2, "A", "C", 0.5)]
    settings = {"format": "swiss", "rounds": 2}
    assert halfmove.event(write_rows(rows), **settings).winner is None
    assert halfmove.event(write_rows(rows, EventTiebreaks="BH"), **settings).winner == "A"
    with_absences = halfmove.event(write_rows([*rows[:2], (2, "B", "E", 1), rows[3]], EventTiebreaks="BH"), **settings)
    assert with_absences.winner is None and "lacks byes" in with_absences.caveat


def test_stated_points_and_adjustments_decide_the_winner(write_rows):
    rows = [(*row, {"WhiteAdjustment": -1.5}) if row[1] == "A" else row for row in TIED_ROUND_ROBIN]
    result = halfmove.event(write_rows(rows, EventPoints="3 1 0 3"))
    assert result.winner == "B" and result.standings["points"].to_list() == [7, 5.5, 1, 1]


@pytest.mark.parametrize(
    "playoff",
    [
        [(4, "A", "B", 0), (5, "B", "A", 0.5)],
        [("3.3", "A", "B", 0), ("3.4", "B", "A", 0.5)],
        [("?", "A", "B", 0.5), ("?", "B", "A", 1)],
        [(1, "A", "B", 0, {"Event": "Club night tiebreak"}), (2, "B", "A", 1, {"Event": "Club night tiebreak"})],
        [(4, "A", "B", 0, {"TimeControl": "180+2"}), (4, "B", "A", 1, {"TimeControl": "180+2"})],
    ],
)
def test_final_playoff_decides_the_winner_and_scores_no_points(write_rows, playoff):
    result = halfmove.event(write_rows(TIED_ROUND_ROBIN + playoff, TimeControl="5400+30"))
    assert (result.format, result.rounds, result.pending, result.winner) == ("round-robin", 3, 0, "B")
    assert result.standings.select("rank", "player", "points", "p_first").rows()[:2] == [
        (1, "B", 2.5, 1),
        (2, "A", 2.5, 0),
    ]


@pytest.mark.parametrize("playoff", [[], [(4, "A", "B", 0, {"TimeControl": "180+2"})]])
def test_tie_for_first_without_a_complete_playoff_has_no_winner(write_rows, playoff):
    result = halfmove.event(write_rows(TIED_ROUND_ROBIN + playoff, TimeControl="5400+30"))
    assert (result.finished, result.winner) == (True, None) and "play-off" in result.caveat


@pytest.mark.parametrize(
    ("round_step", "round_offset", "tags"),
    [(1, 0, {}), (1, 0, {"TimeControl": "600+1"}), (2, 1, {"TimeControl": "600+1"})],
)
def test_event_assigns_armageddon_game_to_its_round(write_rows, round_step, round_offset, tags):
    rows = [
        (1, "A", "D", 1),
        (1, "B", "C", 0.5),
        (2, "D", "C", 0.5),
        (2, "A", "B", 1),
        (3, "B", "D", 1),
        (3, "C", "A", 0.5),
    ]
    rows = [(round_step * number - round_offset, *fields) for number, *fields in rows]
    armageddons = [
        (number + round_offset, white, black, 1, tags) for number, white, black, score in rows if score == 0.5
    ]
    result = halfmove.event(write_rows(rows + armageddons, TimeControl="7200+10"))
    assert (result.format, result.rounds, result.pending, result.winner) == ("round-robin", 3, 0, "A")
    assert (result.standings["points"].sum(), result.played.games) == (6, 9)


@pytest.mark.parametrize("rounds", [(1, 1, 1), (1, 2, 3)])
@pytest.mark.parametrize("score", [0, 1])
def test_gauntlet_has_no_further_games(write_rows, rounds, score):
    rows = [
        row
        for number, opponent in zip(rounds, "BCD", strict=True)
        for row in ((number, "A", opponent, score), (number, opponent, "A", 0.5))
    ]
    result = halfmove.event(write_rows(rows))
    assert (result.format, result.pending, result.finished, result.winner) == ("gauntlet", 0, True, None)


def test_arena_has_no_further_games(write_rows):
    result = halfmove.event(
        write_rows((("-", *pair, 1) for pair in ("AB", "CD", "AC", "BA", "AE")), Event="Blitz Arena")
    )
    assert (result.format, result.pending, result.finished, result.winner) == ("arena", 0, True, None)
    assert result.standings["player"][0] == "A"


@pytest.mark.parametrize(
    ("later_games", "expected_winner"),
    [
        ([("2.1", "A", "D", 0)], None),
        ([("2.1", "A", "D", 0), ("2.2", "D", "A", 0.5)], "D"),
        ([("2.1", "A", "D", 0), ("2.2", "D", "A", 0)], None),
        ([("2.1", "A", "D", 0), ("2.2", "D", "A", 0), ("2.3", "A", "D", 1)], None),
        ([("2.1", "A", "D", 0), ("2.2", "D", "A", 0), ("2.3", "A", "D", 1), ("2.4", "D", "A", 0.5)], "A"),
        ([("2.1", "B", "C", 1), ("2.2", "C", "B", 0), ("2.1", "A", "D", 0)], None),
        ([("2.1", "B", "C", 1), ("2.2", "C", "B", 0)], None),
    ],
)
def test_knockout_has_a_winner_only_after_a_complete_final(write_rows, later_games, expected_winner):
    result = halfmove.event(write_rows(SEMIFINALS + later_games), format="knockout")
    assert (result.winner, result.finished) == (expected_winner, expected_winner is not None)
    assert result.standings.filter(pl.col("player").is_in(["B", "C"]))["p_first"].sum() == 0


@pytest.mark.parametrize("numbers_each_game", [False, True])
def test_world_cup_has_the_right_winner(tmp_path, numbers_each_game):
    expected_winner = write_world_cup(tmp_path / "cup.pgn", numbers_each_game=numbers_each_game)
    result = halfmove.event(tmp_path / "cup.pgn")
    assert (result.format, result.rounds, result.winner, result.teams) == ("knockout", 8, expected_winner, None)
    assert result.standings["rank"].to_list()[:9] == [1, 2, 3, 4, 5, 5, 5, 5, 9]
    assert (len(result.standings), len(result.ties), result.runs) == (206, 2 * 206, 0)
    assert build_view(result).finding.startswith(f"{expected_winner} won")


def test_olympiad_has_the_right_winner(tmp_path):
    expected_winner = write_olympiad(tmp_path / "olympiad.pgn")
    result = halfmove.event(tmp_path / "olympiad.pgn")
    assert (result.format, len(result.teams), result.winner, result.runs) == ("swiss", 190, expected_winner, 0)
    assert build_view(result).finding.startswith(f"{expected_winner} won")


@pytest.mark.parametrize(("year", "expected_winner"), [(2018, "China"), (2022, "Uzbekistan")])
def test_real_olympiad_is_decided_by_its_tiebreak(real_games, year, expected_winner):
    dates = {"since": f"{year}-01-01", "until": f"{year + 1}-01-01"}
    result = halfmove.event(real_games / "over-the-board.pgn.zst", event="Olympiad", **dates)
    assert result.teams["points"][0] == result.teams["points"][1]
    assert result.winner == expected_winner


def test_team_bye_and_empty_seat_score_for_the_team(tmp_path):
    def format_board(number, white, black, result, **tags):
        team_tags = {"WhiteTeam": white[0], "BlackTeam": black and black[0]}
        return format_game(result, Round=number, White=white, Black=black or "BYE", Result=result, **team_tags | tags)

    boards = [
        *(format_board(1, f"A{board}", f"B{board}", result) for board, result in enumerate(["1-0", "0-1"])),
        format_board(1, "B2", None, "1-0", Bye="full", BlackTeam="A"),
        *(format_board(1, f"C{board}", None, "1/2-1/2", Bye="half") for board in range(3)),
    ]
    result = halfmove.event(write_games(tmp_path / "teams.pgn", *boards), format="swiss")
    assert result.teams.select("player", "points", "board_points").rows() == [("B", 2, 2), ("C", 1, 1.5), ("A", 0, 1)]


def test_finished_event_is_simulated_only_on_request(write_rows):
    path = write_rows(TIED_ROUND_ROBIN)
    assert halfmove.event(path).by_round.is_empty()
    totals = halfmove.event(path, by_round=True).by_round.group_by("round").agg(pl.sum("p_first")).sort("round")
    assert totals["round"].to_list() == [0, 1, 2, 3] and totals["p_first"].to_list() == pytest.approx([1] * 4)


def test_report_names_no_winner_of_an_unproven_event(write_rows, tmp_path):
    opening = halfmove.report(write_rows(generate_swiss(16, 4, 1)), tmp_path / "report.html").sections[0]
    assert opening.id == "event" and " won" not in opening.finding and "--rounds" in opening.finding


def test_entrant_seeded_into_a_later_stage_keeps_their_rating(tmp_path):
    write_world_cup(tmp_path / "cup.pgn", player_count=12)
    standings = halfmove.event(tmp_path / "cup.pgn", after_round=1).standings
    assert sorted(standings["rating"], reverse=True) == list(range(2800, 2776, -2))

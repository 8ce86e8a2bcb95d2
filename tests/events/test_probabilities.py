"""Simulation of an event's remaining games."""

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove.events import probabilities, simulation
from halfmove.events.swiss import pair_round
from tests.events.test_standings import generate_circle_pairings, write_event_pgn


@pytest.fixture(autouse=True)
def _reduced_run_count(monkeypatch):
    monkeypatch.setattr(simulation, "MAX_RUNS", 4000)
    monkeypatch.setattr(probabilities, "_MAX_PLOTTED_ROUNDS", 2)


def get_alphabetical_result(white, black):
    return "1-0" if white < black else "0-1"


@pytest.mark.parametrize("format", ["round-robin", "swiss"])
def test_event_ignores_rounds_later_than_after_round(format, tmp_path):
    def compute_event(later_result):
        rows = [
            row if row[0] <= 3 else (*row[:3], later_result)
            for row in generate_circle_pairings("ABCDEFGH", get_alphabetical_result)
        ]
        ratings = {"WhiteElo": lambda number, *_: 1500 if number <= 3 or later_result == "1-0" else 2500}
        return halfmove.event(write_event_pgn(tmp_path / "e.pgn", rows, **ratings), after_round=3, format=format)

    expected = compute_event("1-0")
    actual = compute_event("0-1")
    assert all(
        getattr(expected, name).equals(getattr(actual, name)) for name in ("standings", "by_round", "next_round")
    )
    rank_probabilities = np.array(expected.standings["p_places"].to_list())
    assert rank_probabilities.sum(axis=0) == pytest.approx(np.ones(8)) and rank_probabilities.sum(
        axis=1
    ) == pytest.approx(np.ones(8))
    first = expected.next_round.row(0, named=True)
    assert first["if_loss"] < first["p_first"] < first["if_win"]


def test_event_matches_forecast_for_one_pending_game(tmp_path):
    result = halfmove.event(write_event_pgn(tmp_path / "e.pgn", [(1, "A", "B", "*")], WhiteElo=2300, BlackElo=2150))
    forecast = halfmove.forecast.predict(2300, 2150, scale="other")
    assert result.standings["p_first"][0] == pytest.approx(forecast.p_white + forecast.p_draw / 2, abs=0.03)
    assert result.next_round.select("opponent", "if_win", "if_loss").row(0) == ("B", 1, 0)


def test_event_gives_certainty_to_decided_match_and_zero_to_eliminated_players(tmp_path):
    match = halfmove.event(write_event_pgn(tmp_path / "e.pgn", [(n, "A", "B", "1-0") for n in (1, 2, 3)]), rounds=5)
    assert (match.pending, match.standings["p_first"].to_list()) == (2, [1, 0])
    knockout_rows = [(1, a, b, "1-0") for a, b in ("AB", "CD", "EF", "GH")] + [(2, "A", "C", "1-0"), (2, "E", "G", "*")]
    p_first = dict(
        halfmove.event(write_event_pgn(tmp_path / "e.pgn", knockout_rows)).standings.select("player", "p_first").rows()
    )
    assert p_first["A"] > 0.4 and min(p_first["E"], p_first["G"]) > 0.1 and sum(p_first[name] for name in "BCDFH") == 0


def test_pair_round_splits_score_groups_and_avoids_rematches():
    points = np.array([[1.0, 1, 1, 1, 1, 0, 0, 0, 0]])
    have_met = np.zeros((9, 9), bool)

    def compute_pairs():
        white, black, bye = pair_round(points, np.arange(9), have_met, np.full((1, 1, 9), -1, np.int16), np.eye(1, 9))
        assert bye.tolist() == [[8]] and 0 in black
        return sorted(map(sorted, zip(white[0].tolist(), black[0].tolist(), strict=True)))

    assert compute_pairs() == [[0, 2], [1, 3], [4, 5], [6, 7]]
    have_met[0, 2] = have_met[2, 0] = True
    assert compute_pairs()[0] == [0, 3]


def test_event_matches_official_tiebreaks_of_real_swiss(real_games):
    actual = halfmove.event(real_games / "events/world-rapid-women-2024.pgn.zst").standings
    official = pl.read_csv(real_games / "world-rapid-women-2024-tiebreaks.csv", schema_overrides={"fide_id": pl.String})
    columns = "fide_id", "points", "buchholz_cut1", "buchholz"
    assert sorted(actual.select(columns).rows()) == sorted(official.select(columns).rows())


def test_event_gives_win_probability_to_entrant_seeded_into_later_stage(tmp_path):
    rows = [(1, "C", "F", "1-0"), (1, "D", "E", "1-0"), (2, "A", "D", "1-0"), (2, "B", "C", "1-0")]
    path = write_event_pgn(tmp_path / "e.pgn", [*rows, (3, "A", "B", "1-0")])
    table = halfmove.event(path, format="knockout", after_round=1).standings
    assert sorted(table.filter(pl.col("p_first") > 0.1)["player"]) == list("ABCD")
    assert table["p_first"].sum() == pytest.approx(1)

"""Tie-breaks against the slow implementation, in the standings and in simulated runs."""

import datetime
import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

from halfmove import HalfmoveError
from halfmove.events.pairings import PointSystem
from halfmove.events.schedule import Schedule
from halfmove.events.simulation import GameSampler, SimulatedResults
from halfmove.events.standings import compute_standings
from halfmove.events.tiebreaks import choose_tiebreaks, describe_tiebreaks
from tests.events import reference_standings as reference

EVENT_KINDS = pytest.mark.parametrize(("is_swiss", "boards"), [(True, 1), (False, 1), (True, 4), (False, 2)])


def build_test_schedule(event):
    rows = []
    for player, results in enumerate(event.results):
        for result in results:
            if result.is_black or result.kind == "absent":
                continue
            row = {"round": result.round, "white": player, "black": result.opponent, "kind": "bye", "bye": result.kind}
            sides = {"white": (player, result)}
            if result.opponent is not None:
                reply = next(other for other in event.results[result.opponent] if other.round == result.round)
                sides["black"] = result.opponent, reply
                row |= {"kind": result.kind, "bye": None}
            for colour, (_, side) in sides.items():
                row |= {f"{colour}_{name}": float(getattr(side, name)) for name in ("score", "points", "boards")}
            rows.append(row)
    pairings = pl.DataFrame(rows, infer_schema_length=None).sort("round").with_row_index("row")
    pairings = pairings.cast({"round": pl.Int32, "bye": pl.String}).with_columns(
        date=datetime.date(2026 if event.is_capped else 2025, 6, 1), scale=pl.lit("other"), speed=pl.lit("classical")
    )
    pairings = pairings.with_columns(point_system=pl.lit(None, pl.String), primary_score=pl.lit(None, pl.String))
    names = pl.Series([f"Entrant {index}" for index in range(len(event.results))])
    format = "swiss" if event.is_swiss else "round-robin"
    point_system = PointSystem(*map(float, event.point_system))
    schedule = Schedule(format, event.round_count, names, pairings, pairings, event.boards, point_system)
    return set_entrant_values(schedule, event)


def set_entrant_values(schedule, event):
    vars(schedule)["ratings"] = pl.Series(event.ratings, dtype=pl.Float64)
    vars(schedule)["adjustments"] = pl.Series(map(float, event.adjustments), dtype=pl.Float64)
    return schedule


def sample_order(rng, boards):
    names = [*reference.MEASURES][1:] + [*reference.TEAM_MEASURES] * (boards > 1)
    order = rng.sample(names, rng.randint(0, 3))
    order.insert(
        rng.randint(0, min(1, len(order))), rng.choice([*reference.ENCOUNTER_UNITS][: 2 if boards == 1 else 4])
    )
    return order


@EVENT_KINDS
def test_standings_match_the_reference(is_swiss, boards):
    rng = random.Random(boards)
    names = [*reference.MEASURES][1:] + [*reference.TEAM_MEASURES] * (boards > 1)
    for _ in range(40):
        event = reference.generate_event(rng, is_swiss, boards)
        schedule = build_test_schedule(event)
        table = compute_standings(schedule, names).sort("entrant")
        for name in ["points", *names]:
            expected = [float(reference.compute_value(event, player, name)) for player in range(len(table))]
            assert table[name].to_list() == pytest.approx(expected, abs=1e-4), name
        order = sample_order(rng, boards)
        actual = compute_standings(schedule, order).sort("entrant")["rank"].to_list()
        assert actual == reference.compute_reference_ranks(event, order), order


def build_completed_event(event, last_round, results, run):
    """Return `event` with its rounds after `last_round` replaced by those of the simulated `run`."""
    completed = [[result for result in rounds if result.round <= last_round] for rounds in event.results]
    for player, record, score in zip(results.sides["player"], results.run_sides[run], results.scores[run], strict=True):
        is_bye = record["opponent"] < 0
        completed[player].append(
            reference.Result(
                int(record["round"]),
                "allocated" if is_bye else "played",
                1 if is_bye else Fraction(float(score)),
                event.point_system[3 if is_bye else int(2 - 2 * score)],
                None if is_bye else int(record["opponent"]),
                bool(record["is_black"]),
                Fraction(float(record["board_points"])),
            )
        )
    for rounds in completed if event.is_swiss else []:
        missing_rounds = set(range(1, event.round_count + 1)) - {result.round for result in rounds}
        rounds.extend(reference.Result(number, "absent", 0, 0) for number in missing_rounds)
        rounds.sort(key=lambda result: result.round)
    return replace(event, results=completed)


@EVENT_KINDS
def test_simulated_ranks_equal_the_standings_of_the_same_results(is_swiss, boards):
    rng = random.Random(boards)
    for seed in range(10):
        event = reference.generate_event(rng, is_swiss, boards)
        last_round = rng.randint(1, event.round_count - 1)
        schedule = set_entrant_values(build_test_schedule(event).truncate_after(last_round), event)
        results = SimulatedResults(schedule, GameSampler(schedule, 3, seed))
        order = sample_order(rng, boards)
        for run, ranks in enumerate(results.compute_ranks(order) + 1):
            completed = build_completed_event(event, last_round, results, run)
            assert ranks.tolist() == reference.compute_reference_ranks(completed, order), order
            assert (
                ranks.tolist()
                == compute_standings(build_test_schedule(completed), order).sort("entrant")["rank"].to_list()
            )


def build_swiss(rounds, round_count=None):
    """Return a Swiss from strings such as "01= 2H": two players and White's result, or one with a half-point bye."""
    count = 1 + max(int(digit) for text in rounds for digit in text if digit.isdigit())
    event = reference.ReferenceEvent(
        True, True, round_count or len(rounds), (1, 0.5, 0, 1), 1, [None] * count, [0] * count
    )
    event.results = [[] for _ in range(count)]
    for number, text in enumerate(rounds, 1):
        for pairing in text.split():
            if pairing.endswith("H"):
                event.results[int(pairing[0])].append(reference.Result(number, "half", 0.5, 0.5))
                continue
            white, black = map(int, pairing[:2])
            score = {"+": 1, "=": 0.5, "-": 0}[pairing[2]]
            event.results[white].append(reference.Result(number, "played", score, score, black))
            event.results[black].append(reference.Result(number, "played", 1 - score, 1 - score, white, True))
    return build_test_schedule(event)


def test_dummy_cap_uses_the_rounds_played_so_far():
    table = compute_standings(build_swiss(["0H 12+", "01+ 2H"], round_count=9), ["buchholz"])
    assert table.select("entrant", "points", "buchholz").row(0) == (0, 1.5, 1 + 1)


def test_requested_bye_in_a_later_round_is_not_paired():
    schedule = build_swiss(["01+ 23+ 45+", "0H"], round_count=2)
    results = SimulatedResults(schedule, GameSampler(schedule, 20, 0))
    assert results.sides["player"].to_list() == [1, 2, 3, 4, 5]
    assert (results.run_sides["opponent"] != 0).all()
    assert (np.isnan(results.scores).sum(axis=1) == 1).all()


def test_unknown_tagged_code_leaves_the_tie_and_is_reported():
    schedule = build_swiss(["01+ 23+", "02= 13+"])
    tagged = replace(schedule, stated_tiebreaks=("PTS", "BH/C1", "BH"))
    assert choose_tiebreaks(tagged, None) == ["buchholz_cut1", "buchholz"]
    assert not list(describe_tiebreaks(tagged, None))
    assert compute_standings(schedule, ["buchholz"])["rank"].to_list() == [1, 2, 3, 4]

    unknown = set_entrant_values(
        replace(schedule, stated_tiebreaks=("PTS", "APPO", "BH")),
        reference.ReferenceEvent(*[0] * 5, [None] * 4, [0] * 4),
    )
    assert compute_standings(unknown, choose_tiebreaks(unknown, None))["rank"].to_list() == [1, 1, 3, 4]
    [note] = describe_tiebreaks(unknown, None)
    assert "APPO cannot be computed" in note and "(BH)" in note
    assert not list(describe_tiebreaks(unknown, "BH"))


@pytest.mark.parametrize(
    ("boards", "requested", "tagged_codes", "event_name", "expected"),
    [
        (
            1,
            "de, bh-c1,ARO/C1,Koya,DE",
            (),
            "",
            "direct_encounter buchholz_cut1 average_rating_cut1 koya direct_encounter",
        ),
        (
            1,
            None,
            ("PTS", "BH/M1", "PS", "BPG", "BWG"),
            "",
            "median_buchholz progressive_score games_with_black wins_with_black",
        ),
        (4, "wins", (), "", "board_points wins"),
        (4, "olympiad", (), "", "olympiad_sonneborn_berger board_points buchholz_cut1"),
        (4, None, (), "45th Olympiad 2024", "olympiad_sonneborn_berger board_points buchholz_cut1"),
        (4, None, ("MPTS", "EMGSB/C1", "GPTS", "BH:MP/C1"), "", "olympiad_sonneborn_berger board_points buchholz_cut1"),
        (4, None, ("GPTS", "MPVGP", "DE"), "", "board_points points board_direct_encounter"),
        (4, None, ("MPTS", "DE"), "Olympiad", "direct_encounter"),
    ],
)
def test_choose_tiebreaks_parses_names_and_codes(boards, requested, tagged_codes, event_name, expected):
    schedule = replace(build_swiss(["01+"]), boards=boards, stated_tiebreaks=tagged_codes)
    assert choose_tiebreaks(schedule, requested, event_name) == expected.split()


def test_unknown_given_tiebreak_is_refused():
    with pytest.raises(HalfmoveError, match="no tie-break 'BH/C9'"):
        choose_tiebreaks(build_swiss(["01+"]), "DE,BH/C9")


def test_standings_rank_by_board_points_when_tagged():
    schedule = build_test_schedule(reference.generate_event(random.Random(0), True, 4))
    pairings = schedule.pairings.with_columns(
        primary_score=pl.lit("board points"),
        white_board_adjustment=pl.when(white=0).then(-9.0),
        black_board_adjustment=pl.when(black=0).then(-9.0),
    )
    tagged = replace(schedule, pairings=pairings, stated_tiebreaks=("SSSC", "MPVGP"))
    vars(tagged)["ratings"] = schedule.ratings
    assert choose_tiebreaks(tagged, None) == ["board_points"]
    table = compute_standings(tagged, ["board_points"]).sort("entrant")
    expected = compute_standings(schedule, []).sort("entrant")["board_points"] - 9 * (table["entrant"] == 0).cast(
        pl.Int64
    )
    assert table["board_points"].to_list() == expected.to_list()
    assert table["rank"].to_list() == expected.rank("min", descending=True).to_list()

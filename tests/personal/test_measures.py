"""Tests of the measures that compare a player's moves with their opponents'."""

import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove.analysis import AnalysisConfig, analyse_games, resolve_analysis_config
from halfmove.analysis.searchers import EngineSearcher
from halfmove.analysis.verification import open_verifier
from halfmove.games.loading import open_games
from halfmove.personal.evaluated_games import analyse_with_engine, evaluate_games, fetch_games
from halfmove.personal.measures.comparison import measure_player
from halfmove.personal.measures.definitions import build_definitions, compute_side_totals
from halfmove.personal.measures.paired import compare_rates
from halfmove.personal.measures.reference import compute_reference_rates
from halfmove.personal.record import PlayerRecord
from halfmove.stats.multiple_testing import apply_benjamini_hochberg
from tests.samples import format_game, write_games

WHITE_HANGS_QUEEN = "1. e4 e5 2. Qh5 Nc6 3. Qxe5+ Nxe5 0-1"
BLACK_HANGS_QUEEN = "1. e4 e5 2. Nf3 Qh4 3. Nxh4 1-0"
WHITE_MISSES_QUEEN = "1. e4 e5 2. Nf3 Qh4 3. Nc3 Qe7 1/2-1/2"


def evaluate_file(path, config=None):
    dataset = open_games(path)
    table = fetch_games(dataset, dataset.history)
    return evaluate_games(table, config and analyse_with_engine(dataset, table, config))


def compute_game_totals(tmp_path, movetext, **tags):
    moves = evaluate_file(
        write_games(tmp_path / "g.pgn", format_game(movetext, Result=movetext.split()[-1], **tags))
    ).moves
    moves = moves.with_columns(own=True)
    totals = compute_side_totals(moves, build_definitions(moves))
    return {
        (name, colour): (total, count)
        for name, colour, total, count in totals.select("measure", "colour", "total", "count").rows()
    }


def test_compute_side_totals_attributes_hung_and_missed_queen(tmp_path):
    totals = compute_game_totals(tmp_path, WHITE_HANGS_QUEEN)
    assert (totals["hanging-pieces", 0][0], totals["hanging-pieces", 1][0], totals["missed-chances", 1]) == (
        1,
        0,
        (0, 1),
    )
    assert compute_game_totals(tmp_path, WHITE_MISSES_QUEEN)["missed-chances", 0] == (1, 1)


@pytest.mark.parametrize(
    ("termination", "expected_losses"), [("Time forfeit", 1), ("a won on time", 1), ("ontime won by checkmate", 0)]
)
def test_compute_side_totals_attributes_time_loss_to_loser(termination, expected_losses, tmp_path):
    totals = compute_game_totals(tmp_path, "1. e4 e5 1-0", Termination=termination)
    assert (totals["time-losses", 0], totals["time-losses", 1]) == ((0, 1), (expected_losses, 1))


def test_evaluate_games_prefers_evals_then_engine_then_search(tmp_path, stockfish, monkeypatch):
    annotated_game = format_game("1. e4 { [%eval -5] } e5 { [%eval -5] } 1-0", Round=3)
    path = write_games(
        tmp_path / "g.pgn",
        format_game(WHITE_MISSES_QUEEN, Result="1/2-1/2", Round=1),
        format_game(BLACK_HANGS_QUEEN, Round=2),
        annotated_game,
    )
    config = resolve_analysis_config(1, stockfish)
    evaluated = evaluate_file(path, config)
    assert evaluated.games["source"].to_list() == ["search", "engine", "evals"]
    assert evaluated.moves.filter(pl.col("lost") > 20).select("game", "ply").rows() == [(0, 3), (0, 4), (1, 3), (2, 0)]
    assert evaluated.method_description.count("(1 game)") == 3
    dataset = open_games(path)
    screened = evaluate_games(fetch_games(dataset, dataset.history, use_evals=False))
    assert evaluated.single_source_moves["lost"].equals(screened.moves["lost"])
    monkeypatch.delattr(EngineSearcher, "search")
    assert evaluate_file(path, config).moves.equals(evaluated.moves)
    assert evaluate_file(path).games["source"].to_list() == ["search", "search", "evals"]


def test_player_page_includes_games_analysed_since_previous_run(tmp_path, stockfish):
    games = (format_game(f"1. {file}3 h6 2. Nf3 1-0", Black=file, Round=index) for index, file in enumerate("abc", 1))
    path = write_games(tmp_path / "g.pgn", *games)
    assert "search (2 games)" in halfmove.player(path, output=tmp_path / "p.html", analyse=1).judged_by
    dataset = open_games(path)
    analyse_games(dataset, dataset.history["row"], resolve_analysis_config(None, stockfish))
    assert "(3 games)" in halfmove.player(path, output=tmp_path / "p.html", analyse=1).judged_by


def test_player_trend_does_not_follow_change_of_source(tmp_path):
    # The same game throughout. Only the later copies have evals, by which 2.Nf3 is a blunder.
    plain_movetext = "1. e4 e5 2. Nf3 Nc6 1-0"
    annotated_movetext = "1. e4 { [%eval 0] } e5 { [%eval 0] } 2. Nf3 { [%eval -3] } Nc6 { [%eval -3] } 1-0"
    movetexts = [*[plain_movetext] * 9, WHITE_HANGS_QUEEN] * 4 + [*[annotated_movetext] * 9, WHITE_HANGS_QUEEN] * 4
    games = (
        format_game(text, Result=text.split()[-1], Black=f"p{index}", Round=index + 1)
        for index, text in enumerate(movetexts)
    )
    page = halfmove.player(write_games(tmp_path / "g.pgn", *games), output=tmp_path / "p.html", analyse=0)
    measure = page.measures["opening-blunders"]
    assert measure.you > 0.2 and measure.trend == "unclear" and measure.has_mixed_sources
    assert measure.periods.filter(who="You")["value"].n_unique() == 1


def test_resolve_analysis_config_falls_back_to_search_without_engine(monkeypatch, caplog):
    monkeypatch.setenv("HALFMOVE_ENGINE", "no-such-engine")
    assert resolve_analysis_config(None, None) == AnalysisConfig() and not caplog.records
    assert resolve_analysis_config(10, None) == AnalysisConfig() and "built-in search" in caplog.text


def simulate_blunder_counts(rng, excess_rate=0.0, gap=0.0):
    """Simulate per-game blunder counts, which fall with rating and determine the score."""
    gaps = rng.normal(gap, 80, 300)
    move_counts = rng.integers(10, 50, 300)
    player_blunders = rng.binomial(move_counts, 0.06 + excess_rate - gaps / 20_000)
    opponent_blunders = rng.binomial(move_counts, 0.06 + gaps / 20_000)
    columns = {
        "total": player_blunders,
        "count": move_counts,
        "their_total": opponent_blunders,
        "their_count": move_counts,
    }
    return pl.DataFrame(
        columns | {"day": np.arange(300) // 5, "gap": gaps, "score": 0.5 + (opponent_blunders - player_blunders) / 20}
    )


def test_compare_rates_adjusts_for_gap_with_nominal_coverage():
    rng = np.random.default_rng(0)
    comparisons = [compare_rates(simulate_blunder_counts(rng, 0.01, gap=120)) for _ in range(200)]
    assert np.mean([comparison.difference for comparison in comparisons]) == pytest.approx(0.01, abs=0.001)
    assert (
        0.91
        < np.mean([abs(comparison.difference - 0.01) < 1.96 * comparison.standard_error for comparison in comparisons])
        < 0.99
    )
    assert comparisons[0].score_slope == pytest.approx(-30 / 20, rel=0.1)
    assert np.mean([compare_rates(simulate_blunder_counts(rng, gap=120)).p_value < 0.05 for _ in range(200)]) < 0.08


def test_benjamini_hochberg_uses_step_up_rule():
    assert apply_benjamini_hochberg([0.04, 0.03, 0.9, 0.001], 0.06) == [True, True, False, True]
    assert apply_benjamini_hochberg([0.04, 0.9], 0.05) == [False, False]


def test_player_prioritizes_hanging_pieces_with_examples(tmp_path):
    quiet_movetext = "1. e4 e5 2. Nf3 Nc6 3. Bc4 Bc5 1/2-1/2"
    movetexts = (
        [WHITE_HANGS_QUEEN] * 30
        + [quiet_movetext] * 40
        + [BLACK_HANGS_QUEEN] * 3
        + [WHITE_HANGS_QUEEN] * 5
        + [quiet_movetext] * 60
    )
    games = (
        format_game(text, Result=text.split()[-1], Black=f"p{index}", Round=index + 1)
        for index, text in enumerate(movetexts)
    )
    page = halfmove.player(write_games(tmp_path / "g.pgn", *games), output=tmp_path / "p.html", analyse=0)
    measure = page.measures["hanging-pieces"]
    assert (measure.verdict, measure.weakness, measure.trend) == ("stands out", True, "better")
    assert 0 < measure.difference.low < measure.difference.value < measure.you - measure.opponents
    costs = [page.measures[name].cost.value for name in page.priorities]
    assert "hanging-pieces" in page.priorities and costs == sorted(costs, reverse=True)
    assert len([name for name in page.priorities if name.startswith("opening-")]) == 1
    assert set(measure.examples["played"]) == {"Qxe5+"}
    assert measure.examples["reason"].str.contains(r"^3\.Qxe5\+ .*queen").all()
    assert set(measure.examples["refutation_uci"].list.first()) == {"c6e5"}
    assert page.openings.mistakes.select("played", "times").rows() == [("Qxe5+", 35)]


def test_measure_player_makes_no_claim_when_sides_are_randomized(monkeypatch):
    monkeypatch.setattr("halfmove.analysis.screening._SUSPECT_NODES", 50)
    monkeypatch.setattr("halfmove.personal.better_moves._MAX_ATTEMPTS_PER_RESULT", 0)
    games = halfmove.simulate(games=400, players=6, days=60).games
    dataset = open_games(games)
    evaluated = evaluate_games(fetch_games(dataset, dataset.history))
    claim_count = 0
    for seed in range(8):
        white_mask = pl.lit(np.random.default_rng(seed).random(len(games)) < 0.5)
        renamed_columns = {
            side: pl.when(mask).then(pl.lit("mixed")).otherwise(side)
            for side, mask in (("white", white_mask), ("black", ~white_mask))
        }
        mixed_games = open_games(games.with_columns(**renamed_columns))
        with open_verifier(AnalysisConfig()) as verifier:
            measures, _ = measure_player(
                PlayerRecord(mixed_games, mixed_games.get_player_id("mixed")), evaluated, verifier
            )
        assert sum(measure.verdict == "within chance" for measure in measures.values()) > 8
        claim_count += any(measure.verdict == "stands out" for measure in measures.values())
    assert claim_count <= 1


def test_compute_reference_rates_falls_with_rating_within_its_range():
    def get_hanging_rate(rating):
        keys = {"measure": "hanging-pieces", "scale": "lichess", "speed": "rapid", "by_engine": False}
        return compute_reference_rates(pl.DataFrame(keys | {"rating": rating, "count": 30})).get("hanging-pieces")

    assert get_hanging_rate(1000) > 1.5 * get_hanging_rate(2000) > 0 and get_hanging_rate(3300) is None

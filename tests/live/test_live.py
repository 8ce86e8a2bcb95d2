import json

import chess
import numpy as np
import polars as pl
import pytest

import halfmove
from halfmove.board.lines import parse_fens
from halfmove.live.positional.piece_squares import compute_placement_values, fit_piece_square_table
from halfmove.live.scoring import PRE_GAME_LABEL, WITHOUT_EVALS_LABEL
from halfmove.search.position_features import compute_position_features
from tests.oracle import play_random_game, replay_game
from tests.samples import format_game, write_games

SPLIT_DATE = "2024-01-25"
PROBABILITY_COLUMNS = ["p_white", "p_draw", "p_black"]
PIECE_VALUES = {chess.PAWN: 1, chess.KNIGHT: 3, chess.BISHOP: 3, chess.ROOK: 5, chess.QUEEN: 9}


@pytest.fixture(scope="module")
def league():
    """Return simulated games, a third of which have evals that correlate weakly with the result."""
    games = halfmove.simulate(games=5_000, players=60, days=30).games
    rng = np.random.default_rng(0)
    signs = games["result"].replace_strict({"1-0": 1, "0-1": -1}, default=0)
    evals = [
        (sign * 4 * np.arange(plies) + rng.normal(0, 120, plies)).astype(int).tolist() if index % 3 == 0 else None
        for index, (sign, plies) in enumerate(zip(signs, games["plies"], strict=True))
    ]
    return games.with_columns(evals_cp=pl.Series(evals, dtype=pl.List(pl.Int32)))


@pytest.fixture(scope="module")
def model(league, tmp_path_factory):
    directory = tmp_path_factory.mktemp("models") / "live"
    halfmove.live.train(league, directory, until=SPLIT_DATE)
    return halfmove.live.load_model(directory)


def compute_features(*fens):
    return compute_position_features(parse_fens(pl.Series(fens)))


def compute_reference_capture_gain(board, depth=8):
    best_gain = 0
    for target in chess.SquareSet(board.occupied_co[not board.turn] & ~board.kings) if depth else []:
        captures = [
            move
            for move in board.generate_legal_moves(to_mask=chess.BB_SQUARES[target])
            if move.promotion in (None, chess.QUEEN)
        ]
        if captures:
            move = min(captures, key=lambda move: (board.piece_type_at(move.from_square), move.from_square))
            gain = PIECE_VALUES[board.piece_type_at(target)] + 8 * bool(move.promotion)
            if gain > best_gain:
                board.push(move)
                best_gain = max(best_gain, gain - compute_reference_capture_gain(board, depth - 1))
                board.pop()
    return best_gain


def test_capture_gain_feature_matches_minimax():
    boards = [
        board.copy(stack=False) for seed in range(8) for board, _ in replay_game(play_random_game(seed, plies=120))
    ][::8]
    gains = compute_features(*(board.fen() for board in boards))[0]["gain"][:, 0]
    assert gains.tolist() == [compute_reference_capture_gain(board) for board in boards]
    assert (gains > 0).sum() > 25


def test_position_features_are_colour_symmetric():
    boards = [board.copy(stack=False) for board, _ in replay_game(play_random_game(3, plies=150))]
    (sides, shared), (mirrored_sides, mirrored_shared) = (
        compute_features(*(transform(b).fen() for b in boards)) for transform in (lambda b: b, chess.Board.mirror)
    )
    assert np.array_equal(shared, mirrored_shared)
    assert [name for name in sides.dtype.names if not np.array_equal(sides[name], mirrored_sides[name])] in (
        [],
        ["gain"],
    )


def test_position_features_detect_passers_and_drawn_material():
    sides, shared = compute_features(
        "7k/8/8/P7/8/8/8/K7 w - - 0 1", "2k5/8/8/P7/8/8/8/K7 b - - 0 1", "2b1k3/8/8/8/8/8/8/2B1K3 w - - 0 1"
    )
    assert (sides["passers"][0].tolist(), sides["runner"][0, 0], sides["runner"][1, 1]) == ([1, 0], 4, 0)
    assert (sides["cannot_win"][2].tolist(), shared["opposite_bishops"][2]) == ([1, 1], 1)


def test_fit_piece_square_table_recovers_square_values():
    positions = parse_fens(pl.Series(["4k3/8/8/3N4/8/8/8/4K3 w - - 0 1", "4k3/8/8/8/8/8/8/N3K3 w - - 0 1"] * 4000))
    table = fit_piece_square_table(positions, np.tile([0.9, 0.5], 4000), np.zeros(8000), 0)
    central, cornered, mirrored = compute_placement_values(
        np.vstack([positions[:2], parse_fens(pl.Series(["4k3/8/8/8/4n3/8/8/4K3 b - - 0 1"]))]), table
    )
    assert (central - cornered, mirrored) == (pytest.approx(np.log(9), abs=0.3), central)


def test_score_gain_grows_with_ply_and_with_evals(league, model):
    result = halfmove.live.score(league, model=model, since=SPLIT_DATE, plies=[10, 50])
    early_gain, late_gain = (
        row["before"]["value"] - row["log_loss"]["value"] for row in result.by_ply.rows(named=True)
    )
    assert result.comparison.gains[PRE_GAME_LABEL].low > 0
    assert late_gain > early_gain + 0.05
    assert result.with_evals.gains[WITHOUT_EVALS_LABEL].low > 0
    test_games = league.filter(pl.col("date") >= pl.lit(SPLIT_DATE).str.to_date())
    assert result.positions == (test_games["plies"] > 10).sum() + (test_games["plies"] > 50).sum()


@pytest.mark.parametrize("ply", [0, 1, 7, 30])
def test_score_uses_no_data_after_the_ply(league, model, ply):
    games = league.filter(pl.col("plies") > 40).sort("started_at").unique("white", keep="first", maintain_order=True)
    for index in range(0, 9):
        original = pl.concat([games.head(index), games[index]])
        is_last = pl.int_range(pl.len()) == index
        prefixes = {name: pl.col(name).list.head(ply) for name in ("moves", "clocks", "evals_cp")}
        future = {"moves": [0], "clocks": [1.0], "evals_cp": [-900]}
        changes = {name: prefixes[name].list.concat(pl.lit(future[name], original[name].dtype)) for name in prefixes}
        changes |= {"plies": pl.lit(ply + 1), "result": pl.lit("1/2-1/2"), "white_rating_diff": pl.lit(99)}
        modified = original.with_columns(
            pl.when(is_last).then(value).otherwise(name).alias(name) for name, value in changes.items()
        )
        expected, actual = (
            halfmove.live.score(games, model=model, plies=[ply]).predictions[-1] for games in (original, modified)
        )
        assert expected.select(PROBABILITY_COLUMNS).row(0) == pytest.approx(
            actual.select(PROBABILITY_COLUMNS).row(0), abs=1e-6
        )


def test_shipped_model_responds_to_material_and_clocks_but_not_mid_exchange(tmp_path, run):
    def format_clocked_moves(white, black):
        return (
            f"1. e4 {{[%clk {white}]}} e5 {{[%clk {black}]}} 2. Nf3 {{[%clk {white}]}} Nc6 {{[%clk {black}]}} 3. Bc4 *"
        )

    games = [
        format_game("1. e4 e5 2. Nf3 Qh4 3. Nxh4 Nc6 *", Result="*"),
        format_game("1. d4 e5 2. dxe5 d6 3. exd6 Qxd6 4. Qxd6 Bxd6 5. e4 *", Result="*"),
        format_game(format_clocked_moves("0:02:58", "0:00:10"), Result="*", TimeControl="180+0"),
        format_game(format_clocked_moves("0:00:10", "0:02:58"), Black="c", Result="*", TimeControl="180+0"),
    ]
    completed_process = run(
        "live", "score", write_games(tmp_path / "g.pgn", *games), "--plies", "all", "-o", tmp_path / "p.csv", "--json"
    )
    table = pl.read_csv(tmp_path / "p.csv")
    assert (table.columns[:8], json.loads(completed_process.stdout)["positions"]) == (
        ["event", "round", "white", "black", "ply", *PROBABILITY_COLUMNS],
        25,
    )
    queen_up, exchange, more_time, less_time = np.split(table["p_white"].to_numpy(), [6, 15, 20])
    assert queen_up[5] > 0.7 > queen_up[3]
    assert abs(exchange[7] - exchange[8]) < 0.1  # White is a queen up for one ply
    assert more_time[4] > less_time[4] + 0.2


def test_report_limits_live_study_to_latest_games_and_notes_it(league, tmp_path, monkeypatch):
    def build_section(games):
        return halfmove.report(games, tmp_path / "report.html", studies="live").sections[0]

    latest = build_section(league.tail(300))
    monkeypatch.setattr("halfmove.live.scoring.MAX_EVALUATED_GAMES", 300)
    assert build_section(league.head(1_000).vstack(league.tail(300))).finding == latest.finding
    assert "The 1,000 before those play no part" in (tmp_path / "report.html").read_text()

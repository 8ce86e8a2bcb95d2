"""Every column of `positions` and `sides`, against python-chess and plain Python."""

import json
import math
import random
import statistics

import chess
import chess.pgn
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import halfmove
from halfmove.formats.batches import ReadOptions
from halfmove.formats.pgn.reader import read_records
from halfmove.position import frames
from halfmove.position.columns import POSITION_COLUMNS
from halfmove.runtime.arrays import flatten_strings
from tests.oracle import play_random_game, replay_game

PIECE_VALUES = dict(zip(chess.PIECE_TYPES, (1, 3, 3, 5, 9, 0), strict=True))


def parse_games(*texts):
    games, rejected = read_records(*flatten_strings(pl.Series(texts)), ReadOptions())
    assert rejected.is_empty()
    return games


def format_pgn(board, **tags):
    game = chess.pgn.Game.from_board(board)
    game.headers.update(tags)
    return str(game)


def format_material(board):
    def format_side(colour):
        return "".join(
            chess.piece_symbol(kind).upper() * len(board.pieces(kind, colour)) for kind in chess.PIECE_TYPES[::-1]
        )

    return f"{format_side(chess.WHITE)}v{format_side(chess.BLACK)}"


def compute_mixedness(board):
    total = 0
    for y in range(1, 8):
        scores = {(0, 1): 1 + y, (0, 2): (8 - y) * (y < 6), (0, 3): (10 - y) * (y < 7), (0, 4): (10 - y) * (y < 7)}
        scores |= {(1, 0): 9 - y, (1, 1): 5 + abs(4 - y), (1, 2): 11 - y, (1, 3): 12 - y, (2, 0): y * (y > 2)}
        scores |= {(2, 1): 3 + y, (2, 2): 7, (3, 0): (2 + y) * (y > 1), (3, 1): 4 + y, (4, 0): (2 + y) * (y > 1)}
        for x in range(7):
            colours = [board.color_at(chess.square(x + a, y - 1 + b)) for a in (0, 1) for b in (0, 1)]
            total += scores.get((colours.count(chess.WHITE), colours.count(chess.BLACK)), 0)
    return total


def compute_position_phase(board):
    pieces = chess.popcount(board.occupied & ~board.pawns & ~board.kings)
    back_ranks = board.occupied_co[chess.WHITE] & chess.BB_RANK_1, board.occupied_co[chess.BLACK] & chess.BB_RANK_8
    return (
        2
        if pieces <= 6
        else int(pieces <= 10 or min(map(chess.popcount, back_ranks)) < 4 or compute_mixedness(board) > 150)
    )


def compute_board_columns(board, move):
    captured_type = chess.PAWN if board.is_en_passant(move) else board.piece_type_at(move.to_square)
    return {
        "move_number": board.fullmove_number,
        "side": chess.COLOR_NAMES[board.turn],
        "is_white": board.turn == chess.WHITE,
        "fen": board.fen(),
        "material": format_material(board),
        "material_lead": sum(
            PIECE_VALUES[piece.piece_type] * (1 if piece.color == board.turn else -1)
            for piece in board.piece_map().values()
        ),
        "move": board.san(move),
        "uci": board.uci(move),
        "piece": chess.piece_name(board.piece_type_at(move.from_square)),
        "capture": chess.piece_name(captured_type) if board.is_capture(move) else None,
        "promotion": move.promotion and chess.piece_name(move.promotion),
        "check": board.gives_check(move),
        "castling": board.is_castling(move),
        "en_passant": board.is_en_passant(move),
    } | {
        f"{chess.COLOR_NAMES[colour]}_{chess.piece_name(kind)}s": int(board.pieces(kind, colour))
        for colour in chess.COLORS
        for kind in chess.PIECE_TYPES
    }


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.booleans(), st.integers(0, 9))
def test_positions_board_columns_match_python_chess(seed, chess960, skipped):
    full_game = play_random_game(seed, chess960)
    board = full_game.root()
    for move in full_game.move_stack[:skipped]:
        board.push(move)
    board.clear_stack()  # a set-up position, with either side to move
    for move in full_game.move_stack[skipped:]:
        board.push(move)
    rows = halfmove.positions(parse_games("1. e4 *", format_pgn(board))).filter(game=1).collect().rows(named=True)
    phase = 0
    hashes = {}
    for ply, (row, (position, move)) in enumerate(zip(rows, replay_game(board), strict=True), 1):
        phase = max(phase, compute_position_phase(position))
        expected = compute_board_columns(position, move) | {
            "ply": ply,
            "phase": ("opening", "middlegame", "endgame")[phase],
        }
        assert {name: row[name] for name in expected} == expected
        assert hashes.setdefault(position.epd(), row["hash"]) == row["hash"]
    assert len(set(hashes.values())) == len(hashes)


def test_positions_hash_ignores_illegal_en_passant():
    games = parse_games(
        '[FEN "8/2p5/8/KP5r/8/8/8/7k b - - 0 1"]\n\n1... c5 2. Ka4 *',
        '[FEN "8/8/8/KPp4r/8/8/8/7k w - - 0 9"]\n\n9. Ka4 *',
    )
    assert halfmove.positions(games).filter(move="Ka4").collect()["hash"].n_unique() == 1


def compute_win_percent(cp):
    return 100 / (1 + math.exp(-0.00368208 * max(-1000, min(1000, cp))))


def compute_lichess_accuracy(evals, colour):
    win_percents = [compute_win_percent(cp) for cp in (15, *evals)]
    size = max(2, min(8, len(evals) // 10))
    windows = [win_percents[:size]] * (size - 2) + [
        win_percents[start : start + size] for start in range(len(win_percents) - size + 1)
    ]
    accuracies = []
    weights = []
    for ply in range(colour, len(evals), 2):
        drop = (win_percents[ply] - win_percents[ply + 1]) * (1 - 2 * colour)
        raw = 103.1668100711649 * math.exp(-0.04354415386753951 * drop) - 3.166924740191411 + 1
        accuracies.append(100 if drop <= 0 else max(0, min(100, raw)))
        weights.append(max(0.5, min(12, statistics.pstdev(windows[ply]))))
    return (
        statistics.fmean(accuracies, weights) + statistics.harmonic_mean([max(1, accuracy) for accuracy in accuracies])
    ) / 2


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(4, 120))
def test_positions_and_sides_use_mover_viewpoint(seed, plies):
    rng = random.Random(seed)
    board = play_random_game(seed, plies=plies)
    game = chess.pgn.Game.from_board(board)
    game.headers.update(White="a", Black="b", WhiteElo="1500", BlackElo="1700", Result="0-1", TimeControl="600+2")
    evals = []
    clocks = [600, 600]
    spent = []
    for node in game.mainline():
        evals.append(rng.choice([rng.randint(-150, 150), rng.randint(-1500, 1500)]))
        spent.append(rng.randint(0, 9))
        clocks.append(clocks[-2] + 2 - spent[-1])
        node.comments = [f"[%eval {evals[-1] / 100:.2f}] [%clk 0:{clocks[-1] // 60}:{clocks[-1] % 60:02}]"]
    games = parse_games(str(game))
    rows = halfmove.positions(games).collect().rows(named=True)
    losses = ([], [])
    for ply, (row, (position, _)) in enumerate(zip(rows, replay_game(board), strict=True)):
        sign = 1 - 2 * (ply % 2)
        black = ply % 2
        before = sign * (15, *evals)[ply]
        after = sign * evals[ply]
        losses[black].append(max(0, max(-1000, min(1000, before)) - max(-1000, min(1000, after))))
        drop = 100 / (1 + math.exp(-0.00368208 * before)) - 100 / (1 + math.exp(-0.00368208 * after))
        grade = sum(drop >= step for step in (5, 10, 15)) * (position.legal_moves.count() > 1)
        expected = {
            **dict(zip(("player", "opponent"), "ab"[::sign], strict=True)),
            **dict(zip(("rating", "opponent_rating"), (1500, 1700)[::sign], strict=True)),
            "score": black,
            "clock_before_seconds": clocks[ply],
            "clock_seconds": clocks[ply + 2],
            "spent_seconds": spent[ply],
            "berserk": False,
            "advantage_cp": before,
            "mate_in": None,
            "win_percent": pytest.approx(compute_win_percent(before)),
            "win_percent_lost": pytest.approx(max(0, compute_win_percent(before) - compute_win_percent(after))),
            "loss_cp": losses[black][-1],
            "judgement": ("ok", "inaccuracy", "mistake", "blunder")[grade],
        }
        assert {name: row[name] for name in expected} == expected
    assert set(POSITION_COLUMNS) == {
        *expected,
        *compute_board_columns(chess.Board(), chess.Move.from_uci("e2e4")),
        "ply",
        "phase",
        "hash",
    }
    for colour, side in enumerate(halfmove.sides(games).collect().rows(named=True)):
        assert side["acpl"] == math.floor(statistics.fmean(losses[colour]) + 0.5)
        assert side["accuracy"] == pytest.approx(compute_lichess_accuracy(evals, colour))
        assert side["blunders"] == sum(row["judgement"] == "blunder" for row in rows[colour::2])
        assert side["seconds_a_move"] == pytest.approx(statistics.fmean(spent[colour::2]))
        assert (side["player"], side["score"], side["moves"]) == ("ab"[colour], colour, len(losses[colour]))


def test_positions_reports_mate_for_mover_and_null_for_unknown():
    games = parse_games(
        "1. f3 { [%eval -0.5] } e5 { [%eval -0.6] } 2. g4 { [%eval #-1] } Qh4# 0-1", "1. e4 *", '[White "a"]\n\n*'
    )
    assert halfmove.positions(games).collect()["mate_in"].to_list() == [None, None, None, 1, None]
    sides = halfmove.sides(games).collect()
    assert sides["accuracy"].is_null().to_list() == [False, False, True, True, True, True]
    assert sides["blunders"].to_list() == [1, 0, None, None, None, None]


@pytest.fixture(scope="module")
def league():
    return halfmove.simulate(games=300, players=10, days=5).games


@pytest.mark.parametrize(
    "query",
    [
        lambda rows: rows.filter(pl.col("white_rating") > 1500, pl.col("check")).select("game", "move"),
        lambda rows: rows.filter((pl.col("result") == "1-0") | pl.col("castling")).select("ply"),
        lambda rows: rows.filter(pl.col("opening").str.contains("Sicilian"), ply=9).select("fen", "eco"),
        lambda rows: rows.filter(pl.col("plies") > pl.col("plies").mean()).select(pl.len()),
        lambda rows: rows.head(700).filter(result="0-1").select("game"),
        lambda rows: rows.filter(result="0-1").head(700).select("uci"),
        lambda rows: rows.filter(white="nobody").select("material"),
        lambda rows: rows.select(pl.len()),
    ],
)
def test_positions_batched_query_matches_eager_query(league, query, monkeypatch):
    full_frame = halfmove.positions(league).collect()
    monkeypatch.setattr(frames, "_BATCH_PLY_COUNT", 3_000)
    assert_frame_equal(query(halfmove.positions(league)).collect(engine="streaming"), query(full_frame))


def test_positions_replays_only_requested_columns_and_games(league, monkeypatch):
    calls = []
    evaluate_batch = frames._Query.evaluate_batch
    monkeypatch.setattr(
        frames._Query,
        "evaluate_batch",
        lambda query, games: calls.append((query.computed_columns, games)) or evaluate_batch(query, games),
    )
    halfmove.positions(league).filter(pl.col("check") & (pl.col("result") == "0-1")).select("ply").collect()
    assert not {name for names, _ in calls for name in names} - {"ply", "check", "result"}
    assert sum(len(games) for _, games in calls) == (league["result"] == "0-1").sum()
    calls.clear()
    halfmove.positions(league).select(pl.len()).collect()
    assert not any("moves" in games for _, games in calls)


def test_sides_uses_pre_game_ratings_on_chess_com(league):
    games = league.with_columns(site=pl.lit("Chess.com"), white_elo=pl.col("white_elo") + pl.col("white_rating_diff"))
    assert halfmove.sides(games).filter(side="white").collect()["rating"].equals(league["white_elo"])


def test_sides_names_opening_after_transposition():
    games = parse_games(
        "1. d4 Nf6 2. c4 e6 3. Nc3 Bb4 *", "1. c4 e6 2. Nc3 Nf6 3. d4 Bb4 4. h4 *", '[Opening "Mine"]\n\n*'
    )
    openings = halfmove.sides(games).filter(side="white").select("eco", "opening").collect().rows()
    assert openings == [("E20", "Nimzo-Indian Defense"), ("E20", "Nimzo-Indian Defense"), (None, "Mine")]


def test_first_ply_has_an_eval_only_in_a_game_with_evals():
    games = parse_games("1. e4 e5 *", "1. e4 { [%eval 0.2] } e5 *")
    first_plies = halfmove.positions(games).filter(ply=1).select("advantage_cp", "win_percent").collect()
    assert first_plies.rows() == [(None, None), (15, pytest.approx(compute_win_percent(15)))]


@pytest.mark.parametrize("file_format", ["pgn", "json"])
@pytest.mark.parametrize(
    ("moves", "evals_cp", "expected_acpl"),
    [
        ("f3 e5 g4 Qh4#", [-50, 10, -1000, -1000], [538, 30]),
        ("e4 f6 d4 g5 Qh5#", [20, 90, 0, 1000, 1000], [30, 535]),
    ],
)
def test_mate_in_zero_counts_for_the_winner(tmp_path, file_format, moves, evals_cp, expected_acpl):
    mate_in_one = evals_cp[-1] // 1000
    if file_format == "pgn":
        scores = [*(f"{cp / 100:.2f}" for cp in evals_cp[:-2]), f"#{mate_in_one}", "#0"]
        text = " ".join(f"{move} {{ [%eval {score}] }}" for move, score in zip(moves.split(), scores, strict=True))
        text = f'[White "a"]\n\n{text} *'
    else:
        analysis = [*({"eval": cp} for cp in evals_cp[:-2]), {"mate": mate_in_one}, {"mate": 0}]
        players = {"white": {"name": "a"}, "black": {"name": "b"}}
        text = json.dumps(
            {"id": "abcd1234", "status": "mate", "players": players, "moves": moves, "analysis": analysis}
        )
    path = tmp_path / f"game.{file_format}"
    path.write_text(text)
    sides = halfmove.sides(path).collect()
    assert sides["acpl"].to_list() == expected_acpl
    assert sides["accuracy"].to_list() == pytest.approx(
        [compute_lichess_accuracy(evals_cp, colour) for colour in (0, 1)]
    )
    last_ply = halfmove.positions(path).select("loss_cp", "win_percent_lost", "judgement").collect().row(-1)
    assert last_ply == (0, 0, "ok")

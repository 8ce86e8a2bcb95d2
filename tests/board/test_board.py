import chess
import numba
import numpy as np
import polars as pl
import pytest

from halfmove.board.fen import START_FEN
from halfmove.board.lines import (
    compute_move_facts,
    compute_positions_after,
    extract_main_lines,
    format_fens,
    format_san_lines,
    parse_fens,
)
from halfmove.board.moves import MAX_MOVES, generate_legal_moves, is_checkmate
from halfmove.board.position import START_POSITION, Position, play_move
from halfmove.board.san import AMBIGUOUS, ILLEGAL, NOT_A_MOVE, parse_san
from halfmove.board.text import pack_word
from halfmove.runtime.errors import HalfmoveError
from tests.oracle import play_random_game, replay_game, to_move_code


@numba.njit
def count_perft_nodes(position, depth, moves):
    move_count = generate_legal_moves(position, moves[depth])
    if depth == 1:
        return move_count
    total = 0
    for index in range(move_count):
        total += count_perft_nodes(play_move(position, moves[depth, index]), depth - 1, moves)
    return total


@numba.njit
def inspect_position(position, moves, packed_san):
    return generate_legal_moves(position, moves), is_checkmate(position), parse_san(position, packed_san)


def parse_position(fen):
    return Position(*parse_fens(pl.Series([fen]))[0])


def parse_move(fen, text):
    return inspect_position(parse_position(fen), np.empty(MAX_MOVES, np.int64), pack_word(text))[2]


GAMES = [play_random_game(seed, chess960=seed % 2 == 1) for seed in range(60)]


@pytest.mark.parametrize(
    ("fen", "depth", "nodes"),
    [
        (START_FEN, 5, 4_865_609),
        ("r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1", 4, 4_085_603),
        ("8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - - 0 1", 6, 11_030_083),
        ("r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1", 5, 15_833_292),
        ("rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ - 1 8", 4, 2_103_487),
        ("r4rk1/1pp1qppp/p1np1n2/2b1p1B1/2B1P1b1/P1NP1N2/1PP1QPPP/R4RK1 w - - 0 10", 4, 3_894_594),
        ("bqnb1rkr/pp3ppp/3ppn2/2p5/5P2/P2P4/NPP1P1PP/BQ1BNRKR w HFhf - 2 9", 5, 8_146_062),
        ("2nnrbkr/p1qppppp/8/1ppb4/6PP/3PP3/PPP2P2/BQNNRBKR w HEhe - 1 9", 5, 16_253_601),
    ],
)
def test_generate_legal_moves_matches_perft_counts(fen, depth, nodes):
    assert count_perft_nodes(parse_position(fen), depth, np.empty((depth + 1, MAX_MOVES), np.int64)) == nodes


def test_start_position_equals_parsed_start_fen():
    assert parse_position(START_FEN) == START_POSITION


def test_legal_moves_checkmate_and_parse_san_match_python_chess():
    moves = np.empty(MAX_MOVES, np.int64)
    for game in GAMES:
        for board, move in replay_game(game):
            move_count, _, parsed = inspect_position(
                parse_position(board.fen()), moves, pack_word(board.san(move).rstrip("+#"))
            )
            assert sorted(moves[:move_count]) == sorted(
                to_move_code(board, legal_move) for legal_move in board.legal_moves
            ), board.fen()
            assert parsed == to_move_code(board, move) == parse_move(board.fen(), move.uci()), (board.fen(), move)
        assert inspect_position(parse_position(game.fen()), moves, 0)[1] == game.is_checkmate()
    assert any(game.is_checkmate() for game in GAMES)


def test_format_san_format_fens_and_move_facts_match_python_chess():
    codes = [[to_move_code(board, move) for board, move in replay_game(game)] for game in GAMES]
    fens = [game.root().fen() for game in GAMES]
    lines = extract_main_lines(pl.DataFrame({"moves": pl.Series(codes, dtype=pl.List(pl.UInt16)), "fen": fens}))
    assert format_san_lines(lines).to_list() == [
        [board.san(move) for board, move in replay_game(game)] for game in GAMES
    ]

    expected = []
    for game in GAMES:
        for board, move in replay_game(game):
            next_board = board.copy(stack=False)
            next_board.push(move)
            facts = board.piece_type_at(move.from_square), board.is_capture(move), board.is_castling(move)
            expected.append((next_board.fen(), *facts, next_board.is_check()))
    actual_facts = compute_move_facts(lines)
    columns = (
        format_fens(compute_positions_after(lines)),
        actual_facts.piece,
        actual_facts.captured > 0,
        actual_facts.castling,
        actual_facts.check,
    )
    assert list(zip(*columns, strict=True)) == expected


@pytest.mark.parametrize(
    ("fen", "text", "expected_error"),
    [
        (START_FEN, "e5", ILLEGAL),
        (START_FEN, "O-O", ILLEGAL),
        (START_FEN, "Sf3", NOT_A_MOVE),
        (START_FEN, "e4=Q", ILLEGAL),
        ("4k3/P7/8/8/8/8/8/4K3 w - - 0 1", "a8", ILLEGAL),
        ("4k3/8/8/3p4/4P3/8/8/4K3 w - - 0 1", "d5", ILLEGAL),
        ("4k3/8/8/8/8/5N2/8/1N2K3 w - - 0 1", "Nd2", AMBIGUOUS),
        ("8/8/8/K2pP2r/8/8/8/7k w - d6 0 1", "exd6", ILLEGAL),
    ],
)
def test_parse_san_distinguishes_illegal_ambiguous_and_malformed_moves(fen, text, expected_error):
    assert parse_move(fen, text) == expected_error


def test_parse_san_ignores_pinned_piece_when_disambiguating():
    assert parse_move("4k3/8/8/8/4r3/8/4N3/1N2K3 w - - 0 1", "Nc3") == chess.B1 | chess.C3 << 6


@pytest.mark.parametrize(
    "fen",
    ["", "8/8/8/8/8/8/8/8 w - - 0 1", "4k3/8/8/8/8/8/8/4K4 w", "P3k3/8/8/8/8/8/8/4K3 w", "4k3/4R3/8/8/8/8/8/K7 w"],
)
def test_parse_fens_rejects_illegal_positions(fen):
    with pytest.raises(HalfmoveError, match="not a legal position"):
        parse_position(fen)

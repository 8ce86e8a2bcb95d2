"""`find`, against a plain search with python-chess."""

import json

import chess
import polars as pl
import pytest

import halfmove
from halfmove.position.search import explorer
from halfmove.render.result import build_view as render_view
from tests.browser import open_page
from tests.oracle import play_random_game
from tests.position.test_frames import format_material, format_pgn, parse_games


@pytest.fixture(scope="module")
def boards():
    return [play_random_game(seed, chess960=seed % 5 == 0, plies=40 + 6 * seed) for seed in range(45)]


@pytest.fixture(scope="module")
def games(boards):
    return parse_games(
        *(format_pgn(board, Result=("1-0", "0-1", "1/2-1/2")[index % 3]) for index, board in enumerate(boards))
    )


@pytest.fixture(scope="module")
def turns(boards):
    """For each game, every position with the SAN played from it. The last has none."""
    turns_by_game = []
    for board in boards:
        position = board.root()
        game_turns = []
        for move in board.move_stack:
            game_turns.append((position.copy(stack=False), position.san(move)))
            position.push(move)
        turns_by_game.append([*game_turns, (position, "")])
    return turns_by_game


def has_piece(board, symbol, squares):
    return bool(board.pieces_mask(chess.Piece.from_symbol(symbol).piece_type, symbol.isupper()) & squares)


def find_first_plies(turns, predicate, min_duration=1):
    flags = [[predicate(*turn) for turn in game] for game in turns]
    starts = [
        [ply for ply in range(len(game) - min_duration + 1) if all(game[ply : ply + min_duration])] for game in flags
    ]
    return [(game, plies[0]) for game, plies in enumerate(starts) if plies]


@pytest.mark.parametrize(
    ("criteria", "predicate"),
    [
        ({"pieces": "Nf3, ke8"}, lambda b, _: has_piece(b, "N", chess.BB_F3) and has_piece(b, "k", chess.BB_E8)),
        ({"pieces": "R7"}, lambda b, _: has_piece(b, "R", chess.BB_RANK_7)),
        (
            {"pieces": "Pd ~Pc ~q"},
            lambda b, _: (
                has_piece(b, "P", chess.BB_FILE_D)
                and not has_piece(b, "P", chess.BB_FILE_C)
                and not has_piece(b, "q", chess.BB_ALL)
            ),
        ),
        (
            {"pieces": "Bg2 Ph2", "either_colour": True},
            lambda b, _: any(
                has_piece(x, "B", chess.BB_G2) and has_piece(x, "P", chess.BB_H2) for x in (b, b.mirror())
            ),
        ),
        ({"pieces": "Ke2", "held": 8}, lambda b, _: has_piece(b, "K", chess.BB_E2)),
        ({"move": "0-0"}, lambda _, san: san.rstrip("+#") == "O-O"),
        ({"move": "...Nf6"}, lambda b, san: not b.turn and san[:1] == "N" and "x" not in san and "f6" in san),
        ({"move": "e5"}, lambda _, san: san.rstrip("+#") == "e5"),
        ({"move": "Bb5+"}, lambda _, san: san == "Bb5+"),
        ({"move": "a8=N", "either_colour": True}, lambda _, san: san[:4] in ("a8=N", "a1=N")),
        ({"move": "g1f3"}, lambda b, san: bool(san) and b.parse_san(san).uci() == "g1f3"),
    ],
)
def test_find_matches_reference_search(games, turns, criteria, predicate):
    expected = find_first_plies(turns, predicate, criteria.get("held", 1))
    assert halfmove.find(games, **criteria).matches.select("game", "ply").rows() == expected
    assert 0 < len(expected) < len(games)


@pytest.mark.parametrize(("game", "ply"), [(1, 1), (7, 30), (20, 9), (33, 150), (44, -1), (41, -1)])
def test_find_matches_by_fen_material_and_pawns(games, turns, game, ply):
    board, _ = turns[game][ply]
    pawns = " ".join(
        piece.symbol() + chess.square_name(square) for square, piece in board.piece_map(mask=board.pawns).items()
    )
    for criteria, get_key in [
        ({"fen": board.fen()}, chess.Board.epd),
        ({"fen": board.board_fen()}, chess.Board.board_fen),
        ({"material": format_material(board).lower()}, format_material),
        ({"pawns": pawns or board.fen()}, lambda b: b.piece_map(mask=b.pawns)),
    ]:
        expected = find_first_plies(turns, lambda b, _, get_key=get_key: get_key(b) == get_key(board))
        assert halfmove.find(games, **criteria).matches.select("game", "ply").rows() == expected != []
    swapped = halfmove.find(games, fen=board.mirror().fen(), either_colour=True).matches
    assert game in swapped.filter("swapped")["game"]


def test_find_reports_score_and_next_moves_from_pattern_viewpoint():
    games = parse_games(
        "1. e4 e5 2. Nf3 Nc6 3. Bb5 1-0",
        "1. Nf3 Nc6 2. e4 e5 3. Bc4 1/2-1/2",
        "1. e3 e5 2. Nf3 Nc6 3. e4 Nf6 *",
        "1. e4 e5 2. Nf3 Nc6 0-1",
    )
    result = halfmove.find(games, fen="r1bqkbnr/pppp1ppp/2n5/4p3/4P3/5N2/PPPP1PPP/RNBQKB1R w KQkq - 0 1")
    assert (result.games, result.wins, result.draws, result.losses, result.score.value) == (3, 1, 1, 1, 0.5)
    assert result.next_moves.select("move", "games", "score").rows() == [("Bb5", 1, 1.0), ("Bc4", 1, 0.5)]
    assert result.opening == "King's Knight Opening: Normal Variation"
    either_colour_result = halfmove.find(
        parse_games("1. Nf3 d5 0-1", "1. d4 Nf6 2. c4 0-1"), pieces="Nf3", either_colour=True
    )
    assert (either_colour_result.swapped, either_colour_result.wins, either_colour_result.losses) == (1, 1, 1)
    assert either_colour_result.next_moves.select("side", "move", "score").rows() == [
        ("black", "c5", 0.0),
        ("black", "d5", 1.0),
    ]


def test_find_writes_games_beyond_max_matches(games, tmp_path, monkeypatch):
    monkeypatch.setattr(explorer, "MAX_MATCHES", 2)
    result = halfmove.find(games, tmp_path / "found.pgn", pieces="R7")
    reloaded_games = halfmove.load(tmp_path / "found.pgn").collect()
    assert len(result.matches) == 2 < result.games == len(reloaded_games)
    assert {"name": "MatchPly", "value": str(result.matches["ply"][0])} in reloaded_games["tags"][0].to_list()
    halfmove.find(games, tmp_path / "found.csv", pieces="R7")
    assert len(pl.read_csv(tmp_path / "found.csv")) == result.games


def test_find_command_prints_json_and_writes_escaped_page(games, tmp_path, run):
    halfmove.export(games.with_columns(white=pl.lit("<b>bold</b>")), file := tmp_path / "games.pgn")
    result = json.loads(
        run("find", file, "--move", "e5", "--where", "plies > 100", "--json", "-o", tmp_path / "f.html").stdout
    )
    assert result["games"] == len(result["matches"]) == sum(next_move["games"] for next_move in result["next_moves"])
    assert result["searched"] == (games["plies"] > 100).sum()
    with open_page(tmp_path / "f.html") as page:
        assert page.locator(".board").count() == min(result["games"], 24) > 0
        figure = page.locator(".boards figure").first
        next_move = figure.locator("figcaption").inner_text().split()[0].replace("…", "...")
        figure.get_by_label("Next move").click()
        assert figure.locator("output").inner_text() == next_move
        assert page.locator("b").count() == 0
    assert "None of 45 games gets there" in run("find", file, "--material", "KQQQQQvKQQQQQ").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "Say what to find"),
        ({"fen": "rnbqkbnr/pppppppp/8/8 w"}, "is not a FEN: expected 8 rows"),
        ({"fen": "8/8/8/8/8/8/8/K7 w - -"}, "king"),
        ({"pieces": "Ng9"}, "'Ng9' is not a piece on a square"),
        ({"pieces": "e4"}, "Write Pe4 for a white pawn"),
        ({"pieces": "Ng5 kg5"}, "both stand on g5"),
        ({"pieces": "Pa1"}, "No pawn stands on rank 1"),
        ({"pieces": "N " * 300}, "up to 200 pieces"),
        ({"material": "KRPKR"}, "needs one v"),
        ({"material": "KXvK"}, "'X' in the material"),
        ({"material": "KKvK"}, "one king"),
        ({"pawns": "Pd4 Nf3"}, "takes every pawn"),
        ({"move": "Bxh9"}, "is not a move"),
        ({"move": "e4", "held": 0}, "`held` must be from 1"),
        ({"move": "e4", "output": "found.txt"}, "does not say what to write"),
    ],
)
def test_find_rejects_invalid_arguments_before_reading_games(arguments, message):
    with pytest.raises(halfmove.HalfmoveError, match=message):
        halfmove.find("absent.pgn", **arguments)


def test_find_capture_bound_handles_en_passant_and_castling(games, turns):
    for game, game_turns in enumerate(turns):
        assert game in halfmove.find(games, material=format_material(game_turns[-1][0])).matches["game"]


def test_find_reports_games_without_moves(tmp_path):
    results_path = tmp_path / "results.csv"
    results_path.write_text("white,black,result\nc,d,1-0\nd,c,1/2-1/2\n")
    with pytest.raises(halfmove.HalfmoveError, match="have no moves to search"):
        halfmove.find(results_path, tmp_path / "found.csv", pieces="Ke1")
    assert not (tmp_path / "found.csv").exists()
    moves_path = tmp_path / "moves.pgn"
    moves_path.write_text('[White "a"]\n\n1. e4 e5 1-0\n')
    result = halfmove.find([results_path, moves_path], pieces="Ke1")
    assert (result.searched, result.games, result.without_moves) == (1, 1, 2)
    assert "2 games without moves could not be searched" in render_view(result).finding

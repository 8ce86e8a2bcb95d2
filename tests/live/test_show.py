import io
import json
import logging
import random
import re
import sys
from dataclasses import replace

import chess
import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import halfmove
from halfmove.board.position import TURN_FIELD
from halfmove.cli.live import app
from halfmove.live.game import broadcast as following
from halfmove.live.game.broadcast import BroadcastPoller, watch
from halfmove.live.game.movetext import parse_typed_game
from halfmove.live.game.probabilities import show
from halfmove.live.game.turning_points import find_turning_plies
from halfmove.live.model import load_model
from halfmove.render.game_text import format_ply_updates
from halfmove.render.phrases import format_clock
from halfmove.render.result import build_view
from halfmove.render.text import print_view
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import SCALE_NAMES

PROBABILITY_COLUMNS = ["p_white", "p_draw", "p_black"]
SCHOLARS_MATE = "1.e4 e5 2.Qh5 Nc6 3.Bc4 Nf6 4.Qxf7#"
LONG_CASTLING = "1. d4 d5 2. Nc3 Nc6 3. Bf4 Bf5 4. Qd2 Qd7 5. e3 e6 6. Nf3 Nf6 7. Be2 Be7 8. O-O-O"
CLOCKED_MOVES = "1. e4 {[%clk 0:03:00]} e5 {[%eval 0.2] [%clk 0:02:58]} 2. Nf3 {[%clk 0:02:55]} Nc6 {[%clk 0:00:04.5]} "


def format_pgn(moves, white="Ann", black="Bob", result="*", **tags):
    tags = {"Event": "Club", "White": white, "Black": black, "Result": result, "TimeControl": "180"} | tags
    return "".join(f'[{name} "{value}"]\n' for name, value in tags.items()) + f"\n{moves}"


@pytest.fixture(scope="module")
def model():
    return load_model()


@pytest.fixture
def file(tmp_path):
    return tmp_path / "round.pgn"


@pytest.fixture
def polling_writer(file, model):
    """Return a function that writes the file and returns the updates from the following polls."""
    broadcast = BroadcastPoller(file, model, None, {})

    def write(text, poll_count=1):
        file.unlink() if text is None else file.write_text(text)
        return [update for _ in range(poll_count) if (update := broadcast.poll())]

    return write


def join_sans(result):
    return " ".join(result.plies["san"][1:])


def test_show_returns_every_position_and_corrects_result_of_mate(model):
    result = show(SCHOLARS_MATE + " 0-1", model=model)
    board = chess.Board()
    for san, fen in result.plies[1:].select("san", "fen").rows():
        board.push_san(san)
        assert fen == board.fen()
    assert result.plies["ply"].to_list() == list(range(8))
    assert np.allclose(result.plies.select(PROBABILITY_COLUMNS).to_numpy().sum(axis=1), 1)
    assert (result.result, result.plies.select(PROBABILITY_COLUMNS).row(-1)) == ("1-0", (1, 0, 0))


def test_show_detects_stalemate_and_numbers_moves_from_fen(model):
    result = show(moves="Kh8 Qg6", fen="8/7k/8/6Q1/8/8/8/K7 b - - 0 40", model=model)
    assert result.plies["move"].to_list() == [None, "40...Kh8", "41.Qg6"]
    assert (result.result, result.termination, result.plies["p_draw"][-1]) == ("1/2-1/2", "stalemate", 1)


def test_show_uses_ratings_and_ignores_recorded_result(model, file):
    assert show(moves="e4", ratings=(2700, 2200), model=model).plies["p_white"][0] > 0.7
    tables = []
    for result in ("1-0", "0-1", "*"):
        file.write_text(format_pgn(CLOCKED_MOVES + result, result=result, WhiteElo="2500", BlackElo="2450"))
        tables.append(show(file, model=model).plies)
    assert all(table.equals(tables[0]) for table in tables)
    assert tables[0]["black_clock"].to_list() == [180, 180, 178, 178, 4.5]
    assert tables[0]["eval_cp"].to_list() == [None, None, 20, None, None]


def test_show_matches_score_on_a_store(model, tmp_path):
    games = halfmove.simulate(games=60, players=6, days=2).games
    halfmove.export(games, tmp_path / "league.pgn")
    halfmove.ingest(tmp_path / "league.pgn", tmp_path / "store")
    predictions = halfmove.live.score(tmp_path / "store", model=model, plies=[4]).predictions
    result = show(tmp_path / "store", game=-1, model=model)
    expected = predictions.filter(white=result.white, black=result.black).select(PROBABILITY_COLUMNS).to_numpy()
    assert np.isclose(expected, result.plies.select(PROBABILITY_COLUMNS).row(4)).all(axis=1).any()
    assert show(tmp_path / "league.pgn", game=-1, model=model).plies.equals(result.plies)


@pytest.mark.parametrize(
    ("moves", "message"),
    [
        ("1.e4 e5 2.Nf3 Nf5", "2...Nf5 is illegal"),
        ("e4 e5 Ke3", "2.Ke3 is illegal"),
        ("1.Nf3 a6 2.d4 a5 3.Nd2", "3.Nd2 is ambiguous"),
        ("1.e4 hello 2.d4", "1...hello is not a move"),
    ],
)
def test_show_names_invalid_move_with_its_number(moves, message, model, file):
    with pytest.raises(HalfmoveError, match=message):
        parse_typed_game(moves)
    for text in (format_pgn(moves + " 1-0\n"), format_pgn(moves)):
        file.write_text(text)
        with pytest.raises(HalfmoveError, match=message):
            show(file, model=model)


def test_show_selects_game_by_number_url_or_player(model, file, caplog):
    second = format_pgn("1. d4 *\n\n", "Cy", "Di", Site="https://lichess.org/abcd1234")
    file.write_text(format_pgn("1. e4 e5 1-0\n\n") + format_pgn("1. e5 *\n\n", "Eve", "Fay") + second)
    with caplog.at_level(logging.INFO, "halfmove"):
        assert show(file, model=model).white == "Ann"
    assert "game 1 of 3, Ann - Bob" in caplog.text
    for arguments in ({"game": "3"}, {"game": -1}, {"game": "https://lichess.org/abcd1234/black"}, {"player": "di"}):
        assert show(file, model=model, **arguments).white == "Cy"
    for arguments, message in [
        ({"game": 4}, "1 to 3"),
        ({"game": 2}, "1.e5 is illegal"),
        ({"player": "Anne"}, "mean Ann"),
    ]:
        with pytest.raises(HalfmoveError, match=message):
            show(file, model=model, **arguments)
    with pytest.raises(HalfmoveError, match="no file"):
        show("e4.pgn", model=model)


@pytest.mark.parametrize(
    "text", [format_pgn("1. e4 e5"), format_pgn("1. e4 e5 2. Nf"), format_pgn("1. e4 e5 {[%clk 0:"), "1. e4 e5\n"]
)
def test_show_accepts_single_truncated_game(text, model, file):
    file.write_text(text)
    result = show(file, model=model)
    assert (join_sans(result), result.result) == ("e4 e5", None)


def test_find_turning_plies_ignores_transient_swings():
    scores = np.array([0.5] * 8 + [0.9] + [0.5] * 8 + [0.2] * 8 + [0.23] * 8 + [0.8] * 8)
    assert find_turning_plies(scores) == [17, 33]
    assert find_turning_plies(np.linspace(0.5, 1, 40)) == find_turning_plies(np.array([0.5])) == []


def test_show_attributes_swing_to_clock_or_board(model):
    class FakePredictor:
        def predict_probabilities(self, games, moments):
            black_clocks = moments.clock_seconds[np.arange(len(moments.ply)), 1 - moments.positions[:, TURN_FIELD]]
            white = 0.3 + 0.3 * (black_clocks < 10) + 0.3 * (moments.ply >= 8)
            return np.column_stack([white, 0 * white, 1 - white])

    later_moves = "".join(
        f"{san} {{[%clk 0:00:{seconds}]}} "
        for san, seconds in zip(["a3", "a6", "b3", "b6", "c3"], ["50", "04"] * 3, strict=False)
    )
    first, second = show(
        moves=CLOCKED_MOVES + later_moves, model=replace(model, predictor=FakePredictor())
    ).turning_points
    assert (first.move, first.cause, second.move, second.cause) == ("2...Nc6", "clock", "4...b6", "board")
    assert "fell from 70% to 40%" in first.sentence
    assert "2:58 to 0:04.5" in first.sentence


def test_clock_formatting_matches_a_chess_clock():
    assert [format_clock(seconds) for seconds in (3723, 59.9, 9.96, 3.4, 0, None)] == [
        "1:02:03",
        "0:59",
        "0:09",
        "0:03.4",
        "0:00",
        "",
    ]


def test_poll_reports_only_complete_moves_of_truncated_file(polling_writer, model, file):
    text = format_pgn(CLOCKED_MOVES + "1-0\n", result="1-0")
    updates = []
    for end in [*range(0, len(text) - 5, 11), len(text) - 3]:
        updates += polling_writer(text[:end])
    assert all("e4 e5 Nf3 Nc6".startswith(join_sans(update)) and update.result is None for update in updates)
    assert len({len(update.plies) for update in updates}) >= 4
    (final,) = polling_writer(text)
    assert final.result == "1-0"
    assert final.plies.equals(show(file, model=model).plies)


def test_poll_defers_possibly_incomplete_token(polling_writer):
    assert join_sans(polling_writer(format_pgn(LONG_CASTLING[:-2]))[-1]).endswith("Be7")
    assert join_sans(polling_writer(format_pgn(LONG_CASTLING), poll_count=2)[-1]).endswith("O-O-O")


def test_poll_survives_rewrite_and_confirms_takeback(polling_writer):
    (first,) = polling_writer(format_pgn("1. e4 e5 2. Nf3 *\n"), poll_count=3)
    assert (
        polling_writer(None, poll_count=2)
        == polling_writer("", poll_count=2)
        == polling_writer(format_pgn("1. e4 "))
        == []
    )
    assert polling_writer(format_pgn("1. e4 e5 2. Nf3 *\n"), poll_count=2) == []
    (second,) = polling_writer(format_pgn("1. e4 e5 2. Nc3 Nf6 *\n"), poll_count=2)
    update_text = "\n".join(format_ply_updates(second.plies, first.plies))
    assert re.fullmatch(r"\s*Taken back: 2.Nf3\s+2.Nc3 .*\s+2...Nf6 .*", update_text)


def test_poll_tracks_game_when_file_is_reordered(polling_writer):
    finished_game = format_pgn("1. d4 1-0\n\n", "Cy", "Di")
    assert polling_writer(finished_game + format_pgn("1. e4 *\n\n"))[0].white == "Ann"
    (update,) = polling_writer(format_pgn("1. c4 *\n\n", "Eve", "Fay") + format_pgn("1. e4 c5 0-1\n\n") + finished_game)
    assert (join_sans(update), update.result) == ("e4 c5", "0-1")


def test_poll_waits_for_illegal_move_to_be_corrected(polling_writer, caplog):
    assert join_sans(polling_writer(format_pgn("1. e4 e5 2. Ke3 *\n"), poll_count=4)[-1]) == "e4 e5"
    assert caplog.text.count("2.Ke3 is illegal") == 1
    with pytest.raises(HalfmoveError, match=r"2\.Ke3 is illegal"):
        polling_writer(format_pgn("1. e4 e5 2. Ke3 1-0\n"), poll_count=2)


def test_watch_stops_at_mate_and_caches_nothing(model, file, monkeypatch, tmp_path):
    monkeypatch.setenv("HALFMOVE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(following.time, "sleep", lambda _: file.write_text(format_pgn(SCHOLARS_MATE)))
    file.write_text(format_pgn("1.e4 e5 "))
    assert [update.result for update in watch(file, model=model)] == [None, None, "1-0"]
    assert not (tmp_path / "cache").exists()


def test_show_command_prints_json_and_exits_cleanly_on_interrupt(file, monkeypatch, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    page = tmp_path / "game.html"
    invocation = CliRunner().invoke(app, ["show", "1.e4", "e5", "--ratings", "2000", "2100", "--json"])
    assert [row["san"] for row in json.loads(invocation.stdout)["plies"]] == [None, "e4", "e5"]
    file.write_text(format_pgn(CLOCKED_MOVES))
    monkeypatch.setattr(following.time, "sleep", interrupt)
    invocation = CliRunner().invoke(app, ["show", str(file), "--follow", "-o", str(page)])
    assert invocation.exit_code == 0
    assert re.search(r"2\.\.\.Nc6 .* 2:55 +0:04.5", invocation.stdout)
    assert '"ongoing":false' in page.read_text(encoding="utf-8")


@pytest.mark.parametrize("encoding", ["utf-8", "cp437", "ascii"])
def test_game_chart_fits_narrow_console_in_any_encoding(encoding, model, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding)
    monkeypatch.setattr(sys, "stdout", console)
    monkeypatch.setenv("COLUMNS", "40")
    print_view(build_view(replace(show(moves=format_pgn(CLOCKED_MOVES), model=model), white="\x1b[2J[red]")))
    console.seek(0)
    lines = console.read().splitlines()
    assert lines[0] == r"\x1b[2J[red] - Bob"
    chart = lines[7 : lines.index("", 7)]
    assert max(map(len, chart)) <= 40
    assert chart[-1].split()[::2] == ["Black", "0:04.5"]


def test_game_page_escapes_names_and_defines_each_piece_once(model, tmp_path):
    result = show(SCHOLARS_MATE, model=model)
    halfmove.draw(replace(result, white="</script><img src=x>", event="{{ 7 * 7 }}"), tmp_path / "game.html")
    page = (tmp_path / "game.html").read_text(encoding="utf-8")
    assert "<img" not in page
    assert "{{ 7 * 7 }}" in page
    assert page.count('id="white-king"') == 1
    data = json.loads(re.search(r'id="game">(.*?)</script>', page)[1])
    assert [step["board"] for step in data["steps"]] == result.plies["fen"].str.split(" ").list.first().to_list()


def test_game_svg_has_probabilities_clocks_and_turning_points(model, tmp_path):
    result = show(moves=format_pgn(CLOCKED_MOVES + "3. Nxe5 Qh4 4. Nf3 Qxf2+ 5. Kxf2 a6 6. a3"), model=model)
    halfmove.draw(result, tmp_path / "game.svg")
    svg = (tmp_path / "game.svg").read_text(encoding="utf-8")
    assert all(text in svg for text in ("White wins", "Time left", result.turning_points[0].move))
    start = replace(result, plies=result.plies.filter(pl.col("ply") == 0), turning_points=())
    for name in ("start.svg", "start.html"):
        halfmove.draw(start, tmp_path / name)
        assert "NaN" not in (tmp_path / name).read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("requested_scale", "scale"), [(None, "lichess"), ("chesscom", "chesscom"), ("other", "other")]
)
def test_show_uses_same_rating_scale_as_forecast(requested_scale, scale, model):
    arguments = {"moves": "1.e4", "ratings": (1500, 1500), "scale": requested_scale, "model": model}
    result = show(**arguments)
    forecast = halfmove.forecast.predict(1500, 1500, scale=requested_scale)
    assert result.scale == halfmove.live.best(**arguments, depth=1).scale == forecast.scale == scale
    assert result.plies["p_draw"][0] == pytest.approx(forecast.p_draw, abs=0.03)
    assert SCALE_NAMES[scale] in result.caption


def test_show_defaults_to_site_scale_and_accepts_override(file, model):
    file.write_text(format_pgn(f"{SCHOLARS_MATE} 1-0\n", result="1-0", Site="Chess.com", WhiteElo=2000, BlackElo=2000))
    assert show(file, model=model).scale == show(file.read_text(), model=model).scale == "chesscom"
    overridden = show(file, model=model, scale="lichess")
    watched = next(watch(file, model=model, scale="lichess", interval_seconds=0.01))
    assert overridden.scale == watched.scale == "lichess"
    assert overridden.plies["p_draw"][0] == watched.plies["p_draw"][0] < show(file, model=model).plies["p_draw"][0]
    for function in show, watch, halfmove.live.best:
        with pytest.raises(HalfmoveError, match="`scale` must be one of"):
            function(file, model=model, scale="fide")


def generate_short_mates(count):
    """Yield `count` games of safe moves that end with a blunder and mate in one."""
    rng = random.Random(0)

    def find_mates(board):
        return [
            move for move in board.legal_moves if board.gives_check(move) and apply_move(board, move).is_checkmate()
        ]

    def apply_move(board, move):
        board = board.copy(stack=False)
        board.push(move)
        return board

    def is_safe(board, move):
        next_board = apply_move(board, move)
        return not (
            board.is_capture(move)
            or next_board.is_check()
            or any(next_board.generate_legal_captures())
            or find_mates(next_board)
        )

    while count:
        board = chess.Board()
        for _ in range(14):
            moves = rng.sample(list(board.legal_moves), board.legal_moves.count())
            blunder = next((move for move in moves if find_mates(apply_move(board, move))), None)
            if blunder:
                board.push(blunder)
                board.push(find_mates(board)[0])
                yield board
                count -= 1
                break
            safe_move = next((move for move in moves if is_safe(board, move)), None)
            if not safe_move:
                break
            board.push(safe_move)


def test_show_marks_blunder_as_turning_point_in_short_mate():
    model = halfmove.live.load_model()
    for board in generate_short_mates(8):
        result = halfmove.live.show(moves=chess.Board().variation_san(board.move_stack), model=model)
        largest = max(result.turning_points, key=lambda point: abs(point.after - point.before))
        assert largest.ply == len(board.move_stack) - 1


def test_show_detects_mate_in_one_and_names_evaluation_source():
    result = halfmove.live.show(moves="1.e4 e5 2.Bc4 Nc6 3.Qh5 Nf6")
    assert result.plies["p_white"][-1] > 0.85 and "our own shallow search" in result.judged_by
    assert "engine evals" in halfmove.live.show(moves="1.e4 {[%eval 0.2]} e5 {[%eval 0.3]}").judged_by

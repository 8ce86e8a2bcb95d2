import json
import math
import sys

import chess
import chess.engine
import chess.pgn
import pytest

import halfmove
from halfmove import HalfmoveError


@pytest.fixture(scope="module")
def model():
    return halfmove.lm.load_model("board")


def test_match_command_saves_and_scores_games(run, tmp_path, stockfish):
    process_result = run(
        "lm", "match", "--games", 4, "--seconds", 0.002, "--option", "Hash=2", "-o", tmp_path / "m.pgn", "--json"
    )
    result = json.loads(process_result.stdout)
    points = []
    with (tmp_path / "m.pgn").open() as file:
        games = list(iter(lambda: chess.pgn.read_game(file), None))
    for number, game in enumerate(games):
        assert game.headers[("White", "Black")[number % 2]] == result["player"] and not game.errors
        assert game.headers["Result"] == game.end().board().result(claim_draw=True).replace("*", "1/2-1/2")
        points.append(abs(number % 2 - {"1-0": 1, "0-1": 0, "1/2-1/2": 0.5}[game.headers["Result"]]))
    assert list(games[0].mainline_moves())[:4] == list(games[1].mainline_moves())[:4]
    assert [result[name] for name in ("wins", "draws", "losses")] == [points.count(value) for value in (1, 0.5, 0)]
    assert result["opponent"].endswith(" at 1500")
    gap = result["rating_difference"]
    score = result["score"]
    end = "low" if score["value"] > 0.5 else "high"
    assert gap[end] == pytest.approx(400 * math.log10(score[end] / (1 - score[end])))
    assert halfmove.load(tmp_path / "m.pgn").collect().height == 4


def write_fake_engine(path, on_go, name='a "b"'):
    path.write_text(
        f"#!{sys.executable}\nimport sys\nfor line in sys.stdin:\n"
        f"    word = line.split()[0]\n"
        f"    if word == 'uci': print('id name', {name!r}); print('uciok', flush=True)\n"
        f"    if word == 'isready': print('readyok', flush=True)\n"
        f"    if word == 'go': {on_go}\n"
    )
    path.chmod(0o755)
    return path


@pytest.mark.skipif(sys.platform == "win32", reason="the engine is a script")
def test_match_reports_engine_failures_and_invalid_settings(model, tmp_path, stockfish):
    for on_go in "sys.exit()", "print('bestmove a1h8', flush=True)", "print('bestmove (none)', flush=True)":
        with pytest.raises(HalfmoveError, match="The engine failed"):
            halfmove.lm.match(model=model, engine=write_fake_engine(tmp_path / "e", on_go))
    for settings, message in [
        ({"engine": tmp_path / "e", "engine_rating": 1500}, "has no UCI_Elo option"),
        ({"engine_rating": 200}, "cannot play at 200"),
        ({"engine_options": {"Colour": "red"}}, "Check the engine's options"),
        ({"engine_options": {"UCI_Elo": "1500"}}, "as `engine_rating`"),
        ({"games": 3}, "even number"),
        ({"seconds": 0}, "`seconds` must be above 0"),
    ]:
        with pytest.raises(HalfmoveError, match=message):
            halfmove.lm.match(model=model, **settings)

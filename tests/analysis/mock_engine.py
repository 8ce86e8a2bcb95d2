"""A UCI engine for tests. It counts material after the best capture, logs its commands, and can misbehave."""

import sys

import pytest

_SCRIPT = """#!{python}
import sys
import chess

BEHAVIOUR = {behaviour!r}
VALUES = {{1: 100, 2: 300, 3: 300, 4: 500, 5: 900, 6: 0}}
is_chess960 = False
search_count = 0

def compute_score(board, move):
    board = board.copy(stack=False)
    board.push(move)
    return -sum(VALUES[p.piece_type] * (1 if p.color == board.turn else -1) for p in board.piece_map().values())

for line in sys.stdin:
    with open(sys.argv[0] + ".log", "a") as log:
        log.write(line)
    words = line.split()
    if words[0] == "uci":
        print("id name {name}")
        if BEHAVIOUR != "no_chess960":
            print("option name UCI_Chess960 type check default false")
        print("uciok")
    elif words[0] == "isready":
        print("readyok")
    elif words[0] == "setoption":
        is_chess960 = words[-1] == "true"
    elif words[0] == "position":
        board = chess.Board(" ".join(words[2:8]), chess960=is_chess960)
        for move in words[9:]:
            board.push_uci(move)
    elif words[0] == "quit":
        break
    elif words[0] == "go":
        search_count += 1
        assert not board.is_game_over()
        if BEHAVIOUR == "crashes" and board.piece_at(chess.A3):
            sys.exit(1)
        if BEHAVIOUR == "hangs" and board.piece_at(chess.A3):
            continue
        if BEHAVIOUR == "ignores_limits" or (BEHAVIOUR == "ignores_nodes" and words[1] == "nodes"):
            print("info depth 30 nodes 9000000", flush=True)
            assert input() == "stop"
        move = max(board.legal_moves, key=lambda move: compute_score(board, move))
        uci = "a1a1" if BEHAVIOUR == "illegal_move" else move.uci()
        depth = 1 if BEHAVIOUR == "stops_at_depth_1" and words[1] == "nodes" else 2
        if BEHAVIOUR != "no_score":
            print(f"info depth {{depth}} score cp {{compute_score(board, move)}} pv {{uci}} h9h9")
            print("info multipv 2 score cp -5000 pv a1a1")
        print("bestmove", uci)
    sys.stdout.flush()
"""


def write_mock_engine(directory, behaviour="correct", name="Material Counter"):
    """Write the engine into `directory`, and return its path."""
    if sys.platform == "win32":
        pytest.skip("the mock engine is a script")
    path = directory / "mock engine"
    path.write_text(_SCRIPT.format(python=sys.executable, behaviour=behaviour, name=name))
    path.chmod(0o755)
    return path


def pop_commands(engine_path, keyword):
    """Return the commands starting with `keyword` that the engine has received, and clear its log."""
    log_path = engine_path.with_name(engine_path.name + ".log")
    lines = log_path.read_text().splitlines()
    log_path.unlink()
    return [line for line in lines if line.startswith(keyword)]

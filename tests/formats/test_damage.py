"""Corruption of JSON, tables and TRF: the other games stay correct, and a lost game is reported."""

import csv
import io
import json
import random

import pytest

from halfmove.formats.batches import ReadOptions
from halfmove.formats.containers.encoding import decode_text
from halfmove.formats.detection import detect_reader
from halfmove.runtime.errors import HalfmoveError
from tests.formats.test_formats import format_ndjson, make_chesscom_game, make_lichess_game
from tests.formats.test_trf import TRF_HEADER, format_player_line
from tests.fuzz import FRAGMENTS
from tests.samples import read_sample

GAME_COUNT = 12
CASE_COUNT = 12
NAMES = [f"Player{number}" for number in range(1, GAME_COUNT + 1)]
INSERTED_FRAGMENTS = [*FRAGMENTS, b",", b'","', b"},{", b"null", b"\t"]


def format_csv_row(*cells):
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerow(cells)
    return output.getvalue()


LICHESS = [make_lichess_game(players={"white": {"user": {"name": name}}, "black": {}}) for name in NAMES]
CHESSCOM = [make_chesscom_game(pgn="1. e4 e5", white={"username": name, "result": "win"}) for name in NAMES]
FILES = {  # what comes before the games, the text of each, and what comes after
    "lines": ("", [format_ndjson(record) for record in LICHESS], ""),
    "list": ("[", [json.dumps(record) + "," for record in LICHESS], json.dumps(make_lichess_game()) + "]"),
    "month": (
        '{"games": [\n',
        [json.dumps(record, indent=2) + ",\n" for record in CHESSCOM],
        json.dumps(make_chesscom_game()) + "]}",
    ),
    "table": (
        "Event,White,Black,Result,PGN\n",
        [format_csv_row("Open", n, "B, b", "1-0", "e4\ne5") for n in NAMES],
        "",
    ),
    "log": ("Colour;Opponent;Rating;Result\n", [f"Black;{name};1500;win\n" for name in NAMES], ""),
    "trf": (
        TRF_HEADER,
        [format_player_line(n, f"{n + 100} w 1") for n in range(1, GAME_COUNT + 1)],
        "".join(format_player_line(n + 100, f"{n} b 0") for n in range(1, GAME_COUNT + 1)),
    ),
}


def corrupt_bytes(data, rng, start, end):
    offset = rng.randrange(start, end)
    return (
        data[:offset]
        + rng.choice([b"", rng.choice(INSERTED_FRAGMENTS), rng.choice(INSERTED_FRAGMENTS) * 3])
        + data[offset + rng.choice([0, 1, 4]) :]
    )


@pytest.mark.parametrize("kind", FILES)
def test_readers_preserve_other_games_when_one_is_corrupt(kind):
    prefix, texts, suffix = FILES[kind]
    expected = read_sample(prefix + "".join(texts) + suffix)[0].to_dicts()
    for seed in range(CASE_COUNT):
        rng = random.Random(f"{kind} {seed}")
        corrupt_index = rng.randrange(1, GAME_COUNT)
        parts = [text.encode() for text in texts]
        parts[corrupt_index] = corrupt_bytes(parts[corrupt_index], rng, 0, len(parts[corrupt_index]) - 6)
        games, rejected = read_sample(prefix.encode() + b"".join(parts) + suffix.encode())
        actual = games.to_dicts()
        assert all(game in actual for game in expected[:corrupt_index] + expected[corrupt_index + 1 :]), (
            seed,
            parts[corrupt_index],
        )
        assert len(games) + len(rejected) >= len(expected) >= len(games), (seed, parts[corrupt_index])


@pytest.mark.parametrize("kind", FILES)
def test_readers_return_games_or_one_line_error_for_corrupt_file(kind):
    prefix, texts, suffix = FILES[kind]
    data = (prefix + "".join(texts) + suffix).encode()
    expected = read_sample(data)[0].select("white", "black", "result").rows()
    for seed in range(CASE_COUNT):
        rng = random.Random(f"{kind} {seed}")
        is_truncated = seed % 2
        corrupt_data = data[: rng.randrange(len(data))]
        for _ in range(0 if is_truncated else 4):
            corrupt_data = corrupt_bytes(corrupt_data + b" ", rng, 0, len(corrupt_data) + 1)
        if detect_reader(decode_text(corrupt_data).encode(), ReadOptions()) is None:  # ingest says so in one line
            continue
        try:
            games, rejected = read_sample(corrupt_data)
        except HalfmoveError as error:
            message = str(error)
        else:
            message = "".join(rejected["reason"])
            assert rejected["line"].is_between(1, len(corrupt_data.splitlines())).all(), (seed, corrupt_data)
            decided_games = games.drop_nulls("result").select("white", "black", "result").rows()
            assert not is_truncated or decided_games == expected[: len(decided_games)], (seed, corrupt_data)
        assert "\n" not in message

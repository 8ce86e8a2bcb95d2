"""Feed the PGN scanner mutated games.    NUMBA_BOUNDSCHECK=1 python -m tests.fuzz SEED CASES [SECONDS]

No case may read or write out of bounds, depend on where its text is cut, or keep an illegal game.
"""

import random
import sys
import time
from itertools import pairwise

import chess
import chess.pgn
import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from halfmove.board.lines import extract_main_lines, format_san_lines
from halfmove.formats.batches import ReadOptions
from halfmove.formats.containers.streams import Block
from halfmove.formats.pgn.chunks import NO_BOUNDS, Chunk, split_into_chunks
from halfmove.formats.pgn.reader import read_chunk
from halfmove.formats.pgn.scanner import ScanSettings, allocate_scan_buffers, scan_games
from halfmove.formats.pgn.writer import format_pgn
from tests.oracle import play_random_game
from tests.samples import format_game

SCANS_PER_CASE = 300
FRAGMENTS = [
    *'{}()[]"\\;%$*#+-=/.:0189ahxKQNOM@½–…♘\ufeff\u00a0\0',
    *(" ", "\n", "\r", "\r\n", "\n\n", '"]', "1-0", "0-0", "O-O-O", "1/2", "+/-", "--", "e.p.", "=Q", "(Q)", "9" * 30),
    *(
        "[%clk ",
        "[%eval ",
        "[%eval #-",
        "{+M3/9}",
        "{wv=",
        '[Event "',
        '\n\n[White "x"]\n',
        '[FEN "',
        '[Variant "960"]',
    ),
]
FRAGMENTS = [fragment.encode() for fragment in FRAGMENTS] + [b"\xff", b"\xe2\x80", b"\xf4\x90\x80\x80", b"\xed\xa0\x80"]


def generate_seed_games():
    tags = {"Date": "2024.01.31", "UTCTime": "10:00:00", "EndTime": "8:01:58 PDT", "TimeControl": "40/5400+30"}
    games = [f"{chess.pgn.Game.from_board(play_random_game(seed, seed % 2 == 1, 60))}\n\n" for seed in range(12)]
    games += [
        format_game(
            "1. e4 { [%eval 0.2] [%clk 0:03:01.9] } 1... e5 { [%clk 0:02:59] } (1... c5 {a} (1... e6)) 1-0", **tags
        ),
        format_game(
            "1. e4 {+0.41/17 1s} a6 {(d4) -M2/8} 2. e5 d5 3. exd6 e.p. -- 4. dxc7 -- 5. cxb8=Q *", WhiteElo="1500"
        ),
        format_game("1... O-O 2. Qb8 1/2-1/2", FEN="r3k2r/8/8/3pP3/8/QQQ5/8/R3K2R b KQkq - 0 1", White='a "b" \\" c'),
        format_game("+/-", Result="+/-"),
    ]
    return [text.encode() for text in games]


def mutate_games(rng, seeds, max_games):
    data = bytearray(b"".join(rng.choices(seeds, k=rng.randint(1, max_games))))
    if rng.random() < 0.2:
        data = data.replace(*rng.choice([(b"\n\n", b"\n"), (b"\n", b" "), (b"\n", b"\r\n"), (b"\n", b"\r")]))
    for _ in range(rng.randrange(1 + len(data) // 150)):
        offset = rng.randrange(len(data) + 1)
        source_offset = rng.randrange(len(data) + 1)
        replacement = rng.choice(
            [
                rng.choice(FRAGMENTS),
                rng.choice(FRAGMENTS),
                rng.randbytes(1),
                data[source_offset : source_offset + 40],
                b"",
            ]
        )
        data[offset : offset + rng.choice([0, 0, 1, 1, 5, 50])] = replacement * rng.choice([1] * 20 + [2, 300])
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.3 else data)


def read_in_blocks(data, cuts, read_options):
    blocks = [Block(np.frombuffer(bytearray(data[a:b]), np.uint8), 0) for a, b in pairwise([0, *cuts, len(data)])]
    games = []
    rejected = []
    lines = 0
    for chunk in split_into_chunks(blocks, read_options.headers_only):
        batch = read_chunk(chunk, read_options)
        games.append(batch.games)
        rejected.append(batch.rejected.with_columns(pl.col("line") + lines).drop("games_before"))
        lines += batch.line_count
    return pl.concat(games), pl.concat(rejected)


def check_reader(data, rng):
    read_options = ReadOptions(headers_only=rng.random() < 0.2)
    single_batch = read_chunk(Chunk(np.frombuffer(bytearray(data), np.uint8), ends_data=True), read_options)
    games, rejected = read_in_blocks(data, sorted(rng.choices(range(len(data) + 1), k=3)), read_options)
    assert_frame_equal(games, single_batch.games)
    assert_frame_equal(rejected, single_batch.rejected.drop("games_before"))
    format_pgn(games)
    if len(games) and not read_options.headers_only:
        index = rng.randrange(len(games))
        if games["fen"][index] is None:
            board = chess.Board()
            for san in format_san_lines(extract_main_lines(games))[index]:
                board.push_san(san)


def scan_raw_text(data, rng):
    """Run only the scanner kernel on `data`, which is hundreds of times faster than building its tables."""
    text = np.frombuffer(bytearray(data), np.uint8)
    bounds = np.array([0, rng.randrange(len(text) + 1), len(text)]) if rng.random() < 0.2 else NO_BOUNDS
    out = allocate_scan_buffers(text, 2 if len(bounds) else 16)
    count, offset, _ = scan_games(text, 0, bounds, ScanSettings(rng.choice([0, 0, 0, 1, 2]), rng.random() < 0.5), out)
    assert offset == len(text) or count == len(out.games) - 1


def main(seed, cases, seconds=float("inf")):
    seeds = generate_seed_games()
    deadline = time.monotonic() + seconds
    byte_count = 0
    case_count = 0
    while case_count < cases and time.monotonic() < deadline:
        rng = random.Random(f"{seed} {case_count}")
        data = mutate_games(rng, seeds, 60)
        try:
            check_reader(data, rng)
            for _ in range(SCANS_PER_CASE):
                scan_raw_text(mutate_games(rng, seeds, 3), rng)
        except Exception as error:
            error.add_note(f"seed {seed}, case {case_count}")
            raise
        case_count = case_count + 1
        byte_count = byte_count + len(data)
    print(f"{case_count} cases ({byte_count} bytes) and {case_count * SCANS_PER_CASE} short scans, no fault")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
from polars.testing import assert_frame_equal

from halfmove.formats.containers import streams
from halfmove.formats.pgn.chunks import split_into_chunks
from halfmove.runtime.limits import MAX_GAME_BYTES, MAX_NESTING, MAX_PLIES, MAX_TAG_NAME_BYTES, MAX_TAG_VALUE_BYTES
from tests.samples import format_game, read_sample

# optimising would take most of the time
BOUNDS_CHECK_ENVIRONMENT = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}


def test_fuzzer_passes_with_bounds_checks():
    completed_process = subprocess.run(
        [sys.executable, "-m", "tests.fuzz", "0", "150"],
        cwd=Path(__file__).parents[2],
        env=BOUNDS_CHECK_ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    assert completed_process.stdout.startswith("150 cases"), completed_process.stderr[-3000:]


def test_bounds_check_environment_raises_index_error():
    code = (
        "from halfmove.games.duplicates import _update_hashes, np; "
        "_update_hashes(np.zeros(1, 'u1'), np.array([0, 9]), np.zeros(1, int))"
    )
    assert (
        "IndexError"
        in subprocess.run(
            [sys.executable, "-c", code], env=BOUNDS_CHECK_ENVIRONMENT, capture_output=True, text=True
        ).stderr
    )


@pytest.mark.parametrize(
    ("make_game", "limit", "reason"),
    [
        (
            lambda n: format_game(" ".join((["Nf3", "Nf6", "Ng1", "Ng8"] * n)[:n]) + " 1-0"),
            MAX_PLIES,
            "over 20,000 plies",
        ),
        (lambda n: format_game("1. e4 " + "(1. d4 " * n + ")" * n + " 1-0"), MAX_NESTING, "nested over 1,000"),
        (lambda n: format_game(Annotator="x" * n), MAX_TAG_VALUE_BYTES, "tag value over 64 KiB"),
        (lambda n: format_game(**{"N" * n: "x"}), MAX_TAG_NAME_BYTES, "tag name over 128 bytes"),
        (
            lambda n: format_game("1. e4 {" + "x" * (n - len(format_game("1. e4 {} 1-0").strip())) + "} 1-0"),
            MAX_GAME_BYTES,
            "4 MiB",
        ),
    ],
)
def test_pgn_reader_accepts_game_at_limit_and_rejects_beyond(make_game, limit, reason):
    games, rejected = read_sample(make_game(limit) + make_game(limit + 1) + format_game(White="last"))
    assert games["white"].to_list() == ["a", "last"]
    assert [reason in text for text in rejected["reason"]] == [True]


@pytest.mark.parametrize("filler", ["x", "x\r\n", "[", "[a ", "{", "(", '"]', " ", "1"])
def test_pgn_reader_rejects_one_game_for_oversized_comment_at_any_block_size(monkeypatch, filler):
    data = (
        format_game(White="first") + format_game("1. e4 {" + filler * (12_000_000 // len(filler))) + format_game("e5 *")
    )
    data += format_game(White="last")
    results = []
    for size in (1 << 26, 3_000_001):
        monkeypatch.setattr(streams, "BLOCK_BYTES", size)
        results.append(read_sample(data))
    assert results[0][0]["white"].to_list() == ["first", "last"]
    assert results[0][1]["reason"].to_list() == ["game over 4 MiB", "illegal move"]
    assert_frame_equal(results[0][0], results[1][0])
    assert_frame_equal(results[0][1], results[1][1])


@pytest.mark.parametrize("is_unterminated", [False, True])
def test_split_into_chunks_bounds_memory_without_line_breaks(monkeypatch, is_unterminated):
    monkeypatch.setattr(streams, "BLOCK_BYTES", 1 << 20)
    filler = b"x" * 1000 if is_unterminated else format_game().replace("\n", " ").encode()

    def measure_peak_bytes(megabytes):
        chunks = iter(
            [
                b'[Event "e"] 1. e4 {' if is_unterminated else filler,
                *[filler * (250_000 // len(filler))] * 4 * megabytes,
            ]
        )
        tracemalloc.start()
        size = sum(
            len(chunk.text)
            for chunk in split_into_chunks(streams.Stream("", lambda _: next(chunks, b"")).iter_blocks())
        )
        peak_bytes = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert size > 0.99e6 * megabytes
        return peak_bytes

    measure_peak_bytes(1)  # compiles
    assert measure_peak_bytes(80) < 1.2 * measure_peak_bytes(8)

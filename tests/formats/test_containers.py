import bz2
import gzip
import io
import lzma
import random
import struct
import tarfile
import zipfile
from compression import zstd

import numpy as np
import pytest

import halfmove
from halfmove.formats.containers.streams import Block
from tests.samples import format_game, write_games

NAMES = [f"player-{random.Random(number).getrandbits(256):x}" for number in range(4000)]
TEXT = "".join(format_game(White=name) for name in NAMES).encode()
MIDPOINT = TEXT.index(b"[Event", len(TEXT) // 2)


def compress_pzstd(data, size=70_001):
    frames = [zstd.compress(data[offset : offset + size]) for offset in range(0, len(data), size)]
    return b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)


def compress_with_long_window(data):
    compressor = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 31})
    return compressor.compress(data) + compressor.flush()


def create_zip(members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return output.getvalue()


def create_tar(data):
    output = io.BytesIO()
    with tarfile.open(fileobj=output, mode="w") as archive:
        entry = tarfile.TarInfo("games.pgn")
        entry.size = len(data)
        archive.addfile(entry, io.BytesIO(data))
    return output.getvalue()


CONTAINERS = {
    "zstd": zstd.compress(TEXT),
    "pzstd": compress_pzstd(TEXT),
    "pzstd, then a plain frame": compress_pzstd(TEXT[:200_000]) + zstd.compress(TEXT[200_000:]),
    "long window": compress_with_long_window(TEXT),
    "gzip members": gzip.compress(TEXT[:999]) + gzip.compress(TEXT[999:]),
    "bzip2 streams": bz2.compress(TEXT[:999], 1) + bz2.compress(TEXT[999:], 1),
    "xz": lzma.compress(TEXT),
    "zip": create_zip(
        {"z.PGN": TEXT[:MIDPOINT].strip(), "__MACOSX/._z.PGN": format_game(), "a/b.gz": gzip.compress(TEXT[MIDPOINT:])}
    ),
    "zip in gzip": gzip.compress(create_zip({"games.pgn": TEXT})),
    "tar in gzip": gzip.compress(create_tar(TEXT)),
    "UTF-16 in pzstd": compress_pzstd(TEXT.decode().encode("utf-16")),
}


def load_white_names(games):
    return halfmove.load(games, keep_duplicates=True).collect()["white"].to_list()


@pytest.mark.parametrize("kind", CONTAINERS)
def test_ingest_detects_containers_by_content(tmp_path, kind):
    (tmp_path / "games.txt").write_bytes(CONTAINERS[kind])
    assert halfmove.ingest(tmp_path / "games.txt", tmp_path / "store").warnings == ()
    assert load_white_names(tmp_path / "store") == NAMES


@pytest.mark.parametrize("kind", ["zip", "zip in gzip"])
def test_ingest_rejects_truncated_zip(tmp_path, kind):
    (tmp_path / "games").write_bytes(CONTAINERS[kind][: len(CONTAINERS[kind]) * 3 // 4])
    with pytest.raises(halfmove.HalfmoveError, match="games is a zip that is cut short or damaged"):
        halfmove.ingest(tmp_path / "games", tmp_path / "store")


@pytest.mark.parametrize("kind", [kind for kind in CONTAINERS if not kind.startswith("zip")])
def test_ingest_retains_complete_games_of_truncated_file_and_warns(tmp_path, kind):
    (tmp_path / "games").write_bytes(CONTAINERS[kind][: len(CONTAINERS[kind]) * 3 // 4])
    result = halfmove.ingest(tmp_path / "games", tmp_path / "store")
    assert 1500 < result.games < 3500
    assert load_white_names(tmp_path / "store") == NAMES[: result.games]
    assert result.rejected <= 1
    assert any("ends too early" in warning for warning in result.warnings)


def test_ingest_warns_of_gzip_checksum_mismatch(tmp_path):
    data = bytearray(gzip.compress(TEXT))
    data[-6] ^= 0xFF
    (tmp_path / "games").write_bytes(data)
    assert "is damaged" in halfmove.ingest(tmp_path / "games", tmp_path / "store").warnings[0]


def test_ingest_reads_directory_in_name_order_and_warns_of_other_files(tmp_path):
    (tmp_path / "in/b").mkdir(parents=True)
    write_games(tmp_path / "in/b/late.pgn", format_game(White="second"))
    write_games(tmp_path / "in/a.pgn", format_game(White="first"))
    write_games(tmp_path / "in/.hidden.pgn", format_game(White="hidden"))
    write_games(tmp_path / "in/notes.txt", "Bring your own board.")
    for _ in range(2):  # on the second run, the directory contains the store
        result = halfmove.ingest(tmp_path / "in", tmp_path / "in/store")
        assert load_white_names(tmp_path / "in/store") == ["first", "second"]
        assert ["in/notes.txt" in warning for warning in result.warnings] == [True]


@pytest.mark.parametrize("data", [TEXT, CONTAINERS["zip"]], ids=["plain", "zip"])
def test_ingest_reads_standard_input(tmp_path, run, data):
    for _ in range(2):
        run("ingest", "-", "-o", tmp_path / "store", stdin=data)
        assert load_white_names(tmp_path / "store") == NAMES


def test_load_rejects_ods_spreadsheet(tmp_path):
    (tmp_path / "club.ods").write_bytes(create_zip({"content.xml": "<document/>"}))
    with pytest.raises(halfmove.HalfmoveError, match="Save the sheet as CSV"):
        halfmove.load(tmp_path / "club.ods")


def test_ingest_skips_padding_between_xz_streams(tmp_path):
    (tmp_path / "games").write_bytes(lzma.compress(TEXT[:MIDPOINT]) + bytes(40_000) + lzma.compress(TEXT[MIDPOINT:]))
    result = halfmove.ingest(tmp_path / "games", tmp_path / "store")
    assert (result.games, result.warnings) == (len(NAMES), ())


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_ingest_warns_of_corrupt_later_stream(tmp_path, compress):
    (tmp_path / "games").write_bytes(compress(TEXT[:MIDPOINT]) + b"\xff\xff" + compress(TEXT[MIDPOINT:])[2:])
    result = halfmove.ingest(tmp_path / "games", tmp_path / "store")
    assert result.games == TEXT[:MIDPOINT].count(b"[Event")
    assert "is damaged" in result.warnings[0]


def test_block_returns_memory_to_pool_after_last_view_is_deleted():
    buffer_pool = []
    view = Block.allocate_buffer(100, buffer_pool).truncate_data(10).prepend_bytes(np.zeros(3, np.uint8))[2:]
    assert not buffer_pool
    del view
    assert len(buffer_pool) == 1

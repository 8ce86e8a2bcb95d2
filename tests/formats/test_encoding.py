import io

import numpy as np
import pytest

from halfmove.formats.containers import pzstd
from halfmove.formats.containers.archives import unpack_file
from halfmove.formats.containers.encoding import decode_text, is_utf8_fragment
from halfmove.runtime.executors import SERIAL_EXECUTOR
from tests.samples import format_game

FILLER = b'[White "PlayerA"]\n\n1. e4 e5 2. Nf3 Nc6 1-0\n\n'


def unpack_bytes(data):
    stream, _ = next(unpack_file(io.BytesIO(data), "games", SERIAL_EXECUTOR))
    return b"".join(block.data.tobytes() for block in stream.iter_blocks())


@pytest.mark.parametrize(
    ("text", "encoding"),
    [("Playér\n", name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")]
    + [
        ("", "utf-8"),
        ("é", "utf-8"),
        ('{"id": "a", "players": {"white": {"user": {"name": "Zoë"}}}}\n', "cp1252"),
        ('[Event "Münchner Frühjahrsturnier"]\r[Site "Zürich"]\r', "cp1252"),
        ('[White "Игрок, Первый"]\n[Black "Игрок, Второй"]\n', "cp1251"),
        ('[Event "Přebor města, příští čtvrtek"]\n', "cp1250"),
    ],
)
def test_decode_text_detects_encoding_of_small_file(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("names", "encoding"),
    [(names, "cp1252") for names in ("Núñez", "Zoë", "Núñez|Zoë", "Ibáñez, Jesús|Muñoz, José|Peña, Andrés")]
    + [(names, "cp1250") for names in ("Kamiński, Michał", "Dvořák, Jiří", "Kovačević|Šarić")]
    + [(names, "cp1251") for names in ("Таль", "Сергеев, Сосо")],
)
def test_decode_text_detects_code_page_from_few_accents(names, encoding):
    text = "".join(format_game(White=name) for name in names.split("|"))
    assert decode_text(text.encode(encoding)) == text


def test_decode_text_handles_concatenated_encodings():
    line = '[Site "Zürich"]\n'
    assert decode_text(line.encode() + line.encode("cp1252") + "Игрок".encode()) == line + line + "Игрок"


@pytest.mark.parametrize("is_pzstd", [False, True])
def test_unpack_file_transcodes_late_non_ascii_line(is_pzstd, monkeypatch):
    last_line = '[White "Игрок, Первый"]\n'
    data = FILLER * 50_000 + last_line.encode("cp1251")
    if is_pzstd:
        monkeypatch.setattr(pzstd, "_FRAME_BYTES", 1 << 19)
        output = io.BytesIO()
        pzstd.write_frames([data], output, SERIAL_EXECUTOR)
        data = output.getvalue()
    assert unpack_bytes(data) == FILLER * 50_000 + last_line.encode()


@pytest.mark.parametrize("end", ["\n", ""])
def test_unpack_file_preserves_utf8_across_read_boundaries(end):
    data = ("♘" * 1000 + end).encode() * 1500
    assert unpack_bytes(data) == data


def test_is_utf8_fragment_accepts_partial_characters_at_ends():
    data = np.frombuffer("aé♘🙂b".encode(), np.uint8)
    assert all(is_utf8_fragment(data[start:end]) for start in range(len(data)) for end in range(start, len(data) + 1))
    assert not is_utf8_fragment(np.frombuffer("Zürich".encode("cp1252"), np.uint8))

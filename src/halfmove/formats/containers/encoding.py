"""Decoding of bytes to text. This is the only module that detects encodings, and it uses chardet.

Game files are concatenated from many sources and are nearly all ASCII. A line that is valid UTF-8 is therefore
unchanged, and chardet receives only the other lines and their neighbours, wherever they occur: given a whole file, it
would miss a few accented characters.
"""

import codecs
import io
import re
from collections.abc import Callable, Iterator

import chardet
import numpy as np
import pyarrow as pa

from halfmove.formats.containers.streams import BLOCK_BYTES, Stream
from halfmove.runtime.arrays import ByteArray, build_arrow_strings

_UNICODE_ENCODINGS = ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
# The encodings that chess programs and spreadsheets write. Rarer ones would only add misdetections.
_CODE_PAGES = [*(f"cp{page}" for page in (*range(1250, 1257), 932, 949)), "gb18030", "big5hkscs", "koi8-r", "utf-8"]
# One byte is ñ in Windows-1252 and ń in Windows-1250, and chardet prefers ń. But Polish has no ń before a vowel.
_SPANISH_N_PATTERN = rb"[\xd1\xf1][AEIOUaeiou\xe1\xe9\xed\xf3\xfa]"
_WIDTH_SAMPLE_BYTES = 1 << 10
_MAX_LINE_BYTES = 1 << 20  # a longer line is cut between two characters
_MAX_CHARACTER_BYTES = 4
_CONTEXT_LINE_COUNT = 2


def decode_text(data: bytes) -> str:
    """Return the text of `data`, the bytes of a small file in any encoding, without a byte order mark."""
    return transcode_to_utf8(Stream("", io.BytesIO(data).read)).read().decode("utf-8-sig")


def transcode_to_utf8(stream: Stream) -> Stream:
    """Return a stream of the text of `stream` as valid UTF-8. A byte order mark may remain."""
    wide_encoding_name = detect_wide_encoding(stream.peek_head())
    chunks = filter(
        None,
        codecs.iterencode(_decode_wide_text(stream, wide_encoding_name), "utf-8")
        if wide_encoding_name
        else _transcode_lines(stream),
    )
    return Stream(stream.name, lambda size: next(chunks, b""), stream)


def detect_wide_encoding(head: bytes) -> str | None:
    """Return the UTF-16 or UTF-32 encoding of a file that starts with `head`, or else None.

    In these encodings, line breaks cannot be found before decoding.
    """
    name = chardet.detect(head[:_WIDTH_SAMPLE_BYTES], include_encodings=_UNICODE_ENCODINGS, no_match_encoding=None)[
        "encoding"
    ]
    return None if name is None or name.lower().startswith("utf-8") else name


def is_utf8(data: bytes | ByteArray) -> bool:
    """Return whether `data` is valid UTF-8. Arrow's validator makes no copy and releases the GIL."""
    try:
        build_arrow_strings(np.frombuffer(data, np.uint8), np.array([0, len(data)], np.int64)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def is_utf8_fragment(data: ByteArray) -> bool:
    """Return whether `data` is valid UTF-8, apart from a partial character at either end."""
    start = _count_continuation_bytes(data[: _MAX_CHARACTER_BYTES - 1])
    end = len(data) - _count_continuation_bytes(data[:-_MAX_CHARACTER_BYTES:-1])
    return is_utf8(data[start : end - 1 if end and data[end - 1] >= 0xC0 else end])


def _count_continuation_bytes(data: ByteArray) -> int:
    """Return the number of UTF-8 continuation bytes at the start of `data`."""
    return next((count for count, byte in enumerate(data) if byte >> 6 != 0b10), len(data))


def _decode_wide_text(stream: Stream, encoding: str) -> Iterator[str]:
    """Return the text of `stream` in chunks, decoded from `encoding` with invalid bytes replaced."""
    return codecs.iterdecode(iter(stream.read1, b""), encoding, "replace")


def _transcode_lines(stream: Stream) -> Iterator[bytes]:
    """Yield the bytes of `stream` in chunks, with each line that is not UTF-8 transcoded to it."""
    transcode_line = None
    while chunk := stream.read1():
        if not chunk.isascii() and not is_utf8(chunk := chunk + _read_to_line_end(stream)):
            if transcode_line is None:  # detected once, so that a name is decoded consistently
                chunk += stream.read(BLOCK_BYTES) + _read_to_line_end(stream)
                transcode_line = _make_line_transcoder(chunk.splitlines())
            chunk = b"".join(
                [line if line.isascii() else transcode_line(line) for line in chunk.splitlines(keepends=True)]
            )
        yield chunk


def _read_to_line_end(stream: Stream) -> bytes:
    """Read `stream` up to the next line break or, in an overlong line, a character boundary."""
    remainder = b""
    while chunk := stream.peek():
        boundary_match = re.search(rb"[\r\n]" if len(remainder) < _MAX_LINE_BYTES else rb"[^\x80-\xbf]", chunk)
        if boundary_match:
            return remainder + stream.read1(boundary_match.start())
        remainder += stream.read1()
        if len(remainder) > 2 * _MAX_LINE_BYTES:
            break
    return remainder


def _make_line_transcoder(sample_lines: list[bytes]) -> Callable[[bytes], bytes]:
    """Return a function that converts a line to UTF-8 from the code page detected in `sample_lines`."""
    is_valid = [line.isascii() or _is_utf8_line(line) for line in sample_lines]
    nearby_invalid_counts = np.convolve(np.logical_not(is_valid), np.ones(2 * _CONTEXT_LINE_COUNT + 1))[
        _CONTEXT_LINE_COUNT:-_CONTEXT_LINE_COUNT
    ]
    sample_text = b"\n".join(
        sample_lines[index]
        for index in np.flatnonzero(nearby_invalid_counts)
        if sample_lines[index].isascii() or not is_valid[index]
    )
    excluded_encodings = ["cp1250"] if re.search(_SPANISH_N_PATTERN, sample_text) else None
    encoding = chardet.detect(sample_text, include_encodings=_CODE_PAGES, exclude_encodings=excluded_encodings)[
        "encoding"
    ]
    return lambda line: line if _is_utf8_line(line) else line.decode(encoding or "utf-8", "replace").encode()


def _is_utf8_line(line: bytes) -> bool:
    """Return whether `line` is valid UTF-8."""
    return line.decode("utf-8", "ignore").encode() == line

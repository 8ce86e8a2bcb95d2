"""Parsing of typed and partially written games. An error names the invalid move and its number."""

from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.board.lines import parse_fens
from halfmove.formats.batches import ReadOptions
from halfmove.formats.pgn import faults
from halfmove.formats.pgn.chunks import Chunk
from halfmove.formats.pgn.reader import read_chunk, read_records
from halfmove.runtime.arrays import ByteArray, compute_offsets
from halfmove.runtime.errors import HalfmoveError

_MOVE_ERROR_PHRASES = {
    faults.REASONS[faults.ILLEGAL_MOVE]: "is illegal",
    faults.REASONS[faults.AMBIGUOUS_MOVE]: "is ambiguous",
    faults.REASONS[faults.NOT_A_MOVE]: "is not a move",
}
_TRUNCATED_REASON = faults.REASONS[faults.CUT_OFF]
_UNCLOSED_COMMENT_REASON = faults.REASONS[faults.UNCLOSED_COMMENT]
_INVALID_TOKEN_REASON = faults.REASONS[faults.NOT_A_MOVE]
_UNCLOSED_REASONS = (
    _UNCLOSED_COMMENT_REASON,
    faults.REASONS[faults.UNCLOSED_SIDE_LINE],
    faults.REASONS[faults.BROKEN_TAG],
)


class ParseDefect(NamedTuple):
    """The defect of a game that is retained up to the point where parsing stopped."""

    error: str | None = None  # For example, "12...Nf6 is illegal".
    is_truncated: bool = False  # The text ends before the game termination marker.
    is_partial_write: bool = False  # Appended text may resolve the error.
    ends_in_comment: bool = False
    has_illegal_move: bool = False  # The token is valid SAN, but is illegal or ambiguous.


def parse_typed_game(moves: str, fen: str | None = None) -> pl.DataFrame:
    """Parse `moves`, played from `fen`, into a one-row game frame.

    Move numbers, comments and a result are optional. An invalid move or `fen` raises HalfmoveError.
    """
    tags = "" if moves.lstrip().startswith("[") else '[Event "?"]\n'
    if fen is not None:
        fen = " ".join(fen.replace('"', " ").encode(errors="replace").decode().split())
        parse_fens(pl.Series([fen]))  # Raises for an illegal position.
        tags += f'[FEN "{fen}"]\n'
    game, defects = _parse_game_texts([tags + moves.lstrip()], ReadOptions())
    if defects[0].error:
        raise HalfmoveError(f"{defects[0].error}. Give legal moves in English notation, as in 1.e4 e5 2.Nf3.")
    return game


def parse_partial_games(text: bytes, read_options: ReadOptions) -> tuple[pl.DataFrame, dict[int, ParseDefect]]:
    """Parse each game of the PGN `text` as far as possible with `read_options`; return games and defects by row."""
    games, rejected, _ = read_chunk(Chunk(_to_byte_array(text), ends_data=True), read_options)
    if rejected.is_empty():
        return games, {}
    partial_games, defects = _parse_game_texts(rejected["text"].to_list(), read_options)
    if rejected["reason"][-1] == _TRUNCATED_REASON:
        defects[-1] = defects[-1]._replace(is_truncated=True)
    defects = [
        defect if defect.is_truncated else ParseDefect(defect.error or _capitalize_first(reason))
        for defect, reason in zip(defects, rejected["reason"], strict=True)
    ]
    rejected_rows = rejected["games_before"].to_numpy() + np.arange(len(rejected))
    order = np.concatenate([np.delete(np.arange(len(games) + len(rejected_rows)), rejected_rows), rejected_rows])
    return pl.concat([games, partial_games])[order.argsort()], dict(zip(rejected_rows.tolist(), defects, strict=True))


def count_plies_before(fen: str | None) -> int:
    """Return the number of plies that precede `fen`, according to its move number and side to move."""
    fields = (fen or "").split()
    move_number = int(fields[5]) if len(fields) > 5 and fields[5].isdecimal() else 1
    return 2 * (max(move_number, 1) - 1) + (fields[1:2] == ["b"])


def format_numbered_move(san: str, ply: int, fen: str | None = None) -> str:
    """Return `san` with its move number, as in '12...Nf6'. `ply` counts from 1 at the position `fen`."""
    move_index, is_black = divmod(count_plies_before(fen) + ply - 1, 2)
    return f"{move_index + 1}{'...' if is_black else '.'}{san}"


def _parse_game_texts(texts: list[str], read_options: ReadOptions) -> tuple[pl.DataFrame, list[ParseDefect]]:
    """Parse each of `texts` as one game with `read_options`, and return the games and a defect for each."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = compute_offsets(np.array([len(game_bytes) for game_bytes in encoded], np.int64))
    games, rejected = read_records(_to_byte_array(b"".join(encoded)), offsets, read_options)
    defects = [ParseDefect()] * len(texts)
    for row, reason, detail in rejected.select("line", "reason", "detail").iter_rows():
        if reason in _MOVE_ERROR_PHRASES and detail:
            token, _, ply = detail.rpartition(" at ply ")
            error = f"{format_numbered_move(token, int(ply), games['fen'][row])} {_MOVE_ERROR_PHRASES[reason]}"
            defects[row] = ParseDefect(
                error, is_partial_write=texts[row].endswith(token), has_illegal_move=reason != _INVALID_TOKEN_REASON
            )
        else:
            error = _capitalize_first(f"{reason} ({detail})" if detail else reason)
            defects[row] = ParseDefect(
                error, is_partial_write=reason in _UNCLOSED_REASONS, ends_in_comment=reason == _UNCLOSED_COMMENT_REASON
            )
    return games, defects


def _capitalize_first(text: str) -> str:
    """Return `text` with its first character in upper case and the others unchanged."""
    return text[:1].upper() + text[1:]


def _to_byte_array(text: bytes) -> ByteArray:
    """Return a writable copy of `text`, since the kernels are compiled for writable arrays."""
    return np.frombuffer(bytearray(text), np.uint8)

"""The theme names of lines given as FENs and UCI moves."""

from collections.abc import Iterable
from itertools import compress

import polars as pl

from halfmove.board.lines import Lines
from halfmove.runtime.errors import HalfmoveError
from halfmove.tactics.motifs import MOTIFS, compute_motifs
from halfmove.tactics.uci import parse_uci_lines

_LINES_PER_BATCH = 4096  # bounds the memory of the ply records


def find_motifs(fens: Iterable[str], lines: Iterable[Iterable[str] | str]) -> list[list[str]]:
    """Name the tactical motifs of each line, with the theme names of Lichess's puzzles.

    As in a Lichess puzzle, a line starts with the mistake, and the motifs are those of the side that replies. The
    names are fork, pin, skewer, hangingPiece, discoveredAttack, doubleCheck, trappedPiece, capturingDefender,
    deflection, attraction, interference, intermezzo, promotion, mate, backRankMate and smotheredMate.

    Each line is assumed to win, as a puzzle's solution does. For the moves of a game, use `halfmove.find_mistakes`,
    which names a motif only where the line mates or wins material.

    Args:
        fens: The position before each line's first move. Chess960 positions are accepted.
        lines: For each of `fens`, its UCI moves, as a list or as one string with spaces between them. Start a line
            with the null move, 0000, to find the motifs of a threat.

    Returns:
        A list of theme names for each line, in the order above.

    Raises:
        HalfmoveError: A FEN or a move is malformed or illegal, or `fens` and `lines` differ in length.

    Example:
        >>> halfmove.tactics.find_motifs(["r3k3/7p/8/3N4/8/8/8/4K3 b - - 0 1"], ["h7h6 d5c7 e8d7 c7a8"])
        [['fork']]
    """
    if isinstance(fens, str) or isinstance(lines, str):
        raise HalfmoveError("fens and lines must be lists with one element for each line, got a single string.")
    try:
        fen_column = pl.Series(list(fens), dtype=pl.String)
        line_column = pl.Series([line if isinstance(line, str) else " ".join(line) for line in lines], dtype=pl.String)
    except TypeError as error:
        raise HalfmoveError("fens must be a list of strings, and lines a list of lists of UCI strings.") from error
    parsed_lines = parse_uci_lines(fen_column, line_column.str.extract_all(r"\S+"))

    themes: list[list[str]] = []
    for start in range(0, len(fen_column), _LINES_PER_BATCH):
        batch = _slice_lines(parsed_lines, start, start + _LINES_PER_BATCH)
        motif_mask = compute_motifs(batch).move_indices >= 0
        themes.extend(list(compress(MOTIFS, row)) for row in motif_mask.tolist())
    return themes


def _slice_lines(lines: Lines, start: int, stop: int) -> Lines:
    """Return the lines of `lines` with indices from `start` up to `stop`."""
    offsets = lines.offsets[start : stop + 1]
    moves = lines.moves[offsets[0] : offsets[-1]]
    return Lines(moves, offsets - offsets[0], lines.start_positions, lines.start_index[start:stop])

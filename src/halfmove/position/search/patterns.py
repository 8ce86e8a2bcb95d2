"""Search patterns, and their parsing from user input."""

import re
from typing import NamedTuple

import chess
import numpy as np

from halfmove.board.bits import ALL_SQUARES, FILES, RANKS, build_bitboard, to_bitboard
from halfmove.board.position import BLACK, KING, PAWN, WHITE
from halfmove.position.material import decode_piece_counts, parse_material, swap_sides
from halfmove.runtime.arrays import IntArray
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.limits import MAX_PATTERN_PIECES

ANY = -1
ANY_CHECK, CHECK, MATE = range(3)
KINGSIDE = 1
QUEENSIDE = 2
AT_LEAST_ONE, NONE, EXACTLY = range(3)  # quantifiers: how many of a side's pieces of one type are on a set of squares
_PIECE_LETTERS = " PNBRQK"
_PIECE_REGEX = re.compile(r"(~?)([PNBRQKpnbrqk])([a-hA-H]?)([1-8]?)")
_SAN_REGEX = re.compile(r"([PNBRQK]?)([a-h]?)([1-8]?)([-x:]?)([a-h])([1-8])(?:=?([NBRQnbrq]))?")
_EXAMPLE_FEN = "rnbqkbnr/pppppppp/8/8/4P3/8/PPPP1PPP/RNBQKBNR b KQkq - 0 1"


class MovePattern(NamedTuple):
    """Conditions on a move. A field may be ANY, and every move matches if `target` and `castling` are unset."""

    colour: int = ANY
    piece: int = ANY
    origins: int = ALL_SQUARES
    target: int = ANY
    captures: int = ANY
    promotion: int = ANY
    castling: int = 0
    check: int = ANY_CHECK


class Pattern(NamedTuple):
    """Conditions on a position and its next move, all of which must hold."""

    terms: IntArray  # [term, (colour, piece, squares, quantifier)]
    material: int  # a key, or ANY
    turn: int
    castling: int  # as in Position, or ANY
    en_passant: int
    move: MovePattern
    max_pieces: int
    # A game can no longer match once it has fewer pieces or pawns, or has moved one of `home_pawns`.
    min_pieces: int
    min_pawns: int
    home_pawns: int


def parse_pattern(
    fen: str | None, pieces: str | None, material: str | None, pawns: str | None, move: str | None
) -> Pattern:
    """Parse `fen`, `pieces`, `material`, `pawns` and `move`, as `find` takes them, into one pattern."""
    if not any(text and text.strip() for text in (fen, pieces, material, pawns, move)):
        raise HalfmoveError("Say what to find: pass `fen`, `pieces`, `material`, `pawns` or `move`.")
    terms = _parse_piece_terms(pieces or "") + _parse_pawn_terms(pawns or "")
    material_code = parse_material(material) if material else ANY
    turn = castling = en_passant = ANY
    if fen and fen.strip():
        board = _parse_fen(fen)
        field_count = len(fen.replace("_", " ").split())
        terms += _build_board_terms(board, range(PAWN, KING + 1))
        turn = ANY if field_count < 2 else WHITE if board.turn else BLACK
        castling = ANY if field_count < 3 else build_bitboard(chess.SquareSet(board.clean_castling_rights()))
        en_passant = ANY if field_count < 4 else to_bitboard(board.ep_square or 0) * board.has_legal_en_passant()
    return _build_pattern(
        terms, material_code, turn, castling, en_passant, _parse_move(move) if move and move.strip() else MovePattern()
    )


def mirror_pattern(pattern: Pattern) -> Pattern:
    """Return `pattern` with the colours swapped and the board flipped vertically."""

    def flip_value(value: int, xor_mask: int) -> int:
        return ANY if value == ANY else value ^ xor_mask

    move = pattern.move
    move = move._replace(
        colour=flip_value(move.colour, 1), origins=_flip_vertically(move.origins), target=flip_value(move.target, 56)
    )
    terms = [
        (1 - colour, piece, _flip_vertically(squares), quantifier)
        for colour, piece, squares, quantifier in pattern.terms.tolist()
    ]
    key = ANY if pattern.material == ANY else swap_sides(pattern.material)
    return _build_pattern(
        terms,
        key,
        flip_value(pattern.turn, 1),
        _flip_vertically(pattern.castling),
        _flip_vertically(pattern.en_passant),
        move,
    )


def _flip_vertically(squares: int) -> int:
    """Return the bitboard `squares` with its ranks reversed."""
    return int(np.int64(squares).byteswap())


def _build_pattern(
    terms: list[tuple[int, int, int, int]], material: int, turn: int, castling: int, en_passant: int, move: MovePattern
) -> Pattern:
    """Return the pattern of the given conditions, with the piece count bounds that let a search stop early."""
    required_squares = {colour: [0] * (KING + 1) for colour in (WHITE, BLACK)}  # the squares that must hold each piece
    for colour, piece, squares, quantifier in terms:
        if quantifier == EXACTLY or (quantifier == AT_LEAST_ONE and _count_squares(squares) == 1):
            required_squares[colour][piece] |= squares
    min_pieces = sum(_count_squares(squares) for side in required_squares.values() for squares in side)
    min_pawns = _count_squares(required_squares[WHITE][PAWN] | required_squares[BLACK][PAWN])
    max_pieces = 64
    if material != ANY:
        counts = decode_piece_counts(np.array([material]))[0]
        min_pieces = max_pieces = int(counts.sum()) + 2
        min_pawns = int(counts[:, 0].sum())
    home_pawns = required_squares[WHITE][PAWN] & int(RANKS[1]) | required_squares[BLACK][PAWN] & int(RANKS[6])
    term_array = np.array(terms, np.int64).reshape(-1, 4)
    return Pattern(
        term_array, material, turn, castling, en_passant, move, max_pieces, min_pieces, min_pawns, home_pawns
    )


def _count_squares(squares: int) -> int:
    """Return the number of set bits in the signed 64-bit bitboard `squares`."""
    return (squares % 2**64).bit_count()


def _parse_square_set(file: str, rank: str) -> int:
    """Return the bitboard of the squares on `file` and `rank`. An empty string matches every file or rank."""
    files = int(FILES[chess.FILE_NAMES.index(file.lower())]) if file else ALL_SQUARES
    return files & (int(RANKS[int(rank) - 1]) if rank else ALL_SQUARES)


def _parse_piece_terms(text: str) -> list[tuple[int, int, int, int]]:
    """Parse `text` such as "Ng5 ~Pc" into (colour, piece, squares, quantifier) terms."""
    words = re.findall(r"[^\s,;]+", text)
    if len(words) > MAX_PATTERN_PIECES:
        raise HalfmoveError(f"A pattern takes up to {MAX_PATTERN_PIECES} pieces, not {len(words):,}. Give fewer.")
    terms = []
    letter_by_square = dict[str, str]()
    for word in words:
        if re.fullmatch("~?[a-h][1-8]", word):  # b4 could be a square, or a black bishop on the fourth rank
            raise HalfmoveError(
                f"{word!r} names no piece. Write P{word[-2:]} for a white pawn, or p{word[-2:]} for a black one."
            )
        match = _PIECE_REGEX.fullmatch(word)
        if not match:
            raise HalfmoveError(f"{word[:20]!r} is not a piece on a square. Write Ng5 for White's, or kg8 for Black's.")
        absent, letter, file, rank = match.groups()
        if (
            file
            and rank
            and not absent
            and letter_by_square.setdefault(square := (file + rank).lower(), letter) != letter
        ):
            raise HalfmoveError(f"Two pieces cannot both stand on {square}. Leave one out.")
        if letter in "Pp" and rank in ("1", "8"):
            raise HalfmoveError(f"No pawn stands on rank {rank}, as in {word!r}. Give a rank from 2 to 7.")
        terms.append(
            (
                int(letter.islower()),
                _PIECE_LETTERS.index(letter.upper()),
                _parse_square_set(file, rank),
                NONE if absent else AT_LEAST_ONE,
            )
        )
    return terms


def _parse_pawn_terms(text: str) -> list[tuple[int, int, int, int]]:
    """Parse `text`, a FEN or a list of pawns, into terms that match exactly that pawn structure."""
    if "/" in text:
        return _build_board_terms(_parse_fen(text, require_legal=False), [PAWN])
    terms = _parse_piece_terms(text)
    if any(
        piece != PAWN or quantifier != AT_LEAST_ONE or _count_squares(squares) != 1
        for _, piece, squares, quantifier in terms
    ):
        raise HalfmoveError('`pawns` takes every pawn, as in "Pa2 Pd4 pe6", or a FEN. For only some, use `pieces`.')
    pawn_bitboards = [
        sum({squares for term_colour, _, squares, _ in terms if term_colour == colour}) for colour in (WHITE, BLACK)
    ]
    return [(colour, PAWN, squares, EXACTLY) for colour, squares in enumerate(pawn_bitboards) if terms]


def _build_board_terms(board: chess.Board, pieces: range | list[int]) -> list[tuple[int, int, int, int]]:
    """Return terms that match exactly the squares of each of the piece types `pieces` on `board`."""
    colours = (WHITE, chess.WHITE), (BLACK, chess.BLACK)
    return [
        (colour, piece, build_bitboard(board.pieces(chess.PIECE_TYPES[piece - PAWN], chess_colour)), EXACTLY)
        for colour, chess_colour in colours
        for piece in pieces
    ]


def _parse_fen(text: str, require_legal: bool = True) -> chess.Board:
    """Parse the FEN `text`, and with `require_legal` reject an impossible position.

    Trailing fields may be omitted, and fields may be joined by underscores, as in a Lichess URL.
    """
    fields = text.replace("_", " ").split()[:4]
    try:
        board = chess.Board(" ".join(fields), chess960=True)
    except ValueError as error:
        cause = str(error).partition(":")[0].removesuffix(" in position part of fen").removesuffix(" of fen")
        raise HalfmoveError(f"{text[:100]!r} is not a FEN: {cause}. Give one such as {_EXAMPLE_FEN!r}.") from error
    placement = board.copy()  # Impossible castling and en passant rights are ignored.
    placement.set_castling_fen("-")
    placement.ep_square = None
    ignored_status = chess.STATUS_OPPOSITE_CHECK if len(fields) < 2 else chess.STATUS_VALID
    if require_legal and (status := placement.status() & ~ignored_status):
        causes = ", ".join(str(flag.name).lower().replace("_", " ") for flag in chess.Status if flag & status)
        raise HalfmoveError(f"No game reaches {text[:100]!r}: {causes}. Correct it, or give a part with `pieces`.")
    return board


def _parse_move(text: str) -> MovePattern:
    """Parse `text`, in SAN or as two squares, into a move pattern.

    A check or mate is required only if `text` has + or #. After three dots, the move is Black's.
    """
    move_number, move_text, check_suffix = re.fullmatch(
        r"(?s)\s*(\d*\s*(?:\.+|…))?\s*(.*?)([+#]?)[!?]*\s*", text
    ).groups()  # type: ignore[union-attr]
    colour = ANY if not move_number else BLACK if move_number.endswith(("..", "…")) else WHITE
    move = MovePattern(colour=colour, check=("", "+", "#").index(check_suffix))
    castling_match = re.fullmatch(r"[Oo0]-?[Oo0](-?[Oo0])?", move_text)
    if castling_match:
        return move._replace(castling=QUEENSIDE if castling_match[1] else KINGSIDE)
    match = _SAN_REGEX.fullmatch(move_text) or _SAN_REGEX.fullmatch(move_text.capitalize())
    if not match:
        raise HalfmoveError(f"{text[:20]!r} is not a move. Write it as in Bxh7+, O-O, e8=Q or g1f3.")
    letter, file, rank, capture_mark, to_file, to_rank, promotion = match.groups()
    is_coordinate_move = bool(file and rank and not letter)
    return move._replace(
        piece=_PIECE_LETTERS.index(letter) if letter else ANY if is_coordinate_move else PAWN,
        origins=_parse_square_set(file, rank),
        target=chess.parse_square(to_file + to_rank),
        captures=1
        if capture_mark in ("x", ":") or (not letter and not rank and file not in ("", to_file))
        else ANY
        if is_coordinate_move
        else 0,
        promotion=_PIECE_LETTERS.index(promotion.upper()) if promotion else ANY,
    )

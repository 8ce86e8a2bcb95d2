"""Detection of Chess960 from the starting position, where no tag names the variant."""

import re

_INITIAL_MIDDLE_RANKS = ["p" * 8, "8", "8", "8", "8", "P" * 8]
_STANDARD_BACK_RANK = "rnbqkbnr"
_STANDARD_KING_FILE = 4
_FILES = "abcdefgh"


def is_chess960(fen: str) -> bool:
    """Return whether `fen` has shuffled pieces that may castle, or rights that only Chess960 has.

    Castling rights that contradict the board are no evidence: some programs write `KQkq` for any position.
    """
    placement, _, rights, *_ = [*fen.split(), "", "", ""]
    ranks = placement.split("/")
    if len(ranks) != 8 or not re.fullmatch("[A-HKQa-hkq]+", rights):
        return False
    black, white = (re.sub("[1-8]", lambda gap: "." * int(gap[0]), rank) for rank in (ranks[0], ranks[7].swapcase()))
    castlings = [_find_castling_files(white if right.isupper() else black, right.lower()) for right in rights]
    king_files = {castling[0] for castling in castlings if castling}
    if None in castlings:
        return False
    if ranks[1:7] == _INITIAL_MIDDLE_RANKS and sorted(white) == sorted(black) == sorted(_STANDARD_BACK_RANK):
        return not white == black == _STANDARD_BACK_RANK
    is_nonstandard = not set(castlings) <= {(_STANDARD_KING_FILE, 0), (_STANDARD_KING_FILE, 7)}
    return is_nonstandard and (len(king_files) == 1 or not set(rights) <= set("KQkq"))


def _find_castling_files(home_rank: str, right: str) -> tuple[int, int] | None:
    """Return the king and rook files for the castling `right`, or None if `home_rank` rules it out.

    The castling side's pieces are in lower case in `home_rank`.
    """
    king_file = home_rank.find("k")
    rook_file = home_rank.rfind("r") if right == "k" else home_rank.find("r") if right == "q" else _FILES.index(right)
    is_on_correct_side = rook_file > king_file if right == "k" else rook_file < king_file if right == "q" else True
    return (
        (king_file, rook_file)
        if king_file >= 0 and home_rank[rook_file : rook_file + 1] == "r" and is_on_correct_side
        else None
    )

"""Parse one move as a person types it."""

import difflib
import re
from collections.abc import Iterable, Sequence

import chess

from halfmove.runtime.errors import HalfmoveError

_IGNORED_TEXT = re.compile(r"^\d+\s*\.+|[!?+#\s]|e\.p\.")
_COORDINATES = re.compile(r"([a-h][1-8])[-x]?([a-h][1-8])=?([qrbn]?)")
_CASTLING = {"oo": "O-O", "ooo": "O-O-O"}
_MAX_SUGGESTIONS = 3


def parse_move(board: chess.Board, typed: str, moves: Sequence[chess.Move], commands: Iterable[str] = ()) -> chess.Move:
    """Return the legal move on `board` that `typed` names, in SAN or coordinates and in any letter case.

    A typo raises HalfmoveError, which suggests one of `commands` or the nearest of `moves`. Those are in descending
    order of probability.
    """
    text = _IGNORED_TEXT.sub("", typed)
    lowercase_text = text.lower()
    coordinates = _COORDINATES.fullmatch(lowercase_text)
    for candidate in ["".join(coordinates.groups())] if coordinates else _list_san_candidates(text):
        try:
            move = (board.parse_uci if coordinates else board.parse_san)(candidate)
            if move:
                return chess.Move.from_uci(board.uci(move))
        except chess.AmbiguousMoveError:
            sans = [board.san(legal_move) for legal_move in moves]
            similar_sans = [san for san in sans if san[0] == candidate[0] and san.rstrip("+#")[-2:] == candidate[-2:]]
            raise HalfmoveError(
                f"More than one piece can play {candidate}. Did you mean {_join_alternatives(similar_sans)}?"
            ) from None
        except ValueError:
            continue
    similar_commands = difflib.get_close_matches(lowercase_text, commands, 1, 0.7)
    if similar_commands:
        raise HalfmoveError(f"There is no command {typed!r}. Did you mean {similar_commands[0]}?")
    if not moves:
        raise HalfmoveError("The game is over. Type back, new, save or quit.")

    def compute_similarity(move: chess.Move) -> float:
        move_text = move.uci() if coordinates else board.san(move).rstrip("+#").replace("x", "").lower()
        return difflib.SequenceMatcher(
            None, lowercase_text.replace("x", "").replace("-", ""), move_text.replace("-", "")
        ).ratio()

    nearest = sorted(moves, key=compute_similarity, reverse=True)[:_MAX_SUGGESTIONS]
    if not compute_similarity(nearest[0]):
        raise HalfmoveError(f"{typed!r} is no move. Type one such as {board.san(moves[0])} or {moves[0]}, or help.")
    similar_sans = [
        board.san(move) for move in nearest if compute_similarity(move) > 0.6 * compute_similarity(nearest[0])
    ]
    reason = ": you are in check" if board.is_check() else ""
    raise HalfmoveError(f"{typed!r} is not legal here{reason}. Did you mean {_join_alternatives(similar_sans)}?")


def _list_san_candidates(text: str) -> list[str]:
    """Return the SAN moves that `text` may mean, the likeliest first.

    A "b" is a file only before a rank, or in lower case before a capture.
    """
    lowercase_text = text.lower()
    castling = _CASTLING.get(lowercase_text.replace("0", "o").replace("-", ""))
    if castling:
        return [castling]
    if re.match(r"bx?[a-h]|b[1-8]x?[a-h][1-8]", lowercase_text):
        return [lowercase_text, lowercase_text.capitalize()] if text.startswith("bx") else [lowercase_text.capitalize()]
    return [lowercase_text.capitalize() if lowercase_text[:1] in "nrqk" else lowercase_text]


def _join_alternatives(words: list[str]) -> str:
    """Return `words` in the form "a, b or c"."""
    return " or ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))

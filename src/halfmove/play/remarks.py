"""The tutor's comments on a move."""

from collections.abc import Mapping
from dataclasses import dataclass

import chess

from halfmove.lm.notation import copy_with_moves, format_movetext
from halfmove.play.analyser import ScoredLine, Verdict
from halfmove.position.judgement import MATE_CP, OK
from halfmove.render.phrases import format_percent

# a mistake's chance at the level
COMMON_PROBABILITY = 0.10
RARE_PROBABILITY = 0.03
STRONGER_RATING_GAP = 500  # rating points: the players whom a mistake's chance is compared with
_LOST_CP = -500


@dataclass(frozen=True)
class Remark:
    """The tutor's comment on one move.

    Attributes:
        move: The move with its number, as in 12...Nf6.
        chance: The model's probability that a player of the level plays it.
        judgement: One of ok, inaccuracy, mistake and blunder, or None if no engine judged the move.
        cp_loss: The centipawns lost against the best move, or None without an engine.
        better: The best move in SAN, if the judgement is not ok.
        sentences: The comment, for a player to read.
    """

    move: str  # with its number, as in 12...Nf6
    chance: float  # that a player of the level plays it, by the model
    judgement: str | None  # ok, inaccuracy, mistake or blunder; None where no engine judged the move
    cp_loss: int | None
    better: str | None  # in SAN, where the move is not ok
    sentences: tuple[str, ...]


def describe_players(rating: int | None) -> str:
    """Return "players rated `rating`", or "players" if it is None."""
    return f"players rated {rating}" if rating else "players"


def build_remark(
    board: chess.Board,
    move: chess.Move,
    probabilities: Mapping[chess.Move, float],
    verdict: Verdict | None,
    rating: int | None,
    stronger_probability: float | None,
) -> Remark:
    """Return the remark on `move` from `board`, given any engine `verdict`.

    `probabilities` are the model's at `rating`, in descending order. `stronger_probability` is that of `move` at a
    rating STRONGER_RATING_GAP higher.
    """
    name = _format_line(board, [move])
    probability = probabilities.get(move, 0.0)
    likeliest_move = next(iter(probabilities))
    cp_loss = verdict.best.cp - verdict.played_line.cp if verdict else None
    if verdict is None or verdict.judgement == OK:
        assessment = "" if verdict is None else _describe_acceptable_move(board, verdict.best, verdict.played_line)
        likeliest_sentence = (
            ""
            if likeliest_move == move
            else f" More play {board.san(likeliest_move)}: {format_percent(probabilities[likeliest_move])}."
        )
        sentence = (
            f"{name}{assessment}. Of {describe_players(rating)}, {format_percent(probability)} would play "
            f"it.{likeliest_sentence}"
        )
        sentence = f"{name} is the only move." if len(probabilities) == 1 else sentence
        return Remark(name, probability, OK if verdict else None, cp_loss, None, (sentence,))

    best = verdict.best
    played_line = verdict.played_line
    next_board = copy_with_moves(board, [move])
    article = "an" if verdict.judgement == "inaccuracy" else "a"
    mover = chess.COLOR_NAMES[board.turn].capitalize()
    change_clause = (
        f"{mover}'s winning chances fall from {format_percent(best.win_probability)} to "
        f"{format_percent(played_line.win_probability)}"
    )
    if format_percent(best.win_probability) == format_percent(played_line.win_probability):
        change_clause = f"{mover} {'still wins' if played_line.cp > 0 else 'was lost already'}"
    frequency_clause = (
        "A common mistake"
        if probability >= COMMON_PROBABILITY
        else "A rare mistake"
        if probability < RARE_PROBABILITY
        else "Not an unusual mistake"
    )
    has_comparison = rating and stronger_probability is not None and probability >= RARE_PROBABILITY
    comparison_clause = (
        f", and {format_percent(stronger_probability or 0)} at {(rating or 0) + STRONGER_RATING_GAP}"
        if has_comparison
        else ""
    )
    error_sentence = f" At least {format_percent(verdict.error_probability)} go wrong here." * (
        verdict.error_probability >= probability + COMMON_PROBABILITY
    )
    sentences = [
        f"{name} is {article} {verdict.judgement}: {change_clause}{_describe_cost(best, played_line)}.",
        *([f"It allows {_format_line(next_board, played_line.line[1:4])}."] if played_line.line[1:] else []),
        f"Better was {_format_line(board, best.line)}.",
        f"{frequency_clause}: of {describe_players(rating)}, {format_percent(probability)} would play "
        f"it{comparison_clause}.{error_sentence}",
    ]
    return Remark(name, probability, verdict.judgement, cp_loss, board.san(best.line[0]), tuple(sentences))


def _describe_acceptable_move(board: chess.Board, best: ScoredLine, played_line: ScoredLine) -> str:
    """Return a clause on `played_line`, which is judged ok on `board`, against `best`.

    In a decided game no move changes the winning chances much, so such a move is not praised.
    """
    if best.line[0] == played_line.line[0]:
        return " is the best move"
    if played_line.mate is not None and played_line.mate < 0:
        return f" allows mate in {-played_line.mate}, in a game that was lost already"
    if best.mate is not None and best.mate > 0 and played_line.mate != best.mate:
        return f" still wins, but {board.san(best.line[0])} was mate in {best.mate}"
    return " changes little, in a lost position" if best.cp <= _LOST_CP else " is sound"


def _describe_cost(best: ScoredLine, played_line: ScoredLine) -> str:
    """Return a clause on what `played_line` loses against `best`, as a mate or in pawns."""
    if played_line.mate is not None and played_line.mate < 0:
        return f", with mate in {-played_line.mate} to come"
    if best.mate is not None and best.mate > 0:
        return f", where there was mate in {best.mate}"
    qualifier = "at least " * (MATE_CP in (best.cp, -played_line.cp))
    return f", a cost of {qualifier}{(best.cp - played_line.cp) / 100:.1f} pawns"


def _format_line(board: chess.Board, moves: list[chess.Move]) -> str:
    """Return `moves` from `board` as numbered movetext."""
    return format_movetext(copy_with_moves(board, moves))

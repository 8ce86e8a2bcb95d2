"""Games as PGN, with a glyph, a reason and variations at each mistake."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from halfmove.board.lines import format_san_lines
from halfmove.board.position import MOVE_NUMBER_FIELD, TURN_FIELD
from halfmove.formats.pgn.writer import format_pgn
from halfmove.position.judgement import JUDGEMENTS
from halfmove.position.replay import Replay

GLYPHS = dict(zip(JUDGEMENTS, ("?!", "?", "??"), strict=True))
_NAGS = dict(zip(JUDGEMENTS, ("$6", "$2", "$4"), strict=True))


def iter_annotated_pgn(games: pl.DataFrame, mistakes: pl.DataFrame) -> Iterator[str]:
    """Yield the PGN text of each of `games`, with `mistakes`, whose column game is an index into `games`.

    The games keep their tags, clocks and own evals. A search's scores are not written as evals, because a later run
    would then take them for a deep analysis. The better line is a variation of the mistake. The refutation is a
    variation of the reply, unless the game follows it.
    """
    replay = Replay(games)
    start_positions = replay.lines.start_positions[replay.lines.start_index]
    first_plies = 2 * (start_positions[:, MOVE_NUMBER_FIELD] - 1) + start_positions[:, TURN_FIELD]
    mistakes_by_game = mistakes.partition_by("game", as_dict=True)
    for index, (text, moves) in enumerate(zip(format_pgn(games), format_san_lines(replay.lines), strict=True)):
        header, _, movetext = text.partition("\n\n")
        rows = mistakes_by_game[index,].to_dicts() if (index,) in mistakes_by_game else []
        yield f"{header}\n\n{_annotate_movetext(movetext, moves.to_list(), int(first_plies[index]), rows)}\n\n"


def _annotate_movetext(movetext: str, moves: list[str], first_ply: int, mistakes: list[dict[str, Any]]) -> str:
    """Return `movetext`, whose SAN moves are `moves`, with `mistakes` annotated.

    `first_ply` is the number of plies before the first move, as implied by its move number.
    """
    comments = _extract_comments(movetext)
    mistakes_by_index = {mistake["ply"] - 1: mistake for mistake in mistakes}
    tokens = []
    needs_number = True
    for index, move in enumerate(moves):
        ply = first_ply + index
        tokens.append(_format_line([move], ply) if needs_number or ply % 2 == 0 else move)
        comment = comments.get(index, "")
        variations = []
        if index in mistakes_by_index:
            mistake = mistakes_by_index[index]
            tokens.append(_NAGS[mistake["judgement"]])
            comment = f"{comment} {mistake['judgement'].capitalize()}. {mistake['reason']}".strip()
            variations.append(mistake["best_line"])
        refutation = mistakes_by_index.get(index - 1, {}).get("refutation", [])
        if refutation != moves[index : index + len(refutation)] and refutation[:1] not in (
            line[:1] for line in variations
        ):
            variations.append(refutation)
        annotations = [f"{{ {comment} }}"] if comment else []
        annotations += [f"({_format_line(line, ply)})" for line in variations if line]
        tokens += annotations
        needs_number = bool(annotations)
    final_mistake = mistakes_by_index.get(len(moves) - 1)
    if final_mistake and final_mistake["refutation"]:  # there is no reply for it to replace
        tokens.append(f"({_format_line([moves[-1], *final_mistake['refutation']], first_ply + len(moves) - 1)})")
    return " ".join([*tokens, movetext.split()[-1]])


def _extract_comments(movetext: str) -> dict[int, str]:
    """Return the comment of each move in `movetext` from `format_pgn` that has one, by the move's index."""
    comments = {}
    move_count = 0
    for segment in movetext.split("}"):
        moves, brace, comment = segment.partition("{")
        move_count += sum(not token.endswith(".") for token in moves.split())
        if brace:
            comments[move_count - 1] = comment.strip()
    return comments


def _format_line(moves: list[str], first_ply: int) -> str:
    """Return the SAN `moves` with move numbers, if `first_ply` plies precede the first."""
    prefix = f"{first_ply // 2 + 1}... " if first_ply % 2 else ""
    return prefix + " ".join(
        move if ply % 2 else f"{ply // 2 + 1}. {move}" for ply, move in enumerate(moves, first_ply)
    )

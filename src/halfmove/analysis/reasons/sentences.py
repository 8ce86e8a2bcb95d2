"""The choice of a reason for one mistake, and its wording."""

from typing import NamedTuple

from halfmove.analysis.reasons import outcomes
from halfmove.analysis.reasons.material import PROMOTION, describe_material, get_piece_name
from halfmove.analysis.reasons.variations import Variation
from halfmove.board.position import NO_PIECE
from halfmove.position.judgement import convert_percent_to_cp

KINDS = (
    "allowed_mate",
    "ignored_mate_threat",
    "lost_material",
    "ignored_threat",
    "allowed_draw",
    "missed_mate",
    "missed_material",
    "missed_draw",
    "positional",
    "unexplained",
)
_MIN_DROP_CP_PER_PAWN = 40  # the evaluation must fall by this much for each pawn of a claimed gain
_MAX_REQUIRED_DROP_CP = 200
_MAX_DROP_CP_PER_PAWN = 300  # beyond this, the material is only part of the cost
_MAX_DRAW_DEVIATION = 3  # in points of win percentage from 50
_MAX_MATED_WIN_PERCENT = 10
_PIECE_GAIN = 3  # in pawns
_MAX_MATE_PLIES = 10  # longer mating lines are cut
_EXCERPT_PLIES = 4
_MIN_ASSESSMENT_DROP = 10  # in points of win percentage; a smaller drop merely crosses a boundary
_ASSESSMENTS = ((15, "a lost"), (38, "a worse"), (62, "a roughly equal"), (85, "a better"), (101, "a winning"))
_DRAWS = {
    outcomes.STALEMATE: "stalemate",
    outcomes.INSUFFICIENT_MATERIAL: "insufficient material",
    outcomes.PERPETUAL_CHECK: "perpetual check",
    outcomes.REPETITION: "repetition",
    outcomes.FIFTY_MOVES: "the fifty-move rule",
}
# In order of preference. A sentence names at most one.
_MOTIF_PHRASES = {
    "doubleCheck": "with a double check",
    "fork": "with a fork",
    "skewer": "with a skewer",
    "discoveredAttack": "with a discovered attack",
    "trappedPiece": "by trapping a piece",
    "pin": "by means of a pin",
    "mateThreat": "with a mate threat",
    "attraction": "with a decoy",
    "capturingDefender": "by removing a defender",
    "deflection": "with a deflection",
    "interference": "by blocking a defender",
    "intermezzo": "with an in-between move",
}
_DOUBLE_ATTACKS = ("doubleCheck", "fork", "discoveredAttack")
_MATE_PHRASES = {"smotheredMate": "a smothered mate", "backRankMate": "a back-rank mate"}


class Mistake(NamedTuple):
    """The evidence about one mistake. Evaluations are the mover's."""

    refutation: Variation  # the played move and its refutation, with the opponent as the attacker
    best_line: Variation  # the null move and the better line, with the mover as the attacker
    unavoidable_loss: int  # in pawns: what the mover loses even in the better line
    played_gain: int  # in pawns: what the mover wins even with the played move
    best_is_recapture: bool
    both_are_recaptures: bool  # of one piece, which then counts in no gain
    win_percent_before: float
    win_percent_after: float
    mate_before: int
    mate_after: int  # 0 if no mate is known, as is `mate_before`


class Reason(NamedTuple):
    """The explanation of one mistake."""

    motifs: list[str]
    kind: str
    reason: str


def explain_mistake(mistake: Mistake) -> Reason:
    """Return the most important reason that the lines and evaluations of `mistake` both support."""
    loss = _compute_supported_gain(mistake, mistake.refutation.gain - mistake.unavoidable_loss)
    missed_gain = _compute_supported_gain(mistake, mistake.best_line.gain - mistake.played_gain)
    allowed_mate = _describe_mate(mistake.refutation, -mistake.mate_after, mistake.win_percent_after)
    missed_mate = _describe_mate(mistake.best_line, mistake.mate_before, 100 - mistake.win_percent_before)
    if allowed_mate:
        return _explain_allowed_mate(mistake, allowed_mate, missed_mate)
    if draw_reason := _explain_allowed_draw(mistake, missed_mate):
        return draw_reason
    if missed_mate and (loss < _PIECE_GAIN or mistake.win_percent_after >= 50):
        return _explain_missed_mate(mistake, missed_mate)
    if loss and (loss >= missed_gain or missed_mate):
        return _explain_loss(mistake, missed_gain, missed_mate)
    if missed_gain:
        return _explain_missed_gain(mistake, loss)
    return _explain_missed_draw(mistake) or _explain_positional(mistake)


def _compute_supported_gain(mistake: Mistake, gain: int) -> int:
    """Return `gain`, in pawns, if it is positive and the evaluation in `mistake` falls accordingly, or else 0."""
    required_drop_cp = min(_MIN_DROP_CP_PER_PAWN * gain, _MAX_REQUIRED_DROP_CP)
    return gain if gain > 0 and _compute_drop_cp(mistake) >= required_drop_cp else 0


def _compute_drop_cp(mistake: Mistake) -> float:
    """Return the fall of the mover's evaluation in `mistake`, in centipawns."""
    return convert_percent_to_cp(mistake.win_percent_before) - convert_percent_to_cp(mistake.win_percent_after)


def _describe_mate(variation: Variation, mate_distance: int, defender_win_percent: float) -> str | None:
    """Return a phrase such as 'mate in 2' for `variation`, or None if it or the evaluation contradicts a mate.

    `mate_distance` is the evaluation's number of moves to the attacker's mate, and not positive if it has none.
    """
    if variation.ending != outcomes.MATE:
        is_truncated = variation.ending == outcomes.NO_ENDING and len(variation.moves) < 2 * mate_distance
        return f"mate in {mate_distance}" if is_truncated else "a forced mate" if mate_distance > 0 else None
    move_count = variation.ending_length // 2
    name = next((phrase for motif, phrase in _MATE_PHRASES.items() if motif in variation.motifs), "mate")
    if move_count in (1, mate_distance):
        return f"{name} in {move_count}"
    if mate_distance > 0:
        return "a forced mate"
    return "a mating attack" if defender_win_percent <= _MAX_MATED_WIN_PERCENT else None


def _format_mating_line(variation: Variation) -> str:
    """Return the end of a sentence about a mate: all of `variation` if it is a short mate, or else its first moves."""
    if variation.ending == outcomes.MATE and variation.ending_length <= _MAX_MATE_PLIES:
        return f": {variation.format_moves(1, variation.ending_length)}."
    excerpt = variation.format_moves(1, 1 + _EXCERPT_PLIES)
    return f". The line begins {excerpt}." if excerpt else "."


def _list_mate_motifs(variation: Variation) -> list[str]:
    """Return the motifs of the mate in `variation`, or only 'mate' if the line stops before it."""
    return list(variation.motifs) if variation.ending == outcomes.MATE else ["mate"]


def _list_gain_motifs(variation: Variation) -> list[str]:
    """Return the motifs of the gain in `variation`."""
    return [] if variation.ending == outcomes.MATE else list(variation.motifs)


def _format_played(mistake: Mistake) -> str:
    """Return the played move of `mistake` with its number."""
    return mistake.refutation.format_moves(0, 1)


def _format_missed_mate_note(mistake: Mistake, missed_mate: str | None) -> str:
    """Return a second sentence about `missed_mate` in `mistake`, with a leading space, or an empty string."""
    best = mistake.best_line.format_moves(1, 2)
    return f" It also misses {missed_mate} with {best}." if missed_mate and best else ""


def _explain_allowed_mate(mistake: Mistake, mate: str, missed_mate: str | None) -> Reason:
    """Return the reason for `mistake`, which allows `mate` and misses `missed_mate`, if any."""
    refutation = mistake.refutation
    is_ignored = refutation.is_existing_threat and refutation.ending == outcomes.MATE and mistake.mate_before >= 0
    verb = "does not stop the threat of" if is_ignored else "allows"
    text = f"{_format_played(mistake)} {verb} {mate}{_format_mating_line(refutation)}"
    if mistake.mate_before < 0:
        text += " Mate was already forced before this move."
    kind = "ignored_mate_threat" if is_ignored else "allowed_mate"
    return Reason(_list_mate_motifs(refutation), kind, text + _format_missed_mate_note(mistake, missed_mate))


def _explain_missed_mate(mistake: Mistake, mate: str) -> Reason:
    """Return the reason for `mistake`, which misses `mate`."""
    text = f"{_format_played(mistake)} misses {mate}{_format_mating_line(mistake.best_line)}"
    if mistake.mate_after > 0:
        text += " It still leads to mate, but more slowly."
    return Reason(_list_mate_motifs(mistake.best_line), "missed_mate", text)


def _explain_allowed_draw(mistake: Mistake, missed_mate: str | None) -> Reason | None:
    """Return the reason for `mistake`, which misses `missed_mate`, if any, or None unless its refutation draws."""
    refutation = mistake.refutation
    draw = _DRAWS.get(refutation.ending)
    if draw and refutation.ending_length == 1:
        text = f"ends the game in a draw by {draw}"
    elif draw and abs(mistake.win_percent_after - 50) <= _MAX_DRAW_DEVIATION:
        text = f"allows a draw by {draw}: {refutation.format_moves(1, refutation.ending_length)}"
    else:
        return None
    return Reason(
        [], "allowed_draw", f"{_format_played(mistake)} {text}.{_format_missed_mate_note(mistake, missed_mate)}"
    )


def _explain_missed_draw(mistake: Mistake) -> Reason | None:
    """Return the reason for `mistake` if its better line draws, or else None."""
    best_line = mistake.best_line
    if best_line.ending not in _DRAWS or abs(mistake.win_percent_before - 50) > _MAX_DRAW_DEVIATION:
        return None
    line = best_line.format_moves(1, best_line.ending_length)
    return Reason([], "missed_draw", f"{_format_played(mistake)} misses a draw by {_DRAWS[best_line.ending]}: {line}.")


def _select_motif(variation: Variation) -> str | None:
    """Return the motif that best explains the gain in `variation`, or None."""
    motifs = _list_gain_motifs(variation)
    if "hangingPiece" in motifs:  # the first capture explains the gain, unless that move is also a double attack
        motifs = [motif for motif in motifs if motif in _DOUBLE_ATTACKS and variation.motifs[motif] == 1]
    return next((motif for motif in _MOTIF_PHRASES if motif in motifs), None)


def _describe_tactic(variation: Variation, material: str, verb: str = "wins") -> str:
    """Return a phrase such as '18.Nc7+, a fork that wins a rook: ...' for `variation`, which gains `material`."""
    motif = _select_motif(variation)
    result = "promotes a pawn" if material == PROMOTION else f"{verb} {material}"
    if material == PROMOTION and variation.gain_length > 2:
        result = "leads to a promotion"
    if motif is None:
        clause = f"which {result}"
    elif variation.motifs[motif] == 1 and _MOTIF_PHRASES[motif].startswith("with "):
        clause = f"{_MOTIF_PHRASES[motif].removeprefix('with ')} that {result}"
    else:
        clause = f"which {result} {_MOTIF_PHRASES[motif]}"
    line = f" after {variation.format_moves(2, variation.gain_length)}" if variation.gain_length > 2 else ""
    return f"{variation.format_moves(1, 2)}, {clause}{line}"


def _explain_loss(mistake: Mistake, missed_gain: int, missed_mate: str | None) -> Reason:
    """Return the reason for `mistake`, which loses material and misses `missed_gain`, in pawns, and `missed_mate`."""
    refutation = mistake.refutation
    material = describe_material(refutation, mistake.both_are_recaptures)
    is_ignored = refutation.is_existing_threat and refutation.captured[0] == NO_PIECE
    if is_ignored:
        text = f"does not stop the threat of {_describe_tactic(refutation, material)}"
    elif material == PROMOTION or (refutation.gain_length > 2 and _select_motif(refutation)):
        text = f"allows {_describe_tactic(refutation, material)}"
    else:
        is_hanging = refutation.gain_length == 2 and "hangingPiece" in refutation.motifs and not refutation.captured[0]
        text = f"{'hangs' if is_hanging else 'loses'} {material}: {refutation.format_moves(1, refutation.gain_length)}"
    text = f"{_format_played(mistake)} {'recaptures, but ' * mistake.both_are_recaptures}{text}."
    if mistake.unavoidable_loss:
        text += " The best move also loses material, but less."
    text += _format_severity_note(mistake, refutation.gain)
    kind = "ignored_threat" if is_ignored else "lost_material"
    text += _format_missed_mate_note(mistake, missed_mate)
    best_line = mistake.best_line
    motifs = _list_gain_motifs(refutation)
    if not motifs and missed_mate and best_line.format_moves(1, 2):
        motifs = _list_mate_motifs(best_line)
    elif not motifs and missed_gain and not mistake.best_is_recapture and (motifs := _list_gain_motifs(best_line)):
        text += f" It also misses {_describe_tactic(best_line, describe_material(best_line, 1))}."
    return Reason(motifs, kind, text)


def _explain_missed_gain(mistake: Mistake, loss: int) -> Reason:
    """Return the reason for `mistake`, which misses a gain of material and has a smaller `loss`, in pawns."""
    best_line = mistake.best_line
    motifs = _list_gain_motifs(best_line)
    material = describe_material(best_line, 1 + mistake.both_are_recaptures)
    if mistake.best_is_recapture:  # the FEN does not tell whether the trade is even
        motifs = [motif for motif in motifs if motif != "hangingPiece"]
    if mistake.both_are_recaptures:
        text = f"recaptures, but misses {_describe_tactic(best_line, material, 'also wins')}"
    elif mistake.best_is_recapture and best_line.gain_length == 2:
        text = f"fails to recapture the {get_piece_name(best_line.captured[1])} with {best_line.format_moves(1, 2)}"
    else:
        verb = "wins less than" if mistake.played_gain >= _PIECE_GAIN - 1 else "misses"
        text = f"{verb} {_describe_tactic(best_line, material)}"
    text = f"{_format_played(mistake)} {text}."
    lost_material = describe_material(mistake.refutation, mistake.both_are_recaptures)
    if not motifs and loss and (motifs := _list_gain_motifs(mistake.refutation)):
        text += f" It also allows {_describe_tactic(mistake.refutation, lost_material)}."
    elif loss >= _PIECE_GAIN and lost_material != PROMOTION:
        text += f" It also loses {lost_material}: {mistake.refutation.format_moves(1, mistake.refutation.gain_length)}."
    else:
        text += _format_severity_note(mistake, best_line.gain)
    return Reason(motifs, "missed_material", text)


def _describe_assessment_change(mistake: Mistake) -> str | None:
    """Return a phrase such as 'turns a better position into a lost one' for `mistake`, or None for a small change."""
    before, after = (
        next(phrase for upper_bound, phrase in _ASSESSMENTS if win_percent < upper_bound)
        for win_percent in (mistake.win_percent_before, mistake.win_percent_after)
    )
    if before == after or mistake.win_percent_before - mistake.win_percent_after < _MIN_ASSESSMENT_DROP:
        return None
    if (before, after) == ("a winning", "a better"):
        return "gives up part of a winning advantage"
    return f"turns {before} position into {after} one"


def _format_severity_note(mistake: Mistake, gain: int) -> str:
    """Return a second sentence if the evaluation in `mistake` falls by far more than `gain`, in pawns, explains."""
    change = _describe_assessment_change(mistake)
    is_understated = gain < _PIECE_GAIN and _compute_drop_cp(mistake) > _MAX_DROP_CP_PER_PAWN * gain
    return f" The move {change}." if change and is_understated else ""


def _explain_positional(mistake: Mistake) -> Reason:
    """Return the reason for `mistake`, whose lines prove nothing concrete."""
    if len(mistake.refutation.moves) == len(mistake.best_line.moves) == 1:
        return Reason([], "unexplained", f"{_format_played(mistake)} lowers the evaluation, but no line shows why.")
    text = f"{_format_played(mistake)} is a positional error"
    if change := _describe_assessment_change(mistake):
        text += f" that {change}"
    if excerpt := mistake.refutation.format_moves(1, 1 + _EXCERPT_PLIES):
        text += f": {excerpt}"
    if excerpt := mistake.best_line.format_moves(1, _EXCERPT_PLIES):
        text += f". Better was {excerpt}"
    return Reason([], "positional", f"{text}.")

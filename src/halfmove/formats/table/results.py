"""Parsing of a table's results in their many formats. An ambiguous value is not accepted."""

import re
from collections.abc import Callable

import polars as pl

from halfmove.formats.headers.values import map_distinct
from halfmove.formats.schema import RESULTS
from halfmove.formats.sites import CHESS_COM_DRAWS, CHESS_COM_LOSSES, LICHESS_DRAWS, LICHESS_DRAWS_IF_NO_WINNER
from halfmove.formats.table.columns import normalize_name
from halfmove.formats.table.layout import MISSING_VALUES

RESULT_CELLS = ("result", "winner", "white_score", "black_score", "status", "termination")
FORFEITS = ["+/-", "-/+", "-/-", "0-0"]
PARTIAL_SCORES = {"½-0": ("0.5", "0"), "0-½": ("0", "0.5")}  # an arbiter's results, which PGN cannot state

_RESULT_WORDS = {
    "1-0": "white weiss blancs blancas brancas bianco wit белые",
    "0-1": "black schwarz noirs negras pretas nero zwart черные",
    "1/2-1/2": "draw drawn drew tie remis remise unentschieden nulle nul tablas empate patta ничья "
    + " ".join(CHESS_COM_DRAWS),
    "*": "unplayed notplayed postponed adjourned pending ongoing unfinished cancelled tbd",
}
_RESULT_BY_WORD = {normalize_name(word): result for result, words in _RESULT_WORDS.items() for word in words.split()}
_SCORE_WORDS = {  # the words for one side's score
    "1": "w win wins won victory sieg gewonnen gain victoire victoria vitoria vittoria winst победа",
    "0": "l loss lost loses defeat niederlage verloren perte defaite derrota sconfitta verlies поражение "
    + " ".join(CHESS_COM_LOSSES),
    "½": "d " + _RESULT_WORDS["1/2-1/2"],
}
_SCORE_BY_WORD = {normalize_name(word): score for score, words in _SCORE_WORDS.items() for word in words.split()}
_RESULT_BY_LETTER = {"w": "1-0", "b": "0-1", "d": "1/2-1/2"}
_RESULT_BY_SIGN = {
    "=": "1/2-1/2",
    "=-=": "1/2-1/2",
    "*": "*",
    "-": "*",
    "?": "*",
    "+-": "+/-",
    "-+": "-/+",
    "--": "-/-",
}
_RESULT_BY_SCORES = {"10": "1-0", "01": "0-1", "½½": "1/2-1/2", "00": "0-0", "+-": "+/-", "-+": "-/+", "--": "-/-"}
_RESULT_BY_SCORES |= {"½0": "½-0", "0½": "0-½"}
_RESULT_BY_WHITE_SCORE = {"1": "1-0", "0": "0-1", "½": "1/2-1/2"}
_FORFEIT_BY_RESULT = {"1-0": "+/-", "0-1": "-/+", "0-0": "-/-", "+/-": "+/-", "-/+": "-/+", "-/-": "-/-"}
_OPPONENT_SCORE = {"1": "0", "0": "1", "½": "½", "+": "-"}
_FORFEIT_MARK = re.compile(r"(?:by)?(?:forfeit|forfait|default|def|walkover|w/?o|kampflos|kl?|ff?)\.?")
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—−", "-") | {"⁄": "/"} | dict.fromkeys("()'\"", ""))


def parse_results(cells: pl.DataFrame, is_player_view: bool, has_winner: bool) -> pl.DataFrame:
    """Return the `result`, the unparsed text (`unread`) and any `conflict` of columns in `cells`.

    A result is as in PGN, or is one of FORFEITS or PARTIAL_SCORES. `cells` has RESULT_CELLS, white, black, colour and
    pgn. If `is_player_view`, a single score is the row's player's. `has_winner` is whether the table has a winner
    column.
    """

    def parse_column(text: pl.Expr, parse: Callable[[str], str | None]) -> pl.Series:
        return map_distinct(cells.select(text).to_series(), parse, pl.String)

    def match_player_name(column: str) -> pl.Expr:
        winner_name, white, black = (pl.col(name).str.to_lowercase() for name in (column, "white", "black"))
        return (
            pl.when(white == black)
            .then(None)
            .when(winner_name == white)
            .then(pl.lit("1-0"))
            .when(winner_name == black)
            .then(pl.lit("0-1"))
        )

    pair = pl.col("white_score").fill_null("") + "|" + pl.col("black_score").fill_null("")
    scores = pl.when(pair != "|").then(pair)
    stated_result = pl.coalesce(
        parse_column(_build_player_score(is_player_view), _parse_side_scores),
        parse_column(pl.col("result"), _parse_result),
        match_player_name("result"),
    )
    winner = pl.coalesce(parse_column(pl.col("winner"), _parse_winner), match_player_name("winner"))
    candidates = [stated_result, pl.lit(parse_column(scores, _parse_side_scores)), winner]
    raw_winner = pl.when(~pl.col("winner").is_in(MISSING_VALUES)).then("winner")
    raw_text = pl.coalesce("result", scores.str.replace(r"\|", " and "), raw_winner)
    result = pl.coalesce(*candidates, pl.when(raw_text.is_null() & _is_drawn(has_winner)).then(pl.lit("1/2-1/2")))
    decided_candidates = [
        pl.when(candidate.is_in([*RESULTS, *PARTIAL_SCORES])).then(candidate) for candidate in candidates
    ]
    has_result_tag = pl.col("pgn").str.contains('[Result "', literal=True).fill_null(False)
    return cells.select(
        result=result,
        unread=pl.when(result.is_null() & ~has_result_tag).then(raw_text),
        conflict=(pl.min_horizontal(decided_candidates) != pl.max_horizontal(decided_candidates)).fill_null(False),
    )


def _build_player_score(is_player_view: bool) -> pl.Expr:
    """Return an expression for the result as `white|black` scores, where it is the score of `colour`.

    Unless `is_player_view`, 1 and W may refer to White, so they do not count.
    """
    result = pl.col("result").str.to_lowercase()
    is_player_score = is_player_view | result.str.contains(r"^\pL+$") & ((result != "w") | (result == "l").any())
    colour = pl.when(is_player_score).then("colour")
    return pl.when(colour == "white").then(result + "|").when(colour == "black").then("|" + result)


def _is_drawn(has_winner: bool) -> pl.Expr:
    """Return an expression for whether a row without a winner is a draw, given a column `has_winner`.

    Lichess omits the winner of a draw, and states why the game ended.
    """
    ending = pl.coalesce("status", "termination").str.to_lowercase().str.replace_all(r"[\s_]", "")
    words = [*(LICHESS_DRAWS_IF_NO_WINNER if has_winner else LICHESS_DRAWS), *CHESS_COM_DRAWS]
    is_stated_draw = ending.is_in([word.lower() for word in words]) | ending.str.contains("^(?:game)?draw")
    has_no_end_marker = ~pl.col("pgn").str.contains(r"(?:1-0|0-1|\*)$")
    has_no_draw_values = ~pl.col("winner").str.to_lowercase().is_in(["draw", "d", "tie", "="]).any()
    was_played = has_no_end_marker & (ending.is_null() & has_no_draw_values | ending.is_in(["normal", "timeforfeit"]))
    return is_stated_draw | has_winner & was_played


def _normalize_result(text: str) -> str:
    """Return `text` in lower case without spaces, with uniform dashes and ½ for a half."""
    text = "".join(text[:100].casefold().translate(_DASHES).split())
    text = re.sub(r"(?<![\d.,])(?:1/2|0?[.,]50*)(?!\d)", "½", text)
    return re.sub(r"(?<=[01])[.,]0+(?!\d)", "", text)


def _parse_result_word(text: str) -> str | None:
    """Return the result that `text` such as `White wins` or `remis` states, or None."""
    return _RESULT_BY_WORD.get(re.sub(r"(?<=.)(wins?|won|gewinnt)$", "", normalize_name(text)))


def _parse_score_pair(text: str) -> str | None:
    """Return the result that the normalised `text` such as `1:0` or `+-` states, or None."""
    match = re.fullmatch(r"([01½+-])[-:/]([01½+-])", text)
    return _RESULT_BY_SCORES.get(match[1] + match[2]) if match else _RESULT_BY_SIGN.get(text)


def _parse_result(text: str) -> str | None:
    """Return the result that `text` from a result column states, or None."""
    normalized_text = _normalize_result(text)
    # ="1-0" keeps a spreadsheet from making a date
    normalized_text = normalized_text if normalized_text in _RESULT_BY_SIGN else normalized_text.removeprefix("=")
    result = (
        _parse_score_pair(normalized_text)
        or _RESULT_BY_WHITE_SCORE.get(normalized_text)
        or _parse_result_word(text)
        or _RESULT_BY_LETTER.get(normalized_text)
    )
    if result:
        return result
    return _FORFEIT_BY_RESULT.get(_parse_score_pair(_FORFEIT_MARK.sub("", normalized_text)) or "")


def _parse_winner(text: str) -> str | None:
    """Return the result that `text` from a winner column states, or None."""
    normalized_text = _normalize_result(text)
    # as a winner, 1 is as likely to be the second player
    return None if normalized_text in ("0", "1") else _parse_result(text)


def _parse_side_scores(text: str) -> str | None:
    """Return the result of `text`, `white|black` scores of which one may be blank, or None."""
    white, black = (
        _SCORE_BY_WORD.get(normalize_name(side), _normalize_result(side)) for side in text.partition("|")[::2]
    )
    if not (white and black) and (pair_result := _parse_score_pair(white + black)):
        return pair_result
    white, black = ("½" if side == "=" else side for side in (white, black))
    return _parse_result(f"{white or _OPPONENT_SCORE.get(black, '?')}:{black or _OPPONENT_SCORE.get(white, '?')}")

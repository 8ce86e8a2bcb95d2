"""Formatting of games as PGN, in the layout of a Lichess dump, and as bare movetext."""

from typing import NamedTuple

import numpy as np
import polars as pl

from halfmove.board.lines import Lines, extract_main_lines, format_fens, get_move, get_start_position, parse_fens
from halfmove.board.position import WHITE, play_move
from halfmove.board.san import write_san
from halfmove.board.text import COLON, DIGIT_0, DOT, HASH, MINUS, SPACE, pack_word, write_byte, write_number, write_word
from halfmove.formats.headers.columns import infer_rated, parse_event_names
from halfmove.formats.pgn.comments import NO_CLOCK, NO_CP, NO_MATE
from halfmove.formats.sites import LICHESS_GAME
from halfmove.runtime.arrays import Array, ByteArray, IntArray, build_arrow_strings, flatten_lists
from halfmove.runtime.jit import inner, kernel

_MAX_PLY_BYTES = 96
_COMMENT_START, _COMMENT_END, _EVAL_PREFIX, _CLOCK_PREFIX, _DOTS = map(
    pack_word, ["{ ", "} ", "[%eval ", "[%clk ", "..."]
)
_END_COMMAND = pack_word("] ")
# Includes line separators and bidirectional overrides, but not the line feed that ends each tag.
_CONTROL_CHARACTER = r"[\p{Cc}\u2028-\u202e\u2066-\u2069--\n]"
_COMPLETE_FEN_PATTERN = r"^\S+ [wb] (?:-|[A-HKQa-hkq]+) (?:-|[a-h][36]) [0-9]+ [1-9][0-9]*$"


class _FlatLists(NamedTuple):
    """The concatenated values of a list column, and the offset of each list."""

    values: Array
    offsets: IntArray


def format_pgn(games: pl.DataFrame) -> pl.Series:
    """Return the PGN text of each of `games`, ending in a blank line.

    A control character in a tag becomes a space.
    """
    games = games.with_columns(movetext=_format_moves(games, annotated=True), given_rated="rated")
    games = games.with_columns(
        *parse_event_names(games["event"]), _complete_fens(games["fen"]), pl.col("tags").fill_null([])
    )
    names = pl.col("tags").list.eval(pl.element().struct["name"])
    residual_names = set(games.select(names.explode(empty_as_null=False, keep_nulls=False).unique()).to_series())
    pairs = []
    for name, value in _build_tag_values().items():
        pair = format_tag_pair(pl.lit(name), value)
        pairs.append(pl.when(~names.list.contains(name)).then(pair) if name in residual_names else pair)
    marker = pl.col("result").fill_null("*")
    standard_name = pl.element().struct["name"].str.replace_all("[^A-Za-z0-9_]", "_")  # strict readers allow no more
    header = pl.concat_str([*pairs, _format_tag_list(standard_name)], ignore_nulls=True).str.replace_all(
        _CONTROL_CHARACTER, " "
    )
    parts = [header, pl.lit("\n"), pl.col("movetext"), marker, pl.lit("\n\n")]
    return games.select(pl.concat_str(parts, ignore_nulls=True)).to_series()


def format_movetext(games: pl.DataFrame) -> pl.Series:
    """Return each of `games` as text such as `1.e4 e5 2.Nf3 1-0`."""
    return _format_moves(games, annotated=False) + games["result"].fill_null("*")


def format_other_tags() -> pl.Expr:
    """Return an expression for the `tags` column as lines of PGN."""
    return _format_tag_list(pl.element().struct["name"])


def _format_tag_list(name: pl.Expr) -> pl.Expr:
    """Return an expression for the `tags` column as lines of PGN, with each element named `name`."""
    return pl.col("tags").list.eval(format_tag_pair(name, pl.element().struct["value"])).list.join("")


def format_tag_pair(name: pl.Expr, value: pl.Expr) -> pl.Expr:
    """Return an expression for the PGN line of the tag `name`, or null where `value` is null."""
    escaped_value = value.cast(pl.String).str.replace_many(["\\", '"', "\n", "\r"], ["\\\\", '\\"', " ", " "])
    return pl.lit("[") + name + pl.lit(' "') + escaped_value + pl.lit('"]\n')


def _complete_fens(fens: pl.Series) -> pl.Series:
    """Return `fens` with any missing trailing fields added, since other readers require them."""
    incomplete_fens = fens.filter(~fens.str.contains(_COMPLETE_FEN_PATTERN)).unique()
    return fens.replace(incomplete_fens, format_fens(parse_fens(incomplete_fens))) if len(incomplete_fens) else fens


def _build_tag_values() -> dict[str, pl.Expr]:
    """Return the expression for each tag that comes from a typed column, in output order."""

    def format_date(column: str) -> pl.Expr:
        return pl.col(column).dt.to_string("%Y.%m.%d")

    def format_signed(column: str) -> pl.Expr:
        return pl.when(pl.col(column) >= 0).then(pl.lit("+")).otherwise(pl.lit("")) + pl.col(column).cast(pl.String)

    def format_seconds(column: str) -> pl.Expr:
        return pl.col(column).cast(pl.String).str.strip_suffix(".0")

    is_chess960 = pl.col("variant") == "chess960"
    has_fen = pl.col("fen").is_not_null()
    return {
        "Event": pl.col("event").fill_null("?"),
        "Site": pl.col("site").fill_null("?"),
        "Date": format_date("date").fill_null("????.??.??"),
        "Round": pl.col("round").fill_null("-"),
        "White": pl.col("white").fill_null("?"),
        "Black": pl.col("black").fill_null("?"),
        "Result": pl.col("result").fill_null("*"),
        "GameId": pl.when(pl.col("game_id").ne_missing(pl.col("site").str.extract(LICHESS_GAME))).then("game_id"),
        "UTCDate": format_date("started_at"),
        "UTCTime": pl.col("started_at").dt.to_string("%H:%M:%S%.f"),
        "EndDate": format_date("ended_at"),
        "EndTime": pl.col("ended_at").dt.to_string("%H:%M:%S%.f"),
        "WhiteElo": pl.col("white_elo"),
        "BlackElo": pl.col("black_elo"),
        "WhiteRatingDiff": format_signed("white_rating_diff"),
        "BlackRatingDiff": format_signed("black_rating_diff"),
        "WhiteTitle": pl.col("white_title"),
        "BlackTitle": pl.col("black_title"),
        "Rated": pl.when(pl.col("given_rated").ne_missing(infer_rated())).then("given_rated"),
        "Variant": pl.when(is_chess960).then(pl.lit("Chess960")),
        "SetUp": pl.when(has_fen).then(pl.lit("1")),
        "FEN": pl.col("fen"),
        "ECO": pl.col("eco"),
        "Opening": pl.col("opening"),
        "TimeControl": format_seconds("base_seconds") + "+" + format_seconds("increment_seconds"),
        "Termination": pl.col("termination"),
    }


def _format_moves(games: pl.DataFrame, *, annotated: bool) -> pl.Series:
    """Return the numbered moves of each of `games`, with clocks and evaluations if `annotated`."""
    lines = extract_main_lines(games)
    missing_values = {"clocks": NO_CLOCK, "evals_cp": NO_CP, "evals_mate": NO_MATE}
    clocks, evals_cp, evals_mate = (
        _FlatLists(*flatten_lists(games[name], value)) for name, value in missing_values.items()
    )
    text = np.empty(len(lines.moves) * _MAX_PLY_BYTES, np.uint8)
    offsets = np.zeros(len(games) + 1, np.int64)
    _write_moves(lines, clocks, evals_cp, evals_mate, annotated, text, offsets)
    return pl.Series(build_arrow_strings(text[: offsets[-1]], offsets))


@kernel
def _write_moves(
    lines: Lines,
    clocks: _FlatLists,
    evals_cp: _FlatLists,
    evals_mate: _FlatLists,
    annotated: bool,
    output: ByteArray,
    ends: IntArray,
) -> None:
    """Write the movetext of `lines` to `output`, and each game's end offset to `ends`.

    If `annotated`, comments give `clocks`, `evals_cp` and `evals_mate`.
    """
    offset = 0
    for game in range(len(lines.start_index)):
        position = get_start_position(lines, game)
        needs_move_number = True
        for ply in range(lines.offsets[game + 1] - lines.offsets[game]):
            if position.turn == WHITE or needs_move_number:
                offset = write_word(
                    output,
                    write_number(output, offset, position.move_number, 1),
                    DOT if position.turn == WHITE else _DOTS,
                )
                offset = write_byte(output, offset, SPACE) if annotated else offset
            move = get_move(lines, lines.offsets[game] + ply)
            offset = move_end = write_byte(output, write_san(output, offset, position, move), SPACE)
            if annotated:
                score = (
                    int(_get_ply_value(evals_cp, game, ply, NO_CP)),
                    int(_get_ply_value(evals_mate, game, ply, NO_MATE)),
                )
                offset = _write_comment(output, offset, _get_ply_value(clocks, game, ply, NO_CLOCK), score[0], score[1])
            position = play_move(position, move)
            needs_move_number = offset > move_end
        ends[game + 1] = offset


@inner
def _get_ply_value(column: _FlatLists, game_index: int, ply: int, missing_value: float) -> float:
    """Return the value of `column` at `ply` of game `game_index`, or `missing_value` if it has none."""
    index = column.offsets[game_index] + ply
    return column.values[index] if index < column.offsets[game_index + 1] else missing_value


@inner
def _write_comment(output: ByteArray, offset: int, clock_seconds: float, cp: int, mate: int) -> int:
    """Write any `clock_seconds`, `cp` or `mate` as a comment at `offset` in `output`; return its end."""
    if clock_seconds == NO_CLOCK and cp == NO_CP and mate == NO_MATE:
        return offset
    offset = write_word(output, offset, _COMMENT_START)
    if mate != NO_MATE:
        offset = write_word(
            output,
            write_number(output, write_byte(output, write_word(output, offset, _EVAL_PREFIX), HASH), mate, 1),
            _END_COMMAND,
        )
    elif cp != NO_CP:
        offset = (
            write_byte(output, write_word(output, offset, _EVAL_PREFIX), MINUS)
            if cp < 0
            else write_word(output, offset, _EVAL_PREFIX)
        )
        offset = write_number(
            output, write_byte(output, write_number(output, offset, abs(cp) // 100, 1), DOT), abs(cp) % 100, 2
        )
        offset = write_word(output, offset, _END_COMMAND)
    if clock_seconds != NO_CLOCK:
        offset = write_word(
            output, _write_clock(output, write_word(output, offset, _CLOCK_PREFIX), clock_seconds), _END_COMMAND
        )
    return write_word(output, offset, _COMMENT_END)


@inner
def _write_clock(output: ByteArray, offset: int, clock_seconds: float) -> int:
    """Write `clock_seconds` as h:mm:ss with any fraction at `offset` in `output`, and return its end."""
    scale = 1000  # reduced to the fewest decimals that round-trip the 32-bit float
    while scale > 1 and np.float32(round(clock_seconds * (scale // 10)) / (scale // 10)) == clock_seconds:
        scale //= 10
    seconds, milliseconds = divmod(round(clock_seconds * scale) * (1000 // scale), 1000)
    offset = write_byte(output, write_number(output, offset, seconds // 3600, 1), COLON)
    offset = write_number(
        output, write_byte(output, write_number(output, offset, seconds // 60 % 60, 2), COLON), seconds % 60, 2
    )
    if milliseconds:
        offset = write_number(output, write_byte(output, offset, DOT), milliseconds, 3)
        while output[offset - 1] == DIGIT_0:
            offset -= 1
    return offset

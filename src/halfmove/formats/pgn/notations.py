"""Alternative readings of a game whose moves are illegal as written.

Each is a text to be replayed, so only the rules of chess decide. A dump has no such games, so this costs it nothing.
"""

import polars as pl

# King, queen, rook, bishop and knight.
_PIECE_LETTERS_BY_LANGUAGE = {
    "German, Scandinavian, Serbo-Croatian": "K D T L S",
    "Dutch": "K D T L P",
    "Spanish, Italian": "R D T A C",
    "French": "R D T F C",
    "Portuguese": "R D T B C",
    "Romanian": "R D T N C",
    "Polish": "K H W G S",
    "Czech, Slovak": "K D V S J",
    "Hungarian": "K V B F H",
    "Finnish": "K D T L R",
    "Turkish": "Ş V K F A",
    "Russian": "Кр Ф Л С К",
    "Ukrainian": "Кр Ф Т С К",
}
_ENGLISH_LETTERS = "KQRBN"
_FIGURINES = "♔♕♖♗♘"
_TAG_SECTION = r'(?s)^(?<tags>(?:.*\[\s*[A-Za-z0-9_]+\s*"[^\n]*?"\s*\])?)(?<moves>.*)$'
_BEFORE_WORD = "(^|[^A-Za-zА-я])"
_AFTER_WORD = "([^A-Za-zА-я]|$)"
_PIECE = "(?:Кр|[A-ZŞА-Я])"
_SQUARES = "([a-h]?[1-8]?[-x:×]?[a-h][1-8])"
_PIECE_MOVE_PATTERN = f"{_PIECE}{_SQUARES}|[a-h][18]=?{_PIECE}"
_LAST_KING_TO_CENTRE = (
    _BEFORE_WORD + r"[K♔♚]x?[de][45][+#]?(?:\s*\{[^}]*\})*\s*(?:\d+\.+\s*)?(1-0|0-1|1/2-1/2|½-½|\*)\s*$"
)


def generate_alternative_texts(texts: pl.Series) -> pl.DataFrame:
    """Return alternative readings of `texts`: the source `row`, a `text`, and the moves it `drops`.

    Readings translate piece letters, or drop final king moves: a DGT board records the result when both kings are
    placed in the centre, and its relay writes those as moves.
    """
    games = texts.str.extract_groups(_TAG_SECTION).struct.unnest().with_row_index("row").with_columns(drops=0)
    moves = pl.col("moves")
    truncated_variants = [games]
    for _ in range(2):  # once for each king
        dgt_games = truncated_variants[-1].filter(moves.str.contains(_LAST_KING_TO_CENTRE))
        truncated_variants.append(
            dgt_games.with_columns(moves.str.replace(_LAST_KING_TO_CENTRE, "$1 $2"), pl.col("drops") + 1)
        )
    candidates = pl.concat(truncated_variants)
    candidates = candidates.with_columns(letters=_extract_piece_letters(candidates["moves"]))
    foreign_letters = set(candidates["letters"].explode(empty_as_null=False)) - set(_ENGLISH_LETTERS)
    matching_alphabets = [
        letters for letters in map(str.split, _PIECE_LETTERS_BY_LANGUAGE.values()) if foreign_letters & set(letters)
    ]
    translations = [_translate_to_figurines(candidates, letters).drop("letters") for letters in matching_alphabets]
    return pl.concat([*truncated_variants[1:], *translations]).select("row", "drops", text=pl.col("tags") + moves)


def select_unambiguous_games(legal_games: pl.DataFrame) -> pl.DataFrame:
    """Return one of `legal_games` for each source row whose longest readings have the same moves."""
    candidates = legal_games.filter((pl.col("drops") == 0) | pl.col("result").is_not_null())
    candidates = candidates.filter(pl.col("drops") == pl.col("drops").min().over("row"))
    return candidates.unique(["row", "moves"]).filter(pl.col("row").is_unique()).sort("row")


def _extract_piece_letters(moves: pl.Series) -> pl.Series:
    """Return the distinct piece letters in each movetext of `moves`, outside comments."""
    words = moves.str.replace_all(r"\{[^}]*\}", " ").str.extract_all(_PIECE_MOVE_PATTERN)
    return words.list.eval(pl.element().str.extract(_PIECE, 0)).list.unique()


def _translate_to_figurines(games: pl.DataFrame, letters: list[str]) -> pl.DataFrame:
    """Return those of `games` that use the piece `letters` of a language, rewritten with figurines.

    A game must use a letter that English lacks, and none that only English has, so that a typo is not taken for another
    language.
    """

    def has_any_letter(letter_set: set[str]) -> pl.Expr:
        return pl.col("letters").list.eval(pl.element().is_in(sorted(letter_set))).list.any()

    games = games.filter(
        has_any_letter(set(letters) - set(_ENGLISH_LETTERS)), ~has_any_letter(set(_ENGLISH_LETTERS) - set(letters))
    )
    if games.is_empty():
        return games
    moves = pl.col("moves")
    for letter, figurine in zip(letters, _FIGURINES, strict=True):
        moves = moves.str.replace_all(f"{_BEFORE_WORD}{letter}{_SQUARES}", f"${{1}}{figurine}${{2}}")
        moves = moves.str.replace_all(f"([a-h][18]=?){letter}{_AFTER_WORD}", f"${{1}}{figurine}${{2}}")
    return games.with_columns(moves)

"""Fuzzy search for the player names that a user may have meant."""

from difflib import SequenceMatcher

import polars as pl

_MAX_SUGGESTIONS = 3
_MAX_CANDIDATES = 5_000
_MAX_QUERY_LENGTH = 100
_MIN_WORD_SIMILARITY = 0.8
_MIN_NAME_SIMILARITY = 0.7
_INITIAL_SIMILARITY = 0.5
_MIN_RELATIVE_SCORE = 0.9  # of the best score


def search_names(query: str, names: pl.DataFrame) -> list[int]:
    """Return the players whose names are most similar to `query`, best first.

    Word order is ignored, and an initial matches a given name, so "magnus carlsen" finds "carlsen m".

    Args:
        query: A name, normalized by `normalize_name`.
        names: A row for each spelling, with `key` (the lowercase name), `player` and `games`, which breaks ties.
    """
    words = query[:_MAX_QUERY_LENGTH].split()
    fragments = {word[start : start + 3] for word in words for start in range(max(len(word) - 2, 1))}
    if not fragments:
        return []
    if any(len(word) <= 4 for word in words):  # one typo can change every trigram of a short word
        fragments |= {fragment for word in words if len(word) > 1 for fragment in (word[:2], word[-2:])}
    shared_count = pl.sum_horizontal(pl.col("key").str.contains(fragment, literal=True) for fragment in fragments)
    candidates = (
        names.drop_nulls(["key", "player"])
        .filter(pl.col("key").str.contains_any(list(fragments)))
        .top_k(_MAX_CANDIDATES, by=[shared_count, "games", "key"])
    )
    candidate_words = candidates["key"].str.extract_all(r"[^\s_-]+").to_list()
    scores = pl.Series("score", [_score_name(words, name_words) for name_words in candidate_words], pl.Float64)
    best = candidates.hstack([scores]).filter(
        pl.col("score") > 0, pl.col("score") >= _MIN_RELATIVE_SCORE * pl.max("score")
    )
    ranked = best.sort("score", "games", "player", descending=[True, True, False])
    return ranked["player"].unique(maintain_order=True).head(_MAX_SUGGESTIONS).to_list()


def _score_name(query_words: list[str], name_words: list[str]) -> float:
    """Return the similarity of `query_words` and `name_words`, from 0 to 1: the higher of by word and joined."""
    joined_query = "".join(query_words)
    joined_name = "".join(name_words)
    joined_score = _compute_similarity(joined_query, joined_name, _MIN_NAME_SIMILARITY)
    word_scores = [max((_score_word(word, other) for other in name_words), default=0.0) for word in query_words]
    if max(word_scores) < _MIN_WORD_SIMILARITY:  # initials alone are no match
        return joined_score
    return max(joined_score, sum(word_scores) / len(word_scores))


def _score_word(query_word: str, name_word: str) -> float:
    """Return the similarity of `query_word` and `name_word`, from 0 to 1. An abbreviation is a partial match."""
    shorter, longer = sorted((query_word, name_word), key=len)
    if len(shorter) <= 2 and longer.startswith(shorter):
        return _INITIAL_SIMILARITY if len(longer) > len(shorter) or len(shorter) == 1 else 1.0
    substring_score = _MIN_WORD_SIMILARITY if query_word in name_word and len(query_word) > 2 else 0.0
    return max(substring_score, _compute_similarity(query_word, name_word, _MIN_WORD_SIMILARITY))


def _compute_similarity(first: str, second: str, minimum: float) -> float:
    """Return difflib's ratio of `first` and `second`, or 0 if it is below `minimum`."""
    matcher = SequenceMatcher(None, first, second)
    ratio = matcher.ratio() if matcher.real_quick_ratio() >= minimum else 0.0
    return ratio if ratio >= minimum else 0.0

"""The fault codes for which a game is rejected, and the reason reported for each."""

from halfmove.runtime.limits import MAX_GAME_BYTES, MAX_NESTING, MAX_PLIES, MAX_TAG_NAME_BYTES, MAX_TAG_VALUE_BYTES

(
    NO_FAULT,
    NOT_A_MOVE,
    ILLEGAL_MOVE,
    AMBIGUOUS_MOVE,
    OTHER_VARIANT,
    BAD_FEN,
    BROKEN_TAG,
    CUT_OFF,
    UNCLOSED_COMMENT,
    UNCLOSED_SIDE_LINE,
    NO_BEGINNING,
    TEXT_AFTER_RESULT,
    TOO_MANY_BYTES,
    TOO_MANY_PLIES,
    TOO_DEEP,
    LONG_TAG_NAME,
    LONG_TAG_VALUE,
    UNKNOWN_RESULT,
) = range(18)

REASONS = {
    NOT_A_MOVE: "text that is not a move",
    ILLEGAL_MOVE: "illegal move",
    AMBIGUOUS_MOVE: "ambiguous move",
    OTHER_VARIANT: "unsupported variant",
    BAD_FEN: "impossible starting position",
    BROKEN_TAG: "broken tag",
    LONG_TAG_NAME: f"tag name over {MAX_TAG_NAME_BYTES} bytes",
    LONG_TAG_VALUE: f"tag value over {MAX_TAG_VALUE_BYTES >> 10} KiB",
    UNKNOWN_RESULT: "result that names no winner and no draw",
    CUT_OFF: "cut off by the end of the data",
    UNCLOSED_COMMENT: "unclosed comment",
    UNCLOSED_SIDE_LINE: "unclosed side line",
    NO_BEGINNING: "moves without a beginning",
    TEXT_AFTER_RESULT: "text after the result",
    TOO_MANY_BYTES: f"game over {MAX_GAME_BYTES >> 20} MiB",
    TOO_MANY_PLIES: f"game over {MAX_PLIES:,} plies",
    TOO_DEEP: f"side lines nested over {MAX_NESTING:,} deep",
}

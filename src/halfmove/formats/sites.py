"""The URL formats and game statuses of Lichess and chess.com, as in their JSON and derived tables."""

import polars as pl

from halfmove.formats.schema import SIMULATED_SITE

CHESS_COM = "Chess.com"
LICHESS_GAME = r"^(?:https?://)?lichess\.org/(?:game/)?([A-Za-z0-9]{8})(?:[A-Za-z0-9]{4})?(?:/white|/black)?$"
LICHESS_SITE = "https://lichess.org/"
LICHESS_DRAWS = ["draw", "stalemate", "insufficientMaterialClaim"]
LICHESS_DRAWS_IF_NO_WINNER = [*LICHESS_DRAWS, "outoftime", "timeout", "variantEnd"]
_STATUSES = {
    "Normal": "mate resign stalemate draw insufficientMaterialClaim variantEnd",
    "Time forfeit": "outoftime timeout",
    "Abandoned": "aborted noStart",
    "Unterminated": "created started",
    "Rules infraction": "cheat",
    "Unknown": "unknownFinish",
}
LICHESS_TERMINATIONS = {status: name for name, statuses in _STATUSES.items() for status in statuses.split()}

CHESS_COM_DRAWS = ["agreed", "repetition", "stalemate", "insufficient", "50move", "timevsinsufficient"]
CHESS_COM_LOSSES = ["checkmated", "resigned", "timeout", "lose", "abandoned", "kingofthehill", "threecheck"]
CHESS_COM_STANDARD_RULES = ["chess", "oddschess"]


def fill_game_id() -> pl.Expr:
    """Return `game_id`, with a null replaced by the id in a Lichess `site`.

    Stores and exports that were written before `/game/ID` was recognized have such nulls.
    """
    return pl.col("game_id").fill_null(pl.when(pl.col("game_id").is_null()).then("site").str.extract(LICHESS_GAME))


def has_lichess_conventions() -> pl.Expr:
    """Return an expression for whether a game's ratings and clocks work as on Lichess.

    Those of a simulated game do, and those of a study or broadcast do not.
    """
    site = pl.col("site").fill_null("")
    is_lichess_game = site.str.contains("lichess.org", literal=True) & ~site.str.contains_any(
        ["/study/", "/broadcast/"]
    )
    return is_lichess_game | site.str.starts_with(SIMULATED_SITE)

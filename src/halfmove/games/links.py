"""URLs of games on Lichess and chess.com."""

import polars as pl

from halfmove.formats.sites import CHESS_COM


def build_game_url() -> pl.Expr:
    """Return an expression for a game's URL from `site` and `game_id`, null unless the id has the site's format."""
    site = pl.col("site")
    game_id = pl.col("game_id")
    on_lichess = site.str.contains(r"^(https?://)?lichess\.org(/|$)") & game_id.str.contains(r"^[A-Za-z0-9]{8}$")
    on_chess_com = (site == CHESS_COM) & game_id.str.contains(r"^(live|daily)/[0-9]{1,20}$")
    lichess_url = "https://lichess.org/" + game_id
    chess_com_url = "https://www.chess.com/game/" + game_id
    return pl.when(on_lichess).then(lichess_url).when(on_chess_com).then(chess_com_url)

"""The history from the players' viewpoint, with a row for each player and game."""

from collections.abc import Sequence

import polars as pl

from halfmove.formats.schema import SIDES


def scan_player_games(
    history: pl.DataFrame, *columns: str, players: Sequence[int] | pl.Series | None = None, where: pl.Expr | bool = True
) -> pl.LazyFrame:
    """Return a row for each side of each game, in history order with White first.

    Args:
        history: The history of games.
        *columns: Any of `order` (the game's index in `history`), `colour` (0 for White), `is_white`; the ids `player`,
            `opponent` and `account` (null for an unnamed side); the player's `outcome` (0 win, 1 draw, 2 loss) and
            `score` (1, 0.5, 0); `X` and `opponent_X` for any pair `white_X` and `black_X`, such as `rating`; and any
            other column of `history`, unchanged.
        players: The ids whose sides are returned. None means all.
        where: A filter on the games.
    """
    games = history.lazy().with_row_index("_order").filter(where)
    sides = []
    for colour, side in enumerate(SIDES):
        side_games = games if players is None else games.filter(pl.col(side).is_in(_to_id_list(players)))
        expressions = {name: _get_side_column(history, name, colour) for name in columns}
        sides.append(side_games.select("_order", **expressions))
    return pl.concat(sides).sort("_order", maintain_order=True).drop("_order")


def get_account_id(history: pl.DataFrame, side: str) -> pl.Expr:
    """Return an expression for the account of `side` in `history`: the player's id, unless they have several."""
    if f"{side}_account" not in history:
        return pl.col(side)
    return pl.when(pl.col(side).is_not_null()).then(pl.coalesce(f"{side}_account", side))


def _to_id_list(players: Sequence[int] | pl.Series) -> pl.Series:
    """Return `players` as a single list value, for `is_in`."""
    return pl.Series(players, dtype=pl.UInt32).implode()


def _get_side_column(history: pl.DataFrame, name: str, colour: int) -> pl.Expr:
    """Return the expression for column `name` of `history` from the viewpoint of `colour`."""
    side = SIDES[colour]
    opponent_side = SIDES[1 - colour]
    outcome = 2 - pl.col("outcome") if colour else pl.col("outcome")
    derived = {
        "order": pl.col("_order"),
        "colour": pl.lit(colour, pl.Int8),
        "is_white": pl.lit(not colour),
        "player": pl.col(side),
        "opponent": pl.col(opponent_side),
        "account": get_account_id(history, side),
        "outcome": outcome,
        "score": 1 - outcome / 2,
    }
    if name in derived:
        return derived[name]
    side_column = name.replace("opponent", opponent_side, 1) if name.startswith("opponent_") else f"{side}_{name}"
    return pl.col(side_column if side_column in history else name)

"""Resolution of the players that a selection names."""

import logging

from halfmove.games.activity import find_owner
from halfmove.games.collection import Games
from halfmove.games.unfinished import check_finished
from halfmove.runtime.errors import HalfmoveError

_log = logging.getLogger("halfmove")


def check_selected_players(games: Games) -> Games:
    """Return `games`, after a warning for each selected player who is unknown.

    Raises:
        HalfmoveError: Every selected player is unknown.
    """
    unknown_names = [name for name in games.selection.players if games.identities.find_player(name) is None]
    if unknown_names:
        for store in games.inputs.stores:
            check_finished(store)  # the player may be among the games still to come
        if len(unknown_names) == len(games.selection.players):
            games.get_player_id(unknown_names[0])
    for name in unknown_names:
        _log.warning(games.identities.describe_unknown_name(name, games.label))
    return games


def get_single_player(games: Games) -> int:
    """Return the id of the only selected player of `games` or, with none selected, of the owner of the export."""
    selected_ids = set(map(games.get_player_id, games.selection.players))
    if len(selected_ids) > 1:
        raise HalfmoveError("This is about one player. Give `player` once, or join the names with `same_person`.")
    if selected_ids:
        return selected_ids.pop()
    owner = find_owner(games.history)
    if owner is None:
        raise HalfmoveError(f"It is not clear whose games {games.label} holds. Choose with `player`.")
    return owner

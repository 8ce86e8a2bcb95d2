"""Resolution of a name, an account or exports to one player's record."""

import os
from dataclasses import replace
from typing import Unpack

from halfmove.games.activity import count_games_by_player, find_owner
from halfmove.games.collection import Games
from halfmove.games.frames import is_frame
from halfmove.games.ingest.inputs import list_sources
from halfmove.games.loading import open_games
from halfmove.games.selected_players import get_single_player
from halfmove.personal.record import PlayerRecord
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Source, StrPath
from halfmove.sources.names import is_source, parse_account_name


def open_record(name: Source, games: Source | None, **options: Unpack[Options]) -> PlayerRecord:
    """Open the record of `name`, reading the games with `options`.

    `name` is a player in `games`, or else an account, export or frame, whose owner is selected.
    """
    if games is not None and isinstance(name, str) and not is_source(name) and name != "-":
        dataset = open_games(games, **options)
        if dataset.identities.find_player(name) is not None or not os.path.lexists(expand_path(name)):
            return _validate_record(PlayerRecord(dataset, dataset.get_player_id(name)))
    if is_frame(name):
        if games is not None:
            raise HalfmoveError("With a frame of games, give the player's name first: player(NAME, frame).")
        return _open_owner_record(open_games(name, **options))
    sources: list[StrPath] = [*list_sources(name), *([] if games is None else list_sources(games))]
    if isinstance(name, str) and not (name == "-" or is_source(name) or os.path.lexists(expand_path(name))):
        raise HalfmoveError(
            f"There is no file {name!r}. For a player of that name, add their games, or write lichess:@NAME or "
            "chesscom:@NAME."
        )
    dataset = open_games(sources, **options)
    names = _find_owner_names(sources, dataset)
    if len(names) > 1:
        same_person = (*dataset.selection.same_person, tuple(names))
        dataset = replace(dataset, selection=replace(dataset.selection, same_person=same_person))
    return (
        _validate_record(PlayerRecord(dataset, dataset.get_player_id(names[0])))
        if names
        else _open_owner_record(dataset)
    )


def _find_owner_names(sources: list[StrPath], games: Games) -> list[str]:
    """Return the owner's name for each account or export in `sources`, which were opened as `games`.

    If an export has no owner, only account names are returned. With one source, or if the selection names a player, at
    most the first account name is returned.
    """
    accounts = [parse_account_name(str(source)) for source in sources]
    if len(sources) == 1 or games.selection.players:
        return list(filter(None, accounts))[:1]
    names = []
    for account, store in zip(accounts, games.inputs.stores, strict=True):
        store_games = open_games(store.directory, keep_duplicates=True)
        owner = find_owner(store_games.history)
        names.append(account or (None if owner is None else str(store_games.players[owner])))
    known_names = list(filter(None, names if all(names) else accounts))
    return list({games.get_player_id(name): name for name in known_names}.values())


def _open_owner_record(games: Games) -> PlayerRecord:
    """Return the record of the one selected player in `games`, or else of the owner of the export."""
    if len(set(map(games.get_player_id, games.selection.players))) == 1:
        return _validate_record(PlayerRecord(games, get_single_player(games)))
    owner = find_owner(games.history)
    if owner is None:
        top_players = (
            count_games_by_player(games.history).sort("games", "player", descending=[True, False])["player"].head(3)
        )
        suggestion = f" The most active: {', '.join(games.players.gather(top_players))}." if len(top_players) else ""
        raise HalfmoveError(f"It is not clear whose games {games.label} holds. Put a player's name first.{suggestion}")
    return _validate_record(PlayerRecord(games, owner))


def _validate_record(record: PlayerRecord) -> PlayerRecord:
    """Return `record`, or raise HalfmoveError if it has no played game or no selected game."""
    if record.played_games.is_empty():
        raise HalfmoveError(f"{record.name} has only byes or forfeits here. Give games that were played.")
    if record.selected_games.is_empty():
        raise HalfmoveError(f"No game of {record.name} is selected. Widen the selection.")
    return record

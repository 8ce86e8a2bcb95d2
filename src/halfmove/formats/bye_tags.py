"""A report's byes in an exported file. A bye is no game, so it is written as a tag on one of its player's games.

`[WhiteByes "2:half:0.5:2024-03-12 5:allocated:1:"]` lists the round, kind, points and date of each. Reading such a
game restores the rows, so the standings survive an export in any format.
"""

import datetime
import re
from contextlib import suppress
from typing import Any

import polars as pl

from halfmove.formats.records import UNPLAYED
from halfmove.formats.schema import GAME, RESULTS, SIDES

type _Game = dict[str, Any]

_OUTCOMES = {"allocated": ("1", "+/-"), "full": ("1", "+/-"), "half": ("0.5", RESULTS[1]), "zero": ("0", "-/-")}
_BYE = re.compile(rf"(\d{{1,4}}):({'|'.join(_OUTCOMES)}):(-?[\d.]{{1,16}}):(\d{{4}}-\d\d-\d\d)?")
_PLAYER_TAGS = ("FideId", "StartNumber", "Adjustment", "Team", "TeamAdjustment", "TeamBoardAdjustment")
_EVENT_COLUMNS = ("event", "site", "base_seconds", "increment_seconds", "speed", "tournament", "variant")
_BYES_TAGS = ("WhiteByes", "BlackByes")
_MAX_BYES_PER_TAG = 200


def encode_byes_as_tags(games: pl.DataFrame) -> pl.DataFrame:
    """Return `games` with each bye moved into a tag of a game. A bye that no game's tag could restore stays a row."""
    if not _has_any_tag(games, "Bye").any():
        return games
    rows = games.with_row_index("index").filter(_has_any_tag(games, "EventPoints", "Bye")).to_dicts()
    carriers: dict[tuple[Any, ...], tuple[_Game, str]] = {}
    for game in rows:
        for side in SIDES if game["black"] else ():
            carriers.setdefault(_get_player_key(game, side), (game, side))
    folded_indices = []
    byes_by_carrier: dict[tuple[int, str], list[str]] = {}
    for bye in rows:
        tags = _get_tags(bye)
        if "Bye" not in tags or _get_player_key(bye, "white") not in carriers:
            continue
        game, side = carriers[_get_player_key(bye, "white")]
        text = f"{bye['round']}:{tags['Bye']}:{tags.get('WhitePoints')}:{bye['date'] or ''}"
        restored = _restore_bye(game, side, text)
        if (
            restored
            and _get_tags(restored) == tags
            and all(restored[name] == bye[name] for name in restored.keys() - {"tags"})
        ):
            texts = byes_by_carrier.setdefault((game["index"], side), [])
            if len(texts) < _MAX_BYES_PER_TAG:
                texts.append(text)
                folded_indices.append(bye["index"])
    extra_tags: list[list[dict[str, str]]] = [[] for _ in range(len(games))]
    for (index, side), texts in byes_by_carrier.items():
        extra_tags[index].append({"name": f"{side.title()}Byes", "value": " ".join(texts)})
    games = games.with_columns(pl.col("tags").list.concat(pl.Series(extra_tags, dtype=GAME["tags"])))
    return games.filter(~pl.int_range(pl.len()).is_in(folded_indices))


def decode_bye_tags(games: pl.DataFrame) -> pl.DataFrame:
    """Return `games`, in schema.GAME, followed by a row for each bye that is encoded in a tag."""
    has_byes = _has_any_tag(games, *_BYES_TAGS)
    if not has_byes.any():
        return games
    byes = []
    restored_tags = []
    for game in games.filter(has_byes).to_dicts():
        for side, name in zip(SIDES, _BYES_TAGS, strict=True):
            value = _get_tags(game).get(name, "")
            restored = [_restore_bye(game, side, text) for text in value.split()[: _MAX_BYES_PER_TAG + 1]]
            if 0 < len(restored) <= _MAX_BYES_PER_TAG and all(restored):  # any other value stays an ordinary tag
                byes += restored
                restored_tags.append(f"{name} {value}")
    pair = pl.element().struct["name"] + " " + pl.element().struct["value"]
    games = games.with_columns(pl.col("tags").list.filter(~pair.is_in(restored_tags)))
    return pl.concat([games, pl.DataFrame(byes, GAME)], how="diagonal")


def _has_any_tag(games: pl.DataFrame, *names: str) -> pl.Series:
    """Return, for each of `games`, whether it has a tag with one of `names`."""
    tags = games["tags"]
    if not tags.explode(empty_as_null=False, keep_nulls=False).struct.field("name").is_in(names).any():
        return pl.repeat(False, len(games), eager=True)
    return tags.list.eval(pl.element().struct["name"].is_in(names)).list.any().fill_null(False)


def _get_tags(game: _Game) -> dict[str, str]:
    """Return the tags of `game` by name."""
    return {tag["name"]: tag["value"] for tag in game["tags"]}


def _get_player_key(game: _Game, side: str) -> tuple[Any, ...]:
    """Return what identifies the player of `side` within the event of `game`."""
    return game["event"], game["site"], game[side], game[f"{side}_elo"]


def _restore_bye(game: _Game, side: str, text: str) -> _Game | None:
    """Return the row of the bye `text` of the player of `side` in `game`, or None if `text` is malformed."""
    match = _BYE.fullmatch(text)
    if match:
        round_number, kind, points, day = match.groups()
        score, result = _OUTCOMES[kind]
        game_tags = _get_tags(game)
        tags = {name: value for name, value in game_tags.items() if name.startswith(("Event", "Time", "Date"))}
        tags |= {
            f"White{name}": game_tags[side.title() + name] for name in _PLAYER_TAGS if side.title() + name in game_tags
        }
        tags |= {"Bye": kind, "WhiteScore": score, "WhitePoints": points}
        tags |= {} if result in RESULTS else {"Result": result}
        bye = dict.fromkeys(GAME) | {name: game[name] for name in _EVENT_COLUMNS}
        bye |= {f"white{suffix}": game[side + suffix] for suffix in ("", "_elo", "_title")}
        bye |= {"round": round_number, "termination": UNPLAYED, "result": result if result in RESULTS else None}
        bye |= {"moves": game["moves"] and [], "tags": [{"name": name, "value": value} for name, value in tags.items()]}
        with suppress(ValueError):
            return bye | {"date": day and datetime.date.fromisoformat(day), "plies": game["plies"] and 0}
    return None

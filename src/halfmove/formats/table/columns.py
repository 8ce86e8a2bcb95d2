"""Mapping of a table's column names to roles, such as `white` or `result`."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from halfmove.formats.schema import GAME
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import escape_control_characters

SIDE_WORDS = {
    "white": "white w weiss blancs blanc blancas blanco brancas bianco wit biale vit hvit белые",
    "black": "black b schwarz noirs noir negras negro pretas nero zwart czarne svart черные",
}
_PERSPECTIVE_WORDS = {  # in a table whose rows are one player's view of a game
    "player": "player my me user spieler joueur jugador jogador giocatore speler игрок _",
    "opponent": "opponent opp gegner adversaire oponente rival adversario avversario tegenstander соперник",
}
# Each of these goes before or after a side's word. Here and below, the earlier name wins.
_SIDE_ATTRIBUTE_WORDS = {
    "": "_ player name playername username user userid id spieler joueur jugador",
    "_elo": "elo rating rtg rtng grade dwz wertung classement рейтинг",
    "_title": "title usertitle titel titre titulo",
    "_rating_diff": "ratingdiff ratingchange elodiff",
    "_score": "score result points pts punkte puntos outcome",
    "_fide_id": "fideid",
    "_berserk": "berserk",
    "_provisional": "provisional",
    "_ai_level": "ailevel",
}
_ROLE_WORDS = {
    "result": "result results res gameresult outcome ergebnis erg resultat resultado risultato uitslag wynik результат"
    " score",
    "winner": "winner wonby sieger gewinner vainqueur gagnant ganador vencedor vincitore winnaar победитель",
    "colour": "colour color side mycolour mycolor playercolour playercolor usercolor playedas farbe couleur colore cor"
    " kleur цвет",
    "date": "date gamedate dateplayed playedon played datum fecha data dato дата datetime day startdate",
    "utc_date": "utcdate",
    "utc_time": "utctime",
    "started_at": "startedat createdat timestamp playedat",
    "ended_at": "endedat lastmoveat finishedat",
    "time": "starttime time start when gametime zeit uhrzeit heure hora ora tijd время",
    "end_date": "enddate",
    "end_time": "endtime end",
    "event": "event eventname tournament tournamentname competition turnier tournoi torneo torneio toernooi турнир",
    "site": "site venue location ort lieu lugar platform",
    "round": "round rd rnd roundno roundnumber runde ronde ronda rodada runda turno тур",
    "game_id": "gameid id",
    "link": "link url gameurl",
    "time_control": "timecontrol tc bedenkzeit cadence",
    "minutes": "incrementcode minutes timecontrolminutes timecontrolmin",
    "base_seconds": "clockinitial baseseconds",
    "increment_seconds": "clockincrement incrementseconds increment",
    "speed": "timeclass speed perf",
    "rated": "rated",
    "status": "status",
    "rules": "rules",
    "termination": "termination victorystatus",
    "eco": "eco openingeco ecocode",
    "opening": "opening openingname eroffnung ouverture apertura",
    "variant": "variant",
    "fen": "fen",
    "initial_fen": "initialfen initialsetup startfen startingfen",
    "final_fen": "finalfen lastfen currentposition",
    "tournament_id": "arenatourid swisstourid",
    "clocks": "clocks",
    "analysis": "analysis",
    "moves": "pgn movetext san an moves zuge coups jugadas",
}
_MAX_LISTED_COLUMNS = 40


def normalize_name(name: str) -> str:
    """Return `name` without case, accents, spacing or punctuation."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", name.casefold().replace("'s ", " "))))


def _build_names_by_role() -> dict[str, list[str]]:
    """Return the normalised column names that each role recognises, in order of precedence."""
    names = {
        side + suffix: [
            normalize_name(name)
            for part in parts.split()
            for word in words.split()
            for name in (word + part, part + word)
            if len(normalize_name(name)) > 2 and name not in ("bid", "wid", "idb", "idw", "_id", "id_")
        ]
        for side, words in (SIDE_WORDS | _PERSPECTIVE_WORDS).items()
        for suffix, parts in _SIDE_ATTRIBUTE_WORDS.items()
    }
    return names | {role: list(map(normalize_name, words.split())) for role, words in _ROLE_WORDS.items()}


_NAMES_BY_ROLE = _build_names_by_role()
_LISTED_ROLES = [role for role in _NAMES_BY_ROLE if not role.endswith(("_berserk", "_provisional", "_ai_level"))]
_ROLE_BY_NAME = {name: (rank, role) for role, names in _NAMES_BY_ROLE.items() for rank, name in enumerate(names)}


def detect_roles(names: Sequence[str], mapping: Mapping[str, str]) -> dict[str, int]:
    """Return the index in `names` of the column for each recognised role.

    `mapping` gives column names by role, and takes precedence. An entry that does not match is ignored.
    """
    keys = [re.sub("^players(?=white|black)", "", normalize_name(name)) for name in names]  # as in players.white.rating
    roles: dict[str, int] = {}
    for role_name, column_name in mapping.items():
        role = _get_role(role_name)
        if role and (index := _find_column_index(column_name, names)) is not None:
            roles[role] = index
    for (_, role), index in sorted(
        (_ROLE_BY_NAME[key], index) for index, key in enumerate(keys) if key in _ROLE_BY_NAME
    ):
        if index not in roles.values():
            roles.setdefault(role, index)
    if "result" in roles and not roles.keys() & {*SIDE_WORDS, "opponent"} and keys.count("name") == 2:
        roles |= zip(SIDE_WORDS, (index for index, key in enumerate(keys) if key == "name"), strict=True)
    has_both_sides = roles.keys() >= SIDE_WORDS.keys()
    ignored_roles = list(SIDE_WORDS if "opponent" in roles and not has_both_sides else _PERSPECTIVE_WORDS)
    if "status" not in roles:  # these lists are Lichess's, whose games have a status
        ignored_roles = [*ignored_roles, "clocks", "analysis"]
    roles = {role: index for role, index in roles.items() if role.partition("_")[0] not in ignored_roles}
    if has_both_sides:
        _add_paired_columns(keys, roles)
        _add_unnamed_titles(keys, roles)
    return roles


def require_roles(names: Sequence[str], mapping: Mapping[str, str], source: str) -> dict[str, int]:
    """Return the column index in `names` for each role, as `detect_roles` does with `mapping`.

    Raises:
        HalfmoveError: An entry of `mapping` does not match, or the file `source` lacks players or results.
    """
    display_names = [name[:60] for name in names if name]
    column_list = ", ".join(display_names[:_MAX_LISTED_COLUMNS]) + (
        ", ..." if len(display_names) > _MAX_LISTED_COLUMNS else ""
    )

    def create_error(cause: str, remedy: str) -> HalfmoveError:
        return HalfmoveError(escape_control_characters(f"{source} {cause}. Its columns are {column_list}. {remedy}."))

    for role_name, column_name in mapping.items():
        if not _get_role(role_name):
            remedy = f"Pass `columns` FIELD={column_name}, where FIELD is one of {', '.join(_LISTED_ROLES)}"
            raise create_error(
                f"cannot be read with `columns` {role_name}={column_name}, as there is no field {role_name!r}", remedy
            )
        if _find_column_index(column_name, names) is None:
            raise create_error(f"has no column {column_name!r}", f"Name one of them, as in `columns` {role_name}=NAME")
    roles = detect_roles(names, mapping)
    absent_roles = find_missing_roles(roles)
    if absent_roles:
        options = " and ".join(f"`columns` {role}=NAME" for role in absent_roles)
        raise create_error(f"has no column for {' or '.join(absent_roles)}", f"Map them with {options}")
    return roles


def find_missing_roles(roles: Mapping[str, int]) -> list[str]:
    """Return the roles that a table needs for players and results, and that `roles` lacks."""
    is_player_view = "opponent" in roles or ("colour" in roles and not roles.keys() & SIDE_WORDS)
    has_result = any(role in ("result", "winner", "moves") or role.endswith("_score") for role in roles)
    return [role for role in (("opponent", "colour") if is_player_view else SIDE_WORDS) if role not in roles] + (
        [] if has_result else ["result"]
    )


def is_export(names: Sequence[str]) -> bool:
    """Return whether the column `names` are exactly those of halfmove's CSV export."""
    return sorted(filter(None, map(normalize_name, names))) == sorted(map(normalize_name, GAME.names()))


def make_tag_name(name: str, index: int) -> str:
    """Return an ASCII tag name for the column `name` at `index`: `opening_ply` gives OpeningPly."""
    ascii_name = unicodedata.normalize("NFKD", name.replace("ß", "ss")).encode("ascii", "ignore").decode()
    tag = "".join(word.capitalize() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", ascii_name))[:100]
    return tag if tag[:1].isalpha() else f"Column{tag or index + 1}"


def _get_role(role_name: str) -> str | None:
    """Return the role that `role_name` or one of its synonyms denotes, or None."""
    return _ROLE_BY_NAME[normalize_name(role_name)][1] if normalize_name(role_name) in _ROLE_BY_NAME else None


def _find_column_index(column_name: str, names: Sequence[str]) -> int | None:
    """Return the index of `column_name` in `names`, preferring an exact match, or None."""
    normalized_matches = [
        index for index, name in enumerate(names) if normalize_name(name) == normalize_name(column_name) != ""
    ]
    return names.index(column_name) if column_name in names else normalized_matches[0] if normalized_matches else None


def _add_unnamed_titles(keys: list[str], roles: dict[str, int]) -> None:
    """Add to `roles` the unnamed column of `keys` before each player, Chess-Results' title column."""
    columns = {f"{side}_title": roles[side] - 1 for side in SIDE_WORDS}
    if keys[0] in ("bo", "br") and all(index > 0 and not keys[index] for index in columns.values()):
        roles.update(columns | roles)


def _add_paired_columns(keys: list[str], roles: dict[str, int]) -> None:
    """Add to `roles` each two identical `keys`, in player order, as in `White, Rating, Black, Rating`."""
    sides = sorted(SIDE_WORDS, key=roles.__getitem__)
    words_by_suffix = {suffix: _SIDE_ATTRIBUTE_WORDS[suffix] for suffix in ("_elo", "_title", "_fide_id")} | {
        "_score": "score result"
    }
    for suffix, words in words_by_suffix.items():
        for word in words.split():
            indices = [index for index, key in enumerate(keys) if key == normalize_name(word)]
            if len(indices) == 2 and not any(side + suffix in roles for side in sides):
                if roles.get("result") in indices:
                    del roles["result"]
                roles.update({side + suffix: index for side, index in zip(sides, indices, strict=True)})

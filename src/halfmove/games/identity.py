"""Player identity: all comparison of players' names happens here.

A person is a FIDE id or, without one, a name that ignores case, accents and punctuation. Punctuation is significant in
the name of an online account: a_b, a-b and ab are three accounts.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from halfmove.formats.schema import SIDES, SIMULATED_SITE
from halfmove.formats.sites import CHESS_COM
from halfmove.games.duplicates import hash_texts
from halfmove.games.name_search import search_names
from halfmove.games.tags import get_tag_value
from halfmove.runtime.errors import HalfmoveError

_SERVER_SUFFIXES = ("", " (Lichess)", " (chess.com)")  # each as it is shown after an account's name
_OFFLINE, _LICHESS, _CHESSCOM = range(len(_SERVER_SUFFIXES))
_BATCH_GAME_COUNT = 16_000_000
_ACCOUNT_NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_-]*$"
_BYE_NAMES = ["bye", "spielfrei"]
_ANONYMOUS_NAMES = ["", "nn", "n n", "anonymous"]
_NO_ID_SUFFIX = " (no FIDE id)"
_ID_PREFIX = "\x00"  # before a FIDE id, where it stands in for a name
# Letters that Unicode does not decompose into a base and an accent, and apostrophes, which are deleted.
_CHARACTER_REPLACEMENTS = dict(zip("øłđðħıςё", "olddhiσе", strict=True)) | {"ß": "ss", "æ": "ae", "œ": "oe", "þ": "th"}
_CHARACTER_REPLACEMENTS |= dict.fromkeys("'’ʼ`´", "")
_SAMPLE_BUCKET_COUNT = 1_000_000


@dataclass(frozen=True)
class Identities:
    """The people in some games. A player's id is their index in `names`."""

    names: pl.Series  # sorted and distinct: each person's commonest spelling
    spellings: pl.DataFrame  # as `count_spellings`, with `key`, `label`, `person` and `player`, who may be null
    tags: Collection[str]

    def get_label(self, side: str) -> pl.Expr:
        """Return an expression for what identifies the player of `side` in a game: the FIDE id, or else the name."""
        if not self.spellings["fide_id"].count():
            return pl.col(side)
        return pl.coalesce(_ID_PREFIX + _extract_fide_id(side, self.tags), side)

    def get_player_id(self, side: str) -> pl.Expr:
        """Return an expression for the id of the player of `side`, null if unknown."""
        return pl.lit(self.labels["player"]).gather(self._get_label_index(side)).alias(side)

    def get_account_id(self, side: str) -> pl.Expr | None:
        """Return an expression for the account id of `side`, or None if every player has a single account.

        Each account has its own ratings. A player's most active account has the player's id, and the other accounts are
        numbered after all players.
        """
        if self._accounts is None:
            return None
        index = self._accounts["label"].cast(self._label_dtype).to_physical().cast(pl.UInt32)
        ids = pl.repeat(None, len(self.labels) * len(_SERVER_SUFFIXES), dtype=pl.UInt32, eager=True)
        ids = ids.scatter(index * len(_SERVER_SUFFIXES) + self._accounts["server"], self._accounts["account"])
        return (
            pl.lit(ids)
            .gather(self._get_label_index(side) * len(_SERVER_SUFFIXES) + _detect_server())
            .alias(f"{side}_account")
        )

    def get_account_names(self, player: int) -> dict[int, str]:
        """Return the display name of each account of `player`, by account id."""
        if self._accounts is None:
            return {player: self.names[player]}
        player_accounts = self._accounts.filter(player=player).unique("account", keep="first", maintain_order=True)
        return {
            account["account"]: account["name"] + _SERVER_SUFFIXES[account["server"]]
            for account in player_accounts.iter_rows(named=True)
        }

    def get_fide_ids(self, players: Sequence[int]) -> dict[str, str]:
        """Return the FIDE id of each of `players` who has one, by name."""
        spellings_with_id = self.spellings.filter(pl.col("player").is_in(players)).drop_nulls("fide_id").sort("player")
        return dict(zip(self.names.gather(spellings_with_id["player"]), spellings_with_id["fide_id"], strict=True))

    def find_known_player(self, name: str, fide_id: str | None) -> int | None:
        """Return the id of the player known from other games as `name` with `fide_id`, or None.

        A namesake with a different FIDE id does not match.
        """
        if fide_id is None:
            return self.find_player(name.removesuffix(_NO_ID_SUFFIX) if self.names.index_of(name) is None else name)
        players = self.spellings.filter(fide_id=fide_id)["player"]
        if len(players):
            return int(players[0])
        return next((player for player in self.find_matches(name) if not self.get_fide_ids([player])), None)

    def has_any_player(self, players: Sequence[int] | pl.Series) -> pl.Expr:
        """Return an expression that is true for a game in which one of `players` plays."""
        labels = self.labels.filter(pl.col("player").is_in(pl.Series(players, dtype=pl.UInt32).implode()))["label"]
        return pl.any_horizontal(self.get_label(side).is_in(labels.implode()) for side in SIDES)

    def sample_players(self, share: float) -> pl.Series:
        """Return the ids of a `share` of the players, chosen by hash so that other games give the same people."""
        persons = self.spellings.select("person", "player").drop_nulls()
        return persons["player"].filter(
            hash_texts(persons["person"]) % _SAMPLE_BUCKET_COUNT / _SAMPLE_BUCKET_COUNT < share
        )

    def is_marked_unplayed(self) -> pl.Expr:
        """Return whether the source marks a row as a bye or a forfeit. `Games.is_unplayed` adds unmarked forfeits."""
        is_forfeit = (
            get_tag_value("Result", self.tags).str.contains(r"^([-+][/:][-+]|0[-:]0)$") & pl.col("result").is_null()
        )
        conditions = [
            pl.col("termination").is_in(["unplayed", "Unplayed", "UNPLAYED"]),
            is_forfeit & (pl.col("plies").fill_null(0) == 0),
        ]
        bye_names = self.spellings.filter(pl.col("key").is_in(_BYE_NAMES))["name"]
        if len(bye_names):
            for side in SIDES:
                is_real_account = (_detect_server() != _OFFLINE) & pl.col(f"{side}_elo").is_not_null()
                conditions.append(pl.col(side).is_in(bye_names.implode()) & ~is_real_account)
        return pl.any_horizontal(conditions).fill_null(False)

    def find_matches(self, name: str) -> list[int]:
        """Return the ids of all players whom `name`, or a FIDE id, matches by the strictest rule that applies."""
        exact_match = self.names.index_of(name)
        if exact_match is not None:
            return [exact_match]
        normalized_name, stated_id = pl.select(
            plain=normalize_name(pl.lit(name)), id=pl.lit(name).str.extract(r"(?:^|\(FIDE )([0-9]+)\)?$")
        ).row(0)
        lookups = [("fide_id", stated_id), ("name", name), ("key", name.strip().lower()), ("key", normalized_name)]
        for column, value in lookups:
            if value and len(players := self.spellings["player"].filter(self.spellings[column] == value).drop_nulls()):
                return players.unique().sort().to_list()
        return []

    def find_player(self, name: str) -> int | None:
        """Return the id of the player with `name`, or None. Raise HalfmoveError if `name` is ambiguous."""
        players = self.find_matches(name)
        if len(players) > 1:
            choices = " or ".join(map(repr, self.names.gather(players[:5])))
            raise HalfmoveError(f"{len(players)} players are called {name!r}. Give the FIDE id, or write {choices}.")
        return players[0] if players else None

    def require_player(self, name: str, source_label: str) -> int:
        """Return the id of the player with `name`, or raise HalfmoveError with similar names from `source_label`."""
        player = self.find_player(name)
        if player is not None:
            return player
        raise HalfmoveError(self.describe_unknown_name(name, source_label))

    def describe_unknown_name(self, name: str, source_label: str) -> str:
        """Return the message for a `name` that no player in `source_label` has, with the most similar names."""
        players = search_names(pl.select(normalize_name(pl.lit(name))).item(), self.spellings)
        suggestions = " or ".join(self.names[player] for player in players)
        advice = f"Did you mean {suggestions}?" if players else "`halfmove info` lists the most active."
        return f"No player in {source_label} is called {name!r}. {advice}"

    def merge_players(self, groups: Sequence[Sequence[str]], source_label: str | None) -> Identities:
        """Return identities in which each of `groups` of names is one person, displayed by its first name.

        An unknown name raises HalfmoveError, unless `source_label` is None because these are only some of the games.
        """
        if not groups:
            return self
        spellings = self.spellings.with_columns(first_named=False)
        person = pl.col("person")
        for group in groups:
            players = [
                player
                for name in group
                for player in ([self.require_player(name, source_label)] if source_label else self.find_matches(name))
            ]
            if not players:
                continue
            is_in_group = person.is_in(spellings.filter(pl.col("player").is_in(players))["person"].implode())
            fide_ids = spellings.filter(is_in_group)["fide_id"].drop_nulls().unique().sort()
            if len(fide_ids) > 1:
                raise HalfmoveError(
                    f"{' and '.join(group)} have different FIDE ids ({', '.join(fide_ids)}), so they are not "
                    "one person. "
                    "Leave one out of `same_person`."
                )
            is_first_player = pl.col("player") == players[0]
            spellings = spellings.with_columns(
                person=pl.when(is_in_group).then(person.filter(is_first_player).first()).otherwise(person),
                first_named=pl.when(is_in_group).then(is_first_player).otherwise("first_named"),
                joined=is_in_group.fill_null(False) | pl.col("joined"),
            )
        return _assign_player_ids(spellings.drop("player"), self.tags)

    @cached_property
    def labels(self) -> pl.DataFrame:
        """Each `label`, and its `player`."""
        return self.spellings.select("label", "player").unique("label", maintain_order=True)

    @cached_property
    def _label_dtype(self) -> pl.Enum:
        """The enum dtype whose categories are the labels."""
        return pl.Enum(self.labels["label"])

    def _get_label_index(self, side: str) -> pl.Expr:
        """Return an expression for the index in `labels` of the player of `side`."""
        return self.get_label(side).cast(self._label_dtype).to_physical().cast(pl.UInt32)

    @cached_property
    def _accounts(self) -> pl.DataFrame | None:
        """The spellings with their `account` id, or None if every player has a single account."""
        if self.spellings["server"].n_unique() < 2 and not self.spellings["joined"].any():
            return None
        is_separate_account = is_account() | (
            pl.col("joined") & pl.col("name").str.contains(_ACCOUNT_NAME_PATTERN) & pl.col("fide_id").is_null()
        )
        player_spellings = self.spellings.drop_nulls("player").sort("games", "label", "server", descending=True)
        player_spellings = player_spellings.with_columns(
            kind=pl.when(is_separate_account).then(pl.format("{} {}", "server", "key")).otherwise(pl.lit(""))
        )
        accounts = (
            player_spellings.group_by("player", "kind")
            .agg(pl.sum("games"))
            .sort("games", "player", "kind", descending=True)
        )
        is_secondary = ~pl.col("player").is_first_distinct()
        if len(accounts) == len(self.names):
            return None
        account = (
            pl.when(is_secondary).then(is_secondary.cum_sum() + len(self.names) - 1).otherwise("player").cast(pl.UInt32)
        )
        ids = accounts.select("player", "kind", account=account)
        return player_spellings.join(ids, on=["player", "kind"], maintain_order="left").with_columns(
            pl.col("name").fill_null("?")
        )


def count_spellings(games: pl.LazyFrame, tags: Collection[str]) -> pl.DataFrame:
    """Return the number of `games` for each `name`, `fide_id` and `server`. `tags` lists the tag names that occur."""
    keys = ("name", "fide_id", "server")
    counts = pl.DataFrame()
    # Count in batches, because a single group-by would hold most of a monthly dump in memory.
    for start in range(0, games.select(pl.len()).collect(engine="streaming").item() + 1, _BATCH_GAME_COUNT):
        batch = games.slice(start, _BATCH_GAME_COUNT)
        sides = pl.concat(
            batch.select(name=side, fide_id=_extract_fide_id(side, tags), server=_detect_server()) for side in SIDES
        )
        batch_counts = sides.group_by(keys).agg(games=pl.len().cast(pl.Int64)).collect(engine="streaming")
        counts = counts.vstack(batch_counts).group_by(keys).sum()
    return counts.filter(pl.any_horizontal(pl.col("name", "fide_id").is_not_null()))


def identify_players(spellings: pl.DataFrame, tags: Collection[str]) -> Identities:
    """Group `spellings`, from `count_spellings`, into players. `tags` lists the tag names that occur."""
    name = pl.col("name")
    key = pl.col("key")
    fide_id = pl.col("fide_id")
    account_names = name.filter(is_account())
    spellings = spellings.with_columns(
        online=name.is_in(account_names.implode()), label=pl.coalesce(_ID_PREFIX + fide_id, name)
    )
    spellings = spellings.with_columns(
        key=pl.coalesce(normalize_name(pl.when(~pl.col("online")).then(name)), name.str.to_lowercase())
    )
    is_anonymous = pl.when("online").then(key == "anonymous").otherwise(key.is_in(_BYE_NAMES + _ANONYMOUS_NAMES))
    if spellings["fide_id"].count():
        # A game without an id goes to the one id that its name has elsewhere. If it has several, we cannot tell which.
        only_id = pl.when(fide_id.drop_nulls().n_unique() == 1).then(fide_id.max())
        fide_id = pl.coalesce(
            fide_id, pl.when(~is_anonymous).then(pl.coalesce(only_id.over("name"), only_id.over("key")))
        )
    person = pl.coalesce(_ID_PREFIX + fide_id, pl.when(~is_anonymous).then(key))
    return _assign_player_ids(
        spellings.with_columns(person=person, first_named=False, joined=False).drop("online"), tags
    )


def is_account() -> pl.Expr:
    """Return whether a row of `count_spellings` is an online account. Broadcasts use real names or FIDE ids."""
    return (
        (pl.col("server") != _OFFLINE)
        & pl.col("name").str.contains(_ACCOUNT_NAME_PATTERN)
        & pl.col("fide_id").is_null()
    )


def normalize_name(names: pl.Expr) -> pl.Expr:
    """Return `names` in lower case, without accents or punctuation, and with one space between words.

    Marks are retained in scripts where they make a different letter, as in й or ば.
    """
    letters = (
        names.str.to_lowercase().str.normalize("NFC").str.replace_many(_CHARACTER_REPLACEMENTS).str.normalize("NFKD")
    )
    unaccented = letters.str.replace_all(r"([\p{Latin}\p{Greek}])\p{M}+", "${1}")
    return unaccented.str.replace_all(r"[\p{P}\s]+", " ").str.strip_chars()


def _assign_player_ids(spellings: pl.DataFrame, tags: Collection[str]) -> Identities:
    """Return the identities for `spellings` and `tags`, with an id and a display name for each `person`.

    Namesakes get their FIDE id as a suffix, so that every display name resolves to its own player.
    """
    name = pl.col("name")
    fide_id = pl.col("fide_id")
    identified = spellings.drop_nulls("person")
    has_one_spelling = identified["person"].is_unique()
    sort_keys = (
        "first_named",
        ~pl.col("key").is_in(_ANONYMOUS_NAMES).fill_null(True),
        "games",
        name.str.len_bytes(),
        name,
    )
    ranked_spellings = (
        identified.filter(~has_one_spelling).sort(sort_keys, descending=True).with_columns(fide_id.max().over("person"))
    )
    persons = pl.concat([identified.filter(has_one_spelling), ranked_spellings.unique("person", keep="first")])
    if identified["fide_id"].count():
        shared_keys = identified.filter(pl.col("person").n_unique().over("key") > 1)["key"]
        disambiguated_name = name.fill_null("?") + pl.coalesce(" (FIDE " + fide_id + ")", pl.lit(_NO_ID_SUFFIX))
        persons = persons.with_columns(
            name=pl.when(pl.col("key").is_in(shared_keys.implode()) | name.is_null())
            .then(disambiguated_name)
            .otherwise(name)
        )
    persons = persons.select("name", "person").sort("name").with_row_index("player")
    spellings = spellings.join(persons.drop("name"), on="person", how="left")
    return Identities(persons["name"], spellings, tags)


def _extract_fide_id(side: str, tags: Collection[str]) -> pl.Expr:
    """Return the FIDE id of `side` from `tags`. It is null for 0 and -1, which some programs write for none."""
    return get_tag_value(f"{side}FideId", tags).str.extract(r"^\s*0*([1-9][0-9]*)\s*$")


def _detect_server() -> pl.Expr:
    """Return an expression for a game's server, as an index into _SERVER_SUFFIXES."""
    site = pl.col("site")
    is_lichess = site.str.contains("lichess.org", literal=True) | site.str.starts_with(SIMULATED_SITE)
    is_chesscom = (site == CHESS_COM) | site.str.contains("chess.com/", literal=True)
    return pl.when(is_lichess).then(_LICHESS).when(is_chesscom).then(_CHESSCOM).otherwise(_OFFLINE).cast(pl.UInt8)

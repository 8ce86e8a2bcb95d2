"""How an ingest reads its files, and which games it keeps."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from functools import cache

import polars as pl

from halfmove.formats.batches import ReadOptions
from halfmove.games.identity import Identities, count_spellings, identify_players, is_account
from halfmove.games.ingest.files import InputFile
from halfmove.games.selection import SELECT_ALL, Selection
from halfmove.games.tags import collect_tag_names


@dataclass(frozen=True)
class IngestPlan:
    """The read options, selection and game limit of an ingest."""

    read_options: ReadOptions
    selection: Selection = SELECT_ALL
    limit: int | None = None
    fide_names: pl.DataFrame | None = field(default=None, compare=False)  # see `add_fide_names`

    def select_games(self, games: pl.DataFrame) -> pl.DataFrame:
        """Return the rows of the batch `games` that pass the selection."""

        @cache
        def get_identities() -> Identities:
            tags = collect_tag_names(games.lazy())
            spellings = [count_spellings(games.lazy(), tags), *([] if self.fide_names is None else [self.fide_names])]
            return identify_players(pl.concat(spellings), tags).merge_players(self.selection.same_person, None)

        return games if self.selection == SELECT_ALL else games.filter(self.selection.build_filter(get_identities))

    def compute_signature(self) -> str:
        """Return the non-default options as JSON. The same file with another signature is a separate source."""
        options = asdict(self.read_options) | asdict(self.selection) | {"limit": self.limit}
        defaults = asdict(ReadOptions()) | asdict(SELECT_ALL) | {"limit": None}
        return json.dumps({name: value for name, value in options.items() if value != defaults[name]}, default=str)


def describe_unknown_players(plan: IngestPlan, inputs: Iterable[InputFile], source_label: str) -> list[str]:
    """Return a message with suggestions for each player that `plan` selects and the headers of `inputs` lack.

    `source_label` names the inputs in the messages.
    """
    read_options = replace(plan.read_options, headers_only=True)
    batches = (games.lazy() for source in inputs for games in source.iter_games(read_options))
    name_columns = pl.concat(games.select("site", "white", "black", "tags").collect() for games in batches).lazy()
    tags = collect_tag_names(name_columns)
    identities = identify_players(count_spellings(name_columns, tags), tags)
    unknown_names = [name for name in plan.selection.players if identities.find_player(name) is None]
    return [identities.describe_unknown_name(name, source_label) for name in unknown_names]


def add_fide_names(plan: IngestPlan, inputs: Iterable[InputFile]) -> IngestPlan:
    """Return `plan` with every spelling that has a FIDE id in `inputs`, if it selects by player.

    The spellings must be known before the first game is filtered. That needs a pass over all headers, except in a file
    that starts with online accounts only, as a dump does.
    """
    if not plan.selection.players and plan.selection.sample_players is None:
        return plan
    spelling_frames = []
    read_options = replace(plan.read_options, headers_only=True)
    for input_file in inputs:
        for games in map(pl.DataFrame.lazy, input_file.iter_games(read_options)):
            spellings = count_spellings(games, collect_tag_names(games))
            if len(spellings) and spellings.select(is_account().all()).item():
                break
            spelling_frames.append(spellings.drop_nulls("fide_id"))
    return replace(plan, fide_names=pl.concat(spelling_frames).unique(["name", "fide_id"])) if spelling_frames else plan

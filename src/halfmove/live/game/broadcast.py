"""Polling of a PGN file that is still being written, as in a broadcast."""

import logging
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from halfmove.formats.containers.archives import is_compressed
from halfmove.formats.schema import PER_PLY
from halfmove.games.collection import Games
from halfmove.games.scales import check_scale
from halfmove.games.selection import parse_selection
from halfmove.live.game.lookup import MAX_PGN_BYTES, open_pgn_bytes, select_game_row
from halfmove.live.game.movetext import ParseDefect
from halfmove.live.game.probabilities import Shown, build_pre_game_row, predict_game
from halfmove.live.model import Model, load_model
from halfmove.runtime.directories import expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Scale, StrPath

_IDENTITY_COLUMNS = ("white", "black", "round")
# The pre-game forecast's inputs.
_FORECAST_KEY_COLUMNS = (*_IDENTITY_COLUMNS, "white_elo", "black_elo", "site", "base_seconds")
_TAIL_BYTES = 200
_POLLS_BEFORE_NOTICE = 10
_LAST_TOKEN_PATTERN = re.compile(rb"[^\s}\]]{1,30}\Z")
_log = logging.getLogger("halfmove")


def watch(
    file: StrPath,
    *,
    game: str | int | None = None,
    scale: Scale | None = None,
    model: StrPath | Model | None = None,
    interval_seconds: float = 1.0,
    **options: Unpack[Options],
) -> Iterator[Shown]:
    """Poll a PGN file, and yield one of its games after each change until the game has a result.

    Nothing is cached. A change that removes moves is reported only after two polls agree on it.

    Args:
        file: The path of an uncompressed PGN file of at most 16 MiB.
        game: A game id, or a number in time order (1 is the earliest, -1 the latest). The default is the first
            unfinished game that has moves.
        scale: The rating scale: "lichess", "chesscom" or "other". The default is that of the game's site.
        model: A live model or its directory. The default is the shipped model.
        interval_seconds: The delay between polls, above 0 and at most 3,600.
        **options: The game selection and reading options.

    Returns:
        An iterator of the game's successive states, each as `show` returns it.

    Raises:
        HalfmoveError: If `file` does not exist or an argument is invalid; during iteration, if the file is compressed
            or too large, or a finished game has an invalid move.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("round.pgn").write_text("1. f3 e5 2. g4 Qh4# 0-1")
        >>> list(halfmove.live.watch("round.pgn", interval_seconds=0.01))[-1].result
        '0-1'
    """
    path = expand_path(file)
    if not path.is_file():
        raise HalfmoveError(f"There is no file {str(file)!r} to follow. Pass the PGN file that is being written.")
    if not 0 < interval_seconds <= 3600:
        raise HalfmoveError(f"`interval_seconds` must be above 0 and at most 3,600, got {interval_seconds:g}.")
    check_scale(scale)
    parse_selection(options)  # Validates the options before the file contains a game.
    return _iter_updates(BroadcastPoller(path, load_model(model), game, options, scale), interval_seconds)


def _iter_updates(broadcast: BroadcastPoller, interval_seconds: float) -> Iterator[Shown]:
    """Poll `broadcast` every `interval_seconds`, and yield each changed game until it has a result."""
    while True:
        game_view = broadcast.poll()
        if game_view:
            yield game_view
            if game_view.result:
                return
        time.sleep(interval_seconds)


@dataclass
class BroadcastPoller:
    """The polling state of one PGN file.

    A poll may read a partial write, so a change that removes moves is accepted only if two polls agree.
    """

    path: Path
    model: Model
    game: str | int | None
    options: Options
    scale: str | None = None
    _last_text: bytes | None = None
    _is_text_processed: bool = False  # `_last_text` needs no further processing.
    _identity: tuple[Any, ...] | None = None
    _last_game: pl.DataFrame | None = None
    _unconfirmed_game: pl.DataFrame | None = None
    _forecast_cache: dict[tuple[Any, ...], pl.DataFrame] = field(default_factory=dict)
    _empty_poll_count: int = 0
    _last_warning: str | None = None

    def poll(self) -> Shown | None:
        """Read the file once, and return the game if it has changed, or else None."""
        text = self._read_file()
        previous_text = self._last_text
        self._last_text = text
        if text == previous_text and self._is_text_processed:
            return None
        is_unchanged = text == previous_text
        self._is_text_processed = False
        if previous_text is None or text[-_TAIL_BYTES:] != previous_text[-_TAIL_BYTES:]:
            text = _LAST_TOKEN_PATTERN.sub(b"", text)  # The last token may be incomplete: O-O may become O-O-O.
        games, defects = open_pgn_bytes(text, self.path.name, self.options)
        row = self._find_row(games, is_unchanged)
        if row is None:
            self._empty_poll_count += 1
            if self._empty_poll_count == _POLLS_BEFORE_NOTICE:
                _log.info(f"Waiting for the game to appear in {self.path.name}. Ctrl-C stops.")
            return None
        self._empty_poll_count = 0
        defect = defects.get(row, ParseDefect())
        game_row = _drop_incomplete_data(games.table.fetch_rows(pl.Series([row], dtype=pl.UInt32)).drop("row"), defect)
        if defect.error and not defect.is_partial_write:
            self._report_error(defect.error, game_row, is_unchanged)
            game_row = game_row.with_columns(result=pl.lit(None, pl.String))
        if not self._is_confirmed(game_row, defect):
            return None
        self._is_text_processed = is_unchanged
        if self._last_game is not None and game_row.equals(self._last_game):
            return None
        self._last_game = game_row
        forecast_key = game_row.select(_FORECAST_KEY_COLUMNS).row(0)
        if game_row["plies"][0]:  # A game that has moves has complete tags.
            self._identity = game_row.select(_IDENTITY_COLUMNS).row(0)
        if forecast_key not in self._forecast_cache:
            self._forecast_cache[forecast_key] = build_pre_game_row(self.model, games, row, self.scale)
        return predict_game(self.model, game_row, self._forecast_cache[forecast_key])

    def _read_file(self) -> bytes:
        """Return the file's bytes, which are empty while it is missing or locked by its writer."""
        text = b""
        with suppress(FileNotFoundError, PermissionError), self.path.open("rb") as file:
            text = file.read(MAX_PGN_BYTES + 1)
        if len(text) > MAX_PGN_BYTES or is_compressed(text[:64]):
            raise HalfmoveError(f"{self.path.name} is compressed or too large to follow. Pass one round as PGN.")
        return text

    def _find_row(self, games: Games, is_unchanged: bool) -> int | None:
        """Return the `row` of the tracked game in `games`, or None if it is absent.

        Once it has moves, the game is identified by its players and round, wherever it is in the file. A selection
        error is raised only if the file `is_unchanged` since the last poll.
        """
        if self._identity is not None:
            conditions = (
                pl.col(name).eq_missing(value) for name, value in zip(_IDENTITY_COLUMNS, self._identity, strict=True)
            )
            rows = games.scan().filter(*conditions).select("row").collect()["row"]
            if len(rows) <= 1:
                return int(rows[0]) if len(rows) else None
            assert self._last_game is not None
            return _find_best_matching_row(games.table.fetch_rows(rows), self._last_game)
        has_moves = games.table.all_games.select((pl.col("plies") > 0).any()).collect().item()
        if not has_moves:
            return None
        try:
            return select_game_row(games, self.game, pl.col("result").is_null() & (pl.col("plies") > 0))
        except HalfmoveError:
            if is_unchanged:
                raise
            return None

    def _report_error(self, message: str, game_row: pl.DataFrame, is_unchanged: bool) -> None:
        """Raise `message` if `game_row` has a result, or else log it once, provided that the file `is_unchanged`.

        Broadcasts correct their mistakes, so an invalid move is fatal only in a finished game.
        """
        if is_unchanged and game_row["result"][0]:
            raise HalfmoveError(f"{message}, in {self.path.name}. Correct the file.")
        if is_unchanged and message != self._last_warning:
            _log.warning(f"{message}, in {self.path.name}. Waiting for it to be corrected.")
            self._last_warning = message

    def _is_confirmed(self, game_row: pl.DataFrame, defect: ParseDefect) -> bool:
        """Return whether `game_row` extends the last game, or repeats the last poll with no error in `defect`."""
        previous_game = self._unconfirmed_game
        self._unconfirmed_game = None
        if self._last_game is None or _count_common_plies(game_row, self._last_game) == self._last_game["plies"][0]:
            return True
        if defect.error:
            return False
        self._unconfirmed_game = game_row
        return previous_game is not None and game_row.equals(previous_game)


def _drop_incomplete_data(game_row: pl.DataFrame, defect: ParseDefect) -> pl.DataFrame:
    """Return `game_row` without a premature result or a move with a partial comment, as `defect` reports."""
    if defect.is_truncated:
        game_row = game_row.with_columns(result=pl.lit(None, pl.String))
    if defect.ends_in_comment and (ply_count := game_row["plies"][0]):
        game_row = game_row.with_columns(pl.col(PER_PLY).list.head(ply_count - 1), pl.col("plies") - 1)
    return game_row


def _count_common_plies(first_game: pl.DataFrame, second_game: pl.DataFrame) -> int:
    """Return the length of the common move prefix of the one-row frames `first_game` and `second_game`."""
    move_pairs = list(zip(first_game["moves"][0], second_game["moves"][0], strict=False))
    return next(
        (ply for ply, (first_move, second_move) in enumerate(move_pairs) if first_move != second_move), len(move_pairs)
    )


def _find_best_matching_row(candidates: pl.DataFrame, game_row: pl.DataFrame) -> int:
    """Return the `row` of the game in `candidates` that shares the longest move prefix with `game_row`.

    This distinguishes games with the same players and round, as in a playoff.
    """
    return int(max(candidates.iter_slices(1), key=lambda candidate: _count_common_plies(candidate, game_row))["row"][0])

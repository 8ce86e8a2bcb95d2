"""A game with the tutor: one that is played against the model, or a recorded one that is stepped through."""

import logging
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, Unpack

import chess
import numpy as np
import polars as pl

from halfmove.board.lines import extract_main_lines
from halfmove.engine.pool import find_engine
from halfmove.formats.schema import SIDES
from halfmove.games.collection import Games
from halfmove.games.scales import SCALES
from halfmove.games.selected_players import get_single_player
from halfmove.live.game.lookup import open_games_with_defects, select_game_row
from halfmove.lm.levels import MAX_RATING, MIN_RATING, Level
from halfmove.lm.model import ACCURATE_MODEL, SHIPPED_BOARD, Model, load_model
from halfmove.lm.notation import (
    copy_with_moves,
    decode_game,
    decode_move,
    encode_game,
    format_pgn,
    get_claimed_outcome,
    parse_board,
)
from halfmove.lm.player import Player
from halfmove.play.analyser import DEFAULT_NODES, Analyser, Verdict
from halfmove.play.move_input import parse_move
from halfmove.play.remarks import STRONGER_RATING_GAP, Remark, build_remark
from halfmove.position.judgement import JUDGEMENTS, OK
from halfmove.runtime.atomic_writes import write_atomically
from halfmove.runtime.directories import check_writable, expand_path
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Options, Scale, Source, StrPath
from halfmove.search.tree import GameState

_log = logging.getLogger("halfmove")


@dataclass
class Lesson:
    """A game with the tutor. Use it in a `with` block, which stops the engine. Moves are passed as text.

    Attributes:
        board: The current position, with its moves.
        side: The learner's colour.
        tags: The PGN tags of a recorded game.
        recorded: The moves of the recorded game, or None in a game against the model.
        resigned: Whether the learner has resigned.
        rating: The imitated rating, or None for a text model. It can be assigned.
        scale: The rating scale: lichess, chesscom or other.
        engine: The name of the engine that judges moves, or None.
        outcome: The outcome on the board, or None while the game continues.
        has_moves: Whether there is any move to save.
        on_record: Whether the board follows the recorded game.
        next_recorded: The recorded game's next move, or None at its end or in a side line.
    """

    _player: Player
    _analyser: Analyser | None
    _rng: np.random.Generator
    board: chess.Board
    side: chess.Color  # the learner's
    tags: dict[str, str]
    recorded: list[chess.Move] | None = None  # the game that is stepped through
    resigned: bool = False
    _partner_model: Model | None = None  # plays the replies, if `_player` does not
    _opening: list[chess.Move] = field(init=False)  # each new game begins with these
    _furthest: list[chess.Move] = field(init=False)  # the game in play, or the last side line: a jump keeps it
    _notes: dict[tuple[chess.Move, ...], str] = field(default_factory=dict)
    _found_in: dict[Path, bytes] = field(default_factory=dict)  # what each file held before this game

    def __post_init__(self) -> None:
        """Record the board's moves as the opening of each new game."""
        self._opening, self._furthest = list(self.board.move_stack), list(self.board.move_stack)

    def __enter__(self) -> Self:
        """Return the lesson."""
        return self

    def __exit__(self, *exception_info: object) -> None:
        """Stop the engine, ignoring `exception_info`."""
        if self._analyser:
            self._analyser.close()

    @property
    def rating(self) -> int | None:
        """Of the players who are imitated. None for a model that knows no ratings."""
        return self._player.rating

    @rating.setter
    def rating(self, rating: int) -> None:
        if self.rating is None:
            raise HalfmoveError("A text model knows no ratings. Start again with the board model.")
        self._player = self._player.replace_level(rating=rating)
        self._player.level.warn_if_unseen(self._player.model.card)

    @property
    def scale(self) -> str:
        """The rating scale: lichess, chesscom or other."""
        return self._player.level.scale

    @property
    def engine(self) -> str | None:
        """The name of the engine that judges moves, or None."""
        return self._analyser.name if self._analyser else None

    @property
    def outcome(self) -> chess.Outcome | None:
        """The outcome on the board, or None. A recorded game may continue past a draw that nobody claimed."""
        return get_claimed_outcome(self.board) if self.next_recorded is None else None

    @property
    def has_moves(self) -> bool:
        """Whether there is any move to save."""
        return bool(self.recorded or self._furthest)

    @property
    def on_record(self) -> bool:
        """Whether the board follows the recorded game."""
        return self.recorded is not None and self.recorded[: len(self.board.move_stack)] == self.board.move_stack

    @property
    def next_recorded(self) -> chess.Move | None:
        """The recorded game's next move, or None at its end or in a side line."""
        remaining_moves = (self.recorded or [])[len(self.board.move_stack) :]
        return remaining_moves[0] if remaining_moves and self.on_record else None

    def chances(self) -> dict[str, float]:
        """Return the probability at this level of each legal move, by SAN, in descending order."""
        return {
            self.board.san(move): probability for move, probability in self._player.predict_moves(self.board).items()
        }

    def play(self, typed: str, commands: tuple[str, ...] = ()) -> Remark:
        """Play `typed`, in SAN or coordinates. A typo's error suggests the nearest moves or one of `commands`."""
        moves = [] if self.outcome or self.resigned else list(self._player.predict_moves(self.board))
        move = parse_move(self.board, typed, moves, commands)
        self._check_in_progress()
        return self._play_move(move, should_judge=True)

    def advance(self) -> Remark:
        """Play the recorded game's next move, or else the model's, and return the remark on it."""
        if self.next_recorded is not None:
            return self._play_move(self.next_recorded, should_judge=True)
        if self.on_record:
            raise HalfmoveError("That was the game's last move. Type a move to play on, or back, goto or quit.")
        self._check_in_progress()
        partner = replace(self._player, model=self._partner_model or self._player.model)
        code = partner.sample_move(GameState.from_moves(*encode_game(self.board)), self._rng)
        return self._play_move(chess.Move.from_uci(self.board.uci(decode_move(code))), should_judge=False)

    def next_mistake(self) -> Remark | None:
        """Advance the recorded game past the learner's next mistake or blunder, and return its remark or None."""
        while (move := self.next_recorded) is not None:
            if self.board.turn != self.side:
                self.board.push(move)
            elif (remark := self._play_move(move, should_judge=True)).judgement in JUDGEMENTS[1:]:
                return remark
        return None

    def hint(self) -> str:
        """Return the engine's best move in SAN or, without an engine, the likeliest move of stronger players."""
        self._check_in_progress()
        if self._analyser:
            try:
                return self.board.san(self._analyser.find_best_line(self.board).line[0])
            except HalfmoveError as error:
                self._drop_analyser(error)
        return self.board.san(next(iter(self._get_stronger_player().predict_moves(self.board))))

    def take_back(self) -> None:
        """Undo one ply of a recorded game or, in play, a resignation or the learner's last move and its reply."""
        if self.resigned:
            self.resigned = False
            return
        plies = 2 if self.recorded is None and self.board.turn == self.side else 1
        if len(self.board.move_stack) < plies:
            raise HalfmoveError("There is no move to take back.")
        for _ in range(plies):
            self.board.pop()
        if self.recorded is None:
            self._furthest = list(self.board.move_stack)

    def go_to(self, ply: int) -> None:
        """Jump to the position after `ply` plies of the recorded game, or of the game so far."""
        self.board = self._replay_moves((self.recorded or self._furthest)[: max(ply, 0)])
        self.resigned = False

    def save(self, output: StrPath) -> None:
        """Append the game to the PGN file `output`, with verdicts as comments and the last side line.

        Saving the same game again replaces it. Games that the file held before are kept.
        """
        path = expand_path(output)
        check_pgn_name(path)
        original_content = self._found_in.setdefault(path.resolve(), path.read_bytes() if path.is_file() else b"")
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(
                (original_content and original_content.rstrip() + b"\n\n") + self._format_game().encode()
            )

    def restart(self) -> None:
        """Start a new game from the same opening with the colours swapped. Saved games stay in their files."""
        self.board = self._replay_moves(self._opening)
        self.side = not self.side
        self.recorded = None
        self.resigned = False
        self.tags, self._furthest, self._notes, self._found_in = {}, list(self._opening), {}, {}

    def _replay_moves(self, moves: list[chess.Move]) -> chess.Board:
        """Return a board with `moves` played from the game's starting position."""
        return copy_with_moves(self.board.root(), moves)

    def _format_game(self) -> str:
        """Return the game as PGN."""
        names = "You", f"halfmove {self.rating or 'text'}"
        tags = {"Event": "halfmove tutor", "White": names[not self.side], "Black": names[self.side]} | self.tags
        if self.recorded is not None:
            return format_pgn(self._replay_moves(self.recorded), tags, self._notes, self._furthest)
        board = self.board if self.resigned else self._replay_moves(self._furthest)
        outcome = get_claimed_outcome(board)
        tags["Result"] = ("1-0", "0-1")[self.side] if self.resigned else outcome.result() if outcome else "*"
        return format_pgn(board, tags, self._notes)

    def _check_in_progress(self) -> None:
        """Raise HalfmoveError if the game is over."""
        if self.outcome or self.resigned:
            raise HalfmoveError("The game is over. Type back, new, save or quit.")

    def _get_stronger_player(self) -> Player:
        """Return the player at a rating STRONGER_RATING_GAP higher."""
        return self._player.replace_level(rating=min(self._player.level.rating + STRONGER_RATING_GAP, MAX_RATING))

    def _play_move(self, move: chess.Move, *, should_judge: bool) -> Remark:
        """Play `move` and return its remark, with the engine's verdict if `should_judge`."""
        probabilities = self._player.predict_moves(self.board)
        stronger_player = self._get_stronger_player()
        stronger_probability = None
        verdict = self._request_verdict(move, probabilities) if should_judge and move else None
        if (
            verdict
            and verdict.judgement != OK
            and self.rating
            and stronger_player.level.is_in_training_range(stronger_player.model.card)
        ):
            stronger_probability = stronger_player.predict_moves(self.board).get(move)
        remark = build_remark(self.board, move, probabilities, verdict, self.rating, stronger_probability)
        self.board.push(move)
        if self.board.move_stack != self._furthest[: len(self.board.move_stack)] and not self.on_record:
            self._furthest = list(self.board.move_stack)
        if remark.judgement in JUDGEMENTS:
            self._notes[tuple(self.board.move_stack)] = " ".join(remark.sentences)
        return remark

    def _request_verdict(self, move: chess.Move, probabilities: dict[chess.Move, float]) -> Verdict | None:
        """Return the verdict on `move` given the model's `probabilities`, or None if the engine is absent or fails."""
        try:
            return self._analyser.judge_move(self.board, move, probabilities) if self._analyser else None
        except HalfmoveError as error:
            self._drop_analyser(error)
            return None

    def _drop_analyser(self, error: HalfmoveError) -> None:
        """Log `error`, and continue without the engine."""
        _log.warning(str(error))
        self.__exit__()
        self._analyser = None


def tutor(
    games: Source | Games | None = None,
    *,
    game: str | int | None = None,
    moves: str | None = None,
    fen: str | None = None,
    side: str | None = None,
    rating: int | None = None,
    scale: Scale | None = None,
    model: StrPath | Model | None = None,
    engine: StrPath | bool = True,
    nodes: int = DEFAULT_NODES,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Lesson:
    """Start a lesson: a game against the model, or a recorded game to step through.

    Args:
        games: Recorded games. Without them, a new game is played.
        game: The id of one of `games`, or its number in time order.
        moves: Movetext from which a new game continues.
        fen: The position before `moves`.
        side: The learner's side, white or black. In a recorded game, the default is the selected player's.
        rating: The imitated rating. The default is the player's in a recorded game, and otherwise 1500.
        scale: The rating scale. The default is chesscom in a game from that site, and otherwise lichess.
        model: A move model, its directory or its shipped name. The default is `board`.
        engine: A UCI program, True for Stockfish if it is installed, or False for none.
        nodes: The engine's nodes for each move.
        seed: The seed of the model's moves.
        **options: The options that select and read `games`.

    Returns:
        The lesson, for use in a `with` block.

    Raises:
        HalfmoveError: If an argument is invalid, or the chosen game has no moves.

    Example:
        >>> with halfmove.lm.tutor(engine=False) as lesson:
        ...     lesson.play("e4").move
        '1.e4'
    """
    if side not in (None, *SIDES) or nodes < 1:
        raise HalfmoveError(f"`side` must be white or black and `nodes` at least 1, got {side!r} and {nodes}.")
    if games is not None and (moves is not None or fen is not None):
        raise HalfmoveError("`moves` and `fen` apply only to a new game. Omit them, or pass no games.")
    if games is None:
        board = parse_board(moves or "", fen)
        recorded = None
        tags = dict[str, str]()
        level = Level()
        side = side or SIDES[not board.turn]
    else:
        board, tags, side, level = _load_recorded_game(games, game, side, options)
        board, recorded = board.root(), list(board.move_stack)
    level = replace(level, rating=level.rating if rating is None else rating, scale=scale or level.scale)
    player = Player.load(model, level, default=ACCURATE_MODEL)
    player.predict_moves(board)  # a text model refuses a set-up position
    # The strength of each level is calibrated for the board model, so by default that one plays the replies.
    partner_model = load_model(SHIPPED_BOARD) if model is None else None
    analyser = _start_analyser(engine, nodes)
    rng = np.random.default_rng(seed)
    return Lesson(player, analyser, rng, board, side == "white", tags, recorded, _partner_model=partner_model)


def check_pgn_name(path: Path) -> None:
    """Raise HalfmoveError unless `path` ends in .pgn and can be written."""
    if path.suffix.lower() != ".pgn":
        raise HalfmoveError(f"The game is saved as PGN, so {path.name} will not do. End the name in .pgn.")
    check_writable(path)


def _start_analyser(engine: StrPath | bool, nodes: int) -> Analyser | None:
    """Return an analyser at `nodes` for `engine`: a program, True for Stockfish if installed, or False."""
    if not isinstance(engine, bool):
        return Analyser(find_engine(engine), nodes)
    try:
        return Analyser(find_engine(), nodes) if engine else None
    except HalfmoveError as error:
        _log.info(f"{error} Without it, the tutor cannot say what a mistake cost.")
        return None


def _load_recorded_game(
    games: Source | Games, game: str | int | None, side: str | None, options: Options
) -> tuple[chess.Board, dict[str, str], str, Level]:
    """Return the board, tags, learner's side and level of `game` in `games`, read with `options`.

    If `side` is None, it is that of the collection's player, or else White.
    """
    collection, flaws = open_games_with_defects(games, options)
    row = select_game_row(collection, game, pl.col("plies") > 0)
    if row in flaws and flaws[row].error:
        _log.warning(f"{flaws[row].error}, so the game stops there.")
    frame = collection.table.fetch_rows(pl.Series([row], dtype=pl.UInt32))
    lines = extract_main_lines(frame)
    fields = frame.row(0, named=True)
    if not len(lines.moves):
        raise HalfmoveError("That game has no moves. Choose another with `game`.")
    history_row = collection.history.filter(row=row).row(0, named=True)
    if side is None:
        try:
            side = SIDES[history_row["black"] == get_single_player(collection)]
        except HalfmoveError:
            side = SIDES[0]
    rating = history_row[f"{side}_rating"]
    level = Level(speed=history_row["speed"] or Level.speed)
    if rating is not None and MIN_RATING <= rating <= MAX_RATING:
        scale = history_row["scale"] if history_row["scale"] in SCALES[:2] else level.scale
        level = replace(level, rating=round(rating, -2), scale=scale)
    tags = {name.capitalize(): fields[name] or "?" for name in ("event", "site", "round", "white", "black")}
    tags["Result"] = fields["result"] or "*"
    tags["Date"] = f"{fields['date']:%Y.%m.%d}" if fields["date"] else "????.??.??"
    return decode_game(lines.start_positions, lines.moves), tags, side, level

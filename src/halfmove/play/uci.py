"""A move model as a UCI engine."""

import math
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise, takewhile
from typing import TextIO

import chess
import numpy as np
from threadpoolctl import threadpool_limits

from halfmove.games.scales import SCALES
from halfmove.lm.levels import MAX_RATING, MIN_RATING, Level
from halfmove.lm.model import SHIPPED_BOARD, Model, load_model
from halfmove.lm.notation import copy_with_moves, decode_move, encode_game, encode_move
from halfmove.lm.player import Player, compute_win_draw_loss, evaluate_move
from halfmove.position.judgement import convert_percent_to_cp
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.executors import get_core_count
from halfmove.runtime.options import Scale, StrPath
from halfmove.runtime.text import escape_control_characters
from halfmove.runtime.version import VERSION
from halfmove.search.batched_alpha_beta import MAX_DEPTH, SearchResult
from halfmove.search.tree import GameState

_MAX_LEVEL = Level(3000, "chesscom")
_NUMERIC_GO_PARAMETERS = ("wtime", "btime", "winc", "binc", "movestogo", "depth", "nodes", "mate", "movetime")
_SECONDS_FOR_DEPTH = (0.01, 0.02, 0.06, 0.25, 1.0)  # that the search behind one move may take, from a depth of 1
_DEFAULT_MOVES_TO_GO = 30
_MAX_MATE_MOVES = (MAX_DEPTH + 1) // 2
# Options that GUIs routinely set: (default, minimum, maximum). There is no hash table, so any size holds.
_SPIN_OPTIONS = {"Move Overhead": (50, 0, 60_000), "Threads": (1, 1, 1024), "Hash": (1, 1, 1 << 25)}
_CHECK_OPTIONS = {"UCI_LimitStrength": True, "UCI_Chess960": False, "UCI_ShowWDL": False, "Ponder": False}


def uci(
    *,
    model: StrPath | Model | None = None,
    rating: int = Level.rating,
    scale: Scale = Level.scale,
    temperature: float | None = None,
    depth: int = 0,
    seed: int | None = None,
    commands: Iterable[str] | None = None,
    replies: TextIO | None = None,
) -> None:
    """Run a UCI engine until `quit`. A GUI can change each setting as an option.

    Args:
        model: A move model, its directory or its shipped name. The default is `board`.
        rating: The rating that the model imitates.
        scale: The rating scale of `rating`.
        temperature: The sampling temperature. By default `rating` sets the playing strength.
        depth: The search depth in plies. Above 0 the model only orders the moves, and no longer imitates.
        seed: The seed of the sampling.
        commands: The input lines. The default is standard input.
        replies: The output stream. The default is standard output.

    Raises:
        HalfmoveError: If an argument is invalid. A bad command gets an `info string` reply instead.

    Example:
        >>> halfmove.lm.uci(commands=["isready"])
        readyok
    """
    player = Player.load(model, Level(rating, scale), temperature, depth)
    engine = _UciEngine(player, np.random.default_rng(seed), replies or sys.stdout)
    thread_limits = threadpool_limits(engine.options["Threads"], "blas")
    try:
        # As bytes, because a GUI's text need not be in our encoding.
        for line in (
            (encoded_line.decode(errors="replace") for encoded_line in sys.stdin.buffer)
            if commands is None
            else commands
        ):
            if not engine.handle_command(line.split()):
                break
        else:
            engine.finish_search(should_stop=False)
    finally:
        engine.finish_search()
        thread_limits.restore_original_limits()


class _UciEngine:
    """The state of a UCI session, which searches on a second thread."""

    def __init__(self, player: Player, rng: np.random.Generator, out: TextIO) -> None:
        """Play as `player` with `rng`, writing replies to `out`."""
        self.player = player
        self.rng = rng
        self.out = out
        self.board: chess.Board | None = chess.Board()
        self.options: dict[str, int] = _CHECK_OPTIONS | {
            name: default for name, (default, _, _) in _SPIN_OPTIONS.items()
        }
        self.warmed_depth = -1
        self.search_thread: threading.Thread | None = None
        self.start_time = 0.0
        self.deadline = math.inf
        self.seconds = math.inf
        self.stop_event = threading.Event()
        self.reply_event = threading.Event()
        self.output_lock = threading.Lock()

    def handle_command(self, words: list[str]) -> bool:
        """Execute the command in `words`, and return False at `quit`. Unknown leading words are skipped."""
        handlers = {
            "uci": self._print_identity,
            "isready": self._warm_up,
            "setoption": self._set_option,
            "ucinewgame": lambda arguments: self._set_position(["startpos"]),
            "position": self._set_position,
            "go": self._start_search,
            "stop": lambda arguments: self.finish_search(),
            "ponderhit": self._handle_ponder_hit,
        }
        for index, word in enumerate(words):
            if word == "quit":
                return False
            if word in handlers:
                try:
                    handlers[word](words[index + 1 :])
                except HalfmoveError as error:
                    self._write_lines(f"info string {error}")
                break
        return True

    def finish_search(self, should_stop: bool = True) -> None:
        """Wait for any pending best move, stopping the search first if `should_stop` or if it is unbounded."""
        if should_stop or not self.reply_event.is_set():
            self.stop_event.set()
        self.reply_event.set()
        if self.search_thread:
            self.search_thread.join()

    def _write_lines(self, *lines: str) -> None:
        """Write `lines` to the GUI, and flush them."""
        with self.output_lock, suppress(BrokenPipeError):  # the GUI has gone, and its end of input follows
            self.out.write("".join(f"{escape_control_characters(line)}\n" for line in lines))
            self.out.flush()

    def _print_identity(self, words: list[str]) -> None:
        """Answer `uci` with the engine's name and options, ignoring `words`."""
        player = self.player
        percent = -1 if player.temperature is None else round(100 * player.temperature)
        self._write_lines(
            f"id name halfmove {VERSION} ({player.model.card.recipe})",
            "id author the halfmove project",
            *(
                f"option name {name} type check default {str(default).lower()}"
                for name, default in _CHECK_OPTIONS.items()
            ),
            f"option name UCI_Elo type spin default {player.level.rating} min {MIN_RATING} max {MAX_RATING}",
            f"option name Scale type combo default {player.level.scale} var {' var '.join(SCALES)}",
            f"option name Temperature type spin default {percent} min -1 max 1000",
            f"option name Depth type spin default {player.depth} min 0 max {MAX_DEPTH}",
            *(
                "option name {} type spin default {} min {} max {}".format(name, *spin)
                for name, spin in _SPIN_OPTIONS.items()
            ),
            "option name SyzygyPath type string default <empty>",
            "uciok",
        )

    def _warm_up(self, words: list[str]) -> None:
        """Answer `isready`, ignoring `words`, after loading the kernels so that no move pays for it."""
        if self.warmed_depth < min(self.player.depth, 2) and not (self.search_thread and self.search_thread.is_alive()):
            self.warmed_depth = min(self.player.depth, 2)
            game_state = GameState.from_moves(*encode_game(chess.Board()))
            evaluate_move(game_state, self.player.sample_move(game_state, np.random.default_rng(0)))
            self.player.search_iteratively(game_state, self.warmed_depth)
        self._write_lines("readyok")

    def _set_option(self, words: list[str]) -> None:
        """Apply the `setoption` arguments `words`."""
        name, _, value = " ".join(words[1:]).lower().partition(" value ")
        player = self.player
        canonical_name = {option_name.lower(): option_name for option_name in self.options}.get(name, "")
        try:
            if name == "uci_elo":
                self.player = player.replace_level(rating=int(value))
            elif name == "scale":
                self.player = player.replace_level(scale=value)
            elif name == "temperature":
                self.player = replace(player, temperature=None if value == "-1" else int(value) / 100)
            elif name == "depth":
                self.player = replace(player, depth=int(value))
            elif canonical_name in _CHECK_OPTIONS:
                self.options[canonical_name] = ("false", "true").index(value)
            elif canonical_name in _SPIN_OPTIONS:
                if not _SPIN_OPTIONS[canonical_name][1] <= int(value) <= _SPIN_OPTIONS[canonical_name][2]:
                    raise ValueError
                self.options[canonical_name] = int(value)
                if canonical_name == "Threads":
                    threadpool_limits(min(int(value), get_core_count()), "blas")
            elif name.startswith("syzygypath"):  # lichess-bot's example configuration sets it
                self._write_lines("info string This engine plays endings as people do, without tablebases.")
            else:
                raise HalfmoveError(f"There is no option {name!r}. `uci` lists them.")
        except ValueError, OverflowError:
            raise HalfmoveError(f"{name} cannot be {value!r}. `uci` lists the options.") from None

    def _set_position(self, words: list[str]) -> None:
        """Apply the `position` arguments `words`. After an error there is no position."""
        self.board = None
        start = list(takewhile(lambda word: word != "moves", words))
        try:
            if start[:1] not in (["startpos"], ["fen"]):
                raise ValueError("it begins with startpos or fen")
            fen = chess.STARTING_FEN if start[0] == "startpos" else " ".join(start[1:])
            board = chess.Board(fen, chess960=bool(self.options["UCI_Chess960"]))
            for word in words[len(start) + 1 :]:
                if not board.push_uci(word) and board.was_into_check():
                    raise ValueError("a null move in check")
        except ValueError as error:
            raise HalfmoveError(f"That position cannot be set up: {error}. Send another.") from None
        encode_game(board)  # refuses an impossible start
        self.board = board

    def _start_search(self, words: list[str]) -> None:
        """Start a search with the `go` arguments `words`."""
        start_time = time.monotonic()
        self.finish_search()
        self.start_time = start_time
        limits = {
            name: int(value) for name, value in pairwise(words) if name in _NUMERIC_GO_PARAMETERS and _is_number(value)
        }
        is_unbounded = "infinite" in words or "ponder" in words
        self.seconds = _allocate_seconds(limits, self.board is None or self.board.turn, self.options["Move Overhead"])
        self.deadline = math.inf if is_unbounded else start_time + self.seconds
        self.stop_event.clear()
        if is_unbounded:
            self.reply_event.clear()
        search_moves = words[words.index("searchmoves") :] if "searchmoves" in words else []
        self.search_thread = threading.Thread(
            target=self._run_search, args=(self.board, limits, search_moves), daemon=True
        )
        self.search_thread.start()

    def _handle_ponder_hit(self, words: list[str]) -> None:
        """Start the clock of a pondering search, ignoring `words`."""
        self.deadline = time.monotonic() + self.seconds
        self.reply_event.set()

    def _run_search(self, board: chess.Board | None, limits: dict[str, int], search_moves: list[str]) -> None:
        """Choose a move on `board` within `limits`, from any `search_moves`, and reply once that is allowed."""
        best_move = "0000"
        try:
            if board is not None and any(board.legal_moves):
                best_move = board.uci(decode_move(self._choose_move(board, limits, search_moves)))
            elif board is not None:
                self._write_lines(f"info depth 0 score {'mate' if board.is_check() else 'cp'} 0")
        finally:
            self.reply_event.wait()
            self._write_lines(f"bestmove {best_move}")

    @cached_property
    def _fallback_model(self) -> Model:
        """The board model, which plays set-up positions for a text model."""
        self._write_lines("info string A text model cannot read a set-up position, so the board model plays.")
        return load_model(SHIPPED_BOARD)

    def _choose_move(self, board: chess.Board, limits: dict[str, int], search_moves: list[str]) -> int:
        """Return the move code to play on `board` within `limits`, from `search_moves` if there are any."""
        player = self.player
        if not self.options["UCI_LimitStrength"]:
            player = replace(player, level=_MAX_LEVEL, temperature=None)
        if not player.model.policy.reads_positions and board.root().epd() != chess.Board().epd():
            player = replace(player, model=self._fallback_model)
        game_state = GameState.from_moves(*encode_game(board))
        allowed_moves = [encode_move(board, move) for move in board.legal_moves if move.uci() in search_moves]
        max_depth = int(np.searchsorted(_SECONDS_FOR_DEPTH, self.seconds))
        move = player.sample_move(game_state, self.rng, allowed_moves, max_depth)
        report = partial(self._print_info, board, game_state)

        def should_stop(leaf_count: int) -> bool:
            return (
                self.stop_event.is_set()
                or time.monotonic() > self.deadline
                or leaf_count > limits.get("nodes", math.inf)
            )

        if limits.get("mate", 0) > 0 and not allowed_moves:
            result = player.search_iteratively(
                game_state, 2 * min(limits["mate"], _MAX_MATE_MOVES) - 1, should_stop, mate_only=True
            )
            if result and (result.mate_in or 0) > 0:
                report(result.leaf.plies, result)
                return result.move
            self._write_lines(f"info string No mate was found. The search for one goes up to {_MAX_MATE_MOVES} moves.")
        depth = 0 if allowed_moves else min(player.depth, limits.get("depth", MAX_DEPTH))
        result = player.search_iteratively(game_state, depth, should_stop, report)
        if result is None:
            result = evaluate_move(game_state, move)
            report(1, result)
        return result.move

    def _print_info(self, board: chess.Board, game_state: GameState, depth: int, result: SearchResult) -> None:
        """Write the `info` line for the `result` at `depth` of searching `game_state`, which is on `board`."""
        score = (
            f"cp {round(convert_percent_to_cp(100 * result.score))}"
            if result.mate_in is None
            else f"mate {result.mate_in}"
        )
        if self.options["UCI_ShowWDL"]:
            win, _, loss = (
                round(1000 * probability) for probability in compute_win_draw_loss(game_state, result).tolist()
            )
            score += f" wdl {win} {max(0, 1000 - win - loss)} {loss}"
        line = copy_with_moves(board, map(decode_move, result.leaf.moves[0].tolist()))
        moves = " ".join(move.uci() for move in line.move_stack)
        elapsed_ms = round(1000 * (time.monotonic() - self.start_time))
        self._write_lines(f"info depth {depth} score {score} nodes {result.leaf_count} time {elapsed_ms} pv {moves}")


def _is_number(word: str) -> bool:
    """Return whether `word` is a decimal integer that fits in 64 bits."""
    return word.removeprefix("-").isdecimal() and len(word) < 19


def _allocate_seconds(limits: dict[str, int], is_white: bool, overhead_ms: int) -> float:
    """Return the seconds for one move under `limits`, less `overhead_ms`, for White if `is_white`."""
    side = "w" if is_white else "b"
    seconds = limits.get("movetime", math.inf) / 1000
    if f"{side}time" in limits:
        remaining_seconds = limits[f"{side}time"] / 1000
        increment = limits.get(f"{side}inc", 0) / 1000
        seconds = min(
            seconds,
            remaining_seconds / 3,
            remaining_seconds / max(limits.get("movestogo", _DEFAULT_MOVES_TO_GO), 1) + increment / 2,
        )
    return seconds - overhead_ms / 1000

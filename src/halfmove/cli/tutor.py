"""The tutor's interactive shell, which reads commands and prints the board and remarks."""

from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from pathlib import Path

import chess
from rich.console import Console
from rich.table import Table
from rich.text import Text

from halfmove.lm.notation import format_movetext, format_termination
from halfmove.play.remarks import Remark, describe_players
from halfmove.play.tutor import Lesson
from halfmove.render.diagram import render_diagram
from halfmove.render.phrases import format_percent
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.text import SCALE_NAMES, escape_control_characters

_HELP = {
    "Nf3, g1f3": "play a move",
    "Enter, next": "the game's next move, or let the model move",
    "hint": "which piece to move; ask again for the move",
    "back": "take a move back",
    "goto 12": "go to a move; goto 12... is Black's",
    "mistake": "on to your next mistake in a recorded game",
    "moves": "every legal move, with its chance",
    "level 1800": "change the rating",
    "hide, show": "what others would play",
    "flip": "turn the board",
    "save FILE": "write the game as PGN, with the verdicts",
    "resign, new, quit": "",
}
_ALIASES = {"": "next", "n": "next", "undo": "back", "u": "back", "h": "hint", "?": "help", "q": "quit", "exit": "quit"}
_JUDGEMENT_STYLES = {"inaccuracy": "yellow", "mistake": "dark_orange", "blunder": "bold red"}
_MAX_LISTED_MOVES = 5
_BAR_CELLS = 16
_RECENT_PLY_COUNT = 6
_MIN_LISTED_PROBABILITY = 0.005


class TutorShell:
    """A read-eval-print loop over a lesson."""

    def __init__(self, lesson: Lesson, output: Path | None, show_probabilities: bool) -> None:
        """Wrap `lesson`, saving it to `output` on exit. `show_probabilities` prints the model's probabilities."""
        self.lesson = lesson
        self.output = output
        self.show_probabilities = show_probabilities
        self.flipped = False
        self.console = Console(highlight=False)
        self.hinted_fen = ""
        self.commands: dict[str, Callable[[str], None]] = {
            "next": self._advance_game,
            "hint": self._print_hint,
            "back": self._undo_move,
            "goto": self._jump_to_move,
            "mistake": self._find_next_mistake,
            "moves": self._list_moves,
            "level": self._set_level,
            "hide": lambda argument: self._redraw(show_probabilities=False),
            "show": lambda argument: self._redraw(show_probabilities=True),
            "board": lambda argument: self._draw_board(),
            "flip": lambda argument: self._redraw(flipped=not self.flipped),
            "save": self._save_game,
            "resign": self._resign_game,
            "new": self._start_new_game,
            "help": self._print_help,
        }

    def run(self) -> None:
        """Read and execute commands until `quit` or the end of input."""
        with suppress(ImportError):
            import readline  # noqa: F401 (gives `input` a history, where there is one)
        self._print_introduction()
        try:
            while self._handle_line(input(self._format_prompt()).strip()):
                pass
        except EOFError, KeyboardInterrupt:
            self.console.print()
        finally:
            self._finish_game()

    def _handle_line(self, line: str) -> bool:
        """Execute `line` as a command or a move, and return False if it is `quit`."""
        word, _, argument = line.partition(" ")
        command = _ALIASES.get(word.lower(), word.lower())
        try:
            if not line and self.lesson.recorded is None:  # a stray Enter must not play for the learner
                self._print_text("Type a move such as Nf3 or g1f3, or hint, back or help.", "dim")
            elif command in self.commands:
                self.commands[command](argument.strip())
            elif command != "quit":
                self._reply_and_draw(self.lesson.play(line, (*self.commands, "quit")))
        except HalfmoveError as error:
            self._print_text(str(error), "yellow")
        except KeyboardInterrupt:
            self._print_text("Stopped. Type quit to leave.", "yellow")
        except OSError as error:
            if isinstance(error, BrokenPipeError):
                raise
            self._print_text(f"{error.strerror}: {error.filename}. Save it somewhere else.", "yellow")
        return command != "quit"

    def _print_introduction(self) -> None:
        """Print the players, the instructions and the first position."""
        lesson = self.lesson
        side = chess.COLOR_NAMES[self.lesson.side].capitalize()
        if lesson.recorded is None:
            self._print_text(f"You have {side}, against a model of {describe_players(lesson.rating)}.", "bold")
        else:
            self._print_text(
                f"{lesson.tags['White']} - {lesson.tags['Black']}, {lesson.tags['Result']}, as {side}.", "bold"
            )
        engine_sentence = f"{lesson.engine} judges the moves. " if lesson.engine else ""
        instruction = (
            "Type a move, or hint" if lesson.recorded is None else "Press Enter for the next move, or type mistake"
        )
        scale = f", for {SCALE_NAMES[lesson.scale]} ratings" if lesson.rating else ""
        self._print_text(
            f"{engine_sentence}Percentages are the model's estimates{scale}. {instruction}, back or help.", "dim"
        )
        self._reply_and_draw(None)

    def _finish_game(self) -> None:
        """Print the moves that were played, and save the game if there is an output file."""
        if self.lesson.board.move_stack and not self.lesson.on_record:
            self._print_text(format_movetext(self.lesson.board), "dim")
        if self.output and self.lesson.has_moves:
            self._save_game("")

    def _format_prompt(self) -> str:
        """Return the input prompt: the move number, or ">" once the game is over."""
        board = self.lesson.board
        return "> " if self._describe_ending() else f"{board.fullmove_number}{'.' if board.turn else '...'} "

    def _print_text(self, text: str, style: str = "") -> None:
        """Print `text` in `style`, without its control characters."""
        self.console.print(Text(escape_control_characters(text), style))

    def _reply_and_draw(self, remark: Remark | None) -> None:
        """Let the model reply if it is its turn, and then print the board, `remark` and any result."""
        lesson = self.lesson
        should_reply = lesson.recorded is None and lesson.board.turn != lesson.side and not self._describe_ending()
        reply = lesson.advance() if should_reply else None
        self._draw_board()
        if remark:
            self._print_text(remark.sentences[0], _JUDGEMENT_STYLES.get(remark.judgement or "", ""))
            for sentence in remark.sentences[1:]:
                self._print_text(f"  {sentence}")
        if reply:
            self._print_text(f"I play {reply.move}.", "bold")
        ending = self._describe_ending()
        if ending:
            self._print_text(f"{ending} Type save, back, new or quit.", "bold")

    def _describe_ending(self) -> str | None:
        """Return a sentence on how the game ended, or None if it is in progress."""
        lesson = self.lesson
        outcome = self.lesson.outcome
        if lesson.resigned:
            return "You resigned."
        if outcome and outcome.winner is not None:
            return f"Checkmate. {chess.COLOR_NAMES[outcome.winner].capitalize()} wins."
        if outcome:
            return f"A draw, by {format_termination(outcome)}."
        is_at_end = lesson.on_record and lesson.next_recorded is None
        return f"The game ends here: {lesson.tags['Result']}." if is_at_end else None

    def _draw_board(self) -> None:
        """Print the board beside the recent moves and the model's likeliest moves."""
        lesson = self.lesson
        side_panel = Text()
        words = format_movetext(lesson.board).split()
        side_panel.append(
            ("... " * (len(words) > _RECENT_PLY_COUNT) + " ".join(words[-_RECENT_PLY_COUNT:])) + "\n", "dim"
        )
        if lesson.recorded is not None and not lesson.on_record:
            side_panel.append("A side line: back returns to the game.", "italic")
        if self.show_probabilities and not lesson.outcome and not lesson.resigned:
            side_panel.append(f"\n{describe_players(lesson.rating).capitalize()} would play:\n")
            bar_character = "#" if self.console.options.ascii_only else "━"
            for san, probability in islice(lesson.chances().items(), _MAX_LISTED_MOVES):
                if probability >= _MIN_LISTED_PROBABILITY:
                    side_panel.append(f"{san:<7}{probability:>4.0%} ").append(
                        bar_character * round(probability * _BAR_CELLS) + "\n", "cyan"
                    )
        side_panel.rstrip()
        grid = Table.grid(padding=(0, 3))
        grid.add_column(no_wrap=True, min_width=26)
        grid.add_row(render_diagram(lesson.board, lesson.side != self.flipped, self.console), side_panel)
        self.console.print("", grid, "", sep="\n")

    def _redraw(self, **settings: bool) -> None:
        """Assign `settings` to the attributes of those names, and print the board."""
        vars(self).update(settings)
        self._draw_board()

    def _advance_game(self, argument: str) -> None:
        """Play the next recorded move or the model's move, ignoring `argument`."""
        self._reply_and_draw(self.lesson.advance())

    def _print_hint(self, argument: str) -> None:
        """Print which piece to move or, if repeated in one position, the move. `argument` is ignored."""
        lesson = self.lesson
        san = self.lesson.hint()
        if self.hinted_fen != lesson.board.fen():
            self.hinted_fen = lesson.board.fen()
            square = lesson.board.parse_san(san).from_square
            piece = chess.piece_name(lesson.board.piece_type_at(square) or chess.PAWN)
            return self._print_text(f"Look at the {piece} on {chess.square_name(square)}. Ask again for the move.")
        return self._print_text(f"{lesson.engine or 'Stronger players'} would play {san}.")

    def _undo_move(self, argument: str) -> None:
        """Take back a move, ignoring `argument`."""
        self.lesson.take_back()
        self._reply_and_draw(None)

    def _jump_to_move(self, argument: str) -> None:
        """Jump to the move number in `argument`, which ends in "..." for Black's move."""
        number = argument.rstrip(". ")
        root = self.lesson.board.root()
        if not number.isdecimal() or len(number) > 5:
            raise HalfmoveError("Give a move number: goto 12 for White's move, or goto 12... for Black's.")
        is_black = argument.endswith("..") if self.lesson.recorded is not None else self.lesson.side == chess.BLACK
        self.lesson.go_to(2 * (int(number) - 1) + is_black - root.ply())
        self._reply_and_draw(None)

    def _find_next_mistake(self, argument: str) -> None:
        """Advance a recorded game to the learner's next mistake, ignoring `argument`."""
        lesson = self.lesson
        if not (lesson.on_record and lesson.engine):
            raise HalfmoveError("That needs Stockfish and a recorded game: halfmove lm tutor GAMES.")
        with self.console.status("Looking..."):
            remark = lesson.next_mistake()
        self._reply_and_draw(remark)
        self._print_text("Type back to try that move again." if remark else "You made no further mistake.", "dim")

    def _list_moves(self, argument: str) -> None:
        """Print every legal move with its probability, ignoring `argument`."""
        probabilities = self.lesson.chances()
        likely_moves = [
            f"{san} {format_percent(probability)}"
            for san, probability in probabilities.items()
            if probability >= _MIN_LISTED_PROBABILITY
        ]
        self._print_text(", ".join(likely_moves) or "There is no legal move.")
        unlikely_moves = sorted(list(probabilities)[len(likely_moves) :])
        if unlikely_moves:
            self._print_text(f"Under 1%: {' '.join(unlikely_moves)}", "dim")

    def _set_level(self, argument: str) -> None:
        """Set the imitated rating to the number in `argument`."""
        if not argument.isdecimal() or len(argument) > 5:
            raise HalfmoveError("Give a rating, as in: level 1800.")
        self.lesson.rating = int(argument)
        self._draw_board()

    def _save_game(self, argument: str) -> None:
        """Save the game to the path in `argument`, or else to the output file or lesson.pgn."""
        path = Path(argument.strip("\"'") or self.output or "lesson.pgn")
        self.lesson.save(path)
        self._print_text(f"Saved in {path}.")

    def _resign_game(self, argument: str) -> None:
        """Resign the game in progress, ignoring `argument`."""
        if self._describe_ending() or self.lesson.recorded is not None:
            raise HalfmoveError("There is no game to resign. Type new for one.")
        self.lesson.resigned = True
        self._reply_and_draw(None)

    def _start_new_game(self, argument: str) -> None:
        """Finish this game and start another with the colours swapped, ignoring `argument`."""
        self._finish_game()
        self.lesson.restart()
        self._print_introduction()

    def _print_help(self, argument: str) -> None:
        """Print the list of commands, ignoring `argument`."""
        for command, description in _HELP.items():
            self.console.print(Text(f"  {command:<14}", "bold") + Text(description, "not bold"))

"""Continue a game by sampling from a move model."""

from dataclasses import dataclass

import chess
import numpy as np

from halfmove.lm.levels import Level
from halfmove.lm.model import ACCURATE_MODEL, Model
from halfmove.lm.notation import encode_game, format_movetext, format_termination, get_claimed_outcome, parse_board
from halfmove.lm.player import Player
from halfmove.render.result import Result
from halfmove.runtime.errors import HalfmoveError
from halfmove.runtime.options import Scale, StrPath
from halfmove.stats.metrics import MIN_PROBABILITY
lazy from halfmove.lm.text.policy import TextPolicy

MAX_PLIES = 1000


@dataclass(frozen=True)
class Sampled(Result):
    """A game that a model continued.

    Attributes:
        text: The whole game, with its result if it ended. With `raw`, the given moves and then the model's text.
        moves: The new moves in SAN. With `raw`, those before the first illegal word.
        illegal: With `raw`, the first word that is not a legal move.
        ending: The termination, such as checkmate or stalemate, or None.
        rating: The imitated rating, or None for a text model.
        scale: The rating scale: lichess, chesscom or other.
    """

    text: str  # the whole game, with its result if it has ended; with `raw`, the given moves and then whatever it wrote
    moves: tuple[str, ...]  # the new ones in SAN; with `raw`, as far as they are legal
    illegal: str | None  # with `raw`, the first word that is no legal move
    ending: str | None  # checkmate, stalemate and so on
    rating: int | None  # the level that was imitated; None with a text model, which knows no ratings
    scale: str | None  # lichess, chesscom or other


def sample(
    moves: str = "",
    *,
    fen: str | None = None,
    plies: int = 40,
    temperature: float = 1.0,
    raw: bool = False,
    rating: int = Level.rating,
    scale: Scale = Level.scale,
    model: StrPath | Model | None = None,
    seed: int = 0,
) -> Sampled:
    """Continue a game with a move model playing both sides.

    Args:
        moves: The movetext so far.
        fen: The position before `moves`.
        plies: The maximum number of plies to add.
        temperature: 1 samples each move by its probability, and 0 takes the likeliest.
        raw: Whether to return a text model's unchecked output. Otherwise every move is legal.
        rating: The rating that the model imitates.
        scale: The rating scale of `rating`.
        model: A move model, its directory or its shipped name. The default is `board`, or with `raw`, `text`.
        seed: The seed of the sampling.

    Returns:
        The game and its new moves.

    Raises:
        HalfmoveError: If an argument is invalid, or the game is already over.

    Example:
        >>> len(halfmove.lm.sample("1.e4 e5", plies=4).moves)
        4
    """
    if not 1 <= plies <= MAX_PLIES:
        raise HalfmoveError(f"`plies` must be from 1 to {MAX_PLIES}, got {plies}.")
    level = Level(rating, scale)
    board = parse_board(moves, fen)
    outcome = board.outcome()
    if outcome is not None:
        raise HalfmoveError(f"That game has ended in {format_termination(outcome)}. Give fewer moves.")
    player = Player.load("text" if raw and model is None else model, level, temperature, default=ACCURATE_MODEL)
    rng = np.random.default_rng(seed)
    sans = list[str]()
    if raw:
        return _sample_raw_text(player, board, plies, rng)
    while len(sans) < plies and get_claimed_outcome(board) is None:
        legal, probabilities = zip(*player.predict_moves(board).items(), strict=True)
        log_probs = np.log(np.maximum(probabilities, MIN_PROBABILITY))
        sans.append(board.san_and_push(legal[player.sample_index(log_probs, rng)]))
    outcome = get_claimed_outcome(board)
    text = format_movetext(board) + (f" {outcome.result()}" if outcome else "")
    ending = format_termination(outcome) if outcome else None
    return Sampled(text, tuple(sans), None, ending, player.rating, scale if player.rating else None)


def _sample_raw_text(player: Player, board: chess.Board, plies: int, rng: np.random.Generator) -> Sampled:
    """Return up to `plies` of unchecked text after `board`, sampled with `rng` from the model of `player`."""
    details = player.model.card.details
    if details["network"] != "text" or details["settings"]["masked"]:
        raise HalfmoveError("Only a GPT writes raw text. Pass `model='text'`, or omit `raw`.")
    policy = player.model.policy
    assert isinstance(policy, TextPolicy)
    turn = player.build_turn(*encode_game(board))
    text = format_movetext(board)
    sans = list[str]()
    generated_text = policy.generate_text(turn, plies, lambda log_probs: player.sample_index(log_probs, rng))
    if policy.vocabulary.numbered and board.turn == chess.WHITE:
        text += f" {board.fullmove_number}."
    for word in generated_text.split():
        try:
            move = board.parse_san(word.rpartition(".")[2])
        except ValueError:
            move = chess.Move.null()
        if not move:
            return Sampled((text + generated_text).strip(), tuple(sans), word, None, None, None)
        sans.append(board.san_and_push(move))
    outcome = board.outcome()
    return Sampled(
        (text + generated_text).strip(), tuple(sans), None, format_termination(outcome) if outcome else None, None, None
    )

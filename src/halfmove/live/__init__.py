"""In-game prediction of the result, and best-move search."""

from halfmove.live import view as view
from halfmove.live.best_move import Best, best
from halfmove.live.game.broadcast import watch
from halfmove.live.game.probabilities import Shown, show
from halfmove.live.model import Model, load_model, train
from halfmove.live.scoring import Scored, score
from halfmove.live.scoring import evaluate as evaluate

__all__ = ["Best", "Model", "Scored", "Shown", "best", "load_model", "score", "show", "train", "watch"]

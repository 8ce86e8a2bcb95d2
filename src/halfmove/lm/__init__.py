"""Models of the next move."""

from halfmove.lm import view as view
from halfmove.lm.match_play import Match
from halfmove.lm.model import Model, load_model
from halfmove.lm.sampling import Sampled, sample
from halfmove.lm.scoring import Scored, score
from halfmove.lm.scoring import evaluate as evaluate
from halfmove.lm.training.ablation import Trial, trial
from halfmove.lm.training.reinforcement import Reinforced, reinforce
from halfmove.lm.training.supervised import train

# `halfmove.lm` is the public path of these names. The imports are lazy because `play` imports this package.
lazy from halfmove.play.match import match
lazy from halfmove.play.remarks import Remark
lazy from halfmove.play.tutor import Lesson, tutor
lazy from halfmove.play.uci import uci

__all__ = [
    "Lesson",
    "Match",
    "Model",
    "Reinforced",
    "Remark",
    "Sampled",
    "Scored",
    "Trial",
    "load_model",
    "match",
    "reinforce",
    "sample",
    "score",
    "train",
    "trial",
    "tutor",
    "uci",
]

"""LightGBM on 3, 7 or 15 features, to forecast a result."""

from halfmove.replications.lightgbm import view as view
from halfmove.replications.lightgbm.scoring import evaluate as evaluate

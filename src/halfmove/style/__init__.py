"""Player identification and clustering by playing habits. Candidates come only from the user's own games."""

from halfmove.style import view as view
from halfmove.style.clusters.clustering import cluster
from halfmove.style.clusters.clustering import evaluate_clusters as evaluate_clusters
from halfmove.style.clusters.result import Grouped
from halfmove.style.identification import identify
from halfmove.style.model import Model, load_model, train
from halfmove.style.result import Identified, Scored
from halfmove.style.scoring import evaluate_identification as evaluate_identification
from halfmove.style.scoring import score

__all__ = ["Grouped", "Identified", "Model", "Scored", "cluster", "identify", "load_model", "score", "train"]

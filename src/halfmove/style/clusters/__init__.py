"""Clustering of players by their habits."""

from halfmove.style.clusters import view as view

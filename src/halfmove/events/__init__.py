"""Standings, rank probabilities and highlights of one tournament."""

from halfmove.events import view as view

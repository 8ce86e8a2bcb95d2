"""A seeded league with known parameters, against which every estimator is tested."""

from halfmove.simulation.league import League
from halfmove.simulation.season import Simulation, play_league, simulate

__all__ = ["League", "Simulation", "play_league", "simulate"]

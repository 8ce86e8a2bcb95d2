"""Measures of a player's moves against those of their peers, and the resulting training priorities."""

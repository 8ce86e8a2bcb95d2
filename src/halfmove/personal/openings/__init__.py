"""A player's opening trees, repeated mistakes and repertoire, and preparation against an opponent."""

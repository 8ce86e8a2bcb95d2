"""Per-move data of games: the positions and sides frames, position search, clocks and evals."""

"""Selection of one game, its outcome probabilities at each ply, and polling of a broadcast."""

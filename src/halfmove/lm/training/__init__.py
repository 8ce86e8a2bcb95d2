"""Training move models: on the moves that people played, by an engine's rewards, and as an ablation."""

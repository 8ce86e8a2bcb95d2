"""The built-in engine: the evaluator, position features, and the capture and alpha-beta searches."""

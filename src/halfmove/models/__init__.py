"""Code shared by all models: the saved format, the training loop, and the shipped models."""

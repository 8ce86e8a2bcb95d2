"""Shared infrastructure: errors, limits, paths, caches, progress bars, executors and JIT compilation."""

"""The rules of chess, as Numba kernels."""

"""PGN: a lexer in Numba kernels that replays every move, and a writer."""

"""A rating from the moves and clocks alone."""

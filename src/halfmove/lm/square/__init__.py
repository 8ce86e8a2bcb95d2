"""The square model: one token for each square, with heads for the move, the result and the thinking time."""

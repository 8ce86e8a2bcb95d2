"""The board model, which sees the position, the last moves and the rating."""

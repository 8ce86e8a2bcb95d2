"""How rare a given score is between two ratings: in one window of games, and anywhere in a career."""

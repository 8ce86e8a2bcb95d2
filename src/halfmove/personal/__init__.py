"""Analysis of one player's games: their page, puzzles, opening preparation and game reviews."""

from halfmove.personal import view as view

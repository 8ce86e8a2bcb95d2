"""Readers for JSON games: from Lichess, from chess.com and from halfmove's export."""

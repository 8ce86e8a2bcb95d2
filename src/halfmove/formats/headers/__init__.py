"""Conversion of tag values to typed columns."""

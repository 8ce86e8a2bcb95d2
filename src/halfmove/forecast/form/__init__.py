"""Estimate, in rating points, the effects of streaks and of a rating at the other speed."""

from halfmove.forecast.form import view as view

"""The rating-gap curve fitted to games, its extensions, and its calibration."""

"""The default player identifier: an expert model for each habit, combined by stacking."""

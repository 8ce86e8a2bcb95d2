"""The default recipe, `skill`: a skill filter and each player's record, under a linear model and small trees."""

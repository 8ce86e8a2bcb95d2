"""The default recipe, `position`: a linear model and a small network on the forecast, board and clocks."""

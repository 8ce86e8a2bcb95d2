"""The most surprising runs of real players: a scan statistic, and its Monte Carlo p-value."""

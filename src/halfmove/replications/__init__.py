"""Published methods beside our defaults, with their flaws labelled."""

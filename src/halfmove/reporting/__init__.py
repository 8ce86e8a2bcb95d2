"""The report, which combines the studies on one offline page."""

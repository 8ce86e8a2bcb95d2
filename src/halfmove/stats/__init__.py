"""Statistical methods that are independent of the source of the games."""

"""Tournament reports with a line for each player, so that each game is stated twice: TRF and crosstables."""

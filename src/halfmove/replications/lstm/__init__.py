"""An LSTM that reads moves as words, to predict the result."""

"""The text model, which reads only the moves so far."""

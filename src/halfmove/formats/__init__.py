"""Readers and writers for every supported container and game format."""

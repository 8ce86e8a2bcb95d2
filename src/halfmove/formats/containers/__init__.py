"""Decompression and decoding of a file into streams of UTF-8."""

"""Converts the bytes of one file to observations, with one reader for each file type."""

"""Reads logs, plans and states, converts them to observations, and stores those in an archive."""
